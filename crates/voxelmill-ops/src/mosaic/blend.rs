//! Computing a box of the fused image, row by row, from the tiles that reach into it.

use std::array::from_fn;
use std::iter::once;

use voxelmill_core::{Cancel, DType, ImageInfo, Region, Result};

use super::fuse::Blend;
use super::layout::Layout;
use super::reading::Mask;
use super::shading::{Shading, across};
use crate::common::element::{Element, with_element};
use crate::common::volume::indices;
use crate::common::{elements, elements_mut, with_simd};

/// The flat field is exact at every so many pixels of a row, and linear between them.
const KNOTS: usize = 16;

pub struct Blender {
    /// Relative to the fused image.
    pub layout: Layout,
    pub tiles: Vec<ImageInfo>,
    /// For each tile, whether NaN stands for its empty corners.
    pub has_gaps: Vec<bool>,
    /// That of the result.
    pub dtype: DType,
    pub blend: Blend,
    /// For each channel, or none.
    pub shading: Vec<Shading>,
}

/// What one tile gives to a box.
pub struct Share {
    pub tile: usize,
    /// The voxels of the fused image.
    pub covered: Region,
    /// The voxels of the tile that those are interpolated from.
    pub needed: Region,
}

/// The voxels, relative to the nearest one, and the weights with which Catmull–Rom's spline
/// samples a tile that lies at `position`.
pub fn taps(position: f64) -> Vec<(isize, f64)> {
    let offset = position.round() - position;
    if offset == 0.0 {
        return vec![(0, 1.0)];
    }
    let (first, t) = (offset.floor() as isize - 1, offset - offset.floor());
    let weights = [
        t * ((2.0 - t) * t - 1.0),
        t * t * (3.0 * t - 5.0) + 2.0,
        t * ((4.0 - 3.0 * t) * t + 1.0),
        t * t * (t - 1.0),
    ];
    (first..).zip(weights.map(|weight| weight / 2.0)).collect()
}

/// A share with its pixels, for one timepoint and channel.
struct Piece<'a> {
    share: &'a Share,
    bytes: &'a [u8],
    mask: Option<Mask>,
    taps: [Vec<(isize, f64)>; 3],
    /// The fused image's index of the tile's first voxel.
    corner: [usize; 3],
}

/// The buffers of one row.
#[derive(Default)]
struct Rows {
    /// The tile's, after interpolating along z and y, and then along x.
    gathered: Vec<f64>,
    sampled: Vec<f64>,
    values: Vec<f64>,
    weights: Vec<f64>,
}

impl Blender {
    pub fn share(&self, tile: usize, region: &Region) -> Option<Share> {
        let (position, size) = (self.layout.positions[tile], self.layout.sizes[tile]);
        let corner = position.map(|at| at.round() as usize);
        let place = (0..3).fold(*region, |all, axis| {
            all.with_range(2 + axis, corner[axis]..corner[axis] + size[axis])
        });
        let covered = place.intersect(region)?;
        let needed = (0..3).fold(covered, |all, axis| {
            let (range, halo) =
                (covered.range(2 + axis), if position[axis].fract() == 0.0 { 0 } else { 2 });
            all.with_range(
                2 + axis,
                (range.start - corner[axis]).saturating_sub(halo)
                    ..(range.end - corner[axis] + halo).min(size[axis]),
            )
        });
        Some(Share { tile, covered, needed })
    }

    pub fn shares(&self, region: &Region) -> Vec<Share> {
        let near = self.layout.near(
            from_fn(|axis| region.start[2 + axis] as f64),
            from_fn(|axis| region.shape[2 + axis]),
        );
        near.into_iter().filter_map(|tile| self.share(tile, region)).collect()
    }

    /// Fills `output` with `region`, from each share's needed voxels.
    pub fn fill(
        &self,
        region: &Region,
        shares: &[(Share, &[u8])],
        output: &mut [u8],
        cancel: &Cancel,
    ) -> Result<()> {
        let dtype = self.dtype;
        let [frames, channels, depth, height, width] = region.shape;
        let mut rows = Rows::default();
        let mut lines = output.chunks_mut(width * dtype.size());
        for (volume, [_, t, c]) in indices([1, frames, channels]).enumerate() {
            let [t, c] = [region.start[0] + t, region.start[1] + c];
            let pieces = shares.iter().map(|(share, bytes)| {
                let position = self.layout.positions[share.tile];
                let own = share.needed.with_range(0, t..t + 1).with_range(1, c..c + 1);
                let bytes = &bytes[volume * own.voxels() * self.tiles[share.tile].dtype.size()..];
                let mask = Mask::of(&self.tiles[share.tile], own)?;
                Ok(Piece {
                    share,
                    bytes,
                    mask,
                    taps: position.map(taps),
                    corner: position.map(|at| at.round() as usize),
                })
            });
            let pieces: Vec<_> = pieces.collect::<Result<_>>()?;
            for ([z, y, _], line) in indices([depth, height, 1]).zip(&mut lines) {
                cancel.check()?;
                let at = [region.start[2] + z, region.start[3] + y];
                for buffer in [&mut rows.values, &mut rows.weights] {
                    buffer.clear();
                    buffer.resize(width, 0.0);
                }
                for piece in pieces.iter().filter(|piece| {
                    (0..2).all(|axis| piece.share.covered.range(2 + axis).contains(&at[axis]))
                }) {
                    let at = from_fn(|axis| at[axis] - piece.corner[axis]);
                    self.sample(piece, at, &mut rows);
                    self.even_out(piece, c, at[1], &mut rows.sampled);
                    with_simd!(_ => self.add(piece, at, region.start[4], &mut rows));
                }
                with_element!(dtype, T => store::<T>(&rows.values, elements_mut(line)));
            }
        }
        Ok(())
    }

