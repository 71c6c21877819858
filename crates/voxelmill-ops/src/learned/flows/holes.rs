//! The holes of one object, from its spans.

use crate::learned::objects::Span;

/// The part of a sorted list that lies in `row`.
fn in_row(spans: &[Span], row: [i32; 2]) -> std::ops::Range<usize> {
    spans.partition_point(|span| span.row < row)..spans.partition_point(|span| span.row <= row)
}

/// The gaps between `spans` that no path across faces joins with the outside.
pub fn holes(spans: &[Span], dimensions: usize) -> Vec<Span> {
    let gaps: Vec<_> = (spans.windows(2).filter(|pair| pair[0].row == pair[1].row))
        .map(|pair| Span { row: pair[0].row, start: pair[0].end, end: pair[1].start })
        .collect();
    let rows_beside = |gap: Span| {
        let [z, y] = gap.row;
        [[z, y - 1], [z, y + 1], [z - 1, y], [z + 1, y]].into_iter().take(2 * (dimensions - 1))
    };
    let meets_outside = |&gap: &Span| {
        rows_beside(gap).any(|row| {
            let beside = &spans[in_row(spans, row)];
            let ends = beside.first().zip(beside.last());
            ends.is_none_or(|(first, last)| gap.start < first.start || gap.end > last.end)
        })
    };
    let mut is_open: Vec<_> = gaps.iter().map(meets_outside).collect();
    let mut front: Vec<_> = (0..gaps.len()).filter(|&nth| is_open[nth]).collect();
    while let Some(gap) = front.pop().map(|nth| gaps[nth]) {
        for other in rows_beside(gap).flat_map(|row| in_row(&gaps, row)) {
            if !is_open[other] && gaps[other].start < gap.end && gap.start < gaps[other].end {
                is_open[other] = true;
                front.push(other);
            }
        }
    }
    gaps.into_iter().zip(is_open).filter(|(_, is_open)| !is_open).map(|(gap, _)| gap).collect()
}
