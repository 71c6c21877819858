//! A star-convex polygon or polyhedron, and how much two of them share.
//!
//! Everything is counted from a star's own centre, so nothing depends on where it lies.

use std::array::from_fn;

use super::directions::{Directions, Face};
use crate::learned::objects::{Bounds, Span, shared};

const SHORTEST_RAY: f32 = 0.001;
/// The longest rays of a polygon and a polyhedron. They keep a crossing within its bits.
pub const LONGEST_RAYS: [f32; 2] = [4000.0, 500.0];
/// Crossings are held in this many parts of a pixel.
const FINE: i32 = 256;
/// A sampled overlap decides if it is this far above the limit, which is several times its error.
const SAMPLING_MARGIN: f32 = 0.35;
/// A star is sampled only if it is this large, and if no cone holds more than this share of it.
const MIN_SAMPLED_SIZE: f32 = 60.0;
const MAX_CONE_SHARE: f32 = 0.15;

#[derive(Clone, Copy)]
pub struct Star<'a> {
    pub frame: usize,
    /// In pixels along z, y and x.
    pub centre: [i32; 3],
    pub probability: f32,
    pub lengths: &'a [f32],
    pub bounds: Bounds,
    /// Its area or volume.
    pub size: f32,
    /// Whether it is known to survive.
    pub is_kept: bool,
}

/// A star as spans, to measure overlaps with. A polygon's spans count x in fine parts.
pub struct Outline {
    spans: Vec<Span>,
    /// The longest span of each row of the star's bounds.
    longest: Vec<[i32; 2]>,
}

/// Rounds down. The value is no larger than the longest ray.
#[inline]
fn floor(value: f32) -> i32 {
    let whole = value as i32;
    whole - i32::from(whole as f32 > value)
}

/// StarDist rounds the corners of a polygon down before it measures overlaps.
#[inline]
fn whole_corner(tip: [f32; 3]) -> [i32; 3] {
    tip.map(|part| floor(part + 1e-4))
}

fn fine_corner(tip: [f32; 3]) -> [i32; 3] {
    tip.map(|part| floor(part * FINE as f32 + 0.5))
}

/// The whole numbers from `low` up to but without `high`, which are in fine parts.
fn rows_between(low: i32, high: i32) -> std::ops::Range<i32> {
    (low + FINE - 1).div_euclid(FINE)..(high + FINE - 1).div_euclid(FINE)
}

/// Where a row enters or leaves a shape, as a number that sorts in C order.
fn crossing([z, y]: [i32; 2], x: i64) -> i64 {
    (i64::from(z) << 48) + ((i64::from(y) + 0x8000) << 32) + x + (1 << 31)
}

/// The spans between pairs of crossings.
fn spans_between(mut crossings: Vec<i64>) -> Vec<Span> {
    crossings.sort_unstable();
    let x_of = |crossing: i64| ((crossing & 0xffff_ffff) - (1 << 31)) as i32;
    let span = |&[start, end]: &[i64; 2]| Span {
        row: [(start >> 48) as i32, (start >> 32 & 0xffff) as i32 - 0x8000],
        start: x_of(start),
        end: x_of(end),
    };
    crossings.as_chunks().0.iter().map(span).collect()
}

/// The spans of a polygon on the whole rows. Its corners and the spans are in fine parts.
fn polygon_spans(corners: &[[i32; 3]], faces: &[Face]) -> Vec<Span> {
    let mut crossings = Vec::with_capacity(64);
    for face in faces {
        let [_, from_y, from_x] = corners[face.rays[0]];
        let [_, to_y, to_x] = corners[face.rays[1]];
        for y in rows_between(from_y.min(to_y), from_y.max(to_y)) {
            let along = i64::from(y * FINE - from_y) * i64::from(to_x - from_x);
            crossings.push(crossing([0, y], i64::from(from_x) + along / i64::from(to_y - from_y)));
        }
    }
    spans_between(crossings)
}

