//! Decoding chunks. Every buffer is sized by the array's metadata, never by what a chunk claims.

use std::io::Read;
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use openreadout_codecs::{BloscCompressor, BloscHeader};
use serde_json::Value;
use voxelmill_core::{Error, ErrorKind, Result, catch_panic, format_bytes};

use super::blosc;
use super::metadata::{name_of, numbers};
use super::node::Node;
use crate::codec::{Codec, Decoder};
use crate::file::{InputFile, damaged};

type Decoded<T> = Result<T, Box<dyn std::error::Error>>;

const CHECKSUM_BYTES: usize = 4;

/// A codec from bytes to bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum BytesCodec {
    Blosc,
    Crc32c,
    Gzip,
    Lz4,
    Zlib,
    Zstd,
}

impl BytesCodec {
    pub fn named(node: &Node, name: &str) -> Result<Self> {
        Ok(match name.strip_prefix("numcodecs.").unwrap_or(name) {
            "blosc" => Self::Blosc,
            "gzip" => Self::Gzip,
            "lz4" => Self::Lz4,
            "zlib" => Self::Zlib,
            "zstd" => Self::Zstd,
            // Only Zarr 3's own codec. The numcodecs version may put the checksum first.
            _ if name == "crc32c" && node.array.as_ref().is_some_and(|a| a["zarr_format"] == 3) => {
                Self::Crc32c
            }
            "sharding_indexed" => return Err(node.unsupported("shards inside another codec")),
            _ => return Err(node.unsupported(format_args!("the codec {name:?}"))),
        })
    }

    /// Decodes `stored`, which had `bytes` bytes before this codec was applied.
    fn undo(self, mut stored: Vec<u8>, bytes: usize) -> Decoded<Vec<u8>> {
        let wrong_size = |claimed| format!("it claims {claimed} of {bytes} bytes").into();
        match self {
            Self::Crc32c => {
                let (body, sum) = stored.split_last_chunk().ok_or("it is truncated")?;
                if crc32c::crc32c(body) != u32::from_le_bytes(*sum) {
                    return Err("its checksum is wrong".into());
                }
                stored.truncate(stored.len() - CHECKSUM_BYTES);
                Ok(stored)
            }
            Self::Blosc => match openreadout_codecs::blosc_header(&stored)? {
                BloscHeader { nbytes, .. } if nbytes != bytes => Err(wrong_size(nbytes)),
                BloscHeader { compressor: BloscCompressor::Lz4, cbytes, .. } => {
                    let mut plain = zeroed(bytes)?;
                    blosc::decode(stored.get(..cbytes).ok_or("it is truncated")?, &mut plain)?;
                    Ok(plain)
                }
                _ => Ok(openreadout_codecs::blosc_decode(&stored)?),
            },
            Self::Lz4 => {
                let (size, block) = stored.split_first_chunk().ok_or("it is truncated")?;
                match u32::from_le_bytes(*size) as usize {
                    claimed if claimed == bytes => {
                        Ok(openreadout_codecs::lz4_block_decode(block, bytes)?)
                    }
                    claimed => Err(wrong_size(claimed)),
                }
            }
            Self::Gzip => {
                // Room for one more byte lets the stream reach its checksum.
                let mut plain = zeroed(bytes + 1)?;
                plain.clear();
                MultiGzDecoder::new(&*stored).take(bytes as u64 + 1).read_to_end(&mut plain)?;
                Ok(plain)
            }
            Self::Zlib | Self::Zstd => {
                let codec = if self == Self::Zlib { Codec::Deflate } else { Codec::Zstd };
                let mut plain = zeroed(bytes)?;
                let made = Decoder::new(codec)?.decode(&stored, &mut plain)?;
                plain.truncate(made);
                Ok(plain)
            }
        }
    }
}

fn zeroed(bytes: usize) -> Result<Vec<u8>> {
    bytemuck::allocation::try_zeroed_vec(bytes).map_err(|()| {
        let message = format!("The system refused {} of host memory.", format_bytes(bytes));
        Error::new(ErrorKind::OutOfMemory, message)
    })
}

pub struct Codecs {
    /// The array's dimensions in the order of storage, outermost first.
    pub order: Vec<usize>,
    /// Whether the byte order is opposite to this machine's.
    pub swapped: bool,
    /// In the order of encoding.
    pub steps: Vec<BytesCodec>,
}

