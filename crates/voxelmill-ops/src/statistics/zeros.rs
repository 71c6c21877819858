//! Detects fill in an image without coverage metadata, such as an array or another program's file.
//! In a time-lapse, fill appears as zeros at the same positions in every timepoint. In one image,
//! it appears as zeros around values that all have a camera's offset.

use voxelmill_core::Result;
use voxelmill_engine::Image;

use crate::common::linear::quantile;
use crate::declare::Operation;
use crate::pointwise::calculate;
use crate::slice::Slice;
use crate::statistics::query::Query;
use crate::statistics::{Quantity, query_quantities};

/// Some quantities, each with its value in every volume.
pub type Values = Vec<Vec<f64>>;

/// The most rows, and about the most values of each, that tell the offset and the noise.
const SAMPLED: [usize; 2] = [512, 256];

/// The median of the data, if a zero cannot be data in the image that these rows are from. The zeros
/// between the objects of a masked image are data, and so are those of dark objects that are clipped.
pub fn level_above_fill<'a>(rows: impl Iterator<Item = &'a [f32]>) -> Option<f32> {
    let rows: Vec<_> = rows.collect();
    let (mut values, mut steps) = (Vec::new(), Vec::new());
    let mut beside_zeros = Vec::new();
    let [mut all, mut spanned, mut zeros, mut in_margin] = [0; 4];
    let mut has_empty_row = false;
    for row in rows.iter().step_by(rows.len().div_ceil(SAMPLED[0]).max(1)) {
        all += row.len();
        let is_data = |value: &f32| *value != 0.0;
        let Some((first, last)) = row.iter().position(is_data).zip(row.iter().rposition(is_data))
        else {
            has_empty_row = true;
            continue;
        };
        let span = &row[first..=last];
        spanned += span.len();
        zeros += span.iter().filter(|value| !is_data(value)).count();
        in_margin += if span.len() < row.len() { row.len() } else { 0 };
        let rims = row.windows(2).filter(|pair| is_data(&pair[0]) != is_data(&pair[1]));
        beside_zeros
            .extend(rims.map(|pair| f64::from(pair[0] + pair[1])).filter(|v| v.is_finite()));
        let pairs = span.windows(2).step_by(span.len().div_ceil(SAMPLED[1]));
        for pair in pairs.filter(|pair| pair.iter().all(|value| value.is_normal())) {
            values.push(f64::from(pair[0]));
            steps.push(f64::from(pair[1] - pair[0]).abs());
        }
    }
    if values.is_empty() || 4 * spanned < all || 20 * zeros > spanned {
        return None;
    }
    // Rounding makes most steps of a dim image zero.
    let noise = quantile(steps.iter().copied(), 0.5).max(quantile(steps, 0.8) / 2.0);
    let has_offset = noise > 0.0 && quantile(values.iter().copied(), 0.02) > 6.0 * noise;
    let level = quantile(values, 0.5);
    // Data falls towards the place where it is clipped, while fill begins at once.
    let has_margin = has_empty_row || 4 * in_margin > all;
    let is_clipped =
        !has_margin && !beside_zeros.is_empty() && quantile(beside_zeros, 0.5) < 0.7 * level;
    (has_offset && !is_clipped).then_some(level as f32)
}

/// Puts NaN in place of zero.
pub fn blank_zeros(values: &mut [f32]) {
    for value in values.iter_mut().filter(|value| **value == 0.0) {
        *value = f32::NAN;
    }
}

/// A float32 image with `value` in place of zero.
pub fn for_zeros(image: &Image, value: f32) -> Result<Image> {
    let values = [("image", image.into()), ("value", f64::from(value).into())];
    calculate("where(image == 0, value, image)", &values)
}

/// Runs `question` on the data of `movie`. If the movie's zeros turn out to be fill, it runs on a
/// copy with NaN in their place, and that copy is returned with the answer.
pub fn of_data(
    movie: &Image,
    question: impl Fn(&Image) -> Result<Query<Values>> + Send + Sync + 'static,
) -> Result<Query<(Values, Option<Image>)>> {
    let zeros = calculate("movie == 0", &[("movie", movie.into())])?;
    let first = vec![question(movie)?, query_quantities(&zeros, &[Quantity::Sum])?];
    let movie = movie.clone();
    Query::all(first).then(move |answers| {
        let as_it_is = answers[0].clone();
        let counts = &answers[1][0];
        let [timepoints, channels, ..] = movie.info().shape;
        // Counting is enough to rule out most movies.
        let is_steady =
            counts.iter().skip(channels).zip(counts).all(|(a, b)| a.total_cmp(b).is_eq());
        if timepoints < 2 || !is_steady || counts.iter().all(|&count| count == 0.0) {
            return Ok(Query::Answered((as_it_is, None)));
        }
        let start = Slice::new().t(0).apply(&zeros)?;
        let moved =
            calculate("zeros != start", &[("zeros", (&zeros).into()), ("start", (&start).into())])?;
        let values = [("movie", (&movie).into()), ("gap", f64::NAN.into())];
        let data = calculate("where(movie == 0, gap, float32(movie))", &values)?;
        let checks = [(&moved, Quantity::Sum), (&data, Quantity::Deviation)];
        let mut second = vec![question(&data)?];
        for (image, quantity) in checks {
            second.push(query_quantities(image, &[quantity])?);
        }
        Query::all(second).map(move |answers| {
            let any = |nth: usize| answers[nth][0].iter().any(|&value| value > 0.0);
            // The zeros of a mask are data, not fill.
            let is_fill = !any(1) && any(2);
            Ok(if is_fill {
                (answers[0].clone(), Some(data.clone()))
            } else {
                (as_it_is.clone(), None)
            })
        })
    })
}
