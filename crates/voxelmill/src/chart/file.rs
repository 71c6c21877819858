//! A picture as a file.

use std::path::{Path, PathBuf};

use voxelmill_core::Result;

use super::{Figure, Format, draw};
use crate::table::SmallFile;

/// A picture that is yet to be drawn. Make it before the work, so that a bad path fails at once.
pub struct PictureFile(SmallFile, Format);

impl PictureFile {
    /// Never replaces one of `inputs`.
    pub fn create(path: &Path, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        let format = Format::of(path)?;
        Ok(Self(SmallFile::create(path, overwrite, inputs)?, format))
    }

    /// Draws `figure`, and gives the file its name.
    pub fn finish(mut self, figure: &Figure) -> Result<()> {
        let bytes = draw(figure, self.1)?;
        self.0.append(|to| to.write_all(&bytes))?;
        self.0.finish()
    }
}
