//! eSRRF's parameters, in 2D and 3D.

use voxelmill_core::Result;
use voxelmill_engine::Image;

use super::method::timeline;
use super::{EsrrfSettings, Temporal, Timeline, Variant, pattern, planar, volume};
use crate::common::movie::movie;
use crate::declare::{Call, Operation, Params, operation};
use crate::params::Drift;
use crate::registration::drift::without_drift;

/// The input and the settings of a reconstruction.
pub struct Reconstruction {
    /// The movie, after drift correction.
    pub movie: Image,
    pub method: EsrrfSettings,
    pub timeline: Timeline,
    pub magnification_z: usize,
}

/// Make a super-resolved float32 image from a movie of fluctuating emitters.
///
/// Each frame becomes a map of how well its intensity gradients converge on each point of a finer
/// grid, and the maps are combined over time (Laine et al., Nature Methods 20, 1949, 2023).
///
/// # Input
/// A bare 3D array is ``tyx``, and a 2D one is a single frame. Channels and planes are
/// reconstructed apart.
///
/// # Examples
/// ```python
/// >>> movie = np.zeros((10, 9, 9))
/// >>> movie[::2, 3:6, 3:6] = np.outer([1, 2, 1], [1, 2, 1])
/// >>> image = vm.esrrf(movie, magnification=3)
/// >>> image.shape, divmod(int(image.argmax()), 27)
/// ((27, 27), (13, 13))
/// ```
#[operation(
    input = "stack",
    array_axes = "tyx",
    takes_movie,
    spans_time,
    menus = &["esrrf"],
    title = "eSRRF",
)]
pub struct Esrrf {
    /// Output pixels per input pixel along y and x, from 1 to 10.
    #[param(default = 5, min = 1, max = 10)]
    pub magnification: usize,
    /// How far gradients count, in input pixels, from 0.5 to 10. Start near half the PSF's width.
    #[param(default = 1.5, min = 0.5, max = 10)]
    pub radius: f64,
    /// The power of the convergence, from 1 to 16. Higher is sharper and less faithful.
    #[param(default = 1, min = 1, max = 16)]
    pub sensitivity: f64,
    /// Multiply the convergence by the frame's intensity.
    #[param(default = true, advanced)]
    pub intensity_weighting: bool,
    /// The mean, the variance, its root, or the covariance of each frame with the next, which is
    /// signed. All but the mean are zero for a last timepoint of one frame.
    #[param(default = Temporal::Average)]
    pub temporal: Temporal,
    /// Gives a time series, whose last timepoint may have fewer frames. By default all frames make
    /// one image, without a ``t`` axis.
    #[param(min = 1)]
    pub frames_per_timepoint: Option<usize>,
    /// Frames from one timepoint's start to the next's. By default timepoints do not overlap.
    #[param(min = 1, advanced)]
    pub rolling_step: Option<usize>,
    /// Drift to take out of the frames first, as `correct_drift` does.
    pub drift: Option<Drift>,
    /// Even out the grid that the camera's pixels leave. This needs all of the result, even for a
    /// slice of it. A field of so few emitters that the grid cannot be measured is left as it is.
    #[param(default = true, advanced)]
    pub pattern_correction: bool,
    /// ``centred`` leaves emitters where they are and keeps intensity. ``nanopyx`` gives NanoPyx's
    /// numbers, with its shift, its blank border and its rescaling to a mean of 1.
    #[param(default = Variant::Centred, advanced)]
    pub variant: Variant,
}

impl Operation for Esrrf {
    fn build(&self, image: &Image, _: &Call<'_>) -> Result<Image> {
        let Reconstruction { movie, method, timeline, .. } = self.reconstruction(image)?;
        let result = planar::reconstruct(&movie, &method, timeline)?;
        if !self.pattern_correction {
            return Ok(result);
        }
        pattern::correct(&result, &method, None, image.info().bytes())
    }
}

impl Esrrf {
    pub(crate) fn reconstruction(&self, image: &Image) -> Result<Reconstruction> {
        let movie = movie(image, Self::SIGNATURE.name)?;
        let method = EsrrfSettings {
            magnification: self.magnification,
            radius: self.radius,
            sensitivities: vec![self.sensitivity],
            intensity_weighting: self.intensity_weighting,
            temporal: self.temporal,
            variant: self.variant,
        };
        let timeline = timeline(
            self.frames_per_timepoint,
            self.rolling_step,
            movie.info(),
            Self::SIGNATURE.name,
        )?;
        let movie = without_drift(&movie, self.drift.as_ref(), None, Self::SIGNATURE.name)?;
        Ok(Reconstruction { movie, method, timeline, magnification_z: 1 })
    }
}

