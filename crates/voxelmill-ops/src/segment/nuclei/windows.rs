//! Bringing the parts of a volume that show its nuclei to the host.

use std::array::from_fn;

use voxelmill_core::Result;
use voxelmill_engine::Image;

use super::{lengths, sizes};
use crate::api::{Bin, Binning, Slice};
use crate::common::volume::{Volume, indices};
use crate::declare::Operation;
use crate::pointwise::calculate;
use crate::statistics::gathered::{assembled, sample};
use crate::statistics::query::Query;

const PLANE_WINDOW: [usize; 3] = [1, 512, 512];
const STACK_WINDOW: [usize; 3] = [48, 192, 192];
/// Where the windows rank among the places with contrast. The highest alone might be debris.
const PLANE_RANKS: &[f64] = &[0.0, 0.1, 0.3, 0.5];
const STACK_RANKS: &[f64] = &[0.02, 0.3];
const MAX_PLACES: usize = 1 << 20;

/// The same windows of each of `views`. A small volume is its own window.
pub fn gather(views: &[Image], radius: Option<f64>) -> Result<Query<Vec<Vec<Volume>>>> {
    let lengths = lengths(&views[0]);
    let (mut window, ranks) =
        if lengths[0] > 1 { (STACK_WINDOW, STACK_RANKS) } else { (PLANE_WINDOW, PLANE_RANKS) };
    let wide = radius.map_or(0, |radius| (6.0 * radius) as usize);
    window = from_fn(|axis| window[axis].max(if axis > 0 { wide } else { 0 }).min(lengths[axis]));
    let count = |lengths: [usize; 3]| lengths.into_iter().fold(1, usize::saturating_mul);
    if count(lengths) <= ranks.len() * count(window) {
        return read(views, &[[0; 3]], lengths);
    }
    // Small means calm the noise, and their range within a place is its contrast.
    let fine: [_; 3] = from_fn(|axis| (window[axis] / 48).clamp(1, 4));
    let mut place: [_; 3] = from_fn(|axis| (window[axis] / 4 / fine[axis]).max(1));
    let places = move |place: [usize; 3]| from_fn(|axis| lengths[axis] / fine[axis] / place[axis]);
    while count(places(place)) > MAX_PLACES {
        let counts: [_; 3] = places(place);
        place[(0..3).max_by_key(|&axis| counts[axis]).unwrap_or(0)] *= 2;
    }
    let binned = |image: &Image, factors: [usize; 3], method| {
        Bin::new(sizes(factors.map(|factor| factor as f64))).method(method).apply(image)
    };
    let means = binned(&views[0], fine, Binning::Mean)?;
    let high = binned(&means, place, Binning::Max)?;
    let low = binned(&means, place, Binning::Min)?;
    let contrast = calculate("high - low", &[("high", (&high).into()), ("low", (&low).into())])?;
    let shape = contrast.info().shape;
    let views = views.to_vec();
    Ok(Query::ask(vec![sample(&contrast, [1; 3])?], move |values| {
        let contrasts = assembled(values[0], shape, 1)?;
        let mut ranked: Vec<_> = contrasts.into_iter().zip(indices(places(place))).collect();
        ranked.iter_mut().filter(|own| !own.0.is_finite()).for_each(|own| own.0 = 0.0);
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let varied = ranked.partition_point(|own| own.0 > 0.0).max(1);
        let quiet = ranked[(varied - 1) * 9 / 10].0;
        let clear = ranked.partition_point(|own| own.0 > 2.0 * quiet);
        let candidates = if clear > 0 { clear } else { varied };
        let start = |rank: &f64| {
            let index = ranked[(rank * candidates as f64) as usize].1;
            from_fn(|axis| {
                let centre = (2 * index[axis] + 1) * place[axis] * fine[axis] / 2;
                centre.saturating_sub(window[axis] / 2).min(lengths[axis] - window[axis])
            })
        };
        let mut starts: Vec<_> = ranks.iter().map(start).collect();
        starts.dedup();
        read(&views, &starts, window)
    }))
}

fn read(
    views: &[Image],
    starts: &[[usize; 3]],
    shape: [usize; 3],
) -> Result<Query<Vec<Vec<Volume>>>> {
    let mut summaries = Vec::new();
    for view in views {
        for start in starts {
            let [z, y, x] = from_fn(|axis| start[axis]..start[axis] + shape[axis]);
            summaries.push(sample(&Slice::new().z(z).y(y).x(x).apply(view)?, [1; 3])?);
        }
    }
    let count = starts.len();
    let [depth, height, width] = shape;
    Ok(Query::ask(summaries, move |values| {
        let window = |bytes: &&[u8]| {
            Ok(Volume { shape, values: assembled(bytes, [1, 1, depth, height, width], 1)? })
        };
        let of_views = values.chunks(count).map(|own| own.iter().map(window).collect());
        of_views.collect::<Result<_>>().map(Query::Answered)
    }))
}
