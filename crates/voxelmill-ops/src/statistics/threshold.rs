//! Thresholds from the histogram that scikit-image would use: a bin for each integer, or a number
//! of equal bins for floats.

use std::sync::Arc;

use voxelmill_core::{DType, Result};
use voxelmill_engine::Image;

use super::bins::{Bins, Edges, KeyBins};
use super::counts::{self, Histogram};
use super::query::Query;
use super::scale::{Scale, Span};
use super::totals::{self, Total};
use super::volumes::volume_count;
use super::{ThresholdMethod, criteria, li, records};

pub const USUAL_BINS: usize = 256;
/// Integers that range more widely share bins.
const MAX_INTEGER_BINS: u64 = 1 << 24;

/// The threshold of each volume. `bins` is for floats.
pub fn thresholds(image: &Image, method: ThresholdMethod, bins: usize) -> Result<Query<Vec<f64>>> {
    let (image, scale) = (image.clone(), Scale::new(image.info().dtype));
    if !scale.dtype.is_float() && scale.dtype.size() <= 2 {
        let spans = vec![scale.finite(); volume_count(&image.info().shape)];
        return Ok(of_integers(&image, &spans, method));
    }
    if scale.dtype.is_float() && method == ThresholdMethod::Li {
        return li::of_floats(&image);
    }
    let image = image.uploaded_once()?;
    totals::of_finite(&image, false).then(move |totals| {
        let spans: Vec<_> = totals.iter().map(Total::span).collect();
        Ok(if scale.dtype.is_float() {
            of_floats(&image, spans, method, bins, |_, threshold, _| threshold)
        } else {
            of_integers(&image, &spans, method)
        })
    })
}

fn choose(method: ThresholdMethod, counts: &[u64], values: &[f64], scale: Scale) -> f64 {
    match method {
        _ if scale.dtype == DType::Bool => 0.0,
        ThresholdMethod::Otsu => {
            values[criteria::otsu(counts, values, &|value| scale.round(value))]
        }
        ThresholdMethod::Yen => values[criteria::yen(counts)],
        ThresholdMethod::Triangle => values[criteria::triangle(counts)],
        ThresholdMethod::Li => li::of_integers(counts, values),
    }
}

/// The threshold of a histogram that the caller has counted, as a position among its bins.
/// There must be at least two bins.
pub fn threshold_bin(method: ThresholdMethod, counts: &[u64]) -> f64 {
    let bins: Vec<_> = (0..counts.len()).map(|bin| bin as f64).collect();
    choose(method, counts, &bins, Scale::new(DType::F64))
}

/// The threshold, given the value of each bin.
fn of_histogram(
    histogram: &Histogram,
    method: ThresholdMethod,
    scale: Scale,
    value: impl Fn(usize) -> f64,
) -> f64 {
    match histogram.0[..] {
        [] => f64::NAN,
        [(only, _)] => value(only),
        [(first, _), .., (last, _)] => {
            let values: Vec<_> = (first..=last).map(value).collect();
            choose(method, &histogram.dense(first..last + 1), &values, scale)
        }
    }
}

fn of_integers(image: &Image, spans: &[Span], method: ThresholdMethod) -> Query<Vec<f64>> {
    let steps = |&span: &Span| {
        let is_narrow = span.high.saturating_sub(span.low) < MAX_INTEGER_BINS;
        if is_narrow { KeyBins { span, shift: 0 } } else { KeyBins::across(span) }
    };
    let steps: Arc<[_]> = spans.iter().map(steps).collect();
    let scale = Scale::new(image.info().dtype);
    Query::ask(vec![counts::by_steps(image, &steps)], move |lists| {
        let threshold = |(histogram, steps): (Histogram, &KeyBins)| {
            of_histogram(&histogram, method, scale, |bin| scale.value(steps.bin(bin).high))
        };
        let histograms = records::by_volume(lists[0], steps.len());
        Ok(Query::Answered(histograms.zip(&*steps).map(threshold).collect()))
    })
}

/// Otsu's threshold of the floats in each volume's span, adjusted by `amend`. `amend` gets the
/// volume, the threshold, and the value and count of each non-empty bin.
pub fn amended_otsu(
    image: &Image,
    spans: Vec<Span>,
    amend: impl Fn(usize, f64, &[(f64, u64)]) -> f64 + Send + Sync + 'static,
) -> Query<Vec<f64>> {
    of_floats(image, spans, ThresholdMethod::Otsu, USUAL_BINS, amend)
}

fn of_floats(
    image: &Image,
    spans: Vec<Span>,
    method: ThresholdMethod,
    bins: usize,
    amend: impl Fn(usize, f64, &[(f64, u64)]) -> f64 + Send + Sync + 'static,
) -> Query<Vec<f64>> {
    let scale = Scale::new(image.info().dtype);
    let edges: Arc<[_]> = spans.iter().map(|&span| Edges::across(scale, span, bins)).collect();
    let summary = counts::summary(image, Bins::Edges(Arc::clone(&edges)));
    Query::ask(vec![summary], move |lists| {
        let threshold = |(volume, histogram): (usize, Histogram)| {
            let edge = |bin: usize| edges[volume].value(scale, bin);
            let value = |bin: usize| match histogram.0.len() {
                // Nothing of a constant volume lies above its threshold.
                1 => scale.value(spans[volume].high),
                _ => scale.round(edge(bin).midpoint(edge(bin + 1))),
            };
            let bins: Vec<_> =
                histogram.0.iter().map(|&(bin, count)| (value(bin), count)).collect();
            scale.round(amend(volume, of_histogram(&histogram, method, scale, value), &bins))
        };
        let histograms = records::by_volume(lists[0], spans.len());
        Ok(Query::Answered(histograms.enumerate().map(threshold).collect()))
    })
}
