//! The files of a level: encoding one, and reading back those that are stored.

use std::io::{self, Write};
use std::path::Path;

use flate2::write::GzEncoder;
use serde_json::Value;
use voxelmill_core::{Region, Result, Source, ViewMut};

use super::levels::Level;
use super::plan::ZarrPlan;
use super::{documents, partial, state};
use crate::Compression;
use crate::codec::{DEFLATE_LEVEL, Encoder};
use crate::zarr::array::ZarrArray;
use crate::zarr::blosc;
use crate::zarr::node::Node;
use crate::zarr::shard::ENTRY_BYTES;

/// The most memory that [`write`] uses.
pub fn scratch_bytes(plan: &ZarrPlan, level: &Level) -> usize {
    // The buffer of gzip, and the names of files.
    const OVERHEAD_BYTES: usize = 64 << 10;
    let chunk = plan.chunk_bytes(level);
    let compression = plan.compression;
    let index = level.chunks_per_shard() * ENTRY_BYTES;
    // A shard is uploaded from memory, in a buffer that grows by doubling.
    let shards = if plan.destination.bucket.is_some() { 2 } else { 0 };
    let encoded = compression.bound(chunk) * (1 + shards * level.chunks_per_shard());
    chunk + encoded + compression.encoder_bytes(chunk) + index + OVERHEAD_BYTES
}

fn key(plan: &ZarrPlan, level: usize, shard: &Region) -> String {
    let start = shard.start;
    let side = plan.levels[level].shard;
    let first = if plan.is_sharded { format!("{level}/c") } else { level.to_string() };
    (plan.axes.iter().map(|axis| start[axis.index()] / side[axis.index()]))
        .fold(first, |key, index| key + "/" + &index.to_string())
}

/// Stores `shard`, one chunk at a time. `fill` puts a region in the corner of a whole chunk.
pub fn write(
    plan: &ZarrPlan,
    unfinished: &Path,
    index: usize,
    shard: &Region,
    mut fill: impl FnMut(&Region, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let failed = |cause| plan.destination.failed(cause);
    let level = &plan.levels[index];
    let mut pixels = vec![0; plan.chunk_bytes(level)];
    let mut packer = Packer::new(plan, pixels.len()).map_err(failed)?;
    let mut entries = Vec::with_capacity(level.chunks_per_shard() * ENTRY_BYTES + 4);
    partial::put(&plan.destination, unfinished, &key(plan, index, shard), |file| {
        let mut position = 0;
        for chunk in (Region { shape: level.shard, ..*shard }).grid(level.chunk).cells() {
            let Some(part) = chunk.intersect(shard) else {
                // The mark of an absent chunk.
                entries.extend([0xFF; ENTRY_BYTES]);
                continue;
            };
            if part != chunk {
                pixels.fill(0);
            }
            fill(&part, &mut pixels)?;
            let encoded = packer.pack(&pixels).map_err(failed)?;
            file.write_all(encoded).map_err(failed)?;
            entries.extend([position, encoded.len()].into_iter().flat_map(usize::to_le_bytes));
            position += encoded.len();
        }
        if plan.is_sharded {
            entries.extend(crc32c::crc32c(&entries).to_le_bytes());
            file.write_all(&entries).map_err(failed)?;
        }
        Ok(())
    })
}

enum Packer {
    Raw,
    Gzip(Vec<u8>),
    /// Blosc has no checksum of its own, so Zarr 3 appends one.
    Blosc {
        element: usize,
        has_checksum: bool,
        packed: Vec<u8>,
    },
    Other(Encoder, Vec<u8>),
}

impl Packer {
    fn new(plan: &ZarrPlan, bytes: usize) -> io::Result<Self> {
        let compression = plan.compression;
        let bound = compression.bound(bytes);
        Ok(match compression {
            Compression::None => Self::Raw,
            Compression::Deflate => Self::Gzip(Vec::with_capacity(bound)),
            Compression::Blosc => Self::Blosc {
                element: plan.info.dtype.size(),
                has_checksum: plan.is_sharded,
                packed: vec![0; bound],
            },
            _ => Self::Other(Encoder::new(compression)?, vec![0; bound]),
        })
    }

    fn pack<'a>(&'a mut self, plain: &'a [u8]) -> io::Result<&'a [u8]> {
        match self {
            Self::Raw => Ok(plain),
            Self::Gzip(packed) => {
                packed.clear();
                let mut stream = GzEncoder::new(packed, flate2::Compression::new(DEFLATE_LEVEL));
                stream.write_all(plain)?;
                Ok(stream.finish()?)
            }
            Self::Blosc { element, has_checksum, packed } => {
                let length = blosc::encode(plain, *element, packed)?;
                if !*has_checksum {
                    return Ok(&packed[..length]);
                }
                let checksum = crc32c::crc32c(&packed[..length]).to_le_bytes();
                packed[length..][..checksum.len()].copy_from_slice(&checksum);
                Ok(&packed[..length + checksum.len()])
            }
            Self::Other(encoder, packed) => {
                let length = encoder.encode(plain, packed)?;
                Ok(&packed[..length])
            }
        }
    }
}

/// A level in the partial folder, which has no metadata of its own yet.
pub struct StoredLevel {
    index: usize,
    array: ZarrArray,
}

impl StoredLevel {
    pub fn new(plan: &ZarrPlan, index: usize) -> Result<Self> {
        let partial = plan.destination.location();
        let node = Node {
            folder: partial.join(&index.to_string()),
            attributes: Value::Null,
            array: Some(documents::array(plan, &plan.levels[index])),
            documents: vec![partial.join(state::FILE)],
            revision: String::new(),
        };
        let labels: Vec<_> = plan.axes.iter().map(Some).collect();
        let mut array = ZarrArray::new(&node, Some(&labels))?;
        array.has_every_file = partial.is_remote();
        Ok(Self { index, array })
    }

    pub fn scratch_bytes(&self) -> usize {
        self.array.layout().scratch_bytes
    }

    pub fn read(&self, region: &Region, into: &mut [u8]) -> Result<()> {
        let element = self.array.info().dtype.size();
        self.array.read(region, ViewMut::dense(into, region.shape, element))
    }

    pub fn has_file(&self, plan: &ZarrPlan, shard: &Region) -> bool {
        let partial = &plan.destination.partial;
        let key = key(plan, self.index, shard);
        let path = partial.join(&key);
        // NFS caches that a file was missing until its folder is opened again.
        let look_again = || {
            let folders = key.match_indices('/').map(|(end, _)| &key[..end]);
            [""].into_iter().chain(folders).all(|folder| partial.join(folder).read_dir().is_ok())
        };
        // A bucket has confirmed each shard.
        plan.destination.bucket.is_some() || path.is_file() || (look_again() && path.is_file())
    }

    /// Whether `shard` is there and not cut short, as it may be after a power cut.
    pub fn is_whole(&self, plan: &ZarrPlan, shard: &Region) -> bool {
        if let Some(bucket) = &plan.destination.bucket {
            return bucket.keeps(&key(plan, self.index, shard));
        }
        let side = plan.levels[self.index].shard;
        self.array.has_whole_file(std::array::from_fn(|axis| shard.start[axis] / side[axis]))
    }
}
