//! NRRD, in which atlases are shared: a text header, and then raw or gzipped pixels.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use flate2::bufread::MultiGzDecoder;
use voxelmill_core::{Axis, DType, Error, ImageInfo, Result, Source, scratch_folder};

use crate::array::{Array, OneArray};
use crate::calibration;
use crate::codec::Codec;
use crate::dimensions::{Dimensions, StorageOrder};
use crate::file::InputFile;
use crate::open::Container;
use crate::raw::RawArray;

pub const SIGNATURE: &[u8] = b"NRRD000";
const MAX_HEADER_BYTES: usize = 1 << 20;

/// By key, in lower case and without spaces. Lists run from the fastest dimension to the slowest.
struct Header(HashMap<String, String>);

impl Header {
    fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    fn words(&self, key: &str) -> Vec<&str> {
        self.get(key).split_whitespace().map(|word| word.trim_matches('"')).collect()
    }

    /// A list such as `none (1,0) (0,1)`, where `none` gives an empty vector.
    fn vectors(&self, key: &str) -> Vec<Vec<f64>> {
        let text = self.get(key).replace("none", "()");
        let vector = |text: &str| {
            text.split(',').filter_map(|n| n.trim_matches(['(', ' ']).parse().ok()).collect()
        };
        text.split_terminator(')').map(vector).collect()
    }

    fn dtype(&self) -> Option<DType> {
        let name = self.get("type").replace("unsigned ", "u").replace("signed ", "");
        Some(match name.trim_end_matches("_t").trim_end_matches(" int") {
            "uchar" => DType::U8,
            "char" => DType::I8,
            "ushort" => DType::U16,
            "short" => DType::I16,
            "uint" => DType::U32,
            "int" => DType::I32,
            "ulong long" | "ulonglong" => DType::U64,
            "long long" | "longlong" => DType::I64,
            "float" => DType::F32,
            "double" => DType::F64,
            other => other.parse().ok()?,
        })
    }

    /// The axis of each dimension, fastest first.
    fn labels(&self, rank: usize) -> Vec<Option<Axis>> {
        let (kinds, directions) = (self.words("kinds"), self.vectors("spacedirections"));
        let mut in_space = [Axis::X, Axis::Y, Axis::Z].into_iter();
        let label = |at: usize| match kinds.get(at).copied() {
            Some("time") => Some(Axis::T),
            None | Some("domain" | "space") if !directions.get(at).is_some_and(Vec::is_empty) => {
                in_space.next()
            }
            _ => Some(Axis::C),
        };
        (0..rank).map(label).collect()
    }

    fn calibrate(&self, info: &mut ImageInfo, fastest_first: &[Axis]) {
        let (directions, spacings) = (self.vectors("spacedirections"), self.words("spacings"));
        let origin = self.vectors("spaceorigin").concat();
        for (at, &axis) in fastest_first.iter().enumerate().filter(|(_, axis)| **axis != Axis::C) {
            let in_space = 4_usize.saturating_sub(axis.index());
            let direction = directions.get(at).filter(|vector| !vector.is_empty());
            let (size, unit) = match direction {
                Some(vector) => {
                    let length = vector.iter().map(|part| part * part).sum::<f64>().sqrt();
                    (Some(length), self.words("spaceunits").get(in_space).copied())
                }
                None => (
                    spacings.get(at).and_then(|n| n.parse().ok()),
                    self.words("units").get(at).copied(),
                ),
            };
            let convert = |value: f64| calibration::convert(axis, value, unit?);
            info.spacing[axis.index()] = size.and_then(|size: f64| convert(size.abs()));
            info.origin[axis.index()] =
                origin.get(in_space).and_then(|&at| convert(at)).unwrap_or(0.0);
            // No unit can be assumed: scanners leave the millimetre unsaid, and atlases the micrometre.
            if let Some(size) =
                size.filter(|&size| unit.is_none() && size.is_finite() && (size - 1.0).abs() > 1e-9)
            {
                info.doubted = Some((axis, size));
            }
        }
        calibration::drop_implausible(info);
    }
}

