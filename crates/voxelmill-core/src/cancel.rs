//! Stopping work that is under way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, ErrorKind, Result, catch_panic};

/// A flag that long loops check. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

thread_local! {
    static ADOPTED: std::cell::RefCell<Cancel> = std::cell::RefCell::default();
}

impl Cancel {
    /// That of the run which this thread works for, so that a source can give up a long wait.
    pub fn of_this_thread() -> Self {
        ADOPTED.with_borrow(Clone::clone)
    }

    /// For a thread, or a job of `threads`, that ends with its run.
    pub fn adopt(&self) {
        ADOPTED.set(self.clone());
    }

    /// As `adopt`, for a moment on a thread that serves other runs too.
    pub fn during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outer = ADOPTED.replace(self.clone());
        let outcome = catch_panic(work);
        ADOPTED.set(outer);
        outcome
    }

    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_set() { Err(Error::new(ErrorKind::Cancelled, "Interrupted.")) } else { Ok(()) }
    }
}
