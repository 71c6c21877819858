//! The operations: one folder per family, with definition, CPU code and kernels side by side.
//!
//! This crate is internal and may change in any release. The public API is the `voxelmill` crate.

mod common;
mod convert;
mod filter;
mod project;
mod slice;

pub use common::sizes::parse_named;
use voxelmill_engine::Declaration;

/// Every operation. Each is also a command and a step of stored graphs.
pub static OPERATIONS: &[&Declaration] = &[
    &filter::rank::MEDIAN,
    &filter::rank::MINIMUM,
    &filter::rank::MAXIMUM,
    &filter::rank::PERCENTILE,
    &filter::gaussian::GAUSSIAN,
    &project::PROJECT,
    &slice::SLICE,
    &convert::ASTYPE,
];
