//! A group or an array: a folder and its JSON documents.

use std::fmt;
use std::path::{Component, Path};

use serde_json::Value;
use voxelmill_core::{Error, Result};

use super::location::Location;
use crate::file::damaged;
use crate::remote::Reply;

/// The files that make a folder a group or an array.
pub const MARKERS: [&str; 3] = ["zarr.json", ".zgroup", ".zarray"];

pub fn is_node(folder: &Path) -> bool {
    may_be_node(&Location::Local(folder.into()))
}

fn may_be_node(folder: &Location) -> bool {
    MARKERS.iter().any(|name| folder.join(name).may_exist())
}

#[derive(Clone)]
pub struct Node {
    pub folder: Location,
    pub attributes: Value,
    /// The array's document. `None` for a group.
    pub array: Option<Value>,
    /// The files that hold the above.
    pub documents: Vec<Location>,
    /// Changes with those files, if they are on a server.
    pub revision: String,
}

impl Node {
    pub fn local(folder: &Path) -> Result<Self> {
        Self::open(Location::Local(folder.into()))
    }

    pub fn open(folder: Location) -> Result<Self> {
        Self::find(folder)?
    }

    /// Looks for a node in `folder`. The inner error means that there is none, and the outer one
    /// that the search failed.
    pub fn find(folder: Location) -> Result<Result<Self>> {
        let missing = |reason| Ok(Err(Error::read(folder.path(), reason)));
        if !may_be_node(&folder) {
            return missing("this part of a Zarr store is missing. Copy the whole store again.");
        }
        let mut documents = Vec::new();
        let mut revisions = Vec::new();
        let mut denial = None;
        let mut document = |name| -> Result<_> {
            let place = folder.join(name);
            let (bytes, revision) = match place.document()? {
                Reply::Found { bytes, revision, .. } => (bytes, revision),
                Reply::Absent => return Ok(None),
                Reply::Denied(error) => {
                    denial.get_or_insert(error);
                    return Ok(None);
                }
            };
            let value = parse(&bytes).map_err(|cause| {
                damaged(place.path(), format_args!("its JSON is truncated or invalid ({cause})"))
            })?;
            if place.is_remote() {
                revisions.push(format!("{:08x}{revision}", crc32c::crc32c(&bytes)));
            }
            documents.push(place);
            Ok(Some(value))
        };
        let (attributes, array) = match document("zarr.json")? {
            Some(all) => (all["attributes"].clone(), (all["node_type"] == "array").then_some(all)),
            None => (document(".zattrs")?.unwrap_or_default(), document(".zarray")?),
        };
        if documents.is_empty() && folder.is_remote() {
            return match denial {
                Some(error) => Ok(Err(error)),
                None => missing(
                    "the server has no Zarr image or array there. Check the address. A file needs its usual ending, such as .tif.",
                ),
            };
        }
        Ok(Ok(Self { folder, attributes, array, documents, revision: revisions.concat() }))
    }

    pub fn child(&self, path: &str) -> Result<Self> {
        self.find_child(path)?
    }

    /// As [`Self::find`].
    pub fn find_child(&self, path: &str) -> Result<Result<Self>> {
        if path.is_empty() {
            return Ok(Ok(self.clone()));
        }
        let mut folder = self.folder.clone();
        for part in Path::new(path).components() {
            match part {
                Component::Normal(name) => folder = folder.join(&name.to_string_lossy()),
                Component::CurDir => {}
                _ => return Err(self.damaged(format_args!("its path {path:?} leaves the store"))),
            }
        }
        Self::find(folder)
    }

    /// OME-Zarr 0.5 keeps under `ome` what earlier versions keep at the top.
    pub fn ome(&self) -> &Value {
        self.attributes.get("ome").unwrap_or(&self.attributes)
    }

    /// The paths of the arrays and OME images in this group and its subgroups.
    pub fn images_below(&self) -> Result<Vec<String>> {
        let names = self.folder.names()?.ok_or_else(|| {
            let reason = "it is a plain group, which a server does not list. Give the address of an array or image in it.";
            Error::read(self.folder.path(), reason)
        })?;
        let mut found = Vec::new();
        for name in names {
            let folder = self.folder.join(&name);
            if !may_be_node(&folder) {
                continue;
            }
            let child = Self::open(folder.clone())?;
            if child.array.is_some() || child.ome()["multiscales"].is_array() {
                found.push(name);
            } else if !folder.path().is_symlink() {
                // A link could lead back up.
                found.extend(child.images_below()?.iter().map(|path| format!("{name}/{path}")));
            }
        }
        Ok(found)
    }

    pub fn damaged(&self, how: impl fmt::Display) -> Error {
        damaged(self.folder.path(), how)
    }

    pub fn unsupported(&self, what: impl fmt::Display) -> Error {
        let reason = format!(
            "voxelmill does not read Zarr arrays with {what}. Save it with real numbers in regular chunks, raw or with zstd, Blosc or gzip."
        );
        Error::read(self.folder.path(), reason)
    }
}

/// Python writes `NaN` and `Infinity` bare, which JSON forbids, so they are quoted first.
pub fn parse(mut text: &[u8]) -> serde_json::Result<Value> {
    let mut quoted = Vec::with_capacity(text.len());
    let mut in_string = false;
    while let Some(&byte) = text.first() {
        let word = [&b"NaN"[..], b"Infinity", b"-Infinity"]
            .into_iter()
            .find(|word| !in_string && text.starts_with(word));
        let length = word.map_or(if byte == b'\\' { text.len().min(2) } else { 1 }, <[u8]>::len);
        let quote = word.map(|_| &b'"');
        quoted.extend(quote.into_iter().chain(&text[..length]).chain(quote));
        in_string ^= byte == b'"';
        text = &text[length..];
    }
    serde_json::from_slice(&quoted)
}
