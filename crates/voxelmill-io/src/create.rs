//! Creating an output: choosing its format, and making all the checks that are possible before
//! computing.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Layout, Notice, NoticeKind, Result, Sink};

use crate::movie::{MovieFormat, MoviePlan};
use crate::publish::pending::{self, PendingFile, Size};
use crate::tiff::{self, Flavour};
use crate::{Contributor, Publisher, SharedOutput, extras, png, remote, zarr};

/// A lossless compression for an output.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Compression {
    #[default]
    None,
    Deflate,
    Lzw,
    Zstd,
    /// LZ4 of shuffled bits. Only Zarr has it.
    Blosc,
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_ascii_lowercase() {
            "none" => Ok(Self::None),
            "deflate" | "zlib" => Ok(Self::Deflate),
            "lzw" => Ok(Self::Lzw),
            "zstd" => Ok(Self::Zstd),
            "blosc" => Ok(Self::Blosc),
            _ => Err(Error::input(format!(
                "{name:?} is not a compression. Use none, blosc, deflate, lzw or zstd."
            ))),
        }
    }
}

impl Compression {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Deflate => "deflate",
            Self::Lzw => "lzw",
            Self::Zstd => "zstd",
            Self::Blosc => "blosc",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    pub overwrite: bool,
    /// `None` is the format's default: uncompressed for TIFF, Blosc for OME-Zarr.
    pub compression: Option<Compression>,
    /// The files being read. The output may not be or contain one, even with `overwrite`.
    pub inputs: Vec<PathBuf>,
    /// Keeps what an interrupted run with the same `fingerprint` stored. Only for OME-Zarr.
    pub resume: bool,
    /// Identifies the inputs and parameters. An output without one cannot be resumed.
    pub fingerprint: Option<u128>,
    /// The fingerprint that version 0.1.0 would have stored for the same run.
    pub earlier_fingerprint: Option<u128>,
    /// What this release corrects in the image, as the end of the sentence "This release corrects ".
    pub corrected: Option<String>,
    /// JSON text of the operations and parameters, which the output records.
    pub provenance: Option<String>,
    /// `"0.5"`, the default, or `"0.4"`.
    pub ome_zarr_version: Option<String>,
    pub publisher: Publisher,
}

enum Format {
    Movie(MovieFormat),
    Png,
    Tiff(Flavour),
    Zarr,
}

enum OutputPlan {
    Movie(MoviePlan),
    Png(Box<png::PngPlan>),
    Tiff(Box<tiff::TiffPlan>),
    Zarr(Box<zarr::ZarrPlan>),
}

/// Makes every check of [`create`] and gives the layout that its sink would have. Touches nothing.
pub fn check_output(path: &Path, info: &ImageInfo, options: &WriteOptions) -> Result<Layout> {
    match checked_plan(path, info, options)? {
        OutputPlan::Movie(_) | OutputPlan::Png(_) => Ok(Layout::RAW_FILE),
        OutputPlan::Tiff(plan) => Ok(plan.layout()),
        OutputPlan::Zarr(plan) => plan.layout(),
    }
}

/// Starts an output, which appears under its name when the sink is finished.
pub fn create(path: &Path, info: &ImageInfo, options: &WriteOptions) -> Result<Arc<dyn Sink>> {
    let file = || PendingFile::create_on(options.publisher.clone(), path, options.overwrite);
    match checked_plan(path, info, options)? {
        OutputPlan::Movie(plan) => plan.into_sink(file()?),
        OutputPlan::Png(plan) => plan.into_sink(file()?),
        OutputPlan::Tiff(plan) => plan.into_sink(file()?),
        OutputPlan::Zarr(plan) => plan.into_sink(),
    }
}

/// Fails unless several processes can write the format that `path` names.
pub fn check_shareable(path: &Path) -> Result<()> {
    if matches!(format_of(path)?, Format::Zarr) {
        return Ok(());
    }
    Err(Error::input(format!(
        "A cluster cannot write {}, which is one file. End the name in .ome.zarr and convert that afterwards, or save without client= or --scheduler.",
        path.display()
    )))
}

/// Starts an output for other processes to [`contribute`] to. None if it is resumed and complete.
pub fn create_shared(
    path: &Path,
    info: &ImageInfo,
    options: &WriteOptions,
) -> Result<Option<SharedOutput>> {
    match checked_plan(path, info, options)? {
        OutputPlan::Zarr(plan) => plan.into_shared(),
        _ => check_shareable(path).map(|()| None),
    }
}

/// Joins an output that [`create_shared`] started with the same image and format. `room` is that
/// output's folder for temporary files.
pub fn contribute(
    path: &Path,
    info: &ImageInfo,
    options: &WriteOptions,
    room: &Path,
) -> Result<Contributor> {
    Contributor::new(zarr::ZarrPlan::new(path, as_stored(info), options, None)?, room)
}

/// Whether the format that `path` names can be resumed, and so needs a fingerprint.
pub fn is_resumable(path: &Path) -> bool {
    matches!(format_of(path), Ok(Format::Zarr))
}

/// Whether `path` is an OME-Zarr output that has lost files, which resuming would put back.
pub fn lacks_files(path: &Path) -> bool {
    is_resumable(path) && zarr::lacks_files(path)
}

