//! The folder in which an output is built. Its writer locks it, and renames it when it is complete.
//!
//! The state file is created first and removed last, so that a kill at any moment leaves a folder
//! that is either empty or recognisably voxelmill's.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use same_file::Handle;
use voxelmill_core::host::lock;
use voxelmill_core::{Error, ErrorKind, Result, write_all_at};

use super::destination::Destination;
use super::state::{self, State};
use crate::publish::pending::report_deferred_errors;
use crate::publish::{kept_at, rename_failed};

/// The subfolder for files that are being written. Each run has a folder of its own in it.
pub const UNFINISHED: &str = ".unfinished";
/// What an earlier run's `UNFINISHED` is called while it is being removed.
const ABANDONED: &str = ".abandoned";
/// Where the old store is moved until the new one has its name.
const REPLACED: &str = ".replaced";
/// The subfolder for notes on the range of the values.
pub const RANGES: &str = ".ranges";
/// Everything that is removed from a finished store, in order.
pub const LEFTOVERS: [&str; 5] = [UNFINISHED, ABANDONED, REPLACED, RANGES, state::FILE];

/// Whether there is a partial folder. Fails if it is not ours, or is being written.
pub fn check(destination: &Destination) -> Result<bool> {
    let folder = &destination.partial;
    let is_folder = match folder.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
        other => other.map_err(|cause| destination.failed(cause))?.is_dir(),
    };
    if is_folder && state::is_partial(folder) {
        let file =
            File::open(folder.join(state::FILE)).map_err(|cause| destination.failed(cause))?;
        claim(destination, &file, true)?;
        _ = file.unlock();
        return Ok(true);
    }
    if is_folder && fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return Ok(false);
    }
    let message = format!(
        "{} is built in {}, which exists and was not made by voxelmill. Move that away, or choose another name.",
        destination.path.display(),
        folder.display()
    );
    Err(Error::new(ErrorKind::Exists, message))
}

fn claim(destination: &Destination, file: &File, is_shared: bool) -> Result<()> {
    if destination.publisher.claim(file, is_shared) { Ok(()) } else { Err(busy(destination)) }
}

pub fn busy(destination: &Destination) -> Error {
    let reason = "another run is writing it. Wait for that run or stop it, or choose another name.";
    Error::write(&destination.path, reason)
}

/// Where an output is built. The defaults suit a bucket, in which nothing is staged or cleared away.
pub trait Folder: Send + Sync {
    /// Whether it holds what an earlier run stored.
    fn is_resumed(&self) -> bool;

    /// Makes the complete output the destination.
    fn publish(&self) -> Result<()>;

    /// This run's folder for files that are not yet whole.
    fn unfinished(&self) -> PathBuf {
        PathBuf::new()
    }

    /// Says whether it is worth keeping if the run fails.
    fn set_has_shards(&self, _has_shards: bool) {}

    /// Removes the file `key`, if there is one.
    fn discard(&self, _key: &str) -> Result<()> {
        Ok(())
    }

    fn is_taken_over(&self) -> bool {
        false
    }
}

/// Dropping it before `publish` removes it, unless it can be resumed.
pub struct PartialFolder {
    destination: Destination,
    /// The locked state file, until the folder is published.
    held: Mutex<Option<File>>,
    /// This run's folder for unfinished files. A later run removes it, which stops this one even on
    /// a file system without locks.
    unfinished: PathBuf,
    has_fingerprint: bool,
    has_shards: AtomicBool,
    is_resumed: bool,
    process: u32,
}

impl PartialFolder {
    pub fn open(destination: &Destination, state: &State) -> Result<Self> {
        let failed = |cause| destination.failed(cause);
        let folder = &destination.partial;
        let state_path = destination.partial.join(state::FILE);
        match create_folder(destination, folder) {
            _ if destination.is_repair() => {}
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => _ = check(destination)?,
            other => other.map_err(failed)?,
        }
        let mut access = File::options();
        access.read(true).write(true).create(true).truncate(false);
        let mut file = access.open(&state_path).map_err(|cause| {
            _ = fs::remove_dir(folder);
            failed(cause)
        })?;
        claim(destination, &file, false)?;
        // The lock's last holder may have renamed or removed the folder in between.
        let handle = file.try_clone().and_then(Handle::from_file).map_err(failed)?;
        if !Handle::from_path(&state_path).is_ok_and(|named| named == handle) {
            return Err(busy(destination));
        }
        let mut earlier = Vec::new();
        file.read_to_end(&mut earlier).map_err(failed)?;
        let is_resumed = destination.is_repair() || destination.continues(&earlier, state)?;
        let mut this = Self {
            destination: destination.clone(),
            held: Mutex::new(Some(file.try_clone().map_err(failed)?)),
            unfinished: folder.clone(),
            has_fingerprint: state.fingerprint.is_some(),
            // Assume so until they have been counted.
            has_shards: AtomicBool::new(is_resumed),
            is_resumed,
            process: process::id(),
        };
        shut_out_earlier_writers(folder).map_err(failed)?;
        if !is_resumed {
            clear(folder).and_then(|()| file.set_len(0)).map_err(failed)?;
            let text = serde_json::to_vec(state).map_err(Error::internal)?;
            write_all_at(&file, &text, 0).map_err(failed)?;
        }
        fs::create_dir(folder.join(UNFINISHED)).map_err(failed)?;
        this.unfinished = tempfile::tempdir_in(folder.join(UNFINISHED)).map_err(failed)?.keep();
        Ok(this)
    }

