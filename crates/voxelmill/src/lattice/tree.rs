//! Listing the files of a folder tree.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use voxelmill_core::{Error, Result};
use voxelmill_io::is_zarr;
use voxelmill_io::janelia::{StackName, settings_prefix};

/// What a folder holds, in order, without hidden files.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|cause| Error::read_io(folder, cause))?;
    paths.retain(|path: &PathBuf| {
        path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    Ok(paths)
}

pub fn is_psf_folder(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.eq_ignore_ascii_case("psf") || name.eq_ignore_ascii_case("psfs"))
}

/// The files below `root` that are wanted, outside the folders that are skipped. Also gives the
/// folders that could not be read.
pub fn walk(
    root: &Path,
    is_wanted: impl Fn(&Path) -> bool,
    is_skipped: impl Fn(&Path) -> bool,
) -> Result<(Vec<PathBuf>, Vec<Error>)> {
    let mut files = Vec::new();
    let mut errors = Vec::new();
    let mut waiting = entries(root)?;
    let mut visited = HashSet::new();
    visited.extend(root.canonicalize());
    while let Some(path) = waiting.pop() {
        if is_wanted(&path) {
            files.push(path);
        } else if path.is_dir()
            && !(is_skipped(&path) || is_zarr(&path))
            // A link may lead back up.
            && path.canonicalize().is_ok_and(|real| visited.insert(real))
        {
            match entries(&path) {
                Ok(inner) => waiting.extend(inner),
                Err(error) => errors.push(error),
            }
        }
    }
    files.sort();
    Ok((files, errors))
}

/// Leaves out what other programs made of the stacks, and gives those folders too. PetaKit5D, for
/// one, saves under the raw names in a folder `DSR` below them. A microscope would have saved its
/// settings beside them.
pub fn without_derived(mut files: Vec<PathBuf>) -> (Vec<PathBuf>, BTreeSet<PathBuf>) {
    let known: HashSet<_> = files.iter().map(|file| (file.parent(), file.file_name())).collect();
    let has_original = |file: &&PathBuf| {
        let mut above = file.ancestors().skip(2);
        above.any(|folder| known.contains(&(Some(folder), file.file_name())))
            && StackName::parse(file).is_some()
    };
    let repeats: HashSet<_> = files.iter().filter(has_original).cloned().collect();
    let mut folders: BTreeSet<PathBuf> =
        repeats.iter().filter_map(|file| Some(file.parent()?.into())).collect();
    let has_settings =
        |inner: Vec<PathBuf>| inner.iter().any(|file| settings_prefix(file).is_some());
    folders.retain(|folder| !entries(folder).is_ok_and(has_settings));
    // File by file, or one stack that was copied upwards would hide its whole series.
    files.retain(|file| {
        !(repeats.contains(file) && file.parent().is_some_and(|folder| folders.contains(folder)))
    });
    (files, folders)
}
