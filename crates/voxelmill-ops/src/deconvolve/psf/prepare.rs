//! From the image of a bead to a PSF.

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::{Correction, Image};

use super::bead::{Bead, no_bead};
use super::grid::GridMapping;
use crate::declare::{Blame, Call, Operation, operation};
use crate::deconvolve::volume::{Volume, largest};
use crate::params::{Level, Sizes};

/// Make a PSF from the image of a bead.
///
/// The background is subtracted, and the brightest bead is cut free of the noise around it, centred
/// to a fraction of a voxel, cropped and normalised.
///
/// # Input
/// Each channel gives a PSF. An `Image` passes its spacing and geometry on, so that `deconvolve`
/// can fit the PSF to the data.
///
/// # Returns
/// float32, with odd lengths and a sum of one in each channel.
///
/// # Examples
/// ```python
/// >>> bead = np.full(12, 100)
/// >>> bead[2:5] += [200, 400, 200]
/// >>> vm.prepare_psf(bead).tolist()
/// [0.25, 0.5, 0.25]
/// ```
#[operation(input = "bead", moves, menus = &["light_sheet"], title = "PSF from a bead")]
pub struct PreparePsf {
    /// ``"auto"`` is the median of the first and last planes, or of the focal plane if a widefield
    /// bead's haze makes that darker.
    #[param(default = Level::Auto)]
    pub background: Level,
    /// The share of the bead's light that the crop keeps. A smaller PSF needs smaller halos.
    #[param(default = 0.99, above = 0, max = 1)]
    pub energy: f64,
    /// The spacing in µm to resample to.
    #[param(label = "Resample to (µm)", advanced)]
    pub to_spacing: Option<Sizes>,
    /// The data whose spacing and skew the PSF is to have. Its pixels are not read.
    pub like: Option<Image>,
    /// With `like`: whether the bead is skewed already, as in `deconvolve`.
    #[param(not_in_forms)]
    pub psf_skewed: Option<bool>,
}

impl Operation for PreparePsf {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        let fit = self.fit(info, call)?;
        let background = match self.background {
            Level::Auto => None,
            Level::Fixed(level) => Some(level as f32),
        };
        if background.is_some_and(|level| !level.is_finite()) {
            return Err(call.refuse("background", "a number or auto"));
        }

        let mut has_haze = false;
        let prepare = |image: Volume| {
            let bead = Bead::isolate(image, background)?;
            has_haze |= bead.has_haze;
            fit.apply(&bead.light, bead.centre)
        };
        let psfs = Volume::read(image, "prepare_psf: the image")?
            .into_iter()
            .map(prepare)
            .collect::<Result<Vec<_>>>()?;
        let reach = largest(psfs.iter().map(|psf| psf.reach_holding(self.energy)));
        let mut values = Vec::new();
        for psf in psfs {
            values.extend(psf.with_reach(reach).normalised().ok_or_else(no_bead)?.values);
        }

        let mut output = ImageInfo {
            origin: [0.0; 5],
            inset: [0.0; 5],
            geometry: fit.geometry,
            ..info.with_dtype(DType::F32)
        };
        for (index, axis) in Axis::SPATIAL.into_iter().enumerate() {
            output.shape[axis.index()] = 2 * reach[index] + 1;
            output.spacing[axis.index()] = fit.spacing[index].filter(|_| info.axes.contains(axis));
        }
        // The user asked for resampling, so that needs no notice. An assumed distance between
        // planes does.
        let assumed = fit.notice().filter(|_| info.spacing[Axis::Z.index()].is_none());
        let psf = assumed.into_iter().fold(Image::of_values(output, values), Image::with_notice);
        Ok(if has_haze { psf.corrected(HAZE) } else { psf })
    }
}

impl PreparePsf {
    fn fit(&self, bead: &ImageInfo, call: &Call<'_>) -> Result<GridMapping> {
        if let Some(like) = &self.like {
            if self.to_spacing.is_some() {
                return Err(call.refuse("to_spacing", "left out when like is given"));
            }
            return GridMapping::to_data(bead, self.psf_skewed, like.info(), call);
        } else if self.psf_skewed.is_some() {
            return Err(call.refuse("psf_skewed", "left out unless like is given"));
        }
        let given = self
            .to_spacing
            .as_ref()
            .map(|sizes| spacing_option(sizes, bead, call.blame("to_spacing")));
        let wanted = given.transpose()?.unwrap_or_default();
        if (0..3).any(|axis| wanted[axis].is_some() && bead.spacing[axis + 2].is_none()) {
            return Err(Error::input(
                "prepare_psf: resampling needs the bead's own spacing, which is unknown. Give spacing to open or lazy (--spacing).",
            ));
        }
        GridMapping::to_spacing(bead, wanted)
    }
}

const HAZE: Correction = Correction {
    key: "haze of a widefield bead",
    reason: "prepare_psf, which took the haze of a widefield bead for background",
};

/// A positive spacing for the spatial axes that `sizes` names.
pub fn spacing_option(
    sizes: &Sizes,
    info: &ImageInfo,
    blame: Blame<'_>,
) -> Result<[Option<f64>; 3]> {
    let mut spacing = [None; 3];
    for (axis, size) in sizes.by_axis(info, blame)? {
        if !(axis.is_spatial() && size > 0.0 && size.is_finite()) {
            return Err(blame.refuse("positive µm along z, y and x"));
        }
        info.require_axis(axis, &blame.to_string())?;
        spacing[axis.index() - 2] = Some(size);
    }
    Ok(spacing)
}
