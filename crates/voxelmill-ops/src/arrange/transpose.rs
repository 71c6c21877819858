//! Exchanging axes. An image's axes are always in the order `tczyx`, so this moves the voxels.

use voxelmill_core::{Axes, Axis, Cover, ImageInfo, Region, Result, View, ViewMut};
use voxelmill_engine::contract::{CpuWork, GpuWork, Part, Placement, Properties, Tiled};
use voxelmill_engine::{Image, StridedBox, copy_box};

use crate::declare::{Call, Operation, operation};

/// Exchange axes, as NumPy does. The letters stay in place, and the spacings move.
///
/// # Examples
/// ```python
/// >>> side = vm.transpose(vm.lazy(np.zeros((5, 20, 30)), spacing=(2, 0.5, 0.5)), "yzx")
/// >>> side.shape, side.spacing
/// ((20, 5, 30), {'z': 0.5, 'y': 2.0, 'x': 0.5})
/// ```
#[operation(ignores_axis_names)]
pub struct Transpose {
    /// The old axes in their new order. Those that it leaves out stay. By default the spatial axes
    /// are reversed. ``"yzx"`` shows a stack from its side.
    #[param(positional)]
    pub order: Option<Vec<Axis>>,
}

impl Operation for Transpose {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let source = image.info();
        let order = match &self.order {
            Some(order) => order.clone(),
            None => source.axes.spatial().iter().rev().collect(),
        };
        if (1..order.len()).any(|at| order[..at].contains(&order[at])) {
            return Err(call.refuse("order", "different axes"));
        }
        let moved: Axes = order.iter().copied().collect();
        let mut origins = [0, 1, 2, 3, 4];
        for (place, axis) in moved.iter().zip(order) {
            source.require_axis(axis, "transpose")?;
            origins[place.index()] = axis.index();
        }
        if origins.is_sorted() {
            return Ok(image.clone());
        }
        Image::tiled(
            TransposeTiles { origins, element: source.dtype.size() },
            std::slice::from_ref(image),
            transposed(source, origins),
        )
    }
}

fn transposed(source: &ImageInfo, origins: [usize; 5]) -> ImageInfo {
    let mut info = source.clone();
    let stays = |axis: Axis| origins[axis.index()] == axis.index();
    for (axis, from) in Axis::ALL.into_iter().zip(origins) {
        // A spacing cannot move between time and space, since the units differ (seconds and µm).
        let keeps_unit = stays(axis) || (axis.is_spatial() && Axis::ALL[from].is_spatial());
        info.shape[axis.index()] = source.shape[from];
        info.spacing[axis.index()] = source.spacing[from].filter(|_| keeps_unit);
        info.origin[axis.index()] = if keeps_unit { source.origin[from] } else { 0.0 };
        info.inset[axis.index()] = if keeps_unit { source.inset[from] } else { 0.0 };
    }
    if !stays(Axis::C) {
        (info.channels, info.light) = (Vec::new(), Vec::new());
    }
    info.permute_coverage(origins);
    if let Some(mut raw) = source.raw_geometry() {
        let skew = [Axis::Y, Axis::X]
            .into_iter()
            .find(|axis| origins[axis.index()] == raw.skew_axis().index());
        info.geometry = skew.filter(|_| stays(Axis::Z)).map(|skew| {
            raw.skew = skew.letter();
            raw
        });
    }
    info
}

struct TransposeTiles {
    /// The input's axis for each of the output's.
    origins: [usize; 5],
    element: usize,
}

impl Tiled for TransposeTiles {
    fn describe(&self) -> String {
        "transposing".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        let moved = |need: Region, axis: usize| {
            need.with_range(self.origins[axis], part.region.range(axis))
        };
        (0..5).fold(part.region, moved).into()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let from = View::dense(work.inputs[0].data, work.inputs[0].cover.shape(), self.element);
        ViewMut::dense(work.output, work.part.region.shape, self.element)
            .copy_from(from.permuted(self.origins));
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let shape = work.part.region.shape;
        let mut from = StridedBox::dense(work.inputs[0].data, &work.inputs[0].cover.shape());
        from.strides = self.origins.map(|axis| from.strides[axis]);
        copy_box(work.stream, from, StridedBox::dense(work.output, &shape), shape, self.element)
    }

    /// Moving the x axis makes every read non-contiguous, which a GPU's caches handle much better
    /// than a CPU's.
    fn properties(&self) -> Properties {
        let keeps_rows = self.origins[4] == 4;
        Properties::placed(if keeps_rows { Placement::WithItsData } else { Placement::Anywhere })
    }
}
