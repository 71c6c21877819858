//! Finding diffraction-limited spots, and locating them to a fraction of a pixel.
//!
//! A first pass brings a sample of each volume to the host, from which `calibration` takes the spots'
//! size and a threshold. In the second, the device filters and finds `peaks`, and the host does the
//! `fit` of each.

mod aligned;
mod calibration;
mod fit;
mod heights;
mod peaks;
mod search;
mod size;

use std::sync::Arc;

use voxelmill_core::{Axis, DType, ImageInfo, Result, Table, voxels};
use voxelmill_engine::{Evaluator, Image};

use self::calibration::{Calibration, Given, Sample};
use self::search::Spot;
use self::size::{MAX_SIGMA, MIN_SIGMA};
use crate::convert::converted;
use crate::declare::{Analysis, Call, Findings, Operation, operation};
use crate::fill::filled;
use crate::params::sizes::require_space;
use crate::params::{Sizes, Unit};
use crate::registry::family;
use crate::slice::Slice;
use crate::statistics::query::Query;
use crate::statistics::volumes::{table_of, volume_count};
use crate::statistics::zeros::for_zeros;

family! {
    analyses: [DetectSpots],
}

/// The volumes that share their passes.
const VOLUMES_AT_ONCE: usize = 8;

/// Find bright spots, such as single molecules, and locate them to a fraction of a pixel.
///
/// Spots are the peaks of a Laplacian of Gaussian. Each is fitted with a Gaussian on an even
/// background, together with its close neighbours.
///
/// # Input
/// Each timepoint and channel is searched by itself, with its own size and threshold.
///
/// # Returns
/// A row for each spot: ``t`` and ``c`` if the image has those axes; ``z``, ``y`` and ``x``, from the
/// centre of the first pixel; ``intensity``, its sum above the ``background``; ``score``, which the
/// threshold applies to; ``uncertainty``, the standard error of ``y`` and of ``x``; and the ``sigma``
/// that was used. A stack also has ``uncertainty_z`` and ``sigma_z``.
///
/// # Examples
/// ```python
/// >>> y, x = np.mgrid[:32, :32]
/// >>> image = 100 + 500 * np.exp(-((y - 10.3) ** 2 + (x - 20.6) ** 2) / 4)
/// >>> spots = vm.detect_spots(image)
/// >>> spots["y"].round(2), spots["x"].round(2)
/// (array([10.3]), array([20.6]))
/// ```
#[operation(by_timepoint, gives_lengths, tables = &[("spots", "A row for each spot, also as .geojson")])]
pub struct DetectSpots {
    /// The standard deviation of a spot. By default it is measured on the spots themselves. Zero
    /// along z searches each plane by itself.
    #[param(positional)]
    pub sigma: Option<Sizes>,
    /// The score to exceed, which is about a spot's height above its background. By default it lies
    /// above the noise, and in the valley between faint clutter and spots if there is one. Each spot
    /// must then also stand out from the noise around it.
    #[param(above = 0)]
    pub threshold: Option<f64>,
    /// The unit of the sigma and of the table. µm need an image with a spacing.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

/// The spots of one volume.
#[derive(Clone)]
struct Found {
    calibration: Calibration,
    spots: Arc<Vec<Spot>>,
}

impl Analysis for DetectSpots {
    fn run(
        &self,
        image: &Image,
        call: &Call<'_>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Findings> {
        let info = image.info();
        let pixel_sizes = self.pixel_sizes(info, call)?;
        let given = Given { sigmas: self.sigmas(info, call)?, threshold: self.threshold };
        let volumes = if voxels(&info.shape) == 0 { 0 } else { volume_count(&info.shape) };
        let mut found = Vec::new();
        for first in (0..volumes).step_by(VOLUMES_AT_ONCE) {
            let batch = first..volumes.min(first + VOLUMES_AT_ONCE);
            let queries = batch.map(|nth| query(&volume(image, nth)?, given));
            found.extend(Query::all(queries.collect::<Result<_>>()?).answer(evaluator)?);
        }
        Ok(vec![("spots", tabulate(info, &found, pixel_sizes))].into())
    }

    fn varying_columns(&self, image: &Image, _: &Call<'_>) -> Result<Vec<String>> {
        let table = tabulate(image.info(), &[], [1.0; 3]);
        Ok(table.columns().map(|(name, _)| name.to_owned()).collect())
    }
}

impl DetectSpots {
    fn pixel_sizes(&self, info: &ImageInfo, call: &Call<'_>) -> Result<[f64; 3]> {
        require_space(call.operation(), info)?;
        let mut sizes = [1.0; 3];
        for axis in info.axes.spatial().iter() {
            sizes[axis.index() - 2] = self.unit.pixel_size(axis, info, call.operation())?;
        }
        Ok(sizes)
    }

