//! Rank filters: median, minimum, maximum and percentile, exact for any footprint.
//!
//! A tile is first padded and turned into unsigned keys, so that selection knows neither edges nor
//! types. Tiny footprints go through a sorting network. Others are selected by bit planes: from the
//! top bit down, count the candidates with a zero bit, decide that bit, and drop those that differ.

mod cpu;
mod gpu;
mod tables;

use std::sync::OnceLock;

use voxelmill_core::{Cover, DType, ImageInfo, Result, voxels};
use voxelmill_device::Limits;
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use self::tables::{Columns, Segment};
use super::chords;
use super::footprint::Cells;
use super::line::box_extreme;
use super::window::{Window, padding};
use crate::common::edge::Neighbourhood;
use crate::common::gather::Gather;
use crate::common::keys::Order;
use crate::declare::{Call, Operation, operation};
use crate::fill::{Fill, within_data};
use crate::filter::window::footprint_filter;
use crate::params::{Edge, Footprint, Scalar, Sizes, Unit};

/// Up to this many cells a sorting network is fastest.
const NETWORK_CELLS: usize = 32;
/// Up to this many rows, the minimum or maximum of a box is fastest in a single pass.
const FEW_ROWS: usize = 11;
const FEW_ROWS_OF_BITS: usize = 32;

footprint_filter! {
    /// Replace each voxel by the median of its neighbourhood, exactly as SciPy does.
    ///
    /// # Input
    /// Timepoints and channels are filtered separately.
    ///
    /// # Returns
    /// Of the input's type. Of two middle values it has the higher, and NaN counts as higher than any
    /// number.
    ///
    /// # Examples
    /// ```python
    /// >>> speck = np.zeros((5, 5), dtype=np.uint8)
    /// >>> speck[2, 2] = 255
    /// >>> int(vm.median(speck, 1).max())
    /// 0
    /// ```
    #[operation(shift_invariant, keeps_range, menus = &["filters"], title = "Median")]
    pub struct Median starts at 2 {}
}

impl Operation for Median {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let window = self.window(image.info(), image.info().dtype, call)?;
        select(image, &window, window.footprint.count / 2)
    }
}

footprint_filter! {
    /// Replace each voxel by the lowest value of its neighbourhood.
    ///
    /// # Examples
    /// ```python
    /// >>> vm.minimum(np.array([4, 1, 5, 9]), 1).tolist()
    /// [1, 1, 1, 5]
    /// ```
    #[operation(shift_invariant, keeps_range, menus = &["filters"], title = "Minimum")]
    pub struct Minimum starts at 2 {}
}

impl Operation for Minimum {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let window = self.window(image.info(), image.info().dtype, call)?;
        select(image, &window, 0)
    }
}

footprint_filter! {
    /// Replace each voxel by the highest value of its neighbourhood.
    ///
    /// # Examples
    /// ```python
    /// >>> vm.maximum(np.array([4, 1, 5, 9]), 1).tolist()
    /// [4, 5, 9, 9]
    /// ```
    #[operation(shift_invariant, keeps_range, menus = &["filters"], title = "Maximum")]
    pub struct Maximum starts at 2 {}
}

impl Operation for Maximum {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let window = self.window(image.info(), image.info().dtype, call)?;
        select(image, &window, window.footprint.count - 1)
    }
}

footprint_filter! {
    /// Replace each voxel by the `q`-th percentile of its neighbourhood, from 0 to 100.
    ///
    /// Of n sorted values it takes number ``int(n * q / 100)``, as SciPy does, and never interpolates.
    ///
    /// # Examples
    /// ```python
    /// >>> vm.percentile(np.arange(7), 2, 20).tolist()
    /// [0, 0, 1, 2, 3, 4, 5]
    /// ```
    #[operation(shift_invariant, keeps_range, menus = &["filters"], title = "Percentile")]
    pub struct Percentile starts at 2 {
        /// The percentile, from 0 to 100.
        #[param(min = 0, max = 100, label = "Percentile", start = 25)]
        pub q: f64,
    }
}

