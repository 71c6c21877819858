//! How far two channels go together. Every coefficient follows from exact sums of `measure`.

use voxelmill_core::{DType, Error, ImageInfo, Result, Table};
use voxelmill_engine::{Evaluator, Image};

use super::list::List;
use super::measurement::{Measurement, Request};
use super::object::Object;
use super::{check_labels, check_repeats, column_names, table_of_keys};
use crate::common::sparse::Sparse;
use crate::declare::{Analysis, Call, Findings, operation};
use crate::fill::data_mask;
use crate::matching::match_input;
use crate::params::sizes::require_space;
use crate::pointwise::{Term, calculate};
use crate::statistics::exact::{Exact, scatter};
use crate::statistics::query::bytes_of;
use crate::statistics::volumes::table_of;

const COEFFICIENTS: [&str; 4] = ["pearson", "manders_a", "manders_b", "overlap"];

/// Give Pearson's and Manders' coefficients of two images, as a whole or within each object.
///
/// # Input
/// The first image. Manders' coefficients need images whose background has been subtracted.
///
/// # Returns
/// A row for each timepoint and channel, or with labels for each object. ``pearson`` is the
/// correlation. ``manders_a`` is the share of the sum of `a` that lies where `b` is above its
/// threshold, and ``manders_b`` the reverse. ``overlap`` is Manders' overlap coefficient. One that
/// is not defined, as for a constant image or one with NaN, is NaN.
///
/// # Examples
/// ```python
/// >>> table = vm.colocalize(np.array([0, 1, 3]), np.array([0, 0, 5]))
/// >>> table["pearson"].round(3), table["manders_a"], table["manders_b"]
/// (array([0.945]), array([0.75]), array([1.]))
/// ```
#[operation(by_timepoint, input = "a", tables = &[("coefficients", "A row for each image or object")])]
pub struct Colocalize {
    /// The second image, of the same shape.
    #[param(role = Alike)]
    pub b: Image,
    /// The objects to judge one by one, or a mask. They may lack the images' ``t`` or ``c``.
    #[param(role = Repeated, positional)]
    pub labels: Option<Image>,
    /// The value above which `a` counts as present, for ``manders_b``.
    #[param(default = 0, min = f64::MIN)]
    pub threshold_a: f64,
    /// The same for `b` and ``manders_a``.
    #[param(default = 0, min = f64::MIN)]
    pub threshold_b: f64,
}

impl Analysis for Colocalize {
    fn run(
        &self,
        image: &Image,
        call: &Call<'_>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Findings> {
        let operation = call.operation();
        let info = image.info();
        require_space(operation, info)?;
        let other = self.b.info();
        if other.shape != info.shape {
            return Err(Error::input(format!(
                "{operation}: a is {:?} \"{}\" and b is {:?} \"{}\". Give two images of one shape, such as two channels.",
                info.axes.pick(&info.shape),
                info.axes,
                other.axes.pick(&other.shape),
                other.axes
            )));
        }
        let b = match_input(call, ("a", info), ("b", &self.b))?;
        let labels = self.objects(image, call)?;
        let values = [
            ("a", Term::from(image)),
            ("b", Term::from(&b)),
            ("threshold_a", self.threshold_a.into()),
            ("threshold_b", self.threshold_b.into()),
        ];
        let is_narrow = |info: &ImageInfo| !info.dtype.is_float() && info.dtype.size() <= 2;
        let product =
            if is_narrow(info) && is_narrow(other) { "a * b" } else { "float64(a) * float64(b)" };
        let measurement = |intensity: Image, property: &str| {
            let properties = Some(vec![property.into()]);
            let request = Request { intensity: Some(intensity), properties, ..Request::default() };
            Measurement::new(operation, &labels, &request)
        };
        let measurements = [
            measurement(image.clone(), "intensity_std")?,
            measurement(b.clone(), "intensity_std")?,
            measurement(calculate(product, &values)?, "intensity_sum")?,
            measurement(calculate("where(b > threshold_b, a, 0)", &values)?, "intensity_sum")?,
            measurement(calculate("where(a > threshold_a, b, 0)", &values)?, "intensity_sum")?,
        ];
        let found =
            evaluator.summarize(measurements.iter().map(|m| m.summary.clone()).collect())?;
        let lists = measurements.iter().zip(&found);
        let lists =
            lists.map(|(measurement, value)| Ok(List::new(&measurement.sums, bytes_of(value)?)));
        Ok(vec![("coefficients", self.tabulate(info, &lists.collect::<Result<Vec<_>>>()?))].into())
    }

