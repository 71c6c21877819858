//! Interpreting one directory, with every strip and tile checked against the length of the file.

use std::sync::Arc;

use voxelmill_core::{DType, Result};

use super::directory::{Directory, Field, Scanner};
use super::page::{Chunks, Coding, Page, PageShape, Plane};
use super::picture::{self, Picture};
use crate::codec::Codec;
use crate::file::InputFile;
use crate::tiff::predictor::Predictor;
use crate::tiff::tag;

pub struct PageReader<'a> {
    pub scanner: Scanner<'a>,
    file: &'a Arc<InputFile>,
    previous: Option<Arc<Coding>>,
    bytes_seen: usize,
}

impl<'a> PageReader<'a> {
    /// Reads the header. Also gives the position of the first directory.
    pub fn new(file: &'a Arc<InputFile>) -> Result<(Self, usize)> {
        let (scanner, first) = Scanner::new(file)?;
        Ok((Self { scanner, file, previous: None, bytes_seen: 0 }, first))
    }

    pub fn page(&mut self, directory: &Directory, position: usize) -> Result<Page> {
        // Both keep planes or axes outside the directories, so they would be read in part.
        if directory.get(tag::METAMORPH_PLANES).is_some_and(|planes| planes.count > 1) {
            return Err(self.file.unsupported("MetaMorph STK stacks inside another image"));
        }
        if directory.get(tag::ZEISS_LSM).is_some() {
            return Err(self.file.unsupported("Zeiss LSM pages inside another image"));
        }
        self.count_bytes(12 * directory.field_count())?;
        let read_later = [tag::DESCRIPTION, tag::X_RESOLUTION, tag::Y_RESOLUTION];
        for field in read_later.into_iter().flat_map(|tag| directory.all(tag)) {
            self.file.require(field.position, field.bytes(), "its metadata")?;
        }
        let plane = match self.coding(directory)? {
            Ok(coding) => Ok(self.plane(directory, position, coding)?),
            Err(unsupported) => Err(unsupported),
        };
        let mut descriptions = directory.all(tag::DESCRIPTION);
        Ok(Page {
            plane,
            is_auxiliary: self.number_or(directory, tag::SUBFILE_TYPE, 0)? & 0b101 != 0,
            descriptions: [descriptions.next(), descriptions.next()],
            position,
        })
    }

    /// Bounds the work on a file whose directories overlap or share long tables.
    fn count_bytes(&mut self, bytes: usize) -> Result<()> {
        self.bytes_seen += bytes;
        if self.bytes_seen > self.file.length {
            return Err(self.file.damaged("its directories are truncated, overlap or form a loop"));
        }
        Ok(())
    }

    fn number_or(&mut self, directory: &Directory, tag: u16, default: usize) -> Result<usize> {
        match directory.get(tag) {
            Some(field) => self.scanner.number(field),
            None => Ok(default),
        }
    }

    /// The value of a field that has one per sample, if they are all the same.
    fn per_sample(&mut self, directory: &Directory, tag: u16) -> Result<Option<usize>> {
        let Some(field) = directory.get(tag) else { return Ok(Some(1)) };
        let mut values = Vec::new();
        self.scanner.numbers(field, 0, u16::MAX.into(), &mut values)?;
        self.count_bytes(values.len())?;
        Ok(values.iter().all(|&value| value == values[0]).then_some(values[0]))
    }

