//! Li and Tam (1998): the least cross entropy, found by moving the threshold to the logarithmic
//! mean of the two classes' means until it moves by less than half the gap between two grey values.
//! Values count from the lowest, as in scikit-image.

use std::sync::Arc;

use voxelmill_core::Result;
use voxelmill_engine::Image;

use super::bins::KeyBins;
use super::counts::{self, Histogram};
use super::exact::Exact;
use super::query::Query;
use super::records;
use super::scale::{Scale, Span};
use super::totals::{self, Total};

/// Each iteration on floats is a stage nested in the previous one, and nested stages use stack
/// space.
const MAX_ITERATIONS: usize = 200;

#[derive(Clone, Copy)]
struct Estimate {
    lowest: f64,
    above_lowest: f64,
    tolerance: f64,
    is_final: bool,
}

impl Estimate {
    fn threshold(self) -> f64 {
        self.lowest + self.above_lowest
    }

    fn improved(self, background: f64, foreground: f64) -> Self {
        let next = (background - foreground) / (libm::log(background) - libm::log(foreground));
        if background > 0.0 && next.is_finite() {
            let is_final = (next - self.above_lowest).abs() <= self.tolerance;
            Self { above_lowest: next, is_final, ..self }
        } else {
            Self { is_final: true, ..self }
        }
    }
}

pub fn of_integers(counts: &[u64], values: &[f64]) -> f64 {
    let lowest = values[0];
    let mean = |bins: std::ops::Range<usize>| {
        let mass: f64 = bins.clone().map(|bin| counts[bin] as f64 * (values[bin] - lowest)).sum();
        mass / counts[bins].iter().sum::<u64>() as f64
    };
    let above_lowest = mean(0..counts.len());
    let mut estimate = Estimate { lowest, above_lowest, tolerance: 0.5, is_final: false };
    // The threshold only moves one way, by more than half a value each time, so this ends.
    while !estimate.is_final {
        let split = values.partition_point(|value| value - lowest <= estimate.above_lowest);
        estimate = estimate.improved(mean(0..split), mean(split..counts.len()));
    }
    estimate.threshold()
}

/// Floats have no exact histogram, so each iteration is a pass.
pub fn of_floats(image: &Image) -> Result<Query<Vec<f64>>> {
    let image = if image.is_read() { image.uploaded_once()? } else { image.kept()? };
    let scale = Scale::new(image.info().dtype);
    totals::of_finite(&image, true).then(move |totals| {
        let image = image.clone();
        let totals = Arc::<[_]>::from(totals);
        let spans: Vec<_> = totals.iter().map(Total::span).collect();
        smallest_gaps(&image, &spans)?.then(move |gaps| {
            let start = |(total, gap): (&Total, f64)| {
                let lowest = if total.count > 0 { scale.value(total.low) } else { f64::NAN };
                let is_final = total.low >= total.high;
                let above_lowest =
                    if is_final { 0.0 } else { mean_above(lowest, &total.sum, total.count) };
                Estimate { lowest, above_lowest, tolerance: gap / 2.0, is_final }
            };
            Ok(iterate(&image, &totals, totals.iter().zip(gaps).map(start).collect(), 0))
        })
    })
}

fn mean_above(lowest: f64, sum: &Exact, count: u64) -> f64 {
    Exact::of_finite(-lowest).times_whole(count).plus(sum.clone()).over_count(count)
}

fn iterate(
    image: &Image,
    totals: &Arc<[Total]>,
    estimates: Vec<Estimate>,
    done: usize,
) -> Query<Vec<f64>> {
    let scale = Scale::new(image.info().dtype);
    if done == MAX_ITERATIONS || estimates.iter().all(|estimate| estimate.is_final) {
        return Query::Answered(estimates.iter().map(|e| scale.round(e.threshold())).collect());
    }
    let background = |estimate: &Estimate| {
        if estimate.is_final { Span::EMPTY } else { scale.up_to(estimate.threshold()) }
    };
    let summary = totals::summary(image, estimates.iter().map(background).collect(), true);
    let image = image.clone();
    let totals = Arc::clone(totals);
    Query::ask(vec![summary], move |lists| {
        let improved = |((&estimate, all), below): ((&Estimate, &Total), Total)| {
            if estimate.is_final {
                return estimate;
            }
            let rest = below.sum.times_whole(-1).plus(all.sum.clone());
            estimate.improved(
                mean_above(estimate.lowest, &below.sum, below.count),
                mean_above(estimate.lowest, &rest, all.count - below.count),
            )
        };
        let backgrounds = records::by_volume(lists[0], totals.len());
        let estimates = estimates.iter().zip(&*totals).zip(backgrounds).map(improved).collect();
        Ok(iterate(&image, &totals, estimates, done + 1))
    })
}

/// The gap between two values of each volume that lie very close, found without sorting: a second
/// histogram looks into the closest two bins of the first. For floats that were made from
/// integers, that is the step between grey values.
fn smallest_gaps(image: &Image, spans: &[Span]) -> Result<Query<Vec<f64>>> {
    let (image, scale) = (image.clone(), Scale::new(image.info().dtype));
    let closest =
        closest_bins(&image, spans).then(move |spans| Ok(closest_bins(&image, &spans)))?;
    closest.map(move |spans| Ok(spans.into_iter().map(|span| width(scale, span)).collect()))
}

fn width(scale: Scale, span: Span) -> f64 {
    if span.is_empty() { 0.0 } else { scale.value(span.high) - scale.value(span.low) }
}

/// The narrowest span, within each of `spans`, that covers two bins with something in them.
fn closest_bins(image: &Image, spans: &[Span]) -> Query<Vec<Span>> {
    let steps: Arc<[_]> = spans.iter().map(|&span| KeyBins::across(span)).collect();
    let scale = Scale::new(image.info().dtype);
    Query::ask(vec![counts::by_steps(image, &steps)], move |lists| {
        let closest = |(histogram, steps): (Histogram, &KeyBins)| {
            (histogram.0.windows(2))
                .map(|pair| Span { low: steps.bin(pair[0].0).low, high: steps.bin(pair[1].0).high })
                .min_by(|&a, &b| width(scale, a).total_cmp(&width(scale, b)))
                .unwrap_or(Span::EMPTY)
        };
        let histograms = records::by_volume(lists[0], steps.len());
        Ok(Query::Answered(histograms.zip(&*steps).map(closest).collect()))
    })
}
