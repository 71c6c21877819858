//! The voxels of one object, as stretches along x.

use serde::{Deserialize, Serialize};

use super::runs::Run;
use crate::statistics::records::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub z: i64,
    pub y: i64,
    pub start: i64,
    /// The first x beyond it.
    pub end: i64,
}

/// Spans in C order that neither touch nor overlap.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mask(Vec<Span>);

impl Mask {
    /// `spans` may come in any order and may touch.
    pub fn new(mut spans: Vec<Span>) -> Self {
        spans.sort();
        spans.dedup_by(|next, kept| {
            let joins = (next.z, next.y, next.start) == (kept.z, kept.y, kept.end);
            if joins {
                kept.end = next.end;
            }
            joins
        });
        Self(spans)
    }

    /// `axes` says which of the image's axes become z, y and x. One that becomes x in place of the
    /// image's x needs an image that is one voxel wide.
    pub(super) fn of_runs(runs: &[Run<'_>], axes: [usize; 3]) -> Self {
        let span = |run: &Run<'_>| {
            let [z, y, start] = axes.map(|axis| run.start[axis]);
            Span { z, y, start, end: start + run.length as i64 }
        };
        Self::new(runs.iter().map(span).collect())
    }

    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    pub fn count(&self) -> i64 {
        self.0.iter().map(|span| span.end - span.start).sum()
    }

    /// The spans of each row that has some.
    pub fn rows(&self) -> impl Iterator<Item = &[Span]> {
        self.0.chunk_by(|a, b| (a.z, a.y) == (b.z, b.y))
    }

    pub fn row(&self, z: i64, y: i64) -> Row<'_> {
        let rest = &self.0[self.0.partition_point(|span| (span.z, span.y) < (z, y))..];
        Row(&rest[..rest.partition_point(|span| (span.z, span.y) == (z, y))])
    }
}

impl Tally for Mask {
    fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
        *self = Self::new(std::mem::take(&mut self.0));
    }
}

/// The spans of one row.
#[derive(Clone, Copy)]
pub struct Row<'a>(pub &'a [Span]);

impl Row<'_> {
    pub fn contains(self, x: i64) -> bool {
        self.0.get(self.0.partition_point(|span| span.end <= x)).is_some_and(|span| span.start <= x)
    }

    /// The stretches from `start` to `end` that are not in the row, as starts and ends.
    pub fn gaps(self, start: i64, end: i64) -> impl Iterator<Item = [i64; 2]> {
        let first = self.0.partition_point(|span| span.end <= start);
        let within = self.0[first..].iter().take_while(move |span| span.start < end);
        let mut from = start;
        within.map(|span| [span.start, span.end]).chain([[end, end]]).filter_map(
            move |[stop, resume]| {
                let gap = [std::mem::replace(&mut from, resume), stop];
                (gap[0] < gap[1]).then_some(gap)
            },
        )
    }
}
