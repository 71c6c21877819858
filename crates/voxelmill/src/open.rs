//! Opening files, as a step that a stored graph can repeat.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use voxelmill_core::{Axis, Correction, Error, Result};
use voxelmill_io::{Hints, Opened, Scene, is_url};
use voxelmill_ops::declare::{Call, Generator, operation};
use voxelmill_ops::params::Stored;

use crate::Image;
use crate::stamp::Stamped;

/// Choices about how a file is opened.
#[derive(Clone, Debug)]
pub struct OpenOptions {
    scene: Option<Value>,
    level: usize,
    axes: Option<String>,
    spacing: Vec<(String, f64)>,
    squeeze: bool,
    hints: Hints,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self {
            scene: None,
            level: 0,
            axes: None,
            spacing: Vec::new(),
            squeeze: true,
            hints: Hints::default(),
        }
    }
}

impl OpenOptions {
    /// The file as it describes itself.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses one of several positions or wells by its place in [`scenes`].
    pub fn scene_index(self, index: usize) -> Self {
        Self { scene: Some(index.into()), ..self }
    }

    /// Chooses one of several positions or wells by name.
    pub fn scene_name(self, name: &str) -> Self {
        Self { scene: Some(name.into()), ..self }
    }

    /// Chooses a level of a pyramid, from 0 for the full resolution.
    pub fn level(self, level: usize) -> Self {
        Self { level, ..self }
    }

    /// Relabels the dimensions that the file would otherwise open with.
    pub fn axes(self, axes: &str) -> Self {
        Self { axes: Some(axes.into()), ..self }
    }

    /// Sets the spacing along one axis, in µm, or in seconds for `t`.
    pub fn spacing(mut self, axis: char, spacing: f64) -> Self {
        self.spacing.push((axis.into(), spacing));
        self
    }

    /// Whether `t`, `c` and `z` of length one are left out, as they are by default.
    pub fn squeeze(self, squeeze: bool) -> Self {
        Self { squeeze, ..self }
    }

    /// Whether to take the whole timepoints of an acquisition that stopped, or one file of a set.
    pub fn incomplete(self, is_incomplete: bool) -> Self {
        Self { hints: Hints { is_incomplete, ..self.hints }, ..self }
    }

    /// Takes each tile of a CZI or LIF mosaic as a scene.
    pub(crate) fn split_into_tiles(self) -> Self {
        Self { hints: Hints { splits_tiles: true, ..self.hints }, ..self }
    }

    /// The names of a file's scenes, as these options find them.
    pub fn scenes(&self, path: impl AsRef<Path>) -> Result<Vec<String>> {
        voxelmill_io::scenes(path.as_ref(), self.hints)
    }

    /// Reads the description of a file, a folder or an address, and no pixels.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Image> {
        let (graph, opened) = open_graph(path.as_ref(), self)?;
        Ok(Image { graph, notices: opened.notices })
    }

    /// How many levels the chosen scene has: one without a pyramid.
    pub fn levels(&self, path: impl AsRef<Path>) -> Result<usize> {
        Ok(voxelmill_io::outline(path.as_ref(), &self.for_reader()?)?.levels)
    }

    /// The axes that the image would have, even if it cannot be opened without a spacing.
    #[doc(hidden)]
    pub fn axes_of(&self, path: impl AsRef<Path>) -> Result<String> {
        Ok(voxelmill_io::outline(path.as_ref(), &self.for_reader()?)?.axes.to_string())
    }

    fn for_reader(&self) -> Result<voxelmill_io::OpenOptions> {
        let mut spacing = [None; 5];
        for (axis, value) in &self.spacing {
            spacing[Axis::parse(axis)?.index()] = Some(*value);
        }
        let scene = |scene: &Value| {
            scene.as_u64().map_or_else(
                || Scene::Name(scene.as_str().unwrap_or_default().into()),
                |index| Scene::Index(index as usize),
            )
        };
        Ok(voxelmill_io::OpenOptions {
            scene: self.scene.as_ref().map(scene),
            level: self.level,
            axes: self.axes.clone(),
            spacing,
            squeeze: self.squeeze,
            is_from_recipe: false,
            hints: self.hints,
        })
    }
}

impl Image {
    /// Opens a file as it describes itself. See [`OpenOptions`] for more.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::new().open(path)
    }
}

/// The names of a file's positions or wells.
pub fn scenes(path: impl AsRef<Path>) -> Result<Vec<String>> {
    OpenOptions::new().scenes(path)
}

/// A path is text wherever it can be.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredPath {
    Text(String),
    Raw(OsString),
}

impl From<StoredPath> for PathBuf {
    fn from(path: StoredPath) -> Self {
        match path {
            StoredPath::Text(text) => text.into(),
            StoredPath::Raw(raw) => raw.into(),
        }
    }
}

