//! Every column that can be measured, with scikit-image's name.

use voxelmill_core::ImageInfo;

use super::details::Detail;
use super::shape::{Frame, Shape};
use super::sums::Wanted;
use crate::matching::is_placeholder;

/// The properties that are measured by default, where the images allow it.
pub const USUAL: &[&str] = &[
    "area",
    "centroid",
    "bbox",
    "moments_central",
    "axis_major_length",
    "axis_minor_length",
    "intensity_sum",
    "intensity_mean",
    "intensity_min",
    "intensity_max",
    "intensity_std",
    "centroid_weighted",
];

type Read = dyn Fn(&Shape<'_>) -> f64 + Send + Sync;

/// Where a column's values come from.
pub enum Origin {
    Sums(Box<Read>),
    /// A second pass over the object's voxels.
    Voxels(Detail),
}

pub struct Field {
    /// The property, and then its indices, each after a hyphen.
    pub name: String,
    pub origin: Origin,
}

impl Field {
    pub fn property(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }

    pub fn detail(&self) -> Option<Detail> {
        match self.origin {
            Origin::Sums(_) => None,
            Origin::Voxels(detail) => Some(detail),
        }
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.property(), "bbox" | "num_pixels")
    }
}

/// The sums that `fields` are made from.
pub fn wanted(fields: &[Field]) -> Wanted {
    let has = |starts: &[&str]| {
        fields.iter().any(|field| starts.iter().any(|start| field.name.starts_with(start)))
    };
    let products = has(&["moments", "inertia", "axis", "eccentricity", "orientation"]);
    Wanted {
        sums: products || has(&["centroid-"]),
        products,
        squares: has(&["intensity_std"]),
        weighted: has(&["centroid_weighted"]),
    }
}

#[derive(Default)]
struct Fields(Vec<Field>);

