//! An output that has a temporary name until it is complete.

use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::sync::Mutex;
use std::{io, mem, process};

use tempfile::TempPath;
use voxelmill_core::host::lock;
use voxelmill_core::{Error, ErrorKind, Result, format_bytes, read_exact_at, write_all_at};

/// `path` made absolute, or what it leads to if it is a link, so that replacing keeps the link.
pub fn target_of(path: &Path) -> io::Result<PathBuf> {
    // Drops a closing slash.
    let path: PathBuf = path::absolute(path)?.components().collect();
    Ok(if path.is_symlink() { path.canonicalize().unwrap_or(path) } else { path })
}

/// Fails if a file of `bytes` bytes evidently cannot be made at `path`.
pub fn check_destination(path: &Path, overwrite: bool, bytes: usize) -> Result<()> {
    let failed = |cause| Error::write_io(path, cause);
    match fs::symlink_metadata(path) {
        Ok(_) if path.exists() && !path.is_file() => {
            return Err(Error::write(path, "it is a folder or a device. Choose another name."));
        }
        Ok(_) if !overwrite => return Err(exists(path)),
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(failed(cause)),
        _ => {}
    }
    check_room(path, bytes)
}

/// Fails if the folder of `path` evidently cannot take `bytes` more bytes.
pub fn check_room(path: &Path, bytes: usize) -> Result<()> {
    let failed = |cause| Error::write_io(path, cause);
    let absolute = target_of(path).map_err(failed)?;
    let folder = folder_of(&absolute);
    fs::metadata(folder).map_err(failed)?;
    #[cfg(unix)]
    nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK)
        .map_err(|cause| failed(cause.into()))?;
    // Some network and user-space file systems report no size at all.
    let disk = fs4::statvfs(folder).ok().filter(|disk| disk.total_space() > 0);
    match disk.map(|disk| disk.available_space() as usize) {
        Some(free) if free < bytes => {
            let (needed, free) = (format_bytes(bytes), format_bytes(free));
            let shortage = format!("it needs {needed} and the disk has {free} free");
            Err(failed(io::Error::new(io::ErrorKind::StorageFull, shortage)))
        }
        _ => Ok(()),
    }
}

fn folder_of(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}

pub fn exists(path: &Path) -> Error {
    let message = format!(
        "{} exists. Choose another name, or replace it with overwrite=True or --overwrite.",
        path.display()
    );
    Error::new(ErrorKind::Exists, message)
}

/// A file beside its destination. Dropping it before `publish` removes it.
pub struct PendingFile {
    file: File,
    temporary: Mutex<Option<TempPath>>,
    writing: Mutex<()>,
    destination: PathBuf,
    overwrite: bool,
    process: u32,
}

impl PendingFile {
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let failed = |cause| Error::write_io(path, cause);
        let destination = target_of(path).map_err(failed)?;
        // Opened here, because `tempfile` would make it private to its owner.
        let (file, temporary) = tempfile::Builder::new()
            .prefix("voxelmill-")
            .suffix(".partial")
            .make_in(folder_of(&destination), |name| File::create_new(name))
            .map_err(failed)?
            .into_parts();
        let temporary = Mutex::new(Some(temporary));
        Ok(Self {
            file,
            temporary,
            writing: Mutex::default(),
            destination,
            overwrite,
            process: process::id(),
        })
    }

    pub fn write_at(&self, position: usize, bytes: &[u8]) -> Result<()> {
        // Linux takes one write to a file at a time, and the others would spin there.
        let _turn = cfg!(target_os = "linux").then(|| lock(&self.writing));
        write_all_at(&self.file, bytes, position as u64).map_err(|cause| self.failed(cause))
    }

    pub fn read_at(&self, position: usize, into: &mut [u8]) -> Result<()> {
        read_exact_at(&self.file, into, position as u64).map_err(|cause| self.failed(cause))
    }

    /// For a format that is written from start to end.
    pub fn stream(&self) -> &File {
        &self.file
    }

    /// A file without a name on the same disk.
    pub fn scratch(&self) -> Result<File> {
        tempfile::tempfile_in(folder_of(&self.destination)).map_err(|cause| self.failed(cause))
    }

    pub fn failed(&self, cause: io::Error) -> Error {
        Error::write_io(&self.destination, cause)
    }

    /// Gives the file its name.
    pub fn publish(&self) -> Result<()> {
        let temporary = lock(&self.temporary).take();
        let temporary = temporary.ok_or_else(|| Error::internal("an output was finished twice"))?;
        report_deferred_errors(&self.file).map_err(|cause| self.failed(cause))?;
        let temporary = if self.overwrite {
            temporary
        } else {
            match temporary.persist_noclobber(&self.destination) {
                Ok(()) => return Ok(()),
                Err(_) if fs::symlink_metadata(&self.destination).is_ok() => {
                    return Err(exists(&self.destination));
                }
                // Some file systems have neither an exclusive rename nor hard links.
                Err(refused) => refused.path,
            }
        };
        temporary.persist(&self.destination).map_err(|refused| self.failed(refused.error))
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        // A forked child must not remove what its parent is writing.
        if process::id() != self.process {
            mem::forget(self.temporary.get_mut().ok().and_then(Option::take));
        }
    }
}

/// Network file systems report a full disk on closing, which dropping a `File` ignores.
#[cfg(unix)]
pub fn report_deferred_errors(file: &File) -> io::Result<()> {
    Ok(nix::unistd::close(file.try_clone()?)?)
}

/// Windows reserves space as a file grows, so each write has reported its own error.
#[cfg(not(unix))]
#[expect(clippy::unnecessary_wraps)]
pub fn report_deferred_errors(_file: &File) -> io::Result<()> {
    Ok(())
}
