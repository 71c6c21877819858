//! Building a dense array through one index table per axis: slicing, flipping and padding.

use voxelmill_core::{Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Slot, Stream};

use super::edge::OUTSIDE;
use super::keys::{KEYS_CL, Key, Order, with_key_width};
use super::with_simd;

const RUN: usize = 8;

pub struct Gather {
    /// For each output index, the input's index or [`OUTSIDE`].
    pub tables: [Vec<i32>; 5],
    pub input: Shape,
    /// The bits of the value that is used for [`OUTSIDE`].
    pub outside: u64,
    /// Applied to every value as it is copied.
    pub order: Order,
}

impl Gather {
    /// The device memory that the tables take.
    pub fn table_bytes(output: &Shape) -> usize {
        output.iter().sum::<usize>() * size_of::<i32>()
    }

    fn output(&self) -> Shape {
        std::array::from_fn(|axis| self.tables[axis].len())
    }

    pub fn run_cpu<K: Key>(&self, from: &[K], to: &mut [K]) {
        let shape = self.output();
        let order = self.order;
        let along_x = &self.tables[4];
        let outside = order.key(K::truncated(self.outside));
        // Stretches of consecutive inputs are copied in bulk. Each is known by its lowest.
        let is_flipped =
            along_x.windows(2).all(|pair| pair[1] != OUTSIDE && pair[1] + 1 == pair[0]);
        let stretches: Vec<_> = along_x
            .chunk_by(|&a, &b| is_flipped || b == if a == OUTSIDE { a } else { a + 1 })
            .map(|stretch| (stretch[0].min(stretch[stretch.len() - 1]), stretch.len()))
            .collect();
        let rows = Region::whole(shape).grid([1, 1, 1, 1, shape[4]]).cells();
        with_simd!(_ => for (row, mut to) in rows.zip(to.chunks_exact_mut(shape[4])) {
            let index = |sum: usize, axis: usize| Some(sum * self.input[axis] + usize::try_from(self.tables[axis][row.start[axis]]).ok()?);
            let row_start = (0..4).try_fold(0, index).map(|row| row * self.input[4]);
            for &(first, length) in &stretches {
                let (stretch, rest) = to.split_at_mut(length);
                to = rest;
                match row_start.zip(usize::try_from(first).ok()) {
                    Some((row, x)) if is_flipped => for (to, &from) in stretch.iter_mut().zip(from[row + x..][..length].iter().rev()) {
                        *to = order.key(from);
                    },
                    Some((row, x)) => for (to, &from) in stretch.iter_mut().zip(&from[row + x..][..length]) {
                        *to = order.key(from);
                    },
                    None => stretch.fill(outside),
                }
            }
        });
    }

    pub fn run_gpu(
        &self,
        stream: &mut Stream,
        element: usize,
        from: Slot,
        to: Slot,
        tables: Slot,
    ) -> Result<()> {
        let kernel = Kernel::new(
            "gather",
            &[KEYS_CL, include_str!("gather.cl")],
            stream.limits().group_size,
        );
        let kernel = with_key_width(kernel, element).define("RUN", RUN);
        let shape = self.output();
        stream.upload_table(tables, &self.tables.concat())?;
        let mut args = vec![Arg::Buffer(from), Arg::Buffer(to), Arg::Buffer(tables)];
        args.extend(shape.iter().chain(&self.input[1..]).copied().map(Arg::Size));
        args.push(Arg::U64(self.outside));
        args.extend(self.order.args());
        stream.launch(
            &kernel,
            kernel.groups_for(voxels(&shape) / shape[4] * shape[4].div_ceil(RUN)),
            1,
            &args,
        )
    }
}
