//! One thread's ordered work on a device: staged transfers and paced launches.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use voxelmill_core::threads::{self, Jobs};
use voxelmill_core::{Cancel, Result};

use crate::driver::{Event, Handle, Limits, Pinned, Queue, RawArg};
use crate::gpu::{Gpu, Parked};
use crate::hang_monitor::{check_not_abandoned, in_driver, is_abandoned, watched};
use crate::kernel::Kernel;
use crate::pace::Pace;
use crate::pool::Label;

/// The number of pinned staging buffers. The host fills or drains one while the device transfers
/// the other.
pub const STAGING_BUFFERS: usize = 2;
/// The most commands in flight. This bounds the delay between Ctrl-C and the end of a run.
const MAX_PENDING: usize = 32;

/// One of a stream's device buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

/// A kernel argument.
#[derive(Clone, Copy, Debug)]
pub enum Arg {
    Buffer(Slot),
    /// A length or an offset within a buffer, as `u32`.
    Size(usize),
    U64(u64),
    F32(f32),
}

pub(crate) struct Resources {
    pub queue: Box<dyn Queue>,
    pub slots: Vec<(usize, Handle)>,
    /// One for each of `slots`.
    pub labels: Vec<Option<Label>>,
    pub staging: Vec<(usize, Box<dyn Pinned>)>,
    /// Buffers that belong to others. Their slot numbers follow the stream's own.
    pub borrowed: Vec<Borrowed>,
}

pub(crate) enum Borrowed {
    Parked(Arc<Parked>),
    Foreign(Handle),
}

fn buffer<'a>(own: &'a [(usize, Handle)], borrowed: &'a [Borrowed], slot: Slot) -> &'a Handle {
    match slot.0.checked_sub(own.len()).map(|place| &borrowed[place]) {
        None => &own[slot.0].1,
        Some(Borrowed::Parked(parked)) => parked.handle(),
        Some(Borrowed::Foreign(handle)) => handle,
    }
}

struct Pending {
    event: Box<dyn Event>,
    purpose: Purpose,
}

enum Purpose {
    Transfer {
        staging_index: usize,
    },
    BriefLaunch,
    /// `queued_at` is set if the host waits for the launch at once, and so can time it too.
    Launch {
        pace: Arc<Pace>,
        work: f64,
        queued_at: Option<Instant>,
    },
}

/// A queue with its buffers, which outlive every command that uses them.
pub struct Stream {
    pub(crate) gpu: Arc<Gpu>,
    /// Taken only when the stream is dropped.
    resources: Option<Resources>,
    pending: VecDeque<Pending>,
    next_staging: usize,
    /// How much of the latest staging buffer tables have filled, if it holds nothing else.
    tables_end: Option<usize>,
    is_flushed: bool,
    /// Stored by the device's clock and corrected on reading, since the correction improves with
    /// each launch.
    longest_launch: Duration,
    /// After a failure the queue may be unusable, so nothing is reused.
    failed: bool,
    /// Whether its commands may access memory that others use after the stream is dropped.
    is_shared: bool,
    cancel: Cancel,
}

impl Stream {
    /// The pinned memory that a stream holds when each transfer is at most `staging_bytes`.
    pub fn host_bytes(staging_bytes: usize) -> usize {
        staging_bytes.saturating_mul(STAGING_BUFFERS)
    }

    pub(crate) fn new(gpu: Arc<Gpu>, resources: Resources, cancel: Cancel) -> Self {
        let pending = VecDeque::new();
        let longest_launch = Duration::ZERO;
        Self {
            gpu,
            resources: Some(resources),
            pending,
            next_staging: 0,
            tables_end: None,
            is_flushed: true,
            longest_launch,
            failed: false,
            is_shared: false,
            cancel,
        }
    }

    pub fn limits(&self) -> Limits {
        self.gpu.limits
    }

    /// The device memory that this stream holds.
    pub fn device_bytes(&self) -> usize {
        self.resources.iter().flat_map(|resources| &resources.slots).map(|(bytes, _)| bytes).sum()
    }

    pub fn longest_launch(&self) -> Duration {
        self.gpu.clock.correct(self.longest_launch)
    }

    fn resources(&mut self) -> &mut Resources {
        self.resources.as_mut().expect("a live stream has its resources")
    }

    /// The owner's tag for what `slot` holds once all queued commands have run. Unless a command
    /// fails, the owner's next stream gets the same buffer and tag. None if the slot has no owner.
    pub fn tag(&mut self, slot: Slot) -> Option<&mut Option<u128>> {
        self.resources().labels.get_mut(slot.0)?.as_mut().map(|label| &mut label.tag)
    }

