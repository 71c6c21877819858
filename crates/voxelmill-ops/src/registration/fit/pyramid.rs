//! Two images at voxels that double in size, and become alike along all axes.

use std::array::from_fn;

use voxelmill_core::{Axis, DType, ImageInfo, Result};
use voxelmill_engine::Image;

use crate::common::edge::Edge;
use crate::common::linear::{Affine, Point};
use crate::convert::converted;
use crate::declare::Operation;
use crate::filter::separable::Separable;
use crate::params::Sizes;
use crate::project::api::Bin;

/// Finer levels than this add time and no precision.
const MAX_VOXELS: usize = 1 << 25;
/// A level of this size is searched at every shift.
const SEARCHED_VOXELS: usize = 1 << 15;
const MAX_SEARCHED: usize = 1 << 21;
/// A deformation is found only within a voxel or two, so it starts at a level that is at most this long.
const WIDEST_LENGTH: usize = 40;
const MAX_CELLS: usize = 70_000;

/// One image at one level.
#[derive(Clone)]
pub struct Binned {
    /// float32 and a little blurred, with NaN for no data.
    pub image: Image,
    pub shape: [usize; 3],
    pub bins: [usize; 3],
    /// Of a voxel, in any unit that both images share.
    pub size: Point,
}

impl Binned {
    /// From its voxels to those of the image.
    pub fn to_image(&self) -> Affine {
        Affine::scaling(
            self.bins.map(|bin| bin as f64),
            self.bins.map(|bin| (bin - 1) as f64 / 2.0),
        )
    }

    /// From its voxels to lengths from its middle.
    pub fn to_centred(&self) -> Affine {
        Affine::scaling(
            self.size,
            from_fn(|axis| -self.size[axis] * (self.shape[axis] - 1) as f64 / 2.0),
        )
    }
}

#[derive(Clone)]
pub struct Level {
    pub fixed: Binned,
    pub moving: Binned,
    /// The axes that are long enough to measure a shift along.
    pub active: [bool; 3],
    /// The voxels of a cell.
    pub side: [usize; 3],
}

impl Level {
    pub fn cells(&self) -> [usize; 3] {
        from_fn(|axis| self.fixed.shape[axis].div_ceil(self.side[axis]))
    }

    /// A map between the images' voxels as one between this level's.
    pub fn between_voxels(&self, affine: &Affine) -> Affine {
        self.fixed.to_image().then(affine).then(&self.moving.to_image().inverse())
    }

    fn new(fixed: Binned, moving: Binned) -> Self {
        let active = from_fn(|axis| fixed.shape[axis].min(moving.shape[axis]) >= 4);
        let is_small = count(fixed.shape) < 1 << 17;
        let finest = (0..3)
            .filter(|&axis| active[axis])
            .map(|axis| fixed.size[axis])
            .fold(f64::MAX, f64::min);
        let mut length = finest
            * if active == [true; 3] { 8.0 } else { 12.0 }
            * if is_small { 0.7 } else { 1.0 };
        let mut level = Self { fixed, moving, active, side: [1; 3] };
        loop {
            let side = |axis: usize| ((length / level.fixed.size[axis]).round() as usize).max(3);
            level.side = from_fn(|axis| side(axis).min(level.fixed.shape[axis]));
            if count(level.cells()) <= MAX_CELLS {
                return level;
            }
            length *= 1.1;
        }
    }
}

pub fn count(shape: [usize; 3]) -> usize {
    shape.into_iter().fold(1, usize::saturating_mul)
}

/// An image on its way down the levels.
struct Shrinking {
    image: Image,
    size: Point,
    bins: [usize; 3],
}

impl Shrinking {
    fn shape(&self) -> [usize; 3] {
        from_fn(|axis| self.image.info().shape[2 + axis])
    }

    /// The further bins that bring its voxels nearest to `length`.
    fn bins_for(&self, length: f64) -> [usize; 3] {
        from_fn(|axis| {
            let doublings =
                (length / self.size[axis] / self.bins[axis] as f64).log2().round().max(0.0);
            1 << (doublings as u32).min(self.shape()[axis].ilog2())
        })
    }

    fn voxels_at(&self, length: f64) -> usize {
        count(from_fn(|axis| self.shape()[axis] / self.bins_for(length)[axis]))
    }

    fn level(&mut self, length: f64, is_finest: bool) -> Result<Binned> {
        let bins = self.bins_for(length);
        if bins != [1; 3] {
            let factors = Axis::SPATIAL.into_iter().zip(bins).filter(|&(_, bin)| bin > 1);
            let factors = Sizes::ByAxis(factors.map(|(axis, bin)| (axis, bin as f64)).collect());
            self.image = Bin::new(factors).apply(&self.image)?.kept()?;
            self.bins = from_fn(|axis| self.bins[axis] * bins[axis]);
        }
        let shape = self.shape();
        let size: Point = from_fn(|axis| self.size[axis] * self.bins[axis] as f64);
        let floats = converted(&self.image, DType::F32)?;
        // The edges of the two images are other places of the specimen, so the last level does without them.
        let loses_edges = is_finest && shape.iter().all(|&length| length == 1 || length >= 20);
        let weights = from_fn(|axis| match size[axis] / length {
            _ if shape[axis] < 4 => vec![1.0],
            ..1.5 => [1.0, 4.0, 6.0, 4.0, 1.0].map(|weight| weight / 16.0).into(),
            _ => vec![0.2, 0.6, 0.2],
        });
        let (edge, outside) =
            if loses_edges { (Edge::Constant, f32::NAN) } else { (Edge::Nearest, 0.0) };
        let blur = Separable::new("smoothing".into(), weights, floats.info(), edge, outside);
        let info = ImageInfo::new(floats.info().axes, floats.info().shape, DType::F32);
        Ok(Binned {
            image: Image::tiled(blur, &[floats], info)?.kept()?,
            shape,
            bins: self.bins,
            size,
        })
    }
}

/// The levels of the fixed and the moving image, with their voxels' sizes, from the coarsest on.
/// The second list starts with the level that is searched. The first has the coarser ones, if it `deforms`.
pub fn levels(images: [(Image, Point); 2], deforms: bool) -> Result<[Vec<Level>; 2]> {
    let mut pair = images.map(|(image, size)| Shrinking { image, size, bins: [1; 3] });
    let finest = |one: &Shrinking| {
        (0..3)
            .filter(|&axis| one.shape()[axis] > 1)
            .map(|axis| one.size[axis])
            .fold(f64::MAX, f64::min)
    };
    let mut length = finest(&pair[0]).max(finest(&pair[1]));
    let mut levels = Vec::new();
    loop {
        let [fixed, moving] = pair.each_ref().map(|one| one.voxels_at(length));
        if fixed.max(moving) <= MAX_VOXELS {
            let is_finest = levels.is_empty();
            levels.insert(
                0,
                Level::new(pair[0].level(length, is_finest)?, pair[1].level(length, is_finest)?),
            );
        }
        if fixed.min(moving) <= SEARCHED_VOXELS && fixed.max(moving) <= MAX_SEARCHED {
            break;
        }
        length *= 2.0;
    }
    let mut coarser = Vec::new();
    while deforms && pair[0].shape().into_iter().any(|own| own > WIDEST_LENGTH) {
        length *= 2.0;
        let level = Level::new(pair[0].level(length, false)?, pair[1].level(length, false)?);
        if level.active[1..] != [true; 2] {
            break;
        }
        coarser.insert(0, level);
    }
    Ok([coarser, levels])
}
