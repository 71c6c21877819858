//! Graphs as data. A recipe holds the public calls, not the steps that they become, so stored
//! ones stay valid when an operation's insides change.

mod record;
mod replay;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use voxelmill_core::{Error, Result};
use voxelmill_engine::Image;
use xxhash_rust::xxh3::xxh3_128;

pub use self::record::Record;
pub use self::replay::FileRecord;
use crate::declare::{Declaration, Kind, Params};
use crate::params::table;

const VERSION: u64 = 1;

type Amend<'a> = &'a dyn Fn(&mut Map<String, Value>);

/// How an image is made.
pub struct Recipe {
    /// JSON. Steps refer to earlier ones by position, and the last is the image.
    pub text: String,
    /// Sources that only their owner can store, such as arrays in memory.
    pub attachments: Vec<Image>,
}

#[derive(Serialize, Deserialize)]
struct Document {
    version: u64,
    steps: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Entry {
    Call { operation: String, args: Map<String, Value>, inputs: Vec<usize> },
    Attached { attachment: usize },
}

/// What follows from the calls that an image remembers.
pub trait Recorded {
    /// The parameters of the call that gave this image, if that was of this operation.
    fn made_by<P: Params>(&self) -> Option<&P>;

    fn recipe(&self) -> Result<Recipe>;

    /// The text of the recipe with only the length of each table, which may have millions of rows.
    fn outline(&self) -> Result<String>;

    /// Changes when the calls behind the image do, which includes the state of its files when they
    /// were opened. None if it has an attachment whose content nobody vouches for.
    fn fingerprint(&self) -> Result<Option<u128>> {
        self.fingerprint_with(&|_| {})
    }

    /// The fingerprint after `amend` has changed the arguments of each call.
    fn fingerprint_with(&self, amend: Amend<'_>) -> Result<Option<u128>>;
}

impl Recorded for Image {
    fn made_by<P: Params>(&self) -> Option<&P> {
        Record::of(self)?.0.params()
    }

    fn recipe(&self) -> Result<Recipe> {
        Recipe::of_all(std::slice::from_ref(self)).map(|(recipe, _)| recipe)
    }

    fn outline(&self) -> Result<String> {
        Ok(Recipe::spelt(std::slice::from_ref(self), without_rows)?.0.text)
    }

    fn fingerprint_with(&self, amend: Amend<'_>) -> Result<Option<u128>> {
        let spell = |record: &Record| {
            let mut args = record.arguments.to_json();
            amend(&mut args);
            args
        };
        let (Recipe { mut text, attachments }, _) =
            Recipe::spelt(std::slice::from_ref(self), spell)?;
        for attachment in attachments {
            let identity = attachment.as_source().map(|source| source.identity()).transpose()?;
            let Some(identity) = identity.flatten() else { return Ok(None) };
            text = format!("{text}\n{identity:?}");
        }
        text.extend(self.corrections().map(|correction| correction.key));
        Ok(Some(xxh3_128(text.as_bytes())))
    }
}

fn without_rows(record: &Record) -> Map<String, Value> {
    let mut args = record.arguments.values.clone();
    for param in record
        .declaration
        .params
        .iter()
        .filter(|param| matches!(param.kind, Kind::Table | Kind::Transform))
    {
        let rows = match record.arguments.table(param.name) {
            Some(table) => Some(table.rows()),
            None => args.get(param.name).and_then(table::from_json).map(|table| table.rows()),
        };
        args.extend(rows.map(|rows| (param.name.into(), json!({ "rows": rows }))));
    }
    args
}

impl Recipe {
    /// One recipe for several images, with what they share stated once. Also gives each one's step.
    pub fn of_all(images: &[Image]) -> Result<(Self, Vec<usize>)> {
        Self::spelt(images, |record| record.arguments.to_json())
    }

    /// `spell` gives the arguments of each call.
    fn spelt(
        images: &[Image],
        spell: impl Fn(&Record) -> Map<String, Value>,
    ) -> Result<(Self, Vec<usize>)> {
        let mut steps = Vec::new();
        let mut attachments = Vec::new();
        let mut positions = HashMap::new();
        for image in Image::in_order_of_calls(images) {
            positions.insert(image.call_id(), steps.len());
            steps.push(if let Some((record, inputs)) = Record::of(image) {
                let inputs = inputs.iter().map(|input| positions[&input.call_id()]).collect();
                let mut args = spell(record);
                args.retain(|_, value| !value.is_null());
                // The order in which options were given must not change the fingerprint.
                args.sort_keys();
                args.values_mut().for_each(Value::sort_all_objects);
                Entry::Call { operation: record.declaration.name.into(), args, inputs }
            } else {
                attachments.push(image.clone());
                Entry::Attached { attachment: attachments.len() - 1 }
            });
        }
        let text = serde_json::to_string(&Document { version: VERSION, steps })
            .map_err(Error::internal)?;
        Ok((
            Self { text, attachments },
            images.iter().map(|image| positions[&image.call_id()]).collect(),
        ))
    }

    /// Builds the image again, with `find` giving the declaration of each name.
    pub fn build(&self, find: impl Fn(&str) -> Result<&'static Declaration>) -> Result<Image> {
        self.build_steps(find)?.pop().ok_or_else(|| damaged(&"it has no steps"))
    }

    /// The image of every step.
    pub fn build_steps(
        &self,
        find: impl Fn(&str) -> Result<&'static Declaration>,
    ) -> Result<Vec<Image>> {
        let document: Value = serde_json::from_str(&self.text).map_err(|cause| damaged(&cause))?;
        if document["version"].as_u64().is_some_and(|version| version > VERSION) {
            return Err(Error::input(
                "This image was stored by a newer voxelmill. Upgrade to open it.",
            ));
        }
        let mut images: Vec<Image> = Vec::new();
        let earlier = |images: &[Image], index: usize| {
            images.get(index).cloned().ok_or_else(|| damaged(&"a step is missing"))
        };
        for step in Document::deserialize(document).map_err(|cause| damaged(&cause))?.steps {
            images.push(match step {
                Entry::Attached { attachment } => earlier(&self.attachments, attachment)?,
                Entry::Call { operation, args, inputs } => {
                    let inputs = inputs
                        .iter()
                        .map(|&index| earlier(&images, index))
                        .collect::<Result<Vec<_>>>()?;
                    find(&operation)?.repeat(&inputs, args.into())?
                }
            });
        }
        Ok(images)
    }
}

fn damaged(why: &dyn std::fmt::Display) -> Error {
    Error::input(format!("This stored image is damaged ({why}). Build it again."))
}
