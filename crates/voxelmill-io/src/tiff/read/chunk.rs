//! Reading a box of one page. Here the last three axes are samples, rows and columns.

use voxelmill_core::{
    DType, HostBuffer, Region, Result, View, ViewMut, cells_touching, within_cell,
};

use super::directory::Field;
use super::page::{Chunks, Coding, Plane};
use super::picture;
use crate::codec::{Codec, Decoder};
use crate::tiff::predictor::{self, Predictor};

/// The buffer through which uncompressed pixels pass when they cannot go straight to their place.
const BAND_BYTES: usize = 32 << 10;
/// Reading past this many unwanted bytes costs about as much as another system call.
const CHEAP_GAP: usize = 3 << 10;
/// Turns rows × columns × samples, as in a chunk, into samples × rows × columns.
const SAMPLES_FIRST: [usize; 5] = [0, 1, 4, 2, 3];

/// The sizes of the buffers of a [`ChunkReader`].
#[derive(Clone, Copy, Default)]
pub struct Scratch {
    stored: usize,
    decoded: usize,
    row: usize,
    decoder: usize,
}

impl Scratch {
    /// Grows to serve `plane` as well.
    pub fn including(self, plane: &Plane) -> Self {
        let coding = &*plane.coding;
        if coding.is_raw() {
            let pixel = coding.interleaved * coding.shape.dtype.size();
            let band = coding.chunk_bytes().min(BAND_BYTES).max(pixel);
            return Self { stored: self.stored.max(band), ..self };
        }
        let stored = match plane.chunks {
            Chunks::Contiguous(_) => coding.chunk_bytes(),
            Chunks::Listed { longest, .. } => longest as usize,
        };
        let row = match coding.predictor {
            _ if coding.is_packed() => {
                (8 * coding.row_bytes()).div_ceil(coding.bits) * coding.shape.dtype.size()
            }
            Predictor::Float => coding.row_bytes(),
            _ => 0,
        };
        let working =
            coding.picture.as_ref().map_or(0, |_| picture::SCRATCH_RATIO * coding.chunk_bytes());
        Self {
            stored: self.stored.max(stored),
            decoded: self.decoded.max(coding.chunk_bytes()),
            row: self.row.max(row),
            decoder: self.decoder.max(coding.codec.decoder_bytes() + working),
        }
    }

    pub fn bytes(self) -> usize {
        const ALIGNMENT: usize = 3 * 8;
        self.stored + self.decoded + self.row + self.decoder + ALIGNMENT
    }
}

/// The buffers and decoder of one call to `read`.
pub struct ChunkReader {
    stored: HostBuffer,
    decoded: HostBuffer,
    row: HostBuffer,
    decoder: Option<(Codec, Decoder)>,
}

impl ChunkReader {
    pub fn new(scratch: Scratch) -> Result<Self> {
        Ok(Self {
            stored: HostBuffer::zeroed(scratch.stored)?,
            decoded: HostBuffer::zeroed(scratch.decoded)?,
            row: HostBuffer::zeroed(scratch.row)?,
            decoder: None,
        })
    }

    pub fn read(&mut self, plane: &Plane, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        let coding = &*plane.coding;
        let [_, down, across] = coding.chunk_counts();
        let cell = [1, 1, coding.interleaved, coding.chunk_height, coding.chunk_width];
        for (at, part) in cells_touching(region, cell) {
            let index = (at[2] * down + at[3]) * across + at[4];
            let (position, length) = match plane.chunks {
                Chunks::Contiguous(first) => {
                    let rows_before = at[2] * coding.shape.height + at[3] * coding.chunk_height;
                    (first + rows_before * coding.row_bytes(), coding.needed_bytes(index))
                }
                Chunks::Listed { offsets, .. } if coding.is_raw() => {
                    (table_entry(plane, offsets, index)?, coding.needed_bytes(index))
                }
                Chunks::Listed { offsets, lengths, .. } => {
                    (table_entry(plane, offsets, index)?, table_entry(plane, lengths, index)?)
                }
            };
            let target = into.window(&part.relative_to(&region.start));
            let part = within_cell(&part, cell);
            if coding.is_raw() {
                self.read_raw(plane, position, &part, target)?;
            } else {
                self.decode(plane, position, length, coding.needed_bytes(index))?;
                self.copy_decoded(coding, &part, target);
            }
        }
        Ok(())
    }

