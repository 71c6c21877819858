//! PNG previews. A PNG is written from top to bottom, so pixels are collected in a scratch file
//! first.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use png::{BitDepth, ColorType, EncodingError};
use serde_json::Value;
use voxelmill_core::{Axis, DType, Error, ImageInfo, Layout, Region, Result, Sink, voxels};

use crate::publish::pending::{self, PendingFile, Size};
use crate::tiff::record;
use crate::{Compression, SOFTWARE, raw};

/// A picture's shape and metadata, checked before anything is computed.
pub struct PngPlan {
    info: ImageInfo,
    /// The axes that run down and across.
    sides: [Axis; 2],
    record: String,
}

impl PngPlan {
    pub fn new(
        path: &Path,
        info: &ImageInfo,
        compression: Option<Compression>,
        provenance: Option<&Value>,
    ) -> Result<Self> {
        let refuse = |why: &str| {
            Err(Error::input(format!("Cannot save this image as {}: {why}", path.display())))
        };
        if compression.is_some_and(|compression| compression != Compression::Deflate) {
            return refuse("PNG always has deflate. Leave out the compression.");
        }
        if !matches!(info.dtype, DType::Bool | DType::U8 | DType::U16) {
            return refuse(&format!(
                "PNG holds bool, uint8 and uint16, and this is {}. Make a picture of it with render, or scale it and use astype.",
                info.dtype
            ));
        }
        let channels = info.shape[Axis::C.index()];
        if !matches!(channels, 1 | 3) {
            return refuse(&format!(
                "PNG holds one channel, or three as red, green and blue, and this has {channels}. Make a picture of them with render, or choose one with isel(c=0) or voxelmill slice --c 0."
            ));
        }
        let mut sides: Vec<_> = info.axes.without(Axis::C).iter().collect();
        while sides.len() > 2 {
            let Some(flat) = sides.iter().position(|axis| info.shape[axis.index()] == 1) else {
                let advice = if sides.contains(&Axis::T) {
                    "Render it as a movie whose name ends in .gif or .mp4, or give render one timepoint with timepoint= or --timepoint"
                } else {
                    "Make a picture of it with render, which shows the maximum, or the plane that plane= or --plane names"
                };
                return refuse(&format!(
                    "PNG holds one plane, and this has the axes \"{}\", of shape {:?}. {advice}.",
                    info.axes,
                    info.axes.pick(&info.shape)
                ));
            };
            sides.remove(flat);
        }
        let sides = match sides[..] {
            [down, across] => [down, across],
            [Axis::T | Axis::Z] => [sides[0], Axis::X],
            _ => [Axis::Y, Axis::X],
        };
        if sides.iter().any(|axis| info.shape[axis.index()] > 1 << 24) {
            return refuse(
                "a preview has at most 16 million pixels on a side. Take a slice with a step.",
            );
        }
        Ok(Self { info: info.clone(), sides, record: record::encode(info, provenance) })
    }

    pub fn into_sink(self, file: PendingFile) -> Result<Arc<dyn Sink>> {
        let scratch = file.scratch()?;
        Ok(Arc::new(PngSink { plan: self, file, scratch, voxels_written: AtomicUsize::new(0) }))
    }

    /// The position of row `row` of channel `channel` in the scratch file.
    fn position_of(&self, channel: usize, row: usize) -> usize {
        let mut at = [0, channel, 0, 0, 0];
        at[self.sides[0].index()] = row;
        raw::index_of(at, self.info.shape) * self.info.dtype.size()
    }
}

struct PngSink {
    plan: PngPlan,
    file: PendingFile,
    /// The pixels in C order.
    scratch: std::fs::File,
    voxels_written: AtomicUsize,
}

