//! Previews.

use std::path::Path;

use voxelmill_core::{Error, Result};

use crate::SOFTWARE;
use crate::pending::{self, PendingFile};

/// Writes `pixels`, row after row, as an 8-bit grey PNG.
pub fn write_grey_png(
    path: &Path,
    width: usize,
    height: usize,
    pixels: &[u8],
    overwrite: bool,
) -> Result<()> {
    let sides = 1..=i32::MAX as usize;
    if !sides.contains(&width) || !sides.contains(&height) || width * height != pixels.len() {
        return Err(Error::input(format!(
            "Cannot save {} bytes as {}, a PNG of {width} by {height} pixels. Give one byte per pixel, and at least one pixel.",
            pixels.len(),
            path.display()
        )));
    }
    let encoded = encode(width as u32, height as u32, pixels).map_err(Error::internal)?;
    pending::check_destination(path, overwrite, encoded.len())?;
    let file = PendingFile::create(path, overwrite)?;
    file.write_at(0, &encoded)?;
    file.publish()
}

fn encode(width: u32, height: u32, pixels: &[u8]) -> Result<Vec<u8>, png::EncodingError> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Grayscale);
    encoder.set_depth(png::BitDepth::Eight);
    encoder.add_text_chunk("Software".into(), SOFTWARE.into())?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()?;
    Ok(bytes)
}
