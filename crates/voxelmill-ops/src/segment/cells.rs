//! Growing cells from their nuclei.

use voxelmill_core::{Axis, Error, Result};
use voxelmill_engine::Image;

use super::foreground::blur;
use super::label_runs::{as_uint32, holds_labels};
use super::on_grid_of;
use crate::api::{Closing, Dilation, ExpandLabels, MaskedVoronoi, ThresholdMethod, Watershed};
use crate::declare::{Call, Choice, Operation, operation};
use crate::params::sizes::{in_pixels_or, relative_steps};
use crate::params::{Footprint, Sizes, Unit};
use crate::pointwise::{by_volume, calculate};
use crate::statistics::gathered::{assembled, sample};
use crate::statistics::query::Query;
use crate::statistics::zeros::level_above_fill;
use crate::statistics::{Quantity, query_quantities, threshold_mask};

/// What a channel shows of a cell.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellStain {
    /// A bright boundary.
    Membrane,
    /// A bright interior.
    Cytoplasm,
}

/// Grow a cell around each nucleus, along a stain of the membranes or of the cytoplasm.
///
/// A cell holds its nucleus and has its label, in uint32. With membranes, cells meet on the bright
/// ridges between nuclei, as in `watershed`, and fill the image unless `distance` limits them. With
/// cytoplasm, they share what lies above Li's threshold, as in `masked_voronoi`.
///
/// # Input
/// Integer labels, such as those of `segment_nuclei`.
///
/// # Examples
/// ```python
/// >>> walls = np.array([0, 0, 9, 1, 0, 0, 0])
/// >>> vm.grow_cells(np.array([1, 0, 0, 0, 0, 0, 2]), walls, sigma=0).tolist()
/// [1, 1, 1, 2, 2, 2, 2]
/// ```
#[operation(by_timepoint, input = "nuclei", takes_labels, menus = &["segmentation"], title = "Grow nuclei into cells")]
pub struct GrowCells {
    /// The stain, of the same shape.
    #[param(role = Alike, label = "Cell stain")]
    pub guide: Image,
    /// What the guide shows.
    #[param(default = CellStain::Membrane, positional)]
    pub stain: CellStain,
    /// How far a cell may reach beyond the nearest nucleus. Pixels are those of the finest axis.
    #[param(min = 0)]
    pub distance: Option<f64>,
    /// The blur of the guide. By default 1 pixel along the finest axis, and the same length along
    /// the others.
    #[param(finest_pixels = 1)]
    pub sigma: Option<Sizes>,
    /// The unit of the distance and of a sigma that is given.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for GrowCells {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        if !holds_labels(info.dtype) {
            return Err(Error::input(format!(
                "grow_cells needs the nuclei as integer labels, but they are {}. Number them with label.",
                info.dtype
            )));
        }
        let nuclei = as_uint32(image)?;
        let guide = on_grid_of(("the labels", image), ("the guide", &self.guide), call)?;
        let sigmas = in_pixels_or(self.sigma.as_ref(), self.unit, info, call.blame("sigma"))?;
        let reach = self.distance.map(|distance| self.expanded(&nuclei, distance)).transpose()?;
        if self.stain == CellStain::Membrane {
            let guide = blur_of_data(&guide, sigmas)?;
            // A bright nucleus must not start its flood later than the others.
            let terms = [("nuclei", (&nuclei).into()), ("guide", (&guide).into())];
            let heights = calculate("where(nuclei != 0, -inf, guide)", &terms)?;
            return Watershed { markers: Some(nuclei), mask: reach, connectivity: 1 }
                .apply(&heights);
        }
        let stained = stained(&guide, &nuclei, sigmas)?;
        let terms = [("nuclei", (&nuclei).into()), ("stained", (&stained).into())];
        let mask = calculate("(nuclei != 0) | stained", &terms)?;
        // This bridges the dark rim of a nucleus whose outline is a little too tight.
        let radii = info
            .axes
            .spatial()
            .iter()
            .map(|axis| (axis, (2.0 * sigmas[axis.index() - super::Z]).round()));
        let mut mask =
            Closing::new(Sizes::ByAxis(radii.collect())).footprint(Footprint::Box).apply(&mask)?;
        if let Some(reach) = &reach {
            let terms = [("mask", (&mask).into()), ("reach", reach.into())];
            mask = calculate("mask & (reach != 0)", &terms)?;
        }
        MaskedVoronoi::new(mask).apply(&nuclei)
    }
}

