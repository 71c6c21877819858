//! The Gaussian blur and its derivatives, with the kernels of SciPy's `gaussian_filter`.

use voxelmill_core::{DType, ImageInfo, Result};
use voxelmill_engine::{Args, Declaration, Fallback, Image, Param};

use super::separable::Separable;
use crate::common::edge::{CVAL, Edge, MODE};
use crate::common::sizes::{UNIT, describe, spatial_sizes};

pub const SIGMA: Param = Param {
    name: "sigma",
    help: "The standard deviation: a number, or by axis as z=1,y=2,x=2",
    fallback: Fallback::Required,
};
pub const TRUNCATE: Param = Param {
    name: "truncate",
    help: "The kernel ends at this many sigmas",
    fallback: Fallback::Text("4"),
};

pub const GAUSSIAN: Declaration = Declaration {
    name: "gaussian",
    summary: "Gaussian blur, to float32",
    inputs: 1,
    images: &[],
    params: &[SIGMA, MODE, CVAL, TRUNCATE, UNIT],
    build: |inputs, args| Gaussian::read(args, "sigma", inputs[0].info())?.blur(&inputs[0]),
};

/// One thread sums a whole kernel, and must be done well before a watchdog's limit.
const LONGEST_RADIUS: f64 = 100_000.0;

#[derive(Clone, Copy)]
pub struct Gaussian {
    /// In pixels along z, y and x.
    pub sigmas: [f64; 3],
    operation: &'static str,
    truncate: f64,
    edge: Edge,
    outside: f32,
}

impl Gaussian {
    /// With the sigmas of the argument `name`.
    pub fn read(args: &Args<'_>, name: &str, info: &ImageInfo) -> Result<Self> {
        let sigmas = spatial_sizes(args, name, info)?;
        let truncate = args.number("truncate", "a positive number", |truncate| {
            truncate > 0.0 && truncate.is_finite()
        })?;
        let (edge, outside) = Edge::from_args(args)?;
        Ok(Self {
            truncate,
            edge,
            outside: outside as f32,
            ..Self::new(args, name, sigmas, truncate)?
        })
    }

    /// For an operation without `mode`: the edge is repeated. `name` is the argument to blame.
    pub fn new(args: &Args<'_>, name: &str, sigmas: [f64; 3], truncate: f64) -> Result<Self> {
        if sigmas.iter().any(|sigma| sigma * truncate > LONGEST_RADIUS) {
            return Err(args.refuse(
                name,
                &format!("at most {} pixels with truncate={truncate}", LONGEST_RADIUS / truncate),
            ));
        }
        Ok(Self {
            sigmas,
            operation: args.operation(),
            truncate,
            edge: Edge::Nearest,
            outside: 0.0,
        })
    }

    pub fn blur(&self, image: &Image) -> Result<Image> {
        self.derivative(image, [0; 3], [1.0; 3])
    }

    /// `orders` are at most two. The derivatives are by the unit in which a pixel has these `sizes`.
    pub fn derivative(&self, image: &Image, orders: [i32; 3], sizes: [f64; 3]) -> Result<Image> {
        let info = image.info();
        let name = format!("{} with sigma {}", self.operation, describe(self.sigmas, info));
        let weights = [0, 1, 2]
            .map(|axis| weights(self.sigmas[axis], self.truncate, orders[axis], sizes[axis]));
        let filter = Separable::new(name, weights, info, self.edge, self.outside);
        Image::tiled(filter, std::slice::from_ref(image), info.with_dtype(DType::F32))
    }
}

fn weights(sigma: f64, truncate: f64, order: i32, pixel_size: f64) -> Vec<f32> {
    let radius = (truncate * sigma + 0.5) as i64;
    if radius == 0 && order == 0 {
        return vec![1.0];
    }
    let distances = || (-radius..=radius).map(|offset| offset as f64 / sigma);
    let bell = |distance: f64| (-0.5 * distance.powi(2)).exp();
    let total = distances().map(bell).sum::<f64>() * (sigma * pixel_size).powi(order);
    let hermite = |distance: f64| [1.0, distance, distance * distance - 1.0][order as usize];
    distances().map(|distance| (hermite(distance) * bell(distance) / total) as f32).collect()
}
