//! Fitting a pass to a device, and explaining when it does not fit.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use voxelmill_core::{
    Error, ErrorKind, ImageInfo, Notice, NoticeKind, StridedArray, format_bytes, host, voxels,
};
use voxelmill_device::{Choice, Device, DeviceInfo, Rejected, host_memory_budget};

use super::schedule::Schedule;
use super::tiling::{ReplanHints, Tiling, choose, fits_one_tile};
use crate::device_memory::budget::Budget;
use crate::device_memory::resident::Residents;
use crate::graph::persisted::evict_down_to;
use crate::settings::Settings;
use crate::stages::Goal;

/// The overhead at which the user is told that the budget is too tight.
const WASTEFUL: f64 = 0.75;

/// Why a pass cannot run on a device.
pub enum Refusal {
    /// The run must end, since another device would not help. An example is the user's own memory
    /// limit.
    Final(Error),
    /// Other programs hold the device's memory, and may free it.
    MemoryBusy(Error),
    TryNext(Error),
}

impl Refusal {
    pub fn is_fault(&self) -> bool {
        matches!(self, Self::TryNext(error) if error.kind() == ErrorKind::Device)
    }

    /// Whether giving up the images that stay on the device might help.
    pub fn may_pass_without_residents(&self) -> bool {
        let (Self::Final(error) | Self::MemoryBusy(error) | Self::TryNext(error)) = self;
        error.kind() == ErrorKind::Budget || self.is_fault()
    }
}

/// The user's memory limits. The host's budget is measured once per run.
#[derive(Clone, Copy)]
pub struct MemoryLimits {
    pub memory: Option<usize>,
    pub host: usize,
}

impl MemoryLimits {
    pub fn new(settings: &Settings) -> Self {
        Self { memory: settings.memory, host: settings.host_budget() }
    }

    /// Reduces the host budget by the arrays that `goals` fill. The system still counts a new array
    /// as available memory, since its pages are committed only when they are written.
    pub fn beside_results(self, goals: &[Goal]) -> Self {
        let array_bytes = |goal: &Goal| match goal {
            Goal::Deliver { image, layout, .. } if *layout == StridedArray::SINK_LAYOUT => {
                image.info().bytes()
            }
            _ => 0,
        };
        let available = host::memory().available + host_memory_budget().held();
        match available.checked_sub(goals.iter().map(array_bytes).sum()) {
            // The arrays' pages may be committed already, so assume that some room is left.
            Some(left) => Self { host: self.host.min((left / 2).max(available / 32)), ..self },
            // An array this large must be one that the caller already holds.
            None => self,
        }
    }

    /// The limits for each of `team` devices, once `stored_bytes` are taken by stored images.
    pub fn per_device(self, stored_bytes: usize, team: usize) -> Self {
        Self { host: (self.host - stored_bytes) / team, ..self }
    }

    /// The bytes that runs and persisted images may take together.
    pub fn whole_device(&self, device: &Device) -> usize {
        device.usable_memory().min(self.memory.unwrap_or(usize::MAX))
    }

    /// First moves persisted images to the host, if they take over half of a cap that was lowered.
    pub fn on(&self, device: &Device) -> Budget {
        if let Some(cap) = self.memory {
            evict_down_to(Some(device), cap / 2);
        }
        Budget {
            device: self.whole_device(device).saturating_sub(device.persisted_bytes().load(SeqCst)),
            host: self.host,
            largest_buffer: device.largest_buffer(),
            gpu: device.limits(),
            shares_host: device.uses_host_memory(),
        }
    }

    /// Whether a pass fits the best device, with nothing else on it.
    pub fn fits(&self, goals: &[Goal], settings: &Settings, stored_bytes: usize) -> bool {
        let schedule = Schedule::new(goals);
        let host = self.host - stored_bytes;
        let fits = |device: &Arc<Device>| {
            choose(&schedule, &Self { host, ..*self }.on(device), ReplanHints::default()).is_ok()
        };
        voxels(&schedule.shape) == 0
            || settings.choice().is_ok_and(|choice| choice.devices.first().is_some_and(fits))
    }

    /// Whether a GPU works alone, and has room for `goal` as a single tile while it holds
    /// `residents` and `beside` bytes more.
    pub fn fits_one_tile(
        &self,
        goal: &Goal,
        settings: &Settings,
        residents: &Residents,
        beside: usize,
    ) -> bool {
        let Some(device) = only_device(settings).filter(|device| device.limits().is_some()) else {
            return false;
        };
        let budget = self.on(&device);
        let parked = residents.bytes_on(&device) + beside;
        parked <= budget.device / 2
            && fits_one_tile(&Schedule::new(std::slice::from_ref(goal)), &budget.without(parked))
    }

    /// The device on which to keep an image, and its budget. None if several devices work together,
    /// or if the device shares host memory and the image exceeds `host_bytes`.
    pub fn resident_device(
        &self,
        info: &ImageInfo,
        settings: &Settings,
        host_bytes: usize,
    ) -> Option<(Arc<Device>, Budget)> {
        let device = only_device(settings)?;
        let budget = self.on(&device);
        (!budget.shares_host || info.bytes() <= host_bytes).then_some((device, budget))
    }

