//! The pass that finds the spots of one volume. A spot belongs to the tile that holds its peak.
//!
//! A call's output is `u32` words: the number of peaks in the tile and within reach of it; for each
//! the index of its place and of its centre among the call's values, and its score; and then the
//! window of each. If the windows would be larger than the values, those follow instead.

use std::array::from_fn;
use std::sync::{Arc, Mutex};

use voxelmill_core::host::{self, lock};
use voxelmill_core::{Cancel, Cover, DType, Region, Result, Shape, threads, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

use super::calibration::Calibration;
use super::fit::Fitter;
use super::peaks::{self, Block, CENTRING_ROUNDS, Peak, Place};
use crate::common::halo::{grown, grown_shape};
use crate::common::{elements, elements_mut};
use crate::fill::{Fill, within_data};
use crate::pointwise::calculate;

const WORD: usize = size_of::<u32>();
const PEAK_WORDS: usize = 3;
const BOX_WORDS: usize = 24;
/// The peaks that a thread fits at a time.
const PIECE: usize = 64;

/// A fitted spot. All its lengths are in pixels.
#[derive(Clone, Copy)]
pub struct Spot {
    /// The index of its peak in C order.
    peak: u64,
    /// Its position from that peak.
    offset: [f32; 3],
    pub errors: [f32; 3],
    pub intensity: f32,
    pub background: f32,
    pub score: f32,
}

impl Spot {
    const BYTES: usize = 8 + size_of::<[f32; 9]>();

    pub fn position(&self, shape: &Shape) -> [f64; 3] {
        let peak = place_in(&Region::whole(*shape), self.peak as usize);
        from_fn(|axis| peak[axis] as f64 + f64::from(self.offset[axis]))
    }

    fn write(&self, to: &mut Vec<u8>) {
        let floats = [self.offset, self.errors, [self.intensity, self.background, self.score]];
        to.extend(self.peak.to_ne_bytes());
        to.extend(bytemuck::bytes_of(&floats));
    }

    fn read(bytes: &[u8]) -> Self {
        let (peak, floats) = bytes.split_at(8);
        let [offset, errors, [intensity, background, score]]: [[f32; 3]; 3] =
            bytemuck::pod_read_unaligned(floats);
        Self {
            peak: bytemuck::pod_read_unaligned(peak),
            offset,
            errors,
            intensity,
            background,
            score,
        }
    }
}

/// The spots in the value of a [`summary`], in the C order of their peaks.
pub fn spots(bytes: &[u8]) -> Vec<Spot> {
    let mut spots: Vec<_> = bytes.chunks_exact(Spot::BYTES).map(Spot::read).collect();
    spots.sort_by_key(|spot| spot.peak);
    spots
}

/// The search of `volume`. `values` are its voxels as float32, with NaN where it has no data.
pub fn summary(volume: &Image, values: &Image, calibration: Calibration) -> Result<Summary> {
    let scores = within_data(volume, Fill::Zero, |image| {
        let info = image.info();
        let filtered =
            |filter| Image::tiled(filter, std::slice::from_ref(image), info.with_dtype(DType::F32));
        let terms = calibration.size.filters(info).into_iter().map(filtered);
        let terms = terms.collect::<Result<Vec<_>>>()?;
        let names = &["a", "b", "c"][..terms.len()];
        let values: Vec<_> =
            names.iter().zip(&terms).map(|(&name, term)| (name, term.into())).collect();
        calculate(&names.join(" + "), &values)
    })?;
    let shape = volume.info().shape;
    let operation = Arc::new(Search { calibration, shape });
    Ok(Summary { operation, inputs: vec![scores, values.clone()], shape })
}

fn place_in(region: &Region, index: usize) -> Place {
    let [.., height, width] = region.shape;
    let within = [index / (height * width), index / width % height, index % width];
    from_fn(|axis| region.start[2 + axis] + within[axis])
}

fn index_in(region: &Region, place: Place) -> usize {
    (2..5).fold(0, |index, axis| index * region.shape[axis] + place[axis - 2] - region.start[axis])
}

struct Search {
    calibration: Calibration,
    shape: Shape,
}

impl Search {
    /// The margins of the box that is searched, of the scores and of the values.
    fn margins(&self) -> [[usize; 3]; 3] {
        let size = self.calibration.size;
        let reach = size.reach();
        [reach, from_fn(|axis| reach[axis] + size.step()[axis]), reach.map(|reach| 2 * reach)]
    }

    fn boxes(&self, tile: &Region) -> [Region; 3] {
        self.margins().map(|margin| grown(tile, margin, margin, &self.shape))
    }

    fn window_length(&self) -> usize {
        self.calibration.size.window_shape().iter().product()
    }

    /// The length of the windows of `count` peaks, unless the values are sent in their place.
    fn windows_length(&self, count: usize, values: &Region) -> Option<usize> {
        Some(count * self.window_length()).filter(|&length| length < values.voxels())
    }

    fn fit(&self, fitter: &mut Fitter, peak: &Peak, all: &[Peak], window: &[f32]) -> Option<Spot> {
        let Calibration { size, min_significance, .. } = self.calibration;
        let fit = fitter.fit(window, &peaks::neighbours(peak, all, &size)?, false)?;
        let offset =
            |axis: usize| peak.centre[axis] as f64 - peak.place[axis] as f64 + fit.offset[axis];
        (fit.significance >= min_significance).then(|| Spot {
            peak: index_in(&Region::whole(self.shape), peak.place) as u64,
            offset: from_fn(|axis| offset(axis) as f32),
            errors: fit.errors.map(|error| error as f32),
            intensity: fit.intensity as f32,
            background: fit.background as f32,
            score: peak.score,
        })
    }
}

impl Tiled for Search {
    fn describe(&self) -> String {
        "detecting spots".into()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.boxes(&part.region)[1 + input].into()
    }

    fn scratch(&self, _: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.iter().map(|_| BOX_WORDS * WORD).collect()
    }

    /// At most, the values come to the host and are copied once there.
    fn host_bytes(&self, extents: Extents<'_>) -> usize {
        2 * WORD * voxels(&extents.inputs[1])
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let Calibration { size, threshold, .. } = self.calibration;
        let [searched, regions @ ..] = self.boxes(&work.part.region);
        let blocks @ [_, values] =
            from_fn(|nth| Block { region: regions[nth], values: elements(work.inputs[nth].data) });
        let peaks = peaks::find(blocks, &searched, &size, threshold, work.cancel)?;
        let (list, pixels) =
            elements_mut::<u32>(work.output).split_at_mut(1 + PEAK_WORDS * peaks.len());
        list[0] = peaks.len() as u32;
        for (words, peak) in list[1..].chunks_mut(PEAK_WORDS).zip(&peaks) {
            let [place, centre] =
                [peak.place, peak.centre].map(|at| index_in(&values.region, at) as u32);
            words.copy_from_slice(&[place, centre, peak.score.to_bits()]);
        }
        let pixels: &mut [f32] = bytemuck::cast_slice_mut(pixels);
        if self.windows_length(peaks.len(), &values.region).is_some() {
            for (to, peak) in pixels.chunks_mut(self.window_length()).zip(&peaks) {
                values.window(peak.centre, &size, to);
            }
        } else {
            let length = values.region.voxels();
            pixels[..length].copy_from_slice(&values.values[..length]);
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let Calibration { size, threshold, .. } = self.calibration;
        let [searched, scores, values] = self.boxes(&work.part.region);
        let start =
            |region: &Region| from_fn(|axis| region.start[2 + axis] - values.start[2 + axis]);
        let shape = |region: &Region| from_fn(|axis| region.shape[2 + axis]);
        let boxes = [
            start(&searched),
            shape(&searched),
            start(&scores),
            shape(&scores),
            shape(&values),
            size.step(),
            size.reach(),
            size.window(),
        ];
        work.stream.upload_table(work.scratch[0], &boxes.map(|row| row.map(|n| n as u32)))?;
        work.stream.upload_table(work.output, &[0_u32])?;
        let group_size = work.stream.limits().group_size;
        let kernel = |entry| {
            Kernel::new(entry, &[include_str!("peaks.cl")], group_size)
                .define("CENTRING_ROUNDS", CENTRING_ROUNDS)
        };
        let buffers = [work.inputs[0].data, work.inputs[1].data, work.scratch[0], work.output]
            .map(Arg::Buffer);
        let args = [&buffers[..], &[Arg::Size(searched.voxels()), Arg::F32(threshold)]].concat();
        work.stream.launch(
            &kernel("find_peaks"),
            searched.voxels().div_ceil(group_size),
            1,
            &args,
        )?;

        let [count] = work.stream.download_words(work.output)?.map(|count| count as usize);
        let (entry, length) = match self.windows_length(count, &values) {
            Some(0) => return Ok(()),
            Some(length) => ("copy_windows", length),
            None => ("copy_values", values.voxels()),
        };
        let args = [&buffers[1..], &[length, 1 + PEAK_WORDS * count].map(Arg::Size)].concat();
        work.stream.launch(&kernel(entry), length.div_ceil(group_size), 1, &args)
    }
}

impl Summarizing for Search {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        let [searched, _, values] =
            self.margins().map(|margin| grown_shape(tile, margin.map(|n| 2 * n), &self.shape));
        // No two peaks are adjacent.
        let step = self.calibration.size.step();
        let max_peaks: usize =
            (0..3).map(|axis| searched[2 + axis].div_ceil(1 + step[axis])).product();
        (1 + PEAK_WORDS * max_peaks).saturating_add(voxels(&values)).saturating_mul(WORD)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let count = bytemuck::pod_read_unaligned::<u32>(&fetch(0..WORD)?) as usize;
        if count == 0 {
            return Ok(Vec::new());
        }
        let [.., region] = self.boxes(tile);
        let windows = self.windows_length(count, &region);
        let length = PEAK_WORDS * count + windows.unwrap_or(region.voxels());
        let bytes = fetch(WORD..(1 + length) * WORD)?;
        let aligned: Vec<u32>;
        let words = if let Ok(words) = bytemuck::try_cast_slice(&bytes) {
            words
        } else {
            aligned = bytemuck::pod_collect_to_vec(&bytes);
            &aligned[..]
        };
        let (list, pixels) = words.split_at(PEAK_WORDS * count);
        let pixels: &[f32] = bytemuck::cast_slice(pixels);
        let mut listed: Vec<_> = list.as_chunks::<PEAK_WORDS>().0.iter().zip(0..).collect();
        listed.sort_unstable();
        let read = |&(&[place, centre, score], _): &(&[u32; PEAK_WORDS], usize)| Peak {
            place: place_in(&region, place as usize),
            centre: place_in(&region, centre as usize),
            score: f32::from_bits(score),
        };
        let peaks: Vec<_> = listed.iter().map(read).collect();

        let Calibration { size, gain, .. } = self.calibration;
        let found = Mutex::new(Vec::new());
        threads::share(count.div_ceil(PIECE), host::cores(), &|piece| {
            Cancel::of_this_thread().check()?;
            let mut fitter = Fitter::new(size, gain);
            let mut window = vec![0.0; self.window_length()];
            let mut spots = Vec::new();
            for (peak, (_, nth)) in peaks.iter().zip(&listed).skip(piece * PIECE).take(PIECE) {
                if !(2..5).all(|axis| tile.range(axis).contains(&peak.place[axis - 2])) {
                    continue;
                }
                if windows.is_some() {
                    window.copy_from_slice(
                        &pixels[nth * self.window_length()..][..self.window_length()],
                    );
                } else {
                    Block { region, values: pixels }.window(peak.centre, &size, &mut window);
                }
                if let Some(spot) = self.fit(&mut fitter, peak, &peaks, &window) {
                    spot.write(&mut spots);
                }
            }
            lock(&found).append(&mut spots);
            Ok(())
        })?;
        Ok(std::mem::take(&mut lock(&found)))
    }

    fn collect_cost(&self, tile: &Shape) -> f64 {
        0.5 * voxels(tile) as f64
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        total.extend_from_slice(partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Bytes(total.unwrap_or_default()))
    }
}
