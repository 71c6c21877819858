//! File formats: each is a [`Source`](voxelmill_core::Source) or a [`Sink`](voxelmill_core::Sink).
//!
//! This crate is internal and may change in any release. The public API is the `voxelmill` crate.

mod array;
mod bdv;
mod calibration;
mod codec;
mod create;
mod deltavision;
mod demand;
mod dimensions;
mod extras;
mod file;
mod halve;
mod handle;
mod hdf5;
mod imaris;
pub mod janelia;
mod listing;
mod litter;
mod movie;
mod n5;
mod natural;
mod ndtiff;
mod npy;
mod nrrd;
mod open;
mod packed;
mod pattern;
mod picture;
mod png;
mod publish;
mod raw;
mod recent;
mod recognise;
mod relabel;
mod remote;
mod revision;
mod series;
mod spill;
mod tiff;
mod vendor;
mod well;
mod zarr;

pub use crate::png::{encode_png, write_grey_png};
pub use bdv::document::{moved_project, project_of_files};
pub use create::{
    Compression, WriteOptions, check_output, check_shareable, contribute, create, create_shared,
    is_resumable, lacks_files, notices,
};
pub use demand::DiskDemand;
pub use litter::is_file_manager_file;
pub use open::{Hints, OpenOptions, Opened, Outline, Scene, open, outline, provenance, scenes};
pub use pattern::{BATCH_REPORT, expand_pattern, is_folder_of_files, is_pattern};
pub use publish::pending::PendingFile;
pub use publish::{FileSystem, Publisher};
pub use recognise::has_image_ending;
pub use remote::is_url;
pub use revision::{RESULTS_REVISION, outdated_error};
pub use vendor::TILE_MARK;
pub use well::Well;
pub use zarr::{Contributor, SharedOutput, is_node as is_zarr};

/// What outputs name as their maker.
const SOFTWARE: &str = concat!("voxelmill ", env!("CARGO_PKG_VERSION"));
