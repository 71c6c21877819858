//! Writing OME-Zarr: a pyramid of shards in a folder that takes its name when it is complete.

mod bdv;
mod bucket;
mod contents;
mod destination;
mod documents;
mod halves;
mod levels;
mod parent;
mod partial;
mod plan;
mod plate;
mod pyramid;
mod shards;
mod shared;
mod sink;
mod state;
mod window;

pub use parent::store_labelled_by;
pub use plan::ZarrPlan;
pub use plate::is_field_of_plate;
pub use shared::{Contributor, SharedOutput};
pub use state::is_partial;
