//! What a back end must provide. Everything above these traits is shared between back ends.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use voxelmill_core::{Error, Result};

/// A buffer or program that only the back end that made it can open. Dropping it frees it.
pub type Handle = Box<dyn Any + Send + Sync>;

/// The device limits that kernels must respect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most threads in a group that portable kernels may use: a power of two, at most 256.
    pub group_size: usize,
    /// Memory shared within a group.
    pub local_bytes: usize,
    pub compute_units: usize,
}

/// How long to wait for a device.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For one driver call to return.
    pub answer: Duration,
    /// For other programs to free its memory.
    pub memory: Duration,
}

impl Timeouts {
    pub(crate) const DEFAULT: Self =
        Self { answer: Duration::from_mins(2), memory: Duration::from_secs(30) };

    pub(crate) fn from_environment() -> Result<Self> {
        let seconds = |name: &str, default| {
            let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else {
                return Ok(default);
            };
            (text
                .to_str()
                .and_then(|text| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()))
            .ok_or_else(|| {
                Error::input(format!(
                    "{name} must be a number of seconds, but is {}.",
                    text.display()
                ))
            })
        };
        let answer = seconds("VOXELMILL_DEVICE_TIMEOUT", Self::DEFAULT.answer)?;
        Ok(Self {
            answer: if answer.is_zero() { Duration::MAX } else { answer },
            memory: seconds("VOXELMILL_MEMORY_WAIT", Self::DEFAULT.memory)?,
        })
    }

    pub(crate) fn no_answer(self) -> String {
        format!("did not answer for {} s (VOXELMILL_DEVICE_TIMEOUT)", self.answer.as_secs_f64())
    }
}

/// A device that was discovered. It may not be open yet.
pub trait Adapter: Send + Sync {
    fn limits(&self) -> Limits;

    /// The bytes that are free now, where the vendor has a way to ask.
    fn free_memory(&self) -> Option<usize>;

    fn open(&self) -> Result<Arc<dyn Driver>>;

    fn timeouts(&self) -> Result<Timeouts> {
        Timeouts::from_environment()
    }
}

/// An open device. Any call may fail with `OutOfMemory`, since drivers defer allocation.
pub trait Driver: Send + Sync {
    /// Changes whenever a compiled program could stop being valid.
    fn fingerprint(&self) -> &str;

    /// Allocates and commits a buffer. Its content is unspecified.
    fn allocate(&self, bytes: usize) -> Result<Handle>;

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Pinned>>;

    fn compile(&self, source: &str) -> Result<Handle>;

    /// Whether several threads gain by compiling at once.
    fn compiles_concurrently(&self) -> bool {
        false
    }

    /// A compiled program, in the form that `load` takes.
    fn binary(&self, program: &Handle) -> Result<Vec<u8>>;

    fn load(&self, binary: &[u8]) -> Result<Handle>;

    fn queue(&self) -> Result<Box<dyn Queue>>;

    /// Wraps another library's memory as a buffer that does not own it, if this driver can address
    /// it.
    fn foreign(&self, _address: u64, _bytes: usize) -> Option<Handle> {
        None
    }

    /// Where other libraries find a buffer, if it is on the card with CUDA's number `card`.
    fn address(&self, _buffer: &Handle, _card: usize) -> Option<u64> {
        None
    }

    /// Waits for what other libraries have queued on memory that they share with this driver.
    fn await_foreign_work(&self) -> Result<()> {
        Ok(())
    }

    /// The host's clock, which a simulated device replaces with its own.
    fn now(&self) -> Instant {
        Instant::now()
    }
}

/// Host memory that the device transfers at full speed, aligned for every element type.
pub trait Pinned: Send + Sync {
    fn bytes(&mut self) -> &mut [u8];
}

/// A kernel argument as the driver takes it.
pub enum RawArg<'a> {
    Buffer(&'a Handle),
    Word(u32),
    Long(u64),
}

/// A queue of commands that run in order, concurrently with other queues. Calls return without
/// waiting for their command.
pub trait Queue: Send {
    /// Makes sure that what is queued gets started.
    fn flush(&mut self) -> Result<()>;

    /// # Safety
    /// `from` must stay alive and unchanged until the event has ended.
    unsafe fn upload(&mut self, from: &[u8], to: &Handle, offset: usize) -> Result<Box<dyn Event>>;

    /// # Safety
    /// `to` must stay alive and unused until the event has ended.
    unsafe fn download(
        &mut self,
        from: &Handle,
        offset: usize,
        to: &mut [u8],
    ) -> Result<Box<dyn Event>>;

    /// The event need not know its duration unless `is_timed`.
    fn launch(
        &mut self,
        program: &Handle,
        entry: &'static str,
        args: &[RawArg<'_>],
        groups: usize,
        group_size: usize,
        is_timed: bool,
    ) -> Result<Box<dyn Event>>;
}

/// A command that was queued.
pub trait Event: Send {
    /// Whether the command has completed. Gives an error if it failed.
    fn is_done(&self) -> Result<bool>;

    /// How long a completed command ran, by the device's clock, which may run slow.
    fn duration(&self) -> Result<Duration>;
}
