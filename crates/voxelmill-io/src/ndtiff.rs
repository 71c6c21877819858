//! NDTiff, from Micro-Manager and Pycro-Manager. Its index gives each plane's axes and place.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};
use voxelmill_core::{Axis, DType, ImageInfo, Result, Source};

use crate::array::Array;
use crate::calibration;
use crate::dimensions::StorageOrder;
use crate::file::InputFile;
use crate::open::{Container, StoredScene, stopped_early};
use crate::raw::RawArray;
use crate::recent::OpenCache;

pub const INDEX: &str = "NDTiff.index";

struct Plane {
    /// Along `t`, `c` and `z`. A channel with a name is numbered as it first appears.
    at: [i64; 3],
    file: Arc<Path>,
    position: usize,
    /// The width, height and type.
    kind: [usize; 3],
    /// The position and length of its JSON.
    notes: (usize, usize),
}

struct Dataset {
    index: InputFile,
    scenes: Vec<(String, Arc<Vec<Plane>>)>,
    channels: Vec<String>,
}

fn number(rest: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?) as usize)
}

fn counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = number(rest)?;
    rest.split_off(..length)
}

pub fn open(index: InputFile) -> Result<Box<dyn Container>> {
    let bytes = index.metadata(0, index.length)?;
    let mut rest = &bytes[..];
    let mut scenes = BTreeMap::<_, Vec<_>>::new();
    let mut channels = Vec::new();
    let mut files = HashMap::<_, Arc<Path>>::new();
    // An index that was not closed ends in zeros.
    while rest.iter().take(4).any(|&byte| byte != 0) {
        let mut entry = || {
            let mut axes: Map<_, _> = serde_json::from_slice(counted(&mut rest)?).ok()?;
            let name = str::from_utf8(counted(&mut rest)?)
                .ok()
                .filter(|name| !name.contains(['/', '\\']))?;
            let [position, width, height, kind, packing, notes, length, _] =
                [(); 8].map(|()| number(&mut rest));
            let at = ["time", "channel", "z"].map(|axis| match axes.remove(axis) {
                Some(Value::String(name)) if axis == "channel" => {
                    let known =
                        channels.iter().position(|known| *known == name).unwrap_or(channels.len());
                    channels.extend((known == channels.len()).then_some(name));
                    Some(known as i64)
                }
                other => other.map_or(Some(0), |value| value.as_i64()),
            });
            let file =
                files.entry(name).or_insert_with(|| index.path.with_file_name(name).into()).clone();
            let kind = [width?, height?, kind.filter(|_| packing == Some(0))?];
            let plane = Plane {
                at: [at[0]?, at[1]?, at[2]?],
                file,
                position: position?,
                kind,
                notes: (notes?, length?),
            };
            let mut scene: Vec<_> = axes
                .into_iter()
                .map(|(axis, value)| (axis, value.as_i64(), value.to_string()))
                .collect();
            scene.sort();
            Some((scene, plane))
        };
        match entry() {
            Some((scene, plane)) => scenes.entry(scene).or_default().push(plane),
            None if index.hints.is_incomplete => break,
            None => return Err(index.damaged("an entry is truncated or invalid")),
        }
    }
    let scene = |(place, planes): (Vec<(String, _, String)>, _)| {
        let parts: Vec<_> = place
            .iter()
            .map(|(axis, _, value)| format!("{axis} {}", value.trim_matches('"')))
            .collect();
        (if parts.is_empty() { "Image:0".into() } else { parts.join(", ") }, Arc::new(planes))
    };
    let scenes: Vec<_> = scenes.into_iter().map(scene).collect();
    if scenes.is_empty() {
        return Err(index.damaged("it lists no image"));
    }
    Ok(Box::new(Dataset { index, scenes, channels }))
}

impl Plane {
    fn notes(&self) -> Value {
        let bytes =
            InputFile::open(&self.file).and_then(|file| file.metadata(self.notes.0, self.notes.1));
        bytes.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }
}

