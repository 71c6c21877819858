//! One solve for all positions. Loops of seams overrule a false match, and a model of the stage
//! places the tiles that no seam does.

use std::array::from_fn;

use super::Point;
use super::layout::Layout;
use super::lens::Patch;
use super::refine::Match;
use crate::common::linear::{Normal, dot, quantile, spread};

/// Positions are multiples of this, so that a whole shift is exactly whole.
const QUANTUM: f64 = 1.0 / 256.0;
/// The least error that is believed of a seam, and of a stage, in pixels.
const BEST_SEAM: f64 = 0.005;
const BEST_STAGE: f64 = 0.2;
/// Fewer seams do not tell how well the stage repeats.
const ENOUGH_SEAMS: usize = 8;

pub struct Seam {
    pub tiles: [usize; 2],
    /// The nearest to the stage's shift first.
    pub matches: Vec<Match>,
    /// Only some seams have them.
    pub patches: Vec<Patch>,
    /// The one that the positions rest on.
    pub chosen: Option<Match>,
}

impl Seam {
    /// Whether it has one match, which is precise enough to stand without a loop.
    pub fn is_sure(&self) -> bool {
        let [Match { variance, correlation, .. }] = self.matches[..] else { return false };
        variance.iter().sum::<f64>().sqrt() < if correlation > 0.7 { 0.25 } else { 0.08 }
    }

    fn choose_nearest(&mut self, shift: Point) {
        let order =
            |a: &&Match, b: &&Match| distance(a.shift, shift).total_cmp(&distance(b.shift, shift));
        self.chosen = self.matches.iter().min_by(order).copied();
    }
}

pub fn distance(one: Point, other: Point) -> f64 {
    (0..3).map(|axis| (one[axis] - other[axis]).powi(2)).sum::<f64>().sqrt()
}

fn between(positions: &[Point], [first, second]: [usize; 2]) -> Point {
    from_fn(|axis| positions[second][axis] - positions[first][axis])
}

/// The weight of an error, which falls to nothing far beyond `scale`.
fn robust(error: f64, scale: f64) -> f64 {
    (1.0 + (error / scale).powi(2)).powi(-2)
}

/// For each tile, whether it lies in an odd row, and in an odd column. A stage that snakes has its backlash there.
fn parities(layout: &Layout) -> Vec<[f64; 2]> {
    let mut parities = vec![[0.0; 2]; layout.sizes.len()];
    for axis in 1..3 {
        let mut order = layout.sorted();
        let at = |tile: usize| layout.positions[tile][axis];
        order.sort_by(|&a, &b| at(a).total_cmp(&at(b)));
        let lines = order.chunk_by(|&a, &b| at(b) - at(a) < 0.3 * layout.sizes[a][axis] as f64);
        lines.skip(1).step_by(2).flatten().for_each(|&tile| parities[tile][axis - 1] = 1.0);
    }
    parities
}

/// A linear map of the stage's positions, which takes up a turned camera and a wrong pixel size, and its backlash.
struct Stage {
    positions: Vec<Point>,
    /// How far a seam is from it, as a standard deviation.
    error: Point,
}

