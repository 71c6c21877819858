//! Opening an image: finding its format and choosing a scene.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use voxelmill_core::{
    Axes, Axis, Correction, DType, Error, ImageInfo, Notice, NoticeKind, Result, Source,
};

use crate::listing::Listing;
use crate::recognise::recognise;
use crate::relabel::{self, Relabelled};
use crate::remote;
use crate::spill::Spilling;

/// One of the positions, wells or series of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scene {
    Index(usize),
    Name(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenOptions {
    /// Needed when the file has several.
    pub scene: Option<Scene>,
    /// The level of a pyramid, from 0 for the full resolution.
    pub level: usize,
    /// A new letter for each axis that the image would otherwise have.
    pub axes: Option<String>,
    /// Replaces the file's spacing, by the index of the axis after relabelling.
    pub spacing: [Option<f64>; 5],
    /// Leaves out `t`, `c` and `z` where they have length one.
    pub squeeze: bool,
    /// The image comes from a stored recipe, perhaps of an earlier release. Ambiguous axes and
    /// conflicting spacings are then accepted, as they were the first time.
    pub is_from_recipe: bool,
    pub hints: Hints,
}

/// The choices that decide which scenes a file has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hints {
    /// Takes what is whole of an acquisition that stopped, or of a set that lacks files.
    pub is_incomplete: bool,
    /// Takes the files of a folder, or the pages of a slide, simply in their order.
    pub is_literal: bool,
    /// Takes each tile of a mosaic as a scene, where they would open joined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub splits_tiles: bool,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self {
            scene: None,
            level: 0,
            axes: None,
            spacing: [None; 5],
            squeeze: true,
            is_from_recipe: false,
            hints: Hints::default(),
        }
    }
}

pub struct Opened {
    pub source: Arc<dyn Source>,
    /// The format's name, for people.
    pub format: &'static str,
    pub notices: Vec<Notice>,
    /// How many levels the scene has: one without a pyramid.
    pub levels: usize,
    /// For remote files, a text that changes when they do. Empty for local ones.
    pub revision: String,
    /// The ways in which an earlier release read the same file differently.
    pub corrections: Vec<Correction>,
    /// See [`Container::is_interpreted`].
    pub is_interpreted: bool,
}

/// A file whose format is known and whose scenes are listed. Each format implements this.
pub trait Container: Send + Sync {
    fn format(&self) -> &'static str;

    /// At least one.
    fn scene_names(&self) -> Vec<String>;

    /// The local files that were read to list the scenes.
    fn documents(&self) -> Vec<PathBuf>;

    /// Opens a scene at a pyramid level. If the scene lacks `level`, any level may be returned, and
    /// [`open`] reports the error.
    fn open_scene(&self, index: usize, level: usize) -> Result<StoredScene>;

    /// Whether [`Hints::is_literal`] would give another image.
    fn is_interpreted(&self) -> bool {
        false
    }

    /// The recipe that voxelmill recorded in the file, as JSON.
    fn provenance(&self) -> Option<String> {
        None
    }
}

/// A scene as its file describes it, before the caller's options apply.
pub struct StoredScene {
    /// Has `t`, `c` and `z` even where their length is one.
    pub source: Box<dyn Source>,
    /// The axes that had no label in the file.
    pub guessed: Axes,
    /// The reason why the axes cannot be guessed, if so. The caller must then give them.
    pub needs_axes: Option<String>,
    /// For each axis, how the files contradict each other. The caller must then give its spacing.
    pub conflicts: [Option<String>; 5],
    /// Whether `t` and `c` stay as they are even if the caller names them in the other order.
    pub keeps_t_and_c: bool,
    pub levels: usize,
    pub revision: String,
    pub notices: Vec<Notice>,
    pub corrections: Vec<Correction>,
    /// A correction that affects only the axes' letters. It does not apply if the caller gives the
    /// axes.
    pub axes_correction: Option<Correction>,
}

impl StoredScene {
    /// A local scene without a pyramid. With `axes_guessed`, none of `t`, `c` and `z` is certain.
    pub fn new(source: impl Source, axes_guessed: bool) -> Self {
        let info = source.info();
        let is_guess = |&axis: &Axis| {
            (axes_guessed && info.shape[axis.index()] > 1) || info.guessed.contains(axis)
        };
        Self {
            guessed: [Axis::T, Axis::C, Axis::Z].into_iter().filter(is_guess).collect(),
            source: Box::new(source),
            needs_axes: None,
            conflicts: Default::default(),
            keeps_t_and_c: false,
            levels: 1,
            revision: String::new(),
            notices: Vec::new(),
            corrections: Vec::new(),
            axes_correction: None,
        }
    }
}

/// The warning for an acquisition of which only `frames` timepoints are whole.
pub fn stopped_early(path: &Path, frames: usize, planned: usize) -> Option<Notice> {
    let message = format!(
        "{} ends after {frames} of its {planned} planned time points, so the image has the {frames} that are whole.",
        path.display()
    );
    (frames < planned).then(|| Notice::new(NoticeKind::Adjusted, message))
}

