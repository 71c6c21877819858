//! Compressing and expanding one chunk at a time, between buffers of known size.

use std::io;

use flate2::{FlushCompress, FlushDecompress, Status};
use weezl::{BitOrder, LzwStatus};
use zstd::zstd_safe::CParameter;

use crate::Compression;

const KIB: usize = 1024;
pub const DEFLATE_LEVEL: u32 = 2;
pub const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    None,
    Deflate,
    Lzw,
    PackBits,
    /// An image codec such as JPEG. [`Decoder`] cannot read these, since they need details from the
    /// container.
    Picture,
    Zstd,
}

impl Codec {
    /// The largest factor by which a stream can expand. A header that claims more is corrupt.
    pub fn greatest_ratio(self) -> usize {
        match self {
            Self::None => 1,
            Self::PackBits => 64,
            Self::Deflate => 1040,
            Self::Lzw => 4096,
            Self::Picture | Self::Zstd => 1 << 16,
        }
    }

    /// The most memory that a [`Decoder`] holds.
    pub fn decoder_bytes(self) -> usize {
        match self {
            Self::None | Self::PackBits => 0,
            Self::Deflate | Self::Lzw => 64 * KIB,
            Self::Zstd => 100 * KIB,
            Self::Picture => 512 * KIB,
        }
    }

    /// Roughly the nanoseconds to read and expand one byte of a noisy image.
    pub fn decoding_cost(self) -> f64 {
        match self {
            Self::None | Self::PackBits => 1.0,
            Self::Zstd => 1.5,
            Self::Deflate => 4.0,
            Self::Lzw => 6.0,
            Self::Picture => 15.0,
        }
    }
}

pub enum Decoder {
    None,
    Deflate(flate2::Decompress),
    Lzw(weezl::decode::Decoder),
    PackBits,
    Zstd(zstd::bulk::Decompressor<'static>),
}

impl Decoder {
    pub fn new(codec: Codec) -> io::Result<Self> {
        Ok(match codec {
            Codec::None => Self::None,
            Codec::Deflate => Self::Deflate(flate2::Decompress::new(true)),
            // Many writers leave out the end code, so decoding stops at a full buffer.
            Codec::Lzw => Self::Lzw(
                weezl::decode::Configuration::with_tiff_size_switch(BitOrder::Msb, 8)
                    .with_yield_on_full_buffer(true)
                    .build(),
            ),
            Codec::PackBits => Self::PackBits,
            Codec::Picture => return Err(io::ErrorKind::Unsupported.into()),
            Codec::Zstd => Self::Zstd(zstd::bulk::Decompressor::new()?),
        })
    }

    /// Expands `stored` into the start of `into`, and gives the number of bytes made.
    pub fn decode(&mut self, stored: &[u8], into: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::None => io::Read::read(&mut &*stored, into),
            Self::Deflate(state) => {
                state.reset(true);
                // The checksum is verified only at the end of the stream.
                match state.decompress(stored, into, FlushDecompress::Finish)? {
                    Status::StreamEnd => Ok(state.total_out() as usize),
                    _ => Err(io::Error::other("the deflate stream has the wrong length")),
                }
            }
            Self::Lzw(state) => {
                state.reset();
                let mut used = 0;
                let mut made = 0;
                while made < into.len() {
                    let step = state.decode_bytes(&stored[used..], &mut into[made..]);
                    (used, made) = (used + step.consumed_in, made + step.consumed_out);
                    if !matches!(step.status.map_err(io::Error::other)?, LzwStatus::Ok) {
                        break;
                    }
                }
                Ok(made)
            }
            Self::PackBits => unpack_runs(stored, into)
                .ok_or_else(|| io::Error::other("a PackBits run has the wrong length")),
            Self::Zstd(state) => state.decompress_to_buffer(stored, into),
        }
    }
}

fn unpack_runs(mut stored: &[u8], into: &mut [u8]) -> Option<usize> {
    let mut made = 0;
    while made < into.len() && stored.len() > 1 {
        let header = *stored.split_off_first()? as i8;
        if header == i8::MIN {
            continue;
        }
        let run = into.get_mut(made..=made + usize::from(header.unsigned_abs()))?;
        if header < 0 {
            run.fill(*stored.split_off_first()?);
        } else {
            run.copy_from_slice(stored.split_off(..run.len())?);
        }
        made += run.len();
    }
    Some(made)
}

