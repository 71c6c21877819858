//! Deciding whether an existing store or partial folder is replaced, resumed or an error.

use std::io;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use voxelmill_core::{Error, ErrorKind, Result};

use super::bucket::Bucket;
use super::contents;
use super::state::{self, State};
use crate::file::InputFile;
use crate::publish::{Access, pending};
use crate::remote::{self, Address, Reply};
use crate::zarr::RECORD_KEY;
use crate::zarr::location::Location;
use crate::zarr::node::{MARKERS, Node};
use crate::{Publisher, WriteOptions, outdated_error};

/// A refusal names at most this many of the things in the way.
const MAX_NAMED: usize = 5;

#[derive(Clone)]
pub struct Destination {
    /// Absolute, or an address.
    pub path: PathBuf,
    /// Where the shards go. It is `path` itself in a bucket, and while a finished store is repaired.
    pub partial: PathBuf,
    pub bucket: Option<Arc<Bucket>>,
    pub publisher: Publisher,
    /// The permissions of the store that is replaced.
    pub folder_access: Option<Access>,
    pub file_access: Option<Access>,
    corrected: Option<String>,
    overwrite: bool,
    resume: bool,
}

impl Destination {
    pub fn new(path: &Path, options: &WriteOptions) -> Result<Self> {
        let bucket =
            remote::is_url(path).then(|| Bucket::new(Address::parse(path)?)).transpose()?;
        let (path, partial) = if bucket.is_some() {
            (path.into(), path.into())
        } else {
            let path = pending::target_of(path).map_err(|cause| Error::write_io(path, cause))?;
            (path.clone(), path.with_added_extension("partial"))
        };
        Ok(Self {
            bucket: bucket.map(Arc::new),
            publisher: options.publisher.clone(),
            folder_access: Access::of(&path),
            file_access: MARKERS.iter().find_map(|name| Access::of(&path.join(name))),
            corrected: options.corrected.clone(),
            overwrite: options.overwrite,
            resume: options.resume,
            path,
            partial,
        })
    }

    pub fn is_repair(&self) -> bool {
        self.partial == self.path && self.bucket.is_none()
    }

    /// Where the shards go.
    pub fn location(&self) -> Location {
        let local = || Location::Local(self.partial.clone());
        self.bucket.as_ref().map_or_else(local, |bucket| Location::Remote(bucket.address.clone()))
    }

    pub fn failed(&self, cause: io::Error) -> Error {
        Error::write_io(&self.path, cause)
    }

    pub fn refuse_inputs(&self, inputs: &[PathBuf]) -> Result<()> {
        if let Some(bucket) = &self.bucket {
            return bucket.refuse_inputs(inputs);
        }
        for folder in [&self.path, &self.partial] {
            let Ok(real) = folder.canonicalize() else { continue };
            // A link inside the folder would be deleted with it, wherever it leads.
            let is_inside = |input: &&PathBuf| {
                input.canonicalize().is_ok_and(|input| input.starts_with(&real))
                    || path::absolute(input).is_ok_and(|input| input.starts_with(folder))
            };
            if let Some(input) = inputs.iter().find(is_inside) {
                return Err(Error::input(format!(
                    "The output {} is or contains the input {}, which is still being read. Choose another name.",
                    folder.display(),
                    input.display()
                )));
            }
        }
        Ok(())
    }

    /// Whether the run to be resumed had already finished and renamed its output.
    pub fn is_finished(&self, state: &State) -> bool {
        let is_being_replaced = self.overwrite && state::is_partial(&self.partial);
        self.resume
            && !is_being_replaced
            && self
                .finished_state()
                .is_some_and(|stored| state.resume_conflict(Ok(stored)).is_none())
    }

    /// Whether a run with `state` would go on from an earlier one, finished or not.
    pub fn would_resume(&self, state: &State) -> bool {
        let is_continued = || self.continues(&self.read_state()?, state);
        self.resume && (self.is_finished(state) || is_continued().unwrap_or(false))
    }

    fn finished_state(&self) -> Option<State> {
        let node = if self.bucket.is_some() {
            Node::open(self.location())
        } else {
            Node::local(&self.path)
        };
        State::deserialize(&node.ok()?.attributes[RECORD_KEY]["state"]).ok()
    }

