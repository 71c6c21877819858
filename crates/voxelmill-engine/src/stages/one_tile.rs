//! Computing a stage whole on a GPU, in place of its prepasses and the host's work between them.

use std::sync::Arc;

use voxelmill_core::{Result, voxels};

use super::sharing::computed_inputs;
use super::{Goal, Passes, Stager};
use crate::device_memory::resident::Resident;
use crate::graph::multipass::Staged;
use crate::graph::persisted::Persisted;
use crate::graph::{Image, KeepLevel, Work, inputs_first};
use crate::storage::store::Store;

/// A larger input is first brought to the device by a pass of its own, which has many lanes.
const ONE_LANE_BYTES: usize = 4 << 20;

impl<P: Passes> Stager<'_, P> {
    /// Gives an image that reads the result on the device. None if the stage has no such form or
    /// does not fit. `inputs` are those of `stage`, without stages of their own.
    pub(super) fn compute_in_one_tile(
        &mut self,
        stage: &Image,
        operation: &dyn Staged,
        inputs: &[Image],
    ) -> Result<Option<Image>> {
        let info = stage.info();
        let on_device =
            |input: &Image| Image::source(Arc::new(Store::nowhere(input.info(), Resident::LAYOUT)));
        let stand_ins: Vec<_> = inputs.iter().map(on_device).collect();
        let Some(image) = operation.in_one_tile(&stand_ins)?.filter(|_| voxels(&info.shape) > 0)
        else {
            return Ok(None);
        };
        let far = inputs.iter().filter(|input| is_far(input));
        let bytes = far.fold(info.bytes(), |sum, input| sum.saturating_add(input.info().bytes()));
        let trial = Goal::Deliver { image, layout: Resident::LAYOUT, sink: None };
        if !self.passes.fits_one_tile(&trial, bytes, self.stored_bytes) {
            return Ok(None);
        }

        let mut near: Vec<Image> = Vec::new();
        for input in inputs {
            let earlier = inputs.iter().zip(&near).find(|(other, _)| other.id() == input.id());
            near.push(match earlier {
                Some((_, copy)) => copy.clone(),
                None if is_far(input) => self.keep(input, KeepLevel::OnDevice)?,
                None => input.clone(),
            });
        }
        let Some(whole) = operation.in_one_tile(&near)? else { return Ok(None) };
        let result = self.keep(&whole, KeepLevel::OnDevice)?;
        for (_, copy) in inputs.iter().zip(&near).filter(|(input, copy)| input.id() != copy.id()) {
            if let Work::Resident(resident) = copy.work()
                && resident.is_held()
            {
                self.stored_bytes -= resident.host_bytes().min(self.stored_bytes);
                resident.give_up();
            }
        }
        let Work::Resident(resident) = result.work() else { return Ok(None) };
        if P::PLANS_ONLY {
            if whole.properties().may_decline {
                let general = self.run_stage(operation, inputs)?;
                self.resolve(&general)?;
            }
            return Ok(Some(Image::source(resident.clone())));
        }
        // If the device fails, or a later pass needs the room, the stage runs after all.
        let lineage = Image::new(stage.work().clone(), inputs.to_vec(), info.clone())?;
        Ok(Some(Image::source(Persisted::on_device(resident.clone(), lineage))))
    }
}

fn is_far(input: &Image) -> bool {
    let steps = inputs_first(std::slice::from_ref(input), Image::id, computed_inputs);
    let stored = steps.into_iter().filter_map(Image::stored);
    let on_host = stored.filter(|source| source.layout() != Resident::LAYOUT);
    on_host.map(|source| source.info().bytes()).any(|bytes| bytes > ONE_LANE_BYTES)
}