/// Open a file again, as it was opened before.
#[operation(inputs = 0)]
pub struct Open {
    /// The file or folder.
    path: Stored<StoredPath>,
    /// Its spacings that were given.
    spacing: Stored<Vec<(String, f64)>>,
    /// Whether axes of length one are left out.
    squeeze: bool,
    /// A name or an index.
    scene: Option<Stored<Value>>,
    /// The level of a pyramid, unless it is the first.
    level: Option<usize>,
    /// The letters that were given.
    axes: Option<String>,
    /// The state of its files and folders.
    stamp: Option<String>,
    /// The state of its files alone, if that differs.
    file_stamp: Option<String>,
    /// Whether the names of files chose the axis that they are stacked along.
    named_axis: Option<bool>,
    /// Whether it is an experiment or a slide, and not its files or pages in their order.
    interpreted: Option<bool>,
    /// Whether what is whole of it was taken.
    incomplete: Option<bool>,
    /// Whether the tiles of its mosaics are scenes.
    tiles: Option<bool>,
}

impl Open {
    /// With the scene's index, if one was chosen. None if it is no longer there.
    pub(crate) fn file_and_scene(&self) -> Option<(PathBuf, Option<usize>)> {
        let path = PathBuf::from(self.path.0.clone());
        let scene = match &self.scene {
            None => None,
            Some(Stored(Value::String(wanted))) => {
                Some(scenes(&path).ok()?.iter().position(|name| name == wanted)?)
            }
            Some(Stored(index)) => Some(index.as_u64()? as usize),
        };
        Some((path, scene))
    }
}

impl Generator for Open {
    fn build(&self, _: &Call<'_>) -> Result<voxelmill_engine::Image> {
        let path = PathBuf::from(self.path.0.clone());
        let options = OpenOptions {
            scene: self.scene.clone().map(|scene| scene.0),
            level: self.level.unwrap_or(0),
            axes: self.axes.clone(),
            spacing: self.spacing.0.clone(),
            squeeze: self.squeeze,
            hints: Hints {
                is_incomplete: self.incomplete.is_some(),
                is_literal: self.interpreted.is_none(),
                splits_tiles: self.tiles.is_some(),
            },
        };
        let mut options =
            voxelmill_io::OpenOptions { is_from_recipe: true, ..options.for_reader()? };
        let mut opened = voxelmill_io::open(&path, &options)?;
        let axes = opened.source.info().axes;
        let is_from_0_1 = self.named_axis.is_none() && has_named_axis(&opened);
        if is_from_0_1 && options.axes.is_none() && !axes.contains(Axis::Z) {
            // That release stacked planes along z whatever their names, and its later steps say so.
            options.axes = Some(axes.to_string().replace('t', "z"));
            opened = voxelmill_io::open(&path, &options)?;
        }
        let source = Stamped::new(&path, &opened)?;
        if let Some(stamp) = self.file_stamp.as_ref().or(self.stamp.as_ref()) {
            source.expect(stamp)?;
        }
        Ok(graph_of(source, &opened))
    }
}

fn has_named_axis(opened: &Opened) -> bool {
    opened.corrections.contains(&Correction::NAMED_AXIS)
}

fn graph_of(source: Stamped, opened: &Opened) -> voxelmill_engine::Image {
    let graph = voxelmill_engine::Image::source(Arc::new(source));
    opened.corrections.iter().copied().fold(graph, voxelmill_engine::Image::corrected)
}

/// The file as a graph that remembers how it was opened.
pub fn open_graph(path: &Path, options: &OpenOptions) -> Result<(voxelmill_engine::Image, Opened)> {
    let opened = voxelmill_io::open(path, &options.for_reader()?)?;
    let source = Stamped::new(path, &opened)?;
    let absolute = if is_url(path) { Ok(path.into()) } else { std::path::absolute(path) };
    let absolute = absolute.map_err(|cause| Error::read_io(path, cause))?;
    let path =
        absolute.into_os_string().into_string().map_or_else(StoredPath::Raw, StoredPath::Text);
    let [files, with_folders] = source.stamps();
    let open = Open {
        scene: options.scene.clone().map(Stored),
        level: (options.level > 0).then_some(options.level),
        axes: options.axes.clone(),
        file_stamp: (files != with_folders).then_some(files),
        stamp: Some(with_folders),
        named_axis: has_named_axis(&opened).then_some(true),
        interpreted: opened.is_interpreted.then_some(true),
        incomplete: options.hints.is_incomplete.then_some(true),
        tiles: options.hints.splits_tiles.then_some(true),
        ..Open::new(path, options.spacing.clone(), options.squeeze)
    };
    Ok((open.record(graph_of(source, &opened)), opened))
}
