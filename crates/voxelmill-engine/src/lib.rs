//! The lazy graph, the contract that operations follow, the planner and the executor.
//!
//! Each module uses only those before it: `contract`, `storage`, `device_memory`, `graph`,
//! `settings`, `stages`, `plan`, `run`, `cluster`.
//!
//! This crate is internal and may change in any release. The public API is the `voxelmill` crate.

pub mod cluster;
pub mod contract;
mod device_memory;
mod graph;
mod plan;
mod run;
mod settings;
mod stages;
mod storage;

pub use device_memory::device_array::DeviceArray;
pub use device_memory::strided::{StridedBox, copy_box};
pub use graph::evaluator::Evaluator;
pub use graph::multipass::{Iterating, Staged};
pub use graph::persisted::{Persisted, evict_down_to};
pub use graph::readdress::readdress;
pub use graph::{Correction, Image, KeepLevel, Summary};
pub use plan::{Plan, plan};
pub use run::callbacks::Callback;
pub use run::monitor::{Monitor, Progress};
pub use run::persist::{can_persist_in_memory, persist};
pub use run::prepasses::{PrepassValues, run_prepasses};
pub use run::session::{Session, pixels};
pub use run::{Report, summarize, write};
pub use settings::{Devices, Settings};
pub use stages::sharing::broadcast_axes;
pub use storage::store::check_scratch_space;
