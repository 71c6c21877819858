//! Growing seeds through a mask, and the chain that finds both in an image of nuclei.
//!
//! The growth and the chain are those of clEsperanto (Haase et al.), except that a flat peak is one
//! seed, that growth goes on until nothing can change, and that neither noise, uneven light, hot
//! pixels nor specks are taken for the foreground.

mod cells;
mod flood;
mod growth_region;
mod one_tile;
mod partition;
mod small;
mod steps;

use voxelmill_core::{Cancel, Error, ImageInfo, Result, voxels};
use voxelmill_engine::{Correction, Image};

use super::components::{Components, Foreground, Found, Painting};
use super::foreground::{self, Blurred, blur};
use super::hot_pixels::without_hot_pixels;
use super::label_runs::{Labelled, holds_labels};
use super::maxima::{IN_MASK, Peaks, are_maxima};
use super::stage::{from_objects, from_objects_and_labels};
use super::{dimensions, labels_like, on_grid_of, without_fill};
use crate::declare::{Call, Operation, operation};
use crate::fill::{Fill, with_fill_of};
use crate::params::sizes::in_pixels_or;
use crate::params::{Sizes, Unit};

/// Grow seeds through a mask until they meet.
///
/// Steps reach all neighbours and those across faces in turn, as in clEsperanto. A voxel takes the
/// label that reaches it first, or the highest of several. The result is uint32, and zero outside
/// the mask and where no seed arrives.
///
/// # Input
/// Integer labels, which keep their numbers. Or a mask, whose objects are numbered as by `label`:
/// booleans, floats, or integers that are only 0 and 1, or 0 and the highest of an unsigned type.
/// Voxels outside `mask` do not grow.
///
/// # Examples
/// ```python
/// >>> vm.masked_voronoi(np.array([1, 0, 0, 1, 0, 0]), np.array([1, 1, 1, 1, 0, 1])).tolist()
/// [1, 1, 2, 2, 0, 0]
/// >>> vm.masked_voronoi(np.array([0, 7, 9, 0]), np.ones(4)).tolist()
/// [7, 7, 9, 9]
/// ```
#[operation(by_timepoint, input = "seeds", takes_labels)]
pub struct MaskedVoronoi {
    /// Of the same shape. Growth passes wherever it is not zero.
    #[param(role = Alike)]
    pub mask: Image,
}

impl Operation for MaskedVoronoi {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let seeds = image;
        let mask = &self.mask;
        let info = labels_like(seeds.info());
        let mask = on_grid_of(("the seeds", seeds), ("the mask", mask), call)?;
        let mask = with_fill_of(seeds, &without_fill(&mask)?, Fill::Zero)?;
        let seeds = &without_fill(seeds)?;
        let connectivity = dimensions(call, &info)?;
        let [of_seeds, of_mask] = [seeds, &mask].map(|image| {
            (Components::new("masked_voronoi", image, Foreground::NonZero, connectivity), image)
        });
        let placeholder = partition::placeholder(&info)?;
        let given = seeds.info().clone();
        let in_one_tile = {
            let (objects, significant) = (of_seeds.0.clone(), of_mask.0.significant_bits());
            let (info, given) = (info.clone(), given.clone());
            Box::new(move |inputs: &[Image]| {
                // Labels are the last input, and the mask comes before them.
                if let ([.., mask, seeds], true) = (inputs, holds_labels(given.dtype)) {
                    return one_tile::grow(seeds, !given.is_labels, (mask, significant), &info);
                }
                let seeds = objects.in_one_tile(&inputs[0], Painting::Labels, &info)?;
                one_tile::grow(&seeds, false, (&inputs[1], significant), &info)
            })
        };
        if !holds_labels(given.dtype) {
            return from_objects(
                [of_seeds, of_mask],
                placeholder,
                in_one_tile,
                move |[seeds, mask], cancel| grow_objects(&info, seeds, mask, cancel),
            );
        }
        let grown = if given.is_labels {
            from_objects_and_labels(
                [of_mask],
                seeds,
                placeholder,
                Some(in_one_tile),
                move |[mask], seeds, cancel| grow_labels(&info, &given, seeds, mask, cancel),
            )
        } else {
            let finish = move |[objects, mask]: [Found; 2], seeds: Labelled, cancel: &Cancel| {
                let highest = u64::MAX >> (64 - 8 * given.dtype.size());
                if seeds.labels == [1] || seeds.labels == [highest] {
                    return grow_objects(&info, objects, mask, cancel);
                }
                grow_labels(&info, &given, seeds, mask, cancel)
            };
            from_objects_and_labels(
                [of_seeds, of_mask],
                seeds,
                placeholder,
                Some(in_one_tile),
                finish,
            )
        };
        Ok(grown?.corrected(KEEPS_LABELS))
    }
}

