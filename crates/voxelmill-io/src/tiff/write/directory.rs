//! Encoding the header and directories.

use voxelmill_core::{DType, Result};

use super::TiffPlan;
use crate::Compression;
use crate::publish::pending::PendingFile;
use crate::tiff::tag::{self, kind};

/// The position of the first directory, after the header of either kind of TIFF.
pub const FIRST: usize = 16;

#[derive(Clone)]
pub struct Entry {
    tag: u16,
    kind: u16,
    values: Vec<u8>,
}

impl Entry {
    pub fn bytes(tag: u16, values: Vec<u8>) -> Self {
        Self { tag, kind: kind::BYTE, values }
    }

    pub fn text(tag: u16, text: &str) -> Self {
        Self { tag, kind: kind::ASCII, values: [text.as_bytes(), &[0]].concat() }
    }

    pub fn short(tag: u16, value: u16) -> Self {
        Self { tag, kind: kind::SHORT, values: value.to_ne_bytes().into() }
    }

    pub fn longs(tag: u16, values: impl IntoIterator<Item = usize>) -> Self {
        Self::words(tag, values, 4)
    }

    fn words(tag: u16, numbers: impl IntoIterator<Item = usize>, word: usize) -> Self {
        let mut values = Vec::new();
        for number in numbers {
            push_word(&mut values, number, word);
        }
        Self { tag, kind: if word == 8 { kind::LONG8 } else { kind::LONG }, values }
    }

    /// A fraction close to `value`, from its continued fraction.
    pub fn rational(tag: u16, value: f64) -> Self {
        // ImageJ and Bio-Formats have read these as signed.
        let limit = f64::from(i32::MAX);
        let mut rest = value.clamp(1.0 / (limit - 1.0), limit);
        let mut before = [0.0, 1.0];
        let mut best = [1.0, 0.0];
        loop {
            let next = [0, 1].map(|part| rest.floor() * best[part] + before[part]);
            if !next.iter().all(|&part| part <= limit) {
                break;
            }
            (before, best, rest) = (best, next, rest.fract().recip());
        }
        Self { kind: kind::RATIONAL, ..Self::longs(tag, best.map(|part| part as usize)) }
    }
}

fn push_word(bytes: &mut Vec<u8>, number: usize, word: usize) {
    match word {
        2 => bytes.extend((number as u16).to_ne_bytes()),
        4 => bytes.extend((number as u32).to_ne_bytes()),
        _ => bytes.extend(number.to_ne_bytes()),
    }
}

/// The size of an offset.
fn word(plan: &TiffPlan) -> usize {
    if plan.is_big { 8 } else { 4 }
}

/// Gives the position and length of a chunk from its plane, its level and its index in those.
pub type Table<'a> = &'a dyn Fn(usize, usize, usize) -> [usize; 2];

/// `coarser` are the positions of the directories of the plane's other levels.
fn entries(
    plan: &TiffPlan,
    plane: usize,
    level: usize,
    coarser: &[usize],
    table: Table<'_>,
) -> Vec<Entry> {
    let bits = if plan.dtype == DType::Bool { 1 } else { 8 * plan.dtype.size() as u16 };
    let format =
        if plan.dtype.is_float() { 3 } else { 1 + u16::from(plan.dtype.is_signed_integer()) };
    let compression = match plan.compression {
        Compression::None => 1,
        Compression::Lzw => 5,
        Compression::Deflate => 8,
        Compression::Zstd => 50_000,
        Compression::Blosc => unreachable!("it is refused for TIFF"),
    };
    let mut entries = vec![
        Entry::longs(tag::WIDTH, [plan.levels[level][1]]),
        Entry::longs(tag::HEIGHT, [plan.levels[level][0]]),
        Entry::short(tag::BITS_PER_SAMPLE, bits),
        Entry::short(tag::COMPRESSION, compression),
        Entry::short(tag::PHOTOMETRIC, 1),
        Entry::short(tag::SAMPLES_PER_PIXEL, 1),
        Entry::short(tag::SAMPLE_FORMAT, format),
    ];
    let tables = if plan.is_tiled {
        entries.push(Entry::longs(tag::TILE_WIDTH, [plan.chunk_width]));
        entries.push(Entry::longs(tag::TILE_HEIGHT, [plan.chunk_height]));
        [tag::TILE_OFFSETS, tag::TILE_BYTES]
    } else {
        entries.push(Entry::longs(tag::ROWS_PER_STRIP, [plan.chunk_height]));
        [tag::STRIP_OFFSETS, tag::STRIP_BYTES]
    };
    for (part, tag) in tables.into_iter().enumerate() {
        let numbers =
            (0..plan.chunks_per_plane(level)).map(|index| table(plane, level, index)[part]);
        entries.push(Entry::words(tag, numbers, word(plan)));
    }
    if plan.uses_predictor() {
        entries.push(Entry::short(tag::PREDICTOR, 2));
    }
    if level > 0 {
        entries.push(Entry::longs(tag::SUBFILE_TYPE, [1]));
    } else {
        entries.extend_from_slice(&plan.resolution);
    }
    if level == 0 && !coarser.is_empty() {
        entries.push(Entry::words(tag::SUBDIRECTORIES, coarser.iter().copied(), word(plan)));
    }
    if (plane, level) == (0, 0) {
        entries.push(Entry::text(tag::SOFTWARE, crate::SOFTWARE));
        entries.extend_from_slice(&plan.metadata);
    }
    entries.sort_by_key(|entry| entry.tag);
    entries
}

