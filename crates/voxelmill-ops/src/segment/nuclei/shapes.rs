//! Whether a blob is an object, or only a bump on a camera's band, a well's edge or a slope of the light.
//!
//! An object ends on all sides. A nucleus that lies alone shows that however blurred or noisy it is.
//! One that is long, or pressed against others, shows it by its sharp edges.
//! A blob in a stack is judged in the plane of its centre.

use std::array::from_fn;
use std::f64::consts::TAU;

use super::blobs::{Blob, RESPONSE};
use super::levels::{Level, along, directions};

/// In radii, how far a round blob, a long one and an outline may lie from the centre.
const REACH: f64 = 3.0;
const LONG_REACH: f64 = 6.0;
const OUTLINE_REACH: f64 = 2.0;
/// The image falls by this share of the contrast on every side of an object.
const MIN_FALL: f64 = 0.2;
/// A blob extends as far as this share of its response.
const EXTENT_LEVEL: f64 = 0.25;
/// An outline is judged at the level whose sigma is a quarter of the blob's.
const LEVELS_TO_OUTLINE: usize = 4;
/// The least slope of that level's response at an edge, over one sigma and as a share of the
/// blob's own response. A dome of light stays below it.
const MIN_SLOPE: f64 = 0.12;
/// In standard deviations, what noise may add to that slope.
const NOISE_MARGIN: f64 = 2.5;
/// The share of all directions in which an outline, and a sharp one, have an edge.
const MIN_OUTLINE: f64 = 0.5;
const MIN_SHARP_OUTLINE: f64 = 0.65;
/// Edges are sorted by the way that they face. The two sides of a band fill at most four of these.
const FACINGS: usize = 12;
/// An edge with less than this share of the steepest one's slope does not count for its facing.
const MIN_SHARE_OF_STEEPEST: f64 = 0.35;

#[derive(Clone, Copy)]
pub struct Shape {
    /// Whether it ends on all sides.
    pub is_object: bool,
    /// Whether it also has edges nearly all round, which a dome of uneven light lacks.
    pub is_sharp: bool,
}

impl Shape {
    /// `sign` is -1 for a dark blob. Unless it `needs_edges`, no closed blob counts as sharp.
    pub fn of(blob: &Blob, levels: &[Level], sign: f32, noise: f64, needs_edges: bool) -> Self {
        let view = |level: usize| View { blob, level: &levels[level], sign };
        let own = view(blob.level);
        let is_closed = own.falls_all_round() && own.extent(REACH) != Extent::Beyond;
        if is_closed && !needs_edges {
            return Self { is_object: true, is_sharp: false };
        }
        // The finest level shows mostly noise, so it serves only the smallest blobs.
        let finer = blob.level.checked_sub(LEVELS_TO_OUTLINE).map_or(0, |level| level.max(1));
        let edges = view(finer).edges(noise);
        let is_outlined = edges.share >= MIN_OUTLINE
            && (edges.face_most_ways || own.extent(LONG_REACH) == Extent::Within);
        Self {
            is_object: is_outlined || is_closed,
            is_sharp: is_outlined && edges.share >= MIN_SHARP_OUTLINE,
        }
    }
}

#[derive(PartialEq)]
enum Extent {
    Within,
    /// Within reach as far as the window shows it.
    Cut,
    Beyond,
}

struct Edges {
    /// Of the directions in which the window could show one.
    share: f64,
    face_most_ways: bool,
}

/// A blob as one level shows it.
struct View<'a> {
    blob: &'a Blob,
    level: &'a Level,
    sign: f32,
}

