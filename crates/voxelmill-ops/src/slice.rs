//! Indexing and slicing, with Python's rules.

use voxelmill_core::{Axis, Cover, Error, ImageInfo, Resampling, Result, Runs};
use voxelmill_device::Limits;
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Placement, Properties, Tiled};

use crate::common::edge::table_entry;
use crate::common::gather::Gather;
use crate::common::keys::{Order, with_key};
use crate::common::{elements, elements_mut};
use crate::declare::{Call, Operation, operation};
use crate::params::Selector;

/// Crop, subsample or flip, with indices and start:stop:step as in Python.
#[operation(by_timepoint, by_hand)]
pub struct Slice {
    /// Timepoints.
    pub t: Option<Selector>,
    /// Channels, which may also be chosen by name.
    pub c: Option<Selector>,
    /// Planes.
    pub z: Option<Selector>,
    /// Rows.
    pub y: Option<Selector>,
    /// Columns.
    pub x: Option<Selector>,
}

impl Operation for Slice {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let source = image.info();
        let mut info = source.clone();
        let mut strides = [Stride::ALL; 5];
        let selectors = [&self.t, &self.c, &self.z, &self.y, &self.x];
        for (axis, selector) in Axis::ALL.into_iter().zip(selectors) {
            let Some(selector) = selector else { continue };
            source.require_axis(axis, "slice")?;
            let name = axis.to_string();
            let length = source.shape[axis.index()];
            let names: &[String] = if axis == Axis::C { &source.channels } else { &[] };
            let known = if names.is_empty() {
                String::new()
            } else {
                format!(", or one of the names {names:?}")
            };
            let expected =
                format!("an index, or start:stop:step with a step other than zero{known}");
            let selector = selector.resolved(names);
            let (stride, count) = match selector {
                Some(Selector::Range { start, stop, step }) => {
                    Stride::of_range([start, stop, step], length)
                }
                Some(Selector::Index(index))
                    if (-(length as i64)..length as i64).contains(&index) =>
                {
                    Stride::of_range([Some(index), None, None], length)
                }
                Some(Selector::Index(index)) => {
                    return Err(Error::input(format!(
                        "Index {index} is outside axis {axis}, which has length {length}. Indices start at 0."
                    )));
                }
                _ => return Err(call.refuse(&name, &expected)),
            };
            let is_index = matches!(selector, Some(Selector::Index(_)));
            select(&mut info, axis, stride, if is_index { 1 } else { count });
            if is_index {
                info = info.without_axis(axis);
            }
            strides[axis.index()] = stride;
        }
        if info == *source && strides == [Stride::ALL; 5] {
            return Ok(image.clone());
        }
        let spatial = Axis::SPATIAL.map(|axis| strides[axis.index()]);
        let firsts = spatial.map(|stride| stride.first as f64);
        let steps = spatial.map(|stride| stride.step as f64);
        info.resample_coverage(&Resampling::of_steps(firsts, steps, &info.shape));
        Image::tiled(
            SliceTiles { strides, channels: None, element: info.dtype.size() },
            std::slice::from_ref(image),
            info,
        )
    }
}

impl Slice {
    /// A selection along one axis.
    pub fn along(axis: Axis, selector: impl Into<Selector>) -> Self {
        Self::new().and(axis, selector)
    }

    /// Adds the selection along another axis.
    pub fn and(mut self, axis: Axis, selector: impl Into<Selector>) -> Self {
        let selectors = [&mut self.t, &mut self.c, &mut self.z, &mut self.y, &mut self.x];
        *selectors[axis.index()] = Some(selector.into());
        self
    }
}

/// The indices `first`, `first + step`, ... of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stride {
    first: usize,
    step: i64,
}

impl Stride {
    const ALL: Self = Self { first: 0, step: 1 };

    fn at(self, index: usize) -> usize {
        (self.first as i64 + index as i64 * self.step) as usize
    }

