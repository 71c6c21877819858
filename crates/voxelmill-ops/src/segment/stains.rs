//! Colour deconvolution (Ruifrok and Johnston, 2001).

use std::array::from_fn;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::Image;

use crate::common::linear::{Affine, Point, cross};
use crate::convert::converted;
use crate::declare::{Call, Choice, Operation, operation};
use crate::fill::{Fill, with_fill_of};
use crate::pointwise::{Term, calculate};
use crate::slice::{pick_channels, relabel};

/// The least transmission, whose optical density is the unit of the result, as in scikit-image.
const DARKEST: f64 = 1e-6;

/// A set of stains whose colours are known.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stains {
    /// Haematoxylin, eosin and DAB.
    Hed,
    /// Haematoxylin, DAB, and what neither explains.
    Hdx,
}

impl Stains {
    /// Each stain's name, and its optical density in red, green and blue. The first set is Ruifrok
    /// and Johnston's, and the second Landini's.
    fn colours(self) -> ([&'static str; 3], [Point; 3]) {
        match self {
            Self::Hed => (
                ["hematoxylin", "eosin", "DAB"],
                [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]],
            ),
            Self::Hdx => {
                let first = [0.650, 0.704, 0.286];
                let second = [0.268, 0.570, 0.776];
                (["hematoxylin", "DAB", "residual"], [first, second, cross(first, second)])
            }
        }
    }
}

/// Split a colour picture into the amounts of three stains, as scikit-image does.
///
/// The result is float32, with a channel for each stain. Amounts are never negative.
///
/// # Input
/// Red, green and blue as its channels. White is the highest value of an integer type, or 1.0.
///
/// # Examples
/// ```python
/// >>> blue = np.array([[[70, 63, 143]]], np.uint8)
/// >>> vm.separate_stains(blue, axes="yxc").argmax().item()
/// 0
/// ```
#[operation(by_timepoint)]
pub struct SeparateStains {
    /// The 3 by 3 matrix from optical densities to stains, such as scikit-image's ``hed_from_rgb``,
    /// or its nine numbers row by row.
    #[param(positional, min = f64::MIN, expected = "3 rows of 3 finite numbers")]
    pub matrix: Option<Vec<f64>>,
    /// The stains, if no matrix is given; ``"hed"`` by default.
    pub stains: Option<Stains>,
}

impl Operation for SeparateStains {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        if info.shape[Axis::C.index()] != 3 {
            return Err(Error::input(format!(
                "separate_stains needs red, green and blue as three channels, but the image has the axes \"{}\" and the shape {:?}. Name the axes, as in \"yxc\", or select three channels.",
                info.axes,
                info.axes.pick(&info.shape)
            )));
        }
        let (channels, weights) = self.weights(call)?;
        let white = match info.dtype {
            dtype if dtype.is_float() || dtype == DType::Bool => 1.0,
            dtype => {
                2_f64.powi(8 * dtype.size() as i32 - i32::from(dtype.is_signed_integer())) - 1.0
            }
        };
        let plain =
            ImageInfo { channels: Vec::new(), light: Vec::new(), ..info.with_dtype(DType::F32) };
        let light = relabel(&converted(image, DType::F32)?, plain.clone())?;
        let of_stains =
            ImageInfo::new([Axis::C].into_iter().collect(), [1, 3, 1, 1, 1], DType::F32);
        let mut terms: Vec<(_, Term)> = vec![("white", white.into()), ("darkest", DARKEST.into())];
        for (nth, names) in [["r", "of_r"], ["g", "of_g"], ["b", "of_b"]].into_iter().enumerate() {
            let row = weights[nth].map(|weight| (weight / DARKEST.ln()) as f32);
            terms.push((names[0], (&pick_channels(&light, vec![nth])?).into()));
            terms.push((names[1], (&Image::of_values(of_stains.clone(), row.into())).into()));
        }
        let parts = ["r", "g", "b"].map(|c| format!("log(maximum({c} / white, darkest)) * of_{c}"));
        let amounts = calculate(&format!("maximum({}, 0.0)", parts.join(" + ")), &terms)?;
        with_fill_of(image, &relabel(&amounts, ImageInfo { channels, ..plain })?, Fill::Zero)
    }
}

impl SeparateStains {
    /// The result's channel names, and a row of weights for each of red, green and blue.
    fn weights(&self, call: &Call<'_>) -> Result<(Vec<String>, [Point; 3])> {
        let Some(weights) = &self.matrix else {
            let (names, matrix) = self.stains.unwrap_or(Stains::Hed).colours();
            let inverse = Affine { matrix, offset: [0.0; 3] }.inverse();
            return Ok((names.map(String::from).into(), inverse.matrix));
        };
        if self.stains.is_some() {
            return Err(call.refuse("stains", "left out if a matrix is given"));
        }
        if weights.len() != 9 {
            return Err(call.refuse("matrix", "3 rows of 3 finite numbers"));
        }
        Ok((Vec::new(), from_fn(|row| from_fn(|column| weights[3 * row + column]))))
    }
}