impl Stage {
    fn fit(layout: &Layout, seams: &mut [Seam], reach: Point) -> Self {
        let count = seams.iter().filter(|seam| seam.chosen.is_some()).count();
        let mut stage = Self { positions: layout.positions.clone(), error: reach };
        let centre = layout.positions[layout.sorted()[0]];
        let parities = parities(layout);
        // Backlash lies along the lines that snake, so y goes by the column and x by the row.
        let terms = |tile: usize, axis: usize| {
            let [z, y, x] = from_fn(|own| layout.positions[tile][own] - centre[own]);
            [
                z,
                y,
                x,
                if axis == 0 || count < ENOUGH_SEAMS { 0.0 } else { parities[tile][2 - axis] },
            ]
        };
        for round in 0..12 {
            // The map is within a few per cent of the identity, which also settles a single row.
            let mut normals =
                [Normal::ridge([0.03, 0.03, 0.03, 3.0].map(|usual: f64| usual.powi(-2))); 3];
            for seam in seams.iter() {
                let Some(found) = seam.chosen else { continue };
                let (given, expected) =
                    (layout.shift(seam.tiles), between(&stage.positions, seam.tiles));
                let weight = robust(stage.surprise(found.shift, expected), 3.0);
                for (axis, normal) in normals.iter_mut().enumerate() {
                    let [first, second] = seam.tiles.map(|tile| terms(tile, axis));
                    normal.add(
                        &from_fn(|term| second[term] - first[term]),
                        found.shift[axis] - given[axis],
                        weight / (stage.error[axis].powi(2) + found.variance[axis]),
                    );
                }
            }
            let rows = normals.map(|normal| normal.solve().unwrap_or_default());
            for (tile, to) in stage.positions.iter_mut().enumerate() {
                *to = from_fn(|axis| {
                    layout.positions[tile][axis] + dot(&rows[axis], &terms(tile, axis))
                });
            }
            let errors = |axis: usize| {
                seams
                    .iter()
                    .filter_map(|seam| {
                        Some(seam.chosen?.shift[axis] - between(&stage.positions, seam.tiles)[axis])
                    })
                    .collect::<Vec<_>>()
            };
            let least = |axis: usize| {
                if count < ENOUGH_SEAMS {
                    reach[axis] / 3.0
                } else {
                    (reach[axis] * 0.5_f64.powi(round)).max(BEST_STAGE)
                }
            };
            stage.error = from_fn(|axis| spread(errors(axis)).max(least(axis)));
        }
        stage
    }

    /// How many of its errors lie between two shifts.
    fn surprise(&self, one: Point, other: Point) -> f64 {
        distance(from_fn(|axis| (one[axis] - other[axis]) / self.error[axis]), [0.0; 3])
    }
}

/// Moves `positions` to the least squares of the seams, each with its weights, and of a pull
/// towards `stage`. Conjugate gradients take time in proportion to the seams for each step.
fn relax(
    positions: &mut [Point],
    links: &[([usize; 2], Point, Point)],
    stage: &[Point],
    pull: Point,
    tolerance: f64,
) {
    for axis in 0..3 {
        let pull = pull[axis];
        let mut diagonal = vec![pull; positions.len()];
        let mut residual: Vec<_> =
            positions.iter().zip(stage).map(|(at, own)| pull * (own[axis] - at[axis])).collect();
        for &([a, b], shift, weight) in links {
            let force = weight[axis] * (shift[axis] - between(positions, [a, b])[axis]);
            (residual[a], residual[b]) = (residual[a] - force, residual[b] + force);
            (diagonal[a], diagonal[b]) = (diagonal[a] + weight[axis], diagonal[b] + weight[axis]);
        }
        let scaled = |residual: &[f64]| {
            residual.iter().zip(&diagonal).map(|(r, d)| r / d).collect::<Vec<_>>()
        };
        let mut direction = scaled(&residual);
        let mut size = dot(&residual, &direction);
        let enough = (size * tolerance).max(1e-20);
        for _ in 0..5000 {
            if size <= enough {
                break;
            }
            let mut change: Vec<_> = direction.iter().map(|by| pull * by).collect();
            for &([a, b], _, weight) in links {
                let force = weight[axis] * (direction[b] - direction[a]);
                (change[a], change[b]) = (change[a] - force, change[b] + force);
            }
            let step = size / dot(&direction, &change);
            for (tile, position) in positions.iter_mut().enumerate() {
                position[axis] += step * direction[tile];
                residual[tile] -= step * change[tile];
            }
            let (next, before) = (scaled(&residual), size);
            size = dot(&residual, &next);
            direction
                .iter_mut()
                .zip(next)
                .for_each(|(own, next)| *own = next + size / before * *own);
        }
    }
}

