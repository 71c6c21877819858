//! A Zarr array as a source. Shapes here run along `tczyx`, whatever the array's own order.

use std::array::from_fn;
use std::path::PathBuf;

use voxelmill_core::{
    Axis, Error, ImageInfo, Layout, Region, Result, Shape, Source, View, ViewMut, cells_touching,
    voxels, within_cell,
};

use super::location::{Location, open_if_present};
use super::metadata::Metadata;
use super::node::Node;
use super::shard::{ENTRY_BYTES, Index};
use super::{complete, fetch};
use crate::dimensions::{Dimensions, StorageOrder};
use crate::file::{InputFile, METADATA_LIMIT};
use crate::raw::{self, RawArray, normalize_bools};
use crate::remote::{Reply, Span};

const CHUNK_LIMIT: usize = 2 << 30;
const INDEX_LIMIT: usize = 256 << 20;

pub struct ZarrArray {
    pub dimensions: Dimensions,
    pub documents: Vec<Location>,
    pub revision: String,
    pub(super) folder: Location,
    pub(super) metadata: Metadata,
    /// The part of the array in one file.
    pub(super) shard: Shape,
    /// The same as `shard` in an array without shards.
    pub(super) chunk: Shape,
    /// Whether an absent file is an error, and not the fill value.
    pub(super) has_every_file: bool,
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
        let dimensions =
            Dimensions::new(node.folder.path(), &metadata.shape, labels, metadata.dtype)?;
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
            revision: node.revision.clone(),
            folder: node.folder.clone(),
            dimensions,
            metadata,
            shard,
            chunk,
            has_every_file: false,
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
        self.metadata.codecs.steps.is_empty() && !self.folder.is_remote()
    }

    pub(super) fn chunk_bytes(&self) -> usize {
        voxels(&self.chunk).saturating_mul(self.metadata.dtype.size())
    }

    pub(super) fn chunks_per_shard(&self) -> usize {
        voxels(&from_fn(|axis| self.shard[axis] / self.chunk[axis]))
    }

    /// The path within the array of the file at the coordinates `at` of the grid.
    pub(super) fn key(&self, at: Shape) -> String {
        let (prefix, separator) = self.metadata.key;
        let indices = self.dimensions.axes.iter().map(|axis| at[axis.index()].to_string());
        let parts: Vec<_> =
            (!prefix.is_empty()).then(|| prefix.to_owned()).into_iter().chain(indices).collect();
        parts.join(separator)
    }

    /// The place in its shard's index of the chunk at the coordinates `at` within the shard.
    pub(super) fn number_in_shard(&self, at: Shape) -> usize {
        (self.dimensions.axes.iter().map(|axis| axis.index()))
            .fold(0, |sum, axis| sum * (self.shard[axis] / self.chunk[axis]) + at[axis])
    }

    /// Fails if the store has gone. One that was moved or unmounted would otherwise read as the
    /// fill value.
    pub(super) fn require_present(&self, check: &dyn Fn() -> Result<()>) -> Result<()> {
        let is_present = match &self.documents[0] {
            Location::Remote(address) => {
                matches!(
                    address.get(Span::Whole { most: METADATA_LIMIT }, check)?,
                    Reply::Found { .. }
                )
            }
            other => other.may_exist(),
        };
        if is_present {
            return Ok(());
        }
        Err(Error::read(self.folder.path(), "it has gone since it was opened. Put it back."))
    }

    /// Whether the file at `at` is on a disk and not cut short, as it may be after a power cut.
    pub(super) fn has_whole_file(&self, at: Shape) -> bool {
        let path = self.folder.path().join(self.key(at));
        let Ok(Some(file)) = open_if_present(&path) else { return false };
        match &self.metadata.sharding {
            Some(sharding) => Index::read(&file, sharding, self.chunks_per_shard()).is_ok(),
            None if self.is_raw() => file.length == self.chunk_bytes(),
            None => file.length > 0,
        }
    }

    /// `region` is relative to the shard.
    fn read_file(&self, file: &InputFile, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        let Some(sharding) = &self.metadata.sharding else {
            return self.read_chunk(file, (0, file.length), region, into);
        };
        let index = Index::read(file, sharding, self.chunks_per_shard())?;
        for (at, part) in cells_touching(region, self.chunk) {
            let target = into.window(&part.relative_to(&region.start));
            match index.locate(self.number_in_shard(at)) {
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
        into: ViewMut<'_>,
    ) -> Result<()> {
        let Metadata { dtype, ref codecs, .. } = self.metadata;
        let shape = self.order.shape(self.chunk);
        let bytes = self.chunk_bytes();
        let swapped = codecs.swapped;
        if self.is_raw() {
            file.require(position, length, "a chunk")?;
            if length != bytes {
                return Err(file.damaged(format_args!("a chunk has {length} of {bytes} bytes")));
            }
            let raw = RawArray { position, shape, dtype, swapped };
            return raw.read(file, &self.order.region(region), into.permuted(self.order.0));
        }
        self.place(codecs.read(file, (position, length), bytes, "a chunk")?, region, into);
        Ok(())
    }

    /// Copies `region` of a decoded chunk.
    pub(super) fn place(&self, mut pixels: Vec<u8>, region: &Region, mut into: ViewMut<'_>) {
        let Metadata { dtype, ref codecs, .. } = self.metadata;
        normalize_bools(dtype, &mut pixels);
        let view = View::dense(&pixels, self.order.shape(self.chunk), dtype.size());
        into.copy_from(view.swapped(codecs.swapped).permuted(self.order.inverse()).window(region));
    }

    pub(super) fn fill(&self, into: ViewMut<'_>) {
        raw::fill(&self.metadata.fill, into);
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
        if self.folder.is_remote() {
            // Each request has a connection's buffers too.
            let each = layout.scratch_bytes + (256 << 10);
            layout.scratch_bytes = each * fetch::requests_at_once(self.chunk_bytes());
            layout.byte_cost = 20.0;
        }
        layout
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        if let Location::Remote(address) = &self.folder {
            return fetch::read(self, address, region, into);
        }
        for (at, part) in cells_touching(region, self.shard) {
            let target = into.window(&part.relative_to(&region.start));
            let place = self.folder.join(&self.key(at));
            if let Some(file) = place.file()? {
                self.read_file(&file, &within_cell(&part, self.shard), target)?;
            } else {
                self.require_present(&|| Ok(()))?;
                if self.has_every_file {
                    return Err(complete::lost(place.path()));
                }
                self.fill(target);
            }
        }
        Ok(())
    }

    fn files(&self) -> Vec<PathBuf> {
        let places = self.documents.iter().chain([&self.folder]);
        let mut files: Vec<_> = places.map(Location::origin).collect();
        files.dedup();
        files
    }
}