impl Operation for Percentile {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let window = self.window(image.info(), image.info().dtype, call)?;
        let count = window.footprint.count;
        select(image, &window, ((count as f64 * self.q / 100.0) as usize).min(count - 1))
    }
}

fn select(image: &Image, window: &Window, rank: usize) -> Result<Image> {
    within_data(image, Fill::Kept, |image| ranked(image, window, rank))
}

pub(super) fn lowest(image: &Image, window: &Window) -> Result<Image> {
    ranked(image, window, 0)
}

pub(super) fn highest(image: &Image, window: &Window) -> Result<Image> {
    ranked(image, window, window.footprint.count - 1)
}

/// The value at place `rank` of each sorted neighbourhood.
pub(super) fn ranked(image: &Image, window: &Window, rank: usize) -> Result<Image> {
    let info = image.info();
    let count = window.footprint.count;
    let is_tiny = count <= NETWORK_CELLS;
    if rank == 0 || rank == count - 1 {
        let few_rows = if info.dtype == DType::Bool { FEW_ROWS_OF_BITS } else { FEW_ROWS };
        let as_box = window.footprint.as_box();
        if (as_box.is_none() || window.footprint.rows.len() <= few_rows)
            && let Some(result) = chords::extreme(image, window, rank == 0)
        {
            return result;
        } else if let Some(cells) = as_box {
            return box_extreme(image, window, &cells, rank == 0);
        }
    }
    let filter = RankFilter {
        name: window.name.clone(),
        footprint: window.footprint.clone(),
        rank,
        window: window.over(info),
        outside: window.outside,
        dtype: info.dtype,
        network: if is_tiny { tables::network(count, rank) } else { Vec::new() },
        columns: OnceLock::new(),
        segments: OnceLock::new(),
    };
    Image::tiled(filter, std::slice::from_ref(image), info.clone())
}

struct RankFilter {
    name: String,
    footprint: Cells,
    rank: usize,
    window: Neighbourhood,
    /// The bits of the value beyond a constant edge.
    outside: u64,
    dtype: DType,
    network: Vec<(usize, usize)>,
    columns: OnceLock<Columns>,
    segments: OnceLock<Vec<Segment>>,
}

impl RankFilter {
    fn is_tiny(&self) -> bool {
        self.footprint.count <= NETWORK_CELLS
    }

    fn is_extreme(&self) -> bool {
        self.rank == 0 || self.rank == self.footprint.count - 1
    }

    fn columns(&self) -> &Columns {
        self.columns.get_or_init(|| Columns::new(&self.footprint))
    }

    fn segments(&self) -> &[Segment] {
        self.segments.get_or_init(|| tables::segments(&self.footprint))
    }

    fn order(&self) -> Order {
        Order::ascending(self.dtype)
    }

    fn padding(&self, part: &Part, held: &Cover) -> Gather {
        padding(&self.window, part, held, self.outside, self.order())
    }
}

impl Tiled for RankFilter {
    fn describe(&self) -> String {
        self.name.clone()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.window.need(&part.region)
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.map_or_else(
            || cpu::scratch(self, &extents.output),
            |limits| gpu::scratch(self, &extents.output, limits),
        )
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        let padded = self.window.padded(&extents.output);
        let cells = self.footprint.count as f64;
        let bytes = self.dtype.size() as f64;
        let per_position = bytes
            * if self.is_tiny() || self.is_extreme() {
                0.1 + 0.015 * cells
            } else {
                2.0 + 0.02 * cells
            };
        // Selection runs along padded rows.
        let positions =
            (voxels(&extents.output) / extents.output[4].max(1)) as f64 * padded[4] as f64;
        positions * per_position + 0.1 * bytes * voxels(&padded) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        cpu::run(self, work)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        gpu::run(self, work)
    }
}
