//! Compressed output: chunks are appended as they come, and the directories say where they went.

use std::sync::Mutex;

use voxelmill_core::host::lock;
use voxelmill_core::{DType, Error, Layout, Region, Result, Sink, format_bytes};

use super::{Plan, directory};
use crate::codec::Encoder;
use crate::pending::PendingFile;
use crate::tiff::predictor;

pub struct CompressedSink {
    plan: Plan,
    file: PendingFile,
    /// Where the next chunk goes.
    end: Mutex<usize>,
    /// The position and length of each chunk, plane after plane. Zeros until it is written.
    table: Mutex<Vec<[usize; 2]>>,
}

impl CompressedSink {
    pub fn new(plan: Plan, file: PendingFile) -> Result<Self> {
        let chunks = plan.planes() * plan.chunks_per_plane();
        let table = bytemuck::allocation::try_zeroed_vec(chunks).map_err(|()| {
            Error::budget(format!(
                "The system refused {} for the table of an output's chunks. Save it uncompressed or in parts.",
                format_bytes(chunks * size_of::<[usize; 2]>())
            ))
        })?;
        Ok(Self { end: Mutex::new(plan.pixels_start()), table: Mutex::new(table), plan, file })
    }

    /// Lays out `chunk` of `region` as the codec takes it, and gives its length.
    fn gather(&self, region: &Region, pixels: &[u8], chunk: &Region, into: &mut [u8]) -> usize {
        let plan = &self.plan;
        let (element, row_bytes) = (plan.dtype.size(), plan.stored_bytes(plan.chunk_width));
        let [.., rows, columns] = chunk.shape;
        if plan.is_tiled && chunk.shape != plan.chunk() {
            into.fill(0);
        }
        let at = chunk.relative_to(&region.start).start;
        let first = at.iter().zip(region.shape).fold(0, |sum, (at, length)| sum * length + at);
        for (y, into) in into.chunks_exact_mut(row_bytes).take(rows).enumerate() {
            let row = &pixels[(first + y * region.shape[4]) * element..][..columns * element];
            if plan.dtype == DType::Bool {
                predictor::pack_bits(row, into);
            } else if plan.uses_predictor() {
                predictor::difference(row, into, element);
            } else {
                into[..row.len()].copy_from_slice(row);
            }
        }
        // Tiles are padded to their full size, and the last strip is not.
        if plan.is_tiled { into.len() } else { rows * row_bytes }
    }

    fn append(&self, chunk: &Region, bytes: &[u8]) -> Result<()> {
        let plan = &self.plan;
        let position = {
            let mut end = lock(&self.end);
            *end += bytes.len();
            *end - bytes.len()
        };
        self.file.write_at(position, bytes)?;
        let index = plan.plane_index(&chunk.start) * plan.chunks_per_plane()
            + chunk.start[3] / plan.chunk_height * plan.chunks_across()
            + chunk.start[4] / plan.chunk_width;
        // A second copy could carry the file past the size that its kind of TIFF was chosen for.
        match std::mem::replace(&mut lock(&self.table)[index], [position, bytes.len()]) {
            [0, 0] => Ok(()),
            _ => Err(Error::internal("a chunk of an output was written twice")),
        }
    }
}

impl Sink for CompressedSink {
    fn layout(&self) -> Layout {
        self.plan.layout()
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        let plan = &self.plan;
        plan.check_write(region, pixels)?;
        let on_grid = |axis: usize, at: usize| {
            at.is_multiple_of(plan.chunk()[axis]) || at == plan.shape[axis]
        };
        if !(3..5)
            .all(|axis| on_grid(axis, region.start[axis]) && on_grid(axis, region.range(axis).end))
        {
            return Err(Error::internal("a region of a compressed output splits a chunk"));
        }
        let mut encoder = Encoder::new(plan.compression).map_err(Error::internal)?;
        let mut gathered = vec![0; plan.chunk_bytes()];
        let mut compressed = vec![0; plan.compression.bound(gathered.len())];
        for chunk in region.grid(plan.chunk()).cells() {
            let length = self.gather(region, pixels, &chunk, &mut gathered);
            let length =
                encoder.encode(&gathered[..length], &mut compressed).map_err(Error::internal)?;
            self.append(&chunk, &compressed[..length])?;
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        let (table, end) = (lock(&self.table), *lock(&self.end));
        if table.contains(&[0, 0]) {
            return Err(Error::internal("an output was finished with pixels missing"));
        }
        let per_plane = self.plan.chunks_per_plane();
        let chunk = |plane, index| table[plane * per_plane + index];
        directory::write_all(&self.plan, &self.file, end, chunk)?;
        self.file.publish()
    }
}
