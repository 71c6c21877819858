//! The length of an object's outline and the area of its surface, as scikit-image defines them.

use std::f64::consts::{FRAC_PI_4, SQRT_2};

use crate::measure::mask::{Mask, Span};

/// For each way to fill a cube's corners, the triangles of the marching cubes of Lewiner et al.
/// (2003). `scripts/measure_cubes.py` measures them in scikit-image, and describes the lines.
const CUBES: &str = include_str!("cubes.txt");

/// The length of the path through the centres of the pixels that share a side with the outside
/// (Benkrid et al. 2000). Each adds a length that depends on where its neighbours on the path lie.
pub fn perimeter(mask: &Mask) -> f64 {
    let mut pixels = Vec::new();
    for &span in mask.spans() {
        let ends = [[span.start, span.start + 1], [span.end - 1, span.end]];
        let open = [-1, 1].map(|step| mask.row(span.z, span.y + step).gaps(span.start, span.end));
        let stretches = open.into_iter().flatten().chain(ends);
        let xs = stretches.flat_map(|[start, end]| start..end);
        pixels.extend(xs.map(|x| Span { start: x, end: x + 1, ..span }));
    }
    pixels.sort_unstable();
    pixels.dedup();
    let border = Mask::new(pixels);
    let mut straight = 0.0;
    let mut diagonal = 0.0;
    for span in border.spans() {
        let [above, own, below] = [-1, 0, 1].map(|step| border.row(span.z, span.y + step));
        for x in span.start..span.end {
            let sides = [(above, x), (below, x), (own, x - 1), (own, x + 1)];
            let corners = [(above, x - 1), (above, x + 1), (below, x - 1), (below, x + 1)];
            let counts = [sides, corners]
                .map(|places| places.into_iter().filter(|&(row, x)| row.contains(x)).count());
            match counts {
                [2 | 3, 0..=2] => straight += 1.0,
                [0, 2] | [1, 3] => diagonal += 1.0,
                [1, 1 | 2] => {
                    straight += 0.5;
                    diagonal += 0.5;
                }
                _ => {}
            }
        }
    }
    straight + SQRT_2 * diagonal
}

/// By Crofton's formula, from how often lines in four directions enter the object.
pub fn crofton_perimeter(mask: &Mask) -> f64 {
    let entries = |shift: i64| {
        let gaps = mask.spans().iter().flat_map(|span| {
            mask.row(span.z, span.y - 1).gaps(span.start + shift, span.end + shift)
        });
        gaps.map(|[start, end]| end - start).sum::<i64>() as f64
    };
    FRAC_PI_4 * (mask.spans().len() as f64 + entries(0) + (entries(-1) + entries(1)) / SQRT_2)
}

/// The area of the surface that marching cubes puts halfway between the object and the outside.
pub fn surface_area(mask: &Mask, [z, y, x]: [f64; 3]) -> f64 {
    let faces = [y * x, z * x, z * y];
    let triangle = |text: &str| {
        let seen = text.split(',').flat_map(str::parse::<f64>).zip(faces);
        seen.map(|(eighths, face)| (eighths * face / 8.0).powi(2)).sum::<f64>().sqrt()
    };
    let present = CUBES.lines().zip(count_cubes(mask)).filter(|&(_, count)| count > 0);
    present.map(|(line, count)| count as f64 * line.split(' ').map(triangle).sum::<f64>()).sum()
}

/// How many cubes of eight voxels are filled in each way. The corner (z, y, x) is bit `4z + 2y + x`.
fn count_cubes(mask: &Mask) -> [i64; 256] {
    // Each end of a span switches one edge of the four rows of cubes that its row is part of.
    let mut switches = Vec::with_capacity(8 * mask.spans().len());
    for span in mask.spans() {
        for [z, y] in [[0, 0], [0, 1], [1, 0], [1, 1]] {
            let bit = 1_usize << (4 * z + 2 * y);
            switches.extend([span.start, span.end].map(|x| ([span.z - z, span.y - y, x], bit)));
        }
    }
    switches.sort_unstable();
    let mut counts = [0; 256];
    let mut filled = 0;
    let mut last = 0;
    for at_once in switches.chunk_by(|a, b| a.0 == b.0) {
        let x = at_once[0].0[2];
        if filled != 0 {
            counts[filled | filled << 1] += x - last - 1;
        }
        let next = at_once.iter().fold(filled, |filled, (_, bit)| filled ^ bit);
        counts[filled | next << 1] += 1;
        filled = next;
        last = x;
    }
    counts
}
