//! What a task computes and saves with, on its own thread.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use serde_json::{Map, Value};
use voxelmill_core::host::lock;
use voxelmill_core::{Cancel, Error, ErrorKind, Notice, Result, Sink, Tables, catch_panic};
use voxelmill_engine::{Evaluator, Image, Monitor, Progress, Report, Session, Settings};
use voxelmill_ops::api::Slice;
use voxelmill_ops::declare::{AnalysisDeclaration, Operation};

use super::inputs::Input;
use super::journal::Entry;
use super::preload::Preloadable;
use super::runner::Task;
use super::scheduler::Permit;
use super::shared::{Destination, Output, Shared};
use super::summary::{Outcome, Status};
use super::timepoints::{self, Capture, OffsetSink};
use crate::cluster::{self, Call};
use crate::save::{check_outputs, create_sinks, save_graphs};
use crate::table::SmallFile;
use crate::{OpenOptions, SaveOptions};

/// What a task tells the calling thread.
pub enum Event {
    Progress(String, Progress),
    /// A run has ended, perhaps too soon to show progress and so to name its device.
    Device(String),
    Notice(Notice),
    Status(String),
    Ended(Box<Outcome>),
}

struct Relay<'a> {
    name: String,
    events: &'a mpsc::Sender<Event>,
    cancel: &'a Cancel,
}

impl Monitor for Relay<'_> {
    fn tick(&mut self, progress: &Progress) -> Result<()> {
        let _ = self.events.send(Event::Progress(self.name.clone(), progress.clone()));
        self.cancel.check()
    }

    fn notice(&mut self, notice: &Notice) -> Result<()> {
        let _ = self.events.send(Event::Notice(notice.clone()));
        Ok(())
    }
}

/// Gets some timepoints of an image that is being saved.
type Visitor<'v, 'a> = &'v mut dyn FnMut(&mut Context<'a>, &Image, Range<usize>) -> Result<()>;

pub struct Context<'a> {
    pub shared: &'a Shared,
    /// Goes into the task's outcome.
    pub details: Value,
    task: &'a dyn Task,
    relay: Relay<'a>,
    is_only_task: bool,
    /// Set once the task has failed with half of a cap on host memory.
    needs_all_memory: bool,
    source: Option<Arc<Preloadable>>,
    /// Taken at the first computation, so that a task with nothing to do reads nothing.
    permit: Option<Permit<'a>>,
    written: Vec<PathBuf>,
    report: Option<Report>,
}

/// Runs a task to its end, and sends its outcome.
pub fn perform(shared: &Shared, task: &dyn Task, is_only_task: bool, events: &mpsc::Sender<Event>) {
    shared.cancel.adopt();
    let began = Instant::now();
    let mut context = Context {
        shared,
        details: Value::Null,
        task,
        relay: Relay { name: task.name(), events, cancel: &shared.cancel },
        is_only_task,
        needs_all_memory: false,
        source: None,
        permit: None,
        written: Vec::new(),
        report: None,
    };
    let mut result = catch_panic(|| task.run(&mut context));
    let cap = shared.settings.host_memory;
    let had_half = context.permit.take().is_some_and(|permit| permit.settings.host_memory != cap);
    if had_half && result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Budget) {
        context.needs_all_memory = true;
        result = catch_panic(|| task.run(&mut context));
        context.permit = None;
    }
    let mut outcome = Outcome::new(task.name(), Status::Skipped);
    if let Err(error) = result {
        outcome = Outcome::failed(task.name(), error);
    } else if let Some(mut report) = context.report {
        report.seconds = began.elapsed().as_secs_f64();
        outcome.status = Status::Done;
        outcome.report = Some(report);
    }
    outcome.details = context.details;
    let _ = events.send(Event::Ended(Box::new(outcome)));
}

impl<'a> Context<'a> {
    pub fn warn(&mut self, notice: &Notice) -> Result<()> {
        self.relay.notice(notice)
    }

    pub fn status(&self, text: String) {
        let _ = self.relay.events.send(Event::Status(text));
    }

