//! The lazy image: an immutable graph of sources and operations.

pub mod evaluator;
pub mod history;
pub mod multipass;
pub mod persisted;
pub mod readdress;
pub mod window;

use std::any::Any;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

pub use voxelmill_core::Correction;
use voxelmill_core::{
    Cover, Error, ImageInfo, Notice, Region, Result, Shape, Source, StridedArray,
};

use self::multipass::{Iterating, Staged};
use crate::contract::{Part, Properties, Summarizing, Tiled};
use crate::device_memory::resident::Resident;
use crate::storage::checkpoint::Checkpoint;

/// Graphs are dropped and staged recursively, so their depth must fit a stack.
const MAX_DEPTH: usize = 1000;

/// A recipe for any region of an image. Cloning is cheap.
#[derive(Clone)]
pub struct Image {
    node: Arc<Node>,
    history: Option<Arc<history::History>>,
    /// Warnings for the user about this image and its inputs.
    notices: Vec<Notice>,
    /// The corrections that apply to this image and its inputs.
    corrections: BTreeSet<Correction>,
}

struct Node {
    info: ImageInfo,
    work: Work,
    /// The properties of a tiled operation, cached here.
    properties: Properties,
    inputs: Vec<Image>,
    depth: usize,
    /// Whether this node or any of its inputs needs a pass of its own.
    has_stages: bool,
}

#[derive(Clone)]
pub(crate) enum Work {
    Source(Arc<dyn Source>),
    Tiled(Arc<dyn Tiled>),
    Staged(Arc<dyn Staged>),
    Iterating(Arc<dyn Iterating>),
    Keep(KeepLevel),
    /// A copy of the input on a device. If that is given up, the input is computed again.
    Resident(Arc<Resident>),
    /// A copy of the input in a store. If that is released, the input is computed again.
    Checkpoint(Arc<Checkpoint>),
}

impl Work {
    /// Whether it holds a copy of its input for a while.
    pub fn is_copy(&self) -> bool {
        matches!(self, Self::Resident(_) | Self::Checkpoint(_))
    }
}

/// The slowest place in which to keep an image that several passes read. If there is no room up to
/// there, each pass computes it again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeepLevel {
    OnDevice,
    InMemory,
    /// In a scratch file, if the disk has ample room.
    OnDisk,
    /// In a scratch file if necessary. The run fails if the disk has no room.
    Always,
}

/// A scalar or table to be computed from images.
#[derive(Clone)]
pub struct Summary {
    pub operation: Arc<dyn Summarizing>,
    pub inputs: Vec<Image>,
    /// The space that is divided into tiles.
    pub shape: Shape,
}

impl Image {
    pub fn source(source: Arc<dyn Source>) -> Self {
        let mut info = source.info().clone();
        info.coverage.take_if(|coverage| !coverage.describes(&info.shape));
        let node = Node {
            info,
            work: Work::Source(source),
            properties: Properties::default(),
            inputs: Vec::new(),
            depth: 0,
            has_stages: false,
        };
        Self {
            node: Arc::new(node),
            history: None,
            notices: Vec::new(),
            corrections: BTreeSet::new(),
        }
    }

    /// An image of `values`, which are in C order and of the type of `info`.
    #[allow(unsafe_code)]
    pub fn of_values<T: bytemuck::Pod + Send + Sync>(info: ImageInfo, values: Vec<T>) -> Self {
        assert_eq!(size_of_val(values.as_slice()), info.bytes());
        // SAFETY: the array only ever serves as a source.
        Self::source(Arc::new(unsafe { StridedArray::owning(info, values) }))
    }

    pub fn tiled(
        operation: impl Tiled + 'static,
        inputs: &[Self],
        info: ImageInfo,
    ) -> Result<Self> {
        Self::new(Work::Tiled(Arc::new(operation)), inputs.to_vec(), info)
    }

    pub fn staged(
        operation: impl Staged + 'static,
        inputs: &[Self],
        info: ImageInfo,
    ) -> Result<Self> {
        Self::new(Work::Staged(Arc::new(operation)), inputs.to_vec(), info)
    }

    pub fn iterating(
        operation: impl Iterating + 'static,
        inputs: &[Self],
        info: ImageInfo,
    ) -> Result<Self> {
        Self::new(Work::Iterating(Arc::new(operation)), inputs.to_vec(), info)
    }

    /// The same image, computed once per run and stored for the passes that read it.
    pub fn kept(&self) -> Result<Self> {
        self.keeping(KeepLevel::Always)
    }

    pub(crate) fn keeping(&self, keeping: KeepLevel) -> Result<Self> {
        Self::new(Work::Keep(keeping), vec![self.clone()], self.info().clone())
    }

    /// The same image, for several passes to read. It stays on the device if it fits there.
    /// Otherwise each pass computes it again.
    pub fn cached(&self) -> Result<Self> {
        self.keeping(KeepLevel::OnDevice)
    }

    /// As `cached` for a source, which then crosses the bus only once. Any other image is unchanged,
    /// so that a long chain does not keep every step.
    pub fn uploaded_once(&self) -> Result<Self> {
        if self.as_source().is_some() { self.cached() } else { Ok(self.clone()) }
    }

    /// Whether it is a source, or a copy of one.
    pub fn is_read(&self) -> bool {
        let is_copy = matches!(self.work(), Work::Keep(_));
        if is_copy { &self.inputs()[0] } else { self }.as_source().is_some()
    }

