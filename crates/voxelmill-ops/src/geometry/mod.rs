//! Deskewing and other affine maps.

mod acquisition;
mod affine;
mod deskew;
mod fixed;
mod montage;
mod picture;
mod pixel;

use crate::registry::family;
pub(crate) use affine::{Field, Outside, Warping};
pub(crate) use deskew::shifted_deskew;
pub(crate) use fixed::FIXED_CL;
pub use montage::lay_out;
pub use picture::as_picture;

family! {
    operations: [
        deskew::Deskew,
        acquisition::WithGeometry,
        affine::Affine,
        affine::Rotate,
        affine::Rescale,
        montage::OrthogonalProjections,
    ],
    types: [acquisition::Skew, affine::Plane],
}

const Z: usize = 2;
const Y: usize = 3;
const X: usize = 4;
