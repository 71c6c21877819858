//! The inputs of a batch of files: one for each scene of each file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use voxelmill_core::{Error, Result};
use voxelmill_io::{Well, is_folder_of_files};

use crate::OpenOptions;

/// In a path, this stands for the input's name without its extension.
pub const NAME: &str = "{name}";

/// In a path, this stands for the input's row, column and field in an OME-Zarr plate.
pub const WELL: &str = "{well}";

pub const READING_KEYS: [&str; 5] = ["axes", "spacing", "scene", "level", "incomplete"];

/// How to open a file: some of [`READING_KEYS`], each with the text of its flag. Of two with one
/// key, the later counts.
pub type Reading = Vec<(String, String)>;

#[derive(Clone)]
pub struct Input {
    pub path: PathBuf,
    /// The file's name in a gathered table, with a number if other inputs have the same.
    pub file_name: String,
    /// The scene's name, if the file has several.
    pub scene: Option<String>,
    /// The well and field that its scene is named after.
    pub well: Option<Well>,
    /// The scene's place among those.
    pub index: usize,
    pub options: OpenOptions,
    /// Whether its scenes or files are tiles, which a pipeline stitches first.
    pub is_mosaic: bool,
    /// Whether any input of the batch is one of several scenes.
    pub(super) is_among_scenes: bool,
    /// Whether its file has changed since this run processed it.
    pub(super) is_repeat: bool,
}

impl Input {
    /// An input for each scene of `path` that `reading` asks for.
    pub(super) fn all_in(path: &Path, file_name: &str, reading: &Reading) -> Result<Vec<Self>> {
        if switch(reading, "stitch")? {
            if value_of(reading, "scene").is_some() {
                return Err(Error::input(
                    "With stitch, an input's scenes are its tiles. Leave out scene.",
                ));
            }
            return Ok(vec![Self {
                options: open_options(reading)?,
                is_mosaic: true,
                ..Self::unopened(path, file_name)
            }]);
        }
        let scenes = scenes(path, reading)?;
        let has_several = scenes.len() > 1;
        let input = |(index, (scene, options)): (_, (String, _))| Self {
            well: Well::of_scene(&scene),
            scene: has_several.then_some(scene),
            index,
            options,
            ..Self::unopened(path, file_name)
        };
        Ok(scenes.into_iter().enumerate().map(input).collect())
    }

    pub(super) fn unopened(path: &Path, file_name: &str) -> Self {
        Self {
            path: path.into(),
            file_name: file_name.into(),
            scene: None,
            well: None,
            index: 0,
            options: OpenOptions::new(),
            is_mosaic: false,
            is_among_scenes: false,
            is_repeat: false,
        }
    }

    /// Its name in the summary, which no other input has.
    pub fn name(&self) -> String {
        match self.scene {
            Some(_) => format!("{} (scene {})", self.path.display(), self.index),
            None => self.path.display().to_string(),
        }
    }

    /// Its name in a message.
    pub fn display_name(&self) -> String {
        match &self.scene {
            Some(scene) => format!("scene {scene:?} of {}", self.path.display()),
            None => self.path.display().to_string(),
        }
    }

    /// `cells` for `cells.ome.tif`. A pattern's wildcards are no part of a name.
    pub fn stem(&self) -> String {
        let whole = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        let inner = Path::new(whole.file_stem().unwrap_or("image".as_ref()));
        let is_ome = inner.extension().is_some_and(|end| end.eq_ignore_ascii_case("ome"));
        let stem = inner.file_stem().filter(|_| is_ome).unwrap_or(inner.as_os_str());
        let stem = stem.to_string_lossy().replace(['*', '?', '{', '}'], "");
        if stem.trim_matches('.').is_empty() { "image".into() } else { stem }
    }

    /// What tells this scene's outputs from those of the others. A field in a plate's folder goes by
    /// its well. Another scene goes by its number, since its name is the file's text, and no safe path.
    fn scene_suffix(&self) -> String {
        match &self.well {
            _ if self.scene.is_none() => String::new(),
            Some(well) if is_folder_of_files(&self.path) => {
                let field = well.field.map(|field| format!("_f{field}")).unwrap_or_default();
                format!("_{}{field}", well.name())
            }
            _ => format!("_s{}", self.index),
        }
    }

    /// `template` with this input's name for [`NAME`].
    pub fn fill(&self, template: &str) -> String {
        let well = self.well.as_ref().map_or_else(|| format!("A/1/{}", self.index), Well::path);
        template.replace(WELL, &well).replace(NAME, &(self.stem() + &self.scene_suffix()))
    }

    /// This input's own file for an output that a command was given.
    pub fn own_path(&self, output: &Path) -> PathBuf {
        match output.to_str().filter(|text| text.contains(NAME) || text.contains(WELL)) {
            Some(template) => self.fill(template).into(),
            None if self.scene.is_some() => with_suffix(output, &self.scene_suffix()),
            None => output.into(),
        }
    }
}

