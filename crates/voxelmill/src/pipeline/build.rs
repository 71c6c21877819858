//! A pipeline applied to one image.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::{Map, Value, json};
use voxelmill_core::{Error, ErrorKind, HostBuffer, Notice, Result, Tables};
use voxelmill_engine::{Evaluator, Image, Summary, contract};
use voxelmill_ops::declare::{AnalysisDeclaration, Arguments, Kind, Role};
use voxelmill_ops::params::table;

use super::step::{Action, Step, is_csv};
use super::{FOLDER, INPUT, NAME, Pipeline};
use crate::batch::{Input, open_one};
use crate::gather::in_order_of;
use crate::table::{TableFormat, read_drift, read_table, read_transform};

/// Images by the name of their step or file.
pub type Images<'a> = HashMap<&'a str, Image>;

/// The lazy results of a pipeline's steps.
#[derive(Default)]
pub struct Built<'a> {
    /// It includes the images that the steps started from.
    pub images: Images<'a>,
    /// The operations that this build applied.
    pub applied: Vec<&'a Step>,
    pub calls: Vec<TableCall<'a>>,
    /// The steps that cannot be built until a table is computed.
    pub waiting: Vec<&'a Step>,
}

pub struct TableCall<'a> {
    pub step: &'a Step,
    pub analysis: &'static AnalysisDeclaration,
    pub inputs: Vec<Image>,
    pub args: Map<String, Value>,
}

impl Pipeline {
    /// Replaces each drift, transform or table that is given as a file by its numbers.
    pub(super) fn read_option_files(&mut self) -> Result<()> {
        for step in &mut self.steps {
            for param in step.action.signature().params {
                let Some(Value::String(text)) = step.args.get(param.name) else { continue };
                let path = self.source.folder().join(text.replace('\\', "/"));
                let value = match param.kind {
                    Kind::Drift if is_csv(text) => read_drift(&path).map(|drift| json!(drift)),
                    Kind::Transform => {
                        read_transform(&path).map(|found| table::to_json(&found.table()))
                    }
                    Kind::Table if TableFormat::named_by(&path).is_some() => {
                        read_table(&path).map(|found| table::to_json(&found))
                    }
                    _ => continue,
                };
                let place = step.places.iter().find(|(option, _)| option == param.name);
                let at = place.map_or(step.at, |(_, at)| *at);
                let value =
                    value.map_err(|error| self.source.error_of_kind(error.kind(), at, error))?;
                step.args.insert(param.name.into(), value);
            }
        }
        Ok(())
    }

    /// Points `error` at the byte `at` of the file.
    pub(super) fn locate(&self, at: usize, error: &Error) -> Error {
        self.source.error_of_kind(error.kind(), at, error)
    }

