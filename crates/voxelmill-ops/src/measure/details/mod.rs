//! Measurements that need an object's voxels, and not only their sums.
//!
//! They take a second pass. The first gave each object's area, so a tile knows which objects it holds
//! whole, and measures those at once. Only objects that tiles cut are kept until the pass ends.

mod boundary;
mod hull;

use std::cell::LazyCell;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use voxelmill_core::{Cancel, Error, Result, host};
use voxelmill_engine::Image;

use self::hull::Hull;
use super::from_runs::{self, RunReader};
use super::intensity::values;
use super::list::List;
use super::mask::Mask;
use super::runs::{Run, Runs, TileRuns, Values};
use super::shape::Frame;
use crate::common::element::{Element, with_element};
use crate::statistics::percentile::between;
use crate::statistics::query::Query;
use crate::statistics::records::{self, Key, Tally};

/// The objects that are finished together on all cores.
const BATCH: usize = 1 << 12;
/// Spacings that differ by this share count as equal.
const ROUNDING: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Perimeter,
    CroftonPerimeter,
    Surface,
    ConvexArea,
    Solidity,
    LongestFeret,
    ShortestFeret,
    /// A channel, and a share from 0 to 100.
    Percentile(usize, f64),
}

/// What to measure in the second pass.
#[derive(Clone)]
pub struct Details {
    wanted: Vec<Detail>,
    is_plane: bool,
    /// The image's axes that masks take as z, y and x. A plane lies along y and x.
    axes: [usize; 3],
    spacing: [f64; 3],
}

impl Details {
    /// None if nothing is `wanted`.
    pub fn new(operation: &str, wanted: Vec<Detail>, frame: &Frame) -> Result<Option<Self>> {
        let spacing_of = |axis| frame.iter().find(|each| each.0 == axis).map(|each| each.1);
        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&axis| spacing_of(axis).is_some());
        let spacing = axes.map(|axis| spacing_of(axis).unwrap_or(1.0));
        let [_, y, x] = spacing;
        let perimeters = [Detail::Perimeter, Detail::CroftonPerimeter];
        if wanted.iter().any(|detail| perimeters.contains(detail)) && (y - x).abs() > ROUNDING * x {
            return Err(Error::input(format!(
                "{operation}: a perimeter needs square pixels, but these are {y} by {x} µm. Rescale the labels, or measure in pixels."
            )));
        }
        Ok((!wanted.is_empty()).then_some(Self {
            wanted,
            is_plane: frame.len() < 3,
            axes,
            spacing,
        }))
    }

    /// The second pass over `inputs`, whose first had `runs` and found `objects`.
    pub(super) fn query(
        &self,
        inputs: &[Image],
        runs: &Runs,
        objects: &List<'_>,
    ) -> Result<Query<Arc<DetailTable>>> {
        let mut areas = Vec::new();
        objects.in_pieces(
            |piece| piece.map(|(key, object)| (key, object.area)).collect::<Vec<_>>(),
            |some| {
                areas.extend(some);
                Ok(())
            },
        )?;
        let is_percentile = |detail: &Detail| matches!(detail, Detail::Percentile(..));
        let values = runs.values.filter(|_| self.wanted.iter().any(is_percentile));
        let needs_mask = !self.wanted.iter().all(is_percentile);
        let reader = Reader { details: self.clone(), values, needs_mask, areas };
        let inputs = inputs[..=usize::from(values.is_some())].to_vec();
        let summary = from_runs::summary(reader, Runs { values, ..*runs }, inputs);
        let details = self.clone();
        Ok(Query::ask(vec![summary], move |lists| {
            Ok(Query::Answered(Arc::new(details.tabulate(lists[0])?)))
        }))
    }

    fn tabulate(&self, list: &[u8]) -> Result<DetailTable> {
        let mut table = DetailTable { width: self.wanted.len(), ..DetailTable::default() };
        let mut groups = records::groups(list).peekable();
        while groups.peek().is_some() {
            Cancel::of_this_thread().check()?;
            let batch: Vec<_> = groups.by_ref().take(BATCH).collect();
            let finish = |group: &records::Group<'_>| match group.tally() {
                Record::Measured(row) => row,
                Record::Cut(voxels) => self.measure(&voxels),
            };
            let rows: Vec<_> = host::in_pool(|| Ok(batch.par_iter().map(finish).collect()))?;
            table.keys.extend(batch.iter().map(|group| group.key));
            table.values.extend(rows.into_iter().flatten());
        }
        Ok(table)
    }

    fn measure(&self, Voxels { mask, histograms }: &Voxels) -> Vec<f64> {
        let hull = LazyCell::new(|| Hull::around(mask, self.is_plane));
        let convex = LazyCell::new(|| hull.voxels());
        let of = |detail: &Detail| match *detail {
            Detail::Perimeter => boundary::perimeter(mask) * self.spacing[2],
            Detail::CroftonPerimeter => boundary::crofton_perimeter(mask) * self.spacing[2],
            Detail::Surface => boundary::surface_area(mask, self.spacing),
            Detail::ConvexArea => convex.count() as f64 * self.spacing.iter().product::<f64>(),
            Detail::Solidity => mask.count() as f64 / convex.count() as f64,
            // scikit-image measures across the filled hull, which can be a pixel wider.
            Detail::LongestFeret => Hull::around(&convex, self.is_plane).diameter(self.spacing),
            Detail::ShortestFeret => hull.width(self.spacing),
            Detail::Percentile(channel, share) => histograms[channel].percentile(share),
        };
        self.wanted.iter().map(of).collect()
    }
}

