//! Operations and analyses by name, for commands, pipeline files, Python and recipes.

use voxelmill_core::{Error, Result};
use voxelmill_ops::declare::{AnalysisDeclaration, Declaration};
use voxelmill_ops::learned::{PredictModule, SegmentTiles};
use voxelmill_ops::map_tiles::MapTiles;
use voxelmill_ops::mosaic::{Fuse, Undistort};
use voxelmill_ops::{analyses, operations};

use crate::open::Open;

/// What recipes hold, though no command or pipeline file can name it.
static UNLISTED: [Declaration; 6] = [
    Declaration::of_generator::<Open>(),
    Declaration::of::<MapTiles>(),
    Declaration::of::<PredictModule>(),
    Declaration::of::<SegmentTiles>(),
    Declaration::of::<Fuse>(),
    Declaration::of::<Undistort>(),
];

pub fn declaration(name: &str) -> Result<&'static Declaration> {
    (operations().chain(&UNLISTED).find(|known| known.name == name))
        .ok_or_else(|| unknown("operation", name, operations().map(|known| known.name)))
}

pub fn analysis(name: &str) -> Result<&'static AnalysisDeclaration> {
    (analyses().find(|known| known.name == name))
        .ok_or_else(|| unknown("analysis", name, analyses().map(|known| known.name)))
}

fn unknown(kind: &str, name: &str, known: impl Iterator<Item = &'static str>) -> Error {
    let known = known.collect::<Vec<_>>().join(", ");
    Error::input(format!("There is no {kind} {name:?}. Use one of {known}."))
}
