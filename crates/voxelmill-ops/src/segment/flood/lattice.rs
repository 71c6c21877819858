//! The cells into which a large volume is divided, and the box of them that one call solves.
//!
//! The faces form an image with the axes volume, z, y, x and word. So each cell has a *record*: its
//! low and high face along each divided axis. A voxel of a face holds the complements of its level
//! and distance, and then its label, so that zeros mean that the flood has not arrived.

use std::array::from_fn;

use voxelmill_core::{Axis, DType, ImageInfo, Region, Shape};

use crate::segment::{X, Z};

/// A cell is the least that a tile can hold, so small images have small cells. Large ones have the
/// largest, whose faces take least room.
const CELLS_PER_VOLUME: usize = 256;
const MIN_CELL_VOXELS: usize = 1 << 8;
const MAX_CELL_VOXELS: usize = 1 << 18;

/// The axis of the faces' image along which a record lies.
pub const WORD: usize = 4;

#[derive(Clone, Copy)]
pub struct Lattice {
    pub image: Shape,
    pub cell: [usize; 3],
    /// The words for each voxel of a face.
    pub words: usize,
}

impl Lattice {
    pub fn over(image: Shape, words: usize) -> Self {
        let mut lattice = Self { words, ..Self::of_one_cell(image) };
        let cell = &mut lattice.cell;
        let voxels = |cell: &[usize; 3]| cell.iter().copied().fold(1, usize::saturating_mul);
        let most = (voxels(cell) / CELLS_PER_VOLUME).clamp(MIN_CELL_VOXELS, MAX_CELL_VOXELS);
        while voxels(cell) > most {
            let longest = (0..3).rev().max_by_key(|&axis| cell[axis]).unwrap_or(0);
            cell[longest] = cell[longest].next_power_of_two() / 2;
        }
        lattice
    }

    pub fn of_one_cell(image: Shape) -> Self {
        Self { image, cell: from_fn(|axis| image[Z + axis]), words: 0 }
    }

    pub fn counts(&self) -> [usize; 3] {
        from_fn(|axis| self.image[Z + axis].div_ceil(self.cell[axis]))
    }

    pub fn has_faces(&self) -> bool {
        self.counts() != [1; 3]
    }

    /// Whether a cell with this halo is no larger than the two cells along each axis that a plan
    /// leaves room for.
    pub fn has_room_for(&self, halo: [usize; 3]) -> bool {
        (0..3).all(|axis| self.counts()[axis] <= 2 || 2 * halo[axis] <= self.cell[axis])
    }

    /// The voxels of one face across each axis. An axis that is not divided has no faces.
    pub fn areas(&self) -> [usize; 3] {
        let area = |axis: usize| self.cell[(axis + 1) % 3] * self.cell[(axis + 2) % 3];
        from_fn(|axis| if self.counts()[axis] > 1 { area(axis) } else { 0 })
    }

    pub fn record_words(&self) -> usize {
        2 * self.words * self.areas().iter().sum::<usize>()
    }

    pub fn faces(&self) -> ImageInfo {
        let [depth, height, width] = self.counts();
        let shape = [self.image[0] * self.image[1], depth, height, width, self.record_words()];
        ImageInfo::new(Axis::ALL.into_iter().collect(), shape, DType::U32)
    }

    /// The face, as twice its axis plus its side, that holds the `nth` voxel of a record, and the
    /// voxel's place in the cell.
    pub fn locate(&self, mut nth: usize) -> (usize, [usize; 3]) {
        let areas = self.areas();
        let mut face = 0;
        while nth >= areas[face / 2] {
            nth -= areas[face / 2];
            face += 1;
        }
        let [axis, outer, inner] = from_fn(|turn| (face / 2 + turn) % 3);
        let mut place = [0; 3];
        place[axis] = face % 2 * (self.cell[axis] - 1);
        place[outer] = nth / self.cell[inner];
        place[inner] = nth % self.cell[inner];
        (face, place)
    }

    /// The inverse of [`Self::locate`].
    fn nth_on(&self, face: usize, place: [usize; 3]) -> usize {
        let areas = self.areas();
        let [outer, inner] = from_fn(|turn| (face / 2 + 1 + turn) % 3);
        let before: usize = (0..face).map(|earlier| areas[earlier / 2]).sum();
        before + place[outer] * self.cell[inner] + place[inner]
    }

