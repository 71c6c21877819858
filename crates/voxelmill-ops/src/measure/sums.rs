//! Summing objects on a GPU, so that only their sums cross the bus.
//!
//! The device fills a table with a row for each label from a tile's lowest to its highest. The sums
//! are integers, and so equal those that the host makes of [`Runs`]. It does that instead where the
//! labels are too sparse for a table, or the intensities range too widely for its integers.

use std::ops::Range;

use voxelmill_core::{Cover, DType, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};

use super::intensity::Intensity;
use super::object::Object;
use super::runs::{Runs, check_label};
use crate::common::PER_THREAD;
use crate::common::element::kernel_type;
use crate::common::keys::{KEYS_CL, with_key_width};
use crate::statistics::WHOLE_SUMS_CL;
use crate::statistics::exact::Exact;
use crate::statistics::records::{self, Key, Tally};
use crate::statistics::scale::Scale;
use crate::statistics::volumes::volume_count;

const FILES: &[&str] = &[KEYS_CL, WHOLE_SUMS_CL, include_str!("sums.cl")];
/// The voxels of one thread.
const BAND: usize = 32;
/// An output that holds a table starts with these words, and then the [`Table`]. No list of runs or
/// of records does.
const HAS_TABLE: [u32; 2] = [u32::MAX; 2];
const HEADER_WORDS: usize = 5;
/// The first labels are often the background, or the classes of a mask. Threads would queue for
/// their rows, so those have copies at the end of the table.
const COPIED_ROWS: usize = 4;
const MAX_COPIES: usize = 64;
const VOXELS_PER_COPY: usize = 1 << 14;
const WORD: usize = size_of::<u32>();
/// Above every power of two in a float32. The infinities and NaN reach up to `2^129`.
const EXPONENTS: i32 = 256;
const MAX_VALUE_BITS: i32 = 48;

/// The sums that a measurement reads, beside the area, the bounds, and the intensities' sum and
/// extremes. The others may be left at zero.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Wanted {
    pub sums: bool,
    pub products: bool,
    pub squares: bool,
    pub weighted: bool,
}

pub struct Sums {
    pub runs: Runs,
    pub wanted: Wanted,
}

#[derive(Clone, Copy)]
struct Table {
    first_label: u32,
    label_count: u32,
    /// Intensities are summed as multiples of two to this power.
    unit: i32,
}

impl Table {
    fn of_header(bytes: &[u8]) -> Option<Self> {
        let header: [u32; HEADER_WORDS] =
            bytemuck::pod_read_unaligned(bytes.get(..HEADER_WORDS * WORD)?);
        let [mark @ .., first_label, label_count, unit] = header;
        (mark == HAS_TABLE).then_some(Self { first_label, label_count, unit: unit as i32 })
    }

    /// The number of rows, without their copies.
    fn rows(self, tile: &Shape) -> usize {
        volume_count(tile).saturating_mul(self.label_count as usize)
    }
}

/// How many copies the first rows have.
fn copies(tile: &Shape) -> usize {
    (voxels(tile) / VOXELS_PER_COPY).min(MAX_COPIES)
}

/// A tile's table on the host.
pub struct Tabulated<'a> {
    sums: &'a Sums,
    tile: Region,
    table: Table,
    words: &'a [[u8; WORD]],
}

impl Tabulated<'_> {
    /// The number of rows. Those of labels that do not occur count too.
    pub fn rows(&self) -> usize {
        self.table.rows(&self.tile.shape)
    }

    fn row(&self, place: usize) -> Option<Object> {
        let row = RowReader(&self.words[HEADER_WORDS + place * self.sums.row_words()..]);
        self.sums.object(&self.tile, self.table.unit, row)
    }

    /// The objects in a range of rows, by ascending key.
    pub fn objects(&self, rows: Range<usize>) -> impl Iterator<Item = (Key, Object)> {
        let copies = copies(&self.tile.shape);
        let label_count = self.table.label_count as usize;
        rows.filter_map(move |place| {
            let object = if place < COPIED_ROWS && copies > 0 {
                let first = self.rows() + place * copies;
                (first..first + copies).filter_map(|copy| self.row(copy)).reduce(
                    |mut sum, other| {
                        sum.absorb(other);
                        sum
                    },
                )?
            } else {
                self.row(place)?
            };
            let (nth, label) = (place / label_count, place % label_count);
            let [t, c] = [nth / self.tile.shape[1], nth % self.tile.shape[1]];
            let volume =
                (self.tile.start[0] + t) * self.sums.runs.shape[1] + self.tile.start[1] + c;
            Some(((volume, u64::from(self.table.first_label) + label as u64), object))
        })
    }
}

