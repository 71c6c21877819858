//! Letting the caller's thread do a run's work, and still show progress and hear Ctrl-C.
//!
//! Such a thread attends to its caller whenever it has waited for a while, and leaves any long
//! computation to another thread.

use std::cell::Cell;
use std::ptr::NonNull;

use super::{outcome_of, scope};
use crate::{Cancel, Result, catch_panic};

thread_local! {
    static DUTY: Cell<Option<NonNull<dyn FnMut()>>> = const { Cell::new(None) };
}

/// Runs `work`, during whose waits this thread calls `duty`.
pub fn attending<T>(duty: &mut dyn FnMut(), work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: only the lifetime changes, and the pointer is taken back before the borrow ends.
    let duty: NonNull<dyn FnMut()> = unsafe { std::mem::transmute(NonNull::from(duty)) };
    let outer = DUTY.replace(Some(duty));
    let outcome = catch_panic(work);
    DUTY.set(outer);
    outcome
}

/// Calls this thread's duty, if it has one. Hold no lock that another run may want.
pub fn attend() {
    if let Some(mut duty) = DUTY.take() {
        // SAFETY: `attending` holds the borrow, and a nested call finds no duty.
        unsafe { duty.as_mut()() };
        DUTY.set(Some(duty));
    }
}

/// Runs `work`, which may take long or need a deep stack. A thread with a duty leaves it to another.
pub fn aside<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if DUTY.get().is_none() {
        return work();
    }
    let cancel = Cancel::of_this_thread();
    scope(|jobs| outcome_of(&jobs.start(move || cancel.during(work))?))
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_thread_with_a_duty_attends_while_another_works() {
        let stop = Cancel::default();
        let work = || {
            while !stop.is_set() {
                thread::yield_now();
            }
            Ok(thread::current().id())
        };
        let worker = attending(&mut || stop.set(), || aside(work)).unwrap();
        assert_ne!(worker, thread::current().id());
        assert_eq!(aside(work).unwrap(), thread::current().id());
    }
}
