//! Where a tile lies in the extended image, and how its fields and transforms are laid out.
//!
//! A kernel with one plane works on each plane alone. A plane is then *folded* to (y, 1, x), so
//! that the fused pass along the first axis serves y and the pass along the second drops out.

use std::array::from_fn;
use std::ops::Range;

use voxelmill_core::{Cover, DType, Region, Shape};
use voxelmill_engine::contract::Extents;

use super::volume::Volume;
use super::workspace::{Levels, Lookup, OUTSIDE, product};
use crate::common::edge::Edge;

/// Global indices along z, y and x, which may lie beyond the image.
pub type Domain = [Range<i64>; 3];

/// The smallest length of at least `least` that has a fast transform. Each length needs its own
/// kernels compiled, so there are at most 13 in an octave.
pub fn fast_length(least: usize) -> usize {
    let is_smooth = |length: &usize| {
        let without = |mut rest: usize, prime: usize| {
            while rest.is_multiple_of(prime) {
                rest /= prime;
            }
            rest
        };
        [2, 3, 5, 7].into_iter().fold(*length, without) == 1
    };
    let step = if least <= 64 { 16 } else { (1 << least.ilog2() >> 5).max(4) };
    (least.max(1).next_multiple_of(step)..).step_by(step).find(is_smooth).unwrap_or(least)
}

/// The folded shape of a tile's fields and of their transforms.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub domain: [usize; 3],
    pub lengths: [usize; 3],
}

impl Layout {
    /// A field's row, which is padded to whole cache lines.
    pub fn pitch(&self) -> usize {
        self.domain[2].next_multiple_of(16)
    }

    pub fn field_floats(&self) -> usize {
        product(&[self.domain[0], self.domain[1], self.pitch()])
    }

    pub fn offset(&self, [z, y, x]: [usize; 3]) -> usize {
        (z * self.domain[1] + y) * self.pitch() + x
    }

    /// The layout in which a kernel's own planes are transformed.
    pub fn of_kernel(&self, kernel: &Volume) -> Self {
        Self { domain: [kernel.shape[0], self.lengths[1], self.lengths[2]], ..*self }
    }

    /// Puts the kernel's centre at the origin of each plane.
    pub fn kernel_lookup(&self, kernel: &Volume) -> Lookup {
        let [planes, rows, columns] = kernel.shape;
        let wrapped = |size: usize, length: usize, stride: usize| {
            let taps = (0..length).map(|at| (at + size / 2) % length);
            taps.map(|tap| if tap < size { tap * stride } else { OUTSIDE }).collect::<Vec<_>>()
        };
        let mut offsets = [
            (0..planes).map(|z| z * rows * columns).collect(),
            wrapped(rows, self.lengths[1], columns),
            wrapped(columns, self.lengths[2], 1),
        ];
        offsets[2].resize(self.of_kernel(kernel).pitch(), OUTSIDE);
        Lookup { dtype: DType::F32, start: 0, offsets, levels: Levels::UNCHANGED }
    }
}

/// A box of a field.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: [usize; 3],
    pub shape: [usize; 3],
}

/// One of the volumes, or planes, that are filtered separately.
#[derive(Clone, Copy)]
pub struct Unit {
    pub t: usize,
    pub c: usize,
    /// Zero for a volume.
    pub plane: usize,
}

/// An image with its extension, and the kernels' size. Lengths are along z, y and x.
#[derive(Clone, Copy)]
pub struct Frame {
    pub image: [usize; 3],
    pub dtype: DType,
    pub edge: Edge,
    /// How far the image is extended on each side.
    pub extension: [usize; 3],
    /// Odd, and as large as any kernel.
    pub kernel: [usize; 3],
    /// Zeros after the domain, which keep a transform from wrapping around.
    pub gap: [usize; 3],
    /// The longest transform needed. At this length, whatever wraps around lands in voxels that are
    /// not used.
    pub period: [usize; 3],
}

pub fn spatial(shape: &Shape) -> [usize; 3] {
    [shape[2], shape[3], shape[4]]
}

impl Frame {
    pub fn is_planar(&self) -> bool {
        self.kernel[0] == 1
    }

    /// Whether the image's type has NaN and infinity.
    pub fn may_miss_voxels(&self) -> bool {
        self.dtype.is_float()
    }

    pub fn fold(&self, [z, y, x]: [usize; 3]) -> [usize; 3] {
        if self.is_planar() { [y, z.min(1), x] } else { [z, y, x] }
    }

    pub fn folded(&self, kernel: Volume) -> Volume {
        Volume { shape: self.fold(kernel.shape), ..kernel }
    }

