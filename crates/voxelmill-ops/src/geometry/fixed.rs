//! Coordinates in fixed point. Integer sums are exact, so a voxel's coordinate cannot depend on its
//! tile or device, and float32 would be too coarse for a large image.

use std::ops::Range;

use voxelmill_core::{LinearForm, Region, Shape};
use voxelmill_device::Arg;

use super::Z;

pub const FIXED_CL: &str = include_str!("fixed.cl");

/// Coordinates are rounded to this many fractional bits before use. A coordinate that should be an
/// integer, such as 3 × (1 / 3), then comes out as one.
pub const PLACES: u32 = 20;
/// The largest range, in voxels, that a coordinate may span across the output.
pub const MAX_TRAVEL: f64 = (1 << 29) as f64;

/// The number of fractional bits for coordinates that span at most `travel` voxels.
pub fn places_for(travel: f64) -> u32 {
    (60 - (travel + 16.0).log2().ceil() as u32).min(44)
}

pub fn to_fixed(value: f64, places: u32) -> i128 {
    (value * f64::from(places).exp2()).round() as i128
}

/// A coordinate as a linear function of an output voxel's z, y and x.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    offset: i128,
    pub slopes: [i64; 3],
    places: u32,
}

impl Linear {
    pub fn new(slopes: [f64; 3], offset: f64, places: u32) -> Self {
        let rounding = 1 << (places - PLACES - 1);
        let slopes = slopes.map(|slope| to_fixed(slope, places) as i64);
        Self { offset: to_fixed(offset, places) + rounding, slopes, places }
    }

    fn at(&self, voxel: impl Fn(usize) -> usize) -> i128 {
        let term = |nth: usize| i128::from(self.slopes[nth]) * voxel(nth) as i128;
        self.offset + term(0) + term(1) + term(2)
    }

    /// The same function in floating point, with the half step that it adds for rounding.
    pub fn form(&self) -> LinearForm {
        let [z, y, x] = self.slopes.map(i128::from);
        [z, y, x, self.offset].map(|term| term as f64 / f64::from(self.places).exp2())
    }

    /// The integer part of the lowest value in `region`.
    pub fn lowest(&self, region: &Region) -> i64 {
        let end = |nth: usize| {
            let range = region.range(Z + nth);
            if self.slopes[nth] < 0 { range.end - 1 } else { range.start }
        };
        (self.at(end) >> self.places) as i64
    }

    /// The most distinct integer parts within a box of `shape`, wherever it lies.
    pub fn spread(&self, shape: &Shape) -> usize {
        let travel = |nth: usize| {
            u128::from(self.slopes[nth].unsigned_abs()) * shape[Z + nth].saturating_sub(1) as u128
        };
        (travel(0) + travel(1) + travel(2)).div_ceil(1 << self.places) as usize + 1
    }

    /// The same function relative to the first voxel of `region`, minus the fixed-point value
    /// `base`.
    pub fn within(&self, region: &Region, base: i128) -> Local {
        let start = (self.at(|nth| region.start[Z + nth]) - base) as i64;
        Local { start, slopes: self.slopes }
    }
}

/// The level of a face within which `coordinate` is at least `limit`.
pub fn above([z, y, x, offset]: LinearForm, limit: f64) -> LinearForm {
    [z, y, x, offset - limit]
}

/// The level of a face within which `coordinate` is at most `limit`.
pub fn below(coordinate: LinearForm, limit: f64) -> LinearForm {
    above(coordinate, limit).map(|term| -term)
}

/// A [`Linear`] within one tile, where 64 bits hold it.
#[derive(Clone, Copy)]
pub struct Local {
    start: i64,
    slopes: [i64; 3],
}

impl Local {
    #[inline(always)]
    pub fn at(&self, [z, y, x]: [usize; 3]) -> i64 {
        let [along_z, along_y, along_x] = self.slopes;
        self.start + along_z * z as i64 + along_y * y as i64 + along_x * x as i64
    }

    /// For a kernel's `LINEAR` parameters.
    pub fn args(&self) -> [Arg; 4] {
        let [z, y, x] = self.slopes;
        [self.start, z, y, x].map(|value| Arg::U64(value as u64))
    }
}

/// The integer part and the fraction of a coordinate with [`PLACES`] fractional bits.
#[inline(always)]
pub fn split(coordinate: i64) -> (i64, f32) {
    let fraction = (coordinate & ((1 << PLACES) - 1)) as i32;
    (coordinate >> PLACES, fraction as f32 * (1.0 / (1 << PLACES) as f32))
}

/// `count` indices from `first`, shifted to lie within `length`.
///
/// Clipping instead would read less at the edges. But the planner sizes buffers from a few sample
/// tiles, and in a slanted image those may happen to be empty.
pub fn window(first: i64, count: usize, length: usize) -> Range<usize> {
    let count = count.min(length);
    let start = first.clamp(0, (length - count) as i64) as usize;
    start..start + count
}
