//! The names and settings of light-sheet microscopes of the Janelia design.

mod acquisition;
mod names;

pub use acquisition::Acquisition;
pub use names::{StackName, has_extension, series_of, settings_prefix};
