//! What a stored image consists of, so that replacing it deletes nothing else.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::partial;
use crate::zarr::node::Node;

const METADATA: [&str; 5] = ["zarr.json", ".zgroup", ".zarray", ".zattrs", ".zmetadata"];

/// The files and folders in `store` that are no part of its one array or image, in order.
pub fn extras(store: &Path) -> io::Result<Vec<PathBuf>> {
    let mut arrays = Vec::new();
    if let Ok(node) = Node::local(store) {
        let levels = node.ome()["multiscales"][0]["datasets"].as_array().into_iter().flatten();
        let within = |path| Path::new(path).components().filter(|part| *part != Component::CurDir);
        arrays.extend(levels.filter_map(|level| Some(within(level["path"].as_str()?).collect())));
        arrays.extend(node.array.is_some().then(PathBuf::new));
    }
    let mut found = Vec::new();
    collect(store, Path::new(""), &arrays, &mut found)?;
    found.sort();
    Ok(found)
}

fn collect(
    store: &Path,
    folder: &Path,
    arrays: &[PathBuf],
    found: &mut Vec<PathBuf>,
) -> io::Result<()> {
    let is_in_array = arrays.iter().any(|array| folder.starts_with(array));
    for entry in fs::read_dir(store.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        let name = entry.file_name().to_string_lossy().into_owned();
        if is_incidental(&name) {
            continue;
        }
        let holds_chunks = is_in_array && is_chunk_key(&name);
        // An empty `labels` group may be deleted, so look inside it.
        let is_searched = holds_chunks
            || path == Path::new("labels")
            || arrays.iter().any(|array| array.starts_with(&path));
        if is_searched && entry.file_type()?.is_dir() {
            collect(store, &path, arrays, found)?;
        } else if !holds_chunks {
            found.push(path);
        }
    }
    Ok(())
}

fn is_incidental(name: &str) -> bool {
    crate::is_file_manager_file(name.as_ref())
        || METADATA.contains(&name)
        || partial::LEFTOVERS.contains(&name)
}

/// Such as `c`, `c.0.1`, `0` or `0.1`.
fn is_chunk_key(name: &str) -> bool {
    name.strip_prefix('c').unwrap_or(name).bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'))
}

/// Whether a path with `/` names a chunk, metadata, or something that a run left.
pub fn is_part_of_image(key: &str) -> bool {
    key.split('/').all(|name| is_incidental(name) || is_chunk_key(name))
}
