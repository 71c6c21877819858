//! A batch in which each scene of each file is an input.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use voxelmill_core::{Error, ErrorKind, Result};
use voxelmill_engine::Settings;
use voxelmill_io::{expand_pattern, has_image_ending, is_folder_of_files, is_url};

use super::checker::Checker;
use super::context::Context;
use super::inputs::{Input, Reading, file_name, file_names, open_options};
use super::reporter::Observer;
use super::runner::{self, Feed, Task};
use super::shared::{Destination, Options, Shared};
use super::summary::Summary;
use super::watch::Candidate;
use crate::overlap::resolved;

/// What is done to each input.
pub trait Workflow: Sync {
    /// Opens `input`, builds its outputs and gives them to `checker`. Reads no pixels.
    ///
    /// An error in reading fails this input alone. Any other is a mistake in the call, and stops
    /// the batch before any work.
    fn check(&self, input: &Input, checker: &mut Checker<'_>) -> Result<()>;

    /// Opens `input` again, since a batch may have more files than can be open, and does the work.
    fn run(&self, input: &Input, context: &mut Context<'_>) -> Result<()>;
}

/// The files of a batch.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// Paths or patterns. In a watch, a folder stands for the images in it.
    pub paths: Vec<PathBuf>,
    /// Whether the files of a pattern are one image, and not an input each.
    pub as_one: bool,
    pub reading: Reading,
}

impl Files {
    /// Runs `workflow` on each input. Inputs that fail are in the summary, and are no error.
    pub fn run(
        &self,
        workflow: &dyn Workflow,
        options: Options,
        mut destination: Destination,
        settings: &Settings,
        observer: &mut dyn Observer,
    ) -> Result<Summary> {
        open_options(&self.reading)?;
        let listed = if options.watch && !options.plan {
            Vec::new()
        } else {
            self.list(options.watch, destination.folder())?
        };
        if let (Destination::Scenes(path), [_]) = (&destination, &listed[..]) {
            destination = Destination::File(path.clone());
        }
        let shared = Shared::new(options, destination, settings)?;
        let mut feed = FileFeed {
            files: self,
            workflow,
            out: shared.destination.folder(),
            listed,
            table_names: HashMap::new(),
            name_counts: HashMap::new(),
            accepted: HashSet::new(),
        };
        runner::run(&mut feed, &shared, observer)
    }

    /// Each input, with the error of a file that cannot be read.
    fn list(&self, is_watch: bool, out: &Path) -> Result<Vec<(Input, Option<Error>)>> {
        let paths = if is_watch {
            self.watched(out)
        } else if self.as_one {
            self.paths.clone()
        } else {
            // The shells of Windows pass a pattern on as it is, where others list its files.
            self.paths.iter().map(|path| expand_pattern(path)).collect::<Result<Vec<_>>>()?.concat()
        };
        if paths.is_empty() {
            return Err(Error::input("There are no inputs. Give at least one image."));
        }
        let mut listed = Vec::new();
        let mut seen = HashSet::new();
        for (path, file_name) in paths.iter().zip(file_names(&paths)) {
            if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                let path = path.display();
                return Err(Error::input(format!("{path} is given twice. Give it once.")));
            }
            match Input::all_in(path, &file_name, &self.reading) {
                Ok(inputs) => listed.extend(inputs.into_iter().map(|input| (input, None))),
                Err(error) => listed.push((Input::unopened(path, &file_name), Some(error))),
            }
        }
        let has_scenes = listed.iter().any(|(input, _)| input.scene.is_some());
        for (input, _) in &mut listed {
            input.is_among_scenes = has_scenes;
        }
        Ok(listed)
    }

    /// The files that a watch finds now, outside the folder `out`.
    fn watched(&self, out: &Path) -> Vec<PathBuf> {
        let is_image = |file: &PathBuf| has_image_ending(file) && !file_name(file).starts_with('.');
        let mut files = Vec::new();
        // A pattern may match nothing yet.
        for path in self.paths.iter().flat_map(|path| expand_pattern(path).unwrap_or_default()) {
            if path.is_dir() {
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                files.extend(entries.map(|entry| entry.path()).filter(is_image));
            } else if path.extension().is_none_or(|ending| ending != "partial") {
                files.push(path);
            }
        }
        let out = resolved(&Path::new(".").join(out));
        let mut seen = HashSet::new();
        files.sort();
        files.retain(|file| {
            let Ok(real) = file.canonicalize() else { return false };
            let is_output = out.as_ref().is_some_and(|out| real.starts_with(out));
            real.is_file() && !is_output && seen.insert(real)
        });
        files
    }
}

struct FileFeed<'a> {
    files: &'a Files,
    workflow: &'a dyn Workflow,
    out: &'a Path,
    listed: Vec<(Input, Option<Error>)>,
    /// In a watch: each file's name in tables, and how many files have had each name.
    table_names: HashMap<PathBuf, String>,
    name_counts: HashMap<String, usize>,
    /// The inputs whose outputs this watch has claimed.
    accepted: HashSet<String>,
}

struct FileTask<'a> {
    workflow: &'a dyn Workflow,
    input: Input,
}

impl Task for FileTask<'_> {
    fn name(&self) -> String {
        self.input.name()
    }

    fn file(&self) -> &Path {
        &self.input.path
    }

    fn is_repeat(&self) -> bool {
        self.input.is_repeat
    }

    fn run(&self, context: &mut Context<'_>) -> Result<()> {
        self.workflow.run(&self.input, context)
    }
}

