//! The workspace on a GPU. A filter is four passes over one half-spectrum [z][y][pitch], in place:
//! along y, along z with the OTF, back along y, and along x with the step on each voxel.

mod plan;

use std::sync::Arc;

use voxelmill_core::{Error, Result};
use voxelmill_device::{Arg, Kernel, Limits, Slot};
use voxelmill_engine::contract::GpuWork;

use self::plan::{FftPlan, MAX_LINES, Pass};
use super::frame::{Layout, Window};
use super::gain::Gains;
use super::volume::Volume;
use super::workspace::{
    Filter, Footprint, Lookup, MIN_WEIGHT, Merge, VoxelStep, Workspace, product, tag,
};
use crate::common::element::{NUMBERS_CL, kernel_type};

// The scratch buffers. The first is kept, and holds the table of gains and then the kernels'
// planes.
const TRANSFER: usize = 0;
const SPECTRUM: usize = 1;
const TABLES: usize = 2;
const WEIGHTS: usize = 3;
const TWIDDLES: usize = 4;
const FIELDS: usize = TWIDDLES + 3;

const FIELDS_CL: &str = include_str!("fields.cl");
/// The number of groups that compute one sum. Their results fit in the smallest transfer buffer.
const SUMMING_GROUPS: usize = 512;
/// Outputs per thread of a direct convolution.
const RUN: usize = 4;
/// More bytes than any device has, but small enough to add without overflow.
const OVERSIZED_BYTES: usize = usize::MAX >> 8;

/// The complex values in a row of the spectrum.
fn pitch(layout: &Layout) -> usize {
    (layout.lengths[2] / 2 + 1).next_multiple_of(MAX_LINES)
}

fn complex_lengths(layout: &Layout) -> [usize; 3] {
    [layout.lengths[0], layout.lengths[1], layout.lengths[2] / 2]
}

pub fn scratch(footprint: &Footprint, limits: Limits) -> Vec<usize> {
    let &Footprint { layout, fields, kernels, kernel_shape, gains, taps } = footprint;
    let lengths = complex_lengths(&layout);
    let transforms = kernels.min(1);
    let planes = |count: usize| product(&[count, layout.lengths[1], pitch(&layout), 8]);
    let is_too_long = kernels > 0 && lengths.iter().any(|&length| length > plan::longest(limits));
    let mut sizes = vec![
        planes(kernels * kernel_shape[0] + gains.min(1)).saturating_add(4 * gains),
        if is_too_long {
            OVERSIZED_BYTES
        } else {
            planes(transforms * layout.domain[0].max(kernel_shape[0]))
        },
        4 * (layout.lengths.iter().sum::<usize>() + 16),
        (4 * transforms * product(&kernel_shape)).max(8 * taps).max(8 * SUMMING_GROUPS),
    ];
    sizes.extend(lengths.map(|length| transforms * plan::twiddle_bytes(length)));
    sizes.extend(vec![layout.field_floats().saturating_mul(4); fields]);
    sizes
}

pub struct GpuWorkspace<'a> {
    work: GpuWork<'a>,
    layout: Layout,
    /// Along z, y and x, with their twiddles uploaded.
    plans: [Option<(usize, Arc<FftPlan>)>; 3],
    /// Each kernel's first plane in the transfer buffer, and its number of planes.
    transfers: Vec<(usize, usize)>,
    /// The arguments of `rows.cl` that place the domain in the table of gains.
    gain_entries: [usize; 11],
}

fn sizes<const N: usize>(sizes: [usize; N]) -> [Arg; N] {
    sizes.map(Arg::Size)
}

impl<'a> GpuWorkspace<'a> {
    pub fn new(work: GpuWork<'a>) -> Self {
        Self {
            work,
            layout: Layout::default(),
            plans: [None, None, None],
            transfers: Vec::new(),
            gain_entries: [0; 11],
        }
    }

    fn buffer(&self, index: usize) -> Arg {
        Arg::Buffer(self.work.scratch[index])
    }

