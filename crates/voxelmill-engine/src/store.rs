//! Images that one pass writes and later passes read.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, RwLock};

use voxelmill_core::host::lock;
use voxelmill_core::{
    Error, HostBuffer, ImageInfo, Layout, Region, Result, Sink, Source, View, ViewMut, format_bytes,
};

pub struct Store {
    info: ImageInfo,
    place: Place,
}

enum Place {
    Memory(RwLock<HostBuffer>),
    /// Has no name, so it goes even if the process is killed.
    Disk(Mutex<File>),
    /// Stands in for a store with this layout while planning.
    Nowhere(Layout),
}

fn scratch_folder() -> PathBuf {
    std::env::temp_dir()
}

pub fn check_scratch_space(bytes: usize) -> Result<()> {
    let folder = scratch_folder();
    let free =
        fs4::available_space(&folder).map_err(|cause| Error::write_io(&folder, cause))? as usize;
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
    pub fn new(info: &ImageInfo, in_memory: bool) -> Result<Self> {
        let place = if in_memory {
            Place::Memory(HostBuffer::zeroed(info.bytes())?.into())
        } else {
            Place::Disk(
                tempfile::tempfile()
                    .map_err(|cause| Error::write_io(&scratch_folder(), cause))?
                    .into(),
            )
        };
        Ok(Self { info: info.clone(), place })
    }

    pub fn stand_in(info: &ImageInfo, in_memory: bool) -> Self {
        Self {
            info: info.clone(),
            place: Place::Nowhere(if in_memory { Layout::MEMORY } else { Layout::RAW_FILE }),
        }
    }

    /// Each row of `region` as a window of it, with its offset in the file.
    fn rows(&self, region: &Region) -> impl Iterator<Item = (Region, SeekFrom)> {
        region.grid([1, 1, 1, 1, region.shape[4]]).cells().map(|row| {
            let index = row
                .start
                .iter()
                .zip(self.info.shape)
                .fold(0, |index, (at, length)| index * length + at);
            (
                row.relative_to(&region.start),
                SeekFrom::Start((index * self.info.dtype.size()) as u64),
            )
        })
    }
}

impl Source for Store {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        match self.place {
            Place::Memory(_) => Layout::MEMORY,
            Place::Disk(_) => Layout::RAW_FILE,
            Place::Nowhere(layout) => layout,
        }
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        match &self.place {
            Place::Memory(buffer) => {
                let buffer = buffer.read().unwrap_or_else(PoisonError::into_inner);
                into.copy_from(
                    View::dense(&buffer, self.info.shape, self.info.dtype.size()).window(region),
                );
                Ok(())
            }
            Place::Disk(file) => {
                let mut file = lock(file);
                self.rows(region).try_for_each(|(row, offset)| {
                    let mut window = into.window(&row);
                    let bytes = window
                        .as_dense()
                        .ok_or_else(|| Error::internal("a tile's row has gaps"))?;
                    file.seek(offset)
                        .and_then(|_| file.read_exact(bytes))
                        .map_err(|cause| Error::read_io(&scratch_folder(), cause))
                })
            }
            Place::Nowhere(_) => Err(Error::internal("a plan read pixels")),
        }
    }
}

impl Sink for Store {
    fn layout(&self) -> Layout {
        Source::layout(self)
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        let element = self.info.dtype.size();
        match &self.place {
            Place::Memory(buffer) => {
                let mut buffer = buffer.write().unwrap_or_else(PoisonError::into_inner);
                let mut whole = ViewMut::dense(&mut buffer, self.info.shape, element);
                whole.window(region).copy_from(View::dense(pixels, region.shape, element));
                Ok(())
            }
            Place::Disk(file) => {
                let mut file = lock(file);
                (self.rows(region).zip(pixels.chunks(region.shape[4] * element)))
                    .try_for_each(|((_, offset), row)| {
                        file.seek(offset).and_then(|_| file.write_all(row))
                    })
                    .map_err(|cause| Error::write_io(&scratch_folder(), cause))
            }
            Place::Nowhere(_) => Err(Error::internal("a plan wrote pixels")),
        }
    }
}
