//! A map from the voxels of one image to those of another.

use std::array::from_fn;
use std::sync::Arc;

use serde_json::Value as Json;
use voxelmill_core::{Axis, Error, ImageInfo, Result, Table};

use crate::common::linear::{Affine, Point, determinant};
use crate::common::volume::indices;
use crate::declare::{Argument, Kind, Writer};
use crate::geometry::Field;
use crate::params::Value;

/// Where an image's voxels lie, along z, y and x.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    /// Zero for an axis that the image lacks.
    pub lengths: Point,
    /// In µm, or zero where it is unknown.
    pub spacing: Point,
    pub origin: Point,
}

impl Grid {
    pub fn of(info: &ImageInfo) -> Self {
        let length = |axis: Axis| info.shape[axis.index()] * usize::from(info.axes.contains(axis));
        Self {
            lengths: Axis::SPATIAL.map(|axis| length(axis) as f64),
            spacing: from_fn(|axis| info.spacing[2 + axis].unwrap_or(0.0)),
            origin: from_fn(|axis| info.origin[2 + axis]),
        }
    }

    pub fn shape(&self) -> [usize; 3] {
        self.lengths.map(|length| (length as usize).max(1))
    }

    /// From voxels to µm. An unknown spacing counts as one.
    pub fn to_physical(self) -> Affine {
        Affine::scaling(self.spacing.map(|size| if size > 0.0 { size } else { 1.0 }), self.origin)
    }
}

/// What `register` finds: for each voxel of the fixed image, its place in the moving one.
#[derive(Clone, Debug, PartialEq)]
pub struct Transform {
    pub(super) fixed: Grid,
    pub(super) moving: Grid,
    /// It follows the displacement.
    pub(super) affine: Affine,
    /// In voxels of the fixed image.
    pub(super) field: Option<Arc<Field>>,
    pub(super) correlation: f64,
}

const VERSION: f64 = 1.0;
/// The rows of a transform's table. The displacements of its control points follow.
const PARTS: [&str; 15] = [
    "version, correlation, smallest jacobian",
    "matrix z",
    "matrix y",
    "matrix x",
    "offset",
    "fixed shape",
    "fixed spacing",
    "fixed origin",
    "moving shape",
    "moving spacing",
    "moving origin",
    "grid start",
    "grid step",
    "grid shape",
    "displacements",
];
const MAX_INVERSE_POINTS: f64 = 1e6;

impl Transform {
    /// The place in the moving image of a voxel of the fixed one, as z, y and x.
    pub fn map_point(&self, voxel: [f64; 3]) -> [f64; 3] {
        let by = self.field.as_ref().map_or([0.0; 3], |field| field.at(voxel));
        self.affine.map(from_fn(|axis| voxel[axis] + by[axis]))
    }

    /// How alike the images' details are under it, from 0 to 1.
    pub fn correlation(&self) -> f64 {
        self.correlation
    }

    /// The least factor by which it changes a volume in µm³. At zero it would fold.
    pub fn smallest_jacobian(&self) -> f64 {
        determinant(self.physical().matrix) * self.field.as_deref().map_or(1.0, smallest_jacobian)
    }

    /// The affine part, from µm to µm.
    pub(super) fn physical(&self) -> Affine {
        self.fixed.to_physical().inverse().then(&self.affine).then(&self.moving.to_physical())
    }

    /// The transform from the moving image to the fixed one. A deformation is fitted anew, on a finer grid.
    pub fn inverse(&self) -> Self {
        let back = self.affine.inverse();
        let field = self.field.as_ref().map(|field| {
            let lengths = self.moving.shape().map(|length| length as f64 - 1.0);
            let stretch =
                |axis: usize| self.moving.shape()[axis] as f64 / self.fixed.shape()[axis] as f64;
            let finer = (MAX_INVERSE_POINTS / field.values.len() as f64).cbrt().clamp(1.0, 2.0);
            let step: Point = from_fn(|axis| field.step[axis] * stretch(axis) / finer);
            let margin = |axis: usize| if lengths[axis] > 0.0 { 2.0 } else { 0.0 };
            let shape = from_fn(|axis| {
                ((lengths[axis] / step[axis]).ceil() + 2.0 * margin(axis)) as usize + 1
            });
            Arc::new(Field::through(
                from_fn(|axis| -margin(axis) * step[axis]),
                step,
                shape,
                |voxel| {
                    let source = self.affine.map(undisplaced(field, back.map(voxel)));
                    from_fn(|axis| source[axis] - voxel[axis])
                },
            ))
        });
        Self { fixed: self.moving, moving: self.fixed, affine: back, field, ..*self }
    }

