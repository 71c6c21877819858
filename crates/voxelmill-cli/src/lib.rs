//! The command line. Results go to standard output; progress, the device and warnings to standard error.
//!
//! The library exists for the Python package, and may change in any release.

mod analysis;
mod arguments;
mod batch;
mod completions;
mod console;
mod demo;
mod devices;
mod doctor;
mod flags;
mod info;
mod lattice;
mod operation;
mod quality;
mod run;
mod segment;
mod stitch;
mod tables;

use std::ffi::OsString;

use clap::{ArgMatches, Command};
use voxelmill_core::{ErrorKind, Result, catch_panic};
use voxelmill_ops::{analyses, operations};

use self::console::Console;

/// A command that is written by hand. It takes the place of a derived one of the same name.
struct Workflow {
    name: &'static str,
    command: fn() -> Command,
    run: fn(&ArgMatches, &mut Console<'_>) -> Result<()>,
}

static GENERAL: &[Workflow] = &[
    Workflow { name: "demo", command: demo::command, run: demo::run },
    Workflow {
        name: "devices",
        command: devices::command,
        run: |_, console| devices::run(console),
    },
    Workflow { name: "doctor", command: doctor::command, run: doctor::run },
    Workflow { name: "completions", command: completions::command, run: completions::run },
    Workflow { name: "stitch", command: stitch::command, run: stitch::run },
    Workflow { name: "info", command: info::command, run: info::run },
    Workflow {
        name: "convert",
        command: || operation::command(&operation::CONVERT),
        run: |matches, console| operation::run(&operation::CONVERT, matches, console),
    },
];

fn workflows() -> impl Iterator<Item = &'static Workflow> {
    [GENERAL, lattice::WORKFLOWS, segment::WORKFLOWS, run::WORKFLOWS].into_iter().flatten()
}

fn command() -> Command {
    let derived = operations().map(operation::command).chain(analyses().map(analysis::command));
    Command::new("voxelmill")
        .bin_name("voxelmill")
        .version(env!("CARGO_PKG_VERSION"))
        .about("GPU image processing for microscopy images of any size")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(workflows().map(|workflow| (workflow.command)()))
        .subcommands(derived.filter(|each| workflows().all(|own| own.name != each.get_name())))
}

fn dispatch(name: &str, matches: &ArgMatches, console: &mut Console<'_>) -> Result<()> {
    if let Some(workflow) = workflows().find(|workflow| workflow.name == name) {
        return (workflow.run)(matches, console);
    }
    let name = name.replace('-', "_");
    match voxelmill::internal::declaration(&name) {
        Ok(declaration) => operation::run(declaration, matches, console),
        Err(_) => analysis::run(voxelmill::internal::analysis(&name)?, matches, console),
    }
}

/// Runs a command and gives its exit status. `interrupted` says whether Ctrl-C was pressed.
pub fn main(arguments: Vec<OsString>, interrupted: &dyn Fn() -> bool) -> u8 {
    let has_name = arguments.iter().any(|argument| batch::has_name(argument.as_ref()));
    let matches = match command().try_get_matches_from(arguments) {
        Ok(matches) => matches,
        Err(message) => {
            let _ = message.print();
            if message.kind() == clap::error::ErrorKind::UnknownArgument && has_name {
                eprintln!("\nFor a batch, put the pattern in quotes, as in \"raw/*.tif\".");
            }
            return message.exit_code() as u8;
        }
    };
    let Some((name, matches)) = matches.subcommand() else { return 2 };
    let mut console =
        Console::new(flags::is_set(matches, "quiet"), flags::is_set(matches, "json"), interrupted);
    let Err(error) = catch_panic(|| dispatch(name, matches, &mut console)) else { return 0 };
    console.error(&error);
    match error.kind() {
        ErrorKind::Cancelled => 130,
        ErrorKind::Input | ErrorKind::Read | ErrorKind::Exists | ErrorKind::UnknownDevice => 2,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_operation_reuses_a_common_flag() {
        super::command().debug_assert();
    }
}
