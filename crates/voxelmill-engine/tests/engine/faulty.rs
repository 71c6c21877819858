//! A real driver that fails where a test says, and counts the memory that it really hands out.
#![allow(unsafe_code)]
#![allow(dead_code, reason = "two test programs share it, and each uses a part")]

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use voxelmill_core::{Error, ErrorKind, Result};
use voxelmill_device::driver::{Adapter, Driver, Event, Handle, Pinned, Queue, RawArg};
use voxelmill_device::{Device, Limits, Timeouts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Open,
    Build,
    Allocate,
    Pin,
    Upload,
    Launch,
    Download,
    AwaitOthers,
    /// Asking what is free, which can only hang.
    FreeMemory,
    /// A launch that is accepted and does nothing, which only its event tells.
    LaunchLate,
    /// A launch whose event does not end unless `catches_up` is set.
    LaunchForEver,
}

/// A device is reset when one launch takes this long, unless a test says otherwise.
pub const WATCHDOG: Duration = Duration::from_secs(2);

/// The address of another library's array. Launches that are given it get a buffer instead.
pub const FOREIGN: u64 = 0xF0E1_D2C3_0000;

const FOREIGN_BYTES: usize = 16 << 20;

pub struct Faults {
    foreign: OnceLock<Handle>,
    call: Call,
    kind: ErrorKind,
    /// Which calls of that sort fail, counting from zero.
    failing: std::ops::Range<usize>,
    pub calls: AtomicUsize,
    /// What the driver says is free, and what it will really give.
    pub free: Option<usize>,
    pub capacity: usize,
    pub held: AtomicUsize,
    pub peak: AtomicUsize,
    /// What another program holds, of both.
    pub taken: AtomicUsize,
    /// A failing call does not return for as long as this is set.
    pub hangs: AtomicBool,
    /// Once the fault has come, freeing a buffer does not return for as long as this is set.
    pub hangs_in_freeing: AtomicBool,
    pub catches_up: AtomicBool,
    /// Makes the first flush after the fault fail too.
    pub spoils_flush: AtomicBool,
    /// The launches that were given a buffer of one that has not ended.
    pub races: AtomicUsize,
    /// Whether every call fails once one has.
    pub dies: bool,
    /// How long each group takes. All times are simulated, so that launches are sliced alike each time.
    pub group_time: Duration,
    pub watchdog: Duration,
    /// What the device reports of each second.
    pub clock_rate: f64,
    /// How long each of its launches took. The host's clock advances by these alone.
    pub launch_times: Mutex<Vec<Duration>>,
    began: Instant,
    /// The groups that each kernel was given in all, and the launches that met the watchdog.
    pub groups: Mutex<HashMap<&'static str, usize>>,
    pub resets: AtomicUsize,
    pub timeouts: Timeouts,
}

impl Faults {
    pub fn at(call: Call, failing: std::ops::Range<usize>, kind: ErrorKind) -> Self {
        Self {
            foreign: OnceLock::new(),
            call,
            kind,
            failing,
            calls: 0.into(),
            free: None,
            capacity: usize::MAX,
            held: 0.into(),
            peak: 0.into(),
            taken: 0.into(),
            hangs: false.into(),
            hangs_in_freeing: false.into(),
            catches_up: false.into(),
            spoils_flush: false.into(),
            races: 0.into(),
            dies: false,
            group_time: Duration::from_nanos(100),
            watchdog: WATCHDOG,
            clock_rate: 1.0,
            launch_times: Mutex::default(),
            began: Instant::now(),
            groups: Mutex::default(),
            resets: 0.into(),
            timeouts: Timeouts { answer: Duration::from_mins(10), memory: Duration::ZERO },
        }
    }

    pub fn none() -> Self {
        Self::at(Call::Open, 0..0, ErrorKind::Device)
    }

    pub fn inject(self, device: &Device) -> (Arc<Device>, Arc<Self>) {
        let faults = Arc::new(self);
        (device.wrapped(|real| Arc::new(Faulty(real, faults.clone()))), faults)
    }

    pub fn fired(&self) -> bool {
        self.calls.load(SeqCst) > self.failing.start
    }

