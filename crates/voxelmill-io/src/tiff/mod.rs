//! TIFF and BigTIFF, with the metadata of ImageJ, OME and tifffile.

mod predictor;
mod read;
mod record;
mod tag;
mod write;

pub use read::{has_signature, open};
pub use write::{Flavour, Plan};
