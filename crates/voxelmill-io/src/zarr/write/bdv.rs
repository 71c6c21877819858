//! The XML with which BigDataViewer and BigStitcher open an OME-Zarr image.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use voxelmill_core::{DType, Error, ImageInfo, Result};

use crate::bdv::document::{document, quoted};
use crate::create::refuse_inputs;
use crate::publish::pending::{self, PendingFile, Size};
use crate::{Publisher, WriteOptions};

pub struct Project {
    path: PathBuf,
    /// Where the pixels go.
    pub store: PathBuf,
    text: String,
    overwrite: bool,
    publisher: Publisher,
}

impl Project {
    /// None unless `path` ends in `.xml`.
    pub fn of(path: &Path, info: &ImageInfo, options: &WriteOptions) -> Result<Option<Self>> {
        if !path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("xml")) {
            return Ok(None);
        } else if matches!(info.dtype, DType::Bool | DType::F16) {
            return Err(Error::input(format!(
                "Cannot save this image as {}: BigDataViewer has no {}. Convert it with astype.",
                path.display(),
                info.dtype
            )));
        }
        let store = path.with_extension("ome.zarr");
        let text = document(
            &[info],
            &loader(info, &store.file_name().unwrap_or_default().to_string_lossy()),
        );
        let publisher = options.publisher.clone();
        Ok(Some(Self { path: path.into(), store, text, overwrite: options.overwrite, publisher }))
    }

    fn is_written(&self) -> bool {
        self.path.is_file() && fs::read(&self.path).is_ok_and(|text| text == self.text.as_bytes())
    }

    pub fn check(&self, inputs: &[PathBuf]) -> Result<()> {
        refuse_inputs(&self.path, inputs)?;
        pending::check_destination(&self.path, self.overwrite || self.is_written(), Size::default())
    }

    pub fn write(&self) -> Result<()> {
        if self.is_written() {
            return Ok(());
        }
        let file = PendingFile::create_on(self.publisher.clone(), &self.path, self.overwrite)?;
        file.write_at(0, self.text.as_bytes())?;
        file.publish()
    }
}

fn loader(info: &ImageInfo, store: &str) -> String {
    let [frames, channels, ..] = info.shape;
    let (mut groups, store) = (String::new(), quoted(store));
    for (c, t) in (0..channels).flat_map(|c| (0..frames).map(move |t| (c, t))) {
        // The format spells "indicies" so.
        _ = write!(
            groups,
            "\n        <zgroup setup=\"{c}\" tp=\"{t}\" path=\"{store}\" indicies=\"{c} {t}\"/>"
        );
    }
    format!(
        r#"<ImageLoader format="bdv.multimg.zarr" version="3.0">
      <zarr type="relative">.</zarr>
      <zgroups>{groups}
      </zgroups>
    </ImageLoader>"#
    )
}
