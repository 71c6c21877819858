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
    may_be_sampled: bool,
    /// Whether it is known to survive.
    pub is_kept: bool,
}

/// A star as spans, to measure overlaps with. A polygon's spans count x in fine parts.
pub struct Outline {
    spans: Vec<Span>,
    /// The longest span of each row of the star's bounds, in pixels from their start.
    longest: Vec<[f32; 2]>,
}

/// Rounds down. The value is no larger than the longest ray.
#[inline]
fn floor(value: f32) -> i32 {
    let whole = value as i32;
    whole - i32::from(whole as f32 > value)
}

/// NaN counts as the shortest length.
#[inline]
fn positive(length: f32) -> f32 {
    if length > SHORTEST_RAY { length } else { SHORTEST_RAY }
}

/// StarDist rounds the corners of a polygon down before it measures overlaps.
#[inline]
fn whole(part: f32) -> i32 {
    floor(part + 1e-4)
}

/// The area of a polygon whose corners are rounded that way.
fn whole_area(lengths: &[f32], rays: &[[f32; 3]]) -> f32 {
    let corner = |nth: usize| {
        let length = positive(lengths[nth]);
        [whole(rays[nth][1] * length), whole(rays[nth][2] * length)]
    };
    let mut before = corner(lengths.len() - 1);
    let mut twice = 0;
    for nth in 0..lengths.len() {
        let own = corner(nth);
        twice += i64::from(before[1] * own[0] - before[0] * own[1]);
        before = own;
    }
    twice.abs() as f32 / 2.0
}

/// The size of a face's cone, and the mean length of its rays.
#[inline(always)]
fn cone(lengths: &[f32], face: &Face, is_flat: bool) -> (f32, f32) {
    let one = positive(lengths[face.rays[0]]);
    let other = positive(lengths[face.rays[1]]);
    if is_flat {
        return (face.cone * one * other, 0.5 * (one + other));
    }
    let third = positive(lengths[face.rays[2]]);
    (face.cone * one * other * third, (one + other + third) * (1.0 / 3.0))
}

