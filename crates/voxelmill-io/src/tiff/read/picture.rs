//! Strips and tiles that are whole JPEG or JPEG 2000 pictures, as in scanned slides.

use std::error::Error;

use openreadout_codecs::{JpegColor, Raster};
use voxelmill_core::catch_panic;

use super::directory::ByteOrder;
use super::page::Coding;
use crate::tiff::predictor;

/// The decoders' memory for each byte of a chunk. They work in wider types.
pub const SCRATCH_RATIO: usize = 16;
/// The most that the markers and tables of a picture are taken to add to it.
pub const HEADER_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Picture {
    /// `tables` are those that the page's chunks share, or empty.
    Jpeg {
        tables: Vec<u8>,
        is_ycbcr: bool,
    },
    Jpeg2000,
}

impl Picture {
    /// Decodes a picture into rows, as an uncompressed chunk would hold them. Gives the number of
    /// bytes.
    pub fn decode(
        &self,
        coding: &Coding,
        stored: &[u8],
        into: &mut [u8],
    ) -> Result<usize, Box<dyn Error>> {
        if let (Self::Jpeg { tables, .. }, 2) = (self, coding.interleaved) {
            // The tables are a stream of their own, whose end and the picture's start are dropped.
            let start = tables.strip_suffix(&[0xFF, 0xD9]).unwrap_or(&[0xFF, 0xD8]);
            let stream = [start, stored.get(2..).unwrap_or_default()].concat();
            let (samples, width) =
                catch_panic(|| Ok(crate::picture::decode_samples(&stream, into.len())))
                    .map_err(|_| "it made the decoder fail")??;
            into[..samples.len()].copy_from_slice(&samples);
            return (width == coding.chunk_width)
                .then_some(samples.len())
                .ok_or_else(|| "it has another width".into());
        }
        let raster = catch_panic(|| Ok(self.raster(stored, into.len())))
            .map_err(|_| "it made the decoder fail")??;
        let element = coding.shape.dtype.size();
        let found = [raster.width, raster.channels, raster.bits_per_sample.div_ceil(8)];
        let rows = into.get_mut(..raster.data.len());
        let fits =
            found.map(|count| count as usize) == [coding.chunk_width, coding.interleaved, element];
        let rows = rows.filter(|_| fits).ok_or("it is a picture of another size or type")?;
        rows.copy_from_slice(&raster.data);
        if coding.order == ByteOrder::Big {
            predictor::swap_bytes(rows, element);
        }
        Ok(rows.len())
    }

    fn raster(&self, stored: &[u8], most: usize) -> openreadout_codecs::Result<Raster> {
        let Self::Jpeg { tables, is_ycbcr } = self else {
            // The library's limit counts two bytes for every sample.
            return openreadout_codecs::jpeg2000_decode_limited(stored, 2 * most);
        };
        let tables = Some(&tables[..]).filter(|tables| !tables.is_empty());
        // Some writers call a page RGB and leave it to the picture's markers to say otherwise.
        let markers = openreadout_codecs::jpeg_markers(stored, tables)?;
        let is_ycbcr = *is_ycbcr || markers.jfif || markers.adobe_transform == Some(1);
        let colour = if is_ycbcr { JpegColor::ToRgb } else { JpegColor::AsCoded };
        openreadout_codecs::jpeg_decode_tiff_limited(stored, tables, colour, most)
    }
}
