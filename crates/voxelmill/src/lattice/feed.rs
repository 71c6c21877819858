//! Turning files into tasks. What would spoil a whole channel is found here, before any work.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use voxelmill_core::{Axis, DType, Error, ErrorKind, ImageInfo, Result};
use voxelmill_engine::{Image, Settings};
use voxelmill_ops::api::Deskew;
use voxelmill_ops::declare::Operation;
use voxelmill_ops::deconvolve::Series;

use super::discover::{Channel, Experiment, Stack};
use super::keys::ChannelRegistry;
use super::options::Background;
use super::products::{Products, call, paths};
use super::remote::RemoteRun;
use super::setup::Setup;
use super::summary::Used;
use super::task::StackTask;
use super::{adjusted, offset};
use crate::batch::{Candidate, Checker, Feed};
use crate::provenance::corrected;
use crate::save::plan_graph;

pub struct StackFeed<'a> {
    experiment: Experiment<'a>,
    /// `None` where other processes compute, on devices that this one cannot plan for.
    settings: Option<&'a Settings>,
    remote_run: Option<&'a RemoteRun>,
    registry: ChannelRegistry,
    /// The channels in use.
    channels: Vec<Channel>,
    setups: HashMap<Channel, Arc<Setup>>,
    /// The earliest stack of each channel, whether or not it is wanted.
    earliest: HashMap<Channel, Stack>,
    /// The outputs of the first stack of each channel, which stand for those of the others.
    models: HashMap<Channel, Vec<ImageInfo>>,
    /// The channels that could not be set up in this look at a watched folder.
    waiting: Vec<Channel>,
    has_warned: bool,
    /// Each channel's geometry and PSF, for the summary.
    pub used: Vec<Used>,
}

impl<'a> Feed for StackFeed<'a> {
    type Task = StackTask<'a>;

    fn take_all(&mut self, checker: &mut Checker<'_>) -> Result<Vec<Self::Task>> {
        let mut stacks = self.list_stacks(checker)?;
        self.meet(&mut stacks);
        self.registry.check_choice(self.experiment.options)?;
        checker.reporter.notices(&self.registry.unused_psfs(self.experiment.options))?;
        if stacks.is_empty() && !checker.reporter.has_outcomes() {
            return Err(Error::input(
                "No stack has the chosen timepoints and channels. Both count from 0.",
            ));
        }
        stacks.sort_by(|a, b| {
            (&a.channel.series, a.timepoint).cmp(&(&b.channel.series, b.timepoint))
        });
        self.refuse_existing(&stacks, checker)?;
        let mut tasks = Vec::new();
        for stack in stacks {
            checker.reporter.tick()?;
            if !self.setups.contains_key(&stack.channel) {
                match stack.open() {
                    Ok(image) => self.set_up(&stack, &image, checker)?,
                    Err(error) => {
                        checker.reporter.fail(stack.label(), error)?;
                        continue;
                    }
                }
            }
            tasks.push(self.accept(stack, false, checker)?);
        }
        Ok(tasks)
    }

    fn begin_watch(&mut self) -> Result<String> {
        let input = self.experiment.input.display();
        if !self.experiment.is_tree() {
            return Err(Error::input(format!(
                "Only a folder can be watched, and {input} is none. Give the folder that the microscope saves to."
            )));
        }
        self.dry_run().map(|()| input.to_string())
    }

    /// Names tell of channels before their files are finished, and so of two that share a
    /// wavelength before either has taken its PSF.
    fn begin_poll(&mut self, checker: &mut Checker<'_>) -> Result<Vec<PathBuf>> {
        let (files, notices) = self.experiment.files()?;
        checker.reporter.notices(&notices)?;
        self.waiting.clear();
        let mut named = files.iter().filter_map(|file| self.experiment.named_stack(file)).collect();
        self.meet(&mut named);
        Ok(files)
    }

