//! Following the flows from each voxel of the foreground. `paths.cl` does the same arithmetic.

use std::array::from_fn;

use voxelmill_core::{Cover, DType, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Limits};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use super::kernel;
use crate::common::volume::indices;
use crate::common::{elements, elements_mut, with_simd};
use crate::learned::tile::{Place, Tile, clear, launch, with_channels};
use crate::learned::{C, X, Y, Z, plain};

/// The bits of a position or a step that lie behind the point.
pub const FRACTION: u32 = 12;
/// A network's flows are five times as long as a step.
const TO_STEP: f32 = (1 << FRACTION) as f32 / 5.0;
/// A component of a step has 16 bits.
const LONGEST_STEP: usize = 8;
/// The end of a path that went further than its reach.
pub const STRAY: u32 = u32::MAX;
/// Paths that the CPU follows side by side, since each step waits for the one before.
const LANES: usize = 8;
/// The CPU skips ahead once all those paths are where they were this many steps before.
const PERIOD: usize = 12;

/// Each voxel's step, with 16 bits for each of x, y and any z. It is odd in the foreground, and
/// zero elsewhere.
pub fn field(maps: &[Image; 2], threshold: f32) -> Result<Image> {
    let dimensions = maps[0].info().shape[C];
    let dtype = if dimensions == 2 { DType::U32 } else { DType::U64 };
    Image::tiled(Packing { dimensions, threshold }, maps, plain(maps[0].info(), dtype))
}

struct Packing {
    dimensions: usize,
    threshold: f32,
}

impl Packing {
    #[inline(always)]
    fn pack<const N: usize>(&self, flows: &[f32], logits: &[f32], to: &mut [[i16; N]]) {
        let count = to.len();
        for (index, (to, &logit)) in to.iter_mut().zip(logits).enumerate() {
            *to = [0; N];
            if logit > self.threshold {
                for axis in 0..self.dimensions {
                    let flow = flows[(self.dimensions - 1 - axis) * count + index];
                    to[axis] = (flow * TO_STEP).round_ties_even() as i16;
                }
                to[0] |= 1;
            }
        }
    }
}

impl Tiled for Packing {
    fn describe(&self) -> String {
        "flows_to_labels".into()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        with_channels(part.region, if input == 0 { self.dimensions } else { 1 }).into()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let frames = work.part.region.shape[0];
        let volume = work.part.region.voxels() / frames;
        let flows = elements::<f32>(work.inputs[0].data).chunks(self.dimensions * volume);
        let logits = elements::<f32>(work.inputs[1].data).chunks(volume);
        let outputs = work.output.chunks_mut(work.output.len() / frames);
        for ((flows, logits), to) in flows.zip(logits).zip(outputs) {
            with_simd!(_ => if self.dimensions == 2 {
                self.pack::<2>(flows, logits, elements_mut(to));
            } else {
                self.pack::<4>(flows, logits, elements_mut(to));
            });
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let count = work.part.region.voxels();
        let kernel = kernel("pack_steps", self.dimensions, work.stream);
        let buffers = [work.inputs[0].data, work.inputs[1].data, work.output];
        let volume = Arg::Size(count / work.part.region.shape[0]);
        let more = [volume, Arg::F32(self.threshold), Arg::F32(TO_STEP)];
        launch(work.stream, &kernel, [count, 1], &buffers, &more)
    }
}

/// The step that gives each voxel the end of its path, as [`Paths::end`] reads it.
#[derive(Clone, Copy)]
pub struct Paths {
    pub shape: Shape,
    pub dimensions: usize,
    steps: usize,
    /// How far a path may go from its start along any axis.
    reach: usize,
}

impl Paths {
    pub fn new(shape: Shape, dimensions: usize, steps: usize) -> Self {
        Self { shape, dimensions, steps, reach: if dimensions == 2 { 64 } else { 32 } }
    }

    /// With a longer reach, unless no path can go further or an end could not hold it.
    pub fn widened(self) -> Option<Self> {
        let most = (LONGEST_STEP * self.steps).min(if self.dimensions == 2 { 32_000 } else { 500 });
        (self.reach < most).then_some(Self { reach: most.min(3 * self.reach), ..self })
    }

    pub fn halo(&self) -> [usize; 3] {
        let length = self.reach + 1;
        [if self.dimensions == 3 { length } else { 0 }, length, length]
    }