/// Opens an image without reading its pixels.
pub fn open(path: &Path, options: &OpenOptions) -> Result<Opened> {
    let (mut scene, listing) = stored_scene(path, options)?;
    let (format, is_interpreted) = (listing.container.format(), listing.container.is_interpreted());
    let doubted = scene.source.info().doubted;
    let was_saved_as_guess = scene.source.info().guessed.count() > 0;
    let source = Relabelled::new(scene.source, scene.guessed, scene.keeps_t_and_c, options, path)?;
    let info = source.info();
    let shape = info.axes.pick(&info.shape);
    if options.axes.is_none() {
        if let Some(problem) = scene.needs_axes.filter(|_| !options.is_from_recipe) {
            return Err(Error::input(format!(
                "The axes of {} cannot be told: {problem}. To read it as one image of shape {shape:?}, name its axes with axes= or --axes, such as \"{}\".",
                path.display(),
                info.axes
            )));
        }
        if !was_saved_as_guess && !options.is_from_recipe && is_like_a_picture(info) {
            return Err(Error::input(format!(
                "{} is uint8 of shape {shape:?}, and so probably a colour picture, but does not label its axes. Name them with axes= or --axes: \"yxc\", or \"zyx\" if it is a narrow stack.",
                path.display()
            )));
        }
        scene.corrections.extend(scene.axes_correction);
    }
    for (stored, conflict) in Axis::ALL.into_iter().zip(&scene.conflicts) {
        let axis = source.spacing_of(stored).filter(|axis| options.spacing[axis.index()].is_none());
        if let Some((axis, conflict)) =
            axis.zip(conflict.as_ref()).filter(|_| !options.is_from_recipe)
        {
            return Err(Error::input(format!(
                "The files of {} are not one image: {conflict}. Choose like files with a pattern, or give the spacing along {axis} that holds for all with spacing= or --spacing.",
                path.display()
            )));
        }
    }
    if let Some((axis, size)) = doubted
        && info.axes.contains(axis)
        && info.spacing[axis.index()].is_none()
    {
        let message = format!(
            "{} states a spacing of {} along {axis}, which is not used: it has no unit, or is a printer's or no instrument's. If it is right, give it in µm or seconds with spacing= or --spacing.",
            path.display(),
            size as f32
        );
        scene.notices.push(Notice::new(NoticeKind::Adjusted, message));
    }
    if info.guessed.count() > 0 {
        let cause = if was_saved_as_guess {
            "was made from a file that does not label all its axes"
        } else {
            "does not label all its axes"
        };
        let message = format!(
            "{} {cause}, so its shape {shape:?} is taken as \"{}\". Give axes= or --axes to confirm or correct that.",
            path.display(),
            info.axes
        );
        scene.notices.push(Notice::new(NoticeKind::Axes, message));
    }
    let StoredScene { notices, levels, revision, corrections, .. } = scene;
    let source = Spilling::where_useful(Box::new(source));
    Ok(Opened { source, format, notices, levels, revision, corrections, is_interpreted })
}

/// Whether an image that was guessed to be `zyx` looks like rows, columns and three or four
/// colours.
fn is_like_a_picture(info: &ImageInfo) -> bool {
    info.guessed.contains(Axis::Z)
        && info.dtype == DType::U8
        && matches!(info.shape, [1, 1, rows, columns, 3 | 4] if rows.min(columns) >= 8)
}

/// The facts about an image that are known even if [`open`] would ask for its axes or spacing.
pub struct Outline {
    pub axes: Axes,
    pub levels: usize,
}

pub fn outline(path: &Path, options: &OpenOptions) -> Result<Outline> {
    let scene = stored_scene(path, options)?.0;
    let source = Relabelled::new(scene.source, scene.guessed, scene.keeps_t_and_c, options, path)?;
    Ok(Outline { axes: source.info().axes, levels: scene.levels })
}

/// The chosen level of the chosen scene. Axes that fit only the files in their plain order ask for
/// that order.
fn stored_scene(path: &Path, options: &OpenOptions) -> Result<(StoredScene, Arc<Listing>)> {
    let found = scene_with(path, options, options.hints);
    let Some(letters) = options.axes.as_ref().filter(|_| !remote::is_url(path)) else {
        return found;
    };
    let fits = |scene: &StoredScene| relabel::fits(scene.source.info(), letters, options.squeeze);
    if found
        .as_ref()
        .is_ok_and(|(scene, listing)| fits(scene) || !listing.container.is_interpreted())
    {
        return found;
    }
    let plain = scene_with(path, options, Hints { is_literal: true, ..options.hints });
    plain.ok().filter(|(scene, _)| fits(scene)).map_or(found, Ok)
}

fn scene_with(
    path: &Path,
    options: &OpenOptions,
    hints: Hints,
) -> Result<(StoredScene, Arc<Listing>)> {
    let wanted = options.scene.as_ref();
    let kept = Listing::kept(path, hints).filter(|listing| listing.choose(path, wanted).is_ok());
    let listing = match kept {
        Some(listing) => listing,
        None => Listing::read(path, hints)?,
    };
    let scene = listing.container.open_scene(listing.choose(path, wanted)?, options.level)?;
    if options.level >= scene.levels {
        let choice = match scene.levels {
            1 => "It has no pyramid that voxelmill reads, so leave out the level".into(),
            levels => format!("Choose from 0, the full resolution, to {}", levels - 1),
        };
        let path = path.display();
        let level = options.level;
        return Err(Error::input(format!("{path} has no level {level}. {choice}.")));
    }
    Ok((scene, listing))
}

/// The names of a file's scenes, in order.
pub fn scenes(path: &Path, hints: Hints) -> Result<Vec<String>> {
    // Use the cache only for single files. A store lists its scenes in many files, and only the
    // topmost are checked for changes.
    let kept = Listing::kept(path, hints).filter(|_| path.is_file());
    match kept {
        Some(listing) => Ok(listing.names.clone()),
        None => Ok(Listing::read(path, hints)?.names.clone()),
    }
}

/// The recipe that voxelmill recorded in a file, as JSON.
pub fn provenance(path: &Path) -> Option<String> {
    recognise(path, Hints::default()).ok()?.provenance()
}
