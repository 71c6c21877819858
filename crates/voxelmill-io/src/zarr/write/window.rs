//! The range of each channel of a float image, which viewers take as its display window.
//!
//! A writer measures each shard as it stores it, and leaves a note in the partial folder if the
//! shard widens the range that it has seen. The notes reach whichever process finishes the output,
//! after a resume or from a cluster, so no pixel is read again.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use half::f16;
use voxelmill_core::host::lock;
use voxelmill_core::{DType, Error, Region, Result};

use super::partial::{self, RANGES};
use super::plan::ZarrPlan;
use crate::raw::index_of;
use crate::remote::Reply;
use crate::zarr::location::Location;

/// The lowest and highest finite value of each channel that has any.
#[derive(Default)]
pub struct Ranges(HashMap<usize, [f64; 2]>);

impl Ranges {
    /// The ranges within `part` of `region`. `pixels` holds all of `region`.
    pub fn of(dtype: DType, part: &Region, region: &Region, pixels: &[u8]) -> Self {
        let mut ranges = Self::default();
        let rows = if part.shape[4] == region.shape[4] { part.shape[3] } else { 1 };
        for run in part.grid([1, 1, 1, rows, part.shape[4]]).cells() {
            let first = index_of(run.relative_to(&region.start).start, region.shape);
            let bytes = &pixels[first * dtype.size()..][..run.voxels() * dtype.size()];
            let range = match dtype {
                DType::F16 => extremes(bytes, |value| f16::from_ne_bytes(value).to_f32()),
                DType::F32 => extremes(bytes, f32::from_ne_bytes),
                _ => extremes(bytes, f64::from_ne_bytes),
            };
            ranges.widen(run.start[1], range);
        }
        ranges
    }

    /// From all the notes in the partial folder.
    pub fn noted(plan: &ZarrPlan) -> Result<Self> {
        let mut ranges = Self::default();
        let folder = plan.destination.location().join(RANGES);
        let names = match &folder {
            _ if !plan.info.dtype.is_float() || !folder.may_exist() => Vec::new(),
            Location::Remote(address) => address.list()?,
            _ => folder.names()?.unwrap_or_default(),
        };
        for name in names {
            if let Reply::Found { bytes, .. } = folder.join(&name).document()? {
                // A power cut may have emptied it.
                ranges.merge(&Self(serde_json::from_slice(&bytes).unwrap_or_default()));
            }
        }
        Ok(ranges)
    }

    /// Says whether the channel's range grew.
    fn widen(&mut self, channel: usize, [low, high]: [f64; 2]) -> bool {
        if low > high {
            return false;
        }
        let known = self.0.entry(channel).or_insert([f64::INFINITY, f64::NEG_INFINITY]);
        let grows = low < known[0] || high > known[1];
        // Adding zero turns -0 into 0, so that the result does not depend on the order of the
        // shards.
        *known = [known[0].min(low) + 0.0, known[1].max(high) + 0.0];
        grows
    }

    /// Says whether any range grew.
    pub fn merge(&mut self, other: &Self) -> bool {
        let mut grows = false;
        for (&channel, &range) in &other.0 {
            grows |= self.widen(channel, range);
        }
        grows
    }

    /// A window that is never empty.
    pub fn window(&self, channel: usize) -> [f64; 2] {
        match self.0.get(&channel) {
            Some(&[low, high]) if low < high => [low, high],
            Some(&[even, _]) if even != 0.0 => [even.min(0.0), even.max(0.0)],
            _ => [0.0, 1.0],
        }
    }
}

/// What one writer has seen so far.
#[derive(Default)]
pub struct RangeNotes(Mutex<Ranges>);

impl RangeNotes {
    /// Writes a note if `ranges` widens what this writer has seen. Call it before storing the shard
    /// that `name` identifies.
    pub fn add(
        &self,
        plan: &ZarrPlan,
        unfinished: &Path,
        name: &str,
        ranges: &Ranges,
    ) -> Result<()> {
        if !lock(&self.0).merge(ranges) {
            return Ok(());
        }
        let text = serde_json::to_vec(&ranges.0).map_err(Error::internal)?;
        partial::put(&plan.destination, unfinished, &format!("{RANGES}/{name}"), |file| {
            file.write_all(&text).map_err(|cause| plan.destination.failed(cause))
        })
    }
}

/// The lowest and highest finite value, or infinity and its negative if there is none.
fn extremes<T, const SIZE: usize>(bytes: &[u8], value_of: impl Fn([u8; SIZE]) -> T) -> [f64; 2]
where
    T: Copy + PartialOrd + From<f32> + Into<f64>,
{
    // Separate lanes let the compiler use vector instructions.
    const LANES: usize = 16;
    let top = T::from(f32::INFINITY);
    let bottom = T::from(f32::NEG_INFINITY);
    let mut low = [top; LANES];
    let mut high = [bottom; LANES];
    let mut take = |lane: usize, stored: [u8; SIZE]| {
        let value = value_of(stored);
        let for_low = if value > bottom { value } else { top };
        let for_high = if value < top { value } else { bottom };
        low[lane] = if for_low < low[lane] { for_low } else { low[lane] };
        high[lane] = if for_high > high[lane] { for_high } else { high[lane] };
    };
    let (groups, rest) = bytes.as_chunks::<SIZE>().0.as_chunks::<LANES>();
    for group in groups {
        for (lane, &stored) in group.iter().enumerate() {
            take(lane, stored);
        }
    }
    for &stored in rest {
        take(0, stored);
    }
    [
        low.into_iter().map(Into::into).fold(f64::INFINITY, f64::min),
        high.into_iter().map(Into::into).fold(f64::NEG_INFINITY, f64::max),
    ]
}
