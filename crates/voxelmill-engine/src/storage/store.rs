//! Images that one pass writes and later passes read.

use std::fs::File;
use std::path::PathBuf;

use voxelmill_core::{
    Error, HostBuffer, ImageInfo, Layout, Region, Result, Sink, Source, StridedArray, ViewMut,
    format_bytes, read_exact_at, scratch_folder, write_all_at,
};

/// What a pass writes and later passes read.
pub trait Stored: Source + Sink {}

impl<T: Source + Sink> Stored for T {}

pub struct Store {
    info: ImageInfo,
    backing: Backing,
}

enum Backing {
    Memory(Box<StridedArray>),
    /// The file, and the path to name in errors.
    Disk(File, PathBuf),
    Nowhere(Layout),
}

pub fn check_scratch_space(bytes: usize) -> Result<()> {
    let folder = scratch_folder();
    // Check that the folder exists, since Windows reports the drive's space even if it does not.
    let free = folder
        .metadata()
        .and_then(|_| fs4::available_space(&folder))
        .map_err(|cause| Error::write_io(&folder, cause))? as usize;
    if bytes <= free {
        return Ok(());
    }
    Err(Error::budget(format!(
        "This needs {} of scratch files, and {} has {} free. Point TMPDIR at a larger disk, or raise host_memory (--host-memory).",
        format_bytes(bytes),
        folder.display(),
        format_bytes(free)
    )))
}

impl Store {
    #[allow(unsafe_code)]
    pub fn new(info: &ImageInfo, in_memory: bool) -> Result<Self> {
        let backing = if in_memory {
            let buffer = HostBuffer::zeroed(info.bytes())?;
            // SAFETY: a pass reads a store or writes it, never both, and its writes never overlap.
            Backing::Memory(Box::new(unsafe { StridedArray::owning_buffer(info.clone(), buffer) }))
        } else {
            // The file has no name, so it is removed even if the process is killed.
            let folder = scratch_folder();
            Backing::Disk(
                tempfile::tempfile_in(&folder).map_err(|cause| Error::write_io(&folder, cause))?,
                folder,
            )
        };
        Ok(Self { info: info.clone(), backing })
    }

    /// The pixels in C order, in the file at `path`.
    pub fn in_file(info: ImageInfo, file: File, path: PathBuf) -> Self {
        Self { info, backing: Backing::Disk(file, path) }
    }

    pub fn stand_in(info: &ImageInfo, in_memory: bool) -> Self {
        Self::nowhere(info, if in_memory { Layout::MEMORY } else { Layout::RAW_FILE })
    }

    /// Stands in for an image with this layout while planning.
    pub fn nowhere(info: &ImageInfo, layout: Layout) -> Self {
        Self { info: info.clone(), backing: Backing::Nowhere(layout) }
    }

    /// The parts of `region` that are contiguous in the file. Gives each relative to `region`, with
    /// its offset in the file.
    fn runs(&self, region: &Region) -> impl Iterator<Item = (Region, u64)> {
        let split = (0..5).rfind(|&axis| region.shape[axis] < self.info.shape[axis]).unwrap_or(0);
        let cell = std::array::from_fn(|axis| if axis < split { 1 } else { region.shape[axis] });
        region.grid(cell).cells().map(|run| {
            let lengths = run.start.iter().zip(self.info.shape);
            let index = lengths.fold(0, |index, (at, length)| index * length + at);
            (run.relative_to(&region.start), (index * self.info.dtype.size()) as u64)
        })
    }
}

impl Source for Store {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        match self.backing {
            Backing::Memory(_) => Layout::MEMORY,
            Backing::Disk(..) => Layout::RAW_FILE,
            Backing::Nowhere(layout) => layout,
        }
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        match &self.backing {
            Backing::Memory(array) => array.read(region, into),
            Backing::Disk(file, path) => self.runs(region).try_for_each(|(run, offset)| {
                let failed = |cause| Error::read_io(path, cause);
                let mut window = into.window(&run);
                if let Some(bytes) = window.as_dense() {
                    return read_exact_at(file, bytes, offset).map_err(failed);
                }
                let rows = Region::whole(run.shape).grid([1, 1, 1, 1, run.shape[4]]).cells();
                let row_bytes = run.shape[4] * self.info.dtype.size();
                rows.zip((offset..).step_by(row_bytes)).try_for_each(|(row, offset)| {
                    let mut row = window.window(&row);
                    let bytes =
                        row.as_dense().ok_or_else(|| Error::internal("a tile's row has gaps"))?;
                    read_exact_at(file, bytes, offset).map_err(failed)
                })
            }),
            Backing::Nowhere(_) => Err(Error::internal("a plan read pixels")),
        }
    }
}

impl Sink for Store {
    fn layout(&self) -> Layout {
        Source::layout(self)
    }

    fn write(&self, region: &Region, mut pixels: &[u8]) -> Result<()> {
        match &self.backing {
            Backing::Memory(array) => array.write(region, pixels),
            Backing::Disk(file, path) => self.runs(region).try_for_each(|(run, offset)| {
                let bytes;
                (bytes, pixels) = pixels.split_at(run.voxels() * self.info.dtype.size());
                write_all_at(file, bytes, offset).map_err(|cause| Error::write_io(path, cause))
            }),
            Backing::Nowhere(_) => Err(Error::internal("a plan wrote pixels")),
        }
    }
}
