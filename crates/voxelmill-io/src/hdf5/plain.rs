//! HDF5 files of no particular convention. Each array of numbers is a scene.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use hdf5_pure::AttrValue;
use serde_json::Value;
use voxelmill_core::{Axis, Error, Result};

use super::dataset::dtype_of;
use super::{Dataset, Hdf5, text_of};
use crate::array::Array;
use crate::dimensions::{Dimensions, StorageOrder};
use crate::file::InputFile;
use crate::open::{Container, StoredScene};
use crate::{calibration, imaris};

/// Links may form a loop.
const MAX_GROUPS: usize = 100_000;

struct PlainFile {
    file: Arc<InputFile>,
    /// At least one.
    paths: Vec<String>,
}

pub fn open(file: InputFile) -> Result<Box<dyn Container>> {
    let file = Arc::new(file);
    let hdf5 = Hdf5::open(&file)?;
    if let Some(imaris) = imaris::open(&hdf5)? {
        return Ok(imaris);
    }
    let mut paths = Vec::new();
    let mut waiting = VecDeque::from([String::new()]);
    for _ in 0..MAX_GROUPS {
        let Some(group) = waiting.pop_front().filter(|group| group.len() < 1024) else { break };
        let below = |name: String| format!("{group}/{name}");
        let own = if group.is_empty() { "/" } else { &group };
        let is_image = |path: &String| {
            let facts = hdf5.with(|handle| {
                handle.dataset(path).and_then(|data| Ok((data.shape()?, data.dtype()?)))
            });
            facts.is_ok_and(|(shape, kind)| {
                (2..=5).contains(&shape.len()) && !shape.contains(&0) && dtype_of(&kind).is_some()
            })
        };
        paths.extend(
            hdf5.with(|handle| handle.group(own)?.datasets())?
                .into_iter()
                .map(below)
                .filter(is_image),
        );
        waiting.extend(hdf5.groups(own)?.into_iter().map(below));
    }
    if !waiting.is_empty() {
        return Err(file.unsupported("HDF5 with over 100,000 groups, or with a loop of them"));
    } else if paths.is_empty() {
        return Err(Error::read(
            &file.path,
            "it is an HDF5 file without an array of two to five dimensions of integers, float32 or float64. Open its data with h5py and pass that to vm.lazy.",
        ));
    }
    paths.sort();
    Ok(Box::new(PlainFile { file, paths }))
}

/// The axes as ilastik, h5py or Imaris's converter label them.
fn labels(attributes: &HashMap<String, AttrValue>) -> Vec<Option<Axis>> {
    let tags = attributes.get("axistags").and_then(text_of);
    let tags: Value = tags.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let keys = tags["axes"].as_array().into_iter().flatten().map(|axis| axis["key"].as_str());
    let listed =
        attributes.get("DIMENSION_LABELS").and_then(AttrValue::as_strings).unwrap_or_default();
    let names =
        keys.chain(listed.iter().map(|name| Some(name.as_str())).filter(|_| tags.is_null()));
    names.map(|name| Axis::parse(&name?.to_lowercase()).ok()).collect()
}

impl Container for PlainFile {
    fn format(&self) -> &'static str {
        "HDF5"
    }

    fn scene_names(&self) -> Vec<String> {
        self.paths.iter().map(|path| path[1..].into()).collect()
    }

    fn documents(&self) -> Vec<PathBuf> {
        vec![self.file.path.clone()]
    }

    fn open_scene(&self, index: usize, _: usize) -> Result<StoredScene> {
        let hdf5 = Hdf5::open(&self.file)?;
        let path = &self.paths[index];
        let mut data = Dataset::open(&hdf5, path)?;
        // BigDataViewer stores unsigned values in a signed type.
        let is_numbered = |name: &str, letter: &str| {
            name.strip_prefix(letter).is_some_and(|number| number.parse::<u32>().is_ok())
        };
        let is_view = matches!(path.split('/').collect::<Vec<_>>()[..], ["", t, s, level, "cells"] if is_numbered(t, "t") && is_numbered(s, "s") && is_numbered(level, ""));
        if is_view && data.dtype == voxelmill_core::DType::I16 {
            data.dtype = voxelmill_core::DType::U16;
        }
        let attributes = hdf5.with(|handle| handle.dataset(path)?.attrs()).unwrap_or_default();
        let lengths = &data.shape[5 - data.rank..];
        let mut labels = labels(&attributes);
        labels.truncate(lengths.len());
        // ilastik and its plugin for Fiji put the channels last.
        let is_guessed = labels.is_empty()
            && matches!(*lengths, [.., _, rows, columns, ..=4] if rows.min(columns) > 4);
        if is_guessed {
            let usual = [Axis::T, Axis::Z, Axis::Y, Axis::X, Axis::C];
            labels = usual[5 - lengths.len()..].iter().copied().map(Some).collect();
        }
        let Dimensions { axes, guessed, mut info } =
            Dimensions::new(&self.file.path, lengths, &labels, data.dtype)?;
        // The HDF5 plugin of Fiji gives z, y and x.
        let sizes =
            attributes.get("element_size_um").and_then(AttrValue::to_f64s).unwrap_or_default();
        for (slot, size) in info.spacing[2..].iter_mut().rev().zip(sizes.iter().rev()) {
            *slot = Some(*size);
        }
        calibration::drop_implausible(&mut info);
        let is_guessed = (guessed || is_guessed) && (data.rank > 3 || sizes.len() < 3);
        let (file, layout) = (self.file.clone(), data.layout(data.shape));
        let array = Array::new(info, layout, self.documents(), move |region, into| {
            data.read(&file, region, into)
        });
        Ok(StoredScene::new(array.stored_in(StorageOrder::new(&axes)), is_guessed))
    }
}
