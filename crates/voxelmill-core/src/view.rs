//! Strided windows onto host memory, and copies between them.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::{ptr, slice};

use crate::{Region, Shape, voxels};

const LINE: usize = 64;
const PREFETCHED_BYTES: usize = 32 * LINE;
const SHORT_RUN: usize = 16 * LINE;

/// Where the elements of a view lie. Dereferenced only through `View` and `ViewMut`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strided {
    pub first: *mut u8,
    pub shape: Shape,
    /// In bytes.
    pub strides: [isize; 5],
    pub element: usize,
    /// Whether elements are in the byte order opposite to this machine's.
    pub swapped: bool,
}

// SAFETY: this is only an address. The types that hold one decide who may use it.
unsafe impl Send for Strided {}
// SAFETY: as above.
unsafe impl Sync for Strided {}

impl Strided {
    pub fn dense(first: *mut u8, bytes: usize, shape: Shape, element: usize) -> Self {
        assert!(
            matches!(element, 1 | 2 | 4 | 8) && voxels(&shape).saturating_mul(element) <= bytes
        );
        let mut strides = [element as isize; 5];
        for axis in (0..4).rev() {
            strides[axis] = strides[axis + 1].wrapping_mul(shape[axis + 1] as isize);
        }
        Self { first, shape, strides, element, swapped: false }
    }

    fn address(&self, at: &Shape) -> *mut u8 {
        self.first.wrapping_offset((0..5).map(|axis| at[axis] as isize * self.strides[axis]).sum())
    }

    /// The addresses from the lowest element to the end of the highest.
    pub fn span(&self) -> std::ops::Range<usize> {
        let corner = |upward: bool| {
            let last = |axis: usize| self.shape[axis].saturating_sub(1);
            self.address(&std::array::from_fn(|axis| {
                if (self.strides[axis] > 0) == upward { last(axis) } else { 0 }
            }))
            .addr()
        };
        corner(false)..corner(true) + self.element
    }

    pub fn window(&self, region: &Region) -> Self {
        let inside =
            |axis: usize| region.start[axis].saturating_add(region.shape[axis]) <= self.shape[axis];
        assert!((0..5).all(inside), "{region:?} leaves {:?}", self.shape);
        Self { first: self.address(&region.start), shape: region.shape, ..*self }
    }

    /// The first axis from which all inner ones form one gapless run; 5 if even `x` has gaps.
    pub fn dense_from(&self) -> usize {
        let mut run = self.element as isize;
        for axis in (0..5).rev() {
            if self.shape[axis] > 1 && self.strides[axis] != run {
                return axis + 1;
            }
            run *= self.shape[axis] as isize;
        }
        0
    }

    /// Calls `visit` with every coordinate of the axes before `inner`, in C order.
    fn for_each_outer(&self, inner: usize, mut visit: impl FnMut(&Shape)) {
        if voxels(&self.shape) == 0 {
            return;
        }
        let mut at = [0; 5];
        loop {
            visit(&at);
            let Some(axis) = (0..inner).rfind(|&axis| at[axis] + 1 < self.shape[axis]) else {
                return;
            };
            at[axis] += 1;
            at[axis + 1..].fill(0);
        }
    }
}

/// A borrowed array with any strides, alignment and byte order.
#[derive(Clone, Copy, Debug)]
pub struct View<'a>(Strided, PhantomData<&'a [u8]>);

impl<'a> View<'a> {
    /// A C-order array of `element`-byte elements at the start of `bytes`.
    pub fn dense(bytes: &'a [u8], shape: Shape, element: usize) -> Self {
        Self(Strided::dense(bytes.as_ptr().cast_mut(), bytes.len(), shape, element), PhantomData)
    }

    /// # Safety
    /// Every element must be readable for `'a`.
    pub(crate) unsafe fn new(strided: Strided) -> Self {
        Self(strided, PhantomData)
    }

