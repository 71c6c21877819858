//! Cellpose's post-processing (Stringer et al., Nature Methods 18, 100, 2021).
//!
//! Flows and positions are fixed-point numbers, and a position is counted from its path's start, so
//! no result depends on the tile or the device.

mod check;
mod holes;
mod paths;
mod seeds;
mod sinks;

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;
use voxelmill_core::{Cancel, Error, ImageInfo, Result, host, voxels};
use voxelmill_device::{Kernel, Stream};
use voxelmill_engine::Image;
use voxelmill_engine::contract::Value;

use self::paths::Paths;
use super::objects::{Object, Span};
use super::painting::{Layer, paint};
use super::tile::TILE_CL;
use super::{C, Holds, Y, Z, dimensions, labels_like, maps, records_of};
use crate::declare::{Call, Operation, operation};
use crate::segment::{LabelRecord, blank, label_runs_of};
use crate::statistics::query::Query;

/// Fewer objects are not worth a thread.
const MIN_OBJECTS: usize = 64;

/// Turn the flows of a Cellpose network into labels.
///
/// Each voxel of the foreground follows the flows, and those that end together are an object.
/// Labels count from 1 in the order of their first voxels, and start again in each timepoint.
///
/// # Input
/// The components along ``c``: (y, x) for a plane, or (z, y, x) for a volume. They are as the network
/// gives them, about 5 long. NaN counts as no flow.
///
/// # Returns
/// uint32, without the axis ``c``.
///
/// # Examples
/// ```python
/// >>> offsets = np.mgrid[-10:11, -10:11]
/// >>> radius = np.hypot(*offsets)
/// >>> labels = vm.flows_to_labels(-5 * offsets / np.maximum(radius, 1), 6 - radius)
/// >>> int(labels.max()), int(labels.sum())
/// (1, 109)
/// ```
#[operation(by_timepoint, input = "flows", array_axes = "cyx czyx")]
pub struct FlowsToLabels {
    /// The network's logit for lying in a cell. By default it is the last channel of the flows.
    #[param(role = WithoutChannels, positional, argument)]
    pub probability: Option<Image>,
    /// The foreground is where `probability` is above this.
    #[param(default = 0, min = f64::MIN)]
    pub threshold: f64,
    /// In a plane, an object is dropped if the mean squared difference between its flows and those
    /// that its shape implies is above this, 0.4 by default. Zero keeps all. Volumes have no such test.
    #[param(min = 0)]
    pub max_flow_error: Option<f64>,
    /// Objects with fewer voxels are dropped.
    #[param(default = 15)]
    pub min_size: usize,
    /// Objects that fill more than this share of the image are dropped.
    #[param(default = 0.4, above = 0, max = 1)]
    pub max_share: f64,
    /// How many steps each voxel takes. A step is about one voxel long.
    #[param(default = 200, min = 1, max = 10_000)]
    pub steps: usize,
}

impl Operation for FlowsToLabels {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let dimensions = dimensions(image.info(), call)?;
        let inputs = maps(image, self.probability.as_ref(), Holds::Last, call)?;
        let components = inputs[0].info().shape[C];
        if components != dimensions {
            let beside = if self.probability.is_some() { "" } else { " beside the probability" };
            return Err(Error::input(format!(
                "flows_to_labels: a {dimensions}D image needs {dimensions} components along c{beside}, but has {components}. Check the axes, and call the axis of separate planes t."
            )));
        }
        if dimensions == 3 && self.max_flow_error.is_some_and(|error| error > 0.0) {
            return Err(call.refuse("max_flow_error", "left out for a volume"));
        }
        let info = labels_like(image.info(), call)?;
        if voxels(&info.shape) == 0 {
            return Ok(blank(&info));
        }
        let area = voxels(&info.shape) / info.shape[0];
        let recipe = Arc::new(Recipe {
            field: paths::field(&inputs, self.threshold as f32)?.kept()?,
            max_error: if dimensions == 2 { self.max_flow_error.unwrap_or(0.4) } else { 0.0 },
            min_size: self.min_size,
            max_size: (self.max_share * area as f64) as usize,
            info: info.clone(),
        });
        let paths = Paths::new(info.shape, dimensions, self.steps);
        recipe.follow(paths)?.into_image(&inputs, blank(&info))
    }
}

struct Recipe {
    /// What [`paths::field`] gives.
    field: Image,
    max_error: f64,
    min_size: usize,
    max_size: usize,
    info: ImageInfo,
}

