//! Finding a network's stride and receptive field, by running it on noise.

use std::array::from_fn;

use voxelmill_core::{Error, Result};

use super::network::{Network, Tensor, not_finite};
use crate::common::volume::indices;

/// The longest stride that is looked for.
const MAX_STRIDE: usize = 64;
/// The most voxels that a cell of the output may stand for.
const MAX_GRID: usize = 16;
/// Outputs count as equal within this share of the largest.
const TOLERANCE: f32 = 4e-6;
/// How much stronger the noise is whose influence is traced.
const LOUD: f32 = 16.0;

/// The network's window and what it gives for one. Arrays are along z, y and x.
#[derive(Clone, Copy, Debug)]
pub struct Shapes {
    /// Two if it takes planes, and otherwise three.
    pub dimensions: usize,
    pub channels: usize,
    pub window: [usize; 3],
    pub outputs: usize,
    /// The voxels that a cell of the output stands for.
    pub grid: [usize; 3],
}

impl Shapes {
    pub fn cells(&self) -> [usize; 3] {
        from_fn(|axis| self.window[axis] / self.grid[axis])
    }

    pub fn input(&self) -> Vec<usize> {
        [&[self.channels], &self.window[3 - self.dimensions..]].concat()
    }

    pub fn output(&self) -> Vec<usize> {
        [&[self.outputs], &self.cells()[3 - self.dimensions..]].concat()
    }

    /// Runs the network on a window, and checks the shape of its output.
    pub fn run(&self, network: &dyn Network, values: Vec<f32>) -> Result<Vec<f32>> {
        let output = network.run(&Tensor { shape: self.input(), values })?;
        if output.shape != self.output() {
            return Err(wrong_shape(network, &self.input(), &output.shape));
        }
        Ok(output.values)
    }
}

/// How a purely convolutional network depends on its input.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Shifting the input by a multiple of this shifts the output.
    pub stride: [usize; 3],
    /// How far it looks, as a multiple of the stride.
    pub halo: [usize; 3],
}

fn wrong_shape(network: &dyn Network, input: &[usize], output: &[usize]) -> Error {
    Error::input(format!(
        "predict: {} returned the shape {output:?} for a window of {input:?}, without their batch axis. It must return channels and then the same lengths, or those divided by a power of two. Pad its convolutions, or give a window that it takes.",
        network.name()
    ))
}

/// Noise from zero to one with both fine and coarse detail, which is the same wherever it is cut.
fn noise(channel: usize, place: [usize; 3], seed: u64) -> f32 {
    let random = |shift: u32| {
        let [z, y, x] = place.map(|at| (at as u64 + 3 * u64::from(shift)) >> shift);
        let key = [z << 40 | y << 20 | x, (channel as u64) << 8 | u64::from(shift)];
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(bytemuck::bytes_of(&key), seed);
        (hash >> 40) as f32 / (1 << 24) as f32
    };
    0.3 * random(0) + 0.7 * random(4).powi(2)
}

fn filled(
    channels: usize,
    window: [usize; 3],
    value: impl Fn(usize, [usize; 3]) -> f32,
) -> Vec<f32> {
    let value = &value;
    (0..channels).flat_map(|channel| indices(window).map(move |at| value(channel, at))).collect()
}

/// A network that has run on one window of noise.
pub struct Trial<'a> {
    network: &'a dyn Network,
    pub shapes: Shapes,
    output: Vec<f32>,
}

impl<'a> Trial<'a> {
    pub fn run(
        network: &'a dyn Network,
        dimensions: usize,
        channels: usize,
        window: [usize; 3],
    ) -> Result<Self> {
        let mut shapes = Shapes { dimensions, channels, window, outputs: 0, grid: [1; 3] };
        let values = filled(channels, window, |channel, at| noise(channel, at, 0));
        let output = network.run(&Tensor { shape: shapes.input(), values })?;
        if output.shape.len() == dimensions + 1 && !output.values.is_empty() {
            shapes.outputs = output.shape[0];
            for (axis, cells) in (3 - dimensions..).zip(&output.shape[1..]) {
                shapes.grid[axis] = (window[axis] / cells).clamp(1, MAX_GRID).next_power_of_two();
            }
        }
        let divides = (0..3).all(|axis| window[axis].is_multiple_of(shapes.grid[axis]));
        if output.values.is_empty() || output.shape != shapes.output() || !divides {
            return Err(wrong_shape(network, &shapes.input(), &output.shape));
        } else if !output.values.iter().all(|value| value.is_finite()) {
            return Err(not_finite(network, "a trial window of values from 0 to 1"));
        }
        Ok(Self { network, shapes, output: output.values })
    }

