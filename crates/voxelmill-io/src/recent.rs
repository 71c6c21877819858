//! A small cache of things that are costly to open.

use std::sync::{Arc, Mutex};

type Slot<T> = Mutex<Option<(usize, Arc<T>)>>;

/// It never waits for a lock, since in a forked child the thread that holds one may no longer
/// exist.
pub struct OpenCache<T: ?Sized, const SLOTS: usize = 8>([Slot<T>; SLOTS]);

impl<T: ?Sized, const SLOTS: usize> OpenCache<T, SLOTS> {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }

    pub fn get_or<E>(
        &self,
        index: usize,
        open: impl FnOnce() -> Result<Arc<T>, E>,
    ) -> Result<Arc<T>, E> {
        let slot = &self.0[index % SLOTS];
        if let Some((held, thing)) = slot.try_lock().ok().and_then(|slot| slot.clone())
            && held == index
        {
            return Ok(thing);
        }
        let thing = open()?;
        if let Ok(mut slot) = slot.try_lock() {
            *slot = Some((index, thing.clone()));
        }
        Ok(thing)
    }

    pub fn forget(&self, index: usize) {
        if let Ok(mut slot) = self.0[index % SLOTS].try_lock() {
            slot.take_if(|(held, _)| *held == index);
        }
    }
}
