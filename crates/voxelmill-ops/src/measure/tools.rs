//! Keeping, dropping, renumbering and painting objects. Each measures in one pass, and looks the
//! labels up in the next.

use std::sync::Arc;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result, Table};
use voxelmill_engine::Image;

use super::list::{List, Piece};
use super::lookup::{ANYWHERE, Entries};
use super::measurement::{Measurement, Request};
use super::object::Object;
use super::own_table::read_table;
use crate::declare::{Blame, Call, Operation, operation};
use crate::fill::data_mask;
use crate::filter::morphology::Dilation;
use crate::params::{Footprint, Unit};
use crate::pointwise::calculate;

const SIZE_COLUMNS: &[&str] =
    &["area", "equivalent_diameter_area", "axis_major_length", "axis_minor_length", "extent"];

/// Keep the objects whose size, or any other measurement, lies within limits.
///
/// # Input
/// The objects that stay keep their labels; `relabel` closes the gaps.
///
/// # Examples
/// ```python
/// >>> vm.filter_labels(np.array([1, 0, 2, 2, 3, 3, 3]), at_least=2).tolist()
/// [0, 0, 2, 2, 3, 3, 3]
/// ```
#[operation(
    by_timepoint,
    input = "labels",
    takes_labels,
    menus = &["segmentation"],
    title = "Keep objects by size",
)]
pub struct FilterLabels {
    /// A column of `measure`, or of `table`.
    #[param(default = "area", positional)]
    #[param(suggestions = SIZE_COLUMNS)]
    pub by: String,
    /// The lowest value to keep. NaN lies within no limits.
    #[param(argument, min = f64::NEG_INFINITY, max = f64::INFINITY)]
    pub at_least: Option<f64>,
    /// The highest value to keep.
    #[param(min = f64::NEG_INFINITY, max = f64::INFINITY)]
    pub at_most: Option<f64>,
    /// Drop the objects within the limits instead.
    #[param(default = false)]
    pub invert: bool,
    /// The values to measure within each object, as in `measure`.
    #[param(role = Intensity)]
    pub intensity: Option<Image>,
    /// Your own values, with the columns ``label`` and, for several volumes, ``t`` and ``c``.
    /// Nothing is then measured, and objects without a row are dropped.
    pub table: Option<Arc<Table>>,
    /// The unit of lengths, areas and positions. µm use the labels' spacing. Bounding boxes stay
    /// indices.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
    /// The spatial axes as columns such as ``centroid-0`` number them, if not as in zyx.
    #[param(role = AxisOrder)]
    pub order: Option<String>,
}

impl Operation for FilterLabels {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        if self.at_least.or(self.at_most).is_none() {
            return Err(Error::input(
                "filter_labels needs a limit. Give at_least, at_most or both.",
            ));
        }
        let kept =
            self.at_least.unwrap_or(f64::NEG_INFINITY)..=self.at_most.unwrap_or(f64::INFINITY);
        if kept.is_empty() {
            return Err(call.refuse("at_most", "no lower than at_least"));
        }
        let invert = self.invert;
        let info = as_labels(image, image.info().dtype);
        let request =
            Request::new(image, self.intensity.as_ref(), self.unit, self.order.as_deref(), call)?;
        let column = (self.by.as_str(), call.blame("by"));
        by_column(image, column, self.table.as_deref(), request, info, move |label, value| {
            (kept.contains(&value) != invert).then_some(label)
        })
    }
}

/// Fill each object with one of its measurements. The background is 0.
///
/// # Input
/// Integers, with 0 for the background.
///
/// # Examples
/// ```python
/// >>> vm.paint_labels(np.array([4, 0, 9, 9]), "area").tolist()
/// [1.0, 0.0, 2.0, 2.0]
/// >>> vm.paint_labels(np.array([4, 0, 9]), "age", table={"label": [9], "age": [0.5]}).tolist()
/// [0.0, 0.0, 0.5]
/// ```
#[operation(input = "labels", takes_labels)]
pub struct PaintLabels {
    /// A column of `measure`, or of `table`.
    pub column: String,
    /// The values to measure within each object, as in `measure`.
    #[param(role = Intensity)]
    pub intensity: Option<Image>,
    /// Your own values, as in `filter_labels`. Objects without a row become 0.
    pub table: Option<Arc<Table>>,
    /// The type of the result: float32 or float64.
    #[param(default = DType::F32)]
    pub dtype: DType,
    /// The unit of lengths, areas and positions. µm use the labels' spacing. Bounding boxes stay
    /// indices.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
    /// The spatial axes as columns such as ``centroid-0`` number them, if not as in zyx.
    #[param(role = AxisOrder)]
    pub order: Option<String>,
}

