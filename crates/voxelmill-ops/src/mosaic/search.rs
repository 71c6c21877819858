//! The shifts at which two overlaps may match, by normalised cross-correlation at every one.

use std::array::from_fn;

use super::Point;
use super::layout::NARROWEST;
use super::solve::distance;
use crate::common::linear::spread;
use crate::common::volume::{Volume, correlation_area, indices};
use crate::spectra::correlation::Correlations;

/// The standard errors by which a peak must stand above noise, and above the rest of the window.
const ABOVE_NOISE: f64 = 6.0;
const ABOVE_OTHERS: f64 = 4.0;
/// A periodic specimen fills the window with peaks, and those above this correlation still count.
const BEYOND_DOUBT: f32 = 0.85;
/// A peak with this share of the best one's score is its rival.
const RIVAL: f64 = 0.75;
const MAX_PEAKS: usize = 4;

/// Where `b` may lie in `a`, from `low` to `high`, the nearest to the middle first. Both are band-passed along
/// the `active` axes.
pub fn peaks([a, b]: [&Volume; 2], low: [i64; 3], high: [i64; 3], active: [bool; 3]) -> Vec<Point> {
    let expected = from_fn(|axis| (low[axis] + high[axis]) as f64 / 2.0);
    let least = |axis: usize| if active[axis] { NARROWEST as i64 / 2 } else { 1 };
    let low: [i64; 3] = from_fn(|axis| low[axis].max(least(axis) - b.shape[axis] as i64));
    let high: [i64; 3] = from_fn(|axis| high[axis].min(a.shape[axis] as i64 - least(axis)));
    let Some(Correlations { values: correlations, mut scores }) =
        Correlations::of([a, b], low, high)
    else {
        return Vec::new();
    };
    let (window, independent) = (scores.shape, correlation_area(active).sqrt().recip() as f32);
    scores.values.iter_mut().for_each(|score| *score *= independent);
    let others = spread(scores.values.iter().map(|&score| score.into()));
    let stands_out = |score: f64, correlation: f32| {
        score > ABOVE_NOISE && (score > ABOVE_OTHERS * others || correlation > BEYOND_DOUBT)
    };
    // The planes of a thin stack may all be alike, and then the widest overlap is the likeliest.
    let map = if active[0] || window[0] == 1 { &correlations } else { &scores };
    let mut found: Vec<(f32, Point)> = (indices(window)
        .zip(scores.values.iter().zip(&correlations.values)))
    .filter(|&(_, (&score, &correlation))| stands_out(score.into(), correlation))
    .filter_map(|(at, (&score, _))| Some((score, summit(map, at)?)))
    .map(|(score, at)| (score, from_fn(|axis| low[axis] as f64 + at[axis])))
    .collect();
    let best = found.iter().map(|peak| peak.0).fold(0.0, f32::max);
    found.retain(|peak| peak.0 >= RIVAL as f32 * best);
    found.sort_by(|a, b| distance(a.1, expected).total_cmp(&distance(b.1, expected)));
    found.into_iter().take(MAX_PEAKS).map(|peak| peak.1).collect()
}

/// The top of the parabolas through `at`, if it is a maximum and not on the window's edge.
fn summit(map: &Volume, at: [usize; 3]) -> Option<Point> {
    let is_searched = map.shape.map(|length| length > 1);
    if (0..3).any(|axis| is_searched[axis] && (at[axis] == 0 || at[axis] + 1 == map.shape[axis])) {
        return None;
    }
    let value = |at| f64::from(map.values[map.index(at)]);
    let mut around = indices(is_searched.map(|is| if is { 3 } else { 1 }));
    let neighbour =
        |step: [usize; 3]| from_fn(|axis| at[axis] + step[axis] - usize::from(is_searched[axis]));
    around.all(|step| value(neighbour(step)) <= value(at)).then(|| {
        from_fn(|axis| {
            if !is_searched[axis] {
                return 0.0;
            }
            let [before, after] = [at[axis] - 1, at[axis] + 1]
                .map(|moved| value(from_fn(|own| if own == axis { moved } else { at[own] })));
            at[axis] as f64 + 0.5 * (after - before) / (2.0 * value(at) - before - after).max(1e-9)
        })
    })
}
