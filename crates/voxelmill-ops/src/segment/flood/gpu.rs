//! Flooding on a GPU: levels, then distances, then labels, each lowered until nothing changes.
//!
//! A group of threads settles one block in local memory, and lists the neighbouring blocks that may
//! change in turn. Blocks have colours, of which a launch takes one, so no two that touch are ever
//! worked on at once. A launch is as large as its list.

use std::array::from_fn;

use voxelmill_core::{Region, Result, Shape};
use voxelmill_device::{Arg, Kernel, Slot, Stream};
use voxelmill_engine::contract::GpuWork;

use super::Rule;
use super::lattice::Frame;
use super::solve::Solve;
use crate::common::keys::{KEYS_CL, with_key_width};

/// Launches between two looks at the lists.
const LAUNCHES_PER_ROUND: usize = 8;
const MAX_COLOURS: usize = 8;
/// The lists' lengths. Each is cleared while the next of its colour is filled.
const COUNTERS: usize = 2 * MAX_COLOURS;
/// The words of `Frame` in `voxels.cl`.
const FRAME_WORDS: usize = 37;

/// What is lowered; `PHASE` in `relax.cl`.
#[derive(Clone, Copy)]
enum Phase {
    Levels,
    Distances,
    Labels,
}

/// The padded volumes lie one after the other along z.
struct Blocks {
    lengths: [usize; 3],
    block: [usize; 3],
}

impl Blocks {
    fn of(solve: &Solve, held: &Shape) -> Self {
        let mut lengths = solve.lattice.padded(held);
        lengths[0] = lengths[0].saturating_mul(held[0] * held[1]);
        Self { lengths, block: if solve.lattice.ring()[0] > 0 { [8, 8, 16] } else { [1, 32, 32] } }
    }

    fn voxels(&self) -> usize {
        self.lengths.into_iter().fold(1, usize::saturating_mul)
    }

    fn counts(&self) -> [usize; 3] {
        from_fn(|axis| self.lengths[axis].div_ceil(self.block[axis]))
    }

    fn count(&self) -> usize {
        self.counts().into_iter().fold(1, usize::saturating_mul)
    }
}

/// The levels, the heights or links, the distances, the labels, the lists and the frame.
pub fn scratch(solve: &Solve, held: &Shape) -> Vec<usize> {
    let blocks = Blocks::of(solve, held);
    let levels = blocks.voxels().saturating_mul(solve.flood.level_words());
    let labels = if solve.flood.rule == Rule::Watershed { blocks.voxels() } else { 1 };
    let lists = blocks.count().saturating_mul(1 + MAX_COLOURS).saturating_add(COUNTERS);
    [levels, levels, labels, labels, lists, FRAME_WORDS].map(|words| words.saturating_mul(4)).into()
}

pub fn run(solve: &Solve, work: GpuWork<'_>) -> Result<()> {
    let GpuWork { part, inputs, output, scratch, stream, .. } = work;
    let flood = &solve.flood;
    let frame = solve.frame(&part.region);
    let &[levels, bounds, distances, labels, lists, table, ..] = scratch else {
        unreachable!("six buffers were asked for")
    };
    stream.upload_table(table, &frame_words(solve, &frame, &part.region))?;
    let mut run = Run { solve, blocks: Blocks::of(solve, &frame.held.shape), lists, stream };
    let voxels = run.blocks.voxels();
    let state = [table, levels, bounds, distances, labels].map(Arg::Buffer);

    // An input that is absent is never read, so the heights stand in for it.
    let optional = |is_given: bool, nth: usize| inputs[if is_given { nth } else { 0 }].data;
    let has_faces = solve.lattice.has_faces();
    let images = [0, 1].map(|nth| inputs[nth].data).into_iter();
    let images = images.chain([optional(solve.has_mask(), 2), optional(has_faces, solve.images)]);
    let mut args: Vec<_> = state.into_iter().chain(images.map(Arg::Buffer)).collect();
    args.push(Arg::Size(solve.has_mask().into()));
    args.extend(flood.order.args());
    run.for_each("load_voxels", voxels, &args)?;
    run.relax(Phase::Levels, levels, bounds)?;
    if flood.rule == Rule::Watershed {
        run.for_each("link_plateaus", voxels, &state)?;
        run.relax(Phase::Distances, distances, bounds)?;
        run.for_each("link_sources", voxels, &state)?;
        run.relax(Phase::Labels, labels, bounds)?;
    }
    let args = [&state[..], &[Arg::Buffer(output)], &flood.order.args()].concat();
    let entry = if solve.gives_faces() { "store_faces" } else { "store_voxels" };
    run.for_each(entry, part.region.voxels(), &args)
}

