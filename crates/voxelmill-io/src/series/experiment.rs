//! Files that are laid out along time, channel and depth, in one scene or in many.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use voxelmill_core::{Axis, Error, ImageInfo, Result, Source};

use super::agreement::Agreement;
use super::coordinates::{Coordinates, Index};
use super::{recognise_member, wavelengths_of};
use crate::array::Array;
use crate::calibration;
use crate::janelia::{Acquisition, StackName};
use crate::open::{Container, Hints, StoredScene, stopped_early};

const AXES: [Axis; 3] = [Axis::T, Axis::C, Axis::Z];

struct Experiment {
    /// The folder, pattern or template.
    path: PathBuf,
    scenes: Vec<Vec<Coordinates>>,
    /// The channels that most fields of each label have.
    usual: BTreeMap<Vec<Index>, Channels>,
    hints: Hints,
}

type Channels = BTreeSet<Vec<(String, Option<i64>)>>;

fn channels_of(files: &[Coordinates]) -> Channels {
    files.iter().map(|file| file.place(1)).collect()
}

pub fn open(path: &Path, files: Vec<Coordinates>, hints: Hints) -> Box<dyn Container> {
    let mut scenes = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        scenes.entry(file.scene()).or_default().push(file);
    }
    let scenes: Vec<_> = scenes.into_values().collect();
    let mut counts = BTreeMap::<_, usize>::new();
    for files in &scenes {
        *counts.entry((files[0].labels.clone(), channels_of(files))).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|((_, channels), count)| (*count, channels.len()));
    let usual = counts.into_iter().map(|(kind, _)| kind).collect();
    Box::new(Experiment { path: path.into(), scenes, usual, hints })
}

fn name_of(file: &Coordinates) -> String {
    file.path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// A file of one scene, with the shape and type of `like`.
fn open_member(path: &Path, level: usize, like: Option<&ImageInfo>) -> Result<StoredScene> {
    let refused = |problem: &str| {
        Error::read(
            path,
            format_args!(
                "{problem}, so it is no part of one image with the files beside it. Open it alone, or choose like files with a pattern."
            ),
        )
    };
    let container = recognise_member(path, Hints::default())?;
    if container.scene_names().len() > 1 {
        return Err(refused("it has several scenes"));
    }
    let scene = container.open_scene(0, level)?;
    let info = scene.source.info();
    match like {
        _ if scene.source.files().len() > 1 && !path.is_dir() => {
            Err(refused("it belongs to a set of files"))
        }
        Some(first) if (info.shape, info.dtype) != (first.shape, first.dtype) => {
            Err(refused(&format!(
                "it is {} of shape {:?}, and the first file {} of shape {:?}",
                info.dtype, info.shape, first.dtype, first.shape
            )))
        }
        _ => Ok(scene),
    }
}

impl Experiment {
    fn refusal(&self, problem: &str) -> Error {
        Error::read(&self.path, problem)
    }

    /// The files of the whole timepoints in C order, and how many places there are along each axis.
    fn arrange<'a>(&self, files: &'a [Coordinates]) -> Result<(Vec<&'a Coordinates>, [usize; 3])> {
        // Otherwise the later channels would take the place of a lost one.
        let (own, usual) = (channels_of(files), &self.usual[&files[0].labels]);
        let has_own_stains = files[0].stain.is_some() && !own.is_subset(usual);
        if !usual.is_subset(&own) && !has_own_stains {
            return Err(self.refusal(&format!(
                "files are missing: {} has {} of the {} channels of the other scenes. Restore them, or open its files with a pattern.",
                files[0].scene_name(),
                own.intersection(usual).count(),
                usual.len()
            )));
        }
        let mut sorted = BTreeMap::new();
        for file in files {
            if let Some(twin) = sorted.insert([0, 1, 2].map(|axis| file.place(axis)), file) {
                let (one, other) = (name_of(twin), name_of(file));
                return Err(self.refusal(&format!("{one} and {other} have the same place. Say what tells them apart, with {{t}}, {{c}}, {{z}} or {{scene}}.")));
            }
        }
        let places =
            [0, 1, 2].map(|axis| sorted.keys().map(|at| &at[axis]).collect::<BTreeSet<_>>());
        // Times such as `5min` and `30min` count nothing, and so need not be even.
        let is_timed = files[0].axes[0]
            .iter()
            .any(|index| index.text.parse().ok() == files[0].seconds && files[0].seconds.is_some());
        let may_skip_times = self.hints.is_incomplete || is_timed;
        for axis in [0, 2].into_iter().skip(may_skip_times.into()) {
            // The first part that varies must rise in equal steps, or a file is missing unnoticed.
            let parts = places[axis].first().map_or(0, |place| place.len());
            let numbers = |part: usize| {
                places[axis].iter().filter_map(|place| place.get(part)?.1).collect::<BTreeSet<_>>()
            };
            let numbers = Vec::from_iter(
                (0..parts).map(numbers).find(|all| all.len() > 1).unwrap_or_default(),
            );
            let step = numbers.windows(2).map(|pair| pair[1].abs_diff(pair[0])).min().unwrap_or(0);
            if let Some(pair) = numbers
                .windows(2)
                .find(|pair| pair[1].abs_diff(pair[0]) > step.saturating_add(step / 2))
            {
                let [before, after] = [pair[0], pair[1]].map(|number| number as f64 / 1e6);
                return Err(self.refusal(&format!(
                    "its files are not evenly numbered along {}: {before} is followed by {after}. Restore what is missing, or {}.",
                    AXES[axis],
                    if axis == 0 { "take the timepoints that there are with incomplete=True or --incomplete" } else { "choose a run of files with a pattern" }
                )));
            }
        }
        let counts = [0, 1, 2].map(|axis| places[axis].len());
        let per_frame = counts[1].saturating_mul(counts[2]);
        let files: Vec<_> = sorted.values().copied().collect();
        let frames = files.chunk_by(|a, b| a.place(0) == b.place(0));
        let whole = frames.clone().take_while(|frame| frame.len() == per_frame).count();
        if let Some(short) =
            frames.clone().nth(whole).filter(|_| whole == 0 || !self.hints.is_incomplete)
        {
            return Err(self.refusal(&format!(
                "files are missing: the timepoint of {} has {} of its {per_frame}. Restore them, or keep the timepoints before it with incomplete=True or --incomplete.",
                name_of(short[0]),
                short.len()
            )));
        }
        Ok((files[..whole * per_frame].to_vec(), counts))
    }
}

