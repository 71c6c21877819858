//! How many objects have their centroid in each cell of a grid.

use voxelmill_core::{DType, Error, ImageInfo, Result, Shape};
use voxelmill_engine::Image;

use super::list::{List, Piece};
use super::object::Object;
use super::tools::measurement_of;
use crate::common::sparse::Sparse;
use crate::declare::{Call, Operation, operation};
use crate::params::{Sizes, Unit};
use crate::statistics::query::Query;

/// Count the objects whose centroid lies in each cell of a grid.
///
/// # Input
/// Each object counts once, so the map sums to their number.
///
/// # Returns
/// A pixel for each cell: uint32, or float32 for a density.
///
/// # Examples
/// ```python
/// >>> vm.count_map(np.array([1, 2, 0, 3, 3, 3, 0]), 3).tolist()
/// [2, 1, 0]
/// ```
#[operation(input = "labels", takes_labels)]
pub struct CountMap {
    /// The size of a cell. µm are rounded to whole pixels.
    pub cell: Sizes,
    /// Divide by each cell's area or volume in `unit`. The last cells may be smaller.
    #[param(default = false)]
    pub density: bool,
    /// The unit of the cell and of the density.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for CountMap {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let labels = image.info();
        let measurement = measurement_of(image, &["centroid"], call)?;
        let sizes = self.cell.in_pixels(self.unit, labels, call.blame("cell"))?;
        let in_microns = self.unit == Unit::Microns;
        if sizes.iter().any(|&size| size > 1e12 || (!in_microns && size.fract() != 0.0)) {
            return Err(call.refuse("cell", "a whole number of pixels, up to 10^12"));
        }
        let [z, y, x] = sizes.map(|size| (size.round() as usize).max(1));
        let grid = Grid { labels: labels.shape, cell: [1, 1, z, y, x] };
        let is_density = self.density;
        let voxel = if is_density && in_microns { voxel_size(labels)? } else { 1.0 };
        let info = grid.info(labels, if is_density { DType::F32 } else { DType::U32 });
        let placeholder = Sparse::zeros(info.clone());
        let sums = measurement.sums.clone();
        let query = Query::ask(vec![measurement.summary.clone()], move |lists| {
            let mut indices = Vec::new();
            let add = |some: Vec<_>| {
                indices.extend(some);
                Ok(())
            };
            let of_piece = |piece: Piece<'_>| {
                piece.map(|(key, object)| grid.index_of(key.0, &object)).collect()
            };
            List::new(&sums, lists[0]).in_pieces(of_piece, add)?;
            indices.sort_unstable();
            let entry = |same: &[usize]| {
                let count = u32::try_from(same.len()).map_err(|_| {
                    Error::input(
                        "count_map: a cell has more objects than uint32 holds. Use smaller cells.",
                    )
                })?;
                let density = (f64::from(count) / (grid.voxels_in(same[0]) * voxel)) as f32;
                Ok((same[0], if is_density { density.to_bits() } else { count }.into()))
            };
            let entries = indices.chunk_by(|a, b| a == b).map(entry).collect::<Result<_>>()?;
            Ok(Query::Answered(Sparse::image(info.clone(), entries)))
        });
        query.into_image(std::slice::from_ref(image), placeholder)
    }
}

#[derive(Clone, Copy)]
struct Grid {
    labels: Shape,
    cell: Shape,
}

impl Grid {
    fn cells(self, axis: usize) -> usize {
        self.labels[axis].div_ceil(self.cell[axis])
    }

    fn index_of(self, volume: usize, object: &Object) -> usize {
        let area = i128::from(object.area);
        (2..5).fold(volume, |index, axis| {
            // A voxel reaches half a step to each side of its index.
            let cell =
                (2 * object.index_sum(axis - 2) + area) / (2 * area * self.cell[axis] as i128);
            index * self.cells(axis) + cell as usize
        })
    }

    /// The last cell along an axis may be cut short.
    fn voxels_in(self, mut index: usize) -> f64 {
        let side = |axis: usize| {
            let start = index % self.cells(axis) * self.cell[axis];
            index /= self.cells(axis);
            self.cell[axis].min(self.labels[axis] - start) as f64
        };
        (2..5).rev().map(side).product()
    }

    fn info(self, labels: &ImageInfo, dtype: DType) -> ImageInfo {
        let mut info = ImageInfo { geometry: None, ..labels.with_dtype(dtype) };
        for axis in 2..5 {
            info.shape[axis] = self.cells(axis);
            if let Some(spacing) = &mut info.spacing[axis] {
                info.origin[axis] += *spacing * (self.cell[axis] - 1) as f64 / 2.0;
                *spacing *= self.cell[axis] as f64;
            }
        }
        info
    }
}

fn voxel_size(info: &ImageInfo) -> Result<f64> {
    let spacings = info.axes.spatial().iter().map(|axis| info.spacing[axis.index()]);
    spacings.product::<Option<f64>>().ok_or_else(|| {
        Error::input("count_map: a density in µm needs the spacing along every spatial axis. Give spacing to open or lazy (--spacing), or use pixels.")
    })
}
