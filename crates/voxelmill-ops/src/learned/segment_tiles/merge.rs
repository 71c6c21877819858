//! Choosing one of the several sightings of each object.

use std::cmp::Reverse;

use rayon::prelude::*;
use voxelmill_core::{Cancel, Result};

use crate::learned::neighbourhood::Neighbourhood;
use crate::learned::objects::{Bounds, Object, Span, shared};
use crate::learned::painting::Layer;

/// An object as one window saw it.
pub struct Sighting {
    object: Object,
    bounds: Bounds,
    window: Bounds,
    /// Its distance from the nearest edge that lies inside the image. Zero if an edge cuts it.
    margin: i32,
    /// Whether an edge cuts it although the window beyond that edge holds all that is seen here.
    is_redundant: bool,
}

impl Sighting {
    /// `neighbours` has, for each axis, the end of the window before and the start of the next.
    pub fn new(object: Object, window: Bounds, neighbours: [[Option<i32>; 2]; 3]) -> Self {
        let bounds = Bounds::of(&object.spans);
        let mut margin = i32::MAX;
        let mut is_redundant = false;
        for (axis, [before, next]) in neighbours.into_iter().enumerate() {
            if let Some(end) = before {
                margin = margin.min(bounds.low[axis] - window.low[axis]);
                is_redundant |= bounds.low[axis] == window.low[axis] && bounds.high[axis] < end;
            }
            if let Some(start) = next {
                margin = margin.min(window.high[axis] - bounds.high[axis]);
                is_redundant |= bounds.high[axis] == window.high[axis] && bounds.low[axis] > start;
            }
        }
        Self { object, bounds, window, margin, is_redundant }
    }

    /// Whether the two have an IoU above a half where both windows see. Neither then matches any
    /// other object of the other's window as well.
    fn continues(&self, other: &Self) -> bool {
        let strip = self.window.meet(&other.window);
        let size = |spans: &[Span]| -> usize {
            spans.iter().filter_map(|span| span.within(&strip)).map(Span::length).sum()
        };
        let [own, others] = [&self.object.spans, &other.object.spans];
        3 * shared(own, others, [0; 3]) > size(own) + size(others)
    }
}

fn neighbourhood_for(sightings: &[Sighting]) -> Neighbourhood {
    let widths = sightings.iter().map(|sighting| sighting.bounds.lengths()[2]);
    Neighbourhood::new(widths.sum::<usize>() / sightings.len().max(1))
}

/// Joins the parts of objects that no window holds whole.
fn join(parts: &[Sighting], cancel: &Cancel) -> Result<Vec<Object>> {
    fn root(parents: &mut [usize], mut nth: usize) -> usize {
        while parents[nth] != nth {
            parents[nth] = parents[parents[nth]];
            nth = parents[nth];
        }
        nth
    }
    let mut neighbourhood = neighbourhood_for(parts);
    let mut parents: Vec<_> = (0..parts.len()).collect();
    for (nth, part) in parts.iter().enumerate() {
        cancel.check()?;
        for other in neighbourhood.meeting(part.object.frame, part.bounds) {
            if part.continues(&parts[other]) {
                let roots = [nth, other].map(|member| root(&mut parents, member));
                parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
            }
        }
        neighbourhood.add(part.object.frame, part.bounds);
    }
    let mut objects = vec![Object::default(); parts.len()];
    for (nth, part) in parts.iter().enumerate() {
        let object = &mut objects[root(&mut parents, nth)];
        object.frame = part.object.frame;
        object.spans.extend(&part.object.spans);
    }
    objects.retain(|object| !object.spans.is_empty());
    objects.par_iter_mut().for_each(Object::tidy);
    Ok(objects)
}

/// The objects to paint, and how many of them were joined from parts.
///
/// Whole sightings are taken in order of their margins. One is a duplicate if it shares more than
/// half of the smaller with one that was taken. Call it within `host::in_pool`.
pub fn merge(mut sightings: Vec<Sighting>, cancel: &Cancel) -> Result<(Vec<Layer>, usize)> {
    sightings.retain(|sighting| !sighting.is_redundant);
    sightings.par_sort_unstable_by_key(|each| {
        (Reverse(each.margin), each.object.frame, each.object.spans[0], each.window.low)
    });
    let parts = sightings.split_off(sightings.partition_point(|sighting| sighting.margin > 0));
    let mut neighbourhood = neighbourhood_for(&sightings);
    let mut taken: Vec<Object> = Vec::new();
    for Sighting { object, bounds, .. } in sightings {
        cancel.check()?;
        let repeats = |other: &Object| {
            2 * shared(&object.spans, &other.spans, [0; 3]) > object.size().min(other.size())
        };
        if !neighbourhood.meeting(object.frame, bounds).any(|other| repeats(&taken[other])) {
            neighbourhood.add(object.frame, bounds);
            taken.push(object);
        }
    }
    let mut joined = join(&parts, cancel)?;
    joined.retain(|object| {
        let near = neighbourhood.meeting(object.frame, Bounds::of(&object.spans));
        let covered = near.map(|other| shared(&object.spans, &taken[other].spans, [0; 3]));
        2 * covered.sum::<usize>() <= object.size()
    });
    let oversized = joined.len();
    Ok((Layer::each(taken.into_iter().chain(joined)), oversized))
}