    /// Fails if the batch has been stopped.
    pub fn check_interrupt(&self) -> Result<()> {
        self.shared.cancel.check()
    }

    /// Opens the task's input so that it can be read ahead; see [`Self::will_compute`].
    pub fn open(&mut self, input: &Input) -> Result<Image> {
        let opened = input.options.open(&input.path)?.graph;
        let Some((image, source)) = Preloadable::behind(&opened).filter(|_| !self.is_only_task)
        else {
            return Ok(opened);
        };
        self.source = Some(source);
        Ok(image)
    }

    /// Says what the task will compute. Its input is read ahead only if that needs all of it.
    pub fn will_compute(&mut self, images: &[Image]) {
        self.source.take_if(|source| !source.is_read_whole_by(images));
    }

    /// Has `source` read into memory before the first computation, if it fits.
    pub fn read_ahead(&mut self, source: Arc<Preloadable>) {
        self.source = Some(source);
    }

    /// Waits for the task's turn, and gives the settings to compute with.
    fn admit(&mut self) -> Result<&'a Settings> {
        if let Some(permit) = &self.permit {
            return Ok(permit.settings);
        }
        let Shared { scheduler, settings, .. } = self.shared;
        let permit = if settings.cluster.is_some() || self.is_only_task && self.source.is_none() {
            scheduler.admit_freely()
        } else if self.needs_all_memory {
            scheduler.admit_alone()?
        } else {
            scheduler.admit(self.source.as_ref())?
        };
        Ok(self.permit.insert(permit).settings)
    }

    /// A report names its last device, and that should be the device of the first run, which did
    /// the main work.
    fn count(&mut self, report: Report) {
        let device = format!("{} ({})", report.device_name, report.device);
        let _ = self.relay.events.send(Event::Device(device));
        self.report = Some(match self.report.take() {
            Some(earlier) => report.followed_by(earlier),
            None => report,
        });
    }

    fn may_replace(&self) -> bool {
        self.shared.options.overwrite || self.task.is_repeat()
    }

    fn saving(&self, path: &Path) -> SaveOptions {
        self.shared.saving(path, self.may_replace())
    }

    /// Whether `output` has yet to be written.
    pub fn needs(&self, output: &Output) -> Result<bool> {
        Ok(!self.written.contains(&output.path) && !self.shared.is_finished(output)?)
    }

    /// Writes those of `outputs` that are not finished, in runs that they share.
    pub fn save(&mut self, outputs: &[Output]) -> Result<()> {
        let mut missing = Vec::new();
        for output in outputs {
            self.note_methods(std::slice::from_ref(&output.image), None);
            if self.needs(output)? {
                missing.push(output.clone());
            }
        }
        self.recording(&missing, |context| {
            if context.shared.settings.cluster.is_some() {
                context.write_on_cluster(&missing)
            } else {
                context.write_here(&missing, None)
            }
        })
    }

    /// Saves `output`, and gives `visit` its timepoints in order, as images that are cheap to read.
    pub fn save_and_visit(&mut self, output: &Output, visit: Visitor<'_, 'a>) -> Result<()> {
        let outputs = std::slice::from_ref(output);
        self.note_methods(std::slice::from_ref(&output.image), None);
        if self.shared.settings.cluster.is_none() && self.needs(output)? {
            return self.recording(outputs, |context| context.write_here(outputs, Some(visit)));
        }
        self.save(outputs)?;
        // The format may have added axes of length one.
        let mut stored = OpenOptions::new().squeeze(false).open(&output.path)?.graph;
        let info = output.image.info();
        for axis in stored.info().axes.iter().filter(|&axis| !info.axes.contains(axis)) {
            stored = Slice::along(axis, 0).apply(&stored)?;
        }
        visit(self, &stored, 0..info.shape[0])
    }

    /// Saves a small image that is in this process's memory, even if there is a cluster.
    pub fn save_picture(&mut self, output: &Output) -> Result<()> {
        let saving = SaveOptions::new().overwrite(self.may_replace());
        self.recording(std::slice::from_ref(output), |context| {
            let settings = context.local_settings()?;
            let outputs = [(output.path.clone(), output.image.clone())];
            save_graphs(&outputs, &saving, &settings, &mut context.relay).map(drop)
        })
    }

    /// Whether the file at `path`, which should hold this `content`, has yet to be written.
    pub fn needs_file(&self, path: &Path, content: u128) -> Result<bool> {
        Ok(!self.written.iter().any(|own| own == path) && !self.shared.is_kept(path, content)?)
    }

    /// Keeps the journal around `write`, which writes `outputs`.
    fn recording(
        &mut self,
        outputs: &[Output],
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if outputs.is_empty() {
            return Ok(());
        }
        let shared = self.shared;
        let mut lines = Vec::new();
        for output in outputs.iter().filter(|_| !shared.has_one_output()) {
            let path = output.path.as_path();
            if let (Destination::Folder(_), Some(folder)) = (&shared.destination, path.parent()) {
                fs::create_dir_all(folder).map_err(|cause| Error::write_io(folder, cause))?;
            }
            let fingerprint = shared.file_fingerprint(path, shared.content_fingerprint(output)?)?;
            lines.push((output, fingerprint, path.exists()));
        }
        // A new output appears only when complete, so its line can come first, and a crash loses
        // nothing. One that is replaced counts as finished only afterwards.
        let before = lines.iter().filter(|(_, _, exists)| !exists || self.may_replace());
        shared.journal.note(before.map(|&(Output { path, image, .. }, fingerprint, exists)| {
            (&**path, if exists { Entry::Withdrawn } else { Entry::Begun(fingerprint, image) })
        }))?;
        let began = Instant::now();
        write(self).map_err(|error| shared.with_resume_hint(error))?;
        let after = lines.iter();
        shared.journal.note(
            after.map(|&(output, fingerprint, _)| (&*output.path, Entry::Finished(fingerprint))),
        )?;
        self.written.extend(outputs.iter().map(|output| output.path.clone()));
        let what = self.task.written().unwrap_or_else(|| {
            let paths: Vec<_> =
                outputs.iter().map(|each| each.path.display().to_string()).collect();
            paths.join(", ")
        });
        self.status(format!("Wrote {what} in {:.2} s.", began.elapsed().as_secs_f64()));
        Ok(())
    }

    fn write_here(&mut self, outputs: &[Output], mut visit: Option<Visitor<'_, 'a>>) -> Result<()> {
        self.admit()?;
        let mut images = Vec::new();
        let mut sinks = Vec::new();
        for Output { path, image, .. } in outputs {
            for (image, sink) in create_sinks(&[(path.clone(), image.clone())], &self.saving(path))?
            {
                images.push(image);
                sinks.push(sink);
            }
        }
        let layouts: Vec<_> = sinks.iter().map(|sink| sink.layout()).collect();
        let runs = timepoints::runs(&images, &layouts);
        if runs.len() > 1 {
            // Rebuilding drops the warnings about the output's format, so give them here.
            for notice in images.iter().flat_map(Image::notices) {
                self.warn(notice)?;
            }
        }
        for (number, run) in runs.iter().enumerate() {
            let mut parts =
                if runs.len() > 1 { timepoints::rebuild(&images, run)? } else { images.clone() };
            let capture = Capture::default();
            if visit.is_some() {
                parts[0] = capture.around(&parts[0])?;
            }
            let is_last = number + 1 == runs.len();
            let offset = |sink: &Arc<dyn Sink>| -> Arc<dyn Sink> {
                if runs.len() == 1 {
                    return sink.clone();
                }
                Arc::new(OffsetSink { sink: sink.clone(), first: run.start, is_last })
            };
            let goals = parts.into_iter().zip(sinks.iter().map(offset)).collect();
            let permit =
                self.permit.as_mut().ok_or_else(|| Error::internal("a task has no permit"))?;
            let report = permit.write(goals, &mut self.relay)?;
            self.count(report);
            if let Some(visit) = &mut visit {
                visit(self, &capture.take()?, run.clone())?;
            }
        }
        Ok(())
    }

    fn write_on_cluster(&mut self, outputs: &[Output]) -> Result<()> {
        let Shared { settings, whole_tasks, cancel, .. } = self.shared;
        let pairs: Vec<_> =
            outputs.iter().map(|each| (each.path.clone(), each.image.clone())).collect();
        let saving = self.saving(&outputs[0].path);
        let report = if let Some(whole_tasks) = whole_tasks {
            // A worker replaces what it finds, since it may be doing a task for the second time.
            check_outputs(&pairs, &saving)?;
            let description = self.task.describe(outputs)?;
            whole_tasks.perform(description, settings, cancel, &mut self.relay)?
        } else {
            save_graphs(&pairs, &saving, settings, &mut self.relay)?
        };
        self.count(report);
        Ok(())
    }

    /// Gives `work` a session, on the cluster if there is one, for the passes that `call` makes.
    pub fn in_session<T>(
        &mut self,
        call: &Call<'_>,
        work: impl FnOnce(&mut Session<'_>) -> Result<T>,
    ) -> Result<T> {
        let settings = self.admit()?;
        let folder = self.shared.destination.folder();
        let (result, report) = cluster::analyze(call, folder, settings, &mut self.relay, work)?;
        self.count(report);
        Ok(result)
    }

    /// Runs an analysis, and gives `take` its tables: whole, or for a few timepoints at a time if
    /// the call `may_divide` and allows it.
    pub fn analyze(
        &mut self,
        analysis: &AnalysisDeclaration,
        inputs: &[Image],
        args: &Map<String, Value>,
        may_divide: bool,
        take: &mut dyn FnMut(Tables) -> Result<()>,
    ) -> Result<()> {
        self.note_methods(inputs, Some((analysis.name, args)));
        let mut runs = Vec::new();
        if may_divide
            && self.shared.settings.cluster.is_none()
            && analysis.is_by_timepoint(&args.clone().into())
        {
            runs = timepoints::runs(inputs, &[]);
        }
        let mut apply = |inputs: &[Image]| {
            let call = Call { name: analysis.name, inputs, args };
            self.in_session(&call, |session| analysis.apply(inputs, args.clone(), session))
        };
        if runs.len() < 2 {
            return take(apply(inputs)?);
        }
        for run in runs {
            let tables = apply(&timepoints::rebuild(inputs, &run)?)?;
            let renumber = |(name, table)| (name, timepoints::renumbered(table, run.start));
            take(tables.into_iter().map(renumber).collect())?;
        }
        Ok(())
    }

    fn note_methods(&self, images: &[Image], analysis: Option<(&str, &Map<String, Value>)>) {
        if matches!(self.shared.destination, Destination::Folder(_)) {
            lock(&self.shared.methods).note(&self.relay.name, images, analysis);
        }
    }

    /// The pixels of a small image, computed in this process.
    pub fn pixels(&mut self, image: &Image) -> Result<voxelmill_core::HostBuffer> {
        let settings = self.local_settings()?;
        Session::new(&settings, &mut self.relay).pixels(image)
    }

    /// The caller of a cluster need have no GPU.
    fn local_settings(&mut self) -> Result<Settings> {
        let settings = self.admit()?;
        let cpu = || Settings::on(voxelmill_engine::Devices::Named("cpu".into()));
        Ok(if settings.cluster.is_some() { cpu() } else { settings.clone() })
    }

    /// Whether this input's rows for `table` have yet to be computed.
    pub fn needs_rows(&self, table: &Path) -> bool {
        lock(&self.shared.tables).missing_rows(self.shared, table, &self.relay.name).is_some()
    }

    /// The file for this input's rows of `table`, as CSV with a header. `None` if it needs none.
    pub fn rows(&self, table: &Path) -> Result<Option<SmallFile>> {
        let missing = lock(&self.shared.tables).missing_rows(self.shared, table, &self.relay.name);
        let Some(path) = missing else { return Ok(None) };
        self.shared.journal.make_folder()?;
        SmallFile::create(&path, true, &[]).map(Some)
    }
}
