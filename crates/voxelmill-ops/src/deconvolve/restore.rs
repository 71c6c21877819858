//! The `deconvolve` operation: checks its options, prepares the kernels and chooses the algorithm.

use std::array::from_fn;
use std::sync::{Arc, Mutex};

use voxelmill_core::host::lock;
use voxelmill_core::{DType, ImageInfo, Notice, Result, voxels};
use voxelmill_engine::{Correction, Image};

use super::biggs::BiggsAndrews;
use super::frame::{Frame, spatial};
use super::gain::GainTable;
use super::halo::halo;
use super::lucy::{Channel, Deconvolution, RichardsonLucy};
use super::projector::Projector;
use super::psf::channels::{numbers_by_channel, psfs_by_channel};
use super::volume::{Volume, largest};
use super::workspace::WorkspaceTiles;
use crate::common::edge::Edge;
use crate::convert::converted;
use crate::declare::{Call, Choice, Operation, operation};
use crate::fill::{Fill, filled, with_fill_of};
use crate::params::sizes::describe;
use crate::params::{Several, Sizes, Unit};

/// A way to deconvolve.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeconvolutionMethod {
    /// Richardson-Lucy.
    #[names("rl")]
    RichardsonLucy,
    /// With Biggs and Andrews's acceleration.
    Biggs,
    /// With a Wiener back projector that is cut off at the resolution limit.
    WienerButterworth,
    /// With one that is cut off at the edge of the OTF's support.
    #[names("omw")]
    OtfMaskedWiener,
}

/// Undo a blur by Richardson-Lucy deconvolution, or one of its faster variants.
///
/// The specimen is taken to go on beyond the image, so an even image stays even up to its faces.
/// Voxels that are NaN or infinite are no data. They get the estimate that their neighbours give,
/// with an `AdjustmentWarning`.
///
/// # Input
/// Timepoints and channels are deconvolved separately, and with a 2D PSF each plane is.
///
/// # Returns
/// float32, of the same shape.
///
/// # Examples
/// ```python
/// >>> blurred = np.array([0, 0, 25, 50, 25, 0, 0])
/// >>> vm.deconvolve(blurred, [1, 2, 1], 50).round().tolist()
/// [0.0, 0.0, 0.0, 100.0, 0.0, 0.0, 0.0]
/// ```
#[operation(menus = &["light_sheet"], title = "Deconvolve")]
pub struct Deconvolve {
    /// The point spread function: one for all channels, or one for each, by name or index or else
    /// in order. It is centred on its bright core and normalised. If its spacing is known and differs
    /// from the data's, it is resampled, with a warning. ``"auto"`` is the `theoretical_psf` of the image's
    /// own optics.
    #[param(role = Kernel, label = "PSF", may_be_auto)]
    pub psf: Several<Image>,
    /// By default 10 for ``"rl"`` and ``"biggs"``, and 2 for the two Wiener methods.
    #[param(positional, min = 0, max = MAX_ITERATIONS)]
    pub iterations: Option<usize>,
    /// Richardson-Lucy; with Biggs and Andrews's acceleration; or with a Wiener back projector that
    /// is cut off at the resolution limit, or at the edge of the OTF's support.
    #[param(default = DeconvolutionMethod::RichardsonLucy)]
    pub method: DeconvolutionMethod,
    /// The camera's offset, for all channels or for each. What falls below it becomes zero.
    #[param(default = 0)]
    pub background: Several<f64>,
    /// For raw light-sheet data, unless the PSF has a geometry of its own: True for a sample scan
    /// like the data, and False for an objective scan or a computed PSF, which is then skewed.
    #[param(label = "PSF is skewed")]
    pub psf_skewed: Option<bool>,
    /// The regularisation of the two Wiener methods, 0.05 by default. Higher is smoother.
    #[param(min = 1e-8, max = 1, expected = "from 1e-8 to 1", advanced)]
    pub wiener: Option<f64>,
    /// How far tiles overlap, in `unit`. By default, far enough for tiles to be within 1e-3 of the
    /// whole.
    #[param(not_in_forms)]
    pub halo: Option<Sizes>,
    /// The unit of the halo.
    #[param(default = Unit::Pixels, not_in_forms)]
    pub unit: Unit,
}

