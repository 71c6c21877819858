//! Launching a projection.

use voxelmill_core::Result;
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::GpuWork;

use super::{ProjectTiles, Reducer};
use crate::common::element::{NUMBERS_CL, kernel_type};
use crate::common::keys::{KEYS_CL, with_key_width};

/// A thread folds at most this many values in one launch, which keeps even the first launch short.
const STEPS_PER_LAUNCH: usize = 4096;
/// The values that a thread loads at once.
const BATCH: usize = 16;
/// Threads that lie this far apart in memory no longer share their loads.
const WARP: usize = 32;
/// The threads for each compute unit that hide the wait for memory.
const THREADS_TO_FILL: usize = 1024;

const METHODS: [&str; 6] =
    ["HIGHEST_KEY", "INTEGER_SUM", "FLOAT_SUM", "MEAN", "DEVIATION", "PLACE_OF_HIGHEST"];

fn kernel(project: &ProjectTiles, group_size: usize, lanes: usize) -> Kernel {
    let method = match project.method {
        Reducer::HighestKey(_) => METHODS[0],
        Reducer::IntegerSum => METHODS[1],
        Reducer::FloatSum => METHODS[2],
        Reducer::Mean => METHODS[3],
        Reducer::Deviation => METHODS[4],
        Reducer::PlaceOfHighest(_) => METHODS[5],
    };
    let files = &[NUMBERS_CL, KEYS_CL, include_str!("project.cl")];
    let kernel = Kernel::new("project", files, group_size);
    let numbered = METHODS.iter().zip(1..);
    let kernel = numbered.fold(kernel, |kernel, (name, number)| kernel.define(name, number));
    with_key_width(kernel, project.dtype.size())
        .define("METHOD", method)
        .define("FROM", kernel_type(project.dtype))
        .define("SIGNED", u8::from(project.dtype.is_signed_integer()))
        .define("IS_WHOLE", u8::from(project.has_whole_sums()))
        .define("HAS_LANES", u8::from(lanes > 1))
        .define("BATCH", BATCH)
}

/// How many threads share each of `count` outputs. Sums that are rounded have one, since their
/// order is part of the result.
fn lanes(
    project: &ProjectTiles,
    count: usize,
    steps: usize,
    inner: usize,
    limits: Limits,
) -> usize {
    let is_rounded =
        matches!(project.method, Reducer::FloatSum | Reducer::Mean | Reducer::Deviation);
    if is_rounded && !project.has_whole_sums() {
        return 1;
    }
    let to_fill = limits.compute_units * THREADS_TO_FILL / count;
    let wanted = if inner < WARP { to_fill.max(WARP) } else { to_fill.min(limits.group_size / 16) };
    1 << wanted.min(steps / BATCH).clamp(1, limits.group_size).ilog2()
}

pub fn project(project: &ProjectTiles, work: GpuWork<'_>) -> Result<()> {
    let GpuWork { part, inputs, output, state, warning_flag, stream, .. } = work;
    let limits = stream.limits();
    let steps = &part.steps;
    let count = part.region.voxels();
    let inner = project.inner(part);
    let lanes = lanes(project, count, steps.len(), inner, limits);
    let outputs_per_group = limits.group_size / lanes;
    let lanes_apart = if inner < WARP { 1 } else { outputs_per_group };
    let kernel = kernel(project, limits.group_size, lanes);
    for begin in (0..steps.len()).step_by(STEPS_PER_LAUNCH * lanes) {
        let end = steps.len().min(begin + STEPS_PER_LAUNCH * lanes);
        let starts = steps.start + begin == 0;
        let ends = steps.start + end == project.length;
        let buffers = [inputs[0].data, output].into_iter().chain(state);
        let mut args: Vec<_> = buffers.map(Arg::Buffer).collect();
        // Only an index needs the step, and a longer axis is refused for that.
        let first_step = steps.start.min(u32::MAX as usize);
        args.extend([count, steps.len(), inner, begin, end, first_step].map(Arg::Size));
        args.extend([starts.into(), ends.into(), lanes, lanes_apart].map(Arg::Size));
        match project.method {
            Reducer::HighestKey(order) | Reducer::PlaceOfHighest(order) => {
                args.extend(order.args());
            }
            Reducer::IntegerSum => args.extend(warning_flag.map(Arg::Buffer)),
            _ => args.push(Arg::U64(project.reciprocal_count().to_bits())),
        }
        // Threads that read rows far apart cost a cache line for each value at worst.
        let scattered = if inner * lanes < WARP { 8 } else { 1 };
        let cost = ((end - begin).div_ceil(lanes) + 4) * scattered;
        stream.launch(&kernel, count.div_ceil(outputs_per_group), cost, &args)?;
    }
    Ok(())
}
