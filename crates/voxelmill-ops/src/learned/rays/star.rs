//! A star-convex polygon or polyhedron, and how much two of them share.
//!
//! Everything is counted from a star's own centre, so nothing depends on where it lies.

use std::array::from_fn;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use super::directions::{Cones, Directions, Face, LANES};
use crate::common::with_simd;
use crate::learned::objects::{Bounds, Span, shared};

const SHORTEST_RAY: f32 = 0.001;
/// The longest rays of a polygon and a polyhedron. They keep a crossing within its bits.
pub const LONGEST_RAYS: [f32; 2] = [4000.0, 500.0];
/// Keeps a corner that lies on a whole pixel from being rounded down to the one before.
const NUDGE: f32 = 1e-4;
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
    floor(part + NUDGE)
}

/// The lengths of the rays at one corner of each cone.
#[inline(always)]
fn lengths_at<S: Simd>(simd: S, lengths: &[f32], rays: &[usize; LANES]) -> f32x16<S> {
    let gathered = f32x16::from_fn(simd, |lane| lengths[rays[lane]]);
    let shortest = f32x16::splat(simd, SHORTEST_RAY);
    gathered.simd_gt(shortest).select(gathered, shortest)
}

/// The size of each cone, and the lengths of its rays. A polygon's third length is zero.
#[inline(always)]
fn cone_sizes<S: Simd>(
    simd: S,
    lengths: &[f32],
    cones: &Cones,
    is_flat: bool,
) -> (f32x16<S>, [f32x16<S>; 3]) {
    let one = lengths_at(simd, lengths, &cones.rays[0]);
    let other = lengths_at(simd, lengths, &cones.rays[1]);
    let size = f32x16::from_slice(simd, &cones.size) * one * other;
    if is_flat {
        return (size, [one, other, f32x16::splat(simd, 0.0)]);
    }
    let third = lengths_at(simd, lengths, &cones.rays[2]);
    (size * third, [one, other, third])
}

/// The box of a star about its centre, its size, and whether it may be sampled. A polygon's size is
/// that of its rounded corners.
#[inline(always)]
fn extent<S: Simd>(simd: S, lengths: &[f32], directions: &Directions) -> (Bounds, f32, bool) {
    let zero = i32x16::splat(simd, 0);
    let mut low = [zero; 3];
    let mut high = [zero; 3];
    let mut twice_area = zero;
    let mut sizes = f32x16::splat(simd, 0.0);
    let mut largest = sizes;
    for cones in &directions.cones {
        let (size, lengths) = cone_sizes(simd, lengths, cones, directions.is_flat);
        sizes += size;
        largest = largest.max(size);
        let mut tips = [[zero; 3]; 3];
        for corner in 0..3 {
            for axis in 0..3 {
                let part =
                    f32x16::from_slice(simd, &cones.directions[corner][axis]) * lengths[corner];
                tips[corner][axis] = (part + NUDGE).floor().to_int();
                low[axis] = low[axis].min(tips[corner][axis]);
                high[axis] = high[axis].max(tips[corner][axis]);
            }
        }
        twice_area += tips[0][2] * tips[1][1] - tips[0][1] * tips[1][2];
    }
    let mut bounds = Bounds { low: [0; 3], high: [0; 3] };
    for axis in 0..3 {
        bounds.low[axis] = low[axis].reduce_min();
        bounds.high[axis] = high[axis].reduce_max() + 1;
    }
    let size = sizes.reduce_sum();
    let may_be_sampled = size >= MIN_SAMPLED_SIZE && largest.reduce_max() <= MAX_CONE_SHARE * size;
    let area = twice_area.reduce_sum().abs() as f32 / 2.0;
    (bounds, if directions.is_flat { area } else { size }, may_be_sampled)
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
        let (mut bounds, size, may_be_sampled) =
            with_simd!(simd => extent(simd, lengths, directions));
        for (axis, at) in centre.into_iter().enumerate() {
            bounds.low[axis] += at;
            bounds.high[axis] += at;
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
        self.may_be_sampled
            && with_simd!(simd => self.sampled_share(simd, &other.bounds, outline, directions))
                > max_overlap + SAMPLING_MARGIN
    }

    /// The share of its cones whose samples lie within an outline that has these bounds.
    #[inline(always)]
    fn sampled_share<S: Simd>(
        &self,
        simd: S,
        bounds: &Bounds,
        outline: &Outline,
        directions: &Directions,
    ) -> f32 {
        let is_flat = directions.is_flat;
        // A polygon's rows and columns start at whole numbers, and a polyhedron's voxels are centred on them.
        let shift = if is_flat { [0.0, -0.5, -0.5] } else { [0.5; 3] };
        let [depth, height, _] = bounds.lengths().map(|length| length as f32);
        let zero = f32x16::splat(simd, 0.0);
        let mut total = zero;
        let mut inside = zero;
        for cones in &directions.sampled {
            let (size, [one, other, third]) = cone_sizes(simd, self.lengths, cones, is_flat);
            let length = (one + other + third) * if is_flat { 0.5 } else { 1.0 / 3.0 };
            let mut point = [zero; 3];
            for axis in 0..3 {
                let origin = (self.centre[axis] - bounds.low[axis]) as f32 + shift[axis];
                point[axis] = f32x16::from_slice(simd, &cones.sample[axis]) * length + origin;
            }
            let [z, y, x] = point;
            let has_row = z.simd_ge(0.0) & z.simd_lt(depth) & y.simd_ge(0.0) & y.simd_lt(height);
            let rows: i32x16<S> = has_row.select(z.floor() * height + y.floor(), zero).to_int();
            let rows = rows.as_slice();
            let start = f32x16::from_fn(simd, |lane| outline.longest[rows[lane] as usize][0]);
            let end = f32x16::from_fn(simd, |lane| outline.longest[rows[lane] as usize][1]);
            total += size;
            inside += (has_row & x.simd_ge(start) & x.simd_lt(end)).select(size, zero);
        }
        inside.reduce_sum() / total.reduce_sum()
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
