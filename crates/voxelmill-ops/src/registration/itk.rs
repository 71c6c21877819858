//! Transforms as ITK's text files, in µm and with x first. Comments hold what ITK has no place for.

use std::array::from_fn;
use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use super::transform::{Grid, Transform};
use crate::common::linear::{Affine, Point};
use crate::geometry::Field;

const MARK: &str = "#voxelmill 1";

fn line(text: &mut String, key: &str, numbers: impl IntoIterator<Item = f64>) {
    text.push_str(key);
    text.push(':');
    for number in numbers {
        let _ = write!(text, " {number:?}");
    }
    text.push('\n');
}

/// The places in z, y, x of ITK's axes. A single plane is two-dimensional.
fn axes_of(fixed: &Grid) -> &'static [usize] {
    if fixed.lengths[0] > 1.0 { &[2, 1, 0] } else { &[2, 1] }
}

impl Transform {
    /// The text of a `.tfm` file.
    pub fn to_itk(&self) -> String {
        let axes = axes_of(&self.fixed);
        let each = |point: Point| axes.iter().map(move |&axis| point[axis]);
        let mut text = format!("#Insight Transform File V1.0\n{MARK}\n");
        for (key, grid) in [("#fixed", self.fixed), ("#moving", self.moving)] {
            line(&mut text, key, [grid.lengths, grid.spacing, grid.origin].concat());
        }
        line(&mut text, "#correlation", [self.correlation]);
        let start = |text: &mut String, kind: &str| {
            let _ = writeln!(text, "Transform: {kind}Transform_double_{0}_{0}", axes.len());
        };
        // ITK applies the last part of a composite first.
        if self.field.is_some() {
            start(&mut text, "Composite");
        }
        let Affine { matrix, offset } = self.physical();
        start(&mut text, "Affine");
        line(
            &mut text,
            "Parameters",
            axes.iter().flat_map(|&row| each(matrix[row])).chain(each(offset)),
        );
        line(&mut text, "FixedParameters", each([0.0; 3]));
        if let Some(field) = &self.field {
            let grid = self.fixed.to_physical();
            let size = |axis: usize| grid.matrix[axis][axis];
            let component =
                |&axis: &usize| field.values.iter().map(move |by| f64::from(by[axis]) * size(axis));
            let points = [
                field.shape.map(|n| n as f64),
                grid.map(field.start),
                from_fn(|axis| field.step[axis] * size(axis)),
            ];
            let directions = axes.iter().map(|&axis| Affine::IDENTITY.matrix[axis]);
            start(&mut text, "BSpline");
            line(&mut text, "Parameters", axes.iter().flat_map(component));
            line(&mut text, "FixedParameters", points.into_iter().chain(directions).flat_map(each));
        }
        text
    }

    /// None unless `text` is from [`Self::to_itk`].
    pub fn from_itk(text: &str) -> Option<Self> {
        text.lines().find(|line| line.trim() == MARK)?;
        let mut lists = HashMap::<_, Vec<Vec<f64>>>::new();
        let mut has_field = false;
        for (key, rest) in text.lines().filter_map(|line| line.split_once(':')) {
            if key.trim() == "Transform" {
                has_field |= rest.contains("Composite");
            } else {
                let numbers = rest.split_whitespace().map(|word| word.parse().ok());
                lists.entry(key.trim()).or_default().extend(numbers.collect::<Option<_>>());
            }
        }
        let list = |key: &str, nth: usize| lists.get(key)?.get(nth);
        let grid = |key| match list(key, 0)?.as_chunks() {
            (&[lengths, spacing, origin], []) => Some(Grid { lengths, spacing, origin }),
            _ => None,
        };
        let (fixed, moving) = (grid("#fixed")?, grid("#moving")?);
        let axes = axes_of(&fixed);
        let point = |numbers: &[f64], nth: usize, mut point: Point| {
            for (&axis, &number) in axes.iter().zip(numbers.chunks_exact(axes.len()).nth(nth)?) {
                point[axis] = number;
            }
            Some(point)
        };
        let (to_fixed, to_moving) = (fixed.to_physical(), moving.to_physical());
        let mut physical = to_fixed.inverse().then(&to_moving);
        let numbers = list("Parameters", 0)?;
        for (nth, &axis) in axes.iter().enumerate() {
            physical.matrix[axis] = point(numbers, nth, [0.0; 3])?;
        }
        physical.offset = point(numbers, axes.len(), physical.offset)?;
        list("FixedParameters", 0)?;
        let mut field = None;
        if has_field {
            let (numbers, points) = (list("Parameters", 1)?, list("FixedParameters", 1)?);
            let sizes: Point = from_fn(|axis| to_fixed.matrix[axis][axis]);
            let count = numbers.len() / axes.len();
            let mut values = vec![[0.0; 3]; count];
            for (&axis, component) in axes.iter().zip(numbers.chunks(count.max(1))) {
                values
                    .iter_mut()
                    .zip(component)
                    .for_each(|(by, um)| by[axis] = (um / sizes[axis]) as f32);
            }
            let step = point(points, 2, sizes)?;
            field = Some(Arc::new(Field {
                shape: point(points, 0, [1.0; 3])?.map(|length| length as usize),
                start: to_fixed.inverse().map(point(points, 1, fixed.origin)?),
                step: from_fn(|axis| step[axis] / sizes[axis]),
                values,
            }));
        }
        let mut affine = to_fixed.then(&physical).then(&to_moving.inverse());
        if axes.len() == 2 {
            (affine.matrix[0], affine.offset[0]) = (Affine::IDENTITY.matrix[0], 0.0);
        }
        let correlation = *list("#correlation", 0)?.first()?;
        Some(Self { fixed, moving, affine, field, correlation }).filter(Self::is_valid)
    }
}
