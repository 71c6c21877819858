//! One HDF5 dataset. The library finds its chunks, and they are read here. Shapes are in the order
//! of storage, with ones in front.

use std::array::from_fn;
use std::collections::HashMap;

use hdf5_pure::{Datatype, DatatypeByteOrder};
use voxelmill_core::{
    DType, Layout, Region, Result, Shape, View, ViewMut, catch_panic, cells_touching, voxels,
    within_cell,
};

use super::Hdf5;
use super::filters::Filter;
use crate::codec::Codec;
use crate::file::InputFile;
use crate::raw::{self, RawArray};

const CHUNK_LIMIT: usize = 1 << 30;

struct Chunk {
    position: usize,
    length: usize,
    /// A bit for each filter that was not applied.
    skipped: u32,
}

pub struct Dataset {
    pub shape: Shape,
    pub dtype: DType,
    swapped: bool,
    /// The chunk shape. For a contiguous dataset, it is the whole dataset.
    chunk: Shape,
    filters: Vec<Filter>,
    /// By their coordinates in the grid.
    chunks: HashMap<Shape, Chunk>,
    pub rank: usize,
    /// HDF5 reads a missing chunk as zeros. Where the writer stores every one, it means damage.
    pub has_every_chunk: bool,
}

impl Dataset {
    pub fn open(hdf5: &Hdf5, path: &str) -> Result<Self> {
        let file = &*hdf5.file;
        let (dataset, shape, kind, datatype, layout, filters, blank) = hdf5.with(|handle| {
            let data = handle.dataset(path)?;
            let shape = data.shape()?;
            let kind = data.dtype()?;
            let datatype = data.datatype()?;
            let layout = data.layout()?;
            let filters = data.filter_pipeline();
            let blank = data.fill_value::<f64>();
            Ok((data, shape, kind, datatype, layout, filters, blank))
        })?;
        let dtype = dtype_of(&kind)
            .ok_or_else(|| file.unsupported(format_args!("pixels of type {kind}")))?;
        let (Datatype::FixedPoint { byte_order, .. } | Datatype::FloatingPoint { byte_order, .. }) =
            datatype
        else {
            return Err(file.unsupported(format_args!("pixels of type {kind}")));
        };
        let filters = filters.iter().map(|filter| {
            Filter::of(filter)
                .ok_or_else(|| file.unsupported(format_args!("HDF5 filter {}", filter.id)))
        });
        let filters: Vec<_> = filters.collect::<Result<_>>()?;
        let rank = shape.len();
        let padded = |lengths: &[u64]| {
            let is_valid = lengths.len() == rank
                && rank <= 5
                && lengths.iter().all(|side| (1..1 << 40).contains(side));
            let shape: Shape = from_fn(|place| {
                (place + lengths.len()).checked_sub(5).map_or(1, |at| lengths[at] as usize)
            });
            Some(shape)
                .filter(|shape| is_valid && voxels(shape) < 1 << 60)
                .ok_or_else(|| file.damaged(format_args!("{path} claims a shape of {lengths:?}")))
        };
        let shape = padded(&shape)?;
        let (chunk, listed) = match layout {
            hdf5_pure::Layout::Contiguous { address: Some(address), size } => {
                (shape, vec![(vec![0; rank], address, size, 0)])
            }
            hdf5_pure::Layout::Chunked { chunk_shape, .. } => {
                let listed = hdf5.with(|_| dataset.chunks())?.into_iter();
                let listed = listed.map(|c| (c.offset, c.address, c.storage_size, c.filter_mask));
                (padded(&chunk_shape)?, listed.collect())
            }
            _ => {
                return Err(
                    file.unsupported(format_args!("{path}, which holds no pixels of its own"))
                );
            }
        };
        let swapped =
            matches!(byte_order, DatatypeByteOrder::BigEndian) != cfg!(target_endian = "big");
        let mut data = Self {
            shape,
            dtype,
            swapped,
            chunk,
            filters,
            chunks: HashMap::new(),
            rank,
            has_every_chunk: false,
        };
        if data.filters.len() > 3 || (!data.filters.is_empty() && data.chunk_bytes() > CHUNK_LIMIT)
        {
            return Err(file.unsupported("HDF5 chunks of over 1 GiB, or with over three filters"));
        }
        for (offset, position, length, skipped) in listed {
            let position = position as usize;
            let length = length as usize;
            data.add(file, &offset, Chunk { position, length, skipped })?;
        }
        let is_sparse = data.chunks.len() < Region::whole(shape).grid(chunk).count();
        if is_sparse && blank.is_ok_and(|blank| blank.is_some_and(|value| value != 0.0)) {
            return Err(
                file.unsupported("absent HDF5 chunks that stand for other values than zero")
            );
        }
        Ok(data)
    }

