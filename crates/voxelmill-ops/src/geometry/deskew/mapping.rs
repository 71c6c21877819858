//! Where in the raw stack a deskewed voxel lies.
//!
//! A voxel has a fractional plane index, and a position along the sheet. Each plane starts `shear`
//! pixels further along the sheet than the one before, so in plane `k` the foot of the
//! perpendicular from the voxel is at `u = along - k * shear`. Interpolating between the feet in
//! the two nearest planes is orthogonal interpolation, as in clEsperanto. Shapes and orientation
//! are those of pyclesperanto for the coverslip view, and of pycudadecon for the shear.

use voxelmill_core::{Coverage, Error, Face, Geometry, ImageInfo, Region, Result};

use crate::geometry::fixed::{
    Linear, Local, MAX_TRAVEL, PLACES, above, below, places_for, split, to_fixed, window,
};
use crate::geometry::{Y, Z};

pub struct Mapping {
    /// The index of the skew axis.
    pub u: usize,
    pub rotates: bool,
    reverse: bool,
    /// The stack's number of planes, and its length along `u`.
    planes: usize,
    length: usize,
    plane: Linear,
    along: Linear,
    /// `u` at the fractional plane, which the taps lie within `reach` of.
    between: Linear,
    reach: usize,
    shear: i64,
    places: u32,
}

/// A linear function of an output voxel's z and skew axis.
#[derive(Clone, Copy)]
struct Line {
    per_z: f64,
    per_u: f64,
    offset: f64,
}

impl Mapping {
    /// Gives the mapping and the result's description. `raw` must have a spacing along the skew
    /// axis. The result is moved by `shift` voxels along z and that axis.
    pub fn new(
        geometry: Geometry,
        raw: &ImageInfo,
        rotates: bool,
        shift: [f64; 2],
    ) -> Result<(Self, ImageInfo)> {
        let u = geometry.skew_axis().index();
        let pixel = raw.spacing[u].ok_or_else(|| Error::internal("a pixel size is missing"))?;
        let planes = raw.shape[Z] as f64;
        let length = raw.shape[u] as f64;
        let gap = geometry.plane_distance() / pixel;
        let shear = geometry.shear().abs() / pixel;
        let (sin, cos) = geometry.angle.to_radians().sin_cos();
        // Where the first plane of the scan lies, across the planes and along them, in pixels.
        let first = raw.inset[Z] / geometry.step;
        let first = if geometry.reverse { 1.0 - planes - first } else { first };
        let (across, up) = (first * gap, raw.inset[u] / pixel + first * shear);
        let (depth, width, plane, along, corner);
        if rotates {
            // How far each plane starts from the one before, along the coverslip and downwards.
            let advance = gap * sin + shear * cos;
            let sinking = if geometry.objective { gap * cos } else { 0.0 };
            // Like pyclesperanto, round a half up even where sin(30°) falls just short of it.
            let count = |extent: f64| (extent + 1e-6).round().max(1.0);
            depth = count(length * sin + planes * sinking);
            width = count(length * cos + planes * advance);
            // Height falls as z rises.
            let top = depth - 1.0 - (planes - 1.0) * sinking;
            plane = Line { per_z: cos / gap, per_u: sin / gap, offset: -top * cos / gap };
            along = Line { per_z: -sin, per_u: cos, offset: top * sin };
            corner = (cos * across - sin * up - top, sin * across + cos * up);
        } else {
            (depth, width) = (planes, length + (planes * shear + 1e-6).floor());
            plane = Line { per_z: 1.0, per_u: 0.0, offset: 0.0 };
            along =
                Line { per_z: 0.0, per_u: 1.0, offset: 0.5 * (length - width + planes * shear) };
            corner = (across, up + along.offset);
        }
        let [plane, along] = [plane, along].map(|line| Line {
            offset: line.offset - line.per_z * shift[0] - line.per_u * shift[1],
            ..line
        });
        let travel = |line: Line| line.per_z.abs() * depth + line.per_u.abs() * width;
        let travel = (travel(plane) + planes + 2.0) * shear.max(1.0) + travel(along) + length;
        if travel.is_nan() || travel > MAX_TRAVEL {
            return Err(Error::input(format!(
                "deskew: a step of {:?} µm at {:?}° is out of all proportion to pixels of {pixel:?} µm. Give the angle in degrees and both lengths in µm.",
                geometry.step, geometry.angle
            )));
        }
        let precision = places_for(travel);
        let linear = |Line { per_z, per_u, offset }| {
            let slopes = if u == Y { [per_z, per_u, 0.0] } else { [per_z, 0.0, per_u] };
            Linear::new(slopes, offset, precision)
        };
        let mapping = Self {
            u,
            rotates,
            reverse: geometry.reverse,
            planes: raw.shape[Z],
            length: raw.shape[u],
            plane: linear(plane),
            along: linear(along),
            between: linear(Line {
                per_z: along.per_z - shear * plane.per_z,
                per_u: along.per_u - shear * plane.per_u,
                offset: along.offset - shear * plane.offset,
            }),
            reach: if rotates { shear.ceil() as usize + 1 } else { 1 },
            shear: to_fixed(shear, precision) as i64,
            places: precision,
        };

        let mut info = raw.clone();
        info.geometry = Some(Geometry { deskewed: true, ..geometry });
        info.spacing[Z] = Some(if rotates { pixel } else { geometry.plane_distance() });
        for (axis, corner) in [(Z, corner.0), (u, corner.1)] {
            info.move_origin(axis, corner * pixel - raw.inset[axis]);
        }
        if raw.shape[Z] > 0 && raw.shape[u] > 0 {
            (info.shape[Z], info.shape[u]) = (depth as usize, width as usize);
        }
        let shape = std::array::from_fn(|nth| info.shape[Z + nth]);
        info.coverage = Coverage::new(shape, mapping.faces()).map(Into::into);
        Ok((mapping, info))
    }

