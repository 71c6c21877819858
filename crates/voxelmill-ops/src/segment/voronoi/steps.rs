//! A fixed number of growth steps on a GPU. A halo of as many voxels makes each tile exact.
//!
//! The mask is uploaded as bits and the labels come back as runs, so tiles are measured in words
//! along x. A tile may *decline* the work: if it runs on the CPU, is mostly halo, or has too many
//! runs. It then lists nothing, the whole pass is discarded, and the host does the work instead.
//! The host also does it if the pass does not fit the memory budget.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use voxelmill_core::{Cancel, Cover, DType, ImageInfo, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Limits, Slot, Stream};
use voxelmill_engine::Summary;
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Placement, Properties, Summarizing, Tiled, Value,
};

use super::growth_region::GrowthRegion;
use crate::segment::piece::{self, List, PIECE_CL, Piece, TALLY_WORDS, WORD_BITS};
use crate::segment::runs::{RunImage, painted, row_of};
use crate::segment::{X, Y, Z, with_halo};

/// The steps per pass, for images and for volumes. Each is even, and a whole number of words.
const STEPS: [usize; 2] = [64, 32];
/// The largest allowed ratio of a tile's size with its halo to its size without.
const MAX_GROWTH: usize = 8;
const MAX_RUNS_PER_WORD: usize = 4;
const SEEDS_PER_LAUNCH: usize = 1 << 16;
/// A step's time depends on how many voxels it reaches, which the pacing of launches cannot
/// predict. So a launch gives each compute unit at most this many words.
const WORDS_PER_UNIT: usize = 1 << 15;

/// The shape of an image's bits.
pub fn in_words(shape: &Shape) -> Shape {
    std::array::from_fn(|axis| shape[axis].div_ceil(if axis == X { WORD_BITS } else { 1 }))
}

/// Each word that has some of `columns`, which are not empty, with their bits in it.
#[inline]
fn words_of(columns: Range<usize>) -> impl Iterator<Item = (usize, u32)> {
    (columns.start / WORD_BITS..columns.end.div_ceil(WORD_BITS)).map(move |word| {
        let below = columns.start.saturating_sub(word * WORD_BITS);
        let above = ((word + 1) * WORD_BITS).saturating_sub(columns.end);
        (word, u32::MAX << below & u32::MAX >> above)
    })
}

fn columns_of(words: &Range<usize>) -> Range<usize> {
    words.start * WORD_BITS..words.end * WORD_BITS
}

fn kernel(entry: &'static str, stream: &Stream) -> Kernel {
    piece::kernel(entry, &[PIECE_CL, include_str!("steps.cl")], stream.limits().group_size)
}

#[derive(Clone)]
pub struct GpuSteps {
    growth_region: Arc<GrowthRegion>,
    /// Once one tile has declined, the others need not try.
    is_declined: Arc<AtomicBool>,
}

impl GpuSteps {
    pub fn through(growth_region: Arc<GrowthRegion>) -> Self {
        Self { growth_region, is_declined: Arc::default() }
    }

    pub fn growth_region(&self) -> &GrowthRegion {
        &self.growth_region
    }

    pub fn summary(&self, labels: &ImageInfo) -> Summary {
        let shape = in_words(&labels.shape);
        let Self { growth_region, is_declined } = self.clone();
        let info = ImageInfo::new(labels.axes, shape, DType::U32);
        let bits = painted(&info, move |row, words, bits| {
            bits.fill([0; 4]);
            if is_declined.load(Relaxed) {
                return;
            }
            let columns = columns_of(words);
            let runs = growth_region.mask.within(row, columns.clone());
            for run in runs.filter(|run| growth_region.is_contested[run.value as usize]) {
                for (word, own) in words_of(run.clipped(&columns)) {
                    let word = &mut bits[word - words.start];
                    *word = (u32::from_ne_bytes(*word) | own).to_ne_bytes();
                }
            }
        });
        Summary { operation: Arc::new(self.clone()), inputs: vec![bits], shape }
    }

