//! Filters over a neighbourhood.

pub mod gaussian;
pub mod rank;
mod separable;
