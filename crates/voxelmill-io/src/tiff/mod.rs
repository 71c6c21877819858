//! TIFF and BigTIFF, with the metadata of ImageJ, OME and tifffile.

mod predictor;
mod read;
pub mod record;
mod tag;
mod write;

pub use read::{has_signature, is_companion, open, open_companion, stated_pixel};
pub use write::{Flavour, TiffPlan};
