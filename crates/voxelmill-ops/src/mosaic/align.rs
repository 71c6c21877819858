//! Measuring every seam, and finding which way the stage's axes run.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::ops::Range;

use voxelmill_core::{Error, Notice, NoticeKind, Result};
use voxelmill_engine::Evaluator;

use super::layout::{Layout, NARROWEST, overlap, rounded};
use super::reading::{self, Reader};
use super::refine::{Match, refine};
use super::search::peaks;
use super::solve::{Seam, solve};
use super::volume::{FINE, Volume, indices};
use super::{Mosaic, Point, Shading, bounds};
use crate::matching::is_same_name;

/// The most voxels of one side of a seam that are read, searched, and searched again if that fails.
const MOST_READ: usize = 1 << 25;
const MOST_SEARCHED: [usize; 2] = [1 << 16, 1 << 20];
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

/// Parts of two tiles that hold their overlap at any shift within reach.
struct Sides {
    volumes: [Volume; 2],
    /// The stage's shift between the parts.
    expected: [i64; 3],
    shared: [usize; 3],
    active: [bool; 3],
    reach: [i64; 3],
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
        let positions = solve(&layout, &mut seams, reach.map(|by| by as f64));
        let alignment =
            Alignment { mosaic: Self { layout: layout.moved(positions), ..self.clone() }, seams };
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
        reading::each(evaluator, pairs, (bytes, span), |&tiles, reader| {
            let (sides, offset) = self.read(layout, tiles, reader)?;
            let mut matches = sides.matches();
            for found in &mut matches {
                found.shift = from_fn(|axis| found.shift[axis] + offset[axis]);
            }
            Ok(Seam { tiles, matches, chosen: None })
        })
    }

    /// Also gives what turns a shift between the parts into one between the tiles.
    fn read(&self, layout: &Layout, tiles: [usize; 2], reader: &Reader) -> Result<(Sides, Point)> {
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
            let mut volume = reader.volume(
                &self.mosaic.tiles[tiles[side]],
                self.channels.clone(),
                start,
                shape,
            )?;
            volume.level();
            Ok::<_, Error>((volume, start, before))
        };
        let ((a, start_a, before_a), (b, start_b, before_b)) = (read(0, in_a)?, read(1, in_b)?);
        let expected = from_fn(|axis| before_a[axis] as i64 - before_b[axis] as i64);
        let sides =
            Sides { volumes: [a, b], expected, shared, active, reach: reach.map(|by| by as i64) };
        Ok((sides, from_fn(|axis| start_a[axis] as f64 - start_b[axis] as f64)))
    }

    /// The positions with the stage's axes flipped or swapped, if far more seams match that way.
    fn reoriented(&self, seams: &[Seam], evaluator: &mut dyn Evaluator) -> Result<Option<Layout>> {
        // Among seven turns some seam matches by chance, so it takes several, or only excellent ones.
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
        for turn in (1..8).filter(|_| best_share < 1.0).collect::<Vec<_>>() {
            let (flips_y, flips_x, swaps) = (turn & 1 != 0, turn & 2 != 0, turn & 4 != 0);
            let sign = |flips| if flips { -1.0 } else { 1.0 };
            let turned = given.positions.iter().map(|&[z, y, x]| {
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
                let words =
                    [(swaps, "x and y swapped"), (flips_y, "y reversed"), (flips_x, "x reversed")];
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

impl Sides {
    fn matches(&self) -> Vec<Match> {
        let mut all_bins = MOST_SEARCHED.map(|most| self.bins(most)).to_vec();
        all_bins.dedup();
        all_bins
            .into_iter()
            .map(|bins| self.search(bins))
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    /// As alike as they can be while the overlap stays wide enough, and leave `most` voxels.
    fn bins(&self, most: usize) -> [usize; 3] {
        let mut bins = [1; 3];
        while self.volumes[0].values.len() / bins.iter().product::<usize>() > most {
            let length = |axis: usize| self.shared[axis] / bins[axis];
            let wide = (0..3).filter(|&axis| {
                length(axis) >= 4 * NARROWEST && self.reach[axis] as usize >= 4 * bins[axis]
            });
            let Some(axis) = wide.min_by_key(|&axis| (bins[axis], usize::MAX - length(axis)))
            else {
                break;
            };
            bins[axis] *= 2;
        }
        bins
    }

    fn search(&self, bins: [usize; 3]) -> Vec<Match> {
        let coarse = self.volumes.each_ref().map(|volume| {
            let binned =
                volume.binned([0; 3], from_fn(|axis| volume.shape[axis] / bins[axis]), bins);
            binned.high_passed(self.active).blurred(FINE, [0.0; 3], self.active)
        });
        let edge = |sign: i64| {
            from_fn(|axis| {
                ((self.expected[axis] + sign * self.reach[axis]) as f64 / bins[axis] as f64).round()
                    as i64
            })
        };
        let found = peaks(coarse.each_ref(), edge(-1), edge(1), self.active);
        let refined = found.into_iter().filter_map(|peak| {
            let (mut shift, mut finer) = (
                from_fn(|axis| {
                    if self.active[axis] {
                        peak[axis] * bins[axis] as f64
                    } else {
                        peak[axis].round()
                    }
                }),
                bins,
            );
            loop {
                finer = finer.map(|bin| bin.div_ceil(4));
                let found = self.refined(shift, finer, &coarse, bins)?;
                if finer == [1; 3] {
                    return Some(found);
                }
                shift = found.shift;
            }
        });
        refined.collect()
    }

    /// Refines `shift` in cells of `bins`, on the blocks where the `coarse` volumes agree most.
    fn refined(
        &self,
        shift: Point,
        bins: [usize; 3],
        coarse: &[Volume; 2],
        coarse_bins: [usize; 3],
    ) -> Option<Match> {
        let whole = rounded(shift);
        let [in_a, in_b, shared] = overlap(self.volumes[0].shape, self.volumes[1].shape, whole);
        let (side, most) = if self.active[0] { (64, 1 << 19) } else { (256, 1 << 17) };
        let counts: [usize; 3] = from_fn(|axis| (shared[axis] / bins[axis]).div_ceil(side).max(1));
        let shape: [usize; 3] = from_fn(|axis| shared[axis] / bins[axis] / counts[axis]);
        if shape.contains(&0) {
            return None;
        }
        let mut agreement = BTreeMap::<[usize; 3], f64>::new();
        let [coarse_a, coarse_b, cells] = overlap(
            coarse[0].shape,
            coarse[1].shape,
            rounded(from_fn(|axis| shift[axis] / coarse_bins[axis] as f64)),
        );
        for at in indices(cells) {
            let value = |side: usize, start: [usize; 3]| {
                f64::from(coarse[side].row(from_fn(|axis| start[axis] + at[axis]), 1)[0])
            };
            let block = from_fn(|axis| {
                (at[axis] * coarse_bins[axis] / (shape[axis] * bins[axis])).min(counts[axis] - 1)
            });
            *agreement.entry(block).or_default() += value(0, coarse_a) * value(1, coarse_b);
        }
        let mut ranked = Vec::from_iter(agreement);
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.truncate((most / shape.iter().product::<usize>()).max(1));
        let cut = |(block, _): ([usize; 3], f64)| {
            [(0, in_a), (1, in_b)].map(|(side, start)| {
                let start = from_fn(|axis| start[axis] + block[axis] * shape[axis] * bins[axis]);
                self.volumes[side].binned(start, shape, bins).high_passed(self.active)
            })
        };
        let blocks: Vec<_> = ranked.into_iter().map(cut).collect();
        let found = refine(
            &blocks,
            from_fn(|axis| (shift[axis] - whole[axis] as f64) / bins[axis] as f64),
            self.active,
        )?;
        Some(Match {
            shift: from_fn(|axis| whole[axis] as f64 + found.shift[axis] * bins[axis] as f64),
            ..found
        })
    }
}