/// The details of every object.
#[derive(Default)]
pub struct DetailTable {
    keys: Vec<Key>,
    width: usize,
    values: Vec<f64>,
}

impl DetailTable {
    /// Empty if nothing was measured.
    pub fn row(&self, key: Key) -> &[f64] {
        let place = self.keys.binary_search(&key);
        place.map_or(&[], |place| &self.values[place * self.width..][..self.width])
    }
}

/// Distinct values in ascending order, each with its count. NaN comes last.
#[derive(Serialize, Deserialize)]
struct Histogram(Vec<(f64, u64)>);

impl Histogram {
    fn new(mut bins: Vec<(f64, u64)>) -> Self {
        bins.sort_by(|a, b| a.0.total_cmp(&b.0));
        bins.dedup_by(|next, kept| {
            let is_same = next.0.to_bits() == kept.0.to_bits();
            if is_same {
                kept.1 += next.1;
            }
            is_same
        });
        Self(bins)
    }

    fn of_runs(runs: &[Run<'_>], channel: usize, Values { dtype, .. }: Values) -> Self {
        // Adding zero makes -0 and 0 the same, and a NaN without a sign sorts last.
        let bin = |value: f64| (if value.is_nan() { value.abs() } else { value + 0.0 }, 1);
        let mut whole = Self(Vec::new());
        // Counting in parts keeps a large object of few grey levels small.
        for part in runs.chunks(1 << 16) {
            for bytes in part.iter().map(|run| run.values(channel, dtype)) {
                with_element!(dtype, T => whole.0.extend(values::<T>(bytes).map(T::to_f64).map(bin)));
            }
            whole = Self::new(whole.0);
        }
        whole
    }

    /// Interpolated as in NumPy.
    fn percentile(&self, share: f64) -> f64 {
        if self.0.last().is_none_or(|bin| bin.0.is_nan()) {
            return f64::NAN;
        }
        let count: u64 = self.0.iter().map(|bin| bin.1).sum();
        let position = (count - 1) as f64 * (share / 100.0);
        let [low, high] = [position.floor(), position.ceil()].map(|rank| {
            let mut seen = 0;
            let bin = self.0.iter().find(|bin| {
                seen += bin.1;
                seen > rank as u64
            });
            bin.map_or(f64::NAN, |bin| bin.0)
        });
        if low.to_bits() == high.to_bits() { low } else { between(low, high, position.fract()) }
    }
}

/// As much of an object's voxels as its details need.
#[derive(Serialize, Deserialize)]
struct Voxels {
    mask: Mask,
    histograms: Vec<Histogram>,
}

#[derive(Serialize, Deserialize)]
enum Record {
    Measured(Vec<f64>),
    Cut(Voxels),
}

impl Tally for Record {
    /// An object that has been measured has no other record.
    fn absorb(&mut self, other: Self) {
        if let (Self::Cut(own), Self::Cut(other)) = (self, other) {
            own.mask.absorb(other.mask);
            for (own, mut other) in own.histograms.iter_mut().zip(other.histograms) {
                other.0.append(&mut own.0);
                *own = Histogram::new(other.0);
            }
        }
    }
}

struct Reader {
    details: Details,
    values: Option<Values>,
    needs_mask: bool,
    /// By ascending key.
    areas: Vec<(Key, u64)>,
}

impl RunReader for Reader {
    type Record = Record;

    const NAME: &'static str = "measuring shapes and percentiles";

    fn read(&self, runs: &TileRuns<'_>) -> Result<Vec<(Key, Record)>> {
        let cancel = Cancel::of_this_thread();
        let record = |runs: &[Run<'_>]| {
            cancel.check()?;
            let mask = Mask::of_runs(if self.needs_mask { runs } else { &[] }, self.details.axes);
            let histograms = self.values.into_iter().flat_map(|values| {
                (0..values.channels).map(move |channel| Histogram::of_runs(runs, channel, values))
            });
            let voxels = Voxels { mask, histograms: histograms.collect() };
            let key = runs[0].key;
            let area = runs.iter().map(|run| run.length as u64).sum();
            Ok(if self.areas.binary_search(&(key, area)).is_ok() {
                (key, Record::Measured(self.details.measure(&voxels)))
            } else {
                (key, Record::Cut(voxels))
            })
        };
        runs.by_object()?.chunk_by(|a, b| a.key == b.key).map(record).collect()
    }
}
