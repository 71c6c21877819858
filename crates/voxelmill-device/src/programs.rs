//! Compiling each program once per process, without blocking Ctrl-C.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use voxelmill_core::host::{self, lock};
use voxelmill_core::{Cancel, Result, threads};

use crate::cache::{Entry, cache_folder};
use crate::driver::{Driver, Handle};
use crate::kernel::Kernel;
use crate::memory_budget::MemoryBudget;
use crate::pace::Pace;

/// Bounds the cache, so that a sweep over many footprints does not keep growing the process.
const MAX_PROGRAMS: usize = 256;

pub struct Program {
    pub handle: Handle,
    paces: Mutex<HashMap<&'static str, Arc<Pace>>>,
}

impl Program {
    pub fn pace(&self, entry: &'static str) -> Arc<Pace> {
        Arc::clone(lock(&self.paces).entry(entry).or_default())
    }
}

#[derive(Default)]
pub struct Programs {
    built: Mutex<HashMap<u128, Arc<Program>>>,
    /// A lock, since every lane wants the same program at once and only one should build it.
    builder: MemoryBudget,
}

impl Programs {
    pub fn get(
        &self,
        driver: &Arc<dyn Driver>,
        kernel: &Kernel,
        cancel: &Cancel,
    ) -> Result<Arc<Program>> {
        let known = || lock(&self.built).get(&kernel.id()).cloned();
        loop {
            match known() {
                Some(program) => return Ok(program),
                None => self.build(driver, &[kernel], cancel)?,
            }
        }
    }

    /// Builds those of `kernels` that are new, at the same time if the driver can.
    pub fn build(
        &self,
        driver: &Arc<dyn Driver>,
        kernels: &[&Kernel],
        cancel: &Cancel,
    ) -> Result<()> {
        let is_new = |kernel: &&&Kernel| !lock(&self.built).contains_key(&kernel.id());
        if !kernels.iter().any(|kernel| is_new(&kernel)) {
            return Ok(());
        }
        let _turn = self.builder.take_turn(cancel)?;
        let new: Vec<_> = kernels.iter().filter(is_new).map(|&kernel| kernel.clone()).collect();
        let driver = Arc::clone(driver);
        let programs = threads::run_abandonable(cancel, move || {
            let programs = Mutex::new(Vec::new());
            let threads = if driver.compiles_concurrently() { host::cores() } else { 1 };
            threads::share(new.len(), threads, &|nth| {
                let program =
                    Program { handle: build(&*driver, &new[nth])?, paces: Mutex::default() };
                lock(&programs).push((new[nth].id(), Arc::new(program)));
                Ok(())
            })?;
            Ok(std::mem::take(&mut *lock(&programs)))
        })?;
        let mut built = lock(&self.built);
        if built.len() >= MAX_PROGRAMS {
            built.clear();
        }
        built.extend(programs);
        Ok(())
    }
}

fn build(driver: &dyn Driver, kernel: &Kernel) -> Result<Handle> {
    // For the check that every kernel compiles for CUDA, and for bug reports.
    if let Some(folder) = std::env::var_os("VOXELMILL_KERNEL_SOURCES") {
        let name = format!("{}-{:032x}.cl", kernel.entry, kernel.source_hash());
        let _ = std::fs::write(std::path::Path::new(&folder).join(name), kernel.source());
    }
    let entry = cache_folder()
        .map(|folder| Entry::new(&folder, driver.fingerprint(), kernel.source_hash()));
    if let Some(program) = entry.as_ref().and_then(|entry| driver.load(&entry.read()?).ok()) {
        return Ok(program);
    }
    let program = driver.compile(&kernel.source())?;
    if let Some(entry) = entry
        && let Ok(binary) = driver.binary(&program)
    {
        let _ = entry.write(&binary);
    }
    Ok(program)
}
