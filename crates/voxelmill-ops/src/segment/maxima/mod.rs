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
use super::scatter::scattered;
use super::stage::painted_from_objects;
use super::{X, connectivity, labels_like, without_fill};
use crate::convert::converted;
use crate::declare::{Call, Operation, operation};
use crate::fill::{Fill, filled, with_fill_of};
use crate::filter::rank::Maximum;
use crate::params::{Footprint, Sizes, Unit};
use crate::pointwise::{calculate, scalar};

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
    /// The lowest value that a peak may have.
    #[param(min = f64::NEG_INFINITY, max = f64::INFINITY)]
    pub min_height: Option<f64>,
    /// Keep only the voxels of peaks that have nothing higher within this distance along each axis.
    pub min_distance: Option<Sizes>,
    /// The unit of `min_distance`; pixels by default.
    pub unit: Option<Unit>,
}

impl LocalMaxima {
    fn within_limits(&self, mut maxima: Image, image: &Image, call: &Call<'_>) -> Result<Image> {
        if let Some(height) = self.min_height {
            let height = scalar(height, image.info().dtype).unwrap_or(height.into());
            let terms = [("maxima", (&maxima).into()), ("image", image.into()), ("height", height)];
            maxima = calculate("maxima & (image >= height)", &terms)?;
        }
        let Some(distance) = &self.min_distance else {
            return match self.unit {
                Some(_) => Err(call.refuse("unit", "left out without min_distance")),
                None => Ok(maxima),
            };
        };
        let unit = self.unit.unwrap_or(Unit::Pixels);
        // This names the right parameter if the distance is refused.
        distance.in_pixels(unit, image.info(), call.blame("min_distance"))?;
        let numbers = if image.info().dtype.is_float() {
            "where(isnan(image), -inf, image)"
        } else {
            "image"
        };
        let numbers = calculate(numbers, &[("image", image.into())])?;
        let highest =
            Maximum::new(distance.clone()).footprint(Footprint::Box).unit(unit).apply(&numbers)?;
        let terms =
            [("maxima", (&maxima).into()), ("image", image.into()), ("highest", (&highest).into())];
        calculate("maxima & (image == highest)", &terms)
    }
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
        with_fill_of(image, &self.within_limits(maxima, image, call)?, Fill::Zero)
    }
}

/// The peaks of `image` that are above zero, numbered as by `label`. Its values must be integers of
/// at most 16 bits.
pub fn numbered_maxima(image: &Image) -> Result<Image> {
    let info = labels_like(image.info());
    let (prepass, marks) = marks_above_zero(image)?;
    painted_from_objects(
        (prepass, &marks),
        blank(&info),
        Painting::MaximaLabels,
        move |found, cancel| {
            let [plateaus, shoulders] = found.objects(cancel)?;
            let is_maximum = are_maxima(&plateaus, &shoulders)?;
            let labels = plateaus.labels(|plateau| is_maximum[plateau])?;
            scattered(plateaus.image, labels, &info)
        },
    )
}

/// The same, as a part of a `Staged::in_one_tile`.
pub fn numbered_maxima_in_one_tile(image: &Image) -> Result<Image> {
    let (prepass, marks) = marks_above_zero(image)?;
    prepass.in_one_tile(&marks, Painting::MaximaLabels, &labels_like(image.info()))
}

fn marks_above_zero(image: &Image) -> Result<(Components, Image)> {
    let mask = calculate("image > 0", &[("image", image.into())])?;
    let marks = Peaks::of_blurred(converted(image, DType::F32)?, Some(mask), 3)?;
    Ok((Components::new("local_maxima", &marks, Foreground::Bits(2), 3), marks))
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
