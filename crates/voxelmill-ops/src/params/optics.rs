//! Optics as a parameter: an object, or text such as `na=1.4,modality=confocal`.

use serde::Deserialize;
use serde_json::Value as Json;
use voxelmill_core::{Optics, Result};

use super::Value;
use crate::declare::{Argument, Kind, Writer};

impl Value for Optics {
    const KIND: Kind = Kind::Optics;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        let entry = |text: &str| {
            let (key, value) = text.split_once('=')?;
            let value = value.trim().to_lowercase();
            Some((key.trim().to_lowercase(), value.parse::<f64>().map_or(value.into(), Json::from)))
        };
        let object = match given {
            Json::String(text) => text.split(',').map(entry).collect(),
            _ => Some(given.clone()).filter(Json::is_object),
        };
        argument.expect(object.and_then(|object| Self::deserialize(object).ok()))
    }

    fn write(&self, _: &mut Writer) -> Json {
        serde_json::json!(self)
    }
}
