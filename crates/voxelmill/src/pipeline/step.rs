//! One step of a pipeline file, checked against its operation's declaration.

use std::path::Path;

use serde_json::{Map, Value};
use voxelmill_core::Result;
use voxelmill_ops::declare::{AnalysisDeclaration, Declaration, Fallback, Role, Signature};
use voxelmill_ops::pointwise::names_in;
use voxelmill_ops::{analyses, operations};

use super::entry::Entry;
use super::reference::Reference;
use super::source::suggestion;
use super::{INPUT, NAME, SideFile};
use crate::table::TableFormat;

/// The keys that every step may have.
const KEYS: [&str; 3] = ["operation", "input", "output"];

#[derive(Clone, Copy)]
pub enum Action {
    Operation(&'static Declaration),
    Analysis(&'static AnalysisDeclaration),
}

impl Action {
    fn all() -> impl Iterator<Item = Self> {
        operations().map(Self::Operation).chain(analyses().map(Self::Analysis))
    }

    pub fn signature(self) -> &'static Signature {
        match self {
            Self::Operation(declaration) => declaration.signature(),
            Self::Analysis(analysis) => analysis.signature(),
        }
    }

    fn read(entry: &Entry<'_>) -> Result<Self> {
        let name = entry.text()?.replace('-', "_");
        Self::all().find(|action| action.signature().name == name).ok_or_else(|| {
            let remedy = suggestion(&name, Self::all().map(|action| action.signature().name));
            entry.error(format_args!("There is no operation {name:?}. {remedy}"))
        })
    }
}

pub struct Output {
    pub at: usize,
    pub path: String,
    /// Which of an analysis's tables.
    pub table: usize,
}

pub struct Step {
    pub name: String,
    pub at: usize,
    pub action: Action,
    /// The names of the call's images: its input, and then those of its options.
    pub images: Vec<String>,
    pub args: Map<String, Value>,
    /// The options that come from the tables of earlier steps, and so are not in `args`.
    pub references: Vec<Reference>,
    /// Where each option is written.
    pub places: Vec<(String, usize)>,
    pub outputs: Vec<Output>,
    /// Where its `input` is written, if it is.
    pub input_at: Option<usize>,
}

/// What a step may refer to.
struct Scope<'a> {
    files: &'a [SideFile],
    earlier: &'a [Step],
    later: &'a [Entry<'a>],
}

impl Scope<'_> {
    fn names(&self) -> impl Iterator<Item = &str> {
        let steps = self.earlier.iter().filter(|step| matches!(step.action, Action::Operation(_)));
        let files = self.files.iter().map(|file| file.name.as_str());
        [INPUT].into_iter().chain(files).chain(steps.map(|step| step.name.as_str()))
    }

    fn find(&self, name: &str, entry: &Entry<'_>) -> Result<String> {
        let problem = if self.names().any(|known| known == name) {
            return Ok(name.into());
        } else if self.earlier.iter().any(|step| step.name == name) {
            "gives a table, not an image. Name another step.".into()
        } else if self.later.iter().any(|step| step.key == name) {
            "is not above this step. Put the steps in the order in which they happen.".into()
        } else if name.contains(['.', '/', '\\']) {
            format!(
                "looks like a path. List it under [files], as {} = '{name}', and give that name here.",
                entry.key
            )
        } else {
            format!("is no step or file. {}", suggestion(name, self.names()))
        };
        Err(entry.error(format_args!("{name} {problem}")))
    }

    /// The nearest step above that makes an image from an image.
    fn previous(&self) -> &str {
        let passes_on =
            |step: &&Step| matches!(step.action, Action::Operation(made) if made.inputs > 0);
        self.earlier.iter().rfind(passes_on).map_or(INPUT, |step| &step.name)
    }
}

