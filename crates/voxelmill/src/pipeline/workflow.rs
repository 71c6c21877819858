//! A pipeline as the work of a batch.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde_json::{Map, Value};
use voxelmill_core::host::lock;
use voxelmill_core::{Error, Result, Tables};
use voxelmill_engine::{Image, Monitor, Progress, Session, Settings};
use voxelmill_io::RESULTS_REVISION;

use super::build::{Built, Images, TableCall};
use super::step::{self, Action, Step};
use super::{INPUT, NAME, Pipeline};
use crate::OpenOptions;
use crate::batch::{
    Checker, Context, Input, Output, Rows, Shared, TableFacts, TableFile, Workflow, fingerprint,
};
use crate::gather::Gathering;
use crate::mosaic::{Finding, Stitching, open_mosaic, stitch};
use crate::provenance::corrected;
use crate::table::{TableFormat, TableWriter};

const GATHERING_REMEDY: &str =
    "Leave one out, or put {name} in the output's name to get a table for each.";

pub struct PipelineWorkflow<'a> {
    pipeline: &'a Pipeline,
    out: &'a Path,
    /// A fingerprint of the steps as they are written.
    steps: u128,
    /// For each analysis with a table of all inputs, by the place of that output in the file.
    gatherings: Mutex<HashMap<usize, Gathering>>,
    /// The channels of the inputs, where a gathered table cannot be built to be checked.
    input_channels: Mutex<Gathering>,
    /// The inputs that are mosaics, by name, from their check until they run.
    stitched: Mutex<HashMap<String, Image>>,
}

/// The fingerprints of steps, by name.
type Fingerprints<'a> = HashMap<&'a str, u128>;

impl Workflow for PipelineWorkflow<'_> {
    fn check(&self, input: &Input, checker: &mut Checker<'_>) -> Result<()> {
        let pipeline = self.pipeline;
        let opened = if input.is_mosaic {
            self.stitch(input, checker)?
        } else {
            input.options.open(&input.path)?
        };
        let mut notices = opened.notices().to_vec();
        let starts = pipeline.starts(opened.graph, input, &mut notices)?;
        checker.reporter.notices(&notices)?;
        starts.values().try_for_each(|image| checker.reads(image))?;
        let built = pipeline.build(starts, &HashMap::new())?;
        for step in &built.applied {
            for output in &step.outputs {
                let image = built.images[step.name.as_str()].clone();
                checker
                    .image(&Output::new(self.path(output, input), image))
                    .map_err(|error| pipeline.locate(output.at, &error))?;
            }
        }
        for call in &built.calls {
            let inputs = self.aligned_inputs(call, input)?;
            let content = call_fingerprint(call, &inputs, checker.shared)?;
            for output in &call.step.outputs {
                let version1 = TableFacts {
                    analysis: call.analysis.name,
                    args: &call.args,
                    inputs: &inputs,
                    table: output.table,
                    template: &output.path,
                };
                let rows = Rows {
                    fingerprint: fingerprint(&(content, output.table))?,
                    corrected: corrected(&inputs),
                    version1: Some(version1),
                };
                checker
                    .rows(self.table_file(call.step, output, input)?, input, rows)
                    .map_err(|error| pipeline.locate(output.at, &error))?;
            }
        }
        let fingerprints = waiting_fingerprints(&built, checker.shared)?;
        for step in &built.waiting {
            for output in &step.outputs {
                let content = fingerprints[step.name.as_str()];
                self.check_waiting(step, output, content, &built.images[INPUT], input, checker)
                    .map_err(|error| pipeline.locate(output.at, &error))?;
            }
        }
        Ok(())
    }

    fn run(&self, input: &Input, context: &mut Context<'_>) -> Result<()> {
        let pipeline = self.pipeline;
        let stitched = lock(&self.stitched).remove(&input.name());
        let opened = stitched.map_or_else(|| context.open(input), Ok)?;
        let mut starts = pipeline.starts(opened, input, &mut Vec::new())?;
        let mut tables = HashMap::new();
        let mut built = pipeline.build(starts.clone(), &tables)?;
        let saved = built.applied.iter().filter(|step| !step.outputs.is_empty());
        let saved = saved.map(|step| built.images[step.name.as_str()].clone());
        let analysed = built.calls.iter().flat_map(|call| call.inputs.iter().cloned());
        context.will_compute(&saved.chain(analysed).collect::<Vec<_>>());

        let fingerprints = waiting_fingerprints(&built, context.shared)?;
        let is_wanted = self.has_unfinished(&built.waiting, &fingerprints, input, context)?;
        while is_wanted && !built.waiting.is_empty() {
            for call in &built.calls {
                let name = call.step.name.as_str();
                let mut references = built.waiting.iter().flat_map(|step| &step.references);
                if !tables.contains_key(name) && references.any(|reference| reference.step == name)
                {
                    context.analyze(
                        call.analysis,
                        &call.inputs,
                        &call.args,
                        false,
                        &mut |found| {
                            tables.insert(name, found);
                            Ok(())
                        },
                    )?;
                }
            }
            built = pipeline.build(built.images, &tables)?;
        }
        if !tables.is_empty() {
            built = pipeline.build(starts.clone(), &tables)?;
        }

        let mut outputs = Vec::new();
        for step in &built.applied {
            outputs.extend(step.outputs.iter().map(|output| Output {
                path: self.path(output, input),
                image: built.images[step.name.as_str()].clone(),
                fingerprint: fingerprints.get(step.name.as_str()).copied(),
            }));
        }
        context.save(&outputs)?;

        let needs_rows = |call: &TableCall<'_>| {
            call.step.outputs.iter().any(|output| context.needs_rows(&self.path(output, input)))
        };
        if built.calls.iter().any(needs_rows) {
            self.read_back(&built, input, &mut starts);
            for call in pipeline.build(starts, &tables)?.calls {
                let known = tables.get(call.step.name.as_str());
                self.write_rows(&call, known, input, context)?;
            }
        }
        Ok(())
    }
}

