//! NumPy's `.npy` files.

use std::sync::Arc;

use voxelmill_core::{DType, Result};

use crate::array::{Array, OneArray};
use crate::dimensions::{Dimensions, StorageOrder, parse_typestr};
use crate::file::InputFile;
use crate::open::Container;

pub const SIGNATURE: &[u8] = b"\x93NUMPY";

pub fn open(file: InputFile) -> Result<Box<dyn Container>> {
    let start = file.metadata(0, 12)?;
    let (header_start, length) = match start[6] {
        1 => (10, u16::from_le_bytes([start[8], start[9]]).into()),
        2 | 3 => (12, u32::from_le_bytes([start[8], start[9], start[10], start[11]]) as usize),
        version => return Err(file.unsupported(format_args!("version {version} of NPY"))),
    };
    let header = String::from_utf8_lossy(&file.metadata(header_start, length)?).replace('"', "'");
    let invalid = || file.damaged("its header is invalid");
    let (dtype, swapped) = element(value(&header, "descr").ok_or_else(invalid)?)
        .ok_or_else(|| file.unsupported("arrays of anything but real numbers"))?;
    let lengths = value(&header, "shape").and_then(tuple).ok_or_else(invalid)?;
    let Dimensions { mut axes, guessed, info } = Dimensions::new(&file.path, &lengths, &[], dtype)?;
    match value(&header, "fortran_order") {
        Some(rest) if rest.starts_with("True") => axes.reverse(),
        Some(rest) if rest.starts_with("False") => {}
        _ => return Err(invalid()),
    }
    let order = StorageOrder::new(&axes);
    let position = header_start + length;
    file.require(position, info.bytes(), "its pixels")?;
    // A damaged shape or type would give a smaller, scrambled image. Another array may follow.
    let end = position + info.bytes();
    if end < file.length && file.metadata(end, SIGNATURE.len().min(file.length - end))? != SIGNATURE
    {
        return Err(file.damaged("it is longer than its header says"));
    }
    let array = Array::raw(Arc::new(file), position, info, order, swapped)?;
    Ok(Box::new(OneArray { format: "NPY", array, axes_guessed: guessed }))
}

/// The header from the value of `key` on.
fn value<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = header.split_once(&format!("'{key}'"))?;
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}

fn element(text: &str) -> Option<(DType, bool)> {
    parse_typestr(text.strip_prefix('\'')?.split_once('\'')?.0)
}

fn tuple(text: &str) -> Option<Vec<usize>> {
    let (items, _) = text.strip_prefix('(')?.split_once(')')?;
    // Python 2 ended long integers with `L`.
    let number = |item: &str| item.trim().trim_end_matches('L').parse().ok();
    items.trim().split_terminator(',').map(number).collect()
}