    fn coding(&mut self, directory: &Directory) -> Result<Result<Coding, String>> {
        let bits = self.per_sample(directory, tag::BITS_PER_SAMPLE)?;
        let format = self.per_sample(directory, tag::SAMPLE_FORMAT)?;
        let file = self.file;
        let order = self.scanner.order;
        let mut number = |tag, default| self.number_or(directory, tag, default);
        let width = number(tag::WIDTH, 0)?;
        let height = number(tag::HEIGHT, 0)?;
        let samples = number(tag::SAMPLES_PER_PIXEL, 1)?;
        let (chunk_width, chunk_height) = match directory.get(tag::TILE_WIDTH) {
            Some(_) => (number(tag::TILE_WIDTH, 0)?, number(tag::TILE_HEIGHT, 0)?),
            None => (width, number(tag::ROWS_PER_STRIP, height)?.min(height)),
        };
        let sides = [width, height, chunk_width, chunk_height];
        if sides.iter().any(|side| !(1..=u32::MAX as usize).contains(side))
            || !(1..=u16::MAX.into()).contains(&samples)
        {
            return Err(file.damaged(format_args!(
                "a page claims {width} by {height} pixels of {samples} samples, in chunks of {chunk_width} by {chunk_height}"
            )));
        }
        let interleaved = if number(tag::PLANAR, 1)? == 2 { 1 } else { samples };
        let compression = number(tag::COMPRESSION, 1)?;
        let predictor = number(tag::PREDICTOR, 1)?;
        let is_ycbcr = number(tag::PHOTOMETRIC, 1)? == 6;
        let oddities = [
            (is_ycbcr && (compression, interleaved) != (7, 3), "YCbCr colour outside JPEG"),
            (number(tag::FILL_ORDER, 1)? != 1, "bytes whose bits are in reverse order"),
            (number(tag::DEPTH, 1)? != 1, "pages that are volumes"),
        ];
        let picture = match (codec_of(compression), directory.get(tag::JPEG_TABLES)) {
            (Ok(Codec::Picture), tables) if compression == 7 => {
                let read = |field: Field| {
                    file.metadata(field.position, field.bytes().min(picture::HEADER_BYTES))
                };
                let tables = tables.map(read).transpose()?.unwrap_or_default();
                Some(Picture::Jpeg { tables, is_ycbcr })
            }
            (Ok(Codec::Picture), _) => Some(Picture::Jpeg2000),
            _ => None,
        };
        Ok(codec_of(compression).and_then(|codec| {
            if let Some((_, what)) = oddities.into_iter().find(|&(found, _)| found) {
                return Err(what.into());
            }
            let dtype = dtype_of(bits, format)?;
            if picture.is_some() && !matches!(dtype, DType::U8 | DType::U16) {
                return Err(format!("JPEG pictures of {dtype}"));
            }
            let bits = bits.filter(|_| picture.is_none()).unwrap_or(8 * dtype.size());
            if bits % 8 != 0 && bits > 1 && predictor != 1 {
                return Err(format!("a predictor on {bits}-bit samples"));
            }
            let predictor = predictor_of(predictor, codec, dtype)?;
            let shape = PageShape { width, height, samples, dtype };
            Ok(Coding {
                shape,
                bits,
                interleaved,
                chunk_width,
                chunk_height,
                codec,
                picture,
                predictor,
                order,
            })
        }))
    }

    fn plane(
        &mut self,
        directory: &Directory,
        position: usize,
        mut coding: Coding,
    ) -> Result<Plane> {
        let chunks = self.chunks(directory, &coding)?;
        if let Chunks::Contiguous(_) = chunks {
            // Contiguous rows can be divided freely. Bits are unpacked in bands of a modest size.
            let band = if coding.is_raw() { usize::MAX } else { (16 << 10) / coding.row_bytes() };
            coding.chunk_height = band.clamp(1, coding.shape.height);
        }
        if !coding.is_raw() && coding.chunk_bytes() > i32::MAX as usize {
            return Err(self.file.unsupported("strips or tiles that expand to over 2 GiB each"));
        }
        let shared = self.previous.take().filter(|previous| **previous == coding);
        let coding = self.previous.insert(shared.unwrap_or_else(|| Arc::new(coding))).clone();
        Ok(Plane { file: self.file.clone(), coding, chunks, directory: position })
    }

