//! Deciding, without reading a pixel, where work runs and in what tiles.

mod cost;
pub mod demand;
mod device_choice;
pub mod placement;
pub mod schedule;
pub mod slots;
pub mod tiling;

use std::fmt;
use std::sync::Arc;

use voxelmill_core::{Error, ImageInfo, Layout, Notice, Result, Shape, format_bytes, voxels};
use voxelmill_device::{Device, DeviceInfo};

use self::placement::{Candidates, MemoryLimits, Refusal, overhead_notice};
use self::schedule::Schedule;
use self::tiling::ReplanHints;
use crate::contract::{Placement, Value};
use crate::device_memory::resident::{Resident, Residents};
use crate::graph::Image;
use crate::graph::persisted::evict_down_to;
use crate::settings::Settings;
use crate::stages::{Goal, Passes, Stager};
use crate::storage::store::check_scratch_space;

/// What computing an image would take. Sizes are peaks, in bytes.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The id of the device that it would run on.
    pub device: String,
    /// That device's name.
    pub device_name: String,
    /// The result's axes.
    pub axes: String,
    /// The result's shape.
    pub shape: Vec<usize>,
    /// The name of the result's element type.
    pub dtype: String,
    /// How many tiles. Each batch of a projected axis counts as one.
    pub tiles: usize,
    /// The largest tile of the result.
    pub tile_shape: Vec<usize>,
    /// The working set on the device.
    pub device_bytes: usize,
    /// The working set on the host, beside the caller's own arrays.
    pub host_bytes: usize,
    /// Temporary files.
    pub scratch_bytes: usize,
    /// The fraction of the voxels read that are read again as halos, from 0 to 1.
    pub overhead: f64,
    /// What a run would warn of.
    pub notices: Vec<Notice>,
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = |lengths: &[usize]| {
            lengths.iter().map(ToString::to_string).collect::<Vec<_>>().join(" x ")
        };
        writeln!(f, "device         {} ({})", self.device_name, self.device)?;
        writeln!(f, "result         {} {} ({})", shape(&self.shape), self.dtype, self.axes)?;
        writeln!(f, "tiles          {} of {}", self.tiles, shape(&self.tile_shape))?;
        writeln!(f, "device memory  {}", format_bytes(self.device_bytes))?;
        writeln!(f, "host memory    {}", format_bytes(self.host_bytes))?;
        writeln!(f, "scratch files  {}", format_bytes(self.scratch_bytes))?;
        write!(f, "halo overhead  {:.0}%", 100.0 * self.overhead)
    }
}

/// The peaks over all passes.
#[derive(Default)]
pub(crate) struct Peaks {
    pub passes: usize,
    pub host_bytes: usize,
    device_bytes: usize,
    scratch_bytes: usize,
    tiles: usize,
    overhead: f64,
    /// The device of the last pass, not counting later ones that had to run on the CPU.
    device: Option<DeviceInfo>,
    tile: Shape,
    notices: Vec<Notice>,
}

/// Waits briefly for memory on a device that is too full, and returns whether to try again.
type Wait<'a> = &'a dyn Fn(&Device, &Error) -> Result<bool>;

struct Planner<'a> {
    settings: &'a Settings,
    limits: MemoryLimits,
    peaks: Peaks,
    residents: Residents,
    wait: Wait<'a>,
}