impl Operation for Deconvolve {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        Setup::new(self, image.info(), call)?.apply(image, &self.background, call)
    }
}

impl Deconvolve {
    fn checked_method(&self, call: &Call<'_>) -> Result<Algorithm> {
        let wiener = self.wiener.unwrap_or(WIENER) as f32;
        let method = match self.method {
            DeconvolutionMethod::RichardsonLucy => Algorithm::RichardsonLucy,
            DeconvolutionMethod::Biggs => Algorithm::BiggsAndrews,
            DeconvolutionMethod::WienerButterworth => {
                Algorithm::Unmatched(Projector::WienerButterworth { wiener })
            }
            DeconvolutionMethod::OtfMaskedWiener => {
                Algorithm::Unmatched(Projector::Masked { wiener })
            }
        };
        if self.wiener.is_some() && !matches!(method, Algorithm::Unmatched(_)) {
            return Err(
                call.refuse("wiener", "left out unless method is wiener_butterworth or omw")
            );
        } else if self.halo.is_some() && method == Algorithm::BiggsAndrews {
            return Err(
                call.refuse("halo", "left out with biggs, whose tiles exchange their borders")
            );
        } else if self.halo.is_none() && self.unit != Unit::Pixels {
            return Err(call.refuse("unit", "left out unless halo is given"));
        }
        Ok(method)
    }

    /// The halo that the user asks for, cut to what the frame can use.
    fn given_halo(
        &self,
        info: &ImageInfo,
        frame: &Frame,
        call: &Call<'_>,
    ) -> Result<Option<[usize; 3]>> {
        let Some(halo) = &self.halo else { return Ok(None) };
        let sizes = halo.in_pixels(self.unit, info, call.blame("halo"))?;
        Ok(Some(from_fn(|axis| {
            (sizes[axis].ceil() as usize).min(frame.image[axis] + frame.extension[axis])
        })))
    }
}

const FACES: Correction = Correction {
    key: "deconvolution at the faces",
    reason: "deconvolution, which was too bright near the faces of an image",
};
const MAX_ITERATIONS: usize = 100_000;
/// High enough for ten iterations to stay stable.
const WIENER: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
enum Algorithm {
    RichardsonLucy,
    BiggsAndrews,
    Unmatched(Projector),
}

/// Everything that is derived from the PSFs, the options and the data's grid. It does not depend on
/// the background.
struct Setup {
    method: Algorithm,
    iterations: usize,
    /// For each channel, as in [`Channel`] but not folded.
    kernels: Vec<Vec<Volume>>,
    gains: Vec<Arc<GainTable>>,
    frame: Frame,
    halo: [usize; 3],
    notices: Vec<Notice>,
}

impl Setup {
    fn new(options: &Deconvolve, info: &ImageInfo, call: &Call<'_>) -> Result<Self> {
        let method = options.checked_method(call)?;
        let usual = if matches!(method, Algorithm::Unmatched(_)) { 2 } else { 10 };
        let iterations = options.iterations.unwrap_or(usual);
        let (psfs, notices) = psfs_by_channel(&options.psf, options.psf_skewed, info, call)?;
        let kernels: Vec<Vec<Volume>> = (psfs.into_iter())
            .map(|psf| match method {
                Algorithm::Unmatched(projector) => {
                    let back = projector.kernel(&psf);
                    vec![psf, back]
                }
                _ => vec![psf],
            })
            .collect();
        let gap = largest(kernels.iter().flatten().map(Volume::reach));
        let image = spatial(&info.shape);
        let extension = largest(kernels.iter().map(|kernels| kernels[0].reach()));
        let frame = Frame {
            image,
            dtype: if info.coverage.is_some() { DType::F32 } else { info.dtype },
            edge: Edge::Mirror,
            extension,
            kernel: gap.map(|reach| 2 * reach + 1),
            gap,
            // The misfit is zero beyond the image, so the extension serves as a gap.
            period: from_fn(|axis| image[axis] + extension[axis] + gap[axis]),
        };
        let table = |kernels: &Vec<Volume>| Arc::new(GainTable::new(kernels[0].clone(), &frame));
        let gains = kernels.iter().map(table).collect();
        let halo = options
            .given_halo(info, &frame, call)?
            .unwrap_or_else(|| largest(kernels.iter().map(|kernels| halo(kernels, iterations))));
        // Along an axis where the PSF has no extent, voxels do not affect each other.
        let halo =
            from_fn(|axis| if gap[axis] == 0 { 0 } else { halo[axis].max(frame.extension[axis]) });
        Ok(Self { method, iterations, kernels, gains, frame, halo, notices })
    }

