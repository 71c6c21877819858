//! A radix heap (Ahuja, Mehlhorn, Orlin and Tarjan, 1990) with digits of eight bits. It suits a
//! flood, which never goes back to a lower level, and moves through memory in order.

const DIGITS: usize = 256;
const BUCKETS: usize = 8 * DIGITS;

#[derive(Clone, Copy)]
pub struct Entry {
    pub level: u64,
    pub distance: u32,
    pub index: u32,
}

/// An entry lies in the bucket of the highest digit in which it differs from the current level.
pub struct Queue {
    level: u64,
    buckets: Vec<Vec<Entry>>,
    /// A bit for each bucket that is not empty.
    filled: [u64; BUCKETS / 64],
}

impl Queue {
    pub fn new() -> Self {
        Self { level: 0, buckets: vec![Vec::new(); BUCKETS], filled: [0; BUCKETS / 64] }
    }

    /// The entry's level must not be below the last that was taken.
    #[inline]
    pub fn push(&mut self, entry: Entry) {
        let place = ((entry.level ^ self.level) | 1).ilog2() as usize / 8;
        let bucket = place * DIGITS + (entry.level >> (8 * place)) as usize % DIGITS;
        self.buckets[bucket].push(entry);
        self.filled[bucket / 64] |= 1 << (bucket % 64);
    }

    /// Replaces `batch` by all entries of the lowest level. False if there are none.
    pub fn take_lowest(&mut self, batch: &mut Vec<Entry>) -> bool {
        while let Some(word) = self.filled.iter().position(|&bits| bits != 0) {
            let bucket = 64 * word + self.filled[word].trailing_zeros() as usize;
            self.filled[word] &= self.filled[word] - 1;
            batch.clear();
            // Large buffers are freed, or each bucket would come to hold one.
            batch.shrink_to(64);
            std::mem::swap(batch, &mut self.buckets[bucket]);
            self.level = batch.iter().map(|entry| entry.level).min().unwrap_or(self.level);
            if bucket < DIGITS || batch.len() == 1 {
                return true;
            }
            for &entry in &*batch {
                self.push(entry);
            }
        }
        false
    }
}
