//! What an operation knows of its call besides the parameters, for its messages.

use std::fmt;

use serde_json::Value as Json;
use voxelmill_core::{Error, Result};

use super::{Arguments, Fallback, Param, Params, Signature};
use crate::params::Value;

/// The most characters of a refused value that a message shows.
const MAX_SHOWN: usize = 80;

pub struct Call<'a> {
    pub(super) signature: &'static Signature,
    pub(super) arguments: &'a Arguments,
    pub(super) is_from_recipe: bool,
}

/// A parameter of a call, for a helper that must say which one is at fault.
#[derive(Clone, Copy)]
pub struct Blame<'a> {
    pub call: &'a Call<'a>,
    name: &'a str,
}

impl<'a> Call<'a> {
    /// Fails unless `params` are within their declared ranges.
    pub(super) fn checked<P: Params>(
        params: &P,
        arguments: &'a Arguments,
        is_from_recipe: bool,
    ) -> Result<Self> {
        let call = Self { signature: P::SIGNATURE, arguments, is_from_recipe };
        params.check_ranges(&call)?;
        Ok(call)
    }

    pub fn operation(&self) -> &'static str {
        self.signature.name
    }

    /// Whether the call comes from a recipe. It was accepted when it was made, so a check for
    /// likely mistakes, which that release may have lacked, must not refuse it.
    pub fn is_from_recipe(&self) -> bool {
        self.is_from_recipe
    }

    pub fn blame(&'a self, name: &'a str) -> Blame<'a> {
        Blame { call: self, name }
    }

    /// The error for a parameter that is not `expected`, such as "a number from 0 to 100".
    pub fn refuse(&self, name: &str, expected: &str) -> Error {
        let param = self.signature.param(name);
        // The value of an image is its position among the inputs, which means nothing to a user.
        if param.is_some_and(Param::is_image) {
            return Error::input(format!("{}: {name} must be {expected}.", self.operation()));
        }
        let fallback = param.map(|param| param.fallback);
        let shown = match (self.arguments.values.get(name), fallback) {
            (Some(value), _) => value.to_string(),
            (None, Some(Fallback::Default(default))) => default().to_string(),
            _ if self.arguments.table(name).is_some() => "given".into(),
            _ => Json::Null.to_string(),
        };
        let shown: String = shown.chars().take(MAX_SHOWN).collect();
        Error::input(format!("{}: {name} must be {expected}, but is {shown}.", self.operation()))
    }

    /// The error for a parameter that is needed and was left out.
    pub fn missing(&self, name: &str) -> Error {
        let help = self.signature.param(name).map_or("", |param| param.help);
        Error::input(format!("{} needs {name}. {help}.", self.operation()))
    }

    pub fn check_range<T: Value>(&self, param: &Param, value: Option<&T>) -> Result<()> {
        let numbers = value.filter(|_| param.has_limits()).map(T::numbers).unwrap_or_default();
        if numbers.into_iter().all(|number| param.is_within_limits(number)) {
            return Ok(());
        }
        Err(self.refuse(param.name, &param.expectation()))
    }
}

impl Blame<'_> {
    pub fn param(self) -> Option<&'static Param> {
        self.call.signature.param(self.name)
    }

    pub fn refuse(self, expected: &str) -> Error {
        self.call.refuse(self.name, expected)
    }
}

impl fmt::Display for Blame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.call.operation(), self.name)
    }
}
