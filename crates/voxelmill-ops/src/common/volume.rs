//! A small volume of floats, and the filters that prepare it for correlation. NaN is no data.

use std::array::from_fn;

use super::linear::spread;
use crate::common::with_simd;

/// The sigmas of the band-pass, in voxels.
pub const FINE: f64 = 1.0;
const COARSE: f64 = 4.0;

#[derive(Clone)]
pub struct Volume {
    pub shape: [usize; 3],
    pub values: Vec<f32>,
}

impl Volume {
    pub fn zeros(shape: [usize; 3]) -> Self {
        Self { shape, values: vec![0.0; shape.iter().product()] }
    }

    pub fn index(&self, [z, y, x]: [usize; 3]) -> usize {
        (z * self.shape[1] + y) * self.shape[2] + x
    }

    pub fn row(&self, at: [usize; 3], length: usize) -> &[f32] {
        &self.values[self.index(at)..][..length]
    }

    /// The means of cells of `bins` voxels, `shape` of them from `start` on. `add_row` adds the voxels from
    /// a place on to a row of sums.
    pub fn of_cells(
        start: [usize; 3],
        shape: [usize; 3],
        bins: [usize; 3],
        add_row: impl Fn([usize; 3], &mut [f32]),
    ) -> Self {
        let mut result = Self::zeros(shape);
        let mut sums = vec![0.0; shape[2] * bins[2]];
        let scale = 1.0 / bins.iter().product::<usize>() as f32;
        for (row, to) in result.values.chunks_mut(shape[2].max(1)).enumerate() {
            let (z, y) = (start[0] + row / shape[1] * bins[0], start[1] + row % shape[1] * bins[1]);
            sums.fill(0.0);
            for inner in 0..bins[0] * bins[1] {
                add_row([z + inner / bins[1], y + inner % bins[1], start[2]], &mut sums);
            }
            to.iter_mut()
                .zip(sums.chunks(bins[2]))
                .for_each(|(to, cell)| *to = cell.iter().sum::<f32>() * scale);
        }
        result
    }

    /// As [`Self::of_cells`], from its own voxels.
    pub fn binned(&self, start: [usize; 3], shape: [usize; 3], bins: [usize; 3]) -> Self {
        Self::of_cells(start, shape, bins, |at, sums| {
            let row = self.row(at, sums.len());
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        })
    }

    /// The square root evens out shot noise.
    pub fn take_roots(&mut self) {
        let finite = self.values.iter().filter(|value| value.is_finite());
        let lowest = finite.fold(0.0_f32, |lowest, &value| lowest.min(value));
        for value in &mut self.values {
            *value = if value.is_finite() { (*value - lowest).sqrt() } else { f32::NAN };
        }
    }

    pub fn replace_hot_pixels(&mut self) {
        let [_, height, width] = self.shape;
        if height.min(width) < 5 {
            return;
        }
        let pairs = self.values.windows(2).step_by((self.values.len() / 4096) | 1);
        let noise =
            spread(pairs.map(|pair| f64::from(pair[1] - pair[0])).filter(|step| step.is_finite()))
                as f32;
        let mut before = vec![0.0; height * width];
        for plane in self.values.chunks_mut(height * width) {
            before.copy_from_slice(plane);
            let mirrored = |at: usize, by: isize, length: usize| {
                at.checked_add_signed(by)
                    .filter(|&at| at < length)
                    .unwrap_or(at.wrapping_add_signed(-by))
            };
            for (y, row) in plane.chunks_mut(width).enumerate() {
                let line = |by| &before[mirrored(y, by, height) * width..][..width];
                let (above, own, below) = (line(-1), line(0), line(1));
                for (x, value) in row
                    .iter_mut()
                    .enumerate()
                    .filter(|(x, value)| **value > above[*x] + 4.0 * noise)
                {
                    let beside = |by| own[mirrored(x, by, width)];
                    let near = [above[x], below[x], beside(-1), beside(1)];
                    let highest = near.into_iter().fold(f32::MIN, f32::max);
                    let far = [line(-2)[x], line(2)[x], beside(-2), beside(2)]
                        .into_iter()
                        .fold(f32::MAX, f32::min);
                    // Light falls off over several pixels, so a spot's flanks are steeper than its top.
                    if *value - highest > 4.0 * noise + (highest - far).max(0.0) {
                        *value = near.iter().sum::<f32>() / 4.0;
                    }
                }
            }
        }
    }

