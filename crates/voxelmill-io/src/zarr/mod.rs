//! Zarr 2 and 3 in a folder: plain arrays, and the images, plates and collections of OME-Zarr.

mod array;
mod codecs;
mod metadata;
mod node;
mod ome;
mod shard;
mod write;

use std::path::{self, Path, PathBuf};

use voxelmill_core::{Error, Result};

use crate::open::{Container, StoredScene};
use array::ZarrArray;
use node::Node;
pub use node::is_node;
pub use write::{Plan, is_partial};

/// The attribute of a group in which voxelmill notes how it made the image.
const RECORD_KEY: &str = "voxelmill";
const RECORD_VERSION: u32 = 1;

struct Store {
    root: PathBuf,
    is_ome: bool,
    /// The path of each scene within the store, which is also its name. At least one.
    scenes: Vec<String>,
}

pub fn open(folder: &Path) -> Result<Box<dyn Container>> {
    let root = Node::open(&path::absolute(folder).map_err(|cause| Error::read_io(folder, cause))?)?;
    let listed = ome::scenes(&root)?;
    let is_ome = listed.is_some();
    let scenes = match listed {
        Some(scenes) => scenes,
        None if root.array.is_some() => vec![String::new()],
        None => root.images_below()?,
    };
    if scenes.is_empty() {
        let reason = "it is a Zarr group without images. Check that it was written to the end.";
        return Err(Error::read(&root.folder, reason));
    }
    Ok(Box::new(Store { root: root.folder, is_ome, scenes }))
}

impl Container for Store {
    fn format(&self) -> &'static str {
        if self.is_ome { "OME-Zarr" } else { "Zarr" }
    }

    fn scene_names(&self) -> Vec<String> {
        let name = |path: &String| if path.is_empty() { "Image:0".into() } else { path.clone() };
        self.scenes.iter().map(name).collect()
    }

    fn open_scene(&self, index: usize) -> Result<StoredScene> {
        let node = Node::open(&self.root)?.child(&self.scenes[index])?;
        let array =
            if node.array.is_some() { ZarrArray::new(&node, None)? } else { ome::image(&node)? };
        Ok(StoredScene { axes_guessed: array.dimensions.guessed, source: Box::new(array) })
    }
}
