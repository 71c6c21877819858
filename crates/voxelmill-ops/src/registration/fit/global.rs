//! One Gauss–Newton step of a translation, or of a rigid or affine map.

use std::array::from_fn;

use super::cells::Cell;
use super::pyramid::Level;
use crate::common::linear::{Affine, Normal, Point, dot};
use crate::common::volume::indices;
use crate::registration::Model;

/// The most voxels by which a step moves a corner.
const MAX_MOVE: f64 = 3.0;

/// The small changes that a model allows, as maps from a centred place to its movement. Each moves
/// the rim by about a voxel.
fn changes(model: Model, level: &Level) -> Vec<Affine> {
    let size = level.fixed.size;
    let rim = |axis: usize| size[axis] * level.fixed.shape[axis] as f64 / 2.0;
    let axes = || (0..3).filter(|&axis| level.active[axis]);
    let none = Affine::scaling([0.0; 3], [0.0; 3]);
    let shift =
        |axis| Affine { offset: from_fn(|own| if own == axis { size[axis] } else { 0.0 }), ..none };
    let mut changes: Vec<_> = axes().map(shift).collect();
    for (row, column) in axes().flat_map(|row| axes().map(move |column| (row, column))) {
        let mut change = none;
        change.matrix[row][column] = size[row] / rim(column);
        match model {
            Model::Rigid if row < column => {
                change.matrix[column][row] = -change.matrix[row][column];
            }
            Model::Rigid | Model::Translation => continue,
            _ => {}
        }
        changes.push(change);
    }
    changes
}

/// The step, from the level's fixed voxels to themselves, and the most voxels that it moves a corner.
pub fn step(model: Model, level: &Level, cells: &[Cell]) -> Option<(Affine, f64)> {
    let centred = level.fixed.to_centred();
    let changes = changes(model, level);
    let in_voxels = |change: &Affine, place: Point| -> Point {
        let moved = change.map(centred.map(place));
        from_fn(|axis| moved[axis] / level.fixed.size[axis])
    };
    // A step of more than a voxel or so is unlikely, which settles what the cells leave open.
    let mut normal = Normal::ridge([0.3; 12]);
    let mut moves = [[0.0; 3]; 12];
    for (at, cell) in
        indices(level.cells()).zip(cells).filter(|(_, cell)| cell.pull[..] != [0.0; 3])
    {
        let middle = from_fn(|axis| {
            let start = at[axis] * level.side[axis];
            (start + (start + level.side[axis]).min(level.fixed.shape[axis]) - 1) as f64 / 2.0
        });
        moves.iter_mut().zip(&changes).for_each(|(to, change)| *to = in_voxels(change, middle));
        for (row, one) in moves[..changes.len()].iter().enumerate() {
            let force = cell.curvature.map(|line| dot(&line, one));
            normal.vector[row] += dot(one, &cell.pull);
            normal.matrix[row]
                .iter_mut()
                .zip(&moves)
                .for_each(|(sum, other)| *sum += dot(&force, other));
        }
    }
    let amounts = normal.solve()?;
    let sum = |part: &dyn Fn(&Affine) -> f64| {
        changes.iter().zip(amounts).map(|(change, by)| by * part(change)).sum::<f64>()
    };
    let total = Affine {
        matrix: from_fn(|row| from_fn(|column| sum(&|change| change.matrix[row][column]))),
        offset: from_fn(|axis| sum(&|change| change.offset[axis])),
    };
    let corners = indices([2; 3])
        .map(|far| from_fn(|axis| (far[axis] * (level.fixed.shape[axis] - 1)) as f64));
    let furthest = corners
        .flat_map(|corner| in_voxels(&total, corner))
        .fold(0.0, |most, by| by.abs().max(most));
    let share = (MAX_MOVE / furthest).min(1.0);
    let matrix = total.matrix.map(|row| row.map(|entry| share * entry));
    let mut step = if model == Model::Rigid {
        Affine::turn([matrix[2][1], matrix[0][2], matrix[1][0]])
    } else {
        Affine {
            matrix: from_fn(|row| from_fn(|column| f64::from(row == column) + matrix[row][column])),
            ..total
        }
    };
    step.offset = total.offset.map(|by| share * by);
    Some((centred.then(&step).then(&centred.inverse()), furthest))
}