    /// Less its background along the `active` axes, and zero where there is no data.
    pub fn high_passed(mut self, active: [bool; 3]) -> Self {
        let blur = |volume: Self| volume.blurred(COARSE, [0.0; 3], active);
        let has_gaps = self.values.iter().any(|value| value.is_nan());
        let map = |change: fn(f32) -> f32| Self {
            shape: self.shape,
            values: self.values.iter().map(|&value| change(value)).collect(),
        };
        let mut low = blur(map(|value| if value.is_nan() { 0.0 } else { value }));
        if has_gaps {
            let shares = blur(map(|value| f32::from(!value.is_nan())));
            low.values.iter_mut().zip(shares.values).for_each(|(low, share)| *low /= share);
        }
        for (value, low) in self.values.iter_mut().zip(low.values) {
            // What is left of an even image is rounding, which would correlate.
            *value = if (*value - low).abs() > 1e-5 * low { *value - low } else { 0.0 };
        }
        self
    }

    /// A Gaussian blur that is sampled `offset` further on, and so also interpolates.
    pub fn blurred(mut self, sigma: f64, offset: [f64; 3], active: [bool; 3]) -> Self {
        let mut other = Self::zeros(self.shape);
        for axis in (0..3).filter(|&axis| active[axis]) {
            let reach = (2.5 * sigma + 1.5 + offset[axis].abs()).ceil() as usize;
            let taps = (0..=2 * reach).map(|tap| {
                (-0.5 * ((tap as f64 - reach as f64 - offset[axis]) / sigma).powi(2)).exp()
            });
            let total: f64 = taps.clone().sum();
            let taps: Vec<_> = taps.map(|tap| (tap / total) as f32).collect();
            with_simd!(_ => self.convolve(axis, &taps, &mut other.values));
            std::mem::swap(&mut self, &mut other);
        }
        self
    }

    #[inline(always)]
    fn convolve(&self, axis: usize, taps: &[f32], into: &mut [f32]) {
        let ([_, height, width], reach) = (self.shape, taps.len() / 2);
        let mut padded = vec![0.0; width + 2 * reach];
        for (row, to) in into.chunks_mut(width).enumerate() {
            let at = [row / height, row % height, 0];
            if axis == 2 {
                let own = self.row(at, width);
                padded[..reach].fill(own[0]);
                padded[reach..][..width].copy_from_slice(own);
                padded[reach + width..].fill(own[width - 1]);
            }
            to.fill(0.0);
            for (tap, &weight) in taps.iter().enumerate() {
                let from = if axis == 2 {
                    &padded[tap..][..width]
                } else {
                    let moved = (at[axis] + tap).saturating_sub(reach).min(self.shape[axis] - 1);
                    self.row(from_fn(|own| if own == axis { moved } else { at[own] }), width)
                };
                for (to, from) in to.iter_mut().zip(from) {
                    *to += weight * from;
                }
            }
        }
    }
}

/// How many voxels of band-passed noise go together.
pub fn correlation_area(active: [bool; 3]) -> f64 {
    (4.0 * std::f64::consts::PI * FINE * FINE)
        .powf(active.iter().filter(|&&is| is).count() as f64 / 2.0)
}

/// Every index of a box, in C order.
pub fn indices([depth, height, width]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [z, y, x])))
}

/// The voxels that two boxes share if the second lies at `shift` in the first: their start in each,
/// and their lengths.
pub fn overlap(first: [usize; 3], second: [usize; 3], shift: [i64; 3]) -> [[usize; 3]; 3] {
    let start = |sign: i64| from_fn(|axis| (sign * shift[axis]).max(0) as usize);
    let (a, b): ([usize; 3], [usize; 3]) = (start(1), start(-1));
    [
        a,
        b,
        from_fn(|axis| {
            first[axis].saturating_sub(a[axis]).min(second[axis].saturating_sub(b[axis]))
        }),
    ]
}

#[inline(always)]
pub fn dot(one: &[f32], other: &[f32]) -> f64 {
    let ((ones, one), (others, other)) = (one.as_chunks::<8>(), other.as_chunks::<8>());
    let mut sums = [0.0_f32; 8];
    for (one, other) in ones.iter().zip(others) {
        sums = from_fn(|lane| sums[lane] + one[lane] * other[lane]);
    }
    sums.into_iter().chain(one.iter().zip(other).map(|(a, b)| a * b)).map(f64::from).sum()
}
