//! Joining the labels that the caller's function gives for each window of a fixed lattice.

mod merge;

use std::array::from_fn;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use voxelmill_core::host::{self, lock};
use voxelmill_core::{
    Axis, Cancel, Cover, DType, ImageInfo, Notice, NoticeKind, Region, Result, Shape, View,
    ViewMut, voxels,
};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Placement, Properties, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Staged, Summary};

use self::merge::Sighting;
use super::objects::{Bounds, Object, Span};
use super::painting::paint;
use super::predict::lattice::starts;
use super::tile::{index_of, place_of, with_channels};
use super::{C, X, Z, dimensions, labels_like, lists_records, records_of};
use crate::declare::{Call, Operation, operation};
use crate::map_tiles::{Function, Holder, Piece};
use crate::params::{Sizes, Unit};
use crate::segment::blank;

/// The shortest window by default, for a plane and for a volume.
const USUAL_WINDOW: [usize; 2] = [1024, 128];
const MAX_WINDOW_VOXELS: usize = 1 << 30;
/// The memory that the function is assumed to take.
const BYTES_PER_VOXEL: usize = 64;

/// Join the labels that the caller's function gives for overlapping windows.
#[operation(by_hand, by_timepoint)]
pub struct SegmentTiles {
    /// What `map_tiles::holder` gives.
    pub function: Image,
    /// The length of the largest object. Windows share twice that.
    pub diameter: Sizes,
    /// The length of a window.
    pub window: Option<Sizes>,
    /// Whether several threads may call the function at once.
    #[param(default = false)]
    pub concurrent: bool,
    /// The unit of the diameter and the window.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for SegmentTiles {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let source = image.info();
        let usual = USUAL_WINDOW[dimensions(source, call)? - 2];
        let info = labels_like(source, call)?;
        let lengths = |sizes: &Sizes, name| sizes.in_pixels(self.unit, source, call.blame(name));
        let diameter = lengths(&self.diameter, "diameter")?;
        let given = self.window.as_ref().map(|window| lengths(window, "window")).transpose()?;
        let mut window = [1; 3];
        let mut lattice = from_fn(|_| vec![0]);
        for axis in (0..3).filter(|axis| source.shape[Z + axis] > 1) {
            let length = source.shape[Z + axis];
            let overlap = (2.0 * diameter[axis]).ceil().min(length as f64) as usize;
            if overlap == 0 {
                return Err(call.refuse("diameter", "above zero along each spatial axis"));
            }
            let given = given.map(|given| given[axis].round() as usize).filter(|&given| given > 0);
            window[axis] = given.unwrap_or(usual.max(3 * overlap)).min(length);
            if window[axis] < length && 2 * window[axis] < 3 * overlap {
                return Err(call.refuse("window", "at least three diameters long"));
            }
            lattice[axis] =
                starts(length, window[axis], window[axis].saturating_sub(overlap).max(1));
        }
        if voxels(&[1, 1, window[0], window[1], window[2]]) > MAX_WINDOW_VOXELS {
            let name = if given.is_some() { "window" } else { "diameter" };
            return Err(call
                .refuse(name, &format!("small enough for windows of {MAX_WINDOW_VOXELS} voxels")));
        } else if voxels(&source.shape) == 0 {
            return Ok(blank(&info));
        }
        let windows = Windows {
            function: Holder::content(&self.function)?,
            source: source.clone(),
            window,
            lattice,
            turn: (!self.concurrent).then(Mutex::default),
        };
        let joining = Joining { windows: Arc::new(windows), info: info.clone() };
        Image::staged(joining, std::slice::from_ref(image), info)
    }
}

/// A summary over the lattice, whose every element is a window.
struct Windows {
    function: Arc<dyn Function>,
    source: ImageInfo,
    window: [usize; 3],
    /// The windows' starts along z, y and x.
    lattice: [Vec<usize>; 3],
    /// Present if calls must not run concurrently.
    turn: Option<Mutex<()>>,
}

/// A window's index in the lattice as two words, a label, and a span's z, y, start and end.
type Record = [u32; 7];

impl Windows {
    fn shape(&self) -> Shape {
        let [depth, height, width] = self.lattice.each_ref().map(Vec::len);
        [self.source.shape[0], 1, depth, height, width]
    }

    /// The part of the image that a box of the lattice sees.
    fn region(&self, windows: &Region) -> Region {
        (0..3).fold(with_channels(*windows, self.source.shape[C]), |region, axis| {
            let starts = &self.lattice[axis][windows.range(Z + axis)];
            region.with_range(Z + axis, starts[0]..starts[starts.len() - 1] + self.window[axis])
        })
    }

    fn window_bytes(&self) -> usize {
        4 * self.window.iter().product::<usize>()
    }