/// As [`polygon_spans`]. A row that meets an edge goes to exactly one of the faces beside it.
fn polyhedron_spans(corners: &[[i32; 3]], faces: &[Face]) -> Vec<Span> {
    let side = |from: [i64; 3], to: [i64; 3], [z, y]: [i64; 2]| {
        (to[0] - from[0]) * (y - from[1]) - (to[1] - from[1]) * (z - from[0])
    };
    let mut crossings = Vec::with_capacity(1024);
    for face in faces {
        let mut tips = face.rays.map(|ray| corners[ray].map(i64::from));
        let area = side(tips[0], tips[1], [tips[2][0], tips[2][1]]);
        if area == 0 {
            continue;
        } else if area < 0 {
            tips.swap(1, 2);
        }
        let edges: [_; 3] = from_fn(|nth| (tips[(nth + 1) % 3], tips[(nth + 2) % 3]));
        let least = edges.map(|(from, to)| i64::from((to[0], to[1]) < (from[0], from[1])));
        let rows = |axis: usize| {
            let [one, other, third] = tips.map(|tip| tip[axis] as i32);
            rows_between(one.min(other).min(third), one.max(other).max(third) + 1)
        };
        for z in rows(0) {
            for y in rows(1) {
                let at = [z, y].map(|at| i64::from(at * FINE));
                let weights = edges.map(|(from, to)| side(from, to, at));
                if (0..3).all(|nth| weights[nth] >= least[nth]) {
                    let sum: i64 = (0..3).map(|nth| weights[nth] * tips[nth][2]).sum();
                    crossings.push(crossing([z, y], sum / area.abs()));
                }
            }
        }
    }
    spans_between(crossings)
}

impl<'a> Star<'a> {
    pub fn new(
        frame: usize,
        centre: [i32; 3],
        probability: f32,
        lengths: &'a [f32],
        directions: &Directions,
    ) -> Self {
        let bounds = Bounds { low: centre, high: centre };
        let mut star = Self { frame, centre, probability, lengths, bounds, size: 0.0, is_kept: false };
        let mut low = [0; 3];
        let mut high = [0; 3];
        let mut twice_area = 0;
        let mut before = whole_corner(star.tip(lengths.len() - 1, directions));
        for ray in 0..lengths.len() {
            let corner = whole_corner(star.tip(ray, directions));
            low = from_fn(|axis| corner[axis].min(low[axis]));
            high = from_fn(|axis| corner[axis].max(high[axis]));
            twice_area += i64::from(before[2] * corner[1] - before[1] * corner[2]);
            before = corner;
        }
        star.bounds.low = from_fn(|axis| centre[axis] + low[axis]);
        star.bounds.high = from_fn(|axis| centre[axis] + high[axis] + 1);
        star.size = if directions.is_flat {
            twice_area.abs() as f32 / 2.0
        } else {
            directions.faces.iter().map(|face| star.cone(face, false)).sum()
        };
        star
    }

    /// NaN counts as the shortest length.
    #[inline]
    fn length(&self, ray: usize) -> f32 {
        let length = self.lengths[ray];
        if length > SHORTEST_RAY { length } else { SHORTEST_RAY }
    }

    #[inline]
    fn tip(&self, ray: usize, directions: &Directions) -> [f32; 3] {
        let length = self.length(ray);
        directions.rays[ray].map(|part| part * length)
    }

    #[inline]
    fn cone(&self, face: &Face, is_flat: bool) -> f32 {
        let [one, other, third] = face.rays.map(|ray| self.length(ray));
        face.cone * one * other * if is_flat { 1.0 } else { third }
    }

    fn corners(&self, directions: &Directions, round: fn([f32; 3]) -> [i32; 3]) -> Vec<[i32; 3]> {
        (0..self.lengths.len()).map(|ray| round(self.tip(ray, directions))).collect()
    }

    /// The voxels whose centres it holds.
    pub fn voxels(&self, directions: &Directions) -> Vec<Span> {
        let spans_of = if directions.is_flat { polygon_spans } else { polyhedron_spans };
        let mut spans = spans_of(&self.corners(directions, fine_corner), &directions.faces);
        let mut before = Span { row: [i32::MIN; 2], start: 0, end: 0 };
        spans.retain_mut(|span| {
            let columns = rows_between(span.start, span.end + 1);
            span.start = columns.start.max(if span.row == before.row { before.end } else { i32::MIN });
            span.end = columns.end;
            before = *span;
            span.start < span.end
        });
        spans
    }

