//! The command of each operation, derived from its declaration.

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Command};
use serde_json::Map;
use voxelmill_core::Result;
use voxelmill_engine::{Declaration, Fallback, Param};

use super::console::Console;
use super::flags;
use crate::runner::{check_outputs, save_graphs};

pub static CONVERT: Declaration = Declaration {
    name: "convert",
    summary: "Copy an image to another format",
    inputs: 1,
    params: &[],
    build: |inputs, _| Ok(inputs[0].clone()),
};

pub fn command(declaration: &Declaration) -> Command {
    let option = |param: &Param| {
        let option =
            flags::option(param.name, param.help).required(param.fallback == Fallback::Required);
        if let Fallback::Text(default) = param.fallback {
            option.help(format!("{} [default: {default}]", param.help))
        } else {
            option
        }
    };
    Command::new(declaration.name)
        .about(declaration.summary)
        .arg(flags::path("IN", "The image to read"))
        .arg(flags::path("OUT", "What to write: .ome.zarr, .ome.tif, or .tif for ImageJ"))
        .args(declaration.params.iter().map(option))
        .args(flags::for_reading())
        .args(flags::for_running())
        .args(flags::for_zarr())
        .arg(flags::switch("plan", "Print what the run would take, and stop").help_heading("Run"))
}

pub fn run(
    declaration: &Declaration,
    matches: &ArgMatches,
    console: &mut Console<'_>,
) -> Result<()> {
    let (input, output) = (flags::path_of(matches, "IN"), flags::path_of(matches, "OUT"));
    let (settings, save_options) =
        (flags::settings(matches)?, flags::with_zarr(flags::save_options(matches), matches));
    let given =
        |param: &Param| Some((param.name.to_owned(), flags::text(matches, param.name)?.into()));
    let args: Map<_, _> = declaration.params.iter().filter_map(given).collect();

    let scenes = flags::scenes(matches, input)?;
    let mut outputs = Vec::new();
    for (index, (_, options)) in scenes.iter().enumerate() {
        let image = options.open(input)?;
        console.warn(image.notices());
        let path = if scenes.len() > 1 { scene_path(output, index) } else { output.into() };
        outputs.push((path, declaration.apply(&[image.graph], args.clone())?));
    }
    // Every scene is checked before the first is computed.
    let checked = check_outputs(&outputs, &save_options)?;
    for (output, (layout, _)) in outputs.iter().zip(checked) {
        console.check_interrupt()?;
        if flags::is_set(matches, "plan") {
            let plan = voxelmill_engine::plan(&output.1, layout, &settings)?;
            console.warn(&plan.notices);
            console.result(&plan, &format!("output         {}\n{plan}", output.0.display()))?;
        } else {
            let report =
                save_graphs(std::slice::from_ref(output), &save_options, &settings, console)?;
            console.finished(output.0.display(), &report);
            console.result(&report, "")?;
        }
    }
    Ok(())
}

/// `cells.ome.tif` becomes `cells_s0.ome.tif`. A scene's name is the file's text, and no safe path.
fn scene_path(output: &Path, scene: usize) -> PathBuf {
    let inner = output.with_extension("");
    let is_ome = inner.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ome"));
    let mut name = if is_ome { inner.with_extension("") } else { inner.clone() }.into_os_string();
    name.push(format!("_s{scene}"));
    for extension in inner.extension().filter(|_| is_ome).into_iter().chain(output.extension()) {
        name.push(".");
        name.push(extension);
    }
    name.into()
}
