//! Checking that the outputs of a run fit the disk together, and not only one by one.

use std::io;
use std::path::{self, Path};

use voxelmill_core::{DType, Error, ImageInfo, Result, format_bytes};

use crate::publish::pending::{Size, free_space};
use crate::{Compression, is_resumable};

/// A lower bound, so that no run that would fit is refused.
#[derive(Default)]
pub struct DiskDemand {
    outputs: usize,
    bytes: usize,
}

impl DiskDemand {
    /// Counts an output, unless it replaces or resumes one that already takes up its space.
    pub fn add(&mut self, path: &Path, info: &ImageInfo, compression: Option<Compression>) {
        if crate::is_url(path) || path.exists() || path.with_added_extension("partial").exists() {
            return;
        }
        let is_png = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("png"));
        let is_compressed = match compression {
            Some(compression) => compression != Compression::None,
            None => is_png || is_resumable(path),
        };
        let size = match info.dtype {
            _ if is_compressed => Size::compressed(0, info.bytes(), info),
            // TIFF stores a mask as bits, and labels in at most 32 of them.
            DType::Bool => Size::exactly(info.bytes() / 8),
            DType::U64 | DType::I64 if info.is_labels => Size::exactly(info.bytes() / 2),
            _ => Size::exactly(info.bytes()),
        };
        self.outputs += 1;
        self.bytes = self.bytes.saturating_add(size.least());
    }

    /// Fails if the disk of `folder`, which need not exist yet, cannot take them.
    pub fn check(&self, folder: &Path) -> Result<()> {
        let whole = path::absolute(Path::new(".").join(folder)).unwrap_or_default();
        let free = whole.ancestors().find(|above| above.exists()).and_then(free_space);
        let Some(free) = free.filter(|&free| free < self.bytes) else { return Ok(()) };
        let shortage = format!(
            "its {} outputs need at least {} and the disk has {} free",
            self.outputs,
            format_bytes(self.bytes),
            format_bytes(free)
        );
        Err(Error::write_io(&whole, io::Error::new(io::ErrorKind::StorageFull, shortage)))
    }
}
