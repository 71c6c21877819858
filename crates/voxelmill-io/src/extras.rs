//! Metadata that some formats have no field for. It is stored in voxelmill's own record in the
//! file.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use voxelmill_core::{Axes, Axis, Coverage, DType, Geometry, ImageInfo, Light, Optics};

use crate::calibration;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    /// Kept as JSON, so that a form which this version cannot read does not invalidate the other
    /// fields.
    #[serde(skip_serializing_if = "Value::is_null")]
    geometry: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    coverage: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    optics: Value,
    /// Of a raw light-sheet scan that was cropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    inset: Option<[f64; 5]>,
    #[serde(rename = "wavelengths", skip_serializing_if = "Vec::is_empty")]
    light: Vec<Light>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    labels: bool,
    /// The letters of the axes that are only a guess.
    #[serde(skip_serializing_if = "String::is_empty")]
    guessed: String,
}

impl Extras {
    pub fn of(info: &ImageInfo) -> Self {
        Self {
            geometry: serde_json::json!(info.geometry),
            coverage: serde_json::json!(info.coverage.as_deref()),
            optics: serde_json::json!(Some(info.optics).filter(|optics| !optics.is_empty())),
            inset: Some(info.inset).filter(|inset| {
                inset.iter().any(|&by| by != 0.0)
                    && info.geometry.is_some_and(|scan| !scan.deskewed)
            }),
            light: info.light.clone(),
            labels: info.is_labels,
            guessed: still_guessed(info, info.guessed.iter()).to_string(),
        }
    }

    /// Adds the stored metadata that still applies to `info`. The geometry applies only if the
    /// spacing is unchanged.
    pub fn restore(self, info: &mut ImageInfo, has_same_spacing: bool) {
        if has_same_spacing {
            info.geometry = Geometry::deserialize(self.geometry).ok().filter(Geometry::is_valid);
            info.inset = self.inset.unwrap_or_default();
        }
        // `Image` later drops a coverage that does not match the shape.
        let coverage = Coverage::deserialize(self.coverage).ok();
        info.coverage = coverage.filter(Coverage::is_valid).map(Into::into);
        if info.light.is_empty() && self.light.len() == info.shape[Axis::C.index()] {
            calibration::set_light(info, self.light);
        }
        info.optics =
            info.optics.or(Optics::deserialize(self.optics).unwrap_or_default().plausible());
        info.is_labels |= self.labels && can_be_labels(info.dtype);
        info.guessed = still_guessed(info, Axes::parse_order(&self.guessed).unwrap_or_default());
    }
}

/// The `axes` that still count as guessed. An axis with a spacing counts as confirmed.
fn still_guessed(info: &ImageInfo, axes: impl IntoIterator<Item = Axis>) -> Axes {
    let is_open =
        |axis: &Axis| info.shape[axis.index()] > 1 && info.spacing[axis.index()].is_none();
    axes.into_iter().filter(is_open).collect()
}

pub fn can_be_labels(dtype: DType) -> bool {
    dtype != DType::Bool && !dtype.is_float()
}