    pub fn tile(&self, region: &Region) -> Tile {
        Tile::new(region, self.halo(), &self.shape)
    }

    pub fn ends(self, field: &Image) -> Result<Image> {
        Image::tiled(self, std::slice::from_ref(field), field.info().with_dtype(DType::U32))
    }

    /// Where the path from `start` ends. None in the background, and for a stray.
    #[inline]
    pub fn end(&self, word: u32, [t, z, y, x]: Place) -> Option<Place> {
        if word == 0 || word == STRAY {
            return None;
        }
        let word = word as usize;
        Some(if self.dimensions == 2 {
            [t, z, y + (word >> 16) - 0x8000, x + (word & 0xffff) - 0x8000]
        } else {
            [
                t,
                z + (word >> 22) - 0x200,
                y + (word >> 11 & 0x7ff) - 0x400,
                x + (word & 0x7ff) - 0x400,
            ]
        })
    }

    /// `moves` are along x, y and z.
    fn word(&self, moves: [i32; 3]) -> u32 {
        let [x, y, z] = moves.map(|by| by >> FRACTION);
        if self.dimensions == 2 {
            ((y + 0x8000) << 16 | (x + 0x8000)) as u32
        } else {
            ((z + 0x200) << 22 | (y + 0x400) << 11 | (x + 0x400)) as u32
        }
    }