/// Reads the numbers of a row in turn.
struct RowReader<'a>(&'a [[u8; WORD]]);

impl RowReader<'_> {
    fn word(&mut self) -> u32 {
        self.0.split_off_first().map_or(0, |&word| u32::from_ne_bytes(word))
    }

    /// A signed number of `words`, or zero if the row lacks it.
    fn wide(&mut self, words: usize, is_there: bool) -> i128 {
        let words = if is_there { words } else { return 0 };
        let bits = (0..words).fold(0, |bits, nth| bits | u128::from(self.word()) << (32 * nth));
        let unused = 128 - 32 * words;
        (bits << unused) as i128 >> unused
    }
}

impl Sums {
    fn value_type(&self) -> DType {
        self.runs.values.map_or(DType::U8, |values| values.dtype)
    }

    fn row_words(&self) -> usize {
        let Wanted { sums, products, squares, weighted } = self.wanted;
        let channel = 5 + 4 * usize::from(squares) + 12 * usize::from(weighted);
        7 + 6 * usize::from(sums) + 12 * usize::from(products) + self.runs.channels() * channel
    }

    /// Whether the table's integers can hold the sums of any such tile.
    fn may_tabulate(&self, tile: &Shape) -> bool {
        let dtype = self.value_type();
        let longest = tile[2..].iter().fold(1, |longest, &length| length.max(longest));
        (dtype == DType::F32 || !dtype.is_float() && dtype.size() <= 4)
            && voxels(tile).saturating_mul(longest * longest) < 1 << 63
    }

    /// The table for what `find_ranges` found, if one will do.
    fn table(&self, tile: &Shape, [inverted, highest, below, above]: [u32; 4]) -> Option<Table> {
        let label_count = highest.checked_sub(!inverted).map_or(0, |span| span as usize + 1);
        let unit = if below > 0 { EXPONENTS - below as i32 } else { 0 };
        let table = Table { first_label: !inverted, label_count: label_count as u32, unit };
        let top = above as i32 - EXPONENTS;
        let is_usable = highest < u32::MAX
            && check_label(self.runs.dtype, highest.into()).is_ok()
            && table.rows(tile) <= voxels(tile) / 8
            && self.words(tile, table) <= self.partial_bytes(tile) / WORD
            && top <= f32::MAX_EXP.min(unit + MAX_VALUE_BITS);
        is_usable.then_some(table)
    }

    fn words(&self, tile: &Shape, table: Table) -> usize {
        let rows = table.rows(tile).saturating_add(COPIED_ROWS * copies(tile));
        rows.saturating_mul(self.row_words()).saturating_add(HEADER_WORDS)
    }

    /// The table in the value of a pass, which it has if one tile was the whole image.
    pub fn tabulated<'a>(&'a self, list: &'a [u8]) -> Option<Tabulated<'a>> {
        let tile = Region::whole(self.runs.shape);
        Some(Tabulated {
            sums: self,
            tile,
            table: Table::of_header(list)?,
            words: list.as_chunks().0,
        })
    }

    fn kernel(&self, entry: &'static str, limits: Limits) -> Kernel {
        let dtype = self.value_type();
        let Wanted { sums, products, squares, weighted } = self.wanted;
        with_key_width(Kernel::new(entry, FILES, limits.group_size), dtype.size())
            .define("LABEL", format_args!("u{}", 8 * self.runs.dtype.size()))
            .define("VALUE", kernel_type(dtype))
            .define("IS_F32", u8::from(dtype == DType::F32))
            .define("HAS_SUMS", u8::from(sums))
            .define("HAS_PRODUCTS", u8::from(products))
            .define("HAS_SQUARES", u8::from(squares))
            .define("HAS_WEIGHTED", u8::from(weighted))
            .define("BAND", BAND)
            .define("COPIED_ROWS", COPIED_ROWS)
            .define("EXPONENTS", EXPONENTS)
            .define("HEADER_WORDS", HEADER_WORDS)
            .define("PER_THREAD", PER_THREAD)
    }