pub fn open(file: InputFile) -> Result<Box<dyn Container>> {
    let start = file.metadata(0, file.length.min(MAX_HEADER_BYTES))?;
    let mut fields = HashMap::new();
    let mut position = 0;
    for line in start.split_inclusive(|&byte| byte == b'\n') {
        position += line.len();
        let line = String::from_utf8_lossy(line);
        match line.trim().split_once(": ") {
            _ if line.trim().is_empty() => break,
            Some((key, value)) => {
                fields.insert(key.to_lowercase().replace(' ', ""), value.trim().to_owned());
            }
            None => {}
        }
    }
    let header = Header(fields);
    let dtype = header
        .dtype()
        .ok_or_else(|| file.unsupported(format_args!("NRRD of type {:?}", header.get("type"))))?;
    let lengths: Result<Vec<usize>, _> =
        header.words("sizes").into_iter().rev().map(str::parse).collect();
    let lengths = lengths.map_err(|_| file.damaged("its sizes are invalid"))?;
    let mut labels = header.labels(lengths.len());
    labels.reverse();
    let Dimensions { mut axes, guessed, mut info } =
        Dimensions::new(&file.path, &lengths, &labels, dtype)?;
    let order = StorageOrder::new(&axes);
    axes.reverse();
    header.calibrate(&mut info, &axes);
    let own = file.path.clone();
    let (data, position) = match header.get("datafile") {
        "" => (file, position),
        name if name.contains('%') || name.starts_with("LIST") => {
            return Err(file.unsupported("NRRD in several files"));
        }
        name => (InputFile::open(&own.with_file_name(name))?, 0),
    };
    if ["lineskip", "byteskip"].iter().any(|key| !["", "0"].contains(&header.get(key))) {
        return Err(data.unsupported("NRRD that skips lines or bytes"));
    }
    let swapped = (header.get("endian") == "big") != cfg!(target_endian = "big");
    let mut array = match header.get("encoding") {
        "raw" => Array::raw(Arc::new(data), position, info, order, swapped)?,
        "gzip" | "gz" => gzipped(data, position, info, order, swapped)?,
        other => return Err(data.unsupported(format_args!("NRRD with the encoding {other:?}"))),
    };
    array.files.push(own);
    array.files.dedup();
    Ok(Box::new(OneArray { format: "NRRD", array, axes_guessed: guessed }))
}

/// One stream holds all pixels, so the first read expands it into a scratch file.
fn gzipped(
    file: InputFile,
    position: usize,
    info: ImageInfo,
    order: StorageOrder,
    swapped: bool,
) -> Result<Array> {
    let bytes = info.bytes();
    if bytes / Codec::Deflate.greatest_ratio() > file.length - position {
        return Err(file.damaged(format_args!("it is truncated, or cannot hold its {bytes} bytes")));
    }
    let (files, described) = (vec![file.path.clone()], info.clone());
    let expand = move || {
        let folder = scratch_folder();
        let mut scratch =
            tempfile::tempfile_in(&folder).map_err(|cause| Error::write_io(&folder, cause))?;
        let mut stream = MultiGzDecoder::new(file.reader(position)).take(bytes as u64 + 1);
        let mut writer = io::BufWriter::with_capacity(1 << 20, &mut scratch);
        let copied =
            io::copy(&mut stream, &mut writer).and_then(|made| writer.flush().map(|()| made));
        drop(writer);
        match copied {
            Ok(made) if made >= bytes as u64 => {}
            Err(cause) if cause.kind() == io::ErrorKind::StorageFull => {
                return Err(Error::write_io(&folder, cause));
            }
            _ => return Err(file.damaged("its pixels are truncated or cannot be decoded")),
        }
        Array::raw(
            Arc::new(InputFile::scratch(scratch, folder)),
            0,
            described.clone(),
            order,
            swapped,
        )
    };
    let expanded = Mutex::new(None::<Array>);
    Ok(Array::new(info, RawArray::LAYOUT, files, move |region, into| {
        let mut held = voxelmill_core::host::lock(&expanded);
        let array = held.take().map_or_else(&expand, Ok)?;
        *held = Some(array.clone());
        drop(held);
        array.read(region, into)
    }))
}
