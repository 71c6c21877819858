//! Projections on the CPU, with the arithmetic of `project.cl`.

use bytemuck::Pod;
use voxelmill_engine::contract::CpuWork;

use super::{ProjectTiles, Reducer};
use crate::common::element::{Element, with_element};
use crate::common::keys::{Key, with_key};
use crate::common::{elements, elements_mut, with_simd};

pub fn project(project: &ProjectTiles, work: CpuWork<'_>) {
    let CpuWork { part, inputs, output, state, warning_flag, .. } = work;
    let dtype = project.dtype;
    let scale = project.reciprocal_count();
    let fold = Fold {
        input: inputs[0].data,
        state,
        output,
        count: part.region.voxels(),
        inner: project.inner(part),
        length: part.steps.len(),
        starts: part.steps.start == 0,
        ends: part.steps.end == project.length,
    };
    match project.method {
        Reducer::HighestKey(order) => {
            with_key!(dtype.size(), K => fold.run(|_: K| 0, |highest: K, value| highest.max(order.key(value)), |key| order.value(key)));
        }
        Reducer::PlaceOfHighest(order) => {
            with_key!(dtype.size(), K => fold.run(|_: K| [0; 4], |leader, value| update_arg_max(leader, order.key_of_number(value)), |leader| leader[2]));
        }
        // Narrow integers cannot overflow 64 bits, which vectorise.
        Reducer::IntegerSum if dtype.size() <= 2 => {
            with_element!(dtype, T => fold.run(|_: T| 0_i64, add_whole::<T>, |sum| sum));
        }
        Reducer::IntegerSum => {
            let saturate = |sum: [u64; 2]| {
                let sum = bytemuck::cast(sum);
                let signed = i64::from_integer(sum);
                let unsigned = u64::from_integer(sum);
                let (bits, clipped) =
                    if dtype.is_signed_integer() { (signed.0 as u64, signed.1) } else { unsigned };
                *warning_flag |= clipped;
                bits
            };
            let add =
                |sum: [u64; 2], value: i128| bytemuck::cast(bytemuck::cast::<_, i128>(sum) + value);
            with_element!(dtype, T => fold.run(|_: T| [0; 2], |sum, value| add(sum, value.to_integer()), saturate));
        }
        Reducer::FloatSum => with_element!(dtype, T => fold.run(zero::<T>, add::<T>, |sum| sum)),
        Reducer::Mean if dtype.size() <= 2 && project.has_whole_sums() => {
            with_element!(dtype, T => fold.run(|_: T| 0_i64, add_whole::<T>, |sum| (sum as f64 * scale) as f32));
        }
        Reducer::Mean => {
            with_element!(dtype, T => fold.run(zero::<T>, add::<T>, |sum| (sum * scale) as f32));
        }
        Reducer::Deviation => {
            with_element!(dtype, T => fold.run(moments_about::<T>, add_to_moments::<T>, |moments| deviation(moments, scale)));
        }
    }
}

/// The low and high halves of the highest key so far, its index, and the next index.
type ArgMaxState = [u32; 4];

#[inline(always)]
fn update_arg_max([low, high, place, next]: ArgMaxState, key: impl Key) -> ArgMaxState {
    let key: u64 = key.into();
    if key > u64::from(high) << 32 | u64::from(low) {
        [key as u32, (key >> 32) as u32, next, next + 1]
    } else {
        [low, high, place, next + 1]
    }
}

fn zero<T>(_: T) -> f64 {
    0.0
}

#[inline(always)]
fn add<T: Element>(sum: f64, value: T) -> f64 {
    sum + value.to_f64()
}

#[inline(always)]
fn add_whole<T: Element>(sum: i64, value: T) -> i64 {
    sum + value.to_integer() as i64
}

fn moments_about<T: Element>(first: T) -> [f64; 3] {
    [first.to_f64(), 0.0, 0.0]
}

#[inline(always)]
fn add_to_moments<T: Element>([first, sum, squares]: [f64; 3], value: T) -> [f64; 3] {
    let offset = value.to_f64() - first;
    [first, sum + offset, squares + offset * offset]
}

fn deviation([_, sum, squares]: [f64; 3], reciprocal_count: f64) -> f32 {
    let mean = sum * reciprocal_count;
    let variance = squares * reciprocal_count - mean * mean;
    if variance < 0.0 { 0.0 } else { variance.sqrt() as f32 }
}

/// An array `[outer][length][inner]`, folded along its middle axis into `count` outputs.
struct Fold<'a> {
    input: &'a [u8],
    state: &'a mut [u8],
    output: &'a mut [u8],
    count: usize,
    inner: usize,
    length: usize,
    starts: bool,
    ends: bool,
}

impl Fold<'_> {
    fn run<T: Pod, S: Pod, R: Pod>(
        self,
        start: impl Fn(T) -> S,
        step: impl Fn(S, T) -> S,
        finish: impl FnMut(S) -> R,
    ) {
        let states = &mut elements_mut::<S>(self.state)[..self.count];
        let blocks = || elements::<T>(self.input).chunks_exact(self.length * self.inner);
        if self.starts {
            for (states, block) in states.chunks_exact_mut(self.inner).zip(blocks()) {
                states.iter_mut().zip(block).for_each(|(state, &value)| *state = start(value));
            }
        }
        fold_blocks(states, elements(self.input), self.length, self.inner, step);
        if self.ends {
            elements_mut(self.output)
                .iter_mut()
                .zip(states.iter().copied().map(finish))
                .for_each(|(to, result)| *to = result);
        }
    }
}

fn fold_blocks<T: Pod, S: Pod>(
    states: &mut [S],
    input: &[T],
    length: usize,
    inner: usize,
    step: impl Fn(S, T) -> S,
) {
    with_simd!(_ => for (states, block) in states.chunks_exact_mut(inner).zip(input.chunks_exact(length * inner)) {
        if let [state] = states {
            let mut folded = *state;
            for &value in block {
                folded = step(folded, value);
            }
            *state = folded;
            continue;
        }
        for slice in block.chunks_exact(inner) {
            for (state, &value) in states.iter_mut().zip(slice) {
                *state = step(*state, value);
            }
        }
    });
}
