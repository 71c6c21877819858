//! Parameters by name, as commands, pipeline files, Python and recipes give them.

use std::sync::Arc;

use serde_json::{Map, Value as Json};
use voxelmill_core::{Error, Result, Table};
use voxelmill_engine::Image;

use super::{Call, Param, Params};
use crate::params::{Value, table};

/// The options of one call. An image is its position among the call's further inputs. A number may
/// be text, which is how commands give it and how JSON holds NaN and infinity.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub values: Map<String, Json>,
    /// These stay columns until a recipe is written.
    pub tables: Vec<(String, Arc<Table>)>,
}

impl From<Map<String, Json>> for Arguments {
    fn from(values: Map<String, Json>) -> Self {
        Self { values, tables: Vec::new() }
    }
}

impl Arguments {
    pub fn table(&self, name: &str) -> Option<&Arc<Table>> {
        self.tables.iter().find(|(known, _)| known == name).map(|(_, table)| table)
    }

    pub fn to_json(&self) -> Map<String, Json> {
        let tables = self.tables.iter().map(|(name, each)| (name.clone(), table::to_json(each)));
        self.values.clone().into_iter().chain(tables).collect()
    }
    /// The typed parameters. `inputs` are those that the call would have.
    pub fn parse<P: Params>(&self, inputs: &[Image]) -> Result<P> {
        Ok(self.read(inputs, false)?.0)
    }

    /// The parameters, from these and the call's `inputs`, and the call for messages.
    pub(super) fn read<P: Params>(
        &self,
        inputs: &[Image],
        is_from_recipe: bool,
    ) -> Result<(P, Call<'_>)> {
        let signature = P::SIGNATURE;
        let name = signature.name;
        let has_too_many = inputs.len() > signature.inputs && !signature.takes_further_images();
        if inputs.len() < signature.inputs || has_too_many {
            return Err(Error::input(format!(
                "{name} takes {} image(s), not {}.",
                signature.inputs,
                inputs.len()
            )));
        }
        let given = self.values.iter().filter(|(_, value)| !value.is_null()).map(|(key, _)| key);
        let mut given = given.chain(self.tables.iter().map(|(key, _)| key));
        if let Some(unknown) = given.find(|key| signature.param(key).is_none()) {
            let known: Vec<_> = signature.params.iter().map(|param| param.name).collect();
            return Err(Error::input(format!(
                "{name} has no option {unknown:?}. It has: {}.",
                known.join(", ")
            )));
        }
        let call = Call { signature, arguments: self, is_from_recipe };
        let params = P::read(&Reader { call: &call, images: &inputs[signature.inputs..] })?;
        params.check_ranges(&call)?;
        Ok((params, call))
    }
}

/// Turns arguments into typed parameters.
pub struct Reader<'a> {
    call: &'a Call<'a>,
    images: &'a [Image],
}

/// The parameter that is being read.
pub struct Argument<'a> {
    reader: &'a Reader<'a>,
    pub param: &'a Param,
}

impl Reader<'_> {
    pub fn optional<T: Value>(&self, param: &Param) -> Result<Option<T>> {
        let argument = Argument { reader: self, param };
        let given = self.call.arguments.values.get(param.name).unwrap_or(&Json::Null);
        if given.is_null() && argument.table().is_none() {
            return Ok(None);
        }
        T::read(given, &argument).map(Some)
    }

    pub fn required<T: Value>(&self, param: &Param) -> Result<T> {
        self.optional(param)?.ok_or_else(|| self.call.missing(param.name))
    }
}

impl Argument<'_> {
    /// The error for a value of the wrong form.
    pub fn unexpected(&self) -> Error {
        self.reader.call.refuse(self.param.name, &self.param.expectation())
    }

    /// `value`, or else the error for a value of the wrong form.
    pub fn expect<T>(&self, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.unexpected())
    }

    pub fn image(&self, position: &Json) -> Result<Image> {
        let image =
            position.as_u64().and_then(|position| self.reader.images.get(position as usize));
        self.expect(image.cloned())
    }

    pub fn table(&self) -> Option<&Arc<Table>> {
        self.reader.call.arguments.table(self.param.name)
    }
}

/// Turns typed parameters into arguments.
#[derive(Default)]
pub struct Writer {
    arguments: Arguments,
    images: Vec<Image>,
    /// That of the parameter that is being written.
    name: &'static str,
    /// Whether the operation takes "auto" in place of images.
    pub may_be_auto: bool,
}

impl Writer {
    /// The arguments, and all the inputs of the call.
    pub(super) fn of<P: Params>(params: &P, image: Option<&Image>) -> (Arguments, Vec<Image>) {
        let may_be_auto = P::SIGNATURE.params.iter().any(|param| param.may_be_auto);
        let mut writer = Self { may_be_auto, ..Self::default() };
        params.write(&mut writer);
        (writer.arguments, image.cloned().into_iter().chain(writer.images).collect())
    }

    pub fn add<T: Value>(&mut self, name: &'static str, value: Option<&T>) {
        self.name = name;
        if let Some(json) = value.map(|value| value.write(self)).filter(|json| !json.is_null()) {
            self.arguments.values.insert(name.into(), json);
        }
    }

    /// Gives the image's position.
    pub fn image(&mut self, image: &Image) -> Json {
        self.images.push(image.clone());
        (self.images.len() - 1).into()
    }

    pub fn table(&mut self, table: &Arc<Table>) {
        self.arguments.tables.push((self.name.into(), Arc::clone(table)));
    }
}
