//! Fitting Gaussians, integrated over each pixel, on an even background.
//!
//! The noise's variance grows with the signal, as shot noise does. Least squares with those weights,
//! renewed at each step, give the estimate of maximum likelihood. Saturated pixels count only as
//! lower limits.

use std::array::from_fn;
use std::f64::consts::TAU;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::aligned::Aligned;
use super::size::Size;
use crate::common::{linear, with_simd};

const MAX_STEPS: usize = 30;
/// The fit ends with a step in which the spot and its width change by less than this many standard errors.
const TOLERANCE: f64 = 0.2;
/// Buffers are padded to a multiple of this many values, which are summed side by side.
const LANES: usize = 32;
/// How many sigmas a spot may lie from where its fit starts.
const MAX_SHIFT: f64 = 2.0;
/// The standard deviation, in pixels, with which a neighbour is tied to its peak. It may lie mostly
/// outside the window.
const NEIGHBOUR_PRIOR: f64 = 0.5;
/// The most that a spot's top is taken to be noisier than its background, in variance.
const MAX_VARIANCE_RATIO: f64 = 100.0;
/// A variance just above that of float32's rounding, in a window that is scaled to one.
const MIN_VARIANCE: f64 = 1e-10;
/// So many pixels at a window's highest value, with its centre among them, are saturated.
const MIN_SATURATED: u32 = 3;

pub struct Fit {
    /// From the window's centre.
    pub offset: [f64; 3],
    /// The standard errors of the position. NaN along an axis that is switched off.
    pub errors: [f64; 3],
    pub sigmas: [f64; 3],
    pub intensity: f64,
    pub background: f64,
    /// The intensity over its standard error, also if the background may slope.
    pub significance: f64,
}

#[derive(Clone, Copy)]
struct Emitter {
    start: [f64; 3],
    position: [f64; 3],
    intensity: f64,
}

/// A Gaussian along one axis of the window, and its derivatives by position and by width.
#[derive(Default)]
struct Profile([Vec<f32>; 3]);

/// The integral of the normal density from zero to `u`, where `bell` is exp(-u²/2). This is formula
/// 26.2.17 of Abramowitz and Stegun, whose error is below float32's rounding.
#[inline(always)]
fn area_from_centre(u: f64, bell: f64) -> f64 {
    const TERMS: [f64; 5] =
        [1.330_274_429, -1.821_255_978, 1.781_477_937, -0.356_563_782, 0.319_381_530];
    let t = (1.0 + 0.231_641_9 * u.abs()).recip();
    let tail = TERMS.iter().fold(0.0, |sum, term| (sum + term) * t) * bell / TAU.sqrt();
    (0.5 - tail).copysign(u)
}

impl Profile {
    fn set(&mut self, radius: usize, position: f64, sigma: f64) {
        self.0.iter_mut().for_each(Vec::clear);
        if sigma == 0.0 {
            self.0[0].push(1.0);
            return;
        }
        // From one edge of a pixel to the next, the bell changes by a ratio that itself changes by a constant one.
        let step = sigma.recip();
        let mut u = -(radius as f64 + 0.5 + position) * step;
        let mut bell = libm::exp(-0.5 * u * u);
        let mut ratio = libm::exp(-(u + 0.5 * step) * step);
        let change = libm::exp(-step * step);
        let mut next_edge = || {
            let slope = -bell * step / TAU.sqrt();
            let at_edge = [area_from_centre(u, bell), slope, u * slope];
            u += step;
            bell *= ratio;
            ratio *= change;
            at_edge
        };
        let mut before = next_edge();
        for after in std::iter::repeat_with(next_edge).take(2 * radius + 1) {
            for (nth, values) in self.0.iter_mut().enumerate() {
                // Tails that are far below the rounding would only give slow, subnormal products.
                let value = after[nth] - before[nth];
                values.push(if value.abs() < 1e-6 { 0.0 } else { value as f32 });
            }
            before = after;
        }
    }

    /// Sets it to a constant, and its first derivative to a ramp.
    fn set_ramp(&mut self, radius: usize) {
        self.0[0].fill(1.0);
        for (nth, value) in self.0[1].iter_mut().enumerate() {
            *value = nth as f32 - radius as f32;
        }
    }
}

