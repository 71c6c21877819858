//! From displacements between blocks to the position of every frame.

use std::array::from_fn;

use voxelmill_core::{Error, Result};

use super::blocks::Blocks;
use super::pairs::Link;
use super::register::Match;

/// A link that disagrees with the others by more pixels than this has found a wrong peak.
const OUTLIER: f64 = 1.0;

/// The position of a block.
#[derive(Clone)]
pub struct Knot {
    pub frame: f64,
    pub position: [f64; 2],
    /// The correlation of its most certain link.
    pub correlation: f64,
    pub uncertainty: f64,
}

#[derive(Clone)]
pub struct Track {
    pub blocks: Blocks,
    /// The blocks that could be placed.
    pub knots: Vec<Knot>,
    /// Relative to the first frame.
    pub frames: Vec<[f64; 2]>,
    /// The drift of each frame along z. Empty unless it could be measured.
    pub depths: Vec<f64>,
    /// The number of blocks, other than the first, that match no earlier block.
    pub unmatched: usize,
}

impl Track {
    /// `links` are sorted by their later block.
    pub fn new(blocks: Blocks, mut links: Vec<Link>) -> Result<Self> {
        let mut positions = vec![[0.0; 2]; blocks.count()];
        let unmatched = place_in_turn(&mut positions, &links);
        links.retain(|link| distance(predict(&positions, link), positions[link.later]) <= OUTLIER);
        if links.is_empty() {
            return Err(Error::input(format!(
                "Drift cannot be estimated: blocks of {} frames share no structure that stands out from noise. Raise frames_per_block or max_drift, or check that the movie is not blank.",
                blocks.length
            )));
        }
        relax(&mut positions, &links);

        let mut surest = vec![None::<Match>; positions.len()];
        for link in &links {
            for block in [link.earlier, link.later] {
                if surest[block].is_none_or(|known| link.found.uncertainty < known.uncertainty) {
                    surest[block] = Some(link.found);
                }
            }
        }
        let knot = |(block, found): (usize, Option<Match>)| {
            let Match { correlation, uncertainty, .. } = found?;
            Some(Knot {
                frame: blocks.centre(block),
                position: positions[block],
                correlation,
                uncertainty,
            })
        };
        let mut knots: Vec<_> = surest.into_iter().enumerate().filter_map(knot).collect();
        let start = interpolate(&knots, 0.0);
        for knot in &mut knots {
            knot.position = from_fn(|axis| knot.position[axis] - start[axis]);
        }
        let mut frames: Vec<_> =
            (0..blocks.frames).map(|frame| interpolate(&knots, frame as f64)).collect();
        frames[0] = [0.0; 2];
        Ok(Self { blocks, knots, frames, depths: Vec::new(), unmatched })
    }

    /// Along z, y and x.
    pub fn shifts(&self) -> Vec<[f64; 3]> {
        let depths = self.depths.iter().copied().chain(std::iter::repeat(0.0));
        self.frames.iter().zip(depths).map(|(&[y, x], z)| [z, y, x]).collect()
    }

    pub fn at(&self, frame: f64) -> [f64; 2] {
        interpolate(&self.knots, frame)
    }

    /// The uncertainty of the least certain block, in pixels.
    pub fn uncertainty(&self) -> f64 {
        self.knots.iter().map(|knot| knot.uncertainty).fold(0.0, f64::max)
    }
}

