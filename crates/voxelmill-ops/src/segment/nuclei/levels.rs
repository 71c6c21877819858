//! The levels of a window's scale space: differences of Gaussians, each on the coarsest grid that holds it.

use std::array::from_fn;
use std::f64::consts::{PI, TAU};

use crate::common::linear::{quantile, spread};
use crate::common::volume::Volume;

/// The ratio of the two sigmas.
pub const RATIO: f64 = 1.6;
/// In noise, the two tails of the response differ by less than this factor.
const MAX_NOISE_SKEW: f64 = 1.25;
pub const NOISE_SAMPLES: usize = 1 << 14;

/// The share of white noise that a Gaussian blur leaves. `sigmas` are in voxels.
pub fn noise_gain(sigmas: [f64; 3]) -> f64 {
    let width = |sigma: f64| (2.0 * PI.sqrt() * sigma).max(1.0);
    sigmas.map(width).iter().product::<f64>().sqrt().recip()
}

/// A window on a grid that is as coarse as a blur allows.
pub struct Means {
    volume: Volume,
    /// The window's voxels in one of these.
    bins: [usize; 3],
    /// The size of one, in pixels of the finest axis.
    pub voxel: [f64; 3],
}

impl Means {
    /// The values are less `fill`, and zero where they are not finite.
    pub fn of(window: &Volume, steps: [f64; 3], fill: f32, sigma: f64) -> Self {
        let bins: [_; 3] = from_fn(|axis| {
            let most = (sigma / steps[axis] / 1.4) as usize;
            (1 << most.max(1).ilog2()).min(window.shape[axis])
        });
        let shape = from_fn(|axis| window.shape[axis] / bins[axis]);
        let volume = Volume::of_cells([0; 3], shape, bins, |start, sums| {
            for (sum, value) in sums.iter_mut().zip(&window.values[window.index(start)..]) {
                *sum += if value.is_finite() { value - fill } else { 0.0 };
            }
        });
        Self { volume, bins, voxel: from_fn(|axis| bins[axis] as f64 * steps[axis]) }
    }

    pub fn blurred(&self, sigma: f64) -> Volume {
        let axes = (0..3).filter(|&axis| self.volume.shape[axis] > 1);
        axes.fold(self.volume.clone(), |volume, axis| {
            volume.blurred(sigma / self.voxel[axis], [0.0; 3], from_fn(|other| other == axis))
        })
    }
}

/// A difference of Gaussians.
pub struct Level {
    pub nth: usize,
    pub sigma: f64,
    /// The size of its voxels, which are means of the window's.
    pub voxel: [f64; 3],
    /// The narrower of the two blurs.
    smooth: Volume,
    pub response: Volume,
    /// The robust standard deviation of the response.
    pub spread: f64,
    /// Whether one tail of the response is longer than noise allows, or they are too few to tell.
    pub is_skewed: bool,
    /// The response to white noise of one.
    pub gain: f64,
}

impl Level {
    pub fn of(window: &Volume, steps: [f64; 3], fill: f32, nth: usize) -> Self {
        let sigma = 2_f64.sqrt().powi(nth as i32);
        let means = Means::of(window, steps, fill, sigma);
        let Means { bins, voxel, .. } = means;
        let shape = means.volume.shape;
        let smooth = means.blurred(sigma);
        let mut response = means.blurred(RATIO * sigma);
        response.values.iter_mut().zip(&smooth.values).for_each(|(wide, own)| *wide = own - *wide);

        let places =
            (0..response.values.len()).step_by((response.values.len() / NOISE_SAMPLES) | 1);
        let has_data = |&index: &usize| {
            let place =
                [index / shape[2] / shape[1], index / shape[2] % shape[1], index % shape[2]];
            window.values[window.index(from_fn(|axis| place[axis] * bins[axis]))].is_finite()
        };
        let responses: Vec<_> =
            places.filter(has_data).map(|index| f64::from(response.values[index])).collect();
        let [low, middle, high] =
            [0.05, 0.5, 0.95].map(|share| quantile(responses.iter().copied(), share));
        let skew = ((high - middle) / (middle - low)).ln().abs();
        let is_skewed = responses.len() <= 1000 || skew > MAX_NOISE_SKEW.ln();
        let spread = spread(responses);
        let sigmas = from_fn(|axis| (sigma / steps[axis]).min(window.shape[axis] as f64 / 3.6));
        // The wider blur takes away part of the noise that the narrower one leaves.
        let gain = noise_gain(sigmas) * if window.shape[0] > 1 { 0.7 } else { 0.55 };
        Self { nth, sigma, voxel, smooth, response, spread, is_skewed, gain }
    }

    pub fn response_at(&self, place: [usize; 3]) -> f64 {
        self.response.values[self.response.index(place)].into()
    }

    /// The blurred image at a point, less the fill.
    pub fn brightness(&self, point: [f64; 3]) -> f64 {
        self.smooth.values[self.smooth.index(self.place(point))].into()
    }

    /// In pixels of the finest axis.
    pub fn length(&self, axis: usize) -> f64 {
        self.response.shape[axis] as f64 * self.voxel[axis]
    }

    /// The index of the voxel that holds a point, or of the nearest one.
    pub fn place(&self, point: [f64; 3]) -> [usize; 3] {
        from_fn(|axis| {
            ((point[axis] / self.voxel[axis]) as usize).min(self.response.shape[axis] - 1)
        })
    }
}

/// Directions all round the plane, as steps of one along z, y and x.
pub fn directions<const N: usize>() -> [[f64; 3]; N] {
    from_fn(|nth| {
        let (sine, cosine) = (nth as f64 * TAU / N as f64).sin_cos();
        [0.0, sine, cosine]
    })
}

pub fn along(start: [f64; 3], towards: [f64; 3], distance: f64) -> [f64; 3] {
    from_fn(|axis| start[axis] + towards[axis] * distance)
}
