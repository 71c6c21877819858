//! Which areas are striped: there fine detail keeps its sign along the rows, and a specimen's does not.

use voxelmill_core::{Axis, Result};
use voxelmill_engine::Image;

use super::rows::{blurred, filtered, ramp, resampled, to_cells};
use crate::common::edge::Edge;
use crate::declare::Operation;
use crate::pointwise::formula;
use crate::project::api::Bin;

/// The radius across the rows of the detail whose signs are compared.
pub const FINE: usize = 3;
/// The rows and segments over which signs are averaged before they are smoothed.
const GATE_CELL: [usize; 2] = [8, 4];
/// The correlations of signs between which an area starts to count as striped, and counts in full.
const COHERENT: [f64; 2] = [0.12, 0.25];

/// From zero to one, as `band` has the same sign `lag` segments away more often than by chance.
/// `rows` is the sigma of the area across the stripes.
pub fn gate(band: &Image, lag: usize, rows: f64) -> Result<Image> {
    let signs = formula("float32(band > 0.0001) - float32(band < -0.0001)", [("band", band)])?;
    let lag = lag.min(band.info().shape[4] / 2);
    let pair = (0..=2 * lag).map(|at| 0.5 * f32::from(at % (2 * lag) == 0)).collect();
    let beside = filtered(&signs, [vec![1.0], pair], Edge::Constant)?;
    let agreeing = formula("signs * beside", [("signs", &signs), ("beside", &beside)])?;
    let cells = Bin::new([(Axis::Y, GATE_CELL[0]), (Axis::X, GATE_CELL[1])]).apply(&agreeing)?;
    let gate = formula(
        &ramp("mean", COHERENT),
        [("mean", &blurred(&cells, [rows / GATE_CELL[0] as f64, 3.0])?)],
    )?;
    resampled(&gate, to_cells(GATE_CELL), band.info())
}
