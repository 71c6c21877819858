//! Reading an array from a server, with several requests under way at once.

use std::sync::{Arc, Mutex};
use std::thread;

use voxelmill_core::host::lock;
use voxelmill_core::{Cancel, Error, Region, Result, Shape, ViewMut, cells_touching, within_cell};

use super::array::ZarrArray;
use super::complete;
use super::metadata::Sharding;
use super::shard::{self, Index};
use crate::remote::{Address, Reply, Span};

const MAX_REQUESTS: usize = 8;
const BYTES_UNDER_WAY: usize = 32 << 20;

/// How many requests one read has under way.
pub fn requests_at_once(chunk_bytes: usize) -> usize {
    (BYTES_UNDER_WAY / chunk_bytes).clamp(1, MAX_REQUESTS)
}

/// A file of the array, with its index once the first chunk has fetched that.
struct File {
    address: Address,
    contents: Mutex<Contents>,
}

#[derive(Clone)]
enum Contents {
    Unknown,
    Absent,
    /// With the revision of the file that it belongs to.
    Indexed(Arc<Index>, String),
}

struct Fetch<'a> {
    array: &'a ZarrArray,
    check: &'a (dyn Fn() -> Result<()> + Sync),
    /// Whether the store was seen to be still there.
    is_present: Mutex<bool>,
}

pub fn read(array: &ZarrArray, folder: &Address, region: &Region, into: ViewMut<'_>) -> Result<()> {
    let run = Cancel::of_this_thread();
    let failure = Cancel::default();
    let check = || run.check().and(failure.check());
    let fetch = Fetch { array, check: &check, is_present: Mutex::new(false) };
    let parts = cells_touching(region, array.shard).flat_map(|(at, part)| {
        let address = folder.join(&array.key(at));
        let contents = Mutex::new(Contents::Unknown);
        let file = Arc::new(File { address, contents });
        cells_touching(&part, array.chunk).map(move |(_, part)| (file.clone(), part))
    });
    let parts = Mutex::new(parts);
    let into = Mutex::new(into);
    let first_error = Mutex::new(None);
    let next = || lock(&parts).next();
    let work = || {
        while let Some((file, part)) = next() {
            match fetch.chunk(&file, &part) {
                Ok(pixels) => {
                    let mut into = lock(&into);
                    let target = into.window(&part.relative_to(&region.start));
                    match pixels {
                        Some(pixels) => {
                            array.place(pixels, &within_cell(&part, array.chunk), target);
                        }
                        None => array.fill(target),
                    }
                }
                Err(error) => {
                    lock(&first_error).get_or_insert(error);
                    return failure.set();
                }
            }
        }
    };
    let chunks = cells_touching(region, array.chunk).take(requests_at_once(array.chunk_bytes()));
    thread::scope(|scope| {
        // If a thread cannot start, the others do its work.
        chunks.skip(1).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, work));
        work();
    });
    match lock(&first_error).take() {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

impl Fetch<'_> {
    /// The decoded chunk in which `part` lies, unless it is absent.
    fn chunk(&self, file: &File, part: &Region) -> Result<Option<Vec<u8>>> {
        let array = self.array;
        let path = file.address.as_path();
        let codecs = &array.metadata.codecs;
        let bytes = array.chunk_bytes();
        let Some(sharding) = &array.metadata.sharding else {
            let found = self.get(&file.address, Span::Whole { most: codecs.bound(bytes) })?;
            return found
                .map(|(stored, _)| codecs.expand(path, stored, bytes, "a chunk"))
                .transpose();
        };
        let Contents::Indexed(index, revision) = self.contents(file, sharding)? else {
            return Ok(None);
        };
        let start = within_cell(part, array.shard).start;
        let at: Shape = std::array::from_fn(|axis| start[axis] / array.chunk[axis]);
        let Some((position, length)) = index.locate(array.number_in_shard(at)) else {
            return Ok(None);
        };
        codecs.check_length(path, length, bytes, "a chunk")?;
        match self.get(&file.address, Span::Range { position, length })? {
            Some((stored, now)) if now == revision => {
                codecs.expand(path, stored, bytes, "a chunk").map(Some)
            }
            _ => Err(Error::read(path, "it changed while it was read. Open it again.")),
        }
    }

    fn contents(&self, file: &File, sharding: &Sharding) -> Result<Contents> {
        let mut contents = lock(&file.contents);
        if matches!(*contents, Contents::Unknown) {
            let chunks = self.array.chunks_per_shard();
            let length = shard::stored_bytes(sharding, chunks);
            let first = Span::Range { position: 0, length };
            let span = if sharding.index_is_first { first } else { Span::Last { length } };
            *contents = match self.get(&file.address, span)? {
                None => Contents::Absent,
                Some((stored, revision)) => {
                    let index = Index::decode(file.address.as_path(), stored, sharding, chunks)?;
                    Contents::Indexed(Arc::new(index), revision)
                }
            };
        }
        Ok(contents.clone())
    }

    fn get(&self, address: &Address, span: Span) -> Result<Option<(Vec<u8>, String)>> {
        match address.get(span, self.check)? {
            Reply::Found { bytes, revision, .. } => Ok(Some((bytes, revision))),
            Reply::Denied(error) => Err(error),
            Reply::Absent => {
                let mut is_present = lock(&self.is_present);
                if !*is_present {
                    self.array.require_present(self.check)?;
                    *is_present = true;
                }
                if self.array.has_every_file {
                    return Err(complete::lost(address.as_path()));
                }
                Ok(None)
            }
        }
    }
}
