//! Estimating and correcting motion, and laying one image over another.

pub mod drift;
mod fit;
mod itk;
mod operations;
mod transform;

use self::operations::{Metric, Model};
use crate::registry::family;

family! {
    operations: [drift::CorrectDrift, operations::Warp, operations::AlignChannels],
    analyses: [drift::EstimateDrift, operations::Register],
    types: [drift::DriftReference, operations::Metric, operations::Model, transform::Transform],
}
