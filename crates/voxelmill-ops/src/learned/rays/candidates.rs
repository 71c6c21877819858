//! The pass that gathers each tile's candidates and decides those that it can.

use std::array::from_fn;
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use voxelmill_core::{
    Cancel, Cover, Error, Layout, Region, Result, Shape, Source, ViewMut, host, voxels,
};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Properties, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

use super::RaysToLabels;
use super::directions::Directions;
use super::star::{LONGEST_RAYS, Star};
use super::suppress::{precedence, rank, survivors};
use crate::common::{elements, elements_mut};
use crate::learned::objects::Bounds;
use crate::learned::tile::{Tile, clear, launch, most_held, place_of, with_channels};
use crate::learned::{X, Z, lists_records, parts_of};
use crate::segment::{table, table_of};

/// How far the stars of a plane and of a volume are first assumed to reach, in pixels.
const USUAL_REACH: [usize; 2] = [64, 32];
/// The words of a record before its lengths: its kind, t, z, y, x and the probability.
const HEAD: usize = 6;
const UNDECIDED: u32 = 0;
const KEPT: u32 = 1;
/// A record whose z, y and x are how far a tile's stars reach. Its t says whether the tile had to
/// assume how far those of other tiles do.
const REACH: u32 = 2;

#[derive(Clone)]
pub struct Search {
    pub directions: Arc<Directions>,
    pub max_overlap: f32,
    /// The probability, and the distances unless they are `in_memory`.
    inputs: Vec<Image>,
    /// Distances that the host holds. Only the candidates' are read, which are a small part.
    in_memory: Option<Arc<dyn Source>>,
    shape: Shape,
    grid: [usize; 3],
    threshold: f32,
    border: [usize; 3],
    /// In cells. A wider one leaves fewer candidates undecided, and changes no result.
    halo: [usize; 3],
    /// No star is assumed to reach further from its centre.
    reach: [usize; 3],
}

/// Words of a partial, which is not always aligned.
fn words_of(bytes: &[u8]) -> Cow<'_, [u32]> {
    bytemuck::try_cast_slice(bytes)
        .map_or_else(|_| bytemuck::pod_collect_to_vec(bytes).into(), Cow::from)
}

/// The records of all tiles.
pub struct Found<'a> {
    parts: Vec<Cow<'a, [u32]>>,
    rays: usize,
}

impl<'a> Found<'a> {
    pub fn read(value: &'a Value, rays: usize) -> Self {
        Self { parts: parts_of(value).iter().map(|part| words_of(part)).collect(), rays }
    }

    fn records(&self) -> impl Iterator<Item = &[u32]> {
        self.parts.iter().flat_map(|part| part.chunks_exact(HEAD + self.rays))
    }

    /// In the order in which they are decided.
    pub fn stars(&self, directions: &Directions) -> Vec<Star<'_>> {
        let records: Vec<_> = self.records().filter(|record| record[0] != REACH).collect();
        let stars = records.into_par_iter().with_min_len(256).map(|record| {
            let centre = from_fn(|axis| record[2 + axis] as i32);
            let lengths = bytemuck::cast_slice(&record[HEAD..]);
            let probability = f32::from_bits(record[5]);
            let mut star = Star::new(record[1] as usize, centre, probability, lengths, directions);
            star.is_kept = record[0] == KEPT;
            star
        });
        let mut stars: Vec<_> = stars.collect();
        stars.par_sort_unstable_by_key(precedence);
        stars
    }
}

impl Search {
    pub fn new(
        [distances, probability]: &[Image; 2],
        directions: Directions,
        grid: [usize; 3],
        options: &RaysToLabels,
    ) -> Self {
        let in_memory = distances.as_source().filter(|source| source.layout() == Layout::MEMORY);
        let mut inputs = vec![probability.clone()];
        inputs.extend(in_memory.is_none().then(|| distances.clone()));
        let along_axes = |length| [if directions.is_flat { 0 } else { length }, length, length];
        let reach = along_axes(USUAL_REACH[usize::from(!directions.is_flat)]);
        Self {
            max_overlap: options.max_overlap as f32,
            inputs,
            in_memory: in_memory.cloned(),
            shape: probability.info().shape,
            grid,
            threshold: options.threshold as f32,
            border: along_axes(options.border),
            halo: from_fn(|axis| (3 * reach[axis] / 2).div_ceil(grid[axis])),
            reach,
            directions: Arc::new(directions),
        }
    }

    pub fn summary(&self) -> Summary {
        Summary {
            operation: Arc::new(self.clone()),
            inputs: self.inputs.clone(),
            shape: self.shape,
        }
    }

    /// The search to repeat, if a tile relied on a reach that some star exceeds.
    pub fn widened(&self, found: &Found<'_>) -> Option<Self> {
        let mut reach = self.reach;
        let mut was_assumed = false;
        for record in found.records().filter(|record| record[0] == REACH) {
            was_assumed |= record[1] != 0;
            reach = from_fn(|axis| reach[axis].max(record[2 + axis] as usize));
        }
        (was_assumed && reach != self.reach).then(|| Self { reach, ..self.clone() })
    }

