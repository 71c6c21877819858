//! StarDist's post-processing (Schmidt et al., MICCAI 2018; Weigert et al., WACV 2020).
//!
//! Each tile decides the candidates that nothing beyond its halo can affect, and hands on the rest.
//! So chains of suppression may have any length, and the result is that of one pass over all.

mod candidates;
mod directions;
mod star;
mod suppress;

use std::sync::Arc;

use rayon::prelude::*;
use voxelmill_core::{Cancel, Error, ImageInfo, Region, Result, host, voxels};
use voxelmill_engine::Image;
use voxelmill_engine::contract::Value;

use self::candidates::{Found, Search};
use self::directions::Directions;
use self::star::Star;
use super::objects::{Bounds, Object};
use super::painting::{Layer, paint};
use super::{C, Holds, Z, dimensions, labels_like, maps};
use crate::declare::{Call, Operation, operation};
use crate::params::{Sizes, Unit};
use crate::segment::blank;
use crate::statistics::query::Query;

const MAX_RAYS: usize = 1024;

/// Turn the rays of a StarDist network into labels.
///
/// Each probable cell of the grid proposes a star-convex shape. A shape is dropped if it overlaps a
/// more probable one that is kept, and the more probable wins a shared voxel. Labels count from 1
/// in the order of their first voxels, and start again in each timepoint.
///
/// # Input
/// The lengths of the rays along ``c``, in pixels. For an array in StarDist's own order, pass
/// ``axes="yxc"`` or ``axes="zyxc"``. The rays of a volume are those of its golden spiral.
///
/// # Returns
/// uint32, without the axis ``c``, and `grid` times as long along each axis.
///
/// # Examples
/// ```python
/// >>> probability = np.zeros((20, 20))
/// >>> probability[6, 6], probability[6, 7], probability[14, 13] = 0.9, 0.8, 0.7
/// >>> labels = vm.rays_to_labels(np.full((32, 20, 20), 3.5), probability)
/// >>> np.bincount(labels.ravel())[1:].tolist()
/// [37, 37]
/// ```
#[operation(by_timepoint, input = "distances", array_axes = "cyx czyx")]
pub struct RaysToLabels {
    /// The probability of each cell of the grid. By default it is the first channel of the distances.
    #[param(role = WithoutChannels, positional, argument)]
    pub probability: Option<Image>,
    /// How many pixels lie between the cells.
    #[param(default = 1, positional)]
    pub grid: Sizes,
    /// Cells with a higher probability propose a shape. A trained model states its own.
    #[param(default = 0.5, min = f64::MIN)]
    pub threshold: f64,
    /// The most that two shapes may share, as a part of the smaller. A trained model states its own.
    #[param(default = 0.4, min = 0, max = 1)]
    pub max_overlap: f64,
    /// For a volume, the anisotropy that the model's rays were made with, along z, y and x.
    #[param(min = 0.001, max = 1000)]
    pub anisotropy: Option<Vec<f64>>,
    /// How many cells at the image's edges propose nothing.
    #[param(default = 2, max = 1_000_000)]
    pub border: usize,
}

impl Operation for RaysToLabels {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let dimensions = dimensions(image.info(), call)?;
        let inputs = maps(image, self.probability.as_ref(), Holds::First, call)?;
        let count = inputs[0].info().shape[C];
        if !(dimensions + 1..=MAX_RAYS).contains(&count) {
            return Err(Error::input(format!(
                "rays_to_labels: a {dimensions}D image needs {} to {MAX_RAYS} rays along c, but has {count}. Check which axis is c.",
                dimensions + 1
            )));
        }
        let directions = match (dimensions, self.anisotropy.as_deref()) {
            (2, None) => Directions::circle(count),
            (2, Some(_)) => return Err(call.refuse("anisotropy", "left out for a plane")),
            (_, None) => Directions::spiral(count, [1.0; 3])?,
            (_, Some(&[z, y, x])) => Directions::spiral(count, [z, y, x])?,
            _ => return Err(call.refuse("anisotropy", "three numbers, for z, y and x")),
        };
        let given = self.grid.in_voxels(Unit::Pixels, image.info(), call.blame("grid"))?;
        if given[0] > 0
            || given.iter().all(|&step| step == 0)
            || given.iter().any(|&step| step > 64)
        {
            return Err(call.refuse("grid", "from 1 to 64 pixels, along z, y and x"));
        }
        let mut grid: [usize; 3] = std::array::from_fn(|axis| given[Z + axis].max(1));
        if dimensions == 2 {
            grid[0] = 1;
        }
        let mut fine = image.info().clone();
        for (axis, step) in (Z..).zip(grid) {
            fine.shape[axis] = fine.shape[axis].saturating_mul(step);
            fine.spacing[axis] = fine.spacing[axis].map(|spacing| spacing / step as f64);
        }
        let info = labels_like(&fine, call)?;
        if voxels(&info.shape) == 0 {
            return Ok(blank(&info));
        }
        let search = Search::new(&inputs, directions, grid, self);
        labels(search, info.clone()).into_image(&inputs, blank(&info))
    }
}

/// Searches the tiles, and again if they assumed shapes to be smaller than some turn out to be.
fn labels(search: Search, info: ImageInfo) -> Query<Image> {
    let summary = search.summary();
    let next = move |values: &[Value]| {
        let found = Found::read(&values[0], search.directions.count());
        if let Some(wider) = search.widened(&found) {
            return Ok(labels(wider, info.clone()));
        }
        let cancel = Cancel::of_this_thread();
        host::in_pool(|| {
            let directions = &*search.directions;
            let mut kept = found.stars(directions);
            if !kept.iter().all(|star| star.is_kept) {
                let star = |nth: usize| kept[nth];
                kept = suppress::survivors(
                    kept.len(),
                    &star,
                    directions,
                    search.max_overlap,
                    &|_| false,
                    &cancel,
                )?;
            }
            let whole = Bounds::of_region(&Region::whole(info.shape));
            let object = |star: &Star<'_>| {
                let spans = star.voxels(directions).into_iter().map(|span| span.moved(star.centre));
                let spans = spans.filter_map(|span| span.within(&whole)).collect();
                cancel.check().map(|()| Object { frame: star.frame, spans })
            };
            let objects = kept.par_iter().map(object).collect::<Result<Vec<_>>>()?;
            paint(&info, Layer::each(objects), 0, &cancel).map(Query::Answered)
        })
    };
    Query::NeedsPass(vec![summary], Arc::new(next))
}