/// It bridges single NaN, and is NaN where most is.
fn blur_of_data(image: &Image, sigmas: [f64; 3]) -> Result<Image> {
    if !image.info().dtype.is_float() {
        return blur(image, sigmas);
    }
    let blurred = |expression| blur(&calculate(expression, &[("image", image.into())])?, sigmas);
    let sum = blurred("where(isfinite(image), image, 0)")?;
    let share = blurred("float32(isfinite(image))")?;
    let terms = [("sum", (&sum).into()), ("share", (&share).into()), ("gap", f64::NAN.into())];
    calculate("where(share > 0.5, sum / share, gap)", &terms)
}

/// The mask of the cytoplasm. Neither a margin of zeros nor a few bright cells move its threshold.
fn stained(guide: &Image, nuclei: &Image, sigmas: [f64; 3]) -> Result<Image> {
    let placeholder = threshold_mask(&blur(guide, sigmas)?, ThresholdMethod::Li)?;
    let info = guide.info().clone();
    if info.bytes() == 0 {
        return Ok(placeholder);
    }
    let inputs = [guide.clone(), nuclei.clone()];
    let [guide, nuclei] = inputs.clone();
    let steps = [(2, 4), (3, 128), (4, 512)].map(|(axis, most)| info.shape[axis].div_ceil(most));
    let some = sample(&guide, steps)?;
    let shape = some.shape;
    let query = Query::ask(vec![some], move |found| {
        let values = assembled(found[0], shape, 1)?;
        let volumes = values.chunks(shape[2..].iter().product());
        let has_fill =
            volumes.map(|own| f64::from(level_above_fill(own.chunks(shape[4])).is_some()));
        let gap = || ("gap", f64::NAN.into());
        let terms = [("guide", (&guide).into()), ("has_fill", by_volume(&info, has_fill)), gap()];
        let data = calculate("where((has_fill > 0) & (guide == 0), gap, float32(guide))", &terms)?;
        let smooth = blur_of_data(&data, sigmas)?;
        let inside = calculate("nuclei != 0", &[("nuclei", (&nuclei).into())])?;
        let in_plane =
            info.axes.spatial().iter().map(|axis| (axis, 3.0 * f64::from(axis != Axis::Z)));
        let near = Dilation::new(Sizes::ByAxis(in_plane.collect()))
            .footprint(Footprint::Box)
            .apply(&inside)?;
        let terms = [
            ("near", (&near).into()),
            ("inside", (&inside).into()),
            ("smooth", (&smooth).into()),
            gap(),
        ];
        let rims = calculate("where(near != inside, smooth, gap)", &terms)?;
        let levels = Query::all(vec![
            query_quantities(&smooth, &[2.0, 10.0].map(Quantity::Percentile))?,
            query_quantities(&rims, &[Quantity::Percentile(50.0)])?,
        ]);
        levels.map(move |levels| {
            let cap = |nth: usize| {
                let [lowest, low, usual] =
                    [levels[0][0][nth], levels[0][1][nth], levels[1][0][nth]];
                let is_stained = usual - low > 8.0 * (low - lowest);
                if is_stained { low + 4.0 * (usual - low) } else { f64::INFINITY }
            };
            let caps = by_volume(smooth.info(), (0..levels[1][0].len()).map(cap));
            let terms = [("smooth", (&smooth).into()), ("cap", caps)];
            threshold_mask(
                &calculate("where(smooth > cap, cap, smooth)", &terms)?,
                ThresholdMethod::Li,
            )
        })
    });
    query.into_image(&inputs, placeholder)
}

impl GrowCells {
    fn expanded(&self, nuclei: &Image, distance: f64) -> Result<Image> {
        let expansion = ExpandLabels::new().distance(distance).unit(self.unit);
        if self.unit != Unit::Pixels {
            return expansion.apply(nuclei);
        }
        let steps = relative_steps(nuclei.info());
        let axes = nuclei.info().axes.spatial().iter();
        let sampling = axes.map(|axis| (axis, steps[axis.index() - super::Z])).collect();
        expansion.sampling(Sizes::ByAxis(sampling)).apply(nuclei)
    }
}
