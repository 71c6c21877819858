//! Sampling through an affine map on the CPU, with the arithmetic of `resample.cl`.

use std::ops::Range;

use bytemuck::Pod;
use voxelmill_core::Result;
use voxelmill_engine::contract::CpuWork;

use super::resample::{InputAxis, Interpolator, Resample};
use crate::common::keys::with_key;
use crate::common::{elements, elements_mut};
use crate::geometry::fixed::split;
use crate::geometry::pixel::{Pixel, blend, with_types};
use crate::geometry::{X, Y, Z};

pub fn resample(step: &Resample, work: CpuWork<'_>) -> Result<()> {
    match step.method {
        Interpolator::Nearest { element, outside } => {
            with_key!(element, K => {
                let outside: K = bytemuck::pod_read_unaligned(&outside.to_le_bytes()[..element]);
                for_each_row(step, work, outside, nearest::<K>)
            })
        }
        Interpolator::Linear(types, outside) => with_types!(types, linear(step, work, outside)),
        Interpolator::Cubic(outside) => {
            for_each_row(step, work, outside, interpolate::<f32, f32, 4>)
        }
    }
}

fn linear<F: Pixel, T: Pixel>(step: &Resample, work: CpuWork<'_>, outside: f32) -> Result<()> {
    for_each_row(step, work, T::narrow(outside), interpolate::<F, T, 2>)
}

/// One axis of the input, along a row of output.
#[derive(Clone, Copy)]
struct AxisCursor<'a> {
    place: i64,
    slope: i64,
    spare: u32,
    /// The track's table, as offsets into a volume.
    offsets: &'a [usize],
}

impl<'a> AxisCursor<'a> {
    /// The offsets of the next voxel's taps, and its fraction.
    #[inline(always)]
    fn advance(&mut self, taps: usize, moved: i64) -> (&'a [usize], f32) {
        let (first, fraction) = split((self.place >> self.spare) + moved);
        self.place += self.slope;
        (&self.offsets[first as usize..][..taps], fraction)
    }
}

/// A stretch of one row that lies inside the image.
struct Row<'a> {
    walks: [AxisCursor<'a>; 3],
    keeps_planes: bool,
    /// The displacement of each voxel, or none.
    moves: &'a [[i64; 3]],
}

impl Row<'_> {
    /// Whether it runs along a row of one plane, with four or more voxels to each of the input.
    fn is_enlarged(&self) -> bool {
        let [z, y, x] = self.walks;
        let is_along_row =
            self.keeps_planes && self.moves.is_empty() && [z.slope, y.slope] == [0; 2];
        is_along_row && x.slope > 0 && split((x.slope >> x.spare).saturating_mul(3)).0 == 0
    }

    #[inline(always)]
    fn fill<T>(&self, to: &mut [T], mut sample: impl FnMut([i64; 3]) -> T) {
        if self.moves.is_empty() {
            to.fill_with(|| sample([0; 3]));
        } else {
            to.iter_mut().zip(self.moves).for_each(|(to, &by)| *to = sample(by));
        }
    }
}

fn nearest<K: Pod>(from: &[K], to: &mut [K], row: &Row<'_>) {
    let [mut z, mut y, mut x] = row.walks;
    row.fill(
        to,
        #[inline(always)]
        |by| from[z.advance(1, by[0]).0[0] + y.advance(1, by[1]).0[0] + x.advance(1, by[2]).0[0]],
    );
}

fn interpolate<F: Pixel, T: Pixel, const TAPS: usize>(from: &[F], to: &mut [T], row: &Row<'_>) {
    let [mut z, mut y, mut x] = row.walks;
    if TAPS == 2 && row.is_enlarged() {
        return enlarge(from, to, row);
    }
    row.fill(
        to,
        #[inline(always)]
        |by| {
            let rows = y.advance(TAPS, by[1]);
            let columns = x.advance(TAPS, by[2]);
            T::narrow(if row.keeps_planes {
                in_plane::<F, TAPS>(from, z.advance(1, 0).0[0], rows, columns)
            } else {
                let (planes, fraction) = z.advance(TAPS, by[0]);
                let mut values = [0.0; 4];
                for tap in 0..TAPS {
                    values[tap] = in_plane::<F, TAPS>(from, planes[tap], rows, columns);
                }
                combine::<TAPS>(values, fraction)
            })
        },
    );
}

