//! PNG and JPEG files, which are decoded whole.

use std::error::Error;
use std::sync::Arc;

use voxelmill_core::{
    Axis, DType, HostBuffer, ImageInfo, Layout, Region, Result, View, ViewMut, catch_panic,
};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::array::{Array, OneArray};
use crate::codec::Codec;
use crate::dimensions::StorageOrder;
use crate::file::InputFile;
use crate::open::Container;
use crate::tiff::record;
use crate::{calibration, packed};

pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
pub const JPEG: &[u8] = b"\xFF\xD8\xFF";
const MAX_BYTES: usize = 2 << 30;

type Decoded<T> = Result<T, Box<dyn Error>>;

fn guarded<T>(file: &InputFile, work: impl FnOnce() -> Decoded<T>) -> Result<T> {
    let explain =
        |cause| file.damaged(format_args!("it is truncated or cannot be decoded ({cause})"));
    catch_panic(|| Ok(work().map_err(explain)))
        .unwrap_or_else(|_| Err(explain("it made the decoder fail".into())))
}

pub fn open_png(file: InputFile) -> Result<Box<dyn Container>> {
    let header =
        guarded(&file, || Ok(png::Decoder::new(file.reader(0)).read_info()?.info().clone()))?;
    let end = file.metadata(file.length.saturating_sub(4096), file.length.min(4096))?;
    if !end.windows(4).any(|name| name == b"IEND") {
        return Err(file.damaged("it is truncated"));
    } else if header.animation_control.is_some_and(|frames| frames.num_frames > 1) {
        return Err(file.unsupported("animated PNG"));
    }
    let bits = header.bit_depth as usize;
    let dtype = match bits {
        1 if header.palette.is_none() => DType::Bool,
        16 => DType::U16,
        _ => DType::U8,
    };
    let lengths = [header.color_type.samples(), header.height as usize, header.width as usize];
    let mut info = describe(&file, lengths, dtype, 8 * Codec::Deflate.greatest_ratio())?;
    let notes = &header.uncompressed_latin1_text;
    let own = notes.iter().find(|note| note.keyword == record::KEY).map(|note| &*note.text);
    if let Some(size) = header.pixel_dims.filter(|size| size.unit == png::Unit::Meter) {
        calibration::set_resolution(
            &mut info,
            [size.yppu, size.xppu].map(|count| Some(1e6 / f64::from(count))),
        );
    }
    record::apply_to_picture(&mut info, own);
    let row = lengths[0] * lengths[2];
    Ok(whole("PNG", file, info, cfg!(target_endian = "little"), move |file, into| {
        let mut reader = png::Decoder::new(file.reader(0)).read_info()?;
        if bits >= 8 {
            return Ok(reader.next_frame(into).map(drop)?);
        }
        let stride = (row * bits).div_ceil(8);
        let mut stored = vec![0; stride * lengths[1]];
        reader.next_frame(&mut stored)?;
        for (from, to) in stored.chunks(stride).zip(into.chunks_mut(row)) {
            packed::unpack(from, bits, to, 1, |value| value);
        }
        Ok(())
    }))
}

pub fn open_jpeg(file: InputFile) -> Result<Box<dyn Container>> {
    // A block of 64 pixels takes at least two bits.
    const GREATEST_RATIO: usize = 1024;
    let header = guarded(&file, || {
        let mut decoder = JpegDecoder::new_with_options(file.reader(0), jpeg_options());
        decoder.decode_headers()?;
        decoder.info().ok_or_else(|| "it has no header".into())
    })?;
    let samples = if header.components == 1 { 1 } else { 3 };
    let lengths = [samples, header.height.into(), header.width.into()];
    let mut info = describe(&file, lengths, DType::U8, GREATEST_RATIO)?;
    let start = file.metadata(0, 18)?;
    if let [_, _, _, 0xE0, _, _, b'J', b'F', b'I', b'F', 0, _, _, unit @ (1 | 2), a, b, c, d] =
        start[..]
    {
        let length = if unit == 1 { 25_400.0 } else { 1e4 };
        let sizes =
            [[c, d], [a, b]].map(|count| Some(length / f64::from(u16::from_be_bytes(count))));
        calibration::set_resolution(&mut info, sizes);
    }
    Ok(whole("JPEG", file, info, false, move |file, into| {
        let colours = if samples == 1 { ColorSpace::Luma } else { ColorSpace::RGB };
        let bytes = file.metadata(0, file.length)?;
        let options = jpeg_options().jpeg_set_out_colorspace(colours);
        Ok(JpegDecoder::new_with_options(ZCursor::new(&bytes), options).decode_into(into)?)
    }))
}

fn jpeg_options() -> DecoderOptions {
    let side = u16::MAX.into();
    DecoderOptions::default().set_max_width(side).set_max_height(side).set_strict_mode(true)
}

/// Decodes a JPEG stream whose samples are no colours, as in a TIFF of grey and alpha.
pub fn decode_samples(stream: &[u8], most: usize) -> Decoded<(Vec<u8>, usize)> {
    // The strict decoder knows only grey and colour.
    let options = jpeg_options().set_strict_mode(false);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(stream), options);
    decoder.decode_headers()?;
    let samples = decoder.input_colorspace().ok_or("it has no header")?;
    decoder.set_options(options.jpeg_set_out_colorspace(samples));
    let width = decoder.info().map_or(0, |header| header.width.into());
    if decoder.output_buffer_size().is_none_or(|bytes| bytes > most) {
        return Err("it is a picture of another size".into());
    }
    Ok((decoder.decode()?, width))
}

/// `lengths` are the samples, rows and columns.
fn describe(
    file: &InputFile,
    lengths: [usize; 3],
    dtype: DType,
    greatest_ratio: usize,
) -> Result<ImageInfo> {
    let info = ImageInfo::of_array(&Axis::ALL, &[1, lengths[0], 1, lengths[1], lengths[2]], dtype);
    let info = info
        .ok()
        .filter(|info| (1..=file.length.saturating_mul(greatest_ratio)).contains(&info.bytes()));
    match info {
        None => {
            Err(file
                .damaged(format_args!("it is truncated, or cannot hold a shape of {lengths:?}")))
        }
        Some(info) if info.bytes() > MAX_BYTES => Err(file.unsupported("pictures of over 2 GiB")),
        Some(info) => Ok(info),
    }
}

fn whole(
    format: &'static str,
    file: InputFile,
    info: ImageInfo,
    swapped: bool,
    decode: impl Fn(&InputFile, &mut [u8]) -> Decoded<()> + Send + Sync + 'static,
) -> Box<dyn Container> {
    let order = StorageOrder::new(if info.shape[1] > 1 {
        &[Axis::Y, Axis::X, Axis::C]
    } else {
        &[Axis::C, Axis::Y, Axis::X]
    });
    let (shape, bytes, element) = (order.shape(info.shape), info.bytes(), info.dtype.size());
    let scratch_bytes = 3 * bytes + file.length + (256 << 10);
    let layout = Layout { chunk: shape, scratch_bytes, byte_cost: 4.0, ..Layout::RAW_FILE };
    let (files, file) = (vec![file.path.clone()], Arc::new(file));
    let read = move |region: &Region, mut into: ViewMut<'_>| {
        let mut pixels = HostBuffer::zeroed(bytes)?;
        guarded(&file, || decode(&file, &mut pixels))?;
        into.copy_from(View::dense(&pixels, shape, element).swapped(swapped).window(region));
        Ok(())
    };
    let array = Array::new(info, layout, files, read).stored_in(order);
    Box::new(OneArray { format, array, axes_guessed: false })
}
