//! Flooding one volume after another on the CPU, in the order of rising levels.

use std::array::from_fn;
use std::collections::VecDeque;

use voxelmill_core::{Cancel, Region, Result, Shape};
use voxelmill_engine::contract::CpuWork;

use super::Rule;
use super::lattice::{Frame, WORD};
use super::queue::{Entry, Queue};
use super::solve::Solve;
use crate::common::keys::{Key, with_key};
use crate::common::volume::indices;
use crate::common::{elements, elements_mut};
use crate::segment::{X, Z};

/// The level, and then the height in a reconstruction. In a watershed the second is the distance in
/// its high half and the label in its low half, so that the least voxel has the label to pass on.
type Voxel = [u64; 2];

/// The distance of a voxel that the flood never reaches.
const FAR: u64 = (u32::MAX as u64) << 32;
/// Marks a voxel that the flood may still reach. Its level is its height until then.
const DRY: u64 = u64::MAX;
const VOXELS_PER_CHECK: usize = 1 << 14;

pub fn scratch(solve: &Solve, held: &Shape) -> Vec<usize> {
    let padded = solve.lattice.padded(held).into_iter().fold(1, usize::saturating_mul);
    // The queue holds indices of 32 bits.
    vec![if u32::try_from(padded).is_ok() { padded * size_of::<Voxel>() } else { 1 << 60 }]
}

pub fn queue_bytes(held: &Shape) -> usize {
    held[Z..].iter().copied().fold(size_of::<Entry>(), usize::saturating_mul)
}

pub fn run(solve: &Solve, mut work: CpuWork<'_>) -> Result<()> {
    let frame = solve.frame(&work.part.region);
    let [depth, height, width] = frame.padded();
    let voxels = &mut elements_mut::<Voxel>(work.scratch.remove(0))[..depth * height * width];
    let step = |[z, y, x]: [isize; 3]| (z * height as isize + y) * width as isize + x;
    let steps: Vec<_> = solve.flood.neighbours().into_iter().map(step).collect();
    let top = u64::MAX >> (64 - 32 * solve.flood.level_words());
    let mut volume = Volume { solve, frame: &frame, voxels, steps: &steps, top, nth: 0 };
    for nth in 0..frame.volumes() {
        volume.nth = nth;
        let Some(place) = volume.place_in(&work.part.region) else { continue };
        volume.load_ring(&work);
        with_key!(solve.flood.dtype.size(), K => volume.load::<K>(&work));
        match solve.flood.rule {
            Rule::Watershed => volume.flood(work.cancel)?,
            Rule::Reconstruction => volume.reconstruct(work.cancel)?,
        }
        volume.store(place, &mut work);
    }
    Ok(())
}

struct Volume<'a> {
    solve: &'a Solve,
    frame: &'a Frame,
    voxels: &'a mut [Voxel],
    /// From a voxel's index to those of its neighbours, ascending.
    steps: &'a [isize],
    /// The highest level.
    top: u64,
    /// Which of the frame's volumes it is.
    nth: usize,
}

