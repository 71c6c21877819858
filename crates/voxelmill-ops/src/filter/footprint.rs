//! The set of neighbours that a rank filter looks at.

use std::ops::Range;

use num_rational::BigRational;
use voxelmill_core::{Error, Result};

/// Ranks are counted in 32 bits. A box this large holds 2 GB of the smallest pixels.
const MAX_CELLS: f64 = (1_u64 << 31) as f64;
/// Tables have an entry for each row and for each column.
const MAX_ROWS: f64 = (1 << 24) as f64;
const MAX_COLUMNS: f64 = (1 << 20) as f64;

/// The cells of one row of the bounding box.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub z: usize,
    pub y: usize,
    pub spans: Vec<Range<usize>>,
}

impl Row {
    pub fn columns(&self) -> impl Iterator<Item = usize> + '_ {
        self.spans.iter().cloned().flatten()
    }

    pub fn count(&self) -> usize {
        self.spans.iter().map(ExactSizeIterator::len).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cells {
    /// The bounding box, whose centre is at `size / 2`.
    pub size: [usize; 3],
    /// The rows that have cells, in C order.
    pub rows: Vec<Row>,
    pub count: usize,
}

impl Cells {
    fn new(size: [usize; 3], mut spans: impl FnMut(usize, usize) -> Vec<Range<usize>>) -> Self {
        let places = (0..size[0]).flat_map(|z| (0..size[1]).map(move |y| (z, y)));
        let rows: Vec<_> = places
            .map(|(z, y)| Row { z, y, spans: spans(z, y) })
            .filter(|row| row.count() > 0)
            .collect();
        Self { size, count: rows.iter().map(Row::count).sum(), rows }
    }

    pub fn cuboid(radii: [f64; 3]) -> Result<Self> {
        let size = box_around(radii)?;
        Ok(Self::new(size, |_, _| std::iter::once(0..size[2]).collect()))
    }

    /// The cells `chord` of a row of `width`.
    pub fn of_chord(width: usize, chord: Range<usize>) -> Self {
        Self::new([1, 1, width], |_, _| vec![chord.clone()])
    }

    /// The cells with Σ(dᵢ/rᵢ)² ≤ 1.
    pub fn ball(radii: [f64; 3]) -> Result<Self> {
        let size = box_around(radii)?;
        let centre = size.map(|length| length / 2);
        Ok(Self::new(size, |z, y| {
            let inside = |x| is_in_ball([z.abs_diff(centre[0]), y.abs_diff(centre[1]), x], radii);
            // Bisects for the first offset along x that is outside.
            let mut low = 0;
            let mut high = centre[2] + 1;
            while low < high {
                let middle = low.midpoint(high);
                if inside(middle) { low = middle + 1 } else { high = middle }
            }
            (low > 0).then(|| centre[2] + 1 - low..centre[2] + low).into_iter().collect()
        }))
    }

    /// `cells` is the bounding box in C order.
    pub fn of_mask(size: [usize; 3], cells: &[bool]) -> Result<Self> {
        check_size(size.map(|length| length as f64))?;
        Ok(Self::new(size, |z, y| {
            let mut end = 0;
            let runs = cells[(z * size[1] + y) * size[2]..][..size[2]].chunk_by(|a, b| a == b);
            runs.filter_map(|run| {
                end += run.len();
                run[0].then(|| end - run.len()..end)
            })
            .collect()
        }))
    }

    pub fn cells(&self) -> impl Iterator<Item = [usize; 3]> + '_ {
        self.rows.iter().flat_map(|row| row.columns().map(|x| [row.z, row.y, x]))
    }

    pub fn is_box(&self) -> bool {
        self.count == self.size.iter().product::<usize>()
    }

    /// The range of the cells along each axis, if they fill a box.
    pub fn as_box(&self) -> Option<[Range<usize>; 3]> {
        let first = self.rows.first()?;
        let last = self.rows.last()?;
        let ranges = [first.z..last.z + 1, first.y..last.y + 1, first.spans[0].clone()];
        let fits = |row: &Row| ranges[1].contains(&row.y) && row.spans[..] == ranges[2..];
        (self.rows.len() == ranges[0].len() * ranges[1].len() && self.rows.iter().all(fits))
            .then_some(ranges)
    }

    /// The lines whose product is the bounding box.
    pub fn lines(&self) -> impl Iterator<Item = Self> + '_ {
        (0..3).filter(|&axis| self.size[axis] > 1).map(|axis| {
            let size = [0, 1, 2].map(|other| if other == axis { self.size[axis] } else { 1 });
            Self::new(size, |_, _| std::iter::once(0..size[2]).collect())
        })
    }

    pub fn has_centre(&self) -> bool {
        let [z, y, x] = self.size.map(|length| length / 2);
        self.rows
            .iter()
            .any(|row| (row.z, row.y) == (z, y) && row.columns().any(|column| column == x))
    }

    /// With every offset from the centre negated. An even length grows by one.
    pub fn mirrored(&self) -> Self {
        let size = self.size.map(|length| length | 1);
        let mirror = |row: &Row| Row {
            z: size[0] - 1 - row.z,
            y: size[1] - 1 - row.y,
            spans: row
                .spans
                .iter()
                .rev()
                .map(|span| size[2] - span.end..size[2] - span.start)
                .collect(),
        };
        Self { size, rows: self.rows.iter().rev().map(mirror).collect(), count: self.count }
    }
}

