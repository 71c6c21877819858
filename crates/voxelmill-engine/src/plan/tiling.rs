//! Choosing tiles and lanes within a budget.
//!
//! Starting from the whole image, the search halves whichever length adds the least work, down to
//! one voxel if it must. Of the tilings on that path that fit, it takes the fastest.

use std::array::from_fn;

use voxelmill_core::{Shape, host, voxels};
use voxelmill_device::{Stream, allocation_size};

use super::cost::{TileCost, visits};
use super::demand::{Demand, Division, Sampling, measure};
use super::schedule::{Action, Schedule};
use super::slots::Slots;
use crate::device_memory::budget::{Budget, MIN_PARALLEL_COPY, STAGING_BYTES};

/// Operations upload their tables through the staging buffers too, so those have a minimum size. It
/// follows the host's budget within these bounds.
const MIN_STAGING_BYTES: [usize; 2] = [4 << 10, 256 << 10];
/// A driver and its compiler take host memory too, so room is left for them where it can be.
const DRIVER_HOST_BYTES: usize = 150_000_000;
/// More lanes than this would only compete for the host's memory bandwidth.
const MAX_GPU_LANES: usize = 16;
/// The longest tile and depth, which bound operations' per-axis tables.
const LONGEST: [usize; 6] = [1 << 20, 1 << 20, 1 << 20, 1 << 20, 1 << 20, usize::MAX];
/// Strided slices are traced plane by plane, which takes too long for many planes.
const MAX_SCATTERED_LENGTHS: [usize; 6] = [16, 8, 128, 1 << 20, 1 << 20, 64];
/// A smaller tiling is preferred if it is slower by no more than this factor.
const SLOWDOWN_TOLERANCE: f64 = 1.02;
/// Each doubling of a lane's assembled block beyond this size must save a tenth of the time.
/// Otherwise memory would grow with the image just to save a few halos.
const MODEST_BLOCK_BYTES: f64 = 70e6;
const LARGE_BLOCK_PENALTY: f64 = 1.1;
/// In nanoseconds. A shorter pass runs as one tile, since a search and more lanes would cost more
/// than they save.
const SHORT_ON_GPU: f64 = 3e6;
const SHORT_ON_CPU: f64 = 5e5;
/// The search for a short pass ends once a step of it takes longer than it saves.
const SEARCH_STEP: f64 = 6e4;
const QUICK: Sampling = Sampling::Diagonal(3);
/// The most tiles, and boxes within them, that are traced for the chosen tiling.
const CAREFUL_TILES: usize = 4096;
const CAREFUL_BOXES: usize = 30_000;

/// What an earlier attempt at the same pass decided or found out.
#[derive(Clone, Copy, Default)]
pub struct ReplanHints {
    /// The block shape must not change, so that finished blocks stay finished.
    pub block: Option<Shape>,
    /// Some tile needed more than any on the diagonal, so all must be traced.
    pub irregular: bool,
}

#[derive(Clone)]
pub struct Tiling {
    pub division: Division,
    pub demands: Vec<Demand>,
    pub slots: Slots,
    pub staging_bytes: usize,
    /// Host memory of one lane.
    pub lane_host_bytes: usize,
    /// Zero if not even one fits.
    pub lanes: usize,
    assembly_bytes: usize,
    cost: TileCost,
}