    fn held(&self, region: &Region) -> Region {
        Tile::new(region, self.halo, &self.shape).held
    }

    /// The lengths that the list has for each candidate.
    fn listed_rays(&self) -> usize {
        if self.in_memory.is_some() { 0 } else { self.directions.count() }
    }

    /// Reads the lengths of the candidates in `list`. Neighbours mostly follow each other there, and are read together.
    fn read_lengths(
        &self,
        source: &dyn Source,
        held: &Region,
        list: &[[u32; 2]],
    ) -> Result<Vec<f32>> {
        const BATCH: usize = 1024;
        let rays = self.directions.count();
        let mut lengths = table(0.0, rays * list.len())?;
        let width = held.shape[X] as u32;
        let batches = list.par_chunks(BATCH).zip(lengths.par_chunks_mut(BATCH * rays));
        batches.try_for_each(|(batch, mut lengths)| {
            let mut by_ray = Vec::new();
            for run in batch.chunk_by(|one, next| one[0] + 1 == next[0] && next[0] % width != 0) {
                let [t, z, y, x] = place_of(held, run[0][0] as usize);
                let region = Region { start: [t, 0, z, y, x], shape: [1, rays, 1, 1, run.len()] };
                by_ray.resize(region.voxels(), 0.0_f32);
                let into = ViewMut::dense(bytemuck::cast_slice_mut(&mut by_ray), region.shape, 4);
                source.read(&region, into)?;
                let own;
                (own, lengths) = lengths.split_at_mut(by_ray.len());
                for (nth, lengths) in own.chunks_mut(rays).enumerate() {
                    let read = by_ray[nth..].iter().step_by(run.len());
                    lengths.iter_mut().zip(read).for_each(|(to, from)| *to = *from);
                }
            }
            Ok(())
        })?;
        Ok(lengths)
    }

    /// Whether the cell at `index` of `held` lies beyond the border.
    fn is_inside(&self, held: &Region, index: u32) -> bool {
        let [_, cell @ ..] = place_of(held, index as usize);
        (0..3).all(|axis| {
            cell[axis] >= self.border[axis] && cell[axis] + self.border[axis] < self.shape[Z + axis]
        })
    }

    fn star<'a>(&self, held: &Region, record: &[u32], lengths: &'a [f32]) -> Star<'a> {
        let [frame, cell @ ..] = place_of(held, record[0] as usize);
        let along = |axis: usize| (cell[axis] * self.grid[axis]) as i32;
        let centre = [along(0), along(1), along(2)];
        Star::new(frame, centre, f32::from_bits(record[1]), lengths, &self.directions)
    }

    fn check_lengths(&self, lengths: &[f32]) -> Result<()> {
        let most = LONGEST_RAYS[usize::from(!self.directions.is_flat)];
        lengths.iter().find(|&&length| length > most).map_or(Ok(()), |length| {
            Err(Error::input(format!(
                "rays_to_labels: a ray is {length} pixels long, and at most {most} can be drawn. Check that the distances are a network's output in pixels."
            )))
        })
    }

    /// The records of the tile `own`, from the `count` candidates that it holds.
    fn decide<'a>(
        &'a self,
        own: &Region,
        count: usize,
        star: impl Fn(usize) -> Star<'a> + Sync,
        cancel: &Cancel,
    ) -> Result<Vec<u32>> {
        let held = self.held(own);
        let in_pixels = |region: &Region| {
            let Bounds { low, high } = Bounds::of_region(region);
            let scaled = |ends: [i32; 3]| from_fn(|axis| ends[axis] * self.grid[axis] as i32);
            Bounds { low: scaled(low), high: scaled(high) }
        };
        let [own, known, whole] = [own, &held, &Region::whole(self.shape)].map(in_pixels);
        let is_exposed = |bounds: &Bounds| {
            (0..3).any(|axis| {
                let reach = self.reach[axis] as i32;
                known.low[axis] > 0 && bounds.low[axis] - reach < known.low[axis]
                    || known.high[axis] < whole.high[axis]
                        && bounds.high[axis] + reach > known.high[axis]
            })
        };
        let reach = [const { AtomicI32::new(0) }; 3];
        let measured = |nth: usize| {
            let star = star(nth);
            for (axis, reach) in reach.iter().enumerate() {
                let centre = star.centre[axis];
                let own = (centre - star.bounds.low[axis]).max(star.bounds.high[axis] - 1 - centre);
                // Reading first spares the threads from fighting over it.
                if own > reach.load(Relaxed) {
                    reach.fetch_max(own, Relaxed);
                }
            }
            star
        };
        let left =
            survivors(count, &measured, &self.directions, self.max_overlap, &is_exposed, cancel)?;
        let mut words = vec![REACH, (known != whole).into()];
        words.extend(reach.map(|reach| reach.into_inner() as u32));
        words.resize(HEAD + self.directions.count(), 0);
        for star in left.iter().filter(|star| own.holds(star.centre)) {
            words.extend([if star.is_kept { KEPT } else { UNDECIDED }, star.frame as u32]);
            words.extend(star.centre.map(|at| at as u32));
            words.push(star.probability.to_bits());
            words.extend(bytemuck::cast_slice::<_, u32>(star.lengths));
        }
        Ok(words)
    }
}

