//! The XML with which BigDataViewer and BigStitcher open an OME-Zarr image.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use quick_xml::escape::escape;
use voxelmill_core::{DType, Error, ImageInfo, Result};

use crate::create::refuse_inputs;
use crate::publish::pending::{self, PendingFile, Size};
use crate::tiff::record::printable;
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
        let text = document(info, &store.file_name().unwrap_or_default().to_string_lossy());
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

/// Each channel is a setup. Lengths run along x, y and z.
fn document(info: &ImageInfo, store: &str) -> String {
    let [frames, channels, depth, height, width] = info.shape;
    let unit = if info.spacing[4].is_some() { "micrometer" } else { "pixel" };
    let [x, y, z] = [4, 3, 2].map(|axis| info.spacing[axis].or(info.spacing[4]).unwrap_or(1.0));
    // BigStitcher counts in the smallest side of a voxel.
    let side = x.min(y).min(z);
    let [sx, sy, sz] = [x, y, z].map(|length| length / side);
    let [ox, oy, oz] = [4, 3, 2].map(|axis| info.origin[axis] / side);
    let store = escape(printable(store));
    let [mut groups, mut setups, mut names, mut places] = [const { String::new() }; 4];
    for c in 0..channels {
        let name = info.channels.get(c).map_or_else(|| c.to_string(), |name| printable(name));
        let name = escape(name);
        _ = write!(
            setups,
            "
      <ViewSetup>
        <id>{c}</id>
        <name>{name}</name>
        <size>{width} {height} {depth}</size>
        <voxelSize><unit>{unit}</unit><size>{x} {y} {z}</size></voxelSize>
        <attributes><illumination>0</illumination><channel>{c}</channel><tile>0</tile><angle>0</angle></attributes>
      </ViewSetup>"
        );
        _ = write!(names, "<Channel><id>{c}</id><name>{name}</name></Channel>");
        for t in 0..frames {
            // The format spells "indicies" so.
            _ = write!(
                groups,
                "\n        <zgroup setup=\"{c}\" tp=\"{t}\" path=\"{store}\" indicies=\"{c} {t}\"/>"
            );
            _ = write!(
                places,
                "
    <ViewRegistration timepoint=\"{t}\" setup=\"{c}\">
      <ViewTransform type=\"affine\">
        <Name>calibration</Name>
        <affine>{sx} 0 0 {ox} 0 {sy} 0 {oy} 0 0 {sz} {oz}</affine>
      </ViewTransform>
    </ViewRegistration>"
            );
        }
    }
    let last = frames - 1;
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<SpimData version="0.2">
  <BasePath type="relative">.</BasePath>
  <SequenceDescription>
    <ImageLoader format="bdv.multimg.zarr" version="3.0">
      <zarr type="relative">.</zarr>
      <zgroups>{groups}
      </zgroups>
    </ImageLoader>
    <ViewSetups>{setups}
      <Attributes name="illumination"><Illumination><id>0</id><name>0</name></Illumination></Attributes>
      <Attributes name="channel">{names}</Attributes>
      <Attributes name="tile"><Tile><id>0</id><name>0</name></Tile></Attributes>
      <Attributes name="angle"><Angle><id>0</id><name>0</name></Angle></Attributes>
    </ViewSetups>
    <Timepoints type="range"><first>0</first><last>{last}</last></Timepoints>
  </SequenceDescription>
  <ViewRegistrations>{places}
  </ViewRegistrations>
</SpimData>
"#
    )
}