fn frame_words(solve: &Solve, frame: &Frame, region: &Region) -> Vec<u32> {
    let lattice = &frame.lattice;
    let mut origin = frame.held.start;
    if solve.gives_faces() {
        origin = [frame.around.start[0], region.start[1], region.start[2], region.start[3], 0];
    }
    let output = region.relative_to(&origin);
    let cells: [_; 3] = from_fn(|axis| frame.around.shape[1 + axis]);
    let triples =
        [frame.padded(), lattice.ring(), frame.inner(), frame.lead(), frame.extent(), lattice.cell];
    let others = [frame.held.shape[1], lattice.words, lattice.record_words()];
    let parts = [triples.as_flattened(), &cells, &lattice.areas(), &output.start, &output.shape];
    parts.concat().into_iter().chain(others).map(|number| number as u32).collect()
}

struct Run<'a> {
    solve: &'a Solve,
    blocks: Blocks,
    lists: Slot,
    stream: &'a mut Stream,
}

impl Run<'_> {
    fn with_neighbours(&self, kernel: Kernel) -> Kernel {
        let neighbours = self.solve.flood.neighbours();
        let calls = neighbours.iter().enumerate();
        let calls = calls.map(|(nth, [z, y, x])| format!("DO({nth}, {z}, {y}, {x})"));
        kernel.define("FOR_NEIGHBOURS(DO)", calls.collect::<Vec<_>>().join(" "))
    }

    fn for_each(&mut self, entry: &'static str, count: usize, args: &[Arg]) -> Result<()> {
        let flood = &self.solve.flood;
        let group_size = self.stream.limits().group_size;
        let kernel = Kernel::new(entry, &[KEYS_CL, include_str!("voxels.cl")], group_size)
            .define("LEVEL", format_args!("u{}", 32 * flood.level_words()))
            .define("IS_WATERSHED", u8::from(flood.rule == Rule::Watershed));
        let kernel = with_key_width(self.with_neighbours(kernel), flood.dtype.size());
        let args = [&[Arg::Size(count)], args].concat();
        self.stream.launch(&kernel, kernel.groups_for(count), 1, &args)
    }

    fn relax(&mut self, phase: Phase, values: Slot, bounds: Slot) -> Result<()> {
        let flood = &self.solve.flood;
        let limits = self.stream.limits();
        let [depth, height, width] = self.blocks.block;
        let colours = match (flood.connectivity, depth) {
            (1, _) => 2,
            (_, 1) => 4,
            _ => MAX_COLOURS,
        };
        let words = if let Phase::Levels = phase { flood.level_words() } else { 1 };
        let [list_all, relax] = ["list_all_blocks", "relax_blocks"].map(|entry| {
            self.with_neighbours(Kernel::new(entry, &[include_str!("relax.cl")], limits.group_size))
                .define("PHASE", phase as u8)
                .define("VALUE", format_args!("u{}", 32 * words))
                .define("COLOURS", colours)
                .define("COUNTERS", COUNTERS)
                .define("DEPTH", depth)
                .define("HEIGHT", height)
                .define("WIDTH", width)
        });
        let blocks = self.blocks.count();
        let mut grid = vec![Arg::Buffer(self.lists)];
        grid.extend(self.blocks.counts().map(Arg::Size));
        self.stream.upload_table(self.lists, &[0_u32; COUNTERS])?;
        self.stream.launch(&list_all, list_all.groups_for(blocks), 1, &grid)?;

        grid.extend([values, bounds].map(Arg::Buffer));
        grid.extend(self.blocks.lengths.map(Arg::Size));
        let mut listed = blocks;
        let mut launches = 1..;
        while listed > 0 {
            // A list that outgrows its launch gives each group several blocks.
            let groups = (listed + 4 * limits.compute_units).min(blocks.div_ceil(colours));
            for launch in launches.by_ref().take(LAUNCHES_PER_ROUND) {
                let args = [&grid[..], &[launch, groups].map(Arg::Size)].concat();
                self.stream.launch(&relax, groups, 1, &args)?;
            }
            let counters = self.stream.download_words::<COUNTERS>(self.lists)?;
            let waiting = launches.clone().take(colours);
            listed = waiting.map(|launch| counters[launch % (2 * colours)] as usize).sum();
        }
        Ok(())
    }
}
