//! Which files a folder or a pattern stands for.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use voxelmill_core::{Error, Result};

use crate::natural;

const ENDINGS: [&str; 9] = ["tif", "tiff", "btf", "czi", "nd2", "lif", "lsm", "stk", "npy"];

/// Brackets alone make no pattern, lest a mistyped `a[1].tif` open `a1.tif`.
pub fn is_pattern(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str);
    name.is_some_and(|name| name.contains(['*', '?'])) && path.symlink_metadata().is_err()
}

/// The files of `path`, which is absolute, in natural order. At least one.
pub fn list(path: &Path) -> Result<Vec<PathBuf>> {
    let (folder, names, problem) = if path.is_dir() {
        let is_image = |name: &OsString| {
            let ending = Path::new(name).extension().unwrap_or_default();
            ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
        };
        let names: Vec<_> = natural::names_in(path)?.into_iter().filter(is_image).collect();
        (path, names, "it is a folder without image files. Give the path of an image.")
    } else {
        let folder = path.parent().unwrap_or(path);
        let text = path.file_name().unwrap_or_default().to_string_lossy();
        let pattern = glob::Pattern::new(&text).ok();
        let mut names = natural::names_in(folder)?;
        names.retain(|name| pattern.as_ref().is_some_and(|p| p.matches(&name.to_string_lossy())));
        (folder, names, "no file has that name or matches it as a pattern. Check the path.")
    };
    let mut members: Vec<_> = names.iter().map(|name| folder.join(name)).collect();
    members.retain(|member| !member.is_dir());
    if members.is_empty() {
        return Err(Error::read(path, problem));
    }
    Ok(members)
}

/// Fails unless the names differ only in numbers, of which the first that varies counts evenly.
/// Anything else may be several channels or positions, or lack a file.
pub fn require_one_sequence(folder: &Path, members: &[PathBuf]) -> Result<()> {
    let mut step = None;
    for pair in members.windows(2) {
        let [before, after] = [&pair[0], &pair[1]].map(|path| path.file_name().unwrap_or_default());
        let next = step_between(before, after);
        if next.is_none() || *step.get_or_insert(next) != next {
            return Err(Error::read(
                folder,
                format_args!(
                    "its files are not one evenly numbered sequence: {} is followed by {}. Choose the files to stack with a pattern, such as {}.",
                    before.display(),
                    after.display(),
                    folder.join("*ch0*.tif").display()
                ),
            ));
        }
    }
    Ok(())
}

/// Which run of two like names is the first to differ, and by how much.
fn step_between(before: &OsStr, after: &OsStr) -> Option<(usize, u128)> {
    let number = |run: &[u8]| str::from_utf8(run).ok()?.parse::<u128>().ok();
    let mut step = None;
    for (place, (old, new)) in natural::runs(before).zip(natural::runs(after)).enumerate() {
        if old != new {
            let (old, new) = (number(old)?, number(new)?);
            step.get_or_insert((place, new.saturating_sub(old)));
        }
    }
    let is_alike = natural::runs(before).count() == natural::runs(after).count();
    step.filter(|&(_, rise)| is_alike && rise > 0)
}
