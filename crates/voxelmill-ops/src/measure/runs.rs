//! From labels to [`Object`]s. The device reduces a tile to the runs of equal labels along x, each
//! with its intensities, and the lane's thread sums those. Only objects cross the bus, no memory
//! depends on how large the labels are, and every device gives the same bits.
//!
//! A call's output is `u32` words: how many follow, and then runs in any order. A run is its row in
//! the tile, `x * MAX_RUN_LENGTH + length - 1`, its label in one or two words, and for each channel
//! its values, padded to a whole word.

use foldhash::HashMap;
use voxelmill_core::{Cancel, Cover, DType, Error, ImageInfo, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};

use super::object::{Object, Point};
use crate::common::elements;
use crate::common::keys::{Key, with_key};
use crate::statistics::records;
use crate::statistics::volumes::{self, volume_length};

pub const MAX_RUN_LENGTH: usize = 256;
/// The voxels of one thread.
const SEGMENT: usize = 64;
const WORD: usize = size_of::<u32>();
/// A lane serialises its open objects whenever it has this many.
const MAX_OPEN: usize = 1 << 12;

/// The image whose values are summed.
#[derive(Clone, Copy)]
pub struct Values {
    pub dtype: DType,
    pub shape: Shape,
    /// How many of its channels each object is measured in.
    pub channels: usize,
}

#[derive(Clone, Copy)]
pub struct Runs {
    pub dtype: DType,
    /// The shape of the labels.
    pub shape: Shape,
    pub values: Option<Values>,
}

impl Runs {
    /// For labels without values.
    pub(super) fn of(labels: &ImageInfo) -> Self {
        Self { dtype: labels.dtype, shape: labels.shape, values: None }
    }

    pub(super) fn channels(&self) -> usize {
        self.values.map_or(0, |values| values.channels)
    }

    fn value_size(&self) -> usize {
        self.values.map_or(1, |values| values.dtype.size())
    }

    fn label_bytes(&self) -> usize {
        self.dtype.size().max(WORD)
    }

    /// The strides, in volumes, of a call's intensities along t and along the label channels. An
    /// axis of length one is broadcast.
    pub(super) fn value_strides(&self, need: &Cover) -> [usize; 2] {
        let [t, c, ..] = need.shape();
        [if t > 1 { c } else { 0 }, usize::from(c > 1 && self.shape[1] > 1)]
    }

    fn find_runs<K: Key>(&self, work: &mut CpuWork<'_>) -> Result<()> {
        let tile = work.part.region.shape;
        let size = self.value_size();
        let width = tile[4];
        let volume_length = volume_length(&tile);
        let labels = &elements::<K>(work.inputs[0].data)[..voxels(&tile)];
        let values = &work.inputs[work.inputs.len() - 1];
        let strides = self.value_strides(values.cover);
        let mut used = WORD;
        let mut put = |bytes: &[u8]| {
            work.output[used..][..bytes.len()].copy_from_slice(bytes);
            used += bytes.len().next_multiple_of(WORD);
        };
        for (row, labels) in labels.chunks_exact(width).enumerate() {
            work.cancel.check()?;
            let volume = row * width / volume_length;
            let within = row * width % volume_length;
            let first_volume = volume / tile[1] * strides[0] + volume % tile[1] * strides[1];
            let mut x = 0;
            loop {
                x += stretch(&labels[x..], K::truncated(0));
                let Some(&label) = labels.get(x) else { break };
                let length = stretch(&labels[x..width.min(x + MAX_RUN_LENGTH)], label);
                put(bytemuck::cast_slice(&[row as u32, (x * MAX_RUN_LENGTH + length - 1) as u32]));
                put(&label.into().to_le_bytes()[..size_of::<K>().max(WORD)]);
                for channel in 0..self.channels() {
                    let first = (first_volume + channel) * volume_length + within + x;
                    put(&values.data[first * size..][..length * size]);
                }
                x += length;
            }
        }
        work.output[..WORD].copy_from_slice(&((used / WORD - 1) as u32).to_ne_bytes());
        Ok(())
    }