    pub fn fit(
        &self,
        schedule: &Schedule,
        device: &Device,
        budget: &Budget,
        hints: ReplanHints,
    ) -> Result<Tiling, Refusal> {
        choose(schedule, budget, hints).map_err(|smallest| {
            let what = schedule.describe();
            let needed = smallest.slots.bytes();
            let needs = format!("{what} needs at least {} on {}", format_bytes(needed), device.info());
            if let Some(cap) = self.memory.filter(|&cap| needed > cap) {
                Refusal::Final(Error::budget(format!("{needs}, and the limit is {}. Raise memory (--memory).", format_bytes(cap))))
            } else if smallest.lane_host_bytes > budget.host {
                Refusal::Final(Error::budget(format!(
                    "{what} needs at least {} of host memory, and the limit is {}. Raise host_memory (--host-memory), or free some memory.",
                    format_bytes(smallest.lane_host_bytes),
                    format_bytes(budget.host)
                )))
            } else if needed > budget.device {
                let usable = format_bytes(budget.device);
                let error = Error::budget(format!("{needs}, and only {usable} can be had. Free some of its memory, or use another device."));
                let could_fit = needed < device.info().memory / 2 && smallest.slots.largest() <= budget.largest_buffer;
                if could_fit { Refusal::MemoryBusy(error) } else { Refusal::TryNext(error) }
            } else {
                let buffer = format_bytes(smallest.slots.largest());
                let most = format_bytes(budget.largest_buffer);
                Refusal::TryNext(Error::budget(format!("{needs}, with {buffer} in one buffer, and it allows {most}. Use the device \"cpu\".")))
            }
        })
    }
}

/// The best device, unless several work together.
fn only_device(settings: &Settings) -> Option<Arc<Device>> {
    settings.choice().ok().filter(|choice| choice.team == 1)?.devices.into_iter().next()
}

/// The devices in use, and the fallbacks that are left to try, best first.
pub struct Candidates {
    /// Never empty.
    pub team: Vec<Arc<Device>>,
    others: std::vec::IntoIter<Arc<Device>>,
}

impl Candidates {
    /// Also gives a notice for each GPU that was passed over.
    pub fn new(choice: Choice) -> voxelmill_core::Result<(Self, Vec<Notice>)> {
        let mut others = choice.devices.into_iter();
        let candidates = Self { team: others.by_ref().take(choice.team).collect(), others };
        if candidates.team.is_empty() {
            return Err(Error::input("No device was given. Use \"auto\"."));
        }
        let passed_over =
            |gpu: &Rejected| fallback(&candidates.info(), &format!("{}: {}", gpu.name, gpu.reason));
        let notices = choice.passed_over.iter().map(passed_over).collect();
        Ok((candidates, notices))
    }

    /// Describes the devices in use as one, with their ids and names joined by commas.
    pub fn info(&self) -> DeviceInfo {
        let mut infos = self.team.iter().map(|device| device.info());
        let first = infos.next().expect("a team is never empty");
        infos.fold(first, |mut all, next| {
            (all.id, all.name) =
                (format!("{},{}", all.id, next.id), format!("{}, {}", all.name, next.name));
            all
        })
    }

    /// Stops using `device`, and gives a notice that says so. Fails if no other device is left.
    pub fn give_up(
        &mut self,
        device: &Arc<Device>,
        refusal: Refusal,
    ) -> voxelmill_core::Result<Notice> {
        let reason = match refusal {
            Refusal::Final(error) => return Err(error),
            Refusal::MemoryBusy(reason) | Refusal::TryNext(reason) => reason,
        };
        if self.team.len() > 1 {
            self.team.retain(|other| !Arc::ptr_eq(other, device));
            let message = format!("Going on without {}. {reason}", device.info());
            return Ok(Notice::new(NoticeKind::Fallback, message));
        }
        let Some(next) = self.others.next() else { return Err(reason) };
        self.team = vec![next];
        Ok(fallback(&self.info(), &reason.to_string()))
    }
}

fn fallback(to: &DeviceInfo, reason: &str) -> Notice {
    Notice::new(NoticeKind::Fallback, format!("Using {to} instead of a faster device. {reason}"))
}

/// A warning when the budget, rather than the work itself, makes tiles mostly halo.
pub fn overhead_notice(schedule: &Schedule, tiling: &Tiling, budget: &Budget) -> Option<Notice> {
    let is_tight =
        4 * tiling.device_bytes() > budget.device || 8 * tiling.host_bytes() > budget.host;
    let overhead = if is_tight { tiling.overhead(schedule) } else { 0.0 };
    (overhead > WASTEFUL).then(|| {
        let message = format!(
            "Memory is so tight for {} that each voxel is read about {:.0} times, in halos or in chunks that are decoded whole. Raise memory (--memory) or host_memory (--host-memory) to go faster.",
            schedule.describe(),
            1.0 / (1.0 - overhead)
        );
        Notice::new(NoticeKind::Overhead, message)
    })
}
