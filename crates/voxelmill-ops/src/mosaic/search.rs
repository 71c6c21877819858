//! The shifts at which two overlaps may match, by normalised cross-correlation at every one.

use std::array::from_fn;

use rustfft::num_complex::Complex32;
use rustfft::{FftDirection, FftPlanner};

use super::Point;
use super::layout::{NARROWEST, overlap};
use super::linear::spread;
use super::solve::distance;
use super::volume::{Volume, correlation_area, indices};

/// The standard errors by which a peak must stand above noise, and above the rest of the window.
const ABOVE_NOISE: f64 = 6.0;
const ABOVE_OTHERS: f64 = 4.0;
/// A periodic specimen fills the window with peaks, and those above this correlation still count.
const BEYOND_DOUBT: f32 = 0.85;
/// A peak with this share of the best one's score is its rival.
const RIVAL: f64 = 0.75;
const MAX_PEAKS: usize = 4;

fn smooth_length(least: usize) -> usize {
    let times_two = |odd: usize| odd * least.div_ceil(odd).next_power_of_two();
    [1, 3, 5, 9, 15, 27].map(times_two).into_iter().min().unwrap_or(least)
}

fn transform(values: &mut [Complex32], shape: [usize; 3], direction: FftDirection) {
    const STRIP: usize = 16;
    let mut planner = FftPlanner::new();
    planner.plan_fft(shape[2], direction).process(values);
    for (length, stride) in [(shape[1], shape[2]), (shape[0], shape[1] * shape[2])] {
        let fft = planner.plan_fft(length, direction);
        let mut lines = vec![Complex32::ZERO; STRIP * length];
        for slab in values.chunks_mut(length * stride).filter(|_| length > 1) {
            for first in (0..stride).step_by(STRIP) {
                let count = STRIP.min(stride - first);
                let cells = || {
                    (0..length).flat_map(|at| {
                        (0..count).map(move |line| (line * length + at, at * stride + first + line))
                    })
                };
                cells().for_each(|(own, stored)| lines[own] = slab[stored]);
                fft.process(&mut lines[..count * length]);
                cells().for_each(|(own, stored)| slab[stored] = lines[own]);
            }
        }
    }
}

/// The sums of squares of a volume from its corner to every voxel.
struct Energy([usize; 3], Vec<f64>);

impl Energy {
    fn of(volume: &Volume) -> Self {
        let shape = volume.shape.map(|length| length + 1);
        let mut sums = vec![0.0; shape.iter().product()];
        for ([z, y, x], value) in indices(volume.shape).zip(&volume.values) {
            sums[((z + 1) * shape[1] + y + 1) * shape[2] + x + 1] = f64::from(*value).powi(2);
        }
        for (stride, length) in
            [(1, shape[2]), (shape[2], shape[1]), (shape[1] * shape[2], shape[0])]
        {
            for slab in sums.chunks_mut(stride * length) {
                (stride..slab.len()).for_each(|at| slab[at] += slab[at - stride]);
            }
        }
        Self(shape, sums)
    }

    fn within(&self, start: [usize; 3], shape: [usize; 3]) -> f64 {
        let corner = |far: [usize; 3]| {
            let [z, y, x] = from_fn(|axis| start[axis] + far[axis] * shape[axis]);
            let sign = if far.iter().sum::<usize>() % 2 == 1 { 1.0 } else { -1.0 };
            sign * self.1[(z * self.0[1] + y) * self.0[2] + x]
        };
        indices([2; 3]).map(corner).sum()
    }

    fn total(&self) -> f64 {
        self.1[self.1.len() - 1]
    }
}

/// Where `b` may lie in `a`, from `low` to `high`, the nearest to the middle first. Both are band-passed along
/// the `active` axes.
pub fn peaks([a, b]: [&Volume; 2], low: [i64; 3], high: [i64; 3], active: [bool; 3]) -> Vec<Point> {
    let expected = from_fn(|axis| (low[axis] + high[axis]) as f64 / 2.0);
    let least = |axis: usize| if active[axis] { NARROWEST as i64 / 2 } else { 1 };
    let low: [i64; 3] = from_fn(|axis| low[axis].max(least(axis) - b.shape[axis] as i64));
    let high: [i64; 3] = from_fn(|axis| high[axis].min(a.shape[axis] as i64 - least(axis)));
    let energies = [a, b].map(Energy::of);
    if (0..3).any(|axis| high[axis] < low[axis])
        || energies.iter().any(|energy| !energy.total().is_normal())
    {
        return Vec::new();
    }
    let padded = from_fn(|axis| {
        let (a, b) = (a.shape[axis] as i64, b.shape[axis] as i64);
        smooth_length((a - low[axis].min(0)).max(b + high[axis].max(0)) as usize)
    });
    let products = products([a, b], energies.each_ref().map(Energy::total), padded);

    let mut scores = Volume::zeros(from_fn(|axis| (high[axis] - low[axis] + 1) as usize));
    let (window, area) = (scores.shape, correlation_area(active));
    let mut correlations = scores.clone();
    for (index, at) in indices(window).enumerate() {
        let shift: [i64; 3] = from_fn(|axis| low[axis] + at[axis] as i64);
        let [in_a, in_b, shape] = overlap(a.shape, b.shape, shift);
        let shares = [(&energies[0], in_a), (&energies[1], in_b)]
            .map(|(energy, start)| energy.within(start, shape) / energy.total());
        let [plane, row, column] =
            from_fn(|axis| shift[axis].rem_euclid(padded[axis] as i64) as usize);
        // Below this share of the energy, the transform's rounding would decide.
        let norm = (shares[0] * shares[1]).max(1e-8).sqrt();
        let correlation = (f64::from(products[(plane * padded[1] + row) * padded[2] + column].re)
            / norm)
            .clamp(-0.999, 0.999);
        correlations.values[index] = correlation as f32;
        scores.values[index] =
            (correlation.atanh() * (shape.iter().product::<usize>() as f64 / area).sqrt()) as f32;
    }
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

/// The sum of products at each shift, of the volumes scaled to an energy of one. They share one
/// transform, as its real and imaginary parts.
fn products(volumes: [&Volume; 2], energies: [f64; 2], padded: [usize; 3]) -> Vec<Complex32> {
    let index = |[z, y, x]: [usize; 3]| (z * padded[1] + y) * padded[2] + x;
    let mut both = vec![Complex32::ZERO; padded.iter().product()];
    for ((volume, energy), part) in
        volumes.into_iter().zip(energies).zip([Complex32::ONE, Complex32::I])
    {
        let scale = energy.sqrt().recip();
        for (at, &value) in indices(volume.shape).zip(&volume.values) {
            both[index(at)] += part * (f64::from(value) * scale) as f32;
        }
    }
    transform(&mut both, padded, FftDirection::Forward);
    let scale = Complex32::I * 0.25 / both.len() as f32;
    let product = |at: [usize; 3]| {
        let opposite = from_fn(|axis| if at[axis] == 0 { 0 } else { padded[axis] - at[axis] });
        let (own, mirror) = (both[index(at)], both[index(opposite)].conj());
        (own + mirror) * (own - mirror).conj() * scale
    };
    let mut products: Vec<_> = indices(padded).map(product).collect();
    transform(&mut products, padded, FftDirection::Inverse);
    products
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
