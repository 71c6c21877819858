//! Breaking a graph into passes, each of which is fused tile by tile.

mod goal;
mod one_tile;
pub mod sharing;

use std::collections::HashMap;
use std::sync::Arc;

use voxelmill_core::{Cancel, DType, Error, ImageInfo, Layout, Notice, Region, Result, Shape};

pub use self::goal::Goal;
use crate::contract::Value;
use crate::device_memory::resident::Resident;
use crate::graph::multipass::{Iterating, Staged};
use crate::graph::readdress::readdress;
use crate::graph::{Image, Summary, window};
use crate::graph::{KeepLevel, Work, inputs_first};
use crate::stages::sharing::{Shared, computed_inputs, replace, shared_steps};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::{Store, Stored, check_scratch_space};

/// Each prepass computes the whole chain before it again, so the image is stored after this many
/// stages.
const STAGES_PER_CHECKPOINT: usize = 8;

/// Whether `goals` are one pass with nothing stored.
pub fn is_one_pass(goals: &[Goal]) -> bool {
    goals.iter().all(|goal| {
        goal.shape() == goals[0].shape() && !goal.inputs().iter().any(Image::has_stages)
    }) && shared_steps(goals).is_empty()
}

/// Runs passes, or only plans them.
pub trait Passes {
    const PLANS_ONLY: bool;

    fn cancel(&self) -> Cancel {
        Cancel::default()
    }

    /// Runs or plans one pass. `goals` have one shape and no stages, and `stored_bytes` of the host
    /// budget are taken. Gives a value for each summary, unless it only plans.
    fn pass(&mut self, goals: &[Goal], stored_bytes: usize) -> Result<Vec<Option<Value>>>;

    fn notify(&self, _notices: &[Notice]) {}

    /// Whether a pass would fit the best device.
    fn fits(&self, goals: &[Goal], stored_bytes: usize) -> bool;

    /// Whether a GPU works alone, and has room for `goal` as a single tile and for images of `beside`
    /// bytes.
    fn fits_one_tile(&self, _goal: &Goal, _beside: usize, _stored_bytes: usize) -> bool {
        false
    }

    /// Allocates room for an image on the best device, if it has any. If the device shares the
    /// host's memory, it may take at most `host_bytes`. A pass that fails to fill the image gives
    /// it up.
    fn allocate_resident(&mut self, info: &ImageInfo, host_bytes: usize) -> Option<Arc<Resident>>;

    /// Whether the disk for stores has room for `bytes`.
    fn has_scratch(&self, bytes: usize) -> bool {
        check_scratch_space(bytes).is_ok()
    }

    fn store(&mut self, info: &ImageInfo, in_memory: bool) -> Result<Arc<dyn Stored>> {
        Ok(Arc::new(if Self::PLANS_ONLY {
            Store::stand_in(info, in_memory)
        } else {
            Store::new(info, in_memory)?
        }))
    }

    /// Whether every prepass's values are known from an earlier run. No image is then kept, since
    /// only one pass reads it.
    fn knows_prepasses(&self) -> bool {
        false
    }

    /// The values to build a stage from. `found` holds what its prepasses computed, and `prepasses`
    /// is their number.
    fn values(
        &mut self,
        _prepasses: usize,
        found: Option<Vec<Value>>,
    ) -> Result<Option<Vec<Value>>> {
        Ok(found)
    }
}

/// Puts passes in order, and keeps what they leave for each other.
pub struct Stager<'a, P> {
    passes: &'a mut P,
    /// Stores go to disk once they would take more host memory than this.
    store_budget: usize,
    pub stored_bytes: usize,
    pub scratch_bytes: usize,
    resolved: HashMap<usize, Resolved>,
    /// How many enclosing stages are waiting for the image that is being resolved.
    waiting_stages: usize,
    /// The checkpoints by id, each with the host memory that it takes if it is on a device that
    /// shares it.
    checkpoints: HashMap<usize, (Image, usize)>,
    /// The stores of released checkpoints.
    spare: Vec<Arc<dyn Stored>>,
}

struct Resolved {
    /// Held so that its id is not reused.
    _original: Image,
    image: Image,
    /// The most stages on a path back to a source or a checkpoint.
    stages: usize,
}

impl<'a, P: Passes> Stager<'a, P> {
    pub fn new(passes: &'a mut P, host_budget: usize) -> Self {
        Self {
            passes,
            store_budget: host_budget / 2,
            stored_bytes: 0,
            scratch_bytes: 0,
            resolved: HashMap::new(),
            waiting_stages: 0,
            checkpoints: HashMap::new(),
            spare: Vec::new(),
        }
    }

