//! What the commands that run a batch have in common.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches};
use serde::Serialize;
use voxelmill::batch::{
    Destination, Files, NAME, Observer, Options, Outcome, Summary, WELL, Workflow,
    is_folder_of_one_image,
};
use voxelmill_core::{Error, Notice, Result};
use voxelmill_engine::{Monitor, Progress, Report};

use super::console::Console;
use super::flags;

pub const INPUT_HELP: &str =
    "The image to read. With {name} in OUT, each match of a quoted pattern";

pub fn watch_flags() -> [Arg; 2] {
    [
        flags::switch(
            "watch",
            "Go on processing the files of a folder or pattern as they are finished",
        ),
        flags::option(
            "idle_timeout",
            "Stop watching once no file has changed for this many seconds",
        ),
    ]
    .map(|arg| arg.help_heading("Run"))
}

pub fn options(matches: &ArgMatches) -> Result<Options> {
    let mut options = Options {
        overwrite: flags::is_set(matches, "overwrite"),
        resume: flags::is_set(matches, "resume"),
        compression: flags::text(matches, "compression").map(String::from),
        ome_zarr_version: flags::text(matches, "ome_zarr_version").map(String::from),
        plan: flags::is_set(matches, "plan"),
        watch: flags::is_set(matches, "watch"),
        idle_timeout: None,
    };
    if let Some(text) = flags::text(matches, "idle_timeout") {
        options.set_idle_timeout(text.parse().map_err(|_| {
            Error::input(format!("--idle-timeout must be a number of seconds, but is {text:?}."))
        })?)?;
    }
    Ok(options)
}

/// Whether `path` gives each input a file of its own.
pub fn has_name(path: &Path) -> bool {
    path.to_str().is_some_and(|text| text.contains(NAME))
}

/// Prints the result of an input that was processed.
pub type Printer = fn(&Console<'_>, &Outcome) -> Result<()>;

/// With `--json`, the report of each input that was computed.
pub fn print_report(console: &Console<'_>, outcome: &Outcome) -> Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        input: &'a str,
        outputs: Vec<String>,
        #[serde(flatten)]
        report: &'a Report,
    }
    let Some(report) = &outcome.report else { return Ok(()) };
    let outputs = outcome.outputs.iter().map(|path| path.display().to_string()).collect();
    console.result(&Line { input: &outcome.name, outputs, report }, "")
}

/// Shows a batch on the console.
pub struct Display<'c, 'a> {
    pub console: &'c mut Console<'a>,
    pub print: Printer,
}

impl Monitor for Display<'_, '_> {
    fn tick(&mut self, progress: &Progress) -> Result<()> {
        self.console.tick(progress)
    }

    fn notice(&mut self, notice: &Notice) -> Result<()> {
        self.console.notice(notice)
    }
}

impl Observer for Display<'_, '_> {
    fn status(&mut self, text: &str) -> Result<()> {
        self.console.status(text);
        Ok(())
    }

    fn ended(&mut self, outcome: &Outcome) -> Result<()> {
        (self.print)(self.console, outcome)
    }
}

/// Runs the workflow of a command that has the arguments `IN` and `OUT`.
pub fn run(
    workflow: &dyn Workflow,
    matches: &ArgMatches,
    mut display: Display<'_, '_>,
) -> Result<()> {
    let input = flags::path_of(matches, "IN");
    let output = flags::path_of(matches, "OUT");
    let options = options(matches)?;
    let reading = flags::reading(matches);
    if has_name(output) && !options.watch && is_folder_of_one_image(input, &reading) {
        return Err(Error::input(format!(
            "{} is a folder, which would be one image, but OUT has {{name}}. Give \"{}\" for a result of each file, or take {{name}} out.",
            input.display(),
            input.join("*.tif").display()
        )));
    }
    let destination = match output
        .ancestors()
        .find(|above| !has_name(above) && !above.to_string_lossy().contains(WELL))
    {
        Some(folder) if folder != output => Destination::Folder(folder.into()),
        _ if options.watch => {
            return Err(Error::input(
                "A watch writes a file for each input. Put {name} in OUT, as in \"results/{name}.ome.tif\".",
            ));
        }
        _ => Destination::Scenes(output.into()),
    };
    // A pattern that had one match when the arguments were read may get more.
    let typed = matches.get_raw("IN").and_then(|mut typed| typed.next()).filter(|_| options.watch);
    let files = Files {
        paths: vec![
            typed.map_or_else(|| input.into(), |typed| flags::with_home(PathBuf::from(typed))),
        ],
        as_one: !has_name(output),
        reading,
    };
    let summary =
        files.run(workflow, options, destination, &flags::settings(matches)?, &mut display)?;
    conclude(summary, display.console)
}

/// Prints the plans, and fails if any input did. A lone input's error is the command's.
pub fn conclude(mut summary: Summary, console: &Console<'_>) -> Result<()> {
    for each in &summary.plans {
        console.result(each, &format!("output         {}\n{}", each.output, each.plan))?;
    }
    match &mut summary.inputs[..] {
        [only] => only.error.take().map_or(Ok(()), Err),
        _ => summary.check(),
    }
}
