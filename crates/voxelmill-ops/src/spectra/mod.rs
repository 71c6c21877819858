//! Whole planes and their Fourier transforms on the host, for registration and for judging quality.

pub mod correlation;
pub mod fourier;
pub mod planes;
