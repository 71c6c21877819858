//! Statistics, histograms and thresholds of each timepoint and channel. They ignore NaN and the
//! infinities, and are exact, so the results do not depend on the tiling.

mod bins;
mod counts;
mod criteria;
pub(crate) mod exact;
pub(crate) mod gathered;
pub(crate) mod in_memory;
mod li;
pub(crate) mod mask;
mod operations;
pub(crate) mod percentile;
pub(crate) mod query;
pub(crate) mod records;
pub(crate) mod scale;
pub(crate) mod threshold;
mod totals;
pub(crate) mod volumes;
pub(crate) mod zeros;

use voxelmill_core::Result;
use voxelmill_engine::Image;

use self::query::Query;
use self::scale::Scale;
pub use self::threshold::threshold_bin;
use self::totals::Total;
use self::volumes::volume_count;
use crate::declare::Choice;
use crate::registry::family;

family! {
    operations: [operations::Threshold],
    analyses: [
        operations::Statistics,
        operations::Histogram,
        operations::ThresholdOtsu,
        operations::ThresholdLi,
        operations::ThresholdYen,
        operations::ThresholdTriangle,
    ],
    types: [ThresholdMethod],
}

pub(crate) const WHOLE_SUMS_CL: &str = include_str!("whole_sums.cl");

/// A way to choose a threshold.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThresholdMethod {
    /// The best separation of two classes.
    Otsu,
    /// The least cross entropy.
    Li,
    /// The greatest entropic correlation.
    Yen,
    /// The foot of the histogram's peak.
    Triangle,
}

/// A statistic of a volume's finite values. If there are none, all but the count and the sum are
/// NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Count,
    Minimum,
    Maximum,
    Sum,
    Mean,
    /// With divisor n.
    Deviation,
    /// From 0 to 100, interpolated linearly.
    Percentile(f64),
    Threshold(ThresholdMethod),
}

impl Quantity {
    fn needs_sums(self) -> bool {
        matches!(self, Self::Sum | Self::Mean | Self::Deviation)
    }

    fn is_of_total(self) -> bool {
        !matches!(self, Self::Percentile(_) | Self::Threshold(_))
    }

    fn of_total(self, total: &Total, scale: Scale) -> f64 {
        match self {
            Self::Count => total.count as f64,
            Self::Sum => total.sum.to_f64(),
            Self::Minimum if total.count > 0 => scale.value(total.low),
            Self::Maximum if total.count > 0 => scale.value(total.high),
            Self::Mean => total.sum.over_count(total.count),
            Self::Deviation => exact::deviation(total.count, &total.sum, &total.squares),
            _ => f64::NAN,
        }
    }
}

/// For each of `quantities`, its value in each volume. They share their passes.
pub(crate) fn query_quantities(
    image: &Image,
    quantities: &[Quantity],
) -> Result<Query<Vec<Vec<f64>>>> {
    let quantities = quantities.to_vec();
    // A histogram of wide values takes several passes.
    let is_read_again =
        image.info().dtype.size() > 2 && !quantities.iter().all(|q| q.is_of_total());
    let image = &if is_read_again { image.uploaded_once()? } else { image.clone() };
    let scale = Scale::new(image.info().dtype);
    let simple: Vec<_> = quantities.iter().copied().filter(|q| q.is_of_total()).collect();
    let of_totals = if simple.is_empty() {
        Query::Answered(Vec::new())
    } else {
        totals::of_finite(image, simple.iter().any(|q| q.needs_sums())).map(move |totals| {
            let values = |q: &Quantity| totals.iter().map(|all| q.of_total(all, scale)).collect();
            Ok(simple.iter().map(values).collect())
        })?
    };
    let mut shares = Vec::new();
    let mut thresholds = Vec::new();
    for &quantity in &quantities {
        match quantity {
            Quantity::Percentile(share) => shares.push(share),
            Quantity::Threshold(method) => {
                thresholds.push(threshold::thresholds(image, method, threshold::USUAL_BINS)?);
            }
            _ => {}
        }
    }
    let kinds = vec![of_totals, percentile::percentiles(image, shares), Query::all(thresholds)];
    Query::all(kinds).map(move |kinds| {
        let mut kinds: Vec<_> = kinds.into_iter().map(Vec::into_iter).collect();
        let next = |quantity: &Quantity| match quantity {
            Quantity::Percentile(_) => kinds[1].next(),
            Quantity::Threshold(_) => kinds[2].next(),
            _ => kinds[0].next(),
        };
        Ok(quantities.iter().filter_map(next).collect())
    })
}

/// The lazy image that `build` makes from `values[quantity][volume]`, where volumes count through
/// timepoints and, within each, channels. `build` is called at once, with zeros, for plans.
///
/// `inputs` are all the images that `build` uses, and the quantities are those of the first.
pub fn with_quantities(
    inputs: &[Image],
    quantities: &[Quantity],
    build: impl Fn(&[Vec<f64>]) -> Result<Image> + Send + Sync + 'static,
) -> Result<Image> {
    // Use NaN, so that planning gives no warnings about values that have not been measured yet.
    let unknown = vec![f64::NAN; volume_count(&inputs[0].info().shape)];
    let placeholder = build(&vec![unknown; quantities.len()])?;
    query_quantities(&inputs[0], quantities)?
        .map(move |values| build(&values))?
        .into_image(inputs, placeholder)
}

/// The lazy mask of what lies above each volume's threshold. NaN never does.
pub fn threshold_mask(image: &Image, method: ThresholdMethod) -> Result<Image> {
    mask_with_bins(image, method, threshold::USUAL_BINS)
}

fn mask_with_bins(image: &Image, method: ThresholdMethod, bins: usize) -> Result<Image> {
    let image = &image.uploaded_once()?;
    let placeholder = mask::above(image, &vec![0.0; volume_count(&image.info().shape)])?;
    let source = image.clone();
    threshold::thresholds(image, method, bins)?
        .map(move |thresholds| mask::above(&source, &thresholds))?
        .into_image(std::slice::from_ref(image), placeholder)
}
