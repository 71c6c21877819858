//! The one runner behind every command, pipeline file and workflow that has many inputs.
//!
//! A [`Feed`] finds and checks the inputs, and makes a [`Task`] of each. The runner gives each task
//! a thread and a [`Context`], through which it saves images and rows. Budgets, the journal,
//! gathered tables, watching and the cluster are the runner's concern, and not a task's.
//!
//! Work that takes each scene of each file as an input implements the simpler [`Workflow`].

mod checker;
mod context;
mod files;
mod inputs;
mod journal;
mod page;
mod pool;
mod preload;
mod reporter;
mod runner;
mod scheduler;
mod shared;
mod summary;
mod tables;
mod timepoints;
mod version1;
mod watch;

pub use self::checker::Checker;
pub use self::context::Context;
pub use self::files::{Files, Workflow};
pub use self::inputs::{
    Input, NAME, READING_KEYS, Reading, WELL, is_folder_of_one_image, open_one, open_options,
    scene_path, scenes,
};
pub use self::journal::fingerprint;
pub use self::preload::Preloadable;
pub use self::reporter::Observer;
pub use self::runner::{Feed, Task, run};
pub use self::shared::{Destination, Options, Output, Shared};
pub use self::summary::{Outcome, Planned, Status, Summary};
pub use self::tables::{Rows, TableFile};
pub use self::timepoints::slice as timepoints_of;
pub use self::version1::TableFacts;
pub use self::watch::Candidate;
