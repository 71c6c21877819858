//! A label image from objects that may overlap.

use std::iter::once;

use voxelmill_core::{Cancel, Error, ImageInfo, Result, host};
use voxelmill_engine::Image;

use super::objects::{Object, Span};
use super::{Y, Z};
use crate::segment::{Run, RunImage, assemble, painted};

/// Some voxels of an object, all within the image.
pub struct Layer {
    /// The object's number, which is below the count of layers.
    pub owner: usize,
    pub voxels: Object,
}

impl Layer {
    pub fn each(objects: impl IntoIterator<Item = Object>) -> Vec<Self> {
        objects.into_iter().enumerate().map(|(owner, voxels)| Self { owner, voxels }).collect()
    }
}

/// Paints `layers`, of which the earlier wins a shared voxel. Objects that are left with fewer than
/// `min_size` voxels are dropped. The others count from one in each timepoint, in the order of their
/// first voxels. Call it within `host::in_pool`.
pub fn paint(
    info: &ImageInfo,
    layers: Vec<Layer>,
    min_size: usize,
    cancel: &Cancel,
) -> Result<Image> {
    if u32::try_from(layers.len()).is_err() {
        return Err(Error::input(
            "The image has more objects than uint32 can number. Work on a part of it.",
        ));
    }
    let owners: Vec<_> = layers.iter().map(|layer| layer.owner).collect();
    let stacked = stack(info, &layers, cancel)?;
    host::drop_aside(layers);
    let image = uncover(stacked, cancel)?;

    let mut sizes = vec![0; owners.len()];
    for run in &image.runs {
        sizes[owners[run.value as usize]] += run.columns().len();
    }
    let mut labels = vec![0_u32; owners.len()];
    let rows = image.rows_per_volume();
    for frame in 0..info.shape[0] {
        let mut count = 0;
        for run in &image.runs[image.row_starts[frame * rows]..image.row_starts[(frame + 1) * rows]]
        {
            let owner = owners[run.value as usize];
            if labels[owner] == 0 && sizes[owner] >= min_size {
                count += 1;
                labels[owner] = count;
            }
        }
    }
    let labels: Vec<_> = owners.iter().map(|&owner| labels[owner].to_ne_bytes()).collect();
    Ok(painted(info, move |row, columns, voxels| {
        voxels.fill([0; 4]);
        image.paint(row, columns, voxels, |layer| labels[layer as usize]);
    }))
}

/// The runs of all layers, whose values are the layers' numbers. They may overlap.
fn stack(info: &ImageInfo, layers: &[Layer], cancel: &Cancel) -> Result<RunImage> {
    let shape = info.shape;
    let row_of = |frame: usize, span: &Span| {
        (frame * shape[Z] + span.row[0] as usize) * shape[Y] + span.row[1] as usize
    };
    let extent_of = |Layer { voxels: Object { frame, spans }, .. }: &Layer| {
        let ends = spans.first().zip(spans.last());
        ends.map_or(0..0, |(first, last)| row_of(*frame, first)..row_of(*frame, last) + 1)
    };
    let extents: Vec<_> = layers.iter().map(extent_of).collect();
    assemble(shape, layers.iter().map(|layer| layer.voxels.spans.len()).sum(), &|band| {
        let rows = band.rows();
        for (value, reach) in extents.iter().enumerate() {
            if reach.start >= rows.end || reach.end <= rows.start {
                continue;
            }
            let Object { frame, spans } = &layers[value].voxels;
            let first = spans.partition_point(|span| row_of(*frame, span) < rows.start);
            for span in spans[first..].iter().take_while(|span| row_of(*frame, span) < rows.end) {
                let run =
                    Run { start: span.start as u32, end: span.end as u32, value: value as u32 };
                band.add(row_of(*frame, span), once(run));
            }
        }
        cancel.check()
    })
}

/// Keeps of each voxel the run with the lowest value.
fn uncover(stacked: RunImage, cancel: &Cancel) -> Result<RunImage> {
    let overlaps = |row| stacked.row(row).windows(2).any(|pair| pair[0].end > pair[1].start);
    if stacked.sum_over_rows(cancel, |row| overlaps(row).into())? == 0 {
        return Ok(stacked);
    }
    assemble(stacked.shape, stacked.runs.len(), &|band| {
        let mut active: Vec<Run> = Vec::new();
        for row in band.rows() {
            let mut waiting = stacked.row(row);
            let mut at = 0;
            while !(waiting.is_empty() && active.is_empty()) {
                let begun = waiting.iter().take_while(|run| run.start <= at).count();
                active.extend(&waiting[..begun]);
                waiting = &waiting[begun..];
                let next = waiting.first().map_or(u32::MAX, |run| run.start);
                let start = at;
                at = next;
                if let Some(top) = active.iter().min_by_key(|run| run.value) {
                    at = next.min(top.end);
                    band.add(row, once(Run { start, end: at, value: top.value }));
                }
                active.retain(|run| run.end > at);
            }
        }
        cancel.check()
    })
}
