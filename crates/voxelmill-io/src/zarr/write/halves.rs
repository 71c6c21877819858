//! Halving each shard while its pixels are at hand, for the next level. Reading it back would cost
//! as much as writing it, and at the end of a run only one thread would be busy with that.

use std::collections::HashMap;
use std::sync::Mutex;

use voxelmill_core::host::lock;
use voxelmill_core::{Region, Result, View, ViewMut};

use super::levels::Level;
use super::plan::ZarrPlan;
use crate::halve::Block;

const SHARDS_OF_ROOM: usize = 2;

/// A shard as the next level has it.
pub struct Half {
    pub region: Region,
    pub pixels: Vec<u8>,
}

impl Half {
    /// Adds `part` of a shard of the level before `level`. It is in the corner of a whole `chunk`.
    pub fn add(
        &mut self,
        plan: &ZarrPlan,
        level: usize,
        part: &Region,
        chunk: &[u8],
    ) -> Result<()> {
        let (fine, coarse) = (&plan.levels[level - 1], &plan.levels[level]);
        let element = plan.info.dtype.size();
        let mut packed = Vec::new();
        if part.shape[1..] != fine.chunk[1..] {
            packed.resize(part.voxels() * element, 0);
            let corner = View::dense(chunk, fine.chunk, element).window(&Region::whole(part.shape));
            ViewMut::dense(&mut packed, part.shape, element).copy_from(corner);
        }
        let pixels = if packed.is_empty() { chunk } else { &packed };
        let start = coarse.fed_by(part).relative_to(&self.region.start).start;
        let into = &mut self.pixels[crate::raw::index_of(start, self.region.shape) * element..];
        Block { pixels, shape: part.shape, step: coarse.step }.halve(
            &plan.info,
            into,
            self.region.shape,
        )
    }
}

/// The halves that wait for the other parts of their coarse shard.
#[derive(Default)]
pub struct Halves(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    /// By the level and the number of the shard that was halved.
    halves: HashMap<(usize, usize), Half>,
    bytes: usize,
    /// The threads that have stored a shard. Each brings its share of memory.
    writers: Vec<std::thread::ThreadId>,
}

/// The memory for halves that each writer brings.
pub fn room(plan: &ZarrPlan) -> usize {
    let bytes = voxelmill_core::voxels(&plan.levels[0].shard) * plan.info.dtype.size();
    if plan.levels.len() > 1 { SHARDS_OF_ROOM * bytes } else { 0 }
}

/// Whether no voxel of `coarse` is made from two chunks of `fine`.
fn divides_evenly(fine: &Level, coarse: &Level) -> bool {
    (0..5).all(|axis| {
        fine.chunk[axis].is_multiple_of(coarse.step[axis]) || fine.chunk[axis] >= fine.shape[axis]
    })
}

impl Halves {
    /// An empty half for `shard`, if there is a next level and room.
    pub fn begin(&self, plan: &ZarrPlan, level: usize, shard: &Region) -> Option<Half> {
        let coarse =
            plan.levels.get(level + 1).filter(|next| divides_evenly(&plan.levels[level], next))?;
        let region = coarse.fed_by(shard);
        let bytes = region.voxels() * plan.info.dtype.size();
        let mut waiting = lock(&self.0);
        let writer = std::thread::current().id();
        if !waiting.writers.contains(&writer)
            && waiting.writers.len() < voxelmill_core::host::cores()
        {
            waiting.writers.push(writer);
        }
        if waiting.bytes + bytes > waiting.writers.len() * room(plan) {
            return None;
        }
        waiting.bytes += bytes;
        drop(waiting);
        Some(Half { region, pixels: vec![0; bytes] })
    }

    pub fn keep(&self, level: usize, number: usize, half: Half) {
        lock(&self.0).halves.insert((level, number), half);
    }

    pub fn take(&self, level: usize, number: usize) -> Option<Half> {
        lock(&self.0).halves.remove(&(level, number))
    }

    /// Frees the room of halves that were taken.
    pub fn release(&self, halves: Vec<Half>) {
        lock(&self.0).bytes -= halves.into_iter().map(|half| half.pixels.len()).sum::<usize>();
    }
}
