//! ImageJ's hyperstacks: `key=value` lines in the first description.

use std::path::PathBuf;

use voxelmill_core::{Axis, Color, Correction, DType, Error, ImageInfo, Light, Result};

use super::page::{Chunks, TiffFile};
use super::stack::{Arrangement, Planes, Stack};
use super::values::Calibrated;
use crate::calibration;
use crate::open::{Container, StoredScene, stopped_early};
use crate::tiff::{record, tag};

const SPACING: Correction =
    Correction { key: "imagej spacing", reason: "the spacing that is read from ImageJ files" };
const PLANE_ORDER: Correction =
    Correction { key: "scifio order", reason: "the order of planes in files that SCIFIO wrote" };
const VALUES: Correction = Correction {
    key: "imagej values",
    reason: "the values of ImageJ files that are signed or calibrated",
};

pub fn is_imagej(description: &str) -> bool {
    description.starts_with("ImageJ=") || description.starts_with("SCIFIO=")
}

pub struct ImageJTiff {
    pub tiff: TiffFile,
    pub description: String,
}

impl ImageJTiff {
    fn value(&self, key: &str) -> Option<&str> {
        self.description.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.value(key)?.trim().parse().ok()
    }

    fn count(&self, key: &str) -> Result<usize> {
        let Some(text) = self.value(key) else { return Ok(1) };
        let count = text.trim().parse().ok().filter(|&count| count > 0);
        count.ok_or_else(|| self.tiff.file.damaged(format_args!("it states {key}={text:.40}")))
    }

    /// How many planes the file has room for. ImageJ puts all directories but one after them.
    fn stored_planes(&self) -> Result<usize> {
        let first = self.tiff.plane(0)?;
        Ok(match first.chunks {
            Chunks::Contiguous(start) if self.tiff.pages.len() == 1 => {
                (self.tiff.file.length - start) / first.coding.page_bytes()
            }
            _ => self.tiff.pages.len(),
        })
    }

    /// The axes across pages, outermost first, and whether they are a guess.
    fn axes(&self) -> Result<(Vec<(Axis, usize)>, bool)> {
        let pages = self.tiff.pages.len();
        let frames = self.count("frames")?;
        let slices = self.count("slices")?;
        let images = self.count("images")?;
        let mut channels = self.count("channels")?;
        let per_frame = slices.saturating_mul(channels);
        if self.tiff.file.hints.is_incomplete && self.value("order").is_none() && !self.is_scifio()
        {
            let whole = self.stored_planes()? / per_frame;
            if (1..frames).contains(&whole) {
                let lengths = [(Axis::T, whole), (Axis::Z, slices), (Axis::C, channels)];
                return Ok((lengths.into(), false));
            }
        }
        let stored = if pages > 1 { pages } else { images };
        // Some writers count a page's colour samples as channels.
        let samples = self.tiff.plane(0)?.coding.shape.samples;
        if channels == samples && stored == frames.saturating_mul(slices) {
            channels = 1;
        }
        let described = frames.saturating_mul(slices).saturating_mul(channels);
        if pages > 1 && pages < described.max(if samples == 1 { images } else { 0 }) {
            let how = format_args!("it describes {} planes and has {pages}", described.max(images));
            return Err(self.tiff.file.damaged(how));
        }
        if described < stored {
            return Ok((vec![(Axis::Z, stored)], true));
        }
        if let Some(axes) = self.scifio_order([frames, channels, slices]) {
            return Ok((axes, false));
        }
        let order = self.value("order").map(str::trim).filter(|&order| order != "default");
        let innermost_first = voxelmill_core::Axes::parse_order(order.unwrap_or("czt"))
            .ok()
            .filter(|axes| axes.len() == 3 && axes.iter().all(|&axis| axis < Axis::Y))
            .ok_or_else(|| {
                self.tiff.file.damaged("the order of its planes is not one of ImageJ's")
            })?;
        let lengths = [frames, channels, slices];
        let axes = innermost_first.into_iter().rev().map(|axis| (axis, lengths[axis.index()]));
        Ok((axes.collect(), false))
    }

