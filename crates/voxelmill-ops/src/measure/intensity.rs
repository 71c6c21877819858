//! The exact sums of one channel's values within an object.

use serde::{Deserialize, Serialize};
use voxelmill_core::DType;

use super::object::Point;
use super::runs::MAX_RUN_LENGTH;
use crate::common::element::{Element, with_element};
use crate::statistics::exact::{Exact, decompose, deviation};
use crate::statistics::records::Tally;

/// The squares of a run of integers with this many bits can be summed in 128.
const ALIGNED_BITS: i32 = (126 - MAX_RUN_LENGTH.ilog2() as i32) / 2;

/// The sums leave out NaN and the infinities, which show in `low` and `high`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Intensity {
    #[serde(with = "compact")]
    pub low: f64,
    #[serde(with = "compact")]
    pub high: f64,
    sum: Exact,
    squares: Exact,
    /// The sums of value times coordinate.
    weighted: [Exact; 3],
}

/// Pixel values end in many zero bits. Reversing the bits gives small integers, which serialise to
/// fewer bytes.
mod compact {
    use serde::{Deserialize, Deserializer, Serializer};

    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    pub fn serialize<S: Serializer>(value: &f64, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(value.to_bits().reverse_bits())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<f64, D::Error> {
        u64::deserialize(from).map(|bits| f64::from_bits(bits.reverse_bits()))
    }
}

impl Default for Intensity {
    fn default() -> Self {
        let (sum, squares, weighted) = Default::default();
        Self { low: f64::INFINITY, high: f64::NEG_INFINITY, sum, squares, weighted }
    }
}

/// The sums over a run, in units of `2^exponent`.
#[derive(Default)]
struct RunSums {
    exponent: i32,
    sum: i128,
    squares: i128,
    /// The sum of each value times its position in the run.
    weighted: i128,
}

pub fn values<T: Element>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// The odd mantissa and the exponent of a value that adds to the sums.
fn significant(value: f64) -> Option<(i64, i32)> {
    (value.is_finite() && value != 0.0).then(|| {
        let (mantissa, exponent) = decompose(value);
        (mantissa >> mantissa.trailing_zeros(), exponent + mantissa.trailing_zeros() as i32)
    })
}

impl Intensity {
    pub fn of_sums(
        [low, high]: [f64; 2],
        sum: Exact,
        squares: Exact,
        weighted: [Exact; 3],
    ) -> Self {
        // Adding zero makes -0 and 0 the same.
        Self { low: low + 0.0, high: high + 0.0, sum, squares, weighted }
    }

    /// Adds the values of a run that starts at `start`.
    pub fn add_run(&mut self, start: Point, dtype: DType, bytes: &[u8], floats: &mut Vec<f64>) {
        match dtype {
            DType::Bool | DType::U8 => self.add_narrow::<u8>(start, bytes),
            DType::U16 => self.add_narrow::<u16>(start, bytes),
            DType::I16 => self.add_narrow::<i16>(start, bytes),
            _ => {
                floats.clear();
                with_element!(dtype, T => floats.extend(values::<T>(bytes).map(T::to_f64)));
                self.add_floats(start, floats);
            }
        }
    }

    fn add_narrow<T: Element + Into<i64>>(&mut self, start: Point, bytes: &[u8]) {
        let mut low = i64::MAX;
        let mut high = i64::MIN;
        let mut sums = [0; 3];
        for (value, place) in values::<T>(bytes).map(Into::<i64>::into).zip(0..) {
            (low, high) = (low.min(value), high.max(value));
            sums = [sums[0] + value, sums[1] + value * value, sums[2] + value * place];
        }
        let [sum, squares, weighted] = sums.map(i128::from);
        self.include(low as f64, high as f64);
        self.add_sums(start, &RunSums { exponent: 0, sum, squares, weighted });
    }

    /// Sums as integers, in as few stretches as the values' exponents allow.
    fn add_floats(&mut self, [z, y, x]: Point, floats: &[f64]) {
        let mut sums = RunSums::default();
        let mut top = 0;
        for (&value, place) in floats.iter().zip(0..) {
            // Adding zero makes -0 and 0 the same, whichever comes first.
            self.include(value + 0.0, value + 0.0);
            let Some((mantissa, exponent)) = significant(value) else { continue };
            let own_top = exponent + 1 + mantissa.unsigned_abs().ilog2() as i32;
            if sums.squares == 0 || top.max(own_top) - sums.exponent.min(exponent) > ALIGNED_BITS {
                self.add_sums([z, y, x], &sums);
                (sums, top) = (RunSums { exponent, ..RunSums::default() }, own_top);
            } else if exponent < sums.exponent {
                let shift = sums.exponent - exponent;
                let sum = sums.sum << shift;
                let weighted = sums.weighted << shift;
                sums = RunSums { exponent, sum, squares: sums.squares << (2 * shift), weighted };
            }
            top = top.max(own_top);
            let aligned = i128::from(mantissa << (exponent - sums.exponent));
            sums.sum += aligned;
            sums.squares += aligned * aligned;
            sums.weighted += aligned * place;
        }
        self.add_sums([z, y, x], &sums);
    }

    #[inline]
    fn include(&mut self, low: f64, high: f64) {
        // Every comparison with NaN is false, so a stored NaN is never replaced.
        if low < self.low || low.is_nan() {
            self.low = low;
        }
        if high > self.high || high.is_nan() {
            self.high = high;
        }
    }

    #[inline]
    fn add_sums(&mut self, start: Point, run: &RunSums) {
        let [z, y, x] = start.map(|coordinate| run.sum * i128::from(coordinate));
        self.sum.add(Exact::new(run.sum, run.exponent));
        self.squares.add(Exact::new(run.squares, 2 * run.exponent));
        for (weighted, term) in self.weighted.iter_mut().zip([z, y, x + run.weighted]) {
            weighted.add(Exact::new(term, run.exponent));
        }
    }

    /// Adds `shift` to every coordinate.
    pub fn shift(&mut self, shift: Point) {
        for (weighted, shift) in self.weighted.iter_mut().zip(shift) {
            weighted.add(self.sum.times_whole(shift));
        }
    }

    fn is_finite(&self) -> bool {
        self.low.is_finite() && self.high.is_finite()
    }

    /// The sum of the values and that of their squares. None if a value is not finite.
    pub fn exact_sums(&self) -> Option<[&Exact; 2]> {
        self.is_finite().then_some([&self.sum, &self.squares])
    }

    pub fn sum(&self) -> f64 {
        if self.is_finite() { self.sum.to_f64() } else { self.low + self.high }
    }

    pub fn mean(&self, area: u64) -> f64 {
        if self.is_finite() { self.sum.over_count(area) } else { self.sum() }
    }

    pub fn deviation(&self, area: u64) -> f64 {
        if self.is_finite() { deviation(area, &self.sum, &self.squares) } else { f64::NAN }
    }

    pub fn centroid(&self, axis: usize, anchor: i64) -> f64 {
        let weighted = self.sum.times_whole(anchor).plus(self.weighted[axis].clone());
        if self.is_finite() { weighted.over(&self.sum) } else { f64::NAN }
    }
}

impl Tally for Intensity {
    fn absorb(&mut self, other: Self) {
        self.include(other.low, other.high);
        self.sum.add(other.sum);
        self.squares.add(other.squares);
        self.weighted.iter_mut().zip(other.weighted).for_each(|(own, other)| own.add(other));
    }
}