    /// Within these, all taps of a voxel lie in the stack, as [`Tile::taps`] decides it.
    fn faces(&self) -> Vec<Face> {
        let plane = self.plane.form();
        let along = self.along.form();
        let shear = self.shear as f64 / f64::from(self.places).exp2();
        let second = f64::from(u8::from(self.rotates));
        // A voxel exactly on the last pixel needs no second tap, unless it is rotated.
        let last = (self.length as f64 - 1.0) + (1.0 - second) * (-f64::from(PLACES)).exp2();
        vec![
            Face::flat(plane),
            Face::flat(below(plane, self.planes as f64 - second)),
            Face { level: above(along, second * shear), stairs: Some((-shear, plane)) },
            Face { level: below(along, last), stairs: Some((shear, plane)) },
        ]
    }

    /// The raw box under `region`, with its planes in the order of the scan.
    fn scanned(&self, region: &Region) -> Region {
        let planes = self.plane.spread(&region.shape) + usize::from(self.rotates);
        let first = self.between.lowest(region) - self.reach as i64;
        let length = self.between.spread(&region.shape) + 2 * self.reach + 1;
        (region.with_range(Z, window(self.plane.lowest(region), planes, self.planes)))
            .with_range(self.u, window(first, length, self.length))
    }

    pub fn need(&self, region: &Region) -> Region {
        let scanned = self.scanned(region);
        let planes = scanned.range(Z);
        if self.reverse {
            scanned.with_range(Z, self.planes - planes.end..self.planes - planes.start)
        } else {
            scanned
        }
    }

    pub fn tile(&self, region: &Region) -> Tile {
        let held = self.scanned(region);
        let first_plane = held.start[Z] as i128;
        let first_u = held.start[self.u] as i128;
        let base = (first_u << self.places) + first_plane * i128::from(self.shear);
        Tile {
            plane: self.plane.within(region, first_plane << self.places),
            along: self.along.within(region, base),
            shear: self.shear,
            spare: self.places - PLACES,
            planes: held.shape[Z],
            length: held.shape[self.u],
            reverse: self.reverse,
            rotates: self.rotates,
        }
    }
}

/// The mapping from one box of output to the box of input that it needs. The input box holds every
/// tap that lies in the stack, so a tap outside the box is outside the stack.
pub struct Tile {
    pub plane: Local,
    pub along: Local,
    pub shear: i64,
    /// How many fractional bits coordinates have beyond [`PLACES`].
    pub spare: u32,
    pub planes: usize,
    pub length: usize,
    pub reverse: bool,
    rotates: bool,
}

/// Two neighbours along `u` in one plane.
#[derive(Clone, Copy)]
pub struct TapPair {
    pub plane: usize,
    pub low: usize,
    pub high: usize,
    pub fraction: f32,
}

impl Tile {
    #[inline(always)]
    fn tap_pair(&self, along: i64, plane: i64) -> Option<TapPair> {
        let (low, fraction) = split((along - plane * self.shear) >> self.spare);
        let high = low + i64::from(self.rotates || fraction > 0.0);
        let is_inside = (0..self.planes as i64).contains(&plane) && low >= 0;
        (is_inside && high < self.length as i64).then(|| TapPair {
            plane: if self.reverse { self.planes - 1 - plane as usize } else { plane as usize },
            low: low as usize,
            high: high as usize,
            fraction,
        })
    }

    /// The tap pairs in the planes before and after a voxel, and its position between those planes.
    /// A sheared voxel lies in one plane. `None` if any tap is outside the stack.
    #[inline(always)]
    pub fn taps(&self, voxel: [usize; 3]) -> Option<(TapPair, TapPair, f32)> {
        let (plane, fraction) = split(self.plane.at(voxel) >> self.spare);
        let along = self.along.at(voxel);
        let before = self.tap_pair(along, plane)?;
        Some((
            before,
            if self.rotates { self.tap_pair(along, plane + 1)? } else { before },
            fraction,
        ))
    }
}
