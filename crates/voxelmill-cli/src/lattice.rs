//! The command for a whole light-sheet experiment.

use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Map, json};
use voxelmill_core::Result;

use super::batch::Display;
use super::console::Console;
use super::flags::switch;
use super::{Workflow, flags};
use voxelmill::lattice;

pub static WORKFLOWS: &[Workflow] = &[Workflow { name: "lattice", command, run }];

/// True or false. Alone, it is true.
fn choice(name: &'static str, help: &'static str) -> Arg {
    flags::option(name, help)
        .allow_hyphen_values(false)
        .num_args(0..=1)
        .default_missing_value("true")
        .value_name("BOOL")
}

/// The flags that are the workflow's own options, but for `--psf`.
fn options() -> Vec<Arg> {
    use flags::option;
    let geometry = [
        option("angle", "Degrees between the sheet and the coverslip"),
        option("step", "µm that the stage moves between planes"),
        option("pixel_size", "The camera's pixel in the sample, in µm"),
        option("skew", "The camera axis that runs up the sheet: x or y"),
        choice("reverse", "Whether the planes were taken in the opposite order"),
        choice("objective", "Whether the objective moved, and not the sample"),
        option("settings", "A Settings.txt to use for every stack"),
    ];
    let deconvolution = [
        option("background", "The level to subtract: a number, or auto. Deconvolving needs it"),
        option(
            "iterations",
            "Deconvolve, with this many iterations [default with a PSF: 10, or 2 for wiener_butterworth and omw]",
        ),
        option("method", "rl (the default), biggs, wiener_butterworth or omw"),
        choice("psf_skewed", "Whether the bead was scanned as the sample was, and so is skewed"),
        option("psf_step", "µm between the bead's planes"),
        switch("psf_prepared", "Use the whole PSF, without passing it through prepare-psf"),
    ];
    let input = [
        option("timepoints", "Numbers and ranges from 0, such as 0,5,10:20 or ::10"),
        option("channels", "Indices, names or wavelengths, such as 0,560"),
        option("rois", "A Fiji .roi or .zip drawn on mip_z: only those boxes are computed"),
        option("axes", "Relabel the file's dimensions, such as tzyx"),
        option("scene", "One position or well, by name or index; all by default"),
    ];
    let output = [
        option(
            "outputs",
            "Any of skewed, deconvolved, sheared, coverslip, mip_z, mip_y, mip_x, projections (those three) and montage [default: coverslip,mip_z]",
        ),
        option("dtype", "The outputs' type [default: float32 if deconvolved, else the input's]"),
        switch("one_store", "Also gather each output into one OME-Zarr image of the experiment"),
        switch("stitch", "Also deskew and stitch the tiles into coverslip.ome.zarr"),
        option("overlap", "The share of a tile that the next covers, if only names place them"),
        switch("correct_bleaching", "Correct bleaching in coverslip.ome.zarr"),
        switch("align_channels", "Lay the channels of coverslip.ome.zarr over the first"),
        switch("correct_drift", "Correct drift in coverslip.ome.zarr"),
        option("format", "ome.tif (the default), tif for ImageJ, or ome.zarr"),
    ];
    let run = [
        switch("resume", "Keep the outputs that an earlier run made with the same options"),
        switch("watch", "Go on processing stacks as the microscope finishes them"),
        option("idle_timeout", "Stop watching once no file has changed for this many seconds"),
        switch("plan", "Print what would be used and made, and stop"),
    ];
    let groups: [(_, &[Arg]); 5] = [
        ("Geometry, in place of the files'", &geometry),
        ("Deconvolution", &deconvolution),
        ("Input", &input),
        ("Output", &output),
        ("Run", &run),
    ];
    groups
        .iter()
        .flat_map(|(heading, args)| args.iter().map(|arg| arg.clone().help_heading(*heading)))
        .collect()
}

fn command() -> Command {
    let psf = flags::option(
        "psf",
        "Deconvolve with this bead, a folder of beads by wavelength, or auto; CHANNEL is an index, name or wavelength",
    );
    Command::new("lattice")
        .about("Deskew, deconvolve and project a whole light-sheet experiment")
        .arg(flags::input("IN", "A Janelia or Monash folder tree, a Zeiss LLS7 CZI, or any stack"))
        .arg(flags::path("OUT", "The folder to write to"))
        .args(options())
        .arg(
            psf.value_name("[CHANNEL=]PATH")
                .action(ArgAction::Append)
                .help_heading("Deconvolution"),
        )
        .args(flags::for_running())
        .arg(flags::scheduler())
}

fn run(matches: &ArgMatches, console: &mut Console<'_>) -> Result<()> {
    let mut given = Map::new();
    for arg in options() {
        let name = arg.get_id().as_str();
        let is_switch = matches!(arg.get_action(), ArgAction::SetTrue);
        let value = if is_switch {
            json!(flags::is_set(matches, name))
        } else {
            json!(flags::text(matches, name))
        };
        given.insert(name.into(), value);
    }
    let keyed = |text: &String| match text.split_once('=').filter(|_| !Path::new(text).exists()) {
        Some((channel, path)) => json!([channel, path]),
        None => json!([null, text]),
    };
    let psfs = matches.get_many("psf").map(|texts| texts.map(keyed).collect::<Vec<_>>());
    given.insert("psf".into(), json!(psfs));
    given.insert("compression".into(), json!(flags::text(matches, "compression")));
    given.insert("overwrite".into(), json!(flags::is_set(matches, "overwrite")));

    let input = flags::path_of(matches, "IN");
    let output = flags::path_of(matches, "OUT");
    let mut display = Display { console, print: |_, _| Ok(()) };
    let summary = lattice::run(input, output, &given, &flags::settings(matches)?, &mut display)?;
    let plans =
        summary.plans.iter().map(|each| format!("output         {}\n{}", each.output, each.plan));
    console.result(&summary, &plans.collect::<Vec<_>>().join("\n\n"))?;
    summary.failure.map_or(Ok(()), Err)
}