    /// Runs all the passes that `goals` need, and gives the value of each summary. Goals of one
    /// shape share a pass, and steps that several passes have in common are computed once.
    pub fn run_goals(&mut self, mut goals: Vec<Goal>) -> Result<Vec<Option<Value>>> {
        for input in goals.iter_mut().flat_map(Goal::inputs_mut) {
            *input = self.resolve(input)?;
        }
        let mut values = vec![None; goals.len()];
        let mut waiting: Vec<_> = goals.into_iter().enumerate().collect();
        self.compute_shared_steps(&mut waiting, &mut values)?;
        while let Some(shape) = waiting.first().map(|(_, goal)| goal.shape()) {
            let (places, group): (Vec<_>, Vec<_>) =
                waiting.extract_if(.., |(_, goal)| goal.shape() == shape).unzip();
            for (place, value) in
                places.into_iter().zip(self.passes.pass(&group, self.stored_bytes)?)
            {
                values[place] = value;
            }
        }
        Ok(values)
    }

    /// Computes once each step that several passes or reductions would read. Goals that this
    /// completes are removed from `waiting`.
    fn compute_shared_steps(
        &mut self,
        waiting: &mut Vec<(usize, Goal)>,
        values: &mut [Option<Value>],
    ) -> Result<()> {
        let mut declined = Vec::new();
        loop {
            let goals: Vec<_> = waiting.iter().map(|(_, goal)| goal.clone()).collect();
            let is_new =
                |shared: &Shared| !declined.iter().any(|old: &Image| old.id() == shared.image.id());
            let Some(Shared { image, keeping, broadcast, merged_reductions }) =
                shared_steps(&goals).into_iter().find(is_new)
            else {
                return Ok(());
            };
            let mut substitutes = HashMap::new();
            if let Some(merged_reductions) =
                merged_reductions.filter(|each| self.has_room(each.bytes()))
            {
                self.stored_bytes += merged_reductions.bytes();
                let (places, mut group): (Vec<_>, Vec<_>) =
                    waiting.extract_if(.., |(_, goal)| merged_reductions.takes(goal)).unzip();
                for (reduction, summary, result) in merged_reductions.reductions {
                    group.push(Goal::Summarize(summary));
                    substitutes.insert(reduction.id(), result);
                }
                for (place, value) in
                    places.into_iter().zip(self.passes.pass(&group, self.stored_bytes)?)
                {
                    values[place] = value;
                }
            } else {
                let kept = self.keep_box(&image, broadcast, keeping)?;
                if kept.id() == image.id() {
                    declined.push(image);
                    continue;
                }
                substitutes.insert(image.id(), kept);
            }
            replace(waiting.iter_mut().flat_map(|(_, goal)| goal.inputs_mut()), substitutes)?;
        }
    }

    /// An equal image in which the reductions that are broadcast have been computed. It has no stages.
    pub fn keep_broadcasts(&mut self, mut image: Image) -> Result<Image> {
        let goal = Goal::Deliver { image: image.clone(), layout: Layout::MEMORY, sink: None };
        let mut substitutes = HashMap::new();
        for shared in shared_steps(&[goal]).into_iter().filter(|each| each.broadcast.is_some()) {
            let mut step = shared.image.clone();
            replace(std::iter::once(&mut step), substitutes.clone())?;
            let kept = self.keep_box(&step, shared.broadcast, shared.keeping)?;
            substitutes.insert(shared.image.id(), kept);
        }
        replace(std::iter::once(&mut image), substitutes)?;
        Ok(image)
    }

    /// As `keep`, for an image of which only `region` is read.
    fn keep_box(
        &mut self,
        image: &Image,
        region: Option<Region>,
        keeping: KeepLevel,
    ) -> Result<Image> {
        let info = image.info();
        let Some(region) = region.filter(|region| region.shape != info.shape) else {
            return self.keep(image, keeping);
        };
        let crop_info = ImageInfo::new(info.axes, region.shape, info.dtype);
        let crop = window::crop(image, region.start, crop_info)?;
        let kept = self.keep(&crop, keeping)?;
        if kept.id() == crop.id() {
            return Ok(image.clone());
        }
        readdress(&kept, info.clone(), move |part| part.relative_to(&region.start))
    }

