//! Where a part of a store is: on a disk, in a zip file or on a server.

use std::io;
use std::path::{Path, PathBuf};

use std::sync::Arc;

use voxelmill_core::Result;

use super::archive::Archive;
use crate::file::{InputFile, METADATA_LIMIT};
use crate::natural;
use crate::remote::{Address, Reply, Span};

#[derive(Clone)]
pub enum Location {
    Local(PathBuf),
    Remote(Address),
    /// The key within the archive, and the whole path for messages.
    Zipped(Arc<Archive>, String, PathBuf),
}

impl Location {
    /// For messages.
    pub fn path(&self) -> &Path {
        match self {
            Self::Local(path) | Self::Zipped(.., path) => path,
            Self::Remote(address) => address.as_path(),
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    /// The file or address whose change would change this.
    pub fn origin(&self) -> PathBuf {
        match self {
            Self::Zipped(archive, ..) => archive.file.path.clone(),
            _ => self.path().into(),
        }
    }

    /// A server is not asked, and is taken to have it.
    pub fn may_exist(&self) -> bool {
        match self {
            Self::Local(path) => path.exists(),
            Self::Zipped(archive, key, _) => archive.has(key),
            Self::Remote(_) => true,
        }
    }

    /// What a folder holds. None on a server.
    pub fn names(&self) -> Result<Option<Vec<String>>> {
        Ok(match self {
            Self::Local(folder) => {
                let names = natural::names_in(folder, |_| true)?.into_iter();
                Some(names.filter_map(|name| name.into_string().ok()).collect())
            }
            Self::Zipped(archive, key, _) => Some(archive.names_in(key)),
            Self::Remote(_) => None,
        })
    }

    /// None if it is absent.
    pub fn file(&self) -> Result<Option<InputFile>> {
        match self {
            Self::Local(path) => open_if_present(path),
            Self::Zipped(archive, key, _) => archive.member(key),
            Self::Remote(address) => InputFile::open(address.as_path()).map(Some),
        }
    }

    pub fn join(&self, key: &str) -> Self {
        match self {
            Self::Zipped(archive, own, path) => {
                let joined = format!("{own}/{key}").trim_start_matches('/').into();
                Self::Zipped(archive.clone(), joined, path.join(key))
            }
            Self::Local(path) => Self::Local(path.join(key)),
            Self::Remote(address) => Self::Remote(address.join(key)),
        }
    }

    /// The folder that holds this, and its name there.
    pub fn split(&self) -> Option<(Self, PathBuf)> {
        match self {
            Self::Local(path) => {
                Some((Self::Local(path.parent()?.into()), path.file_name()?.into()))
            }
            Self::Zipped(archive, key, path) => {
                let (above, name) = key.rsplit_once('/').unwrap_or(("", key));
                let above = Self::Zipped(archive.clone(), above.into(), path.parent()?.into());
                (!name.is_empty()).then(|| (above, name.into()))
            }
            Self::Remote(address) => {
                address.split().map(|(above, name)| (Self::Remote(above), name))
            }
        }
    }

    /// Reads a file of metadata whole.
    pub fn document(&self) -> Result<Reply> {
        if let Self::Remote(address) = self {
            return address.get(Span::Whole { most: METADATA_LIMIT }, &|| Ok(()));
        }
        let Some(file) = self.file()? else { return Ok(Reply::Absent) };
        let bytes = file.metadata(0, file.length)?;
        Ok(Reply::Found { bytes, revision: String::new(), file_length: file.length })
    }
}

/// Only a file that does not exist is absent: one that may not be read is an error.
pub fn open_if_present(path: &Path) -> Result<Option<InputFile>> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        _ => InputFile::open(path).map(Some),
    }
}