impl Fields {
    fn add(
        &mut self,
        name: impl Into<String>,
        read: impl Fn(&Shape<'_>) -> f64 + Send + Sync + 'static,
    ) {
        self.0.push(Field { name: name.into(), origin: Origin::Sums(Box::new(read)) });
    }

    fn add_detail(&mut self, name: impl Into<String>, detail: Detail) {
        self.0.push(Field { name: name.into(), origin: Origin::Voxels(detail) });
    }
}

/// The start of a property that ends in a number from 0 to 100.
pub const PERCENTILE: &str = "intensity_percentile_";

/// The properties among `names` that are percentiles, each with its number.
pub fn percentiles(names: &[String]) -> Vec<(&str, f64)> {
    let mut found = Vec::new();
    for property in names.iter().filter_map(|name| name.split('-').next()) {
        let share = property.strip_prefix(PERCENTILE).and_then(|share| share.parse().ok());
        if let Some(share) = share.filter(|share| (0.0..=100.0).contains(share))
            && !found.contains(&(property, share))
        {
            found.push((property, share));
        }
    }
    found
}

/// `suffixes` has what each channel's columns end in.
pub fn all(frame: &Frame, suffixes: &[String], percentiles: &[(&str, f64)]) -> Vec<Field> {
    let mut fields = Fields::default();
    add_size_and_place(&mut fields, frame);
    add_moments(&mut fields, frame.len());
    add_outline(&mut fields, frame.len());
    for (c, suffix) in suffixes.iter().enumerate() {
        let name = |quantity: &str| format!("intensity_{quantity}{suffix}");
        fields.add(name("sum"), move |shape| shape.object.channels[c].sum());
        fields.add(name("mean"), move |shape| shape.object.channels[c].mean(shape.object.area));
        fields.add(name("min"), move |shape| shape.object.channels[c].low);
        fields.add(name("max"), move |shape| shape.object.channels[c].high);
        fields.add(name("std"), move |shape| shape.object.channels[c].deviation(shape.object.area));
        for &(property, share) in [("intensity_median", 50.0)].iter().chain(percentiles) {
            fields.add_detail(format!("{property}{suffix}"), Detail::Percentile(c, share));
        }
    }
    for (nth, &(axis, spacing)) in frame.iter().enumerate() {
        for (c, suffix) in suffixes.iter().enumerate() {
            fields.add(format!("centroid_weighted-{nth}{suffix}"), move |shape| {
                shape.object.weighted_centroid(axis, c) * spacing
            });
        }
    }
    fields.0
}

/// The intensity columns once more, ending in the channels' names. A name that could be taken for
/// an index or for another channel gets none.
pub fn by_stain(frame: &Frame, info: &ImageInfo, percentiles: &[(&str, f64)]) -> Vec<Field> {
    let is_telling = |name: &String| {
        !is_placeholder(name) && info.channels.iter().filter(|other| *other == name).count() == 1
    };
    let suffix = |name| if is_telling(name) { format!("-{name}") } else { String::new() };
    let mut fields = all(frame, &info.channels.iter().map(suffix).collect::<Vec<_>>(), percentiles);
    fields.retain(|field| field.name.starts_with("intensity_") && field.name.contains('-'));
    fields
}

#[expect(clippy::redundant_closure_for_method_calls, reason = "a method has one lifetime only")]
fn add_size_and_place(fields: &mut Fields, frame: &Frame) {
    fields.add("area", |shape| shape.area());
    fields.add("num_pixels", |shape| shape.object.area as f64);
    fields.add("area_bbox", |shape| shape.box_area());
    fields.add("extent", |shape| shape.area() / shape.box_area());
    fields.add("equivalent_diameter_area", |shape| shape.diameter());
    for (nth, &(axis, spacing)) in frame.iter().enumerate() {
        fields.add(format!("centroid-{nth}"), move |shape| shape.object.centroid(axis) * spacing);
    }
    // The upper bounds lie just beyond the object.
    for end in 0..2 {
        for (nth, &(axis, _)) in frame.iter().enumerate() {
            fields.add(format!("bbox-{}", end * frame.len() + nth), move |shape| {
                (shape.object.bounds()[end][axis] + end as i64) as f64
            });
        }
    }
    if frame.len() == 2 {
        fields.add("eccentricity", |shape| shape.eccentricity());
        fields.add("orientation", |shape| shape.orientation());
    }
}

fn add_outline(fields: &mut Fields, dimensions: usize) {
    if dimensions > 1 {
        fields.add_detail("area_convex", Detail::ConvexArea);
        fields.add_detail("solidity", Detail::Solidity);
        fields.add_detail("feret_diameter_max", Detail::LongestFeret);
    }
    if dimensions == 2 {
        fields.add_detail("feret_diameter_min", Detail::ShortestFeret);
        fields.add_detail("perimeter", Detail::Perimeter);
        fields.add_detail("perimeter_crofton", Detail::CroftonPerimeter);
    } else if dimensions == 3 {
        fields.add_detail("surface_area", Detail::Surface);
    }
}

fn add_moments(fields: &mut Fields, dimensions: usize) {
    let name = |property: &str, along: &[usize]| {
        let power = |axis| along.iter().filter(|&&each| each == axis).count();
        (0..dimensions).fold(property.to_owned(), |name, axis| format!("{name}-{}", power(axis)))
    };
    let pairs = || (0..dimensions).flat_map(|i| (0..dimensions).map(move |j| (i, j)));
    let second = || pairs().filter(|(i, j)| i <= j);
    let first = (0..dimensions).map(|axis| vec![axis]);
    for along in [Vec::new()].into_iter().chain(first).chain(second().map(|(i, j)| vec![i, j])) {
        fields.add(name("moments", &along), move |shape| shape.moment(&along));
    }
    for (i, j) in second() {
        fields.add(name("moments_central", &[i, j]), move |shape| shape.central()[i][j]);
    }
    for (i, j) in pairs() {
        fields.add(format!("inertia_tensor-{i}-{j}"), move |shape| shape.inertia(i, j));
    }
    for nth in 0..dimensions {
        fields.add(format!("inertia_tensor_eigvals-{nth}"), move |shape| {
            shape.inertia_eigenvalue(nth)
        });
    }
    fields.add("axis_major_length", |shape| shape.axis_length(0));
    fields.add("axis_minor_length", move |shape| shape.axis_length(dimensions - 1));
}