    /// Says whether the elements are in the byte order opposite to this machine's.
    pub fn swapped(mut self, swapped: bool) -> Self {
        self.0.swapped = swapped;
        self
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this view.
    pub fn permuted(self, order: [usize; 5]) -> Self {
        assert!((0..5).all(|axis| order.contains(&axis)));
        let shape = order.map(|axis| self.0.shape[axis]);
        let strides = order.map(|axis| self.0.strides[axis]);
        Self(Strided { shape, strides, ..self.0 }, PhantomData)
    }

    pub fn window(&self, region: &Region) -> Self {
        Self(self.0.window(region), PhantomData)
    }
}

/// An exclusively borrowed array with any strides.
#[derive(Debug)]
pub struct ViewMut<'a> {
    elements: Strided,
    bypasses_cache: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> ViewMut<'a> {
    /// A C-order array of `element`-byte elements at the start of `bytes`.
    pub fn dense(bytes: &'a mut [u8], shape: Shape, element: usize) -> Self {
        let elements = Strided::dense(bytes.as_mut_ptr(), bytes.len(), shape, element);
        Self { elements, bypasses_cache: false, borrow: PhantomData }
    }

    /// # Safety
    /// Every element must be writable, and used by nothing else, for `'a`.
    pub(crate) unsafe fn new(elements: Strided) -> Self {
        Self { elements, bypasses_cache: false, borrow: PhantomData }
    }

    /// Tells copies that this core will not read the bytes soon. They then use streaming stores,
    /// which saves fetching each cache line first.
    pub fn bypassing_cache(self, bypasses_cache: bool) -> Self {
        Self { bypasses_cache, ..self }
    }

    pub fn shape(&self) -> Shape {
        self.elements.shape
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this view.
    pub fn permuted(self, order: [usize; 5]) -> Self {
        Self { elements: View(self.elements, PhantomData).permuted(order).0, ..self }
    }

    pub fn window(&mut self, region: &Region) -> ViewMut<'_> {
        ViewMut { elements: self.elements.window(region), ..*self }
    }

    /// The view as one slice, if it has no gaps.
    pub fn as_dense(&mut self) -> Option<&mut [u8]> {
        let bytes = voxels(&self.elements.shape) * self.elements.element;
        // SAFETY: without gaps these bytes are exactly the view's elements, which it borrows.
        (self.elements.dense_from() == 0 && !self.elements.swapped)
            .then(|| unsafe { slice::from_raw_parts_mut(self.elements.first, bytes) })
    }

    /// Writes a zero to one byte of the view in each page of `page` bytes, if `wanted` returns true
    /// for the page's number.
    pub(crate) fn touch_pages(&mut self, page: usize, wanted: impl Fn(usize) -> bool) {
        let inner = self.elements.dense_from();
        let run = self.elements.shape[inner..].iter().product::<usize>() * self.elements.element;
        if inner == 5 {
            return;
        }
        self.elements.for_each_outer(inner, |at| {
            let start = self.elements.address(at);
            for number in (start.addr() / page..=(start.addr() + run - 1) / page)
                .filter(|&number| wanted(number))
            {
                // SAFETY: the byte is the run's first in that page, so it lies inside the view.
                unsafe {
                    start.add((number * page).saturating_sub(start.addr())).write_volatile(0);
                };
            }
        });
    }

    /// Copies `from`, which has the same shape and element size, correcting the byte order.
    pub fn copy_from(&mut self, from: View<'_>) {
        let to = self.elements;
        let from = from.0;
        assert!(to.shape == from.shape && to.element == from.element);
        let swap = to.swapped != from.swapped;
        let inner = to.dense_from().max(from.dense_from());
        if inner < 5 && !swap {
            let run = to.shape[inner..].iter().product::<usize>() * to.element;
            if inner > 0 && run <= SHORT_RUN {
                return copy_short_runs(&to, &from, inner - 1, run);
            }
            let copy = if self.bypasses_cache { copy_past_cache } else { ptr::copy_nonoverlapping };
            // SAFETY: both runs lie inside their views, and an exclusive view overlaps no other.
            to.for_each_outer(inner, |at| unsafe { copy(from.address(at), to.address(at), run) });
            return;
        }
        match to.element {
            1 => copy_elements::<1>(&to, &from, swap),
            2 => copy_elements::<2>(&to, &from, swap),
            4 => copy_elements::<4>(&to, &from, swap),
            _ => copy_elements::<8>(&to, &from, swap),
        }
    }
}