/// The buffers of one thread's fits. Values are scaled to lie from zero to one.
///
/// The unknowns are the background, each emitter's intensity and position, perhaps the widths, and for
/// the significance alone the background's slopes.
#[derive(Default)]
pub struct Fitter {
    sigmas: [f64; 3],
    /// The variance that one unit of signal adds.
    gain: f64,
    data: Aligned,
    /// One for a pixel that counts, and zero for one that is missing.
    is_present: Aligned,
    signal: Aligned,
    residuals: Aligned,
    weights: Aligned,
    weighted: Aligned,
    /// The model's derivative by each unknown in turn, for the whole window.
    derivatives: Aligned,
    plane: Vec<f32>,
    profiles: [Profile; 3],
    /// The inverse of the normal matrix.
    covariance: Vec<f64>,
    /// The highest value of the last window less its lowest.
    range: f64,
}

impl Fitter {
    pub fn new(size: Size, gain: f64) -> Self {
        Self { sigmas: size.sigmas, gain, ..Self::default() }
    }

    /// Fits the spot at the centre of `window` together with its `neighbours`, and also their common
    /// width if it `is_free`. None if there is no bright spot there.
    pub fn fit(&mut self, window: &[f32], neighbours: &[[f64; 3]], is_free: bool) -> Option<Fit> {
        with_simd!(simd => self.solve(simd, window, neighbours, is_free))
    }

    /// Takes the pixels in. Gives the lowest, and whether the top is saturated.
    #[inline(always)]
    fn load(&mut self, simd: impl Simd, window: &[f32]) -> Option<(f32, bool)> {
        let length = window.len().next_multiple_of(LANES);
        self.data.clear();
        self.data.resize(length, f32::NAN);
        self.data[..window.len()].copy_from_slice(window);
        let [low, high] = finite_range(simd, &self.data);
        let range = Some(high - low).filter(|range| range.is_normal() && *range > 0.0)?;
        self.range = range.into();
        let Self { data, is_present, signal, residuals, weights, weighted, .. } = self;
        for buffer in [&mut *is_present, signal, residuals, weights, weighted] {
            buffer.resize(length, 0.0);
        }
        let mut at_top = 0_u32;
        for (value, is_present) in data.iter_mut().zip(is_present.iter_mut()) {
            let is_finite = value.is_finite();
            at_top += u32::from(is_finite && *value >= high);
            *is_present = f32::from(is_finite);
            *value = if is_finite { (*value - low) / range } else { 0.0 };
        }
        let is_saturated = window[window.len() / 2] >= high && at_top >= MIN_SATURATED;
        Some((low, is_saturated))
    }

    /// Adds `factor` times the product of the profiles to the derivative by the unknown `nth`. `kinds`
    /// chooses among each profile and its derivatives.
    #[inline(always)]
    fn add_product(&mut self, nth: usize, kinds: [usize; 3], factor: f64) {
        let [along_z, along_y, along_x] = from_fn(|axis| &self.profiles[axis].0[kinds[axis]]);
        self.plane.resize(along_y.len() * along_x.len(), 0.0);
        for (row, &y) in self.plane.chunks_exact_mut(along_x.len()).zip(along_y) {
            for (to, &x) in row.iter_mut().zip(along_x) {
                *to = factor as f32 * y * x;
            }
        }
        let column = &mut self.derivatives[nth * self.data.len()..][..self.data.len()];
        for (to, &z) in column.chunks_exact_mut(self.plane.len()).zip(along_z) {
            for (to, &value) in to.iter_mut().zip(&self.plane) {
                *to += z * value;
            }
        }
    }

    /// Sets the signal and the derivatives.
    #[inline(always)]
    fn evaluate(&mut self, emitters: &[Emitter], sigmas: [f64; 3], unknowns: usize) {
        let size = Size { sigmas: self.sigmas };
        let length = self.data.len();
        let dimensions = size.axes().count();
        let first_width = 1 + emitters.len() * (1 + dimensions);
        self.derivatives.clear();
        self.derivatives.resize(unknowns * length, 0.0);
        self.derivatives[..length].fill(1.0);
        self.signal.fill(0.0);
        for (nth, emitter) in emitters.iter().enumerate() {
            for (axis, radius) in size.window().into_iter().enumerate() {
                self.profiles[axis].set(radius, emitter.position[axis], sigmas[axis]);
            }
            let first = 1 + nth * (1 + dimensions);
            self.add_product(first, [0; 3], 1.0);
            for (signal, unit) in self.signal.iter_mut().zip(&self.derivatives[first * length..]) {
                *signal += emitter.intensity as f32 * unit;
            }
            for (place, axis) in size.axes().enumerate() {
                let kinds = |kind| from_fn(|each| if each == axis { kind } else { 0 });
                self.add_product(first + 1 + place, kinds(1), emitter.intensity);
                if first_width < unknowns {
                    self.add_product(first_width + place, kinds(2), emitter.intensity);
                }
            }
        }
    }

