//! Replacing each label by a value from a table, and by zero where it has none.

use std::borrow::Cow;
use std::ops::Range;

use voxelmill_core::{Cover, ImageInfo, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use super::object::Bounds;
use crate::common::keys::{Key, with_key};
use crate::common::{PER_THREAD, elements, elements_mut};
use crate::statistics::records;
use crate::statistics::volumes::{self, volume_length};

/// This many entries share one bounding box, so that a device gets few entries beyond those that
/// its tile needs.
const CHUNK: usize = 256;
/// The voxels between two checks for Ctrl-C.
const PIECE: usize = 1 << 16;

/// The bounds of an object that was not measured.
pub const ANYWHERE: Bounds = [[0; 3], [i64::MAX; 3]];

/// A label, and the bits of its value.
type Entry = [u64; 2];

struct Chunk {
    volume: usize,
    entries: Range<usize>,
    bounds: Bounds,
}

#[derive(Default)]
pub struct Entries {
    entries: Vec<Entry>,
    chunks: Vec<Chunk>,
}

impl Entries {
    pub fn with_room(entries: usize) -> Self {
        Self { entries: Vec::with_capacity(entries), chunks: Vec::new() }
    }

    /// The keys of `later` must follow these.
    pub fn append(&mut self, later: Self) {
        let shift =
            |range: Range<usize>| range.start + self.entries.len()..range.end + self.entries.len();
        let moved = |chunk: Chunk| Chunk { entries: shift(chunk.entries), ..chunk };
        self.chunks.extend(later.chunks.into_iter().map(moved));
        self.entries.extend(later.entries);
    }

    /// Keys must ascend.
    pub fn push(&mut self, (volume, label): records::Key, bits: u64, bounds: Bounds) {
        let place = self.entries.len();
        self.entries.push([label, bits]);
        match self.chunks.last_mut() {
            Some(chunk) if chunk.volume == volume && chunk.entries.len() < CHUNK => {
                chunk.entries.end += 1;
                chunk.bounds = [
                    std::array::from_fn(|axis| chunk.bounds[0][axis].min(bounds[0][axis])),
                    std::array::from_fn(|axis| chunk.bounds[1][axis].max(bounds[1][axis])),
                ];
            }
            _ => self.chunks.push(Chunk { volume, entries: place..place + 1, bounds }),
        }
    }

    /// Makes the values count from one in each volume, and gives the highest.
    pub fn number(&mut self) -> u64 {
        let mut highest = 0;
        for chunks in self.chunks.chunk_by(|a, b| a.volume == b.volume) {
            let entries = &mut self.entries[span(chunks)];
            entries.iter_mut().zip(1..).for_each(|(entry, number)| entry[1] = number);
            highest = highest.max(entries.len() as u64);
        }
        highest
    }

    fn chunks_of(&self, volume: usize) -> &[Chunk] {
        let start = |volume| self.chunks.partition_point(|chunk| chunk.volume < volume);
        &self.chunks[start(volume)..start(volume + 1)]
    }

    /// The entries of `volume` whose objects may lie in `tile`.
    fn near(&self, volume: usize, tile: &Region) -> Cow<'_, [Entry]> {
        let touches = |chunk: &&Chunk| {
            let [low, high] = chunk.bounds;
            let range = |axis: usize| tile.range(2 + axis);
            (0..3).all(|a| low[a] < range(a).end as i64 && high[a] >= range(a).start as i64)
        };
        let chunks = self.chunks_of(volume);
        if chunks.iter().all(|chunk| touches(&chunk)) {
            return self.entries[span(chunks)].into();
        }
        let chunks = chunks.iter().filter(touches);
        chunks.flat_map(|chunk| &self.entries[chunk.entries.clone()]).copied().collect()
    }

    pub fn apply(self, labels: &Image, info: ImageInfo) -> Result<Image> {
        let sizes = [labels.info().dtype.size(), info.dtype.size()];
        let lookup = Lookup { entries: self, channels: info.shape[1], sizes };
        Image::tiled(lookup, std::slice::from_ref(labels), info)
    }
}

fn span(chunks: &[Chunk]) -> Range<usize> {
    chunks.first().zip(chunks.last()).map_or(0..0, |(a, b)| a.entries.start..b.entries.end)
}

struct Lookup {
    entries: Entries,
    channels: usize,
    /// The sizes of a label and of a value.
    sizes: [usize; 2],
}

/// How many entries a device holds at a time. The total is not known when the run is planned.
fn capacity(tile: &Shape) -> usize {
    (voxels(tile) / 16).clamp(CHUNK, 1 << 20)
}

fn find(entries: &[Entry], label: u64) -> u64 {
    let Some(offset) = entries.first().and_then(|first| label.checked_sub(first[0])) else {
        return 0;
    };
    match entries.get(offset as usize) {
        // Labels without gaps need no search.
        Some(&[found, bits]) if found == label => bits,
        _ => entries.binary_search_by_key(&label, |entry| entry[0]).map_or(0, |at| entries[at][1]),
    }
}

fn replace<L: Key, V: Key>(labels: &[L], entries: &[Entry], to: &mut [V]) {
    let mut last = (L::truncated(0), V::truncated(0));
    for (to, &label) in to.iter_mut().zip(labels) {
        if label != last.0 {
            last = (label, V::truncated(find(entries, label.into())));
        }
        *to = last.1;
    }
}

impl Tiled for Lookup {
    fn describe(&self) -> String {
        "looking up labels".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        part.region.into()
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.iter().map(|_| capacity(&extents.output) * size_of::<Entry>()).collect()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let tile = &work.part.region;
        let [from_size, to_size] = self.sizes;
        let volumes = volumes::split(tile, self.channels, work.inputs[0].data, from_size);
        let outputs = work.output.chunks_exact_mut(volume_length(&tile.shape) * to_size);
        for ((volume, labels), output) in volumes.zip(outputs) {
            let entries = &self.entries.entries[span(self.entries.chunks_of(volume))];
            for (from, to) in
                labels.chunks(PIECE * from_size).zip(output.chunks_mut(PIECE * to_size))
            {
                work.cancel.check()?;
                with_key!(from_size, L => with_key!(to_size, V => {
                    replace::<L, V>(elements(from), entries, elements_mut(to));
                }));
            }
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let tile = &work.part.region;
        let stream = work.stream;
        let kernel =
            Kernel::new("lookup", &[include_str!("lookup.cl")], stream.limits().group_size)
                .define("PER_THREAD", PER_THREAD)
                .define("LABEL", format_args!("u{}", 8 * self.sizes[0]))
                .define("VALUE", format_args!("u{}", 8 * self.sizes[1]));
        let length = volume_length(&tile.shape);
        for (nth, volume) in volumes::indices(tile, self.channels).enumerate() {
            let mut entries = self.entries.near(volume, tile);
            if entries.is_empty() {
                entries.to_mut().push([0, 0]);
            }
            for (earlier, batch) in entries.chunks(capacity(&tile.shape)).enumerate() {
                stream.upload_table(work.scratch[0], batch)?;
                let mut args =
                    [work.inputs[0].data, work.output, work.scratch[0]].map(Arg::Buffer).to_vec();
                args.extend([nth * length, length, batch.len(), earlier].map(Arg::Size));
                let cost = 4 + batch.len().ilog2() as usize;
                stream.launch(
                    &kernel,
                    kernel.groups_for(length.div_ceil(PER_THREAD)),
                    cost,
                    &args,
                )?;
            }
        }
        Ok(())
    }
}
