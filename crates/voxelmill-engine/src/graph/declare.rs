//! One declaration per public operation. Commands, bindings and stored graphs all go through it.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value};
use voxelmill_core::{Error, Result};

use super::Image;
use super::recipe::Call;

pub struct Declaration {
    pub name: &'static str,
    /// One line, for `--help`.
    pub summary: &'static str,
    /// How many images it takes.
    pub inputs: usize,
    pub params: &'static [Param],
    pub build: fn(&[Image], &Args<'_>) -> Result<Image>,
}

#[derive(Clone, Copy)]
pub struct Param {
    pub name: &'static str,
    pub help: &'static str,
    pub fallback: Fallback,
}

/// What it means to leave a parameter out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    Required,
    Absent,
    Text(&'static str),
}

impl Declaration {
    /// Checks `args` and builds the lazy result, which remembers this call.
    pub fn apply(&self, inputs: &[Image], mut args: Map<String, Value>) -> Result<Image> {
        let name = self.name;
        if inputs.len() != self.inputs {
            return Err(Error::input(format!(
                "{name} takes {} image(s), not {}.",
                self.inputs,
                inputs.len()
            )));
        }
        args.retain(|_, value| !value.is_null());
        if let Some(unknown) =
            args.keys().find(|key| self.params.iter().all(|param| param.name != *key))
        {
            let known: Vec<_> = self.params.iter().map(|param| param.name).collect();
            return Err(Error::input(format!(
                "{name} has no option {unknown:?}. It has: {}.",
                known.join(", ")
            )));
        }
        let built = (self.build)(inputs, &Args { declaration: self, given: &args })?;
        // An operation that changes nothing returns its input, and leaves no trace.
        if inputs.iter().any(|input| input.id() == built.id()) {
            return Ok(built);
        }
        Ok(self.record(built, inputs, args))
    }

    /// Marks `built` as what this call gives, for a caller that has done the work of `build` itself.
    pub fn record(&self, built: Image, inputs: &[Image], args: Map<String, Value>) -> Image {
        let call = Call { name: self.name, args, inputs: inputs.to_vec() };
        Image { call: Some(Arc::new(call)), ..built }
    }
}

/// The arguments of one call. A number may come as text, which is how commands give it and how
/// JSON holds NaN and infinity.
pub struct Args<'a> {
    declaration: &'a Declaration,
    given: &'a Map<String, Value>,
}

impl Args<'_> {
    pub fn operation(&self) -> &'static str {
        self.declaration.name
    }

    pub fn is_given(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    pub fn value(&self, name: &str) -> Result<Cow<'_, Value>> {
        let param = self.declaration.params.iter().find(|param| param.name == name);
        let param = param.ok_or_else(|| Error::internal(format_args!("{name} is not declared")))?;
        match (self.given.get(name), param.fallback) {
            (Some(value), _) => Ok(Cow::Borrowed(value)),
            (None, Fallback::Text(text)) => Ok(Cow::Owned(text.into())),
            (None, _) => {
                Err(Error::input(format!("{} needs {name}. {}.", self.operation(), param.help)))
            }
        }
    }

    /// The error for an argument that is not `expected`, such as "a number from 0 to 100".
    pub fn refuse(&self, name: &str, expected: &str) -> Error {
        let shown = self.value(name).map(|value| value.to_string()).unwrap_or_default();
        let shown: String = shown.chars().take(80).collect();
        Error::input(format!("{}: {name} must be {expected}, but is {shown}.", self.operation()))
    }

    /// A number for which `is_valid` holds.
    pub fn number(
        &self,
        name: &str,
        expected: &str,
        is_valid: impl Fn(f64) -> bool,
    ) -> Result<f64> {
        Self::as_number(&*self.value(name)?)
            .filter(|&number| is_valid(number))
            .ok_or_else(|| self.refuse(name, expected))
    }

    pub fn as_number(value: &Value) -> Option<f64> {
        value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.value(name)?.as_str().map(String::from).ok_or_else(|| self.refuse(name, "text"))
    }

    /// The option that the argument names.
    pub fn choice<T: Copy>(&self, name: &str, options: &[(&str, T)]) -> Result<T> {
        let value = self.value(name)?;
        options
            .iter()
            .find(|(label, _)| value.as_str() == Some(label))
            .map(|(_, option)| *option)
            .ok_or_else(|| {
                let labels: Vec<_> = options.iter().map(|(label, _)| *label).collect();
                self.refuse(name, &format!("one of {}", labels.join(", ")))
            })
    }
}
