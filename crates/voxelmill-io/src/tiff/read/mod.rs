//! Reading. Directories give pages, a convention arranges pages into a stack, and a stack is read.

mod chunk;
mod directory;
mod imagej;
mod ome;
mod ome_xml;
mod page;
mod plain;
mod shaped;
mod stack;

use voxelmill_core::Result;

use crate::file::InputFile;
use crate::open::Container;
use page::TiffFile;

/// Whether a file's first four bytes are those of a TIFF or BigTIFF.
pub fn has_signature(start: &[u8]) -> bool {
    matches!(start, [b'I', b'I', 42 | 43, 0] | [b'M', b'M', 0, 42 | 43])
}

pub fn open(file: InputFile) -> Result<Box<dyn Container>> {
    let tiff = TiffFile::scan(file)?;
    let descriptions = tiff.descriptions(0)?;
    if let Some(xml) = descriptions.iter().find(|text| ome_xml::is_ome(text))
        && let Some(metadata) = ome::Metadata::find(&tiff, xml)?
    {
        return Ok(Box::new(ome::OmeTiff { tiff, metadata }));
    }
    if let Some(description) = descriptions.into_iter().find(|text| imagej::is_imagej(text)) {
        return Ok(Box::new(imagej::ImageJTiff { tiff, description }));
    }
    Ok(Box::new(plain::PlainTiff::new(tiff)?))
}
