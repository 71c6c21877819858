//! A rough model of time, in nanoseconds. It only has to rank tilings: large tiles repeat few
//! halos, and small ones overlap well and keep every lane busy to the end.

use voxelmill_core::{Layout, Shape, voxels};

use super::demand::{Demand, Division};
use super::schedule::{Action, Schedule};
use crate::device_memory::resident::Resident;

/// A GPU's speed in CPU cores, and the bus's time per byte.
const GPU_SPEEDUP: f64 = 300.0;
const BUS_BYTE: f64 = 0.025;
/// The fixed cost of a step.
const GPU_STEP: f64 = 50_000.0;
const CPU_STEP: f64 = 5_000.0;
/// The fixed cost of a step in a pass that only copies. It is high, since a copy gains nothing from
/// small tiles, and they wait for each other's huge pages.
const COPY_STEP: f64 = 50_000.0;
/// Starting a lane's thread, and touching a byte of a CPU lane's fresh buffers.
const LANE_START: f64 = 40_000.0;
const FRESH_BYTE: f64 = 0.4;
/// What each extra thread adds to a copy's speed, as a fraction of one thread.
const EXTRA_COPY_THREAD: f64 = 0.4;
/// What each extra thread adds to a multithreaded operation's speed.
const EXTRA_COMPUTE_THREAD: f64 = 0.7;

/// The time of one tile, by the resource that it occupies.
#[derive(Clone, Copy, Default)]
pub struct TileCost {
    host: f64,
    /// Host work that idle cores can help with.
    copies: f64,
    /// Multithreaded operations on the CPU, which idle cores can help with.
    shared: f64,
    bus: f64,
    /// Driver calls, which hold up the other lanes' calls.
    driver: f64,
    /// Work that no two tiles do at once.
    kernels: f64,
    tiles: f64,
    on_gpu: bool,
}

/// How many times each step runs for one tile.
pub fn visits(schedule: &Schedule, demands: &[Demand], depth: usize) -> Vec<f64> {
    let mut visits = vec![1.0; demands.len()];
    for (index, step) in schedule.steps.iter().enumerate().rev() {
        if let Action::Reduce { steps, section, .. } = &step.action {
            let calls = visits[index] * (demands[index].boxes * steps.div_ceil(depth)) as f64;
            for &inner in section {
                visits[inner] = calls;
            }
        }
    }
    visits
}

/// The time to move a box of `shape` to or from an image of shape `whole`. `reader` is the tile
/// shape for a read, and None for a write.
fn access(
    layout: &Layout,
    shape: &Shape,
    whole: &Shape,
    element: usize,
    reader: Option<&Shape>,
) -> f64 {
    let span = |axis: usize| {
        let length = shape[axis];
        let chunk = layout.chunk[axis];
        match reader.map(|tile| tile[axis]) {
            None => length,
            // A halo around whole chunks reaches into another on each side.
            Some(tile) if chunk > 1 && tile <= length && tile.is_multiple_of(chunk) => {
                tile + (length - tile).next_multiple_of(2 * chunk)
            }
            // A box at a random place touches one chunk more than it fills, and decodes each whole.
            Some(_) => length + chunk - 1,
        }
    };
    let touched = (0..5).map(|axis| span(axis).min(whole[axis]) as f64).product::<f64>();
    let split_axis = (0..5).rfind(|&axis| shape[axis] < whole[axis]).unwrap_or(0);
    let runs = shape[..split_axis].iter().map(|&length| length as f64).product::<f64>();
    // The rows of a chunk are copied in memory.
    let seek_cost = if layout.is_chunked() { Layout::MEMORY.seek_cost } else { layout.seek_cost };
    touched * element as f64 * layout.byte_cost + runs * seek_cost
}