impl Compression {
    pub(crate) fn codec(self) -> Codec {
        match self {
            // Blosc is a codec of Zarr's, which decodes its chunks itself.
            Self::None | Self::Blosc => Codec::None,
            Self::Deflate => Codec::Deflate,
            Self::Lzw => Codec::Lzw,
            Self::Zstd => Codec::Zstd,
        }
    }

    /// The most that `bytes` bytes can grow to.
    pub(crate) fn bound(self, bytes: usize) -> usize {
        match self {
            Self::None => bytes,
            Self::Deflate | Self::Zstd | Self::Blosc => bytes + bytes / 128 + 128,
            // Twelve bits for each byte, and the codes that clear the table.
            Self::Lzw => bytes + bytes / 2 + bytes / 512 + 16,
        }
    }

    /// The most memory that an [`Encoder`] holds for chunks of up to `bytes` bytes.
    pub(crate) fn encoder_bytes(self, bytes: usize) -> usize {
        match self {
            Self::None => 0,
            Self::Deflate | Self::Lzw => 400 * KIB,
            Self::Blosc => 64 * KIB + 2 * bytes,
            Self::Zstd => 64 * KIB + 4 * bytes.min(128 * KIB),
        }
    }

    /// Roughly the nanoseconds to compress and write one byte of a noisy image.
    pub(crate) fn encoding_cost(self) -> f64 {
        match self {
            Self::None => 1.0,
            Self::Blosc => 1.8,
            Self::Zstd => 4.0,
            Self::Lzw | Self::Deflate => 14.0,
        }
    }
}

pub enum Encoder {
    None,
    Deflate(flate2::Compress),
    Lzw(weezl::encode::Encoder),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Encoder {
    /// Levels are low: on noisy pixels higher ones cost several times as much and save little.
    pub fn new(compression: Compression) -> io::Result<Self> {
        Ok(match compression {
            Compression::None => Self::None,
            Compression::Blosc => return Err(io::ErrorKind::Unsupported.into()),
            Compression::Deflate => {
                Self::Deflate(flate2::Compress::new(flate2::Compression::new(DEFLATE_LEVEL), true))
            }
            Compression::Lzw => {
                Self::Lzw(weezl::encode::Encoder::with_tiff_size_switch(BitOrder::Msb, 8))
            }
            Compression::Zstd => {
                let mut state = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
                state.set_parameter(CParameter::ChecksumFlag(true))?;
                // In noisy pixels a larger table finds only chance matches, at twice the time.
                state.set_parameter(CParameter::HashLog(8))?;
                Self::Zstd(state)
            }
        })
    }

    /// Compresses `plain` into the start of `into`, and gives the number of bytes made.
    pub fn encode(&mut self, plain: &[u8], into: &mut [u8]) -> io::Result<usize> {
        let outgrown = || io::Error::other("a compressed chunk outgrew its bound");
        match self {
            Self::None => io::Read::read(&mut &*plain, into),
            Self::Deflate(state) => {
                state.reset();
                match state.compress(plain, into, FlushCompress::Finish)? {
                    Status::StreamEnd => Ok(state.total_out() as usize),
                    _ => Err(outgrown()),
                }
            }
            Self::Lzw(state) => {
                state.reset();
                state.finish();
                let mut used = 0;
                let mut made = 0;
                loop {
                    let step = state.encode_bytes(&plain[used..], &mut into[made..]);
                    (used, made) = (used + step.consumed_in, made + step.consumed_out);
                    match step.status.map_err(io::Error::other)? {
                        LzwStatus::Done => return Ok(made),
                        LzwStatus::Ok if made < into.len() => {}
                        _ => return Err(outgrown()),
                    }
                }
            }
            Self::Zstd(state) => state.compress_to_buffer(plain, into),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// zstd allocates in C, unseen by the test of the other codecs' memory.
    #[test]
    fn zstd_stays_within_its_stated_memory() {
        assert!(zstd::zstd_safe::DCtx::create().sizeof() <= Codec::Zstd.decoder_bytes());
        for bytes in (6..24).flat_map(|power| [1 << power, (1 << power) + 1, 3 << (power - 1)]) {
            let mut encoder = Encoder::new(Compression::Zstd).unwrap();
            encoder.encode(&vec![0; bytes], &mut vec![0; Compression::Zstd.bound(bytes)]).unwrap();
            let Encoder::Zstd(mut state) = encoder else { unreachable!() };
            let used = state.context_mut().sizeof();
            assert!(used <= Compression::Zstd.encoder_bytes(bytes), "{used} for {bytes}");
        }
    }
}