    /// Sums the tile into a table, and returns whether it could.
    fn tabulate(&self, work: &mut GpuWork<'_>) -> Result<bool> {
        let tile = work.part.region.shape;
        let limits = work.stream.limits();
        let values = &work.inputs[work.inputs.len() - 1];
        let threads = voxels(&tile) / tile[3] * tile[3].div_ceil(BAND);
        let groups = threads.div_ceil(limits.group_size);
        let [t_stride, c_stride] = self.runs.value_strides(values.cover);
        let channels = self.runs.channels();
        let sizes = [threads, tile[2], tile[3], tile[4], tile[1], t_stride, c_stride, channels];
        let columns =
            [&[work.inputs[0].data, values.data].map(Arg::Buffer)[..], &sizes.map(Arg::Size)]
                .concat();

        let ranges = work.scratch[0];
        work.stream.upload_table(ranges, &[0_u32; 4])?;
        let args = [&columns[..], &[Arg::Buffer(ranges)]].concat();
        work.stream.launch(&self.kernel("find_ranges", limits), groups, 1 + channels, &args)?;
        let Some(table) = self.table(&tile, work.stream.download_words(ranges)?) else {
            return Ok(false);
        };

        let Table { first_label, label_count, unit } = table;
        let output = Arg::Buffer(work.output);
        let words = self.words(&tile, table);
        let clear = self.kernel("clear_table", limits);
        let threads = words.div_ceil(PER_THREAD);
        work.stream.launch(&clear, clear.groups_for(threads), 1, &[output, Arg::Size(words)])?;
        let header = [HAS_TABLE[0], HAS_TABLE[1], first_label, label_count, unit as u32];
        work.stream.upload_table(work.output, &header)?;
        if label_count > 0 {
            let sizes = [first_label, label_count, self.row_words() as u32, unit as u32];
            let sizes = sizes.map(|size| Arg::Size(size as usize));
            let copies = [table.rows(&tile), copies(&tile)].map(Arg::Size);
            let order = Scale::new(self.value_type()).order.args();
            let args = [&columns[..], &[output], &sizes, &copies, &order].concat();
            work.stream.launch(
                &self.kernel("sum_objects", limits),
                groups,
                self.row_words(),
                &args,
            )?;
        }
        Ok(true)
    }

    /// None for a label that does not occur.
    fn object(&self, tile: &Region, unit: i32, mut row: RowReader<'_>) -> Option<Object> {
        let Wanted { sums, products, squares, weighted } = self.wanted;
        let area = Some(row.word()).filter(|&area| area > 0)?;
        let bounds = [u32::MAX, 0].map(|invert| [(); 3].map(|()| (row.word() ^ invert).into()));
        let sums = [(); 3].map(|()| row.wide(2, sums));
        let products = [(); 6].map(|()| row.wide(2, products));
        let scale = Scale::new(self.value_type());
        let channel = |_| {
            let extremes = [u32::MAX, 0].map(|invert| scale.value((row.word() ^ invert).into()));
            let sum = Exact::new(row.wide(3, true), unit);
            let squares = Exact::new(row.wide(4, squares), 2 * unit);
            let weighted = [(); 3].map(|()| Exact::new(row.wide(4, weighted), unit));
            Intensity::of_sums(extremes, sum, squares, weighted)
        };
        let channels = (0..self.runs.channels()).map(channel).collect();
        let anchor = [2, 3, 4].map(|axis| tile.start[axis] as i64);
        Some(Object::of_sums(area.into(), anchor, bounds, sums, products, channels))
    }
}

impl Tiled for Sums {
    fn describe(&self) -> String {
        self.runs.describe()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.runs.need(input, part)
    }

    fn scratch(&self, _: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.iter().map(|_| 4 * WORD).collect()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        self.runs.cost(extents)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        self.runs.run_cpu(work)
    }

    fn run_gpu(&self, mut work: GpuWork<'_>) -> Result<()> {
        if self.may_tabulate(&work.part.region.shape) && self.tabulate(&mut work)? {
            return Ok(());
        }
        self.runs.run_gpu(work)
    }
}

impl Summarizing for Sums {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        self.runs.partial_bytes(tile).max(HEADER_WORDS * WORD)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let Some(table) = Table::of_header(&fetch(0..HEADER_WORDS * WORD)?) else {
            return self.runs.collect(tile, fetch);
        };
        let bytes = fetch(0..self.words(&tile.shape, table) * WORD)?;
        // The only partial is never merged, and is read quicker as it is.
        if tile.shape == self.runs.shape {
            return Ok(bytes);
        }
        let tabulated = Tabulated { sums: self, tile: *tile, table, words: bytes.as_chunks().0 };
        let mut list = records::empty();
        records::add_section(&mut list, tabulated.objects(0..tabulated.rows()));
        Ok(list)
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        self.runs.merge(total, partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        self.runs.finish(total)
    }
}
