//! Fiji's regions of interest: one `.roi` file, or the ROI Manager's `.zip` of them.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use voxelmill_core::{Error, Result};
use voxelmill_io::janelia::has_extension;

/// A bounding box, in pixels of the view from the coverslip.
pub struct Roi {
    /// Safe in a file's name, and unlike the others.
    pub name: String,
    pub rows: Range<i64>,
    pub columns: Range<i64>,
}

/// Polygon, rectangle, oval, freehand and traced.
const AREAS: [u8; 5] = [0, 1, 2, 7, 8];

fn parse(name: &Path, mut bytes: impl Read) -> Result<Roi, String> {
    let mut header = [0; 16];
    let stem = name.file_stem().unwrap_or_default().to_string_lossy();
    if bytes.read_exact(&mut header).is_err() || !header.starts_with(b"Iout") {
        return Err(format!("{stem} is not a Fiji ROI. Save it from the ROI Manager."));
    } else if !AREAS.contains(&header[6]) {
        return Err(format!("{stem} is a line or a point. Draw an area, such as a rectangle."));
    }
    // As in ImageJ, a value far below zero is one that has outgrown 15 bits.
    let [top, left, bottom, right] = [8, 10, 12, 14].map(|at| {
        let signed = i64::from(i16::from_be_bytes([header[at], header[at + 1]]));
        if signed < -5000 { signed + 65536 } else { signed }
    });
    let safe = |letter: char| if letter.is_alphanumeric() || letter == '-' { letter } else { '_' };
    Ok(Roi {
        name: stem.chars().take(40).map(safe).collect(),
        rows: top..bottom,
        columns: left..right,
    })
}

fn parse_archive(file: File) -> Result<Vec<Roi>, String> {
    let damaged = |cause| format!("{cause}. Give a .roi file, or the ROI Manager's .zip.");
    let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
    let mut rois = Vec::<Roi>::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if has_extension(name.as_ref(), &["roi"]) && !name.starts_with("__MACOSX") {
            let mut roi = parse(name.as_ref(), entry)?;
            while rois.iter().any(|other| other.name.to_lowercase() == roi.name.to_lowercase()) {
                roi.name = format!("{}-{index}", roi.name);
            }
            rois.push(roi);
        }
    }
    if rois.is_empty() {
        Err("it holds no ROIs. Save them from the ROI Manager.".into())
    } else {
        Ok(rois)
    }
}

pub fn read(path: &Path) -> Result<Vec<Roi>> {
    let file = File::open(path).map_err(|cause| Error::read_io(path, cause))?;
    let is_one = has_extension(path, &["roi"]);
    let rois = if is_one { parse(path, file).map(|roi| vec![roi]) } else { parse_archive(file) };
    rois.map_err(|reason| Error::read(path, reason))
}