    /// Fails if resuming was asked for, and this release corrects what the `earlier` run computed.
    fn refuse_outdated(&self, earlier: Option<State>) -> Result<()> {
        match (&self.corrected, earlier) {
            (Some(corrected), Some(earlier))
                if self.resume && earlier.is_from_earlier_release() =>
            {
                Err(outdated_error(&self.path, corrected))
            }
            _ => Ok(()),
        }
    }

    /// Refuses to repair labels without `overwrite`. Their files may be missing on purpose: erasing
    /// labels by hand can empty a chunk, which other programs then delete.
    pub fn check_labels_repairable(&self) -> Result<()> {
        if self.overwrite {
            return Ok(());
        }
        let message = format!(
            "{} lacks some of its files. If they were lost, add overwrite=True or --overwrite to compute them again. If you erased their labels in another program, remove \"state\" from the store's attribute \"voxelmill\" to keep your changes.",
            self.path.display()
        );
        Err(Error::new(ErrorKind::Exists, message))
    }

    /// Fails if the store holds more than one image.
    fn refuse_extras(&self) -> Result<()> {
        let extras = contents::extras(&self.path).map_err(|cause| self.failed(cause))?;
        if extras.is_empty() {
            return Ok(());
        }
        let names: Vec<_> =
            extras.iter().take(MAX_NAMED).map(|path| path.to_string_lossy()).collect();
        let mut names = names.join(", ");
        if extras.len() > MAX_NAMED {
            names = format!("{names} and {} more", extras.len() - MAX_NAMED);
        }
        let message = format!(
            "{} holds more than the one image that would be replaced: {names}. Choose another name, or move or delete that first.",
            self.path.display()
        );
        Err(Error::new(ErrorKind::Exists, message))
    }

    /// Whether there is a store to replace. Fails if something else is in the way.
    pub fn check_replaceable(&self) -> Result<bool> {
        let exists =
            || self.refuse_outdated(self.finished_state()).and(Err(pending::exists(&self.path)));
        if let Some(bucket) = &self.bucket {
            let has_store = bucket.has_store(self.overwrite)?;
            return if has_store && !self.overwrite { exists() } else { Ok(has_store) };
        }
        match self.path.symlink_metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(self.failed(cause)),
            Ok(_) if !is_store(&self.path) => Err(Error::new(
                ErrorKind::Exists,
                format!(
                    "{} exists and is not a Zarr store, so voxelmill will not replace it. Choose another name, or remove it yourself.",
                    self.path.display()
                ),
            )),
            Ok(_) if self.overwrite => self.refuse_extras().map(|()| true),
            Ok(_) => exists(),
        }
    }

    /// The text of the partial folder's state. Empty if there is none.
    pub fn read_state(&self) -> Result<Vec<u8>> {
        match self.location().join(state::FILE).document()? {
            Reply::Found { bytes, .. } => Ok(bytes),
            Reply::Absent => Ok(Vec::new()),
            Reply::Denied(error) => Err(error),
        }
    }

    /// Whether to keep the shards of a partial folder whose state is `earlier`, or to start afresh.
    pub fn continues(&self, earlier: &[u8], state: &State) -> Result<bool> {
        // A run that was killed before it recorded its state stored nothing.
        if earlier.is_empty() {
            return Ok(false);
        }
        let path = self.path.display();
        let partial = if self.bucket.is_some() { Path::new("The bucket") } else { &self.partial };
        let partial = partial.display();
        match state.resume_conflict(serde_json::from_slice(earlier)) {
            None if self.resume => Ok(true),
            _ if self.overwrite => Ok(false),
            Some(conflict) if self.resume => {
                self.refuse_outdated(serde_json::from_slice(earlier).ok())?;
                Err(Error::input(format!(
                    "Cannot resume {path} from {partial}: {conflict}. Start afresh with overwrite=True or --overwrite."
                )))
            }
            _ => Err(Error::new(
                ErrorKind::Exists,
                format!(
                    "{partial} holds an unfinished {path}. Continue it with resume=True or --resume, or start afresh with overwrite=True or --overwrite."
                ),
            )),
        }
    }
}

fn is_store(folder: &Path) -> bool {
    MARKERS.iter().any(|name| {
        let text =
            InputFile::open(&folder.join(name)).and_then(|file| file.metadata(0, file.length));
        let document = text.ok().and_then(|text| crate::zarr::node::parse(&text).ok());
        document
            .as_ref()
            .and_then(|document| document.get("zarr_format"))
            .is_some_and(Value::is_u64)
    })
}
