//! An output whose shards other processes write. One process holds the lock and publishes it.

use std::path::Path;

use tempfile::TempDir;
use voxelmill_core::{Error, Layout, Region, Result, Sink};

use super::partial::UNFINISHED;
use super::plan::ZarrPlan;
use super::pyramid::Pyramid;
use super::sink::ZarrSink;

/// The output, as held by the process that started it.
pub struct SharedOutput {
    /// The next run removes this folder, so that this run's workers can store nothing afterwards.
    work_folder: TempDir,
    sink: ZarrSink,
}

impl SharedOutput {
    pub(super) fn new(sink: ZarrSink) -> Result<Self> {
        // The name tells workers the compression, whose default depends on what is resumed.
        let prefix = format!("{}-", sink.pyramid.plan.compression.name());
        let work_folder = tempfile::TempDir::with_prefix_in(prefix, &sink.pyramid.unfinished);
        Ok(Self {
            work_folder: work_folder
                .map_err(|cause| sink.pyramid.plan.destination.failed(cause))?,
            sink,
        })
    }

    /// A uniquely named folder for the contributors' files, and for other files that end with the
    /// run.
    pub fn work_folder(&self) -> &Path {
        self.work_folder.path()
    }

    /// The numbers of the shards that each level lacks, from the full resolution on.
    pub fn missing(&self) -> Vec<Vec<usize>> {
        self.sink.missing()
    }
}

impl Sink for SharedOutput {
    fn layout(&self) -> Layout {
        self.sink.layout()
    }

    fn write(&self, _: &Region, _: &[u8]) -> Result<()> {
        Err(Error::internal("a shared output was written by its owner"))
    }

    fn holds(&self, region: &Region) -> bool {
        self.sink.holds(region)
    }

    fn finish(&self) -> Result<()> {
        self.sink.assume_written();
        self.sink.finish()
    }
}

impl Drop for SharedOutput {
    fn drop(&mut self) {
        if self.sink.pyramid.plan.destination.partial.join("0").exists() {
            self.sink.folder.set_has_shards(true);
        }
    }
}

/// The output, as held by a worker. Shards are written atomically, so writing one again does no
/// harm.
pub struct Contributor {
    pyramid: Pyramid,
    layout: Layout,
}

impl Contributor {
    pub(crate) fn new(mut plan: ZarrPlan, work_folder: &Path) -> Result<Self> {
        // `work_folder` is inside the folder that gets the shards. In a repair, that is the store itself.
        let unfinished = work_folder.ancestors().find(|folder| folder.ends_with(UNFINISHED));
        let stray = || Error::internal("a worker's folder is in no output");
        plan.destination.partial = unfinished.and_then(Path::parent).ok_or_else(stray)?.into();
        let named = |folder: &Path| folder.file_name()?.to_str()?.split_once('-')?.0.parse().ok();
        plan.compression = work_folder.ancestors().find_map(named).ok_or_else(stray)?;
        let own =
            tempfile::tempdir_in(work_folder).map_err(|cause| plan.destination.failed(cause))?;
        Ok(Self { layout: plan.layout()?, pyramid: Pyramid::new(plan, own.keep(), None)? })
    }

    /// Makes a coarse shard, by its number, once the level before is stored.
    pub fn build(&self, level: usize, shard: usize) -> Result<()> {
        self.pyramid.build(level, &self.pyramid.plan.levels[level].shards().cell(shard))
    }
}

impl Sink for Contributor {
    fn layout(&self) -> Layout {
        self.layout
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        let shards = self.pyramid.shards_of(region)?;
        let pixels = self.pyramid.view(region, pixels);
        shards.iter().try_for_each(|shard| self.pyramid.store(shard, region, pixels))
    }
}
