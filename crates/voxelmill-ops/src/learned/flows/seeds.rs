//! Which object each bin of the histogram belongs to.

use rayon::prelude::*;
use voxelmill_core::{Cancel, Error, Region, Result, Shape};

use super::sinks::Bin;
use crate::learned::tile::place_of;
use crate::learned::{X, Y, Z};

/// A seed has more paths than this, and no fewer than any bin within `SEED_RADIUS`.
const SEED_COUNT: u32 = 10;
const SEED_RADIUS: usize = 2;
/// How many times a seed grows into the bins that touch it.
const GROWTH: usize = 5;

struct Histogram<'a> {
    /// In C order.
    bins: &'a [Bin],
    shape: Shape,
}

impl Histogram<'_> {
    /// The numbers of the bins in the box of `radius` around bin `nth`.
    fn around(&self, nth: usize, radius: usize) -> impl Iterator<Item = usize> {
        let shape = self.shape;
        let [t, z, y, x] = place_of(&Region::whole(shape), self.bins[nth].0);
        let near = move |at: usize, axis: usize| {
            at.saturating_sub(radius)..shape[axis].min(at + radius + 1)
        };
        let rows = near(z, Z)
            .flat_map(move |z| near(y, Y).map(move |y| (t * shape[Z] + z) * shape[Y] + y));
        rows.flat_map(move |row| {
            let columns = near(x, X);
            let first = self.bins.partition_point(|bin| bin.0 < row * shape[X] + columns.start);
            let end = row * shape[X] + columns.end;
            (first..self.bins.len()).take_while(move |&other| self.bins[other].0 < end)
        })
    }

    fn is_seed(&self, nth: usize) -> bool {
        let count = self.bins[nth].1;
        let is_no_higher = |other: usize| self.bins[other].1 <= count;
        // The nearest bins rule out most, at less cost.
        count > SEED_COUNT
            && self.around(nth, 1).all(is_no_higher)
            && self.around(nth, SEED_RADIUS).all(is_no_higher)
    }

    fn grown(&self, seed: usize) -> Vec<usize> {
        let mut members = vec![seed];
        let mut done = 0;
        for _ in 0..GROWTH {
            let front = done..members.len();
            done = members.len();
            for member in front {
                for other in self.around(members[member], 1) {
                    if !members.contains(&other) {
                        members.push(other);
                    }
                }
            }
        }
        members
    }
}

/// The bins that a seed reaches, each with that seed's label, and the number of seeds. Where seeds
/// meet, the one with more paths wins, and then the later one.
pub fn owners(bins: &[Bin], shape: Shape, cancel: &Cancel) -> Result<(Vec<Bin>, usize)> {
    let histogram = Histogram { bins, shape };
    let grow = |nth| (!cancel.is_set() && histogram.is_seed(nth)).then(|| histogram.grown(nth));
    let seeds: Vec<_> =
        (0..bins.len()).into_par_iter().with_min_len(256).filter_map(grow).collect();
    cancel.check()?;
    if u32::try_from(seeds.len()).is_err() {
        return Err(Error::input(
            "The image has more objects than uint32 can number. Work on a part of it.",
        ));
    }
    let mut best = vec![(0, 0); bins.len()];
    for (members, label) in seeds.iter().zip(1..) {
        for &member in members {
            best[member] = best[member].max((bins[members[0]].1, label));
        }
    }
    let owners = bins.iter().zip(best).map(|(bin, (_, label))| (bin.0, label));
    Ok((owners.filter(|bin| bin.1 != 0).collect(), seeds.len()))
}
