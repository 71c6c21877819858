//! Matching names with wildcards, in the same way on every system.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use glob::Pattern;
use voxelmill_core::{Error, Result};

use crate::{is_url, natural};

/// It lies among a batch's results, and no pattern matches it.
pub const BATCH_REPORT: &str = "voxelmill-report.html";
pub const NO_MATCH: &str = "no file has that name or matches it as a pattern. Check the path.";

/// Whether it is a folder, and not a Zarr store.
pub fn is_folder_of_files(path: &Path) -> bool {
    path.is_dir() && !crate::is_zarr(path)
}

/// Whether `path` is a pattern. Brackets alone do not make one, so that a mistyped `a[1].tif` does
/// not open `a1.tif`.
pub fn is_pattern(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str);
    name.is_some_and(|name| name.contains(['*', '?'])) && path.symlink_metadata().is_err()
}

/// The names in `folder` that match, in natural order. The extension matches in any letter case.
/// The rest ignores case only if nothing matches exactly, since `C01` may be a well and `c01` a
/// channel.
pub fn names_matching(folder: &Path, pattern: &OsStr) -> Result<Vec<OsString>> {
    let spellings: [fn(&str) -> String; 2] = [with_small_ending, str::to_lowercase];
    let text = pattern.to_string_lossy();
    let as_written = Pattern::new(&text).ok();
    for spell in spellings {
        let Ok(respelled) = Pattern::new(&spell(&text)) else { break };
        let names = natural::names_in(folder, |name| {
            let name = name.to_string_lossy();
            let matches_as_written = as_written.iter().any(|each| each.matches(&name));
            name != BATCH_REPORT && (respelled.matches(&spell(&name)) || matches_as_written)
        })?;
        if !names.is_empty() {
            return Ok(names);
        }
    }
    Ok(Vec::new())
}

pub fn with_small_ending(name: &str) -> String {
    let small = name.to_ascii_lowercase();
    let last = small.rfind('.').unwrap_or(small.len());
    let start = small[..last].strip_suffix(".ome").map_or(last, str::len);
    [&name[..start], &small[start..]].concat()
}

/// The paths that a shell would list for `path`, whose folders may have wildcards too. A path that
/// exists or has no wildcard stands for itself.
pub fn expand_pattern(path: &Path) -> Result<Vec<PathBuf>> {
    let is_wild = |part: &Component<'_>| match part {
        Component::Normal(name) => name.to_string_lossy().contains(['*', '?', '[']),
        _ => false,
    };
    if is_url(path)
        || crate::series::is_template(path)
        || path.symlink_metadata().is_ok()
        || !path.components().any(|part| is_wild(&part))
    {
        return Ok(vec![path.into()]);
    }
    let mut found = vec![PathBuf::new()];
    for part in path.components() {
        let mut longer = Vec::new();
        for start in found {
            let plain = start.join(part);
            let folder = Path::new(".").join(&start);
            if !is_wild(&part) || plain.symlink_metadata().is_ok() {
                longer.push(plain);
            } else if folder.is_dir() {
                let names = names_matching(&folder, part.as_os_str())?;
                longer.extend(names.iter().map(|name| start.join(name)));
            }
        }
        found = longer;
    }
    found.retain(|path| path.symlink_metadata().is_ok());
    if found.is_empty() { Err(Error::read(path, NO_MATCH)) } else { Ok(found) }
}
