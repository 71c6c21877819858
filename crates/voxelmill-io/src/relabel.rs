//! The caller's axes, spacing and squeezing, applied to a source of any format.

use std::array::from_fn;
use std::path::{Path, PathBuf};

use voxelmill_core::{Axes, Axis, Error, ImageInfo, Layout, Region, Result, Source, ViewMut};

use crate::OpenOptions;

pub struct Relabelled {
    stored: Box<dyn Source>,
    info: ImageInfo,
    /// The index of the axis that each stored axis became.
    became: [usize; 5],
}

impl Relabelled {
    /// `guessed` and `keeps_t_and_c` are those of the [`StoredScene`](crate::open::StoredScene).
    pub fn new(
        stored: Box<dyn Source>,
        guessed: Axes,
        keeps_t_and_c: bool,
        options: &OpenOptions,
        path: &Path,
    ) -> Result<Self> {
        let (mut info, became) = match &options.axes {
            Some(letters) => relabel(stored.info(), letters, keeps_t_and_c, options.squeeze, path)?,
            None => (stored.info().clone(), from_fn(|axis| axis)),
        };
        info.axes = if options.squeeze { squeezed(&info) } else { Axis::ALL.into_iter().collect() };
        for axis in Axis::ALL {
            if !info.axes.contains(axis) {
                info = info.without_axis(axis);
            }
            if let Some(spacing) = options.spacing[axis.index()] {
                info.set_spacing(axis, spacing)?;
            }
        }
        info.doubted = None;
        let [frames, _, slices, ..] = info.shape;
        info.guessed = if options.axes.is_none() { guessed } else { Axes::default() };
        info.z_is_guessed = info.guessed.contains(Axis::Z) && slices > 1 && frames == 1;
        Ok(Self { stored, info, became })
    }

    /// The axis that takes over the spacing of a stored one, if any does.
    pub fn spacing_of(&self, stored: Axis) -> Option<Axis> {
        let axis = Axis::ALL[self.became[stored.index()]];
        (axis == stored || (axis.is_spatial() && stored.is_spatial())).then_some(axis)
    }
}

/// Whether `letters` can be the axes of a stored image.
pub fn fits(stored: &ImageInfo, letters: &str, squeeze: bool) -> bool {
    let count = letters.chars().count();
    count == squeezed(stored).count() || (!squeeze && count == 5)
}

fn squeezed(info: &ImageInfo) -> Axes {
    info.axes.iter().filter(|&axis| axis >= Axis::Y || info.shape[axis.index()] > 1).collect()
}

fn relabel(
    stored: &ImageInfo,
    letters: &str,
    keeps_t_and_c: bool,
    squeeze: bool,
    path: &Path,
) -> Result<(ImageInfo, [usize; 5])> {
    let mut new = Axes::parse_order(letters)?;
    if keeps_t_and_c && matches!(new[..], [Axis::C, _, _, _] | [_, Axis::T, _, _]) {
        new.swap(0, 1);
    }
    let old =
        if !squeeze && new.len() == 5 { Axes::from_iter(Axis::ALL) } else { squeezed(stored) };
    let lengths = old.pick(&stored.shape);
    if new.len() != lengths.len() {
        return Err(Error::input(format!(
            "axes {letters:?} name {} dimensions, but {} has {}: \"{old}\", of shape {lengths:?}. Give one letter for each, in that order.",
            new.len(),
            path.display(),
            lengths.len()
        )));
    }
    let mut info = ImageInfo::of_array(&new, &lengths, stored.dtype)?;
    let unnamed = |named: Axes| Axis::ALL.into_iter().filter(move |&axis| !named.contains(axis));
    let mut became = [0; 5];
    for (from, to) in old.iter().zip(new).chain(unnamed(old).zip(unnamed(info.axes))) {
        became[from.index()] = to.index();
        // A spacing moves to another axis only if both are spatial, since the units differ
        // otherwise.
        if from == to || (old.contains(from) && from.is_spatial() && to.is_spatial()) {
            info.spacing[to.index()] = stored.spacing[from.index()];
            info.origin[to.index()] = stored.origin[from.index()];
            info.inset[to.index()] = stored.inset[from.index()];
        }
    }
    let c = Axis::C.index();
    if became[c] == c || (stored.shape[c], info.shape[c]) == (1, 1) {
        info.channels.clone_from(&stored.channels);
        info.light.clone_from(&stored.light);
    }
    info.geometry = stored.geometry.filter(|_| became[2..] == [2, 3, 4]);
    info.coverage.clone_from(&stored.coverage);
    info.permute_coverage(from_fn(|to| became.iter().position(|&axis| axis == to).unwrap_or(to)));
    info.is_labels = stored.is_labels;
    info.optics = stored.optics;
    Ok((info, became))
}

impl Source for Relabelled {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        let stored = self.stored.layout();
        let mut chunk = [1; 5];
        for (from, to) in self.became.into_iter().enumerate() {
            chunk[to] = stored.chunk[from];
        }
        Layout { chunk, ..stored }
    }

    fn read(&self, region: &Region, into: ViewMut<'_>) -> Result<()> {
        let stored = Region {
            start: self.became.map(|axis| region.start[axis]),
            shape: self.became.map(|axis| region.shape[axis]),
        };
        self.stored.read(&stored, into.permuted(self.became))
    }

    fn files(&self) -> Vec<PathBuf> {
        self.stored.files()
    }
}
