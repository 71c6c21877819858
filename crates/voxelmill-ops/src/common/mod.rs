//! Helpers that several families of operations use.

pub mod edge;
pub mod element;
pub mod gather;
pub mod halo;
pub mod keys;
pub mod linear;
pub mod movie;
pub mod rename;
pub mod sparse;
pub mod threads;
pub mod volume;

/// The voxels for each thread of a kernel that is bound by memory.
pub const PER_THREAD: usize = 8;

/// Compiles `work` for each SIMD level, and runs the best that this processor has.
///
/// Whatever it calls must be `#[inline(always)]`, or it stays at the baseline level.
macro_rules! with_simd {
    ($simd:pat => $work:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $work)
    };
}
pub(crate) use with_simd;

/// The whole elements at the start of an aligned buffer.
pub fn elements<T: bytemuck::Pod>(bytes: &[u8]) -> &[T] {
    bytemuck::cast_slice(&bytes[..bytes.len() - bytes.len() % size_of::<T>()])
}

pub fn elements_mut<T: bytemuck::Pod>(bytes: &mut [u8]) -> &mut [T] {
    let whole = bytes.len() - bytes.len() % size_of::<T>();
    bytemuck::cast_slice_mut(&mut bytes[..whole])
}