impl Tiling {
    fn new(schedule: &Schedule, division: Division, budget: &Budget, sampling: Sampling) -> Self {
        let demands = measure(schedule, &division, sampling);
        let slots = Slots::assign(schedule, &demands, budget.gpu);
        let mut staging_bytes = 0;
        let mut held = 0_usize;
        let mut io_scratch = 0;
        let mut assembly_bytes = 0;
        let mut gpu_lanes = MAX_GPU_LANES;
        for (step, demand) in schedule.steps.iter().zip(&demands) {
            let bytes = voxels(&demand.cover).saturating_mul(step.element);
            let (transfer, scratch) = match &step.action {
                // Read in one piece, since a chunk would be decoded again for each piece that
                // touches it.
                Action::Read(source) if source.layout().is_chunked() => {
                    (bytes, source.read_scratch(&demand.cover))
                }
                Action::Read(source) => {
                    (bytes.min(STAGING_BYTES), source.read_scratch(&demand.cover))
                }
                Action::Deliver { layout, .. } => {
                    if layout.is_chunked() {
                        let block = voxels(&division.block).saturating_mul(step.element);
                        (held, assembly_bytes) =
                            (held.saturating_add(block), assembly_bytes.max(block));
                    }
                    gpu_lanes = gpu_lanes.min(layout.max_lanes.unwrap_or(usize::MAX));
                    (bytes.min(STAGING_BYTES), layout.scratch_bytes)
                }
                // Three partials are held: the tile's, the block's and the pass's.
                Action::Summarize { .. } => {
                    held = held.saturating_add(step.output_bytes(&demand.cover).saturating_mul(3));
                    (step.output_bytes(&demand.cover).min(STAGING_BYTES), 0)
                }
                Action::Compute(_) if step.is_callback() && budget.gpu.is_some() => {
                    let bytes = step.call_bytes(schedule, demand.extents());
                    (bytes.min(STAGING_BYTES), bytes)
                }
                Action::Compute(_) | Action::Reduce { .. } => (0, 0),
            };
            let own = step.operation().map_or(0, |each| each.host_bytes(demand.extents()));
            let scratch = scratch.saturating_add(own);
            (staging_bytes, io_scratch) = (staging_bytes.max(transfer), io_scratch.max(scratch));
        }
        let staging_bytes = if budget.gpu.is_some() {
            let [low, high] = MIN_STAGING_BYTES;
            allocation_size(staging_bytes.max(1 << (budget.host >> 12).clamp(low, high).ilog2()))
        } else {
            0
        };
        let shared = if budget.shares_host { slots.bytes() } else { 0 };
        let lane_host_bytes = [Stream::host_bytes(staging_bytes), io_scratch, shared]
            .into_iter()
            .fold(held, usize::saturating_add);

        let threads =
            if budget.gpu.is_some() { host::cores().max(2).min(gpu_lanes) } else { host::cores() };
        let blocks = voxels(&from_fn(|axis| schedule.shape[axis].div_ceil(division.block[axis])));
        let fitting =
            (budget.device / slots.bytes().max(1)).min(budget.host / lane_host_bytes.max(1));
        let lanes = if slots.largest() <= budget.largest_buffer {
            threads.min(blocks).min(fitting)
        } else {
            0
        };
        let cost = TileCost::new(schedule, &division, &demands, budget.gpu.is_some());
        Self {
            division,
            demands,
            slots,
            staging_bytes,
            lane_host_bytes,
            lanes,
            assembly_bytes,
            cost,
        }
    }

    fn time(&self) -> f64 {
        if self.lanes == 0 {
            f64::INFINITY
        } else {
            let doublings = (self.assembly_bytes as f64 / MODEST_BLOCK_BYTES).max(1.0).log2();
            LARGE_BLOCK_PENALTY.powf(doublings)
                * self.cost.overlapped(
                    self.lanes,
                    self.slots.bytes(),
                    self.copiers(),
                    self.copiers().min(self.staging_bytes / MIN_PARALLEL_COPY),
                )
        }
    }

    /// Whether it takes a few milliseconds at most.
    pub fn is_brief(&self) -> bool {
        self.time() < SHORT_ON_GPU
    }

    /// The threads that each lane's copies can have.
    pub fn copiers(&self) -> usize {
        (host::cores() / self.lanes.max(1)).max(1)
    }

    pub fn device_bytes(&self) -> usize {
        self.slots.bytes() * self.lanes
    }

    pub fn host_bytes(&self) -> usize {
        self.lane_host_bytes * self.lanes
    }