    /// As `register` gives it: the columns `part`, `z`, `y` and `x`.
    pub fn table(&self) -> Table {
        let mut rows = vec![[VERSION, self.correlation, self.smallest_jacobian()]];
        rows.extend(self.affine.matrix);
        rows.push(self.affine.offset);
        rows.extend(
            [self.fixed, self.moving]
                .iter()
                .flat_map(|grid| [grid.lengths, grid.spacing, grid.origin]),
        );
        if let Some(field) = &self.field {
            rows.extend([field.start, field.step, field.shape.map(|length| length as f64)]);
            rows.extend(field.values.iter().map(|by| by.map(f64::from)));
        }
        let part = |row: usize| PARTS.get(row).copied().unwrap_or_default().to_owned();
        let parts = Table::default().with("part", (0..rows.len()).map(part).collect::<Vec<_>>());
        ["z", "y", "x"].into_iter().enumerate().fold(parts, |table, (axis, name)| {
            table.with(name, rows.iter().map(|row| row[axis]).collect::<Vec<_>>())
        })
    }

    /// Whether its numbers are such as `register` gives.
    pub(super) fn is_valid(&self) -> bool {
        let is_small = |value: &f64| value.abs() < 1e12;
        let is_grid = |grid: &Grid| {
            grid.lengths.iter().all(|length| (0.0..1e12).contains(length) && length.fract() == 0.0)
                && grid.spacing.iter().all(|size| (0.0..1e12).contains(size))
                && grid.origin.iter().all(is_small)
        };
        let is_field = |field: &Arc<Field>| {
            let count =
                field.shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length));
            count == Some(field.values.len())
                && count > Some(0)
                && field.start.iter().all(is_small)
                && field.step.iter().all(|step| (0.01..1e12).contains(step))
                && (0..3).all(|axis| {
                    field.step[axis] * field.shape[axis] as f64 >= 0.5 * self.fixed.lengths[axis]
                })
                && field.values.iter().flatten().all(|by| by.abs() < 1e6)
        };
        [self.fixed, self.moving].iter().all(is_grid)
            && self.affine.matrix.iter().flatten().chain(&self.affine.offset).all(is_small)
            && determinant(self.affine.matrix).is_normal()
            && self.field.as_ref().is_none_or(is_field)
    }
}

/// The voxel that `field` moves to `target`.
fn undisplaced(field: &Field, target: Point) -> Point {
    let mut voxel = target;
    for round in 0..200 {
        let by = field.at(voxel);
        let miss: Point = from_fn(|axis| target[axis] - voxel[axis] - by[axis]);
        // Whole steps overshoot where the field stretches more than twofold.
        let share = if round < 8 { 1.0 } else { 0.4 };
        voxel = from_fn(|axis| voxel[axis] + share * miss[axis]);
        if miss.iter().all(|by| by.abs() < 1e-3) {
            break;
        }
    }
    voxel
}

/// Between neighbouring control points, whose differences bound the spline's slopes.
pub fn smallest_jacobian(field: &Field) -> f64 {
    let strides = field.strides();
    let jacobian = |(index, at): (usize, [usize; 3])| {
        determinant(from_fn(|axis| {
            let next = if at[axis] + 1 < field.shape[axis] { index + strides[axis] } else { index };
            let change = |n: usize| f64::from(field.values[next][n] - field.values[index][n]);
            from_fn(|n| f64::from(n == axis) + change(n) / field.step[axis])
        }))
    };
    indices(field.shape).enumerate().map(jacobian).fold(f64::INFINITY, f64::min)
}

/// From the main table of `register`.
impl TryFrom<&Table> for Transform {
    type Error = Error;

    fn try_from(table: &Table) -> Result<Self> {
        let read = || {
            let [z, y, x] = [table.column("z")?, table.column("y")?, table.column("x")?];
            let row = |at: usize| Some([z.number(at)?, y.number(at)?, x.number(at)?]);
            let grid = |at: usize| {
                Some(Grid { lengths: row(at)?, spacing: row(at + 1)?, origin: row(at + 2)? })
            };
            let field = match row(11) {
                None => None,
                Some(start) => Some(Arc::new(Field {
                    start,
                    step: row(12)?,
                    shape: row(13)?.map(|length| length as usize),
                    values: (14..table.rows())
                        .map(|at| Some(row(at)?.map(|by| by as f32)))
                        .collect::<Option<_>>()?,
                })),
            };
            let [version, correlation, _] = row(0)?;
            let affine = Affine { matrix: [row(1)?, row(2)?, row(3)?], offset: row(4)? };
            let transform = Self { fixed: grid(5)?, moving: grid(8)?, affine, field, correlation };
            (version.total_cmp(&VERSION).is_eq() && transform.is_valid()).then_some(transform)
        };
        read().ok_or_else(|| {
            Error::input(
                "This is no transform. Use the result of register, or a .tfm file that it wrote.",
            )
        })
    }
}

impl Value for Transform {
    const KIND: Kind = Kind::Transform;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        Self::try_from(&*Arc::<Table>::read(given, argument)?)
    }

    fn write(&self, writer: &mut Writer) -> Json {
        Arc::new(self.table()).write(writer)
    }
}