impl View<'_> {
    fn response(&self, place: [usize; 3]) -> f64 {
        self.level.response_at(place) * f64::from(self.sign)
    }

    /// Points from the centre outwards, a voxel apart.
    fn ray(&self, towards: [f64; 3], radii: f64) -> impl Iterator<Item = [f64; 3]> {
        let step = self.level.voxel[1].min(self.level.voxel[2]);
        let count = (radii * self.blob.radius / step) as usize;
        (1..=count).map(move |nth| along(self.blob.centre, towards, nth as f64 * step))
    }

    /// Whether the window reaches this far from the centre.
    fn shows(&self, towards: [f64; 3], radii: f64) -> bool {
        let point = along(self.blob.centre, towards, radii * self.blob.radius);
        (1..3).all(|axis| (0.0..=self.level.length(axis)).contains(&point[axis]))
    }

    /// Whether the image falls in all of sixteen directions but one, where a neighbour may lie.
    fn falls_all_round(&self) -> bool {
        let brightness = |point| self.level.brightness(point) * f64::from(self.sign);
        let low = brightness(self.blob.centre) - MIN_FALL * self.blob.response / RESPONSE;
        let is_open = |&towards: &[f64; 3]| {
            self.shows(towards, REACH / 2.0)
                && self.ray(towards, REACH).all(|point| brightness(point) >= low)
        };
        directions::<16>().into_iter().filter(is_open).count() <= 1
    }

    /// Floods the response from the centre, and so follows a band also where it curves.
    fn extent(&self, radii: f64) -> Extent {
        let [z, centre_y, centre_x] = self.level.place(self.blob.centre);
        let [_, height, width] = self.level.response.shape;
        let reach = radii * self.blob.radius;
        let [half_y, half_x] = [1, 2].map(|axis| (reach / self.level.voxel[axis]) as usize + 1);
        let mut is_seen = vec![false; (2 * half_y + 1) * (2 * half_x + 1)];
        let mut extent = Extent::Within;
        let mut front = vec![[centre_y, centre_x]];
        while let Some([y, x]) = front.pop() {
            if y >= height || x >= width {
                extent = Extent::Cut;
            } else if self.response([z, y, x]) > EXTENT_LEVEL * self.blob.response {
                let along_y = y.abs_diff(centre_y) as f64 * self.level.voxel[1];
                let along_x = x.abs_diff(centre_x) as f64 * self.level.voxel[2];
                if along_y.powi(2) + along_x.powi(2) > reach.powi(2) {
                    return Extent::Beyond;
                }
                let index = (y + half_y - centre_y) * (2 * half_x + 1) + x + half_x - centre_x;
                if !std::mem::replace(&mut is_seen[index], true) {
                    let [above, left] = [y, x].map(|at| at.wrapping_sub(1));
                    front.extend([[above, x], [y + 1, x], [y, left], [y, x + 1]]);
                }
            }
        }
        extent
    }

    /// The edges that face away from the centre.
    fn edges(&self, noise: f64) -> Edges {
        let noise = NOISE_MARGIN * noise * self.level.gain;
        let least = MIN_SLOPE * self.blob.response;
        let mut by_facing = [0.0_f64; FACINGS];
        let mut found = 0;
        let mut possible = 0;
        for towards in directions::<32>() {
            let mut has_edge = false;
            for point in self.ray(towards, OUTLINE_REACH) {
                let [y, x] = self.fall(point);
                let slope = (y * y + x * x).sqrt();
                if slope - noise > least && y * towards[1] + x * towards[2] > slope / 2.0 {
                    let facing = ((y.atan2(x) / TAU + 1.0) * FACINGS as f64).round() as usize;
                    by_facing[facing % FACINGS] = by_facing[facing % FACINGS].max(slope - noise);
                    has_edge = true;
                }
            }
            found += u32::from(has_edge);
            possible += u32::from(has_edge || self.shows(towards, 1.0));
        }
        by_facing.sort_by(|a, b| b.total_cmp(a));
        Edges {
            share: f64::from(found) / f64::from(possible.max(1)),
            face_most_ways: by_facing[FACINGS / 2] > MIN_SHARE_OF_STEEPEST * by_facing[0],
        }
    }

    /// How much the response falls over one sigma along y and x. Beyond the border lies the
    /// window's mirror image.
    fn fall(&self, point: [f64; 3]) -> [f64; 2] {
        let level = self.level;
        let mirrored: [_; 3] =
            from_fn(|axis| point[axis].abs().min(2.0 * level.length(axis) - point[axis]));
        let place = level.place(mirrored);
        [1, 2].map(|axis| {
            let at = |index: usize| {
                let mut beside = place;
                beside[axis] = index.min(level.response.shape[axis] - 1);
                self.response(beside)
            };
            let fall = at(place[axis].saturating_sub(1)) - at(place[axis] + 1);
            let fall = fall * level.sigma / (2.0 * level.voxel[axis]);
            if (0.0..=level.length(axis)).contains(&point[axis]) { fall } else { -fall }
        })
    }
}
