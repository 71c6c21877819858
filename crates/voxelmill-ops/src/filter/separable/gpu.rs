//! Launching the passes of a separable filter.

use voxelmill_core::{DType, Result, voxels};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::contract::{Extents, GpuWork};

use super::{Separable, TAPS_PER_SUM, X, Y, Z, shape_after};
use crate::common::element::{NUMBERS_CL, kernel_type};

/// Outputs per thread along z and y. It divides `TAPS_PER_SUM`.
const RUN: usize = 8;

/// The axes that get a pass. With none switched on, one still converts to float32.
fn passes(filter: &Separable) -> Vec<usize> {
    let active: Vec<_> =
        [Z, Y, X].into_iter().filter(|&axis| filter.weights(axis) != [1.0]).collect();
    if active.is_empty() { vec![X] } else { active }
}

/// The tables and weights, then the result of each pass but the last.
pub fn scratch(filter: &Separable, extents: Extents<'_>) -> Vec<usize> {
    let (passes, padded) = (passes(filter), filter.window.padded(&extents.output));
    let constants = passes.iter().map(|&axis| padded[axis] + filter.weights(axis).len()).sum();
    let between = passes[..passes.len() - 1]
        .iter()
        .map(|&axis| voxels(&shape_after(axis, &extents.inputs[0], &extents.output)));
    std::iter::once(constants).chain(between).map(|words: usize| words.saturating_mul(4)).collect()
}

pub fn run(filter: &Separable, work: GpuWork<'_>) -> Result<()> {
    let GpuWork { part, inputs, output, scratch, stream, .. } = work;
    let (passes, held) = (passes(filter), inputs[0].cover);
    let (mut constants, mut starts) = (Vec::<u32>::new(), Vec::new());
    for &axis in &passes {
        let table = filter.window.table(axis, &part.region, held);
        starts.push([constants.len(), constants.len() + table.len()]);
        constants.extend_from_slice(bytemuck::cast_slice(&table));
        constants.extend_from_slice(bytemuck::cast_slice(filter.weights(axis)));
    }
    stream.upload_table(scratch[0], &constants)?;

    let (mut from, mut dtype) = (inputs[0].data, filter.dtype);
    let targets = scratch[1..].iter().copied().chain([output]);
    for ((&axis, [table_start, weights_start]), to) in passes.iter().zip(starts).zip(targets) {
        let shape = shape_after(axis, &held.shape(), &part.region.shape);
        let (outer, inner): (usize, usize) =
            (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        let (entry, run) =
            if axis == X { ("pass_along_rows", 1) } else { ("pass_across_rows", RUN) };
        let kernel = Kernel::new(
            entry,
            &[NUMBERS_CL, include_str!("separable.cl")],
            stream.limits().group_size,
        )
        .define("FROM", kernel_type(dtype))
        .define("RUN", RUN)
        .define("TAPS_PER_SUM", format_args!("{TAPS_PER_SUM}u"));
        let taps = filter.weights(axis).len();
        let mut args = vec![Arg::Buffer(from), Arg::Buffer(to), Arg::Buffer(scratch[0])];
        args.extend(
            [table_start, weights_start, taps, outer, held.0[axis].count(), shape[axis], inner]
                .map(Arg::Size),
        );
        args.push(Arg::F32(filter.outside));
        // Short kernels are bound by memory, which must not make a tap look dearer or cheaper than it is.
        stream.launch(
            &kernel,
            kernel.groups_for(outer * shape[axis].div_ceil(run) * inner),
            taps + 16,
            &args,
        )?;
        (from, dtype) = (to, DType::F32);
    }
    Ok(())
}
