//! Breaking a graph into passes, each of which is fused tile by tile.

use std::collections::HashMap;
use std::sync::Arc;

use voxelmill_core::{Cancel, Error, ImageInfo, Layout, Notice, Result};

use crate::contract::{Iterating, Value};
pub use crate::goal::Goal;
use crate::graph::{Keeping, Work};
use crate::resident::Resident;
use crate::sharing::{Shared, replace, shared_steps};
use crate::store::{Store, Stored, check_scratch_space};
use crate::{Image, Summary};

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

    /// `goals` have one shape and no stages, and `stored_bytes` of the host budget are taken.
    /// Gives a value for each summary, unless it only plans.
    fn pass(&mut self, goals: &[Goal], stored_bytes: usize) -> Result<Vec<Option<Value>>>;

    fn notify(&self, _notices: &[Notice]) {}

    /// Whether a pass would fit the best device.
    fn fits(&self, goals: &[Goal], stored_bytes: usize) -> bool;

    /// Room on the best device, if it has that. A pass that fails to fill it gives it up.
    /// Where the device shares the host's memory, it may take at most `host_bytes`.
    fn reside(&mut self, info: &ImageInfo, host_bytes: usize) -> Option<Arc<Resident>>;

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

    /// Whether every survey's values are known from an earlier run. No image is then kept, since
    /// only one pass reads it.
    fn knows_surveys(&self) -> bool {
        false
    }

    /// The values that a stage is built from, given those `found` for its `surveys`.
    fn values(&mut self, _surveys: usize, found: Option<Vec<Value>>) -> Result<Option<Vec<Value>>> {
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
    /// The original is held so that its id is not reused.
    resolved: HashMap<usize, (Image, Image)>,
}

impl<'a, P: Passes> Stager<'a, P> {
    pub fn new(passes: &'a mut P, host_budget: usize) -> Self {
        Self {
            passes,
            store_budget: host_budget / 2,
            stored_bytes: 0,
            scratch_bytes: 0,
            resolved: HashMap::new(),
        }
    }