    /// The number of units along t, c and z.
    pub fn unit_counts(&self, shape: &Shape) -> [usize; 3] {
        [shape[0], shape[1], if self.is_planar() { shape[2] } else { 1 }]
    }

    /// The units of `region` with their places in its output, channel by channel, so that each
    /// channel's kernels are transformed once.
    pub fn units(&self, region: &Region) -> impl Iterator<Item = (usize, Unit)> + use<> {
        let [times, channels, planes] = self.unit_counts(&region.shape);
        let start = region.start;
        let is_planar = self.is_planar();
        (0..times * channels * planes).map(move |index| {
            let c = index / planes / times;
            let t = index / planes % times;
            let z = index % planes;
            let plane = if is_planar { start[2] + z } else { 0 };
            ((t * channels + c) * planes + z, Unit { t: start[0] + t, c: start[1] + c, plane })
        })
    }

    /// `inner` plus a halo, clipped to the extended image.
    pub fn around(&self, inner: &Domain, halo: [usize; 3]) -> Domain {
        from_fn(|axis| {
            let halo = halo[axis] as i64;
            let extension = self.extension[axis] as i64;
            (inner[axis].start - halo).max(-extension)
                ..(inner[axis].end + halo).min(self.image[axis] as i64 + extension)
        })
    }

    /// The largest domain of a call whose first input is the image.
    pub fn largest_domain(&self, extents: Extents<'_>, halo: [usize; 3]) -> [usize; 3] {
        let output = spatial(&extents.output);
        let held = spatial(&extents.inputs[0]);
        from_fn(|axis| (output[axis] + 2 * halo[axis]).min(held[axis] + 2 * self.extension[axis]))
    }

    /// The image voxels that `domain` maps to, in the timepoints and channels of `region`.
    pub fn need(&self, region: &Region, domain: &Domain) -> Cover {
        (0..3).fold(Cover::from(*region), |cover, axis| {
            cover.with(axis + 2, self.edge.sources(domain[axis].clone(), self.image[axis] as i64))
        })
    }

    pub fn layout(&self, domain: [usize; 3]) -> Layout {
        let [domain, gap, period, kernel] =
            [domain, self.gap, self.period, self.kernel].map(|lengths| self.fold(lengths));
        let [z, y, x] =
            from_fn(|axis| (domain[axis] + gap[axis]).min(period[axis]).max(kernel[axis]));
        let rows = if y == 1 { 1 } else { fast_length(y) };
        Layout { domain, lengths: [fast_length(z), rows, 2 * fast_length(x.div_ceil(2))] }
    }

    pub fn window(&self, inner: &Domain, domain: &Domain) -> Window {
        let start = from_fn(|axis| (inner[axis].start - domain[axis].start) as usize);
        Window { start: self.fold(start), shape: self.fold(lengths(inner)) }
    }

    /// Reads a unit's `domain` from an input, whose index along an axis is `source(axis, at)`.
    pub fn lookup(
        &self,
        (held, dtype): (&Cover, DType),
        unit: Unit,
        domain: &Domain,
        levels: Levels,
        source: impl Fn(usize, i64) -> Option<i64>,
    ) -> Lookup {
        let shape = held.shape();
        let offset = |axis: usize, index: usize| {
            held.0[axis].position(index) * shape[axis + 1..].iter().product::<usize>()
        };
        let [z, y, mut x] = from_fn(|axis| {
            let entry =
                |at| source(axis, at).map_or(OUTSIDE, |index| offset(axis + 2, index as usize));
            domain[axis].clone().map(entry).collect::<Vec<_>>()
        });
        x.resize(self.layout(lengths(domain)).pitch(), OUTSIDE);
        let offsets =
            if self.is_planar() { [y, vec![offset(2, unit.plane)], x] } else { [z, y, x] };
        Lookup { dtype, start: offset(0, unit.t) + offset(1, unit.c), offsets, levels }
    }

    /// Reads the image itself, extended by `reach`, which is at most the frame's extension.
    pub fn image_lookup(
        &self,
        held: &Cover,
        unit: Unit,
        domain: &Domain,
        levels: Levels,
        reach: [usize; 3],
    ) -> Lookup {
        self.lookup((held, self.dtype), unit, domain, levels, |axis, at| {
            let length = self.image[axis] as i64;
            let reach = reach[axis] as i64;
            self.edge.source(at, length).filter(|_| (-reach..length + reach).contains(&at))
        })
    }
}

pub fn domain_of(region: &Region) -> Domain {
    from_fn(|axis| region.range(axis + 2).start as i64..region.range(axis + 2).end as i64)
}

pub fn lengths(domain: &Domain) -> [usize; 3] {
    from_fn(|axis| (domain[axis].end - domain[axis].start) as usize)
}
