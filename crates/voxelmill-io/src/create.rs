//! Creating an output: choosing its format, and every check that can precede the work.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use voxelmill_core::{Axis, Error, ImageInfo, Layout, Result, Sink};

use crate::pending::{self, PendingFile};
use crate::tiff::{Flavour, Plan};

/// A lossless compression for an output.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Compression {
    #[default]
    None,
    Deflate,
    Lzw,
    Zstd,
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_ascii_lowercase() {
            "none" => Ok(Self::None),
            "deflate" | "zlib" => Ok(Self::Deflate),
            "lzw" => Ok(Self::Lzw),
            "zstd" => Ok(Self::Zstd),
            _ => Err(Error::input(format!(
                "{name:?} is not a compression. Use none, deflate, lzw or zstd."
            ))),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    pub overwrite: bool,
    pub compression: Compression,
    /// The files being read. None of them may be the output, even with `overwrite`.
    pub inputs: Vec<PathBuf>,
}

/// Makes every check of [`create`] and gives the layout that its sink would have. Touches nothing.
pub fn check_output(path: &Path, info: &ImageInfo, options: &WriteOptions) -> Result<Layout> {
    Ok(checked_plan(path, info, options)?.layout())
}

/// Starts an output, which appears under its name when the sink is finished.
pub fn create(path: &Path, info: &ImageInfo, options: &WriteOptions) -> Result<Arc<dyn Sink>> {
    checked_plan(path, info, options)?.into_sink(PendingFile::create(path, options.overwrite)?)
}

fn checked_plan(path: &Path, info: &ImageInfo, options: &WriteOptions) -> Result<Plan> {
    let flavour = flavour_of(path)?;
    if info.bytes() == 0 {
        return Err(Error::input(format!(
            "Cannot save an empty image, of shape {:?}, as {}. Check the slices that made it.",
            info.axes.pick(&info.shape),
            path.display()
        )));
    }
    let channels = info.shape[Axis::C.index()];
    if !info.channels.is_empty() && info.channels.len() != channels {
        return Err(Error::input(format!(
            "Cannot save {} channel names with {channels} channels as {}. Give one name per channel.",
            info.channels.len(),
            path.display()
        )));
    }
    let plan = Plan::new(path, info, flavour, options.compression)?;
    refuse_inputs(path, &options.inputs)?;
    pending::check_destination(path, options.overwrite, plan.least_file_bytes())?;
    Ok(plan)
}

fn flavour_of(path: &Path) -> Result<Flavour> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if ends_with(&[".ome.btf"]) {
        Ok(Flavour::Ome { always_big: true })
    } else if ends_with(&[".ome.tif", ".ome.tiff"]) {
        Ok(Flavour::Ome { always_big: false })
    } else if ends_with(&[".tif", ".tiff"]) {
        Ok(Flavour::ImageJ)
    } else {
        Err(Error::input(format!(
            "The name {} gives no format that voxelmill writes. End it in .ome.tif, .ome.tiff or .ome.btf for OME-TIFF, or in .tif or .tiff for ImageJ TIFF.",
            path.display()
        )))
    }
}

fn refuse_inputs(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    // Comparing opens both, which a pipe would block.
    let is_output = |input: &&PathBuf| {
        path.is_file() && input.is_file() && same_file::is_same_file(path, input).unwrap_or(false)
    };
    match inputs.iter().find(is_output) {
        None => Ok(()),
        Some(input) => Err(Error::input(format!(
            "The output {} is the same file as the input {}, which is still being read. Choose another name.",
            path.display(),
            input.display()
        ))),
    }
}
