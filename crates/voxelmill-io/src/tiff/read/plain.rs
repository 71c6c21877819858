//! TIFF files that follow no microscopy convention: runs of pages of one shape, or tifffile's
//! arrays.

use std::collections::HashMap;
use std::path::PathBuf;

use voxelmill_core::{Axes, Axis, Correction, ImageInfo, Notice, NoticeKind, Result};

use super::metamorph;
use super::page::TiffFile;
use super::scanimage::{Header, Recording};
use super::shaped::Array;
use super::stack::{Arrangement, Planes, Stack};
use crate::calibration;
use crate::open::{Container, StoredScene};

const SCANIMAGE: Correction =
    Correction { key: "scanimage axes", reason: "the axes and channels of ScanImage files" };

struct Series {
    pages: Vec<usize>,
    array: Option<Array>,
}

pub struct PlainTiff {
    tiff: TiffFile,
    series: Vec<Series>,
}

impl PlainTiff {
    pub fn new(tiff: TiffFile) -> Result<Self> {
        let all = 0..tiff.pages.len();
        let mut pages: Vec<_> =
            all.clone().filter(|&page| !tiff.pages[page].is_auxiliary).collect();
        if pages.is_empty() {
            pages.extend(all);
        }
        let series = match arrays(&tiff, &pages)? {
            Some(series) => series,
            None => like_pages(&tiff, &pages)?,
        };
        Ok(Self { tiff, series })
    }

    fn scanimage_scene(&self, recording: Recording, level: usize) -> Result<StoredScene> {
        let planes = Planes::of_pages(&self.tiff, recording.pages.iter().copied())?;
        let mut stack = Stack::new(planes, &Arrangement::of_planes(recording.axes))?;
        let [height, width] = self.resolution(recording.pages[0], &mut stack.info)?;
        stack.info.spacing = [recording.time_step, None, recording.depth_step, height, width];
        calibration::drop_implausible(&mut stack.info);
        let mut scene = stack.into_scene(level, false)?;
        scene.corrections.push(SCANIMAGE);
        scene.needs_axes =
            recording.doubt.map(|doubt| format!("it is a ScanImage file, and {doubt}"));
        if recording.spare_pages > 0 {
            let message = format!(
                "{} ends within a time point, so its last {} planes are left out.",
                self.tiff.file.path.display(),
                recording.spare_pages
            );
            scene.notices.push(Notice::new(NoticeKind::Adjusted, message));
        }
        Ok(scene)
    }

    fn resolution(&self, page: usize, info: &mut ImageInfo) -> Result<[Option<f64>; 2]> {
        // Millimetres and micrometres are extensions by tifffile, so no writer sets them by
        // default.
        let (unit, is_deliberate) = match self.tiff.resolution_unit(page)? {
            None | Some(2) => ("inch", false),
            Some(3) => ("cm", false),
            Some(4) => ("mm", true),
            Some(5) => ("um", true),
            Some(_) => return Ok([None; 2]),
        };
        Ok(self.tiff.pixel_size(page)?.map(|size| {
            let size = calibration::convert(Axis::X, size?, unit)?;
            if is_deliberate { Some(size) } else { calibration::believe(info, Axis::X, size) }
        }))
    }
}

/// The arrays that tifffile described, if they account for every page.
fn arrays(tiff: &TiffFile, mut pages: &[usize]) -> Result<Option<Vec<Series>>> {
    let mut series = Vec::new();
    let mut bytes_seen = 0;
    while let Some(&first) = pages.first() {
        let coding = &tiff.plane(first)?.coding;
        let descriptions = tiff.descriptions(first)?;
        // Bounds the work where many pages share one long description.
        bytes_seen += descriptions.iter().map(String::len).sum::<usize>();
        if bytes_seen > 2 * tiff.file.length {
            return Ok(None);
        }
        let Some(array) = descriptions.iter().find_map(|text| Array::parse(text, coding)) else {
            return Ok(None);
        };
        let count = if array.has_one_directory { 1 } else { array.planes };
        let Some(own) = pages.split_off(..count) else {
            return Err(tiff
                .file
                .damaged(format_args!("it describes {count} planes and has {}", pages.len())));
        };
        series.push(Series { pages: own.to_vec(), array: Some(array) });
    }
    // Frames that were appended one at a time are a stack, not a scene each.
    let is_frame = |series: &Series| {
        series.array.as_ref().is_some_and(|array| array.planes == 1 && array.is_bare_picture())
    };
    Ok((series.len() == 1 || !series.iter().all(is_frame)).then_some(series))
}

fn like_pages(tiff: &TiffFile, pages: &[usize]) -> Result<Vec<Series>> {
    let mut series = Vec::new();
    let mut by_shape = HashMap::new();
    for &page in pages {
        let index = *by_shape.entry(tiff.plane(page)?.coding.shape).or_insert_with(|| {
            series.push(Series { pages: Vec::new(), array: None });
            series.len() - 1
        });
        series[index].pages.push(page);
    }
    Ok(series)
}

impl Container for PlainTiff {
    fn format(&self) -> &'static str {
        "TIFF"
    }

    fn scene_names(&self) -> Vec<String> {
        let name = |(index, series): (usize, &Series)| {
            let given = series.array.as_ref().and_then(|array| array.name.clone());
            given.unwrap_or_else(|| format!("Image:{index}"))
        };
        self.series.iter().enumerate().map(name).collect()
    }

    fn documents(&self) -> Vec<PathBuf> {
        vec![self.tiff.file.path.clone()]
    }

    fn open_scene(&self, index: usize, level: usize) -> Result<StoredScene> {
        let Series { pages, array } = &self.series[index];
        if array.is_none()
            && pages[0] == 0
            && let Some(recording) =
                Header::find(&self.tiff)?.and_then(|header| header.recording(pages))
        {
            return self.scanimage_scene(recording, level);
        }
        let first = self.tiff.plane(pages[0])?;
        let planes = match array {
            Some(array) if array.has_one_directory => Planes::following(first, array.planes)?,
            _ => Planes::of_pages(&self.tiff, pages.iter().copied())?,
        };
        let (arrangement, axes_guessed) = match array {
            Some(array) => array.arrangement().ok_or_else(|| {
                self.tiff.file.unsupported("arrays with more dimensions than t, c, z, y and x")
            })?,
            None => (Arrangement::of_planes(vec![(Axis::Z, pages.len())]), pages.len() > 1),
        };
        let mut stack = Stack::new(planes, &arrangement)?;
        let sizes = self.resolution(pages[0], &mut stack.info)?;
        for (axis, spacing) in arrangement.within_page[1..].iter().zip(sizes) {
            if axis.is_spatial() {
                stack.info.spacing[axis.index()] = spacing;
            }
        }
        for axis in [Axis::Y, Axis::X] {
            if array.as_ref().is_some_and(|array| array.lacks(axis)) {
                stack.info = stack.info.without_axis(axis);
            }
        }
        let is_metamorph =
            array.is_none() && pages[0] == 0 && metamorph::describe(&self.tiff, &mut stack.info)?;
        calibration::drop_implausible(&mut stack.info);
        let mut scene = stack.into_scene(level, axes_guessed)?;
        scene.corrections.extend(is_metamorph.then_some(metamorph::SPACING));
        if array.is_none() && axes_guessed {
            // Only `z` is a guess. The colour samples are certainly channels.
            scene.guessed = Axes::default().with(Axis::Z);
        }
        Ok(scene)
    }
}