impl Codecs {
    /// Parses a Zarr 3 codec list, for an array of `rank` dimensions and elements of `element`
    /// bytes.
    pub fn listed(node: &Node, list: &Value, rank: usize, element: usize) -> Result<Self> {
        let (mut order, mut steps): (Vec<_>, _) = ((0..rank).collect(), Vec::new());
        let mut is_big = None;
        for codec in list.as_array().into_iter().flatten() {
            let settings = &codec["configuration"];
            match (name_of(codec), is_big) {
                ("transpose", None) => {
                    let next = numbers(&settings["order"])
                        .filter(|next| next.len() == rank && (0..rank).all(|n| next.contains(&n)))
                        .ok_or_else(|| node.damaged("its transposition is no permutation"))?;
                    order = next.iter().map(|&dimension| order[dimension]).collect();
                }
                ("bytes", None) if element == 1 || settings["endian"] == "little" => {
                    is_big = Some(false);
                }
                ("bytes", None) if settings["endian"] == "big" => is_big = Some(true),
                ("bytes", None) => break,
                (name, _) => steps.push(BytesCodec::named(node, name)?),
            }
        }
        let is_big = is_big.ok_or_else(|| node.damaged("it states no byte order"))?;
        Ok(Self { order, swapped: is_big != cfg!(target_endian = "big"), steps })
    }

    pub fn compressors(&self) -> usize {
        self.steps.iter().filter(|&&step| step != BytesCodec::Crc32c).count()
    }

    pub fn is_compressed(&self) -> bool {
        self.compressors() > 0
    }

    /// The most that `bytes` bytes take once encoded; exact without compression.
    pub fn bound(&self, bytes: usize) -> usize {
        let growth = if self.is_compressed() { bytes / 4 + 1024 } else { 0 };
        bytes + growth + CHECKSUM_BYTES * (self.steps.len() - self.compressors())
    }

    /// The most memory that decoding takes, the stored bytes included.
    pub fn scratch_bytes(&self, bytes: usize) -> usize {
        // Blosc holds a block, a stream of it and a decoder's window, and a block may be the chunk.
        let copies = if self.steps.contains(&BytesCodec::Blosc) { 5 } else { self.compressors() };
        self.bound(bytes) + copies * (bytes + Codec::Zstd.decoder_bytes())
    }

    /// Gives exactly `bytes` bytes. There is at most one compressor.
    fn decode(&self, mut data: Vec<u8>, bytes: usize) -> Decoded<Vec<u8>> {
        for (checksums_before, step) in self.steps.iter().enumerate().rev() {
            data = step.undo(data, bytes + CHECKSUM_BYTES * checksums_before)?;
        }
        if data.len() != bytes {
            return Err(format!("it gives {} of {bytes} bytes", data.len()).into());
        }
        Ok(data)
    }

    /// Reads and decodes the `length` bytes at `position`. `what` names them.
    pub fn read(
        &self,
        file: &InputFile,
        (position, length): (usize, usize),
        bytes: usize,
        what: &str,
    ) -> Result<Vec<u8>> {
        file.require(position, length, what)?;
        self.check_length(&file.path, length, bytes, what)?;
        let mut stored = zeroed(length)?;
        file.read_at(position, &mut stored)?;
        self.expand(&file.path, stored, bytes, what)
    }

    /// Fails unless `length` stored bytes could stand for `bytes`.
    pub fn check_length(&self, path: &Path, length: usize, bytes: usize, what: &str) -> Result<()> {
        if length > self.bound(bytes) || length < (bytes / Codec::Zstd.greatest_ratio()).max(1) {
            return Err(undecodable(
                path,
                what,
                &format_args!("{length} bytes cannot stand for {bytes}"),
            ));
        }
        Ok(())
    }

    /// Decodes what was read from `path` into exactly `bytes` bytes.
    pub fn expand(
        &self,
        path: &Path,
        stored: Vec<u8>,
        bytes: usize,
        what: &str,
    ) -> Result<Vec<u8>> {
        self.check_length(path, stored.len(), bytes, what)?;
        // Running out of memory is not reported as damage.
        let explain = |cause: Box<dyn std::error::Error>| {
            cause
                .downcast::<Error>()
                .map_or_else(|cause| undecodable(path, what, &cause), |own| *own)
        };
        catch_panic(|| Ok(self.decode(stored, bytes).map_err(explain)))
            .unwrap_or_else(|_| Err(undecodable(path, what, &"it made the decoder fail")))
    }
}

fn undecodable(path: &Path, what: &str, cause: &dyn std::fmt::Display) -> Error {
    damaged(path, format_args!("{what} cannot be decoded ({cause})"))
}
