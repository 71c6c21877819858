//! Sharing a limited amount of memory between threads, which wait rather than overcommit.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use voxelmill_core::host::lock;
use voxelmill_core::{Cancel, Result, threads};

#[derive(Default)]
pub struct MemoryBudget {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    held: usize,
    /// The part of `held` that runs keep between their passes.
    parked: usize,
    /// The tickets of waiting threads. They are served in order, so that small requests cannot
    /// starve a large one.
    waiting: VecDeque<u64>,
    next_ticket: u64,
}

impl State {
    fn can_park(&self, amount: usize, limit: usize) -> bool {
        self.parked.saturating_add(amount) <= limit / 2
            && self.held + amount <= limit
            && self.waiting.is_empty()
    }
}

/// An amount held until this is dropped.
pub struct Reservation<'a> {
    memory_budget: &'a MemoryBudget,
    amount: usize,
}

impl MemoryBudget {
    /// Waits until `amount` can be added without exceeding `limit`. Panics if `amount` alone
    /// exceeds it.
    pub fn reserve(&self, amount: usize, limit: usize, cancel: &Cancel) -> Result<Reservation<'_>> {
        self.reserve_unless(amount, limit, cancel, || false)
    }

    /// As `reserve`, but stops waiting and exceeds the limit once `would_deadlock` returns true.
    pub fn reserve_unless(
        &self,
        amount: usize,
        limit: usize,
        cancel: &Cancel,
        would_deadlock: impl Fn() -> bool,
    ) -> Result<Reservation<'_>> {
        self.wait(amount, limit, cancel, |_| would_deadlock())
    }

    /// As `reserve_unless`, for a run that has parked memory. Runs ahead of it in the queue may be
    /// waiting for that memory, so it skips the queue once only parked memory is held.
    pub fn reserve_beside_parked(
        &self,
        amount: usize,
        limit: usize,
        cancel: &Cancel,
        would_deadlock: impl Fn() -> bool,
    ) -> Result<Reservation<'_>> {
        self.wait(amount, limit, cancel, |state| state.held == state.parked || would_deadlock())
    }

    /// Holds `amount` until `unpark`, if it is available without waiting, and returns whether it
    /// was. At most half of `limit` can be parked.
    pub fn park(&self, amount: usize, limit: usize) -> bool {
        let mut state = lock(&self.state);
        let fits = state.can_park(amount, limit);
        if fits {
            (state.held, state.parked) = (state.held + amount, state.parked + amount);
        }
        fits
    }

    pub fn unpark(&self, amount: usize) {
        let mut state = lock(&self.state);
        (state.held, state.parked) = (state.held - amount, state.parked - amount);
        self.wake(&state);
    }

    /// Waking is a system call, even if nobody waits.
    fn wake(&self, state: &State) {
        if !state.waiting.is_empty() {
            self.changed.notify_all();
        }
    }

    pub fn parked(&self) -> usize {
        lock(&self.state).parked
    }

    fn wait(
        &self,
        amount: usize,
        limit: usize,
        cancel: &Cancel,
        goes_ahead: impl Fn(&State) -> bool,
    ) -> Result<Reservation<'_>> {
        assert!(amount <= limit, "a reservation of {amount} can never fit {limit}");
        let mut state = lock(&self.state);
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.waiting.push_back(ticket);
        while !cancel.is_set()
            && (state.waiting[0] != ticket || state.held > limit - amount)
            && !goes_ahead(&state)
        {
            drop(self.changed.wait_timeout(state, Duration::from_millis(20)));
            threads::attend();
            state = lock(&self.state);
        }
        state.waiting.retain(|&other| other != ticket);
        self.wake(&state);
        cancel.check()?;
        state.held += amount;
        Ok(Reservation { memory_budget: self, amount })
    }

    /// Uses the budget as a fair lock whose wait can be cancelled.
    pub fn take_turn(&self, cancel: &Cancel) -> Result<Reservation<'_>> {
        self.reserve(1, 1, cancel)
    }

    pub fn held(&self) -> usize {
        lock(&self.state).held
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.memory_budget.state);
        state.held -= self.amount;
        self.memory_budget.wake(&state);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::thread;

    use super::*;

    #[test]
    fn threads_never_hold_more_than_the_limit() {
        let memory_budget = &MemoryBudget::default();
        let in_use = &AtomicUsize::new(0);
        thread::scope(|scope| {
            for amount in [10, 30, 50, 70, 100] {
                scope.spawn(move || {
                    for _ in 0..200 {
                        let _held = memory_budget.reserve(amount, 100, &Cancel::default()).unwrap();
                        assert!(in_use.fetch_add(amount, SeqCst) + amount <= 100);
                        thread::yield_now();
                        in_use.fetch_sub(amount, SeqCst);
                    }
                });
            }
        });
        assert_eq!(memory_budget.held(), 0);
    }

    #[test]
    fn a_cancelled_waiter_leaves_the_queue() {
        let memory_budget = MemoryBudget::default();
        let cancel = Cancel::default();
        let _held = memory_budget.reserve(60, 100, &cancel).unwrap();
        thread::scope(|scope| {
            let waiter = scope.spawn(|| memory_budget.reserve(60, 100, &cancel).is_err());
            cancel.set();
            assert!(waiter.join().unwrap());
        });
        assert!(memory_budget.reserve(40, 100, &Cancel::default()).is_ok());
    }
}
