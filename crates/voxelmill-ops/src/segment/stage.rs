//! The two stages that every operation on objects has: find them, then make an image of them.

use voxelmill_core::{Cancel, Error, Result, host, voxels};
use voxelmill_engine::contract::{Staged, Value};
use voxelmill_engine::{Image, Summary};

use super::components::{Components, Found};

type Finish = dyn Fn(Vec<Found>, &Cancel) -> Result<Image> + Send + Sync;

struct FromObjects {
    surveys: Vec<Components>,
    stand_in: Image,
    finish: Box<Finish>,
}

/// The image that `finish` makes once each survey has been through its input. A plan, or an image
/// without voxels, has `stand_in` in its place.
pub fn from_objects<const N: usize>(
    surveys: [(Components, &Image); N],
    stand_in: Image,
    finish: impl Fn([Found; N], &Cancel) -> Result<Image> + Send + Sync + 'static,
) -> Result<Image> {
    let (surveys, inputs): (Vec<_>, Vec<_>) =
        surveys.into_iter().map(|(survey, input)| (survey, input.clone())).unzip();
    let finish = move |found: Vec<Found>, cancel: &Cancel| {
        finish(found.try_into().map_err(|_| Error::internal("a survey went missing"))?, cancel)
    };
    let info = stand_in.info().clone();
    Image::staged(FromObjects { surveys, stand_in, finish: Box::new(finish) }, &inputs, info)
}

impl Staged for FromObjects {
    fn surveys(&self, inputs: &[Image]) -> Result<Vec<Summary>> {
        self.surveys.iter().zip(inputs).map(|(survey, input)| survey.survey(input)).collect()
    }

    fn build(&self, _: &[Image], values: Option<Vec<Value>>, cancel: &Cancel) -> Result<Image> {
        let Some(values) = values.filter(|_| voxels(&self.stand_in.info().shape) > 0) else {
            return Ok(self.stand_in.clone());
        };
        let found = self.surveys.iter().zip(values).map(|(survey, value)| survey.found(value));
        let found = found.collect::<Result<_>>()?;
        host::in_pool(|| (self.finish)(found, cancel))
    }
}
