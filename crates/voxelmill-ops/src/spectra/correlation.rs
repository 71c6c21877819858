//! Normalised cross-correlation of two small volumes at every shift.

use std::array::from_fn;

use rustfft::num_complex::Complex32;
use rustfft::{FftDirection, FftPlanner};

use crate::common::volume::{Volume, indices, overlap};

/// Each has a voxel for each shift.
pub struct Correlations {
    pub values: Volume,
    /// By how many standard errors they stand above noise, if no two voxels share theirs.
    pub scores: Volume,
}

impl Correlations {
    /// With `b` lying in `a` at each shift from `low` to `high`. Both have a mean of zero everywhere. None if
    /// either is blank.
    pub fn of([a, b]: [&Volume; 2], low: [i64; 3], high: [i64; 3]) -> Option<Self> {
        let energies = [a, b].map(Energy::of);
        if (0..3).any(|axis| high[axis] < low[axis])
            || energies.iter().any(|energy| !energy.total().is_normal())
        {
            return None;
        }
        let padded = from_fn(|axis| {
            let (a, b) = (a.shape[axis] as i64, b.shape[axis] as i64);
            smooth_length((a - low[axis].min(0)).max(b + high[axis].max(0)) as usize)
        });
        let products = products([a, b], energies.each_ref().map(Energy::total), padded);
        let mut scores = Volume::zeros(from_fn(|axis| (high[axis] - low[axis] + 1) as usize));
        let mut values = scores.clone();
        for (index, at) in indices(values.shape).enumerate() {
            let shift: [i64; 3] = from_fn(|axis| low[axis] + at[axis] as i64);
            let [in_a, in_b, shape] = overlap(a.shape, b.shape, shift);
            let shares = [(&energies[0], in_a), (&energies[1], in_b)]
                .map(|(energy, start)| energy.within(start, shape) / energy.total());
            let [plane, row, column] =
                from_fn(|axis| shift[axis].rem_euclid(padded[axis] as i64) as usize);
            // Below this share of the energy, the transform's rounding would decide.
            let norm = (shares[0] * shares[1]).max(1e-8).sqrt() as f32;
            let correlation = (products[(plane * padded[1] + row) * padded[2] + column].re / norm)
                .clamp(-0.999, 0.999);
            values.values[index] = correlation;
            scores.values[index] =
                correlation.atanh() * (shape.iter().product::<usize>() as f32).sqrt();
        }
        Some(Self { values, scores })
    }
}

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
        let corner = |corner: usize| {
            let far = [corner >> 2, corner >> 1 & 1, corner & 1];
            let [z, y, x] = from_fn(|axis| start[axis] + far[axis] * shape[axis]);
            let sign = if far.iter().sum::<usize>() % 2 == 1 { 1.0 } else { -1.0 };
            sign * self.1[(z * self.0[1] + y) * self.0[2] + x]
        };
        (0..8).map(corner).sum()
    }

    fn total(&self) -> f64 {
        self.1[self.1.len() - 1]
    }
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