    fn varying_columns(&self, image: &Image, _: &Call<'_>) -> Result<Vec<String>> {
        Ok(column_names(&self.tabulate(image.info(), &[])))
    }
}

impl Colocalize {
    /// Labels in the shape of `image`, which are zero where either image has no data.
    fn objects(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        let labels = match &self.labels {
            Some(labels) => {
                if labels.info().dtype != DType::Bool {
                    check_labels(call.operation(), labels.info())?;
                }
                check_repeats(call.operation(), ("a", info), ("the labels", labels.info()))?;
                Term::from(&match_input(call, ("a", info), ("the labels", labels))?)
            }
            None => true.into(),
        };
        let nothing = Sparse::zeros(ImageInfo { coverage: None, ..info.with_dtype(DType::Bool) });
        let data = |info| data_mask(info).map_or(true.into(), |mask| Term::from(&mask));
        let values = [
            ("nothing", Term::from(&nothing)),
            ("in_a", data(info)),
            ("in_b", data(self.b.info())),
            ("labels", labels),
        ];
        let is_mask = self.labels.as_ref().is_none_or(|labels| labels.info().dtype == DType::Bool);
        let numbers = if is_mask { "uint8(labels)" } else { "labels" };
        calculate(&format!("where(nothing | (in_a & in_b), {numbers}, uint8(nothing))"), &values)
    }

    /// `lists` all have the same objects.
    fn tabulate(&self, info: &ImageInfo, lists: &[List<'_>]) -> Table {
        let mut readers: Vec<_> = lists.iter().map(List::objects).collect();
        let mut keys = Vec::new();
        let mut rows = Vec::new();
        while let Some(objects) = readers.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>()
            && let Some(&(key, _)) = objects.first()
        {
            keys.push(key);
            let objects = std::array::from_fn(|nth| &objects[nth].1);
            rows.push(coefficients(objects).unwrap_or([f64::NAN; 4]));
        }
        let table = match self.labels {
            Some(_) => table_of_keys(info, &keys),
            None => table_of(info, &keys.iter().map(|key| key.0)),
        };
        COEFFICIENTS.into_iter().enumerate().fold(table, |table, (nth, name)| {
            table.with(name, rows.iter().map(|row| row[nth]).collect::<Vec<_>>())
        })
    }
}

/// From one object's sums of a, b, their product, a within b and b within a. None if a value is not
/// finite.
fn coefficients(objects: [&Object; 5]) -> Option<[f64; 4]> {
    let count = objects[0].area;
    let [a, b, product, a_in_b, b_in_a] = objects.map(|object| object.channels[0].exact_sums());
    let [a, a_squares] = a?;
    let [b, b_squares] = b?;
    let product = product?[0];
    let normalized = |mixed: &Exact, one: &Exact, other: &Exact| {
        let square = mixed.times(mixed).over(&one.times(other));
        // The products of float64 values are rounded, so a constant image need not give 0 / 0.
        if square.is_finite() { square.min(1.0).sqrt().copysign(mixed.to_f64()) } else { f64::NAN }
    };
    let variances = [scatter(count, [a, a], a_squares), scatter(count, [b, b], b_squares)];
    Some([
        normalized(&scatter(count, [a, b], product), &variances[0], &variances[1]),
        a_in_b?[0].over(a),
        b_in_a?[0].over(b),
        normalized(product, a_squares, b_squares),
    ])
}