impl Operation for PaintLabels {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let dtype = self.dtype;
        if ![DType::F32, DType::F64].contains(&dtype) {
            return Err(call.refuse("dtype", "one of float32, float64"));
        }
        let bits = move |_, value: f64| {
            Some(if dtype == DType::F32 {
                (value as f32).to_bits().into()
            } else {
                value.to_bits()
            })
        };
        let request =
            Request::new(image, self.intensity.as_ref(), self.unit, self.order.as_deref(), call)?;
        let column = (self.column.as_str(), call.blame("column"));
        by_column(
            image,
            column,
            self.table.as_deref(),
            request,
            image.info().with_dtype(dtype),
            bits,
        )
    }
}

/// Drop the objects that touch the image's border.
///
/// # Input
/// The objects that stay keep their labels.
///
/// # Examples
/// ```python
/// >>> vm.clear_border(np.array([1, 1, 2, 0, 3])).tolist()
/// [0, 0, 2, 0, 0]
/// ```
#[operation(
    by_timepoint,
    input = "labels",
    takes_labels,
    menus = &["segmentation"],
    title = "Drop objects at the border",
)]
pub struct ClearBorder {
    /// The axes whose ends count, such as ``"yx"``. By default, every spatial axis longer than one.
    #[param(suggestions = &["yx", "zyx"])]
    pub along: Option<Vec<Axis>>,
    /// How many pixels beyond the outermost belong to the border.
    #[param(default = 0, min = 0, max = 9e15)]
    pub margin: usize,
    /// Keep only the objects that touch it.
    #[param(default = false)]
    pub invert: bool,
}

impl Operation for ClearBorder {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let labels = image;
        let info = image.info();
        let along = if let Some(along) = &self.along {
            along.clone()
        } else {
            Axis::SPATIAL.into_iter().filter(|axis| info.shape[axis.index()] > 1).collect()
        };
        if !along.iter().all(|&axis| info.axes.spatial().contains(axis)) {
            return Err(
                call.refuse("along", &format!("among the axes \"{}\"", info.axes.spatial()))
            );
        }
        let margin = self.margin as i64;
        let invert = self.invert;
        let request = Request {
            intensity: near_fill(labels, &along, margin)?,
            properties: Some(info.coverage.iter().map(|_| "intensity_max".into()).collect()),
            ..Request::default()
        };
        let measurement = Measurement::new(call.operation(), labels, &request)?;
        let shape = info.shape;
        let is_inside = move |object: &Object| {
            let [low, high] = object.bounds();
            object.channels.iter().all(|near_fill| near_fill.high <= 0.0)
                && along.iter().map(|axis| axis.index()).all(|axis| {
                    low[axis - 2] > margin && high[axis - 2] < shape[axis] as i64 - 1 - margin
                })
        };
        let bits =
            move |label, object: &Object, _: &[f64]| (is_inside(object) != invert).then_some(label);
        rewrite(&measurement, as_labels(labels, info.dtype), bits, |_| Ok(()))
    }
}

/// A mask of the labelled voxels that have at most `margin` voxels between them and the fill, along
/// the axes `along`. None if the image has no fill.
fn near_fill(labels: &Image, along: &[Axis], margin: i64) -> Result<Option<Image>> {
    let info = labels.info();
    let Some(data) = data_mask(info) else { return Ok(None) };
    let mut near = calculate("uint8(~data)", &[("data", (&data).into())])?;
    for axis in along.iter().filter(|axis| data.info().shape[axis.index()] > 1) {
        let radius = (margin + 1).min(info.shape[axis.index()] as i64);
        near = Dilation::new([(*axis, radius as usize)]).footprint(Footprint::Box).apply(&near)?;
    }
    // Multiplying by the labels repeats the cross-section over their whole shape.
    let terms = [("near", (&near).into()), ("labels", labels.into())];
    calculate("uint8(near * (labels != 0))", &terms).map(Some)
}

/// Renumber the objects of each timepoint and channel from 1, in their order, as uint32.
///
/// # Examples
/// ```python
/// >>> vm.relabel(np.array([900, 0, 5, 5, 1])).tolist()
/// [3, 0, 2, 2, 1]
/// ```
#[operation(by_timepoint, input = "labels", takes_labels, menus = &["segmentation"], title = "Renumber labels")]
pub struct Relabel {}

