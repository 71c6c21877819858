//! Histograms, with separate bins for each volume.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use voxelmill_core::{Cover, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

use super::bins::{Bins, KeyBins};
use super::records::{self, Tally};
use super::scale::Scale;
use super::volumes::{self, volume_count, volume_length};
use crate::common::element::{Element, with_element};
use crate::common::keys::{KEYS_CL, Key, Order, with_key, with_key_width};
use crate::common::{PER_THREAD, elements, elements_mut};
use crate::fill::DataMask;

/// The voxels of one group, or between two checks for Ctrl-C.
const PIECE: usize = 1 << 15;
/// The bins that a group counts in its own memory.
const WINDOW: usize = 2048;

/// The bins that hold anything, ascending, with their counts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Histogram(pub Vec<(usize, u64)>);

impl Tally for Histogram {
    fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
        // The stable sort merges the two ascending halves in one sweep.
        self.0.sort_by_key(|&(bin, _)| bin);
        self.0.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            earlier.1 += if is_same { later.1 } else { 0 };
            is_same
        });
    }
}

impl Histogram {
    /// The counts of `bins`, empty ones included.
    pub fn dense(&self, bins: std::ops::Range<usize>) -> Vec<u64> {
        let mut counts = vec![0; bins.len()];
        self.0.iter().for_each(|&(bin, count)| counts[bin - bins.start] = count);
        counts
    }
}

/// Gives a [`Histogram`] for each volume.
pub fn summary(image: &Image, bins: Bins) -> Summary {
    let scale = Scale::new(image.info().dtype);
    let channels = image.info().shape[1];
    let mask = DataMask::of(image.info());
    volumes::summary_of_data(Counts { scale, channels, mask, most: bins.most(), bins }, image)
}

pub fn by_steps(image: &Image, steps: &Arc<[KeyBins]>) -> Summary {
    summary(image, Bins::KeyBins(Arc::clone(steps)))
}

struct Counts {
    scale: Scale,
    channels: usize,
    mask: DataMask,
    bins: Bins,
    /// A call writes this many `u32` counts per volume.
    most: usize,
}

impl Counts {
    /// The length of a volume's row in the kernel's table.
    fn row_length(&self) -> usize {
        3 + if matches!(self.bins, Bins::Edges(_)) { self.most } else { 0 }
    }

    fn table(&self, tile: &Region) -> Vec<u64> {
        let mut table = Vec::new();
        for (volume, row) in volumes::indices(tile, self.channels).zip(1..) {
            match &self.bins {
                Bins::KeyBins(steps) => {
                    let KeyBins { span, shift } = steps[volume];
                    table.extend([span.low, span.high, shift.into()]);
                }
                Bins::Edges(edges) => {
                    let span = edges[volume].span;
                    let keys = edges[volume].keys(self.scale);
                    table.extend([span.low, span.high, keys.len() as u64]);
                    table.extend(keys);
                }
            }
            table.resize(row * self.row_length(), 0);
        }
        table
    }
}

fn count_steps<K: Key>(piece: &[K], order: Order, steps: KeyBins, counts: &mut [u32]) {
    let KeyBins { span, shift } = steps;
    for key in piece.iter().map(|&bits| order.key(bits).into()) {
        if (span.low..=span.high).contains(&key) {
            counts[((key - span.low) >> shift) as usize] += 1;
        }
    }
}

fn count_edges<T: Element>(piece: &[T], edges: &[f64], counts: &mut [u32]) {
    let bins = edges.len() - 1;
    let first = edges[0];
    let last = edges[bins];
    let density = bins as f64 / (last - first);
    for value in piece.iter().map(|value| value.to_f64()) {
        if (first..=last).contains(&value) {
            let mut bin = (((value - first) * density) as u32 as usize).min(bins - 1);
            // Near an edge, rounding can make the guess wrong.
            if value < edges[bin] || value >= edges[bin + 1] {
                bin = edges[1..bins].partition_point(|&edge| edge <= value);
            }
            counts[bin] += 1;
        }
    }
}

impl Tiled for Counts {
    fn describe(&self) -> String {
        format!("histogram of {} bins", self.most)
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.mask.need(input, &part.region)
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.iter().map(|_| volume_count(&extents.output) * self.row_length() * 8).collect()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        voxels(&extents.output) as f64 + self.partial_bytes(&extents.output) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let tile = &work.part.region;
        let Scale { dtype, order } = self.scale;
        work.output.fill(0);
        let mut selection = self.mask.selection(tile, work.inputs, dtype.size());
        let volumes = volumes::split(tile, self.channels, work.inputs[0].data, dtype.size());
        let counts = elements_mut(work.output).chunks_exact_mut(self.most);
        for ((volume, pixels), counts) in volumes.zip(counts) {
            let edges = match &self.bins {
                Bins::KeyBins(_) => Vec::new(),
                Bins::Edges(edges) => edges[volume].values(self.scale),
            };
            for (nth, piece) in pixels.chunks(PIECE * dtype.size()).enumerate() {
                work.cancel.check()?;
                let piece = selection.of(piece, nth * PIECE);
                match &self.bins {
                    Bins::KeyBins(steps) => with_key!(dtype.size(), K => {
                        count_steps::<K>(elements(piece), order, steps[volume], counts);
                    }),
                    Bins::Edges(_) => with_element!(dtype, T => {
                        count_edges::<T>(elements(piece), &edges, counts);
                    }),
                }
            }
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let tile = &work.part.region;
        let stream = work.stream;
        let files = &[KEYS_CL, DataMask::KERNEL_CODE, include_str!("counts.cl")];
        let kernel = Kernel::new("histogram", files, stream.limits().group_size);
        let kernel = with_key_width(kernel, self.scale.dtype.size())
            .define("PIECE", PIECE)
            .define("BATCH", PER_THREAD)
            .define("WINDOW", WINDOW)
            .define("MASKED", u8::from(self.mask.is_used()))
            .define("BY_EDGES", u8::from(matches!(self.bins, Bins::Edges(_))));
        let volumes = volume_count(&tile.shape);
        let length = volume_length(&tile.shape);
        stream.upload_table(work.output, &vec![0_u32; volumes * self.most])?;
        stream.upload_table(work.scratch[0], &self.table(tile))?;
        let mut args =
            [work.inputs[0].data, work.output, work.scratch[0]].map(Arg::Buffer).to_vec();
        args.extend([length, self.most, self.row_length()].map(Arg::Size));
        args.extend(self.scale.order.args());
        args.extend(self.mask.args(tile, work.inputs.get(1).map(|mask| Arg::Buffer(mask.data))));
        stream.launch(&kernel, volumes * length.div_ceil(PIECE), length.min(PIECE) + WINDOW, &args)
    }
}

impl Summarizing for Counts {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        volume_count(tile).saturating_mul(self.most * size_of::<u32>())
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let bytes = fetch(0..self.partial_bytes(&tile.shape))?;
        let histogram = |counts: &[[u8; 4]]| {
            let counts = counts.iter().map(|&count| u32::from_ne_bytes(count).into());
            Histogram(counts.enumerate().filter(|&(_, count)| count > 0).collect())
        };
        let histograms = bytes.as_chunks().0.chunks_exact(self.most).map(histogram);
        Ok(volumes::list(tile, self.channels, histograms))
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        records::merge::<Histogram>(total, partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Bytes(total.unwrap_or_default()))
    }
}
