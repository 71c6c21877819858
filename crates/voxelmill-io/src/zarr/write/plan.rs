//! The layout of an OME-Zarr output, which is decided before any pixel is written.

use std::array::from_fn;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use voxelmill_core::{Axes, Axis, Error, ImageInfo, Layout, Result, Sink, voxels};

use super::bdv::Project;
use super::bucket::Upload;
use super::destination::Destination;
use super::documents;
use super::halves;
use super::levels::{self, Level};
use super::parent::Parent;
use super::partial::{self, Folder, PartialFolder};
use super::plate::Field;
use super::shards;
use super::shared::SharedOutput;
use super::sink::{Finished, ZarrSink};
use super::state::State;
use crate::publish::pending::{self, Size};
use crate::zarr::node::Node;
use crate::{Compression, WriteOptions, extras, halve, zarr};

/// The sink keeps a byte for each file.
const FILE_LIMIT: usize = 1 << 28;

pub struct ZarrPlan {
    pub(super) info: ImageInfo,
    /// Those of the image, and always `y` and `x`: OME-Zarr needs two axes of space.
    pub(super) axes: Axes,
    /// OME-Zarr 0.5 in Zarr 3, or else 0.4 in Zarr 2.
    pub(super) is_sharded: bool,
    pub(super) compression: Compression,
    pub(super) levels: Vec<Level>,
    pub(super) provenance: Option<Value>,
    pub(super) state: State,
    pub(super) destination: Destination,
    pub(super) parent: Option<Parent>,
    field: Option<Field>,
    project: Option<Project>,
    is_finished: bool,
}

impl ZarrPlan {
    /// Plans the output without changing anything on disk. The process that starts the output must
    /// also call [`Self::checked`].
    pub fn new(
        path: &Path,
        mut info: ImageInfo,
        options: &WriteOptions,
        provenance: Option<Value>,
    ) -> Result<Self> {
        let refuse = |why: &str| {
            Error::input(format!("Cannot save this image as {}: {why}", path.display()))
        };
        let parent = Parent::of(path, &options.publisher)?;
        let field = Field::of(path, &options.publisher)?;
        let project = Project::of(path, &info, options)?;
        let path = project.as_ref().map_or(path, |project| &project.store);
        let fixed = (parent.as_ref().map(|parent| ("its image is", parent.version)))
            .or(field.as_ref().and_then(|field| Some(("its plate is", field.version?))))
            .or(project.as_ref().map(|_| ("BigDataViewer reads", "0.4")));
        let usual = fixed.map_or("0.5", |(_, version)| version);
        let version = options.ome_zarr_version.as_deref().unwrap_or(usual);
        if let Some((why, _)) = fixed.filter(|_| version != usual) {
            return Err(refuse(&format!("{why} OME-Zarr {usual}. Leave out the version.")));
        }
        if parent.is_some() && !extras::can_be_labels(info.dtype) {
            return Err(refuse(&format!(
                "labels are integers, and this is {}. Convert it with astype.",
                info.dtype
            )));
        }
        if let Some(parent) = &parent {
            info.is_labels = true;
            parent.copy_calibration(&mut info);
            if let Some(why) = parent.misfit(&info) {
                return Err(refuse(&why));
            }
        }
        if !matches!(version, "0.4" | "0.5") {
            return Err(refuse(&format!(
                "voxelmill does not write OME-Zarr version {version:?}. Use 0.5 or 0.4."
            )));
        }
        if options.compression == Some(Compression::Lzw) {
            return Err(refuse("Zarr has no lzw compression. Use blosc, zstd, deflate or none."));
        }
        let is_sharded = version == "0.5";
        let levels =
            levels::pyramid(&info, is_sharded, parent.as_ref().map(|parent| &*parent.shapes));
        if levels[0].shards().count() > FILE_LIMIT {
            return Err(refuse("it would take over 268 million files. Save it in parts."));
        }
        let destination = Destination::new(path, options)?;
        let state_with = |compression| State::new(&info, options, version, compression, &levels);
        // Zarr 2 has no checksum for Blosc. A run that began with zstd also goes on with it.
        let takes_zstd = || !is_sharded || destination.would_resume(&state_with(Compression::Zstd));
        let default = || if takes_zstd() { Compression::Zstd } else { Compression::Blosc };
        let compression = options.compression.unwrap_or_else(default);
        let state = state_with(compression);
        // Viewers match the axes of labels to their image's by position.
        let shared = parent.as_ref().map(|parent| parent.axes);
        let shared = shared
            .or(project.as_ref().map(|_| Axis::ALL.into_iter().collect()))
            .unwrap_or_default();
        Ok(Self {
            axes: info.axes.iter().chain(shared.iter()).chain([Axis::Y, Axis::X]).collect(),
            info,
            is_sharded,
            compression,
            levels,
            provenance,
            state,
            destination,
            parent,
            field,
            project,
            is_finished: false,
        })
    }