    pub fn tiles(&self, schedule: &Schedule) -> usize {
        voxels(&self.division.counts(&schedule.shape))
    }

    /// The number of tiles, where each batch of a reduction counts as one.
    pub fn pieces(&self, schedule: &Schedule) -> usize {
        self.tiles(schedule)
            .saturating_mul(schedule.deepest_reduction().div_ceil(self.division.depth))
    }

    /// The fraction of the voxels read that are read again: as other tiles' halos, or because a
    /// chunk is decoded whole for each tile that reaches into it.
    pub fn overhead(&self, schedule: &Schedule) -> f64 {
        let read = |demands: &[Demand], division: &Division| {
            let steps =
                schedule.steps.iter().zip(demands).zip(visits(schedule, demands, division.depth));
            let per_tile = steps.map(|((step, demand), visits)| match &step.action {
                Action::Read(source) => visits * demand.mean_voxels(&source.layout().chunk),
                _ => 0.0,
            });
            per_tile.sum::<f64>() * voxels(&division.counts(&schedule.shape)) as f64
        };
        let largest = Search::new(schedule, None).first();
        let least = read(&measure(schedule, &largest, QUICK), &largest);
        (1.0 - least / read(&self.demands, &self.division)).max(0.0)
    }
}

struct Search<'a> {
    schedule: &'a Schedule,
    quantum: Shape,
    fixed_block: Option<Shape>,
}

impl<'a> Search<'a> {
    fn new(schedule: &'a Schedule, fixed_block: Option<Shape>) -> Self {
        Self { schedule, quantum: schedule.sink_quantum(), fixed_block }
    }

    /// The division with tiles of at most `lengths`, where the sixth is the depth.
    fn division(&self, lengths: [usize; 6]) -> Division {
        let even = |whole: usize, most: usize| whole.div_ceil(whole.div_ceil(most));
        let block = self.fixed_block.unwrap_or_else(|| {
            from_fn(|axis| {
                let whole = self.schedule.shape[axis];
                let quantum = self.quantum[axis];
                let chunks = if lengths[axis] >= whole {
                    whole.div_ceil(quantum)
                } else {
                    (lengths[axis] / quantum).max(1)
                };
                whole.min(even(whole.div_ceil(quantum), chunks) * quantum)
            })
        });
        Division {
            block,
            tile: from_fn(|axis| even(block[axis], lengths[axis])),
            depth: even(self.schedule.deepest_reduction(), lengths[5]),
        }
    }

    fn first(&self) -> Division {
        let planes = self.schedule.shape[..3]
            .iter()
            .fold(self.schedule.deepest_reduction(), |planes, &length| {
                planes.saturating_mul(length)
            });
        let is_scattered = || {
            let probe = self.division([3, 3, 3, 1, 1, 3]);
            measure(self.schedule, &probe, QUICK).iter().any(|demand| demand.boxes > 1)
        };
        self.division(if planes > 1024 && is_scattered() { MAX_SCATTERED_LENGTHS } else { LONGEST })
    }

    /// Halves the length that adds the least work; on a tie the outermost, to keep rows whole.
    fn next(&self, from: &Division, on_gpu: bool) -> Option<Division> {
        let lengths: [usize; 6] =
            from_fn(|axis| from.tile.get(axis).copied().unwrap_or(from.depth));
        let halved = |axis: usize| {
            let half = lengths[axis].div_ceil(2);
            let quantum = self
                .quantum
                .get(axis)
                .filter(|&&quantum| quantum < lengths[axis] && self.fixed_block.is_none());
            let half = quantum.map_or(half, |&quantum| half.next_multiple_of(quantum));
            self.division(from_fn(|other| if other == axis { half } else { lengths[other] }))
        };
        let work = |division: &Division| {
            TileCost::new(self.schedule, division, &measure(self.schedule, division, QUICK), on_gpu)
                .serial()
        };
        let options = (0..6).filter(|&axis| lengths[axis] > 1).map(halved);
        options
            .map(|division| (work(&division), division))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, division)| division)
    }
}

