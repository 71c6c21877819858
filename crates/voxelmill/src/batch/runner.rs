//! The loop that keeps tasks under way, and passes on what they say.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use voxelmill_core::host::{self, lock, thread_spawn_error};
use voxelmill_core::{Error, ErrorKind, Result, catch_panic};

use super::checker::Checker;
use super::context::{Context, Event, perform};
use super::page;
use super::reporter::Observer;
use super::shared::{Destination, Output, Shared};
use super::summary::{Outcome, Status, Summary};
use super::watch::{Candidate, Watch};

const TICK: Duration = Duration::from_millis(50);
const STACK_BYTES: usize = 8 << 20;

/// The work on one input.
pub trait Task: Send {
    /// The name under which the [`Checker`] accepted it.
    fn name(&self) -> String;

    fn file(&self) -> &Path;

    /// Whether its file has changed since this run processed it, so that its outputs are replaced.
    fn is_repeat(&self) -> bool;

    /// It may be called a second time, with more memory. What was saved is then kept.
    fn run(&self, context: &mut Context<'_>) -> Result<()>;

    /// What to call its outputs once they are written, if not by their paths.
    fn written(&self) -> Option<String> {
        None
    }

    /// For a batch of whole tasks: what a worker needs in order to write `outputs`.
    fn describe(&self, _outputs: &[Output]) -> Result<String> {
        Err(Error::internal("a task cannot go to a worker whole"))
    }
}

/// Finds and checks the inputs of a batch, on the calling thread. An error stops the batch.
pub trait Feed {
    type Task: Task;

    /// The tasks of all inputs that are there now.
    fn take_all(&mut self, checker: &mut Checker<'_>) -> Result<Vec<Self::Task>>;

    /// Makes the checks that need no input, and names what is watched.
    fn begin_watch(&mut self) -> Result<String>;

    /// Starts a poll of what is watched, and lists its files.
    fn begin_poll(&mut self, checker: &mut Checker<'_>) -> Result<Vec<PathBuf>>;

    /// The tasks of a file that has stopped changing, or `None` to wait for it. With `is_last`
    /// there is no more waiting.
    fn tasks_for_file(
        &mut self,
        candidate: &Candidate,
        is_last: bool,
        checker: &mut Checker<'_>,
    ) -> Result<Option<Vec<Self::Task>>>;

    fn end_poll(&mut self, _is_last: bool, _checker: &mut Checker<'_>) -> Result<()> {
        Ok(())
    }
}

/// Runs all that `feed` gives. Inputs that fail are in the summary, and are no error.
pub fn run(feed: &mut impl Feed, shared: &Shared, observer: &mut dyn Observer) -> Result<Summary> {
    let summary = run_tasks(feed, shared, observer)?;
    if let (Destination::Folder(folder), false) = (&shared.destination, shared.options.plan) {
        page::write(folder, &summary, &lock(&shared.methods), observer)?;
    }
    Ok(summary)
}

fn run_tasks(
    feed: &mut impl Feed,
    shared: &Shared,
    observer: &mut dyn Observer,
) -> Result<Summary> {
    let mut checker = Checker::new(shared, observer);
    let mut queue = VecDeque::new();
    if shared.watches() {
        let watched = feed.begin_watch()?;
        checker.reporter.status(&format!("Watching {watched}. Ctrl-C stops."))?;
    } else {
        queue.extend(feed.take_all(&mut checker)?);
        checker.check_all()?;
    }
    if shared.options.plan {
        for task in queue {
            checker.reporter.end(Outcome::new(task.name(), Status::Planned))?;
        }
        let tables = lock(&shared.tables).gathered().to_vec();
        for path in &tables {
            checker.reporter.status(&format!("Would write the table {}.", path.display()))?;
        }
        checker.reporter.summary.tables = tables;
        return checker.reporter.finish();
    }
    let mut runner = Runner { feed, shared, checker, queue, running: HashMap::new() };
    let ending = thread::scope(|scope| {
        let ending = catch_panic(|| runner.run(scope));
        shared.cancel.set();
        ending
    });
    runner.finish(ending)
}

struct Runner<'a, F: Feed> {
    feed: &'a mut F,
    shared: &'a Shared,
    checker: Checker<'a>,
    queue: VecDeque<F::Task>,
    /// The file of each task that is under way, by the task's name.
    running: HashMap<String, PathBuf>,
}

impl<'a, F: Feed> Runner<'a, F> {
    /// How many tasks should be under way.
    fn at_once(&self) -> usize {
        // Most are being written, each at the speed of one core.
        let here = host::cores().clamp(4, 12);
        match (&self.shared.whole_tasks, &self.shared.settings.cluster) {
            (Some(whole_tasks), _) => whole_tasks.at_once().max(1),
            (None, Some(cluster)) if !self.queue.is_empty() && !self.running.is_empty() => {
                cluster.workers().unwrap_or(1).clamp(1, here)
            }
            _ => here,
        }
    }