    fn read_raw(
        &mut self,
        plane: &Plane,
        position: usize,
        part: &Region,
        mut into: ViewMut<'_>,
    ) -> Result<()> {
        let coding = &*plane.coding;
        let element = coding.shape.dtype.size();
        let foreign = coding.order.is_foreign();
        let pixel = element * coding.interleaved;
        let row = coding.row_bytes();
        let position_of = |piece: &Region| position + piece.start[3] * row + piece.start[4] * pixel;
        let [.., samples, rows, columns] = part.shape;
        let gap = row - columns * pixel;
        let rows_per_band = if gap <= CHEAP_GAP { self.stored.len() / row } else { 0 };

        let run_rows = if gap == 0 && into.as_dense().is_some() { rows } else { 1 };
        let run = [1, 1, 1, run_rows, columns];
        let is_direct = coding.interleaved == 1
            && (run_rows == rows || rows_per_band < 2)
            && into.window(&Region::whole(run)).as_dense().is_some();
        let band = match rows_per_band {
            0 | 1 => [1, 1, samples, 1, self.stored.len() / pixel],
            _ => [1, 1, samples, rows_per_band, columns],
        };
        for piece in part.grid(if is_direct { run } else { band }).cells() {
            let mut target = into.window(&piece.relative_to(&part.start));
            if is_direct && let Some(bytes) = target.as_dense() {
                plane.file.read_at(position_of(&piece), bytes)?;
                if foreign {
                    predictor::swap_bytes(bytes, element);
                }
                continue;
            }
            let [.., rows, columns] = piece.shape;
            let span = (rows - 1) * row + columns * pixel;
            plane.file.read_at(position_of(&piece), &mut self.stored[..span])?;
            let pitch = if rows > 1 { coding.chunk_width } else { columns };
            let view = View::dense(&self.stored, [1, 1, rows, pitch, coding.interleaved], element);
            let wanted = Region { start: [0, 0, piece.start[2], 0, 0], ..piece };
            target.copy_from(view.swapped(foreign).permuted(SAMPLES_FIRST).window(&wanted));
        }
        Ok(())
    }

    fn decode(
        &mut self,
        plane: &Plane,
        position: usize,
        length: usize,
        needed: usize,
    ) -> Result<()> {
        let codec = plane.coding.codec;
        let length = length.min(self.stored.len());
        let stored = &mut self.stored[..length];
        plane.file.read_at(position, stored)?;
        let damaged = |cause: &dyn std::fmt::Display| {
            plane.file.damaged(format_args!(
                "the strip or tile at byte {position} cannot be decoded ({cause})"
            ))
        };
        let rows = &mut self.decoded[..plane.coding.chunk_bytes()];
        let outcome = if let Some(picture) = &plane.coding.picture {
            picture.decode(&plane.coding, stored, rows)
        } else {
            let decoder = match self.decoder.take().filter(|(made_for, _)| *made_for == codec) {
                Some((_, decoder)) => decoder,
                None => Decoder::new(codec).map_err(|cause| damaged(&cause))?,
            };
            self.decoder.insert((codec, decoder)).1.decode(stored, rows).map_err(Into::into)
        };
        match outcome {
            Ok(made) if made >= needed => Ok(()),
            Ok(made) => Err(damaged(&format_args!("it gives {made} of {needed} bytes"))),
            Err(cause) => Err(damaged(&cause)),
        }
    }

    fn copy_decoded(&mut self, coding: &Coding, part: &Region, mut into: ViewMut<'_>) {
        let element = coding.shape.dtype.size();
        let samples = coding.interleaved;
        let row_bytes = coding.row_bytes();
        let rows = part.shape[3];
        let wanted = &mut self.decoded[part.start[3] * row_bytes..][..rows * row_bytes];
        let shape_of = |rows| [1, 1, rows, coding.chunk_width, samples];
        if coding.is_packed() {
            for (y, packed) in wanted.chunks_exact(row_bytes).enumerate() {
                if coding.shape.dtype == DType::Bool {
                    predictor::unpack_bits(packed, &mut self.row);
                } else {
                    let row = &mut self.row[..coding.chunk_width * samples * element];
                    crate::packed::unpack(packed, coding.bits, row, element, |value| value);
                }
                let view = View::dense(&self.row, shape_of(1), element).permuted(SAMPLES_FIRST);
                into.window(&Region::whole(part.shape).with_range(3, y..y + 1))
                    .copy_from(view.window(&part.with_range(3, 0..1)));
            }
            return;
        }
        if coding.order.is_foreign() && coding.predictor != Predictor::Float {
            predictor::swap_bytes(wanted, element);
        }
        for row in wanted.chunks_exact_mut(row_bytes) {
            match coding.predictor {
                Predictor::None => break,
                Predictor::Horizontal => predictor::accumulate(row, element, samples),
                Predictor::Float => {
                    predictor::regroup_floats(row, &mut self.row[..row_bytes], element, samples);
                }
            }
        }
        let view = View::dense(wanted, shape_of(rows), element).permuted(SAMPLES_FIRST);
        into.copy_from(view.window(&part.with_range(3, 0..rows)));
    }
}

fn table_entry(plane: &Plane, table: Field, index: usize) -> Result<usize> {
    let entry = &mut [0; 8][..table.value_bytes()];
    plane.file.read_at(table.position + index * entry.len(), entry)?;
    Ok(plane.coding.order.unsigned(entry))
}
