//! Noticing that a file has changed under an open image, whose offsets then mean nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use voxelmill_core::{Error, ImageInfo, Layout, Region, Result, Shape, Source, ViewMut};
use voxelmill_engine::Image;
use voxelmill_io::{Opened, is_file_manager_file};
use voxelmill_ops::recipe::Recorded;
use xxhash_rust::xxh3::Xxh3;

/// The argument of `open` that holds the stamp of [`Scope::WithFolders`].
pub const STAMP: &str = "stamp";
/// That of [`Scope::Files`], where it differs.
pub const FILE_STAMP: &str = "file_stamp";

/// What a stamp or fingerprint covers. Both are stored, so their definitions are part of the formats.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Files,
    /// As in what 0.1.0 stored: also the folders' own times, which a new `.DS_Store` changes.
    WithFolders,
}

/// A source with the lengths and times that its files had when it was opened.
pub struct Stamped {
    source: Arc<dyn Source>,
    path: PathBuf,
    /// What a server said of its files. It is not asked again.
    revision: String,
    stamps: Stamps,
}

/// By [`Scope`].
type Stamps = [String; 2];

/// A hash for each [`Scope`], so that one look at each file serves both.
#[derive(Default)]
struct Hashers([Xxh3; 2]);

impl Hashers {
    /// Says whether `file` is a folder. One that is not `counted` goes only into the wider scope.
    fn add(&mut self, file: &Path, is_counted: bool) -> Result<bool> {
        // A server's revision stands for its files.
        if voxelmill_io::is_url(file) {
            return Ok(false);
        }
        let metadata = file.metadata().map_err(|cause| Error::read_io(file, cause))?;
        let modified =
            metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        for (scope, hasher) in [Scope::Files, Scope::WithFolders].into_iter().zip(&mut self.0) {
            let is_wide = scope == Scope::WithFolders;
            if is_counted || is_wide {
                hasher.update(file.file_name().unwrap_or_default().as_encoded_bytes());
            }
            if is_counted && !metadata.is_dir() || is_wide {
                hasher.update(&metadata.len().to_le_bytes());
                hasher.update(&modified.unwrap_or_default().as_nanos().to_le_bytes());
            }
        }
        Ok(metadata.is_dir())
    }
}

fn stamps_of(source: &dyn Source, revision: &str) -> Result<Stamps> {
    let mut hashers = Hashers::default();
    hashers.0.iter_mut().for_each(|hasher| hasher.update(revision.as_bytes()));
    source.files().iter().try_for_each(|file| hashers.add(file, true).map(drop))?;
    Ok(hashers.0.map(|hasher| format!("{:016x}", hasher.digest())))
}

/// Changes when the calls behind the image do, or the state that its files were opened in.
pub fn fingerprint(image: &Image, scope: Scope) -> Result<Option<u128>> {
    let unused = if scope == Scope::Files { STAMP } else { FILE_STAMP };
    image.fingerprint_with(&|args| {
        if args.contains_key(FILE_STAMP) {
            args.remove(unused);
        }
    })
}

/// The image's fingerprints by [`Scope`], with every chunk of the Zarr arrays that it reads. Listing
/// those is too slow for each run, but resuming must not mix pixels from before and after a change.
pub fn deep_fingerprints(image: &Image) -> Result<[Option<u128>; 2]> {
    let mut hashers = Hashers::default();
    let mut waiting = image.files();
    for scope in [Scope::Files, Scope::WithFolders] {
        let Some(fingerprint) = fingerprint(image, scope)? else { return Ok([None; 2]) };
        hashers.0[scope as usize].update(&fingerprint.to_le_bytes());
    }
    while let Some(path) = waiting.pop() {
        if hashers.add(&path, !path.file_name().is_some_and(is_file_manager_file))? {
            let entries = fs::read_dir(&path)
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            let mut entries: Vec<_> = entries.map_err(|cause| Error::read_io(&path, cause))?;
            entries.sort();
            waiting.extend(entries);
        }
    }
    Ok(hashers.0.map(|hasher| Some(hasher.digest128())))
}

impl Stamped {
    pub fn new(path: &Path, opened: &Opened) -> Result<Self> {
        let source = opened.source.clone();
        let revision = opened.revision.clone();
        Ok(Self { stamps: stamps_of(&*source, &revision)?, source, path: path.into(), revision })
    }

    /// By [`Scope`].
    pub fn stamps(&self) -> [String; 2] {
        self.stamps.clone()
    }

    /// Fails unless `other`, of either scope, describes the same state of the files.
    pub fn expect(&self, other: &str) -> Result<()> {
        if self.stamps.iter().any(|stamp| stamp == other) {
            return Ok(());
        }
        let file = self.files().into_iter().next().unwrap_or_else(|| self.path.clone());
        Err(Error::read(&file, "it has changed since this image was opened. Open it again."))
    }
}

impl Source for Stamped {
    fn provenance(&self) -> Option<String> {
        voxelmill_io::provenance(&self.path)
    }

    fn info(&self) -> &ImageInfo {
        self.source.info()
    }

    fn layout(&self) -> Layout {
        self.source.layout()
    }

    fn read(&self, region: &Region, into: ViewMut<'_>) -> Result<()> {
        self.source.read(region, into)
    }

    fn read_scratch(&self, shape: &Shape) -> usize {
        self.source.read_scratch(shape)
    }

    fn files(&self) -> Vec<PathBuf> {
        self.source.files()
    }

    /// A file that was moved or deleted is either still open, or fails when it is read.
    fn verify(&self) -> Result<()> {
        self.source.verify()?;
        stamps_of(&*self.source, &self.revision).map_or(Ok(()), |[files, _]| self.expect(&files))
    }
}
