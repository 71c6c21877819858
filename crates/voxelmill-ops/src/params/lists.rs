//! Lists: of numbers, names and images. Commands spell them with commas.

use serde_json::Value as Json;
use voxelmill_core::Result;
use voxelmill_engine::Image;

use super::Value;
use super::numbers::{as_number, to_json};
use crate::declare::{Argument, Kind, Writer};

/// One number, a list, or text with commas.
fn numbers(given: &Json) -> Option<Vec<f64>> {
    match given {
        Json::Array(items) => items.iter().map(as_number).collect(),
        Json::String(text) => text.split(',').map(|item| item.trim().parse().ok()).collect(),
        _ => given.as_f64().map(|number| vec![number]),
    }
}

impl Value for Vec<f64> {
    const KIND: Kind = Kind::Numbers;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        argument.expect(numbers(given))
    }

    fn write(&self, _: &mut Writer) -> Json {
        self.iter().copied().map(to_json).collect()
    }

    fn numbers(&self) -> Vec<f64> {
        self.clone()
    }
}

/// A list of names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names(pub Vec<String>);

impl<I: IntoIterator<Item: Into<String>>> From<I> for Names {
    fn from(names: I) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }
}

impl Value for Names {
    const KIND: Kind = Kind::Names;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        let names: Option<Vec<_>> = match given {
            Json::Array(items) => items.iter().map(Json::as_str).collect(),
            _ => given.as_str().map(|text| text.split(',').map(str::trim).collect()),
        };
        argument.expect(names).map(Self::from)
    }

    fn write(&self, _: &mut Writer) -> Json {
        self.0.clone().into()
    }
}

/// Rows of numbers. A single row of one number per axis is a diagonal.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix(pub Vec<Vec<f64>>);

impl<I: IntoIterator<Item: IntoIterator<Item: Into<f64>>>> From<I> for Matrix {
    fn from(rows: I) -> Self {
        Self(rows.into_iter().map(|row| row.into_iter().map(Into::into).collect()).collect())
    }
}

impl Value for Matrix {
    const KIND: Kind = Kind::Matrix;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        let rows = match given {
            Json::String(text) => text.split(';').map(|row| numbers(&row.into())).collect(),
            Json::Array(rows) if rows.iter().all(Json::is_array) => {
                rows.iter().map(numbers).collect()
            }
            Json::Array(_) => numbers(given).map(|row| vec![row]),
            _ => None,
        };
        argument.expect(rows).map(Self)
    }

    fn write(&self, writer: &mut Writer) -> Json {
        self.0.iter().map(|row| row.write(writer)).collect()
    }
}

/// One value, or several in order or by name, such as one for each channel.
#[derive(Clone, Debug)]
pub struct Several<T>(pub(crate) Vec<(Option<String>, T)>);

impl<T> Several<T> {
    /// Values in order.
    pub fn list(values: impl IntoIterator<Item: Into<T>>) -> Self {
        Self(values.into_iter().map(|value| (None, value.into())).collect())
    }

    /// Values by name.
    pub fn named<V: Into<T>>(values: impl IntoIterator<Item = (impl Into<String>, V)>) -> Self {
        Self(values.into_iter().map(|(name, value)| (Some(name.into()), value.into())).collect())
    }

    fn read_each(given: &Json, read: impl Fn(&Json) -> Result<T>) -> Result<Self> {
        let entries: Result<_> = match given {
            Json::Array(items) => items.iter().map(|item| Ok((None, read(item)?))).collect(),
            Json::Object(items) => {
                items.iter().map(|(name, item)| Ok((Some(name.clone()), read(item)?))).collect()
            }
            _ => Ok(vec![(None, read(given)?)]),
        };
        entries.map(Self)
    }

    fn write_each(&self, mut write: impl FnMut(&T) -> Json) -> Json {
        match &self.0[..] {
            [(None, only)] => write(only),
            entries if entries.iter().all(|(name, _)| name.is_none()) => {
                entries.iter().map(|(_, value)| write(value)).collect()
            }
            entries => entries
                .iter()
                .map(|(name, value)| (name.clone().unwrap_or_default(), write(value)))
                .collect(),
        }
    }
}

impl<T> From<T> for Several<T> {
    fn from(value: T) -> Self {
        Self(vec![(None, value)])
    }
}

impl From<i32> for Several<f64> {
    fn from(value: i32) -> Self {
        f64::from(value).into()
    }
}

impl Value for Several<f64> {
    const KIND: Kind = Kind::NumberByChannel;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        let Json::String(text) = given else {
            return Self::read_each(given, |item| argument.expect(as_number(item)));
        };
        let entry = |text: &str| {
            let (name, number) = match text.rsplit_once('=') {
                Some((name, number)) => (Some(name.trim().into()), number),
                None => (None, text),
            };
            Some((name, number.trim().parse().ok()?))
        };
        argument.expect(text.split(',').map(entry).collect()).map(Self)
    }

    fn write(&self, _: &mut Writer) -> Json {
        self.write_each(|&number| to_json(number))
    }

    fn numbers(&self) -> Vec<f64> {
        self.0.iter().map(|&(_, number)| number).collect()
    }
}

impl Several<Image> {
    /// No image: the operation makes its own, where it can.
    pub fn auto() -> Self {
        Self(Vec::new())
    }
}

impl Value for Several<Image> {
    const KIND: Kind = Kind::Images;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        if given == "auto" && argument.param.may_be_auto {
            return Ok(Self::auto());
        }
        let images = Self::read_each(given, |position| argument.image(position))?;
        argument.expect(Some(images).filter(|all| !all.0.is_empty() || !argument.param.may_be_auto))
    }

    fn write(&self, writer: &mut Writer) -> Json {
        if self.0.is_empty() && writer.may_be_auto {
            return "auto".into();
        }
        self.write_each(|image| writer.image(image))
    }
}
