//! Fine shadows that fan out, and so stay in a row for only some tens of pixels.
//!
//! A short median along the rows finds them, but would find the specimen's edges too. So it counts
//! only in areas that are striped.

use voxelmill_core::{Axis, Result};
use voxelmill_engine::Image;

use super::coherence::{FINE, gate};
use super::rows::{steps, summed};
use crate::common::edge::Edge;
use crate::declare::Operation;
use crate::filter::rank::Median;
use crate::params::Footprint;
use crate::pointwise::formula;

struct Round {
    /// The radius in rows of the widest shadow.
    across: usize,
    /// The median's radius in segments.
    along: usize,
    /// The segments between signs that are compared.
    lag: usize,
}

const ROUNDS: [Round; 2] =
    [Round { across: 13, along: 7, lag: 6 }, Round { across: FINE, along: 2, lag: 2 }];

/// `shadows` with those that are left in `rises`, which is NaN where there is no data.
pub fn added_to(mut shadows: Image, rises: &Image, width: f64) -> Result<Image> {
    for round in ROUNDS {
        let left = formula(
            "where(isfinite(rises), rises - found, 0)",
            [("rises", rises), ("found", &steps(&shadows)?)],
        )?;
        let fine = summed(&left, FINE)?;
        let gate = gate(&fine, round.lag, 24.0)?;
        let radius = round.across.min(width as usize);
        let band = if radius == FINE { fine } else { summed(&left, radius)? };
        let median = Median::new([(Axis::X, round.along)])
            .footprint(Footprint::Box)
            .mode(Edge::Reflect)
            .apply(&band)?;
        shadows = formula(
            "shadows + gate * median",
            [("shadows", &shadows), ("gate", &gate), ("median", &median)],
        )?;
    }
    Ok(shadows)
}