impl Volume<'_> {
    /// Which of the output's volumes this is, if any.
    fn place_in(&self, region: &Region) -> Option<usize> {
        let volume = self.frame.around.start[0] + self.nth;
        let offset = |axis: usize, at: usize| {
            region.range(axis).contains(&at).then(|| at - region.start[axis])
        };
        if self.solve.gives_faces() {
            return offset(0, volume);
        }
        let channels = self.frame.lattice.image[1];
        Some(offset(0, volume / channels)? * region.shape[1] + offset(1, volume % channels)?)
    }

    /// The index of the first voxel of each held row.
    fn rows(&self) -> Vec<usize> {
        let [depth, height, _] = self.frame.inner();
        indices([depth, height, 1]).map(|place| self.frame.index(place)).collect()
    }

    fn load_ring(&mut self, work: &CpuWork<'_>) {
        let records = work.inputs.get(self.solve.images).map(|input| elements::<u32>(input.data));
        let [depth, height, width] = self.frame.padded();
        let ring = self.frame.lattice.ring();
        let inner = self.frame.inner();
        let level_words = self.solve.flood.level_words();
        for (row, [z, y, _]) in indices([depth, height, 1]).enumerate() {
            let is_held = z.wrapping_sub(ring[0]) < inner[0] && y.wrapping_sub(ring[1]) < inner[1];
            for x in (0..width).step_by(if is_held { inner[2] + 1 } else { 1 }) {
                let start = self.frame.word_of_ring(self.nth, [z, y, x]);
                let stored = records.zip(start).map_or(&[0; 4][..], |(all, start)| &all[start..]);
                let number = |nth: usize| u64::from(stored[nth]);
                let level =
                    self.top ^ (0..level_words).map(|nth| number(nth) << (32 * nth)).sum::<u64>();
                self.voxels[row * width + x] = match self.solve.flood.rule {
                    Rule::Watershed => {
                        [level, FAR ^ number(level_words) << 32 | number(level_words + 1)]
                    }
                    Rule::Reconstruction => [level, level],
                };
            }
        }
    }

    fn load<K: Key>(&mut self, work: &CpuWork<'_>) {
        let order = self.solve.flood.order;
        let width = self.frame.inner()[2];
        let rows = self.rows();
        for (row, &first) in rows.iter().enumerate() {
            let start = (self.nth * rows.len() + row) * width;
            let voxels = &mut self.voxels[first..][..width];
            let heights = &elements::<K>(work.inputs[0].data)[start..][..width];
            if self.solve.flood.rule == Rule::Reconstruction {
                let seeds = &elements::<K>(work.inputs[1].data)[start..][..width];
                for ((voxel, &height), &seed) in voxels.iter_mut().zip(heights).zip(seeds) {
                    let height = order.key(height);
                    *voxel = [order.key(seed).max(height).into(), height.into()];
                }
                continue;
            }
            let markers = &elements::<u32>(work.inputs[1].data)[start..][..width];
            for ((voxel, &height), &marker) in voxels.iter_mut().zip(heights).zip(markers) {
                let rest = if marker == 0 { DRY } else { marker.into() };
                *voxel = [order.key_of_number(height).into(), rest];
            }
            if self.solve.has_mask() {
                let pairs = voxels.iter_mut().zip(&work.inputs[2].data[start..]);
                pairs.filter(|pair| *pair.1 == 0).for_each(|(voxel, _)| *voxel = [self.top, FAR]);
            }
        }
    }

    /// Visits the voxels by rising level and distance, so a voxel's first offer is its best, and
    /// the neighbours that decide its label come before it.
    fn flood(&mut self, cancel: &Cancel) -> Result<()> {
        let mut queue = Queue::new();
        for index in 0..self.voxels.len() {
            let [level, rest] = self.voxels[index];
            if rest < FAR && self.neighbours(index).any(|other| self.voxels[other][1] == DRY) {
                queue.push(Entry { level, distance: (rest >> 32) as u32, index: index as u32 });
            }
        }
        let mut batch = Vec::new();
        let mut plateau = VecDeque::<Entry>::new();
        let mut visits = 0;
        while queue.take_lowest(&mut batch) {
            batch.sort_by_key(|entry| std::cmp::Reverse(entry.distance));
            loop {
                let is_nearer = |entry: &mut Entry| {
                    plateau.front().is_none_or(|other| entry.distance <= other.distance)
                };
                let next = batch.pop_if(is_nearer).or_else(|| plateau.pop_front());
                let Some(entry) = next else { break };
                self.visit(entry, &mut queue, &mut plateau);
                visits += 1;
                if visits % VOXELS_PER_CHECK == 0 {
                    cancel.check()?;
                }
            }
        }
        Ok(())
    }

    /// A step from the ring may leave the volume, or wrap around into the ring's other side.
    #[inline]
    fn neighbours(&self, index: usize) -> impl Iterator<Item = usize> {
        let others = self.steps.iter().map(move |&step| index.wrapping_add_signed(step));
        others.filter(|&other| other < self.voxels.len())
    }

    #[inline]
    fn visit(&mut self, entry: Entry, queue: &mut Queue, plateau: &mut VecDeque<Entry>) {
        let mut least = [u64::MAX; 2];
        for &step in self.steps {
            let index = (entry.index as usize).wrapping_add_signed(step);
            let Some(other) = self.voxels.get_mut(index) else { continue };
            if other[1] != DRY {
                least = least.min(*other);
            } else if other[0] > entry.level {
                other[1] = 1 << 32;
                queue.push(Entry { level: other[0], distance: 1, index: index as u32 });
            } else {
                let distance = entry.distance + 1;
                *other = [entry.level, u64::from(distance) << 32];
                plateau.push_back(Entry { distance, index: index as u32, ..entry });
            }
        }
        let own = &mut self.voxels[entry.index as usize][1];
        if *own as u32 == 0 {
            *own |= u64::from(least[1] as u32);
        }
    }

    /// Two scans settle most voxels (Vincent, 1993), and the queue takes the rest.
    fn reconstruct(&mut self, cancel: &Cancel) -> Result<()> {
        let width = self.frame.inner()[2];
        let (earlier, later) = self.steps.split_at(self.steps.len() / 2);
        let rows = self.rows();
        for &first in &rows {
            cancel.check()?;
            (first..first + width).for_each(|index| self.lower(index, earlier));
        }
        let mut queue = Queue::new();
        for &first in rows.iter().rev() {
            cancel.check()?;
            for index in (first..first + width).rev() {
                self.lower(index, later);
                let level = self.voxels[index][0];
                let can_lower = |&step: &isize| {
                    let [other, height] = self.voxels[index.wrapping_add_signed(step)];
                    other > level.max(height)
                };
                if later.iter().any(can_lower) {
                    queue.push(Entry { level, distance: 0, index: index as u32 });
                }
            }
        }
        let mut batch = Vec::new();
        let mut visits = 0;
        while queue.take_lowest(&mut batch) {
            while let Some(Entry { level, index, .. }) = batch.pop() {
                for &step in self.steps {
                    let index = (index as usize).wrapping_add_signed(step);
                    let [other, height] = &mut self.voxels[index];
                    if *other > level.max(*height) {
                        *other = level.max(*height);
                        let entry = Entry { level: *other, distance: 0, index: index as u32 };
                        if *other == level { batch.push(entry) } else { queue.push(entry) }
                    }
                }
                visits += 1;
                if visits % VOXELS_PER_CHECK == 0 {
                    cancel.check()?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn lower(&mut self, index: usize, steps: &[isize]) {
        let [level, height] = self.voxels[index];
        let offers = steps.iter().map(|&step| self.voxels[index.wrapping_add_signed(step)][0]);
        self.voxels[index][0] = offers.fold(level, u64::min).max(height);
    }

    /// Writes the output's volume number `place`.
    fn store(&self, place: usize, work: &mut CpuWork<'_>) {
        let region = work.part.region;
        let flood = &self.solve.flood;
        if self.solve.gives_faces() {
            let words = region.voxels() / region.shape[0];
            self.store_faces(&region, &mut elements_mut(work.output)[place * words..][..words]);
        } else if flood.rule == Rule::Watershed {
            self.store_voxels(place, work, |[_, rest]| if rest == DRY { 0 } else { rest as u32 });
        } else {
            with_key!(flood.dtype.size(), K => {
                self.store_voxels(place, work, |[level, _]| flood.order.value(K::truncated(level)));
            });
        }
    }

    fn store_voxels<K: Key>(
        &self,
        place: usize,
        work: &mut CpuWork<'_>,
        value: impl Fn(Voxel) -> K,
    ) {
        let Region { start, shape } = work.part.region.relative_to(&self.frame.held.start);
        let [.., depth, height, _] = shape;
        let rows = elements_mut::<K>(work.output).chunks_mut(shape[X]).skip(place * depth * height);
        for (place, row) in indices([depth, height, 1]).zip(rows) {
            let first = self.frame.index(from_fn(|axis| start[Z + axis] + place[axis]));
            row.iter_mut().zip(&self.voxels[first..]).for_each(|(to, &from)| *to = value(from));
        }
    }

    fn store_faces(&self, region: &Region, output: &mut [u32]) {
        let lattice = &self.frame.lattice;
        let inner = self.frame.inner();
        let level_words = self.solve.flood.level_words();
        let cells = indices(from_fn(|axis| region.shape[1 + axis]));
        for (cell, record) in cells.zip(output.chunks_mut(region.shape[WORD])) {
            for (word, to) in region.range(WORD).zip(record) {
                let (_, within) = lattice.locate(word / lattice.words);
                let place: [_; 3] = from_fn(|axis| cell[axis] * lattice.cell[axis] + within[axis]);
                let is_held = (0..3).all(|axis| place[axis] < inner[axis]);
                let voxel = is_held.then(|| self.voxels[self.frame.index(place)]);
                let is_dry =
                    |voxel: &Voxel| self.solve.flood.rule == Rule::Watershed && voxel[1] == DRY;
                *to = match (voxel.filter(|voxel| !is_dry(voxel)), word % lattice.words) {
                    (None, _) => 0,
                    (Some([level, _]), nth) if nth < level_words => !(level >> (32 * nth)) as u32,
                    (Some([_, rest]), nth) if nth == level_words => !(rest >> 32) as u32,
                    (Some([_, rest]), _) => rest as u32,
                };
            }
        }
    }
}
