//! Boxes of arrays in a device's memory, and copying them there.

use std::array::from_fn;

use voxelmill_core::{Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Slot, Stream};

const PER_THREAD: usize = 8;
const ALIGNMENT: usize = 64;
/// A stream holds on to every buffer that it borrows, so smaller tiles are copied instead.
const WORTH_A_SLOT: usize = 1 << 20;

/// Where a box starts, and how far apart its elements are. Both count elements.
#[derive(Clone, Copy)]
pub struct StridedBox {
    pub array: Arg,
    pub start: i64,
    pub strides: [i64; 5],
}

impl StridedBox {
    /// The dense array of `shape` in `slot`.
    pub fn dense(slot: Slot, shape: &Shape) -> Self {
        let strides = from_fn(|axis| shape[axis + 1..].iter().product::<usize>() as i64);
        Self { array: Arg::Buffer(slot), start: 0, strides }
    }

    pub fn at(self, corner: &Shape) -> Self {
        let offset: i64 =
            corner.iter().zip(self.strides).map(|(&at, stride)| at as i64 * stride).sum();
        Self { start: self.start + offset, ..self }
    }

    /// Gives the box of `shape` that starts here as a slot, if kernels can use it without a copy.
    /// `is_all` says that the box is the whole array, and `may_overrun` that it does no harm if they
    /// go on to the next aligned address.
    pub fn as_slot(
        self,
        stream: &mut Stream,
        shape: &Shape,
        element: usize,
        is_all: bool,
        may_overrun: bool,
    ) -> Option<Slot> {
        let dense = Self::dense(Slot(0), shape).strides;
        let bytes = voxels(shape) * element;
        // Kernels may assume what holds for every buffer: an aligned start, and room up to the next
        // aligned end.
        if (0..5).any(|axis| shape[axis] > 1 && self.strides[axis] != dense[axis])
            || !(may_overrun || bytes.is_multiple_of(ALIGNMENT))
        {
            return None;
        }
        match self.array {
            Arg::Buffer(slot) => (self.start == 0).then_some(slot),
            Arg::U64(array) if is_all || bytes >= WORTH_A_SLOT => {
                let address = array.checked_add_signed(self.start * element as i64)?;
                let is_aligned = address.is_multiple_of(ALIGNMENT as u64);
                is_aligned.then(|| stream.borrow_foreign(address, bytes))?
            }
            _ => None,
        }
    }

    fn args(self) -> impl Iterator<Item = Arg> {
        let numbers = [self.start].into_iter().chain(self.strides);
        [self.array].into_iter().chain(numbers.map(|number| Arg::U64(number as u64)))
    }
}

pub fn copy_box(
    stream: &mut Stream,
    mut from: StridedBox,
    mut to: StridedBox,
    mut shape: Shape,
    element: usize,
) -> Result<()> {
    let is_scattered = from.strides[4].abs() > 1;
    // In a transposition a thread takes neighbours in the source, which then go along y.
    let across = (0..4).find(|&axis| is_scattered && shape[axis] > 1 && from.strides[axis] == 1);
    if let Some(axis) = across {
        shape.swap(axis, 3);
        from.strides.swap(axis, 3);
        to.strides.swap(axis, 3);
    }
    let kernel = Kernel::new("copy_box", &[include_str!("copy.cl")], stream.limits().group_size)
        .define("ELEMENT", format_args!("u{}", 8 * element))
        .define("ACROSS_ROWS", u8::from(across.is_some()))
        .define("PER_THREAD", PER_THREAD);
    let run = shape[if across.is_some() { 3 } else { 4 }];
    let count = voxels(&shape) / run.max(1) * run.div_ceil(PER_THREAD);
    let sizes = [count].into_iter().chain(shape.into_iter().skip(1)).map(Arg::Size);
    let args: Vec<_> = sizes.chain(from.args()).chain(to.args()).collect();
    // Scattered reads cost a cache line each at worst.
    let cost = if is_scattered && across.is_none() { 8 } else { 1 };
    stream.launch(&kernel, kernel.groups_for(count), cost, &args)
}
