//! Which files a folder or a pattern stands for, and what their names say.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use voxelmill_core::{Error, Result};

use crate::recognise::{IMAGE_ENDINGS, PICTURE_ENDINGS, ends_in};
use crate::{natural, pattern, zarr};

/// The folder that holds the files or stores of `path`, which is absolute, and their names. At least one.
pub fn list(path: &Path) -> Result<(&Path, Vec<OsString>)> {
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let is_image = |name: &OsStr| !folder.join(name).is_dir() || zarr::is_node(&folder.join(name));
    let (members, problem) = if path.is_dir() {
        let ending_in = |endings: &[&str]| {
            natural::names_in(folder, |name| {
                ends_in(name, endings) && !is_thumbnail(name) && is_image(name)
            })
        };
        // Stores and pictures count only if there are no image files, since they were most likely
        // made from those.
        let mut members = Vec::new();
        for endings in [&IMAGE_ENDINGS[..], &["zarr"], &PICTURE_ENDINGS] {
            if members.is_empty() {
                members = ending_in(endings)?;
            }
        }
        (members, "it is a folder without image files. Give the path of an image.")
    } else {
        let mut members = pattern::names_matching(folder, path.file_name().unwrap_or_default())?;
        members.retain(|name| is_image(name));
        (members, pattern::NO_MATCH)
    };
    if members.is_empty() {
        return Err(Error::read(path, problem));
    }
    Ok((folder, members))
}

/// MetaMorph and MetaXpress save a small copy of each plane.
fn is_thumbnail(name: &OsStr) -> bool {
    name.to_string_lossy().to_lowercase().contains("_thumb")
}

/// The images in subfolders such as `Pos0` or `TimePoint_1/ZStep_2`.
pub fn in_numbered_folders(root: &Path) -> Vec<PathBuf> {
    const MAX_DEPTH: usize = 3;
    let mut files = Vec::new();
    let mut waiting = vec![(root.to_owned(), 0)];
    while let Some((folder, depth)) = waiting.pop() {
        if let Ok((_, names)) = list(&folder) {
            files.extend(names.iter().map(|name| folder.join(name)));
        } else if depth < MAX_DEPTH {
            let is_numbered = |name: &OsStr| {
                name.as_encoded_bytes().iter().any(u8::is_ascii_digit) && folder.join(name).is_dir()
            };
            let inner = natural::names_in(&folder, is_numbered).unwrap_or_default();
            waiting.extend(inner.iter().rev().map(|name| (folder.join(name), depth + 1)));
        }
    }
    files
}

/// The error for a folder without images, if some of the folders in it have images.
pub fn point_to_subfolders(root: &Path) -> Option<Error> {
    const MAX_NAMED: usize = 8;
    let inner = natural::names_in(root, |name| root.join(name).is_dir()).ok()?;
    let mut found = inner.iter().filter(|name| !in_numbered_folders(&root.join(name)).is_empty());
    let named: Vec<_> = found.by_ref().take(MAX_NAMED).map(|name| name.to_string_lossy()).collect();
    let example = root.join(&**named.first()?);
    let more = if found.next().is_some() { " and others" } else { "" };
    let reason = format!(
        "it is a folder without image files, but these folders in it have some: {}{more}. Give one of them, such as {}.",
        named.join(", "),
        example.display()
    );
    Some(Error::read(root, reason))
}
