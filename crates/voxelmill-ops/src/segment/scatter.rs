//! Labels that cover few voxels, as seeds do. A GPU paints them itself, so only their runs cross
//! the bus.

use std::ops::Range;

use voxelmill_core::{Cover, ImageInfo, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Placement, Properties, Tiled};

use super::X;
use super::runs::{RunImage, row_of};
use crate::common::elements_mut;

/// The most voxels that one thread paints.
const STROKE_LENGTH: usize = 16;
/// A launch paints one stroke for this many voxels of the tile, but at least `MIN_STROKES`.
const VOXELS_PER_STROKE: usize = 64;
const MIN_STROKES: usize = 64;

/// The uint32 image in which each run has the entry of `labels` that its value indexes.
pub fn scattered(runs: RunImage, labels: Vec<u32>, info: &ImageInfo) -> Result<Image> {
    Image::tiled(Scatter { runs, labels }, &[], info.clone())
}

struct Scatter {
    runs: RunImage,
    labels: Vec<u32>,
}

impl Scatter {
    /// The indices within `region` of each run that has a label, and that label.
    fn spans(&self, region: Region) -> impl Iterator<Item = (Range<usize>, u32)> {
        let width = region.shape[X];
        let of_row = move |nth: usize| {
            let runs = self.runs.within(row_of(&region, nth, &self.runs.shape), region.range(X));
            runs.map(move |run| {
                let columns = run.clipped(&region.range(X));
                let first = nth * width + columns.start - region.start[X];
                (first..first + columns.len(), self.labels[run.value as usize])
            })
        };
        (0..region.voxels() / width).flat_map(of_row).filter(|(_, label)| *label != 0)
    }
}

fn strokes_per_launch(tile: &Shape) -> usize {
    (voxels(tile) / VOXELS_PER_STROKE).max(MIN_STROKES)
}

impl Tiled for Scatter {
    fn describe(&self) -> String {
        "painting seeds".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        part.region.into()
    }

    fn properties(&self) -> Properties {
        Properties::placed(Placement::WithItsData)
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        Vec::from_iter(gpu.map(|_| self.host_bytes(extents)))
    }

    fn host_bytes(&self, extents: Extents<'_>) -> usize {
        strokes_per_launch(&extents.output) * size_of::<[u32; 3]>()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let output = elements_mut::<u32>(work.output);
        output.fill(0);
        self.spans(work.part.region).for_each(|(span, label)| output[span].fill(label));
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, output, scratch, stream, .. } = work;
        let [clear, paint] = ["clear_voxels", "paint_strokes"].map(|entry| {
            Kernel::new(entry, &[include_str!("scatter.cl")], stream.limits().group_size)
        });
        let count = part.region.voxels();
        let args = [Arg::Buffer(output), Arg::Size(count)];
        stream.launch(&clear, clear.groups_for(count), 1, &args)?;

        let mut strokes = self.spans(part.region).flat_map(|(span, label)| {
            let stroke = move |first: usize| {
                [first as u32, STROKE_LENGTH.min(span.end - first) as u32, label]
            };
            (span.start..span.end).step_by(STROKE_LENGTH).map(stroke)
        });
        let most = strokes_per_launch(&part.region.shape);
        while let batch = strokes.by_ref().take(most).collect::<Vec<_>>()
            && !batch.is_empty()
        {
            stream.upload_table(scratch[0], &batch)?;
            let args = [Arg::Buffer(output), Arg::Buffer(scratch[0]), Arg::Size(batch.len())];
            stream.launch(&paint, paint.groups_for(batch.len()), STROKE_LENGTH, &args)?;
        }
        Ok(())
    }
}
