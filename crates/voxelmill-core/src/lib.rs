//! The vocabulary that every other voxelmill crate shares.
//!
//! This crate is internal and may change in any release. The public API is the `voxelmill` crate.

mod axes;
mod buffer;
mod bytes;
mod cancel;
mod cells;
mod cgroup;
mod channels;
mod correction;
mod cover;
mod coverage;
mod dtype;
mod error;
mod geometry;
pub mod host;
mod info;
mod memory;
mod optics;
mod positioned;
mod publisher;
mod region;
mod scratch;
mod stream;
mod table;
pub mod threads;
mod view;

pub use axes::{Axes, Axis};
pub use buffer::{HostBuffer, ask_for_huge_pages};
pub use bytes::{format_bytes, parse_bytes};
pub use cancel::Cancel;
pub use cells::{cells_touching, within_cell};
pub use channels::comparable_channels;
pub use correction::Correction;
pub use cover::{Cover, Runs};
pub use coverage::{Coverage, Face, LinearForm, Resampling};
pub use dtype::DType;
pub use error::{Error, ErrorKind, Notice, NoticeKind, Result, catch_panic};
pub use geometry::*;
pub use info::ImageInfo;
pub use memory::StridedArray;
pub use optics::{Color, Light, Modality, Optics};
pub use positioned::{read_exact_at, write_all_at};
pub use publisher::{FileSystem, FolderLock, Publisher};
pub use region::{Grid, Region, Shape, voxels};
pub use scratch::scratch_folder;
pub use stream::{Layout, Sink, Source};
pub use table::{Column, Table, Tables};
pub use view::{View, ViewMut};

const _: () = assert!(usize::BITS == 64, "coordinates are 64-bit indices");
