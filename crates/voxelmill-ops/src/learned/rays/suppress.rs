//! Non-maximum suppression, where some candidates may be unknown.

use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;
use voxelmill_core::{Cancel, DType, Result, host};

use super::directions::Directions;
use super::star::{Outline, Star};
use crate::common::keys::Order;
use crate::learned::neighbourhood::Neighbourhood;
use crate::learned::objects::Bounds;

/// Batches grow between these lengths. Early candidates are mostly survivors, and a candidate that
/// conflicts within its own batch is tested on one thread.
const BATCH: [usize; 2] = [64, 32768];

struct Entry<'a> {
    star: Star<'a>,
    outline: OnceLock<Outline>,
}

/// Candidates that have not been suppressed so far.
struct Standing<'a> {
    entries: Vec<Entry<'a>>,
    neighbourhood: Neighbourhood,
    directions: &'a Directions,
    max_overlap: f32,
}

impl<'a> Standing<'a> {
    fn add(&mut self, entry: Entry<'a>) {
        self.neighbourhood.add(entry.star.frame, entry.star.bounds);
        self.entries.push(entry);
    }

    fn outline<'b>(&self, entry: &'b Entry<'_>) -> &'b Outline {
        entry.outline.get_or_init(|| entry.star.outline(self.directions))
    }

    /// The entries whose boxes allow a conflict with `star`.
    fn rivals(&self, star: &Star<'_>) -> impl Iterator<Item = &Entry<'a>> {
        let near = self.neighbourhood.meeting(star.frame, star.bounds);
        near.map(|nth| &self.entries[nth])
            .filter(|other| star.may_conflict(&other.star, self.max_overlap))
    }

    fn suppresses(&self, entry: &Entry<'_>) -> bool {
        let Self { directions, max_overlap, .. } = *self;
        let star = &entry.star;
        let rivals = || self.rivals(star).map(|other| (&other.star, self.outline(other)));
        rivals().any(|other| star.plainly_conflicts(other, directions, max_overlap))
            || rivals()
                .any(|other| star.conflicts(self.outline(entry), other, directions, max_overlap))
    }
}

/// Sorts by falling probability. Equal ones are then taken in the order of their positions.
pub fn rank(probability: f32) -> u32 {
    Order::descending(DType::F32).key(probability.to_bits())
}

/// The order in which stars are decided.
pub fn precedence(star: &Star<'_>) -> impl Ord + use<> {
    (rank(star.probability), star.frame, star.centre)
}

/// The parts of `count` stars that are tested together.
fn batches(count: usize) -> impl Iterator<Item = Range<usize>> {
    let after = move |done: usize| done..count.min(done + (done / 4).clamp(BATCH[0], BATCH[1]));
    std::iter::successors(Some(after(0)), move |batch| Some(after(batch.end)))
        .take_while(|batch| !batch.is_empty())
}

/// The stars that no earlier survivor conflicts with. `star` makes each of `count`, so that those that
/// are suppressed are never stored. They come by their [`precedence`].
///
/// `is_exposed` says whether a star that is not listed may reach a box. A star there stays undecided
/// unless a survivor suppresses it, and so does one that may conflict with an undecided star. The
/// others are marked as kept. Call it within `host::in_pool`.
pub fn survivors<'a>(
    count: usize,
    star: &(dyn Fn(usize) -> Star<'a> + Sync),
    directions: &'a Directions,
    max_overlap: f32,
    is_exposed: &(dyn Fn(&Bounds) -> bool + Sync),
    cancel: &Cancel,
) -> Result<Vec<Star<'a>>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let sample = (0..count).step_by(count.div_ceil(256));
    let width =
        sample.clone().map(|nth| star(nth).bounds.lengths()[2]).sum::<usize>() / sample.len();
    let standing = || {
        let neighbourhood = Neighbourhood::new(width);
        Standing { entries: Vec::new(), neighbourhood, directions, max_overlap }
    };
    let [mut kept, mut undecided] = [standing(), standing()];
    for batch in batches(count) {
        cancel.check()?;
        let test = |star: Star<'a>| {
            let entry = Entry { star, outline: OnceLock::new() };
            if star.is_kept {
                return Some((entry, false));
            } else if kept.suppresses(&entry) {
                return None;
            }
            let is_open = is_exposed(&star.bounds) || undecided.rivals(&star).next().is_some();
            if !is_open {
                kept.outline(&entry);
            }
            Some((entry, is_open))
        };
        let left: Vec<_> =
            batch.into_par_iter().with_min_len(4).map(star).filter_map(test).collect();
        // No other core has seen these, so searching them waits for no cache.
        let mut fresh = standing();
        fresh.entries.reserve(left.len());
        for (mut entry, was_open) in left {
            if entry.star.is_kept {
                fresh.add(entry);
            } else if fresh.suppresses(&entry) {
                // A star of its own batch came first.
            } else if was_open || undecided.rivals(&entry.star).next().is_some() {
                undecided.add(entry);
            } else {
                entry.star.is_kept = true;
                fresh.add(entry);
            }
        }
        fresh.entries.into_iter().for_each(|entry| kept.add(entry));
    }
    let entries = kept.entries.into_iter().chain(undecided.entries);
    let (stars, outlines): (_, Vec<_>) = entries.map(|entry| (entry.star, entry.outline)).unzip();
    host::drop_aside(outlines);
    Ok(stars)
}