fn distance(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

fn predict(positions: &[[f64; 2]], link: &Link) -> [f64; 2] {
    from_fn(|axis| positions[link.earlier][axis] + link.found.shift[axis])
}

fn weight(link: &Link) -> f64 {
    link.found.correlation.powi(2)
}

/// Places each block where most of its links to earlier blocks agree, or else at the previous
/// block's position. Gives the number of blocks without such links.
fn place_in_turn(positions: &mut [[f64; 2]], links: &[Link]) -> usize {
    let mut groups = links.chunk_by(|a, b| a.later == b.later).peekable();
    let mut unmatched = 0;
    for block in 1..positions.len() {
        let group = groups.next_if(|group| group[0].later == block).unwrap_or_default();
        let strain = |at: [f64; 2]| {
            group
                .iter()
                .map(|link| weight(link) * distance(at, predict(positions, link)))
                .sum::<f64>()
        };
        let votes = group.iter().map(|link| predict(positions, link));
        let chosen = votes.min_by(|&a, &b| strain(a).total_cmp(&strain(b)));
        unmatched += usize::from(chosen.is_none());
        positions[block] = chosen.unwrap_or(positions[block - 1]);
    }
    unmatched
}

/// Weighted least squares, by damped Jacobi iteration. The long-range links make it converge in a
/// few steps.
fn relax(positions: &mut [[f64; 2]], links: &[Link]) {
    for _ in 0..300 {
        let mut pulls = vec![([0.0; 2], f64::MIN_POSITIVE); positions.len()];
        for link in links {
            let wanted = predict(positions, link);
            let miss: [f64; 2] = from_fn(|axis| wanted[axis] - positions[link.later][axis]);
            for (block, sign) in [(link.later, 1.0), (link.earlier, -1.0)] {
                let (pull, total) = pulls[block];
                let pull = from_fn(|axis| pull[axis] + sign * weight(link) * miss[axis]);
                pulls[block] = (pull, total + weight(link));
            }
        }
        let mut largest = 0.0_f64;
        for (position, (pull, total)) in positions.iter_mut().zip(pulls) {
            let step = pull.map(|pull| 0.8 * pull / total);
            *position = from_fn(|axis| position[axis] + step[axis]);
            largest = largest.max(distance(step, [0.0; 2]));
        }
        if largest < 1e-5 {
            break;
        }
    }
}

/// A Catmull-Rom curve through two or more knots, extrapolated beyond the ends along its trend.
fn interpolate(knots: &[Knot], frame: f64) -> [f64; 2] {
    let last = knots.len() - 1;
    let left = knots.partition_point(|knot| knot.frame <= frame).clamp(1, last) - 1;
    let from = &knots[left];
    let to = &knots[left + 1];
    let span = to.frame - from.frame;
    let along = (frame - from.frame) / span;
    from_fn(|axis| {
        let trend = |knot: usize| match knot {
            0 => end_trend(knots.iter(), axis),
            _ if knot == last => end_trend(knots.iter().rev(), axis),
            _ => {
                let before = &knots[knot - 1];
                let after = &knots[knot + 1];
                [(after.position[axis] - before.position[axis]) / (after.frame - before.frame), 0.0]
            }
        };
        if !(0.0..=1.0).contains(&along) {
            let end = if along < 0.0 { 0 } else { last };
            let [slope, bend] = trend(end);
            let beyond = frame - knots[end].frame;
            // More than one `span` beyond an end, as over blank blocks, the curve continues as a
            // straight line, since a parabola would diverge.
            return knots[end].position[axis] + beyond * (slope + bend * beyond.clamp(-span, span));
        }
        let rise = to.position[axis] - from.position[axis];
        let [leaving, arriving] = [left, left + 1].map(|knot| span * trend(knot)[0] - rise);
        let curve = along * (1.0 - along) * ((1.0 - along) * leaving - along * arriving);
        from.position[axis] + along * rise + curve
    })
}

/// The linear and square terms of the parabola through the first knot that best fits the next
/// three.
fn end_trend<'a>(mut knots: impl ExactSizeIterator<Item = &'a Knot>, axis: usize) -> [f64; 2] {
    let end = knots.next().expect("there are knots");
    let is_line = knots.len() < 2;
    let mut sums = [0.0; 5];
    for knot in knots.take(3) {
        let t = knot.frame - end.frame;
        let y = knot.position[axis] - end.position[axis];
        let terms = [t * t, t.powi(3), t.powi(4), y * t, y * t * t];
        sums = from_fn(|n| sums[n] + terms[n]);
    }
    let [squares, cubes, fourths, linear, square] = sums;
    let bend = (squares * square - cubes * linear) / (squares * fourths - cubes * cubes);
    let bend = if is_line { 0.0 } else { bend };
    [(linear - bend * cubes) / squares, bend]
}
