//! The size of a spot, and the filter and the distances that follow from it.

use std::array::from_fn;
use std::f64::consts::PI;

use voxelmill_core::ImageInfo;

use crate::common::edge::Edge;
use crate::filter::gaussian::{blur_weights, derivative_weights};
use crate::filter::separable::Separable;

/// In pixels. A narrower spot cannot be told from a hot pixel.
pub const MIN_SIGMA: f64 = 0.5;
pub const MAX_SIGMA: f64 = 16.0;

/// These are in sigmas.
const TRUNCATE: f64 = 4.0;
const WINDOW: f64 = 2.7;
const REACH: f64 = 6.0;

#[derive(Clone, Copy)]
pub struct Size {
    /// In pixels along z, y and x. Zero switches an axis off.
    pub sigmas: [f64; 3],
}

impl Size {
    /// The axes along which a spot extends.
    pub fn axes(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let sigmas = self.sigmas;
        (0..3).filter(move |&axis| sigmas[axis] > 0.0)
    }

    /// The radius within which a peak is the highest.
    pub fn step(&self) -> [usize; 3] {
        self.sigmas.map(|sigma| usize::from(sigma > 0.0))
    }

    /// The radius of the box of pixels that a spot is fitted to.
    pub fn window(&self) -> [usize; 3] {
        from_fn(|axis| ((WINDOW * self.sigmas[axis]).round() as usize).max(2 * self.step()[axis]))
    }

    pub fn window_shape(&self) -> [usize; 3] {
        self.window().map(|radius| 2 * radius + 1)
    }

    /// How far away other peaks matter, and how far a saturated top is followed.
    pub fn reach(&self) -> [usize; 3] {
        self.sigmas.map(|sigma| (REACH * sigma).ceil() as usize)
    }

    /// A spot's intensity over its height.
    pub fn spread(&self) -> f64 {
        self.axes().map(|axis| (2.0 * PI).sqrt() * self.sigmas[axis]).product()
    }

    /// The length of `offset` in sigmas.
    pub fn distance(&self, offset: [f64; 3]) -> f64 {
        self.axes().map(|axis| (offset[axis] / self.sigmas[axis]).powi(2)).sum::<f64>().sqrt()
    }

    /// What turns the scale-normalised Laplacian into a spot's height.
    fn gain(&self) -> f64 {
        let half = self.axes().count() as f64 / 2.0;
        -half.exp2() / half
    }

    /// The standard deviation of the score, for white noise whose own is one.
    pub fn noise_gain(&self) -> f64 {
        let dimensions = self.axes().count() as f64;
        let volume: f64 = self.axes().map(|axis| 2.0 * PI.sqrt() * self.sigmas[axis]).product();
        self.gain().abs() * (dimensions * (dimensions + 2.0) / 4.0 / volume).sqrt()
    }

    /// The product of the second differences along each axis (Immerkær 1996). It keeps the level of
    /// white noise, and leaves next to nothing of a spot.
    pub fn high_pass(&self, input: &ImageInfo) -> Separable {
        let difference = [1.0, -2.0, 1.0].map(|weight| weight / 6.0_f32.sqrt());
        let weights = self.step().map(|step| if step > 0 { difference.into() } else { vec![1.0] });
        Separable::new("the filter for noise".into(), weights, input, Edge::Mirror, 0.0)
    }

    /// Filters whose sum is the score: the negated, scale-normalised Laplacian of Gaussian, scaled so
    /// that a spot of this size scores its height.
    pub fn filters(&self, input: &ImageInfo) -> Vec<Separable> {
        let gain = self.gain();
        let filter = |along: usize| {
            let weights = from_fn(|axis| {
                let sigma = self.sigmas[axis];
                if axis != along {
                    return blur_weights(sigma, TRUNCATE);
                }
                let weights = derivative_weights(sigma, TRUNCATE, 2, 1.0);
                weights.into_iter().map(|weight| weight * (gain * sigma * sigma) as f32).collect()
            });
            Separable::new("the filter for spots".into(), weights, input, Edge::Reflect, 0.0)
        };
        self.axes().map(filter).collect()
    }
}
