//! The command line. Results go to standard output; progress, the device and warnings to standard error.

mod console;
mod demo;
mod devices;
mod doctor;
mod flags;
mod info;
mod operation;

use std::ffi::OsString;

use clap::{ArgMatches, Command};
use voxelmill_core::{ErrorKind, Result, catch_panic};
use voxelmill_ops::OPERATIONS;

use self::console::Console;

fn command() -> Command {
    Command::new("voxelmill")
        .bin_name("voxelmill")
        .version(env!("CARGO_PKG_VERSION"))
        .about("GPU image processing for microscopy images of any size")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([demo::command(), devices::command(), doctor::command(), info::command()])
        .subcommand(operation::command(&operation::CONVERT))
        .subcommands(OPERATIONS.iter().map(|declaration| operation::command(declaration)))
}

fn dispatch(name: &str, matches: &ArgMatches, console: &mut Console<'_>) -> Result<()> {
    match name {
        "convert" => operation::run(&operation::CONVERT, matches, console),
        "demo" => demo::run(matches, console),
        "devices" => devices::run(console),
        "doctor" => doctor::run(console),
        "info" => info::run(matches, console),
        _ => operation::run(crate::image::declaration(name)?, matches, console),
    }
}

/// Runs a command and gives its exit status. `interrupted` says whether Ctrl-C was pressed.
pub fn main(arguments: Vec<OsString>, interrupted: &dyn Fn() -> bool) -> u8 {
    let matches = match command().try_get_matches_from(arguments) {
        Ok(matches) => matches,
        Err(message) => {
            let _ = message.print();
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
