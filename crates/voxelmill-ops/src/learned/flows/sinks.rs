//! The histogram of where paths end, and each voxel's label by the bin that its path ends in.

use std::sync::Arc;

use rayon::prelude::*;
use voxelmill_core::{Cover, ImageInfo, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Limits};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

use super::kernel;
use super::paths::{Paths, STRAY};
use crate::common::{elements, elements_mut};
use crate::learned::tile::{Place, clear, index_of, launch, most_held, place_of};
use crate::learned::{X, lists_records, records_of};

/// A bin in which fewer paths end belongs to no object.
const MIN_COUNT: u32 = 3;
/// The record that says that a path went beyond its reach.
const STRAYED: [u64; 2] = [u64::MAX; 2];

/// A voxel's index in the image, and its count or its label.
pub type Bin = (usize, u32);

pub fn summary(paths: Paths, ends: &Image) -> Summary {
    Summary { operation: Arc::new(Counting(paths)), inputs: vec![ends.clone()], shape: paths.shape }
}

/// The bins in C order, and whether any path went beyond its reach.
pub fn read(value: &Value) -> (Vec<Bin>, bool) {
    let records = records_of::<[u64; 2]>(value);
    let counted = records.clone().filter(|&record| record != STRAYED);
    let mut bins: Vec<_> = counted.map(|[index, count]| (index as usize, count as u32)).collect();
    bins.par_sort_unstable();
    (bins, records.into_iter().any(|record| record == STRAYED))
}

/// Calls `visit` with the index of each voxel of `region` whose path has an end, and that end.
fn for_each_end(paths: &Paths, region: &Region, ends: &[u32], mut visit: impl FnMut(usize, Place)) {
    let width = region.shape[X];
    for (row, words) in ends[..region.voxels()].chunks(width).enumerate() {
        let [t, z, y, first] = place_of(region, row * width);
        for (x, &word) in words.iter().enumerate() {
            if let Some(end) = paths.end(word, [t, z, y, first + x]) {
                visit(row * width + x, end);
            }
        }
    }
}

/// A tile counts the paths that end in it. Its output is as `count_ends` describes it.
struct Counting(Paths);

impl Tiled for Counting {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.0.need(input, part)
    }

    fn scratch(&self, extents: Extents<'_>, _: Option<Limits>) -> Vec<usize> {
        vec![voxels(&extents.output).saturating_mul(4)]
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        3.0 * voxels(&extents.inputs[0]) as f64
    }

    fn run_cpu(&self, mut work: CpuWork<'_>) -> Result<()> {
        let tile = self.0.tile(&work.part.region);
        let ends = &elements::<u32>(work.inputs[0].data)[..tile.held.voxels()];
        let counts = &mut elements_mut::<u32>(work.scratch[0])[..tile.own.voxels()];
        counts.fill(0);
        for_each_end(&self.0, &tile.held, ends, |_, end| {
            if let Some(index) = index_of(&tile.own, end) {
                counts[index] += 1;
            }
        });
        let found = elements_mut::<[u32; 2]>(work.output);
        let mut bins = 0;
        for (index, &count) in counts.iter().enumerate().filter(|bin| *bin.1 >= MIN_COUNT) {
            bins += 1;
            found[bins] = [index as u32, count];
        }
        found[0] = [bins as u32, ends.contains(&STRAY).into()];
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output, scratch, stream, .. } = work;
        let tile = self.0.tile(&part.region);
        clear(stream, scratch[0], tile.own.voxels())?;
        clear(stream, output, 2)?;
        let buffers = [inputs[0].data, scratch[0], output];
        let count = kernel("count_ends", self.0.dimensions, stream);
        launch(stream, &count, [tile.held.voxels(), 1], &buffers, &tile.args())?;
        let list = kernel("list_bins", self.0.dimensions, stream);
        let least = Arg::Size(MIN_COUNT as usize);
        launch(stream, &list, [tile.own.voxels(), 1], &buffers[1..], &[least])
    }
}

impl Summarizing for Counting {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        let paths = most_held(tile, self.0.halo(), &self.0.shape);
        (voxels(tile).min(paths / MIN_COUNT as usize) + 1).saturating_mul(8)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let [count, strays] = bytemuck::pod_read_unaligned::<[u32; 2]>(&fetch(0..8)?);
        let bins: Vec<[u32; 2]> = bytemuck::pod_collect_to_vec(&fetch(8..8 + 8 * count as usize)?);
        let whole = Region::whole(self.0.shape);
        let record = |[index, count]: [u32; 2]| {
            Some([index_of(&whole, place_of(tile, index as usize))? as u64, count.into()])
        };
        let mut records: Vec<_> = bins.into_iter().filter_map(record).collect();
        records.extend((strays != 0).then_some(STRAYED));
        Ok(bytemuck::cast_slice(&records).to_vec())
    }

    lists_records!();
}

/// The label of the bin in which each voxel's path ends. `owners` are in C order.
pub fn labels(paths: Paths, ends: &Image, owners: Vec<Bin>) -> Result<Image> {
    let info = ImageInfo { is_labels: true, ..ends.info().clone() };
    Image::tiled(Lookup { paths, owners }, std::slice::from_ref(ends), info)
}

struct Lookup {
    paths: Paths,
    owners: Vec<Bin>,
}

impl Lookup {
    /// The bins in `held`, each with its index there and its label.
    fn table(&self, held: &Region) -> Vec<[u32; 2]> {
        let whole = Region::whole(self.paths.shape);
        let bound = |index| index_of(&whole, place_of(held, index)).unwrap_or_default();
        let [first, last] = [0, held.voxels() - 1].map(bound);
        let later = &self.owners[self.owners.partition_point(|bin| bin.0 < first)..];
        let row =
            |&(index, label): &Bin| Some([index_of(held, place_of(&whole, index))? as u32, label]);
        later.iter().take_while(|bin| bin.0 <= last).filter_map(row).collect()
    }
}

impl Tiled for Lookup {
    fn describe(&self) -> String {
        self.paths.describe()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        part.region.into()
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let held = most_held(&extents.output, self.paths.halo(), &self.paths.shape);
        gpu.map(|_| 8 * self.owners.len().clamp(1, held.max(1))).into_iter().collect()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        5.0 * voxels(&extents.output) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let tile = self.paths.tile(&work.part.region);
        let table = self.table(&tile.held).into_iter();
        let owners: foldhash::HashMap<_, _> = table.map(|[index, label]| (index, label)).collect();
        let labels = elements_mut::<u32>(work.output);
        labels.fill(0);
        for_each_end(&self.paths, &tile.own, elements(work.inputs[0].data), |index, end| {
            let owner = index_of(&tile.held, end).and_then(|bin| owners.get(&(bin as u32)));
            labels[index] = owner.copied().unwrap_or(0);
        });
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output, scratch, stream, .. } = work;
        let tile = self.paths.tile(&part.region);
        let table = self.table(&tile.held);
        stream.upload_table(scratch[0], &table)?;
        let mut args = tile.args();
        args.push(Arg::Size(table.len()));
        let kernel = kernel("label_ends", self.paths.dimensions, stream);
        launch(
            stream,
            &kernel,
            [tile.own.voxels(), 1],
            &[inputs[0].data, scratch[0], output],
            &args,
        )
    }
}
