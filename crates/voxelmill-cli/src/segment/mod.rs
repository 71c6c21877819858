//! The command that counts and measures nuclei.

mod method;
mod preview;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use clap::{Arg, ArgMatches, Command};
use serde::{Deserialize, Serialize};
use serde_json::json;
use voxelmill::batch::{self as runner, Checker, Context, Input, Outcome, Output, Rows, TableFile};
use voxelmill::internal::{Call, Gathering, SmallFile, add_unit, write_csv};
use voxelmill_core::host::lock;
use voxelmill_core::{Error, Result, Table};
use voxelmill_engine::{Image, Report};
use voxelmill_ops::api::Measure;
use voxelmill_ops::declare::Params;
use voxelmill_ops::measure::Objects;

use self::method::Method;
use super::batch::{self, Display};
use super::console::Console;
use super::{Workflow, flags};

pub static WORKFLOWS: &[Workflow] = &[Workflow { name: "segment", command, run }];

fn command() -> Command {
    let file = |name: &'static str, kind: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(kind).value_parser(flags::path_parser()).help(help)
    };
    let outputs = [
        file("table", "CSV", "Write a row for each object, as .csv or .parquet"),
        flags::option(
            "properties",
            "What to measure instead of the usual columns, such as area,centroid",
        )
        .requires("table"),
        flags::option("table_unit", "The table's unit: px or um [default: that of --unit]")
            .requires("table"),
        file("preview", "PNG", "Draw the outlines over the first timepoint's middle plane"),
    ];
    Command::new("segment")
        .about("Label, count and measure nuclei or cells")
        .arg(flags::input("IN", batch::INPUT_HELP))
        .arg(flags::path("OUT", "Where to write the labels: .ome.zarr or .ome.tif"))
        .arg(flags::option(
            "channel",
            "The channel of the nuclei, by name or index; all are measured [default: each by itself]",
        ))
        .args(method::flags())
        .arg(flags::option("min_area", "Drop objects of less area or volume, in the unit"))
        .arg(flags::switch("clear-border", "Drop objects that touch an end of y or x"))
        .args(outputs.map(|arg| arg.help_heading("Output")))
        .args(flags::for_reading())
        .args(flags::for_running())
        .arg(flags::scheduler())
        .args(flags::for_zarr())
        .args(batch::watch_flags())
        .arg(flags::switch("plan", "Print what the run would take, and stop").help_heading("Run"))
}

fn run(matches: &ArgMatches, console: &mut Console<'_>) -> Result<()> {
    let path = |flag: &str| matches.get_one::<PathBuf>(flag).map(PathBuf::as_path);
    if path("table")
        .and_then(Path::extension)
        .is_some_and(|end| end.eq_ignore_ascii_case("geojson"))
    {
        return Err(voxelmill_core::Error::input(
            "segment writes .csv or .parquet. For outlines, run voxelmill polygons on its labels.",
        ));
    }
    let segmentation = Segmentation {
        method: Method::read(matches, console)?,
        labels: flags::path_of(matches, "OUT"),
        table: path("table"),
        preview: path("preview"),
        gathering: Mutex::default(),
    };
    batch::run(&segmentation, matches, Display { console, print })
}

struct Segmentation<'a> {
    method: Method,
    labels: &'a Path,
    table: Option<&'a Path>,
    preview: Option<&'a Path>,
    gathering: Mutex<Gathering>,
}