    fn chunks(&mut self, directory: &Directory, coding: &Coding) -> Result<Chunks> {
        const BATCH: usize = 4096;
        let either = |tiles, strips| directory.get(tiles).or_else(|| directory.get(strips));
        let count = coding.chunk_counts().into_iter().fold(1, usize::saturating_mul);
        let complete = |table: &Field| table.count as usize == count;
        let offsets = either(tag::TILE_OFFSETS, tag::STRIP_OFFSETS).filter(complete);
        let lengths = either(tag::TILE_BYTES, tag::STRIP_BYTES).filter(complete);
        let Some((offsets, lengths)) = offsets.zip(lengths) else {
            let how =
                format_args!("a page needs {count} strips or tiles and does not list that many");
            return Err(self.file.damaged(how));
        };
        self.count_bytes(count)?;

        let first = self.scanner.number(offsets)?;
        let is_full_width = coding.chunk_width == coding.shape.width;
        let mut next = (coding.codec == Codec::None && is_full_width).then_some(first);
        let mut longest = 0;
        let mut batch = Vec::new();
        for start in (0..count).step_by(BATCH) {
            batch.clear();
            self.scanner.numbers(offsets, start, BATCH, &mut batch)?;
            self.scanner.numbers(lengths, start, BATCH, &mut batch)?;
            let (positions, sizes) = batch.split_at(batch.len() / 2);
            for (index, (&position, &size)) in (start..).zip(positions.iter().zip(sizes)) {
                let needed = coding.needed_bytes(index);
                self.file.require(position, size, "its pixels")?;
                if position < 8 || size.saturating_mul(coding.codec.greatest_ratio()) < needed {
                    return Err(self.file.damaged(format_args!(
                        "a strip or tile has {size} bytes at position {position}, which cannot hold its {needed} bytes of pixels"
                    )));
                }
                next = next.filter(|&next| next == position).map(|next| next + needed);
                longest = longest.max(size);
            }
        }
        // No encoder doubles its input, so the rest of a longer chunk is padding.
        let header = if coding.picture.is_some() { picture::HEADER_BYTES } else { 512 };
        let longest = longest.min(coding.chunk_bytes().saturating_add(header).saturating_mul(2));
        let longest = longest.try_into().unwrap_or(u32::MAX);
        Ok(next.map_or(Chunks::Listed { offsets, lengths, longest }, |_| Chunks::Contiguous(first)))
    }
}

fn codec_of(compression: usize) -> Result<Codec, String> {
    match compression {
        1 => Ok(Codec::None),
        5 => Ok(Codec::Lzw),
        8 | 32_946 => Ok(Codec::Deflate),
        32_773 => Ok(Codec::PackBits),
        50_000 | 34_926 => Ok(Codec::Zstd),
        2..=4 => Err("CCITT fax compression".into()),
        7 | 33_004 | 33_005 | 34_712 => Ok(Codec::Picture),
        6 => Err("the JPEG compression of TIFF 6.0, which was withdrawn".into()),
        33_003 => Err("JPEG 2000 in YCbCr".into()),
        34_925 => Err("LZMA compression".into()),
        other => Err(format!("TIFF compression number {other}")),
    }
}

fn dtype_of(bits: Option<usize>, format: Option<usize>) -> Result<DType, String> {
    let (bits, format) = bits.zip(format).ok_or("pixels whose samples differ in type")?;
    Ok(match (format, bits) {
        (1 | 4, 1) => DType::Bool,
        (1 | 4, 2..=8) => DType::U8,
        (1 | 4, 9..=16) => DType::U16,
        (1 | 4, 32) => DType::U32,
        (1 | 4, 64) => DType::U64,
        (2, 8) => DType::I8,
        (2, 16) => DType::I16,
        (2, 32) => DType::I32,
        (2, 64) => DType::I64,
        (3, 16) => DType::F16,
        (3, 32) => DType::F32,
        (3, 64) => DType::F64,
        (5 | 6, _) => return Err("complex numbers".into()),
        _ => return Err(format!("{bits}-bit samples of format {format}")),
    })
}

fn predictor_of(number: usize, codec: Codec, dtype: DType) -> Result<Predictor, String> {
    match number {
        1 => Ok(Predictor::None),
        // Readers disagree on whether it applies.
        _ if codec == Codec::None => Err("a predictor without compression".into()),
        2 if dtype != DType::Bool => Ok(Predictor::Horizontal),
        3 if dtype.is_float() => Ok(Predictor::Float),
        _ => Err(format!("predictor {number} on {dtype}")),
    }
}
