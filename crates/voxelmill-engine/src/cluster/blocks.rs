//! Dividing a pass among workers. Each tiles its block for its own device.

use voxelmill_core::{Region, Shape, voxels};

use crate::plan::demand::Division;
use crate::plan::schedule::Schedule;
use crate::plan::tiling::{largest_division, serial_work};

/// With fewer blocks each, workers would wait for each other at the end of a pass.
const BLOCKS_PER_WORKER: usize = 4;
/// Seconds of work, which dwarf a task's scheduling and are little to lose with a worker.
const LARGE_BLOCK_VOXELS: usize = 1 << 30;
/// By how much halos may multiply the work, for the sake of each of the above.
const WASTE_FOR_BALANCE: f64 = 1.25;
const WASTE_FOR_SIZE: f64 = 1.5;
/// Halving must leave a block at most this share of its work. One that needs its whole volume
/// anyway is not divided.
const WORTH_HALVING: f64 = 0.9;

#[derive(Clone, Copy)]
struct Estimate {
    block: Shape,
    count: usize,
    block_work: f64,
}

impl Estimate {
    fn per_voxel(&self) -> f64 {
        self.block_work / voxels(&self.block) as f64
    }
}

/// The shape of the blocks of a pass that is not empty: whole chunks of every sink.
pub fn choose(schedule: &Schedule, workers: usize) -> Shape {
    let (quantum, largest) = (schedule.sink_quantum(), largest_division(schedule));
    let estimate = |block: Shape| {
        let count = Region::whole(schedule.shape).grid(block).count();
        let work = serial_work(schedule, &Division { block, tile: block, ..largest });
        Estimate { block, count, block_work: work / count as f64 }
    };
    let mut chosen = estimate(largest.block);
    let mut least = chosen.per_voxel();
    loop {
        let halved = |axis: usize| {
            let mut block = chosen.block;
            block[axis] = block[axis].div_ceil(quantum[axis]).div_ceil(2) * quantum[axis];
            estimate(block)
        };
        let next = ((0..5).filter(|&axis| chosen.block[axis] > quantum[axis]).map(halved))
            .filter(|next| next.block_work <= WORTH_HALVING * chosen.block_work)
            .min_by(|a, b| a.per_voxel().total_cmp(&b.per_voxel()));
        let size = voxels(&chosen.block).saturating_mul(schedule.deepest_reduction());
        let waste = if chosen.count < workers {
            f64::INFINITY
        } else if size > LARGE_BLOCK_VOXELS {
            WASTE_FOR_SIZE
        } else if chosen.count < BLOCKS_PER_WORKER * workers {
            WASTE_FOR_BALANCE
        } else {
            return chosen.block;
        };
        let Some(next) = next.filter(|next| next.per_voxel() / least <= waste) else {
            return chosen.block;
        };
        (chosen, least) = (next, least.min(next.per_voxel()));
    }
}
