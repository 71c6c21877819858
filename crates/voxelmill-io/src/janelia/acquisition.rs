//! The `Settings.txt` that Janelia-design microscopes save beside their stacks.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use voxelmill_core::{Error, Geometry, ImageInfo, Result};

use super::names::{StackName, series_of, settings_prefix};
use crate::natural;

/// Hamamatsu's ORCA-Flash4.0 and ORCA-Fusion, and their pixel in µm.
const CAMERAS: [&str; 4] = ["C11440", "C13440", "C14440", "C15440"];
const CAMERA_PIXEL: f64 = 6.5;

/// Each key is in lower case and has no spaces. In the trailing INI block it starts with its section.
pub struct Acquisition {
    pub path: PathBuf,
    entries: Vec<(String, String)>,
}

fn plain(key: &str) -> String {
    key.to_lowercase().replace(char::is_whitespace, "")
}

fn number(text: &str) -> Option<f64> {
    text.trim().replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
}

impl Acquisition {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(|cause| Error::read_io(path, cause))?;
        let (text, ..) = encoding_rs::WINDOWS_1252.decode(&bytes);
        let mut entries = Vec::new();
        let mut section = String::new();
        for line in text.split(['\r', '\n']).map(str::trim) {
            if line.starts_with("***") {
                section.clear();
            } else if line.starts_with('[') && line.ends_with(']') {
                section = plain(line);
            } else if let Some((key, value)) =
                line.split_once(if section.is_empty() { ':' } else { '=' })
            {
                entries.push((format!("{section}{}", plain(key)), value.trim().to_owned()));
            }
        }
        Ok(Self { path: path.into(), entries })
    }

    /// The settings that bear the name of `file`. With `or_only`, the only ones in its folder serve
    /// too, unless they belong to other stacks.
    pub fn beside(file: &Path, or_only: bool) -> Result<Option<Self>> {
        let folder = file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let mut files: Vec<_> =
            natural::names_in(folder, |_| true)?.iter().map(|name| folder.join(name)).collect();
        files.sort();
        let own = StackName::parse(file);
        let named = |path: &PathBuf| Some((settings_prefix(path)?, path.clone()));
        let candidates: Vec<_> = files.iter().filter_map(named).collect();
        let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let prefix = own.as_ref().map_or_else(stem, |name| name.prefix.clone());
        let is_free = |theirs: &str| {
            let claims =
                |name: StackName| own.is_none() || series_of(&name.prefix) == series_of(theirs);
            let start = format!("{theirs}.");
            let mut others = files.iter().filter_map(|other| other.file_name());
            let has_namesake = others.any(|name| {
                Some(name) != file.file_name() && name.to_string_lossy().starts_with(&start)
            });
            !has_namesake && !files.iter().filter_map(|file| StackName::parse(file)).any(claims)
        };
        (candidates.iter().find(|(theirs, _)| *theirs == prefix))
            .or_else(|| {
                candidates.iter().find(|(theirs, _)| series_of(theirs) == series_of(&prefix))
            })
            .or_else(|| {
                candidates
                    .first()
                    .filter(|only| or_only && candidates.len() == 1 && is_free(&only.0))
            })
            .map(|(_, path)| Self::read(path))
            .transpose()
    }

    fn value(&self, start: &str, end: &str) -> Option<&str> {
        let is_wanted = |key: &str| key.starts_with(start) && key.ends_with(end);
        self.entries.iter().find(|(key, _)| is_wanted(key)).map(|(_, value)| value.as_str())
    }

    /// Whether the objective moved, and not the sample.
    pub fn is_objective_scan(&self) -> Option<bool> {
        let motion = plain(self.value("zmotion", "")?);
        let is_objective =
            ["galvo", "objective", "zpiezo"].iter().any(|word| motion.contains(word));
        (is_objective || matches!(&*motion, "samplepiezo" | "xstage")).then_some(is_objective)
    }

    /// The signed step in µm, and the number of planes.
    fn scan(&self, channel: usize) -> Option<(f64, usize)> {
        let movers: &[&str] = match &*plain(self.value("zmotion", "")?) {
            "samplepiezo" => &["spztoffset"],
            "xstage" => &["xstageoffset", "xzstageoffset"],
            _ if self.is_objective_scan()? => &["zpztoffset"],
            _ => &[],
        };
        movers.iter().find_map(|mover| {
            let mut values = self.value(mover, &format!("({channel})"))?.split_whitespace().skip(1);
            let step = number(values.next()?).filter(|step| *step != 0.0)?;
            Some((step, values.next().and_then(number).unwrap_or(0.0) as usize))
        })
    }

    pub fn step(&self, channel: usize) -> Option<f64> {
        self.scan(channel).map(|(step, _)| step.abs())
    }

    /// Zero if it is not known.
    pub fn planes(&self, channel: usize) -> usize {
        self.scan(channel).map_or(0, |(_, planes)| planes)
    }

    pub fn pixel_size(&self) -> Option<f64> {
        let model = self.value("model", "model")?;
        let key = "[detectionoptics]magnification";
        let magnification = number(self.value(key, key)?).filter(|times| *times > 0.0)?;
        let factor = |field: &str| number(field.split_once('=')?.1);
        let binning: Vec<_> =
            self.value("binning", "").unwrap_or("X=1").split_whitespace().map(factor).collect();
        let is_known = CAMERAS.iter().any(|camera| model.starts_with(camera));
        let is_square = binning.iter().all(|each| *each == binning[0]);
        Some(CAMERA_PIXEL * (*binning.first()?)? / magnification).filter(|_| is_known && is_square)
    }

    /// Gives a raw stack of `channel` its spacing, and its geometry if all of that is known.
    pub(crate) fn describe(&self, channel: usize, info: &mut ImageInfo) {
        let (step, pixel) = (self.step(channel), self.pixel_size());
        info.spacing[2..].copy_from_slice(&[step, pixel, pixel]);
        info.geometry =
            serde_json::from_value(self.geometry(channel).into()).ok().filter(Geometry::is_valid);
    }

    /// What the file tells of a channel, as the arguments of `with_geometry`.
    pub fn geometry(&self, channel: usize) -> Map<String, Value> {
        // The angle may be measured from the other side, as -31.5 or 148.5.
        let angle = self.value("[samplestage]anglebetweenstage", "").and_then(number);
        let angle = angle.map(|angle| angle.rem_euclid(180.0)).filter(|angle| *angle != 0.0);
        let is_backwards = self.scan(channel).is_some_and(|(step, _)| step < 0.0);
        let known = [
            ("angle", json!(angle.map(|angle| angle.min(180.0 - angle)))),
            ("step", json!(self.step(channel))),
            ("pixel_size", json!(self.pixel_size())),
            ("skew", json!("x")),
            ("reverse", json!(is_backwards != angle.is_some_and(|angle| angle > 90.0))),
            ("objective", json!(self.is_objective_scan())),
        ];
        let known = known.into_iter().filter(|(_, value)| !value.is_null());
        known.map(|(name, value)| (name.into(), value)).collect()
    }
}
