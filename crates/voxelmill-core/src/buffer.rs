//! Host memory that suits any element type.

use std::ops::{Deref, DerefMut};

use crate::{Error, ErrorKind, Result, format_bytes};

/// Zeroed bytes aligned for every element type. Pages are committed when first touched.
pub struct HostBuffer {
    words: Vec<u64>,
    bytes: usize,
}

impl HostBuffer {
    pub fn zeroed(bytes: usize) -> Result<Self> {
        let words = bytemuck::allocation::try_zeroed_vec(bytes.div_ceil(8)).map_err(|()| {
            let size = format_bytes(bytes);
            Error::new(ErrorKind::OutOfMemory, format!("The system refused {size} of host memory."))
        })?;
        Ok(Self { words, bytes })
    }
}

impl Deref for HostBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.bytes]
    }
}

impl DerefMut for HostBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.bytes]
    }
}