    /// Marks the stream as accessing memory that others use later. Dropping it then waits for its
    /// commands, so that none overwrites a later result, unless the work is cancelled or abandoned.
    pub fn mark_shared(&mut self) {
        self.is_shared = true;
    }

    /// Gives a slot that refers to `parked`, or None if that is on another device.
    pub fn borrow(&mut self, parked: &Arc<Parked>) -> Option<Slot> {
        if !Arc::ptr_eq(&parked.gpu, &self.gpu) {
            return None;
        }
        self.mark_shared();
        let Resources { slots, borrowed, .. } = self.resources();
        let is_it =
            |other: &_| matches!(other, Borrowed::Parked(other) if Arc::ptr_eq(other, parked));
        let place = borrowed.iter().position(is_it).unwrap_or_else(|| {
            borrowed.push(Borrowed::Parked(Arc::clone(parked)));
            borrowed.len() - 1
        });
        Some(Slot(slots.len() + place))
    }

    /// A slot for another library's memory on this device, which the caller keeps alive.
    pub fn borrow_foreign(&mut self, address: u64, bytes: usize) -> Option<Slot> {
        let handle = self.gpu.driver.foreign(address, bytes)?;
        let Resources { slots, borrowed, .. } = self.resources();
        borrowed.push(Borrowed::Foreign(handle));
        Some(Slot(slots.len() + borrowed.len() - 1))
    }

    /// Where other libraries find `slot`, if it is on the card with CUDA's number `card`.
    pub fn address(&self, slot: Slot, card: usize) -> Option<u64> {
        let Resources { slots, borrowed, .. } = self.resources.as_ref()?;
        self.gpu.driver.address(buffer(slots, borrowed, slot), card)
    }

    /// Lets `fill` write pinned memory, and queues its transfer to `range` of `to`.
    pub fn upload(
        &mut self,
        to: Slot,
        range: Range<usize>,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        self.free_staging()?;
        self.upload_from(0, to, range, fill)
    }

    /// As `upload`, through the latest staging buffer from `offset` on.
    fn upload_from(
        &mut self,
        offset: usize,
        to: Slot,
        range: Range<usize>,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let staging_index = self.next_staging;
        let Resources { queue, slots, staging, borrowed, .. } = self.resources();
        let staged = &mut staging[staging_index].1.bytes()[offset..][..range.len()];
        fill(staged)?;
        // SAFETY: these bytes are not touched again, or freed, while their transfer is pending.
        let queued =
            watched(|| unsafe { queue.upload(staged, buffer(slots, borrowed, to), range.start) });
        self.track(queued, Purpose::Transfer { staging_index })
    }

    /// Uploads a table of constants to the start of `to`. It goes through pinned memory, since
    /// NVIDIA's driver blocks every thread during a transfer from pageable memory. Tables share a
    /// staging buffer, so that the host need not wait for the kernels between them.
    pub fn upload_table<T: bytemuck::Pod>(&mut self, to: Slot, table: &[T]) -> Result<()> {
        let bytes = bytemuck::cast_slice::<_, u8>(table);
        let most = self.resources().staging[0].0;
        bytes.chunks(most).zip((0..).step_by(most)).try_for_each(|(piece, start)| {
            let offset = match self.tables_end.filter(|end| end + piece.len() <= most) {
                Some(end) => end,
                None => self.free_staging().map(|_| 0)?,
            };
            self.tables_end = Some((offset + piece.len()).next_multiple_of(64));
            self.upload_from(offset, to, start..start + piece.len(), |staged| {
                staged.copy_from_slice(piece);
                Ok(())
            })
        })
    }

    /// Fills `table` from the start of `from`, once all that is queued has run.
    pub fn download_table<T: bytemuck::Pod>(&mut self, from: Slot, table: &mut [T]) -> Result<()> {
        let most = self.resources().staging[0].0;
        let pieces =
            bytemuck::cast_slice_mut::<_, u8>(table).chunks_mut(most).zip((0..).step_by(most));
        self.download(
            from,
            pieces.map(|(piece, start)| (start..start + piece.len(), piece)),
            |piece, bytes| {
                piece.copy_from_slice(bytes);
                Ok(())
            },
        )
    }

    /// Downloads the start of `from`, which holds `N` words, once all that is queued has run.
    pub fn download_words<const N: usize>(&mut self, from: Slot) -> Result<[u32; N]> {
        let mut words = [0; N];
        self.download(from, [(0..size_of_val(&words), ())], |(), bytes| {
            bytemuck::cast_slice_mut(&mut words).copy_from_slice(bytes);
            Ok(())
        })?;
        Ok(words)
    }

