//! A source that is given by its description and a function that reads it.

use std::path::PathBuf;
use std::sync::Arc;

use voxelmill_core::{
    ImageInfo, Layout, Region, Result, Shape, Source, ViewMut, cells_touching, within_cell,
};

use crate::dimensions::StorageOrder;
use crate::file::InputFile;
use crate::open::{Container, StoredScene};
use crate::raw::{self, RawArray};
use crate::recent::OpenCache;

type Read = dyn Fn(&Region, ViewMut<'_>) -> Result<()> + Send + Sync;

#[derive(Clone)]
pub struct Array {
    pub info: ImageInfo,
    pub layout: Layout,
    pub files: Vec<PathBuf>,
    read: Arc<Read>,
}

impl Array {
    pub fn new(
        info: ImageInfo,
        layout: Layout,
        files: Vec<PathBuf>,
        read: impl Fn(&Region, ViewMut<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { info, layout, files, read: Arc::new(read) }
    }

    /// For an array whose layout and function follow the `order` of storage.
    pub fn stored_in(self, order: StorageOrder) -> Self {
        let Self { info, mut layout, files, read } = self;
        layout.chunk = order.inverse().map(|place| layout.chunk[place]);
        Self::new(info, layout, files, move |region, into| {
            read(&order.region(region), into.permuted(order.0))
        })
    }

    /// Uncompressed pixels from `position` on. `swapped` is as in [`RawArray`].
    pub fn raw(
        file: Arc<InputFile>,
        position: usize,
        info: ImageInfo,
        order: StorageOrder,
        swapped: bool,
    ) -> Result<Self> {
        file.require(position, info.bytes(), "its pixels")?;
        let array =
            RawArray { position, shape: order.shape(info.shape), dtype: info.dtype, swapped };
        let files = vec![file.path.clone()];
        let read = move |region: &Region, into: ViewMut<'_>| array.read(&file, region, into);
        Ok(Self::new(info, RawArray::LAYOUT, files, read).stored_in(order))
    }

    /// A grid of parts that each have the shape `part`. `open` gives one by its number in C order,
    /// when it is first read.
    pub fn of_parts(
        info: ImageInfo,
        part: Shape,
        layout: Layout,
        files: Vec<PathBuf>,
        open: impl Fn(usize) -> Result<Arc<dyn Source>> + Send + Sync + 'static,
    ) -> Self {
        let counts = std::array::from_fn(|axis| info.shape[axis] / part[axis]);
        let recent = OpenCache::<dyn Source>::new();
        Self::new(info, layout, files, move |region, mut into| {
            cells_touching(region, part).try_for_each(|(at, piece)| {
                let number = raw::index_of(at, counts);
                let target = into.window(&piece.relative_to(&region.start));
                recent.get_or(number, || open(number))?.read(&within_cell(&piece, part), target)
            })
        })
    }
}

impl Source for Array {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        self.layout
    }

    fn read(&self, region: &Region, into: ViewMut<'_>) -> Result<()> {
        (self.read)(region, into)
    }

    fn files(&self) -> Vec<PathBuf> {
        self.files.clone()
    }
}

/// A file that holds one array.
pub struct OneArray {
    pub format: &'static str,
    pub array: Array,
    pub axes_guessed: bool,
}

impl Container for OneArray {
    fn format(&self) -> &'static str {
        self.format
    }

    fn scene_names(&self) -> Vec<String> {
        vec!["Image:0".into()]
    }

    fn documents(&self) -> Vec<PathBuf> {
        self.array.files.clone()
    }

    fn open_scene(&self, _: usize, _: usize) -> Result<StoredScene> {
        Ok(StoredScene::new(self.array.clone(), self.axes_guessed))
    }
}