    /// Brings the output of a call for `tile` to the host.
    pub(super) fn fetch(&self, tile: &Region, fetch: Fetch<'_>) -> Result<TileRuns<'_>> {
        let used = word(&fetch(0..WORD)?) * WORD;
        let bytes = if used > 0 { fetch(WORD..WORD + used)? } else { Vec::new() };
        Ok(TileRuns { runs: self, tile: *tile, bytes })
    }
}

/// Fails for the bits of a label of `dtype` that is out of range.
pub(super) fn check_label(dtype: DType, label: u64) -> Result<()> {
    let size = dtype.size();
    if label >> (8 * size - 1) == 0 || (!dtype.is_signed_integer() && size < 8) {
        return Ok(());
    }
    let found = if dtype == DType::U64 { "beyond 2^63 - 1" } else { "negative" };
    Err(Error::input(format!(
        "Some labels are {found}. Give the background 0 and each object a number from 1 to 2^63 - 1."
    )))
}

fn word(bytes: &[u8]) -> usize {
    bytemuck::pod_read_unaligned::<u32>(&bytes[..WORD]) as usize
}

/// Voxels of one label that follow each other along x.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub key: records::Key,
    /// In the whole image.
    pub start: Point,
    pub length: usize,
    values: &'a [u8],
}

impl<'a> Run<'a> {
    /// The bytes of its values in one channel. They are not aligned.
    #[inline]
    pub fn values(&self, channel: usize, dtype: DType) -> &'a [u8] {
        let size = self.length * dtype.size();
        &self.values[channel * size.next_multiple_of(WORD)..][..size]
    }
}

/// The runs that one call found.
pub(super) struct TileRuns<'a> {
    runs: &'a Runs,
    tile: Region,
    bytes: Vec<u8>,
}

impl TileRuns<'_> {
    /// In any order. A label that is out of range gives an error.
    pub fn iter(&self) -> impl Iterator<Item = Result<Run<'_>>> {
        let Self { runs, tile, .. } = self;
        let volumes: Vec<_> = volumes::indices(tile, runs.shape[1]).collect();
        let depth = tile.shape[2] as u32;
        let height = tile.shape[3] as u32;
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let head = rest.split_off(..2 * WORD + runs.label_bytes())?;
            let row = word(head) as u32;
            let place = word(&head[WORD..]);
            let upper = if head.len() > 3 * WORD { word(&head[3 * WORD..]) } else { 0 };
            let label = (upper << 32 | word(&head[2 * WORD..])) as u64;
            let layer = row / height;
            let length = place % MAX_RUN_LENGTH + 1;
            let within =
                [(layer % depth) as usize, (row % height) as usize, place / MAX_RUN_LENGTH];
            let start = std::array::from_fn(|axis| (tile.start[2 + axis] + within[axis]) as i64);
            let padded = (length * runs.value_size()).next_multiple_of(WORD);
            let values = rest.split_off(..runs.channels() * padded)?;
            let key = (volumes[(layer / depth) as usize], label);
            Some(check_label(runs.dtype, label).map(|()| Run { key, start, length, values }))
        })
    }

    /// Sorted by object, and within one in C order.
    pub fn by_object(&self) -> Result<Vec<Run<'_>>> {
        let mut runs = self.iter().collect::<Result<Vec<_>>>()?;
        runs.sort_unstable_by_key(|run| (run.key, run.start));
        Ok(runs)
    }
}

/// How many of the first labels equal `label`.
#[inline]
fn stretch<K: Key>(labels: &[K], label: K) -> usize {
    let zero = K::truncated(0);
    let is_same =
        |chunk: &&[K; 16]| chunk.iter().fold(zero, |any, &each| any | (each ^ label)) == zero;
    let whole = 16 * labels.as_chunks().0.iter().take_while(is_same).count();
    whole + labels[whole..].iter().take_while(|&&each| each == label).count()
}

/// The objects that a tile is still adding to.
#[derive(Default)]
struct Open {
    places: HashMap<records::Key, usize>,
    objects: Vec<(records::Key, Object)>,
}

