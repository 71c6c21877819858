//! Measuring labelled objects, and working with labels.

mod columns;
mod count_map;
mod intensity;
mod lookup;
mod measurement;
mod object;
mod outlines;
mod own_table;
mod runs;
mod shape;
mod tools;

use serde_json::Value;
use voxelmill_core::{DType, Error, ImageInfo, Result};
use voxelmill_engine::{Analysis, Args, Fallback, Param};

pub use self::measurement::{Measurement, Objects, Request};
use crate::Family;

pub const FAMILY: Family = Family {
    operations: &[
        &tools::FILTER_LABELS,
        &tools::CLEAR_BORDER,
        &tools::RELABEL,
        &tools::PAINT_LABELS,
        &outlines::OUTLINES,
        &count_map::COUNT_MAP,
    ],
    analyses: &[&MEASURE],
};

const INTENSITY: Param = Param {
    name: "intensity",
    help: "The image whose values are measured within each object",
    fallback: Fallback::Absent,
};
const UNIT: Param = Param {
    name: "unit",
    help: "The unit of lengths, areas and positions: px or um",
    fallback: Fallback::Text("px"),
};
const ORDER: Param = Param {
    name: "order",
    help: "The spatial axes as columns such as centroid-0 number them, if not as in zyx",
    fallback: Fallback::Absent,
};
pub const PROPERTIES: Param = Param {
    name: "properties",
    help: "What to measure instead of the usual columns, such as area,centroid,eccentricity",
    fallback: Fallback::Absent,
};

const MEASURE: Analysis = Analysis {
    name: "measure",
    summary: "Measure the size, place, shape and intensity of each labelled object",
    inputs: 1,
    images: &["intensity"],
    params: &[INTENSITY, PROPERTIES, UNIT, ORDER],
    tables: &[("objects", "A row for each object")],
    run: |inputs, args, evaluator| {
        let mut request = read_request(args)?;
        if args.is_given("properties") {
            let names = names(&*args.value("properties")?);
            request.properties = Some(names.ok_or_else(|| args.refuse("properties", "names"))?);
        }
        let measurement = Measurement::new("measure", &inputs[0], &request)?;
        Ok(vec![("objects", measurement.run(evaluator)?.table(evaluator)?)])
    },
};

/// A list of names, or text with commas.
pub fn names(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::Array(items) => items.iter().map(|item| item.as_str().map(String::from)).collect(),
        _ => Some(value.as_str()?.split(',').map(|name| name.trim().into()).collect()),
    }
}

fn in_microns(args: &Args<'_>) -> Result<bool> {
    args.choice("unit", &[("px", false), ("um", true), ("µm", true)])
}

/// All but the properties.
fn read_request(args: &Args<'_>) -> Result<Request> {
    Ok(Request {
        intensity: args.is_given("intensity").then(|| args.image("intensity")).transpose()?,
        in_microns: in_microns(args)?,
        order: args.is_given("order").then(|| args.text("order")).transpose()?,
        ..Request::default()
    })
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
