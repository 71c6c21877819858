//! Finding how a Zarr 2 array names its chunks where its document does not say.
//!
//! The default is `0.0.0`, but OME-Zarr prescribed `0/0/0` before Zarr had a field for that.

use std::fs;
use std::path::Path;

use serde_json::Value;
use voxelmill_core::{Error, Result};

use super::array::ZarrArray;
use super::location::Location;
use super::metadata::Metadata;
use crate::remote::{Address, Reply, Span};

/// Sets the array's separator, and returns whether its chunks are in nested folders. If no chunk is
/// found, the `version` of OME-Zarr decides.
pub fn detect(array: &mut ZarrArray, version: &Value) -> Result<bool> {
    if array.metadata.states_separator || array.metadata.shape.len() < 2 {
        return Ok(false);
    }
    let found = match &array.folder {
        Location::Local(folder) => on_disk(folder)?,
        Location::Zipped(archive, key, _) => {
            archive.names_in(key).iter().find_map(|name| is_nested(name.as_bytes()))
        }
        Location::Remote(address) => on_server(address, &array.metadata)?,
    };
    let is_nested = found.unwrap_or(version == "0.2" || version == "0.3");
    if is_nested {
        array.metadata.key.1 = "/";
    }
    Ok(is_nested)
}

fn on_disk(folder: &Path) -> Result<Option<bool>> {
    for entry in fs::read_dir(folder).map_err(|cause| Error::read_io(folder, cause))? {
        let name = entry.map_err(|cause| Error::read_io(folder, cause))?.file_name();
        if let Some(found) = is_nested(name.as_encoded_bytes()) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// None if `name` is no chunk's.
fn is_nested(name: &[u8]) -> Option<bool> {
    let is_index = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    name.split(|&byte| byte == b'.').all(is_index).then(|| !name.contains(&b'.'))
}

/// A server cannot list files, so this requests the first and the middle chunk under both names.
fn on_server(address: &Address, metadata: &Metadata) -> Result<Option<bool>> {
    let lengths = || metadata.shape.iter().zip(&metadata.file_shape);
    let bytes =
        metadata.file_shape.iter().fold(metadata.dtype.size(), |n, &side| n.saturating_mul(side));
    for halves in [0, 1] {
        let indices: Vec<_> =
            lengths().map(|(length, chunk)| (halves * (length / 2) / chunk).to_string()).collect();
        for separator in [".", "/"] {
            let span = Span::Whole { most: metadata.codecs.bound(bytes) };
            if let Reply::Found { .. } =
                address.join(&indices.join(separator)).get(span, &|| Ok(()))?
            {
                return Ok(Some(separator == "/"));
            }
        }
    }
    Ok(None)
}