    /// Sets the residuals and the weights, and gives the background's variance. `excess` is the share
    /// of that variance that a unit of signal adds.
    #[inline(always)]
    fn weigh(
        &mut self,
        simd: impl Simd,
        background: f64,
        excess: f64,
        is_saturated: bool,
        unknowns: usize,
    ) -> f64 {
        let ceiling = if is_saturated { 1.0 } else { f32::INFINITY };
        let pixels = self.data.iter().zip(self.is_present.iter()).zip(self.signal.iter());
        let results =
            self.residuals.iter_mut().zip(self.weights.iter_mut()).zip(self.weighted.iter_mut());
        for (((&data, &is_present), &signal), ((residual, weight), weighted)) in pixels.zip(results)
        {
            *residual = data - background as f32 - signal;
            let is_above = data >= ceiling && *residual < 0.0;
            *weight = if is_above { 0.0 } else { is_present / (1.0 + excess as f32 * signal) };
            *weighted = *weight * *residual;
        }
        let count = self.weights.iter().filter(|&&weight| weight > 0.0).count();
        let freedom = count.saturating_sub(unknowns).max(1);
        (dot(simd, &self.weighted, &self.residuals) / freedom as f64).max(MIN_VARIANCE)
    }

    /// Gives the step of each unknown by Gauss and Newton's method, and sets `covariance`.
    #[inline(always)]
    fn steps(&mut self, simd: impl Simd, emitters: &[Emitter], variance: f64) -> Option<Vec<f64>> {
        let length = self.data.len();
        let unknowns = self.derivatives.len() / length;
        let mut gradient = vec![0.0; unknowns];
        self.covariance.resize(unknowns * unknowns, 0.0);
        for (row, own) in self.derivatives.chunks_exact(length).enumerate() {
            for ((to, derivative), weight) in
                self.weighted.iter_mut().zip(own).zip(self.weights.iter())
            {
                *to = derivative * weight;
            }
            gradient[row] = dot(simd, &self.weighted, &self.residuals);
            for (column, other) in self.derivatives.chunks_exact(length).enumerate().take(row + 1) {
                let sum = dot(simd, &self.weighted, other);
                self.covariance[row * unknowns + column] = sum;
                self.covariance[column * unknowns + row] = sum;
            }
        }
        let size = Size { sigmas: self.sigmas };
        for (nth, emitter) in emitters.iter().enumerate().skip(1) {
            let first = 1 + nth * (1 + size.axes().count());
            // This damps the steps of a neighbour's intensity.
            self.covariance[first * (unknowns + 1)] += variance / size.spread().powi(2);
            for (row, axis) in (first + 1..).zip(size.axes()) {
                let pull = variance / NEIGHBOUR_PRIOR.powi(2);
                self.covariance[row * (unknowns + 1)] += pull;
                gradient[row] += pull * (emitter.start[axis] - emitter.position[axis]);
            }
        }
        invert(&mut self.covariance, unknowns)?;
        Some(
            self.covariance.chunks_exact(unknowns).map(|row| linear::dot(row, &gradient)).collect(),
        )
    }

    /// The standard error of an unknown, for a background of this variance.
    fn error(&self, nth: usize, variance: f64) -> f64 {
        (variance * self.covariance[nth * (self.derivatives.len() / self.data.len() + 1)]).sqrt()
    }

