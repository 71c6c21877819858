//! Finding an experiment's stacks.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::json;
use voxelmill_core::{Axis, Error, Notice, Result};
use voxelmill_engine::Image;
use voxelmill_io::janelia::{StackName, has_extension, series_of};

use super::options::Options;
use super::products::call;
use super::tree::{is_psf_folder, walk, without_derived};
use crate::OpenOptions;

/// One channel of one series. Its stacks share their geometry and PSF.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Channel {
    pub series: String,
    pub index: usize,
    /// `ch0`, `CamA_ch0`, or the file's name for it.
    pub name: String,
    /// Of the excitation, in nm.
    pub wavelength: Option<usize>,
}

impl Channel {
    pub fn has_wavelength(&self, key: &str) -> bool {
        self.wavelength.is_some() && key.trim_end_matches("nm").parse().ok() == self.wavelength
    }

    pub fn has_index(&self, key: &str) -> bool {
        key.trim_start_matches("ch").parse() == Ok(self.index)
    }

    pub fn answers_to(&self, key: &str) -> bool {
        self.name == key || self.has_index(key) || self.has_wavelength(key)
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", format!("{} {}", self.series, self.name).trim_start())?;
        self.wavelength.map_or(Ok(()), |nanometres| write!(f, " ({nanometres} nm)"))
    }
}

/// One channel at one time.
#[derive(Clone)]
pub struct Stack {
    pub file: PathBuf,
    pub channel: Channel,
    pub timepoint: usize,
    /// Its folder within the experiment, and how the names of its outputs start.
    pub folder: PathBuf,
    pub stem: OsString,
    /// The image that it is part of. `None` for a Janelia file, which is opened when its turn comes.
    whole: Option<Image>,
}

impl Stack {
    pub fn label(&self) -> String {
        self.folder.join(&self.stem).display().to_string()
    }

    pub fn is_janelia(&self) -> bool {
        self.whole.is_none()
    }

    pub fn open(&self) -> Result<Image> {
        let Some(whole) = &self.whole else { return open_volume(&self.file, OpenOptions::new()) };
        if whole.info().bytes() == 0 {
            return Err(Error::read(&self.file, "it holds no pixels."));
        }
        let index = |axis, index: usize| whole.info().axes.contains(axis).then_some(index);
        let place =
            json!({ "t": index(Axis::T, self.timepoint), "c": index(Axis::C, self.channel.index) });
        call("slice", &[whole], place)
    }
}

/// Opens a file that holds one volume, whatever it calls its planes.
pub fn open_volume(file: &Path, options: OpenOptions) -> Result<Image> {
    options.axes("zyx").open(file).map(|image| image.graph).map_err(|error| {
        match crate::Image::open(file).map(|image| image.shape()) {
            Ok(shape) if shape.len() != 3 => Error::read(
                file,
                format_args!("its shape is {shape:?}, which is not one stack of planes."),
            ),
            _ => error,
        }
    })
}

/// A file, or a folder tree.
#[derive(Clone, Copy)]
pub struct Experiment<'a> {
    pub input: &'a Path,
    pub output: &'a Path,
    pub options: &'a Options,
}

