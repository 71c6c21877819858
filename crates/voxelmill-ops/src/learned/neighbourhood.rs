//! Finding the boxes that meet a box, among many.

use foldhash::HashMap;

use super::objects::Bounds;
use crate::common::volume::indices;

/// A grid of cubes, each with the boxes that reach into it. Boxes are numbered as they are added.
pub struct Neighbourhood {
    /// The logarithm of a cube's side.
    shift: u32,
    boxes: Vec<Bounds>,
    cubes: HashMap<(usize, [i32; 3]), Vec<u32>>,
}

impl Neighbourhood {
    /// For boxes that are about `length` long.
    pub fn new(length: usize) -> Self {
        Self { shift: length.max(8).ilog2() + 2, boxes: Vec::new(), cubes: HashMap::default() }
    }

    fn cubes_of(&self, bounds: &Bounds) -> impl Iterator<Item = [i32; 3]> + use<> {
        let low = bounds.low.map(|at| at >> self.shift);
        let high = bounds.high.map(|at| ((at - 1) >> self.shift) + 1);
        let cubes = indices(Bounds { low, high }.lengths());
        cubes.map(move |at| std::array::from_fn(|axis| low[axis] + at[axis] as i32))
    }

    pub fn add(&mut self, frame: usize, bounds: Bounds) {
        for cube in self.cubes_of(&bounds) {
            self.cubes.entry((frame, cube)).or_default().push(self.boxes.len() as u32);
        }
        self.boxes.push(bounds);
    }

    /// The boxes from number `first` on that meet `bounds`, once each.
    pub fn meeting(
        &self,
        frame: usize,
        bounds: Bounds,
        first: usize,
    ) -> impl Iterator<Item = usize> {
        self.cubes_of(&bounds).flat_map(move |cube| {
            let listed = self.cubes.get(&(frame, cube)).map_or(&[][..], Vec::as_slice);
            let later = &listed[listed.partition_point(|&nth| (nth as usize) < first)..];
            later.iter().map(|&nth| nth as usize).filter(move |&nth| {
                let common = bounds.meet(&self.boxes[nth]);
                !common.is_empty() && common.low.map(|at| at >> self.shift) == cube
            })
        })
    }
}