    fn apply(&self, data: &Image, background: &Several<f64>, call: &Call<'_>) -> Result<Image> {
        let &Self { method, iterations, frame, halo, .. } = self;
        let info = data.info();
        let backgrounds = numbers_by_channel(background, info, call.blame("background"))?;
        let channel = |index: usize| {
            let kernels = &self.kernels[index % self.kernels.len()];
            Channel {
                gains: Arc::clone(&self.gains[index % self.gains.len()]),
                kernels: kernels.iter().map(|kernel| frame.folded(kernel.clone())).collect(),
                background: backgrounds[index % backgrounds.len()],
            }
        };
        let channels = (0..self.kernels.len().max(backgrounds.len())).map(channel).collect();
        let mut name = format!("deconvolve with iterations={iterations}");
        if method != Algorithm::BiggsAndrews {
            name = format!("{name} and halo {}", describe(halo.map(|length| length as f64), info));
        }
        let has_fill = info.coverage.is_some();
        let problem = Arc::new(Deconvolution { name, frame, channels, iterations, has_fill });
        let output = info.with_dtype(DType::F32);
        let inputs = &[filled(&converted(data, frame.dtype)?, f64::NAN.into())?];
        // The first two iterations are never accelerated.
        let image =
            if method == Algorithm::BiggsAndrews && iterations > 2 && voxels(&info.shape) > 0 {
                Image::iterating(BiggsAndrews { problem, output: output.clone() }, inputs, output)
            } else {
                Image::tiled(
                    WorkspaceTiles(RichardsonLucy { problem, halo, accelerates: false }),
                    inputs,
                    output,
                )
            };
        let image = with_fill_of(data, &image?, Fill::Zero)?;
        Ok(self.notices.iter().cloned().fold(image.corrected(FACES), Image::with_notice))
    }
}

/// Deconvolves one stack after another with one PSF, whose kernels and halo are worked out once.
pub struct Series {
    options: Deconvolve,
    /// The latest setup, with the description of the stacks that it applies to.
    latest: Mutex<Option<(ImageInfo, Setup)>>,
}

impl Series {
    /// The background is given separately for each stack.
    pub fn new(options: Deconvolve) -> Self {
        Self { options, latest: Mutex::default() }
    }

    /// Gives the same image and record as the `deconvolve` operation. `finish` may replace the
    /// result by an equal image before it is recorded.
    pub fn deconvolve(
        &self,
        stack: &Image,
        background: f64,
        finish: impl FnOnce(Image) -> Result<Image>,
    ) -> Result<Image> {
        self.options.clone().background(background).apply_with(stack, |options, call| {
            let kind = ImageInfo { origin: [0.0; 5], inset: [0.0; 5], ..stack.info().clone() };
            let mut latest = lock(&self.latest);
            let setup = match latest.take() {
                Some((known, setup)) if known == kind => setup,
                _ => Setup::new(options, &kind, call)?,
            };
            let built = latest.insert((kind, setup)).1.apply(stack, &options.background, call)?;
            Ok(finish(built)?.corrected(FACES))
        })
    }
}