    /// Python's `slice.indices`. Also gives the number of indices.
    fn of_range([start, end, step]: [Option<i64>; 3], length: usize) -> (Self, usize) {
        let length = length as i64;
        let step = step.unwrap_or(1);
        let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
        let bound =
            |index: i64| (if index < 0 { index + length } else { index }).clamp(lowest, highest);
        let (from, to) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
        let start = start.map_or(from, bound);
        let end = end.map_or(to, bound);
        let count = (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        (Self { first: start.max(0) as usize, step }, count as usize)
    }
}

/// If `image` is a slice: for each axis, the first index that it takes and the step to the next.
pub fn strides(image: &Image) -> Option<[(usize, i64); 5]> {
    Some(image.as_tiled::<SliceTiles>()?.0.strides.map(|stride| (stride.first, stride.step)))
}

/// The same pixels with different metadata.
pub fn relabel(image: &Image, info: ImageInfo) -> Result<Image> {
    if info == *image.info() {
        return Ok(image.clone());
    }
    let everything =
        SliceTiles { strides: [Stride::ALL; 5], channels: None, element: info.dtype.size() };
    Image::tiled(everything, std::slice::from_ref(image), info)
}

/// The channels at these indices, in this order.
pub fn pick_channels(image: &Image, channels: Vec<usize>) -> Result<Image> {
    fn picked<T: Clone>(values: &[T], indices: &[usize]) -> Vec<T> {
        indices.iter().filter_map(|&index| values.get(index).cloned()).collect()
    }
    let mut info = image.info().clone();
    info.shape[Axis::C.index()] = channels.len();
    info.channels = picked(&info.channels, &channels);
    info.light = picked(&info.light, &channels);
    let element = info.dtype.size();
    let slice = SliceTiles { strides: [Stride::ALL; 5], channels: Some(channels), element };
    Image::tiled(slice, std::slice::from_ref(image), info)
}

fn select(info: &mut ImageInfo, axis: Axis, stride: Stride, count: usize) {
    let index = axis.index();
    // A negative step mirrors the image in place, so that positions still rise with the index.
    let skipped = if stride.step > 0 {
        stride.first
    } else {
        info.shape[index].saturating_sub(stride.first + 1)
    };
    info.shape[index] = count;
    if let Some(spacing) = &mut info.spacing[index] {
        let distance = skipped as f64 * *spacing;
        info.origin[index] += distance;
        info.inset[index] += distance;
        *spacing *= stride.step.unsigned_abs() as f64;
    }
    info.stretch_geometry(axis, stride.step as f64);
    if axis == Axis::C && !info.light.is_empty() {
        info.light = (0..count).map(|channel| info.light[stride.at(channel)]).collect();
    }
    if axis == Axis::C && !info.channels.is_empty() {
        info.channels =
            (0..count).map(|channel| info.channels[stride.at(channel)].clone()).collect();
    }
}

struct SliceTiles {
    strides: [Stride; 5],
    /// The input's channel for each of the output's, in place of a stride.
    channels: Option<Vec<usize>>,
    element: usize,
}

impl SliceTiles {
    /// The input's index for the output's `index` along `axis`.
    fn source(&self, axis: usize, index: usize) -> usize {
        match &self.channels {
            Some(channels) if axis == Axis::C.index() => channels[index],
            _ => self.strides[axis].at(index),
        }
    }

    fn gather(&self, part: &Part, held: &Cover) -> Gather {
        let table = |axis: usize| {
            part.region
                .range(axis)
                .map(|at| table_entry(held.0[axis].position(self.source(axis, at))))
                .collect()
        };
        Gather {
            tables: std::array::from_fn(table),
            input: held.shape(),
            outside: 0,
            order: Order::UNCHANGED,
        }
    }
}

impl Tiled for SliceTiles {
    fn describe(&self) -> String {
        "slicing".into()
    }

    /// Skipped planes are never read. Skipped rows and columns are, as files store planes whole.
    fn need(&self, _: usize, part: &Part) -> Cover {
        Cover(std::array::from_fn(|axis| -> Runs {
            let stride = self.strides[axis];
            let range = part.region.range(axis);
            let is_picked = axis == Axis::C.index() && self.channels.is_some();
            if is_picked || (axis < Axis::Y.index() && stride.step.unsigned_abs() > 1) {
                return range.map(|at| self.source(axis, at)).map(|at| at..at + 1).collect();
            }
            let first = stride.at(range.start);
            let last = stride.at(range.end - 1);
            (first.min(last)..first.max(last) + 1).into()
        }))
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.map(|_| Gather::table_bytes(&extents.output)).into_iter().collect()
    }

    fn properties(&self) -> Properties {
        let is_identity = self.strides == [Stride::ALL; 5] && self.channels.is_none();
        Properties { is_identity, ..Properties::placed(Placement::WithItsData) }
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let input = work.inputs[0];
        with_key!(self.element, K => self.gather(work.part, input.cover).run_cpu::<K>(elements(input.data), elements_mut(work.output)));
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let input = work.inputs[0];
        self.gather(work.part, input.cover).run_gpu(
            work.stream,
            self.element,
            input.data,
            work.output,
            work.scratch[0],
        )
    }
}
