//! The distortion that all tiles share. It shows as a shift that varies along a seam.

use std::array::from_fn;
use std::sync::Arc;

use voxelmill_core::Result;
use voxelmill_engine::Image;

use super::Point;
use super::shading::across;
use super::solve::Seam;
use crate::common::linear::{Affine, Normal, dot};
use crate::declare::{Call, Operation, operation};
use crate::geometry::{Field, Warping};
use crate::recipe::Record;

/// The powers of y and x. Lower ones cannot be told from the positions.
const POWERS: [[i32; 2]; 7] = [[2, 0], [1, 1], [0, 2], [3, 0], [2, 1], [1, 2], [0, 3]];
/// A radial term, and then the powers for y and for x.
const TERMS: usize = 15;
/// The usual pixels of the radial term and of each other one, and the least error of a patch.
const USUAL: [f64; 2] = [10.0, 0.2];
const BEST_PATCH: f64 = 0.02;
/// The squared radius that the radial term leaves in place. It is the mean over a seam, so the mosaic keeps its scale.
const UNMOVED: f64 = 1.14;
const MAX_PIXELS: f64 = 50.0;
/// A lens must explain this share of how shifts vary, by this many squared standard errors, and this many pixels.
const EXPLAINS: [f64; 3] = [0.6, 50.0, 0.15];

/// The shift between two tiles in one part of their seam.
#[derive(Clone, Copy)]
pub struct Patch {
    /// Its y and x in the first tile.
    pub place: [f64; 2],
    pub shift: Point,
    pub variance: Point,
}

/// How far each term moves what the pixel `at` shows, along y and along x.
fn terms(at: [f64; 2], size: [usize; 2]) -> [[f64; TERMS]; 2] {
    let [y, x] = [0, 1].map(|axis| across(at[axis], size[axis]));
    let longest = size[0].max(size[1]) as f64;
    let radial = [y * size[0] as f64 / longest, x * size[1] as f64 / longest];
    from_fn(|axis| {
        let mut terms = [0.0; TERMS];
        terms[0] = radial[axis] * (dot(&radial, &radial) - UNMOVED);
        for (term, [along_y, along_x]) in terms[1 + 7 * axis..].iter_mut().zip(POWERS) {
            *term = y.powi(along_y) * x.powi(along_x);
        }
        terms
    })
}

/// The coefficients, if the seams of tiles of `size` show a distortion beyond doubt. If the seams were measured
/// with the lens `known` taken out, they improve on that.
pub fn fit(seams: &[Seam], size: [usize; 2], known: &[f64]) -> Option<Vec<f64>> {
    // Each seam's mean belongs to the positions, so only what differs from it counts.
    let mut rows: Vec<([f64; TERMS], f64, f64)> = Vec::new();
    let used: Vec<_> = seams.iter().filter(|seam| seam.patches.len() >= 3).collect();
    for (seam, axis) in used.iter().flat_map(|seam| [(seam, 0), (seam, 1)]) {
        let row = |patch: &Patch| {
            let other = from_fn(|own| patch.place[own] - patch.shift[1 + own]);
            let [first, second] = [patch.place, other].map(|at| terms(at, size)[axis]);
            let weight = (patch.variance[1 + axis] + BEST_PATCH.powi(2)).recip();
            (from_fn(|term| second[term] - first[term]), patch.shift[1 + axis], weight)
        };
        let own: Vec<([f64; TERMS], f64, f64)> = seam.patches.iter().map(row).collect();
        let total: f64 = own.iter().map(|row| row.2).sum();
        let mean_terms: [f64; TERMS] =
            from_fn(|term| own.iter().map(|row| row.0[term] * row.2 / total).sum());
        let mean: f64 = own.iter().map(|row| row.1 * row.2 / total).sum();
        rows.extend(
            own.iter()
                .map(|row| (from_fn(|term| row.0[term] - mean_terms[term]), row.1 - mean, row.2)),
        );
    }
    let misfit = |lens: &[f64]| {
        rows.iter().map(|row| row.2 * (row.1 - dot(&row.0, lens)).powi(2)).sum::<f64>()
    };
    let total = |change: [f64; TERMS]| -> [f64; TERMS] {
        from_fn(|term| change[term] + known.get(term).unwrap_or(&0.0))
    };
    // A patch's shift is that of wherever its texture lies, so its error is judged by the fit itself.
    let (mut change, mut scatter) = ([0.0; TERMS], 1.0);
    for _ in 0..3 {
        let mut normal = Normal::ridge(from_fn(|term| USUAL[term.min(1)].powi(-2)));
        normal.vector = from_fn(|term| -normal.matrix[term][term] * total([0.0; TERMS])[term]);
        for (terms, value, weight) in &rows {
            normal.add(terms, *value, weight / scatter);
        }
        change = normal.solve()?;
        scatter = (1.5 * misfit(&change) / rows.len() as f64).max(1.0);
    }
    let (before, weight) = (misfit(&[]), rows.iter().map(|row| row.2).sum::<f64>());
    let explained = before - misfit(&change);
    let shown = [explained / before, explained / scatter, (explained / weight).sqrt()];
    let is_clear = shown.iter().zip(EXPLAINS).all(|(&own, least)| own > least) || !known.is_empty();
    let lens = total(change);
    (is_clear && used.len() >= 4 && lens.iter().all(|term| term.abs() < MAX_PIXELS))
        .then(|| lens.into())
}

/// Take a lens's distortion out of a tile.
#[operation(by_hand)]
pub struct Undistort {
    /// The coefficients that aligning found.
    pub lens: Vec<f64>,
}

impl Operation for Undistort {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        if self.lens.len() != TERMS || !self.lens.iter().all(|term| term.abs() < MAX_PIXELS) {
            return Err(call.refuse("lens", "the 15 numbers that aligning found"));
        }
        self.shifted(image, [0.0; 2])
    }
}

impl Undistort {
    /// The lens of a tile that was made by this operation, and the tile as it was.
    pub fn of(tile: &Image) -> Option<(&Self, &Image)> {
        let (record, inputs) = Record::of(tile)?;
        record.params().zip(inputs.first())
    }

    /// The result, moved by `shift` pixels along y and x in its one interpolation.
    pub(super) fn shifted(&self, image: &Image, shift: [f64; 2]) -> Result<Image> {
        let [.., depth, height, width] = image.info().shape;
        let step = [depth as f64, height as f64 / 12.0, width as f64 / 12.0];
        let field = Field::through(
            [0.0, -2.0 * step[1], -2.0 * step[2]],
            step,
            [1, 17, 17],
            |[_, y, x]| {
                let wanted = [y - shift[0], x - shift[1]];
                let closer = |at: [f64; 2], _| {
                    let terms = terms(at, [height, width]);
                    from_fn(|axis| {
                        wanted[axis] - dot(&terms[axis], &self.lens).clamp(-200.0, 200.0)
                    })
                };
                let source = (0..4).fold(wanted, closer);
                [0.0, source[0] - y, source[1] - x]
            },
        );
        Warping {
            affine: Affine::IDENTITY,
            field: Some(Arc::new(field)),
            shape: [depth, height, width],
            outside: None,
        }
        .apply_to_values("undistorting", image)?
        .with_info(image.info().clone())
    }
}