    /// SCIFIO, through which ImageJ2 saves, lists its axes with their scales and units.
    fn is_scifio(&self) -> bool {
        self.description.starts_with("SCIFIO=")
    }

    /// The entry for `axis` in one of SCIFIO's lists.
    fn scifio_entry(&self, key: &str, axis: Axis) -> Option<&str> {
        let place = self.scifio_place(axis)?;
        self.value(key)?.split(',').nth(place).map(str::trim)
    }

    fn scifio_place(&self, axis: Axis) -> Option<usize> {
        let name = ["Time", "Channel", "Z", "Y", "X"][axis.index()];
        let names = self.value("axes").filter(|_| self.is_scifio())?;
        names.split(',').position(|other| other.trim() == name)
    }

    /// SCIFIO writes planes in the order of its axes. `lengths` are along `t`, `c` and `z`.
    fn scifio_order(&self, lengths: [usize; 3]) -> Option<Vec<(Axis, usize)>> {
        let mut axes: Vec<_> =
            Axis::ALL.into_iter().zip(lengths).filter(|&(_, length)| length > 1).collect();
        axes.sort_by_key(|&(axis, _)| std::cmp::Reverse(self.scifio_place(axis)));
        let are_listed = axes.iter().all(|&(axis, _)| self.scifio_place(axis).is_some());
        (self.is_scifio() && are_listed).then_some(axes)
    }

    /// Whether resolution tags of this `size` are per centimetre, whatever the description's unit.
    fn is_per_centimetre(&self, size: f64) -> Result<bool> {
        // If the tag says centimetres but the writer meant `unit`, pixels would be 0.1 mm or more.
        let is_meant = match self.value("unit").map(str::trim) {
            _ if self.is_scifio() => true,
            Some("um") => true,
            Some(_) => size < 0.01,
            None => !calibration::is_print_resolution(size * 1e4),
        };
        Ok(is_meant && self.tiff.resolution_unit(0)? == Some(3))
    }

    /// The spacing along `axis` and its unit, if they are stated otherwise than in ImageJ's usual
    /// way.
    fn implied_step(&self, axis: Axis, size: Option<f64>) -> Result<Option<(f64, &str)>> {
        let scale = self.scifio_entry("scales", axis).and_then(|scale| scale.parse().ok());
        if let Some(step) = scale.zip(self.scifio_entry("units", axis)) {
            return Ok(Some(step));
        }
        Ok(match size {
            Some(size) if axis >= Axis::Y && self.is_per_centimetre(size)? => Some((size, "cm")),
            _ => None,
        })
    }

    /// The polynomial through which ImageJ shows the stored integers, from its constant term upwards.
    fn value_calibration(&self, info: &ImageInfo) -> Result<Option<Vec<f64>>> {
        const NO_FUNCTION: usize = 20;
        let function = self.number("cf").map_or(NO_FUNCTION, |code| code as usize);
        if function == NO_FUNCTION || !matches!(info.dtype, DType::U8 | DType::U16) {
            return Ok(None);
        }
        // Functions 0 to 3 are the polynomials of degree 1 to 4.
        let coefficients = (function <= 3)
            .then(|| (0..function + 2).map(|power| self.number(&format!("c{power}"))).collect());
        let coefficients: Vec<_> = coefficients.flatten().ok_or_else(|| {
            let reason = "its values are calibrated by a function that is no polynomial. In ImageJ, convert it to 32-bit, or set the function to None under Analyze > Calibrate.";
            Error::read(&self.tiff.file.path, reason)
        })?;
        Ok((coefficients != [0.0, 1.0]).then_some(coefficients))
    }

