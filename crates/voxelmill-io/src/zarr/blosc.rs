//! Blosc through c-blosc, on the calling thread. It is built with LZ4 alone.
#![allow(unsafe_code)]

use std::io;

use blosc_src::{
    BLOSC_BITSHUFFLE, blosc_cbuffer_validate, blosc_compress_ctx, blosc_decompress_ctx,
};

/// Lower levels skip so much that they save no time.
pub const LEVEL: i32 = 9;

/// Shuffles the bits of `plain`, whose elements have `element` bytes, and compresses them with LZ4
/// into the start of `into`. Gives the number of bytes made.
pub fn encode(plain: &[u8], element: usize, into: &mut [u8]) -> io::Result<usize> {
    // SAFETY: the lengths are those of the buffers, and the name ends in a zero.
    let made = unsafe {
        blosc_compress_ctx(
            LEVEL,
            BLOSC_BITSHUFFLE as i32,
            element,
            plain.len(),
            plain.as_ptr().cast(),
            into.as_mut_ptr().cast(),
            into.len(),
            c"lz4".as_ptr(),
            0,
            1,
        )
    };
    let made = usize::try_from(made).ok().filter(|&made| made > 0);
    made.ok_or_else(|| io::Error::other("Blosc could not compress a chunk"))
}

/// Expands `stored` into all of `into`.
pub fn decode(stored: &[u8], into: &mut [u8]) -> io::Result<()> {
    let mut claimed = 0;
    // SAFETY: validation shows that the lengths in the header are those of the buffers, and Blosc
    // stays within those.
    let is_whole = unsafe {
        let from = stored.as_ptr().cast();
        blosc_cbuffer_validate(from, stored.len(), &raw mut claimed) == 0
            && claimed == into.len()
            && usize::try_from(blosc_decompress_ctx(from, into.as_mut_ptr().cast(), claimed, 1))
                == Ok(claimed)
    };
    is_whole.then_some(()).ok_or_else(|| io::Error::other("its Blosc stream is damaged"))
}
