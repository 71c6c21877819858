//! N5: folders of big-endian blocks, whose dimensions run from the fastest to the slowest.

use std::array::from_fn;
use std::path::{self, Path, PathBuf};

use serde_json::Value;
use voxelmill_core::{
    Axis, DType, Error, ImageInfo, Layout, Region, Result, Shape, View, ViewMut, cells_touching,
    voxels, within_cell,
};

use crate::array::Array;
use crate::dimensions::{Dimensions, StorageOrder};
use crate::file::{InputFile, damaged};
use crate::open::{Container, StoredScene};
use crate::zarr::{BytesCodec, Codecs, open_if_present};
use crate::{calibration, natural, raw};

const DOCUMENT: &str = "attributes.json";
const BLOCK_LIMIT: usize = 2 << 30;

/// Null if the folder has none.
pub fn attributes(folder: &Path) -> Result<Value> {
    let Some(file) = open_if_present(&folder.join(DOCUMENT))? else { return Ok(Value::Null) };
    serde_json::from_str(&file.text()?)
        .map_err(|cause| file.damaged(format_args!("its JSON is truncated or invalid ({cause})")))
}

pub fn is_store(folder: &Path) -> bool {
    let is_marked = |own: Value| own.get("n5").or(own.get("dataType")).is_some();
    folder
        .ancestors()
        .any(|above| above.extension().is_some_and(|end| end.eq_ignore_ascii_case("n5")))
        || attributes(folder).is_ok_and(is_marked)
}

/// The levels `s0`, `s1` and so on in a group.
pub fn level_count(group: &Path) -> usize {
    (0..64).take_while(|level| group.join(format!("s{level}")).join(DOCUMENT).exists()).count()
}

struct Store {
    root: PathBuf,
    /// The path of each dataset or pyramid. At least one.
    scenes: Vec<String>,
}

pub fn open(folder: &Path) -> Result<Box<dyn Container>> {
    let root = path::absolute(folder).map_err(|cause| Error::read_io(folder, cause))?;
    let mut scenes = Vec::new();
    let mut waiting = vec![String::new()];
    while let Some(path) = waiting.pop() {
        let folder = root.join(&path);
        if attributes(&folder)?.get("dataType").is_some() || level_count(&folder) > 0 {
            scenes.push(path);
            continue;
        }
        // A link could lead back up.
        let is_group = |name: &std::ffi::OsStr| {
            folder.join(name).symlink_metadata().is_ok_and(|it| it.is_dir())
        };
        let names = natural::names_in(&folder, is_group)?.into_iter().rev();
        waiting.extend(
            names.map(|name| {
                format!("{path}/{}", name.display()).trim_start_matches('/').to_owned()
            }),
        );
    }
    if scenes.is_empty() {
        return Err(Error::read(
            &root,
            "it is an N5 group without datasets. Check that it was written to the end.",
        ));
    }
    Ok(Box::new(Store { root, scenes }))
}

impl Container for Store {
    fn format(&self) -> &'static str {
        "N5"
    }

    fn scene_names(&self) -> Vec<String> {
        self.scenes
            .iter()
            .map(|path| if path.is_empty() { "Image:0".into() } else { path.clone() })
            .collect()
    }

    fn documents(&self) -> Vec<PathBuf> {
        vec![self.root.clone()]
    }

    fn open_scene(&self, index: usize, level: usize) -> Result<StoredScene> {
        let folder = self.root.join(&self.scenes[index]);
        let levels = level_count(&folder);
        let at = |level: usize| {
            if levels == 0 {
                folder.clone()
            } else {
                folder.join(format!("s{}", level.min(levels - 1)))
            }
        };
        let (mut array, axes) = dataset(&at(0))?;
        for owner in [folder.clone(), at(0)] {
            calibrate(&mut array.info, &axes.axes, &attributes(&owner)?);
        }
        if level > 0 {
            let mut info = array.info;
            array = dataset(&at(level))?.0;
            calibration::coarsen(&mut info, array.info.shape);
            array.info = ImageInfo { dtype: array.info.dtype, ..info };
        }
        let is_guessed = axes.guessed && array.info.spacing[Axis::Z.index()].is_none();
        Ok(StoredScene { levels: levels.max(1), ..StoredScene::new(array, is_guessed) })
    }
}

/// `axes` run from the slowest to the fastest.
fn calibrate(info: &mut ImageInfo, axes: &[Axis], own: &Value) {
    let pixel = &own["pixelResolution"];
    for (slow, &axis) in axes.iter().enumerate().filter(|(_, axis)| **axis != Axis::C) {
        let fast = axes.len() - 1 - slow;
        let transform = &own["transform"];
        let stated = [
            (&transform["scale"][slow], &transform["units"][slow], &transform["translate"][slow]),
            (&pixel["dimensions"][fast], &pixel["unit"], &Value::Null),
            (&own["resolution"][fast], &own["units"][fast], &own["offset"][fast]),
            (&pixel[fast], &Value::Null, &Value::Null),
        ];
        let Some((size, unit, origin)) = stated.into_iter().find(|(size, ..)| size.is_number())
        else {
            continue;
        };
        let convert = |value: &Value| calibration::convert(axis, value.as_f64()?, unit.as_str()?);
        (info.spacing[axis.index()], info.origin[axis.index()]) =
            (convert(size), convert(origin).unwrap_or(0.0));
        if unit.is_null() && size != 1.0 {
            info.doubted = size.as_f64().map(|size| (axis, size));
        }
    }
    calibration::drop_implausible(info);
}

