//! Finding the cells that the next pass must solve again: those beside a face that has changed.

use std::array::from_fn;

use voxelmill_core::{Cover, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::contract::{CpuWork, Fetch, GpuWork, Part, Summarizing, Tiled, Value};

use super::lattice::{Lattice, WORD};
use crate::common::volume::indices;
use crate::common::{elements, elements_mut};
use crate::statistics::query::bytes_of;

/// Compares the new records with the old. A tile's output has a word for each cell, with a bit for
/// each face that differs.
pub struct Changes(pub Lattice);

/// The cells that the value of [`Changes`] lists, each as its volume, z, y and x.
pub fn dirty_cells(value: &Value) -> Result<Vec<[usize; 4]>> {
    let cells = bytes_of(value)?.chunks_exact(size_of::<[usize; 4]>());
    let mut cells: Vec<[usize; 4]> = cells.map(bytemuck::pod_read_unaligned).collect();
    cells.sort_unstable();
    cells.dedup();
    Ok(cells)
}

impl Tiled for Changes {
    fn describe(&self) -> String {
        "the comparison of faces".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        part.region.into()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let words = work.part.region.range(WORD);
        let [new, old] = from_fn(|nth| elements::<u32>(work.inputs[nth].data).chunks(words.len()));
        for ((faces, new), old) in elements_mut::<u32>(work.output).iter_mut().zip(new).zip(old) {
            let changed = words.clone().zip(new.iter().zip(old)).filter(|(_, (a, b))| a != b);
            *faces =
                changed.fold(0, |all, (word, _)| all | 1 << self.0.locate(word / self.0.words).0);
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let region = work.part.region;
        let group_size = work.stream.limits().group_size;
        let kernel = Kernel::new("find_changes", &[include_str!("changes.cl")], group_size);
        work.stream.upload_table(work.output, &vec![0_u8; self.partial_bytes(&region.shape)])?;
        let mut args =
            [work.inputs[0].data, work.inputs[1].data, work.output].map(Arg::Buffer).to_vec();
        args.extend([region.voxels(), region.start[WORD], region.shape[WORD]].map(Arg::Size));
        args.extend(self.0.areas().map(|area| Arg::Size(area * self.0.words)));
        work.stream.launch(&kernel, kernel.groups_for(region.voxels()), 1, &args)
    }
}

impl Summarizing for Changes {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        size_of::<u32>() * (voxels(tile) / tile[WORD].max(1))
    }

    /// A tile's cells were solved together, so only those outside it can be out of date.
    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let output = fetch(0..self.partial_bytes(&tile.shape))?;
        let counts = self.0.counts();
        let places = || indices(from_fn(|axis| tile.shape[1 + axis]));
        let cells = tile.range(0).flat_map(|volume| places().map(move |place| (volume, place)));
        let mut dirty = Vec::new();
        for ((volume, place), &faces) in cells.zip(output.as_chunks().0) {
            let faces = u32::from_ne_bytes(faces);
            for step in indices([3; 3]).filter(|_| faces != 0) {
                let beside: [_; 3] = from_fn(|axis| {
                    (tile.start[1 + axis] + place[axis] + step[axis]).wrapping_sub(1)
                });
                let is_across_change = |axis: usize| {
                    !tile.range(1 + axis).contains(&beside[axis])
                        && faces >> (2 * axis + step[axis] / 2) & 1 != 0
                };
                if (0..3).all(|axis| beside[axis] < counts[axis]) && (0..3).any(is_across_change) {
                    dirty.push([volume, beside[0], beside[1], beside[2]]);
                }
            }
        }
        dirty.sort_unstable();
        dirty.dedup();
        Ok(bytemuck::cast_slice(&dirty).to_vec())
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        total.extend_from_slice(partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Bytes(total.unwrap_or_default()))
    }
}