impl TileCost {
    pub fn new(schedule: &Schedule, division: &Division, demands: &[Demand], on_gpu: bool) -> Self {
        let tiles: f64 =
            division.counts(&schedule.shape).iter().map(|&count| count as f64).product();
        let mut cost = Self { tiles, on_gpu, ..Self::default() };
        // Edge tiles count by their real size here. Codecs are so slow that counting them as full
        // would outweigh any halo.
        let fullness = voxels(&schedule.shape) as f64 / (tiles * voxels(&division.tile) as f64);
        let mut compute = 0.0;
        let mut calls = 0.0;
        let visits = visits(schedule, demands, division.depth);
        for ((step, demand), visits) in schedule.steps.iter().zip(demands).zip(visits) {
            let store = match &step.action {
                Action::Read(source) => {
                    Some((source.layout(), source.info().shape, Some(&division.tile)))
                }
                Action::Deliver { layout, .. } => Some((*layout, schedule.shape, None)),
                _ => None,
            };
            if let Some((layout, whole, reader)) = store.filter(|store| store.0 != Resident::LAYOUT)
            {
                let fraction = if layout.is_chunked() { fullness } else { 1.0 };
                let time = fraction
                    * visits
                    * access(&layout, &demand.cover, &whole, step.element, reader);
                *(if layout.is_divisible() { &mut cost.copies } else { &mut cost.host }) += time;
                cost.bus += visits * voxels(&demand.cover) as f64 * step.element as f64 * BUS_BYTE;
            }
            let batches = if let Action::Reduce { steps, .. } = step.action { steps } else { 1 };
            let runs = visits * (demand.boxes * batches.div_ceil(division.depth)) as f64;
            if let Some(work) = step.operation().filter(|_| step.is_callback()) {
                cost.host += runs * work.cost(demand.extents());
                cost.bus += runs * step.call_bytes(schedule, demand.extents()) as f64 * BUS_BYTE;
            } else if let Some(work) = step.operation().filter(|_| step.properties.is_serial) {
                cost.kernels += runs * work.cost(demand.extents());
            } else if let Some(work) = step.operation() {
                let is_shared = !on_gpu && step.properties.is_multithreaded;
                *(if is_shared { &mut cost.shared } else { &mut compute }) +=
                    runs * work.cost(demand.extents());
            }
            calls += runs;
            if let Action::Summarize { operation, .. } = &step.action {
                cost.host += visits * operation.collect_cost(&demand.cover);
            }
        }
        if on_gpu {
            Self { kernels: cost.kernels + compute / GPU_SPEEDUP, driver: calls * GPU_STEP, ..cost }
        } else {
            let step = if schedule.placements().next().is_none() { COPY_STEP } else { CPU_STEP };
            Self { host: cost.host + compute + calls * step, bus: 0.0, ..cost }
        }
    }

    /// Whether the host and the bus have no part in it.
    pub fn stays_on_device(&self) -> bool {
        self.on_gpu && self.host + self.copies + self.bus == 0.0
    }

    fn one_tile(&self, threads: usize, copiers: usize) -> f64 {
        let speedup = 1.0 + EXTRA_COPY_THREAD * (copiers.max(1) - 1) as f64;
        let shared = self.shared / (1.0 + EXTRA_COMPUTE_THREAD * (threads.max(1) - 1) as f64);
        shared + self.host + self.copies / speedup + self.bus + self.driver + self.kernels
    }

    /// The time of all tiles, one after another.
    pub fn serial(&self) -> f64 {
        self.tiles * self.one_tile(1, 1)
    }

    /// The time of all tiles on `lanes` lanes. Each lane has `lane_bytes` of buffers and `threads`
    /// threads, of which `copiers` can work on one copy.
    pub fn overlapped(
        &self,
        lanes: usize,
        lane_bytes: usize,
        threads: usize,
        copiers: usize,
    ) -> f64 {
        let one = self.one_tile(threads, copiers);
        let others = 1.0 - 1.0 / lanes as f64;
        let busiest = self.tiles * (one / lanes as f64).max(self.bus).max(self.kernels);
        // Lanes start and end unevenly, by a part of a tile.
        let ragged = 0.4 * one * others;
        let fresh = if self.on_gpu { 0.0 } else { lane_bytes as f64 * FRESH_BYTE };
        busiest + ragged + self.tiles * self.driver * others + fresh + lanes as f64 * LANE_START
    }
}