/// One dataset, uncalibrated.
pub fn dataset(folder: &Path) -> Result<(Array, Dimensions)> {
    let own = attributes(folder)?;
    let unsupported = |what: &str| {
        Error::read(
            folder,
            format_args!(
                "voxelmill does not read N5 with {what}. Save it raw, or with gzip, zstd or Blosc."
            ),
        )
    };
    let slowest_first = |key: &str| -> Option<Vec<usize>> {
        own[key].as_array()?.iter().rev().map(|length| Some(length.as_u64()? as usize)).collect()
    };
    let (lengths, block) = slowest_first("dimensions")
        .zip(slowest_first("blockSize"))
        .filter(|(lengths, block)| lengths.len() == block.len() && !block.contains(&0))
        .ok_or_else(|| damaged(folder, "it is missing, or has no valid dimensions"))?;
    let dtype: DType = (own["dataType"]
        .as_str()
        .and_then(|name| name.parse().ok())
        .filter(|&dtype| dtype != DType::Bool))
    .ok_or_else(|| unsupported(&format!("the type {}", own["dataType"])))?;
    let names = own["axes"].as_array().into_iter().flatten().rev();
    let mut labels: Vec<_> =
        names.map(|name| Axis::parse(&name.as_str()?.to_lowercase()).ok()).collect();
    labels.retain(|_| own["axes"].as_array().map(Vec::len) == Some(lengths.len()));
    let dimensions = Dimensions::new(folder, &lengths, &labels, dtype)?;
    let compression = &own["compression"];
    let step =
        match compression["type"].as_str().or(own["compressionType"].as_str()).unwrap_or("raw") {
            "raw" => None,
            "gzip" if compression["useZlib"] == true => Some(BytesCodec::Zlib),
            "gzip" => Some(BytesCodec::Gzip),
            "zstd" => Some(BytesCodec::Zstd),
            "blosc" => Some(BytesCodec::Blosc),
            other => return Err(unsupported(&format!("{other} compression"))),
        };
    let order = StorageOrder::new(&dimensions.axes);
    let rank = lengths.len();
    let block: Shape = from_fn(|place| (place + rank).checked_sub(5).map_or(1, |at| block[at]));
    let bytes = voxels(&block).saturating_mul(dtype.size());
    if bytes > BLOCK_LIMIT {
        return Err(unsupported("blocks of over 2 GiB"));
    }
    let codecs = Codecs {
        order: Vec::new(),
        swapped: cfg!(target_endian = "little"),
        steps: step.into_iter().collect(),
    };
    let shape = order.shape(dimensions.info.shape);
    let layout = Layout {
        chunk: from_fn(|place| block[place].min(shape[place])),
        scratch_bytes: codecs.scratch_bytes(bytes) + (16 << 10),
        byte_cost: 2.5,
        ..Layout::RAW_FILE
    };
    let blocks = Blocks { folder: folder.into(), rank, block, element: dtype.size(), codecs };
    let files = vec![folder.join(DOCUMENT), folder.into()];
    let array = Array::new(dimensions.info.clone(), layout, files, move |region, into| {
        blocks.read(region, into)
    });
    Ok((array.stored_in(order), dimensions))
}

/// Shapes here are in the order of storage.
struct Blocks {
    folder: PathBuf,
    rank: usize,
    block: Shape,
    element: usize,
    codecs: Codecs,
}

impl Blocks {
    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        for (at, part) in cells_touching(region, self.block) {
            let indices = at.iter().rev().take(self.rank);
            let path =
                indices.fold(self.folder.clone(), |path, index| path.join(index.to_string()));
            let target = into.window(&part.relative_to(&region.start));
            match open_if_present(&path)? {
                Some(file) => self.read_block(&file, &within_cell(&part, self.block), target)?,
                None if self.folder.join(DOCUMENT).exists() => {
                    raw::fill(&[0; 8][..self.element], target);
                }
                None => {
                    return Err(Error::read(
                        &self.folder,
                        "it has gone since it was opened. Put it back.",
                    ));
                }
            }
        }
        Ok(())
    }

    /// A block at an edge may be stored cut to the dataset, or whole.
    fn read_block(&self, file: &InputFile, wanted: &Region, mut into: ViewMut<'_>) -> Result<()> {
        let start = 4 + 4 * self.rank;
        let header = file.metadata(0, start)?;
        let words: Vec<_> =
            header.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word) as usize).collect();
        let shape: Shape = from_fn(|place| words.get(5 - place).copied().unwrap_or(1));
        let fits = (0..5)
            .all(|place| (wanted.range(place).end..=self.block[place]).contains(&shape[place]));
        if words[0] != self.rank || !fits {
            return Err(file.damaged("its header does not fit its dataset"));
        }
        let pixels = self.codecs.read(
            file,
            (start, file.length - start),
            voxels(&shape) * self.element,
            "a block",
        )?;
        into.copy_from(
            View::dense(&pixels, shape, self.element).swapped(self.codecs.swapped).window(wanted),
        );
        Ok(())
    }
}
