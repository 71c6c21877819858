//! Objects as lists of spans along x.

use std::array::from_fn;
use std::cmp::Ordering;

/// Neighbouring voxels of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// Along z and y.
    pub row: [i32; 2],
    pub start: i32,
    pub end: i32,
}

impl Span {
    pub fn length(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub fn moved(self, [z, y, x]: [i32; 3]) -> Self {
        Self { row: [self.row[0] + z, self.row[1] + y], start: self.start + x, end: self.end + x }
    }

    pub fn within(self, bounds: &Bounds) -> Option<Self> {
        let start = self.start.max(bounds.low[2]);
        let end = self.end.min(bounds.high[2]);
        let has_row = bounds.holds([self.row[0], self.row[1], start]);
        (has_row && start < end).then_some(Self { start, end, ..self })
    }
}

/// A box along z, y and x, without its `high` ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub low: [i32; 3],
    pub high: [i32; 3],
}

impl Bounds {
    pub fn of(spans: &[Span]) -> Self {
        let mut bounds = Self { low: [i32::MAX; 3], high: [0; 3] };
        for &Span { row: [z, y], start, end } in spans {
            bounds.low = from_fn(|axis| bounds.low[axis].min([z, y, start][axis]));
            bounds.high = from_fn(|axis| bounds.high[axis].max([z + 1, y + 1, end][axis]));
        }
        bounds
    }

    pub fn of_region(region: &voxelmill_core::Region) -> Self {
        Self {
            low: from_fn(|axis| region.start[2 + axis] as i32),
            high: from_fn(|axis| region.range(2 + axis).end as i32),
        }
    }

    pub fn lengths(&self) -> [usize; 3] {
        let along = |axis: usize| (self.high[axis] - self.low[axis]).max(0) as usize;
        [along(0), along(1), along(2)]
    }

    pub fn volume(&self) -> usize {
        self.lengths().iter().product()
    }

    /// What the two have in common, which may be empty.
    #[inline]
    pub fn meet(&self, other: &Self) -> Self {
        let mut common = *self;
        for axis in 0..3 {
            common.low[axis] = common.low[axis].max(other.low[axis]);
            common.high[axis] = common.high[axis].min(other.high[axis]);
        }
        common
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        (0..3).any(|axis| self.low[axis] >= self.high[axis])
    }

    #[inline]
    pub fn holds(&self, place: [i32; 3]) -> bool {
        (0..3).all(|axis| (self.low[axis]..self.high[axis]).contains(&place[axis]))
    }
}

#[derive(Clone, Default)]
pub struct Object {
    /// Its timepoint.
    pub frame: usize,
    /// In C order, and apart from each other.
    pub spans: Vec<Span>,
}

impl Object {
    pub fn size(&self) -> usize {
        self.spans.iter().map(|span| span.length()).sum()
    }

    /// Sorts the spans, and joins those that touch or overlap.
    pub fn tidy(&mut self) {
        self.spans.sort_unstable();
        self.spans.dedup_by(|next, kept| {
            let joins = next.row == kept.row && next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
    }
}

/// The length that two sorted lists of spans share, once the second is moved by `shift`.
pub fn shared(mut one: &[Span], mut other: &[Span], shift: [i32; 3]) -> usize {
    let mut total = 0;
    while let (Some(first), Some(second)) = (one.first(), other.first()) {
        let second = second.moved(shift);
        if first.row == second.row {
            total += (first.end.min(second.end) - first.start.max(second.start)).max(0) as usize;
        }
        match (first.row, first.end).cmp(&(second.row, second.end)) {
            Ordering::Less => one = &one[1..],
            _ => other = &other[1..],
        }
    }
    total
}
