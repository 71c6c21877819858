//! Finding the format of a file, a folder or an address.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use voxelmill_core::{Error, Result};

use crate::file::InputFile;
use crate::open::{Container, Hints, StoredScene};
use crate::{
    bdv, deltavision, hdf5, n5, natural, ndtiff, npy, nrrd, picture, remote, series, tiff, vendor,
    zarr,
};

/// The endings of files that are taken from a folder. It has pictures only if it has none of these.
pub const IMAGE_ENDINGS: [&str; 24] = [
    "tif", "tiff", "btf", "tf8", "czi", "nd2", "lif", "lsm", "stk", "ims", "npy", "dv", "r3d",
    "mrc", "oir", "oib", "vsi", "svs", "ndpi", "qptiff", "nrrd", "nii", "nii.gz", "zarr.zip",
];
pub const PICTURE_ENDINGS: [&str; 3] = ["png", "jpg", "jpeg"];

pub fn ends_in(name: &OsStr, endings: &[&str]) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    endings.iter().any(|ending| name.strip_suffix(ending).is_some_and(|stem| stem.ends_with('.')))
}

/// Whether a file in a watched folder is taken for an image.
pub fn has_image_ending(file: &Path) -> bool {
    ends_in(file.as_os_str(), &IMAGE_ENDINGS)
}

pub fn recognise(path: &Path, hints: Hints) -> Result<Box<dyn Container>> {
    if remote::is_url(path) {
        let others = ["h5", "hdf5", "xml", "zip"];
        let is_file = [&IMAGE_ENDINGS[..], &PICTURE_ENDINGS, &others]
            .iter()
            .any(|list| ends_in(path.as_os_str(), list));
        return if is_file { recognise_file(path, hints) } else { zarr::open(path) };
    } else if zarr::is_node(path) {
        return zarr::open(path);
    } else if zarr::is_partial(path) {
        let reason = "it is an unfinished OME-Zarr output. Finish it by repeating its run with resume=True or --resume.";
        return Err(Error::read(path, reason));
    } else if path.is_dir() && n5::is_store(path) {
        return n5::open(path);
    } else if let Some(index) = index_of(path).filter(|_| !hints.is_literal) {
        return recognise_file(&index, hints);
    } else if path.is_dir() || crate::is_pattern(path) || series::is_template(path) {
        return series::open(path, hints);
    }
    recognise_file(path, hints)
}

/// The file in which an instrument lists the images of the folder or stack `path`.
fn index_of(path: &Path) -> Option<PathBuf> {
    let is_stack = path.file_name()?.to_string_lossy().contains("NDTiffStack") && path.is_file();
    if is_stack {
        return Some(path.with_file_name(ndtiff::INDEX)).filter(|index| index.is_file());
    }
    let names =
        [ndtiff::INDEX, "MeasurementData.mlf", "Index.idx.xml", "Index.ref.xml", "Index.xml"];
    let folders = ["", "Images", "Full resolution"].into_iter().filter(|_| path.is_dir());
    let known = folders
        .flat_map(|folder| names.map(|name| path.join(folder).join(name)))
        .find(|file| file.is_file());
    known.or_else(|| match &natural::names_in(path, |name| ends_in(name, &["htd"])).ok()?[..] {
        [only] => Some(path.join(only)),
        _ => None,
    })
}

pub fn recognise_file(path: &Path, hints: Hints) -> Result<Box<dyn Container>> {
    let mut file = InputFile::open(path)?;
    file.hints = hints;
    match file.revision() {
        Some(revision) => Ok(Box::new(OnServer { inner: by_content(file)?, revision })),
        None => by_content(file),
    }
}

fn by_content(file: InputFile) -> Result<Box<dyn Container>> {
    type Open = fn(InputFile) -> Result<Box<dyn Container>>;
    const SIGNATURES: [(&[u8], Open); 6] = [
        (hdf5::SIGNATURE, hdf5::open),
        (npy::SIGNATURE, npy::open),
        (nrrd::SIGNATURE, nrrd::open),
        (picture::PNG, picture::open_png),
        (picture::JPEG, picture::open_jpeg),
        (zarr::ZIP_SIGNATURE, zarr::open_zipped),
    ];
    let start = file.metadata(0, file.length.min(2048))?;
    if start.get(..4).is_some_and(tiff::has_signature) {
        return tiff::open(file);
    } else if let Some((_, open)) =
        SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature))
    {
        return open(file);
    } else if file.path.ends_with(ndtiff::INDEX) {
        return ndtiff::open(file);
    } else if let Some(format) = vendor::Format::of(&start) {
        return vendor::open(file, format);
    } else if deltavision::has_signature(&start) {
        return deltavision::open(file);
    } else if bdv::is_project(&start) {
        return bdv::open(file);
    } else if tiff::is_companion(&file)? {
        return tiff::open_companion(&file);
    } else if let Some(format) = vendor::Format::sniff(&file)? {
        return vendor::open(file, format);
    }
    let found = if start.len() < 16 { "it is empty or truncated" } else { "its format is unknown" };
    let reason = format!(
        "{found}. voxelmill reads TIFF, Zarr, N5, HDF5, PNG, JPEG, and the files of most microscopes. Export others as OME-TIFF."
    );
    Err(Error::read(&file.path, reason))
}

/// A file on a server, whose scenes carry its revision.
struct OnServer {
    inner: Box<dyn Container>,
    revision: String,
}

impl Container for OnServer {
    fn format(&self) -> &'static str {
        self.inner.format()
    }

    fn is_interpreted(&self) -> bool {
        self.inner.is_interpreted()
    }

    fn provenance(&self) -> Option<String> {
        self.inner.provenance()
    }

    fn scene_names(&self) -> Vec<String> {
        self.inner.scene_names()
    }

    fn documents(&self) -> Vec<PathBuf> {
        self.inner.documents()
    }

    fn open_scene(&self, index: usize, level: usize) -> Result<StoredScene> {
        let scene = self.inner.open_scene(index, level)?;
        let source = scene.source;
        let info = source.info().clone();
        // Each run of bytes is a request, so uncompressed pixels are read in whole rows.
        let mut layout = source.layout();
        if !layout.is_chunked() {
            layout.chunk[4] = info.shape[4];
        }
        (layout.byte_cost, layout.seek_cost) = (20.0, 1e6);
        let array = crate::array::Array::new(info, layout, source.files(), move |region, into| {
            source.read(region, into)
        });
        Ok(StoredScene {
            source: Box::new(array),
            revision: scene.revision + &self.revision,
            ..scene
        })
    }
}