    fn check(&self, call: Call) -> Result<()> {
        let fails = call == self.call && self.failing.contains(&self.calls.fetch_add(1, SeqCst));
        while fails && self.hangs.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(5));
        }
        if fails || (self.dies && self.fired()) {
            Err(Error::new(self.kind, format!("an injected fault at {call:?}")))
        } else {
            Ok(())
        }
    }
}

// Thousands of injected devices share one context and its programs, which are slow to make.
static DRIVER: OnceLock<Arc<dyn Driver>> = OnceLock::new();
static PROGRAMS: Mutex<Vec<(Vec<u8>, Arc<Handle>)>> = Mutex::new(Vec::new());

fn shared_program(key: &[u8], make: impl FnOnce() -> Result<Handle>) -> Result<Handle> {
    let mut programs = PROGRAMS.lock().unwrap();
    if let Some((_, program)) = programs.iter().find(|(known, _)| known == key) {
        return Ok(Box::new(program.clone()));
    }
    let program = Arc::new(make()?);
    programs.push((key.into(), program.clone()));
    Ok(Box::new(program))
}

fn real_program(program: &Handle) -> &Handle {
    (**program).downcast_ref::<Arc<Handle>>().unwrap()
}

struct Faulty<T>(T, Arc<Faults>);

impl Adapter for Faulty<Arc<dyn Adapter>> {
    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn free_memory(&self) -> Option<usize> {
        let _ = self.1.check(Call::FreeMemory);
        self.1
            .free
            .map(|free| free.saturating_sub(self.1.held.load(SeqCst) + self.1.taken.load(SeqCst)))
            .or_else(|| self.0.free_memory())
    }

    fn open(&self) -> Result<Arc<dyn Driver>> {
        self.1.check(Call::Open)?;
        Ok(Arc::new(Faulty(DRIVER.get_or_init(|| self.0.open().unwrap()).clone(), self.1.clone())))
    }

    fn timeouts(&self) -> Result<Timeouts> {
        Ok(self.1.timeouts)
    }
}

struct Counted {
    real: Handle,
    bytes: usize,
    /// Whether an endless launch was given it.
    is_busy: AtomicBool,
    faults: Arc<Faults>,
}

impl Drop for Counted {
    fn drop(&mut self) {
        while self.faults.fired() && self.faults.hangs_in_freeing.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.faults.held.fetch_sub(self.bytes, SeqCst);
    }
}

fn counted(buffer: &Handle) -> &Counted {
    (**buffer).downcast_ref().unwrap()
}

fn real(buffer: &Handle) -> &Handle {
    &counted(buffer).real
}

impl Driver for Faulty<Arc<dyn Driver>> {
    fn fingerprint(&self) -> &str {
        self.0.fingerprint()
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        self.1.check(Call::Allocate)?;
        if self.1.held.load(SeqCst) + self.1.taken.load(SeqCst) + bytes > self.1.capacity {
            return Err(Error::new(ErrorKind::OutOfMemory, "another program holds the memory"));
        }
        let real = self.0.allocate(bytes)?;
        self.1.peak.fetch_max(self.1.held.fetch_add(bytes, SeqCst) + bytes, SeqCst);
        Ok(Box::new(Counted { real, bytes, is_busy: false.into(), faults: self.1.clone() }))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        self.1.check(Call::Pin).and_then(|()| self.0.allocate_pinned(bytes))
    }

    fn compile(&self, source: &str) -> Result<Handle> {
        self.1
            .check(Call::Build)
            .and_then(|()| shared_program(source.as_bytes(), || self.0.compile(source)))
    }

    /// Programs are shared here, and PoCL crashes when two threads export one at once.
    fn binary(&self, _: &Handle) -> Result<Vec<u8>> {
        Err(Error::device("this driver exports no programs"))
    }

    fn load(&self, binary: &[u8]) -> Result<Handle> {
        self.1.check(Call::Build).and_then(|()| shared_program(binary, || self.0.load(binary)))
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(Faulty(self.0.queue()?, self.1.clone())))
    }

    fn await_foreign_work(&self) -> Result<()> {
        self.1.check(Call::AwaitOthers)
    }

    fn now(&self) -> Instant {
        self.1.began + self.1.launch_times.lock().unwrap().iter().sum()
    }
}

