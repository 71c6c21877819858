//! Running a program on one queue at a time, for drivers that otherwise abort the process.
//!
//! PoCL loads a new copy of a kernel for each wider grid, and to export it. Before 6.0, a finished
//! launch releases the most recently used copy instead of its own, and fails an assertion.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use cl3::{event, program};
use voxelmill_core::Result;
use voxelmill_core::host::lock;

use super::{Object, failed_to};

/// One lock is shared by all programs, in any context, whose kernels have the same names.
#[derive(Default)]
pub struct ProgramLock(Mutex<LatestLaunch>);

#[derive(Default)]
struct LatestLaunch {
    queue: usize,
    /// Weak, since an event keeps its context alive. Streams drop only events that have ended.
    launch: Weak<Object>,
}

impl LatestLaunch {
    fn wait(&self) {
        if let Some(launch) = self.launch.upgrade() {
            // If the launch failed, its own queue reports that.
            let _ = event::wait_for_events(&[launch.raw]);
        }
    }
}

impl ProgramLock {
    /// Finds a program's lock by its kernel names, which are the same whether it was compiled or
    /// loaded from the cache.
    pub fn of(built: &Object) -> Result<Arc<Self>> {
        static ALL: Mutex<BTreeMap<Vec<String>, Arc<ProgramLock>>> = Mutex::new(BTreeMap::new());
        let listed = program::get_program_info(built.raw, program::CL_PROGRAM_KERNEL_NAMES)
            .map_err(failed_to("list a program's kernels"))?;
        let mut names: Vec<_> = String::from(listed).split(';').map(str::to_owned).collect();
        names.sort();
        Ok(Arc::clone(lock(&ALL).entry(names).or_default()))
    }

    /// Calls `enqueue` once no queue but `queue` runs the program.
    pub fn launch(
        &self,
        queue: &Object,
        enqueue: impl FnOnce() -> Result<Arc<Object>>,
    ) -> Result<Arc<Object>> {
        let mut latest = lock(&self.0);
        let queue = queue.raw.addr();
        if latest.queue != queue {
            latest.wait();
        }
        enqueue().inspect(|launch| *latest = LatestLaunch { queue, launch: Arc::downgrade(launch) })
    }

    /// Calls `work` while no queue runs the program.
    pub fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        let latest = lock(&self.0);
        latest.wait();
        work()
    }
}

#[cfg(test)]
mod tests {
    use super::super::discover;
    use super::super::quirks::Quirks;
    use super::*;
    use crate::driver::{Adapter, Driver, Event, Handle, Queue, RawArg};

    const SOURCE: &str = "__kernel void spin(uint steps, __global uint *out) {
        uint value = 1;
        for (uint step = 0; step < steps; step++) value = value * value + step;
        out[0] = value;
    }";

    struct Caller {
        queue: Box<dyn Queue>,
        program: Handle,
        out: Handle,
        context: Arc<dyn Driver>,
    }

    impl Caller {
        fn new(adapter: &dyn Adapter, build: impl FnOnce(&dyn Driver) -> Result<Handle>) -> Self {
            let context = adapter.open().unwrap();
            let queue = context.queue().unwrap();
            let program = build(&*context).unwrap();
            Self { queue, program, out: context.allocate(4).unwrap(), context }
        }

        fn spin(&mut self, steps: u32) -> Box<dyn Event> {
            let args = [RawArg::Word(steps), RawArg::Buffer(&self.out)];
            self.queue.launch(&self.program, "spin", &args, 1, 1, true).unwrap()
        }

        fn export(&self) -> Vec<u8> {
            self.context.binary(&self.program).unwrap()
        }
    }

    #[test]
    fn launches_and_exports_wait_for_a_launch_in_another_context() {
        let Some((_, old_pocl)) = discover(&mut Vec::new()).into_iter().find(|(found, _)| {
            Quirks::of(&found.platform, &found.driver_version).needs_program_lock
        }) else {
            return eprintln!("skipped: there is no PoCL before 6.0");
        };
        let mut compiled = Caller::new(&*old_pocl, |context| context.compile(SOURCE));
        let mut loaded = Caller::new(&*old_pocl, |context| context.load(&compiled.export()));

        let first = compiled.spin(30_000_000);
        let second = loaded.spin(30_000_000);
        assert!(first.is_done().unwrap());
        compiled.export();
        assert!(second.is_done().unwrap());
    }
}
