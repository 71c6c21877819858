//! A store inside a zip file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::Arc;

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use voxelmill_core::Result;
use zip::{CompressionMethod, ZipArchive};

use super::node::MARKERS;
use crate::codec::Codec;
use crate::file::InputFile;

pub const SIGNATURE: &[u8] = b"PK\x03\x04";
const EXPANDED_LIMIT: usize = 2 << 30;

struct Member {
    position: usize,
    stored: usize,
    /// The length and checksum, if it is deflated.
    expanded: Option<(usize, u32)>,
}

pub struct Archive {
    pub file: Arc<InputFile>,
    members: BTreeMap<String, Member>,
}

impl Archive {
    pub fn open(file: InputFile) -> Result<Self> {
        let invalid =
            |cause| file.damaged(format_args!("its zip is truncated or invalid ({cause})"));
        let mut zip = ZipArchive::new(file.reader(0)).map_err(invalid)?;
        let mut members = BTreeMap::new();
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).map_err(invalid)?;
            let expanded = match entry.compression() {
                _ if entry.encrypted() => return Err(file.unsupported("zip files with a password")),
                CompressionMethod::STORE => None,
                CompressionMethod::DEFLATE => Some((entry.size() as usize, entry.crc32())),
                _ => return Err(file.unsupported("zip files that are neither stored nor deflated")),
            };
            let position = entry.data_start().unwrap_or(u64::MAX) as usize;
            let stored = entry.compressed_size() as usize;
            file.require(position, stored, "a member")?;
            let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
            members.insert(name, Member { position, stored, expanded });
        }
        drop(zip);
        Ok(Self { file: Arc::new(file), members })
    }

    /// The topmost folder that is a group or an array. Zipping a folder adds its name.
    pub fn root(&self) -> Option<String> {
        let folders = self.members.keys().filter_map(|key| {
            let (folder, name) = key.rsplit_once('/').unwrap_or(("", key));
            MARKERS.contains(&name).then_some(folder)
        });
        folders.min_by_key(|folder| folder.len()).map(String::from)
    }

    pub fn has(&self, key: &str) -> bool {
        self.members.contains_key(key)
    }

    /// The files and folders directly in `folder`.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let below =
            self.members.range(start.clone()..).map_while(|(key, _)| key.strip_prefix(&start));
        let names: BTreeSet<_> = below.filter_map(|rest| rest.split('/').next()).collect();
        names.into_iter().filter(|name| !name.is_empty()).map(String::from).collect()
    }

    pub fn member(&self, key: &str) -> Result<Option<InputFile>> {
        let Some(&Member { position, stored, expanded }) = self.members.get(key) else {
            return Ok(None);
        };
        let file = InputFile::within(&self.file, position, stored, self.file.path.join(key));
        let Some((length, checksum)) = expanded else { return Ok(Some(file)) };
        if length > EXPANDED_LIMIT.min(stored.saturating_mul(Codec::Deflate.greatest_ratio())) {
            return Err(file.damaged(format_args!("it claims {length} bytes")));
        }
        let mut bytes = Vec::new();
        let mut stream = CrcReader::new(DeflateDecoder::new(file.reader(0)).take(length as u64));
        if stream.read_to_end(&mut bytes).ok() != Some(length) || stream.crc().sum() != checksum {
            return Err(file.damaged("it cannot be decoded, or its checksum is wrong"));
        }
        Ok(Some(InputFile::in_memory(bytes, file.path.clone())))
    }
}