    /// The contested objects, with zero where no label has arrived. None if a tile declined.
    pub fn grown(&self, value: Value, cancel: &Cancel) -> Result<Option<RunImage>> {
        let lists = piece::lists(value)?;
        let shape = self.growth_region.mask.shape;
        let pieces = Piece::all(&lists, 0);
        let done: usize = pieces.iter().map(|piece| piece.region.voxels()).sum();
        let grown =
            (done == voxels(&in_words(&shape))).then(|| piece::gather(shape, &pieces, cancel));
        piece::discard(lists);
        grown.transpose()
    }

    fn count(&self) -> usize {
        STEPS[usize::from(self.growth_region.mask.shape[Z..X].iter().all(|&length| length > 1))]
    }

    fn halo(&self) -> [usize; 3] {
        let steps = self.count();
        [steps, steps, steps / WORD_BITS]
    }

    fn held(&self, tile: &Region) -> Region {
        with_halo(tile, self.halo(), &in_words(&self.growth_region.mask.shape))
    }

    /// The words of a tile that is half halo along each axis. Every tile requests at least this
    /// much memory, so the pass is skipped if the budget would only allow tiles that decline.
    fn fewest_held(&self) -> usize {
        let shape = in_words(&self.growth_region.mask.shape);
        shape[Z..].iter().zip(self.halo()).map(|(&length, halo)| length.min(4 * halo)).product()
    }

    /// Says whether there were any seeds.
    fn plant(
        &self,
        held: &Region,
        [mask, reached, labels, table]: [Slot; 4],
        stream: &mut Stream,
    ) -> Result<bool> {
        let clear = kernel("clear_words", stream);
        let plant = kernel("plant_seeds", stream);
        let args = [Arg::Buffer(reached), Arg::Size(held.voxels())];
        stream.launch(&clear, clear.groups_for(held.voxels()), 1, &args)?;

        let seeds = &self.growth_region.seeds;
        let columns = &columns_of(&held.range(X));
        let of_row = |nth| {
            let runs = seeds.within(row_of(held, nth, &seeds.shape), columns.clone());
            runs.filter(|seed| seed.value != 0).flat_map(move |seed| {
                words_of(seed.clipped(columns)).map(move |(word, bits)| {
                    [(nth * held.shape[X] + word - held.start[X]) as u32, bits, seed.value]
                })
            })
        };
        let mut entries = (0..held.voxels() / held.shape[X]).flat_map(of_row).peekable();
        let has_seeds = entries.peek().is_some();
        while entries.peek().is_some() {
            let some: Vec<_> = entries.by_ref().take(held.voxels().min(SEEDS_PER_LAUNCH)).collect();
            stream.upload_table(table, &some)?;
            let buffers = [mask, reached, labels, table].map(Arg::Buffer);
            let args = [&buffers[..], &[Arg::Size(some.len())]].concat();
            stream.launch(&plant, plant.groups_for(some.len()), 1, &args)?;
        }
        Ok(has_seeds)
    }
}

/// The buffers of `take_step`.
#[derive(Clone, Copy)]
pub struct Growth {
    /// The shape in words.
    pub shape: Shape,
    pub mask: Slot,
    pub reached: Slot,
    pub spare: Slot,
    pub labels: Slot,
    /// How far apart the rows of `labels` are.
    pub pitch: usize,
    pub news: Slot,
}

impl Growth {
    /// Takes an even number of steps. If more may be possible, a `report` other than zero is written
    /// to `news`.
    pub fn take(&self, steps: usize, report: usize, stream: &mut Stream) -> Result<()> {
        let Self { shape, mask, mut reached, spare: mut next, labels, pitch, news } = *self;
        let kernel = kernel("take_step", stream);
        let words = voxels(&shape);
        let most = stream.limits().compute_units.max(1) * WORDS_PER_UNIT;
        for step in 0..steps {
            // Nothing can follow a step to all neighbours that reaches none.
            let report = if step + 2 == steps { report } else { 0 };
            for first in (0..words).step_by(most) {
                let end = words.min(first + most);
                let mut args = [mask, reached, next, labels, news].map(Arg::Buffer).to_vec();
                args.extend([report, shape[Z], shape[Y], shape[X], pitch].map(Arg::Size));
                args.extend([1 - step % 2, first, end].map(Arg::Size));
                stream.launch(&kernel, kernel.groups_for(end - first), 1, &args)?;
            }
            std::mem::swap(&mut reached, &mut next);
        }
        Ok(())
    }
}