impl Segmentation<'_> {
    fn gathers(&self) -> bool {
        self.table.is_some_and(|table| !batch::has_name(table))
    }

    fn table_path(&self, input: &Input) -> Option<PathBuf> {
        self.table.map(|table| if self.gathers() { table.into() } else { input.own_path(table) })
    }

    /// `image` with its channels in the order of the gathered table, if there is one.
    fn aligned(&self, image: Image, input: &Input) -> Result<Image> {
        if !self.gathers() {
            return Ok(image);
        }
        let stored = self.method.nuclei(&image)?;
        let image = lock(&self.gathering).align(&input.display_name(), &[image])?.swap_remove(0);
        let aligned = self.method.nuclei(&image)?;
        if stored.info().shape[1] == 1 && stored.info().channels != aligned.info().channels {
            return Err(Error::input(format!(
                "The channels of {} are in another order than the first input's. Give --channel by name.",
                input.display_name()
            )));
        }
        Ok(image)
    }

    /// The fingerprint of the table's rows and of the preview.
    fn fingerprint(&self, labels: &Image, shared: &runner::Shared) -> Result<u128> {
        runner::fingerprint(&(shared.image_fingerprint(labels)?, self.method.fingerprint()?))
    }

    /// The whole table never exists: its parts become text on all cores, and go straight to the file.
    fn write_rows(
        &self,
        objects: &Objects<'_>,
        file: &mut SmallFile,
        context: &Context<'_>,
    ) -> Result<()> {
        let as_text = |mut part: Table| {
            add_unit(&mut part, Some(self.method.table_unit()));
            let mut text = Vec::new();
            write_csv(&part, false, &mut text).map(|()| text)
        };
        objects.in_parts(as_text, |text| {
            context.check_interrupt()?;
            file.append(|to| to.write_all(&text?))
        })
    }
}

impl runner::Workflow for Segmentation<'_> {
    fn check(&self, input: &Input, checker: &mut Checker<'_>) -> Result<()> {
        let opened = input.options.open(&input.path)?;
        checker.reporter.notices(opened.notices())?;
        checker.reads(&opened.graph)?;
        let image = self.aligned(opened.graph, input)?;
        let labels = self.method.labels(&image)?;
        checker.image(&Output::new(input.own_path(self.labels), labels.clone()))?;
        let fingerprint = self.fingerprint(&labels, checker.shared)?;
        if let Some(path) = self.preview {
            preview::check(
                &input.own_path(path),
                fingerprint,
                &self.method.nuclei(&image)?,
                checker,
            )?;
        }
        let Some(path) = self.table_path(input) else { return Ok(()) };
        let header = self.method.measurement(&labels, &image, 0)?.empty_table();
        let is_gathered = self.gathers();
        if is_gathered {
            let columns: Vec<_> = header.columns().map(|(name, _)| name.to_owned()).collect();
            let remedy = "Segment them one by one, or put {name} in the table's name.";
            lock(&self.gathering).check(&input.display_name(), &columns, remedy)?;
        }
        let file = TableFile {
            path,
            is_gathered,
            names_files: is_gathered && batch::has_name(self.labels),
            unit: None,
            steps: self.method.fingerprint()?,
        };
        checker.rows(file, input, Rows { fingerprint, corrected: None, version1: None })
    }

    fn run(&self, input: &Input, context: &mut Context<'_>) -> Result<()> {
        let method = &self.method;
        let image = self.aligned(context.open(input)?, input)?;
        let output = Output::new(input.own_path(self.labels), method.labels(&image)?);
        let mut rows =
            self.table_path(input).map(|path| context.rows(&path)).transpose()?.flatten();
        if let Some(rows) = &mut rows {
            let mut header = method.measurement(&output.image, &image, 0)?.empty_table();
            add_unit(&mut header, Some(method.table_unit()));
            rows.append(|to| write_csv(&header, true, to))?;
        } else {
            context.will_compute(std::slice::from_ref(&output.image));
        }
        let [timepoints, channels, ..] = output.image.info().shape;
        let mut counts = vec![0; timepoints * channels];
        let fingerprint = self.fingerprint(&output.image, context.shared)?;
        let mut preview_path = self.preview.map(|path| input.own_path(path));
        if let Some(path) = &preview_path
            && !context.needs_file(path, fingerprint)?
        {
            preview_path = None;
        }
        let mut picture = None;
        context.save_and_visit(&output, &mut |context, labels, timepoints| {
            let inputs = [labels.clone(), runner::timepoints_of(&image, &timepoints)?];
            let measurement = method.measurement(labels, &inputs[1], timepoints.start)?;
            let call = Call {
                name: Measure::SIGNATURE.name,
                inputs: &inputs,
                args: &method.measure_options(),
            };
            let objects = context.in_session(&call, |session| measurement.run(session))?;
            objects.for_each_volume(|volume| counts[timepoints.start * channels + volume] += 1)?;
            if let Some(rows) = &mut rows {
                self.write_rows(&objects, rows, context)?;
            }
            if preview_path.is_some() && timepoints.start == 0 {
                picture = Some(preview::picture(&method.nuclei(&inputs[1])?, labels, context)?);
            }
            Ok(())
        })?;
        // It is saved last, so that an interrupted run leaves nothing in the way of resuming.
        if let Some((path, image)) = preview_path.zip(picture) {
            context.save_picture(&Output { path, image, fingerprint: Some(fingerprint) })?;
        }
        rows.map_or(Ok(()), SmallFile::finish)?;
        let info = output.image.info();
        let name =
            |index: usize| info.channels.get(index).cloned().unwrap_or_else(|| index.to_string());
        context.details = json!(Tally {
            file: batch::has_name(self.labels).then(|| input.file_name.clone()),
            scene: input.scene.clone(),
            channels: (0..channels).map(name).collect(),
            counts,
        });
        Ok(())
    }
}

