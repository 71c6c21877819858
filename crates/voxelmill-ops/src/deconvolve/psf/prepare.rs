//! From the image of a bead to a PSF.

use std::array::from_fn;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::{Args, Declaration, Fallback, Image, Param};

use super::grid::{Fit, PSF_SKEWED};
use crate::common::sizes::by_axis;
use crate::deconvolve::volume::{Offset, Volume, largest, offsets};

pub const PREPARE_PSF: Declaration = Declaration {
    name: "prepare_psf",
    summary: "Make a PSF from the image of a bead: isolated, centred, cropped and normalised",
    inputs: 1,
    images: &["like"],
    params: &[
        Param {
            name: "background",
            help: "The level to subtract, or auto for the median of the first and last planes",
            fallback: Fallback::Text("auto"),
        },
        Param {
            name: "energy",
            help: "The share of the bead's light that the crop keeps",
            fallback: Fallback::Text("0.99"),
        },
        Param {
            name: "to_spacing",
            help: "The spacing in µm to resample to: a number, or by axis as z=0.2,y=0.1,x=0.1",
            fallback: Fallback::Absent,
        },
        Param {
            name: "like",
            help: "The data whose spacing and skew the PSF is to have",
            fallback: Fallback::Absent,
        },
        PSF_SKEWED,
    ],
    build,
};

/// The bead ends where the smoothed image falls below this many standard deviations of its noise.
const EDGE_SIGMAS: f32 = 3.0;
/// Noise alone reaches five or six in a large image.
const PEAK_SIGMAS: f32 = 10.0;
/// A centre this near a voxel is not worth the blur of interpolating.
const NEAR: f64 = 0.02;

/// A positive spacing for the spatial axes that the option names.
pub fn spacing_option(args: &Args<'_>, name: &str, info: &ImageInfo) -> Result<[Option<f64>; 3]> {
    let mut spacing = [None; 3];
    for (axis, size) in by_axis(args, name, info)? {
        if !(axis.is_spatial() && size > 0.0 && size.is_finite()) {
            return Err(args.refuse(name, "positive µm along z, y and x"));
        }
        info.require_axis(axis, name)?;
        spacing[axis.index() - 2] = Some(size);
    }
    Ok(spacing)
}

fn fit(args: &Args<'_>, bead: &ImageInfo) -> Result<Fit> {
    if args.is_given("like") {
        if args.is_given("to_spacing") {
            return Err(args.refuse("to_spacing", "left out when like is given"));
        }
        return Fit::to_data(args, bead, args.image("like")?.info());
    } else if args.is_given("psf_skewed") {
        return Err(args.refuse("psf_skewed", "left out unless like is given"));
    }
    let given = args.is_given("to_spacing").then(|| spacing_option(args, "to_spacing", bead));
    let wanted = given.transpose()?.unwrap_or_default();
    if (0..3).any(|axis| wanted[axis].is_some() && bead.spacing[axis + 2].is_none()) {
        return Err(Error::input(
            "prepare_psf: resampling needs the bead's own spacing, which is unknown. Give spacing to open or lazy (--spacing).",
        ));
    }
    Fit::to_spacing(bead, wanted)
}

fn build(inputs: &[Image], args: &Args<'_>) -> Result<Image> {
    let (info, fit) = (inputs[0].info(), fit(args, inputs[0].info())?);
    let energy =
        args.number("energy", "above 0 and at most 1", |share| share > 0.0 && share <= 1.0)?;
    let is_given = args.value("background")?.as_str() != Some("auto");
    let background = is_given
        .then(|| args.number("background", "a number or auto", |level| (level as f32).is_finite()));
    let background = background.transpose()?.map(|level| level as f32);

    let prepare = |image: Volume| {
        let (bead, centre) = isolate(image, background)?;
        fit.apply(&bead, centre)
    };
    let psfs = Volume::read(&inputs[0], "prepare_psf: the image")?
        .into_iter()
        .map(prepare)
        .collect::<Result<Vec<_>>>()?;
    let reach = largest(psfs.iter().map(|psf| psf.reach_holding(energy)));
    let mut values = Vec::new();
    for psf in psfs {
        values.extend(psf.with_reach(reach).normalised().ok_or_else(no_bead)?.values);
    }

    let mut output =
        ImageInfo { origin: [0.0; 5], geometry: fit.geometry, ..info.with_dtype(DType::F32) };
    for (index, axis) in Axis::SPATIAL.into_iter().enumerate() {
        output.shape[axis.index()] = 2 * reach[index] + 1;
        output.spacing[axis.index()] = fit.spacing[index].filter(|_| info.axes.contains(axis));
    }
    // Resampling was asked for, but a distance between planes that had to be assumed was not.
    let assumed = fit.notice().filter(|_| info.spacing[Axis::Z.index()].is_none());
    Ok(assumed.into_iter().fold(Image::of_values(output, values), Image::noting))
}

