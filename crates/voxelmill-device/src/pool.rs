//! Buffers kept between calls, because allocating and pinning cost more than small calls do.

use std::collections::VecDeque;
use std::sync::Mutex;

use voxelmill_core::Result;
use voxelmill_core::host::lock;

/// The most idle buffers that are kept, besides those of the latest pass.
const MAX_SPARE: usize = 1024;

/// Only the buffers of this many most recent owners keep their labels.
const MAX_OWNERS: usize = 8;

/// The size at which a buffer of `bytes` is allocated. It is rounded up by at most 3%, so that
/// similar calls can reuse each other's buffers.
pub fn allocation_size(bytes: usize) -> usize {
    let step = (1 << bytes.max(1).ilog2().saturating_sub(5)).max(64);
    bytes.max(1).checked_next_multiple_of(step).unwrap_or(usize::MAX)
}

/// A buffer's owner, and the owner's tag for the buffer's content.
#[derive(Clone, Copy)]
pub struct Label {
    pub owner: u128,
    pub tag: Option<u128>,
}

struct Idle<T> {
    size: usize,
    buffer: T,
    /// A labelled buffer is handed out only to its owner.
    label: Option<Label>,
}

/// Idle buffers, oldest first.
pub struct Pool<T>(Mutex<VecDeque<Idle<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    /// One buffer of exactly each size. Before anything is allocated, the buffers that stay idle
    /// are cut down to `room` bytes.
    pub fn take(
        &self,
        sizes: &[usize],
        room: usize,
        allocate: impl Fn(usize) -> Result<T>,
    ) -> Result<Vec<(usize, T)>> {
        let mut idle = lock(&self.0);
        let reused: Vec<_> = sizes.iter().map(|&size| remove_latest(&mut idle, size)).collect();
        let mut idle_bytes: usize = idle.iter().map(|each| each.size).sum();
        let mut evicted = Vec::new();
        while idle_bytes > room || idle.len() > MAX_SPARE {
            evicted.extend(idle.pop_front().inspect(|each| idle_bytes -= each.size));
        }
        drop(idle);
        drop(evicted);
        (reused.into_iter().zip(sizes))
            .map(|(reused, &size)| match reused {
                Some(buffer) => Ok(buffer),
                None => Ok((size, allocate(size)?)),
            })
            .collect()
    }

    /// An idle buffer of exactly this size.
    pub fn reuse(&self, size: usize) -> Option<(usize, T)> {
        remove_latest(&mut lock(&self.0), size)
    }

    pub fn give_back(&self, buffers: impl IntoIterator<Item = (usize, T)>) {
        lock(&self.0).extend(buffers.into_iter().map(|(size, buffer)| Idle {
            size,
            buffer,
            label: None,
        }));
    }

    /// Takes an idle buffer of this size that is labelled for `owner`. Also gives its tag.
    pub fn reclaim(&self, size: usize, owner: u128) -> Option<(T, Option<u128>)> {
        let mut idle = lock(&self.0);
        let is_theirs = |each: &Idle<T>| each.label.is_some_and(|label| label.owner == owner);
        let at = idle.iter().rposition(|each| each.size == size && is_theirs(each))?;
        idle.remove(at).map(|each| (each.buffer, each.label.and_then(|label| label.tag)))
    }

    /// Returns a buffer to the pool for its owner to reclaim. It may be evicted before that.
    pub fn give_back_labelled(&self, size: usize, buffer: T, label: Label) {
        let mut idle = lock(&self.0);
        let mut owners = Vec::new();
        idle.push_back(Idle { size, buffer, label: Some(label) });
        for each in idle.iter_mut().rev() {
            match each.label {
                Some(label) if owners.contains(&label.owner) => {}
                Some(label) if owners.len() < MAX_OWNERS => owners.push(label.owner),
                _ => each.label = None,
            }
        }
    }

    pub fn idle_bytes(&self) -> usize {
        lock(&self.0).iter().map(|each| each.size).sum()
    }

    pub fn clear(&self) {
        let idle = std::mem::take(&mut *lock(&self.0));
        drop(idle);
    }
}

fn remove_latest<T>(idle: &mut VecDeque<Idle<T>>, size: usize) -> Option<(usize, T)> {
    let at = idle.iter().rposition(|each| each.size == size && each.label.is_none())?;
    idle.remove(at).map(|each| (size, each.buffer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_labelled_buffer_is_its_owners_until_newer_owners_displace_it() {
        let pool = Pool::default();
        let leave =
            |owner| pool.give_back_labelled(64, owner, Label { owner, tag: Some(owner + 100) });
        let take = || pool.take(&[64], usize::MAX, |_| Ok(0)).unwrap()[0].1;
        (1..=MAX_OWNERS as u128).for_each(leave);
        assert_eq!((take(), pool.reclaim(128, 2), pool.reclaim(64, 99)), (0, None, None));
        leave(99);
        assert_eq!((pool.reclaim(64, 1), take()), (None, 1));
        assert_eq!(pool.reclaim(64, 2), Some((2, Some(102))));
    }
}
