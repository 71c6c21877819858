//! Strided windows onto host memory, and copies between them.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::{ptr, slice};

use crate::{Region, Shape, voxels};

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

// SAFETY: this is an address and no more; the types that hold one decide who may use it.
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

    pub fn window(&self, region: &Region) -> Self {
        let inside =
            |axis: usize| region.start[axis].saturating_add(region.shape[axis]) <= self.shape[axis];
        assert!((0..5).all(inside), "{region:?} leaves {:?}", self.shape);
        Self { first: self.address(&region.start), shape: region.shape, ..*self }
    }

    /// The first axis from which all inner ones form one gapless run; 5 if even `x` has gaps.
    fn dense_from(&self) -> usize {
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
        let (shape, strides) =
            (order.map(|axis| self.0.shape[axis]), order.map(|axis| self.0.strides[axis]));
        Self(Strided { shape, strides, ..self.0 }, PhantomData)
    }

    pub fn window(&self, region: &Region) -> Self {
        Self(self.0.window(region), PhantomData)
    }
}

/// An exclusively borrowed array with any strides.
#[derive(Debug)]
pub struct ViewMut<'a>(Strided, PhantomData<&'a mut [u8]>);

impl<'a> ViewMut<'a> {
    /// A C-order array of `element`-byte elements at the start of `bytes`.
    pub fn dense(bytes: &'a mut [u8], shape: Shape, element: usize) -> Self {
        Self(Strided::dense(bytes.as_mut_ptr(), bytes.len(), shape, element), PhantomData)
    }

    /// # Safety
    /// Every element must be writable, and used by nothing else, for `'a`.
    pub(crate) unsafe fn new(strided: Strided) -> Self {
        Self(strided, PhantomData)
    }

    pub fn shape(&self) -> Shape {
        self.0.shape
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this view.
    pub fn permuted(self, order: [usize; 5]) -> Self {
        Self(View(self.0, PhantomData).permuted(order).0, PhantomData)
    }

    pub fn window(&mut self, region: &Region) -> ViewMut<'_> {
        ViewMut(self.0.window(region), PhantomData)
    }

    /// Splits the view before index `at` of `axis`, so that two threads can fill it.
    pub fn split_at(self, axis: usize, at: usize) -> (Self, Self) {
        let whole = Region::whole(self.0.shape);
        let part = |range| Self(self.0.window(&whole.with_range(axis, range)), PhantomData);
        (part(0..at), part(at..whole.shape[axis]))
    }

    /// The view as one slice, if it has no gaps.
    pub fn as_dense(&mut self) -> Option<&mut [u8]> {
        let bytes = voxels(&self.0.shape) * self.0.element;
        // SAFETY: without gaps these bytes are exactly the view's elements, which it borrows.
        (self.0.dense_from() == 0 && !self.0.swapped)
            .then(|| unsafe { slice::from_raw_parts_mut(self.0.first, bytes) })
    }

    /// Copies `from`, which has the same shape and element size, correcting the byte order.
    pub fn copy_from(&mut self, from: View<'_>) {
        let (to, from) = (self.0, from.0);
        assert!(to.shape == from.shape && to.element == from.element);
        let swap = to.swapped != from.swapped;
        let inner = to.dense_from().max(from.dense_from());
        if inner < 5 && !swap {
            let run = to.shape[inner..].iter().product::<usize>() * to.element;
            // SAFETY: both runs lie inside their views, and an exclusive view overlaps no other.
            to.for_each_outer(inner, |at| unsafe {
                ptr::copy_nonoverlapping(from.address(at), to.address(at), run)
            });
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

/// Copies in narrow bands of `x`, so that a transposed array's cache lines serve many rows.
fn copy_elements<const SIZE: usize>(to: &Strided, from: &Strided, swap: bool) {
    let width = to.shape[4];
    let scattered = to.strides[4].abs().max(from.strides[4].abs()) > 64;
    let band = if scattered { 64 } else { width.max(1) };
    for start in (0..width).step_by(band) {
        to.for_each_outer(4, |row| {
            let (source, target) = (from.address(row), to.address(row));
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
