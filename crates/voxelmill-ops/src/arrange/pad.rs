//! Adding a border, by the edge rules of the filters.

use std::ops::Range;

use voxelmill_core::{Axis, Cover, Error, Resampling, Result, Shape, voxels};
use voxelmill_device::Limits;
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Placement, Properties, Tiled};

use crate::common::edge::{Edge, OUTSIDE, table_entry};
use crate::common::gather::Gather;
use crate::common::keys::{Order, with_key};
use crate::common::{elements, elements_mut};
use crate::declare::{Call, Operation, operation};
use crate::params::{Scalar, Sizes, Unit};

/// Add a border. The origin moves, so the old voxels stay where they were.
///
/// # Examples
/// ```python
/// >>> vm.pad(np.array([1, 2, 3]), {"x": (1, 2)}, mode="mirror").tolist()
/// [2, 1, 2, 3, 2, 1]
/// ```
#[operation]
pub struct Pad {
    /// The border's width. In Python, an entry may be ``(before, after)``.
    pub width: Sizes,
    /// The width at the far end of each axis, if that differs.
    pub after: Option<Sizes>,
    /// With SciPy's meanings, as in the filters: NumPy calls ``"reflect"`` ``"symmetric"``.
    #[param(default = Edge::Constant, label = "Edges", advanced)]
    pub mode: Edge,
    /// The value beyond the edge in constant mode. Other modes refuse one.
    #[param(default = 0, label = "Value outside", advanced)]
    pub cval: Scalar,
    /// The unit of the sizes. µm need an image with a spacing.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for Pad {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let source = image.info();
        let before = self.width.in_voxels(self.unit, source, call.blame("width"))?;
        let after = match &self.after {
            Some(after) => after.in_voxels(self.unit, source, call.blame("after"))?,
            None => before,
        };
        let outside = self.mode.constant_bits(self.cval, source.dtype, call)?;
        if before == [0; 5] && after == [0; 5] {
            return Ok(image.clone());
        } else if voxels(&source.shape) == 0 {
            return Err(Error::input(
                "pad: the image is empty, so it has no edge. Check the slice before it.",
            ));
        }
        let mut info = source.clone();
        for axis in Axis::ALL.map(Axis::index) {
            info.shape[axis] += before[axis] + after[axis];
            info.move_origin(axis, -(before[axis] as f64) * info.spacing[axis].unwrap_or(0.0));
        }
        if voxels(&info.shape) > isize::MAX as usize / 8 {
            return Err(call.refuse("width", "small enough for the image to have 64-bit indices"));
        }
        let firsts = Axis::SPATIAL.map(|axis| -(before[axis.index()] as f64));
        info.resample_coverage(&Resampling::of_steps(firsts, [1.0; 3], &info.shape));
        info.set_fill_is_lowest(false);
        Image::tiled(
            PadTiles {
                before,
                input: source.shape,
                edge: self.mode,
                outside,
                element: info.dtype.size(),
            },
            std::slice::from_ref(image),
            info,
        )
    }
}

struct PadTiles {
    before: Shape,
    input: Shape,
    edge: Edge,
    outside: u64,
    element: usize,
}

impl PadTiles {
    /// The part's indices along `axis`, counted from the input's first.
    fn span(&self, axis: usize, part: &Part) -> Range<i64> {
        let start = part.region.start[axis] as i64 - self.before[axis] as i64;
        start..start + part.region.shape[axis] as i64
    }

    fn gather(&self, part: &Part, held: &Cover) -> Gather {
        let table = |axis: usize| {
            let source = |at| self.edge.source(at, self.input[axis] as i64);
            let place = |source: i64| table_entry(held.0[axis].position(source as usize));
            self.span(axis, part).map(|at| source(at).map_or(OUTSIDE, place)).collect()
        };
        let tables = std::array::from_fn(table);
        Gather { tables, input: held.shape(), outside: self.outside, order: Order::UNCHANGED }
    }
}

impl Tiled for PadTiles {
    fn describe(&self) -> String {
        "padding".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        Cover(std::array::from_fn(|axis| {
            let mut span = self.span(axis, part);
            let length = self.input[axis] as i64;
            // A tile that lies wholly in the border takes the voxels at the edge.
            if matches!(self.edge, Edge::Nearest | Edge::Constant) {
                span = span.start.min(length - 1)..span.end.max(1);
            }
            self.edge.sources(span, length)
        }))
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.map(|_| Gather::table_bytes(&extents.output)).into_iter().collect()
    }

    fn properties(&self) -> Properties {
        Properties::placed(Placement::WithItsData)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let from = work.inputs[0].data;
        let gather = self.gather(work.part, work.inputs[0].cover);
        with_key!(self.element, K => gather.run_cpu::<K>(elements(from), elements_mut(work.output)));
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let from = work.inputs[0].data;
        let gather = self.gather(work.part, work.inputs[0].cover);
        gather.run_gpu(work.stream, self.element, from, work.output, work.scratch[0])
    }
}