    /// Hands each range of `from` to `take`, while the next is transferred. Bytes are handed over
    /// only once every earlier command is known to have succeeded.
    pub fn download<T>(
        &mut self,
        from: Slot,
        pieces: impl IntoIterator<Item = (Range<usize>, T)>,
        mut take: impl FnMut(T, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut arriving = None;
        for piece in pieces.into_iter().map(Some).chain([None]) {
            let mut next = None;
            if let Some((range, label)) = piece {
                let staging_index = self.free_staging()?;
                let Resources { queue, slots, staging, borrowed, .. } = self.resources();
                // SAFETY: a staging buffer is not read, or freed, while its transfer is pending.
                let queued = watched(|| unsafe {
                    queue.download(
                        buffer(slots, borrowed, from),
                        range.start,
                        &mut staging[staging_index].1.bytes()[..range.len()],
                    )
                });
                self.track(queued, Purpose::Transfer { staging_index })?;
                next = Some((staging_index, range.len(), label));
            }
            if let Some((staging_index, bytes, label)) = std::mem::replace(&mut arriving, next) {
                self.await_staging(staging_index)?;
                take(label, &self.resources().staging[staging_index].1.bytes()[..bytes])?;
            }
        }
        Ok(())
    }

    /// The pinned memory of the latest transfer, once that has ended.
    pub fn last_transfer(&mut self) -> Result<&[u8]> {
        let staging_index = self.next_staging;
        self.await_staging(staging_index)?;
        Ok(self.resources().staging[staging_index].1.bytes())
    }

    /// Compiles kernels that will be launched, which is quicker than one by one.
    pub fn compile(&mut self, kernels: &[&Kernel]) -> Result<()> {
        in_driver(|| self.gpu.programs.build(&self.gpu.driver, kernels, &self.cancel))
    }

    /// Runs `groups` groups of `kernel`, in as many launches as keep each one short.
    /// `group_cost` is proportional to the time that a group takes.
    pub fn launch(
        &mut self,
        kernel: &Kernel,
        groups: usize,
        group_cost: usize,
        args: &[Arg],
    ) -> Result<()> {
        let gpu = Arc::clone(&self.gpu);
        let program = in_driver(|| gpu.programs.get(&gpu.driver, kernel, &self.cancel))?;
        let pace = program.pace(kernel.entry);
        let group_cost = group_cost.max(1) as f64;
        let mut first = 0;
        while first < groups {
            let is_short = pace.is_short((groups - first) as f64 * group_cost);
            let turn = if is_short {
                None
            } else {
                Some(
                    self.finish()
                        .and_then(|()| in_driver(|| gpu.long_launch.take_turn(&self.cancel)))?,
                )
            };
            let count = pace.slice(groups - first, group_cost, gpu.limits.compute_units);
            let Resources { queue, slots, borrowed, .. } = self.resources();
            let raw: Vec<_> = ([Arg::Size(first)].iter().chain(args))
                .map(|arg| match *arg {
                    Arg::Buffer(slot) => RawArg::Buffer(buffer(slots, borrowed, slot)),
                    Arg::Size(size) => RawArg::Word(
                        size.try_into().expect("buffers are small enough for 32-bit indices"),
                    ),
                    Arg::U64(long) => RawArg::Long(long),
                    Arg::F32(float) => RawArg::Word(float.to_bits()),
                })
                .collect();
            let queued_at = turn.is_some().then(|| gpu.driver.now());
            let work = count as f64 * group_cost;
            let known_time = pace.time_if_brief(work).filter(|_| is_short);
            let is_timed = known_time.is_none();
            let Kernel { entry, group_size, .. } = *kernel;
            let queued =
                watched(|| queue.launch(&program.handle, entry, &raw, count, group_size, is_timed));
            let purpose = if let Some(time) = known_time {
                self.longest_launch = self.longest_launch.max(time);
                Purpose::BriefLaunch
            } else {
                Purpose::Launch { pace: Arc::clone(&pace), work, queued_at }
            };
            self.track(queued, purpose)?;
            if turn.is_some() {
                self.finish()?;
            }
            first += count;
        }
        Ok(())
    }

    /// Waits for everything queued.
    pub fn finish(&mut self) -> Result<()> {
        self.retire(self.pending.len())
    }

    fn track(&mut self, queued: Result<Box<dyn Event>>, purpose: Purpose) -> Result<()> {
        let event = queued.inspect_err(|_| self.failed = true)?;
        // Driver calls share one lock, so launches are not flushed until the next transfer.
        let starts_now = matches!(purpose, Purpose::Transfer { .. });
        self.pending.push_back(Pending { event, purpose });
        self.is_flushed = false;
        // Check only after tracking the command: it runs regardless, and its buffers must outlive
        // it.
        check_not_abandoned().inspect_err(|_| self.failed = true)?;
        if starts_now {
            self.flush()?;
        }
        self.retire(self.pending.len().saturating_sub(MAX_PENDING))
    }

    fn flush(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_flushed, true) {
            in_driver(|| self.resources().queue.flush()).inspect_err(|_| self.failed = true)?;
        }
        Ok(())
    }