    /// The z step of a file that states none. ImageJ omits a step of exactly one unit. Other
    /// writers omit a step that they do not know, so one unit is assumed only if it is plausible
    /// for the pixel size, or is one µm.
    fn unit_step(&self, info: &ImageInfo) -> Option<f64> {
        let has_slices = info.shape[Axis::Z.index()] > 1;
        if !has_slices || self.is_scifio() || self.value("spacing").is_some() {
            return None;
        }
        let unit = unescape(self.value("zunit").or(self.value("unit"))?);
        let pixel = info.spacing[Axis::X.index()]?;
        calibration::convert(Axis::Z, 1.0, &unit).filter(|&step| {
            (step - 1.0).abs() < 1e-9 && pixel > 1.0 || (0.1..=100.0).contains(&(step / pixel))
        })
    }

    /// Sets the spacing and origin. Returns whether any spacing was implied, rather than stated in
    /// ImageJ's usual way.
    fn calibrate(&self, info: &mut ImageInfo) -> Result<bool> {
        let [height, width] = self.tiff.pixel_size(0)?;
        let unit = self.value("unit");
        let mut is_any_implied = false;
        for (axis, size, unit) in [
            (Axis::T, self.number("finterval"), self.value("tunit").or(Some("s"))),
            (Axis::Z, self.number("spacing").map(f64::abs), self.value("zunit").or(unit)),
            (Axis::Y, height, self.value("yunit").or(unit)),
            (Axis::X, width, unit),
        ] {
            let stated = size.zip(unit);
            let implied = self.implied_step(axis, size)?;
            let Some((size, unit)) = implied.or(stated) else { continue };
            let unit = unescape(unit);
            // ImageJ takes over the dots per inch of any picture that it opens, and 1 cm is the
            // resolution tag of a program that knows none.
            let spacing = calibration::convert(axis, size, &unit).filter(|&spacing| {
                let is_printed =
                    unit.starts_with("inch") && calibration::is_print_resolution(spacing);
                !is_printed && (axis == Axis::T || (spacing - 1e4).abs() > 1e-6)
            });
            info.spacing[axis.index()] = spacing;
            is_any_implied |= spacing.is_some() && implied.is_some() && implied != stated;
            // ImageJ states the index at which the coordinate is zero.
            if let Some((spacing, index)) = spacing.zip(self.number(&format!("{axis}origin"))) {
                info.origin[axis.index()] = -index * spacing;
            }
        }
        Ok(is_any_implied)
    }

    /// ImageJ's blocks of metadata of one `wanted` kind.
    fn blocks(&self, wanted: u32) -> Result<Vec<Vec<u8>>> {
        let (mut scanner, directory) = self.tiff.directory(0)?;
        let fields = directory.get(tag::IMAGEJ_BLOCK_BYTES).zip(directory.get(tag::IMAGEJ_BLOCKS));
        let Some((sizes_field, blocks_field)) = fields else { return Ok(Vec::new()) };
        let mut sizes = Vec::new();
        scanner.numbers(sizes_field, 0, 1 << 20, &mut sizes)?;
        let bytes = self.tiff.file.metadata(blocks_field.position, blocks_field.bytes())?;
        let mut rest = &bytes[..];
        let mut blocks = sizes.into_iter().map_while(|size| rest.split_off(..size));
        let order = self.tiff.order;
        // The first block lists the kinds of the others, with a count of each.
        let kinds = blocks.next().and_then(|header| header.get(4..)).unwrap_or_default();
        let mut found = Vec::new();
        for kind in kinds.chunks_exact(8) {
            let of_kind = blocks.by_ref().take(order.unsigned(&kind[4..]));
            let is_wanted = order.unsigned(&kind[..4]) == wanted as usize;
            found.extend(of_kind.filter(|_| is_wanted).map(<[u8]>::to_vec));
        }
        Ok(found)
    }

    /// Each channel's colour, where its lookup table runs from black to one.
    fn colors(&self) -> Result<Vec<Light>> {
        let color = |table: &[u8]| {
            let is_ramp = table.len() == 768
                && table.chunks(256).all(|ramp| ramp[0] == 0 && ramp.is_sorted());
            is_ramp.then(|| Color([table[255], table[511], table[767]]))
        };
        let tables = self.blocks(tag::IMAGEJ_LUTS)?.into_iter();
        Ok(tables.map(|table| Light { color: color(&table), ..Light::default() }).collect())
    }