    /// The cells that hold `region` of the image, with their whole records.
    pub fn cells_of(&self, region: &Region) -> Region {
        let volume = |t: usize, c: usize| t * self.image[1] + c;
        let [frames, channels] = from_fn(|axis| region.range(axis));
        let volumes =
            volume(frames.start, channels.start)..volume(frames.end - 1, channels.end - 1) + 1;
        (0..3).fold(Region::whole(self.faces().shape).with_range(0, volumes), |cells, axis| {
            let range = region.range(Z + axis);
            let cell = self.cell[axis];
            cells.with_range(1 + axis, range.start / cell..range.end.div_ceil(cell))
        })
    }

    pub fn frame(&self, cells: &Region) -> Frame {
        let channels = self.image[1];
        let volumes = cells.range(0);
        let frames = volumes.start / channels..volumes.end.div_ceil(channels);
        let first = frames.start * channels;
        let mut held = Region::whole(self.image).with_range(0, frames.clone());
        if frames.len() == 1 {
            held = held.with_range(1, volumes.start - first..volumes.end - first);
        }
        let first = first + held.start[1];
        let mut around = Region::whole(self.faces().shape)
            .with_range(0, first..first + held.shape[0] * held.shape[1]);
        for (axis, count) in self.counts().into_iter().enumerate() {
            let own = cells.range(1 + axis);
            let cell = self.cell[axis];
            let end = self.image[Z + axis].min(own.end * cell);
            held = held.with_range(Z + axis, own.start * cell..end);
            around =
                around.with_range(1 + axis, own.start.saturating_sub(1)..count.min(own.end + 1));
        }
        Frame { lattice: *self, held, around }
    }

    /// The thickness of the ring around a frame, along each axis.
    pub fn ring(&self) -> [usize; 3] {
        from_fn(|axis| usize::from(self.image[Z + axis] > 1))
    }

    /// The lengths of one volume of `shape` with its ring.
    pub fn padded(&self, shape: &Shape) -> [usize; 3] {
        from_fn(|axis| shape[Z + axis] + 2 * self.ring()[axis])
    }
}

/// What one call solves: whole cells, within a ring of voxels whose values are given.
pub struct Frame {
    pub lattice: Lattice,
    /// The voxels of the image.
    pub held: Region,
    /// The records of those cells and of their neighbours.
    pub around: Region,
}

impl Frame {
    pub fn volumes(&self) -> usize {
        self.around.shape[0]
    }

    pub fn inner(&self) -> [usize; 3] {
        from_fn(|axis| self.held.shape[Z + axis])
    }

    pub fn padded(&self) -> [usize; 3] {
        self.lattice.padded(&self.held.shape)
    }

    /// The index in a padded volume of a place in the held one.
    pub fn index(&self, place: [usize; 3]) -> usize {
        let padded = self.padded();
        let ring = self.lattice.ring();
        (0..3).fold(0, |index, axis| index * padded[axis] + place[axis] + ring[axis])
    }

    /// How far the held voxels lie from the first voxel of the cells around them.
    pub fn lead(&self) -> [usize; 3] {
        from_fn(|axis| {
            self.held.start[Z + axis] - self.around.start[1 + axis] * self.lattice.cell[axis]
        })
    }

    /// The lengths of the cells around, as far as the image goes.
    pub fn extent(&self) -> [usize; 3] {
        from_fn(|axis| {
            let cell = self.lattice.cell[axis];
            let cells = self.around.range(1 + axis);
            self.lattice.image[Z + axis].min(cells.end * cell) - cells.start * cell
        })
    }

    /// Where the words of a voxel of the ring start among the records around. `padded` is its place
    /// in the padded volume. None beyond the image.
    pub fn word_of_ring(&self, volume: usize, padded: [usize; 3]) -> Option<usize> {
        let Lattice { cell, words, .. } = self.lattice;
        let ring = self.lattice.ring();
        let lead = self.lead();
        let extent = self.extent();
        let place: [_; 3] = from_fn(|axis| (padded[axis] + lead[axis]).wrapping_sub(ring[axis]));
        if (0..3).any(|axis| place[axis] >= extent[axis]) {
            return None;
        }
        let is_outside = |&axis: &usize| place[axis].wrapping_sub(lead[axis]) >= self.inner()[axis];
        let axis = (0..3).find(is_outside)?;
        let face = 2 * axis + usize::from(place[axis] < lead[axis]);
        let record = (0..3).fold(volume, |record, axis| {
            record * self.around.shape[1 + axis] + place[axis] / cell[axis]
        });
        let nth = self.lattice.nth_on(face, from_fn(|axis| place[axis] % cell[axis]));
        Some(record * self.around.shape[X] + nth * words)
    }
}
