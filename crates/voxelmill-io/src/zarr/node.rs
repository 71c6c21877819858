//! A group or an array: a folder and its JSON documents.

use std::path::{Component, Path, PathBuf};
use std::{fmt, io};

use serde_json::Value;
use voxelmill_core::{Error, Result};

use crate::file::{InputFile, damaged};
use crate::natural;

pub fn is_node(folder: &Path) -> bool {
    ["zarr.json", ".zarray", ".zgroup"].iter().any(|name| folder.join(name).exists())
}

pub struct Node {
    pub folder: PathBuf,
    pub attributes: Value,
    /// The array's document. `None` for a group.
    pub array: Option<Value>,
    /// The files that hold the above.
    pub documents: Vec<PathBuf>,
}

impl Node {
    pub fn open(folder: &Path) -> Result<Self> {
        if !is_node(folder) {
            let reason = "this part of a Zarr store is missing. Copy the whole store again.";
            return Err(Error::read(folder, reason));
        }
        let mut documents = Vec::new();
        let mut document = |name| -> Result<_> {
            let Some(file) = open_if_present(&folder.join(name))? else { return Ok(None) };
            let value = parse(&file.metadata(0, file.length)?).map_err(|cause| {
                file.damaged(format_args!("its JSON is truncated or invalid ({cause})"))
            })?;
            documents.push(file.path);
            Ok(Some(value))
        };
        let (attributes, array) = match document("zarr.json")? {
            Some(all) => (all["attributes"].clone(), (all["node_type"] == "array").then_some(all)),
            None => (document(".zattrs")?.unwrap_or_default(), document(".zarray")?),
        };
        Ok(Self { folder: folder.into(), attributes, array, documents })
    }

    pub fn child(&self, path: &str) -> Result<Self> {
        let mut folder = self.folder.clone();
        for part in Path::new(path).components() {
            match part {
                Component::Normal(name) => folder.push(name),
                Component::CurDir => {}
                _ => return Err(self.damaged(format_args!("its path {path:?} leaves the store"))),
            }
        }
        Self::open(&folder)
    }

    /// OME-Zarr 0.5 keeps under `ome` what earlier versions keep at the top.
    pub fn ome(&self) -> &Value {
        self.attributes.get("ome").unwrap_or(&self.attributes)
    }

    /// The paths of the arrays and OME images in this group and its subgroups.
    pub fn images_below(&self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for name in natural::names_in(&self.folder)? {
            let folder = self.folder.join(&name);
            let Some(name) = name.to_str().filter(|_| is_node(&folder)) else { continue };
            let child = Self::open(&folder)?;
            if child.array.is_some() || child.ome()["multiscales"].is_array() {
                found.push(name.into());
            } else if !folder.is_symlink() {
                // A link could lead back up.
                found.extend(child.images_below()?.iter().map(|path| format!("{name}/{path}")));
            }
        }
        Ok(found)
    }

    pub fn damaged(&self, how: impl fmt::Display) -> Error {
        damaged(&self.folder, how)
    }

    pub fn unsupported(&self, what: impl fmt::Display) -> Error {
        let reason = format!(
            "voxelmill does not read Zarr arrays with {what}. Save it with real numbers in regular chunks, raw or with zstd, Blosc or gzip."
        );
        Error::read(&self.folder, reason)
    }
}

/// Only a file that does not exist is absent: one that may not be read is an error.
pub fn open_if_present(path: &Path) -> Result<Option<InputFile>> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        _ => InputFile::open(path).map(Some),
    }
}

/// Python writes `NaN` and `Infinity` bare, which JSON forbids, so they are quoted first.
pub fn parse(mut text: &[u8]) -> serde_json::Result<Value> {
    let (mut quoted, mut in_string) = (Vec::with_capacity(text.len()), false);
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
