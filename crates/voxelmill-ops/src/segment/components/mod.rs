//! Connected components, in one pass over tiles of any shape.
//!
//! A tile is packed into bits, and its runs along x are joined by union-find, on the CPU or the
//! device. Only the runs come back, or the bits and parents where runs are very many. The host
//! then joins the tiles' pieces. A GPU that has room for the whole image finishes it by itself.

mod cpu;
mod gpu;
mod one_tile;
mod sets;
mod stitch;

use std::array::from_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;
use voxelmill_core::{Cancel, Cover, DType, Error, ImageInfo, Region, Result, Shape, voxels};
use voxelmill_device::Limits;
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

pub use self::one_tile::Painting;
use super::piece::{self, List, Piece, TALLY_WORDS, WORD_BITS};
use super::runs::{RunImage, painted, table, table_of};
use super::{X, Y, Z};
use crate::statistics::in_memory::partial_of;

/// Which voxels of an image make up its objects.
#[derive(Clone, Copy)]
pub enum Foreground {
    NonZero,
    Zero,
    /// Each of this many low bits is a mask of its own.
    Bits(usize),
}

/// The prepass that finds the objects of one or more masks.
#[derive(Clone)]
pub struct Components {
    name: &'static str,
    shape: Shape,
    dtype: DType,
    foreground: Foreground,
    /// Along how many axes at once two neighbours may differ. Zero joins no rows.
    connectivity: usize,
}

/// What a prepass found, still tile by tile.
pub struct Found {
    prepass: Components,
    lists: Vec<Vec<u8>>,
}

impl Found {
    /// The objects of each mask.
    pub fn objects<const MASKS: usize>(self, cancel: &Cancel) -> Result<[Objects; MASKS]> {
        let of_mask = |mask| stitch::stitch(&self.prepass, Piece::all(&self.lists, mask), cancel);
        let per_thread = if piece::are_short(&self.lists) { MASKS } else { 1 };
        let masks = (0..MASKS).into_par_iter().with_min_len(per_thread);
        let objects = masks.map(of_mask).collect::<Result<Vec<_>>>()?;
        piece::discard(self.lists);
        objects.try_into().map_err(|_| Error::internal("a mask went missing"))
    }
}

/// The objects of one mask, indexed from zero in the order of their first voxels.
pub struct Objects {
    /// A run's value is the index of its object.
    pub image: RunImage,
    /// The index of each volume's first object, and then the count.
    volume_starts: Vec<usize>,
    /// Whether a GPU listed any of the runs, which means that one is available for later passes.
    pub is_from_gpu: bool,
}

impl Objects {
    pub fn count(&self) -> usize {
        self.volume_starts.last().copied().unwrap_or(0)
    }

    /// The furthest that two voxels of one object are apart along z, y and x. Call it within
    /// `host::in_pool`.
    pub fn longest_extent(&self) -> Result<[usize; 3]> {
        let lows = table_of(self.count(), |_| [u32::MAX; 3].map(AtomicU32::new))?;
        let runs = || {
            (0..self.image.rows()).into_par_iter().flat_map_iter(|row| {
                let [_, z, y] = self.image.locate(row).map(|index| index as u32);
                self.image.row(row).iter().map(move |run| (z, y, run))
            })
        };
        runs().for_each(|(z, y, run)| {
            for (low, at) in lows[run.value as usize].iter().zip([z, y, run.start]) {
                if at < low.load(Relaxed) {
                    low.fetch_min(at, Relaxed);
                }
            }
        });
        let extents = runs().map(|(z, y, run)| {
            let low = &lows[run.value as usize];
            from_fn(|axis| ([z, y, run.end - 1][axis] - low[axis].load(Relaxed)) as usize)
        });
        Ok(extents.reduce(|| [0; 3], |a, b| from_fn(|axis| a[axis].max(b[axis]))))
    }

    /// Each object's label: from one in each volume for those that are kept, and otherwise zero.
    pub fn labels(&self, is_kept: impl Fn(usize) -> bool) -> Result<Vec<u32>> {
        let mut labels = table(0, self.count())?;
        for volume in self.volume_starts.windows(2) {
            let kept = (volume[0]..volume[1]).filter(|&object| is_kept(object));
            kept.enumerate().for_each(|(before, object)| labels[object] = before as u32 + 1);
        }
        Ok(labels)
    }

    /// The image of [`Self::labels`].
    pub fn painted(self, info: &ImageInfo, is_kept: impl Fn(usize) -> bool) -> Result<Image> {
        let labels = self.labels(is_kept)?;
        Ok(painted(info, move |row, columns, voxels| {
            voxels.fill([0; 4]);
            self.image.paint(row, columns, voxels, |object| labels[object as usize].to_ne_bytes());
        }))
    }
}

/// A row that comes earlier in C order and whose runs can touch a row's own.
#[derive(Clone, Copy)]
struct EarlierRow {
    dz: isize,
    dy: isize,
    /// Whether runs that are one column apart touch.
    is_diagonal: bool,
}

