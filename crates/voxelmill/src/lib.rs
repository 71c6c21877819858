//! GPU image processing for microscopy images of any size.
//!
//! An [`Image`] is lazy: opening a file and applying operations reads nothing. A [`Runner`] then
//! computes it tile by tile, within the memory that is free.
//!
//! ```
//! use voxelmill::ops::{Edge, Gaussian};
//! use voxelmill::{Axis, Image, Runner};
//!
//! let image = Image::from_vec(vec![1_u16, 9, 2, 3, 4, 5], &[2, 3], "yx")?;
//! let smooth = image.median([0, 1])?;
//! assert_eq!(Runner::new().to_vec::<u16>(&smooth)?.0, [1, 2, 2, 3, 4, 5]);
//!
//! let background = image.apply(Gaussian::new(20).mode(Edge::Reflect))?;
//! let profile = (&smooth - &background)?.project(Axis::Y)?;
//! assert_eq!(profile.shape(), [3]);
//! # Ok::<(), voxelmill::Error>(())
//! ```
//!
//! Each operation is a method of [`Image`], and a struct in [`ops`] with a setter for each option.
//! Pixels come from files, vectors, `ndarray` or your own [`Source`], and go to the same or to your
//! own [`Sink`]. [`Image::map_tiles`] applies a function of your own.

#[doc(hidden)]
pub mod batch;
#[doc(hidden)]
pub mod chart;
mod cluster;
mod custom;
mod gather;
mod image;
#[doc(hidden)]
pub mod lattice;
mod methods;
#[doc(hidden)]
pub mod mosaic;
mod open;
mod operators;
mod overlap;
mod pipeline;
mod provenance;
mod registry;
mod runner;
mod save;
mod stamp;
mod table;

pub use batch::{Outcome, Planned, Status, Summary};
pub use custom::{Sink, Source};
pub use image::{Image, Pixel};
pub use mosaic::api::Mosaic;
pub use ndarray;
pub use open::{OpenOptions, scenes};
pub use pipeline::Batch;
pub use runner::Runner;
pub use save::SaveOptions;
pub use voxelmill_core::{
    Axis, Column, DType, Error, ErrorKind, Modality, Notice, NoticeKind, Optics, Result, Table,
    Tables,
};
pub use voxelmill_device::{DeviceInfo, DeviceKind};
pub use voxelmill_engine::{Plan, Progress, Report};

pub use crate::table::save_table;

/// Every operation and analysis with its options, and the types of those.
pub mod ops {
    pub use voxelmill_ops::api::*;
    pub use voxelmill_ops::declare::{Analysis, Generator, Operation};
    pub use voxelmill_ops::mosaic::Blend;
}

/// Every device, best first. The first call loads the drivers.
pub fn devices() -> Vec<DeviceInfo> {
    voxelmill_device::inventory().devices.iter().map(|device| device.info()).collect()
}

/// Gives back all device memory that no running call is using.
pub fn release() {
    voxelmill_engine::evict_down_to(None, 0);
    voxelmill_device::release();
}

/// For the command and the Python package. Not part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use voxelmill_io::{BATCH_REPORT, encode_png};

    pub use crate::cluster::{Assignment, Call, Limits, connect, provide_connector};
    pub use crate::gather::Gathering;
    pub use crate::open::open_graph;
    pub use crate::overlap::{InputIndex, check_apart};
    pub use crate::provenance::without_folders;
    pub use crate::registry::{analysis, declaration};
    pub use crate::runner::{check_result_fits, settings};
    pub use crate::save::{check_outputs, plan_graph, save_graphs};
    pub use crate::table::{
        SmallFile, TableFormat, TableWriter, add_unit, read_drift, read_table, read_transform,
        write_csv,
    };
}