    #[inline(always)]
    fn solve(
        &mut self,
        simd: impl Simd,
        window: &[f32],
        neighbours: &[[f64; 3]],
        is_free: bool,
    ) -> Option<Fit> {
        let (low, is_saturated) = self.load(simd, window)?;
        let size = Size { sigmas: self.sigmas };
        let stride = 1 + size.axes().count();
        let mean =
            dot(simd, &self.data, &self.is_present) / dot(simd, &self.is_present, &self.is_present);
        let intensity = (f64::from(self.data[window.len() / 2]) - mean).max(0.1) * size.spread();
        let starts = [[0.0; 3]].iter().chain(neighbours);
        let mut emitters: Vec<_> =
            starts.map(|&start| Emitter { start, position: start, intensity }).collect();
        let mut background = mean - intensity / window.len() as f64;
        let mut sigmas = size.sigmas;
        let first_width = 1 + emitters.len() * stride;
        let unknowns = first_width + if is_free { stride - 1 } else { 0 };
        let gain = self.gain / self.range;
        let mut excess = 0.0;
        let mut variance = 0.0;
        let mut steps = Vec::new();
        let mut fitted = emitters.clone();
        for round in 0..MAX_STEPS {
            self.evaluate(&emitters, sigmas, unknowns);
            let measured = self.weigh(simd, background, excess, is_saturated, unknowns);
            // A darker background is taken to have this variance, so that the spot keeps its own.
            let lowest = gain * emitters[0].intensity / size.spread() / MAX_VARIANCE_RATIO;
            variance = measured.max(lowest);
            steps = self.steps(simd, &emitters, variance)?;
            fitted.clone_from(&emitters);
            background += steps[0];
            for (emitter, steps) in emitters.iter_mut().zip(steps[1..].chunks(stride)) {
                emitter.step(steps, &size);
            }
            let mut is_settled =
                (1..=stride).all(|nth| steps[nth].abs() < TOLERANCE * self.error(nth, variance));
            for (nth, axis) in (first_width..unknowns).zip(size.axes()) {
                let step = steps[nth].clamp(-0.2 * sigmas[axis], 0.2 * sigmas[axis]);
                let widened =
                    (sigmas[axis] + step).clamp(size.sigmas[axis] / 2.0, 2.0 * size.sigmas[axis]);
                is_settled &=
                    (widened - sigmas[axis]).abs() < TOLERANCE * self.error(nth, variance);
                sigmas[axis] = widened;
            }
            // The first rounds take misfit for noise, so the weights must have caught up too.
            if is_settled && round > 1 && excess * variance >= 0.9 * gain {
                break;
            }
            excess = gain / variance;
        }

        let Emitter { position, intensity, .. } = emitters[0];
        if !size.axes().all(|axis| position[axis].abs() < max_shift(&size, axis)) {
            return None;
        }
        let mut errors = [f64::NAN; 3];
        for (nth, axis) in (2..).zip(size.axes()) {
            errors[axis] = self.error(nth, variance);
        }
        let on_level = self.significance(simd, fitted[0].intensity + steps[1], variance);
        self.add_slopes(&size);
        let steps = self.steps(simd, &fitted, variance)?;
        let on_slope = self.significance(simd, fitted[0].intensity + steps[1], variance);
        intensity.is_finite().then(|| Fit {
            offset: position,
            errors,
            sigmas,
            intensity: intensity * self.range,
            background: f64::from(low) + background * self.range,
            significance: on_level.min(on_slope).max(0.0),
        })
    }

    /// Adds the background's slopes to the unknowns. They would cost precision in the fit, but
    /// without them the flank of a Gaussian can pass for a steep background.
    #[inline(always)]
    fn add_slopes(&mut self, size: &Size) {
        for (profile, radius) in self.profiles.iter_mut().zip(size.window()) {
            profile.set_ramp(radius);
        }
        for axis in size.axes() {
            let nth = self.derivatives.len() / self.data.len();
            self.derivatives.resize((nth + 1) * self.data.len(), 0.0);
            self.add_product(nth, from_fn(|each| usize::from(each == axis)), 1.0);
        }
    }

    #[inline(always)]
    fn significance(&mut self, simd: impl Simd, intensity: f64, variance: f64) -> f64 {
        intensity / self.error(1, variance).max(self.observed_variance(simd, 1).sqrt())
    }

    /// The variance of an unknown by the residuals of the pixels that decide it, which is White's
    /// (1980) estimate. It is large for a hot pixel, or for a few stray photons.
    #[inline(always)]
    fn observed_variance(&mut self, simd: impl Simd, nth: usize) -> f64 {
        let unknowns = self.derivatives.len() / self.data.len();
        self.weighted.fill(0.0);
        let columns = self.derivatives.chunks_exact(self.data.len());
        for (column, &share) in columns.zip(&self.covariance[nth * unknowns..]) {
            for (influence, derivative) in self.weighted.iter_mut().zip(column) {
                *influence += share as f32 * derivative;
            }
        }
        for ((influence, weight), residual) in
            self.weighted.iter_mut().zip(self.weights.iter()).zip(self.residuals.iter())
        {
            *influence *= weight * residual;
        }
        dot(simd, &self.weighted, &self.weighted)
    }