/// The objects of one input.
#[derive(Serialize, Deserialize)]
struct Tally {
    /// Only where there may be several files.
    file: Option<String>,
    /// None if its file has no others.
    scene: Option<String>,
    /// The names of those that were segmented.
    channels: Vec<String>,
    /// For each timepoint and, within it, each of those channels.
    counts: Vec<usize>,
}

/// What `--json` prints for an input.
#[derive(Serialize)]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    scene: Option<&'a str>,
    /// None if several channels were segmented, since their objects are of different kinds.
    count: Option<usize>,
    counts: &'a [usize],
    #[serde(flatten)]
    report: &'a Report,
}

fn print(console: &Console<'_>, outcome: &Outcome) -> Result<()> {
    let Some(report) = &outcome.report else { return Ok(()) };
    let found = Tally::deserialize(&outcome.details).map_err(Error::internal)?;
    let line = Line {
        file: found.file.as_deref(),
        scene: found.scene.as_deref(),
        count: (found.channels.len() == 1).then(|| found.counts.iter().sum()),
        counts: &found.counts,
        report,
    };
    console.result(&line, &found.describe())
}

impl Tally {
    /// A line for each timepoint and channel, if there are several timepoints, and each channel's total.
    fn describe(&self) -> String {
        let names = self.file.iter().chain(&self.scene);
        let origin =
            names.map(|name| format!("{}: ", name.escape_debug())).collect::<Vec<_>>().concat();
        let line = |place: &str, count: usize| {
            format!("{origin}{place}{count} object{}\n", if count == 1 { "" } else { "s" })
        };
        let channels = self.channels.len();
        let channel = |index: usize| {
            (channels > 1).then(|| format!("c={}", self.channels[index].escape_debug()))
        };
        let of_volume = |(volume, &count): (usize, &usize)| {
            let own = channel(volume % channels).map(|name| format!(",{name}")).unwrap_or_default();
            line(&format!("t={}{own}: ", volume / channels), count)
        };
        let total = |index: usize| {
            let place = channel(index).map(|name| format!("{name}: ")).unwrap_or_default();
            line(&place, self.counts.iter().skip(index).step_by(channels).sum())
        };
        let volumes = self.counts.iter().enumerate().filter(|_| self.counts.len() > channels);
        volumes.map(of_volume).chain((0..channels).map(total)).collect()
    }
}
