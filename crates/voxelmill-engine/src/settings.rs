//! Where a run may work, and with how much memory.

use std::any::Any;
use std::sync::Arc;

use voxelmill_core::{Result, host};
use voxelmill_device::{Choice, Device, choose, host_ledger};

use crate::cluster::Cluster;
use crate::contract::Tiled;
use crate::plan::schedule::Schedule;
use crate::stages::Goal;
use crate::{DeviceArray, Image};

#[derive(Clone)]
pub enum Devices {
    /// `"auto"`, `"all"`, an id, a back end, part of a name, or a list with commas.
    Named(String),
    /// Tried in order.
    Given(Vec<Arc<Device>>),
    /// At work side by side.
    Together(Vec<Arc<Device>>),
}

#[derive(Clone)]
pub struct Settings {
    pub devices: Devices,
    /// Caps the working set of all threads on the device.
    pub memory: Option<usize>,
    /// Caps the host memory that all runs use, beside the caller's own arrays.
    pub host_memory: Option<usize>,
    /// Where outputs are computed, if not here. The devices are then the workers', and what this
    /// process still computes or plans is for its CPU.
    pub cluster: Option<Arc<dyn Cluster>>,
}

impl Settings {
    /// These devices, with the memory that is free.
    pub fn on(devices: Devices) -> Self {
        Self { devices, memory: None, host_memory: None, cluster: None }
    }

    /// The CPU, if a pass belongs there whatever the device. `follows` says that it is not the first.
    pub(crate) fn on_host(&self, schedule: &Schedule, follows: bool) -> Option<Choice> {
        let only_copies = follows && schedule.operations().next().is_none();
        // Where nothing is computed, "auto" need not load any driver.
        let is_idle =
            (only_copies || self.is_auto() && schedule.only_moves()) && !schedule.has_residents();
        (is_idle || schedule.operations().any(Tiled::cpu_only)).then(|| Choice::only(Device::cpu()))
    }

    /// Under `"auto"`, work goes first to the card that its arrays are on.
    pub(crate) fn beside_arrays(&self, goals: &[Goal]) -> Result<Self> {
        let card_of =
            |array: &dyn Any| array.downcast_ref::<DeviceArray>().map(|array| array.device.clone());
        let sources = goals.iter().flat_map(Goal::inputs).flat_map(Image::sources);
        let sinks = goals.iter().filter_map(Goal::sink);
        let mut cards = sources
            .filter_map(|source| card_of(&*source))
            .chain(sinks.filter_map(|sink| card_of(&*sink)));
        let Some(card) = self.is_auto().then(|| cards.next()).flatten() else {
            return Ok(self.clone());
        };
        let mut devices = self.choice()?.devices;
        devices.retain(|other| !Arc::ptr_eq(other, &card));
        devices.insert(0, card);
        Ok(Self { devices: Devices::Given(devices), ..self.clone() })
    }

    fn is_auto(&self) -> bool {
        matches!(&self.devices, Devices::Named(name) if name.trim().eq_ignore_ascii_case("auto"))
    }

    pub(crate) fn choice(&self) -> Result<Choice> {
        match &self.devices {
            _ if self.cluster.is_some() => Ok(Choice::only(Device::cpu())),
            Devices::Named(name) => choose(name),
            Devices::Given(devices) => {
                Ok(Choice { devices: devices.clone(), passed_over: Vec::new(), team: 1 })
            }
            Devices::Together(devices) => Ok(Choice {
                devices: devices.clone(),
                passed_over: Vec::new(),
                team: devices.len(),
            }),
        }
    }

    /// Whether work that a device gives up has somewhere to go. Asking may load the drivers.
    pub(crate) fn has_fallback(&self) -> bool {
        self.choice().is_ok_and(|choice| choice.devices.len() > choice.team)
    }

    /// Without a cap, half of what is available: the rest is for results and the file cache.
    pub(crate) fn host_budget(&self) -> usize {
        let available = host::memory().available + host_ledger().held();
        self.host_memory.map_or(available / 2, |cap| cap.min(available))
    }
}