/// `cells.ome.tif` becomes `cells_s0.ome.tif`.
pub fn scene_path(output: &Path, scene: usize) -> PathBuf {
    with_suffix(output, &format!("_s{scene}"))
}

/// Whether `path` is a folder whose files make one image, and not the fields of a plate.
pub fn is_folder_of_one_image(path: &Path, reading: &Reading) -> bool {
    let is_plate = || {
        scenes(path, reading)
            .is_ok_and(|all| all.iter().all(|(name, _)| Well::of_scene(name).is_some()))
    };
    is_folder_of_files(path) && !is_plate()
}

fn with_suffix(output: &Path, suffix: &str) -> PathBuf {
    let inner = output.with_extension("");
    let is_ome = inner.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ome"));
    let mut name = if is_ome { inner.with_extension("") } else { inner.clone() }.into_os_string();
    name.push(suffix);
    for extension in inner.extension().filter(|_| is_ome).into_iter().chain(output.extension()) {
        name.push(".");
        name.push(extension);
    }
    name.into()
}

/// How to open each scene that `reading` asks for, with its name.
pub fn scenes(file: &Path, reading: &Reading) -> Result<Vec<(String, OpenOptions)>> {
    let options = open_options(reading)?;
    let names = options.scenes(file)?;
    let Some(wanted) = value_of(reading, "scene") else {
        // Axes may make one image of files that would be scenes.
        if names.len() > 1 && value_of(reading, "axes").is_some() && options.axes_of(file).is_ok() {
            return Ok(vec![("Image:0".into(), options)]);
        }
        let by_index = |(index, name)| (name, options.clone().scene_index(index));
        return Ok(names.into_iter().enumerate().map(by_index).collect());
    };
    Ok(match wanted.parse::<usize>() {
        Ok(index) if !names.iter().any(|name| name == wanted) => {
            vec![(names.get(index).cloned().unwrap_or_default(), options.scene_index(index))]
        }
        _ => vec![(wanted.into(), options.scene_name(wanted))],
    })
}

fn value_of<'a>(reading: &'a Reading, key: &str) -> Option<&'a str> {
    reading.iter().rfind(|(own, _)| own == key).map(|(_, value)| value.as_str())
}

fn switch(reading: &Reading, key: &str) -> Result<bool> {
    let text = value_of(reading, key).unwrap_or("false");
    text.to_lowercase()
        .parse()
        .map_err(|_| Error::input(format!("{key} must be true or false, but is {text:?}.")))
}

/// All of `reading` but its scene.
pub fn open_options(reading: &Reading) -> Result<OpenOptions> {
    let mut options = OpenOptions::new();
    if let Some(axes) = value_of(reading, "axes") {
        options = options.axes(axes);
    }
    if let Some(text) = value_of(reading, "spacing") {
        let spacings = voxelmill_ops::parse_named(text).ok_or_else(|| {
            Error::input(format!(
                "--spacing must give numbers by axis, such as z=0.5,y=0.1,x=0.1, but is {text:?}."
            ))
        })?;
        for (axis, spacing) in spacings {
            options = options.spacing(axis.letter(), spacing);
        }
    }
    switch(reading, "stitch")?;
    options = options.incomplete(switch(reading, "incomplete")?);
    if let Some(level) = value_of(reading, "level") {
        options = options.level(level.parse().map_err(|_| {
            Error::input(format!("--level must be a whole number from 0, but is {level:?}."))
        })?);
    }
    Ok(options)
}

/// Opens a file that must be one image.
pub fn open_one(path: &Path, reading: &Reading) -> Result<crate::Image> {
    match &scenes(path, reading)?[..] {
        [(_, options)] => options.open(path),
        several => Err(Error::input(format!(
            "{} has {} scenes. Choose one, as in {{ path = '...', scene = 0 }}.",
            path.display(),
            several.len()
        ))),
    }
}

pub fn file_name(path: &Path) -> String {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.into());
    whole.file_name().unwrap_or("image".as_ref()).to_string_lossy().into_owned()
}

/// Without folders. Inputs that share a name are numbered in their order, as in `cells.tif (2)`.
pub fn file_names(paths: &[PathBuf]) -> Vec<String> {
    let mut names: Vec<_> = paths.iter().map(|path| file_name(path)).collect();
    let mut places = HashMap::<_, Vec<_>>::new();
    for (index, name) in names.iter().enumerate() {
        places.entry(name.clone()).or_default().push(index);
    }
    for (name, twins) in places.into_iter().filter(|(_, twins)| twins.len() > 1) {
        for (number, index) in (1..).zip(twins) {
            names[index] = format!("{name} ({number})");
        }
    }
    names
}