    fn field(&self, field: usize) -> Arg {
        self.buffer(FIELDS + field)
    }

    fn warning_flag(&self) -> Result<Slot> {
        self.work.warning_flag.ok_or_else(|| Error::internal("the warning flag has no buffer"))
    }

    fn plan(&mut self, pass: Pass) -> Result<Arc<FftPlan>> {
        let axis = pass as usize;
        let stream = &mut *self.work.stream;
        let length = complex_lengths(&self.layout)[axis];
        if let Some((_, plan)) = self.plans[axis].as_ref().filter(|(known, _)| *known == length) {
            return Ok(Arc::clone(plan));
        }
        let plan = FftPlan::of(pass, length, stream.limits());
        stream.upload_table(self.work.scratch[TWIDDLES + axis], &plan.twiddles)?;
        self.plans[axis] = Some((length, Arc::clone(&plan)));
        Ok(plan)
    }

    /// Launches `rows.cl`. `spectrum` is a scratch buffer and the first plane in it, and `layout`
    /// describes `field`. If there is no `filter` to finish, the field is only transformed.
    fn rows(
        &mut self,
        spectrum: (usize, usize),
        field: Arg,
        layout: Layout,
        filter: Option<Filter>,
    ) -> Result<()> {
        let (step, continues, max_gain) = match filter {
            Some(Filter { step, continues, max_gain, .. }) => (step, continues, max_gain),
            None => (VoxelStep::Load, true, 1.0),
        };
        let plan = self.plan(Pass::Rows)?;
        let [planes, rows, _] = layout.domain;
        let buffers = [self.buffer(spectrum.0), field, self.buffer(TWIDDLES + Pass::Rows as usize)];
        let shape = sizes([
            spectrum.1,
            pitch(&layout),
            layout.lengths[1],
            layout.pitch() / 2,
            rows,
            planes * rows,
        ]);
        let args = [
            &buffers[..],
            &shape,
            &sizes([step as usize, continues.into()]),
            &[self.buffer(TRANSFER), Arg::F32(max_gain)],
            &sizes(self.gain_entries),
        ]
        .concat();
        self.work.stream.launch(&plan.kernel, (planes * rows).div_ceil(plan.lines), 1, &args)
    }

    fn columns(&mut self, spectrum: (usize, usize), layout: Layout, inverse: bool) -> Result<()> {
        let [planes, rows, _] = layout.domain;
        let length = layout.lengths[1];
        let pitch = pitch(&layout);
        if length == 1 {
            return Ok(());
        }
        let plan = self.plan(Pass::Columns)?;
        let (rows_in, rows_out, sign) =
            if inverse { (length, rows, -1.0) } else { (rows, length, 1.0) };
        let buffers = [self.buffer(spectrum.0), self.buffer(TWIDDLES + Pass::Columns as usize)];
        let args =
            [&buffers[..], &sizes([spectrum.1, pitch, rows_in, rows_out]), &[Arg::F32(sign)]]
                .concat();
        self.work.stream.launch(&plan.kernel, planes * pitch / plan.lines, 1, &args)
    }

    fn depth(&mut self, filter: Filter) -> Result<()> {
        let plan = self.plan(Pass::Depth)?;
        let layout = self.layout;
        let plane = layout.lengths[1] * pitch(&layout);
        let (first_tap, taps) = self.transfers[filter.kernel];
        // The row transform doubles its result, for the kernel as well as for the field.
        let scale = (0.25 / product(&layout.lengths) as f64) as f32;
        let args = [
            &[SPECTRUM, TRANSFER, TWIDDLES + Pass::Depth as usize].map(|index| self.buffer(index))
                [..],
            &sizes([plane, layout.domain[0], first_tap, taps]),
            &[scale, if filter.mirrored { -scale } else { scale }].map(Arg::F32),
        ];
        self.work.stream.launch(&plan.kernel, plane / plan.lines, 1, &args.concat())
    }

