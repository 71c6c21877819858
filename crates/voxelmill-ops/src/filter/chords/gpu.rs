//! Launching the kernels of chords. They work on words of several keys, and on masks as bits.

use voxelmill_core::{DType, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::contract::GpuWork;

use super::{ChordFilter, positions};
use crate::common::gather::Gather;
use crate::common::keys::{KEYS_CL, with_key_width};

/// The length of a group's line.
pub const GROUP_WORDS: usize = 1024;
/// The words that a thread packs.
const RUN: usize = 4;

struct Packing {
    word_bytes: usize,
    key_bits: usize,
    per_word: usize,
}

impl Packing {
    fn of(dtype: DType) -> Self {
        let word_bytes = dtype.size().max(4);
        let key_bits = if dtype == DType::Bool { 1 } else { 8 * dtype.size() };
        Self { word_bytes, key_bits, per_word: 8 * word_bytes / key_bits }
    }

    /// The words of a row, and of the whole tile.
    fn words(&self, padded: &Shape) -> [usize; 2] {
        let pitch = padded[4].div_ceil(self.per_word);
        [pitch, (voxels(padded) / padded[4].max(1)).saturating_mul(pitch)]
    }
}

/// The padded words, with room for the last group to read beyond them, and the tables.
pub fn scratch(filter: &ChordFilter, padded: &Shape) -> Vec<usize> {
    let packing = Packing::of(filter.dtype);
    let [_, words] = packing.words(padded);
    // The kernel counts a plane's keys in 32 bits.
    let is_countable = padded[3].saturating_mul(padded[4] + packing.per_word) < 1 << 31;
    let words = if is_countable { words.saturating_add(GROUP_WORDS) } else { 1 << 30 };
    let program = filter.chords.rows.len() + 3 * filter.chords.steps.len();
    vec![words.saturating_mul(packing.word_bytes), Gather::table_bytes(padded) + 4 * program]
}

pub fn run(filter: &ChordFilter, work: GpuWork<'_>) -> Result<()> {
    let GpuWork { part, inputs, output, scratch, stream, .. } = work;
    let chords = &filter.chords;
    let shape = part.region.shape;
    let padded = filter.window.padded(&shape);
    let packing = Packing::of(filter.dtype);
    let [pitch, words] = packing.words(&padded);
    let group_size = stream.limits().group_size;
    let kernel = |entry| {
        let kernel = Kernel::new(entry, &[KEYS_CL, include_str!("chords.cl")], group_size);
        with_key_width(kernel, filter.dtype.size())
            .define("WORD", format_args!("u{}", 8 * packing.word_bytes))
            .define("BITS", packing.key_bits)
            .define("PER_WORD", packing.per_word)
            .define("RUN", RUN)
            .define("GROUP_WORDS", GROUP_WORDS)
    };

    let padding = filter.padding(part, inputs[0].cover);
    let mut tables = padding.tables.concat();
    let program = tables.len();
    let steps = chords.steps.iter().flat_map(|step| [step.left, step.right, step.rows.end]);
    let rows = chords.row_offsets(&padded).map(|rows| rows * pitch);
    tables.extend(steps.chain(rows).map(|number| number as i32));
    stream.upload_table(scratch[1], &tables)?;
    let keys = [&[Arg::U64(filter.invert)][..], &padding.order.args()].concat();

    let mut args = [inputs[0].data, scratch[0], scratch[1]].map(Arg::Buffer).to_vec();
    args.extend(padded.iter().chain(&padding.input[1..]).copied().map(Arg::Size));
    args.push(Arg::U64(filter.outside));
    args.extend(&keys);
    let pack = kernel("pack_keys");
    let threads = words / pitch * pitch.div_ceil(RUN);
    stream.launch(&pack, pack.groups_for(threads), 1, &args)?;

    let useful = GROUP_WORDS - (filter.window.size[4] - 1).div_ceil(packing.per_word);
    let groups_per_plane =
        positions(&shape, pitch * packing.per_word).div_ceil(useful * packing.per_word);
    let mut args = [scratch[0], output, scratch[1]].map(Arg::Buffer).to_vec();
    args.extend(
        [program, chords.steps.len(), chords.anchor, useful, groups_per_plane].map(Arg::Size),
    );
    args.extend([shape[2], shape[3], shape[4], padded[2], padded[3], pitch].map(Arg::Size));
    args.extend(&keys);
    let planes: usize = shape[..3].iter().product();
    let cost = chords.rows.len() + 4 * chords.steps.len() + 4 * packing.per_word;
    stream.launch(&kernel("extreme_by_chords"), planes * groups_per_plane, cost, &args)
}