/// Linear interpolation that reads four values once for all the voxels between them.
fn enlarge<F: Pixel, T: Pixel>(from: &[F], to: &mut [T], row: &Row<'_>) {
    let [mut z, mut y, x] = row.walks;
    let plane = z.advance(1, 0).0[0];
    let (rows, down) = y.advance(2, 0);
    let mut held = None;
    let mut square = [[0.0; 2]; 2];
    let mut position = x.place;
    for to in to {
        let (first, along) = split(position >> x.spare);
        position += x.slope;
        if held != Some(first) {
            held = Some(first);
            let columns = &x.offsets[first as usize..][..2];
            for (pair, line) in square.iter_mut().zip(rows) {
                pair[0] = from[plane + line + columns[0]].to_f32();
                pair[1] = from[plane + line + columns[1]].to_f32();
            }
        }
        let [upper, lower] = square;
        *to = T::narrow(blend(
            blend(upper[0], upper[1], along),
            blend(lower[0], lower[1], along),
            down,
        ));
    }
}

#[inline(always)]
fn in_plane<F: Pixel, const TAPS: usize>(
    from: &[F],
    plane: usize,
    rows: (&[usize], f32),
    columns: (&[usize], f32),
) -> f32 {
    let mut along_y = [0.0; 4];
    let mut along_x = [0.0; 4];
    for (along_y, row) in along_y.iter_mut().zip(rows.0) {
        for (along_x, column) in along_x.iter_mut().zip(columns.0) {
            *along_x = from[plane + row + column].to_f32();
        }
        *along_y = combine::<TAPS>(along_x, columns.1);
    }
    combine::<TAPS>(along_y, rows.1)
}

#[inline(always)]
fn combine<const TAPS: usize>(values: [f32; 4], t: f32) -> f32 {
    if TAPS == 2 {
        return blend(values[0], values[1], t);
    }
    let s = 1.0 - t;
    let outer = s * s * s * values[0] + t * t * t * values[3];
    let inner =
        (4.0 + t * t * (3.0 * t - 6.0)) * values[1] + (4.0 + s * s * (3.0 * s - 6.0)) * values[2];
    (outer + inner) * (1.0 / 6.0)
}

#[inline(always)]
fn is_inside(tracks: &[InputAxis; 3], spare: u32, voxel: [usize; 3], moved: [i64; 3]) -> bool {
    tracks.iter().zip(moved).all(|(InputAxis { coordinate, bounds, .. }, by)| {
        (bounds[0]..=bounds[1]).contains(&((coordinate.at(voxel) >> spare) + by))
    })
}

/// The columns of a row that lie inside the image. A line crosses a box only once.
fn inside(tracks: &[InputAxis; 3], spare: u32, [z, y, width]: [usize; 3]) -> Range<usize> {
    let holds = |x: &usize| is_inside(tracks, spare, [z, y, *x], [0; 3]);
    let first = (0..width).find(holds).unwrap_or(width);
    first..(first..width).rfind(holds).map_or(first, |last| last + 1)
}

fn for_each_row<F: Pod, T: Pod>(
    step: &Resample,
    work: CpuWork<'_>,
    outside: T,
    sample: fn(&[F], &mut [T], &Row<'_>),
) -> Result<()> {
    let CpuWork { part, inputs, output, cancel, .. } = work;
    let tracks = step.tracks(&part.region, inputs[0].cover);
    let spare = step.spare();
    let [.., depth, height, width] = part.region.shape;
    let held = inputs[0].cover.shape();
    let offsets = [(0, held[Y] * held[X]), (1, held[X]), (2, 1)].map(|(nth, stride)| {
        tracks[nth].table.iter().map(|&at| at as usize * stride).collect::<Vec<_>>()
    });
    let from = elements::<F>(inputs[0].data);
    let volume = held[Z] * held[Y] * held[X];
    let field = step.field.as_ref().map(|field| field.within(&part.region));
    let mut moves = Vec::new();
    for (row, to) in elements_mut::<T>(output).chunks_exact_mut(width).enumerate() {
        cancel.check()?;
        let z = row / height % depth;
        let y = row % height;
        let columns = if let Some(field) = &field {
            field.row(z, y, &mut moves);
            0..width
        } else {
            inside(&tracks, spare, [z, y, width])
        };
        let walks = [0, 1, 2].map(|nth| {
            let [place, next] =
                [0, 1].map(|on| tracks[nth].coordinate.at([z, y, columns.start + on]));
            AxisCursor { place, slope: next - place, spare, offsets: &offsets[nth] }
        });
        to[..columns.start].fill(outside);
        to[columns.end..].fill(outside);
        let stretch = Row { walks, keeps_planes: step.taps[0] == 1, moves: &moves };
        sample(&from[row / height / depth * volume..], &mut to[columns], &stretch);
        for (x, _) in
            moves.iter().enumerate().filter(|&(x, &by)| !is_inside(&tracks, spare, [z, y, x], by))
        {
            to[x] = outside;
        }
    }
    Ok(())
}