impl PngSink {
    fn encode(&self) -> Result<(), EncodingError> {
        let PngPlan { info, sides, record } = &self.plan;
        let [height, width] = sides.map(|axis| info.shape[axis.index()]);
        let channels = info.shape[Axis::C.index()];
        let element = info.dtype.size();
        let mut output = BufWriter::new(&self.file);
        let mut encoder = png::Encoder::new(&mut output, width as u32, height as u32);
        encoder.set_color(if channels == 3 { ColorType::Rgb } else { ColorType::Grayscale });
        encoder.set_depth(if element == 2 { BitDepth::Sixteen } else { BitDepth::Eight });
        encoder.set_compression(png::Compression::Fast);
        let per_metre = |axis: Axis| {
            let count = (1e6 / info.spacing[axis.index()].filter(|_| axis.is_spatial())?).round();
            (1.0..f64::from(i32::MAX)).contains(&count).then_some(count as u32)
        };
        let unit = png::Unit::Meter;
        let size = per_metre(sides[0]).zip(per_metre(sides[1]));
        encoder.set_pixel_dims(size.map(|(yppu, xppu)| png::PixelDimensions { xppu, yppu, unit }));
        encoder.add_text_chunk("Software".into(), SOFTWARE.into())?;
        encoder.add_text_chunk(record::KEY.into(), record.clone())?;
        let mut writer = encoder.write_header()?;
        let mut rows = writer.stream_writer_with_size(64 << 10)?;
        let mut stored = vec![0; width * element];
        let mut line = vec![0; width * element * channels];
        for row in 0..height {
            for channel in 0..channels {
                let position = self.plan.position_of(channel, row);
                voxelmill_core::read_exact_at(&self.scratch, &mut stored, position as u64)?;
                let samples = line.chunks_exact_mut(element).skip(channel).step_by(channels);
                for (sample, value) in samples.zip(stored.chunks_exact(element)) {
                    match *value {
                        [a, b] => sample.copy_from_slice(&u16::from_ne_bytes([a, b]).to_be_bytes()),
                        [1] if info.dtype == DType::Bool => sample[0] = u8::MAX,
                        _ => sample[0] = value[0],
                    }
                }
            }
            rows.write_all(&line)?;
        }
        rows.finish()?;
        writer.finish()?;
        Ok(output.flush()?)
    }
}

impl Sink for PngSink {
    fn layout(&self) -> Layout {
        Layout::RAW_FILE
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        let info = &self.plan.info;
        raw::write(&self.scratch, info.shape, info.dtype.size(), region, pixels)
            .map_err(|cause| self.file.failed(cause))?;
        self.voxels_written.fetch_add(region.voxels(), Ordering::Relaxed);
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        if self.voxels_written.load(Ordering::Relaxed) < voxels(&self.plan.info.shape) {
            return Err(Error::internal("an output was finished with pixels missing"));
        }
        self.encode().map_err(|failure| match failure {
            EncodingError::IoError(cause) => self.file.failed(cause),
            other => self.file.failed(io::Error::other(other)),
        })?;
        self.file.publish()
    }
}

/// Encodes rows of `width` RGB pixels as a PNG in memory.
pub fn encode_png(width: usize, pixels: &[[u8; 3]]) -> Result<Vec<u8>> {
    let height = pixels.len().checked_div(width).unwrap_or(0);
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_color(ColorType::Rgb);
    let mut writer = encoder.write_header().map_err(Error::internal)?;
    writer.write_image_data(pixels.as_flattened()).map_err(Error::internal)?;
    writer.finish().map_err(Error::internal)?;
    Ok(bytes)
}

/// Writes `pixels`, row after row, as an 8-bit grey PNG.
pub fn write_grey_png(
    path: &Path,
    width: usize,
    height: usize,
    pixels: &[u8],
    overwrite: bool,
) -> Result<()> {
    if pixels.is_empty() || width.checked_mul(height) != Some(pixels.len()) {
        return Err(Error::input(format!(
            "Cannot save {} bytes as {}, a PNG of {width} by {height} pixels. Give one byte per pixel, and at least one pixel.",
            pixels.len(),
            path.display()
        )));
    }
    let info = ImageInfo::of_array(&[Axis::Y, Axis::X], &[height, width], DType::U8)?;
    let plan = PngPlan::new(path, &info, None, None)?;
    pending::check_destination(path, overwrite, Size::exactly(pixels.len()))?;
    let sink = plan.into_sink(PendingFile::create(path, overwrite)?)?;
    sink.write(&Region::whole(info.shape), pixels)?;
    sink.finish()
}
