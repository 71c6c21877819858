//! Chords on the CPU. A plane is walked as one line through the padded keys, so that narrow tiles
//! fill the SIMD lanes too.

use voxelmill_core::{Result, Shape, voxels};
use voxelmill_engine::contract::CpuWork;

use super::{ChordFilter, Step, positions};
use crate::common::keys::{Key, Order};
use crate::common::{elements, elements_mut, with_simd};

/// The positions that are finished together, whose two lines fit the first cache.
const STRETCH: usize = 2048;

/// The padded keys, and two lines.
pub fn scratch(filter: &ChordFilter, padded: &Shape) -> Vec<usize> {
    let line = STRETCH.min(padded[3].saturating_mul(padded[4])) + filter.window.size[4];
    [voxels(padded), line, line].map(|keys| keys.saturating_mul(filter.dtype.size())).to_vec()
}

pub fn run<K: Key>(filter: &ChordFilter, work: CpuWork<'_>) -> Result<()> {
    let CpuWork { part, inputs, output, mut scratch, cancel, .. } = work;
    let [keys, line, spare] = &mut scratch[..] else {
        unreachable!("three buffers were asked for")
    };
    let shape = part.region.shape;
    let padded = filter.window.padded(&shape);
    let pitch = padded[4];
    let keys = &mut elements_mut::<K>(keys)[..voxels(&padded)];
    filter.padding(part, inputs[0].cover).run_cpu(elements(inputs[0].data), keys);
    let invert = K::truncated(filter.invert);
    with_simd!(_ => for key in keys.iter_mut() {
        *key = *key ^ invert;
    });
    let offsets: Vec<_> = filter.chords.row_offsets(&padded).map(|rows| rows * pitch).collect();
    let order = Order::ascending(filter.dtype);

    for (plane, output) in
        elements_mut::<K>(output).chunks_exact_mut(shape[3] * shape[4]).enumerate()
    {
        let corner = (plane / shape[2] * padded[2] + plane % shape[2]) * padded[3] * pitch;
        let count = positions(&shape, pitch);
        for first in (0..count).step_by(STRETCH) {
            let end = count.min(first + STRETCH);
            let length = end - first + filter.window.size[4] - 1;
            let mut line = &mut elements_mut::<K>(line)[..length];
            let mut spare = &mut elements_mut::<K>(spare)[..length];
            line.fill(K::zeroed());
            for step in &filter.chords.steps {
                cancel.check()?;
                if step.left + step.right > 0 {
                    widen(line, spare, step);
                    std::mem::swap(&mut line, &mut spare);
                }
                for rows in offsets[step.rows.clone()].chunks(4) {
                    let row = |nth: usize| &keys[corner + first + rows[nth.min(rows.len() - 1)]..];
                    join(line, std::array::from_fn(row));
                }
            }
            for y in first / pitch..end.div_ceil(pitch) {
                let start = first.max(y * pitch);
                let stop = end.min(y * pitch + shape[4]).max(start);
                let from = &line[start - first + filter.chords.anchor..][..stop - start];
                let to = &mut output[y * shape[4]..][shape[4].min(start - y * pitch)..];
                with_simd!(_ => for (&key, to) in from.iter().zip(to) {
                    *to = order.value(key ^ invert);
                });
            }
        }
    }
    Ok(())
}

/// The ends of `to`, which no output depends on, keep what they held.
fn widen<K: Key>(from: &[K], to: &mut [K], &Step { left, right, .. }: &Step) {
    let neighbours = from.iter().zip(&from[left..]).zip(&from[left + right..]);
    with_simd!(_ => for (to, ((&before, &own), &after)) in to[left..].iter_mut().zip(neighbours) {
        *to = before.max(own).max(after);
    });
}

fn join<K: Key>(line: &mut [K], rows: [&[K]; 4]) {
    let [a, b, c, d] = rows.map(|row| &row[..line.len()]);
    with_simd!(_ => for at in 0..line.len() {
        line[at] = line[at].max(a[at]).max(b[at]).max(c[at].max(d[at]));
    });
}
