//! The two ways to divide values into bins.

use std::sync::{Arc, OnceLock};

use super::scale::{Scale, Span};

/// The bins of every volume.
#[derive(Clone)]
pub enum Bins {
    Steps(Arc<[Steps]>),
    Edges(Arc<[Edges]>),
}

impl Bins {
    /// The most bins that a volume has; at least one.
    pub fn most(&self) -> usize {
        let most = match self {
            Self::Steps(steps) => steps.iter().map(|steps| steps.count()).max(),
            Self::Edges(edges) => edges.iter().map(|edges| edges.values.len() - 1).max(),
        };
        most.unwrap_or(0).max(1)
    }
}

/// Bins of `2^shift` keys each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Steps {
    pub span: Span,
    pub shift: u32,
}

impl Steps {
    /// The finest division into at most 65,536 bins.
    pub fn across(span: Span) -> Self {
        let bits = u64::BITS - span.high.saturating_sub(span.low).leading_zeros();
        Self { span, shift: bits.saturating_sub(16) }
    }

    fn count(self) -> usize {
        self.span
            .high
            .checked_sub(self.span.low)
            .map_or(0, |last| (last >> self.shift) as usize + 1)
    }

    pub fn bin(self, index: usize) -> Span {
        let low = self.span.low + ((index as u64) << self.shift);
        Span { low, high: low.saturating_add((1 << self.shift) - 1).min(self.span.high) }
    }
}

/// Bins of equal width, as NumPy's `histogram` makes them. The last includes its upper edge.
#[derive(Clone)]
pub struct Edges {
    pub values: Vec<f64>,
    /// The keys that are counted.
    pub span: Span,
    keys: Arc<OnceLock<Vec<u64>>>,
}

impl Edges {
    /// From a volume's lowest to its highest value, computed in the image's precision.
    pub fn across(scale: Scale, span: Span, bins: usize) -> Self {
        let ends = [span.low, span.high].map(|key| scale.value(key));
        let ends = if span.is_empty() { [0.0, 1.0] } else { ends };
        Self::new(scale, ends, bins, |value| scale.round(value))
    }

    pub fn between(scale: Scale, ends: [f64; 2], bins: usize) -> Self {
        Self::new(scale, ends, bins, |value| value)
    }

    fn new(scale: Scale, ends: [f64; 2], bins: usize, round: impl Fn(f64) -> f64) -> Self {
        let margin = if ends[0] < ends[1] { 0.0 } else { 0.5 };
        let (first, last) = (round(ends[0] - margin), round(ends[1] + margin));
        let width = round(round(last - first) / bins as f64);
        let edge = |index: usize| {
            let share = index as f64 / bins as f64;
            let edge = if index == bins {
                last
            } else if width.is_finite() {
                round(index as f64 * width) + first
            } else {
                first * (1.0 - share) + last * share
            };
            scale.round(edge.clamp(first, last))
        };
        let values: Vec<_> = (0..=bins).map(edge).collect();
        let counted = scale.up_to(values[bins]);
        let from = scale.starting_where(|value| value >= values[0]);
        let is_empty = from.is_empty() || counted.is_empty();
        let span = if is_empty { Span::EMPTY } else { Span { low: from.low, ..counted } };
        Self { values, span, keys: Arc::default() }
    }

    /// The first key of each bin that the type reaches. Only kernels need them.
    pub fn keys(&self, scale: Scale) -> &[u64] {
        self.keys.get_or_init(|| {
            let edges = self.values[..self.values.len() - 1].iter();
            let starts = edges.map(|&edge| scale.starting_where(|value| value >= edge));
            starts.take_while(|from| !from.is_empty()).map(|from| from.low).collect()
        })
    }
}
