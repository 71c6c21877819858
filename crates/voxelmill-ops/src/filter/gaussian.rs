//! The Gaussian blur, with the kernel of SciPy's `gaussian_filter`, and its derivatives.

use voxelmill_core::{DType, Result};
use voxelmill_engine::{Correction, Image};

use super::separable::Separable;
use crate::common::edge::Edge;
use crate::declare::{Blame, Call, Operation, operation};
use crate::fill::{Fill, within_data};
use crate::params::sizes::describe;
use crate::params::{Scalar, Sizes, Unit};
use crate::pointwise::calculate;

/// Blur with a Gaussian.
///
/// # Input
/// Timepoints and channels are blurred separately.
///
/// # Returns
/// float32, equal to SciPy's ``gaussian_filter`` within 1e-5 of the largest input value.
///
/// # Examples
/// ```python
/// >>> spike = np.array([0, 0, 100, 0, 0], dtype=np.uint8)
/// >>> vm.gaussian(spike, 1).round().tolist()
/// [5.0, 24.0, 40.0, 24.0, 5.0]
/// ```
#[operation(shift_invariant, keeps_range, menus = &["filters"], title = "Gaussian blur")]
pub struct Gaussian {
    /// The standard deviation. Zero switches an axis off.
    #[param(start = 2)]
    pub sigma: Sizes,
    /// What lies beyond the image's edge, with SciPy's meanings.
    #[param(default = Edge::Nearest, label = "Edges", advanced)]
    pub mode: Edge,
    /// The value beyond the edge in constant mode. Other modes refuse one.
    #[param(default = 0, label = "Value outside", advanced)]
    pub cval: Scalar,
    /// The kernel ends at this many sigmas.
    #[param(default = 4.0, above = 0, advanced)]
    pub truncate: f64,
    /// The unit of the sizes. µm need an image with a spacing.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for Gaussian {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let sigmas = self.sigma.in_pixels(self.unit, image.info(), call.blame("sigma"))?;
        GaussianKernel::new(sigmas, self.truncate, call.blame("sigma"))?
            .with_edge(self.mode, self.cval, call)?
            .blur(image)
    }
}

/// One thread sums a whole kernel, and must finish well before the GPU's watchdog timeout.
const MAX_RADIUS: f64 = 100_000.0;
/// A Gaussian's derivatives are below float32's precision beyond this many sigmas.
const FULL_RADIUS_SIGMAS: f64 = 7.0;
const EXACT_DERIVATIVES: Correction = Correction {
    key: "exact derivatives",
    reason: "Gaussian derivatives, which were not zero on an even image",
};

/// A Gaussian's weights and edge rule, for blurs and derivatives.
#[derive(Clone, Copy)]
pub struct GaussianKernel {
    /// In pixels along z, y and x.
    pub sigmas: [f64; 3],
    operation: &'static str,
    truncate: f64,
    edge: Edge,
    outside: f32,
}

impl GaussianKernel {
    /// The edge is repeated.
    pub fn new(sigmas: [f64; 3], truncate: f64, blame: Blame<'_>) -> Result<Self> {
        if sigmas.iter().any(|sigma| sigma * truncate > MAX_RADIUS) {
            let widest = MAX_RADIUS / truncate;
            return Err(blame.refuse(&format!("at most {widest} pixels with truncate={truncate}")));
        }
        let operation = blame.call.operation();
        Ok(Self { sigmas, operation, truncate, edge: Edge::Nearest, outside: 0.0 })
    }

    pub fn with_edge(self, edge: Edge, cval: Scalar, call: &Call<'_>) -> Result<Self> {
        Ok(Self { edge, outside: edge.constant(cval, call)? as f32, ..self })
    }

    /// The places in z, y, x whose sigma is not zero. A derivative needs at least one.
    pub fn derivative_axes(&self, call: &Call<'_>) -> Result<Vec<usize>> {
        let axes: Vec<_> = (0..3).filter(|&axis| self.sigmas[axis] > 0.0).collect();
        if axes.is_empty() {
            return Err(call.refuse("sigma", "above zero along at least one axis"));
        }
        Ok(axes)
    }

