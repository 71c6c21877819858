//! Zarr 2 and 3: plain arrays, and the images, plates and collections of OME-Zarr.

mod archive;
mod array;
mod blosc;
mod codecs;
mod complete;
mod fetch;
mod location;
mod metadata;
mod node;
mod ome;
mod separator;
mod shard;
mod write;

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use voxelmill_core::{Correction, Error, Result};

use crate::file::InputFile;
use crate::open::{Container, StoredScene};
use crate::remote::{self, Address};
use archive::Archive;
pub use archive::SIGNATURE as ZIP_SIGNATURE;
use array::ZarrArray;
pub use codecs::{BytesCodec, Codecs};
pub use complete::lacks_files;
use location::Location;
pub use location::open_if_present;
use node::Node;
pub use node::is_node;
pub use write::{
    Contributor, SharedOutput, ZarrPlan, is_field_of_plate, is_partial, store_labelled_by,
};

/// The attribute of a group in which voxelmill notes how it made the image.
const RECORD_KEY: &str = "voxelmill";
const RECORD_VERSION: u32 = 1;

const NESTED_CHUNKS: Correction = Correction {
    key: "undeclared nested chunks",
    reason: "the reading of Zarr arrays that keep their chunks in nested folders without saying so",
};

struct Store {
    root: Node,
    is_ome: bool,
    /// The path of each scene within the store, which is also its name. At least one.
    scenes: Vec<String>,
}

pub fn open(folder: &Path) -> Result<Box<dyn Container>> {
    open_at(if remote::is_url(folder) {
        Location::Remote(Address::parse(folder)?)
    } else {
        Location::Local(path::absolute(folder).map_err(|cause| Error::read_io(folder, cause))?)
    })
}

pub fn open_zipped(file: InputFile) -> Result<Box<dyn Container>> {
    let path = file.path.clone();
    let archive = Archive::open(file)?;
    let root = archive.root().ok_or_else(|| {
        Error::read(
            &path,
            "it is a zip file without a Zarr store. Unpack it, and open what it holds.",
        )
    })?;
    open_at(Location::Zipped(Arc::new(archive), root, path))
}

fn open_at(folder: Location) -> Result<Box<dyn Container>> {
    let root = Node::open(folder)?;
    let listed = ome::scenes(&root)?;
    let is_ome = listed.is_some();
    let scenes = match listed {
        Some(scenes) => scenes,
        None if root.array.is_some() => vec![String::new()],
        None => root.images_below()?,
    };
    if scenes.is_empty() {
        let reason = "it is a Zarr group without images. Check that it was written to the end.";
        return Err(Error::read(root.folder.path(), reason));
    }
    Ok(Box::new(Store { root, is_ome, scenes }))
}

impl Container for Store {
    fn format(&self) -> &'static str {
        if self.is_ome { "OME-Zarr" } else { "Zarr" }
    }

    fn provenance(&self) -> Option<String> {
        Some(self.root.attributes.get(RECORD_KEY)?.get("provenance")?.to_string())
    }

    fn scene_names(&self) -> Vec<String> {
        let name = |path: &String| if path.is_empty() { "Image:0".into() } else { path.clone() };
        self.scenes.iter().map(name).collect()
    }

    fn documents(&self) -> Vec<PathBuf> {
        self.root.documents.iter().map(Location::origin).collect()
    }

    fn open_scene(&self, index: usize, level: usize) -> Result<StoredScene> {
        let node = self.root.child(&self.scenes[index])?;
        let (mut array, levels) = if node.array.is_none() {
            let levels = ome::level_count(&node);
            (ome::image(&node, level.min(levels.saturating_sub(1)))?, levels)
        } else if let Some((group, level)) = ome::image_with_level(&node)? {
            (ome::image(&group, level)?, 1)
        } else {
            (ZarrArray::new(&node, None)?, 1)
        };
        let axes_guessed = array.dimensions.guessed;
        let revision = array.revision.clone();
        let is_nested = separator::detect(&mut array, &node.ome()["multiscales"][0]["version"])?;
        let corrections = Vec::from_iter(is_nested.then_some(NESTED_CHUNKS));
        Ok(StoredScene { levels, revision, corrections, ..StoredScene::new(array, axes_guessed) })
    }
}