fn box_around(radii: [f64; 3]) -> Result<[usize; 3]> {
    let size = radii.map(|radius| 2.0 * radius.floor() + 1.0);
    check_size(size).map(|()| size.map(|length| length as usize))
}

fn check_size([z, y, x]: [f64; 3]) -> Result<()> {
    if z * y * x <= MAX_CELLS && z * y <= MAX_ROWS && x <= MAX_COLUMNS {
        return Ok(());
    }
    Err(Error::budget(format!(
        "A footprint of {z} x {y} x {x} voxels is beyond what a tile can hold. Use a smaller radius, on a subsampled image if need be."
    )))
}

/// Cells such as (3, 4) in a ball of radius 5 lie exactly on the surface, where floating-point
/// comparison is unreliable.
fn is_in_ball(offsets: [usize; 3], radii: [f64; 3]) -> bool {
    let terms = || offsets.into_iter().zip(radii).filter(|&(offset, _)| offset > 0);
    let rough: f64 = terms().map(|(offset, radius)| (offset as f64 / radius).powi(2)).sum();
    if (rough - 1.0).abs() > 1e-12 {
        return rough < 1.0;
    }
    let exact = |value: f64| BigRational::from_float(value).expect("radii are finite");
    terms()
        .map(|(offset, radius)| (exact(offset as f64) / exact(radius)).pow(2))
        .sum::<BigRational>()
        <= exact(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ball_has_the_cells_that_integer_arithmetic_gives() {
        for [rz, ry, rx] in
            [[1, 13, 13], [2, 6, 6], [3, 9, 9], [7, 7, 7], [15, 15, 15], [1, 25, 50]]
        {
            let square = |value: i64| value * value;
            let inside = |z, y, x| {
                square(z * ry * rx) + square(y * rz * rx) + square(x * rz * ry)
                    <= square(rz * ry * rx)
            };
            let offsets = (-rz..=rz)
                .flat_map(|z| (-ry..=ry).flat_map(move |y| (-rx..=rx).map(move |x| (z, y, x))));
            let mask: Vec<_> = offsets.map(|(z, y, x)| inside(z, y, x)).collect();
            let ball = Cells::ball([rz, ry, rx].map(|radius| radius as f64)).unwrap();
            assert_eq!(ball, Cells::of_mask(ball.size, &mask).unwrap());
        }
    }

    #[test]
    fn fractional_and_zero_radii_count() {
        assert_eq!(Cells::ball([0.0, 1.5, 1.5]).unwrap().count, 9);
        assert_eq!(Cells::ball([0.0, 1.4, 1.4]).unwrap().count, 5);
        assert_eq!(Cells::ball([0.9, 0.0, 0.0]).unwrap().count, 1);
    }
}
