//! What each directory says about its pixels.

use std::collections::HashSet;
use std::sync::Arc;

use voxelmill_core::{DType, Result};

use super::directory::{ByteOrder, Directory, Field, Scanner};
use super::page_reader::PageReader;
use super::picture::Picture;
use crate::codec::Codec;
use crate::file::InputFile;
use crate::tiff::predictor::Predictor;
use crate::tiff::tag::{self, kind};

/// What pages must share to form one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PageShape {
    pub width: usize,
    pub height: usize,
    pub samples: usize,
    pub dtype: DType,
}

/// How a page's pixels are cut into chunks (strips or tiles) and encoded.
#[derive(Clone, Debug, PartialEq)]
pub struct Coding {
    pub shape: PageShape,
    /// The bits that a sample takes in a decoded chunk.
    pub bits: usize,
    /// How many samples lie side by side in a chunk: all of them, or one.
    pub interleaved: usize,
    pub chunk_width: usize,
    pub chunk_height: usize,
    pub codec: Codec,
    /// Set if `codec` is [`Codec::Picture`].
    pub picture: Option<Picture>,
    pub predictor: Predictor,
    pub order: ByteOrder,
}

impl Coding {
    /// Whether any pixel can be read without its neighbours.
    pub fn is_raw(&self) -> bool {
        self.codec == Codec::None && !self.is_packed()
    }

    /// Whether samples are narrower than their type, and so share bytes.
    pub fn is_packed(&self) -> bool {
        self.bits < 8 * self.shape.dtype.size()
    }

    pub fn row_bytes(&self) -> usize {
        (self.chunk_width * self.interleaved * self.bits).div_ceil(8)
    }

    pub fn chunk_bytes(&self) -> usize {
        self.row_bytes().saturating_mul(self.chunk_height)
    }

    /// The number of chunks along samples, rows and columns, which is their order in the file.
    pub fn chunk_counts(&self) -> [usize; 3] {
        let PageShape { width, height, samples, .. } = self.shape;
        [
            samples / self.interleaved,
            height.div_ceil(self.chunk_height),
            width.div_ceil(self.chunk_width),
        ]
    }

    /// The size of a page that is stored as [`Chunks::Contiguous`].
    pub fn page_bytes(&self) -> usize {
        self.row_bytes() * self.shape.height * self.chunk_counts()[0]
    }