impl Passes for Planner<'_> {
    const PLANS_ONLY: bool = true;

    fn fits(&self, goals: &[Goal], stored_bytes: usize) -> bool {
        self.limits.fits(goals, self.settings, stored_bytes)
    }

    fn fits_one_tile(&self, goal: &Goal, beside: usize, stored_bytes: usize) -> bool {
        let limits = self.limits.per_device(stored_bytes, 1);
        limits.fits_one_tile(goal, self.settings, &self.residents, beside)
    }

    fn allocate_resident(&mut self, info: &ImageInfo, host_bytes: usize) -> Option<Arc<Resident>> {
        let (device, budget) = self.limits.resident_device(info, self.settings, host_bytes)?;
        let resident = Resident::planned(info, &device, &budget, self.residents.bytes_on(&device))?;
        Some(self.residents.add(resident))
    }

    fn pass(&mut self, goals: &[Goal], stored_bytes: usize) -> Result<Vec<Option<Value>>> {
        let mut schedule = Schedule::new(goals);
        let peaks = &mut self.peaks;
        let on_host = self.settings.on_host(&schedule, peaks.device.is_some());
        let is_cpu_detour = on_host.is_some() && peaks.device.is_some();
        let choice = match on_host {
            Some(choice) => choice,
            None => self.settings.choice()?,
        };
        let (mut candidates, mut notices) = Candidates::new(choice)?;
        if candidates.team[0].limits().is_none()
            && schedule.placements().any(|each| each == Placement::GpuOnly)
        {
            return Ok(vec![None; goals.len()]);
        }
        (peaks.passes, peaks.tile) = (peaks.passes + 1, schedule.shape);
        while voxels(&schedule.shape) > 0 {
            let device = candidates.team[0].clone();
            let team = candidates.team.len();
            let limits = self.limits.per_device(stored_bytes, team);
            let parked = self.residents.bytes_on(&device);
            let budget = limits.on(&device).without(parked);
            match (limits.fit(&schedule, &device, &budget, ReplanHints::default()), goals) {
                (Err(_), [Goal::Park { resident, .. }]) => {
                    resident.give_up();
                    return Ok(vec![None]);
                }
                (Err(_), _) if self.residents.give_up() => schedule = Schedule::new(goals),
                (Err(_), _) if evict_down_to(Some(&device), 0) => schedule = Schedule::new(goals),
                (Err(Refusal::MemoryBusy(reason)), _) if (self.wait)(&device, &reason)? => {}
                (Err(refusal), _) => notices.push(candidates.give_up(&device, refusal)?),
                (Ok(tiling), _) => {
                    peaks.tile = tiling.division.tile;
                    peaks.tiles = peaks.tiles.saturating_add(tiling.pieces(&schedule));
                    peaks.device_bytes = peaks.device_bytes.max(tiling.device_bytes() + parked);
                    peaks.host_bytes =
                        peaks.host_bytes.max(tiling.host_bytes() * team + stored_bytes);
                    peaks.overhead = peaks.overhead.max(tiling.overhead(&schedule));
                    notices.extend(overhead_notice(&schedule, &tiling, &budget));
                    break;
                }
            }
        }
        if !is_cpu_detour {
            peaks.device = Some(candidates.info());
        }
        notices.retain(|notice| !peaks.notices.contains(notice));
        peaks.notices.extend(notices);
        Ok(vec![None; goals.len()])
    }
}

/// Plans every pass, and checks the disk for their scratch files.
pub(crate) fn estimate_peaks(
    goals: Vec<Goal>,
    settings: &Settings,
    limits: MemoryLimits,
    wait: Wait<'_>,
) -> Result<Peaks> {
    let mut planner = Planner {
        settings,
        limits,
        peaks: Peaks::default(),
        residents: Residents::default(),
        wait,
    };
    planner.peaks.notices =
        goals.iter().flat_map(Goal::inputs).flat_map(Image::notices).cloned().collect();
    let mut stager = Stager::new(&mut planner, limits.host);
    stager.run_goals(goals)?;
    let scratch_bytes = stager.scratch_bytes;
    if scratch_bytes > 0 {
        check_scratch_space(scratch_bytes)?;
    }
    Ok(Peaks { scratch_bytes, ..planner.peaks })
}

/// Plans writing `image` to a sink with this layout.
pub fn plan(image: &Image, layout: Layout, settings: &Settings) -> Result<Plan> {
    let goal = Goal::Deliver { image: image.clone(), layout, sink: None };
    let settings = &settings.beside_arrays(std::slice::from_ref(&goal))?;
    let goals = vec![goal];
    let limits = MemoryLimits::new(settings).beside_results(&goals);
    let Peaks {
        device,
        tiles,
        tile,
        device_bytes,
        host_bytes,
        scratch_bytes,
        overhead,
        notices,
        ..
    } = estimate_peaks(goals, settings, limits, &|_, _| Ok(false))?;
    let info = image.info();
    let device = device.expect("a goal takes at least one pass");
    Ok(Plan {
        device: device.id,
        device_name: device.name,
        axes: info.axes.to_string(),
        shape: info.axes.pick(&info.shape),
        dtype: info.dtype.to_string(),
        tiles,
        tile_shape: info.axes.pick(&tile),
        device_bytes,
        host_bytes,
        scratch_bytes,
        overhead,
        notices,
    })
}
