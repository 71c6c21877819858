//! A buffer of floats that starts on a cache line, so that no vector of them spans two.

use std::ops::{Deref, DerefMut};

/// The floats in a cache line.
const LINE: usize = 16;

#[derive(Default)]
pub struct Aligned {
    values: Vec<f32>,
    /// The values before this one are padding.
    start: usize,
}

impl Aligned {
    pub fn clear(&mut self) {
        self.values.truncate(self.start);
    }

    /// As `Vec::resize`.
    pub fn resize(&mut self, length: usize, value: f32) {
        if self.start + length > self.values.capacity() {
            let mut values: Vec<f32> = Vec::with_capacity(2 * length + LINE);
            let start = values.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
            values.resize(start, 0.0);
            values.extend_from_slice(self);
            *self = Self { values, start };
        }
        self.values.resize(self.start + length, value);
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.values[self.start..]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..]
    }
}
