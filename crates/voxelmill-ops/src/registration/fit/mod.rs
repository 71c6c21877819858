//! Finding a transform, from coarse voxels to fine ones. Each step is one pass of a single run: the
//! moving image is warped, cells compare it with the fixed one, and the host fits the model to them.

mod bending;
mod cells;
mod descent;
mod details;
mod global;
mod grain;
mod information;
mod pyramid;
mod relaxing;
mod shading;
mod start;

use std::array::from_fn;
use std::sync::Arc;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::Image;

use self::descent::Problem;
use self::details::details;
use self::pyramid::count;
use super::transform::{Grid, Transform};
use super::{Metric, Model};
use crate::common::linear::Point;
use crate::common::volume::Volume;
use crate::convert::converted;
use crate::fill::filled;
use crate::filter::{without_dead_pixels, without_hot_pixels};
use crate::slice::relabel;
use crate::spectra::planes::{MIN_SIDE, mean_along};
use crate::statistics::gathered::{assembled, sample};
use crate::statistics::query::Query;

/// Fine detail is compared at the finest level that has at most this many voxels.
const MAX_CHECKED: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct Fitting {
    pub model: Model,
    pub metric: Metric,
    /// By default it is chosen.
    pub stiffness: Option<f64>,
}

/// One float volume, with NaN for no data.
fn grey(image: &Image) -> Result<Image> {
    let image = mean_along(image, Axis::C)?;
    let has_gaps = image.info().coverage.is_some();
    let image =
        if has_gaps { filled(&converted(&image, DType::F32)?, f64::NAN.into())? } else { image };
    let info = image.info();
    let image = relabel(&image, ImageInfo::new(info.axes, info.shape, info.dtype))?;
    if info.dtype == DType::Bool {
        return Ok(image);
    }
    without_dead_pixels(&without_hot_pixels(&image)?)
}

/// From a sample of all of its voxels.
fn volume(bytes: &[u8], shape: [usize; 3]) -> Result<Volume> {
    let [z, y, x] = shape;
    Ok(Volume { shape, values: assembled(bytes, [1, 1, z, y, x], 1)? })
}

/// The sizes of both images' voxels. One that states none has the other's.
fn voxel_sizes(grids: &[Grid; 2]) -> [Point; 2] {
    [0, 1].map(|side| {
        let stated = |axis: usize| {
            [side, 1 - side].map(|of| grids[of].spacing[axis]).into_iter().find(|&size| size > 0.0)
        };
        from_fn(|axis| stated(axis).or(stated(2)).unwrap_or(1.0))
    })
}

impl Fitting {
    /// Both images have one timepoint. `refusal` is what to say before and after the cause if they are unrelated.
    pub fn fit(
        self,
        moving: &Image,
        fixed: &Image,
        refusal: [String; 2],
    ) -> Result<Query<Transform>> {
        let grids = [fixed, moving].map(|image| Grid::of(image.info()));
        let shapes = grids.map(|grid| grid.shape());
        let problem = if [fixed, moving].iter().any(|image| image.info().bytes() == 0)
            || shapes.iter().any(|shape| shape[1].min(shape[2]) < MIN_SIDE)
        {
            format!("each needs at least {MIN_SIDE} pixels along y and x. Use a larger crop")
        } else if (shapes[0][0] > 1) != (shapes[1][0] > 1) {
            "one is a stack and the other a plane. Project the stack, or take one of its planes"
                .into()
        } else if [fixed, moving].iter().any(|image| image.info().is_labels) {
            "labels have no intensities to compare. Register their images, and warp the labels"
                .into()
        } else {
            String::new()
        };
        let sizes = voxel_sizes(&grids);
        let ratio = |axis: usize| {
            (sizes[0][axis] * shapes[0][axis] as f64 / sizes[1][axis] / shapes[1][axis] as f64)
                .log2()
                .abs()
        };
        if !problem.is_empty() {
            return Err(Error::input(format!("{}: {problem}.", refusal[0])));
        } else if (0..3).any(|axis| shapes[0][axis] > 1 && ratio(axis) > 7.0) {
            return Err(Error::input(format!(
                "{}: one is over a hundred times as long as the other. Check their spacings, or crop the larger.",
                refusal[0]
            )));
        }
        let images = [(grey(fixed)?, sizes[0]), (grey(moving)?, sizes[1])];
        let [coarser, levels] = pyramid::levels(images, self.model == Model::Deformable)?;
        // One voxel of each other level is asked for too, so that a plan has room for them all.
        let both = levels
            .iter()
            .chain(&coarser)
            .flat_map(|level| [&level.fixed, &level.moving])
            .enumerate();
        let coarsest = both.map(|(nth, binned)| {
            sample(&binned.image, if nth < 2 { [1; 3] } else { binned.shape })
        });
        let coarsest = coarsest.collect::<Result<_>>()?;
        Ok(Query::ask(coarsest, move |found| {
            let level = &levels[0];
            let volumes =
                [volume(found[0], level.fixed.shape)?, volume(found[1], level.moving.shape)?];
            let is_multimodal = self.metric != Metric::Correlation;
            let parts = volumes.clone().map(shading::without_trend);
            let details = Arc::new(
                parts
                    .each_ref()
                    .map(|(flat, _)| details(flat.clone(), level.active, is_multimodal)),
            );
            let start = start::best(level, &details, self.model != Model::Translation)?;
            let mut affine =
                level.fixed.to_image().inverse().then(&start).then(&level.moving.to_image());
            if !level.active[0] {
                // The stacks are too thin here to tell, so their middles are taken to meet.
                let [fixed, moving] = shapes.map(|shape| (shape[0] - 1) as f64 / 2.0);
                let stretch = if shapes[0][0] > 1 { sizes[0][0] / sizes[1][0] } else { 1.0 };
                (affine.matrix[0], affine.offset[0]) =
                    ([stretch, 0.0, 0.0], moving - stretch * fixed);
            }
            let checked = levels.iter().rfind(|level| count(level.fixed.shape) <= MAX_CHECKED);
            let checked = checked.unwrap_or(level).clone();
            let levels = if is_multimodal {
                levels.clone()
            } else {
                shading::levelled(&levels, &volumes, parts, &level.between_voxels(&affine))?
            };
            let searched = coarser.len();
            let levels = [coarser.clone(), levels].concat();
            let problem = Problem {
                fitting: self,
                levels,
                searched,
                checked,
                grids,
                refusal: refusal.clone(),
            };
            Arc::new(problem).solve(affine, volumes, details)
        }))
    }
}