    /// The images that steps start from: `image`, which is `input` opened, and those of `[files]`.
    /// What had to be guessed about those is added to `notices`.
    pub(super) fn starts(
        &self,
        image: Image,
        input: &Input,
        notices: &mut Vec<Notice>,
    ) -> Result<Images<'_>> {
        let mut images = HashMap::from([(INPUT, image)]);
        for file in &self.files {
            let absolute = std::path::absolute(&input.path)
                .map_err(|cause| Error::read_io(&input.path, cause))?;
            let folder = absolute.parent().unwrap_or(&absolute).to_string_lossy();
            let pieces: Vec<_> =
                file.path.split(FOLDER).map(|piece| piece.replace(NAME, &input.stem())).collect();
            let text = pieces.join(&folder);
            let path = if text.contains("://") {
                PathBuf::from(text)
            } else {
                self.source.folder().join(text)
            };
            let image =
                open_one(&path, &file.reading).map_err(|error| self.locate(file.at, &error))?;
            notices.extend_from_slice(image.notices());
            images.insert(&file.name, image.graph);
        }
        Ok(images)
    }

    /// Builds each step that `images` does not have yet, as far as the `tables` that have been
    /// computed allow, and checks every option. Reads no pixels of the input.
    pub(super) fn build<'a>(
        &'a self,
        images: Images<'a>,
        tables: &HashMap<&str, Tables>,
    ) -> Result<Built<'a>> {
        let mut built = Built { images, ..Built::default() };
        for step in &self.steps {
            if built.images.contains_key(step.name.as_str()) {
                continue;
            }
            let inputs = step.images.iter().map(|name| built.images.get(name.as_str()).cloned());
            let inputs: Option<Vec<_>> = inputs.collect();
            let Some((inputs, args)) = inputs.zip(self.args_of(step, tables)?) else {
                built.waiting.push(step);
                continue;
            };
            match step.action {
                Action::Operation(declaration) => {
                    let image = declaration
                        .apply(&inputs, args)
                        .map_err(|error| self.blame(step, &error))?;
                    built.images.insert(&step.name, image);
                    built.applied.push(step);
                }
                Action::Analysis(analysis) => {
                    built.calls.push(self.call(step, analysis, inputs, args.to_json())?);
                }
            }
        }
        Ok(built)
    }

    /// `None` if one of them comes from a table that is not among `tables`.
    fn args_of(&self, step: &Step, tables: &HashMap<&str, Tables>) -> Result<Option<Arguments>> {
        let mut args = Arguments::from(step.args.clone());
        for reference in &step.references {
            let Some(tables) = tables.get(reference.step.as_str()) else { return Ok(None) };
            (reference.fill(&tables[0].1, &mut args))
                .map_err(|error| self.locate(reference.at, &error))?;
        }
        Ok(Some(args))
    }

    fn call<'a>(
        &self,
        step: &'a Step,
        analysis: &'static AnalysisDeclaration,
        mut inputs: Vec<Image>,
        args: Map<String, Value>,
    ) -> Result<TableCall<'a>> {
        if let Err(error) = analysis.apply(&inputs, args.clone(), &mut DryRun)
            && error.kind() != ErrorKind::Cancelled
        {
            return Err(self.blame(step, &error));
        }
        // The analysis would pair the channels itself, but this way the rows' fingerprint shows it.
        let takes_intensity = analysis.params.iter().any(|param| param.role == Role::Intensity);
        if let (true, [labels, intensity]) = (takes_intensity, &mut inputs[..]) {
            let labels = ("the labels", labels.info());
            *intensity = in_order_of(analysis.name, labels, ("the intensity", intensity))?;
        }
        let inputs = inputs.into_iter().map(|input| analysis.mark_if_corrected(input)).collect();
        Ok(TableCall { step, analysis, inputs, args })
    }

    /// Points at the first option that the message names, or else at the step.
    fn blame(&self, step: &Step, error: &Error) -> Error {
        let message = error.to_string();
        let mut words =
            message.split(|letter: char| !letter.is_alphanumeric() && letter != '_').skip(1);
        let named = words.find_map(|word| step.places.iter().find(|(option, _)| option == word));
        let only = step.places.first().filter(|_| step.places.len() == 1);
        self.locate(named.or(only).map_or(step.at, |(_, at)| *at), error)
    }
}

/// Stops an analysis at its first computation, by which time it has checked its options.
struct DryRun;

fn stop<T>() -> Result<T> {
    Err(Error::new(ErrorKind::Cancelled, "Only the options were checked."))
}

impl Evaluator for DryRun {
    fn summarize(&mut self, _: Vec<Summary>) -> Result<Vec<contract::Value>> {
        stop()
    }

    fn pixels(&mut self, _: &Image) -> Result<HostBuffer> {
        stop()
    }

    fn notice(&mut self, _: Notice) -> Result<()> {
        Ok(())
    }

    fn tick(&mut self, _: f64) -> Result<()> {
        Ok(())
    }

    fn host_budget(&self) -> usize {
        usize::MAX
    }
}
