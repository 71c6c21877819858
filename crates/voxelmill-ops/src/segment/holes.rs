//! Filling the holes of a mask, or of each labelled object.

use std::array::from_fn;

use foldhash::HashMap;
use voxelmill_core::{Axis, Cancel, DType, ImageInfo, Result};
use voxelmill_engine::{Correction, Image};

use super::components::{Components, Foreground, Found, Objects, Painting};
use super::label_runs::{Labelled, holds_labels};
use super::runs::{Run, RunImage, blank, painted, table};
use super::stage::{from_objects_and_labels, painted_from_objects};
use super::{X, Y, Z, connectivity, without_fill};
use crate::common::keys::{Key, with_key};
use crate::declare::{Call, Operation, operation};

/// Fill the background that has no path to the border, as SciPy's `binary_fill_holes` does.
///
/// # Input
/// A mask gives a boolean mask. Integer labels keep their numbers and type: a hole takes the label
/// that surrounds it, and a gap between objects stays. Of integers, only a NumPy array that holds
/// just 0 and 1, or 0 and 255 in uint8, and is not uint32, counts as a mask.
///
/// # Examples
/// ```python
/// >>> vm.fill_holes(np.array([0, 1, 0, 0, 1, 0])).tolist()
/// [False, True, True, True, True, False]
/// >>> vm.fill_holes(np.array([0, 7, 0, 7, 0, 9])).tolist()
/// [0, 7, 7, 7, 0, 9]
/// ```
#[operation(by_timepoint, input = "mask", takes_labels, menus = &["segmentation"], title = "Fill holes")]
pub struct FillHoles {
    /// Along how many axes at once a path through the background may step.
    #[param(default = 1, min = 1, advanced)]
    #[param(expected = "a whole number from 1 to the number of spatial axes")]
    pub connectivity: usize,
}

impl Operation for FillHoles {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        let filled = fill(image, connectivity(Some(self.connectivity), info, call)?)?;
        let is_flat = |axis: Axis| info.shape[axis.index()] == 1;
        Ok(if info.axes.spatial().iter().any(is_flat) {
            filled.corrected(FLAT_STACKS)
        } else {
            filled
        })
    }
}

const KEEPS_LABELS: Correction =
    Correction { key: "holes keep labels", reason: "fill_holes, which now keeps labels" };

const FLAT_STACKS: Correction =
    Correction { key: "holes of one plane", reason: "fill_holes of a stack with one plane" };

fn fill(image: &Image, connectivity: usize) -> Result<Image> {
    let (image, info) = (&without_fill(image)?, image.info().clone());
    let prepass = Components::new("fill_holes", image, Foreground::Zero, connectivity);
    if !holds_labels(info.dtype) {
        let info = info.with_dtype(DType::Bool);
        return painted_from_objects(
            (prepass, image),
            blank(&info),
            Painting::Enclosed,
            move |found, cancel| without_holes(found, &info, cancel),
        );
    }
    let placeholder = blank(&info);
    let finish = move |[found]: [Found; 1], Labelled { image, labels }, cancel: &Cancel| {
        let [gaps] = found.objects(cancel)?;
        let owners = owners(&gaps.image, &holes(&gaps, &info)?, &image, cancel)?;
        Ok(with_key!(info.dtype.size(), K => painted(&info, move |row, columns, voxels| {
            let bytes = |place: u32| K::truncated(labels[place as usize]).to_ne_bytes();
            let zero = K::truncated(0).to_ne_bytes();
            voxels.fill(zero);
            image.paint(row, columns, voxels, bytes);
            gaps.image.paint(row, columns, voxels, |gap| owners[gap as usize].map_or(zero, bytes));
        })))
    };
    Ok(from_objects_and_labels([(prepass, image)], image, placeholder, None, finish)?
        .corrected(KEEPS_LABELS))
}

/// The boolean mask of everything but the gaps at the border. `gaps` are a mask's background.
pub fn without_holes(gaps: Found, info: &ImageInfo, cancel: &Cancel) -> Result<Image> {
    let [gaps] = gaps.objects(cancel)?;
    let is_hole = holes(&gaps, info)?;
    Ok(painted(info, move |row, columns, voxels| {
        voxels.fill([1]);
        gaps.image.paint(row, columns, voxels, |gap| [is_hole[gap as usize].into()]);
    }))
}