    fn rename(&self, close_files: impl FnMut()) -> Result<()> {
        let Destination { path, partial, publisher, .. } = &self.destination;
        let aside = self.destination.check_replaceable()?.then(|| partial.join(REPLACED));
        if let Some(aside) = &aside {
            remove(aside).map_err(|cause| self.destination.failed(cause))?;
        }
        publisher
            .replace_folder(partial, path, aside.as_deref(), close_files)
            .map_err(|cause| rename_failed(path, cause))
    }
}

impl Folder for PartialFolder {
    fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    fn set_has_shards(&self, has_shards: bool) {
        self.has_shards.store(has_shards, Ordering::Relaxed);
    }

    fn unfinished(&self) -> PathBuf {
        self.unfinished.clone()
    }

    fn discard(&self, key: &str) -> Result<()> {
        remove(&self.destination.partial.join(key)).map_err(|cause| self.destination.failed(cause))
    }

    /// Gives the complete folder its name. If that fails it is kept, and the error says so.
    fn publish(&self) -> Result<()> {
        let mut held = lock(&self.held).take();
        let mut close = || {
            // Closing alone would leave it locked for as long as a forked child lives.
            _ = held.take().map(|file| file.unlock());
        };
        let outcome = if self.destination.is_repair() { Ok(()) } else { self.rename(&mut close) };
        close();
        outcome.map_err(|error| kept_at(&self.destination.partial, error))?;
        tidy(&self.destination)
    }

    fn is_taken_over(&self) -> bool {
        is_taken_over(&self.destination, &self.unfinished)
    }
}

impl Drop for PartialFolder {
    fn drop(&mut self) {
        // A forked child must not remove or unlock what its parent is writing.
        let held = lock(&self.held).take().filter(|_| process::id() == self.process);
        let Some(file) = held else { return };
        let folder = &self.destination.partial;
        let is_resumable = self.has_fingerprint && *self.has_shards.get_mut();
        let is_own = !self.is_taken_over();
        let is_repair = self.destination.is_repair();
        let is_removed = is_own
            && !(is_resumable || is_repair)
            && clear(folder).and_then(|()| fs::remove_file(folder.join(state::FILE))).is_ok();
        // Closing alone would leave it locked for as long as a forked child lives.
        _ = file.unlock();
        drop(file);
        if is_removed {
            _ = fs::remove_dir(folder);
        } else if is_own && is_repair {
            _ = tidy(&self.destination);
        } else {
            _ = fs::remove_dir(&self.unfinished);
        }
    }
}

/// Whether a later run has taken over the partial folder, and removed this writer's `unfinished`.
fn is_taken_over(destination: &Destination, unfinished: &Path) -> bool {
    !unfinished.exists() && state::is_partial(&destination.partial)
}

fn create_folder(destination: &Destination, folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    if let Some(access) = destination.folder_access {
        access.apply(folder);
    }
    Ok(())
}

/// Writes the file `key` atomically. `key` is a path with `/` within the partial folder. The file
/// is first written in `unfinished`, which only this writer uses.
pub fn put(
    destination: &Destination,
    unfinished: &Path,
    key: &str,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    if let Some(bucket) = &destination.bucket {
        let mut bytes = Vec::new();
        fill(&mut bytes)?;
        return bucket.put(destination, key, bytes);
    }
    let failed = |cause| destination.failed(cause);
    let temporary = unfinished.join(key.replace('/', "-"));
    let path = destination.partial.join(key);
    let outcome = File::create(&temporary).map_err(failed).and_then(|mut file| {
        if let Some(access) = destination.file_access {
            access.apply(&temporary);
        }
        fill(&mut file)?;
        report_deferred_errors(&file).map_err(failed)?;
        drop(file);
        // Create only subfolders. The partial folder itself may have been published or removed, and
        // a late worker must not create it again.
        for (end, _) in key.match_indices('/') {
            match create_folder(destination, &destination.partial.join(&key[..end])) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                made => made.map_err(failed)?,
            }
        }
        destination.publisher.rename(&temporary, &path).map_err(failed)
    });
    outcome.map_err(|error| {
        _ = fs::remove_file(&temporary);
        if is_taken_over(destination, unfinished) { busy(destination) } else { error }
    })
}

/// Removes from a published output what only the partial folder needed.
pub fn tidy(destination: &Destination) -> Result<()> {
    if let Some(bucket) = &destination.bucket {
        return bucket.tidy();
    } else if !state::is_partial(&destination.path) {
        return Ok(());
    }
    LEFTOVERS.iter().try_for_each(|name| {
        let leftover = destination.path.join(name);
        remove(&leftover).map_err(|cause| {
            let reason = format!(
                "it is complete, but {} could not be removed ({cause}). Remove that yourself.",
                leftover.display()
            );
            Error::write(&destination.path, reason).caused_by(cause)
        })
    })
}

/// Stops the workers of a killed run, which may still be storing shards. They all write through
/// `UNFINISHED`, so one rename stops them. Call this before anything is cleared or counted.
fn shut_out_earlier_writers(folder: &Path) -> io::Result<()> {
    let unfinished = folder.join(UNFINISHED);
    let abandoned = folder.join(ABANDONED);
    remove(&abandoned)?;
    match fs::rename(&unfinished, &abandoned) {
        Ok(()) => remove(&abandoned),
        // There is none, or Windows has a file in it open.
        Err(_) => remove(&unfinished),
    }
}

/// Removes all but the state file, metadata first so that what is left never looks like an image.
fn clear(folder: &Path) -> io::Result<()> {
    ["zarr.json", ".zgroup"].iter().try_for_each(|name| remove(&folder.join(name)))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name() != state::FILE {
            remove(&entry.path())?;
        }
    }
    Ok(())
}

/// Removes a file or folder if it exists, without following links.
fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    }
}