    /// `N` is the words of a step: two for a plane, and four for a volume.
    fn follow_tile<const N: usize>(&self, work: &mut CpuWork<'_>) -> Result<()> {
        let Tile { own, held } = self.tile(&work.part.region);
        let first = own.relative_to(&held.start).start;
        let lengths = [held.shape[X], held.shape[Y], held.shape[Z]];
        let field = elements::<i16>(work.inputs[0].data).as_chunks::<N>().0;
        let strides = [1, lengths[0], lengths[0] * lengths[1]].map(|stride| stride as isize);
        let ends = elements_mut::<u32>(work.output);
        ends.fill(0);
        let room = |voxels: usize| (voxels.min(self.reach + 1) << FRACTION) as i32;
        let mut waiting = Vec::with_capacity(LANES);
        let mut flush = |waiting: &mut Vec<Path>| {
            if let Some(&last) = waiting.last() {
                let mut paths = from_fn(|lane| waiting.get(lane).copied().unwrap_or(last));
                with_simd!(_ => advance(&mut paths, field, strides, self.steps));
                for path in paths {
                    let is_stray = path.furthest > (self.reach << FRACTION) as i32;
                    ends[path.output] = if is_stray { STRAY } else { self.word(path.moves) };
                }
            }
            waiting.clear();
            work.cancel.check()
        };
        for (row, [t, z, y]) in indices([own.shape[0], own.shape[Z], own.shape[Y]]).enumerate() {
            let row_start =
                ((t * lengths[2] + first[Z] + z) * lengths[1] + first[Y] + y) * lengths[0];
            for x in 0..own.shape[X] {
                let at = [first[X] + x, first[Y] + y, first[Z] + z];
                if field[row_start + at[0]][0] == 0 {
                    continue;
                }
                waiting.push(Path {
                    output: row * own.shape[X] + x,
                    start: (row_start + at[0]) as isize,
                    low: at.map(|at| -room(at)),
                    high: from_fn(|axis| room(lengths[axis] - 1 - at[axis])),
                    moves: [0; 3],
                    furthest: 0,
                });
                if waiting.len() == LANES {
                    flush(&mut waiting)?;
                }
            }
        }
        flush(&mut waiting)
    }
}

/// Its arrays are along x, y and z.
#[derive(Clone, Copy)]
struct Path {
    output: usize,
    start: isize,
    low: [i32; 3],
    high: [i32; 3],
    moves: [i32; 3],
    furthest: i32,
}

type Lanes = [i32; LANES];

#[inline(always)]
fn between(one: Lanes, other: Lanes, share: Lanes) -> Lanes {
    let mut mixed = one;
    for lane in 0..LANES {
        let change = (other[lane] - one[lane]) * share[lane];
        mixed[lane] += (change + (1 << (FRACTION - 1))) >> FRACTION;
    }
    mixed
}

#[inline(always)]
fn in_plane(four: &[[Lanes; 3]], axis: usize, shares: &[Lanes; 3]) -> Lanes {
    let upper = between(four[0][axis], four[1][axis], shares[0]);
    let lower = between(four[2][axis], four[3][axis], shares[0]);
    between(upper, lower, shares[1])
}

/// The steps at the corners of each path's cell, by corner and axis.
#[inline(always)]
fn load_corners<const N: usize>(
    corners: &mut [[Lanes; 3]; 8],
    paths: &[Path; LANES],
    moves: &[Lanes; 3],
    field: &[[i16; N]],
    strides: [isize; 3],
) {
    let dimensions = N.min(3);
    for (lane, path) in paths.iter().enumerate() {
        let mut first = path.start;
        let mut next = [0; 3];
        for axis in 0..dimensions {
            let by = moves[axis][lane];
            first += (by >> FRACTION) as isize * strides[axis];
            next[axis] = if by < path.high[axis] { strides[axis] } else { 0 };
        }
        for (corner, steps) in corners[..1 << dimensions].iter_mut().enumerate() {
            let beyond = |axis: usize| if corner >> axis & 1 == 1 { next[axis] } else { 0 };
            let step = field[(first + beyond(0) + beyond(1) + beyond(2)) as usize];
            for axis in 0..dimensions {
                steps[axis][lane] = step[axis].into();
            }
        }
    }
}

#[inline(always)]
fn advance<const N: usize>(
    paths: &mut [Path; LANES],
    field: &[[i16; N]],
    strides: [isize; 3],
    mut steps: usize,
) {
    let dimensions = N.min(3);
    let low: [Lanes; 3] = from_fn(|axis| from_fn(|lane| paths[lane].low[axis]));
    let high: [Lanes; 3] = from_fn(|axis| from_fn(|lane| paths[lane].high[axis]));
    let mut moves = [[0; LANES]; 3];
    let mut earlier = moves;
    let mut furthest = [0; LANES];
    let mut corners = [[[0; LANES]; 3]; 8];
    let mut taken = 0;
    while taken < steps {
        load_corners(&mut corners, paths, &moves, field, strides);
        let mut shares = moves;
        shares.as_flattened_mut().iter_mut().for_each(|by| *by &= (1 << FRACTION) - 1);
        for axis in 0..dimensions {
            let mut step = in_plane(&corners[..4], axis, &shares);
            if dimensions == 3 {
                step = between(step, in_plane(&corners[4..], axis, &shares), shares[2]);
            }
            for lane in 0..LANES {
                let by =
                    (moves[axis][lane] + step[lane]).max(low[axis][lane]).min(high[axis][lane]);
                moves[axis][lane] = by;
                furthest[lane] = furthest[lane].max(by.abs());
            }
        }
        taken += 1;
        if taken % PERIOD == 0 {
            if moves == earlier {
                steps = taken + (steps - taken) % PERIOD;
            }
            earlier = moves;
        }
    }
    for (lane, path) in paths.iter_mut().enumerate() {
        path.moves = from_fn(|axis| moves[axis][lane]);
        path.furthest = furthest[lane];
    }
}

impl Tiled for Paths {
    fn describe(&self) -> String {
        format!("flows_to_labels with paths of up to {} voxels", self.reach)
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.tile(&part.region).held.into()
    }

    /// On a GPU, the count of the foreground's voxels and their list.
    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.map(|_| voxels(&extents.output).saturating_add(1).saturating_mul(4))
            .into_iter()
            .collect()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        0.25 * (self.steps * self.dimensions) as f64 * voxels(&extents.output) as f64
    }

    fn run_cpu(&self, mut work: CpuWork<'_>) -> Result<()> {
        if self.dimensions == 2 {
            self.follow_tile::<2>(&mut work)
        } else {
            self.follow_tile::<4>(&mut work)
        }
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output, scratch, stream, .. } = work;
        let mut args = self.tile(&part.region).args();
        let buffers = [inputs[0].data, scratch[0], output];
        clear(stream, scratch[0], 1)?;
        let list = kernel("list_foreground", self.dimensions, stream);
        launch(stream, &list, [part.region.voxels(), 1], &buffers, &args)?;
        let [count] = stream.download_words(scratch[0])?;
        args.extend([self.steps, self.reach].map(Arg::Size));
        let follow = kernel("follow_paths", self.dimensions, stream);
        launch(stream, &follow, [count as usize, self.steps], &buffers, &args)
    }
}