    pub(crate) fn new(work: Work, inputs: Vec<Self>, mut info: ImageInfo) -> Result<Self> {
        info.coverage.take_if(|coverage| !coverage.describes(&info.shape));
        let step = usize::from(!work.is_copy());
        let depth = inputs.iter().map(|input| input.node.depth + step).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(Error::input(format!(
                "A chain may have at most {MAX_DEPTH} steps. Save or compute an intermediate image and go on from that."
            )));
        }
        let has_stages = !(matches!(work, Work::Tiled(_) | Work::Source(_)) || work.is_copy())
            || inputs.iter().any(Self::has_stages);
        let notices: Vec<_> = inputs.iter().flat_map(Self::notices).cloned().collect();
        let corrections = inputs.iter().flat_map(Self::corrections).collect();
        let properties = match &work {
            Work::Tiled(operation) => operation.properties(),
            _ => Properties::default(),
        };
        let node = Arc::new(Node { info, work, properties, inputs, depth, has_stages });
        let image = Self { node, history: None, notices: Vec::new(), corrections };
        Ok(notices.into_iter().fold(image, Self::with_notice))
    }

    /// The same image, marked as one that an earlier release computed differently.
    pub fn corrected(mut self, correction: Correction) -> Self {
        self.corrections.insert(correction);
        self
    }

    pub fn corrections(&self) -> impl Iterator<Item = Correction> {
        self.corrections.iter().copied()
    }

    /// The same image with other metadata, which must have the same shape and type. It replaces the
    /// last step instead of adding one, so nothing is copied.
    pub fn with_info(&self, info: ImageInfo) -> Result<Self> {
        let step = Self::new(self.work().clone(), self.inputs().to_vec(), info)?;
        Ok(Self { node: step.node, history: None, ..self.clone() })
    }

    /// The same image, with a warning for whoever plans or runs it.
    pub fn with_notice(mut self, notice: Notice) -> Self {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
        self
    }

    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    pub fn info(&self) -> &ImageInfo {
        &self.node.info
    }

    /// The source, if the image is nothing more than that.
    pub fn as_source(&self) -> Option<&Arc<dyn Source>> {
        match self.work() {
            Work::Source(source) => Some(source),
            _ => None,
        }
    }

    /// The operation and its inputs, if the image is one step of that type.
    pub fn as_tiled<T: Tiled>(&self) -> Option<(&T, &[Self])> {
        let Work::Tiled(operation) = self.work() else { return None };
        let operation: &dyn Any = &**operation;
        Some((operation.downcast_ref()?, self.inputs()))
    }

    /// The part of the source that `region` depends on. None unless the image comes from one source
    /// through local steps only.
    pub fn source_need(&self, region: Region) -> Option<Cover> {
        let mut needs = HashMap::from([(self.id(), vec![Cover::from(region)])]);
        let mut of_source = None;
        for image in inputs_first(std::slice::from_ref(self), Self::id, Self::inputs).iter().rev() {
            let cover: Cover = needs.remove(&image.id()).unwrap_or_default().into_iter().collect();
            match image.work() {
                Work::Source(_) if of_source.is_none() => of_source = Some(cover),
                Work::Tiled(operation) if !image.is_reduction() => {
                    for (index, input) in image.inputs().iter().enumerate() {
                        let need =
                            |(region, _)| operation.need(index, &Part { region, steps: 0..1 });
                        needs.entry(input.id()).or_default().extend(cover.boxes().map(need));
                    }
                }
                _ => return None,
            }
        }
        of_source
    }

    /// Everything that computing the image may read.
    pub fn sources(&self) -> Vec<Arc<dyn Source>> {
        inputs_first(std::slice::from_ref(self), Self::id, Self::inputs)
            .into_iter()
            .filter_map(Self::as_source)
            .cloned()
            .collect()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.sources().iter().flat_map(|source| source.files()).collect()
    }

    pub(crate) fn work(&self) -> &Work {
        &self.node.work
    }

    /// The source from which a pass can read the image, if it need not be computed.
    pub(crate) fn stored(&self) -> Option<Arc<dyn Source>> {
        match self.work() {
            Work::Source(source) => Some(source.clone()),
            Work::Resident(resident) if resident.is_held() => Some(resident.clone()),
            Work::Checkpoint(checkpoint) => checkpoint.source(),
            _ => None,
        }
    }

    pub(crate) fn is_reduction(&self) -> bool {
        self.properties().reduction.is_some()
    }

    pub(crate) fn properties(&self) -> &Properties {
        &self.node.properties
    }

    pub(crate) fn inputs(&self) -> &[Self] {
        &self.node.inputs
    }

    pub fn has_stages(&self) -> bool {
        self.node.has_stages
    }

    /// The most steps on a path back to a source.
    pub fn depth(&self) -> usize {
        self.node.depth
    }

    /// An id that clones share, and that is unique while the image lives.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.node).addr()
    }
}

/// Everything reachable from `roots`, once each, every image after its inputs.
pub(crate) fn inputs_first<'a>(
    roots: &'a [Image],
    id: impl Fn(&Image) -> usize,
    inputs: impl Fn(&'a Image) -> &'a [Image],
) -> Vec<&'a Image> {
    let mut order = Vec::new();
    let mut seen = HashSet::new();
    let mut stack: Vec<_> = roots.iter().rev().map(|root| (root, false)).collect();
    while let Some((image, expanded)) = stack.pop() {
        if expanded {
            order.push(image);
        } else if seen.insert(id(image)) {
            stack.push((image, true));
            stack.extend(inputs(image).iter().rev().map(|input| (input, false)));
        }
    }
    order
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.info();
        write!(f, "Image({:?} {} \"{}\")", info.axes.pick(&info.shape), info.dtype, info.axes)
    }
}
