//! Exact percentiles. Each pass narrows the keys that a rank can have by 16 bits.

use std::sync::Arc;

use voxelmill_engine::Image;

use super::bins::KeyBins;
use super::counts::{self, Histogram};
use super::query::Query;
use super::records;
use super::scale::{Scale, Span};
use super::volumes::volume_count;

/// The search for the value at one rank of a volume's sorted values.
#[derive(Clone, Copy)]
struct Search {
    span: Span,
    /// How many values of the span come before it.
    rank: u64,
}

impl Search {
    fn narrowed(self, histogram: &Histogram) -> Self {
        let mut rank = self.rank;
        for &(bin, count) in &histogram.0 {
            if rank < count {
                return Self { span: KeyBins::across(self.span).bin(bin), rank };
            }
            rank -= count;
        }
        Self { span: Span::EMPTY, rank }
    }
}

/// For each of `shares`, from 0 to 100, the value in each volume, interpolated as in NumPy.
pub fn percentiles(image: &Image, shares: Vec<f64>) -> Query<Vec<Vec<f64>>> {
    if shares.is_empty() {
        return Query::Answered(Vec::new());
    }
    let (image, scale) = (image.clone(), Scale::new(image.info().dtype));
    let span = scale.finite();
    let volumes = volume_count(&image.info().shape);
    let first = counts::by_steps(&image, &vec![KeyBins::across(span); volumes].into());
    Query::ask(vec![first], move |lists| {
        // Two neighbouring ranks for each share, and the weight of the upper.
        let mut searches = vec![Vec::new(); 2 * shares.len()];
        let mut weights = vec![Vec::new(); shares.len()];
        for histogram in records::by_volume::<Histogram>(lists[0], volumes) {
            let last = histogram.0.iter().map(|&(_, count)| count).sum::<u64>().saturating_sub(1);
            for (nth, share) in shares.iter().enumerate() {
                let position = last as f64 * (share / 100.0);
                weights[nth].push(position.fract());
                for (side, rank) in [position.floor(), position.ceil()].into_iter().enumerate() {
                    let search = Search { span, rank: last.min(rank as u64) };
                    searches[2 * nth + side].push(search.narrowed(&histogram));
                }
            }
        }
        narrow(&image, searches).map(move |found| {
            let value = |search: &Search| {
                if search.span.is_empty() { f64::NAN } else { scale.value(search.span.low) }
            };
            let interpolated = |(pair, weights): (&[Vec<Search>], &Vec<f64>)| {
                let ends = pair[0].iter().map(value).zip(pair[1].iter().map(value));
                ends.zip(weights).map(|((low, high), &weight)| between(low, high, weight)).collect()
            };
            Ok(found.chunks_exact(2).zip(&weights).map(interpolated).collect())
        })
    })
}

/// The value at `weight` of the way from `low` to `high`, rounded as in NumPy.
pub fn between(low: f64, high: f64, weight: f64) -> f64 {
    let gap = high - low;
    if gap.is_infinite() {
        low * (1.0 - weight) + high * weight
    } else if weight < 0.5 {
        low + gap * weight
    } else {
        high - gap * (1.0 - weight)
    }
}

/// Runs passes until every search, for each rank and volume, has narrowed to one key.
fn narrow(image: &Image, searches: Vec<Vec<Search>>) -> Query<Vec<Vec<Search>>> {
    if searches.iter().flatten().all(|search| search.span.low >= search.span.high) {
        return Query::Answered(searches);
    }
    // Neighbouring ranks mostly lie in one span, and then share a histogram.
    let mut distinct = Vec::<Arc<[KeyBins]>>::new();
    let mut places = Vec::new();
    for of_rank in &searches {
        let steps = of_rank.iter().map(|search| KeyBins::across(search.span)).collect();
        if distinct.last() != Some(&steps) {
            distinct.push(steps);
        }
        places.push(distinct.len() - 1);
    }
    let summaries = distinct.iter().map(|steps| counts::by_steps(image, steps)).collect();
    let image = image.clone();
    Query::ask(summaries, move |lists| {
        let narrowed = |(of_rank, &place): (&Vec<Search>, &usize)| {
            let histograms = records::by_volume(lists[place], of_rank.len());
            of_rank.iter().zip(histograms).map(|(search, found)| search.narrowed(&found)).collect()
        };
        Ok(narrow(&image, searches.iter().zip(&places).map(narrowed).collect()))
    })
}