impl<'a> PipelineWorkflow<'a> {
    pub fn new(pipeline: &'a Pipeline, out: &'a Path) -> Result<Self> {
        let steps: Vec<_> =
            pipeline.steps.iter().map(|step| (as_written(step), &step.images)).collect();
        Ok(Self {
            pipeline,
            out,
            steps: fingerprint(&steps)?,
            gatherings: Mutex::default(),
            input_channels: Mutex::default(),
            stitched: Mutex::default(),
        })
    }

    /// The size of a stitched image follows from its seams, so those are measured before anything is checked.
    fn stitch(&self, input: &Input, checker: &mut Checker<'_>) -> Result<crate::Image> {
        let mosaic = open_mosaic(&input.path, &Finding::default(), &input.options)?.0;
        let settings = Settings { cluster: None, ..checker.shared.settings.clone() };
        let mut ticking = Ticking(checker);
        let mut session = Session::new(&settings, &mut ticking);
        let graph = stitch(&mosaic, &Stitching::default(), &mut session)?.0;
        lock(&self.stitched).insert(input.name(), graph.clone());
        Ok(crate::Image { graph, notices: session.report().notices })
    }

    fn path(&self, output: &step::Output, input: &Input) -> PathBuf {
        self.out.join(input.fill(&output.path))
    }

    fn table_file(&self, step: &Step, output: &step::Output, input: &Input) -> Result<TableFile> {
        let is_gathered = !output.path.contains(NAME);
        Ok(TableFile {
            path: self.path(output, input),
            is_gathered,
            names_files: is_gathered,
            unit: match step.action {
                Action::Analysis(analysis) => analysis.length_unit(&step.args),
                Action::Operation(_) => None,
            },
            steps: fingerprint(&(self.steps, &step.name, output.table))?,
        })
    }

    /// The call's inputs, with their channels in the order of the table that all inputs share, if
    /// there is one.
    fn aligned_inputs(&self, call: &TableCall<'_>, input: &Input) -> Result<Vec<Image>> {
        let Some(output) = call.step.outputs.iter().find(|output| !output.path.contains(NAME))
        else {
            return Ok(call.inputs.clone());
        };
        let mut gatherings = lock(&self.gatherings);
        (gatherings.entry(output.at).or_default())
            .admit(&input.display_name(), call.analysis, &call.inputs, &call.args, GATHERING_REMEDY)
            .map_err(|error| self.pipeline.locate(output.at, &error))
    }

    /// Checks an output of a step that waits for a table. `content` is the step's fingerprint.
    fn check_waiting(
        &self,
        step: &Step,
        output: &step::Output,
        content: u128,
        opened: &Image,
        input: &Input,
        checker: &mut Checker<'_>,
    ) -> Result<()> {
        if let Action::Operation(_) = step.action {
            return checker.deferred_image(&self.path(output, input), content, None);
        }
        let file = self.table_file(step, output, input)?;
        if file.is_gathered {
            // Otherwise the input that happens to end first would decide how channels are numbered.
            let name = input.display_name();
            let aligned = lock(&self.input_channels).align(&name, std::slice::from_ref(opened))?;
            if aligned[0].id() != opened.id() {
                return Err(Error::input(format!(
                    "{name} has its channels in another order than the first input, so they cannot share this table. {GATHERING_REMEDY}"
                )));
            }
        }
        let rows = Rows {
            fingerprint: fingerprint(&(content, output.table))?,
            corrected: None,
            version1: None,
        };
        checker.rows(file, input, rows)
    }

