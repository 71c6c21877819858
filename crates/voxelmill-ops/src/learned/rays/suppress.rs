//! Non-maximum suppression, where some candidates may be unknown.

use std::sync::OnceLock;

use rayon::prelude::*;
use voxelmill_core::{Cancel, Result};

use super::directions::Directions;
use super::star::{Outline, Star};
use crate::learned::neighbourhood::Neighbourhood;
use crate::learned::objects::Bounds;

/// Batches grow between these lengths. Early candidates are mostly survivors, and a candidate that
/// conflicts within its own batch is tested on one thread.
const BATCH: [usize; 2] = [64, 8192];

struct Entry<'a> {
    star: Star<'a>,
    outline: OnceLock<Outline>,
}

/// The candidates that have not been suppressed so far.
struct Standing<'a> {
    entries: Vec<Entry<'a>>,
    neighbourhood: Neighbourhood,
    directions: &'a Directions,
    max_overlap: f32,
}

impl Standing<'_> {
    fn outline<'b>(&self, entry: &'b Entry<'_>) -> &'b Outline {
        entry.outline.get_or_init(|| entry.star.outline(self.directions))
    }

    /// Whether `entry` conflicts with one from number `first` on that is kept, or is undecided.
    fn meets(&self, entry: &Entry<'_>, first: usize, is_kept: bool) -> bool {
        let Self { directions, max_overlap, .. } = *self;
        let star = &entry.star;
        let near = self.neighbourhood.meeting(star.frame, star.bounds, first);
        let mut doubtful = Vec::new();
        for other in near.map(|nth| &self.entries[nth]) {
            if other.star.is_kept == is_kept && star.may_conflict(&other.star, max_overlap) {
                let other = (&other.star, self.outline(other));
                if star.plainly_conflicts(other, directions, max_overlap) {
                    return true;
                }
                doubtful.push(other);
            }
        }
        let conflicts = |other| star.conflicts(self.outline(entry), other, directions, max_overlap);
        doubtful.into_iter().any(conflicts)
    }
}

/// The stars that no earlier survivor conflicts with, by falling probability and then by position.
///
/// `is_exposed` says whether a star that is not listed may reach a box. A star there stays undecided
/// unless a survivor suppresses it, and so does one that conflicts with an undecided star. The
/// others are marked as kept. Call it within `host::in_pool`.
pub fn survivors<'a>(
    mut stars: Vec<Star<'a>>,
    directions: &'a Directions,
    max_overlap: f32,
    is_exposed: &(dyn Fn(&Bounds) -> bool + Sync),
    cancel: &Cancel,
) -> Result<Vec<Star<'a>>> {
    stars.par_sort_unstable_by(|one, other| {
        let by_place = || (one.frame, one.centre).cmp(&(other.frame, other.centre));
        other.probability.total_cmp(&one.probability).then_with(by_place)
    });
    if stars.iter().all(|star| star.is_kept) {
        return Ok(stars);
    }
    let sample = stars.iter().step_by(stars.len().div_ceil(256));
    let width = sample.clone().map(|star| star.bounds.lengths()[2]).sum::<usize>() / sample.len();
    let neighbourhood = Neighbourhood::new(width);
    let mut standing = Standing { entries: Vec::new(), neighbourhood, directions, max_overlap };
    let has_undecided = stars.par_iter().any(|star| is_exposed(&star.bounds));
    let mut done = 0;
    while done < stars.len() {
        cancel.check()?;
        let batch = &stars[done..stars.len().min(done + (done / 4).clamp(BATCH[0], BATCH[1]))];
        done += batch.len();
        let is_open = |standing: &Standing<'_>, entry: &Entry<'_>, first| {
            has_undecided && (is_exposed(&entry.star.bounds) || standing.meets(entry, first, false))
        };
        let test = |&star: &Star<'a>| {
            let entry = Entry { star, outline: OnceLock::new() };
            if star.is_kept {
                return Some((entry, false));
            } else if standing.meets(&entry, 0, true) {
                return None;
            }
            let is_open = is_open(&standing, &entry, 0);
            if !is_open {
                standing.outline(&entry);
            }
            Some((entry, is_open))
        };
        let left: Vec<_> = batch.par_iter().with_min_len(4).filter_map(test).collect();
        let first = standing.entries.len();
        for (mut entry, was_open) in left {
            if entry.star.is_kept || !standing.meets(&entry, first, true) {
                entry.star.is_kept |= !(was_open || is_open(&standing, &entry, first));
                standing.neighbourhood.add(entry.star.frame, entry.star.bounds);
                standing.entries.push(entry);
            }
        }
    }
    Ok(standing.entries.into_iter().map(|entry| entry.star).collect())
}