impl Experiment<'_> {
    pub fn is_tree(&self) -> bool {
        voxelmill_io::is_folder_of_files(self.input)
    }

    /// The Janelia stacks and CZI files in the tree, but for beads and results. Also gives warnings.
    pub fn files(&self) -> Result<(Vec<PathBuf>, Vec<Notice>)> {
        let psfs = self.options.deconvolution.iter().flat_map(|asked| &asked.psfs);
        let others = psfs.map(|(_, path)| path.as_path()).chain([self.output]);
        let others: Vec<_> = others.filter_map(|path| path.canonicalize().ok()).collect();
        let is_other = |path: &Path| {
            others.iter().any(|other| {
                other.file_name() == path.file_name()
                    && path.canonicalize().is_ok_and(|real| real == *other)
            })
        };
        let is_stack =
            |path: &Path| StackName::parse(path).is_some() || has_extension(path, &["czi"]);
        let (files, errors) = walk(
            self.input,
            |file| is_stack(file) && !is_other(file),
            |folder| is_psf_folder(folder) || is_other(folder),
        )?;
        let (files, derived) = without_derived(files);
        let unread = errors.iter().map(|error| format!("A folder was left out. {error}"));
        let derived = derived.iter().map(|folder| {
            format!(
                "Stacks in {} have the names of those above them, so they were taken for results and left out. To process them, give that folder itself.",
                folder.display()
            )
        });
        Ok((files, unread.chain(derived).map(super::adjusted).collect()))
    }

    /// A file's folder within the experiment.
    fn folder_of<'f>(&self, file: &'f Path) -> &'f Path {
        file.strip_prefix(self.input).ok().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    /// The stack that a Janelia file holds, by its name alone.
    pub fn named_stack(&self, file: &Path) -> Option<Stack> {
        let is_volume = self.options.axes.as_deref().is_none_or(|axes| axes == "zyx");
        let name = StackName::parse(file).filter(|_| is_volume)?;
        let folder = self.folder_of(file);
        let camera = name.camera.map(|camera| format!("Cam{camera}_")).unwrap_or_default();
        let channel = Channel {
            series: folder.join(series_of(&name.prefix)).display().to_string(),
            index: name.channel,
            name: format!("{camera}ch{}", name.channel),
            wavelength: Some(name.wavelength),
        };
        let timepoint = name.timepoint;
        let stem = file.file_stem()?.into();
        Some(Stack {
            file: file.into(),
            channel,
            timepoint,
            folder: folder.into(),
            stem,
            whole: None,
        })
    }

    /// The stacks in a file, and what had to be guessed about it.
    pub fn stacks_in(&self, file: &Path) -> Result<(Vec<Stack>, Vec<Notice>)> {
        if let Some(stack) = self.named_stack(file) {
            return Ok((vec![stack], Vec::new()));
        }
        let folder = self.folder_of(file);
        let real = file.canonicalize().ok().filter(|_| file.file_name().is_none());
        let mut stem = Path::new(real.as_deref().unwrap_or(file).file_stem().unwrap_or_default());
        if has_extension(stem, &["ome"]) {
            stem = Path::new(stem.file_stem().unwrap_or_default());
        }
        let mut stacks = Vec::new();
        let mut notices = Vec::new();
        let scenes = crate::scenes(file)?;
        for scene in self.chosen_scenes(file, &scenes)? {
            let opening =
                self.options.axes.iter().fold(OpenOptions::new(), |how, axes| how.axes(axes));
            let image = opening.scene_index(scene).open(file)?;
            notices.extend_from_slice(image.notices());
            // The input may be a pattern.
            let mut series = stem.to_string_lossy().replace(['*', '?'], "");
            if scenes.len() > 1 {
                series = format!("{series}_s{scene}");
            }
            let info = image.graph.info();
            for (timepoint, index) in
                (0..info.shape[0]).flat_map(|t| (0..info.shape[1]).map(move |c| (t, c)))
            {
                let excitation = info.light.get(index).and_then(|each| each.excitation);
                let channel = Channel {
                    series: folder.join(&series).display().to_string(),
                    index,
                    name: info.channels.get(index).cloned().unwrap_or_else(|| format!("ch{index}")),
                    wavelength: excitation.map(|nanometres| nanometres.round() as usize),
                };
                let stem = format!("{series}_t{timepoint:04}_c{index}").into();
                let file = file.into();
                let folder = folder.into();
                let whole = Some(image.graph.clone());
                stacks.push(Stack { file, channel, timepoint, folder, stem, whole });
            }
        }
        Ok((stacks, notices))
    }

    fn chosen_scenes(&self, file: &Path, scenes: &[String]) -> Result<Vec<usize>> {
        let Some(wanted) = &self.options.scene else { return Ok((0..scenes.len()).collect()) };
        let index = scenes.iter().position(|name| name == wanted).or_else(|| wanted.parse().ok());
        index.filter(|&index| index < scenes.len()).map(|index| vec![index]).ok_or_else(|| {
            Error::input(format!("{} has no scene {wanted:?}. It has: {scenes:?}.", file.display()))
        })
    }

    /// The seconds between the chosen timepoints, for each folder of the experiment whose files state
    /// them and agree. The output of one stack has no axis of time to keep them in.
    pub fn time_steps(&self) -> Result<HashMap<PathBuf, f64>> {
        let files = if self.is_tree() { self.files()?.0 } else { vec![self.input.into()] };
        let mut steps = HashMap::<_, Vec<_>>::new();
        for file in &files {
            let mut stacks = self.stacks_in(file)?.0;
            stacks.retain(|stack| self.wants(stack));
            let own = steps.entry(self.folder_of(file)).or_default();
            for series in stacks.chunk_by(|one, next| one.channel.series == next.channel.series) {
                let interval = series[0].whole.as_ref().and_then(|whole| whole.info().spacing[0]);
                let gaps = series.windows(2).map(|pair| pair[1].timepoint - pair[0].timepoint);
                own.extend(gaps.filter(|&gap| gap > 0).map(|gap| Some(interval? * gap as f64)));
            }
        }
        let agreed = |(folder, mut own): (&Path, Vec<_>)| {
            own.dedup();
            if let [Some(step)] = own[..] { Some((folder.into(), step)) } else { None }
        };
        Ok(steps.into_iter().filter_map(agreed).collect())
    }

    pub fn wants(&self, stack: &Stack) -> bool {
        let is_named = |keys: &Vec<String>| keys.iter().any(|key| stack.channel.answers_to(key));
        self.options.wants_timepoint(stack.timepoint)
            && self.options.channels.as_ref().is_none_or(is_named)
    }
}