impl Tiled for Search {
    fn describe(&self) -> String {
        format!("rays_to_labels with {} rays", self.directions.count())
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        let channels = if input == 0 { 1 } else { self.directions.count() };
        with_channels(self.held(&part.region), channels).into()
    }

    /// The threads share one tile. With a tile each, their halos would cost more than the waiting saves.
    fn properties(&self) -> Properties {
        Properties { is_serial: true, ..Properties::default() }
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        10.0 * voxels(&extents.inputs[0]) as f64
    }

    /// Every cell may be a candidate.
    fn host_bytes(&self, extents: Extents<'_>) -> usize {
        let read = 4 * (self.directions.count() - self.listed_rays());
        voxels(&extents.inputs[0]).saturating_mul(size_of::<Star<'_>>() + read)
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let held = self.held(&work.part.region);
        let volume = held.voxels() / held.shape[0];
        let rays = self.listed_rays();
        let probabilities = &elements::<f32>(work.inputs[0].data)[..held.voxels()];
        let (count, list) = elements_mut::<u32>(work.output).split_at_mut(1);
        let candidates = probabilities.iter().enumerate().filter(|cell| *cell.1 > self.threshold);
        count[0] = 0;
        for ((index, probability), record) in candidates.zip(list.chunks_exact_mut(2 + rays)) {
            count[0] += 1;
            record[..2].copy_from_slice(&[index as u32, probability.to_bits()]);
            if let Some(input) = work.inputs.get(1) {
                let first = index / volume * rays * volume + index % volume;
                let lengths = elements::<u32>(input.data)[first..].iter().step_by(volume);
                record[2..].iter_mut().zip(lengths).for_each(|(to, from)| *to = *from);
            }
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output, stream, .. } = work;
        let held = self.held(&part.region);
        let rays = self.listed_rays();
        clear(stream, output, 1)?;
        let files = &[include_str!("candidates.cl")];
        let kernel = Kernel::new("list_candidates", files, stream.limits().group_size);
        let buffers = [inputs[0].data, inputs[inputs.len() - 1].data, output];
        let volume = Arg::Size(held.voxels() / held.shape[0]);
        let more = [volume, Arg::Size(rays), Arg::F32(self.threshold)];
        launch(stream, &kernel, [held.voxels(), 1 + rays], &buffers, &more)
    }
}

impl Summarizing for Search {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        let words = most_held(tile, self.halo, &self.shape).saturating_mul(2 + self.listed_rays());
        words.saturating_add(1).saturating_mul(4)
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let held = self.held(tile);
        let rays = self.directions.count();
        let record = 2 + self.listed_rays();
        let count = bytemuck::pod_read_unaligned::<u32>(&fetch(0..4)?) as usize;
        let bytes = fetch(4..4 + 4 * record * count)?;
        let list = words_of(&bytes);
        let cancel = Cancel::of_this_thread();
        let words = host::in_pool(|| {
            let mut read = Vec::new();
            if let Some(source) = &self.in_memory {
                read = self.read_lengths(&**source, &held, list.as_chunks().0)?;
            }
            let lengths_of = |nth: usize| match self.in_memory {
                Some(_) => &read[nth * rays..][..rays],
                None => bytemuck::cast_slice(&list[nth * record + 2..][..rays]),
            };
            // Candidates at the border sort last, and are cut off.
            let mut inside = table_of(count, |nth| {
                let [index, probability] = [0, 1].map(|word| list[nth * record + word]);
                let is_inside = self.is_inside(&held, index);
                (
                    if is_inside { rank(f32::from_bits(probability)) } else { u32::MAX },
                    index,
                    nth as u32,
                )
            })?;
            let counted = inside.par_iter().with_min_len(1024).filter(|key| key.0 < u32::MAX);
            counted.try_for_each(|key| self.check_lengths(lengths_of(key.2 as usize)))?;
            inside.par_sort_unstable();
            inside.truncate(inside.partition_point(|key| key.0 < u32::MAX));
            let star = |place: usize| {
                let nth = inside[place].2 as usize;
                self.star(&held, &list[nth * record..], lengths_of(nth))
            };
            self.decide(tile, inside.len(), star, &cancel)
        })?;
        Ok(bytemuck::cast_slice(&words).to_vec())
    }

    lists_records!();
}
