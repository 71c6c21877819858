//! What is left of an image without the marks of its camera and optics, which two images share
//! whatever they show.

use std::array::from_fn;

use crate::common::linear::{Affine, quantile};
use crate::common::volume::{Volume, indices};

/// The voxels along each side of a patch.
const PATCH: usize = 8;
/// A patch has structure if its power is this many times that of `roughness`. In noise it is three.
const STRUCTURED: f64 = 11.0;
/// Patches with less than this share of the strongest one's power are taken to be empty.
const FAINTEST: f64 = 1e-5;
/// So many patches of this correlation are no speck or edge, whatever else only one image shows.
const MIN_CLOSE: usize = 16;
const CLOSE: f64 = 0.9;

/// What two images of one specimen share, from a volume without its trend. Across modalities, that
/// is where they have detail.
pub fn details(volume: Volume, active: [bool; 3], is_multimodal: bool) -> Volume {
    let gaps: Vec<_> = volume.values.iter().map(|value| !value.is_finite()).collect();
    let with_gaps = |mut volume: Volume, change: &dyn Fn(f32) -> f32| {
        for (value, &is_gap) in volume.values.iter_mut().zip(&gaps) {
            *value = if is_gap { f32::NAN } else { change(*value) };
        }
        volume
    };
    let lowest =
        volume.values.iter().filter(|value| value.is_finite()).fold(f32::MAX, |a, &b| a.min(b));
    let details = with_gaps(volume, &|value| (value - lowest).sqrt()).high_passed(active);
    if is_multimodal { with_gaps(details, &f32::abs).high_passed(active) } else { details }
}

/// `volume` through `map`, by linear interpolation and with zero outside.
pub fn sampled(volume: &Volume, map: &Affine, shape: [usize; 3]) -> Volume {
    let mut map = *map;
    if volume.shape[0] == 1 {
        (map.matrix[0], map.offset[0]) = ([0.0; 3], 0.0);
    }
    let value = |at: [usize; 3]| {
        let place = map.map(at.map(|index| index as f64));
        if (0..3).any(|axis| !(-0.5..volume.shape[axis] as f64 - 0.5).contains(&place[axis])) {
            return 0.0;
        }
        let place = place.map(|at| at.max(0.0));
        let corner = |far: [usize; 3]| {
            let weight: f64 = (0..3)
                .map(|axis| [1.0 - place[axis].fract(), place[axis].fract()][far[axis]])
                .product();
            let at = from_fn(|axis| (place[axis] as usize + far[axis]).min(volume.shape[axis] - 1));
            weight as f32 * volume.values[volume.index(at)]
        };
        indices([volume.shape[0].min(2), 2, 2]).map(corner).sum()
    };
    Volume { shape, values: indices(shape).map(value).collect() }
}

/// The correlation of the fixed details with the moving ones through `map`, where they overlap.
pub fn agreement([fixed, moving]: &[Volume; 2], map: &Affine) -> f64 {
    let mut sums = Products::default();
    for (&a, b) in fixed.values.iter().zip(sampled(moving, map, fixed.shape).values) {
        sums.add(a, b);
    }
    sums.correlation()
}

/// The mean correlation of the patches in which either image has structure, or one if there are none
/// or many match closely.
///
/// One bright speck or edge matches any other, and can carry the correlation of whole images. Here it
/// counts no more than faint structure that only one of them shows.
pub fn consensus(volumes: &[Volume; 2], active: [bool; 3], map: &Affine) -> f64 {
    let [fixed, moving] = volumes.clone().map(|volume| inner_details(volume, active));
    let moved = sampled(&moving, map, fixed.shape);
    let patches = by_patch(&fixed, |at| [fixed.values[at], moved.values[at]]);
    // Each image's power is measured in its total, and must stand out from the noise of both.
    let totals = [0, 1].map(|side| patches.iter().map(|patch| patch.squares[side]).sum::<f64>());
    let power = |patch: &Products| {
        (patch.squares[0] / totals[0]).max(patch.squares[1] / totals[1]) / patch.count.max(1.0)
    };
    let noise = (roughness(&fixed) / totals[0]).max(roughness(&moving) / totals[1]);
    let least = (STRUCTURED * noise).max(FAINTEST * patches.iter().map(power).fold(0.0, f64::max));
    let structured = || patches.iter().filter(|patch| power(patch) > least);
    let voxels: f64 = structured().map(|patch| patch.count).sum();
    let sum: f64 = structured().map(|patch| patch.count * patch.correlation()).sum();
    let close = structured().filter(|patch| patch.count >= 32.0 && patch.correlation() > CLOSE);
    if voxels > 0.0 && close.count() < MIN_CLOSE { sum / voxels } else { 1.0 }
}

/// Details that depend only on what is near, and zero at the faces, where some of that is missing.
fn inner_details(mut volume: Volume, active: [bool; 3]) -> Volume {
    volume.take_roots();
    let mut details = volume.high_passed(active);
    let shape = details.shape;
    let margin = shape.map(|length| (length / 8).min(7));
    for (at, value) in indices(shape).zip(&mut details.values) {
        if (0..3).any(|axis| !(margin[axis]..shape[axis] - margin[axis]).contains(&at[axis])) {
            *value = 0.0;
        }
    }
    details
}

/// The power of the second differences along both y and x, which noise has and structure hardly.
/// It is that of the rougher patches, since noise grows with light.
fn roughness(details: &Volume) -> f64 {
    let width = details.shape[2];
    let patches = by_patch(details, |at| {
        let Some(window) = details.values.get(at..at + 2 * width + 3) else { return [0.0; 2] };
        let rows = [0, 1, 2].map(|row| &window[row * width..][..3]);
        if rows.iter().any(|row| row.contains(&0.0)) {
            return [0.0; 2];
        }
        let [above, own, below] = rows.map(|row| row[0] - 2.0 * row[1] + row[2]);
        [above - 2.0 * own + below; 2]
    });
    let with_data = patches.iter().filter(|patch| patch.count > 0.0);
    quantile(with_data.map(|patch| patch.squares[0] / patch.count), 0.75)
}

/// The products in each patch of `like`, of the pair of values that each index has.
fn by_patch(like: &Volume, pair: impl Fn(usize) -> [f32; 2]) -> Vec<Products> {
    let [planes, rows, columns] = like.shape.map(|length| length.div_ceil(PATCH));
    let mut patches = vec![Products::default(); planes * rows * columns];
    for (index, at) in indices(like.shape).enumerate() {
        let [z, y, x] = at.map(|at| at / PATCH);
        let [one, other] = pair(index);
        patches[(z * rows + y) * columns + x].add(one, other);
    }
    patches
}

/// Sums over pairs of values. Zero and NaN are no data.
#[derive(Clone, Copy, Default)]
pub struct Products {
    count: f64,
    product: f64,
    squares: [f64; 2],
}

impl Products {
    pub fn add(&mut self, a: f32, b: f32) {
        let [a, b] = [a, b].map(f64::from);
        if (a * b).is_normal() {
            self.count += 1.0;
            self.product += a * b;
            self.squares[0] += a * a;
            self.squares[1] += b * b;
        }
    }

    fn correlation(&self) -> f64 {
        self.product / (self.squares[0] * self.squares[1]).sqrt().max(f64::MIN_POSITIVE)
    }

    /// The power of the first values that no multiple of the second explains.
    pub fn unexplained(&self) -> f64 {
        self.squares[0] * (1.0 - self.correlation().powi(2)) / self.count.max(1.0)
    }
}