impl Operation for Relabel {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let number = |entries: &mut Entries| check_count(entries.number());
        let info = as_labels(image, DType::U32);
        rewrite(&measurement_of(image, &[], call)?, info, |label, _, _| Some(label), number)
    }
}

fn check_count(count: u64) -> Result<()> {
    u32::try_from(count).map(drop).map_err(|_| {
        Error::input(format!(
            "relabel: {count} objects are more than uint32 can number. Drop some first."
        ))
    })
}

fn as_labels(labels: &Image, dtype: DType) -> ImageInfo {
    ImageInfo { is_labels: true, ..labels.info().with_dtype(dtype) }
}

/// Finds the objects, with no more sums than `properties` need.
pub fn measurement_of(labels: &Image, properties: &[&str], call: &Call<'_>) -> Result<Measurement> {
    let properties = Some(properties.iter().map(|&name| name.into()).collect());
    Measurement::new(call.operation(), labels, &Request { properties, ..Request::default() })
}

/// Replaces each object's label by `bits(label, object, details)`, or by zero if that gives nothing.
fn rewrite(
    measurement: &Measurement,
    info: ImageInfo,
    bits: impl Fn(u64, &Object, &[f64]) -> Option<u64> + Send + Sync + 'static,
    amend: fn(&mut Entries) -> Result<()>,
) -> Result<Image> {
    let mut summary = measurement.summary.clone();
    let labels = summary.inputs[0].uploaded_once()?;
    summary.inputs[0] = labels.clone();
    let placeholder = Entries::default().apply(&labels, info.clone())?;
    let sums = measurement.sums.clone();
    let bits = Arc::new(bits);
    let query = measurement.query(summary.clone(), move |list, details| {
        let of_piece = |piece: Piece<'_>| {
            let mut entries = Entries::default();
            for (key, object) in piece {
                if let Some(bits) = bits(key.1, &object, details.row(key)) {
                    entries.push(key, bits, object.bounds());
                }
            }
            entries
        };
        let list = List::new(&sums, list);
        let mut entries = Entries::with_room(list.most());
        list.in_pieces(of_piece, |some| {
            entries.append(some);
            Ok(())
        })?;
        amend(&mut entries)?;
        entries.apply(&labels, info.clone())
    });
    query.into_image(&summary.inputs, placeholder)
}

/// As [`rewrite`], from each object's value in a column of `table`, or else of its measurement.
fn by_column(
    labels: &Image,
    (column, blame): (&str, Blame<'_>),
    table: Option<&Table>,
    request: Request,
    info: ImageInfo,
    bits: impl Fn(u64, f64) -> Option<u64> + Send + Sync + 'static,
) -> Result<Image> {
    let call = blame.call;
    if let Some(table) = table {
        if request.intensity.is_some() || request.in_microns {
            return Err(call.refuse("table", "left out with intensity or unit, which measure anew"));
        }
        let mut entries = Entries::default();
        for (key, value) in read_table(table, column, labels.info(), call.operation())? {
            if let Some(bits) = bits(key.1, value) {
                entries.push(key, bits, ANYWHERE);
            }
        }
        return entries.apply(labels, info);
    }
    if request.intensity.is_some()
        && !["intensity", "weighted"].iter().any(|word| column.contains(word))
    {
        return Err(blame.refuse("a column that depends on the intensity, since one is given"));
    }
    let request = Request { properties: Some(vec![column.into()]), ..request };
    let measurement = Arc::new(Measurement::new(call.operation(), labels, &request)?);
    if measurement.fields.len() > 1 {
        let names: Vec<_> = measurement.fields.iter().map(|field| field.name.as_str()).collect();
        return Err(blame.refuse(&format!("a single column: one of {}", names.join(", "))));
    }
    let reader = Arc::clone(&measurement);
    // The label itself is the one column without a field.
    let of_object = move |label, object: &Object, details: &[f64]| {
        bits(label, reader.read(object, details).next().unwrap_or(label as f64))
    };
    rewrite(&measurement, info, of_object, |_| Ok(()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_objects_than_uint32_holds_is_an_error() {
        check_count(u32::MAX.into()).unwrap();
        let message = check_count(1 << 32).unwrap_err().to_string();
        assert!(message.contains("4294967296 objects are more than uint32"), "{message}");
    }
}
