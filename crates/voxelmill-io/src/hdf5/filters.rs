//! Undoing HDF5's filters. No buffer is sized by what a chunk claims.

use crate::codec::{Codec, Decoder};
use crate::packed;

const CHECKSUM_BYTES: usize = 4;

type Decoded = Result<Vec<u8>, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Filter {
    Deflate,
    Shuffle,
    Fletcher32,
    Lz4,
    Lzf,
    Zstd,
    Blosc,
    /// Integers less their minimum, in as few bits as they need. With a fill value, that is all ones.
    ScaleOffset {
        fill: Option<u64>,
    },
}

impl Filter {
    pub fn of(filter: &hdf5_pure::Filter) -> Option<Self> {
        match filter.id {
            6 => match filter.client_data[..] {
                // Little-endian integers, whose width each chunk states.
                [2, 0, _, 0, _, _, 0, has_fill, low, high, ..] => {
                    let fill = (has_fill == 1).then(|| u64::from(high) << 32 | u64::from(low));
                    Some(Self::ScaleOffset { fill }).filter(|_| cfg!(target_endian = "little"))
                }
                _ => None,
            },
            32_000 => Some(Self::Lzf),
            32_001 => Some(Self::Blosc),
            32_015 => Some(Self::Zstd),
            1 => Some(Self::Deflate),
            2 => Some(Self::Shuffle),
            3 => Some(Self::Fletcher32),
            32_004 => Some(Self::Lz4),
            _ => None,
        }
    }

    /// The result has at most `most` bytes. The whole chunk has `bytes`, in elements of `element`.
    pub fn undo(self, mut data: Vec<u8>, most: usize, bytes: usize, element: usize) -> Decoded {
        match self {
            Self::Deflate | Self::Zstd => {
                let codec = if self == Self::Zstd { Codec::Zstd } else { Codec::Deflate };
                let mut plain = vec![0; most];
                let made = Decoder::new(codec)?.decode(&data, &mut plain)?;
                plain.truncate(made);
                Ok(plain)
            }
            Self::Blosc if openreadout_codecs::blosc_header(&data)?.nbytes <= most => {
                Ok(openreadout_codecs::blosc_decode(&data)?)
            }
            Self::Blosc => Err("it claims the wrong size".into()),
            Self::Lzf => expand_lzf(&data, most).ok_or_else(|| "its LZF is invalid".into()),
            Self::ScaleOffset { fill } => {
                let (header, body) = data.split_first_chunk::<21>().ok_or("it is truncated")?;
                let bits = usize::from(header[0]);
                let lowest =
                    u64::from_le_bytes(*header[5..].first_chunk().ok_or("it is truncated")?);
                if bits > 8 * element || body.len() < bytes / element * bits / 8 {
                    return Err("it is truncated".into());
                } else if bits == 8 * element {
                    return Ok(body[..bytes].to_vec());
                }
                let mut plain = vec![0; bytes];
                let value = |code: u64| {
                    fill.filter(|_| code + 1 == 1 << bits).unwrap_or(code.wrapping_add(lowest))
                };
                packed::unpack(body, bits, &mut plain, element, value);
                Ok(plain)
            }
            Self::Lz4 => match data.first_chunk().map(|size| u64::from_be_bytes(*size)) {
                Some(claimed) if claimed <= most as u64 => {
                    Ok(openreadout_codecs::hdf5_lz4_decode(&data)?)
                }
                _ => Err("it claims the wrong size".into()),
            },
            Self::Shuffle => {
                let mut plain = data.clone();
                let count = data.len() / element;
                for (place, bytes) in data.chunks_exact(count.max(1)).take(element).enumerate() {
                    for (value, &byte) in plain.chunks_exact_mut(element).zip(bytes) {
                        value[place] = byte;
                    }
                }
                Ok(plain)
            }
            Self::Fletcher32 => {
                let (body, sum) = data.split_last_chunk().ok_or("it is truncated")?;
                let stated = u32::from_le_bytes(*sum);
                if fletcher32(body) != [stated & 0xFFFF, stated >> 16].map(|sum| sum % 0xFFFF) {
                    return Err("its checksum is wrong".into());
                }
                data.truncate(data.len() - CHECKSUM_BYTES);
                Ok(data)
            }
        }
    }
}

/// Both sums, of big-endian words.
fn fletcher32(bytes: &[u8]) -> [u32; 2] {
    let sums = bytes.chunks(1 << 16).fold([0_u64; 2], |mut sums, block| {
        for word in block.chunks(2) {
            sums[0] += u64::from(word[0]) << 8 | u64::from(*word.get(1).unwrap_or(&0));
            sums[1] += sums[0];
        }
        sums.map(|sum| sum % 0xFFFF)
    });
    sums.map(|sum| sum as u32)
}

/// h5py's own compression: runs of literal bytes, and copies of earlier ones.
fn expand_lzf(mut stored: &[u8], most: usize) -> Option<Vec<u8>> {
    let mut plain = Vec::with_capacity(most);
    while let Some(&control) = stored.split_off_first() {
        let mut next = || stored.split_off_first().map(|&byte| usize::from(byte));
        match usize::from(control) {
            control @ ..32 => plain.extend_from_slice(stored.split_off(..=control)?),
            control => {
                let length = 2 + (control >> 5) + if control >> 5 == 7 { next()? } else { 0 };
                let start = plain.len().checked_sub(((control & 31) << 8) + next()? + 1)?;
                (start..start + length).for_each(|at| plain.push(plain[at]));
            }
        }
        if plain.len() > most {
            return None;
        }
    }
    Some(plain)
}
