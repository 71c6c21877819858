//! Finding an image's time axis.

use voxelmill_core::{Axis, Error, Result};
use voxelmill_engine::{Declaration, Image};

use super::{C, ESRRF, T, Z};
use crate::common::rename::rename_axes;
use crate::quality::CORRECT_DRIFT;

/// Whether `operation` reads its input through [`movie`], and so takes an unlabelled axis as time.
pub fn takes_a_movie(operation: &Declaration) -> bool {
    [ESRRF.name, CORRECT_DRIFT.name].contains(&operation.name)
}

/// `image` with its frames along t. An unlabelled third axis is time, and an image with neither t
/// nor z is one frame.
pub fn movie(image: &Image, operation: &str) -> Result<Image> {
    let info = image.info();
    if info.axes.contains(Axis::T) || !info.axes.contains(Axis::Z) {
        return Ok(image.clone());
    }
    if !info.z_is_guessed || info.shape[C] != 1 {
        let suggestion = if info.axes.contains(Axis::C) { "tcyx" } else { "tyx" };
        return Err(Error::input(format!(
            "{operation} needs a movie, but the image's axes are \"{}\", with no t. If z is really time, give axes=\"{suggestion}\" or --axes {suggestion}.",
            info.axes
        )));
    }
    let mut movie = info.clone().without_axis(Axis::Z);
    (movie.axes, movie.shape[T]) = (movie.axes.with(Axis::T), info.shape[Z]);
    rename_axes(image, &[(T, Z)], movie)
}
