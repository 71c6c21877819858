//! Flat fields as images, from the seams of a mosaic or from many planes of one camera.

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::{Evaluator, Image};

use super::Mosaic;
use super::shading::{FOLDS, Shading, across};
use crate::common::elements;
use crate::common::linear::quantile;
use crate::common::volume::indices;
use crate::declare::Operation;
use crate::params::Selector;
use crate::project::api::Bin;
use crate::slice::Slice;

const MIN_PLANES: usize = 8;
const MAX_PLANES: usize = 512;
/// The cells along each side of a plane.
const CELLS: usize = 32;

/// What an even specimen of brightness 1,000 would look like in a plane of `like`, above `background`.
fn image_of(all: &[Shading], like: &ImageInfo, background: f64) -> Image {
    let plane = like.clone().without_axis(Axis::T).without_axis(Axis::Z);
    let [_, channels, _, height, width] = plane.shape;
    let value = |[c, y, x]: [usize; 3]| {
        (background + 1e3 * all[c].flat([across(y as f64, height), across(x as f64, width)])) as f32
    };
    let info = ImageInfo {
        spacing: plane.spacing,
        channels: plane.channels,
        ..ImageInfo::new(plane.axes, plane.shape, DType::F32)
    };
    Image::of_values(info, indices([channels, height, width]).map(value).collect())
}

impl Mosaic {
    /// The flat field that the overlaps show.
    pub fn flat_field(&self, background: f64, evaluator: &mut dyn Evaluator) -> Result<Image> {
        if !self.has_one_field() || self.layout.seams().len() < FOLDS || !background.is_finite() {
            return Err(Error::input(
                "estimate_shading needs tiles of one height and width with at least four overlaps, and a finite background. Otherwise take an image of an even sample.",
            ));
        }
        let info = self.tiles[0].info();
        let all = self
            .shading(Some(background), evaluator)?
            .unwrap_or_else(|| vec![Shading::default(); info.shape[1]]);
        Ok(image_of(&all, info, background))
    }
}

/// The flat field that the planes along `t` and `z` have in common. As in `BaSiC` (Peng et al., Nature
/// Communications 8, 14836, 2017), each is the flat times a level of its own, but for sparse objects.
pub fn flat_of_planes(
    image: &Image,
    background: f64,
    evaluator: &mut dyn Evaluator,
) -> Result<Image> {
    let info = image.info();
    let [frames, channels, depth, height, width] = info.shape;
    if frames * depth < MIN_PLANES
        || height.min(width) < CELLS
        || channels == 0
        || !background.is_finite()
    {
        return Err(Error::input(format!(
            "estimate_shading needs at least {MIN_PLANES} planes of {CELLS} by {CELLS} pixels along t or z that show different places, and a finite background. Stack several fields, or take an image of an even sample."
        )));
    }
    let most_deep = (MAX_PLANES / frames).max(1);
    let steps = [(Axis::T, frames.div_ceil(MAX_PLANES)), (Axis::Z, depth.div_ceil(most_deep))];
    let steps = steps.into_iter().filter(|&(_, step)| step > 1);
    let some = steps.fold(Slice::new(), |slice, (axis, step)| {
        slice.and(axis, Selector::stepped(.., step as i64))
    });
    let bins = [height / CELLS, width / CELLS];
    let small = Bin::new([(Axis::Y, bins[0]), (Axis::X, bins[1])]).apply(&some.apply(image)?)?;
    let small = crate::convert::converted(&small, DType::F32)?;
    let [.., depth, rows, columns] = small.info().shape;
    let pixels = evaluator.pixels(&small)?;
    let median = |values: &mut dyn Iterator<Item = f64>| {
        quantile(values.filter(|value| value.is_finite()), 0.5)
    };
    let of_channel = |channel: usize| {
        let planes = elements::<f32>(&pixels).chunks_exact(rows * columns).enumerate();
        let own = planes.filter(|(plane, _)| plane / depth % channels == channel);
        let logs: Vec<Vec<_>> = own
            .map(|(_, plane)| {
                plane.iter().map(|&value| (f64::from(value) - background).ln()).collect()
            })
            .collect();
        let mut flat = vec![0.0; rows * columns];
        for _ in 0..4 {
            let level = |plane: &Vec<f64>| {
                median(&mut plane.iter().zip(&flat).map(|(own, flat)| own - flat))
            };
            let levels: Vec<_> = logs.iter().map(level).collect();
            for (cell, flat) in flat.iter_mut().enumerate() {
                *flat =
                    median(&mut logs.iter().zip(&levels).map(|(plane, level)| plane[cell] - level));
            }
        }
        let middle = |cell: usize, bin: usize, length| {
            across((cell as f64 + 0.5) * bin as f64 - 0.5, length)
        };
        let middles = indices([1, rows, columns])
            .map(|[_, y, x]| [middle(y, bins[0], height), middle(x, bins[1], width)]);
        Shading::through(&middles.zip(flat).collect::<Vec<_>>(), background)
    };
    Ok(image_of(&(0..channels).map(of_channel).collect::<Vec<_>>(), info, background))
}
