//! The command that runs a pipeline file.

mod batch;
mod jobs;
mod places;

use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Command, value_parser};
use voxelmill_core::{Notice, NoticeKind, Result};
use voxelmill_io::{is_pattern, is_url};

use self::batch::Batch;
use super::console::Console;
use super::{Workflow, flags};
use crate::pipeline::Pipeline;

pub static WORKFLOWS: &[Workflow] = &[Workflow { name: "run", command, run }];

fn command() -> Command {
    let out = Arg::new("out").long("out").value_name("FOLDER").required(true);
    let resume = |flag: Arg| flag.help("Keep what an earlier run finished, and go on from there");
    Command::new("run")
        .about("Run the steps of a pipeline file on each image")
        .arg(flags::path("PIPELINE", "The pipeline file, in TOML"))
        .arg(flags::path("IN", "The images to read").num_args(1..))
        .arg(out.value_parser(value_parser!(PathBuf)).help("The folder for the outputs"))
        .args(flags::for_reading())
        .args(flags::for_running())
        .arg(flags::scheduler())
        .args(flags::for_zarr())
        .mut_arg("resume", |flag| resume(flag).help_heading("Run"))
        .arg(
            flags::switch("plan", "Check everything, print what the run would take, and stop")
                .help_heading("Run"),
        )
}

fn run(matches: &ArgMatches, console: &mut Console<'_>) -> Result<()> {
    let reading = flags::for_reading();
    let names: Vec<_> = reading.iter().map(|flag| flag.get_id().as_str()).collect();
    let mut pipeline = Pipeline::read(flags::path_of(matches, "PIPELINE"), &names)?;
    pipeline.read_tables(super::arguments::inline_drift)?;

    // A flag takes the place of the file's own choice.
    let given =
        names.iter().filter_map(|&name| Some((name.into(), flags::text(matches, name)?.into())));
    let reading = pipeline.reading.iter().cloned().chain(given).collect();
    let paths = || matches.get_many::<PathBuf>("IN").into_iter().flatten();
    let jobs = jobs::list(paths(), &reading)?;
    console.warn(&pipeline.doubts());
    for pattern in paths().filter(|path| is_pattern(path) && !is_url(path)) {
        console.warn(&[stacked(pattern)]);
    }
    Batch::new(&pipeline, &jobs, matches)?.run(console)
}

/// The shells of Windows pass a pattern on as it is, where others list its files.
fn stacked(pattern: &Path) -> Notice {
    let message = format!(
        "The files of {} are read as one image. To process each alone, list them: without quotes, or in PowerShell as (Get-Item PATTERN).",
        pattern.display()
    );
    Notice::new(NoticeKind::Axes, message)
}
