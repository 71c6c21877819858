//! Reading TIFF. Each directory describes a page, and a convention such as OME or ImageJ arranges
//! the pages into a stack.

mod chunk;
mod directory;
mod imagej;
mod metamorph;
mod ome;
mod ome_xml;
mod page;
mod page_reader;
mod picture;
mod plain;
mod scanimage;
mod shaped;
mod stack;
mod values;

use std::path::Path;

use voxelmill_core::Result;

use crate::file::InputFile;
use crate::open::Container;
use crate::recognise::ends_in;
use crate::tiff::tag;
use crate::vendor::{self, Format};
use directory::Scanner;
use page::TiffFile;

/// Whether a file's first four bytes are those of a TIFF or BigTIFF.
pub fn has_signature(start: &[u8]) -> bool {
    matches!(start, [b'I', b'I', 42 | 43, 0] | [b'M', b'M', 0, 42 | 43])
}

pub fn open(file: InputFile) -> Result<Box<dyn Container>> {
    if let Some(format) = vendor_format(&file)? {
        return vendor::open(file, format);
    }
    let tiff = TiffFile::scan(file)?;
    let descriptions = tiff.descriptions(0)?;
    let is_slide = |text: &String| text.starts_with("Aperio") || text.contains("<PerkinElmer-QPI-");
    if descriptions.first().is_some_and(is_slide) && !tiff.file.hints.is_literal {
        return vendor::open_shared(tiff.file, Format::Slide);
    }
    if let Some(xml) = descriptions.iter().find(|text| ome_xml::is_ome(text)) {
        match ome::Metadata::find(&tiff, xml) {
            Ok(Some(metadata)) => return Ok(Box::new(ome::OmeTiff::new(tiff, metadata))),
            Err(error) if !tiff.file.hints.is_incomplete => return Err(error),
            _ => {}
        }
    }
    if let Some(description) = descriptions.into_iter().find(|text| imagej::is_imagej(text)) {
        return Ok(Box::new(imagej::ImageJTiff { tiff, description }));
    }
    Ok(Box::new(plain::PlainTiff::new(tiff)?))
}

/// Whether a file is bare OME-XML.
pub fn is_companion(file: &InputFile) -> Result<bool> {
    Ok(ome_xml::is_ome(&page::decode_text(&file.metadata(0, file.length.min(16 << 10))?)))
}

pub fn open_companion(file: &InputFile) -> Result<Box<dyn Container>> {
    Ok(Box::new(ome::OmeTiff::of_companion(file)?))
}

/// The height and width of a pixel in µm, as a TIFF's resolution or MetaMorph's fields give them.
pub fn stated_pixel(path: &Path) -> Result<[Option<f64>; 2]> {
    let plain = plain::PlainTiff::new(TiffFile::scan(InputFile::open(path)?)?)?;
    let [.., height, width] = plain.open_scene(0, 0)?.source.info().spacing;
    Ok([height, width])
}

/// The variants that keep planes or axes outside the directories.
fn vendor_format(file: &InputFile) -> Result<Option<Format>> {
    for (ending, format) in [("ndpi", Format::Slide), ("vsi", Format::Vsi)] {
        if ends_in(file.path.as_os_str(), &[ending]) && !file.hints.is_literal {
            return Ok(Some(format));
        }
    }
    let (mut scanner, position) = Scanner::new(file)?;
    if position == 0 {
        return Ok(None);
    }
    let first = scanner.directory(position)?.0;
    let is_stack = first.get(tag::METAMORPH_PLANES).is_some_and(|planes| planes.count > 1);
    Ok(first.get(tag::ZEISS_LSM).map(|_| Format::Lsm).or(is_stack.then_some(Format::Stk)))
}
