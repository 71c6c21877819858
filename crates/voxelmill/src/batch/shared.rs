//! The options of a batch, and the state that its threads share.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use voxelmill_core::{Cancel, Error, ErrorKind, Result};
use voxelmill_engine::{Image, Settings};
use voxelmill_io::{is_resumable, is_url, lacks_files};

use super::journal::{Journal, fingerprint};
use super::page::Methods;
use super::scheduler::Scheduler;
use super::tables::Tables;
use crate::SaveOptions;
use crate::cluster::WholeTasks;
use crate::stamp::{self, Scope};

/// The options that every batch has.
#[derive(Clone, Debug, Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a switch of the command")]
pub struct Options {
    pub overwrite: bool,
    pub resume: bool,
    pub compression: Option<String>,
    pub ome_zarr_version: Option<String>,
    /// Stop after the checks, with a plan for each image.
    pub plan: bool,
    pub watch: bool,
    /// Ends a watch once no file has changed for this long.
    pub idle_timeout: Option<Duration>,
}

impl Options {
    /// Sets `idle_timeout` from a number that the user gave.
    pub fn set_idle_timeout(&mut self, seconds: f64) -> Result<()> {
        let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
        self.idle_timeout = Some(timeout.ok_or_else(|| {
            Error::input(format!(
                "idle_timeout (--idle-timeout) must be a positive number of seconds, but is {seconds}."
            ))
        })?);
        Ok(())
    }

    /// How to write `path`. Only OME-Zarr is given the options that only it has.
    pub fn saving(&self, path: &Path, overwrite: bool) -> SaveOptions {
        let is_zarr = is_resumable(path);
        let mut saving = SaveOptions::new().overwrite(overwrite).resume(self.resume && is_zarr);
        saving.compression.clone_from(&self.compression);
        saving.ome_zarr_version = self.ome_zarr_version.clone().filter(|_| is_zarr);
        saving
    }
}

/// Where a batch writes, which decides where its journal is and how long it lasts.
#[derive(Clone)]
pub enum Destination {
    /// A folder, which is made if need be. The journal stays in it.
    Folder(PathBuf),
    /// Files named after this path, one for each scene. The journal lasts until all are done.
    Scenes(PathBuf),
    /// One file. The journal only holds a table's rows during the run.
    File(PathBuf),
}

impl Destination {
    pub fn folder(&self) -> &Path {
        match self {
            Self::Folder(folder) => folder,
            // A bucket cannot hold the journal.
            Self::Scenes(path) | Self::File(path) if is_url(path) => Path::new(""),
            Self::Scenes(path) | Self::File(path) => path.parent().unwrap_or(path),
        }
    }
}

/// An image and the file that it goes to.
#[derive(Clone)]
pub struct Output {
    pub path: PathBuf,
    pub image: Image,
    /// Replaces the image's own fingerprint, for an image that cannot be built without computing.
    pub fingerprint: Option<u128>,
}

impl Output {
    pub fn new(path: PathBuf, image: Image) -> Self {
        Self { path, image, fingerprint: None }
    }
}

pub struct Shared {
    pub options: Options,
    pub settings: Settings,
    pub destination: Destination,
    /// What the summary calls an input.
    pub noun: &'static str,
    /// Whether a fingerprint covers every chunk of a Zarr input. That is too slow where each of
    /// many tasks reads a small part of one store.
    pub lists_chunks: bool,
    /// Set if each task goes whole to one worker. Otherwise a cluster shares the blocks of each.
    pub whole_tasks: Option<WholeTasks>,
    pub journal: Journal,
    pub(super) tables: Mutex<Tables>,
    pub(super) methods: Mutex<Methods>,
    pub(super) scheduler: Scheduler,
    pub(super) cancel: Cancel,
}

impl Shared {
    pub fn new(options: Options, destination: Destination, settings: &Settings) -> Result<Self> {
        if options.idle_timeout.is_some() && !options.watch {
            return Err(Error::input(
                "idle_timeout (--idle-timeout) must be left out without watch (--watch).",
            ));
        }
        if matches!(&destination, Destination::Folder(folder) if is_url(folder)) {
            return Err(Error::input(
                "A batch cannot write to a bucket. Give a folder on a disk, or save each image to the bucket by itself.",
            ));
        }
        let cancel = Cancel::default();
        Ok(Self {
            journal: Journal::read(&destination)?,
            scheduler: Scheduler::new(settings, cancel.clone()),
            settings: settings.clone(),
            noun: "input",
            lists_chunks: true,
            whole_tasks: None,
            tables: Mutex::default(),
            methods: Mutex::default(),
            options,
            destination,
            cancel,
        })
    }

    pub(super) fn watches(&self) -> bool {
        self.options.watch && !self.options.plan
    }

    pub(super) fn has_one_output(&self) -> bool {
        matches!(self.destination, Destination::File(_))
    }

    /// Where all outputs have one format, an option that it lacks is passed on to be refused.
    pub(super) fn saving(&self, path: &Path, overwrite: bool) -> SaveOptions {
        let mut saving = self.options.saving(path, overwrite);
        if !matches!(self.destination, Destination::Folder(_)) {
            saving.ome_zarr_version.clone_from(&self.options.ome_zarr_version);
        }
        if self.has_one_output() { saving.resume(self.options.resume) } else { saving }
    }

    /// Changes with the calls behind `image` and with the state of its files.
    pub fn image_fingerprint(&self, image: &Image) -> Result<u128> {
        let found = if self.lists_chunks {
            stamp::deep_fingerprints(image)?[Scope::Files as usize]
        } else {
            stamp::fingerprint(image, Scope::Files)?
        };
        // An image from memory is never taken for an earlier one.
        Ok(found.unwrap_or_else(|| fastrand::u128(..)))
    }

    /// The fingerprint of a file, from that of its content.
    pub(super) fn file_fingerprint(&self, path: &Path, content: u128) -> Result<u128> {
        let saving = self.options.saving(path, false);
        fingerprint(&(content, saving.compression, saving.ome_zarr_version))
    }

    pub(super) fn content_fingerprint(&self, output: &Output) -> Result<u128> {
        output.fingerprint.map_or_else(|| self.image_fingerprint(&output.image), Ok)
    }

    /// Whether resuming keeps the file at `path`, which should hold this `content`.
    pub fn is_kept(&self, path: &Path, content: u128) -> Result<bool> {
        Ok(self.options.resume
            && self.journal.is_current(path, self.file_fingerprint(path, content)?)
            && !lacks_files(path))
    }

    /// Whether resuming keeps `output` as it is.
    pub(super) fn is_finished(&self, output: &Output) -> Result<bool> {
        let Output { path, image, .. } = output;
        if !self.options.resume || self.has_one_output() || !path.exists() {
            return Ok(false);
        }
        let compression = self.options.compression.as_deref();
        Ok(self.is_kept(path, self.content_fingerprint(output)?)?
            || self.journal.is_current_in_version1(path, image, compression)? && !lacks_files(path))
    }

    /// Whether resuming must refuse to go on with results that this release corrects.
    pub fn keeps_earlier_results(&self) -> bool {
        self.options.resume && !self.options.overwrite
    }

    /// Adds why an output that is there does not count as finished.
    pub(super) fn with_resume_hint(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Exists || !self.options.resume || self.has_one_output() {
            return error;
        }
        let why = "It was made from other data or with other options, or is not in the journal; --resume --overwrite redoes just such outputs.";
        Error::new(ErrorKind::Exists, format!("{error} {why}"))
    }
}
