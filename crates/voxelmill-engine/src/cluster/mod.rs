//! Handing passes to other processes.
//!
//! The caller's [`Director`] and each worker's [`Replica`] put the same graph through the same
//! stages. The director divides each pass into blocks, merges their partials, and leaves a record of
//! the result in a folder that all see. A replica moves on by reading those records, so it can
//! start, or start again, at any time. No operation knows of any of this.

mod blocks;
mod director;
mod record;
mod replica;
pub(crate) mod store;
mod team;

pub use director::Director;
pub use record::{Outcome, Place, Task};
pub use replica::{Program, Replica};
pub use team::Team;
use voxelmill_core::Result;

use crate::Image;

/// A scheduler with its workers. Jobs and tasks are text that only voxelmill reads.
pub trait Cluster: Send + Sync {
    /// How many there are now.
    fn workers(&self) -> Result<usize>;

    /// Makes a job known to every worker, present or to come, or only to that of its one task.
    fn start(&self, job: &str, attachments: &[Image], has_one_task: bool)
    -> Result<Box<dyn Tasks>>;
}

/// The tasks of one job, numbered from zero as they are submitted. Dropping it stops them.
pub trait Tasks: Send {
    fn submit(&mut self, tasks: &[String]) -> Result<()>;

    /// Submits `task` once for each worker, and says how often that is.
    fn submit_to_each(&mut self, task: &str) -> Result<usize>;

    /// The number and outcome of a task that has ended, if one does within a moment. A task may run
    /// more than once, but is given once.
    fn next(&mut self) -> Result<Option<(usize, Vec<u8>)>>;
}
