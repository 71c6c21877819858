//! The structure of an HDF5 file, through `hdf5-pure`, with errors that name the file.

mod dataset;
mod filters;
mod plain;

use std::collections::HashMap;
use std::sync::Arc;

use hdf5_pure::{AttrValue, FormatError};
use voxelmill_core::{Error, Result, catch_panic};

use crate::file::{InputFile, METADATA_LIMIT};

pub use dataset::Dataset;
pub use plain::open;

pub const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";

/// Imaris keeps every value as text.
pub type Attributes = HashMap<String, String>;

struct Bytes(Arc<InputFile>);

impl hdf5_pure::Source for Bytes {
    fn len(&self) -> u64 {
        self.0.length as u64
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<(), FormatError> {
        (self.0.read_exact_at(offset as usize, into))
            .map_err(|cause| FormatError::Source(cause.to_string()))
    }

    fn read_exact_at(&self, offset: u64, length: usize) -> Result<Vec<u8>, FormatError> {
        if length > METADATA_LIMIT.min(self.0.length) {
            return Err(FormatError::Source(format!("it claims {length} bytes of metadata")));
        }
        let mut bytes = vec![0; length];
        self.read_at(offset, &mut bytes).map(|()| bytes)
    }
}

pub struct Hdf5 {
    pub file: Arc<InputFile>,
    handle: hdf5_pure::File,
}

fn guarded<T>(file: &InputFile, work: impl FnOnce() -> Result<T, hdf5_pure::Error>) -> Result<T> {
    let explain = |cause| {
        Error::read(
            &file.path,
            format_args!(
                "its HDF5 is truncated or damaged, or has what voxelmill does not read, such as soft links ({cause}). If h5py opens it, pass its data to vm.lazy."
            ),
        )
    };
    catch_panic(|| Ok(work().map_err(explain)))
        .unwrap_or_else(|_| Err(file.damaged("its structure made the reader fail")))
}

impl Hdf5 {
    pub fn open(file: &Arc<InputFile>) -> Result<Self> {
        let handle = guarded(file, || hdf5_pure::File::from_source(Bytes(file.clone())))?;
        file.require(0, handle.superblock().eof_address as usize, "its data")?;
        Ok(Self { file: file.clone(), handle })
    }

    pub fn with<T>(
        &self,
        work: impl FnOnce(&hdf5_pure::File) -> Result<T, hdf5_pure::Error>,
    ) -> Result<T> {
        guarded(&self.file, || work(&self.handle))
    }

    pub fn groups(&self, path: &str) -> Result<Vec<String>> {
        self.with(|handle| handle.group(path)?.groups())
    }

    /// Empty where there is no such group. Blank values are left out.
    pub fn attributes(&self, path: &str) -> Attributes {
        let all = self.with(|handle| handle.group(path)?.attrs()).unwrap_or_default();
        all.into_iter().filter_map(|(key, value)| Some((key, text_of(&value)?))).collect()
    }
}

/// Text is stored as an array of single characters.
pub fn text_of(value: &AttrValue) -> Option<String> {
    let text = (value.as_strings().map(<[String]>::concat))
        .or_else(|| value.as_str().map(String::from))
        .or_else(|| value.as_f64().map(|number| number.to_string()))
        .or_else(|| value.as_i64().map(|number| number.to_string()))?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
