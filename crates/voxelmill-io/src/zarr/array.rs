//! A Zarr array as a source. Shapes here run along `tczyx`, whatever the array's own order.

use std::array::from_fn;
use std::path::PathBuf;

use voxelmill_core::{
    Axis, Error, ImageInfo, Layout, Region, Result, Shape, Source, View, ViewMut, voxels,
};

use super::metadata::Metadata;
use super::node::{Node, open_if_present};
use super::shard::{ENTRY_BYTES, Index};
use crate::dimensions::{Dimensions, StorageOrder};
use crate::file::InputFile;
use crate::grid::{cells_touching, within_cell};
use crate::raw::{RawArray, settle_bools};

const CHUNK_LIMIT: usize = 2 << 30;
const INDEX_LIMIT: usize = 256 << 20;
/// The number of elements that are filled at a time.
const FILL_RUN: usize = 4096;

pub struct ZarrArray {
    pub dimensions: Dimensions,
    pub documents: Vec<PathBuf>,
    folder: PathBuf,
    metadata: Metadata,
    /// The part of the array in one file.
    shard: Shape,
    /// The same as `shard` in an array without shards.
    chunk: Shape,
    order: StorageOrder,
}

impl ZarrArray {
    /// `labels` overrule the array's own names for its dimensions.
    pub fn new(node: &Node, labels: Option<&[Option<Axis>]>) -> Result<Self> {
        let metadata = Metadata::of(node)?;
        if labels.is_some_and(|labels| labels.len() != metadata.shape.len()) {
            return Err(node.damaged("its image lists another number of axes than it has"));
        }
        let labels = labels.unwrap_or(&metadata.names);
        let dimensions = Dimensions::new(&node.folder, &metadata.shape, labels, metadata.dtype)?;
        let axes = &dimensions.axes;
        let placed = |lengths: &[usize]| {
            Axis::ALL.map(|axis| axes.iter().position(|&a| a == axis).map_or(1, |at| lengths[at]))
        };
        let shard = placed(&metadata.file_shape);
        let chunk = metadata.sharding.as_ref().map_or(shard, |sharding| placed(&sharding.chunk));
        let stored: Vec<_> = metadata.codecs.order.iter().map(|&at| axes[at]).collect();
        let array = Self {
            order: StorageOrder::new(&stored),
            documents: node.documents.clone(),
            folder: node.folder.clone(),
            dimensions,
            metadata,
            shard,
            chunk,
        };
        if array.metadata.codecs.compressors() > 1 {
            return Err(node.unsupported("several compressors"));
        }
        if array.chunk_bytes() > CHUNK_LIMIT && !array.is_raw() {
            return Err(node.unsupported("chunks of over 2 GiB"));
        }
        if array.chunks_per_shard() > INDEX_LIMIT / ENTRY_BYTES {
            return Err(node.unsupported("over 16 million chunks in a shard"));
        }
        Ok(array)
    }

    /// Whether any pixel can be read without its neighbours.
    fn is_raw(&self) -> bool {
        self.metadata.codecs.steps.is_empty()
    }

    fn chunk_bytes(&self) -> usize {
        voxels(&self.chunk).saturating_mul(self.metadata.dtype.size())
    }

    fn chunks_per_shard(&self) -> usize {
        voxels(&from_fn(|axis| self.shard[axis] / self.chunk[axis]))
    }

    fn open_file(&self, at: Shape) -> Result<Option<InputFile>> {
        let (prefix, separator) = self.metadata.key;
        let indices = self.dimensions.axes.iter().map(|axis| at[axis.index()].to_string());
        let parts: Vec<_> =
            (!prefix.is_empty()).then(|| prefix.to_owned()).into_iter().chain(indices).collect();
        let file = open_if_present(&self.folder.join(parts.join(separator)))?;
        // A store that was moved or unmounted would otherwise read as the fill value.
        if file.is_none() && !self.documents[0].exists() {
            return Err(Error::read(&self.folder, "it has gone since it was opened. Put it back."));
        }
        Ok(file)
    }

    /// `region` is relative to the shard.
    fn read_file(&self, file: &InputFile, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        let Some(sharding) = &self.metadata.sharding else {
            return self.read_chunk(file, (0, file.length), region, into);
        };
        let index = Index::read(file, sharding, self.chunks_per_shard())?;
        for (at, part) in cells_touching(region, self.chunk) {
            let number = (self.dimensions.axes.iter().map(|axis| axis.index()))
                .fold(0, |sum, axis| sum * (self.shard[axis] / self.chunk[axis]) + at[axis]);
            let target = into.window(&part.relative_to(&region.start));
            match index.locate(number) {
                Some(span) => {
                    self.read_chunk(file, span, &within_cell(&part, self.chunk), target)?;
                }
                None => self.fill(target),
            }
        }
        Ok(())
    }

    /// `region` is relative to the chunk.
    fn read_chunk(
        &self,
        file: &InputFile,
        (position, length): (usize, usize),
        region: &Region,
        mut into: ViewMut<'_>,
    ) -> Result<()> {
        let Metadata { dtype, ref codecs, .. } = self.metadata;
        let (shape, bytes, swapped) =
            (self.order.shape(self.chunk), self.chunk_bytes(), codecs.swapped);
        if self.is_raw() {
            file.require(position, length, "a chunk")?;
            if length != bytes {
                return Err(file.damaged(format_args!("a chunk has {length} of {bytes} bytes")));
            }
            let raw = RawArray { position, shape, dtype, swapped };
            return raw.read(file, &self.order.region(region), into.permuted(self.order.0));
        }
        let mut pixels = codecs.read(file, (position, length), bytes, "a chunk")?;
        settle_bools(dtype, &mut pixels);
        let view = View::dense(&pixels, shape, dtype.size()).swapped(swapped);
        into.copy_from(view.permuted(self.order.inverse()).window(region));
        Ok(())
    }

    fn fill(&self, mut into: ViewMut<'_>) {
        let (fill, whole) = (&self.metadata.fill, Region::whole(into.shape()));
        let run = fill.repeat(FILL_RUN.min(whole.voxels()));
        for slab in whole.slabs(FILL_RUN).cells() {
            let view = View::dense(&run, slab.shape, fill.len());
            into.window(&slab).copy_from(view.swapped(cfg!(target_endian = "big")));
        }
    }
}

impl Source for ZarrArray {
    fn info(&self) -> &ImageInfo {
        &self.dimensions.info
    }

    fn layout(&self) -> Layout {
        let mut layout = RawArray::LAYOUT;
        // The index, the fill value and the names of files.
        layout.scratch_bytes += self.chunks_per_shard() * ENTRY_BYTES + (16 << 10);
        if !self.is_raw() {
            layout.chunk = from_fn(|axis| self.chunk[axis].min(self.info().shape[axis]));
            layout.scratch_bytes += self.metadata.codecs.scratch_bytes(self.chunk_bytes());
            layout.byte_cost = 2.5;
        }
        layout
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        for (at, part) in cells_touching(region, self.shard) {
            let target = into.window(&part.relative_to(&region.start));
            match self.open_file(at)? {
                Some(file) => self.read_file(&file, &within_cell(&part, self.shard), target)?,
                None => self.fill(target),
            }
        }
        Ok(())
    }

    fn files(&self) -> Vec<PathBuf> {
        self.documents.iter().chain([&self.folder]).cloned().collect()
    }
}
