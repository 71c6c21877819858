//! Measuring every seam, and finding which way the stage's axes run.

use std::array::from_fn;
use std::ops::Range;

use voxelmill_core::{Error, Notice, NoticeKind, Result};
use voxelmill_engine::Evaluator;

use super::layout::{Layout, NARROWEST, rounded};
use super::lens::{self, Patch, Undistort};
use super::reading::{self, Reader};
use super::sides::{MOST_SEARCHED, Sides};
use super::solve::{Seam, solve};
use super::{Mosaic, Point, Shading, bounds};
use crate::common::volume::overlap;
use crate::declare::Operation;
use crate::matching::is_same_name;

/// The most voxels of one side of a seam that are read.
const MOST_READ: usize = 1 << 25;
/// About how many seams are measured in patches, for the lens.
const PATCHED: usize = 24;
/// How many seams decide the stage's orientation.
const SAMPLE: usize = 16;

/// The options of [`Mosaic::align`].
#[derive(Clone, Default)]
pub struct Aligning {
    /// By name or index. By default, the sum of all.
    pub channel: Option<String>,
    /// In pixels. By default a tenth of a tile, and at least 12.
    pub max_shift: Option<f64>,
}

pub struct Alignment {
    pub mosaic: Mosaic,
    pub(super) seams: Vec<Seam>,
}

impl Alignment {
    /// As [`Mosaic::shading`], from the seams that were measured. Others may show unlike places.
    pub fn shading(&self, evaluator: &mut dyn Evaluator) -> Result<Option<Vec<Shading>>> {
        let measured = self.seams.iter().filter(|seam| seam.chosen.is_some());
        self.mosaic.shading_in(measured.map(|seam| seam.tiles).collect(), None, evaluator)
    }
}

struct Measurer<'a> {
    mosaic: &'a Mosaic,
    channels: Range<usize>,
    reach: [usize; 3],
}

impl Mosaic {
    /// Measures the positions in the first timepoint.
    pub fn align(&self, options: &Aligning, evaluator: &mut dyn Evaluator) -> Result<Alignment> {
        self.require_spread()?;
        if options.max_shift.is_some_and(|most| !(1.0..1e6).contains(&most)) {
            return Err(Error::input("max_shift must be a number of pixels, from 1 to a million."));
        }
        let usual =
            |axis: usize| self.layout.sizes.iter().map(|size| size[axis] / 10).fold(12, usize::max);
        let reach = from_fn(|axis| {
            options.max_shift.map_or_else(|| usual(axis), |most| most.ceil() as usize + 1)
        });
        let measurer =
            Measurer { mosaic: self, channels: self.channels(options.channel.as_deref())?, reach };
        let mut layout = self.layout.clone();
        let mut seams = measurer.measure(&layout, &layout.seams(), evaluator, 0.0..0.8)?;
        if let Some(turned) = measurer.reoriented(&seams, evaluator)? {
            layout = turned;
            seams = measurer.measure(&layout, &layout.seams(), evaluator, 0.8..1.0)?;
        }
        let mut mosaic = self.clone();
        let has_one_lens = self.has_one_field()
            && self
                .tiles
                .iter()
                .all(|tile| tile.info().coverage.is_none() && Undistort::of(tile).is_none());
        let [_, height, width] = layout.sizes[0];
        let mut lens = Vec::new();
        for _ in (0..2).filter(|_| has_one_lens) {
            let Some(better) = lens::fit(&seams, [height, width], &lens) else { break };
            lens = better;
            let undistorted =
                self.tiles.iter().map(|tile| Undistort::new(lens.clone()).apply(tile));
            mosaic.tiles = undistorted.collect::<Result<_>>()?;
            seams = Measurer { mosaic: &mosaic, channels: measurer.channels.clone(), reach }
                .measure(&layout, &layout.seams(), evaluator, 0.8..1.0)?;
        }
        mosaic.layout = layout.moved(solve(&layout, &mut seams, reach.map(|by| by as f64)));
        let alignment = Alignment { mosaic, seams };
        alignment.warning().map(|notice| evaluator.notice(notice)).transpose()?;
        Ok(alignment)
    }

