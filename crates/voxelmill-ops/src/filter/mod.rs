//! Filters over a neighbourhood.

mod background;
mod derivatives;
mod direct;
mod eigen;
mod footprint;
pub mod gaussian;
mod line;
mod mode;
mod moments;
mod morphology;
pub mod rank;
pub mod separable;
pub mod window;

use crate::Family;

pub const FAMILY: Family = Family {
    operations: &[
        &rank::MEDIAN,
        &rank::MINIMUM,
        &rank::MAXIMUM,
        &rank::PERCENTILE,
        &gaussian::GAUSSIAN,
        &moments::MEAN,
        &moments::VARIANCE,
        &mode::MODE_FILTER,
        &morphology::EROSION,
        &morphology::DILATION,
        &morphology::OPENING,
        &morphology::CLOSING,
        &morphology::WHITE_TOPHAT,
        &morphology::BLACK_TOPHAT,
        &morphology::ERODE_LABELS,
        &morphology::DILATE_LABELS,
        &morphology::OPEN_LABELS,
        &morphology::CLOSE_LABELS,
        &derivatives::DIFFERENCE_OF_GAUSSIANS,
        &derivatives::LAPLACIAN_OF_GAUSSIAN,
        &derivatives::HESSIAN_EIGENVALUES,
        &derivatives::SOBEL,
        &derivatives::UNSHARP_MASK,
        &background::SUBTRACT_BACKGROUND,
    ],
    analyses: &[],
};