/// Label bright, roundish objects such as nuclei, and split those that touch.
///
/// This is clEsperanto's Voronoi-Otsu labelling. The peaks of one blur grow, as in
/// `masked_voronoi`, through the part of another blur that is above Otsu's threshold. Each
/// timepoint and channel has one threshold, and labels from 1. The result is uint32.
///
/// Noise, uneven light and hot pixels are no objects, so an empty field has none. A few very bright
/// specks do not raise the threshold.
///
/// # Input
/// Bright objects on a dark background.
///
/// # Examples
/// ```python
/// >>> y, x = np.ogrid[:30, :50]
/// >>> nuclei = sum(np.exp(-((y - 15) ** 2 + (x - at) ** 2) / 50) for at in (17, 32))
/// >>> vm.voronoi_otsu(nuclei)[15, ::7].tolist()
/// [0, 0, 1, 1, 2, 2, 0, 0]
/// ```
#[operation(by_timepoint, menus = &["segmentation"], title = "Nuclei (Voronoi-Otsu)")]
pub struct VoronoiOtsu {
    /// The blur before peaks are found. Raise it if objects are split, and lower it if they merge.
    /// By default 2 pixels along the finest axis, and the same length along the others.
    #[param(finest_pixels = 2)]
    pub spot_sigma: Option<Sizes>,
    /// The blur before the threshold, with the same default. More gives smoother outlines.
    #[param(finest_pixels = 2)]
    pub outline_sigma: Option<Sizes>,
    /// The unit of the sigmas that are given.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Operation for VoronoiOtsu {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = labels_like(image.info());
        let spot =
            in_pixels_or(self.spot_sigma.as_ref(), self.unit, &info, call.blame("spot_sigma"))?;
        let outline = in_pixels_or(
            self.outline_sigma.as_ref(),
            self.unit,
            &info,
            call.blame("outline_sigma"),
        )?;
        let image = without_hot_pixels(image)?;
        let blurs = |image: &Image| -> Result<_> {
            let outlines = blur(image, outline)?;
            let is_same = spot.map(f64::to_bits) == outline.map(f64::to_bits);
            let spots = if is_same { outlines.clone() } else { blur(image, spot)? };
            let outlines = Blurred { image: outlines, sigmas: outline };
            let spots = Blurred { image: spots, sigmas: spot };
            let foreground = foreground::Foreground::new(image, &outlines, &spots);
            Ok((spots.image, outlines.image, foreground))
        };
        let connectivity = dimensions(call, &info)?;
        let prepass =
            |marks| Components::new("voronoi_otsu", marks, Foreground::Bits(3), connectivity);

        let (_, _, foreground) = blurs(&image.cached()?)?;
        let marks = foreground
            .with_mask(move |spots, mask| Peaks::of_blurred(spots, Some(mask), connectivity))?;
        let placeholder = partition::placeholder(&info)?;
        let own = info.clone();
        let finish = move |[found]: [Found; 1], cancel: &Cancel| grow_maxima(&own, found, cancel);
        let (plateaus, own) = (prepass(&marks), info.clone());
        let in_one_tile = Box::new(move |marks: &[Image]| {
            let seeds = plateaus.in_one_tile(&marks[0], Painting::MaximaLabels, &own)?;
            one_tile::grow(&seeds, false, (&marks[0], IN_MASK.into()), &own)
        });
        let objects = [(prepass(&marks), &marks)];
        let general = from_objects(objects, placeholder.clone(), in_one_tile, finish)?;
        if voxels(&info.shape) > small::MAX_VOXELS || info.coverage.is_some() {
            return Ok(general.corrected(ABOVE_NOISE));
        }
        let (spots, outlines, foreground) = blurs(&image)?;
        let marks = Peaks::of_blurred(spots, None, connectivity)?;
        let finish = move |found, cancel: &Cancel| grow_maxima(&info, found, cancel);
        let images = [outlines, marks.clone()];
        Ok(small::segment(images, foreground, prepass(&marks), [placeholder, general], finish)?
            .corrected(ABOVE_NOISE))
    }
}

const KEEPS_LABELS: Correction = Correction {
    key: "seeds keep labels",
    reason: "masked_voronoi, whose seeds now keep their labels",
};
const ABOVE_NOISE: Correction = Correction {
    key: "objects above noise",
    reason: "the threshold and the default sigmas of voronoi_otsu",
};

fn grow_objects(info: &ImageInfo, seeds: Found, mask: Found, cancel: &Cancel) -> Result<Image> {
    let [seeds] = seeds.objects(cancel)?;
    let [mask] = mask.objects(cancel)?;
    let labels = seeds.labels(|_| true)?;
    partition::grow(info, seeds.image, &labels, mask, cancel)
}

/// `given` describes the seeds.
fn grow_labels(
    info: &ImageInfo,
    given: &ImageInfo,
    seeds: Labelled,
    mask: Found,
    cancel: &Cancel,
) -> Result<Image> {
    let narrow = |&bits: &u64| {
        let has_sign = bits >> (8 * given.dtype.size() - 1) != 0;
        u32::try_from(bits).ok().filter(|_| !(has_sign && given.dtype.is_signed_integer()))
    };
    let labels = seeds.labels.iter().map(narrow).collect::<Option<Vec<_>>>().ok_or_else(|| {
        Error::input(format!(
            "masked_voronoi: some seeds are negative, or beyond the {} that uint32 labels hold. Renumber them with relabel, or give seeds != 0 as a mask.",
            u32::MAX
        ))
    })?;
    let [mask] = mask.objects(cancel)?;
    partition::grow(info, seeds.image, &labels, mask, cancel)
}

fn grow_maxima(info: &ImageInfo, found: Found, cancel: &Cancel) -> Result<Image> {
    let [plateaus, shoulders, mask] = found.objects(cancel)?;
    let is_maximum = are_maxima(&plateaus, &shoulders)?;
    let labels = plateaus.labels(|plateau| is_maximum[plateau])?;
    partition::grow(info, plateaus.image, &labels, mask, cancel)
}