/// Whether a pass that is not empty fits as a single tile.
pub fn fits_one_tile(schedule: &Schedule, budget: &Budget) -> bool {
    let tiling = Tiling::new(schedule, largest_division(schedule), budget, QUICK);
    tiling.lanes > 0 && tiling.pieces(schedule) == 1
}

/// The best tiling of a pass that is not empty. If none fits, the error holds the smallest one.
pub fn choose(
    schedule: &Schedule,
    budget: &Budget,
    hints: ReplanHints,
) -> Result<Tiling, Box<Tiling>> {
    let beside_driver = budget.host.saturating_sub(DRIVER_HOST_BYTES).max(budget.host / 4);
    let modest = budget.gpu.and_then(|_| {
        best_within(schedule, &Budget { host: beside_driver, ..*budget }, hints).ok()
    });
    match modest {
        Some(tiling) => Ok(tiling),
        None => best_within(schedule, budget, hints),
    }
}

fn best_within(
    schedule: &Schedule,
    budget: &Budget,
    hints: ReplanHints,
) -> Result<Tiling, Box<Tiling>> {
    let search = Search::new(schedule, hints.block);
    // `successors` would search for the next one before it is asked for.
    let mut latest = None;
    let mut path = std::iter::from_fn(|| {
        latest = match latest {
            None => Some(search.first()),
            Some(division) => search.next(&division, budget.gpu.is_some()),
        };
        latest
    })
    .fuse();
    let short = if budget.gpu.is_some() { SHORT_ON_GPU } else { SHORT_ON_CPU };
    let mut tried = Vec::new();
    let mut best = f64::INFINITY;
    for division in path.by_ref() {
        let tiling = Tiling::new(schedule, division, budget, QUICK);
        let time = tiling.time();
        // More tiles and lanes would have nothing to overlap if no voxel crosses the bus.
        let is_best = time < short || time.is_finite() && tiling.cost.stays_on_device();
        if is_best && tiling.pieces(schedule) == 1 {
            return Ok(tiling);
        }
        tried.push((division, time));
        let is_good_enough = best < SHORT_ON_GPU && time > best - SEARCH_STEP;
        best = best.min(time);
        if time > 1.25 * best || is_good_enough {
            break;
        }
    }
    let chosen =
        tried.iter().rposition(|(_, time)| *time <= best * SLOWDOWN_TOLERANCE).unwrap_or(0);
    // The careful trace may find larger needs than the quick one did. A smaller tiling is used
    // then.
    let candidates = tried[chosen..].iter().map(|(division, _)| *division).chain(path);
    let carefully = |division: Division| {
        let boxes = measure(schedule, &division, QUICK)
            .iter()
            .fold(1, |most, demand| demand.boxes.max(most));
        let diagonal = Sampling::Diagonal((CAREFUL_BOXES / boxes).clamp(3, CAREFUL_TILES));
        Tiling::new(
            schedule,
            division,
            budget,
            if hints.irregular || schedule.steps.iter().any(|step| step.properties.is_irregular) {
                Sampling::Everything
            } else {
                diagonal
            },
        )
    };
    let mut smallest = None;
    for tiling in candidates.map(carefully) {
        if tiling.lanes > 0 {
            return Ok(tiling);
        }
        smallest = Some(Box::new(tiling));
    }
    Err(smallest.expect("the search tries at least one tiling"))
}

/// The division that a search starts from.
pub fn largest_division(schedule: &Schedule) -> Division {
    Search::new(schedule, None).first()
}

/// Roughly the nanoseconds that all tiles of `division` take on one core.
pub fn serial_work(schedule: &Schedule, division: &Division) -> f64 {
    TileCost::new(schedule, division, &measure(schedule, division, QUICK), false).serial()
}
