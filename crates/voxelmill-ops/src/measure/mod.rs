//! Measuring labelled objects, and working with labels.

mod colocalize;
mod columns;
mod count_map;
mod details;
mod from_runs;
mod intensity;
mod list;
mod lookup;
mod mask;
mod measurement;
mod neighbors;
mod object;
mod outlines;
mod own_table;
mod polygons;
mod relate;
pub(crate) mod runs;
mod shape;
mod sums;
mod swapped;
mod tools;

use voxelmill_core::{DType, Error, ImageInfo, Result, Table};
use voxelmill_engine::{Evaluator, Image};

pub use self::measurement::{Measurement, Objects, Request};
use crate::declare::{Analysis, Call, Findings, operation};
use crate::matching::{NamedImage, match_input};
use crate::params::{Names, Unit};
use crate::registry::family;
use crate::statistics::records::Key;
use crate::statistics::volumes::table_of;

family! {
    operations: [
        tools::FilterLabels,
        tools::ClearBorder,
        tools::Relabel,
        tools::PaintLabels,
        outlines::Outlines,
        count_map::CountMap,
    ],
    analyses: [
        Measure,
        neighbors::Neighbors,
        relate::Relate,
        colocalize::Colocalize,
        polygons::Polygons,
    ],
}

/// Measure each object, with the column names of scikit-image's ``regionprops_table``.
///
/// # Input
/// Integers, with 0 for the background. They need not be consecutive.
///
/// # Returns
/// A row for each label that occurs, sorted by ``t``, ``c`` (if the labels have those axes) and
/// ``label``. Sums are exact, so neither tiling nor the device changes a bit.
///
/// # Examples
/// ```python
/// >>> table = vm.measure(np.array([[1, 1, 0, 7]]), np.array([[2, 4, 9, 5]]))
/// >>> table["label"], table["area"], table["intensity_mean"]
/// (array([1, 7]), array([2., 1.]), array([3., 5.]))
/// ```
#[operation(by_timepoint, input = "labels", takes_labels, gives_lengths, tables = &[("objects", "A row for each object")])]
pub struct Measure {
    /// The values to measure within each object. If it has channels and the labels have none, each
    /// channel gets its own columns: ``intensity_mean-0`` and so on.
    #[param(role = Intensity, positional)]
    pub intensity: Option<Image>,
    /// By default ``area``, ``centroid``, ``bbox``, ``moments_central``, ``axis_major_length`` and
    /// ``axis_minor_length``, and with an intensity ``intensity_sum``, ``intensity_mean``,
    /// ``intensity_min``, ``intensity_max``, ``intensity_std`` and ``centroid_weighted``. There are
    /// also ``num_pixels``, ``area_bbox``, ``extent``, ``equivalent_diameter_area``, ``moments``,
    /// ``inertia_tensor``, ``inertia_tensor_eigvals`` and, in 2D, ``eccentricity`` and
    /// ``orientation``. Moments go up to the second order. These take a second pass:
    /// ``area_convex``, ``solidity``, ``feret_diameter_max``, ``intensity_median``,
    /// ``intensity_percentile_90`` or any other from 0 to 100, in 2D ``perimeter``,
    /// ``perimeter_crofton`` and ``feret_diameter_min``, and in 3D ``surface_area``.
    pub properties: Option<Names>,
    /// The unit of lengths, areas and positions. µm use the labels' spacing. Bounding boxes stay
    /// indices.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
    /// The spatial axes as columns such as ``centroid-0`` number them, if not as in zyx.
    #[param(role = AxisOrder)]
    pub order: Option<String>,
}

impl Analysis for Measure {
    fn run(
        &self,
        image: &Image,
        call: &Call<'_>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Findings> {
        let labels = image;
        let request = self.request(labels, call)?;
        let intensity =
            request.intensity.as_ref().filter(|intensity| swapped::are_alike(labels, intensity));
        if intensity.is_some() && labels.info().dtype.is_float() {
            return Err(Error::input(format!(
                "measure takes an image of integer labels, but these are {}, and the intensity is integers. {}. If the order is right, convert the labels with astype.",
                labels.info().dtype,
                swapped::ADVICE
            )));
        }
        let measurement = Measurement::new("measure", labels, &request)?;
        let objects = measurement.run(evaluator)?;
        if let Some(intensity) = intensity {
            swapped::check(labels, intensity, &objects.first(swapped::OBJECTS[1])?, evaluator)?;
        }
        Ok(vec![("objects", objects.table(evaluator)?)].into())
    }

    fn varying_columns(&self, image: &Image, call: &Call<'_>) -> Result<Vec<String>> {
        let table = Measurement::new("measure", image, &self.request(image, call)?)?.empty_table();
        Ok(column_names(&table))
    }
}

impl Measure {
    fn request(&self, labels: &Image, call: &Call<'_>) -> Result<Request> {
        let request =
            Request::new(labels, self.intensity.as_ref(), self.unit, self.order.as_deref(), call)?;
        Ok(Request { properties: self.properties.clone().map(|names| names.0), ..request })
    }
}

impl Request {
    /// For the usual properties.
    fn new(
        labels: &Image,
        intensity: Option<&Image>,
        unit: Unit,
        order: Option<&str>,
        call: &Call<'_>,
    ) -> Result<Self> {
        let matched = |intensity| {
            match_input(call, ("the labels", labels.info()), ("the intensity", intensity))
        };
        Ok(Self {
            intensity: intensity.map(matched).transpose()?,
            in_microns: unit == Unit::Microns,
            order: order.map(String::from),
            ..Self::default()
        })
    }
}

fn check_labels(operation: &str, info: &ImageInfo) -> Result<()> {
    let fault = match info.dtype {
        DType::Bool => "this is a mask. Number its objects with label first".into(),
        dtype if dtype.is_float() => format!("these are {dtype}. Convert them with astype first"),
        _ if info.axes.spatial().count() == 0 => {
            format!("its axes are \"{}\", with none of z, y and x. Correct the axes", info.axes)
        }
        _ => return Ok(()),
    };
    Err(Error::input(format!("{operation} takes an image of integer labels, but {fault}.")))
}

/// The names of the columns of `table`.
fn column_names(table: &Table) -> Vec<String> {
    table.columns().map(|(name, _)| name.to_owned()).collect()
}

/// The columns `t`, `c` and `label` for rows that belong to `keys`.
fn table_of_keys(info: &ImageInfo, keys: &[Key]) -> Table {
    let labels: Vec<_> = keys.iter().map(|key| key.1 as i64).collect();
    table_of(info, &keys.iter().map(|key| key.0)).with("label", labels)
}

/// Fails unless `other` has the shape of `image`, or lacks only its timepoints or channels.
fn check_repeats(operation: &str, image: NamedImage<'_>, other: NamedImage<'_>) -> Result<()> {
    let serves = |axis: usize| {
        let own = other.1.shape[axis];
        own == image.1.shape[axis] || (axis < 2 && own == 1)
    };
    if (0..5).all(serves) {
        return Ok(());
    }
    let shown = |(name, info): NamedImage<'_>| {
        format!("{name} {:?} \"{}\"", info.axes.pick(&info.shape), info.axes)
    };
    Err(Error::input(format!(
        "{operation}: the shapes differ: {}, {}. They must be alike, except that {} may lack t or c. Check the axes, or select a channel.",
        shown(image),
        shown(other),
        other.0
    )))
}
