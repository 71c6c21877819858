//! A file that is read at stated positions, with errors that name it.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use voxelmill_core::{Error, Result, read_exact_at};

use crate::handle::Handle;
use crate::open::Hints;
use crate::remote::{self, RemoteFile};

/// The most metadata that is read as one block.
pub const METADATA_LIMIT: usize = 256 << 20;

/// A file open for reading.
pub struct InputFile {
    bytes: Bytes,
    /// Absolute, or an address.
    pub path: PathBuf,
    pub length: usize,
    pub hints: Hints,
}

enum Bytes {
    Disk(Handle),
    Remote(RemoteFile),
    /// Part of another file, from a position on.
    Within(Arc<InputFile>, usize),
    Memory(Vec<u8>),
}

impl InputFile {
    pub fn open(path: &Path) -> Result<Self> {
        if remote::is_url(path) {
            let file = RemoteFile::open(path)?;
            return Ok(Self::of(path.into(), file.length, Bytes::Remote(file)));
        }
        let failed = |cause| Error::read_io(path, cause);
        // Check before opening, since opening a pipe would block forever.
        if !fs::metadata(path).map_err(failed)?.is_file() {
            return Err(Error::read(path, "it is not a regular file. Give the path of an image."));
        }
        let file = File::open(path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len() as usize;
        let handle = Handle::new(file).map_err(failed)?;
        Ok(Self::of(path::absolute(path).map_err(failed)?, length, Bytes::Disk(handle)))
    }

    fn of(path: PathBuf, length: usize, bytes: Bytes) -> Self {
        Self { bytes, path, length, hints: Hints::default() }
    }

    /// Wraps a scratch file in `folder`, which has no name and may still grow.
    pub fn scratch(file: File, folder: PathBuf) -> Self {
        Self::of(folder, usize::MAX, Bytes::Disk(Handle::held(file)))
    }

    /// A member of an archive. `path` is for messages.
    pub fn within(archive: &Arc<Self>, position: usize, length: usize, path: PathBuf) -> Self {
        Self::of(path, length, Bytes::Within(archive.clone(), position))
    }

    pub fn in_memory(bytes: Vec<u8>, path: PathBuf) -> Self {
        Self::of(path, bytes.len(), Bytes::Memory(bytes))
    }

    /// What a server says of the file's state. None for a file on a disk.
    pub fn revision(&self) -> Option<String> {
        let Bytes::Remote(file) = &self.bytes else { return None };
        Some(format!("{} {}", file.length, file.revision))
    }

    pub fn read_at(&self, position: usize, into: &mut [u8]) -> Result<()> {
        if !matches!(self.bytes, Bytes::Disk(_)) {
            self.require(position, into.len(), "its data")?;
        }
        match &self.bytes {
            Bytes::Disk(_) => self
                .read_exact_at(position, into)
                .map_err(|cause| Error::read_io(&self.path, cause)),
            Bytes::Remote(file) => file.read_at(position, into),
            Bytes::Within(archive, start) => archive.read_at(start + position, into),
            Bytes::Memory(bytes) => {
                into.copy_from_slice(&bytes[position..][..into.len()]);
                Ok(())
            }
        }
    }

    pub fn read_exact_at(&self, position: usize, into: &mut [u8]) -> io::Result<()> {
        match &self.bytes {
            Bytes::Disk(handle) => {
                handle.with(&self.path, |file| read_exact_at(file, into, position as u64))
            }
            _ => self.read_at(position, into).map_err(io::Error::other),
        }
    }

    /// For libraries that read in order, from `position` on.
    pub fn reader(&self, position: usize) -> BufReader<Cursor<'_>> {
        BufReader::with_capacity(32 << 10, Cursor { file: self, position })
    }

    /// Fails if the file has been cut or extended since it was opened.
    pub fn require_same_length(&self) -> Result<()> {
        let Bytes::Disk(handle) = &self.bytes else { return Ok(()) };
        let now = handle.with(&self.path, File::metadata);
        if now.map_err(|cause| Error::read_io(&self.path, cause))?.len() == self.length as u64 {
            return Ok(());
        }
        let reason = "it was truncated or extended after it was opened. Open it again.";
        Err(Error::read(&self.path, reason))
    }

    /// Fails unless the file holds `bytes` bytes at `position`. `what` names them.
    pub fn require(&self, position: usize, bytes: usize, what: &str) -> Result<()> {
        let end = position.saturating_add(bytes);
        if end <= self.length {
            return Ok(());
        }
        let reason = format!(
            "it is truncated or damaged: {what} would end at byte {end}, but the file has {} bytes. Copy it again from its origin.",
            self.length
        );
        Err(Error::read(&self.path, reason))
    }

    /// Reads a block of metadata whole.
    pub fn metadata(&self, position: usize, bytes: usize) -> Result<Vec<u8>> {
        self.require(position, bytes, "its metadata")?;
        if bytes > METADATA_LIMIT {
            return Err(self.unsupported("a block of metadata over 256 MiB"));
        }
        let mut block = vec![0; bytes];
        self.read_at(position, &mut block)?;
        Ok(block)
    }

    /// The whole file as text. Bytes that are not UTF-8 become U+FFFD.
    pub fn text(&self) -> Result<String> {
        Ok(encoding_rs::UTF_8.decode(&self.metadata(0, self.length)?).0.into())
    }

    pub fn damaged(&self, how: impl std::fmt::Display) -> Error {
        damaged(&self.path, how)
    }

    pub fn unsupported(&self, what: impl std::fmt::Display) -> Error {
        let reason = format!(
            "voxelmill does not read {what}. Export it as OME-TIFF, uncompressed or with LZW, deflate or zstd."
        );
        Error::read(&self.path, reason)
    }
}

pub struct Cursor<'a> {
    file: &'a InputFile,
    position: usize,
}

impl Read for Cursor<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = into.len().min(self.file.length.saturating_sub(self.position));
        self.file.read_exact_at(self.position.min(self.file.length), &mut into[..count])?;
        self.position += count;
        Ok(count)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position as usize),
            SeekFrom::End(offset) => self.file.length.checked_add_signed(offset as isize),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset as isize),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position as u64)
    }
}

/// What changes when a file is written or replaced.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct FileState {
    length: u64,
    modified: SystemTime,
    /// Detects a replacement that has the same length and time. Zero if the system has no inodes.
    inode: u64,
}

impl From<&fs::Metadata> for FileState {
    fn from(metadata: &fs::Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Self { length: metadata.len(), modified: metadata.modified().unwrap_or(UNIX_EPOCH), inode }
    }
}

impl FileState {
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }

    /// Whether the file was last modified more than `span` ago, plus one tick of the file system's
    /// clock. If so, any write since then gives a different state. Writes within one tick do not.
    pub fn is_older_than(self, span: Duration) -> bool {
        let since_epoch = self.modified.duration_since(UNIX_EPOCH).unwrap_or_default();
        let tick = Duration::from_millis(if since_epoch.subsec_nanos() == 0 { 2000 } else { 20 });
        match self.modified.elapsed() {
            Ok(age) => age > span + tick,
            Err(ahead) => ahead.duration() > tick,
        }
    }
}

pub fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::read(
        path,
        format_args!("it is damaged: {how}. Copy or export it again from its origin."),
    )
}
