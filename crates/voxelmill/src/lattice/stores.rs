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
        // Timepoints may have been chosen, and the last may lack a channel.
        let scenes = batch::scenes(&folder, &vec![("incomplete".into(), "true".into())])?;
        for (index, (_, opening)) in scenes.iter().enumerate() {
            let path = if scenes.len() > 1 { scene_path(&store, index) } else { store.clone() };
            let image = OpenOptions::open(opening, &folder)?;
            image.notices.iter().try_for_each(|notice| monitor.notice(notice))?;
            let saving = options.saving(&path, options.overwrite);
            save_graphs(&[(path, image.graph)], &saving, settings, monitor)?;
        }
    }
    Ok(())
}
