//! Where the windows lie along one axis, and how much each counts at each place.
//!
//! The lattice depends on the image and the network alone, never on tiles or memory.

use std::ops::Range;

/// Stands for a voxel beyond the image that is zero.
pub const NOWHERE: u32 = u32::MAX;

pub struct Window {
    /// Its first voxel, which may lie before the image.
    start: isize,
    /// The voxels of the image that it reads.
    reads: Range<usize>,
    /// The cells of the output that it adds to.
    pub cells: Range<usize>,
    /// One for each of those. Over all windows they sum to one.
    pub weights: Vec<f32>,
}

pub struct Lattice {
    length: usize,
    /// The voxels of a window.
    pub window: usize,
    /// The voxels of a cell of the output.
    pub grid: usize,
    /// Whether the image is mirrored beyond its ends. Otherwise it is zero there.
    mirrors: bool,
    windows: Vec<Window>,
}

/// The starts of windows that are `step` apart, of which the last ends at `length`.
pub fn starts(length: usize, window: usize, step: usize) -> Vec<usize> {
    let last = length.saturating_sub(window);
    (0..last).step_by(step).chain([last]).collect()
}

/// A weight that falls to a half at `margin` from a window's ends, over about four `softness`.
fn taper(at: f64, window: usize, margin: f64, softness: f64) -> f64 {
    let half = window as f64 / 2.0;
    1.0 / (1.0 + libm::exp(((at - half).abs() - half + margin) / softness))
}

impl Lattice {
    /// Each cell comes from one window, in which it has `halo` voxels of context or the image's own
    /// edge. The window and the halo are multiples of the stride, and that of the grid.
    pub fn exact(length: usize, window: usize, grid: usize, stride: usize, halo: usize) -> Self {
        let step = window.saturating_sub(2 * halo).max(stride);
        let starts = starts(length.next_multiple_of(stride), window, step);
        let first_of = |nth: usize| match nth {
            0 => 0,
            _ if nth == starts.len() => length.div_ceil(grid),
            _ => (starts[nth - 1] + window - halo) / grid,
        };
        let mut lattice = Self { length, window, grid, mirrors: true, windows: Vec::new() };
        for (nth, &start) in starts.iter().enumerate() {
            let cells = first_of(nth)..first_of(nth + 1).min(length.div_ceil(grid));
            lattice.add(start as isize, cells, |_| 1.0);
        }
        lattice
    }

    /// Neighbours share at least `overlap` voxels, across which they fade into each other.
    pub fn blended(length: usize, window: usize, grid: usize, overlap: usize) -> Self {
        let step = ((window - overlap) / grid).max(1) * grid;
        let starts = starts(length.next_multiple_of(grid), window, step);
        let lattice = Self { length, window, grid, mirrors: true, windows: Vec::new() };
        let margin = overlap as f64 / 2.0;
        let weight = |at| taper(at, window, margin, (margin / 5.0).max(0.5));
        lattice.blend(starts.into_iter().map(|start| start as isize), weight)
    }

    /// The windows and weights of Cellpose 4, which pads the image with zeros.
    pub fn of_cellpose(length: usize, window: usize) -> Self {
        let rounded = if length < window { length } else { length.next_multiple_of(16) };
        let padded = window.max(rounded + 16);
        let before = ((padded - length) / 2) as isize;
        let count = if padded == window {
            1
        } else {
            (1.2 * padded as f64 / window as f64).ceil() as usize
        };
        let start = |nth: usize| (nth * (padded - window) / (count - 1).max(1)) as isize - before;
        let lattice = Self { length, window, grid: 1, mirrors: false, windows: Vec::new() };
        lattice.blend((0..count).map(start), |at| taper(at, window, 20.0, 7.5))
    }

    fn blend(mut self, starts: impl Iterator<Item = isize>, weight: impl Fn(f64) -> f64) -> Self {
        let grid = self.grid as isize;
        let mut sums = vec![0.0; self.cells()];
        for start in starts {
            let within = |at: isize| (at / grid).clamp(0, sums.len() as isize) as usize;
            let cells = within(start)..within(start + self.window as isize);
            let middle = |cell: usize| (cell as isize * grid - start) as f64 + grid as f64 / 2.0;
            cells.clone().for_each(|cell| sums[cell] += weight(middle(cell)));
            self.add(start, cells, |cell| weight(middle(cell)) as f32);
        }
        for window in &mut self.windows {
            for (weight, sum) in window.weights.iter_mut().zip(&sums[window.cells.clone()]) {
                *weight /= *sum as f32;
            }
        }
        self
    }

    fn add(&mut self, start: isize, cells: Range<usize>, weight: impl Fn(usize) -> f32) {
        let sources = || (start..start + self.window as isize).filter_map(|at| self.source(at));
        if let Some((first, last)) = sources().min().zip(sources().max())
            && !cells.is_empty()
        {
            let weights = cells.clone().map(weight).collect();
            self.windows.push(Window { start, reads: first..last + 1, cells, weights });
        }
    }

    /// The voxel of the image that stands at `at`.
    fn source(&self, at: isize) -> Option<usize> {
        let length = self.length as isize;
        if !self.mirrors {
            return (0..length).contains(&at).then_some(at as usize);
        }
        let folded = at.rem_euclid(2 * length);
        Some(folded.min(2 * length - 1 - folded) as usize)
    }

    /// The length of the output.
    pub fn cells(&self) -> usize {
        self.length.div_ceil(self.grid)
    }

    /// The windows that add to `cells`.
    pub fn windows_of(&self, cells: &Range<usize>) -> &[Window] {
        let first = self.windows.partition_point(|window| window.cells.end <= cells.start);
        &self.windows[first..self.windows.partition_point(|window| window.cells.start < cells.end)]
    }

    /// How many windows add to a tile of this many cells, on average.
    pub fn mean_windows(&self, cells: usize) -> f64 {
        let all = self.windows.len() as f64;
        let reach = self.windows[self.windows.len() / 2].cells.len() + cells - 1;
        (all * reach as f64 / self.cells() as f64).min(all)
    }

    /// The voxels that `cells` depend on.
    pub fn need(&self, cells: &Range<usize>) -> Range<usize> {
        let reads = self.windows_of(cells).iter().map(|window| window.reads.clone());
        reads.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
    }

    /// The voxel that each of a window's comes from, counted from `first`.
    pub fn sources(&self, window: &Window, first: usize) -> Vec<u32> {
        let source = |at| self.source(at).map_or(NOWHERE, |source| (source - first) as u32);
        (window.start..window.start + self.window as isize).map(source).collect()
    }

    /// Where `cell` lies in a window's own output.
    pub fn within(&self, window: &Window, cell: usize) -> usize {
        (cell as isize - window.start / self.grid as isize) as usize
    }
}