    /// Checks what is at the destination, without changing anything.
    pub fn checked(self, options: &WriteOptions) -> Result<Self> {
        let Self { info, compression, levels, state, destination, .. } = &self;
        destination.refuse_inputs(&options.inputs)?;
        let is_finished = destination.is_finished(state);
        self.project.iter().try_for_each(|project| project.check(&options.inputs))?;
        if !is_finished && destination.bucket.is_some() {
            destination.check_replaceable()?;
            destination.continues(&destination.read_state()?, state)?;
        } else if !is_finished {
            destination.check_replaceable()?;
            let has_partial = partial::check(destination)?;
            let above = self.folder().into_iter().flat_map(Path::ancestors);
            let place =
                above.take_while(|folder| !folder.exists()).last().unwrap_or(&destination.path);
            pending::check_room(place, Size::default())?;
            if !destination.continues(&destination.read_state()?, state)? {
                let bytes =
                    levels.iter().map(|level| voxels(&level.shape) * info.dtype.size()).sum();
                // Starting afresh frees the partial folder's space, whose size is not known.
                let is_known = *compression == Compression::None && !has_partial;
                let size =
                    if is_known { Size::exactly(bytes) } else { Size::compressed(0, bytes, info) };
                pending::check_room(place, size)?;
            }
        }
        Ok(Self { is_finished, ..self })
    }

    pub fn layout(&self) -> Result<Layout> {
        let mut scratch_bytes = 0;
        for (index, level) in self.levels.iter().enumerate() {
            let mut bytes = shards::scratch_bytes(self, level);
            if let Some(finer) = index.checked_sub(1) {
                bytes += voxels(&level.step) * self.chunk_bytes(level)
                    + level.chunk[4] * halve::SUM_BYTES
                    + shards::StoredLevel::new(self, finer)?.scratch_bytes();
            }
            scratch_bytes = scratch_bytes.max(bytes);
        }
        let Level { shape, shard, .. } = self.levels[0];
        let pyramid_cost = if self.levels.len() > 1 { 1.3 } else { 1.0 };
        Ok(Layout {
            chunk: from_fn(|axis| shard[axis].min(shape[axis])),
            scratch_bytes: scratch_bytes + halves::room(self),
            byte_cost: self.compression.encoding_cost() * pyramid_cost,
            ..Layout::RAW_FILE
        })
    }

    /// Switches to repairing a finished store in place, if it has lost files.
    fn or_repair(mut self) -> Result<Self> {
        if self.is_finished && zarr::lacks_files(&self.destination.path) && self.has_own_arrays() {
            if self.info.is_labels {
                self.destination.check_labels_repairable()?;
            }
            self.destination.partial = self.destination.path.clone();
            self.is_finished = false;
        }
        Ok(self)
    }

    /// Whether every level still has the planned chunks and codecs. Another program may have
    /// rewritten one.
    fn has_own_arrays(&self) -> bool {
        const LAYOUT: [&str; 7] =
            ["shape", "chunks", "chunk_grid", "codecs", "compressor", "dtype", "data_type"];
        self.levels.iter().enumerate().all(|(index, level)| {
            let stored = Node::local(&self.destination.path.join(index.to_string()));
            let planned = documents::array(self, level);
            let stored = stored.ok().and_then(|node| node.array);
            stored.is_none_or(|stored| LAYOUT.iter().all(|key| stored[key] == planned[key]))
        })
    }

    pub fn into_sink(self) -> Result<Arc<dyn Sink>> {
        self.or_repair()?.sink()
    }

    fn sink(self) -> Result<Arc<dyn Sink>> {
        let layout = self.layout()?;
        if self.is_finished {
            return Ok(Arc::new(Finished { layout, plan: self }));
        }
        Ok(Arc::new(self.open(layout)?))
    }

    /// None if the run that is resumed had finished it.
    pub fn into_shared(self) -> Result<Option<SharedOutput>> {
        if self.destination.bucket.is_some() {
            return Err(Error::input(format!(
                "A cluster cannot write to the bucket {}. Save to a folder that its machines share, or without client= or --scheduler.",
                self.destination.path.display()
            )));
        }
        let plan = self.or_repair()?;
        if plan.is_finished {
            return plan.sink()?.finish().map(|()| None);
        }
        let layout = plan.layout()?;
        SharedOutput::new(plan.open(layout)?).map(Some)
    }

    /// The folder that is made for the output, if it goes into another store.
    fn folder(&self) -> Option<&Path> {
        self.destination.path.parent().filter(|_| self.parent.is_some() || self.field.is_some())
    }

    fn open(self, layout: Layout) -> Result<ZarrSink> {
        let Self { destination, state, .. } = &self;
        if let Some(folder) = self.folder() {
            std::fs::create_dir_all(folder).map_err(|cause| destination.failed(cause))?;
        }
        let folder: Box<dyn Folder> = match &destination.bucket {
            Some(bucket) => Box::new(Upload::open(bucket, destination, state)?),
            None => Box::new(PartialFolder::open(destination, state)?),
        };
        ZarrSink::new(self, layout, folder)
    }

    /// Lists the finished output in whatever it belongs to.
    pub(super) fn register(&self) -> Result<()> {
        self.parent.iter().try_for_each(Parent::register)?;
        self.field.iter().try_for_each(|field| field.register(self.is_sharded))?;
        self.project.iter().try_for_each(Project::write)
    }

    pub(super) fn chunk_bytes(&self, level: &Level) -> usize {
        voxels(&level.chunk) * self.info.dtype.size()
    }
}
