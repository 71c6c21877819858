//! The flags that several commands share.

use std::env;
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches};
use voxelmill_core::{Error, Result, parse_bytes};
use voxelmill_engine::Settings;

use voxelmill::batch::{READING_KEYS, Reading};
use voxelmill::{OpenOptions, SaveOptions};

pub fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name.replace('_', "-")).action(ArgAction::SetTrue).help(help)
}

/// Values may start with a hyphen, so that negative ones reach the checks that explain them.
pub fn option(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name)
        .long(name.replace('_', "-"))
        .value_name(name.to_uppercase())
        .allow_hyphen_values(true)
        .help(help)
}

pub fn path(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).required(true).value_parser(path_parser()).help(help)
}

/// The one image that a command reads.
pub fn input(name: &'static str, help: &'static str) -> Arg {
    path(name, help).value_parser(path_parser().map(only_match))
}

pub fn path_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(with_home)
}

/// Not every shell of Windows replaces a leading `~`.
pub fn with_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) if !Path::new("~").exists() => home.join(rest),
        _ => path,
    }
}

/// A pattern with one match stands for that file or folder, as it does in a Unix shell.
pub fn only_match(path: PathBuf) -> PathBuf {
    let is_wild = path.to_string_lossy().contains(['*', '?']);
    match is_wild.then(|| voxelmill_io::expand_pattern(&path)) {
        Some(Ok(mut found)) if found.len() == 1 => found.remove(0),
        _ => path,
    }
}

pub fn json() -> Arg {
    switch("json", "Print the result as JSON on standard output")
}

pub fn for_reading() -> [Arg; 5] {
    [
        option("axes", "Relabel the file's dimensions, such as tyx"),
        option("spacing", "Set the spacing in µm (seconds for t), such as z=0.5,y=0.1,x=0.1"),
        option("scene", "One position or well, by name or index; all by default"),
        option("level", "The level of a pyramid, from 0 for the full resolution [default: 0]"),
        switch(
            "incomplete",
            "Take the whole timepoints of a stopped acquisition, or one file of a set",
        ),
    ]
    .map(|arg| arg.help_heading("Input"))
}

pub fn for_running() -> [Arg; 7] {
    let [device, memory, host_memory, overwrite, quiet, json] = for_computing();
    let compression = option(
        "compression",
        "none, blosc, zstd, deflate or lzw [default: blosc for OME-Zarr, else none]",
    );
    [device, memory, host_memory, compression.help_heading("Run"), overwrite, quiet, json]
}

/// For a command that gives tables. It takes `--plan` and `--scheduler` only to say why it has neither.
pub fn for_analysing() -> impl Iterator<Item = Arg> {
    for_computing().into_iter().chain([switch("plan", ""), scheduler()].map(|arg| arg.hide(true)))
}

fn for_computing() -> [Arg; 6] {
    [
        option("device", "auto, an id such as opencl:0 or cpu, a back end, or part of a name"),
        option("memory", "The most memory to use on the device, such as 1.5GB"),
        option("host_memory", "The most host memory to use"),
        switch("overwrite", "Replace existing output files"),
        switch("quiet", "Show only warnings and errors"),
        json(),
    ]
    .map(|arg| arg.help_heading("Run"))
}

pub fn scheduler() -> Arg {
    let help = "Run on the dask cluster at this address, or that this scheduler file names";
    option("scheduler", help).value_name("ADDRESS").help_heading("Run")
}

pub fn for_zarr() -> [Arg; 2] {
    [
        switch("resume", "Keep what an earlier run finished, and go on from there"),
        option("ome_zarr_version", "0.5 (the default) or 0.4"),
    ]
    .map(|arg| arg.help_heading("OME-Zarr output"))
}

pub fn with_zarr(options: SaveOptions, matches: &ArgMatches) -> SaveOptions {
    text(matches, "ome_zarr_version")
        .into_iter()
        .fold(options.resume(is_set(matches, "resume")), SaveOptions::ome_zarr_version)
}

/// False too where the command has no such switch.
pub fn is_set(matches: &ArgMatches, name: &str) -> bool {
    matches!(matches.try_get_one(name), Ok(Some(true)))
}

pub fn text<'a>(matches: &'a ArgMatches, name: &str) -> Option<&'a str> {
    matches.get_one::<String>(name).map(String::as_str)
}

pub fn path_of<'a>(matches: &'a ArgMatches, name: &str) -> &'a Path {
    matches.get_one::<PathBuf>(name).expect("paths are required or have a default")
}

pub fn settings(matches: &ArgMatches) -> Result<Settings> {
    let size = |name| text(matches, name).map(parse_bytes).transpose();
    let device = text(matches, "device").map(String::from);
    let memory = size("memory")?;
    let host_memory = size("host_memory")?;
    let settings = voxelmill::internal::settings(device.clone(), memory, host_memory)?;
    let Ok(Some(address)) = matches.try_get_one::<String>("scheduler") else { return Ok(settings) };
    if is_set(matches, "plan") {
        return Err(Error::input(
            "A plan is for one machine. Leave out --scheduler, and ask on a machine like the workers'.",
        ));
    }
    let cluster = voxelmill::internal::connect(address, (device, memory, host_memory))?;
    Ok(Settings { cluster: Some(cluster), ..settings })
}

/// The settings of a command that has the flags `for_analysing`.
pub fn analysis_settings(matches: &ArgMatches) -> Result<Settings> {
    if is_set(matches, "plan") {
        return Err(Error::input(
            "An analysis has no plan, since it chooses its passes as it runs. Leave out --plan.",
        ));
    }
    if text(matches, "scheduler").is_some() {
        return Err(Error::input(
            "This command runs on one machine. Leave out --scheduler, or make the analysis a step of a pipeline file and use voxelmill run.",
        ));
    }
    settings(matches)
}

pub fn save_options(matches: &ArgMatches) -> SaveOptions {
    text(matches, "compression")
        .into_iter()
        .fold(SaveOptions::new().overwrite(is_set(matches, "overwrite")), SaveOptions::compression)
}

/// What `--spacing` gives, in a command that has it.
pub fn spacing(matches: &ArgMatches) -> Result<Vec<(voxelmill_core::Axis, f64)>> {
    let Ok(Some(spacing)) = matches.try_get_one::<String>("spacing") else { return Ok(Vec::new()) };
    voxelmill_ops::parse_named(spacing).ok_or_else(|| {
        Error::input(format!(
            "--spacing must give numbers by axis, such as z=0.5,y=0.1,x=0.1, but is {spacing:?}."
        ))
    })
}

/// The flags of [`for_reading`] that were given.
pub fn reading(matches: &ArgMatches) -> Reading {
    let given = |&key: &&str| match key {
        "incomplete" => is_set(matches, key).then(|| (key.into(), "true".into())),
        _ => Some((key.into(), matches.try_get_one::<String>(key).ok()??.clone())),
    };
    READING_KEYS.iter().filter_map(given).collect()
}

/// How to open each scene that the flags ask for, with its name.
pub fn scenes(matches: &ArgMatches, file: &Path) -> Result<Vec<(String, OpenOptions)>> {
    voxelmill::batch::scenes(file, &reading(matches))
}
