//! The command of each operation, derived from its declaration.

use std::path::Path;

use clap::{ArgMatches, Command};
use voxelmill::batch::{Checker, Context, Input, Output, Workflow};
use voxelmill::internal::{plan_graph, save_graphs};
use voxelmill_core::{NoticeKind, Result};
use voxelmill_engine::Image;
use voxelmill_ops::declare::{Call, Declaration, Operation, operation};

use super::arguments::{self, Given};
use super::batch::{self, Display};
use super::console::Console;
use super::flags;

/// Copy an image to another format.
#[operation]
struct Convert {}

impl Operation for Convert {
    fn build(
        &self,
        image: &voxelmill_engine::Image,
        _: &Call<'_>,
    ) -> Result<voxelmill_engine::Image> {
        Ok(image.clone())
    }
}

pub const CONVERT: Declaration = Declaration::of::<Convert>();

pub fn command(declaration: &Declaration) -> Command {
    let reads = declaration.inputs > 0;
    arguments::command(declaration.signature())
        .args(reads.then(|| flags::input("IN", batch::INPUT_HELP)))
        .arg(flags::path("OUT", "What to write: .ome.zarr, .ome.tif, .tif for ImageJ, .xml for BigDataViewer, .png, .gif or .mp4 for a picture, or PLATE.ome.zarr/{well}"))
        .args(flags::for_reading().into_iter().filter(|_| reads))
        .args(flags::for_running())
        .arg(flags::scheduler())
        .args(flags::for_zarr())
        .args(batch::watch_flags().into_iter().filter(|_| reads))
        .arg(flags::switch("plan", "Print what the run would take, and stop").help_heading("Run"))
}

pub fn run(
    declaration: &Declaration,
    matches: &ArgMatches,
    console: &mut Console<'_>,
) -> Result<()> {
    let output = flags::path_of(matches, "OUT");
    let given = Given::read(declaration.signature(), matches, console)?;
    if declaration.inputs == 0 {
        return generate(&declaration.apply(&given.images, given.args)?, output, matches, console);
    }
    let workflow = OneOperation { declaration, given, output };
    batch::run(&workflow, matches, Display { console, print: batch::print_report })
}

/// Saves the result of an operation that has no input.
fn generate(
    image: &Image,
    output: &Path,
    matches: &ArgMatches,
    console: &mut Console<'_>,
) -> Result<()> {
    let settings = flags::settings(matches)?;
    let saving = flags::with_zarr(flags::save_options(matches), matches);
    if flags::is_set(matches, "plan") {
        let plan = plan_graph(image, Some((output.into(), &saving)), &settings)?;
        console.warn(&plan.notices);
        return console.result(&plan, &format!("output         {}\n{plan}", output.display()));
    }
    let report = save_graphs(&[(output.into(), image.clone())], &saving, &settings, console)?;
    console.finished(output.display(), &report);
    console.result(&report, "")
}

struct OneOperation<'a> {
    declaration: &'a Declaration,
    given: Given,
    output: &'a Path,
}

impl OneOperation<'_> {
    fn output(&self, input: &Input, opened: Image) -> Result<Output> {
        let result = self.declaration.apply(&self.given.inputs(opened), self.given.args.clone())?;
        Ok(Output::new(input.own_path(self.output), result))
    }
}

impl Workflow for OneOperation<'_> {
    fn check(&self, input: &Input, checker: &mut Checker<'_>) -> Result<()> {
        let voxelmill::Image { graph, mut notices } = input.options.open(&input.path)?;
        // An operation that takes the guessed axis as time has settled the question.
        if graph.info().z_is_guessed && self.declaration.properties.takes_movie {
            notices.retain(|notice| notice.kind != NoticeKind::Axes);
        }
        checker.reporter.notices(&notices)?;
        self.given.inputs(graph.clone()).iter().try_for_each(|image| checker.reads(image))?;
        checker.image(&self.output(input, graph)?)
    }

    fn run(&self, input: &Input, context: &mut Context<'_>) -> Result<()> {
        let output = self.output(input, context.open(input)?)?;
        context.will_compute(std::slice::from_ref(&output.image));
        context.save(&[output])
    }
}