    fn sigmas(&self, info: &ImageInfo, call: &Call<'_>) -> Result<Option<[f64; 3]>> {
        let Some(sigma) = &self.sigma else { return Ok(None) };
        let sigmas = sigma.in_pixels(self.unit, info, call.blame("sigma"))?;
        let mut used = sigmas.iter().filter(|&&sigma| sigma > 0.0).peekable();
        if used.peek().is_none() || !used.all(|sigma| (MIN_SIGMA..=MAX_SIGMA).contains(sigma)) {
            let expected =
                format!("from {MIN_SIGMA} to {MAX_SIGMA} pixels, or zero along some axes");
            return Err(call.refuse("sigma", &expected));
        }
        Ok(Some(sigmas))
    }
}

/// One timepoint of one channel.
fn volume(image: &Image, nth: usize) -> Result<Image> {
    let info = image.info();
    let mut slice = Slice::new();
    for (axis, index) in [(Axis::T, nth / info.shape[1]), (Axis::C, nth % info.shape[1])] {
        if info.shape[axis.index()] > 1 {
            slice = slice.and(axis, index..index + 1);
        }
    }
    slice.apply(image)
}

fn query(volume: &Image, given: Given) -> Result<Query<Found>> {
    let mut values = converted(volume, DType::F32)?;
    if volume.info().coverage.is_some() {
        values = filled(&values, f64::NAN.into())?;
    }
    let sample = Sample::of(volume.info());
    let volume = volume.clone();
    Ok(Query::ask(vec![sample.summary(&values)?], move |lists| {
        let (calibration, level) = sample.calibrate(lists[0], given)?;
        let summary = match level.filter(|_| volume.info().coverage.is_none()) {
            // NaN would hide the peaks around it.
            Some(level) => search::summary(
                &for_zeros(&values, level)?,
                &for_zeros(&values, f32::NAN)?,
                calibration,
            )?,
            None => search::summary(&volume, &values, calibration)?,
        };
        Ok(Query::ask(vec![summary], move |lists| {
            Ok(Query::Answered(Found { calibration, spots: Arc::new(search::spots(lists[0])) }))
        }))
    }))
}

fn tabulate(info: &ImageInfo, found: &[Found], pixel_sizes: [f64; 3]) -> Table {
    let column = |read: &dyn Fn(&Spot, [f64; 3]) -> f64| {
        let mut values = Vec::with_capacity(found.iter().map(|found| found.spots.len()).sum());
        for Found { calibration, spots } in found {
            values.extend(spots.iter().map(|spot| read(spot, calibration.size.sigmas)));
        }
        values
    };
    // The root mean square along y and x, of those along which spots were fitted.
    let lateral = |values: [f64; 3], sigmas: [f64; 3]| {
        let axes = (1..3).filter(|&axis| sigmas[axis] > 0.0);
        let squares = axes.clone().map(|axis| (values[axis] * pixel_sizes[axis]).powi(2));
        (squares.sum::<f64>() / axes.count() as f64).sqrt()
    };
    let volumes = found.iter().enumerate();
    let mut table = table_of(
        info,
        &volumes.flat_map(|(nth, found)| std::iter::repeat_n(nth, found.spots.len())),
    );
    for axis in info.axes.spatial().iter() {
        let nth = axis.index() - 2;
        let position = |spot: &Spot, _| spot.position(&info.shape)[nth] * pixel_sizes[nth];
        table = table.with(axis.to_string(), column(&position));
    }
    table = table
        .with("intensity", column(&|spot, _| spot.intensity.into()))
        .with("background", column(&|spot, _| spot.background.into()))
        .with("score", column(&|spot, _| spot.score.into()))
        .with("uncertainty", column(&|spot, sigmas| lateral(spot.errors.map(f64::from), sigmas)))
        .with("sigma", column(&|_, sigmas| lateral(sigmas, sigmas)));
    if info.axes.contains(Axis::Z) {
        table = table
            .with("uncertainty_z", column(&|spot, _| f64::from(spot.errors[0]) * pixel_sizes[0]))
            .with("sigma_z", column(&|_, sigmas| sigmas[0] * pixel_sizes[0]));
    }
    table
}
