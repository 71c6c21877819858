//! The lazy image: an immutable graph of sources and operations.

pub mod declare;
pub mod recipe;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use voxelmill_core::{Cover, Error, ImageInfo, Region, Result, Shape, Source};

use crate::contract::{Iterating, Part, Staged, Summarizing, Tiled};

/// Graphs are dropped and staged recursively, so their depth must fit a stack.
const MOST_DEPTH: usize = 1000;

/// A recipe for any region of an image. Cloning is cheap.
#[derive(Clone)]
pub struct Image {
    node: Arc<Node>,
    call: Option<Arc<recipe::Call>>,
}

struct Node {
    info: ImageInfo,
    work: Work,
    inputs: Vec<Image>,
    depth: usize,
    /// Whether it, or anything it reads, needs a pass of its own.
    has_stages: bool,
}

#[derive(Clone)]
pub(crate) enum Work {
    Source(Arc<dyn Source>),
    Tiled(Arc<dyn Tiled>),
    Staged(Arc<dyn Staged>),
    Iterating(Arc<dyn Iterating>),
    Keep,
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
        let node = Node {
            info: source.info().clone(),
            work: Work::Source(source),
            inputs: Vec::new(),
            depth: 0,
            has_stages: false,
        };
        Self { node: Arc::new(node), call: None }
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
        Self::new(Work::Keep, vec![self.clone()], self.info().clone())
    }

    pub(crate) fn new(work: Work, inputs: Vec<Self>, info: ImageInfo) -> Result<Self> {
        let depth = inputs.iter().map(|input| input.node.depth + 1).max().unwrap_or(0);
        if depth > MOST_DEPTH {
            return Err(Error::input(format!(
                "A chain may have at most {MOST_DEPTH} steps. Save or compute an intermediate image and go on from that."
            )));
        }
        let has_stages = !matches!(work, Work::Tiled(_)) || inputs.iter().any(Self::has_stages);
        Ok(Self { node: Arc::new(Node { info, work, inputs, depth, has_stages }), call: None })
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

    /// What `region` needs of the source, if the image is a chain of local steps on one.
    pub fn source_need(&self, region: Region) -> Option<Cover> {
        let (mut image, mut cover) = (self, Cover::from(region));
        while let (Work::Tiled(operation), [input]) = (image.work(), image.inputs())
            && operation.reduction().is_none()
        {
            let need = |(region, _)| operation.need(0, &Part { region, steps: 0..1 });
            (image, cover) = (input, cover.boxes().map(need).collect());
        }
        image.as_source().map(|_| cover)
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

    pub(crate) fn inputs(&self) -> &[Self] {
        &self.node.inputs
    }

    pub(crate) fn has_stages(&self) -> bool {
        self.node.has_stages
    }

    /// The same for clones, and unique while the image lives.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.node).addr()
    }
}

/// Everything reachable from `roots`, once each, every image after its inputs.
pub(crate) fn inputs_first<'a>(
    roots: &'a [Image],
    id: impl Fn(&Image) -> usize,
    inputs: impl Fn(&'a Image) -> &'a [Image],
) -> Vec<&'a Image> {
    let (mut order, mut seen) = (Vec::new(), HashSet::new());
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