/// Appends a directory that will lie at `position`, followed by its long values.
fn encode(bytes: &mut Vec<u8>, entries: &[Entry], position: usize, next: usize, word: usize) {
    let count_bytes = if word == 8 { 8 } else { 2 };
    let mut free = position + count_bytes + entries.len() * (4 + 2 * word) + word;
    push_word(bytes, entries.len(), count_bytes);
    for Entry { tag, kind, values } in entries {
        bytes.extend(tag.to_ne_bytes());
        bytes.extend(kind.to_ne_bytes());
        push_word(bytes, values.len() / kind::size(*kind).unwrap_or(1), word);
        if values.len() > word {
            push_word(bytes, free, word);
            free += values.len().next_multiple_of(2);
        } else {
            bytes.extend(values);
            bytes.resize(bytes.len() + word - values.len(), 0);
        }
    }
    push_word(bytes, next, word);
    for Entry { values, .. } in entries.iter().filter(|entry| entry.values.len() > word) {
        bytes.extend(values);
        bytes.resize(bytes.len() + values.len() % 2, 0);
    }
}

/// The size of a directory, which is the same for all planes but the first.
fn bytes(plan: &TiffPlan, plane: usize, level: usize) -> usize {
    let mut bytes = Vec::new();
    let coarser = vec![0; plan.levels.len() - 1];
    encode(&mut bytes, &entries(plan, plane, level, &coarser, &|_, _, _| [0, 0]), 0, 0, word(plan));
    bytes.len()
}

pub fn first_bytes(plan: &TiffPlan) -> usize {
    bytes(plan, 0, 0)
}

/// The size of all directories but the first.
pub fn closing_bytes(plan: &TiffPlan) -> usize {
    let coarser: usize = (1..plan.levels.len()).map(|level| bytes(plan, 1, level)).sum();
    plan.directories * coarser + (plan.directories - 1) * bytes(plan, 1, 0)
}

/// Completes a file whose pixels end at `pixels_end`. Each plane's coarser levels follow it.
pub fn write_all(
    plan: &TiffPlan,
    file: &PendingFile,
    pixels_end: usize,
    table: Table<'_>,
) -> Result<()> {
    const BATCH_BYTES: usize = 64 << 10;
    let word = word(plan);
    let sizes: Vec<_> = (0..plan.levels.len()).map(|level| bytes(plan, 1, level)).collect();
    let mut batch = Vec::new();
    let mut batch_start = pixels_end.next_multiple_of(2);
    for plane in 0..plan.directories {
        let position = batch_start + batch.len();
        let mut end = if plane == 0 { position } else { position + sizes[0] };
        let mut take = |size: &usize| {
            end += size;
            end - size
        };
        let coarser: Vec<_> = sizes[1..].iter().map(&mut take).collect();
        let next = if plane + 1 == plan.directories { 0 } else { end };
        let own = entries(plan, plane, 0, &coarser, table);
        if plane == 0 {
            let mut first = Vec::new();
            encode(&mut first, &own, FIRST, next, word);
            file.write_at(FIRST, &first)?;
        } else {
            encode(&mut batch, &own, position, next, word);
        }
        for (level, &position) in (1..).zip(&coarser) {
            encode(&mut batch, &entries(plan, plane, level, &[], table), position, 0, word);
        }
        if next == 0 || batch.len() >= BATCH_BYTES {
            file.write_at(batch_start, &batch)?;
            batch.clear();
            batch_start = end;
        }
    }
    let mut header = Vec::from(if cfg!(target_endian = "big") { *b"MM" } else { *b"II" });
    let version: &[u16] = if plan.is_big { &[43, 8, 0] } else { &[42] };
    header.extend(version.iter().flat_map(|number| number.to_ne_bytes()));
    push_word(&mut header, FIRST, word);
    file.write_at(0, &header)
}
