//! Stopping work that is under way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, ErrorKind, Result};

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