/// A tile's output, in 32-bit words: the tally, the bits of each row of each mask in turn, and
/// each run's parent. A GPU adds the list where the parents leave room for it.
#[derive(Clone, Copy)]
struct Packing {
    width: usize,
    words_per_row: usize,
    rows_per_mask: usize,
    rows: usize,
}

impl Packing {
    fn words(&self) -> usize {
        self.rows.saturating_mul(self.words_per_row)
    }

    fn max_runs(&self) -> usize {
        self.rows.saturating_mul(self.width.div_ceil(2))
    }
}

/// Runs hold their columns in 32 bits.
pub fn check_lengths(shape: &Shape) -> Result<()> {
    if shape.iter().all(|&length| u32::try_from(length).is_ok()) {
        return Ok(());
    }
    Err(Error::input(format!(
        "Objects can be found in images of up to {} voxels along each axis, and this one is longer. Work on a part of it.",
        u32::MAX
    )))
}

impl Components {
    pub fn new(
        name: &'static str,
        image: &Image,
        foreground: Foreground,
        connectivity: usize,
    ) -> Self {
        let shape = image.info().shape;
        let dtype = image.info().dtype;
        Self { name, shape, dtype, foreground, connectivity }
    }

    pub fn summary(&self, image: &Image) -> Result<Summary> {
        check_lengths(&self.shape)?;
        Ok(Summary {
            operation: Arc::new(self.clone()),
            inputs: vec![image.clone()],
            shape: self.shape,
        })
    }

    pub fn found(&self, value: Value) -> Result<Found> {
        Ok(Found { prepass: self.clone(), lists: piece::lists(value)? })
    }

    /// Finds the components in `pixels`, which hold the whole of a small image.
    pub fn find_in_memory(&self, pixels: &[u8]) -> Result<Found> {
        Ok(Found { prepass: self.clone(), lists: vec![partial_of(self, self.shape, pixels)?] })
    }

    fn masks(&self) -> usize {
        if let Foreground::Bits(masks) = self.foreground { masks } else { 1 }
    }

    /// The bits that make an element count as set in the first mask. A float's sign bit is not
    /// among them.
    pub fn significant_bits(&self) -> u64 {
        match self.foreground {
            Foreground::Bits(_) => 1,
            _ => u64::MAX >> (64 - 8 * self.dtype.size() + usize::from(self.dtype.is_float())),
        }
    }

    fn is_inverted(&self) -> bool {
        matches!(self.foreground, Foreground::Zero)
    }

    fn packing(&self, tile: &Shape) -> Packing {
        let rows_per_mask = voxels(&[tile[0], tile[1], tile[Z], tile[Y], 1]);
        Packing {
            width: tile[X],
            words_per_row: tile[X].div_ceil(WORD_BITS),
            rows_per_mask,
            rows: rows_per_mask.saturating_mul(self.masks()),
        }
    }

    fn earlier_rows(&self) -> impl Iterator<Item = EarlierRow> {
        [(0, -1), (-1, -1), (-1, 0), (-1, 1)].into_iter().filter_map(|(dz, dy): (isize, isize)| {
            let axes = dz.unsigned_abs() + dy.unsigned_abs();
            let is_diagonal = axes < self.connectivity;
            (axes <= self.connectivity).then_some(EarlierRow { dz, dy, is_diagonal })
        })
    }
}

impl Tiled for Components {
    fn describe(&self) -> String {
        self.name.into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        part.region.into()
    }

    /// For each word: the bits at which runs start, and the number of runs before it. On a GPU,
    /// also the runs of each group of words.
    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let words = self.packing(&extents.output).words();
        let groups = gpu.map(|limits| words.div_ceil(limits.group_size));
        [words, words].into_iter().chain(groups).map(|count| count.saturating_mul(4)).collect()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        20.0 * self.packing(&extents.output).words() as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        cpu::run(self, work)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        gpu::run(self, work)
    }
}

impl Summarizing for Components {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        let packing = self.packing(tile);
        packing
            .words()
            .saturating_add(packing.max_runs())
            .saturating_add(TALLY_WORDS)
            .saturating_mul(4)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let packing = self.packing(&tile.shape);
        let (runs, keeps_parts) = piece::fetch_tally(fetch)?;
        let words = packing.words();
        let parents_end = TALLY_WORDS + words + runs;
        let mut list = if keeps_parts {
            List::fetch(fetch, parents_end, packing.rows, runs)?
        } else {
            let packed = fetch(4 * TALLY_WORDS..4 * parents_end)?;
            let (bits, parents) = packed.as_chunks().0.split_at(words);
            List::of_bits(bits, packing.words_per_row, tile.start[X], parents)
        };
        list.number_components(self.masks(), packing.rows_per_mask);
        Ok(list.finish(tile, self.masks()))
    }

    fn collect_cost(&self, tile: &Shape) -> f64 {
        8.0 * self.packing(tile).words() as f64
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