/// Drops the seams that disagree with their loops, under a tolerance that shrinks.
fn overrule(seams: &mut [Seam], stage: &Stage, reach: Point) -> Vec<Point> {
    let mut positions = stage.positions.clone();
    let mut scale = 3.0 * distance(stage.error, [0.0; 3]);
    let error = |seam: &Seam, positions: &[Point]| {
        Some(distance(seam.chosen?.shift, between(positions, seam.tiles)))
    };
    for _ in 0..14 {
        let links = seams.iter().filter_map(|seam| {
            let found = seam.chosen?;
            let trust = robust(error(seam, &positions)?, scale) * found.correlation.max(0.05)
                / seam.matches.len() as f64;
            Some((
                seam.tiles,
                found.shift,
                found.variance.map(|own| (trust + 1e-6) / (own + (scale / 6.0).powi(2))),
            ))
        });
        let links: Vec<_> = links.collect();
        relax(&mut positions, &links, &stage.positions, reach.map(|by| by.powi(-2)), 1e-6);
        for seam in seams.iter_mut() {
            seam.choose_nearest(between(&positions, seam.tiles));
        }
        scale = (0.7 * scale).max(0.5);
    }
    // A lens that distorts leaves every loop a little open.
    let usual = quantile(seams.iter().filter_map(|seam| error(seam, &positions)), 0.5);
    for seam in seams {
        let own = error(seam, &positions).unwrap_or(0.0);
        seam.chosen.take_if(|found| {
            own > (4.0 * usual).max(1.0) + 3.0 * found.variance.iter().sum::<f64>().sqrt()
        });
    }
    positions
}

/// A seam in no loop has no residual, however wrong. Drops those that are unsure or surprise the stage.
fn drop_doubtful_bridges(seams: &mut [Seam], stage: &Stage) {
    let is_doubtful = |seam: &Seam| {
        seam.chosen.is_some_and(|found| {
            !seam.is_sure()
                || stage.surprise(found.shift, between(&stage.positions, seam.tiles)) > 5.0
        })
    };
    let mut parents: Vec<_> = (0..stage.positions.len()).collect();
    let root = |parents: &mut Vec<usize>, mut tile: usize| {
        while parents[tile] != tile {
            parents[tile] = parents[parents[tile]];
            tile = parents[tile];
        }
        tile
    };
    for seam in seams.iter().filter(|seam| seam.chosen.is_some() && !is_doubtful(seam)) {
        let [a, b] = seam.tiles.map(|tile| root(&mut parents, tile));
        parents[a] = b;
    }
    // The doubtful seams join those groups. One that is a group's only seam is in no loop.
    let mut joining = vec![Vec::new(); parents.len()];
    for (index, seam) in seams.iter().enumerate().filter(|(_, seam)| is_doubtful(seam)) {
        let [a, b] = seam.tiles.map(|tile| root(&mut parents, tile));
        if a != b {
            joining[a].push((index, b));
            joining[b].push((index, a));
        }
    }
    let mut waiting: Vec<_> = (0..joining.len()).collect();
    while let Some(group) = waiting.pop() {
        if let [(index, other)] = joining[group][..] {
            seams[index].chosen = None;
            joining[group].clear();
            joining[other].retain(|&(own, _)| own != index);
            waiting.push(other);
        }
    }
}

/// The positions, and for each seam the match that they rest on. The first tile by position stays.
pub fn solve(layout: &Layout, seams: &mut [Seam], reach: Point) -> Vec<Point> {
    for seam in seams.iter_mut() {
        seam.choose_nearest(layout.shift(seam.tiles));
    }
    let stage = Stage::fit(layout, seams, reach);
    let mut positions = overrule(seams, &stage, reach);
    drop_doubtful_bridges(seams, &stage);
    let stage = Stage::fit(layout, seams, reach);
    let link = |seam: &Seam| {
        seam.chosen.map(|found| {
            (seam.tiles, found.shift, found.variance.map(|own| (own + BEST_SEAM.powi(2)).recip()))
        })
    };
    let links: Vec<_> = seams.iter().filter_map(link).collect();
    relax(
        &mut positions,
        &links,
        &stage.positions,
        stage.error.map(|error| 2.0 / error.powi(2)),
        1e-14,
    );
    let first = layout.sorted()[0];
    let place = |tile| {
        let shift = between(&positions, [first, tile]);
        from_fn(|axis| layout.positions[first][axis] + (shift[axis] / QUANTUM).round() * QUANTUM)
    };
    (0..positions.len()).map(place).collect()
}
