//! Pairs of objects across a gap, from the runs in rows that lie near each other.

use std::array::from_fn;

use foldhash::HashSet;
use voxelmill_core::{Cancel, Result};
use voxelmill_engine::{Image, Summary};

use super::Contacts;
use crate::measure::from_runs::{self, RunReader};
use crate::measure::runs::{Run, Runs, TileRuns};
use crate::statistics::records::Key;

/// Keeps offsets that lie on the ellipsoid, whatever the rounding.
const SLACK: f64 = 1.0 + 1e-12;

/// The summary of the pairs with a gap of at most `gaps` along z, y and x. No face is counted.
pub fn summary(labels: &Image, gaps: [f64; 3]) -> Summary {
    let runs = Runs::of(labels.info());
    let radii = gaps.map(|gap| (gap + 1.0) * SLACK);
    let reach = from_fn(|axis| (radii[axis] as usize).min(runs.shape[2 + axis].saturating_sub(1)));
    from_runs::summary(Nearby { radii, reach }, runs, vec![labels.clone()])
}

struct Nearby {
    /// Those of the ellipsoid around a voxel in which its neighbours lie.
    radii: [f64; 3],
    reach: [usize; 3],
}

impl Nearby {
    /// The steps along z and y to each row in one half of the ellipsoid, and its reach along x there.
    fn rows(&self) -> impl Iterator<Item = [i64; 3]> {
        let [planes, rows, columns] = self.reach.map(|reach| reach as i64);
        let steps = (0..=planes).flat_map(move |z| (-rows..=rows).map(move |y| [z, y]));
        steps.filter(|&step| step >= [0, 0]).filter_map(move |[z, y]| {
            let room =
                1.0 - (z as f64 / self.radii[0]).powi(2) - (y as f64 / self.radii[1]).powi(2);
            (room >= 0.0).then(|| [z, y, ((room.sqrt() * self.radii[2]) as i64).min(columns)])
        })
    }
}

impl RunReader for Nearby {
    type Record = Contacts;

    const NAME: &'static str = "finding nearby objects";

    /// The tile that holds the lowest corner of the box around two voxels then sees both.
    fn reach(&self) -> [usize; 3] {
        self.reach
    }

    fn read(&self, runs: &TileRuns<'_>) -> Result<Vec<(Key, Contacts)>> {
        let mut runs = runs.iter().collect::<Result<Vec<_>>>()?;
        runs.sort_unstable_by_key(|run| (run.key.0, run.start));
        let row_of = |run: &Run<'_>| (run.key.0, run.start[0], run.start[1]);
        let rows: Vec<_> = runs.chunk_by(|a, b| row_of(a) == row_of(b)).collect();
        let places: Vec<_> = rows.iter().map(|row| row_of(&row[0])).collect();
        let steps: Vec<_> = self.rows().collect();
        let cancel = Cancel::of_this_thread();
        let mut pairs = HashSet::default();
        for (row, &(volume, z, y)) in rows.iter().zip(&places) {
            cancel.check()?;
            for &[planes, lines, reach] in &steps {
                if let Ok(other) = places.binary_search(&(volume, z + planes, y + lines)) {
                    pair_up(row, rows[other], reach, &mut pairs);
                }
            }
        }
        Ok(Contacts::by_object(
            pairs.into_iter().map(|(key, other)| (key, other, [0; 3])).collect(),
        ))
    }
}

/// Adds the labels of each two runs that come within `reach` along x.
fn pair_up(row: &[Run<'_>], mut others: &[Run<'_>], reach: i64, pairs: &mut HashSet<(Key, u64)>) {
    let last = |run: &Run<'_>| run.start[2] + run.length as i64 - 1;
    for run in row {
        while let [other, rest @ ..] = others
            && last(other) + reach < run.start[2]
        {
            others = rest;
        }
        let (volume, label) = run.key;
        for other in others.iter().take_while(|other| other.start[2] <= last(run) + reach) {
            if other.key.1 != label {
                pairs.insert(((volume, label.min(other.key.1)), label.max(other.key.1)));
            }
        }
    }
}