    fn rerun(&self, value: impl Fn(usize, [usize; 3]) -> f32) -> Result<Vec<f32>> {
        self.shapes.run(self.network, filled(self.shapes.channels, self.shapes.window, value))
    }

    /// Calls `visit` for each cell at which `other` differs from the trial's output `shift` cells
    /// further on.
    fn differences(&self, other: &[f32], shift: [usize; 3], mut visit: impl FnMut([usize; 3])) {
        let cells = self.shapes.cells();
        let index = |[z, y, x]: [usize; 3]| (z * cells[1] + y) * cells[2] + x;
        let volume = cells.iter().product();
        for (own, other) in self.output.chunks(volume).zip(other.chunks(volume)) {
            let limit = TOLERANCE * own.iter().fold(0.0, |most: f32, value| most.max(value.abs()));
            for at in indices(from_fn(|axis| cells[axis] - shift[axis])) {
                let difference = (own[index(at) + index(shift)] - other[index(at)]).abs();
                if difference > limit || difference.is_nan() {
                    visit(at);
                }
            }
        }
    }

    /// How many voxels a change beyond the window's middle carries, either way. None if it reaches
    /// the window's edge, or if it shows nowhere.
    fn reach(&self) -> Result<Option<[usize; 3]>> {
        let Shapes { window, grid, dimensions, .. } = self.shapes;
        let axes = || 3 - dimensions..3;
        let mut reach = [0; 3];
        for is_upper in [false, true] {
            let changed = self.rerun(|channel, at| {
                let is_loud = axes().all(|axis| (at[axis] >= window[axis] / 2) == is_upper);
                if is_loud { LOUD * (noise(channel, at, 1) - 0.3) } else { noise(channel, at, 0) }
            })?;
            let mut shows = false;
            self.differences(&changed, [0; 3], |cell| {
                shows = true;
                for axis in axes() {
                    let beyond = if is_upper {
                        (window[axis] / 2).saturating_sub(cell[axis] * grid[axis])
                    } else {
                        ((cell[axis] + 1) * grid[axis]).saturating_sub(window[axis] / 2)
                    };
                    reach[axis] = reach[axis].max(beyond);
                }
            });
            if !shows || axes().any(|axis| reach[axis] >= window[axis] / 2) {
                return Ok(None);
            }
        }
        Ok(Some(reach))
    }

    /// Whether shifting the input by `stride` along `axis` shifts the output, away from the edges.
    fn is_stride(&self, axis: usize, stride: usize, reach: usize) -> Result<bool> {
        let Shapes { window, grid, .. } = self.shapes;
        let margin = reach.next_multiple_of(stride);
        if !window[axis].is_multiple_of(stride) || 2 * margin + 2 * stride > window[axis] {
            return Ok(false);
        }
        let along = |length: usize| from_fn(|other| if other == axis { length } else { 0 });
        let moved: [usize; 3] = along(stride);
        let shifted =
            self.rerun(|channel, at| noise(channel, from_fn(|axis| at[axis] + moved[axis]), 0))?;
        let inner = margin / grid[axis]..(window[axis] - margin - stride) / grid[axis];
        let mut agrees = true;
        self.differences(&shifted, along(stride / grid[axis]), |cell| {
            agrees &= !inner.contains(&cell[axis]);
        });
        Ok(agrees)
    }

    /// The shortest stride along `axis`, searched from `guess`.
    fn stride(&self, axis: usize, guess: usize, reach: usize) -> Result<Option<usize>> {
        let grid = self.shapes.grid[axis];
        let mut stride = guess.max(grid);
        let is_enough = self.is_stride(axis, stride, reach)?;
        while is_enough && stride > grid && self.is_stride(axis, stride / 2, reach)? {
            stride /= 2;
        }
        if is_enough {
            return Ok(Some(stride));
        }
        // The guess may have failed only for being too long for the window.
        for other in (grid.ilog2()..=MAX_STRIDE.ilog2()).map(|power| 1 << power) {
            if other != stride && self.is_stride(axis, other, reach)? {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// None for a network that sees all of this window, or whose output depends on the position.
    pub fn field(&self) -> Result<Option<Field>> {
        let Some(reach) = self.reach()? else { return Ok(None) };
        let mut field = Field { stride: [1; 3], halo: [0; 3] };
        let mut guess = 8;
        for axis in (3 - self.shapes.dimensions..3).rev() {
            let Some(stride) = self.stride(axis, guess, reach[axis])? else { return Ok(None) };
            guess = stride;
            field.stride[axis] = stride;
            // The outermost influence may be too faint to show in the trial, so one stride is added.
            field.halo[axis] = reach[axis].next_multiple_of(stride) + stride;
        }
        Ok(Some(field))
    }
}