impl Tiled for GpuSteps {
    fn describe(&self) -> String {
        "the growth of seeds".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.held(&part.region).into()
    }

    /// The labels, what has been reached before and after a step, the seeds, and the runs before
    /// each word and each group of words.
    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let Some(limits) = gpu else { return Vec::new() };
        let words = voxels(&extents.output);
        let held = voxels(&extents.inputs[0]).min(words.saturating_mul(MAX_GROWTH));
        let held = held.max(self.fewest_held());
        let seeds = 3 * held.min(SEEDS_PER_LAUNCH);
        let groups = words.div_ceil(limits.group_size);
        [held.saturating_mul(WORD_BITS), held, held, seeds, words, groups]
            .map(|count| count.saturating_mul(4))
            .to_vec()
    }

    /// Each step is also a launch, however small the tile.
    fn cost(&self, extents: Extents<'_>) -> f64 {
        500.0 * voxels(&extents.inputs[0]) as f64 + 2e6 * self.count() as f64
    }

    fn properties(&self) -> Properties {
        Properties::placed(Placement::GpuOnly)
    }

    fn run_cpu(&self, _: CpuWork<'_>) -> Result<()> {
        self.is_declined.store(true, Relaxed);
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output, scratch, stream, .. } = work;
        let tile = part.region;
        let held = self.held(&part.region);
        let mask = inputs[0].data;
        let words = tile.voxels();
        let is_mostly_halo = held.voxels() > MAX_GROWTH * tile.voxels();
        if self.is_declined.fetch_or(is_mostly_halo, Relaxed) || is_mostly_halo {
            return Ok(());
        }
        let &[labels, reached, spare, seeds, before, group_runs] = scratch else {
            unreachable!("six buffers were asked for")
        };
        if self.plant(&held, [mask, reached, labels, seeds], stream)? {
            let pitch = WORD_BITS * held.shape[X];
            let growth =
                Growth { shape: held.shape, mask, reached, spare, labels, pitch, news: seeds };
            growth.take(self.count(), 0, stream)?;
        }

        let [.., z, y, x] = tile.relative_to(&held.start).start;
        let first_held = (z * held.shape[Y] + y) * held.shape[X] + x;
        let mut args =
            [mask, reached, labels, output, spare, before, group_runs].map(Arg::Buffer).to_vec();
        args.extend(held.shape[Z..].iter().chain(&tile.shape[Z..]).copied().map(Arg::Size));
        args.extend([first_held, words, tile.start[X] * WORD_BITS].map(Arg::Size));
        let [find, sum, list] =
            ["find_runs", "sum_groups", "list_labels"].map(|entry| kernel(entry, stream));
        stream.launch(&find, find.groups_for(words), 1, &args)?;
        piece::tally(&sum, stream, [output, group_runs], words, MAX_RUNS_PER_WORD * words + 1)?;
        stream.launch(&list, list.groups_for(words), 1, &args)
    }
}

impl Summarizing for GpuSteps {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        let words = voxels(tile);
        let rows = voxels(tile) / tile[X].max(1);
        let list = piece::list_words(rows, words.saturating_mul(MAX_RUNS_PER_WORD));
        list.saturating_add(TALLY_WORDS).saturating_mul(4)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        if !self.is_declined.load(Relaxed)
            && let (runs, true) = piece::fetch_tally(fetch)?
        {
            let list = List::fetch(fetch, TALLY_WORDS, tile.voxels() / tile.shape[X], runs)?;
            return Ok(list.finish(tile, 1));
        }
        self.is_declined.store(true, Relaxed);
        Ok(Vec::new())
    }

    /// Painting the bits counts here too.
    fn collect_cost(&self, tile: &Shape) -> f64 {
        16.0 * voxels(tile) as f64
    }

    fn optional_bytes(&self) -> Option<usize> {
        Some(0)
    }

    fn keeps_parts(&self) -> bool {
        true
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        total.extend_from_slice(partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Parts(total.into_iter().collect()))
    }
}