    fn gather(&mut self, from: Slot, lookup: &Lookup, to: Arg) -> Result<()> {
        let warning_flag = self.warning_flag()?;
        let stream = &mut *self.work.stream;
        let tables = self.work.scratch[TABLES];
        let offsets = lookup.offsets.iter().flatten();
        stream.upload_table(tables, &offsets.map(|&offset| offset as u32).collect::<Vec<_>>())?;
        let kernel = Kernel::new("load", &[NUMBERS_CL, FIELDS_CL], stream.limits().group_size)
            .define("FROM", kernel_type(lookup.dtype));
        let shape = lookup.offsets.each_ref().map(Vec::len);
        let levels = lookup.levels;
        let args = [
            &[
                Arg::Buffer(from),
                to,
                Arg::Buffer(tables),
                Arg::Buffer(warning_flag),
                Arg::Size(lookup.start),
            ][..],
            &sizes(shape),
            &[levels.background, levels.least, levels.outside, levels.missing].map(Arg::F32),
        ];
        stream.launch(&kernel, kernel.groups_for(product(&shape)), 1, &args.concat())
    }

    fn kernel(&self, entry: &'static str) -> Kernel {
        Kernel::new(entry, &[FIELDS_CL], self.work.stream.limits().group_size)
            .define("RUN", RUN)
            .define("MIN_WEIGHT", format!("{MIN_WEIGHT:e}f"))
            .define("MERGE_AVERAGE", Merge::Average as u8)
            .define("MERGE_REPLACE", Merge::Replace as u8)
    }

    fn box_args(&self, field: usize, window: Window, nth: usize) -> Vec<Arg> {
        let layout = self.layout;
        let from = [
            layout.offset(window.start),
            layout.domain[1],
            layout.pitch(),
            nth * product(&window.shape),
        ];
        [
            &[self.field(field), Arg::Buffer(self.work.output)][..],
            &sizes(from),
            &sizes(window.shape),
        ]
        .concat()
    }
}