    /// Interpolates the tile's row at (z, y). Its empty corners become NaN.
    fn sample(&self, piece: &Piece<'_>, at: [usize; 2], rows: &mut Rows) {
        let Share { covered, needed, tile } = piece.share;
        let (dtype, length) = (self.tiles[*tile].dtype, needed.shape[4]);
        rows.gathered.clear();
        rows.gathered.resize(length + 4, 0.0);
        for (&(dz, along_z), &(dy, along_y)) in
            piece.taps[0].iter().flat_map(|z| piece.taps[1].iter().map(move |y| (z, y)))
        {
            let [z, y] = [(0, dz), (1, dy)].map(|(axis, by)| {
                (at[axis] - needed.start[2 + axis])
                    .saturating_add_signed(by)
                    .min(needed.shape[2 + axis] - 1)
            });
            let (from, to) = (
                &piece.bytes[(z * needed.shape[3] + y) * length * dtype.size()..],
                &mut rows.gathered[2..][..length],
            );
            with_element!(dtype, T => gather::<T>(elements(from), along_z * along_y, to));
            if let Some(mask) = &piece.mask {
                (0..length).filter(|&x| !mask.has([z, y, x])).for_each(|x| to[x] = f64::NAN);
            }
        }
        let (first, last) = (rows.gathered[2], rows.gathered[length + 1]);
        rows.gathered[..2].fill(first);
        rows.gathered[length + 2..].fill(last);
        rows.sampled.clear();
        rows.sampled.resize(covered.shape[4], 0.0);
        let start = 2 + covered.start[4] - piece.corner[2] - needed.start[4];
        for &(by, weight) in &piece.taps[2] {
            gather(&rows.gathered[start.saturating_add_signed(by)..], weight, &mut rows.sampled);
        }
    }

    fn even_out(&self, piece: &Piece<'_>, channel: usize, y: usize, row: &mut [f64]) {
        let Some(shading) = self.shading.get(channel) else { return };
        let [_, height, width] = self.layout.sizes[piece.share.tile];
        let gain = |knot: usize| {
            shading.flat([across(y as f64, height), across((knot * KNOTS) as f64, width)]).recip()
        };
        let start = piece.share.covered.start[4] - piece.corner[2];
        let (head, rest) = row.split_at_mut((KNOTS - start % KNOTS).min(row.len()));
        let mut after = gain(start / KNOTS);
        with_simd!(_ => for (knot, run) in (start / KNOTS..).zip(once(head).chain(rest.chunks_mut(KNOTS))) {
            let before = std::mem::replace(&mut after, gain(knot + 1));
            let first = start.saturating_sub(knot * KNOTS) as u32;
            for (x, value) in (first..).zip(run) {
                let gain = before + (after - before) * (f64::from(x) / KNOTS as f64);
                *value = shading.background + (*value - shading.background) * gain;
            }
        });
    }

    /// A voxel's weight is the product of its distances from the tile's faces, so tiles fade into
    /// each other across an overlap of any width. The mean is a running one, which keeps equal
    /// values exactly.
    #[inline(always)]
    fn add(&self, piece: &Piece<'_>, [z, y]: [usize; 2], left: usize, rows: &mut Rows) {
        let size = self.layout.sizes[piece.share.tile].map(|length| length as f64);
        let inside = |at: f64, length: f64| (at + 0.5).min(length - at - 0.5);
        let outer = inside(z as f64, size[0]) * inside(y as f64, size[1]);
        let first = piece.share.covered.start[4];
        let start = (first - piece.corner[2]) as f64;
        let cells = rows.values[first - left..].iter_mut().zip(&mut rows.weights[first - left..]);
        let has_gaps = self.has_gaps[piece.share.tile];
        let [is_nearest, is_max] = [Blend::Nearest, Blend::Max].map(|blend| blend == self.blend);
        // It chooses among results without branching, so that it is vectorised.
        for (x, ((value, total), &own)) in (0_u32..).zip(cells.zip(&rows.sampled)) {
            let weight = outer * inside(start + f64::from(x), size[2]);
            let is_first = *total == 0.0;
            let (blended, sum) = if is_nearest {
                (if weight > *total { own } else { *value }, weight.max(*total))
            } else if is_max {
                (value.max(own), *total)
            } else {
                let mean = *value + (own - *value) * (weight / (*total + weight));
                (if value.is_finite() { mean } else { *value }, *total + weight)
            };
            let takes_own = is_first & !(own.is_nan() & has_gaps);
            let later = if own.is_nan() { *value } else { blended };
            *value = if takes_own { own } else { later };
            let sum = if is_first { weight } else { sum };
            *total = if own.is_nan() { *total } else { sum };
        }
    }
}

fn gather<T: Element>(from: &[T], weight: f64, to: &mut [f64]) {
    with_simd!(_ => for (to, from) in to.iter_mut().zip(from) {
        *to += weight * from.to_f64();
    });
}

fn store<T: Element>(values: &[f64], to: &mut [T]) {
    with_simd!(_ => for (to, &value) in to.iter_mut().zip(values) {
        *to = T::from_f64(value).0;
    });
}