/// The warnings about an output that [`check_output`] accepts.
pub fn notices(path: &Path, info: &ImageInfo, options: &WriteOptions) -> Vec<Notice> {
    let name = path.display();
    let dtype = info.dtype;
    let message = match format_of(path) {
        Ok(Format::Tiff(Flavour::ImageJ))
            if matches!(dtype, DType::U64 | DType::I64 | DType::F16) =>
        {
            format!(
                "{name} holds {dtype} exactly, but ImageJ has no such type. For ImageJ, convert it to float32 with astype."
            )
        }
        Ok(Format::Zarr) if options.resume && options.fingerprint.is_none() => {
            format!(
                "{name} is written from the start and cannot be resumed, since an array, or a map_tiles function without a key, cannot be checked to be the same input. Save the array and open that file, or give the function a key."
            )
        }
        _ => return Vec::new(),
    };
    vec![Notice::new(NoticeKind::Output, message)]
}

fn checked_plan(path: &Path, info: &ImageInfo, options: &WriteOptions) -> Result<OutputPlan> {
    let format = format_of(path)?;
    if remote::is_url(path) {
        remote::Address::parse(path)?;
    }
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
    let provenance = (options.provenance.as_deref().map(serde_json::from_str).transpose())
        .map_err(|cause| Error::internal(format_args!("a provenance is not JSON ({cause})")))?;
    let info = as_stored(info);
    let (plan, size) = match format {
        Format::Zarr => {
            let plan = zarr::ZarrPlan::new(path, info, options, provenance)?.checked(options)?;
            return Ok(OutputPlan::Zarr(Box::new(plan)));
        }
        Format::Movie(format) => (
            OutputPlan::Movie(MoviePlan::new(path, &info, format, options.compression)?),
            Size::exactly(info.bytes()),
        ),
        Format::Png => {
            let plan = png::PngPlan::new(path, &info, options.compression, provenance.as_ref())?;
            (OutputPlan::Png(Box::new(plan)), Size::exactly(info.bytes()))
        }
        Format::Tiff(flavour) => {
            let compression = options.compression.unwrap_or(Compression::None);
            if compression == Compression::Blosc {
                return Err(Error::input(format!(
                    "Cannot save this image as {}: TIFF has no blosc compression. Use zstd, deflate, lzw or none.",
                    path.display()
                )));
            }
            let plan = tiff::TiffPlan::new(path, &info, flavour, compression, provenance.as_ref())?;
            let size = plan.size();
            (OutputPlan::Tiff(Box::new(plan)), size)
        }
    };
    refuse_zarr_options(path, options)?;
    refuse_inputs(path, &options.inputs)?;
    pending::check_destination(path, options.overwrite, size)?;
    Ok(plan)
}

/// `info` without the metadata that no format can store.
fn as_stored(info: &ImageInfo) -> ImageInfo {
    let mut info = info.clone();
    info.is_labels &= extras::can_be_labels(info.dtype);
    if info.light.len() != info.shape[Axis::C.index()] {
        info.light.clear();
    }
    info
}

fn refuse_zarr_options(path: &Path, options: &WriteOptions) -> Result<()> {
    let path = path.display();
    if options.resume {
        return Err(Error::input(format!(
            "Cannot resume {path}: only OME-Zarr outputs resume. End the name in .ome.zarr, or leave out resume."
        )));
    }
    match &options.ome_zarr_version {
        None => Ok(()),
        Some(version) => Err(Error::input(format!(
            "OME-Zarr version {version:?} was asked for, but {path} is not OME-Zarr. End the name in .ome.zarr, or leave out the version."
        ))),
    }
}

fn format_of(path: &Path) -> Result<Format> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if remote::is_url(path) && !ends_with(&[".zarr"]) {
        Err(Error::input(format!(
            "Cannot write to {}: only OME-Zarr goes to a bucket. End the name in .ome.zarr, or save to a disk and upload that.",
            remote::Address::parse(path)?.as_path().display()
        )))
    } else if ends_with(&[".zarr", ".xml"]) {
        Ok(Format::Zarr)
    } else if ends_with(&[".ome.btf"]) {
        Ok(Format::Tiff(Flavour::Ome { always_big: true }))
    } else if ends_with(&[".ome.tif", ".ome.tiff"]) {
        Ok(Format::Tiff(Flavour::Ome { always_big: false }))
    } else if ends_with(&[".tif", ".tiff"]) {
        Ok(Format::Tiff(Flavour::ImageJ))
    } else if ends_with(&[".png"]) {
        Ok(Format::Png)
    } else if ends_with(&[".gif"]) {
        Ok(Format::Movie(MovieFormat::Gif))
    } else if ends_with(&[".mp4"]) {
        Ok(Format::Movie(MovieFormat::Mp4))
    } else if zarr::store_labelled_by(path).is_some() || zarr::is_field_of_plate(path) {
        Ok(Format::Zarr)
    } else if path.parent().is_some_and(|folder| folder.ends_with("labels")) {
        Err(Error::input(format!(
            "Cannot save {} as labels: the folder above is not a stored OME-Zarr image. Save the image first, or end the name in .ome.zarr or .ome.tif.",
            path.display()
        )))
    } else {
        Err(Error::input(format!(
            "The name {} gives no format that voxelmill writes. End it in .ome.zarr or .zarr for OME-Zarr, in .ome.tif, .ome.tiff or .ome.btf for OME-TIFF, in .tif or .tiff for ImageJ TIFF, in .xml for BigDataViewer, or in .png, .gif or .mp4 for a picture or a movie.",
            path.display()
        )))
    }
}

pub(crate) fn refuse_inputs(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    // The comparison opens both files, which would block on a pipe.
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
