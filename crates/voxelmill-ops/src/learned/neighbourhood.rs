//! Finding the boxes that meet a box, among many.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::objects::Bounds;

/// A grid of cubes, each with the boxes that reach into it. Boxes are numbered as they are added.
pub struct Neighbourhood {
    /// The logarithm of a cube's side.
    shift: u32,
    boxes: Vec<Bounds>,
    cubes: HashMap<(usize, [i32; 3]), SmallVec<[u32; 8]>>,
}

impl Neighbourhood {
    /// For boxes that are about `length` long.
    pub fn new(length: usize) -> Self {
        Self { shift: length.max(8).ilog2() + 2, boxes: Vec::new(), cubes: HashMap::default() }
    }

    #[inline]
    fn cube_at(&self, [z, y, x]: [i32; 3]) -> [i32; 3] {
        [z >> self.shift, y >> self.shift, x >> self.shift]
    }

    fn cubes_of(&self, bounds: &Bounds) -> impl Iterator<Item = [i32; 3]> + use<> {
        let first = self.cube_at(bounds.low);
        let last = self.cube_at([bounds.high[0] - 1, bounds.high[1] - 1, bounds.high[2] - 1]);
        std::iter::successors(Some(first), move |&[z, y, x]| {
            if x < last[2] {
                Some([z, y, x + 1])
            } else if y < last[1] {
                Some([z, y + 1, first[2]])
            } else {
                (z < last[0]).then_some([z + 1, first[1], first[2]])
            }
        })
    }

    pub fn add(&mut self, frame: usize, bounds: Bounds) {
        for cube in self.cubes_of(&bounds) {
            self.cubes.entry((frame, cube)).or_default().push(self.boxes.len() as u32);
        }
        self.boxes.push(bounds);
    }

    /// The boxes that meet `bounds`, once each.
    pub fn meeting(&self, frame: usize, bounds: Bounds) -> impl Iterator<Item = usize> {
        self.cubes_of(&bounds).flat_map(move |cube| {
            let listed = self.cubes.get(&(frame, cube)).map_or(&[][..], SmallVec::as_slice);
            listed.iter().map(|&nth| nth as usize).filter(move |&nth| {
                let common = bounds.meet(&self.boxes[nth]);
                !common.is_empty() && self.cube_at(common.low) == cube
            })
        })
    }
}
