//! Choosing along an axis, with Python's rules.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use serde_json::{Value as Json, json};
use voxelmill_core::Result;

use super::Value;
use crate::declare::{Argument, Kind, Writer};

/// A position or a range along an axis. Negative numbers count from the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// One position. The axis is dropped.
    Index(i64),
    /// As `start:stop:step` in Python.
    Range {
        /// The first position.
        start: Option<i64>,
        /// The position after the last.
        stop: Option<i64>,
        /// A negative step goes backwards.
        step: Option<i64>,
    },
    /// A channel's name, or either of the others as a command spells it.
    Text(String),
}

impl Selector {
    /// Every `step`-th position of `range`.
    pub fn stepped(range: impl Into<Self>, step: i64) -> Self {
        match range.into() {
            Self::Range { start, stop, .. } => Self::Range { start, stop, step: Some(step) },
            other => other,
        }
    }

    fn of_bounds(bounds: &[Option<i64>]) -> Option<Self> {
        match *bounds {
            [start, stop] => Some(Self::Range { start, stop, step: None }),
            [start, stop, stride] => Some(Self::Range { start, stop, step: stride }),
            _ => None,
        }
    }

    /// An index or a range, given the `names` along the axis. None if it is neither, or has no step.
    pub(crate) fn resolved(&self, names: &[String]) -> Option<Self> {
        match self {
            Self::Range { step: Some(0), .. } => None,
            Self::Text(text) => {
                let by_name = names.iter().position(|name| name == text).map(|index| index as i64);
                if let Some(index) = by_name.or_else(|| text.trim().parse().ok()) {
                    return Some(Self::Index(index));
                }
                let bound = |part: &str| match part.trim() {
                    "" => Some(None),
                    number => number.parse().ok().map(Some),
                };
                let bounds: Vec<_> = text.split(':').map(bound).collect::<Option<_>>()?;
                Self::of_bounds(&bounds)?.resolved(names)
            }
            other => Some(other.clone()),
        }
    }
}

macro_rules! selectors {
    ($($type:ty),*) => {$(
        #[allow(clippy::cast_lossless, clippy::unnecessary_cast)]
        const _: () = {
            impl From<$type> for Selector {
                fn from(index: $type) -> Self {
                    Self::Index(index as i64)
                }
            }

            impl From<Range<$type>> for Selector {
                fn from(range: Range<$type>) -> Self {
                    let stop = Some(range.end as i64);
                    Self::Range { start: Some(range.start as i64), stop, step: None }
                }
            }

            impl From<RangeFrom<$type>> for Selector {
                fn from(range: RangeFrom<$type>) -> Self {
                    Self::Range { start: Some(range.start as i64), stop: None, step: None }
                }
            }

            impl From<RangeTo<$type>> for Selector {
                fn from(range: RangeTo<$type>) -> Self {
                    Self::Range { start: None, stop: Some(range.end as i64), step: None }
                }
            }
        };
    )*};
}
selectors!(i32, i64, usize);

impl From<RangeFull> for Selector {
    fn from(_: RangeFull) -> Self {
        Self::Range { start: None, stop: None, step: None }
    }
}

impl From<&str> for Selector {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl Value for Selector {
    const KIND: Kind = Kind::Selector;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        let bound = |part: &Json| if part.is_null() { Some(None) } else { part.as_i64().map(Some) };
        argument.expect(match given {
            Json::String(text) => Some(Self::Text(text.clone())),
            Json::Array(parts) => (parts.iter().map(bound).collect::<Option<Vec<_>>>())
                .and_then(|bounds| Self::of_bounds(&bounds)),
            _ => given.as_i64().map(Self::Index),
        })
    }

    fn write(&self, _: &mut Writer) -> Json {
        match self {
            Self::Index(index) => (*index).into(),
            Self::Range { start, stop, step: None } => json!([start, stop]),
            Self::Range { start, stop, step } => json!([start, stop, step]),
            Self::Text(text) => text.as_str().into(),
        }
    }
}

/// One channel, by its index or its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channel(pub(crate) Selector);

impl Channel {
    /// None unless the image has it.
    pub(crate) fn index(&self, info: &voxelmill_core::ImageInfo) -> Option<usize> {
        let Selector::Index(index) = self.0.resolved(&info.channels)? else { return None };
        let count = info.shape[1] as i64;
        (-count..count).contains(&index).then(|| index.rem_euclid(count) as usize)
    }
}

impl From<usize> for Channel {
    fn from(index: usize) -> Self {
        Self(index.into())
    }
}

impl From<&str> for Channel {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl Value for Channel {
    const KIND: Kind = Kind::Channel;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        Selector::read(given, argument).map(Self)
    }

    fn write(&self, writer: &mut Writer) -> Json {
        self.0.write(writer)
    }
}

/// Channels in order, each by its index or its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channels(pub(crate) Vec<Channel>);

impl<I: IntoIterator<Item: Into<Channel>>> From<I> for Channels {
    fn from(channels: I) -> Self {
        Self(channels.into_iter().map(Into::into).collect())
    }
}

impl Channels {
    /// None unless the image has them all. A name may itself hold a comma.
    pub(crate) fn indices(&self, info: &voxelmill_core::ImageInfo) -> Option<Vec<usize>> {
        let mut indices = Vec::new();
        for channel in &self.0 {
            match (channel.index(info), &channel.0) {
                (Some(index), _) => indices.push(index),
                (None, Selector::Text(text)) => {
                    for part in text.split(',') {
                        indices.push(Channel::from(part.trim()).index(info)?);
                    }
                }
                (None, _) => return None,
            }
        }
        Some(indices)
    }
}

impl Value for Channels {
    const KIND: Kind = Kind::Channels;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        let items = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
        items.iter().map(|item| Channel::read(item, argument)).collect::<Result<_>>().map(Self)
    }

    fn write(&self, writer: &mut Writer) -> Json {
        self.0.iter().map(|channel| channel.write(writer)).collect()
    }
}
