//! Making the shards of every level, for whichever process writes them.

use std::path::PathBuf;

use voxelmill_core::{Error, Region, Result, View, ViewMut, cells_touching};

use super::destination::Destination;
use super::halves::Halves;
use super::plan::ZarrPlan;
use super::shards::{self, StoredLevel};
use super::window::{RangeNotes, Ranges};
use crate::halve::Block;

pub struct Pyramid {
    pub plan: ZarrPlan,
    pub stored: Vec<StoredLevel>,
    /// This writer's folder for files that are not yet whole.
    pub unfinished: PathBuf,
    ranges: RangeNotes,
    /// None if other processes may build the next level.
    halves: Option<Halves>,
}

impl Pyramid {
    pub fn new(plan: ZarrPlan, unfinished: PathBuf, halves: Option<Halves>) -> Result<Self> {
        let stored = (0..plan.levels.len())
            .map(|index| StoredLevel::new(&plan, index))
            .collect::<Result<_>>()?;
        Ok(Self { plan, stored, unfinished, ranges: RangeNotes::default(), halves })
    }

    /// The shards of the full resolution that `region` is made of.
    pub fn shards_of(&self, region: &Region) -> Result<Vec<Region>> {
        let level = &self.plan.levels[0];
        if Region::whole(level.shape).intersect(region) != Some(*region)
            || cells_touching(region, level.shard).any(|(at, part)| part != level.shard_at(at))
        {
            return Err(Error::internal(format_args!("{region:?} is not whole shards of pixels")));
        }
        Ok(cells_touching(region, level.shard).map(|(_, shard)| shard).collect())
    }

    /// Stores one of the shards of `region`, whose voxels are `pixels`.
    pub fn store(&self, shard: &Region, region: &Region, pixels: View<'_>) -> Result<()> {
        let dtype = self.plan.info.dtype;
        let level = &self.plan.levels[0];
        let last = shard.grid(level.chunk).cells().last();
        let mut ranges = Ranges::default();
        self.write(0, shard, |part, chunk| {
            ViewMut::dense(chunk, level.chunk, dtype.size())
                .window(&Region::whole(part.shape))
                .copy_from(pixels.window(&part.relative_to(&region.start)));
            if dtype.is_float() {
                ranges.merge(&Ranges::of(
                    dtype,
                    part,
                    &Region { shape: level.chunk, ..*part },
                    chunk,
                ));
            }
            if last == Some(*part) {
                let name = level.number(shard).to_string();
                self.ranges.add(&self.plan, &self.unfinished, &name, &ranges)?;
            }
            Ok(())
        })
    }

    pub fn view<'a>(&self, region: &Region, pixels: &'a [u8]) -> View<'a> {
        View::dense(pixels, region.shape, self.plan.info.dtype.size())
    }

    /// As `shards::write`, and keeps the shard's half.
    fn write(
        &self,
        level: usize,
        shard: &Region,
        mut fill: impl FnMut(&Region, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let plan = &self.plan;
        let mut half = self.halves.as_ref().and_then(|halves| halves.begin(plan, level, shard));
        shards::write(plan, &self.unfinished, level, shard, |part, chunk| {
            fill(part, chunk)?;
            half.as_mut().map_or(Ok(()), |half| half.add(plan, level + 1, part, chunk))
        })?;
        if let Some((halves, half)) = self.halves.as_ref().zip(half) {
            halves.keep(level, plan.levels[level].number(shard), half);
        }
        Ok(())
    }

    /// Reads `shards` back and records their value range, for a run that stored them without one.
    pub fn measure(&self, shards: impl Iterator<Item = Region>) -> Result<()> {
        let level = &self.plan.levels[0];
        let mut pixels = vec![0; self.plan.chunk_bytes(level)];
        let mut ranges = Ranges::default();
        for chunk in shards.flat_map(|shard| shard.grid(level.chunk).cells()) {
            self.stored[0].read(&chunk, &mut pixels)?;
            ranges.merge(&Ranges::of(self.plan.info.dtype, &chunk, &chunk, &pixels));
        }
        self.ranges.add(&self.plan, &self.unfinished, "kept", &ranges)
    }

    /// Builds a coarse shard from the level before it, which is read back where no half was kept.
    pub fn build(&self, level: usize, shard: &Region) -> Result<()> {
        let coarse = &self.plan.levels[level];
        let fine = &self.plan.levels[level - 1];
        let element = self.plan.info.dtype.size();
        let mut kept = Vec::new();
        for (_, child) in cells_touching(&coarse.made_from(shard, fine), fine.shard) {
            self.require_file(level - 1, &child)?;
            kept.extend(
                self.halves.iter().filter_map(|all| all.take(level - 1, fine.number(&child))),
            );
        }
        let mut pixels = Vec::new();
        self.write(level, shard, |part, chunk| {
            let pieces =
                || kept.iter().filter_map(|half| Some((half, half.region.intersect(part)?)));
            if pieces().map(|(_, piece)| piece.voxels()).sum::<usize>() == part.voxels() {
                let mut chunk = ViewMut::dense(chunk, coarse.chunk, element);
                for (half, piece) in pieces() {
                    let all = self.view(&half.region, &half.pixels);
                    let from = all.window(&piece.relative_to(&half.region.start));
                    chunk.window(&piece.relative_to(&part.start)).copy_from(from);
                }
                return Ok(());
            }
            let source = coarse.made_from(part, fine);
            pixels.resize(source.voxels() * element, 0);
            self.stored[level - 1].read(&source, &mut pixels)?;
            let block = Block { pixels: &pixels, shape: source.shape, step: coarse.step };
            block.halve(&self.plan.info, chunk, coarse.chunk)
        })?;
        self.halves.iter().for_each(|all| all.release(std::mem::take(&mut kept)));
        Ok(())
    }

    /// Fails if the shard's file is absent, since it would read as zeros.
    pub fn require_file(&self, level: usize, shard: &Region) -> Result<()> {
        if self.stored[level].has_file(&self.plan, shard) {
            return Ok(());
        }
        let Destination { path, partial, .. } = &self.plan.destination;
        let reason =
            format!("files were removed from {} during the run. Run it again.", partial.display());
        Err(Error::write(path, reason))
    }
}
