//! Growing seeds through a mask, and the chain that finds both in an image of nuclei.
//!
//! The growth and the chain are those of clEsperanto (Haase et al.), except that a flat peak is one
//! seed and that growth goes on until nothing can change.

mod cells;
mod contest;
mod flood;
mod ground;
mod small;
mod steps;

use serde_json::{Map, Value};
use voxelmill_core::{Axis, Cancel, Error, ImageInfo, Result, voxels};
use voxelmill_engine::{Args, Declaration, Fallback, Image, Param};

use super::components::{Components, Foreground, Found};
use super::maxima::{Peaks, are_maxima};
use super::stage::from_objects;
use super::{dimensions, labels_like};
use crate::common::sizes::{UNIT, spatial_sizes};
use crate::filter::gaussian::GAUSSIAN;
use crate::statistics::{Method, threshold_mask};

pub const MASKED_VORONOI: Declaration = Declaration {
    name: "masked_voronoi",
    summary: "Number the seeds of an image and grow them until they fill a mask",
    inputs: 1,
    images: &["mask"],
    params: &[Param {
        name: "mask",
        help: "An image of the same shape, which is not zero where seeds may grow",
        fallback: Fallback::Required,
    }],
    build: masked_voronoi,
};

pub const VORONOI_OTSU: Declaration = Declaration {
    name: "voronoi_otsu",
    summary: "Label bright, roundish objects such as nuclei, and split those that touch",
    inputs: 1,
    images: &[],
    params: &[
        Param {
            name: "spot_sigma",
            help: "The blur before peaks are found; more gives fewer objects",
            fallback: Fallback::Text("2"),
        },
        Param {
            name: "outline_sigma",
            help: "The blur before the threshold; more gives smoother outlines",
            fallback: Fallback::Text("2"),
        },
        UNIT,
    ],
    build: voronoi_otsu,
};

fn masked_voronoi(inputs: &[Image], args: &Args<'_>) -> Result<Image> {
    let (seeds, mask, info) = (&inputs[0], args.image("mask")?, labels_like(inputs[0].info()));
    if mask.info().shape != info.shape {
        let shown = |image: &Image| {
            let info = image.info();
            let lengths =
                info.axes.iter().map(|axis| format!("{axis}={}", info.shape[axis.index()]));
            lengths.collect::<Vec<_>>().join(",")
        };
        return Err(Error::input(format!(
            "masked_voronoi: the seeds have the shape {} and the mask {}. Give both one shape.",
            shown(seeds),
            shown(&mask)
        )));
    }
    let connectivity = dimensions(args, &info)?;
    let surveys = [seeds, &mask].map(|image| {
        (Components::new("masked_voronoi", image, Foreground::NonZero, connectivity), image)
    });
    from_objects(surveys, contest::stand_in(&info)?, move |[seeds, mask], cancel| {
        let ([seeds], [mask]) = (seeds.objects(cancel)?, mask.objects(cancel)?);
        let labels = seeds.labels(|_| true)?;
        contest::grow(&info, seeds.image, &labels, mask, cancel)
    })
}

fn voronoi_otsu(inputs: &[Image], args: &Args<'_>) -> Result<Image> {
    let info = labels_like(inputs[0].info());
    let [spot, outline] =
        ["spot_sigma", "outline_sigma"].map(|name| spatial_sizes(args, name, &info));
    let (spot, outline) = (spot?, outline?);
    let blurs = |image: &Image| -> Result<_> {
        let outlines = blur(image, outline)?;
        let is_same = spot.map(f64::to_bits) == outline.map(f64::to_bits);
        Ok((if is_same { outlines.clone() } else { blur(image, spot)? }, outlines))
    };
    let (spots, outlines) = blurs(&inputs[0].cached()?)?;
    let connectivity = dimensions(args, &info)?;
    let marked = |spots, mask| -> Result<_> {
        let marks = Peaks::of_blurred(spots, mask, connectivity)?;
        Ok((Components::new("voronoi_otsu", &marks, Foreground::Bits(3), connectivity), marks))
    };
    let (survey, marks) = marked(spots, Some(threshold_mask(&outlines, Method::Otsu)?))?;
    let (stand_in, own) = (contest::stand_in(&info)?, info.clone());
    let general = from_objects([(survey, &marks)], stand_in.clone(), move |[found], cancel| {
        grow_maxima(&own, found, cancel)
    })?;
    if voxels(&info.shape) > small::MOST_VOXELS {
        return Ok(general);
    }
    let (spots, outlines) = blurs(&inputs[0])?;
    let (survey, marks) = marked(spots, None)?;
    small::segment([outlines, marks], survey, [stand_in, general], move |found, cancel| {
        grow_maxima(&info, found, cancel)
    })
}

fn grow_maxima(info: &ImageInfo, found: Found, cancel: &Cancel) -> Result<Image> {
    let [plateaus, shoulders, mask] = found.objects(cancel)?;
    let is_maximum = are_maxima(&plateaus, &shoulders)?;
    let labels = plateaus.labels(|plateau| is_maximum[plateau])?;
    contest::grow(info, plateaus.image, &labels, mask, cancel)
}

fn blur(image: &Image, sigmas: [f64; 3]) -> Result<Image> {
    let by_axis = Axis::SPATIAL.into_iter().zip(sigmas);
    let sigma = by_axis.map(|(axis, sigma)| (axis.to_string(), sigma.into())).collect();
    let args = Map::from_iter([("sigma".into(), Value::Object(sigma))]);
    GAUSSIAN.apply(std::slice::from_ref(image), args)
}