impl Workspace for GpuWorkspace<'_> {
    fn prepare(
        &mut self,
        layout: Layout,
        kernels: &[Volume],
        gains: Option<Gains>,
        owner: usize,
    ) -> Result<()> {
        self.layout = layout;
        self.transfers.clear();
        if !kernels.is_empty() {
            let passes = [Pass::Depth, Pass::Rows, Pass::Columns];
            let used = &passes[..if layout.lengths[1] > 1 { 3 } else { 2 }];
            let plans = used.iter().map(|&pass| self.plan(pass)).collect::<Result<Vec<_>>>()?;
            self.work.stream.compile(&plans.iter().map(|plan| &plan.kernel).collect::<Vec<_>>())?;
        }
        let is_kept = self.work.kept.take() == Some(tag(&layout, owner));
        let mut first = 0;
        if let Some(Gains { table, entries: [z, y, x] }) = gains {
            self.gain_entries = [
                z.first, z.flat[0], z.flat[1], y.first, y.flat[0], y.flat[1], y.last, x.first,
                x.flat[0], x.flat[1], x.last,
            ];
            first = product(&table.shape()).div_ceil(2 * layout.lengths[1] * pitch(&layout));
            if !is_kept {
                self.work.stream.upload_table(self.work.scratch[TRANSFER], table.values())?;
            }
        }
        for kernel in kernels {
            self.transfers.push((first, kernel.shape[0]));
            if !is_kept {
                let weights = self.work.scratch[WEIGHTS];
                let planes = layout.of_kernel(kernel);
                self.work.stream.upload_table(weights, &kernel.values)?;
                self.gather(weights, &layout.kernel_lookup(kernel), self.buffer(SPECTRUM))?;
                self.rows((TRANSFER, first), self.buffer(SPECTRUM), planes, None)?;
                self.columns((TRANSFER, first), planes, false)?;
            }
            first += kernel.shape[0];
        }
        *self.work.kept = Some(tag(&layout, owner));
        Ok(())
    }

    fn load(&mut self, input: usize, lookup: &Lookup, field: usize) -> Result<()> {
        self.gather(self.work.inputs[input].data, lookup, self.field(field))
    }

    fn has_warning_flag(&mut self) -> Result<bool> {
        let mut is_raised = false;
        self.work.stream.download(
            self.warning_flag()?,
            [(0..size_of::<u32>(), ())],
            |(), word| {
                is_raised = word.iter().any(|&byte| byte != 0);
                Ok(())
            },
        )?;
        Ok(is_raised)
    }

    fn merge(&mut self, field: usize, other: usize, merge: Merge) -> Result<()> {
        let kernel = self.kernel("merge");
        let count = self.layout.field_floats();
        let args =
            [self.field(field), self.field(other), Arg::Size(count), Arg::Size(merge as usize)];
        self.work.stream.launch(&kernel, kernel.groups_for(count), 1, &args)
    }

    fn transform(&mut self, field: usize) -> Result<()> {
        self.rows((SPECTRUM, 0), self.field(field), self.layout, None)
    }

    fn filter(&mut self, filter: Filter) -> Result<()> {
        self.columns((SPECTRUM, 0), self.layout, false)?;
        self.depth(filter)?;
        self.columns((SPECTRUM, 0), self.layout, true)?;
        self.rows((SPECTRUM, 0), self.field(filter.field), self.layout, Some(filter))
    }

    fn extrapolate(&mut self, fields: [usize; 4], factor: f32) -> Result<()> {
        let kernel = self.kernel("extrapolate");
        let count = self.layout.field_floats();
        let args =
            [&fields.map(|field| self.field(field))[..], &[Arg::Size(count), Arg::F32(factor)]];
        self.work.stream.launch(&kernel, kernel.groups_for(count), 1, &args.concat())
    }

    fn correlate(&mut self, newer: usize, older: usize) -> Result<[f64; 2]> {
        let kernel = self.kernel("correlate");
        let count = self.layout.field_floats();
        let share = count.div_ceil(SUMMING_GROUPS).next_multiple_of(1024);
        let groups = count.div_ceil(share);
        let mut totals = [0.0; 2];
        let args = [
            self.field(newer),
            self.field(older),
            self.buffer(WEIGHTS),
            Arg::Size(count),
            Arg::Size(share),
        ];
        self.work.stream.launch(&kernel, groups, share, &args)?;
        self.work.stream.download(
            self.work.scratch[WEIGHTS],
            [(0..8 * groups, ())],
            |(), sums| {
                for (index, &sum) in bytemuck::cast_slice::<_, f32>(sums).iter().enumerate() {
                    totals[index % 2] += f64::from(sum);
                }
                Ok(())
            },
        )?;
        Ok(totals)
    }

    fn store(&mut self, field: usize, window: Window, nth: usize) -> Result<()> {
        let kernel = self.kernel("store");
        let args = self.box_args(field, window, nth);
        self.work.stream.launch(&kernel, kernel.groups_for(product(&window.shape)), 1, &args)
    }

    fn store_weighted(
        &mut self,
        field: usize,
        window: Window,
        nth: usize,
        taps: &[(usize, f32)],
    ) -> Result<()> {
        let table: Vec<_> =
            taps.iter().map(|&(offset, weight)| [offset as u32, weight.to_bits()]).collect();
        self.work.stream.upload_table(self.work.scratch[WEIGHTS], &table)?;
        let kernel = self.kernel("store_weighted");
        let mut args = self.box_args(field, window, nth);
        args.extend([self.buffer(WEIGHTS), Arg::Size(taps.len())]);
        let groups = kernel.groups_for(product(&window.shape).div_ceil(RUN));
        self.work.stream.launch(&kernel, groups, taps.len() + 16, &args)
    }

    fn report(&mut self, sums: &[[f64; 2]]) -> Result<()> {
        self.work.stream.upload_table(self.work.output, sums)
    }
}