fn fine_corner([z, y, x]: [f32; 3]) -> [i32; 3] {
    let fine = |part: f32| floor(part * FINE as f32 + 0.5);
    [fine(z), fine(y), fine(x)]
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
        }
        if area < 0 {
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
                let at = [i64::from(z * FINE), i64::from(y * FINE)];
                let weight = |nth: usize| side(edges[nth].0, edges[nth].1, at);
                if weight(0) >= least[0] && weight(1) >= least[1] && weight(2) >= least[2] {
                    let sum =
                        weight(0) * tips[0][2] + weight(1) * tips[1][2] + weight(2) * tips[2][2];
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
        let mut low = [0.0; 3];
        let mut high = [0.0; 3];
        for (&length, ray) in lengths.iter().zip(&directions.rays) {
            for axis in 0..3 {
                let part = ray[axis] * positive(length);
                low[axis] = if part < low[axis] { part } else { low[axis] };
                high[axis] = if part > high[axis] { part } else { high[axis] };
            }
        }
        let mut bounds = Bounds { low: centre, high: centre };
        for axis in 0..3 {
            bounds.low[axis] += whole(low[axis]);
            bounds.high[axis] += whole(high[axis]) + 1;
        }
        let mut size = 0.0;
        let mut largest = 0.0;
        for face in &directions.faces {
            let (cone, _) = cone(lengths, face, directions.is_flat);
            size += cone;
            largest = if cone > largest { cone } else { largest };
        }
        let may_be_sampled = size >= MIN_SAMPLED_SIZE && largest <= MAX_CONE_SHARE * size;
        if directions.is_flat {
            size = whole_area(lengths, &directions.rays);
        }
        Self { frame, centre, probability, lengths, bounds, size, may_be_sampled, is_kept: false }
    }

    fn corners(
        &self,
        directions: &Directions,
        round: impl Fn([f32; 3]) -> [i32; 3],
    ) -> Vec<[i32; 3]> {
        let corner = |(&length, &[z, y, x]): (&f32, &[f32; 3])| {
            let length = positive(length);
            round([z * length, y * length, x * length])
        };
        self.lengths.iter().zip(&directions.rays).map(corner).collect()
    }

    /// The voxels whose centres it holds.
    pub fn voxels(&self, directions: &Directions) -> Vec<Span> {
        let spans_of = if directions.is_flat { polygon_spans } else { polyhedron_spans };
        let mut spans = spans_of(&self.corners(directions, fine_corner), &directions.faces);
        let mut before = Span { row: [i32::MIN; 2], start: 0, end: 0 };
        spans.retain_mut(|span| {
            let columns = rows_between(span.start, span.end + 1);
            span.start =
                columns.start.max(if span.row == before.row { before.end } else { i32::MIN });
            span.end = columns.end;
            before = *span;
            span.start < span.end
        });
        spans
    }

    pub fn outline(&self, directions: &Directions) -> Outline {
        let spans = if directions.is_flat {
            // Between whole corners, a span halfway down a row has the row's area.
            let halfway = |[_, y, x]: [f32; 3]| [0, whole(y) * FINE - FINE / 2, whole(x) * FINE];
            polygon_spans(&self.corners(directions, halfway), &directions.faces)
        } else {
            self.voxels(directions)
        };
        let [depth, height, _] = self.bounds.lengths();
        let [top, upper, left]: [i32; 3] =
            from_fn(|axis| self.bounds.low[axis] - self.centre[axis]);
        let scale = if directions.is_flat { 1.0 / FINE as f32 } else { 1.0 };
        let mut longest = vec![[0.0; 2]; depth * height];
        for span in &spans {
            let z = (span.row[0] - top) as usize;
            let y = (span.row[1] - upper) as usize;
            let start = span.start as f32 * scale - left as f32;
            let end = span.end as f32 * scale - left as f32;
            if z < depth && y < height {
                let row = &mut longest[z * height + y];
                *row = if end - start > row[1] - row[0] { [start, end] } else { *row };
            }
        }
        Outline { spans, longest }
    }

    /// Whether their boxes leave room for more than `max_overlap`.
    pub fn may_conflict(&self, other: &Self, max_overlap: f32) -> bool {
        self.bounds.meet(&other.bounds).volume() as f32 > max_overlap * self.size.min(other.size)
    }

    /// Whether one point in each of some dozens of its cones shows it to overlap `other` by far more than
    /// `max_overlap`. Most candidates nearly repeat a survivor, and are spared an outline this way.
    pub fn plainly_conflicts(
        &self,
        (other, outline): (&Self, &Outline),
        directions: &Directions,
        max_overlap: f32,
    ) -> bool {
        if !self.may_be_sampled {
            return false;
        }
        let is_flat = directions.is_flat;
        // Points are counted from one before the other's bounds, so that a cast rounds them down.
        let mut shift = if is_flat { [1.0, 0.5, 0.5] } else { [1.5; 3] };
        let mut lengths = [0; 3];
        for axis in 0..3 {
            shift[axis] += (self.centre[axis] - other.bounds.low[axis]) as f32;
            lengths[axis] = (other.bounds.high[axis] - other.bounds.low[axis]) as u32;
        }
        let mut total = 0.0;
        let mut inside = 0.0;
        for face in &directions.sampled {
            let (cone, length) = cone(self.lengths, face, is_flat);
            let z = ((shift[0] + face.sample[0] * length) as i32 - 1) as u32;
            let y = ((shift[1] + face.sample[1] * length) as i32 - 1) as u32;
            let x = shift[2] + face.sample[2] * length - 1.0;
            total += cone;
            if z < lengths[0] && y < lengths[1] {
                let [start, end] = outline.longest[(z * lengths[1] + y) as usize];
                inside += if start <= x && x < end { cone } else { 0.0 };
            }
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