/// Names the channels and gives their light, from the first file of each and from its name.
fn describe_channels(info: &mut ImageInfo, firsts: &[(&Coordinates, ImageInfo)]) {
    let mut names = Vec::new();
    let mut lights = Vec::new();
    for (file, own) in firsts {
        let mut light = wavelengths_of(own);
        if let [only] = &mut light[..] {
            only.excitation = only.excitation.or(file.nanometres);
            names.extend(own.channels.first().or(file.stain.as_ref()).cloned());
        } else {
            names.extend_from_slice(&own.channels);
        }
        lights.extend(light);
    }
    info.channels = if names.len() == lights.len() { names } else { Vec::new() };
    calibration::set_light(info, lights);
}

/// Adds what a Janelia microscope saved beside its stacks. Says so if the channels' steps differ.
fn add_settings(
    info: &mut ImageInfo,
    firsts: &[(&Coordinates, ImageInfo)],
) -> Result<Option<String>> {
    let channels: Option<Vec<_>> =
        firsts.iter().map(|(file, _)| Some(StackName::parse(&file.path)?.channel)).collect();
    let Some(channels) = channels.filter(|_| info.geometry.is_none()) else { return Ok(None) };
    let Some(settings) = Acquisition::beside(&firsts[0].0.path, true)? else { return Ok(None) };
    settings.describe(channels[0], info);
    let differs =
        channels.iter().any(|&channel| settings.step(channel) != settings.step(channels[0]));
    Ok(differs.then(|| format!("{} gives its channels different steps", settings.path.display())))
}

