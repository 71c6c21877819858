//! The memory that a pass may use, and the sizes in which it is copied.

use voxelmill_device::{Limits, host_memory_budget};

/// Transfers are made in pieces of this size, which fit the host's caches.
pub const STAGING_BYTES: usize = 4 << 20;
const MAX_SPARE_HOST_BYTES: usize = 256 << 20;
/// A smaller copy is over before another thread could help.
pub const MIN_PARALLEL_COPY: usize = 128 << 10;

/// The memory that a pass may use, and the limits of its device.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub device: usize,
    pub host: usize,
    pub largest_buffer: usize,
    pub gpu: Option<Limits>,
    /// Whether the device's buffers count as host memory too.
    pub shares_host: bool,
}

impl Budget {
    /// How many bytes of idle buffers the device's pool may keep while runs hold `held`. The passes
    /// of one call use different buffers, and the next call reuses them all.
    pub fn spare_device_bytes(&self, held: usize) -> usize {
        let most = if self.shares_host {
            self.spare_host_bytes()
        } else {
            (self.device / 4).max(MAX_SPARE_HOST_BYTES * 4)
        };
        self.device.saturating_sub(held).min(most)
    }

    pub fn spare_host_bytes(&self) -> usize {
        (self.host.saturating_sub(host_memory_budget().held()) / 2).min(MAX_SPARE_HOST_BYTES)
    }

    /// The budget that is left for tiles when `parked` bytes of images stay on the device.
    pub fn without(self, parked: usize) -> Self {
        Self { device: self.device.saturating_sub(parked), ..self }
    }
}