/// Make a super-resolved float32 volume from a movie whose planes were recorded at once.
///
/// # Input
/// A bare 4D array is ``tzyx``, and a 3D one is a single frame.
///
/// # Examples
/// ```python
/// >>> vm.esrrf_3d(np.ones((10, 5, 16, 16)), magnification=4).shape
/// (10, 64, 64)
/// ```
#[operation(
    name = "esrrf_3d",
    input = "stack",
    array_axes = "tzyx",
    spans_time,
    menus = &["esrrf"],
    title = "eSRRF in 3D",
)]
pub struct Esrrf3d {
    /// Output pixels per input pixel along y and x, from 1 to 10.
    #[param(default = 2, min = 1, max = 10)]
    pub magnification: usize,
    /// Output planes per input plane, from 1 to 10.
    #[param(default = 2, min = 1, max = 10)]
    pub magnification_z: usize,
    /// In input pixels, from 0.5 to 5. Along z it is ``radius * psf_ratio / voxel_ratio`` planes.
    #[param(default = 1.5, min = 0.5, max = 5)]
    pub radius: f64,
    /// The PSF's length along z over its width.
    #[param(default = 2.8, above = 0, label = "PSF ratio")]
    pub psf_ratio: f64,
    /// The distance between planes over the pixel size. By default it comes from the image's
    /// spacing, and is 4 without one.
    #[param(above = 0)]
    pub voxel_ratio: Option<f64>,
    /// The power of the convergence, from 1 to 16. Higher is sharper and less faithful.
    #[param(default = 1, min = 1, max = 16)]
    pub sensitivity: f64,
    /// Multiply the convergence by the frame's intensity.
    #[param(default = true, advanced)]
    pub intensity_weighting: bool,
    /// The mean, the variance, its root, or the covariance of each frame with the next, which is
    /// signed. All but the mean are zero for a last timepoint of one frame.
    #[param(default = Temporal::Average)]
    pub temporal: Temporal,
    /// Gives a time series, whose last timepoint may have fewer frames. By default all frames make
    /// one image, without a ``t`` axis.
    #[param(min = 1)]
    pub frames_per_timepoint: Option<usize>,
    /// Frames from one timepoint's start to the next's. By default timepoints do not overlap.
    #[param(min = 1, advanced)]
    pub rolling_step: Option<usize>,
    /// Even out the grid that the camera's pixels leave. This needs all of the result, even for a
    /// slice of it. A field of so few emitters that the grid cannot be measured is left as it is.
    #[param(default = true, advanced)]
    pub pattern_correction: bool,
    /// ``centred`` leaves emitters where they are and keeps intensity. ``nanopyx`` gives NanoPyx's
    /// numbers, with its shift, its blank border and its rescaling to a mean of 1.
    #[param(default = Variant::Centred, advanced)]
    pub variant: Variant,
}

impl Operation for Esrrf3d {
    fn build(&self, image: &Image, _: &Call<'_>) -> Result<Image> {
        let axial = volume::Axial::new(self, image.info())?;
        let Reconstruction { method, timeline, .. } = self.reconstruction(image)?;
        let result = volume::reconstruct(image, &method, axial, timeline)?;
        if !self.pattern_correction {
            return Ok(result);
        }
        pattern::correct(&result, &method, Some(self.magnification_z), image.info().bytes())
    }
}

impl Esrrf3d {
    pub(crate) fn reconstruction(&self, movie: &Image) -> Result<Reconstruction> {
        let method = EsrrfSettings {
            magnification: self.magnification,
            radius: self.radius,
            sensitivities: vec![self.sensitivity],
            intensity_weighting: self.intensity_weighting,
            temporal: self.temporal,
            variant: self.variant,
        };
        let timeline = timeline(
            self.frames_per_timepoint,
            self.rolling_step,
            movie.info(),
            Self::SIGNATURE.name,
        )?;
        Ok(Reconstruction {
            movie: movie.clone(),
            method,
            timeline,
            magnification_z: self.magnification_z,
        })
    }
}