/// Copies runs of `run` bytes, which follow each other along `axis`. The processor does not foresee
/// the next ones by itself.
fn copy_short_runs(to: &Strided, from: &Strided, axis: usize, run: usize) {
    let ahead = (PREFETCHED_BYTES / run.max(LINE)) as isize;
    let [from_step, to_step] = [from, to].map(|array| array.strides[axis]);
    to.for_each_outer(axis, |at| {
        let (mut source, mut target) = (from.address(at), to.address(at));
        for _ in 0..to.shape[axis] {
            for line in (0..run + LINE - 1).step_by(LINE) {
                prefetch_line(source.wrapping_offset(ahead * from_step).wrapping_add(line));
                prefetch_line(target.wrapping_offset(ahead * to_step).wrapping_add(line));
            }
            // SAFETY: both runs lie inside their views, and an exclusive view overlaps no other.
            unsafe { ptr::copy_nonoverlapping(source, target, run) };
            (source, target) = (source.wrapping_offset(from_step), target.wrapping_offset(to_step));
        }
    });
}

#[cfg(target_arch = "x86_64")]
fn prefetch_line(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    // SAFETY: a prefetch may point anywhere.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_: *const u8) {}

/// # Safety
/// As for `ptr::copy_nonoverlapping`.
#[cfg(target_arch = "x86_64")]
#[allow(clippy::cast_ptr_alignment, reason = "loads are unaligned, and stores start on a line")]
unsafe fn copy_past_cache(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    let head = to.align_offset(LINE).min(bytes);
    let tail = bytes - (bytes - head) % LINE;
    // SAFETY: every access is within `bytes`, and the fence ends the
    // streaming stores before anything else can touch them.
    unsafe {
        // The fence costs more than a short run saves.
        if bytes < 64 * LINE {
            return ptr::copy_nonoverlapping(from, to, bytes);
        }
        ptr::copy_nonoverlapping(from, to, head);
        for line in (head..tail).step_by(LINE) {
            prefetch_line(from.wrapping_add(line + PREFETCHED_BYTES));
            for at in [line, line + 16, line + 32, line + 48] {
                _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
            }
        }
        _mm_sfence();
        ptr::copy_nonoverlapping(from.add(tail), to.add(tail), bytes - tail);
    }
}

#[cfg(not(target_arch = "x86_64"))]
use ptr::copy_nonoverlapping as copy_past_cache;

/// Copies in narrow bands of `x`, so that a transposed array's cache lines serve many rows.
fn copy_elements<const SIZE: usize>(to: &Strided, from: &Strided, swap: bool) {
    let width = to.shape[4];
    let scattered = to.strides[4].abs().max(from.strides[4].abs()) > 64;
    let band = if scattered { 64 } else { width.max(1) };
    for start in (0..width).step_by(band) {
        to.for_each_outer(4, |row| {
            let source = from.address(row);
            let target = to.address(row);
            for x in start as isize..width.min(start + band) as isize {
                // SAFETY: `x` is inside both rows, and byte arrays need no alignment.
                unsafe {
                    let mut value = source.offset(x * from.strides[4]).cast::<[u8; SIZE]>().read();
                    if swap {
                        value.reverse();
                    }
                    target.offset(x * to.strides[4]).cast::<[u8; SIZE]>().write(value);
                }
            }
        });
    }
}