    fn add(&mut self, file: &InputFile, offset: &[u64], chunk: Chunk) -> Result<()> {
        file.require(chunk.position, chunk.length, "a chunk")?;
        let bytes = self.chunk_bytes();
        let is_plausible = if self.filters.is_empty() {
            chunk.length == bytes
        } else {
            (1..=self.stored_bound()).contains(&chunk.length)
        };
        let index = |at: usize| offset.get(at).map_or(usize::MAX, |&at| at as usize);
        let start: Shape = from_fn(|place| (place + self.rank).checked_sub(5).map_or(0, index));
        let is_on_grid = (0..5).all(|place| {
            start[place] < self.shape[place] && start[place].is_multiple_of(self.chunk[place])
        });
        let at = from_fn(|place| start[place] / self.chunk[place]);
        if !is_plausible || !is_on_grid || self.chunks.insert(at, chunk).is_some() {
            return Err(
                file.damaged(format_args!("its chunk at {offset:?} has no valid place or size"))
            );
        }
        Ok(())
    }

    fn chunk_bytes(&self) -> usize {
        voxels(&self.chunk).saturating_mul(self.dtype.size())
    }

    fn stored_bound(&self) -> usize {
        self.chunk_bytes() + self.chunk_bytes() / 4 + 1024
    }

    /// Whether `other` has the same shape, type and layout.
    pub fn is_like(&self, other: &Self) -> bool {
        let kind = |of: &Self| (of.shape, of.dtype, of.chunk, of.filters.is_empty());
        kind(self) == kind(other)
    }

    /// For an image of shape `whole`.
    pub fn layout(&self, whole: Shape) -> Layout {
        if self.filters.is_empty() {
            return RawArray::LAYOUT;
        }
        Layout {
            chunk: from_fn(|axis| self.chunk[axis].min(whole[axis])),
            scratch_bytes: 3 * self.stored_bound() + Codec::Deflate.decoder_bytes(),
            byte_cost: Codec::Deflate.decoding_cost(),
            ..Layout::RAW_FILE
        }
    }

    pub fn read(&self, file: &InputFile, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        let Self { dtype, swapped, chunk: shape, .. } = *self;
        for (at, part) in cells_touching(region, shape) {
            let wanted = within_cell(&part, shape);
            let mut target = into.window(&part.relative_to(&region.start));
            match self.chunks.get(&at) {
                None if self.has_every_chunk => {
                    return Err(file.damaged(format_args!(
                        "the chunk at {:?} of its grid is missing",
                        &at[2..]
                    )));
                }
                None => raw::fill(&[0; 8][..dtype.size()], target),
                Some(&Chunk { position, .. }) if self.filters.is_empty() => {
                    RawArray { position, shape, dtype, swapped }.read(file, &wanted, target)?;
                }
                Some(chunk) => {
                    let pixels = self.decode(file, chunk)?;
                    target.copy_from(
                        View::dense(&pixels, shape, dtype.size()).swapped(swapped).window(&wanted),
                    );
                }
            }
        }
        Ok(())
    }

    fn decode(&self, file: &InputFile, chunk: &Chunk) -> Result<Vec<u8>> {
        let damaged = |cause: &dyn std::fmt::Display| {
            file.damaged(format_args!(
                "the chunk at byte {} cannot be decoded ({cause})",
                chunk.position
            ))
        };
        let bytes = self.chunk_bytes();
        let mut data = vec![0; chunk.length];
        file.read_at(chunk.position, &mut data)?;
        for (place, filter) in self.filters.iter().enumerate().rev() {
            if chunk.skipped >> place & 1 == 0 {
                let undo = || filter.undo(data, self.stored_bound(), bytes, self.dtype.size());
                data = catch_panic(|| Ok(undo().map_err(|cause| damaged(&cause))))
                    .unwrap_or_else(|_| Err(damaged(&"it made the decoder fail")))?;
            }
        }
        if data.len() != bytes {
            return Err(damaged(&format_args!("it gives {} of {bytes} bytes", data.len())));
        }
        Ok(data)
    }
}

pub fn dtype_of(kind: &hdf5_pure::DType) -> Option<DType> {
    use hdf5_pure::DType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    Some(match kind {
        U8 => DType::U8,
        U16 => DType::U16,
        U32 => DType::U32,
        I8 => DType::I8,
        I16 => DType::I16,
        I32 => DType::I32,
        U64 => DType::U64,
        I64 => DType::I64,
        F32 => DType::F32,
        F64 => DType::F64,
        _ => return None,
    })
}