    fn free_staging(&mut self) -> Result<usize> {
        self.tables_end = None;
        self.next_staging = (self.next_staging + 1) % STAGING_BUFFERS;
        self.await_staging(self.next_staging).map(|()| self.next_staging)
    }

    fn await_staging(&mut self, wanted: usize) -> Result<()> {
        let uses_it = |pending: &Pending| matches!(pending.purpose, Purpose::Transfer { staging_index } if staging_index == wanted);
        self.retire(self.pending.iter().rposition(uses_it).map_or(0, |last| last + 1))
    }

    /// Waits for the `count` oldest commands and checks each.
    fn retire(&mut self, count: usize) -> Result<()> {
        self.cancel.check()?;
        for _ in 0..count {
            self.flush()?;
            let Pending { event, purpose } = &self.pending[0];
            let ended = in_driver(|| wait(&**event, |_| self.cancel.is_set() || is_abandoned()))
                .inspect_err(|_| self.failed = true)?;
            if !ended {
                return self.cancel.check();
            }
            if let Purpose::Launch { pace, work, queued_at } = purpose {
                let by_host = queued_at.map(|then| self.gpu.driver.now() - then);
                let by_device =
                    in_driver(|| event.duration()).inspect_err(|_| self.failed = true)?;
                if let Some(took) = self.gpu.clock.measure(by_device, by_host) {
                    pace.record(*work, took.saturating_mul(self.gpu.launch_divisor), by_device);
                }
                self.longest_launch = self.longest_launch.max(by_device);
            }
            self.pending.pop_front();
        }
        Ok(())
    }
}

/// Waits for `event`, and returns false if `give_up` returns true first. `give_up` gets the time
/// waited so far. This polls, because a driver's own wait cannot be interrupted, and NVIDIA's spins
/// on a core that copies need.
fn wait(event: &dyn Event, give_up: impl Fn(Duration) -> bool) -> Result<bool> {
    let began = Instant::now();
    if let Some(ended) = threads::spin(|| event.is_done().map(|is| is.then_some(())).transpose()) {
        return ended.map(|()| true);
    }
    while !event.is_done()? {
        let waited = began.elapsed();
        if give_up(waited) {
            return Ok(false);
        }
        thread::sleep((waited / 16).clamp(Duration::from_micros(10), Duration::from_millis(1)));
    }
    Ok(true)
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = in_driver(|| {
            self.drain();
            Ok(())
        });
    }
}

impl Stream {
    fn drain(&mut self) {
        let _ = self.flush();
        let Some(resources) = self.resources.take() else { return };
        let pending = std::mem::take(&mut self.pending);
        let deadline = Instant::now() + Duration::from_millis(200);
        let may_leave = || !self.is_shared || self.cancel.is_set() || is_abandoned();
        let endings: Vec<_> = pending
            .iter()
            .map(|pending| wait(&*pending.event, |_| Instant::now() > deadline && may_leave()).ok())
            .collect();
        if endings.contains(&Some(false)) {
            // Drivers keep a freed slot until its commands end. CUDA blocks here for that, while
            // the run still keeps other libraries' arrays alive.
            free_after(pending, (resources.staging, resources.queue, resources.borrowed));
        } else if !self.failed && !endings.contains(&None) {
            self.gpu.give_back(resources);
        }
    }
}

/// Drops `in_use` on another thread, once every `pending` command has ended. The device may write
/// to it until then.
fn free_after(pending: VecDeque<Pending>, in_use: impl Send + 'static) {
    let held = ManuallyDrop::new((pending, in_use));
    let jobs = Jobs::default();
    let _ = jobs.start(move || {
        for Pending { event, .. } in &held.0 {
            while matches!(event.is_done(), Ok(false)) {
                thread::sleep(Duration::from_millis(20));
            }
        }
        drop(ManuallyDrop::into_inner(held));
        Ok(())
    });
    jobs.detach();
}
