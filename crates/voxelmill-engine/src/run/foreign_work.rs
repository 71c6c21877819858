//! Waiting for other libraries. Their earlier work on a card may still be writing an input, or
//! using the memory of an output.

use std::sync::{Arc, Mutex};

use voxelmill_core::Result;
use voxelmill_core::host::lock;
use voxelmill_device::Device;

use crate::device_memory::device_array::{DeviceArray, await_foreign_work};

/// The cards that a run has yet to wait for.
#[derive(Default)]
pub struct ForeignWork(Mutex<Vec<Arc<Device>>>);

impl ForeignWork {
    pub fn expect_on<'a>(&self, arrays: impl Iterator<Item = &'a DeviceArray>) {
        let mut cards = lock(&self.0);
        for array in arrays {
            if !cards.iter().any(|card| Arc::ptr_eq(card, &array.device)) {
                cards.push(array.device.clone());
            }
        }
    }

    /// Waits for each card, except one that is the whole `team`. Its attempt waits for that one,
    /// which saves a hand-off between threads.
    pub fn await_unless_alone(&self, team: &[Arc<Device>]) -> Result<()> {
        let is_alone = |card: &_| matches!(team, [only] if Arc::ptr_eq(only, card));
        let cards: Vec<_> = lock(&self.0).extract_if(.., |card| !is_alone(card)).collect();
        cards.iter().try_for_each(await_foreign_work)
    }

    /// Whether the attempt that is about to start must wait for its own device first.
    pub fn is_expected(&self) -> bool {
        !lock(&self.0).is_empty()
    }

    pub fn mark_done(&self) {
        lock(&self.0).clear();
    }
}
