//! DeltaVision and other Priism files: an MRC header of their own kind, and then raw planes.

use std::sync::Arc;

use voxelmill_core::{Axis, DType, ImageInfo, Light, Result};

use crate::array::{Array, OneArray};
use crate::calibration;
use crate::dimensions::StorageOrder;
use crate::file::InputFile;
use crate::open::Container;

const HEADER_BYTES: usize = 1024;

pub fn has_signature(start: &[u8]) -> bool {
    matches!(start.get(96..98), Some([0xA0, 0xC0] | [0xC0, 0xA0]))
}

struct Words {
    bytes: Vec<u8>,
    is_big: bool,
}

impl Words {
    fn unsigned(&self, at: usize, size: usize) -> usize {
        let place = |nth| if self.is_big { nth } else { size - 1 - nth };
        (0..size).fold(0, |sum, nth| sum << 8 | usize::from(self.bytes[at + place(nth)]))
    }

    fn real(&self, at: usize) -> f64 {
        // The shortest decimal of a float32 is what was typed.
        f32::from_bits(self.unsigned(at, 4) as u32).to_string().parse().unwrap_or(0.0)
    }
}

pub fn open(file: InputFile) -> Result<Box<dyn Container>> {
    let bytes = file.metadata(0, HEADER_BYTES)?;
    let header = Words { is_big: bytes[96] == 0xC0, bytes };
    let [width, height, planes, mode, extension] =
        [0, 4, 8, 12, 92].map(|at| header.unsigned(at, 4));
    let dtype = match mode {
        0 => DType::U8,
        1 | 5 => DType::I16,
        2 => DType::F32,
        6 => DType::U16,
        7 => DType::I32,
        _ => return Err(file.unsupported(format_args!("DeltaVision pixels of mode {mode}"))),
    };
    let [frames, channels] = [180, 196].map(|at| header.unsigned(at, 2).max(1));
    let shape = [frames, channels, planes / (frames * channels), height, width];
    let mut info = (ImageInfo::of_array(&Axis::ALL, &shape, dtype).ok())
        .filter(|info| info.bytes() > 0 && planes.is_multiple_of(frames * channels))
        .ok_or_else(|| {
            file.damaged(format_args!("it claims {planes} planes and a shape of {shape:?}"))
        })?;
    let (order, frame_stride) = match header.unsigned(182, 2) {
        0 => ([Axis::C, Axis::T, Axis::Z], shape[2]),
        1 => ([Axis::T, Axis::Z, Axis::C], shape[2] * channels),
        2 => ([Axis::T, Axis::C, Axis::Z], shape[2] * channels),
        other => return Err(file.damaged(format_args!("it claims the order of planes {other}"))),
    };
    let position = HEADER_BYTES + extension;
    file.require(position, info.bytes(), "its pixels")?;
    for (axis, size, origin) in [(2, 48, 208), (3, 44, 216), (4, 40, 212)] {
        (info.spacing[axis], info.origin[axis]) = (Some(header.real(size)), header.real(origin));
    }
    let mut light = vec![Light::default(); channels];
    for (c, light) in light.iter_mut().enumerate().take(5) {
        light.emission = Some(header.unsigned(198 + 2 * c, 2) as f64);
    }
    calibration::set_light(&mut info, light);
    // Each plane has some integers, and then a sensor's reading, the time and the stage's x, y and z.
    let [integers, reals] = [128, 130].map(|at| header.unsigned(at, 2));
    let record = 4 * (integers + reals);
    if reals >= 5 && extension >= planes * record {
        let of_plane = |plane: usize| {
            let bytes = file.metadata(HEADER_BYTES + plane * record + 4 * integers, 20)?;
            Ok(Words { bytes, is_big: header.is_big })
        };
        let times = (0..frames).map(|t| Ok(of_plane(t * frame_stride)?.real(4)));
        info.spacing[0] = calibration::even_step(&times.collect::<Result<Vec<_>>>()?, frames);
        let first: Words = of_plane(0)?;
        info.origin[2..].copy_from_slice(&[16, 12, 8].map(|at| first.real(at)));
    }
    calibration::drop_implausible(&mut info);
    let order = StorageOrder::new(&[&order[..], &[Axis::Y, Axis::X]].concat());
    let swapped = header.is_big != cfg!(target_endian = "big");
    let array = Array::raw(Arc::new(file), position, info, order, swapped)?;
    Ok(Box::new(OneArray { format: "DeltaVision", array, axes_guessed: false }))
}
