//! The first guess: the best of many turns, each correlated at every shift.

use std::array::from_fn;

use rayon::prelude::*;
use voxelmill_core::{Cancel, Result, host};

use super::details::sampled;
use super::pyramid::Level;
use crate::common::linear::{Affine, Point, dot};
use crate::common::volume::{Volume, indices};
use crate::spectra::correlation::Correlations;

/// Turns about any axis are tried up to this angle, and those about z all the way round.
pub const MAX_TILT: f64 = 25.0 * std::f64::consts::PI / 180.0;
/// By how many voxels the rim moves from one turn to the next.
const RIM_STEP: f64 = 3.5;
/// With this correlation, no turn is tried.
const GOOD_ENOUGH: f64 = 0.7;

/// Each as an axis that is as long as its angle.
fn turns(level: &Level) -> Vec<Point> {
    let lengths: [usize; 3] = from_fn(|axis| level.fixed.shape[axis].min(level.moving.shape[axis]));
    let step = (RIM_STEP / (lengths.into_iter().max().unwrap_or(1) as f64 / 2.0)).clamp(0.03, 0.22);
    let around = (std::f64::consts::PI / step).ceil() as i32;
    let mut turns: Vec<_> = (-around..around)
        .map(|n| [f64::from(n) * std::f64::consts::PI / f64::from(around), 0.0, 0.0])
        .collect();
    if level.active == [true; 3] {
        let step = step.max(0.14);
        let most = (MAX_TILT / step).round();
        let tilts =
            indices([2 * most as usize + 1; 3]).map(|at| at.map(|n| (n as f64 - most) * step));
        turns.extend(tilts.filter(|turn| {
            dot(turn, turn).sqrt() < MAX_TILT + step / 2.0 && turn[1..] != [0.0; 2]
        }));
    }
    turns
}

/// The map from the level's fixed voxels to its moving ones.
pub fn best(level: &Level, [fixed, moving]: &[Volume; 2], may_turn: bool) -> Result<Affine> {
    // The moving image is turned about its middle, onto voxels of the fixed one's size.
    let mut canvas = level.fixed.clone();
    canvas.shape = from_fn(|axis| {
        let length = moving.shape[axis] as f64 * level.moving.size[axis] / canvas.size[axis];
        if fixed.shape[axis] == 1 { 1 } else { (length.round() as usize).max(1) }
    });
    let half: [i64; 3] =
        from_fn(|axis| fixed.shape[axis].min(canvas.shape[axis]).div_ceil(2) as i64);
    let low = from_fn(|axis| half[axis] - canvas.shape[axis] as i64);
    let high = from_fn(|axis| fixed.shape[axis] as i64 - half[axis]);
    let cancel = Cancel::of_this_thread();
    let attempt = |turn: Point| {
        let map = canvas
            .to_centred()
            .then(&Affine::turn(turn))
            .then(&level.moving.to_centred().inverse());
        let found = Correlations::of([fixed, &sampled(moving, &map, canvas.shape)], low, high)?;
        let (index, score) =
            found.scores.values.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
        let peak = indices(found.scores.shape).nth(index)?;
        let back =
            Affine::scaling([1.0; 3], from_fn(|axis| -((low[axis] + peak[axis] as i64) as f64)));
        // Of turns that match about as well, as in a symmetric specimen, the smallest is the likeliest.
        let score = f64::from(*score) * (1.0 - 0.03 * dot(&turn, &turn).sqrt());
        Some((score, f64::from(found.values.values[index]), back.then(&map)))
    };
    let mut tried = vec![attempt([0.0; 3])];
    if may_turn
        && level.active[1..] == [true; 2]
        && tried[0].is_some_and(|best| best.1 < GOOD_ENOUGH)
    {
        let each = |turn| cancel.check().map(|()| attempt(turn));
        tried.extend(host::in_pool(|| {
            turns(level).into_par_iter().map(each).collect::<Result<Vec<_>>>()
        })?);
    }
    let best = tried.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0));
    Ok(best.map_or(Affine::IDENTITY, |best| best.2))
}
