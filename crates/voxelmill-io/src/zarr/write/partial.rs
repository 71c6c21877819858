//! The folder in which an output is built, locked by its writer and renamed when complete.
//!
//! The state file is the first to come and the last to go, so that a kill at any moment leaves a
//! folder that is either empty or recognisably ours.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use same_file::Handle;
use voxelmill_core::host::lock;
use voxelmill_core::{Error, ErrorKind, Result, write_all_at};

use super::destination::Destination;
use super::state::{self, State};
use crate::pending::report_deferred_errors;

/// The subfolder for files that are being written.
const UNFINISHED: &str = ".unfinished";
/// What an earlier run's `UNFINISHED` is called while it is being removed.
const ABANDONED: &str = ".abandoned";
/// Where the store that is being replaced waits until the new one has its name.
const REPLACED: &str = ".replaced";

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
        locked(destination, file.try_lock_shared())?;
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

fn locked(destination: &Destination, outcome: Result<(), TryLockError>) -> Result<()> {
    match outcome {
        Err(TryLockError::WouldBlock) => Err(busy(destination)),
        // Some cluster file systems are mounted without locks.
        Err(TryLockError::Error(cause)) if cause.kind() != io::ErrorKind::Unsupported => {
            Err(destination.failed(cause))
        }
        _ => Ok(()),
    }
}

fn busy(destination: &Destination) -> Error {
    let reason = "another run is writing it. Wait for that run or stop it, or choose another name.";
    Error::write(&destination.path, reason)
}

/// Dropping it before `publish` removes it, unless it can be resumed.
pub struct PartialFolder {
    destination: Destination,
    /// The locked state file, until the folder is published.
    held: Mutex<Option<File>>,
    has_fingerprint: bool,
    has_shards: AtomicBool,
    /// Whether it holds what an earlier run stored.
    pub is_resumed: bool,
    process: u32,
}

impl PartialFolder {
    pub fn open(destination: &Destination, state: &State) -> Result<Self> {
        let failed = |cause| destination.failed(cause);
        let (folder, state_path) = (&destination.partial, destination.partial.join(state::FILE));
        match fs::create_dir(folder) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => _ = check(destination)?,
            other => other.map_err(failed)?,
        }
        let mut access = File::options();
        access.read(true).write(true).create(true).truncate(false);
        let mut file = access.open(&state_path).map_err(|cause| {
            _ = fs::remove_dir(folder);
            failed(cause)
        })?;
        locked(destination, file.try_lock())?;
        // The lock's last holder may have renamed or removed the folder in between.
        let handle = file.try_clone().and_then(Handle::from_file).map_err(failed)?;
        if !Handle::from_path(&state_path).is_ok_and(|named| named == handle) {
            return Err(busy(destination));
        }
        let mut earlier = Vec::new();
        file.read_to_end(&mut earlier).map_err(failed)?;
        let is_resumed = destination.continues(&earlier, state)?;
        let this = Self {
            destination: destination.clone(),
            held: Mutex::new(Some(file.try_clone().map_err(failed)?)),
            has_fingerprint: state.fingerprint.is_some(),
            // Until they have been counted.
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
        Ok(this)
    }

    pub fn set_has_shards(&self, has_shards: bool) {
        self.has_shards.store(has_shards, Ordering::Relaxed);
    }

    pub fn unfinished(&self) -> PathBuf {
        self.destination.partial.join(UNFINISHED)
    }

    /// Removes the file `key`, if there is one.
    pub fn discard(&self, key: &str) -> Result<()> {
        remove(&self.destination.partial.join(key)).map_err(|cause| self.destination.failed(cause))
    }

    /// Gives the folder its name.
    pub fn publish(&self) -> Result<()> {
        let failed = |cause| self.destination.failed(cause);
        let Destination { path, partial, .. } = &self.destination;
        let mut held = lock(&self.held);
        let replaced = partial.join(REPLACED);
        let has_old = self.destination.check_replaceable()?;
        if has_old {
            remove(&replaced).and_then(|()| fs::rename(path, &replaced)).map_err(failed)?;
        }
        // Windows cannot rename a folder that has an open file.
        if cfg!(windows) {
            *held = None;
        }
        if let Err(cause) = fs::rename(partial, path) {
            if has_old && fs::rename(&replaced, path).is_err() {
                // Dropping must not remove the only copy of the old store.
                *held = None;
            }
            return Err(failed(cause));
        }
        *held = None;
        tidy(&self.destination)
    }
}

impl Drop for PartialFolder {
    fn drop(&mut self) {
        // A forked child must not remove or unlock what its parent is writing.
        let held = lock(&self.held).take().filter(|_| process::id() == self.process);
        let Some(file) = held else { return };
        let folder = &self.destination.partial;
        let is_resumable = self.has_fingerprint && *self.has_shards.get_mut();
        let is_removed = !is_resumable
            && clear(folder).and_then(|()| fs::remove_file(folder.join(state::FILE))).is_ok();
        // Closing alone would leave it locked for as long as a forked child lives.
        _ = file.unlock();
        drop(file);
        if is_removed {
            _ = fs::remove_dir(folder);
        }
    }
}

/// Makes the file `key`, a path with `/` in the partial folder, which appears whole or not at all.
/// It is written in `unfinished`, which is this writer's own.
pub fn put(
    destination: &Destination,
    unfinished: &Path,
    key: &str,
    fill: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    let failed = |cause| destination.failed(cause);
    let (temporary, path) = (unfinished.join(key.replace('/', "-")), destination.partial.join(key));
    let outcome = File::create(&temporary).map_err(failed).and_then(|mut file| {
        fill(&mut file)?;
        report_deferred_errors(&file).map_err(failed)?;
        drop(file);
        // Never the partial folder itself, which a worker may find published or removed.
        for (end, _) in key.match_indices('/') {
            match fs::create_dir(destination.partial.join(&key[..end])) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                made => made.map_err(failed)?,
            }
        }
        fs::rename(&temporary, &path).map_err(failed)
    });
    outcome.inspect_err(|_| _ = fs::remove_file(&temporary))
}

/// Removes from a published output what only the partial folder needed.
pub fn tidy(destination: &Destination) -> Result<()> {
    if !state::is_partial(&destination.path) {
        return Ok(());
    }
    [UNFINISHED, REPLACED, state::FILE].iter().try_for_each(|name| {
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

/// The workers of a caller that was killed may still be storing shards. Each comes out of
/// `UNFINISHED`, so one rename stops them all, before anything is cleared or counted.
fn shut_out_earlier_writers(folder: &Path) -> io::Result<()> {
    let (unfinished, abandoned) = (folder.join(UNFINISHED), folder.join(ABANDONED));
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

/// Follows no links.
fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    }
}
