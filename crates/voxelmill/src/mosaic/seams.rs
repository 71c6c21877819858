//! The table and the picture of the seams, beside a stitched image.

use std::path::{Path, PathBuf};

use voxelmill_core::Result;
use voxelmill_ops::mosaic::Alignment;

use super::beside;
use crate::chart::PictureFile;
use crate::table::{SmallFile, write_csv};

pub(super) const TABLE: &str = "seams.csv";

/// Make them before the work, so that a bad path fails at once.
pub struct SeamFiles {
    table: SmallFile,
    picture: PictureFile,
}

impl SeamFiles {
    /// Never replaces one of `inputs`.
    pub fn create(image: &Path, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        Ok(Self {
            table: SmallFile::create(&beside(image, TABLE), overwrite, inputs)?,
            picture: PictureFile::create(&Self::picture_of(image), overwrite, inputs)?,
        })
    }

    pub fn picture_of(image: &Path) -> PathBuf {
        beside(image, "seams.png")
    }

    pub fn finish(mut self, alignment: &Alignment) -> Result<()> {
        self.table.append(|to| write_csv(&alignment.table(), true, to))?;
        self.table.finish()?;
        self.picture.finish(&alignment.figure())
    }
}