impl Step {
    pub(super) fn read(
        heading: &Entry<'_>,
        files: &[SideFile],
        earlier: &[Self],
        later: &[Entry<'_>],
    ) -> Result<Self> {
        let scope = Scope { files, earlier, later };
        let entries = heading.entries("[steps.NAME]")?;
        let [operation, input, output] =
            KEYS.map(|key| entries.iter().find(|entry| entry.key == key));
        let action = Action::read(operation.ok_or_else(|| {
            heading.error(format_args!(
                "The step {} needs an operation, as in operation = \"gaussian\".",
                heading.key
            ))
        })?)?;
        let signature = action.signature();
        let images = match (input, signature.inputs) {
            (Some(input), 0) => {
                return Err(input
                    .error(format_args!("{} takes no input. Remove the line.", signature.name)));
            }
            (Some(input), _) => vec![scope.find(input.text()?, input)?],
            (None, 0) => Vec::new(),
            (None, _) => vec![scope.previous().into()],
        };
        let outputs =
            output.map(|output| read_outputs(output, action)).transpose()?.unwrap_or_default();
        let mut step = Self {
            name: heading.key.into(),
            at: heading.at,
            action,
            images,
            args: Map::new(),
            references: Vec::new(),
            places: Vec::new(),
            outputs,
            input_at: input.map(|input| input.at),
        };
        for entry in entries.iter().filter(|entry| !KEYS.contains(&entry.key)) {
            step.read_option(entry, &scope)?;
        }
        let mut required =
            signature.params.iter().filter(|param| matches!(param.fallback, Fallback::Required));
        match required.find(|param| !step.has_option(param.name)) {
            Some(param) => Err(heading
                .error(format_args!("{} needs {}. {}.", signature.name, param.name, param.help))),
            None => Ok(step),
        }
    }

    fn has_option(&self, name: &str) -> bool {
        self.args.contains_key(name) || self.references.iter().any(|each| each.option == name)
    }

    /// The images that reach its result. An expression need not name the step's input.
    pub fn images_read(&self) -> &[String] {
        let param =
            self.action.signature().params.iter().find(|param| param.role == Role::Expression);
        let expression = param.and_then(|param| self.args.get(param.name)?.as_str());
        let skips_input = expression.is_some_and(|text| !names_in(text).contains(&"image"));
        &self.images[usize::from(skips_input)..]
    }

    fn read_option(&mut self, entry: &Entry<'_>, scope: &Scope<'_>) -> Result<()> {
        let signature = self.action.signature();
        let key = entry.key.replace('-', "_");
        let offered = || signature.params.iter().filter(|param| param.role != Role::Variables);
        let Some(param) = offered().find(|param| param.name == key) else {
            return Err(
                entry.unknown(signature.name, offered().map(|param| param.name).chain(KEYS))
            );
        };
        if self.has_option(&key) {
            return Err(entry.error(format_args!("{key} is given twice. Remove one.")));
        }
        self.places.push((key.clone(), entry.at));
        if !param.is_image() && param.role != Role::Expression && Reference::is_written_in(entry) {
            self.references.push(Reference::read(param, entry, scope.earlier)?);
            return Ok(());
        }
        let is_auto = param.may_be_auto
            && entry.text().is_ok_and(|text| text == "auto" && scope.find(text, entry).is_err());
        let value = if param.is_image() && !is_auto {
            self.read_images(entry, scope)?
        } else {
            entry.json()?
        };
        let variables = signature.params.iter().find(|param| param.role == Role::Variables);
        if let Some(variables) = variables.filter(|_| param.role == Role::Expression) {
            // An expression names steps and files directly.
            let names = names_in(entry.text()?).into_iter().filter(|name| *name != "image");
            let images = names.map(|name| Ok((name, self.add_image(scope.find(name, entry)?))));
            let images = images.collect::<Result<_>>()?;
            self.args.insert(variables.name.into(), images);
        }
        self.args.insert(key, value);
        Ok(())
    }

    /// A name, or a list or table of names.
    fn read_images(&mut self, entry: &Entry<'_>, scope: &Scope<'_>) -> Result<Value> {
        let mut add = |entry: &Entry<'_>| Ok(self.add_image(scope.find(entry.text()?, entry)?));
        if let Some(items) = entry.items() {
            items.iter().map(add).collect()
        } else if entry.value.is_table() {
            entry.entries("")?.iter().map(|item| Ok((item.key, add(item)?))).collect()
        } else {
            add(entry)
        }
    }

    /// Gives its place among the images of the options.
    fn add_image(&mut self, name: String) -> Value {
        self.images.push(name);
        (self.images.len() - 1 - self.action.signature().inputs).into()
    }
}

pub(super) fn is_csv(path: &str) -> bool {
    Path::new(path).extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"))
}

/// A path or a list of them; for an analysis also a table, by the names of its tables.
fn read_outputs(entry: &Entry<'_>, action: Action) -> Result<Vec<Output>> {
    let read = |entry: &Entry<'_>, table: usize| {
        let path = entry.output_path(&[NAME])?;
        if action.signature().tables.get(table).is_some_and(|&(name, _)| name == "transform") {
            TableFormat::of(Path::new(&path), "transform").map_err(|error| entry.error(error))?;
            if !path.contains(NAME) {
                return Err(entry
                    .error("Each input has its own transform. Put {name} in the output's name."));
            }
        } else if let Action::Analysis(analysis) = action {
            if TableFormat::named_by(Path::new(&path)).is_none() {
                return Err(entry.error(format_args!(
                    "{} gives a table. End the name in .csv or .parquet.",
                    analysis.name
                )));
            }
            TableFormat::of(Path::new(&path), analysis.tables[table].0)
                .map_err(|error| entry.error(error))?;
        }
        Ok(Output { at: entry.at, path, table })
    };
    if let (Action::Analysis(analysis), true) = (action, entry.value.is_table()) {
        let names = || analysis.tables.iter().map(|(name, _)| *name);
        let read_named = |entry: &Entry<'_>| {
            let table = names().position(|name| name == entry.key);
            read(entry, table.ok_or_else(|| entry.unknown(analysis.name, names()))?)
        };
        return entry.entries("")?.iter().map(read_named).collect();
    }
    entry.items().unwrap_or_else(|| vec![*entry]).iter().map(|entry| read(entry, 0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_declaration_can_be_a_step() {
        for signature in Action::all().map(Action::signature) {
            assert!(signature.inputs <= 1, "{}", signature.name);
            assert!(
                signature.params.iter().all(|param| !KEYS.contains(&param.name)),
                "{}",
                signature.name
            );
        }
    }
}