fn real(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// `planes` are those of the image, in C order.
fn calibrate(info: &mut ImageInfo, planes: &[&Plane]) {
    let first = planes[0].notes();
    let summary = || {
        let file = InputFile::open(&planes[0].file).ok()?;
        let length = number(&mut &file.metadata(24, 4).ok()?[..])?;
        serde_json::from_slice::<Value>(&file.metadata(28, length).ok()?).ok()
    };
    let summary = summary().unwrap_or_default();
    let pixel = real(&first["PixelSizeUm"]).or(real(&summary["PixelSize_um"]));
    let series = |stride: usize, count: usize, key: &str| {
        let values: Vec<_> = planes
            .iter()
            .step_by(stride)
            .take(count)
            .map_while(|plane| real(&plane.notes()[key]))
            .collect();
        let sign = if values.last() < values.first() { -1.0 } else { 1.0 };
        calibration::even_step(&values.iter().map(|value| sign * value).collect::<Vec<_>>(), count)
    };
    let [frames, _, slices, ..] = info.shape;
    let depth =
        series(1, slices, "ZPosition_um_Intended").or(real(&summary["z-step_um"]).map(f64::abs));
    let time = series(planes.len() / frames, frames, "ElapsedTime-ms").map(|ms| ms / 1e3);
    info.spacing = [time, None, depth, pixel, pixel];
    for (axis, letter) in [(2, "Z"), (3, "Y"), (4, "X")] {
        let keys = [format!("{letter}Position_um_Intended"), format!("{letter}PositionUm")];
        info.origin[axis] = keys.iter().find_map(|key| real(&first[key])).unwrap_or(0.0);
    }
    calibration::drop_implausible(info);
}

impl Container for Dataset {
    fn format(&self) -> &'static str {
        "NDTiff"
    }

    fn is_interpreted(&self) -> bool {
        true
    }

    fn scene_names(&self) -> Vec<String> {
        self.scenes.iter().map(|(name, _)| name.clone()).collect()
    }

    fn documents(&self) -> Vec<PathBuf> {
        vec![self.index.path.clone()]
    }

    fn open_scene(&self, index: usize, _: usize) -> Result<StoredScene> {
        let all = self.scenes[index].1.clone();
        // A later entry for the same place replaces an earlier one.
        let sorted: BTreeMap<_, _> =
            all.iter().enumerate().map(|(number, plane)| (plane.at, number)).collect();
        let values = [0, 1, 2].map(|axis| {
            let mut values: Vec<_> = sorted.keys().map(|at| at[axis]).collect();
            values.sort_unstable();
            values.dedup();
            values
        });
        let [planned, channels, slices] = [0, 1, 2].map(|axis| values[axis].len());
        let mut numbers: Vec<_> = sorted.into_values().collect();
        let per_frame = channels.saturating_mul(slices);
        let is_whole = |frame: &&[usize]| all[frame[0]].at[0] == all[frame[per_frame - 1]].at[0];
        let frames = numbers.chunks_exact(per_frame).take_while(is_whole).count();
        if frames == 0 || frames + 1 < planned {
            return Err(self
                .index
                .unsupported("NDTiff whose timepoints or channels have different planes"));
        }
        numbers.truncate(frames * per_frame);
        let planes: Vec<_> = numbers.iter().map(|&number| &all[number]).collect();
        let [width, height, kind] = planes[0].kind;
        let (dtype, samples) = match kind {
            0 => (DType::U8, 1),
            2 => (DType::U8, 3),
            _ => (DType::U16, 1),
        };
        let part = ImageInfo::of_array(&Axis::ALL, &[1, samples, 1, height, width], dtype).ok();
        let is_alike = planes.iter().all(|plane| plane.kind == planes[0].kind);
        let part = part.filter(|part| part.bytes() > 0 && is_alike && kind <= 6);
        let part =
            part.ok_or_else(|| self.index.damaged("its planes differ or have no valid size"))?;
        let mut ends = BTreeMap::new();
        for plane in &planes {
            let end = ends.entry(plane.file.to_path_buf()).or_default();
            *end = plane.position.max(*end);
        }
        for (file, &last) in &ends {
            InputFile::open(file)?.require(last, part.bytes(), "its pixels")?;
        }
        let mut info = ImageInfo {
            shape: [frames, channels * samples, slices, height, width],
            ..part.clone()
        };
        calibrate(&mut info, &planes);
        let names = values[1].iter().map(|&c| self.channels.get(c as usize).cloned());
        info.channels = names.collect::<Option<_>>().filter(|_| samples == 1).unwrap_or_default();
        let files = ends.into_keys().chain(self.documents()).collect();
        let latest = OpenCache::<InputFile>::new();
        let order = StorageOrder::new(&[Axis::Y, Axis::X, Axis::C]);
        let order = if samples == 1 { StorageOrder::new(&Axis::ALL) } else { order };
        let array = Array::of_parts(info, part.shape, RawArray::LAYOUT, files, move |number| {
            let plane = &all[numbers[number]];
            let key = Arc::as_ptr(&plane.file).addr() / 16;
            let file = latest.get_or(key, || InputFile::open(&plane.file).map(Arc::new))?;
            let array =
                Array::raw(file, plane.position, part.clone(), order, cfg!(target_endian = "big"))?;
            Ok(Arc::new(array) as Arc<dyn Source>)
        });
        let mut scene = StoredScene::new(array, false);
        scene.notices.extend(stopped_early(&self.index.path, frames, planned));
        Ok(scene)
    }
}