fn no_bead() -> Error {
    Error::input(
        "prepare_psf: no bead stands out from the background and its noise. Check the image and background.",
    )
}

fn median(mut values: Vec<f32>) -> f32 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f32::total_cmp).1
}

/// The first and last planes, or in a single plane the first and last rows.
fn ends(image: &Volume) -> Vec<f32> {
    let (count, length) =
        (image.values.len(), image.shape.into_iter().find(|&length| length > 1).unwrap_or(1));
    [&image.values[..count / length], &image.values[count - count / length..]].concat()
}

fn neighbour(mut offset: Offset, axis: usize, direction: i64) -> Offset {
    offset[axis] += direction;
    offset
}

/// Blurred by 1 2 1 along each axis.
fn smoothed(image: &Volume) -> Volume {
    (0..3).fold(image.clone(), |image, axis| {
        let (stride, length) =
            (image.shape[axis + 1..].iter().product::<usize>(), image.shape[axis]);
        let blur = |index: usize| {
            let at = index / stride % length;
            let (before, after) =
                (usize::from(at > 0) * stride, usize::from(at + 1 < length) * stride);
            0.25 * (image.values[index - before] + image.values[index + after])
                + 0.5 * image.values[index]
        };
        Volume { shape: image.shape, values: (0..image.values.len()).map(blur).collect() }
    })
}

/// The voxels above `level` that touch `start` through others, at faces, edges or corners.
fn connected(image: &Volume, start: Offset, level: f32) -> Vec<Offset> {
    let (mut is_seen, mut found, mut next) = (vec![false; image.values.len()], Vec::new(), 0);
    let mut from = start;
    loop {
        for step in offsets([3; 3]) {
            let to = (0..3).fold(from, |to, axis| neighbour(to, axis, step[axis]));
            if image.index(to).is_some_and(|index| {
                image.values[index] > level && !std::mem::replace(&mut is_seen[index], true)
            }) {
                found.push(to);
            }
        }
        let Some(&following) = found.get(next) else { return found };
        (from, next) = (following, next + 1);
    }
}

/// The brightest bead alone, less the background, and the offset of its centre.
fn isolate(mut image: Volume, background: Option<f32>) -> Result<(Volume, [f64; 3])> {
    let background = background.unwrap_or_else(|| median(ends(&image)));
    image.values.iter_mut().for_each(|value| *value -= background);
    let smooth = smoothed(&image);
    let (level, (peak, height)) = (median(ends(&smooth)), smooth.peak());
    // The median deviation of normal noise is 0.6745 of its standard deviation.
    let noise = median(ends(&smooth).iter().map(|value| (value - level).abs()).collect()) / 0.6745;
    if height <= 0.0 || height - level <= PEAK_SIGMAS * noise {
        return Err(no_bead());
    }

    let mut bead = Volume { shape: image.shape, values: vec![0.0; image.values.len()] };
    for index in connected(&smooth, peak, EDGE_SIGMAS * noise)
        .into_iter()
        .filter_map(|offset| image.index(offset))
    {
        bead.values[index] = image.values[index].max(0.0);
    }
    // The centroid of the core is steadier than the brightest voxel, and the tails cannot pull it.
    let core = connected(&smooth, peak, height / 4.0);
    let weight = |offset: Offset| f64::from(smooth.at(offset) - height / 4.0);
    let total: f64 = core.iter().copied().map(weight).sum();
    let centre = from_fn(|axis| {
        let at =
            core.iter().map(|&offset| offset[axis] as f64 * weight(offset)).sum::<f64>() / total;
        if (at - at.round()).abs() < NEAR { at.round() } else { at }
    });
    Ok((bead, centre))
}
