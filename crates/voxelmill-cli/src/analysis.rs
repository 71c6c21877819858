//! The command of each analysis, derived from its declaration.

use clap::{ArgMatches, Command};
use voxelmill::internal::Gathering;
use voxelmill_core::Result;
use voxelmill_engine::{Image, Session};
use voxelmill_ops::declare::AnalysisDeclaration;

use super::arguments::{self, Given};
use super::console::Console;
use super::tables::{self, TableFiles};
use super::{flags, quality};

pub fn command(analysis: &AnalysisDeclaration) -> Command {
    if analysis.properties.draws_figure {
        return quality::command(analysis);
    }
    arguments::command(analysis.signature())
        .arg(flags::input("IN", "The image to read"))
        .args(tables::flags(analysis))
        .args(flags::for_reading())
        .args(flags::for_analysing())
}

pub fn run(
    analysis: &AnalysisDeclaration,
    matches: &ArgMatches,
    console: &mut Console<'_>,
) -> Result<()> {
    if analysis.properties.draws_figure {
        return quality::run(analysis, matches, console);
    }
    let input = flags::path_of(matches, "IN");
    let settings = flags::analysis_settings(matches)?;
    let given = Given::read(analysis.signature(), matches, console)?;
    let mut scenes = Vec::new();
    let mut gathering = Gathering::default();
    for (name, options) in flags::scenes(matches, input)? {
        let image = options.open(input)?;
        console.warn(image.notices());
        let inputs = given.inputs(image.graph);
        let scene = format!("scene {name:?}");
        let remedy = "Take them one by one with --scene.";
        scenes.push((name, gathering.admit(&scene, analysis, &inputs, &given.args, remedy)?));
    }
    let mut read: Vec<_> =
        scenes.iter().flat_map(|(_, inputs)| inputs).flat_map(Image::files).collect();
    let option_files =
        analysis.params.iter().filter_map(|param| arguments::option_file(param, matches));
    read.extend(option_files.map(Into::into));
    let mut files = TableFiles::create(analysis, &given.args, matches, &read, &[])?;

    for (scene, inputs) in &scenes {
        let mut session = Session::new(&settings, console);
        let tables = analysis.apply(inputs, given.args.clone(), &mut session)?;
        let report = session.report();
        console.announce_device(&report);
        files.append(tables, (scenes.len() > 1).then_some(scene), &report, console)?;
    }
    files.finish()
}