    /// Each window's objects, in an order that depends on no tiling.
    fn sightings(&self, value: &Value) -> Vec<Sighting> {
        let mut objects: HashMap<(usize, u32), Vec<Span>> = HashMap::default();
        for [low, high, label, span @ ..] in records_of::<Record>(value) {
            let [z, y, start, end] = span.map(|at| at as i32);
            let key = ((high as usize) << 32 | low as usize, label);
            objects.entry(key).or_default().push(Span { row: [z, y], start, end });
        }
        let sighting = |((index, _), spans): ((usize, u32), Vec<Span>)| {
            let [frame, place @ ..] = place_of(&Region::whole(self.shape()), index);
            let start = |axis: usize, nth: usize| self.lattice[axis].get(nth).map(|&at| at as i32);
            let low = from_fn(|axis| self.lattice[axis][place[axis]] as i32);
            let high = from_fn(|axis| low[axis] + self.window[axis] as i32);
            let before = |axis: usize| {
                Some(start(axis, place[axis].checked_sub(1)?)? + self.window[axis] as i32)
            };
            let neighbours = from_fn(|axis| [before(axis), start(axis, place[axis] + 1)]);
            Sighting::new(Object { frame, spans }, Bounds { low, high }, neighbours)
        };
        objects.into_iter().map(sighting).collect()
    }
}

impl Tiled for Windows {
    fn describe(&self) -> String {
        format!("segment_tiles of {}", self.function.name())
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.region(&part.region).into()
    }

    fn properties(&self) -> Properties {
        Properties::placed(Placement::Callback)
    }

    fn host_bytes(&self, _: Extents<'_>) -> usize {
        let copy = self.source.shape[C] * self.source.dtype.size();
        (self.window_bytes() / 4).saturating_mul(copy + BYTES_PER_VOXEL)
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        25.0 * self.partial_bytes(&extents.output) as f64
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let held = self.region(&work.part.region);
        let axes = self.source.axes.without(Axis::T);
        let dtype = self.source.dtype;
        let outputs = work.output.chunks_mut(self.window_bytes());
        for (window, output) in work.part.region.grid([1; 5]).cells().zip(outputs) {
            let seen = self.region(&window).relative_to(&held.start);
            let pixels = View::dense(work.inputs[0].data, held.shape, dtype.size()).window(&seen);
            let piece = Piece { info: ImageInfo::new(axes, seen.shape, dtype), pixels };
            let shape = with_channels(seen, 1).shape;
            let info = ImageInfo::new(axes.spatial(), shape, DType::U32);
            let _turn = self.turn.as_ref().map(lock);
            work.cancel.check()?;
            self.function.call(
                &[piece],
                &Region::whole(shape),
                info,
                ViewMut::dense(output, shape, 4),
            )?;
        }
        Ok(())
    }

    fn run_gpu(&self, _: GpuWork<'_>) -> Result<()> {
        Err(voxelmill_core::Error::internal("a function of the caller's was sent to a GPU"))
    }
}

impl Summarizing for Windows {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        voxels(tile).saturating_mul(self.window_bytes())
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let bytes = self.window_bytes();
        let mut records: Vec<Record> = Vec::new();
        for (nth, window) in tile.grid([1; 5]).cells().enumerate() {
            let index =
                index_of(&Region::whole(self.shape()), place_of(&window, 0)).unwrap_or_default();
            let seen = self.region(&window);
            let labels = fetch(nth * bytes..(nth + 1) * bytes)?;
            for (row, labels) in labels.as_chunks::<4>().0.chunks(seen.shape[X]).enumerate() {
                let [_, z, y, mut x] = place_of(&seen, row * seen.shape[X]).map(|at| at as u32);
                for run in labels.chunk_by(|one, next| one == next) {
                    let label = u32::from_ne_bytes(run[0]);
                    let end = x + run.len() as u32;
                    if label != 0 {
                        records.push([index as u32, (index >> 32) as u32, label, z, y, x, end]);
                    }
                    x = end;
                }
            }
        }
        Ok(bytemuck::cast_slice(&records).to_vec())
    }

    lists_records!();
}

struct Joining {
    windows: Arc<Windows>,
    info: ImageInfo,
}

impl Staged for Joining {
    fn prepasses(&self, inputs: &[Image]) -> Result<Vec<Summary>> {
        let shape = self.windows.shape();
        Ok(vec![Summary { operation: self.windows.clone(), inputs: inputs.to_vec(), shape }])
    }

    fn build(&self, _: &[Image], values: Option<Vec<Value>>, cancel: &Cancel) -> Result<Image> {
        let Some(mut values) = values else { return Ok(blank(&self.info)) };
        let sightings = self.windows.sightings(&values.remove(0));
        host::in_pool(|| {
            let (layers, oversized) = merge::merge(sightings, cancel)?;
            let labels = paint(&self.info, layers, 0, cancel)?;
            if oversized == 0 {
                return Ok(labels);
            }
            let message = format!(
                "segment_tiles: no window held all of {oversized} of the objects, so those were joined from their parts. Raise diameter to have each seen whole."
            );
            Ok(labels.with_notice(Notice::new(NoticeKind::Quality, message)))
        })
    }
}
