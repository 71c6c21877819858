//! The images that the stress test works on, which are the same on every machine.

use voxelmill::{Image, Pixel};
use voxelmill_core::{Error, Result};
use voxelmill_ops::api::{Interpolation, Rotate};

/// A plane that several tiles fit in, with halos as wide as a nucleus.
const WIDE: [usize; 2] = [301, 331];

#[derive(Clone, Copy)]
pub enum Specimen {
    /// Noisy nuclei, in uint16.
    Stack,
    /// The stack, or one wide plane where the stack is too small to be cut around whole nuclei.
    Nuclei,
    Floats,
    /// The stack at an angle, with empty corners.
    Rotated,
    /// A corner of the stack, for what is slow on the CPU.
    Block,
    /// That corner in a few grey levels, as uint8.
    Classes,
    /// The nuclei, with specks and holes.
    Mask,
    Labels,
    /// The centres of the nuclei.
    Seeds,
    /// A spot at each of those, in the corner of the stack.
    Spots,
    /// One plane with new noise in each frame.
    Movie,
    Volumes,
    Psf,
    /// What a Cellpose network gives for the block, and for a plane of the stack.
    Flows,
    PlaneFlows,
    /// What a StarDist network gives for that plane.
    Rays,
}

impl Specimen {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "stack" => Ok(Self::Stack),
            "mask" => Ok(Self::Mask),
            "psf" => Ok(Self::Psf),
            _ => Err(Error::internal(format_args!("no specimen is called {name}"))),
        }
    }

    pub fn image(self, is_small: bool) -> Result<Image> {
        // No length is a multiple of a group's. eSRRF takes another kernel from 2²⁴ pixels on.
        let (stack, block) =
            if is_small { ([9, 45, 67], [9, 18, 35]) } else { ([67, 501, 515], [31, 121, 135]) };
        let mut random = fastrand::Rng::with_seed(1);
        let mut bright = |place| {
            let glow = (1.0 - nearest(place).1).max(0.0);
            100.0 + 800.0 * glow + 60.0 * random.f32()
        };
        let label_within = |reach: f32| {
            move |place| Some(nearest(place)).filter(|near| near.1 < reach).map_or(0, |near| near.0)
        };
        match self {
            Self::Nuclei if is_small => {
                fill(WIDE, "yx", |[y, x]| bright([CELL[0] / 2, y, x]) as u16)
            }
            Self::Stack | Self::Nuclei => fill(stack, "zyx", |place| bright(place) as u16),
            Self::Floats => fill(stack, "zyx", bright),
            Self::Rotated => {
                let turn = Rotate::new(20).order(Interpolation::Nearest);
                Self::Stack.image(is_small)?.apply(turn)
            }
            Self::Classes => fill(block, "zyx", |place| (bright(place) / 40.0) as u8),
            Self::Block => fill(block, "zyx", |place| bright(place) as u16),
            Self::Mask => fill(stack, "zyx", |place| {
                u8::from((nearest(place).1 < 1.0) != (random.f32() < 0.02))
            }),
            Self::Labels => fill(stack, "zyx", label_within(1.0)),
            Self::Seeds => fill(stack, "zyx", label_within(0.05)),
            Self::Spots => fill(block, "zyx", |place| {
                let offset =
                    |axis: usize| (place[axis] % CELL[axis]) as f32 - 0.47 * CELL[axis] as f32;
                let square: f32 = (0..3).map(|axis| offset(axis).powi(2)).sum();
                (100.0 + 800.0 / (1.0 + square / 16.0).powi(4) + 20.0 * random.f32()) as u16
            }),
            Self::Movie => fill(stack, "tyx", |[_, y, x]| bright([CELL[0] / 2, y, x]) as u16),
            Self::Volumes => {
                let shape = [3, block[0] / 2, block[1], block[2]];
                fill(shape, "tzyx", |[_, z, y, x]| bright([z, y, x]) as u16)
            }
            Self::Flows => fill([4, block[0], block[1], block[2]], "czyx", |[c, z, y, x]| {
                flow(c, [z, y, x]) + random.f32()
            }),
            Self::PlaneFlows => fill([3, stack[1], stack[2]], "cyx", |[c, y, x]| {
                flow(c + 1, [CELL[0] / 2, y, x]) + 6.0 * (random.f32() - 0.5)
            }),
            Self::Rays => fill([9, WIDE[0], WIDE[1]], "cyx", |[c, y, x]| match c {
                0 => 1.0 - nearest([CELL[0] / 2, y, x]).1,
                _ => 3.0 + 5.0 * random.f32(),
            }),
            // Lopsided, so that a mirrored kernel shows. Its weights sum to one.
            Self::Psf => fill([3, 3, 4], "zyx", |[z, y, x]| {
                [0.2_f32, 0.7, 0.1][z] * [0.3, 0.5, 0.2][y] * [0.1, 0.2, 0.4, 0.3][x]
            }),
        }
    }
}

/// Each cell of this grid has one nucleus.
const CELL: [usize; 3] = [9, 17, 19];

/// The label of the cell's nucleus, and the squared distance from its centre, in radii.
fn nearest(place: [usize; 3]) -> (u32, f32) {
    let [z, y, x] = std::array::from_fn(|axis| place[axis] / CELL[axis]);
    let label = 1 + (z * 100 + y) * 100 + x;
    let radius = 0.35 + 0.02 * (label % 11) as f32;
    let offset = |axis: usize| ((place[axis] % CELL[axis]) as f32 + 0.5) / CELL[axis] as f32 - 0.5;
    let [z, y, x] = [offset(0), offset(1), offset(2)];
    (label as u32, (z * z + y * y + x * x) / (radius * radius))
}

/// The flow along z, y or x towards the cell's nucleus, or for channel 3 its logit.
fn flow(channel: usize, place: [usize; 3]) -> f32 {
    let offsets: [f32; 3] =
        std::array::from_fn(|axis| (CELL[axis] / 2) as f32 - (place[axis] % CELL[axis]) as f32);
    let length = offsets.iter().map(|offset| offset * offset).sum::<f32>().sqrt().max(1.0);
    offsets.get(channel).map_or(20.0 * (1.0 - nearest(place).1), |offset| 5.0 * offset / length)
}

fn fill<T: Pixel, const N: usize>(
    shape: [usize; N],
    axes: &str,
    mut value: impl FnMut([usize; N]) -> T,
) -> Result<Image> {
    let mut place = [0; N];
    let next = |_| {
        let pixel = value(place);
        for axis in (0..N).rev() {
            place[axis] = (place[axis] + 1) % shape[axis];
            if place[axis] > 0 {
                break;
            }
        }
        pixel
    };
    Image::from_vec((0..shape.iter().product::<usize>()).map(next).collect(), &shape, axes)
}
