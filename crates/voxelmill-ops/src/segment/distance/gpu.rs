//! Launching the search for nearest sites.
//!
//! A lower envelope is built in sequence, which leaves a GPU idle. So it finds the sites of a few
//! outputs of each line first, and searches between those for ever more.

use voxelmill_core::{Region, Result, voxels};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::contract::{Extents, GpuWork};

use super::nearest::{Goal, Nearest, Sweep};
use crate::common::element::NUMBERS_CL;

/// Each launch of a sweep has this many times the outputs of the one before.
const RADIX: usize = 8;
const BATCH: usize = 2;
const KINDS: [&str; 5] = ["COSTS", "OFFSETS", "LABELS", "MASK", "DISTANCES"];

/// Costs in the largest unit that keeps them whole, which often lets them fit 32 bits.
struct Units {
    unit: u64,
    bytes: usize,
}

impl Units {
    fn of(nearest: &Nearest) -> Self {
        let weights = nearest.metric.weights;
        let unit = 1 << weights.iter().fold(0, |all, weight| all | weight).trailing_zeros();
        let mut reach = nearest.reach;
        if matches!(nearest.goal, Goal::Distances) {
            reach[2] = nearest.shape[4];
        }
        let highest: u64 =
            (0..3).map(|axis| weights[axis] / unit * (reach[axis] as u64).pow(2)).sum();
        Self { unit, bytes: if highest < u32::MAX.into() { 4 } else { 8 } }
    }
}

/// Two buffers each of costs, of their sites' places in the input, and of the sites that bound a
/// search.
pub fn scratch(nearest: &Nearest, extents: Extents<'_>) -> Vec<usize> {
    let held = voxels(&extents.inputs[0]);
    let between = nearest.sweeps(Region::whole(extents.output)).count().saturating_sub(1);
    let costs = |nth| if nth < between { held.saturating_mul(Units::of(nearest).bytes) } else { 1 };
    let sites =
        |nth| if nth < between && nearest.tracks_sites() { held.saturating_mul(4) } else { 1 };
    vec![costs(0), costs(1), sites(0), sites(1), held, held]
}

pub fn run(nearest: &Nearest, work: GpuWork<'_>) -> Result<()> {
    let GpuWork { part, inputs, output, scratch, stream, .. } = work;
    let input = inputs[0].data;
    let units = Units::of(nearest);
    let to_distances = nearest.metric.unit.to_bits();
    let (first, last, element, detail, finish) = match nearest.goal {
        Goal::Distances => {
            ("OFFSETS", "DISTANCES", 4, nearest.metric.weights[2] / units.unit, to_distances)
        }
        Goal::DistancesInMask { element, significant } => {
            ("MASK", "DISTANCES", element, significant, to_distances)
        }
        Goal::Labels { element, highest_cost } => ("LABELS", "LABELS", element, 0, highest_cost),
    };
    let kernel =
        Kernel::new("sweep", &[NUMBERS_CL, include_str!("nearest.cl")], stream.limits().group_size);
    let kernel = (KINDS.iter().zip(1..))
        .fold(kernel, |kernel, (name, number)| kernel.define(name, number))
        .define("ELEMENT", format_args!("u{}", 8 * element))
        .define("COST", format_args!("u{}", 8 * units.bytes))
        .define("TRACKS_SITES", u8::from(nearest.tracks_sites()))
        .define("RADIX", RADIX)
        .define("BATCH", BATCH);

    let sweeps: Vec<_> = nearest.sweeps(part.region).collect();
    for (nth, sweep) in sweeps.iter().enumerate() {
        let &Sweep { outer, from_length, inner, shift, to_length, reach, weight } = sweep;
        let is_last = nth + 1 == sweeps.len();
        let kernel = (kernel.clone())
            .define("READS", if nth == 0 { first } else { "COSTS" })
            .define("WRITES", if is_last { last } else { "COSTS" });
        let from = if nth == 0 { input } else { scratch[(nth + 1) % 2] };
        let to = if is_last { output } else { scratch[nth % 2] };
        let levels = reach.min(to_length - 1).max(1).ilog(RADIX);
        for level in (0..=levels).rev() {
            let stride = RADIX.pow(level);
            let points = to_length.div_ceil(stride);
            let threads = outer * points * inner;
            let is_bounded = level < levels;
            let [coarse, fine] = [level + 1, level].map(|level| scratch[4 + level as usize % 2]);
            let [from_sites, to_sites] = [nth + 1, nth].map(|nth| scratch[2 + nth % 2]);
            let mut args = vec![Arg::Size(threads)];
            args.extend([from, from_sites, input, coarse, fine, to, to_sites].map(Arg::Buffer));
            args.extend([detail, weight / units.unit, units.unit, finish].map(Arg::U64));
            let sizes = [from_length, inner, shift, points, reach, stride, is_bounded.into()];
            args.extend(sizes.map(Arg::Size));
            let cost =
                RADIX + from_length.min(if is_bounded { 2 * RADIX * stride } else { 2 * reach });
            stream.launch(&kernel, kernel.groups_for(threads), cost, &args)?;
        }
    }
    Ok(())
}