    /// Computes and stores `image`, and gives an image that reads the stored copy. Gives `image`
    /// itself if there is no room.
    fn keep(&mut self, image: &Image, keeping: KeepLevel) -> Result<Image> {
        let info = image.info();
        let bytes = image.info().bytes();
        if image.stored().is_some_and(|source| source.layout() == Resident::LAYOUT) {
            return Ok(image.clone());
        }
        if let Some(resident) =
            self.passes.allocate_resident(info, self.store_budget - self.stored_bytes)
        {
            let shared = resident.host_bytes();
            self.stored_bytes += shared;
            self.run_goals(vec![Goal::Park { image: image.clone(), resident: resident.clone() }])?;
            if resident.is_held() {
                return Image::new(Work::Resident(resident), vec![image.clone()], info.clone());
            }
            self.stored_bytes -= shared;
        }
        let is_storable = match keeping {
            KeepLevel::OnDevice => false,
            KeepLevel::InMemory => self.has_room(bytes),
            KeepLevel::OnDisk => self.can_store(bytes),
            KeepLevel::Always => true,
        };
        if !is_storable {
            return Ok(image.clone());
        }
        let store = self.store(image)?;
        self.run_goals(vec![Goal::write(image.clone(), store.clone())])?;
        Ok(Image::source(store))
    }

    /// Stores `image` if there is room, and releases the checkpoints that it was computed from.
    fn checkpoint(&mut self, image: &Image) -> Result<Image> {
        if image.stored().is_some() {
            return Ok(image.clone());
        }
        let info = image.info();
        let steps = inputs_first(std::slice::from_ref(image), Image::id, computed_inputs);
        let bytes_before = self.stored_bytes;
        let mut kept = self.keep(image, KeepLevel::OnDevice)?;
        let shared_bytes =
            if kept.id() == image.id() { 0 } else { self.stored_bytes - bytes_before };
        if kept.id() == image.id() {
            let is_alike = |store: &Arc<dyn Stored>| kind(store.info()) == kind(info);
            let store = match self.spare.iter().position(is_alike) {
                Some(place) => self.spare.swap_remove(place),
                None if self.can_store(info.bytes()) => self.store(image)?,
                None => return Ok(kept),
            };
            self.run_goals(vec![Goal::write(image.clone(), store.clone())])?;
            let work = Work::Checkpoint(Arc::new(Checkpoint::new(store)));
            kept = Image::new(work, vec![image.clone()], info.clone())?;
        }
        for step in steps {
            let Some((old, bytes)) = self.checkpoints.remove(&step.id()) else { continue };
            self.stored_bytes -= bytes;
            match old.work() {
                Work::Resident(resident) => resident.give_up(),
                Work::Checkpoint(checkpoint) => self.spare.extend(checkpoint.release()),
                _ => {}
            }
        }
        self.checkpoints.insert(kept.id(), (kept.clone(), shared_bytes.min(info.bytes())));
        Ok(kept)
    }

    /// Whether memory has room for `bytes`, or the disk can spare them.
    fn can_store(&self, bytes: usize) -> bool {
        let wanted = self.scratch_bytes.saturating_add(bytes).saturating_mul(2);
        self.has_room(bytes) || self.passes.has_scratch(wanted)
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.stored_bytes.saturating_add(bytes) <= self.store_budget
    }

    /// Runs the passes that `image` depends on, and gives an equal image without stages.
    pub fn resolve(&mut self, image: &Image) -> Result<Image> {
        if !image.has_stages() {
            return Ok(image.clone());
        }
        if let Some(known) = self.resolved.get(&image.id()) {
            return Ok(known.image.clone());
        }
        let own_stages = usize::from(matches!(image.work(), Work::Staged(_)));
        self.waiting_stages += own_stages;
        let inputs =
            image.inputs().iter().map(|input| self.resolve(input)).collect::<Result<Vec<_>>>()?;
        self.waiting_stages -= own_stages;
        let behind = image.inputs().iter().filter_map(|input| self.resolved.get(&input.id()));
        let mut stages = own_stages + behind.map(|known| known.stages).max().unwrap_or(0);
        let built = match image.work() {
            Work::Source(_) | Work::Tiled(_) | Work::Resident(_) | Work::Checkpoint(_) => {
                Image::new(image.work().clone(), inputs, image.info().clone())?
            }
            Work::Keep(_) if self.passes.knows_prepasses() => inputs[0].clone(),
            Work::Keep(keeping) => self.keep(&inputs[0], *keeping)?,
            Work::Staged(operation) => {
                match self.compute_in_one_tile(image, &**operation, &inputs)? {
                    Some(whole) => whole,
                    None => self.run_stage(&**operation, &inputs)?,
                }
            }
            Work::Iterating(operation) => self.iterate(&**operation, &inputs)?,
        };
        // Some notices are known only once a prepass has run.
        self.passes.notify(built.notices());
        let mut built = self.resolve(&built)?;
        same_kind(&built, image)?;
        let has_prepass_after = self.waiting_stages > 0 && !self.passes.knows_prepasses();
        if has_prepass_after && stages >= STAGES_PER_CHECKPOINT {
            built = self.checkpoint(&built)?;
            stages = 0;
        }
        let resolved = Resolved { _original: image.clone(), image: built.clone(), stages };
        self.resolved.insert(image.id(), resolved);
        Ok(built)
    }

