//! Storing shards as they arrive. A coarser shard is built once all its finer shards are stored.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use voxelmill_core::host::lock;
use voxelmill_core::{Error, Layout, Region, Result, Sink, View, cells_touching};

use super::documents;
use super::halves::Halves;
use super::partial::{self, Folder};
use super::plan::ZarrPlan;
use super::pyramid::Pyramid;
use super::window::Ranges;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Status {
    Missing,
    /// Some thread has taken on this coarse shard.
    Claimed,
    Written,
    /// Stored by an earlier run.
    Kept,
}

pub struct ZarrSink {
    pub pyramid: Pyramid,
    layout: Layout,
    pub folder: Box<dyn Folder>,
    /// By level and shard.
    status: Mutex<Vec<Vec<Status>>>,
    is_published: AtomicBool,
}

impl ZarrSink {
    pub fn new(plan: ZarrPlan, layout: Layout, folder: Box<dyn Folder>) -> Result<Self> {
        let pyramid = Pyramid::new(plan, folder.unfinished(), Some(Halves::default()))?;
        let Pyramid { plan, stored, .. } = &pyramid;
        let continues = folder.is_resumed() && !plan.destination.is_repair();
        if continues {
            discard_documents(plan, &*folder)?;
        }
        let status: Vec<Vec<_>> = (plan.levels.iter().zip(stored))
            .map(|(level, stored)| {
                let is_kept = |shard| folder.is_resumed() && stored.is_whole(plan, &shard);
                let status = |shard| if is_kept(shard) { Status::Kept } else { Status::Missing };
                level.shards().cells().map(status).collect()
            })
            .collect();
        folder.set_has_shards(status[0].contains(&Status::Kept));
        // Version 0.1.0 recorded no value ranges, so they are measured now.
        let has_notes = plan.destination.location().join(partial::RANGES).may_exist();
        if continues && plan.info.dtype.is_float() && !has_notes {
            let level = &plan.levels[0];
            let is_kept = |shard: &Region| status[0][level.number(shard)] == Status::Kept;
            pyramid.measure(level.shards().cells().filter(is_kept))?;
        }
        let status = Mutex::new(status);
        Ok(Self { pyramid, layout, folder, status, is_published: AtomicBool::new(false) })
    }

    fn status(&self, level: usize, shard: &Region) -> Status {
        lock(&self.status)[level][self.pyramid.plan.levels[level].number(shard)]
    }

    /// Notes that `shard` is stored, and builds the coarser shards that waited only for it.
    fn completed(&self, level: usize, shard: &Region) -> Result<()> {
        let fine = &self.pyramid.plan.levels[level];
        let mut ready = Vec::new();
        let mut status = lock(&self.status);
        status[level][fine.number(shard)] = Status::Written;
        if let Some(coarse) = self.pyramid.plan.levels.get(level + 1) {
            for (at, _) in cells_touching(&coarse.fed_by(shard), coarse.shard) {
                let parent = coarse.shard_at(at);
                if status[level + 1][coarse.number(&parent)] == Status::Missing
                    && cells_touching(&coarse.made_from(&parent, fine), fine.shard)
                        .all(|(_, child)| status[level][fine.number(&child)] >= Status::Written)
                {
                    status[level + 1][coarse.number(&parent)] = Status::Claimed;
                    ready.push(parent);
                }
            }
        }
        drop(status);
        ready.iter().try_for_each(|parent| self.build(level + 1, parent))
    }

    fn build(&self, level: usize, shard: &Region) -> Result<()> {
        self.pyramid.build(level, shard)?;
        self.completed(level, shard)
    }

    /// Writes the metadata. A repaired store keeps what it has, which others may have added to.
    fn describe(&self) -> Result<()> {
        let Pyramid { plan, unfinished, .. } = &self.pyramid;
        let destination = &plan.destination;
        for (key, document) in documents::all(plan, &Ranges::noted(plan)?) {
            if destination.is_repair() && destination.partial.join(&key).exists() {
                continue;
            }
            let text = format!("{document:#}\n");
            let outcome = partial::put(destination, unfinished, &key, |file| {
                file.write_all(text.as_bytes()).map_err(|cause| destination.failed(cause))
            });
            if outcome.is_err() && !destination.is_repair() && !self.folder.is_taken_over() {
                _ = discard_documents(plan, &*self.folder);
            }
            outcome?;
        }
        Ok(())
    }

    /// The numbers of the shards that each level lacks.
    pub fn missing(&self) -> Vec<Vec<usize>> {
        let of_level = |status: &Vec<Status>| {
            (0..status.len()).filter(|&shard| status[shard] == Status::Missing).collect()
        };
        lock(&self.status).iter().map(of_level).collect()
    }

    /// Marks every shard as written by other processes. `finish` still checks that each file
    /// exists.
    pub fn assume_written(&self) {
        lock(&self.status).iter_mut().for_each(|level| level.fill(Status::Written));
    }
}

/// Removes the metadata in reverse order of writing, so the group's document goes first.
fn discard_documents(plan: &ZarrPlan, folder: &dyn Folder) -> Result<()> {
    let documents = documents::all(plan, &Ranges::default());
    documents.iter().rev().try_for_each(|(key, _)| folder.discard(key))
}

impl Sink for ZarrSink {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        self.write_view(region, self.pyramid.view(region, pixels)).map(drop)
    }

    fn write_view(&self, region: &Region, pixels: View<'_>) -> Result<bool> {
        for shard in self.pyramid.shards_of(region)? {
            if self.status(0, &shard) == Status::Kept {
                continue;
            }
            self.pyramid.store(&shard, region, pixels)?;
            self.folder.set_has_shards(true);
            self.completed(0, &shard)?;
        }
        Ok(true)
    }

    fn holds(&self, region: &Region) -> bool {
        cells_touching(region, self.pyramid.plan.levels[0].shard)
            .all(|(_, shard)| self.status(0, &shard) == Status::Kept)
    }

    fn finish(&self) -> Result<()> {
        if self.is_published.load(Ordering::Relaxed) {
            return Err(Error::internal("an output was finished twice"));
        }
        for (index, level) in self.pyramid.plan.levels.iter().enumerate() {
            for shard in level.shards().cells() {
                match self.status(index, &shard) {
                    Status::Written | Status::Kept => self.pyramid.require_file(index, &shard)?,
                    // An earlier run stored all its children and was stopped.
                    _ if index > 0 => self.build(index, &shard)?,
                    _ => return Err(Error::internal("shards are missing from an output")),
                }
            }
        }
        self.describe()?;
        self.folder.publish()?;
        self.is_published.store(true, Ordering::Relaxed);
        self.pyramid.plan.register()
    }
}

/// The output of a resumed run that had already finished.
pub struct Finished {
    pub layout: Layout,
    pub plan: ZarrPlan,
}

impl Sink for Finished {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn write(&self, _region: &Region, _pixels: &[u8]) -> Result<()> {
        Ok(())
    }

    fn holds(&self, _region: &Region) -> bool {
        true
    }

    fn finish(&self) -> Result<()> {
        partial::tidy(&self.plan.destination)?;
        self.plan.register()
    }
}