    /// Reaches every goal. Those of one shape share a pass, and what others share is computed once.
    pub fn reach(&mut self, mut goals: Vec<Goal>) -> Result<Vec<Option<Value>>> {
        for input in goals.iter_mut().flat_map(Goal::inputs_mut) {
            *input = self.resolve(input)?;
        }
        let mut values = vec![None; goals.len()];
        let mut waiting: Vec<_> = goals.into_iter().enumerate().collect();
        self.share(&mut waiting, &mut values)?;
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

    /// Computes, once each, the steps that several passes or reductions would read. Goals that are
    /// reached on the way leave `waiting`.
    fn share(
        &mut self,
        waiting: &mut Vec<(usize, Goal)>,
        values: &mut [Option<Value>],
    ) -> Result<()> {
        let mut declined = Vec::new();
        loop {
            let goals: Vec<_> = waiting.iter().map(|(_, goal)| goal.clone()).collect();
            let is_new =
                |shared: &Shared| !declined.iter().any(|old: &Image| old.id() == shared.image.id());
            let Some(Shared { image, keeping, alongside }) =
                shared_steps(&goals).into_iter().find(is_new)
            else {
                return Ok(());
            };
            let mut substitutes = HashMap::new();
            if let Some(alongside) = alongside.filter(|each| self.has_room(each.bytes())) {
                self.stored_bytes += alongside.bytes();
                let (places, mut group): (Vec<_>, Vec<_>) =
                    waiting.extract_if(.., |(_, goal)| alongside.takes(goal)).unzip();
                for (reduction, summary, result) in alongside.reductions {
                    group.push(Goal::Summarize(summary));
                    substitutes.insert(reduction.id(), result);
                }
                for (place, value) in
                    places.into_iter().zip(self.passes.pass(&group, self.stored_bytes)?)
                {
                    values[place] = value;
                }
            } else {
                let kept = self.keep(&image, keeping)?;
                if kept.id() == image.id() {
                    declined.push(image);
                    continue;
                }
                substitutes.insert(image.id(), kept);
            }
            replace(waiting.iter_mut().flat_map(|(_, goal)| goal.inputs_mut()), substitutes)?;
        }
    }

    /// An image that reads what `image` gives, or that image itself if there is no room.
    fn keep(&mut self, image: &Image, keeping: Keeping) -> Result<Image> {
        let (info, bytes) = (image.info(), image.info().bytes());
        if image.stored().is_some_and(|source| source.layout() == Resident::LAYOUT) {
            return Ok(image.clone());
        }
        if let Some(resident) = self.passes.reside(info, self.store_budget - self.stored_bytes) {
            let shared = if resident.device.uses_host_memory() { bytes } else { 0 };
            self.stored_bytes += shared;
            self.reach(vec![Goal::Park { image: image.clone(), resident: resident.clone() }])?;
            if resident.is_held() {
                return Image::new(Work::Resident(resident), vec![image.clone()], info.clone());
            }
            self.stored_bytes -= shared;
        }
        let is_storable = match keeping {
            Keeping::OnDevice => false,
            Keeping::InMemory => self.has_room(bytes),
            Keeping::OnDisk => {
                let wanted = self.scratch_bytes.saturating_add(bytes).saturating_mul(2);
                self.has_room(bytes) || self.passes.has_scratch(wanted)
            }
            Keeping::Always => true,
        };
        if !is_storable {
            return Ok(image.clone());
        }
        let store = self.store(image)?;
        self.reach(vec![Goal::write(image.clone(), store.clone())])?;
        Ok(Image::source(store))
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.stored_bytes.saturating_add(bytes) <= self.store_budget
    }

    /// Runs the passes that `image` depends on, and gives an equal image without stages.
    pub fn resolve(&mut self, image: &Image) -> Result<Image> {
        if !image.has_stages() {
            return Ok(image.clone());
        }
        if let Some((_, known)) = self.resolved.get(&image.id()) {
            return Ok(known.clone());
        }
        let inputs =
            image.inputs().iter().map(|input| self.resolve(input)).collect::<Result<Vec<_>>>()?;
        let built = match image.work() {
            Work::Source(_) | Work::Tiled(_) | Work::Resident(_) => {
                Image::new(image.work().clone(), inputs, image.info().clone())?
            }
            Work::Keep(_) if self.passes.knows_surveys() => inputs[0].clone(),
            Work::Keep(keeping) => self.keep(&inputs[0], *keeping)?,
            Work::Staged(operation) => {
                let values = self.survey(operation.surveys(&inputs)?)?;
                operation.build(&inputs, values, &self.passes.cancel())?
            }
            Work::Iterating(operation) => self.iterate(&**operation, &inputs)?,
        };
        // Some are known only once a survey has run.
        self.passes.notify(built.notices());
        let built = self.resolve(&built)?;
        same_kind(&built, image)?;
        self.resolved.insert(image.id(), (image.clone(), built.clone()));
        Ok(built)
    }

    /// None in a plan, unless the pass is left out.
    fn survey(&mut self, mut surveys: Vec<Summary>) -> Result<Option<Vec<Value>>> {
        let count = surveys.len();
        // Their own stages come first, also among what is known.
        for input in surveys.iter_mut().flat_map(|survey| &mut survey.inputs) {
            *input = self.resolve(input)?;
        }
        let found = if self.passes.knows_surveys() {
            None
        } else if let [survey] = &surveys[..]
            && self.leaves_out(survey)
        {
            Some(vec![survey.operation.finish(None)?])
        } else {
            self.reach(surveys.into_iter().map(Goal::Summarize).collect())?.into_iter().collect()
        };
        self.passes.values(count, found)
    }

    fn leaves_out(&self, survey: &Summary) -> bool {
        survey.operation.optional_bytes().is_some_and(|bytes| {
            !self.has_room(bytes)
                || !self.passes.fits(&[Goal::Summarize(survey.clone())], self.stored_bytes)
        })
    }

    fn iterate(&mut self, operation: &dyn Iterating, inputs: &[Image]) -> Result<Image> {
        if let Some(shortcut) = operation.shortcut(inputs)? {
            let image = self.resolve(&shortcut)?;
            let goal = Goal::Deliver { image: image.clone(), layout: Layout::MEMORY, sink: None };
            // Kept, or else each tile of a later step would repeat all of it.
            if self
                .passes
                .fits(&[goal], self.store_budget.min(self.stored_bytes + image.info().bytes()))
            {
                return self.keep(&image, Keeping::Always);
            }
        }
        let start = operation.start(inputs)?;
        let (mut current, mut spare) = (self.store(&start)?, self.store(&start)?);
        self.reach(vec![Goal::write(start.clone(), current.clone())])?;
        let mut last = None;
        for passes in 1.. {
            let (next, measurement) =
                operation.step(inputs, &Image::source(current.clone()), last.as_ref())?;
            same_kind(&next, &start)?;
            last = self
                .reach(vec![Goal::write(next, spare.clone()), Goal::Summarize(measurement)])?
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
        let (info, bytes) = (like.info(), like.info().bytes());
        let in_memory = self.has_room(bytes);
        let total = if in_memory { &mut self.stored_bytes } else { &mut self.scratch_bytes };
        *total = total.saturating_add(bytes);
        self.passes.store(info, in_memory)
    }
}

fn same_kind(built: &Image, promised: &Image) -> Result<()> {
    let kind = |image: &Image| (image.info().shape, image.info().dtype);
    if kind(built) == kind(promised) {
        Ok(())
    } else {
        Err(Error::internal("a stage changed its promised shape or type"))
    }
}
