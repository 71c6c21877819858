//! The types of parameters, and how each is spelt in a command, a pipeline file or a recipe.

mod drift;
mod lists;
mod neighbourhood;
mod numbers;
mod optics;
mod selector;
pub mod sizes;
pub mod table;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use voxelmill_core::{Axes, Axis, DType, Result};
use voxelmill_engine::Image;

pub use self::api::*;
pub use self::numbers::as_number;
use crate::declare::{Argument, Kind, Writer};

pub(crate) mod api {
    pub use super::drift::Drift;
    pub use super::lists::{Matrix, Names, Several};
    pub use super::neighbourhood::Footprint;
    pub use super::numbers::{Interpolation, Level, Scalar};
    pub use super::selector::{Channel, Channels, Selector};
    pub use super::sizes::{Sizes, Unit};
    pub use crate::common::edge::Edge;
}

/// A type that a parameter can have.
pub trait Value: Sized {
    const KIND: Kind;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self>;

    /// What `read` turns into an equal value.
    fn write(&self, writer: &mut Writer) -> Json;

    /// The numbers that the parameter's limits apply to.
    fn numbers(&self) -> Vec<f64> {
        Vec::new()
    }
}

impl Value for bool {
    const KIND: Kind = Kind::Switch;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        let spelt = || given.as_str()?.trim().to_ascii_lowercase().parse().ok();
        argument.expect(given.as_bool().or_else(spelt))
    }

    fn write(&self, _: &mut Writer) -> Json {
        (*self).into()
    }
}

impl Value for String {
    const KIND: Kind = Kind::Text;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        argument.expect(given.as_str()).map(Self::from)
    }

    fn write(&self, _: &mut Writer) -> Json {
        self.as_str().into()
    }
}

impl Value for Axis {
    const KIND: Kind = Kind::Axis;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        Self::parse(argument.expect(given.as_str())?)
    }

    fn write(&self, _: &mut Writer) -> Json {
        self.to_string().into()
    }
}

impl Value for Vec<Axis> {
    const KIND: Kind = Kind::Axes;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        Axes::parse_order(argument.expect(given.as_str())?)
    }

    fn write(&self, _: &mut Writer) -> Json {
        self.iter().map(|axis| axis.letter()).collect::<String>().into()
    }
}

impl Value for DType {
    const KIND: Kind = Kind::Dtype;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        argument.expect(given.as_str())?.parse()
    }

    fn write(&self, _: &mut Writer) -> Json {
        self.name().into()
    }
}

impl Value for Image {
    const KIND: Kind = Kind::Image;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        match given.as_array().map(Vec::as_slice) {
            Some([only]) => argument.image(only),
            _ => argument.image(given),
        }
    }

    fn write(&self, writer: &mut Writer) -> Json {
        writer.image(self)
    }
}

/// A value that only voxelmill writes, in its serde form.
#[derive(Clone, Debug)]
pub struct Stored<T>(pub T);

impl<T> From<T> for Stored<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

impl<T: Serialize + DeserializeOwned> Value for Stored<T> {
    const KIND: Kind = Kind::Stored;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        argument.expect(T::deserialize(given).ok()).map(Self)
    }

    fn write(&self, _: &mut Writer) -> Json {
        serde_json::to_value(&self.0).unwrap_or_default()
    }
}