    /// The variance that a unit of signal adds, by the last fit: the slope of its squared residuals
    /// over its signal.
    pub fn measured_gain(&self) -> f64 {
        let length = self.data.len();
        let unknowns = self.derivatives.len() / length;
        let mut line = linear::Normal::ridge([0.0; 2]);
        for pixel in (0..length).filter(|&pixel| self.weights[pixel] > 0.0) {
            let own: Vec<_> =
                self.derivatives[pixel..].iter().step_by(length).map(|&d| f64::from(d)).collect();
            let rows = self.covariance.chunks_exact(unknowns).zip(&own);
            let spread: f64 =
                rows.map(|(row, derivative)| derivative * linear::dot(row, &own)).sum();
            // The fit has taken up this share of the pixel's noise.
            let leverage = (spread * f64::from(self.weights[pixel])).min(0.9);
            let square = f64::from(self.residuals[pixel]).powi(2) / (1.0 - leverage);
            line.add(
                &[1.0, self.signal[pixel].into()],
                square,
                f64::from(self.weights[pixel]).powi(2),
            );
        }
        line.solve().map_or(0.0, |[_, slope]| slope * self.range)
    }
}

/// For padded buffers. Every SIMD level adds in the same order.
#[inline(always)]
fn dot(simd: impl Simd, one: &[f32], other: &[f32]) -> f64 {
    let mut sums = [f32x16::splat(simd, 0.0); LANES / 16];
    for (one, other) in one.as_chunks::<LANES>().0.iter().zip(other.as_chunks::<LANES>().0) {
        for (sum, at) in sums.iter_mut().zip([0, 16]) {
            *sum += f32x16::from_slice(simd, &one[at..at + 16])
                * f32x16::from_slice(simd, &other[at..at + 16]);
        }
    }
    (sums[0] + sums[1]).reduce_sum().into()
}

/// The lowest and the highest finite value of a padded buffer.
#[inline(always)]
fn finite_range(simd: impl Simd, values: &[f32]) -> [f32; 2] {
    let mut low = f32x16::splat(simd, f32::MAX);
    let mut high = f32x16::splat(simd, f32::MIN);
    for chunk in values.as_chunks::<16>().0 {
        let own = f32x16::from_slice(simd, chunk);
        low = own.is_finite().select(own.min(low), low);
        high = own.is_finite().select(own.max(high), high);
    }
    [low.reduce_min(), high.reduce_max()]
}

fn max_shift(size: &Size, axis: usize) -> f64 {
    MAX_SHIFT * size.sigmas[axis]
}

impl Emitter {
    /// Takes the steps of its intensity and position, as far as the linear model can be trusted.
    fn step(&mut self, steps: &[f64], size: &Size) {
        self.intensity = (self.intensity + steps[0]).max(self.intensity / 4.0);
        for (step, axis) in steps[1..].iter().zip(size.axes()) {
            let limit = max_shift(size, axis);
            let moved = self.position[axis] + step.clamp(-limit / 4.0, limit / 4.0);
            self.position[axis] = moved.clamp(self.start[axis] - limit, self.start[axis] + limit);
        }
    }
}

/// Inverts a symmetric matrix in place, by Gauss–Jordan elimination. None unless it is positive definite.
fn invert(matrix: &mut [f64], size: usize) -> Option<()> {
    for pivot in 0..size {
        let (before, rest) = matrix.split_at_mut(pivot * size);
        let (own, after) = rest.split_at_mut(size);
        let factor = Some(own[pivot]).filter(|value| value.is_normal() && *value > 0.0)?.recip();
        own[pivot] = 1.0;
        for cell in &mut *own {
            *cell *= factor;
        }
        for row in before.chunks_exact_mut(size).chain(after.chunks_exact_mut(size)) {
            let share = std::mem::take(&mut row[pivot]);
            row.iter_mut().zip(&*own).for_each(|(cell, own)| *cell -= share * own);
        }
    }
    Some(())
}
