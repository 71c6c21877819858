//! Whether what runs in one direction is shadows. An edge, a cell or a fibre has a direction too.
//!
//! A shadow is a valley: the logarithm falls into it and rises out of it, by the same steps all along.

use crate::common::linear::{quantile, spread};
use crate::common::volume::Volume;

/// The pixels along a line that are averaged.
const SEGMENT: usize = 8;
/// The fewest segments that a line is judged by.
const MIN_SEGMENTS: usize = 7;
/// The lines on each side whose median is the level that a valley lies below.
const AROUND: usize = 32;
/// Shallower valleys, and steps that differ by less, are nothing that the eye sees.
const SHALLOWEST: f64 = 0.005;
const EVENEST: f64 = 0.001;
/// Shadows that are faint, fan out or cross little of the plane are sought in runs of this many
/// segments. One run must have so many valleys of this significance.
const RUN: usize = 16;
const MANY: usize = 6;
const LIKELY: f64 = 4.0;
/// Fewer are enough if they have this significance over the whole plane, and a run's length together.
const CERTAIN: f64 = 20.0;

/// The steps of one line from the line before it to the one after.
struct Line {
    /// Their median.
    step: f64,
    /// The median in their spread, times the root of their number.
    significance: f64,
    segments: usize,
}

struct Valley {
    /// That of the less significant of its two sides.
    significance: f64,
    segments: usize,
}

/// Whether `logs` has shadows that move `slope` columns a row.
pub fn are_shadows(logs: &Volume, slope: f64) -> bool {
    let means = segment_means(logs, slope);
    let count = logs.shape[1] / SEGMENT;
    let whole = valleys(&means, 0..count);
    let certain = whole.iter().filter(|valley| valley.significance > CERTAIN);
    let has_many = |start: usize| {
        let found = valleys(&means, start..count.min(start + RUN));
        found.iter().filter(|valley| valley.significance > LIKELY).count() >= MANY
    };
    certain.map(|valley| valley.segments).sum::<usize>() >= RUN
        || (0..count).step_by(RUN).any(has_many)
}

/// For each line, the means of its segments. They are NaN outside the plane.
fn segment_means(logs: &Volume, slope: f64) -> Vec<Vec<f32>> {
    let [_, height, width] = logs.shape;
    let rise = slope * height as f64;
    let first = -rise.max(0.0).ceil();
    let mut means = vec![vec![0.0; height / SEGMENT]; width + rise.abs().ceil() as usize];
    for (y, row) in logs.values.chunks(width).take(height / SEGMENT * SEGMENT).enumerate() {
        let start = first + slope * y as f64;
        let share = (start - start.floor()) as f32;
        for (line, means) in means.iter_mut().enumerate() {
            let left = line.checked_add_signed(start.floor() as isize);
            means[y / SEGMENT] += match left.and_then(|left| row.get(left..left + 2)) {
                Some(pair) => (pair[0] + share * (pair[1] - pair[0])) / SEGMENT as f32,
                None => f32::NAN,
            };
        }
    }
    means
}

/// The valleys in these segments. There are none if ridges outweigh them, as between bright fibres.
fn valleys(means: &[Vec<f32>], segments: std::ops::Range<usize>) -> Vec<Valley> {
    let line = |three: &[Vec<f32>]| {
        let steps = segments.clone().map(|at| f64::from(three[2][at] - three[0][at]));
        let steps: Vec<_> = steps.filter(|step| step.is_finite()).collect();
        let step = quantile(steps.iter().copied(), 0.5);
        let scatter = spread(steps.iter().map(|own| own - step)) + EVENEST;
        let significance = step / scatter * (steps.len() as f64).sqrt();
        (steps.len() >= MIN_SEGMENTS).then_some(Line { step, significance, segments: steps.len() })
    };
    let lines: Vec<_> = means.windows(3).filter_map(line).collect();
    let mut level = 0.0;
    let climb = |line: &Line| {
        level += line.step / 2.0;
        level
    };
    let profile: Vec<_> = lines.iter().map(climb).collect();
    let depth = |at: usize| {
        let around = (at..=at + 2 * AROUND).map(|near| near.saturating_sub(AROUND));
        quantile(around.map(|near| profile[near.min(profile.len() - 1)]), 0.5) - profile[at]
    };
    let depths: Vec<_> = (0..profile.len()).map(depth).collect();
    let total = |sign: f64| depths.iter().map(|depth| (sign * depth).max(0.0)).sum::<f64>();
    let mut found = Vec::new();
    if total(-1.0) > 2.0 * total(1.0) {
        return found;
    }
    let mut start = 0_usize;
    for dark in depths.split(|&depth| depth <= SHALLOWEST) {
        let end = start + dark.len();
        if !dark.is_empty() {
            let own = &lines[start.saturating_sub(1)..lines.len().min(end + 1)];
            let side =
                |sign: f64| own.iter().map(|line| sign * line.significance).fold(0.0, f64::max);
            found.push(Valley {
                significance: side(-1.0).min(side(1.0)),
                segments: own[0].segments,
            });
        }
        start = end + 1;
    }
    found
}
