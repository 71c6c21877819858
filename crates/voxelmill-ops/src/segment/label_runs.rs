//! A label image as runs on the host, each with its label.

use std::iter::once;
use std::sync::Arc;

use voxelmill_core::{Cancel, Cover, DType, Error, ImageInfo, Region, Result, Shape, host};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

use super::bands::{MIN_RUNS, assemble};
use super::components::check_lengths;
use super::piece::lists;
use super::runs::{Run, RunImage, row_of, table_of};
use crate::convert::converted;
use crate::measure::runs::{MAX_RUN_LENGTH, Runs};
use crate::slice::relabel;

/// A run's row in the image, its start and end as the halves of a word, and its label's bits.
pub type Record = [u64; 3];
const WORD: usize = size_of::<u32>();

/// Whether an image of this type can hold labels. Others are masks.
pub fn holds_labels(dtype: DType) -> bool {
    !dtype.is_float() && dtype != DType::Bool
}

/// Integer labels as uint32. Computing it fails if one does not fit.
pub fn as_uint32(labels: &Image) -> Result<Image> {
    if labels.info().dtype == DType::U32 {
        return Ok(labels.clone());
    }
    converted(&relabel(labels, ImageInfo { is_labels: true, ..labels.info().clone() })?, DType::U32)
}

/// The prepass whose value [`Labelled::read`] takes.
pub fn summary(labels: &Image) -> Result<Summary> {
    let dtype = labels.info().dtype;
    let shape = labels.info().shape;
    check_lengths(&shape)?;
    let operation = Arc::new(LabelRuns(Runs { dtype, shape, values: None }));
    Ok(Summary { operation, inputs: vec![labels.clone()], shape })
}

pub struct Labelled {
    /// A run's value is the place of its label in `labels`.
    pub image: RunImage,
    /// The bits of the labels that occur, ascending.
    pub labels: Vec<u64>,
}

impl Labelled {
    pub fn read(shape: Shape, value: Value, cancel: &Cancel) -> Result<Self> {
        let lists = lists(value)?;
        let records = || {
            let all = lists.iter().flat_map(|list| list.chunks_exact(size_of::<Record>()));
            all.map(bytemuck::pod_read_unaligned::<Record>)
        };
        let distinct: foldhash::HashSet<_> = records().map(|[_, _, label]| label).collect();
        let mut labels: Vec<_> = distinct.into_iter().collect();
        labels.sort_unstable();
        if u32::try_from(labels.len()).is_err() {
            return Err(Error::input(
                "The image has more labels than uint32 can number. Work on a part of it.",
            ));
        }
        // Use a single band, since each band would have to read all records.
        let image = assemble(shape, 0, &|band| {
            for [row, ends, label] in records() {
                let value = labels.partition_point(|&other| other < label) as u32;
                band.add(
                    row as usize,
                    once(Run { start: ends as u32, end: (ends >> 32) as u32, value }),
                );
                cancel.check()?;
            }
            Ok(())
        })?;
        Ok(Self { image, labels })
    }
}

struct LabelRuns(Runs);

impl Tiled for LabelRuns {
    fn describe(&self) -> String {
        "reading labels".into()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.0.need(input, part)
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        self.0.cost(extents)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        self.0.run_cpu(work)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        self.0.run_gpu(work)
    }
}

impl Summarizing for LabelRuns {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        self.0.partial_bytes(tile)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let used = bytemuck::pod_read_unaligned::<u32>(&fetch(0..WORD)?) as usize * WORD;
        let bytes = if used > 0 { fetch(WORD..WORD + used)? } else { Vec::new() };
        let stride = (2 + self.0.dtype.size().div_ceil(WORD)) * WORD;
        let record = |nth: usize| -> [u8; size_of::<Record>()] {
            let mut run = [0_u32; 4];
            bytemuck::bytes_of_mut(&mut run)[..stride]
                .copy_from_slice(&bytes[nth * stride..][..stride]);
            let start = tile.start[4] + run[1] as usize / MAX_RUN_LENGTH;
            let end = start + run[1] as usize % MAX_RUN_LENGTH + 1;
            let label = u64::from(run[2]) | u64::from(run[3]) << 32;
            let row = row_of(tile, run[0] as usize, &self.0.shape);
            bytemuck::cast([row as u64, start as u64 | (end as u64) << 32, label])
        };
        let count = used / stride;
        let records = if count < 2 * MIN_RUNS {
            (0..count).map(record).collect()
        } else {
            host::in_pool(|| table_of(count, record))?
        };
        Ok(records.into_flattened())
    }

    fn keeps_parts(&self) -> bool {
        true
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        total.extend_from_slice(partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Parts(total.into_iter().collect()))
    }
}