impl<'a> FileFeed<'a> {
    fn check(&self, input: &Input, checker: &mut Checker<'_>) -> Result<FileTask<'a>> {
        checker.begin(&input.name(), input.is_repeat);
        self.workflow.check(input, checker)?;
        checker.accept(&input.name());
        Ok(FileTask { workflow: self.workflow, input: input.clone() })
    }

    fn table_name(&mut self, file: &Path) -> String {
        let number = || {
            let name = file_name(file);
            let count = self.name_counts.entry(name.clone()).or_default();
            *count += 1;
            if *count == 1 { name } else { format!("{name} ({count})") }
        };
        self.table_names.entry(file.into()).or_insert_with(number).clone()
    }
}

impl<'a> Feed for FileFeed<'a> {
    type Task = FileTask<'a>;

    fn take_all(&mut self, checker: &mut Checker<'_>) -> Result<Vec<Self::Task>> {
        let has_one_input = self.listed.len() == 1;
        checker.reporter.has_one_input = has_one_input;
        let mut tasks = Vec::new();
        let mut unread = Vec::new();
        for (input, error) in std::mem::take(&mut self.listed) {
            checker.reporter.tick()?;
            match error.map_or_else(|| self.check(&input, checker), Err) {
                Ok(task) => tasks.push(task),
                Err(error) if has_one_input || error.kind() == ErrorKind::Cancelled => {
                    return Err(error);
                }
                Err(error) if error.kind() == ErrorKind::Read => {
                    // This holds its place in the order, and keeps outputs away from its file.
                    checker.reporter.expect(&input.name(), Vec::new());
                    checker.reads_file(&input.path)?;
                    unread.push((input, error));
                }
                Err(error) => return Err(naming(&input, error)),
            }
        }
        if tasks.is_empty() && !unread.is_empty() {
            let (input, error) = unread.swap_remove(0);
            return Err(naming(&input, error));
        }
        for (input, error) in unread {
            checker.reporter.end(super::Outcome::failed(input.name(), error))?;
        }
        Ok(tasks)
    }

    fn begin_watch(&mut self) -> Result<String> {
        if self.files.as_one {
            return Err(Error::input(
                "A watch takes each file as an input of its own. Leave out as_one (--as-one).",
            ));
        }
        let out = resolved(&Path::new(".").join(self.out));
        for path in &self.files.paths {
            let shown = path.display();
            let is_wild =
                |part: &Path| !part.exists() && part.to_string_lossy().contains(['*', '?', '[']);
            let folder = path.ancestors().find(|above| !is_wild(above)).unwrap_or(path);
            let folder = Path::new(".").join(folder);
            if is_url(path) || !is_folder_of_files(&folder) {
                return Err(Error::input(format!(
                    "Only a folder or a pattern can be watched, and {shown} is neither. Give the folder that the files are saved to, or put a pattern in quotes."
                )));
            }
            if resolved(&folder)
                .zip(out.as_ref())
                .is_some_and(|(folder, out)| folder.starts_with(out))
            {
                return Err(Error::input(format!(
                    "{shown} is in the folder of the outputs, so a watch would take those for inputs. Choose another folder for them."
                )));
            }
        }
        let names: Vec<_> =
            self.files.paths.iter().map(|path| path.display().to_string()).collect();
        if names.is_empty() {
            return Err(Error::input("There is nothing to watch. Give a folder or a pattern."));
        }
        Ok(names.join(", "))
    }

    fn begin_poll(&mut self, _: &mut Checker<'_>) -> Result<Vec<PathBuf>> {
        Ok(self.files.watched(self.out))
    }

    fn tasks_for_file(
        &mut self,
        candidate: &Candidate,
        is_last: bool,
        checker: &mut Checker<'_>,
    ) -> Result<Option<Vec<Self::Task>>> {
        let file = &candidate.file;
        let is_final = is_last || candidate.is_stalled;
        let name = file.display().to_string();
        let inputs = match Input::all_in(file, &self.table_name(file), &self.files.reading) {
            Ok(inputs) => inputs,
            Err(_) if !is_final => return Ok(None),
            Err(error) => return checker.reporter.fail(name, error).map(|()| Some(Vec::new())),
        };
        checker.reporter.forget(&name);
        let mut tasks = Vec::new();
        for mut input in inputs {
            input.is_repeat = self.accepted.contains(&input.name());
            match self.check(&input, checker) {
                Ok(task) => {
                    self.accepted.insert(input.name());
                    tasks.push(task);
                }
                // The file, or one that goes with it, may not be finished.
                Err(error) if error.kind() == ErrorKind::Read && !is_final && tasks.is_empty() => {
                    return Ok(None);
                }
                // One odd file must not end a watch that has hours to go.
                Err(error) if matches!(error.kind(), ErrorKind::Read | ErrorKind::Input) => {
                    checker.reporter.fail(input.name(), error)?;
                }
                Err(error) => return Err(naming(&input, error)),
            }
        }
        Ok(Some(tasks))
    }
}

/// Adds which input an error of the whole batch is about.
fn naming(input: &Input, error: Error) -> Error {
    if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Callback) {
        return error;
    }
    let named =
        Error::new(error.kind(), format!("{error}\nThe input is {}.", input.display_name()));
    error.into_cause().into_iter().fold(named, Error::caused_by)
}
