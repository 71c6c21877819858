//! The eigenvalues of a small symmetric matrix at every voxel, by Jacobi's rotations. The closed
//! form would lose half of float32's digits where two are nearly equal, as they are in every tube.

use voxelmill_core::{Axis, Cover, Result, voxels};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use crate::common::{elements, elements_mut, with_simd};

const C: usize = Axis::C.index();
const LANES: usize = 16;
/// Each sweep squares the error.
const SWEEPS: usize = 4;

type Lanes = [f32; LANES];

/// `entries` are the upper triangle of a matrix of `size`, by rows, in float32. Without an `index`
/// the eigenvalues become the channels, highest first.
pub fn eigenvalues(entries: &[Image], size: usize, index: Option<usize>) -> Result<Image> {
    let mut info = entries[0].info().clone();
    if index.is_none() {
        (info.axes, info.shape[C]) = (info.axes.with(Axis::C), size);
        (info.channels, info.light) = (Vec::new(), Vec::new());
    }
    Image::tiled(Eigenvalues { size, index }, entries, info)
}

struct Eigenvalues {
    size: usize,
    index: Option<usize>,
}

impl Eigenvalues {
    /// The first eigenvalue that is wanted, how many are, and the voxels of each in a row.
    fn layout(&self, part: &Part) -> [usize; 3] {
        let start = part.region.start;
        let shape = part.region.shape;
        self.index.map_or([start[C], shape[C], shape[C + 1..].iter().product()], |index| {
            [index, 1, voxels(&shape)]
        })
    }

    fn sweeps(&self) -> usize {
        if self.size == 3 { SWEEPS } else { 1 }
    }

    /// Takes the diagonal and the off-diagonal entries. Off-diagonal entry n is the one in neither
    /// row n nor column n.
    #[inline(always)]
    fn solve(&self, mut diagonal: [Lanes; 3], mut off: [Lanes; 3]) -> [Lanes; 3] {
        let pairs = &[(0, 1), (0, 2), (1, 2)][..self.size * (self.size - 1) / 2];
        for &(p, q) in pairs.iter().cycle().take(pairs.len() * self.sweeps()) {
            let [mut upper, mut lower] = [diagonal[p], diagonal[q]];
            let [pivot, mut beside_p, mut beside_q] = [off[3 - p - q], off[q], off[p]];
            for lane in 0..LANES {
                let ratio = (lower[lane] - upper[lane]) / (2.0 * pivot[lane]);
                let tangent = 1.0 / (ratio + (ratio * ratio + 1.0).sqrt().copysign(ratio));
                let tangent = if pivot[lane] == 0.0 { 0.0 } else { tangent };
                let cosine = 1.0 / (tangent * tangent + 1.0).sqrt();
                upper[lane] -= tangent * pivot[lane];
                lower[lane] += tangent * pivot[lane];
                (beside_p[lane], beside_q[lane]) = (
                    cosine * (beside_p[lane] - tangent * beside_q[lane]),
                    cosine * (beside_q[lane] + tangent * beside_p[lane]),
                );
            }
            (diagonal[p], diagonal[q]) = (upper, lower);
            (off[3 - p - q], off[q], off[p]) = ([0.0; LANES], beside_p, beside_q);
        }
        for &(p, q) in pairs {
            let [upper, lower] = [diagonal[p], diagonal[q]];
            for lane in 0..LANES {
                let swaps = upper[lane] < lower[lane];
                diagonal[p][lane] = if swaps { lower[lane] } else { upper[lane] };
                diagonal[q][lane] = if swaps { upper[lane] } else { lower[lane] };
            }
        }
        diagonal
    }

    /// The input that holds each of the diagonal's entries, and then each of the others.
    fn places(&self) -> [Option<usize>; 6] {
        match self.size {
            1 => [Some(0), None, None, None, None, None],
            2 => [Some(0), Some(2), None, None, None, Some(1)],
            _ => [0, 3, 5, 4, 2, 1].map(Some),
        }
    }
}

impl Tiled for Eigenvalues {
    fn describe(&self) -> String {
        "eigenvalues".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        if self.index.is_some() { part.region } else { part.region.with_range(C, 0..1) }.into()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        (self.size * self.sweeps()) as f64 * voxels(&extents.inputs[0]) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let [first, count, run] = self.layout(work.part);
        for (volume, output) in
            elements_mut::<f32>(work.output).chunks_exact_mut(count * run).enumerate()
        {
            for start in (0..run).step_by(LANES) {
                work.cancel.check()?;
                let width = LANES.min(run - start);
                let mut entries = [[0.0; LANES]; 6];
                for (lanes, place) in entries.iter_mut().zip(self.places()) {
                    if let Some(place) = place {
                        let values = &elements(work.inputs[place].data)[volume * run + start..];
                        lanes[..width].copy_from_slice(&values[..width]);
                    }
                }
                let [diagonal @ .., _, _, _] = entries;
                let [_, _, _, off @ ..] = entries;
                let values = with_simd!(_ => self.solve(diagonal, off));
                for (output, values) in output.chunks_exact_mut(run).zip(&values[first..]) {
                    output[start..][..width].copy_from_slice(&values[..width]);
                }
            }
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let kernel = Kernel::new(
            "eigenvalues",
            &[include_str!("eigen.cl")],
            work.stream.limits().group_size,
        )
        .define("SIZE", self.size)
        .define("SWEEPS", self.sweeps());
        let count = work.inputs[0].cover.voxels();
        // An entry that a smaller matrix lacks is never used.
        let entries = self.places().map(|place| work.inputs[place.unwrap_or(0)].data);
        let mut args: Vec<_> = entries.into_iter().chain([work.output]).map(Arg::Buffer).collect();
        args.extend([count].into_iter().chain(self.layout(work.part)).map(Arg::Size));
        work.stream.launch(&kernel, kernel.groups_for(count), 1, &args)
    }
}
