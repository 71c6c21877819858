//! Flooding an image from seeds, which is the work of the watershed and of reconstruction.
//!
//! A voxel's *level* is the least, over all paths from a seed, of the greatest height on the path.
//! That is reconstruction by erosion. The watershed adds a *distance*, which counts the steps
//! within a level, and a *label*, the smallest among the neighbours of least level and distance.
//! Each has one solution, whatever the order of the work.
//!
//! A volume that fits is solved whole. Otherwise it is divided into a lattice of cells, and only the
//! cells' faces are stored. A pass solves each tile of cells afresh from the faces around it, and
//! skips the tiles around which nothing has changed. Levels and distances only fall, and labels
//! follow them, so the passes end. The result is then solved once more for whatever reads it.
//! A flood that cannot leave small objects needs no faces, only a halo (`confined`).

mod changes;
mod confined;
mod cpu;
mod gpu;
mod lattice;
mod queue;
mod solve;

use std::sync::Arc;

use voxelmill_core::{Cancel, DType, ImageInfo, Result, Shape, voxels};
use voxelmill_engine::contract::Value;
use voxelmill_engine::{Image, Iterating, Staged, Summary};

use self::changes::Changes;
use self::confined::Confined;
use self::lattice::Lattice;
use self::solve::{Goal, Solve};
use super::Z;
use super::runs::blank;
use crate::common::keys::Order;
use crate::common::volume::indices;

/// One core solves a volume of up to this many voxels sooner than several passes on all cores do.
const MAX_WHOLE_VOXELS: usize = 1 << 26;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// The inputs are the heights, uint32 markers and optionally a boolean mask. It gives labels.
    Watershed,
    /// The inputs are the heights and the starting levels, of one type. It gives the levels.
    Reconstruction,
}

/// What is known about how far a flood can go.
#[derive(Clone, Copy)]
pub enum Span {
    Any,
    /// No two voxels that it can join are further apart than this along z, y and x.
    Within([usize; 3]),
    /// It is part of a `Staged::in_one_tile`.
    OneTile,
}

#[derive(Clone)]
pub struct Flood {
    pub name: &'static str,
    pub rule: Rule,
    /// The type of the heights.
    pub dtype: DType,
    /// The flood rises through the heights in this order.
    pub order: Order,
    /// Along how many axes at once two neighbours may differ.
    pub connectivity: usize,
    pub result: ImageInfo,
}

impl Flood {
    pub fn apply(self, inputs: &[Image]) -> Result<Image> {
        let info = self.result.clone();
        if voxels(&info.shape) == 0 {
            return Ok(blank(&info));
        }
        Image::staged(self, inputs, info)
    }

    /// As `apply`, but with no passes of its own if `span` allows that.
    pub fn over(self, span: Span, inputs: &[Image]) -> Result<Image> {
        match span {
            Span::OneTile => {
                self.solved(Lattice::of_one_cell(self.shape()), Goal::InOneTile, inputs)
            }
            Span::Within(halo) if self.lattice().has_room_for(halo) => {
                let info = self.result.clone();
                Image::tiled(Confined { flood: self, halo, images: inputs.len() }, inputs, info)
            }
            Span::Within(_) | Span::Any => self.apply(inputs),
        }
    }

    fn shape(&self) -> Shape {
        self.result.shape
    }

    /// Levels are held in one word of 32 bits, or in two.
    fn level_words(&self) -> usize {
        self.dtype.size().div_ceil(4)
    }

    /// The words that a face stores for each voxel.
    fn face_words(&self) -> usize {
        self.level_words() + if self.rule == Rule::Watershed { 2 } else { 0 }
    }

    /// The steps along z, y and x to each neighbour, in C order.
    fn neighbours(&self) -> Vec<[isize; 3]> {
        let steps = indices([3; 3]).map(|step| step.map(|index| index as isize - 1));
        let is_neighbour = |step: &[isize; 3]| {
            let axes = || (0..3).filter(|&axis| step[axis] != 0);
            (1..=self.connectivity).contains(&axes().count())
                && axes().all(|axis| self.shape()[Z + axis] > 1)
        };
        steps.filter(is_neighbour).collect()
    }

    fn solved(&self, lattice: Lattice, goal: Goal, inputs: &[Image]) -> Result<Image> {
        let info = if let Goal::Faces(_) = goal { lattice.faces() } else { self.result.clone() };
        let images = inputs.len() - usize::from(lattice.has_faces());
        Image::tiled(Solve { flood: self.clone(), lattice, goal, images }, inputs, info)
    }

    fn lattice(&self) -> Lattice {
        Lattice::over(self.shape(), self.face_words())
    }
}

impl Staged for Flood {
    fn in_one_tile(&self, inputs: &[Image]) -> Result<Option<Image>> {
        self.clone().over(Span::OneTile, inputs).map(Some)
    }

    fn prepasses(&self, _: &[Image]) -> Result<Vec<Summary>> {
        Ok(Vec::new())
    }

    fn build(&self, inputs: &[Image], _: Option<Vec<Value>>, _: &Cancel) -> Result<Image> {
        let lattice = self.lattice();
        if lattice.has_faces() {
            Image::iterating(self.clone(), inputs, self.result.clone())
        } else {
            self.solved(lattice, Goal::Result, inputs)
        }
    }
}

impl Iterating for Flood {
    fn shortcut(&self, inputs: &[Image]) -> Result<Option<Image>> {
        let is_small = self.shape()[Z..].iter().product::<usize>() <= MAX_WHOLE_VOXELS;
        let whole = || self.solved(Lattice::of_one_cell(self.shape()), Goal::Result, inputs);
        is_small.then(whole).transpose()
    }

    fn start(&self, _: &[Image]) -> Result<Image> {
        Ok(blank(&self.lattice().faces()))
    }

    fn step(
        &self,
        inputs: &[Image],
        state: &Image,
        last: Option<&Value>,
    ) -> Result<(Image, Summary)> {
        let lattice = self.lattice();
        let dirty = last.map(changes::dirty_cells).transpose()?;
        let inputs = [inputs, std::slice::from_ref(state)].concat();
        let next = self.solved(lattice, Goal::Faces(dirty), &inputs)?;
        let changes = Summary {
            operation: Arc::new(Changes(lattice)),
            inputs: vec![next.clone(), state.clone()],
            shape: state.info().shape,
        };
        Ok((next, changes))
    }

    fn is_done(&self, _: usize, last: &Value) -> bool {
        matches!(last, Value::Bytes(cells) if cells.is_empty())
    }

    fn finish(&self, inputs: &[Image], state: Image) -> Result<Image> {
        self.solved(self.lattice(), Goal::Result, &[inputs, &[state]].concat())
    }
}