    pub fn outline(&self, directions: &Directions) -> Outline {
        let spans = if directions.is_flat {
            // Between whole corners, a span halfway down a row has the row's area.
            let halfway = |tip| {
                let [_, y, x] = whole_corner(tip);
                [0, y * FINE - FINE / 2, x * FINE]
            };
            polygon_spans(&self.corners(directions, halfway), &directions.faces)
        } else {
            self.voxels(directions)
        };
        let [depth, height, _] = self.bounds.lengths();
        let mut longest = vec![[0, 0]; depth * height];
        for span in &spans {
            if let Some(row) = self.row_at(span.row).map(|row| &mut longest[row])
                && span.end - span.start > row[1] - row[0]
            {
                *row = [span.start, span.end];
            }
        }
        Outline { spans, longest }
    }

    /// The number within the bounds of a row that is counted from the centre.
    #[inline]
    fn row_at(&self, row: [i32; 2]) -> Option<usize> {
        let Bounds { low, high } = self.bounds;
        let [z, y] = from_fn(|axis| (row[axis] + self.centre[axis] - low[axis]) as u32);
        let [depth, height] = from_fn(|axis| (high[axis] - low[axis]) as u32);
        (z < depth && y < height).then(|| (z * height + y) as usize)
    }

    /// Whether their boxes leave room for more than `max_overlap`.
    pub fn may_conflict(&self, other: &Self, max_overlap: f32) -> bool {
        self.bounds.meet(&other.bounds).volume() as f32 > max_overlap * self.size.min(other.size)
    }

    /// Whether one point in each of its cones shows it to overlap `other` by far more than
    /// `max_overlap`. Most candidates nearly repeat a survivor, and are spared an outline this way.
    pub fn plainly_conflicts(
        &self,
        (other, outline): (&Self, &Outline),
        directions: &Directions,
        max_overlap: f32,
    ) -> bool {
        if self.size < MIN_SAMPLED_SIZE {
            return false;
        }
        let is_flat = directions.is_flat;
        let rounding = if is_flat { [0.0, -0.5, -0.5] } else { [0.5; 3] };
        let shift: [f32; 3] =
            from_fn(|axis| (self.centre[axis] - other.centre[axis]) as f32 + rounding[axis]);
        let scale = if is_flat { FINE as f32 } else { 1.0 };
        let weights = if is_flat { [0.5, 0.5, 0.0] } else { [1.0 / 3.0; 3] };
        let mut total = 0.0;
        let mut inside = 0.0;
        for face in &directions.faces {
            let cone = self.cone(face, is_flat);
            if cone > MAX_CONE_SHARE * self.size {
                return false;
            }
            let mut point = shift;
            for (ray, weight) in face.rays.into_iter().zip(weights) {
                let tip = self.tip(ray, directions);
                point = from_fn(|axis| point[axis] + tip[axis] * (weight * face.depth));
            }
            let row = other.row_at([floor(point[0]), floor(point[1])]);
            let [start, end] = row.map_or([0, 0], |row| outline.longest[row]);
            total += cone;
            inside += if (start..end).contains(&floor(point[2] * scale)) { cone } else { 0.0 };
        }
        inside > (max_overlap + SAMPLING_MARGIN) * total
    }

    /// Whether the two share more than `max_overlap` of the smaller.
    pub fn conflicts(
        &self,
        outline: &Outline,
        (other, other_outline): (&Self, &Outline),
        directions: &Directions,
        max_overlap: f32,
    ) -> bool {
        let scale = if directions.is_flat { FINE } else { 1 };
        let [z, y, x] = from_fn(|axis| other.centre[axis] - self.centre[axis]);
        let common = shared(&outline.spans, &other_outline.spans, [z, y, x * scale]);
        let smaller = self.size.min(other.size);
        smaller.min(common as f32 / scale as f32) > max_overlap * smaller
    }
}
