//! Numbering connected objects, and filling the holes in them.

use voxelmill_core::{Axis, DType, Result};
use voxelmill_engine::{Args, Declaration, Fallback, Image, Param};

use super::components::{Components, Foreground};
use super::runs::{blank, painted, table};
use super::stage::from_objects;
use super::{CONNECTIVITY, X, Y, Z, connectivity, labels_like};

pub const LABEL: Declaration = Declaration {
    name: "label",
    summary: "Number the connected objects of a mask",
    inputs: 1,
    images: &[],
    params: &[CONNECTIVITY],
    build: label,
};

pub const FILL_HOLES: Declaration = Declaration {
    name: "fill_holes",
    summary: "Fill the holes of a mask: background that has no path to the image's border",
    inputs: 1,
    images: &[],
    params: &[Param {
        name: "connectivity",
        help: "Along how many axes at once a path through the background may step",
        fallback: Fallback::Text("1"),
    }],
    build: fill_holes,
};

fn label(inputs: &[Image], args: &Args<'_>) -> Result<Image> {
    let (mask, info) = (&inputs[0], labels_like(inputs[0].info()));
    let survey = Components::new("label", mask, Foreground::NonZero, connectivity(args, &info)?);
    from_objects([(survey, mask)], blank(&info), move |[found], cancel| {
        let [objects] = found.objects(cancel)?;
        let labels = objects.labels(|_| true)?;
        Ok(painted(&info, move |row, columns, voxels| {
            voxels.fill([0; 4]);
            objects
                .image
                .paint(row, columns, voxels, |object| labels[object as usize].to_ne_bytes());
        }))
    })
}

fn fill_holes(inputs: &[Image], args: &Args<'_>) -> Result<Image> {
    let (mask, info) = (&inputs[0], inputs[0].info().with_dtype(DType::Bool));
    let survey = Components::new("fill_holes", mask, Foreground::Zero, connectivity(args, &info)?);
    from_objects([(survey, mask)], blank(&info), move |[found], cancel| {
        let [gaps] = found.objects(cancel)?;
        let is_border = |axis: usize, at: usize| {
            info.axes.contains(Axis::SPATIAL[axis - Z]) && (at == 0 || at + 1 == info.shape[axis])
        };
        let mut is_hole = table(true, gaps.count())?;
        for row in 0..gaps.image.rows() {
            let [_, z, y] = gaps.image.locate(row);
            let is_outer_row = is_border(Z, z) || is_border(Y, y);
            for run in gaps.image.row(row) {
                let span = run.columns();
                if is_outer_row || is_border(X, span.start) || is_border(X, span.end - 1) {
                    is_hole[run.value as usize] = false;
                }
            }
        }
        Ok(painted(&info, move |row, columns, voxels| {
            voxels.fill([1]);
            gaps.image.paint(row, columns, voxels, |gap| [is_hole[gap as usize].into()]);
        }))
    })
}