    /// The decoded bytes of chunk `index` down to the image's last row.
    pub fn needed_bytes(&self, index: usize) -> usize {
        let [_, down, across] = self.chunk_counts();
        let top = index / across % down * self.chunk_height;
        self.row_bytes().saturating_mul(self.chunk_height.min(self.shape.height - top))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Chunks {
    /// Uncompressed rows that follow each other from this position.
    Contiguous(usize),
    /// The tables stay in the file, since for a terabyte image they would exceed any memory budget.
    Listed { offsets: Field, lengths: Field, longest: u32 },
}

/// A page that can be read.
#[derive(Clone)]
pub struct Plane {
    pub file: Arc<InputFile>,
    pub coding: Arc<Coding>,
    pub chunks: Chunks,
    /// The position of its directory.
    pub directory: usize,
}

impl Plane {
    /// The number of pyramid levels: the plane itself, and its subdirectories.
    pub fn levels(&self) -> Result<usize> {
        const MOST: usize = 64;
        let directory = Scanner::new(&self.file)?.0.directory(self.directory)?.0;
        Ok(directory.get(tag::SUBDIRECTORIES).map_or(1, |field| MOST.min(1 + field.count as usize)))
    }

    pub fn coarser(&self, level: usize) -> Result<Self> {
        let missing =
            || self.file.damaged(format_args!("a plane lacks level {level} of its pyramid"));
        let mut reader = PageReader::new(&self.file)?.0;
        let listed = reader.scanner.directory(self.directory)?.0.get(tag::SUBDIRECTORIES);
        let listed = listed.filter(|field| field.count as usize >= level).ok_or_else(missing)?;
        let mut position = Vec::new();
        reader.scanner.numbers(listed, level - 1, 1, &mut position)?;
        let directory = reader.scanner.directory(position[0])?.0;
        let page = reader.page(&directory, position[0])?;
        let plane = page.plane.map_err(|what| self.file.unsupported(what))?;
        let fine = self.coding.shape;
        let coarse = plane.coding.shape;
        let is_level = (coarse.dtype, coarse.samples) == (fine.dtype, fine.samples)
            && coarse.width <= fine.width
            && coarse.height <= fine.height;
        if is_level { Ok(plane) } else { Err(missing()) }
    }
}

pub struct Page {
    /// The plane, or what is unsupported about it. That is an error only if the page is read.
    pub plane: Result<Plane, String>,
    /// A thumbnail, a coarser level or a mask.
    pub is_auxiliary: bool,
    /// tifffile and Micro-Manager write two.
    pub descriptions: [Option<Field>; 2],
    pub position: usize,
}

pub struct TiffFile {
    pub file: Arc<InputFile>,
    pub order: ByteOrder,
    /// At least one.
    pub pages: Vec<Page>,
}

impl TiffFile {
    pub fn scan(file: InputFile) -> Result<Self> {
        let file = Arc::new(file);
        let (mut reader, mut position) = PageReader::new(&file)?;
        let order = reader.scanner.order;
        let mut pages = Vec::new();
        // A loop must contain a step backwards, so only those are recorded. Most files have none.
        let mut reached_backwards = HashSet::new();
        while position != 0 {
            let found = reader.scanner.directory(position);
            let found =
                found.and_then(|(directory, next)| Ok((reader.page(&directory, position)?, next)));
            let (page, next) = match found {
                Err(_) if file.hints.is_incomplete && !pages.is_empty() => break,
                found => found?,
            };
            if next <= position && !reached_backwards.insert(next) {
                return Err(file.damaged("its directories form a loop"));
            }
            pages.push(page);
            position = next;
        }
        if pages.is_empty() {
            return Err(file.damaged("it holds no image"));
        }
        Ok(Self { file, order, pages })
    }

    pub fn plane(&self, page: usize) -> Result<&Plane> {
        self.pages[page].plane.as_ref().map_err(|what| self.file.unsupported(what))
    }

    pub fn directory(&self, page: usize) -> Result<(Scanner<'_>, Directory)> {
        let mut scanner = Scanner::new(&self.file)?.0;
        let directory = scanner.directory(self.pages[page].position)?.0;
        Ok((scanner, directory))
    }

    pub fn descriptions(&self, page: usize) -> Result<Vec<String>> {
        self.description_starts(page, usize::MAX)
    }

    pub fn description_starts(&self, page: usize, most: usize) -> Result<Vec<String>> {
        let read = |field: &Field| {
            Ok(decode_text(&self.file.metadata(field.position, field.bytes().min(most))?))
        };
        self.pages[page].descriptions.iter().flatten().map(read).collect()
    }

    /// The code of the unit of a page's resolution: 1 for none, 2 for inches, 3 for centimetres.
    pub fn resolution_unit(&self, page: usize) -> Result<Option<usize>> {
        let (mut scanner, directory) = self.directory(page)?;
        directory.get(tag::RESOLUTION_UNIT).map(|field| scanner.number(field)).transpose()
    }

    /// The height and width of a pixel, in whatever unit the page's resolution has.
    pub fn pixel_size(&self, page: usize) -> Result<[Option<f64>; 2]> {
        let directory = self.directory(page)?.1;
        let size = |tag| -> Result<_> {
            let field = directory.get(tag).filter(|field| field.kind == kind::RATIONAL);
            let Some(field) = field else { return Ok(None) };
            let ratio = self.file.metadata(field.position, 8)?;
            let [pixels, units] = [&ratio[..4], &ratio[4..]].map(|part| self.order.unsigned(part));
            Ok((pixels > 0 && units > 0).then(|| units as f64 / pixels as f64))
        };
        Ok([size(tag::Y_RESOLUTION)?, size(tag::X_RESOLUTION)?])
    }
}

/// Decodes text up to its first NUL. Bytes that are not UTF-8 become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    text.split('\0').next().unwrap_or_default().to_owned()
}