impl Container for Experiment {
    fn format(&self) -> &'static str {
        "series of files"
    }

    fn is_interpreted(&self) -> bool {
        true
    }

    fn scene_names(&self) -> Vec<String> {
        self.scenes.iter().map(|files| files[0].scene_name()).collect()
    }

    /// The scenes follow from the names alone, which change with their folders.
    fn documents(&self) -> Vec<PathBuf> {
        let folders: BTreeSet<_> =
            self.scenes.iter().flatten().filter_map(|file| file.path.parent()).collect();
        folders.into_iter().map(PathBuf::from).collect()
    }

    fn open_scene(&self, index: usize, level: usize) -> Result<StoredScene> {
        let (mut files, [planned, channels, slices]) = self.arrange(&self.scenes[index])?;
        let mut scene = open_member(&files[0].path, level, None)?;
        let member = scene.source.info().clone();
        if slices > 1 && member.shape[Axis::Z.index()] > 1 {
            return Err(self.refusal(&format!("{} is named like a slice, but is a stack. Say what its names count, with {{t}}, {{c}} or {{scene}}.", name_of(files[0]))));
        }
        let mut layout = scene.source.layout();
        let mut agreement = Agreement::new(&member);
        let mut by_channel: Vec<Agreement> = Vec::new();
        let mut firsts = Vec::new();
        let mut depths = Vec::new();
        let per_frame = channels * slices;
        for (number, &file) in files.clone().iter().enumerate() {
            let own = match open_member(&file.path, level, Some(&member)) {
                Err(_) if self.hints.is_incomplete && number >= per_frame => {
                    files.truncate(number - number % per_frame);
                    break;
                }
                opened => opened?,
            };
            let (info, name) = (own.source.info(), name_of(file));
            let along = if planned > 1 {
                Axis::T
            } else if channels > 1 {
                Axis::C
            } else {
                Axis::Z
            };
            agreement.add_calibration(&name, info, along);
            depths.extend((number < slices).then_some(info.origin[2]));
            if number < per_frame && number % slices == 0 {
                firsts.push((file, info.clone()));
                by_channel.push(Agreement::new(info));
            }
            let channel = &mut by_channel[number / slices % channels];
            let problem = match channel.add_channels(&name, info) {
                Ok(None) => channel.unlike_stains.take(),
                Ok(Some(_)) => {
                    Some(format!("{name} has its channels in another order than the first file"))
                }
                Err(problem) => Some(problem),
            };
            if let Some(problem) = problem {
                return Err(self.refusal(&format!("{problem}. Choose like files with a pattern.")));
            }
            let own_layout = own.source.layout();
            layout.scratch_bytes = layout.scratch_bytes.max(own_layout.scratch_bytes);
            layout.chunk =
                std::array::from_fn(|axis| layout.chunk[axis].max(own_layout.chunk[axis]));
            scene.levels = scene.levels.min(own.levels);
            scene.corrections.extend(own.corrections);
        }
        let frames = files.len() / per_frame;
        let Agreement { common: mut info, mut conflicts, .. } = agreement;
        for (axis, count) in [frames, channels, slices].into_iter().enumerate() {
            info.shape[axis] = member.shape[axis].saturating_mul(count);
            info.spacing[axis] =
                info.spacing[axis].filter(|_| count == 1 || member.shape[axis] > 1);
        }
        let times: Vec<_> =
            files.iter().step_by(per_frame).filter_map(|file| file.seconds).collect();
        info.spacing[0] = info.spacing[0].or(calibration::even_step(&times, info.shape[0]));
        info.spacing[2] = info.spacing[2].or(calibration::even_step(&depths, info.shape[2]));
        describe_channels(&mut info, &firsts);
        let conflict = add_settings(&mut info, &firsts)?;
        conflicts[2] = conflicts[2].take().or(conflict);
        calibration::drop_implausible(&mut info);
        // Where the names count time, the pages of a file are slices.
        if planned > 1 || info.spacing[2].is_some() || StackName::parse(&files[0].path).is_some() {
            scene.guessed = scene.guessed.without(Axis::Z);
        }
        info.guessed = info.guessed.iter().filter(|&axis| scene.guessed.contains(axis)).collect();
        scene.corrections.sort_unstable();
        scene.corrections.dedup();
        scene.notices.extend(stopped_early(&self.path, frames, planned));
        let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
        let array = Array::of_parts(info, member.shape, layout, paths.clone(), move |number| {
            Ok(Arc::<dyn Source>::from(open_member(&paths[number], level, Some(&member))?.source))
        });
        Ok(StoredScene { source: Box::new(array), conflicts, ..scene })
    }
}