    fn tasks_for_file(
        &mut self,
        candidate: &Candidate,
        is_last: bool,
        checker: &mut Checker<'_>,
    ) -> Result<Option<Vec<Self::Task>>> {
        let Candidate { file, is_repeat, .. } = candidate;
        let is_final = is_last || candidate.is_stalled;
        let label = self.label(file);
        let give_up = |label, error, checker: &mut Checker<'_>| {
            if is_final {
                checker.reporter.fail(label, error).map(|()| Some(Vec::new()))
            } else {
                Ok(None)
            }
        };
        let mut stacks = match self.experiment.stacks_in(file) {
            Ok((stacks, notices)) => checker.reporter.notices(&notices).map(|()| stacks)?,
            Err(error) => return give_up(label, error, checker),
        };
        checker.reporter.forget(&label);
        self.meet(&mut stacks);
        if !is_repeat {
            self.refuse_existing(&stacks, checker)?;
        }
        for stack in &stacks {
            if !is_last && self.waiting.contains(&stack.channel) {
                return Ok(None);
            }
            let image = match stack.open() {
                Ok(image) => image,
                Err(error) => return give_up(stack.label(), error, checker),
            };
            if !self.setups.contains_key(&stack.channel)
                && let Err(error) = self.set_up(stack, &image, checker)
            {
                // Settings and beads may be saved after the first stacks.
                return match error.kind() {
                    ErrorKind::Input | ErrorKind::Read if is_last => {
                        give_up(stack.label(), error, checker)
                    }
                    ErrorKind::Input | ErrorKind::Read => {
                        self.waiting.push(stack.channel.clone());
                        let message = format!("Some stacks wait until this is mended: {error}");
                        checker.reporter.notices(&[adjusted(message)]).map(|()| None)
                    }
                    _ => Err(error),
                };
            }
            if image.info().shape[Axis::Z.index()] < self.setups[&stack.channel].planes && !is_final
            {
                return Ok(None);
            }
        }
        stacks
            .into_iter()
            .map(|stack| self.accept(stack, *is_repeat, checker))
            .collect::<Result<_>>()
            .map(Some)
    }

    /// Warns of options that match nothing so far. A later series may still match them, so they are
    /// an error only if the watch ends with nothing done.
    fn end_poll(&mut self, is_last: bool, checker: &mut Checker<'_>) -> Result<()> {
        let options = self.experiment.options;
        if self.registry.is_empty() || !(self.registry.is_telling || is_last) {
            return Ok(());
        }
        checker.reporter.notices(&self.registry.unused_psfs(options))?;
        match self.registry.check_choice(options) {
            Err(error) if is_last && !checker.reporter.has_outcomes() => Err(error),
            Err(error) if !std::mem::replace(&mut self.has_warned, true) => {
                checker.reporter.notices(&[adjusted(format!("{error} The watch goes on."))])
            }
            _ => Ok(()),
        }
    }
}

impl<'a> StackFeed<'a> {
    pub fn new(
        experiment: Experiment<'a>,
        settings: &'a Settings,
        remote_run: Option<&'a RemoteRun>,
    ) -> Self {
        Self {
            experiment,
            settings: remote_run.is_none().then_some(settings),
            remote_run,
            registry: ChannelRegistry::default(),
            channels: Vec::new(),
            setups: HashMap::new(),
            earliest: HashMap::new(),
            models: HashMap::new(),
            waiting: Vec::new(),
            has_warned: false,
            used: Vec::new(),
        }
    }