    pub fn blur(&self, image: &Image) -> Result<Image> {
        within_data(image, Fill::Kept, |image| self.derivative(image, [0; 3], None))
    }

    /// `orders` are at most two. The derivatives are per pixel, or per µm given a pixel's `sizes`.
    pub fn derivative(
        &self,
        image: &Image,
        orders: [i32; 3],
        sizes: Option<[f64; 3]>,
    ) -> Result<Image> {
        let info = image.info();
        let name = format!("{} with sigma {}", self.operation, describe(self.sigmas, info));
        let weights = [0, 1, 2].map(|axis| match orders[axis] {
            0 => blur_weights(self.sigmas[axis], self.truncate),
            order => {
                let size = sizes.map_or(1.0, |sizes| sizes[axis]);
                derivative_weights(self.sigmas[axis], self.truncate, order, size)
            }
        });
        let info = info.with_dtype(DType::F32);
        if orders == [0; 3] {
            let filter = Separable::new(name, weights, image.info(), self.edge, self.outside);
            return Image::tiled(filter, std::slice::from_ref(image), info);
        }
        let image = less_constant(image, self.outside.into())?;
        let filter = Separable::new(name, weights, image.info(), self.edge, 0.0);
        Ok(Image::tiled(filter, &[image], info)?.corrected(EXACT_DERIVATIVES))
    }
}

/// Subtracts the edge constant from the image before a derivative. Each pass of a separable filter
/// uses the same constant, which is only right if it is zero. The subtraction does not change a
/// derivative.
pub fn less_constant(image: &Image, outside: f64) -> Result<Image> {
    if outside == 0.0 {
        return Ok(image.clone());
    }
    calculate("image - cval", &[("image", image.into()), ("cval", outside.into())])
}

pub fn blur_weights(sigma: f64, truncate: f64) -> Vec<f32> {
    let radius = (truncate * sigma + 0.5) as i64;
    if radius == 0 {
        return vec![1.0];
    }
    let gaussian =
        || (-radius..=radius).map(|offset| (-0.5 * (offset as f64 / sigma).powi(2)).exp());
    let total = gaussian().sum::<f64>();
    gaussian().map(|weight| (weight / total) as f32).collect()
}

/// Weights for a first or second derivative. They are exact for a parabola, and so give zero on a
/// constant image. As sigma shrinks, they tend to the central difference.
pub fn derivative_weights(sigma: f64, truncate: f64, order: i32, pixel_size: f64) -> Vec<f32> {
    // Narrower Gaussians give the same weights, until they underflow.
    let sigma = sigma.max(0.1);
    let radius = ((truncate * sigma + 0.5) as i64).max(1);
    let reach =
        radius.max((FULL_RADIUS_SIGMAS * sigma).min(FULL_RADIUS_SIGMAS * MAX_RADIUS) as i64);
    let gaussian = |offset: i64| (-0.5 * (offset as f64 / sigma).powi(2)).exp();
    let power = |offset: i64| (offset as f64).powi(order);
    let total: f64 = (-reach..=reach).map(gaussian).sum();
    // Using the sampled kernel's variance for sigma² makes the weights of a second derivative sum
    // to zero.
    let mean = (-reach..=reach).map(|offset| power(offset) * gaussian(offset)).sum::<f64>() / total;
    let mean = if order == 2 { mean } else { 0.0 };
    // The tails are added to the outermost weights. Dropping them would change that sum.
    let mut weights = vec![0.0; 2 * radius as usize + 1];
    for offset in -reach..=reach {
        let place = (offset.clamp(-radius, radius) + radius) as usize;
        weights[place] += (power(offset) - mean) * gaussian(offset);
    }
    let moment: f64 = weights.iter().zip(-radius..).map(|(weight, at)| weight * power(at)).sum();
    let gain = moment / f64::from(order) * pixel_size.powi(order);
    weights.iter().map(|weight| (weight / gain) as f32).collect()
}
