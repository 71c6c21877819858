//! The step that samples an image through a map. Edge rules become a table for each axis.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use voxelmill_core::{Cover, DType, Error, Region, Result, Runs, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Tiled};

use super::maps::Map;
use super::{Field, Sampling, cpu};
use crate::common::PER_THREAD;
use crate::common::edge::{Edge, table_entry};
use crate::geometry::Z;
use crate::geometry::fixed::{
    FIXED_CL, Linear, Local, MAX_TRAVEL, PLACES, places_for, to_fixed, window,
};
use crate::geometry::pixel::Types;

const FIELD_CL: &str = include_str!("field.cl");

/// The interpolation method. Each variant holds the value to use outside the image.
#[derive(Clone, Copy)]
pub enum Interpolator {
    /// Copies elements of this many bytes.
    Nearest {
        element: usize,
        outside: u64,
    },
    Linear(Types, f32),
    /// From B-spline coefficients, in float32.
    Cubic(f32),
}

pub struct Resample {
    name: &'static str,
    pub method: Interpolator,
    coordinates: [Linear; 3],
    places: u32,
    pub taps: [usize; 3],
    input: Shape,
    edge: Edge,
    margin: Option<[f64; 3]>,
    pub field: Option<Arc<Field>>,
    /// The most voxels that the field moves along each axis.
    reach: [usize; 3],
}

/// One axis of the input, as a tile sees it.
pub struct InputAxis {
    /// The input coordinate. Its integer part is the index of the first tap in `table`.
    pub coordinate: Local,
    /// The lowest and highest coordinate that is not outside, with [`PLACES`] binary places.
    pub bounds: [i64; 2],
    /// Where each tap lies in the input that is held.
    pub table: Vec<i32>,
}

impl Resample {
    pub(super) fn new(
        sampling: &Sampling,
        map: &Map,
        input: Shape,
        method: Interpolator,
    ) -> Result<Self> {
        let Sampling { name, edge, margin, .. } = *sampling;
        let reach = sampling.reach();
        let travel =
            |row: &[f64; 3]| (0..3).map(|nth| row[nth].abs() * map.shape[nth].max(1) as f64).sum();
        let travel = map.matrix.iter().map(travel).fold(0.0, f64::max)
            + 2.0 * reach.iter().sum::<usize>() as f64;
        let output =
            map.shape.iter().chain(&input[..Z]).map(|&length| length as f64).product::<f64>();
        if travel > MAX_TRAVEL || output > 1e18 || map.offset.iter().any(|at| at.abs() > 1e12) {
            return Err(Error::input(format!(
                "{name}: a result of shape {:?} with these coordinates is out of all proportion. Check the arguments.",
                map.shape
            )));
        }
        let (taps, rounding) = match method {
            Interpolator::Nearest { .. } => (1, 0.5),
            Interpolator::Linear(..) => (2, 0.0),
            Interpolator::Cubic(_) => (4, 0.0),
        };
        let places = places_for(travel);
        let coordinates =
            from_fn(|nth| Linear::new(map.matrix[nth], map.offset[nth] + rounding, places));
        let taps = [if sampling.keeps_planes(map) { 1 } else { taps }, taps, taps];
        Ok(Self {
            name,
            method,
            coordinates,
            places,
            taps,
            input,
            edge,
            margin,
            field: sampling.field.clone(),
            reach,
        })
    }

    /// How many fractional bits coordinates have beyond [`PLACES`].
    pub fn spare(&self) -> u32 {
        self.places - PLACES
    }

    /// In constant mode, SciPy mirrors the outlying taps of a coordinate that is itself inside the
    /// image.
    fn fold(&self) -> Edge {
        if self.edge == Edge::Constant { Edge::Mirror } else { self.edge }
    }

    fn table_length(&self, nth: usize, output: &Shape) -> usize {
        self.coordinates[nth].spread(output) + self.taps[nth] - 1 + 2 * self.reach[nth]
    }

    fn lowest(&self, nth: usize, region: &Region) -> i64 {
        self.coordinates[nth].lowest(region) - self.reach[nth] as i64
    }

    /// The taps of `region` along one axis, before the edge rule.
    fn span(&self, nth: usize, region: &Region) -> Range<i64> {
        let first = self.lowest(nth, region) - i64::from(self.taps[nth] == 4);
        first..first + self.table_length(nth, &region.shape) as i64
    }

    fn held(&self, nth: usize, region: &Region) -> Runs {
        let span = self.span(nth, region);
        let length = self.input[Z + nth];
        let count = (span.end - span.start) as usize;
        if self.edge == Edge::Nearest {
            return window(span.start, count, length).into();
        }
        let sources = self.fold().sources(span, length as i64);
        match sources.ranges() {
            [run] => window(run.start as i64, count, length).into(),
            _ => sources,
        }
    }

