//! Sets of indices that need not be one box, such as wrapped edges, strided slices, or the union of
//! two consumers' inputs.

use std::array::from_fn;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::{Region, Shape, voxels};

/// Indices along one axis, as sorted ranges that neither touch nor overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    /// There is nearly always one, which then takes no allocation.
    ranges: SmallVec<[Range<usize>; 1]>,
    /// Where each range starts once the gaps are left out.
    packed_starts: SmallVec<[usize; 1]>,
    count: usize,
}

impl Runs {
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// The number of indices.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> + '_ {
        self.ranges.iter().cloned().flatten()
    }

    /// Where `index`, which must be a member, lies once the gaps are left out.
    pub fn position(&self, index: usize) -> usize {
        let run = self.ranges.partition_point(|range| range.end <= index);
        assert!(
            self.ranges.get(run).is_some_and(|range| range.contains(&index)),
            "{index} is not covered"
        );
        self.packed_starts[run] + index - self.ranges[run].start
    }

    /// Fills each gap whose two sides lie in one cell of a grid of `cell`.
    pub fn bridge_within(&mut self, cell: usize) {
        if cell > 1 && self.ranges.len() > 1 {
            let gaps = self.ranges.windows(2).map(|pair| pair[0].end..pair[1].start);
            let bridges = gaps.filter(|gap| (gap.start - 1) / cell == gap.end / cell);
            *self = bridges.chain(self.ranges.iter().cloned()).collect();
        }
    }

    /// The members whose packed positions are `positions`.
    fn select(&self, positions: Range<usize>) -> Self {
        let first =
            self.packed_starts.partition_point(|&start| start <= positions.start).saturating_sub(1);
        (self.ranges[first..].iter().zip(&self.packed_starts[first..]))
            .take_while(|&(_, &packed)| packed < positions.end)
            .map(|(range, &packed)| {
                let start = range.start + positions.start.saturating_sub(packed);
                start..range.end.min(range.start + positions.end - packed)
            })
            .collect()
    }
}

impl From<Range<usize>> for Runs {
    fn from(range: Range<usize>) -> Self {
        if range.is_empty() {
            return Self::default();
        }
        Self { count: range.len(), ranges: smallvec![range], packed_starts: smallvec![0] }
    }
}

impl FromIterator<Range<usize>> for Runs {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        let mut ranges: SmallVec<[_; 1]> =
            ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        let mut count = 0;
        let packed_starts = (ranges.iter())
            .map(|range| {
                count += range.len();
                count - range.len()
            })
            .collect();
        Self { ranges, packed_starts, count }
    }
}

/// The product of one [`Runs`] per axis. In memory it is packed: a dense C-order array with the
/// gaps left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cover(pub [Runs; 5]);

impl Cover {
    /// The shape of the packed array.
    pub fn shape(&self) -> Shape {
        from_fn(|axis| self.0[axis].count())
    }

    pub fn voxels(&self) -> usize {
        voxels(&self.shape())
    }

    pub fn with(mut self, axis: usize, runs: impl Into<Runs>) -> Self {
        self.0[axis] = runs.into();
        self
    }

    /// Where `region`, which must be covered, lies in the packed array.
    pub fn locate(&self, region: &Region) -> Region {
        Region {
            start: from_fn(|axis| self.0[axis].position(region.start[axis])),
            shape: region.shape,
        }
    }

    /// The members that lie in `window` of the packed array.
    pub fn select(&self, window: &Region) -> Self {
        Self(from_fn(|axis| self.0[axis].select(window.range(axis))))
    }

    /// Each box, as its global region and its place in the packed array.
    pub fn boxes(&self) -> impl ExactSizeIterator<Item = (Region, Region)> + '_ {
        let counts = from_fn(|axis| self.0[axis].ranges.len());
        Region::whole(counts).grid([1; 5]).cells().map(|choice| {
            let range = |axis: usize| &self.0[axis].ranges[choice.start[axis]];
            let shape = from_fn(|axis| range(axis).len());
            let packed = from_fn(|axis| self.0[axis].packed_starts[choice.start[axis]]);
            (
                Region { start: from_fn(|axis| range(axis).start), shape },
                Region { start: packed, shape },
            )
        })
    }
}

/// The smallest cover that contains all the given ones.
impl FromIterator<Cover> for Cover {
    fn from_iter<I: IntoIterator<Item = Self>>(covers: I) -> Self {
        let mut covers: SmallVec<[_; 1]> =
            covers.into_iter().filter(|cover| cover.voxels() > 0).collect();
        if covers.len() == 1 {
            return covers.remove(0);
        }
        Self(from_fn(|axis| {
            covers.iter().flat_map(|cover| cover.0[axis].ranges()).cloned().collect()
        }))
    }
}

impl From<Region> for Cover {
    fn from(region: Region) -> Self {
        Self(from_fn(|axis| region.range(axis).into()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn runs_behave_as_a_sorted_set(
            ranges in prop::collection::vec((0..40_usize, 0..6_usize), 0..8),
            skip in 0..20_usize,
            take in 0..20_usize,
        ) {
            let ranges = ranges.into_iter().map(|(start, length)| start..start + length);
            let members = Vec::from_iter(ranges.clone().flatten().collect::<BTreeSet<_>>());
            let runs: Runs = ranges.collect();
            prop_assert_eq!(&runs.indices().collect::<Vec<_>>(), &members);
            for (position, &index) in members.iter().enumerate() {
                prop_assert_eq!(runs.position(index), position);
            }
            let selected: Vec<_> = runs.select(skip..skip + take).indices().collect();
            prop_assert_eq!(selected, members.into_iter().skip(skip).take(take).collect::<Vec<_>>());
        }
    }
}
