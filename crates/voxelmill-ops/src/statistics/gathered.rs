//! Bringing a small image, or a sample of a large one, to the host within a run.

use std::array::from_fn;
use std::sync::Arc;

use voxelmill_core::{
    Cover, DType, Error, Region, Result, Shape, View, ViewMut, ask_for_huge_pages, voxels,
};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

use crate::common::volume::indices;
use crate::common::{elements, elements_mut};
use crate::convert::converted;

/// A step that writes a few floats for each place of a grid, which [`assembled`] puts together.
pub struct Gathering<T> {
    pub step: T,
    pub floats: usize,
}

impl<T: Tiled> Gathering<T> {
    pub fn over(self, shape: Shape, inputs: Vec<Image>) -> Summary {
        Summary { operation: Arc::new(self), inputs, shape }
    }
}

impl<T: Tiled> Tiled for Gathering<T> {
    fn describe(&self) -> String {
        self.step.describe()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.step.need(input, part)
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        self.step.scratch(extents, gpu)
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        self.step.cost(extents)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        self.step.run_cpu(work)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        self.step.run_gpu(work)
    }
}

/// A partial is boxes, each with its start and shape and then its floats.
impl<T: Tiled> Summarizing for Gathering<T> {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        4 * self.floats * voxels(tile)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let floats = fetch(0..self.partial_bytes(&tile.shape))?;
        Ok([bytemuck::bytes_of(&[tile.start, tile.shape]), &floats].concat())
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        total.extend_from_slice(partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Bytes(total.unwrap_or_default()))
    }
}

/// The value of a [`Gathering`] over `shape`, in C order. It fails in a plan, which has no value.
pub fn assembled(mut bytes: &[u8], shape: Shape, floats: usize) -> Result<Vec<f32>> {
    if bytes.is_empty() {
        return Err(Error::internal("nothing was gathered"));
    }
    let widened = |at: Shape| from_fn(|axis| at[axis] * if axis == 4 { floats } else { 1 });
    let mut values = vec![0.0; floats * voxels(&shape)];
    ask_for_huge_pages(&values);
    let mut whole = ViewMut::dense(bytemuck::cast_slice_mut(&mut values), widened(shape), 4);
    while let Some((header, rest)) = bytes.split_at_checked(size_of::<[Shape; 2]>()) {
        let [start, shape] = bytemuck::pod_read_unaligned::<[Shape; 2]>(header).map(widened);
        let own;
        (own, bytes) = rest.split_at(4 * voxels(&shape));
        whole.window(&Region { start, shape }).copy_from(View::dense(own, shape, 4));
    }
    Ok(values)
}

struct EveryNth([usize; 3]);

/// The summary of every `steps`-th voxel of `image`, as one float each.
pub fn sample(image: &Image, steps: [usize; 3]) -> Result<Summary> {
    let [frames, channels, lengths @ ..] = image.info().shape;
    let [depth, height, width] = from_fn(|axis| lengths[axis].div_ceil(steps[axis]));
    Ok(Gathering { step: EveryNth(steps), floats: 1 }
        .over([frames, channels, depth, height, width], vec![converted(image, DType::F32)?]))
}

/// The summary of the voxels in `cover`, packed, as one float each.
pub fn packed(image: &Image, cover: Cover) -> Result<Summary> {
    let shape = cover.shape();
    let gathering = Gathering { step: Packed(cover), floats: 1 };
    Ok(gathering.over(shape, vec![converted(image, DType::F32)?]))
}

struct Packed(Cover);

impl Tiled for Packed {
    fn describe(&self) -> String {
        "sampling".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.0.select(&part.region)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        EveryNth([1; 3]).run_cpu(work)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        EveryNth([1; 3]).run_gpu(work)
    }
}

impl Tiled for EveryNth {
    fn describe(&self) -> String {
        "sampling".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        (2..5).zip(self.0).fold(part.region.into(), |cover: Cover, (axis, step)| {
            let range = part.region.range(axis);
            cover.with(axis, range.start * step..(range.end - 1) * step + 1)
        })
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let [frames, channels, depth, height, width] = work.part.region.shape;
        let [.., planes, rows, columns] = work.inputs[0].cover.shape();
        let from = elements::<f32>(work.inputs[0].data);
        let lines = elements_mut::<f32>(work.output).chunks_mut(width);
        for ([volume, z, y], to) in indices([frames * channels, depth, height]).zip(lines) {
            let first = ((volume * planes + z * self.0[0]) * rows + y * self.0[1]) * columns;
            to.iter_mut()
                .zip(from[first..].iter().step_by(self.0[2]))
                .for_each(|(to, from)| *to = *from);
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let region = work.part.region;
        let group = work.stream.limits().group_size;
        let kernel = Kernel::new("every_nth", &[include_str!("gathered.cl")], group);
        let mut args = vec![Arg::Buffer(work.inputs[0].data), Arg::Buffer(work.output)];
        args.extend(
            [&[region.voxels()], &region.shape[2..], &self.0].concat().into_iter().map(Arg::Size),
        );
        work.stream.launch(&kernel, kernel.groups_for(region.voxels()), 1, &args)
    }
}
