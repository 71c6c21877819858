//! The two stages that every operation on objects has: find them, then make an image of them.

use voxelmill_core::{Cancel, Error, ImageInfo, Result, host, voxels};
use voxelmill_engine::contract::Value;
use voxelmill_engine::{Image, Staged, Summary};

use super::components::{Components, Found, Painting};
use super::label_runs::{self, Labelled};

/// It is given what the prepasses found, the runs of any labels, and the inputs that remain. A plan
/// has found nothing.
type Finish =
    dyn Fn(Option<Vec<Found>>, Option<Value>, &[Image], &Cancel) -> Result<Image> + Send + Sync;

/// `Staged::in_one_tile` for the same image. Its inputs are those of the prepasses, and then any
/// labels or other images.
pub type InOneTile = Box<dyn Fn(&[Image]) -> Result<Image> + Send + Sync>;

struct FromObjects {
    /// One for each of the first inputs.
    prepasses: Vec<Components>,
    /// Whether the next input is labels.
    has_labels: bool,
    in_one_tile: Option<InOneTile>,
    finish: Box<Finish>,
}

/// The image that `finish` makes once each prepass has run over its input. `placeholder` is used
/// instead during planning, and for an image without voxels.
pub fn from_objects<const N: usize>(
    prepasses: [(Components, &Image); N],
    placeholder: Image,
    in_one_tile: InOneTile,
    finish: impl Fn([Found; N], &Cancel) -> Result<Image> + Send + Sync + 'static,
) -> Result<Image> {
    let finish = move |found, _, cancel: &Cancel| finish(found, cancel);
    staged(prepasses, None, placeholder, Some(in_one_tile), finish)
}

/// As [`from_objects`], where `finish` gives `painting`, which a GPU can make by itself.
pub fn painted_from_objects(
    (prepass, input): (Components, &Image),
    placeholder: Image,
    painting: Painting,
    finish: impl Fn(Found, &Cancel) -> Result<Image> + Send + Sync + 'static,
) -> Result<Image> {
    let components = prepass.clone();
    let info = placeholder.info().clone();
    let paint =
        Box::new(move |inputs: &[Image]| components.in_one_tile(&inputs[0], painting, &info));
    from_objects([(prepass, input)], placeholder, paint, move |[found], cancel| {
        finish(found, cancel)
    })
}

/// As [`from_objects`], with the runs of `labels` from the same pass.
pub fn from_objects_and_labels<const N: usize>(
    prepasses: [(Components, &Image); N],
    labels: &Image,
    placeholder: Image,
    in_one_tile: Option<InOneTile>,
    finish: impl Fn([Found; N], Labelled, &Cancel) -> Result<Image> + Send + Sync + 'static,
) -> Result<Image> {
    let shape = labels.info().shape;
    staged(prepasses, Some(labels), placeholder, in_one_tile, move |found, runs, cancel| {
        finish(found, Labelled::read(shape, runs.ok_or_else(missing)?, cancel)?, cancel)
    })
}

/// As [`from_objects`], where `finish` also reads `images`. It is given None during planning.
pub fn from_objects_and_images<const N: usize>(
    prepasses: [(Components, &Image); N],
    images: &[&Image],
    info: ImageInfo,
    in_one_tile: InOneTile,
    finish: impl Fn(Option<[Found; N]>, &[Image], &Cancel) -> Result<Image> + Send + Sync + 'static,
) -> Result<Image> {
    let (prepasses, mut inputs) = separated(prepasses);
    inputs.extend(images.iter().copied().cloned());
    let finish =
        Box::new(move |found: Option<Vec<Found>>, _, images: &[Image], cancel: &Cancel| {
            let found = found.map(|found| found.try_into().map_err(|_| missing())).transpose()?;
            finish(found, images, cancel)
        });
    let in_one_tile = Some(in_one_tile);
    Image::staged(FromObjects { prepasses, has_labels: false, in_one_tile, finish }, &inputs, info)
}

fn separated<const N: usize>(
    prepasses: [(Components, &Image); N],
) -> (Vec<Components>, Vec<Image>) {
    prepasses.into_iter().map(|(prepass, input)| (prepass, input.clone())).unzip()
}

fn missing() -> Error {
    Error::internal("a prepass went missing")
}

fn staged<const N: usize>(
    prepasses: [(Components, &Image); N],
    labels: Option<&Image>,
    placeholder: Image,
    in_one_tile: Option<InOneTile>,
    finish: impl Fn([Found; N], Option<Value>, &Cancel) -> Result<Image> + Send + Sync + 'static,
) -> Result<Image> {
    let (prepasses, mut inputs) = separated(prepasses);
    inputs.extend(labels.cloned());
    let info = placeholder.info().clone();
    let finish =
        Box::new(
            move |found: Option<Vec<Found>>, runs, _: &[Image], cancel: &Cancel| match found {
                Some(found) => finish(found.try_into().map_err(|_| missing())?, runs, cancel),
                None => Ok(placeholder.clone()),
            },
        );
    let has_labels = labels.is_some();
    Image::staged(FromObjects { prepasses, has_labels, in_one_tile, finish }, &inputs, info)
}

impl Staged for FromObjects {
    fn in_one_tile(&self, inputs: &[Image]) -> Result<Option<Image>> {
        self.in_one_tile.as_ref().map(|build| build(inputs)).transpose()
    }

    fn prepasses(&self, inputs: &[Image]) -> Result<Vec<Summary>> {
        let of_masks =
            self.prepasses.iter().zip(inputs).map(|(prepass, input)| prepass.summary(input));
        let labels = inputs.get(self.prepasses.len()).filter(|_| self.has_labels);
        of_masks.chain(labels.map(label_runs::summary)).collect()
    }

    fn build(
        &self,
        inputs: &[Image],
        values: Option<Vec<Value>>,
        cancel: &Cancel,
    ) -> Result<Image> {
        let images = &inputs[self.prepasses.len()..];
        let Some(values) = values.filter(|_| voxels(&inputs[0].info().shape) > 0) else {
            return (self.finish)(None, None, images, cancel);
        };
        let mut values = values.into_iter();
        let found =
            self.prepasses.iter().zip(&mut values).map(|(prepass, value)| prepass.found(value));
        let found = found.collect::<Result<_>>()?;
        host::in_pool(|| (self.finish)(Some(found), values.next(), images, cancel))
    }
}
