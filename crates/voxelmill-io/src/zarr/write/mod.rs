//! Writing OME-Zarr: a pyramid of shards in a folder that takes its name when it is complete.

mod destination;
mod documents;
mod levels;
mod mean;
mod partial;
mod plan;
mod shards;
mod sink;
mod state;

pub use plan::Plan;
pub use state::is_partial;
