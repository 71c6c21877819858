//! The lazy image.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array, Dimension};
use voxelmill_core::{
    Axes, Axis, DType, Error, ImageInfo, Notice, Optics, Result, StridedArray, voxels,
};
use voxelmill_ops::api::{Clip, Scalar, Selector, Several, Slice, Stack};
use voxelmill_ops::declare::{Generator, Operation};

/// A recipe for any region of an image. Its axes are a subset of `tczyx`, in that order.
#[derive(Clone)]
pub struct Image {
    #[doc(hidden)]
    pub graph: voxelmill_engine::Image,
    #[doc(hidden)]
    pub notices: Vec<Notice>,
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that an image's elements can have.
pub trait Pixel: sealed::Sealed + bytemuck::Pod + Send + Sync {
    /// The matching element type.
    const DTYPE: DType;
}

macro_rules! pixels {
    ($($pixel:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $pixel {}

        impl Pixel for $pixel {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
pixels!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64, i64 => I64, f32 => F32, f64 => F64);

impl Image {
    /// An image of `pixels` in C order. `axes` has one letter for each length in `shape`.
    #[allow(unsafe_code)]
    pub fn from_vec<T: Pixel>(pixels: Vec<T>, shape: &[usize], axes: &str) -> Result<Self> {
        let info = describe::<T>(shape, axes)?;
        if pixels.len() != voxels(&info.shape) {
            return Err(Error::input(format!(
                "{} pixels do not fill the shape {shape:?}. Check the shape.",
                pixels.len()
            )));
        }
        // SAFETY: the array only ever serves as a source.
        let source = unsafe { StridedArray::owning(info, pixels) };
        Ok(Self::of_graph(voxelmill_engine::Image::source(Arc::new(source))))
    }
    /// An image of an array, in any memory order. `axes` has one letter for each dimension.
    ///
    /// ```
    /// use voxelmill::ndarray::array;
    /// use voxelmill::{Axis, Image, Runner};
    ///
    /// let image = Image::from_ndarray(array![[1_u16, 5], [3, 2]], "yx")?;
    /// let (highest, _) = Runner::new().to_ndarray::<u16>(&image.project(Axis::Y)?)?;
    /// assert_eq!(highest, array![3, 5].into_dyn());
    /// # Ok::<(), voxelmill::Error>(())
    /// ```
    pub fn from_ndarray<T: Pixel, D: Dimension>(array: Array<T, D>, axes: &str) -> Result<Self> {
        let shape = array.shape().to_vec();
        if !array.is_standard_layout() {
            return Self::from_vec(array.iter().copied().collect(), &shape, axes);
        }
        // An array that was sliced in place still owns what was cut off.
        let count = array.len();
        let (mut pixels, first) = array.into_raw_vec_and_offset();
        pixels.drain(..first.unwrap_or(0));
        pixels.truncate(count);
        Self::from_vec(pixels, &shape, axes)
    }

    /// The lazy result of an operation, whose options are checked now. Each operation also has a
    /// method, for when its defaults will do.
    ///
    /// ```
    /// use voxelmill::Image;
    /// use voxelmill::ops::{Edge, Median};
    ///
    /// let image = Image::from_vec(vec![9_u8, 1, 2, 9], &[4], "x")?;
    /// let plain = image.median(1)?;
    /// let wrapped = image.apply(Median::new(1).mode(Edge::Wrap))?;
    /// assert_eq!(plain.shape(), wrapped.shape());
    /// # Ok::<(), voxelmill::Error>(())
    /// ```
    pub fn apply(&self, operation: impl Operation) -> Result<Self> {
        Ok(self.leading_to(operation.apply(&self.graph)?))
    }

    /// An image that is made from its parameters alone, such as a theoretical PSF.
    pub fn generate(generator: impl Generator) -> Result<Self> {
        generator.generate().map(Self::of_graph)
    }

    /// A position or a range along one axis. [`ops::Slice`](Slice) takes several axes at once.
    ///
    /// ```
    /// use voxelmill::ops::Selector;
    /// use voxelmill::{Axis, Image};
    ///
    /// let stack = Image::from_vec(vec![0_u8; 600], &[3, 10, 20], "zyx")?;
    /// assert_eq!(stack.slice(Axis::Z, -1)?.slice(Axis::Y, 2..5)?.shape(), [3, 20]);
    /// assert_eq!(stack.slice(Axis::X, Selector::stepped(.., 2))?.shape(), [3, 10, 10]);
    /// # Ok::<(), voxelmill::Error>(())
    /// ```
    pub fn slice(&self, axis: Axis, selector: impl Into<Selector>) -> Result<Self> {
        self.apply(Slice::along(axis, selector))
    }

    /// Limits the values to a range.
    pub fn clip(&self, min: impl Into<Scalar>, max: impl Into<Scalar>) -> Result<Self> {
        self.apply(Clip::new().min(min).max(max))
    }

    /// Joins images along a new or an existing axis.
    pub fn stack<'a>(images: impl IntoIterator<Item = &'a Self>, axis: Axis) -> Result<Self> {
        let mut images = images.into_iter();
        let first = images.next().ok_or_else(|| Error::input("stack needs at least one image."))?;
        first.apply(Stack::new(Several::list(images), axis))
    }
    pub(crate) fn require_pixel<T: Pixel>(&self) -> Result<()> {
        if T::DTYPE == self.dtype() {
            return Ok(());
        }
        Err(Error::input(format!(
            "The image is {}, not {}. Convert it with astype.",
            self.dtype(),
            T::DTYPE
        )))
    }

    pub(crate) fn of_graph(graph: voxelmill_engine::Image) -> Self {
        Self { graph, notices: Vec::new() }
    }

    pub(crate) fn leading_to(&self, graph: voxelmill_engine::Image) -> Self {
        Self { graph, notices: self.notices.clone() }
    }

    /// The axes' letters, such as `"zyx"`.
    pub fn axes(&self) -> String {
        self.graph.info().axes.to_string()
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.graph.info().axes.pick(&self.graph.info().shape)
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.graph.info().dtype
    }

    /// The distance between voxels along an axis, in µm, or in seconds for `t`, if it is known.
    pub fn spacing(&self, axis: char) -> Option<f64> {
        self.graph.info().spacing[Axis::parse(&axis.to_string()).ok()?.index()]
    }

    /// The channels' names, or none.
    pub fn channels(&self) -> &[String] {
        &self.graph.info().channels
    }

    /// The position of the first voxel along an axis that has a spacing, in the same unit.
    pub fn origin(&self, axis: char) -> Option<f64> {
        self.spacing(axis)?;
        Some(self.graph.info().origin[Axis::parse(&axis.to_string()).ok()?.index()])
    }

    /// What is known of the objective.
    pub fn optics(&self) -> Optics {
        self.graph.info().optics
    }

    /// What had to be guessed when its file was opened.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }
}

/// Fails unless `axes` has one letter for each length in `shape`, in the order `tczyx`.
pub(crate) fn describe<T: Pixel>(shape: &[usize], axes: &str) -> Result<ImageInfo> {
    let order = Axes::parse_order(axes)?;
    let info = ImageInfo::of_array(&order, shape, T::DTYPE)?;
    if !order.is_sorted() {
        return Err(Error::input(format!(
            "axes {axes:?} are not in the order tczyx. Reorder the pixels."
        )));
    }
    Ok(info)
}

/// So that an image can be an option, such as a PSF.
impl From<&Image> for voxelmill_engine::Image {
    fn from(image: &Image) -> Self {
        image.graph.clone()
    }
}

impl From<&Image> for Several<voxelmill_engine::Image> {
    fn from(image: &Image) -> Self {
        image.graph.clone().into()
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.graph.fmt(f)
    }
}
