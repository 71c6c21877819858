//! Gathering each output's stacks into one OME-Zarr image of the experiment.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use voxelmill_core::Result;
use voxelmill_engine::{Monitor, Settings};

use crate::OpenOptions;
use crate::batch::{self, Options, scene_path};
use crate::save::save_graphs;

/// Writes `FOLDER.ome.zarr` beside each folder of `outputs`, or one for each scene that it holds.
pub fn gather<'a>(
    outputs: impl Iterator<Item = &'a Path>,
    options: &Options,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let folders: BTreeSet<PathBuf> = outputs.filter_map(Path::parent).map(PathBuf::from).collect();
    for folder in folders {
        let store = folder.with_added_extension("ome.zarr");
        let scenes = batch::scenes(&folder, &Vec::new())?;
        for (index, (_, opening)) in scenes.iter().enumerate() {
            let path = if scenes.len() > 1 { scene_path(&store, index) } else { store.clone() };
            let image = OpenOptions::open(opening, &folder)?.graph;
            // A resumed run may have added stacks, and the store is only a copy of them.
            let saving = options.saving(&path, options.overwrite || options.resume);
            save_graphs(&[(path, image)], &saving, settings, monitor)?;
        }
    }
    Ok(())
}