    pub fn tracks(&self, region: &Region, held: &Cover) -> [InputAxis; 3] {
        from_fn(|nth| {
            let length = self.input[Z + nth] as i64;
            let lowest = self.lowest(nth, region);
            let rounding = if matches!(self.method, Interpolator::Nearest { .. }) {
                1 << (PLACES - 1)
            } else {
                0
            };
            let bound = |at: i64| ((at - lowest) << PLACES) + rounding;
            let place = |at: i64| {
                let source = self.fold().source(at, length).unwrap_or(0);
                table_entry(held.0[Z + nth].position(source as usize))
            };
            InputAxis {
                coordinate: self.coordinates[nth].within(region, i128::from(lowest) << self.places),
                bounds: self.margin.map_or([i64::MIN, i64::MAX], |margin| {
                    let margin = to_fixed(margin[nth], PLACES) as i64;
                    [bound(0) - margin, bound(length - 1) + margin]
                }),
                table: self.span(nth, region).map(place).collect(),
            }
        })
    }
}

impl Tiled for Resample {
    fn describe(&self) -> String {
        self.name.into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        (0..3).fold(part.region.into(), |cover: Cover, nth| {
            cover.with(Z + nth, self.held(nth, &part.region))
        })
    }

    /// Room for the tables. The CPU allocates its own, but listing them here makes the planner
    /// limit their size.
    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let tables = 4 * (0..3).map(|nth| self.table_length(nth, &extents.output)).sum::<usize>();
        let of_field = self
            .field
            .iter()
            .filter(|_| gpu.is_some())
            .flat_map(|field| field.scratch(&extents.output));
        [tables].into_iter().chain(of_field).collect()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        voxels(&extents.output) as f64 * (3 + self.taps.iter().product::<usize>()) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        cpu::resample(self, work)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let region = &work.part.region;
        let input = work.inputs[0];
        let tracks = self.tracks(region, input.cover);
        let group = work.stream.limits().group_size;
        let run = if self.taps[1] < 4 { PER_THREAD } else { 1 };
        let threads = region.voxels() / region.shape[3] * region.shape[3].div_ceil(run);
        let ignores_y = |nth: usize| u8::from(self.coordinates[nth].slopes[1] == 0);
        let kernel =
            Kernel::new("resample", &[FIXED_CL, FIELD_CL, include_str!("resample.cl")], group)
                .define("DISPLACED", u8::from(self.field.is_some()))
                .define("RUN", run)
                .define("KEEPS_PLANES", ignores_y(0))
                .define("KEEPS_COLUMNS", ignores_y(2))
                .define("TAPS_Z", self.taps[0])
                .define("TAPS", self.taps[1]);
        let (kernel, outside) = match self.method {
            Interpolator::Nearest { element, outside } => {
                let bits = format!("u{}", 8 * element);
                (kernel.define("FROM", &bits).define("TO", &bits), outside)
            }
            Interpolator::Linear(types, outside) => {
                (types.specialise(kernel), outside.to_bits().into())
            }
            Interpolator::Cubic(outside) => (
                Types { from: DType::F32, to: DType::F32 }.specialise(kernel),
                outside.to_bits().into(),
            ),
        };
        let tables: Vec<_> = tracks.iter().flat_map(|track| &track.table).copied().collect();
        work.stream.upload_table(work.scratch[0], &tables)?;
        let mut args = [input.data, work.output, work.scratch[0]].map(Arg::Buffer).to_vec();
        let sizes = [threads, self.spare() as usize].into_iter();
        let shapes =
            region.shape[Z..].iter().copied().chain(input.cover.shape().into_iter().skip(Z));
        args.extend(sizes.chain(shapes).map(Arg::Size));
        let mut first = 0;
        for track in &tracks {
            args.extend(track.coordinate.args());
            args.extend(track.bounds.map(|bound| Arg::U64(bound as u64)));
            args.push(Arg::Size(first));
            first += track.table.len();
        }
        args.push(Arg::U64(outside));
        if let Some(field) = &self.field {
            let local = field.within(region);
            work.stream.upload_table(work.scratch[1], &local.words())?;
            let buffers = [work.scratch[1], work.scratch[2]].map(Arg::Buffer);
            let [.., depth, height, width] = region.shape;
            let line = 3 * local.spans[2].len();
            let sizes = [depth, height, width, local.spans[1].len(), line].map(Arg::Size);
            let lines = Kernel::new("field_lines", &[FIXED_CL, FIELD_CL], group);
            work.stream.launch(
                &lines,
                lines.groups_for(depth * height * line),
                1,
                &[&buffers[..], &sizes].concat(),
            )?;
            args.extend(buffers.into_iter().chain([Arg::Size(line)]));
        }
        work.stream.launch(&kernel, kernel.groups_for(threads), 1, &args)
    }
}