impl Queue for Faulty<Box<dyn Queue>> {
    fn flush(&mut self) -> Result<()> {
        if self.1.fired() && self.1.spoils_flush.swap(false, SeqCst) {
            return Err(Error::new(self.1.kind, "an injected fault at a flush"));
        }
        self.0.flush()
    }

    unsafe fn upload(&mut self, from: &[u8], to: &Handle, offset: usize) -> Result<Box<dyn Event>> {
        self.1.check(Call::Upload)?;
        // SAFETY: the caller's contract is passed on.
        unsafe { self.0.upload(from, real(to), offset) }
    }

    unsafe fn download(
        &mut self,
        from: &Handle,
        offset: usize,
        to: &mut [u8],
    ) -> Result<Box<dyn Event>> {
        self.1.check(Call::Download)?;
        // SAFETY: the caller's contract is passed on.
        unsafe { self.0.download(real(from), offset, to) }
    }

    fn launch(
        &mut self,
        program: &Handle,
        entry: &'static str,
        args: &[RawArg<'_>],
        groups: usize,
        group_size: usize,
        is_timed: bool,
    ) -> Result<Box<dyn Event>> {
        self.1.check(Call::Launch)?;
        if self.1.check(Call::LaunchLate).is_err() {
            return Ok(Box::new(Failed(self.1.kind)));
        }
        let mut buffers = args.iter().filter_map(|arg| match arg {
            RawArg::Buffer(buffer) => Some(counted(buffer)),
            _ => None,
        });
        if self.1.check(Call::LaunchForEver).is_err() {
            buffers.for_each(|buffer| buffer.is_busy.store(true, SeqCst));
            return Ok(Box::new(Endless(self.1.clone())));
        }
        if !self.1.catches_up.load(SeqCst) && buffers.any(|buffer| buffer.is_busy.load(SeqCst)) {
            self.1.races.fetch_add(1, SeqCst);
        }
        *self.1.groups.lock().unwrap().entry(entry).or_default() += groups;
        let took = self.1.group_time * groups as u32;
        self.1.launch_times.lock().unwrap().push(took);
        if took > self.1.watchdog {
            self.1.resets.fetch_add(1, SeqCst);
            return Ok(Box::new(Reset));
        }
        let args: Vec<_> = args
            .iter()
            .map(|arg| match *arg {
                RawArg::Buffer(buffer) => RawArg::Buffer(real(buffer)),
                RawArg::Word(word) => RawArg::Word(word),
                RawArg::Long(FOREIGN) => RawArg::Buffer(
                    (self.1.foreign)
                        .get_or_init(|| DRIVER.get().unwrap().allocate(FOREIGN_BYTES).unwrap()),
                ),
                RawArg::Long(long) => RawArg::Long(long),
            })
            .collect();
        let event =
            self.0.launch(real_program(program), entry, &args, groups, group_size, is_timed)?;
        Ok(Box::new(Clocked(event, took.mul_f64(self.1.clock_rate))))
    }
}

struct Clocked(Box<dyn Event>, Duration);

impl Event for Clocked {
    fn is_done(&self) -> Result<bool> {
        self.0.is_done()
    }

    fn duration(&self) -> Result<Duration> {
        Ok(self.1)
    }
}

struct Endless(Arc<Faults>);

impl Event for Endless {
    fn is_done(&self) -> Result<bool> {
        Ok(self.0.catches_up.load(SeqCst))
    }

    fn duration(&self) -> Result<Duration> {
        Ok(Duration::MAX)
    }
}

struct Reset;

impl Event for Reset {
    fn is_done(&self) -> Result<bool> {
        Err(Error::possible_reset("an injected reset"))
    }

    fn duration(&self) -> Result<Duration> {
        self.is_done().map(|_| Duration::ZERO)
    }
}

struct Failed(ErrorKind);

impl Event for Failed {
    fn is_done(&self) -> Result<bool> {
        Err(Error::new(self.0, "an injected fault at read-back"))
    }

    fn duration(&self) -> Result<Duration> {
        self.is_done().map(|_| Duration::ZERO)
    }
}
