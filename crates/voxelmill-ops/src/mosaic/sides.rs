//! Measuring one seam, from the parts of its two tiles.

use std::array::from_fn;
use std::collections::BTreeMap;

use super::Point;
use super::layout::{NARROWEST, rounded};
use super::lens::Patch;
use super::reading::Pixels;
use super::refine::{Block, Match, refine};
use super::search::peaks;
use crate::common::volume::{FINE, Volume, indices, overlap};

/// The most voxels of one side that are searched, and searched again if that fails.
pub const MOST_SEARCHED: [usize; 2] = [1 << 16, 1 << 20];
/// A larger side is first tried without levelling all of it, which takes longer than the rest.
const MOST_LEVELLED: usize = 1 << 18;
/// The most patches along a seam and across it, and their lengths along z, y and x.
const PATCHES: [usize; 2] = [7, 2];
const PATCH: [usize; 3] = [16, 64, 64];

/// Parts of two tiles that hold their overlap at any shift within reach.
pub struct Sides {
    pub pixels: [Pixels; 2],
    /// The stage's shift between the parts.
    pub expected: [i64; 3],
    pub shared: [usize; 3],
    pub active: [bool; 3],
    pub reach: [i64; 3],
}

impl Sides {
    pub fn matches(&mut self) -> Vec<Match> {
        let mut all_bins = MOST_SEARCHED.map(|most| self.bins(most)).to_vec();
        all_bins.dedup();
        if self.voxels() > MOST_LEVELLED {
            let found = self.search(all_bins[0]);
            if !found.is_empty() {
                return found;
            }
        }
        self.pixels.iter_mut().for_each(Pixels::level);
        all_bins
            .into_iter()
            .map(|bins| self.search(bins))
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    fn voxels(&self) -> usize {
        self.pixels[0].shape.iter().product()
    }

    /// The shifts in several parts of the seam, from the one that it has as a whole.
    pub fn patches(&self, shift: Point) -> Vec<Patch> {
        let whole = rounded(shift);
        let [in_a, in_b, shared] = overlap(self.pixels[0].shape, self.pixels[1].shape, whole);
        let shape: [usize; 3] = from_fn(|axis| shared[axis].min(PATCH[axis]));
        let most = |axis: usize| {
            if axis == 0 { 1 } else { PATCHES[usize::from(shared[axis] < shared[3 - axis])] }
        };
        let counts: [usize; 3] = from_fn(|axis| (shared[axis] / PATCH[axis]).clamp(1, most(axis)));
        let measure = |at: [usize; 3]| {
            let room = |axis: usize| shared[axis] - shape[axis];
            let first: [usize; 3] = from_fn(|axis| {
                (room(axis) * at[axis]).checked_div(counts[axis] - 1).unwrap_or(room(axis) / 2)
            });
            let blocks = [(0, in_a), (1, in_b)].map(|(side, start)| {
                self.pixels[side].levelled(from_fn(|axis| start[axis] + first[axis]), shape, [1; 3])
            });
            let found = refine(
                &[Block::new(blocks, self.active)],
                from_fn(|axis| shift[axis] - whole[axis] as f64),
                self.active,
            )?;
            (found.correlation > 0.5).then(|| Patch {
                place: [1, 2]
                    .map(|axis| (in_a[axis] + first[axis]) as f64 + (shape[axis] - 1) as f64 / 2.0),
                shift: from_fn(|axis| whole[axis] as f64 + found.shift[axis]),
                variance: found.variance,
            })
        };
        let is_long = counts[1].max(counts[2]) >= 3 && shape[1].min(shape[2]) >= 2 * NARROWEST;
        indices(counts).filter(|_| is_long).filter_map(measure).collect()
    }

    /// As alike as they can be while the overlap stays wide enough, and leave `most` voxels.
    fn bins(&self, most: usize) -> [usize; 3] {
        let mut bins = [1; 3];
        while self.voxels() / bins.iter().product::<usize>() > most {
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
        let coarse = self.pixels.each_ref().map(|volume| {
            let binned =
                volume.levelled([0; 3], from_fn(|axis| volume.shape[axis] / bins[axis]), bins);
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
        let [in_a, in_b, shared] = overlap(self.pixels[0].shape, self.pixels[1].shape, whole);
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
                self.pixels[side].levelled(start, shape, bins)
            })
        };
        let blocks: Vec<_> =
            ranked.into_iter().map(|block| Block::new(cut(block), self.active)).collect();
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
