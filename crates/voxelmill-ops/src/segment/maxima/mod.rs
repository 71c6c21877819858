//! Local maxima: connected voxels of one value whose other neighbours are all lower.
//!
//! A plateau can be of any size. Tiles mark the voxels that have no higher neighbour, and those of
//! them from which a plateau runs on towards higher ground. A component with none of the latter is
//! a maximum.

mod cpu;
mod peaks;

use voxelmill_core::{DType, Result};
use voxelmill_engine::Image;

pub use self::peaks::{IN_MASK, Peaks};
use super::components::{Components, Foreground, Objects, Painting};
use super::runs::{blank, painted, table};
use super::stage::painted_from_objects;
use super::{X, connectivity, without_fill};
use crate::declare::{Call, Operation, operation};
use crate::fill::{Fill, filled, with_fill_of};

/// Mark the peaks of an image, as scikit-image's `local_maxima` does.
///
/// A peak is connected voxels of one value, any number of them, whose other neighbours are all
/// lower. It may touch the border. NaN is lower than everything, and a constant image has no peak.
///
/// # Input
/// The result is a boolean mask of the same shape.
///
/// # Examples
/// ```python
/// >>> vm.local_maxima(np.array([1, 3, 3, 0, 2, 2, 4])).tolist()
/// [False, True, True, False, False, False, True]
/// ```
#[operation(by_timepoint, menus = &["segmentation"], title = "Local maxima")]
pub struct LocalMaxima {
    /// Along how many axes at once two neighbours may differ; all by default.
    #[param(min = 1, advanced)]
    #[param(expected = "a whole number from 1 to the number of spatial axes")]
    pub connectivity: Option<usize>,
}

impl Operation for LocalMaxima {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info().with_dtype(DType::Bool);
        let connectivity = connectivity(self.connectivity, &info, call)?;
        let marks = Peaks::of(&lowest_in_fill(image)?, connectivity)?;
        let prepass = Components::new("local_maxima", &marks, Foreground::Bits(2), connectivity);
        let maxima = painted_from_objects(
            (prepass, &marks),
            blank(&info),
            Painting::Maxima,
            move |found, cancel| {
                let [plateaus, shoulders] = found.objects(cancel)?;
                let mut is_maximum = are_maxima(&plateaus, &shoulders)?;
                // A constant volume has no lower voxel, and so no peak.
                let image = plateaus.image;
                for first in (0..image.rows()).step_by(image.rows_per_volume()) {
                    let is_full = |row| {
                        image.row(row).iter().map(|run| run.columns().len()).sum::<usize>()
                            == info.shape[X]
                    };
                    if (first..first + image.rows_per_volume()).all(is_full) {
                        is_maximum[image.row(first)[0].value as usize] = false;
                    }
                }
                Ok(painted(&info, move |row, columns, voxels| {
                    voxels.fill([0]);
                    image.paint(row, columns, voxels, |plateau| {
                        [is_maximum[plateau as usize].into()]
                    });
                }))
            },
        )?;
        with_fill_of(image, &maxima, Fill::Zero)
    }
}

/// `image` with its fill set to a value that is not above any data.
fn lowest_in_fill(image: &Image) -> Result<Image> {
    let dtype = image.info().dtype;
    match dtype {
        _ if dtype.is_float() => filled(image, f64::NAN.into()),
        _ if dtype.is_signed_integer() => {
            filled(image, (i64::MIN >> (64 - 8 * dtype.size())).into())
        }
        _ => without_fill(image),
    }
}

/// For each plateau, whether it has no shoulder.
pub fn are_maxima(plateaus: &Objects, shoulders: &Objects) -> Result<Vec<bool>> {
    let mut is_maximum = table(true, plateaus.count())?;
    for row in 0..shoulders.image.rows() {
        for shoulder in shoulders.image.row(row) {
            for plateau in plateaus.image.within(row, shoulder.columns()) {
                is_maximum[plateau.value as usize] = false;
            }
        }
    }
    Ok(is_maximum)
}