    fn run_stage(&mut self, operation: &dyn Staged, inputs: &[Image]) -> Result<Image> {
        let values = self.prepass(operation.prepasses(inputs)?)?;
        operation.build(inputs, values, &self.passes.cancel())
    }

    /// Runs the prepasses, and gives their values. A plan gives None, unless the pass is skipped.
    fn prepass(&mut self, mut prepasses: Vec<Summary>) -> Result<Option<Vec<Value>>> {
        let count = prepasses.len();
        // Resolve their inputs even if the values are known, so that known values are consumed in
        // the order in which they were recorded.
        for input in prepasses.iter_mut().flat_map(|prepass| &mut prepass.inputs) {
            *input = self.resolve(input)?;
        }
        let found = if self.passes.knows_prepasses() {
            None
        } else if let [prepass] = &prepasses[..]
            && self.leaves_out(prepass)
        {
            Some(vec![prepass.operation.finish(None)?])
        } else {
            self.run_goals(prepasses.into_iter().map(Goal::Summarize).collect())?
                .into_iter()
                .collect()
        };
        self.passes.values(count, found)
    }

    fn leaves_out(&self, prepass: &Summary) -> bool {
        prepass.operation.optional_bytes().is_some_and(|bytes| {
            !self.has_room(bytes)
                || !self.passes.fits(&[Goal::Summarize(prepass.clone())], self.stored_bytes)
        })
    }

    fn shortcut_fits(&self, image: &Image) -> bool {
        let goal = Goal::Deliver { image: image.clone(), layout: Layout::MEMORY, sink: None };
        let stored_bytes = self.store_budget.min(self.stored_bytes + image.info().bytes());
        // If a computed input had to leave the device to make room, all its steps would join the
        // pass, which might then not fit at all.
        let steps = inputs_first(std::slice::from_ref(image), Image::id, computed_inputs);
        let has_computed_resident = steps.iter().any(|step| {
            matches!(step.work(), Work::Resident(_)) && step.inputs()[0].stored().is_none()
        });
        (!has_computed_resident || self.passes.fits_one_tile(&goal, 0, stored_bytes))
            && self.passes.fits(&[goal], stored_bytes)
    }

    fn iterate(&mut self, operation: &dyn Iterating, inputs: &[Image]) -> Result<Image> {
        if let Some(shortcut) = operation.shortcut(inputs)? {
            let image = self.resolve(&shortcut)?;
            // Keep the result, since otherwise each tile of a later step would compute all of it
            // again.
            if self.shortcut_fits(&image) {
                return self.keep(&image, KeepLevel::Always);
            }
        }
        let start = operation.start(inputs)?;
        let mut current = self.store(&start)?;
        let mut spare = self.store(&start)?;
        self.run_goals(vec![Goal::write(start.clone(), current.clone())])?;
        let mut last = None;
        for passes in 1.. {
            let (next, measurement) =
                operation.step(inputs, &Image::source(current.clone()), last.as_ref())?;
            same_kind(&next, &start)?;
            last = self
                .run_goals(vec![Goal::write(next, spare.clone()), Goal::Summarize(measurement)])?
                .pop()
                .flatten();
            std::mem::swap(&mut current, &mut spare);
            // A plan has no value, and one pass stands for all.
            if last.as_ref().is_none_or(|value| operation.is_done(passes, value)) {
                break;
            }
        }
        operation.finish(inputs, Image::source(current))
    }

    fn store(&mut self, like: &Image) -> Result<Arc<dyn Stored>> {
        let info = like.info();
        let bytes = like.info().bytes();
        let in_memory = self.has_room(bytes);
        let total = if in_memory { &mut self.stored_bytes } else { &mut self.scratch_bytes };
        *total = total.saturating_add(bytes);
        self.passes.store(info, in_memory)
    }
}

fn kind(info: &ImageInfo) -> (Shape, DType) {
    (info.shape, info.dtype)
}

fn same_kind(built: &Image, promised: &Image) -> Result<()> {
    if kind(built.info()) == kind(promised.info()) {
        Ok(())
    } else {
        Err(Error::internal("a stage changed its promised shape or type"))
    }
}
