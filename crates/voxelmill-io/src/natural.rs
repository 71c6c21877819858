//! The order in which people count names: `z2` before `z10`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use voxelmill_core::{Error, Result};

/// The names in a folder in natural order, without hidden ones.
pub fn names_in(folder: &Path) -> Result<Vec<OsString>> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect())
        .map_err(|cause| Error::read_io(folder, cause))?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort_by_cached_key(|name| (key(name), name.clone()));
    Ok(names)
}

/// The runs of digits in a name, and the runs of other bytes between them.
pub fn runs(name: &OsStr) -> impl Iterator<Item = &[u8]> {
    name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
}

/// The name with each number led by its count of digits, so that bytes compare as numbers do.
fn key(name: &OsStr) -> Vec<u8> {
    let mut key = Vec::new();
    for run in runs(name) {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            key.extend([b'0', digits.len() as u8].iter().chain(digits));
        } else {
            key.extend(run.to_ascii_lowercase());
        }
    }
    key
}