    /// Claims a stack's outputs, and counts their space.
    fn accept(
        &self,
        stack: Stack,
        is_repeat: bool,
        checker: &mut Checker<'_>,
    ) -> Result<StackTask<'a>> {
        let Experiment { options, output, .. } = self.experiment;
        checker.begin(&stack.label(), is_repeat);
        let paths = paths(&stack, options, output);
        paths.iter().try_for_each(|path| checker.claim(path))?;
        for (path, info) in paths.iter().zip(self.models.get(&stack.channel).into_iter().flatten())
        {
            checker.count_space(path, info)?;
        }
        checker.accept(&stack.label());
        let setup = Arc::clone(&self.setups[&stack.channel]);
        let Self { experiment, remote_run, .. } = *self;
        Ok(StackTask { experiment, remote_run, stack, setup, is_repeat })
    }

    fn list_stacks(&self, checker: &mut Checker<'_>) -> Result<Vec<Stack>> {
        let experiment = &self.experiment;
        let reporter = &mut checker.reporter;
        let mut stacks = Vec::new();
        let (files, notices) =
            if experiment.is_tree() { experiment.files()? } else { Default::default() };
        reporter.notices(&notices)?;
        if files.is_empty() {
            let explain = |error: Error| match error.kind() {
                ErrorKind::Read | ErrorKind::Input if experiment.is_tree() => {
                    Error::input(format!(
                        "{} holds no CZI files, and no stacks with names such as cell_ch0_stack0000_488nm_0000000msec_0001234567msecAbs.tif. Nor is it one image: {error}",
                        experiment.input.display()
                    ))
                }
                _ => error,
            };
            let (stacks, notices) = experiment.stacks_in(experiment.input).map_err(explain)?;
            return reporter.notices(&notices).map(|()| stacks);
        }
        for file in files {
            reporter.tick()?;
            match experiment.stacks_in(&file) {
                Ok((found, notices)) => {
                    reporter.notices(&notices)?;
                    stacks.extend(found);
                }
                Err(error) => reporter.fail(self.label(&file), error)?,
            }
        }
        Ok(stacks)
    }

    fn label(&self, file: &Path) -> String {
        file.strip_prefix(self.experiment.input).unwrap_or(file).display().to_string()
    }

    fn refuse_existing(&self, stacks: &[Stack], checker: &Checker<'_>) -> Result<()> {
        let Experiment { options, output, .. } = self.experiment;
        let mut outputs = stacks.iter().flat_map(|stack| paths(stack, options, output));
        outputs.try_for_each(|path| checker.refuse_existing(&path))
    }

    /// Fails if resuming would put corrected `images` beside those of an earlier release.
    fn refuse_outdated(
        &self,
        stack: &Stack,
        images: &[Image],
        checker: &Checker<'_>,
    ) -> Result<()> {
        let Experiment { options, output, .. } = self.experiment;
        if !checker.shared.keeps_earlier_results() {
            return Ok(());
        }
        let journal = &checker.shared.journal;
        for (path, image) in paths(stack, options, output).iter().zip(images) {
            if let Some(corrected) = corrected([image])
                && journal.has_earlier_output_in(path.parent().unwrap_or(output))
            {
                // Of this kind, since a watch waits for other errors to be mended.
                let refusal = voxelmill_io::outdated_error(output, &corrected);
                return Err(Error::new(ErrorKind::Exists, refusal.to_string()));
            }
        }
        Ok(())
    }

    /// Takes note of the channels of `stacks`, and leaves those stacks that are wanted.
    fn meet(&mut self, stacks: &mut Vec<Stack>) {
        for stack in &*stacks {
            self.registry.count(stack);
            if self
                .earliest
                .get(&stack.channel)
                .is_none_or(|known| stack.timepoint < known.timepoint)
            {
                self.earliest.insert(stack.channel.clone(), stack.clone());
            }
        }
        stacks.retain(|stack| self.experiment.wants(stack));
        for stack in stacks {
            if !self.channels.contains(&stack.channel) {
                self.channels.push(stack.channel.clone());
            }
        }
    }

    /// It is found in the earliest stack, so that the choice of timepoints does not change it. If that
    /// is damaged or unfinished, `image` serves.
    fn background(&self, stack: &Stack, image: &Image) -> Result<Option<f64>> {
        match self.experiment.options.background {
            Some(Background::Auto) => {
                let earliest = self.earliest.get(&stack.channel).unwrap_or(stack);
                let found = earliest.open().and_then(|earliest| offset::estimate(&earliest));
                found.or_else(|_| offset::estimate(image)).map(Some)
            }
            Some(Background::Level(level)) => Ok(Some(level)),
            None => Ok(None),
        }
    }

    /// Sets up a channel, and plans its first stack to see that the options and the device will do.
    fn set_up(&mut self, stack: &Stack, image: &Image, checker: &mut Checker<'_>) -> Result<()> {
        let Experiment { options, output, .. } = self.experiment;
        let setup =
            Setup::new(stack, image, options, &self.channels, self.background(stack, image)?)?;
        let images = match Products::new(stack, &setup, options) {
            // The stack's own fault, which its task will report.
            Err(error) if error.kind() == ErrorKind::Read => Vec::new(),
            products => products?.images,
        };
        self.refuse_outdated(stack, &images, checker)?;
        let models = images.iter().map(|image| image.info().clone()).collect();
        self.models.insert(stack.channel.clone(), models);
        let count = if options.batch.plan { images.len() } else { 1 };
        for (path, image) in paths(stack, options, output).into_iter().zip(images).take(count) {
            let Some(settings) = self.settings else { break };
            checker.list_plan(&path, plan_graph(&image, None, settings)?)?;
        }
        checker.reporter.status(&setup.used.to_string())?;
        self.used.push(setup.used.clone());
        self.setups.insert(stack.channel.clone(), Arc::new(setup));
        Ok(())
    }

    /// Tries the options and the device on one voxel, as a watch may wait hours for its first stack.
    fn dry_run(&self) -> Result<()> {
        let options = self.experiment.options;
        let info = ImageInfo::of_array(&Axis::SPATIAL, &[1; 3], DType::F32)?;
        let voxel = Image::of_values(info, vec![1_f32]);
        let mut geometry = json!({ "angle": 30, "step": 1, "pixel_size": 1, "skew": "x" });
        options.geometry.iter().for_each(|(name, value)| geometry[name] = value.clone());
        let mut image = call("with_geometry", &[&voxel], geometry)?;
        if let Some(asked) = &options.deconvolution {
            image = Series::new(asked.with_psf(Some(&voxel))?).deconvolve(&image, 0.0, Ok)?;
        }
        let image = Deskew::new().rotate(false).apply(&image)?;
        self.settings.map_or(Ok(()), |settings| plan_graph(&image, None, settings).map(drop))
    }
}