/// For each gap, whether it does not touch the border. An axis of length one has no border.
fn holes(gaps: &Objects, info: &ImageInfo) -> Result<Vec<bool>> {
    let is_point = info.shape[Z..] == [1; 3];
    let is_border = |axis: usize, at: usize| {
        (info.shape[axis] > 1 || is_point) && (at == 0 || at + 1 == info.shape[axis])
    };
    let mut is_hole = table(true, gaps.count())?;
    for row in 0..gaps.image.rows() {
        let [_, z, y] = gaps.image.locate(row);
        let is_outer_row = is_border(Z, z) || is_border(Y, y);
        let runs = gaps.image.row(row);
        // In an inner row, only the first and the last run can touch the border.
        let step = if is_outer_row { 1 } else { runs.len().max(2) - 1 };
        for run in runs.iter().step_by(step) {
            let span = run.columns();
            if is_outer_row || is_border(X, span.start) || is_border(X, span.end - 1) {
                is_hole[run.value as usize] = false;
            }
        }
    }
    Ok(is_hole)
}

/// The lowest and highest index along z, y and x.
#[derive(Clone, Copy)]
struct Bounds([[u32; 3]; 2]);

impl Bounds {
    const NONE: Self = Self([[u32::MAX; 3], [0; 3]]);

    fn add(&mut self, [_, z, y]: [usize; 3], run: Run) {
        let [first, last] = [run.start, run.end - 1].map(|x| [z as u32, y as u32, x]);
        let [low, high] = self.0;
        self.0 = [from_fn(|a| low[a].min(first[a])), from_fn(|a| high[a].max(last[a]))];
    }

    fn holds(&self, other: &Self) -> bool {
        (0..3)
            .all(|axis| self.0[0][axis] <= other.0[0][axis] && other.0[1][axis] <= self.0[1][axis])
    }
}

/// For each hole, the label that surrounds it. A gap between several objects has none, but an
/// object that lies within a hole does not count.
fn owners(
    gaps: &RunImage,
    is_hole: &[bool],
    objects: &RunImage,
    cancel: &Cancel,
) -> Result<Vec<Option<u32>>> {
    let mut of_holes = table(Bounds::NONE, is_hole.len())?;
    let mut of_objects = HashMap::default();
    for row in 0..gaps.rows() {
        cancel.check()?;
        let place = gaps.locate(row);
        gaps.row(row).iter().for_each(|&run| of_holes[run.value as usize].add(place, run));
        for &run in objects.row(row) {
            of_objects.entry((place[0], run.value)).or_insert(Bounds::NONE).add(place, run);
        }
    }
    let mut owners = table(None, is_hole.len())?;
    let mut is_shared = table(false, is_hole.len())?;
    for row in 0..gaps.rows() {
        cancel.check()?;
        let [volume, z, y] = gaps.locate(row);
        let beside = [[z.wrapping_sub(1), y], [z + 1, y], [z, y.wrapping_sub(1)], [z, y + 1]];
        let beside = beside.into_iter().filter(|&[z, y]| z < gaps.shape[Z] && y < gaps.shape[Y]);
        for run in gaps.row(row).iter().filter(|run| is_hole[run.value as usize]) {
            let hole = run.value as usize;
            let columns = run.columns();
            let in_row = objects.within(row, columns.start.saturating_sub(1)..columns.end + 1);
            let in_others = (beside.clone())
                .flat_map(|[z, y]| objects.within(gaps.row_at([volume, z, y]), columns.clone()));
            for label in in_row.chain(in_others).map(|run| run.value) {
                if owners[hole] != Some(label)
                    && !of_holes[hole].holds(&of_objects[&(volume, label)])
                {
                    is_shared[hole] |= owners[hole].replace(label).is_some();
                }
            }
        }
    }
    owners
        .iter_mut()
        .zip(is_shared)
        .for_each(|(owner, is_shared)| *owner = owner.filter(|_| !is_shared));
    Ok(owners)
}