impl Open {
    fn store(&mut self, list: &mut Vec<u8>) {
        // Objects mostly appear in the order of their labels, which makes the sort quick.
        let mut sorted: Vec<_> = self.objects.iter().map(|(key, object)| (*key, object)).collect();
        sorted.sort_by_key(|&(key, _)| key);
        records::add_section(list, sorted.into_iter());
        self.places.clear();
        self.objects.clear();
    }
}

impl Tiled for Runs {
    fn describe(&self) -> String {
        "measuring labels".into()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        let Some(Values { shape, .. }) = self.values.filter(|_| input == 1) else {
            return part.region.into();
        };
        let paired = |region: Region, axis: usize| {
            let is_paired = shape[axis] == self.shape[axis];
            if is_paired { region } else { region.with_range(axis, 0..shape[axis]) }
        };
        (0..2).fold(part.region, paired).into()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        // An object that a tile's face cuts is stored and merged once more, so thin tiles are slow.
        let tile = extents.output;
        let cut = (2..5).filter(|&axis| tile[axis] < self.shape[axis]);
        let share_on_faces: f64 = cut.map(|axis| 1.0 / tile[axis] as f64).sum();
        voxels(&tile) as f64 * (1 + self.channels()) as f64 * (1.0 + 30.0 * share_on_faces)
    }

    fn run_cpu(&self, mut work: CpuWork<'_>) -> Result<()> {
        with_key!(self.dtype.size(), K => self.find_runs::<K>(&mut work))
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let tile = work.part.region.shape;
        let size = self.value_size();
        let kernel =
            Kernel::new("runs", &[include_str!("runs.cl")], work.stream.limits().group_size)
                .define("SEGMENT", SEGMENT)
                .define("MAX_RUN_LENGTH", MAX_RUN_LENGTH)
                .define("LABEL", format_args!("u{}", 8 * self.dtype.size()))
                .define("LABEL_WORDS", self.label_bytes() / WORD)
                .define("PART", format_args!("u{}", 8 * size.min(WORD)))
                .define("PARTS", size.div_ceil(WORD));
        work.stream.upload_table(work.output, &[0_u32])?;
        let values = &work.inputs[work.inputs.len() - 1];
        let rows = voxels(&tile) / tile[4];
        let [t_stride, c_stride] = self.value_strides(values.cover);
        let mut args = [work.inputs[0].data, values.data, work.output].map(Arg::Buffer).to_vec();
        let sizes =
            [rows, tile[4], tile[2] * tile[3], tile[1], t_stride, c_stride, self.channels()];
        args.extend(sizes.map(Arg::Size));
        let groups = kernel.groups_for(rows * tile[4].div_ceil(SEGMENT));
        work.stream.launch(&kernel, groups, 2 + self.channels(), &args)
    }
}

impl Summarizing for Runs {
    /// At worst, each voxel is a run.
    fn partial_bytes(&self, tile: &Shape) -> usize {
        let run = 2 * WORD + self.label_bytes() + self.channels() * self.value_size().max(WORD);
        voxels(tile).saturating_mul(run).saturating_add(WORD)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let found = self.fetch(tile, fetch)?;
        let mut list = records::empty();
        let mut open = Open::default();
        let mut floats = Vec::new();
        let cancel = Cancel::of_this_thread();
        for run in found.iter() {
            let run = run?;
            let place = *open.places.entry(run.key).or_insert_with(|| {
                open.objects.push((run.key, Object::at(run.start, self.channels())));
                open.objects.len() - 1
            });
            let object = &mut open.objects[place].1;
            let start = object.add_run(run.start, run.length as i64);
            if let Some(Values { dtype, .. }) = self.values {
                for (nth, channel) in object.channels.iter_mut().enumerate() {
                    channel.add_run(start, dtype, run.values(nth, dtype), &mut floats);
                }
            }
            cancel.check()?;
            if open.objects.len() == MAX_OPEN {
                open.store(&mut list);
            }
        }
        open.store(&mut list);
        Ok(list)
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        records::merge::<Object>(total, partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Bytes(total.unwrap_or_default()))
    }
}
