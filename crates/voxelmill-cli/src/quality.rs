//! The commands that judge a reconstruction, with their pictures.

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Command};
use serde_json::{Map, Value};
use voxelmill::OpenOptions;
use voxelmill::batch::scene_path;
use voxelmill::chart::PictureFile;
use voxelmill::internal::{InputIndex, check_outputs, save_graphs};
use voxelmill_core::{Error, NoticeKind, Result};
use voxelmill_engine::{Image, Session};
use voxelmill_ops::declare::{AnalysisDeclaration, Role};

use super::console::Console;
use super::tables::{self, TableFiles, output_flag};
use super::{arguments, flags};

pub fn command(analysis: &AnalysisDeclaration) -> Command {
    let map = (!analysis.map.is_empty()).then(|| {
        output_flag("map", "IMAGE", "")
            .help(format!("{}: .ome.tif, .tif or .ome.zarr", analysis.map))
    });
    let params = analysis.params.iter().map(|param| {
        if param.is_image() {
            flags::input("SECOND", param.help).value_name(param.name.to_uppercase())
        } else {
            arguments::flag(param)
        }
    });
    Command::new(analysis.name.replace('_', "-"))
        .about(analysis.summary)
        .arg(flags::input("IN", "The image to read"))
        .args(params)
        .args(tables::flags(analysis))
        .arg(output_flag("picture", "FILE", "A picture of the result: .png or .svg"))
        .args(map)
        .args(flags::for_reading())
        .args(flags::for_analysing())
}

fn read_args(analysis: &AnalysisDeclaration, matches: &ArgMatches) -> Result<Map<String, Value>> {
    let mut args = Map::new();
    for param in analysis.params {
        let value = if param.is_image() { 0.into() } else { arguments::value_of(param, matches)? };
        args.insert(param.name.into(), value);
    }
    Ok(args)
}

/// The name and the inputs of each scene.
fn open_scenes(
    analysis: &AnalysisDeclaration,
    matches: &ArgMatches,
    console: &mut Console<'_>,
) -> Result<Vec<(String, Vec<Image>)>> {
    let mut open = |options: &OpenOptions, path: &Path| {
        let mut image = options.open(path)?;
        // An unlabelled axis is time here, whatever opening says.
        image.notices.retain(|notice| notice.kind != NoticeKind::Axes);
        console.warn(&image.notices);
        Ok::<_, Error>(image.graph)
    };
    let input = flags::path_of(matches, "IN");
    let wanted = flags::scenes(matches, input)?;
    let mut scenes = Vec::new();
    for (name, options) in &wanted {
        let mut inputs = vec![open(options, input)?];
        if let Some(param) = analysis.params.iter().find(|param| param.is_image()) {
            let second = flags::path_of(matches, "SECOND");
            // --axes and --spacing describe IN, and a reference has other axes and pixels.
            let options = match param.role {
                Role::Alike => options.clone(),
                _ if wanted.len() > 1 || voxelmill::scenes(second)?.len() > 1 => {
                    OpenOptions::new().scene_name(name)
                }
                _ => OpenOptions::new(),
            };
            inputs.push(open(&options, second)?);
        }
        scenes.push((name.clone(), inputs));
    }
    Ok(scenes)
}

pub fn run(
    analysis: &AnalysisDeclaration,
    matches: &ArgMatches,
    console: &mut Console<'_>,
) -> Result<()> {
    let settings = flags::analysis_settings(matches)?;
    let args = read_args(analysis, matches)?;
    let scenes = open_scenes(analysis, matches, console)?;
    let path = |flag: &str| matches.try_get_one::<PathBuf>(flag).ok().flatten();

    // Every output is checked before anything is computed.
    let mut read: Vec<_> =
        scenes.iter().flat_map(|(_, inputs)| inputs).flat_map(Image::files).collect();
    let drifts = analysis.params.iter().filter_map(|param| arguments::option_file(param, matches));
    read.extend(drifts.map(PathBuf::from));
    let overwrite = flags::is_set(matches, "overwrite");
    let saving = voxelmill::SaveOptions::new().overwrite(overwrite);
    let others: Vec<_> = ["picture", "map"].into_iter().filter_map(path).collect();
    let mut files = TableFiles::create(analysis, &args, matches, &read, &others)?;
    let read = InputIndex::new(&read);
    let start_picture = |path: &PathBuf| PictureFile::create(path, overwrite, &read.near(path));
    let mut outputs = Vec::new();
    for (index, (_, inputs)) in scenes.iter().enumerate() {
        let own =
            |path: &PathBuf| if scenes.len() > 1 { scene_path(path, index) } else { path.clone() };
        let picture = path("picture").map(own);
        // It is started again when its turn comes, since a plate has more scenes than may be open.
        picture.as_ref().map(start_picture).transpose()?;
        let map = path("map").map(own);
        for input in inputs {
            check_outputs(map.clone().map(|map| (map, input.clone())).as_slice(), &saving)?;
        }
        outputs.push((picture, map));
    }

    for ((scene, inputs), (picture, map)) in scenes.iter().zip(outputs) {
        let mut session = Session::new(&settings, console);
        let findings = analysis.findings(inputs, args.clone(), &mut session)?;
        let report = session.report();
        console.announce_device(&report);
        let figure = findings.figure.ok_or_else(|| Error::internal("a figure is missing"))?;
        console.status(&figure.title);
        if let Some(output) = map.zip(findings.map) {
            save_graphs(&[output], &saving, &settings, console)?;
        }
        if let Some(path) = &picture {
            start_picture(path)?.finish(&figure)?;
        }
        files.append(findings.tables, (scenes.len() > 1).then_some(scene), &report, console)?;
    }
    files.finish()
}