    fn channels(&self, wanted: Option<&str>) -> Result<Range<usize>> {
        let info = self.tiles[0].info();
        let Some(wanted) = wanted else { return Ok(0..info.shape[1]) };
        let found = info
            .channels
            .iter()
            .position(|name| is_same_name(name, wanted))
            .or(wanted.parse().ok());
        found.filter(|&index| index < info.shape[1]).map(|index| index..index + 1).ok_or_else(|| {
            Error::input(format!(
                "The tiles have no channel {wanted:?}. Give an index below {}, or one of the names {:?}.",
                info.shape[1], info.channels
            ))
        })
    }
}

impl Measurer<'_> {
    fn measure(
        &self,
        layout: &Layout,
        pairs: &[[usize; 2]],
        evaluator: &mut dyn Evaluator,
        span: Range<f64>,
    ) -> Result<Vec<Seam>> {
        let voxels = layout
            .sizes
            .iter()
            .map(|size| size.iter().product::<usize>())
            .max()
            .unwrap_or(0)
            .min(2 * MOST_READ);
        let stored = self.mosaic.tiles[0].info().dtype.size() * self.channels.len();
        let bytes = voxels * (8 + stored) + 100 * voxels.min(MOST_SEARCHED[1]);
        let pairs: Vec<_> = pairs.iter().copied().enumerate().collect();
        // An odd step takes seams of both directions.
        let step = (pairs.len() / PATCHED) | 1;
        reading::each(evaluator, &pairs, (bytes, span), |&(index, tiles), reader| {
            let (mut sides, [first, second]) = self.read(layout, tiles, reader)?;
            let in_tiles = |shift: Point| {
                from_fn(|axis| shift[axis] + first[axis] as f64 - second[axis] as f64)
            };
            let mut matches = sides.matches();
            let only = matches.first().filter(|_| matches.len() == 1 && index.is_multiple_of(step));
            let patches =
                only.map(|only| sides.patches(only.shift)).unwrap_or_default().into_iter().map(
                    |patch| Patch {
                        place: [0, 1].map(|axis| patch.place[axis] + first[1 + axis] as f64),
                        shift: in_tiles(patch.shift),
                        ..patch
                    },
                );
            let patches = patches.collect();
            for found in &mut matches {
                found.shift = in_tiles(found.shift);
            }
            Ok(Seam { tiles, matches, patches, chosen: None })
        })
    }

    /// Also gives where each part starts in its tile.
    fn read(
        &self,
        layout: &Layout,
        tiles: [usize; 2],
        reader: &Reader,
    ) -> Result<(Sides, [[usize; 3]; 2])> {
        let extents = tiles.map(|tile| layout.sizes[tile]);
        let [mut in_a, mut in_b, mut shared] =
            overlap(extents[0], extents[1], rounded(layout.shift(tiles)));
        let active = shared.map(|length| length >= NARROWEST);
        // A thin stack is not filtered along z, and is searched in whole planes.
        let most = |axis: usize| {
            if active[axis] {
                usize::MAX
            } else if axis == 0 {
                shared[0] - 1
            } else {
                0
            }
        };
        let reach: [usize; 3] = from_fn(|axis| self.reach[axis].min(most(axis)));
        // Of a huge seam, the middle is enough.
        while shared.iter().product::<usize>() > MOST_READ {
            let axis = (0..3).max_by_key(|&axis| shared[axis]).unwrap_or(0);
            let cut = shared[axis] / 8;
            (in_a[axis], in_b[axis], shared[axis]) =
                (in_a[axis] + cut, in_b[axis] + cut, shared[axis] - 2 * cut);
        }
        let read = |side: usize, inner: [usize; 3]| {
            let before: [usize; 3] = from_fn(|axis| reach[axis].min(inner[axis]));
            let start: [usize; 3] = from_fn(|axis| inner[axis] - before[axis]);
            let shape = from_fn(|axis| {
                (before[axis] + shared[axis] + reach[axis]).min(extents[side][axis] - start[axis])
            });
            let pixels = reader.pixels(
                &self.mosaic.tiles[tiles[side]],
                self.channels.clone(),
                start,
                shape,
            )?;
            Ok::<_, Error>((pixels, start, before))
        };
        let ((a, start_a, before_a), (b, start_b, before_b)) = (read(0, in_a)?, read(1, in_b)?);
        let expected = from_fn(|axis| before_a[axis] as i64 - before_b[axis] as i64);
        let sides =
            Sides { pixels: [a, b], expected, shared, active, reach: reach.map(|by| by as i64) };
        Ok((sides, [start_a, start_b]))
    }

    /// The positions with the stage's axes flipped or swapped, or with every other row reversed, if far
    /// more seams match that way.
    fn reoriented(&self, seams: &[Seam], evaluator: &mut dyn Evaluator) -> Result<Option<Layout>> {
        // Among so many turns some seam matches by chance, so it takes several, or only excellent ones.
        let share = |seams: &[Seam]| {
            let sure: Vec<_> = seams.iter().filter(|seam| seam.is_sure()).collect();
            let is_excellent = sure.len() == seams.len().max(2)
                && sure.iter().all(|seam| seam.matches[0].correlation > 0.9);
            if sure.len() >= 4 || is_excellent {
                sure.len() as f64 / seams.len().max(1) as f64
            } else {
                0.0
            }
        };
        let matched =
            seams.iter().filter(|seam| seam.is_sure()).count() as f64 / seams.len().max(1) as f64;
        let given = &self.mosaic.layout;
        let (mut best, mut best_share) = (None, 1.3 * matched + 0.2);
        let mirrored = given.with_other_rows_reversed();
        let turns = if mirrored == given.positions { 1..8 } else { 1..16 };
        for turn in turns.filter(|_| best_share < 1.0).collect::<Vec<_>>() {
            let snakes = turn & 8 != 0;
            let (flips_y, flips_x, swaps) = (turn & 1 != 0, turn & 2 != 0, turn & 4 != 0);
            let sign = |flips| if flips { -1.0 } else { 1.0 };
            let turned =
                if snakes { &mirrored } else { &given.positions }.iter().map(|&[z, y, x]| {
                    let (y, x) = if swaps { (x, y) } else { (y, x) };
                    [z, sign(flips_y) * y, sign(flips_x) * x]
                });
            let turned: Vec<_> = turned.collect();
            let (corner, own) = (bounds(&given.positions).0, bounds(&turned).0);
            let layout = given.moved(
                turned
                    .iter()
                    .map(|at| from_fn(|axis| at[axis] - own[axis] + corner[axis]))
                    .collect(),
            );
            let mut pairs = layout.seams();
            let count = pairs.len();
            fastrand::Rng::with_seed(0).shuffle(&mut pairs);
            pairs.truncate(SAMPLE);
            // A few good seams of a sample may be luck, so a promising turn is measured in full.
            let mut found = share(&self.measure(&layout, &pairs, evaluator, 0.8..0.8)?);
            if found > best_share && count > SAMPLE {
                found = share(&self.measure(&layout, &layout.seams(), evaluator, 0.8..0.8)?);
            }
            if found > best_share {
                let words = [
                    (snakes, "every other row reversed"),
                    (swaps, "x and y swapped"),
                    (flips_y, "y reversed"),
                    (flips_x, "x reversed"),
                ];
                let words: Vec<_> =
                    words.into_iter().filter(|word| word.0).map(|word| word.1).collect();
                (best, best_share) = (Some((layout, words.join(", "))), found);
            }
        }
        let Some((layout, words)) = best else { return Ok(None) };
        let message =
            format!("The tiles match with {words} in their positions, and are placed that way.");
        evaluator.notice(Notice::new(NoticeKind::Adjusted, message))?;
        Ok(Some(layout))
    }
}
