//! Summaries that the host makes from a tile's [`Runs`], which the device finds.

use std::sync::Arc;

use voxelmill_core::{Cover, Region, Result, Shape, voxels};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

use super::runs::{Run, Runs, TileRuns};
use crate::common::halo::{grown, grown_shape};
use crate::statistics::records::{self, Key, Tally};

/// The usual number of voxels for each run, for estimates of memory.
const VOXELS_PER_RUN: usize = 8;

/// Turns the runs of a tile into records.
pub(super) trait RunReader: Send + Sync + 'static {
    type Record: Tally;

    /// How messages refer to the work.
    const NAME: &'static str;

    /// How many voxels beyond the tile's upper ends it reads, along z, y and x.
    fn reach(&self) -> [usize; 3] {
        [0; 3]
    }

    /// The records, by ascending key.
    fn read(&self, runs: &TileRuns<'_>) -> Result<Vec<(Key, Self::Record)>>;
}

/// The summary whose value is the list of `reader`'s records. `inputs` are the labels, and the
/// values if `runs` has them.
pub(super) fn summary(reader: impl RunReader, runs: Runs, inputs: Vec<Image>) -> Summary {
    Summary { operation: Arc::new(FromRuns { runs, reader }), inputs, shape: runs.shape }
}

struct FromRuns<R> {
    runs: Runs,
    reader: R,
}

impl<R: RunReader> FromRuns<R> {
    fn with_halo(&self, region: &Region) -> Part {
        let region = grown(region, [0; 3], self.reader.reach(), &self.runs.shape);
        Part { region, steps: 0..1 }
    }
}

impl<R: RunReader> Tiled for FromRuns<R> {
    fn describe(&self) -> String {
        R::NAME.into()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.runs.need(input, &self.with_halo(&part.region))
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        self.runs.cost(Extents { output: extents.inputs[0], ..extents })
    }

    fn host_bytes(&self, extents: Extents<'_>) -> usize {
        voxels(&extents.inputs[0]) / VOXELS_PER_RUN * size_of::<Run<'_>>()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        self.runs.run_cpu(CpuWork { part: &self.with_halo(&work.part.region), ..work })
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        self.runs.run_gpu(GpuWork { part: &self.with_halo(&work.part.region), ..work })
    }
}

impl<R: RunReader> Summarizing for FromRuns<R> {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        self.runs.partial_bytes(&grown_shape(tile, self.reader.reach(), &self.runs.shape))
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let runs = self.runs.fetch(&self.with_halo(tile).region, fetch)?;
        let mut list = records::empty();
        records::add_section(&mut list, self.reader.read(&runs)?.into_iter());
        Ok(list)
    }

    fn collect_cost(&self, tile: &Shape) -> f64 {
        10.0 * voxels(tile) as f64
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        records::merge::<R::Record>(total, partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Bytes(total.unwrap_or_default()))
    }
}
