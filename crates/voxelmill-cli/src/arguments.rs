//! The arguments of an operation or an analysis, as flags.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde_json::{Map, Value, json};
use voxelmill::OpenOptions;
use voxelmill::internal::{TableFormat, read_drift, read_table, read_transform};
use voxelmill_core::{Axis, Error, NoticeKind, Result};
use voxelmill_engine::Image;
use voxelmill_ops::declare::{Fallback, Kind, Param, Role, Signature};
use voxelmill_ops::params::table;
use voxelmill_ops::spacings_agree;

use super::console::Console;
use super::flags;

/// The command with a flag for each parameter, and none of the paths.
pub fn command(signature: &Signature) -> Command {
    Command::new(signature.name.replace('_', "-"))
        .about(signature.summary)
        .args(signature.params.iter().map(flag))
}

pub fn flag(param: &Param) -> Arg {
    let is_required = matches!(param.fallback, Fallback::Required | Fallback::UsuallyRequired);
    let option = flags::option(param.name, "").help(help(param)).required(is_required);
    if param.is_image() {
        option.value_name("PATH").value_parser(value_parser!(OsString)).action(ArgAction::Append)
    } else {
        option
    }
}

/// The parameter's documentation, with how a value is spelt and the default.
pub fn help(param: &Param) -> String {
    let spelling = match param.kind {
        Kind::Images if param.role == Role::Variables => Some("NAME=PATH, once for each".into()),
        Kind::Images if param.may_be_auto => {
            Some("auto, or PATH or NAME=PATH, once for each".into())
        }
        Kind::Images => Some("PATH or NAME=PATH, once for each".into()),
        Kind::Numbers | Kind::Names => Some("separated by commas".into()),
        Kind::NumberByChannel => Some("a number, or one for each channel as 100,110".into()),
        Kind::Drift => Some("auto, or the table from estimate-drift".into()),
        Kind::Table => Some("a .csv or .parquet file, or JSON with a list for each column".into()),
        Kind::Image | Kind::Text | Kind::Number | Kind::Whole | Kind::Optics | Kind::Stored => None,
        _ => Some(param.expectation()),
    };
    let default = match param.fallback {
        Fallback::Default(default) => Some(match default() {
            Value::String(text) => text,
            other => other.to_string().trim_matches(['[', ']']).into(),
        }),
        _ => None,
    };
    let notes = [spelling, default.map(|default| format!("default: {default}"))];
    notes.into_iter().flatten().fold(param.help.into(), |help, note| format!("{help} [{note}]"))
}

/// What a flag that is not an image gives. A drift, a transform or a table may be the path of its file.
pub fn value_of(param: &Param, matches: &ArgMatches) -> Result<Value> {
    match option_file(param, matches) {
        Some(path) if param.kind == Kind::Transform => {
            Ok(table::to_json(&read_transform(path)?.table()))
        }
        Some(path) if param.kind == Kind::Table => Ok(table::to_json(&read_table(path)?)),
        Some(path) => Ok(json!(read_drift(path)?)),
        None => Ok(flags::text(matches, param.name).into()),
    }
}

pub fn option_file<'a>(param: &Param, matches: &'a ArgMatches) -> Option<&'a Path> {
    let text = matches!(param.kind, Kind::Drift | Kind::Transform | Kind::Table)
        .then(|| flags::text(matches, param.name))??;
    if param.kind == Kind::Table {
        return Some(Path::new(text)).filter(|path| TableFormat::named_by(path).is_some());
    }
    (!["auto", "true", "false"].contains(&text)).then(|| Path::new(text))
}

/// What the flags give.
pub struct Given {
    pub args: Map<String, Value>,
    /// The images that options name. They follow the call's own inputs.
    pub images: Vec<Image>,
}

impl Given {
    pub fn read(
        signature: &Signature,
        matches: &ArgMatches,
        console: &mut Console<'_>,
    ) -> Result<Self> {
        let mut given = Self { args: Map::new(), images: Vec::new() };
        for param in signature.params {
            if !matches!(matches.try_contains_id(param.name), Ok(true)) {
                continue;
            }
            let words = || matches.get_many::<OsString>(param.name).into_iter().flatten();
            let value = if param.may_be_auto && words().eq(["auto"]) {
                "auto".into()
            } else if param.is_image() {
                given.open(param, matches, console)?
            } else {
                value_of(param, matches)?
            };
            given.args.insert(param.name.into(), value);
        }
        Ok(given)
    }

    pub fn inputs(&self, first: Image) -> Vec<Image> {
        [first].into_iter().chain(self.images.iter().cloned()).collect()
    }

    /// Opens each `PATH` or `NAME=PATH` of an option.
    fn open(
        &mut self,
        param: &Param,
        matches: &ArgMatches,
        console: &mut Console<'_>,
    ) -> Result<Value> {
        let name = param.name;
        let mut plain = Vec::new();
        let mut named = Map::new();
        for text in matches.get_many::<OsString>(name).into_iter().flatten() {
            let pair = text
                .to_str()
                .filter(|_| !Path::new(text).exists())
                .and_then(|text| text.split_once('='));
            let path = pair.map_or(text.into(), |(_, path)| PathBuf::from(path));
            let path = flags::only_match(flags::with_home(path));
            let spacing =
                if param.is_on_the_grid() { flags::spacing(matches)? } else { Vec::new() };
            let is_alike = param.is_on_the_grid() || param.role == Role::Counterpart;
            let axes = matches.try_get_one::<String>("axes").ok().flatten().filter(|_| is_alike);
            let mut image = open_beside(&path, axes.map(String::as_str), &spacing)?;
            // The axes of a kernel are those of space.
            if param.role == Role::Kernel
                && image.graph.info().guessed.without(Axis::Z).count() == 0
            {
                image.notices.retain(|notice| notice.kind != NoticeKind::Axes);
            }
            console.warn(image.notices());
            let place = Value::from(self.images.len());
            self.images.push(image.graph);
            match pair {
                None => plain.push(place),
                Some((key, _)) if named.contains_key(key) => {
                    return Err(Error::input(format!("--{name} names {key} twice. Give it once.")));
                }
                Some((key, _)) => drop(named.insert(key.into(), place)),
            }
        }
        match (plain.len(), named.len()) {
            (1, 0) => Ok(plain.remove(0)),
            (_, 0) => Ok(plain.into()),
            (0, _) => Ok(named.into()),
            _ => Err(Error::input(format!("--{name} mixes PATH and NAME=PATH. Name all or none."))),
        }
    }
}

/// Opens a further image, with the input's `axes` in place of as many guessed ones, and `spacing` in
/// place of any that contradicts it.
fn open_beside(
    path: &Path,
    axes: Option<&str>,
    spacing: &[(Axis, f64)],
) -> Result<voxelmill::Image> {
    let image = OpenOptions::new().open(path)?;
    let info = image.graph.info();
    let stated = info.spacing;
    let axes = axes.filter(|axes| info.guessed.count() > 0 && axes.len() == info.axes.count());
    let mut options = axes.map(|axes| OpenOptions::new().axes(axes));
    for &(axis, given) in spacing {
        if stated[axis.index()].is_some_and(|stated| !spacings_agree(axis, stated, given)) {
            options = Some(options.unwrap_or_default().spacing(axis.letter(), given));
        }
    }
    options.map_or(Ok(image), |options| options.open(path))
}