/// Continues a query from the value of one summary, on the host's threads.
fn after(
    summary: voxelmill_engine::Summary,
    next: impl Fn(&Value, &Cancel) -> Result<Query<Image>> + Send + Sync + 'static,
) -> Query<Image> {
    let next = move |values: &[Value]| {
        let cancel = Cancel::of_this_thread();
        host::in_pool(|| next(&values[0], &cancel))
    };
    Query::NeedsPass(vec![summary], Arc::new(next))
}

impl Recipe {
    /// Follows the paths, and again with a wider halo if any of them leaves this one.
    fn follow(self: Arc<Self>, paths: Paths) -> Result<Query<Image>> {
        let ends = paths.ends(&self.field)?.kept()?;
        Ok(after(sinks::summary(paths, &ends), move |value, cancel| {
            let (bins, has_strays) = sinks::read(value);
            if let Some(wider) = paths.widened().filter(|_| has_strays) {
                return Arc::clone(&self).follow(wider);
            }
            let (owners, count) = seeds::owners(&bins, paths.shape, cancel)?;
            Arc::clone(&self).collect(sinks::labels(paths, &ends, owners)?, count, paths)
        }))
    }

    /// Reads the `count` objects of `labels`, and tests their flows.
    fn collect(self: Arc<Self>, labels: Image, count: usize, paths: Paths) -> Result<Query<Image>> {
        Ok(after(label_runs_of(&labels)?, move |value, cancel| {
            let objects = self.objects(value, count);
            if self.max_error == 0.0 {
                return self.finish(objects, paths, cancel);
            }
            let summary = check::summary(&objects, &labels, &self.field, paths);
            let recipe = Arc::clone(&self);
            Ok(after(summary, move |value, cancel| {
                let errors = check::totals(value, count);
                let is_sound = |(object, error): &(&Object, f64)| {
                    *error <= recipe.max_error * object.size() as f64
                };
                let sound = objects.par_iter().zip(errors).filter(is_sound);
                recipe.finish(sound.map(|(object, _)| object.clone()).collect(), paths, cancel)
            }))
        }))
    }

    /// The object of each label in turn. One that is too large has no spans.
    fn objects(&self, runs: &Value, count: usize) -> Vec<Object> {
        let shape = self.info.shape;
        let mut objects = vec![Object::default(); count];
        // Each thread looks through all runs for those of its own labels.
        let per_thread = count.div_ceil(host::cores()).max(MIN_OBJECTS);
        objects.par_chunks_mut(per_thread).enumerate().for_each(|(nth, own)| {
            let mut lengths = vec![0; own.len()];
            let records = records_of::<LabelRecord>(runs).filter_map(|[row, ends, label]| {
                let place = (label as usize - 1).wrapping_sub(nth * per_thread);
                (place < per_thread).then_some((place, row as usize, ends))
            });
            records.clone().for_each(|(place, ..)| lengths[place] += 1);
            own.iter_mut().zip(lengths).for_each(|(each, length)| each.spans.reserve_exact(length));
            records.for_each(|(place, row, ends)| {
                let plane = row / shape[Y];
                own[place].frame = plane / shape[Z];
                own[place].spans.push(Span {
                    row: [(plane % shape[Z]) as i32, (row % shape[Y]) as i32],
                    start: ends as i32,
                    end: (ends >> 32) as i32,
                });
            });
            for object in own {
                if object.size() > self.max_size {
                    *object = Object::default();
                }
                object.tidy();
            }
        });
        objects
    }

    /// Drops small objects and fills holes. What lies in a hole goes to the outermost object.
    fn finish(
        &self,
        mut objects: Vec<Object>,
        paths: Paths,
        cancel: &Cancel,
    ) -> Result<Query<Image>> {
        objects.retain(|object| object.size() >= self.min_size);
        let holes_of = |(owner, object): (usize, &Object)| {
            let spans = holes::holes(&object.spans, paths.dimensions);
            let voxels = Object { frame: object.frame, spans };
            (!voxels.spans.is_empty()).then_some(Layer { owner, voxels })
        };
        let mut layers: Vec<_> = objects.par_iter().enumerate().filter_map(holes_of).collect();
        layers.sort_by_cached_key(|layer| Reverse(layer.voxels.size()));
        layers.extend(Layer::each(objects));
        paint(&self.info, layers, self.min_size, cancel).map(Query::Answered)
    }
}

fn kernel(entry: &'static str, dimensions: usize, stream: &Stream) -> Kernel {
    const FILES: &[&str] = &[TILE_CL, include_str!("paths.cl"), include_str!("check.cl")];
    Kernel::new(entry, FILES, stream.limits().group_size).define("DIMENSIONS", dimensions)
}