    /// Whether any output of the `waiting` steps has yet to be made.
    fn has_unfinished(
        &self,
        waiting: &[&Step],
        fingerprints: &Fingerprints<'_>,
        input: &Input,
        context: &Context<'_>,
    ) -> Result<bool> {
        for step in waiting {
            for path in step.outputs.iter().map(|output| self.path(output, input)) {
                let is_needed = match step.action {
                    Action::Operation(_) => {
                        context.needs_file(&path, fingerprints[step.name.as_str()])?
                    }
                    Action::Analysis(_) => context.needs_rows(&path),
                };
                if is_needed {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Adds the saved steps to `starts` as their files, since reading a result costs less than
    /// computing it again for each table.
    fn read_back<'p>(&self, built: &Built<'p>, input: &Input, starts: &mut Images<'p>) {
        for step in &built.applied {
            let image = &built.images[step.name.as_str()];
            let stored =
                step.outputs.iter().find_map(|output| reopened(&self.path(output, input), image));
            starts.extend(stored.map(|stored| (step.name.as_str(), stored)));
        }
    }

    /// Computes the rows that are missing, unless the call's tables are `known` already.
    fn write_rows(
        &self,
        call: &TableCall<'_>,
        known: Option<&Tables>,
        input: &Input,
        context: &mut Context<'_>,
    ) -> Result<()> {
        let mut files = Vec::new();
        for output in &call.step.outputs {
            let path = self.path(output, input);
            let format = TableFormat::of(&path, call.analysis.tables[output.table].0)?;
            let writer =
                context.rows(&path)?.map(|file| TableWriter::new(file, format.for_journal()));
            files.extend(writer.map(|writer| (output.table, writer)));
        }
        if files.is_empty() {
            return Ok(());
        }
        let mut append = |tables: Tables| {
            files.iter_mut().try_for_each(|(table, file)| file.append(&tables[*table].1))
        };
        let inputs = self.aligned_inputs(call, input)?;
        let is_unchanged = inputs.iter().map(Image::id).eq(call.inputs.iter().map(Image::id));
        match known.filter(|_| is_unchanged) {
            Some(tables) => append(tables.clone())?,
            None => context.analyze(call.analysis, &inputs, &call.args, true, &mut append)?,
        }
        files.into_iter().try_for_each(|(.., file)| file.finish())
    }
}

/// Lets the caller interrupt work that is part of a check.
struct Ticking<'c, 'a>(&'c mut Checker<'a>);

impl Monitor for Ticking<'_, '_> {
    fn tick(&mut self, _: &Progress) -> Result<()> {
        self.0.reporter.tick()
    }
}

fn sorted(args: &Map<String, Value>) -> Value {
    let mut args = Value::Object(args.clone());
    args.sort_all_objects();
    args
}

/// A step's operation and options, in a form that does not depend on how the file is laid out.
fn as_written(step: &Step) -> impl serde::Serialize {
    let mut references: Vec<_> = step.references.iter().collect();
    references.sort_by_key(|reference| &reference.option);
    (step.action.signature().name, sorted(&step.args), references)
}

fn call_fingerprint(call: &TableCall<'_>, inputs: &[Image], shared: &Shared) -> Result<u128> {
    let inputs = inputs.iter().map(|image| shared.image_fingerprint(image));
    fingerprint(&(call.analysis.name, sorted(&call.args), inputs.collect::<Result<Vec<_>>>()?))
}

/// The fingerprint of each step that waits for a table. It follows from how the table is made, so
/// resuming need not compute the table to see that the step's outputs are finished.
fn waiting_fingerprints<'a>(built: &Built<'a>, shared: &Shared) -> Result<Fingerprints<'a>> {
    let mut known = Fingerprints::new();
    for step in &built.waiting {
        let mut sources = Vec::new();
        for name in
            step.images.iter().chain(step.references.iter().map(|reference| &reference.step))
        {
            sources.push(if let Some(image) = built.images.get(name.as_str()) {
                shared.image_fingerprint(image)?
            } else if let Some(call) = built.calls.iter().find(|call| call.step.name == *name) {
                call_fingerprint(call, &call.inputs, shared)?
            } else {
                known[name.as_str()]
            });
        }
        // What a release corrects in such a step is not known before it is built.
        known.insert(&step.name, fingerprint(&(as_written(step), sources, RESULTS_REVISION))?);
    }
    Ok(known)
}

/// The file that `image` was saved to, if it reads back as the same image.
fn reopened(path: &Path, image: &Image) -> Option<Image> {
    let is_picture = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("png"));
    let stored = OpenOptions::new().open(path).ok().filter(|_| !is_picture)?.graph;
    let mut info = image.info().clone();
    info.z_is_guessed = stored.info().z_is_guessed;
    info.guessed = stored.info().guessed;
    (*stored.info() == info).then_some(stored)
}