    fn run<'scope>(&mut self, scope: &'scope thread::Scope<'scope, '_>) -> Result<()>
    where
        'a: 'scope,
    {
        let shared = self.shared;
        let (send, receive) = mpsc::channel();
        let mut watch = shared.watches().then(Watch::new);
        let is_only_task = watch.is_none() && self.queue.len() == 1;
        loop {
            if let Some(watching) = watch.as_mut().filter(|watching| watching.is_due())
                && !self.poll(watching)?
            {
                watch = None;
            }
            while self.running.len() < self.at_once()
                && let Some(task) = self.queue.pop_front()
            {
                self.running.insert(task.name(), task.file().into());
                let events = send.clone();
                (thread::Builder::new().name("voxelmill-task".into()).stack_size(STACK_BYTES))
                    .spawn_scoped(scope, move || perform(shared, &task, is_only_task, &events))
                    .map_err(thread_spawn_error)?;
            }
            if self.running.is_empty() && watch.is_none() {
                return Ok(());
            }
            let reporter = &mut self.checker.reporter;
            reporter.tick()?;
            match receive.recv_timeout(TICK) {
                Ok(Event::Progress(name, progress)) => reporter.advance(&name, progress),
                Ok(Event::Device(device)) => reporter.name_device(device)?,
                Ok(Event::Notice(notice)) => reporter.notices(&[notice])?,
                Ok(Event::Status(text)) => reporter.status(&text)?,
                Ok(Event::Ended(outcome)) => self.end(*outcome)?,
                Err(_) => {}
            }
        }
    }

    fn end(&mut self, mut outcome: Outcome) -> Result<()> {
        self.running.remove(&outcome.name);
        if outcome.error.is_none()
            && let Err(error) = lock(&self.shared.tables).input_ended(self.shared, &outcome.name)
        {
            outcome = Outcome::failed(outcome.name, error);
        }
        self.checker.reporter.end(outcome)
    }

    /// Queues the files that have been finished. Says whether to go on watching.
    fn poll(&mut self, watch: &mut Watch) -> Result<bool> {
        let began = Instant::now();
        let is_quiet = self.running.is_empty() && self.queue.is_empty();
        if is_quiet {
            self.write_tables(false)?;
        }
        let files = self.feed.begin_poll(&mut self.checker)?;
        watch.observe(&files, began);
        let idle_timeout = self.shared.options.idle_timeout;
        let is_last = is_quiet && idle_timeout.is_some_and(|limit| watch.is_idle(limit));
        for candidate in watch.candidates(files) {
            self.checker.reporter.tick()?;
            let queued = self.queue.iter().map(Task::file);
            let mut busy = queued.chain(self.running.values().map(PathBuf::as_path));
            if candidate.is_repeat && busy.any(|file| file == candidate.file) {
                continue;
            }
            if let Some(tasks) = self.feed.tasks_for_file(&candidate, is_last, &mut self.checker)? {
                self.checker.check_all()?;
                self.queue.extend(tasks);
                watch.take(&candidate.file);
            }
        }
        self.feed.end_poll(is_last, &mut self.checker)?;
        Ok(!is_last)
    }

    fn write_tables(&mut self, is_complete: bool) -> Result<()> {
        let lines = lock(&self.shared.tables).write_gathered(self.shared, is_complete)?;
        lines.iter().try_for_each(|line| self.checker.reporter.status(line))
    }

    /// Writes the gathered tables, and tidies the journal.
    fn finish(mut self, mut ending: Result<()>) -> Result<Summary> {
        let shared = self.shared;
        let is_complete = ending.is_ok() && !self.checker.reporter.has_failures();
        // Ctrl-C is the usual end of a watch, so its tables are written then too.
        if ending.is_ok() || shared.watches() {
            ending = self.write_tables(is_complete && !shared.watches()).and(ending);
        }
        let reporter = &mut self.checker.reporter;
        let has_nothing_to_resume = match shared.destination {
            Destination::Folder(_) => false,
            Destination::Scenes(_) => {
                is_complete && ending.is_ok()
                    || !shared.options.resume && !shared.journal.has_outputs()
            }
            Destination::File(_) => true,
        };
        if has_nothing_to_resume {
            shared.journal.remove();
        }
        reporter.summary.tables = lock(&shared.tables).gathered().to_vec();
        reporter.summary.tables.retain(|path| path.exists());
        match ending {
            Ok(()) => reporter.finish(),
            Err(error) if error.kind() == ErrorKind::Cancelled && !reporter.has_one_input => {
                let failures = reporter.finish()?.check().err();
                let failures = failures.map(|error| format!("\n{error}")).unwrap_or_default();
                let noun = shared.noun;
                let message = format!(
                    "Interrupted. Finished {noun}s are kept, and --resume does the rest.{failures}"
                );
                Err(Error::new(ErrorKind::Cancelled, message))
            }
            Err(error) => Err(error),
        }
    }
}
