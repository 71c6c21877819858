//! Sharing a fraction of a millisecond of work. Waking a thread takes about as long, so the thread
//! that has the work begins at once, and waits only for helpers that have taken a piece.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use super::{Job, dispatch, spin_while};
use crate::host::lock;
use crate::{Cancel, Error, Result};

type Work<'a> = dyn Fn(usize) -> Result<()> + Sync + 'a;

struct Shared {
    /// It may be called only for a piece that was taken and is not yet counted as done.
    work: *const Work<'static>,
    pieces: usize,
    taken: AtomicUsize,
    done: AtomicUsize,
    /// How many more helpers may be started.
    vacancies: AtomicUsize,
    error: Mutex<Option<Error>>,
    cancel: Cancel,
    owner: Thread,
}

// SAFETY: the pointer refers to a function that is `Sync`.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

/// Calls `work` with each number below `pieces`, on this thread and on others, at most `threads` in
/// all. They take on this thread's [`Cancel`].
pub fn share(pieces: usize, threads: usize, work: &Work<'_>) -> Result<()> {
    if pieces.min(threads) < 2 {
        return (0..pieces).try_for_each(work);
    }
    let shared = Arc::new(Shared {
        // SAFETY: only the lifetime changes. This call does not return until every piece is done.
        work: unsafe { std::mem::transmute::<&Work<'_>, *const Work<'static>>(work) },
        pieces,
        taken: AtomicUsize::new(0),
        done: AtomicUsize::new(0),
        vacancies: AtomicUsize::new(pieces.min(threads) - 1),
        error: Mutex::default(),
        cancel: Cancel::of_this_thread(),
        owner: thread::current(),
    });
    shared.take_part();
    let is_done = || shared.done.load(SeqCst) == pieces;
    spin_while(|| true, || is_done().then_some(()));
    while !is_done() {
        thread::park();
    }
    lock(&shared.error).take().map_or(Ok(()), Err)
}

impl Shared {
    fn take_part(self: &Arc<Self>) {
        // Each thread starts two more, since waking one is a system call.
        for _ in 0..2 {
            let hire = |vacancies: usize| vacancies.checked_sub(1);
            if self.taken.load(SeqCst) + 1 < self.pieces
                && self.vacancies.fetch_update(SeqCst, SeqCst, hire).is_ok()
            {
                let shared = self.clone();
                // If no thread can start, the others do its part.
                let _ = dispatch(Job { work: Box::new(move || shared.take_part()), running: None });
            }
        }
        while let piece = self.taken.fetch_add(1, SeqCst)
            && piece < self.pieces
        {
            // SAFETY: the piece is taken and not done, so `share` has not returned.
            let work = unsafe { &*self.work };
            let has_failed = lock(&self.error).is_some();
            if !has_failed && let Err(error) = self.cancel.during(|| work(piece)) {
                lock(&self.error).get_or_insert(error);
            }
            if self.done.fetch_add(1, SeqCst) + 1 == self.pieces {
                self.owner.unpark();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_piece_is_done_once_before_the_call_returns() {
        for pieces in (0..200).map(|round| round % 20) {
            let counts: Vec<_> = (0..pieces).map(|_| AtomicUsize::new(0)).collect();
            let count = |piece: usize| {
                thread::yield_now();
                counts[piece].fetch_add(1, SeqCst);
                Ok(())
            };
            share(pieces, 4, &count).unwrap();
            assert!(counts.iter().all(|count| count.load(SeqCst) == 1));
        }
        let fail = |piece| if piece == 5 { panic!("on purpose") } else { Ok(()) };
        assert!(share(9, 4, &fail).is_err());
    }
}