    /// The channel names, taken from the slice labels if those repeat with the channel.
    fn channel_names(&self, channels: usize) -> Result<Vec<String>> {
        let (labels, order) = (self.blocks(tag::IMAGEJ_LABELS)?, self.tiff.order);
        let (names, later) = labels.split_at_checked(channels).unwrap_or_default();
        if names.is_empty() || !later.chunks(channels).all(|group| group == names) {
            return Ok(Vec::new());
        }
        let decode = |label: &Vec<u8>| {
            let units = label.chunks_exact(2).map(|unit| order.unsigned(unit) as u16);
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        };
        Ok(names.iter().map(decode).collect())
    }
}

/// ImageJ writes units in ASCII, with Java's escapes.
fn unescape(unit: &str) -> String {
    let unit = unit.trim().to_lowercase();
    unit.replace("\\u00b5", "µ")
        .replace("\\u03bc", "µ")
        .replace("\\u00c5", "å")
        .replace("\\u212b", "å")
}

impl Container for ImageJTiff {
    fn format(&self) -> &'static str {
        "ImageJ TIFF"
    }

    fn provenance(&self) -> Option<String> {
        record::provenance(self.value(record::KEY))
    }

    fn scene_names(&self) -> Vec<String> {
        vec!["Image:0".into()]
    }

    fn documents(&self) -> Vec<PathBuf> {
        vec![self.tiff.file.path.clone()]
    }

    fn open_scene(&self, _: usize, level: usize) -> Result<StoredScene> {
        let (axes, axes_guessed) = self.axes()?;
        let count = axes.iter().map(|&(_, length)| length).fold(1, usize::saturating_mul);
        let planes = if count > self.tiff.pages.len() {
            Planes::following(self.tiff.plane(0)?, count)?
        } else {
            Planes::of_pages(&self.tiff, 0..count)?
        };
        let innermost = axes.last().copied();
        let long_axes = axes.iter().filter(|(_, length)| *length > 1).map(|&(axis, _)| axis);
        let is_reordered =
            self.is_scifio() && !long_axes.is_sorted_by_key(|axis| [0, 2, 1][axis.index()]);
        let mut stack = Stack::new(planes, &Arrangement::of_planes(axes))?;
        let is_spacing_implied = self.calibrate(&mut stack.info)?;
        let unit_step = self.unit_step(&stack.info).filter(|_| !axes_guessed);
        if let Some(step) = unit_step {
            stack.info.spacing[Axis::Z.index()] = Some(step);
            stack.info.origin[Axis::Z.index()] =
                self.number("zorigin").map_or(0.0, |at| -at * step);
        }
        let channels = stack.info.shape[Axis::C.index()];
        if channels > 1 && innermost == Some((Axis::C, channels)) {
            stack.info.channels = self.channel_names(channels)?;
        }
        record::apply(&mut stack.info, self.value(record::KEY));
        if channels > 1 && stack.info.light.is_empty() {
            let colors = Some(self.colors()?).filter(|colors| colors.len() == channels);
            calibration::set_light(&mut stack.info, colors.unwrap_or_default());
        }
        let stopped =
            stopped_early(&self.tiff.file.path, stack.info.shape[0], self.count("frames")?);
        let coefficients = self.value_calibration(&stack.info)?;
        let mut scene = stack.into_scene(level, axes_guessed)?;
        scene.notices.extend(stopped.filter(|_| self.tiff.file.hints.is_incomplete));
        scene.corrections.extend(is_spacing_implied.then_some(SPACING));
        scene.corrections.extend(unit_step.map(|_| Correction::IMPLIED_STEP));
        scene.corrections.extend(is_reordered.then_some(PLANE_ORDER));
        if let Some(coefficients) = coefficients {
            scene.source = Box::new(Calibrated::new(scene.source, coefficients));
            scene.corrections.push(VALUES);
        }
        Ok(scene)
    }
}
