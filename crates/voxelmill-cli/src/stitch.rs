//! `voxelmill stitch`: tiles to one image, with a table and a picture of the seams.

use clap::{ArgMatches, Command};
use serde_json::json;
use voxelmill::batch::open_options;
use voxelmill::internal::{SmallFile, check_outputs, save_graphs};
use voxelmill::mosaic::{
    Finding, SeamFiles, Stitching, beside, open_mosaic, positions_text, stitch,
};
use voxelmill_core::{Error, Result};
use voxelmill_engine::Session;
use voxelmill_ops::mosaic::{Aligning, Shading};

use super::console::Console;
use super::flags;

pub fn command() -> Command {
    let [axes, spacing, _, level, incomplete] = flags::for_reading();
    Command::new("stitch")
        .about("Align tiles, even out their shading, and fuse them into one image")
        .arg(flags::path("IN", "A TileConfiguration.txt, a file with a scene for each tile, a folder or a pattern"))
        .arg(flags::path("OUT", "The fused image. Its seams and positions are written beside it"))
        .arg(flags::option("grid", "Rows and columns, such as 6x9, for tiles without positions. They go row by row from the top left"))
        .arg(flags::option("overlap", "The share by which the tiles of a grid, or with Janelia's tile names, overlap [default: 0.1]"))
        .arg(flags::option("scene", "One of a file's several mosaics, by name or index"))
        .arg(flags::switch("snake", "Every other row of the grid runs from right to left").requires("grid"))
        .arg(flags::option("channel", "The channel to align by [default: the sum of all]"))
        .arg(flags::option("max_shift", "The stage's greatest error, in pixels [default: a tenth of a tile]"))
        .arg(flags::option("blend", "smooth, nearest or max [default: smooth, and nearest for labels]"))
        .arg(flags::switch("keep_shading", "Leave the illumination as it is"))
        .args([axes, spacing, level, incomplete])
        .args(flags::for_running())
        .arg(flags::scheduler())
        .args(flags::for_zarr())
}

fn number(matches: &ArgMatches, name: &str) -> Result<Option<f64>> {
    let parse = |text: &str| {
        text.parse().map_err(|_| {
            Error::input(format!("--{} must be a number, but is {text:?}.", name.replace('_', "-")))
        })
    };
    flags::text(matches, name).map(parse).transpose()
}

fn finding(matches: &ArgMatches) -> Result<Finding> {
    let grid = |text: &str| {
        let counts = text.split_once(['x', 'X', '×', ',']).and_then(|(rows, columns)| {
            Some([rows.trim().parse().ok()?, columns.trim().parse().ok()?])
        });
        counts.ok_or_else(|| {
            Error::input(format!("--grid must be rows and columns, such as 6x9, but is {text:?}."))
        })
    };
    Ok(Finding {
        grid: flags::text(matches, "grid").map(grid).transpose()?,
        overlap: number(matches, "overlap")?,
        snake: flags::is_set(matches, "snake"),
        scene: flags::text(matches, "scene").map(String::from),
    })
}

pub fn run(matches: &ArgMatches, console: &mut Console<'_>) -> Result<()> {
    let settings = flags::settings(matches)?;
    let saving = flags::with_zarr(flags::save_options(matches), matches);
    let options = Stitching {
        aligning: Aligning {
            channel: flags::text(matches, "channel").map(String::from),
            max_shift: number(matches, "max_shift")?,
        },
        blend: flags::text(matches, "blend").map(str::parse).transpose()?,
        keeps_shading: flags::is_set(matches, "keep_shading"),
    };
    let reading = open_options(&flags::reading(matches))?;
    let (mosaic, configuration) =
        open_mosaic(flags::path_of(matches, "IN"), &finding(matches)?, &reading)?;
    console.warn(mosaic.tiles()[0].notices());

    // Every output is checked before anything is computed. Resuming compares the measured positions.
    let output = flags::path_of(matches, "OUT");
    let (nominal, resumes) = (mosaic.fuse(options.blend, None)?, flags::is_set(matches, "resume"));
    if !resumes {
        check_outputs(&[(output.into(), nominal.clone())], &saving)?;
    }
    let inputs: Vec<_> = nominal.files().into_iter().chain(configuration).collect();
    let overwrite = flags::is_set(matches, "overwrite");
    let seams = SeamFiles::create(output, overwrite, &inputs)?;
    let [picture, positions] = [SeamFiles::picture_of(output), beside(output, "positions.txt")];
    let mut positions_file = SmallFile::create(&positions, overwrite, &inputs)?;

    let here = voxelmill_engine::Settings { cluster: None, ..settings.clone() };
    let (fused, alignment, shading) = stitch(&mosaic, &options, &mut Session::new(&here, console))?;
    let (figure, text) = (alignment.figure(), positions_text(&alignment.mosaic, &positions)?);
    console.status(format_args!("{}, and {}.", figure.title, figure.subtitle));
    let ranges: Vec<_> = shading.iter().map(Shading::range).collect();
    let words: Vec<_> = ranges.iter().map(|[low, high]| format!("{low:.2} to {high:.2}")).collect();
    console.status(if words.is_empty() {
        "No shading is corrected.".into()
    } else {
        format!("Illumination of {} is evened out.", words.join(", "))
    });
    let report = save_graphs(&[(output.into(), fused)], &saving, &settings, console)?;
    positions_file.append(|to| to.write_all(text.as_bytes()))?;
    positions_file.finish()?;
    seams.finish(&alignment)?;
    console.finished(
        format_args!("{}, with its seams in {}", output.display(), picture.display()),
        &report,
    );
    let unmeasured: Vec<_> =
        alignment.unmeasured().into_iter().map(|tile| &mosaic.names()[tile]).collect();
    console.result(
        &json!({ "tiles": mosaic.tiles().len(), "unmeasured": unmeasured, "shading": ranges, "report": report }),
        "",
    )
}
