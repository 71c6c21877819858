//! The report of a batch: one HTML page that needs no other file.

mod folders;
mod methods;
mod thumbnail;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use quick_xml::escape::escape;
use rayon::prelude::*;
use serde_json::Value;
use voxelmill_core::{Result, host};
use voxelmill_engine::Progress;

use self::folders::Folders;
pub use self::methods::Methods;
use super::reporter::Observer;
use super::summary::{Outcome, Status, Summary};
use crate::table::SmallFile;

/// A page that starts otherwise is not ours to replace.
const START: &str = "<!DOCTYPE html>\n<meta name=\"generator\" content=\"voxelmill\">\n";
const HEAD: &str = r#"<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>Batch report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 72em; padding: 0 1em }
section { display: inline-block; vertical-align: top; margin: 0 1.2em 1.2em 0; max-width: 46em }
figure { display: inline-block; vertical-align: top; margin: 0 .4em 0 0; width: 160px }
h3, p { margin: .3em 0 } h3 { font-size: 1em } figcaption { font-size: .8em; color: #555 }
h3, li, figcaption { overflow-wrap: anywhere } li { white-space: pre-wrap }
table { border-collapse: collapse } td, th { border: 1px solid #ccc; padding: .15em .6em; text-align: left }
.failures { color: #a40000 }
</style>
<h1>Batch report</h1>
"#;
/// These keep the page to some tens of megabytes.
const MAX_PICTURES: usize = 1000;
const MAX_COLUMNS: usize = 12;

/// Writes the page into `folder`. It only fails if the observer stops it, since the results stand without it.
pub fn write(
    folder: &Path,
    summary: &Summary,
    methods: &Methods,
    observer: &mut dyn Observer,
) -> Result<()> {
    let path = folder.join(voxelmill_io::BATCH_REPORT);
    if let Ok(mut file) = File::open(&path) {
        let mut start = [0; START.len()];
        let is_ours = file.read_exact(&mut start).is_ok() && start == START.as_bytes();
        if !is_ours || summary.count(Status::Skipped) == summary.inputs.len() {
            return Ok(());
        }
    } else if summary.count(Status::Failed) == summary.inputs.len() {
        return Ok(());
    }
    let folders = &Folders::of(summary, folder);
    let mut page = format!("{START}{HEAD}<p>{}</p>\n", escape(summary.tally()));
    let failure = |input: &Outcome| {
        Some(folders.cut_from(&format!("{}: {}", input.name, input.error.as_ref()?)))
    };
    list(&mut page, "Failures", summary.inputs.iter().filter_map(failure));
    list(
        &mut page,
        "Warnings",
        summary.notices.iter().map(|notice| folders.cut_from(&notice.message)),
    );
    let (paragraph, references) = methods.described();
    let _ = writeln!(
        page,
        "<h2>Methods</h2>\n<p id=\"methods\">{}</p>",
        escape(folders.cut_from(&paragraph))
    );
    list(&mut page, "References", references.into_iter().map(String::from));
    for table in &summary.tables {
        let heading = escape(relative(table, folder));
        let _ = write!(page, "<h2>{heading}</h2>\n{}", digest(table).unwrap_or_default());
    }
    page += "<h2>Results</h2>\n";
    let finished: Vec<_> = summary.inputs.iter().filter(|input| input.error.is_none()).collect();
    let mut left = MAX_PICTURES;
    for some in finished.chunks(4 * host::cores()) {
        observer.tick(&Progress::default())?;
        let each =
            |input: &&Outcome| section(input, &folders.cut_from(&input.name), folder, left > 0);
        page += &host::in_pool(|| Ok(some.par_iter().map(each).collect::<String>()))?;
        left = left.saturating_sub(some.iter().map(|input| input.outputs.len()).sum());
    }
    let written = SmallFile::create(&path, true, &[]).and_then(|mut file| {
        file.append(|to| to.write_all(page.as_bytes()))?;
        file.finish()
    });
    written.or_else(|error| observer.status(&format!("There is no report. {error}")))
}

fn list(page: &mut String, title: &str, items: impl Iterator<Item = String>) {
    let items: Vec<_> = items.map(|item| format!("<li>{}</li>\n", escape(item))).collect();
    if !items.is_empty() {
        let class = title.to_lowercase();
        let _ = writeln!(page, "<h2>{title}</h2>\n<ul class=\"{class}\">\n{}</ul>", items.concat());
    }
}

fn relative(path: &Path, folder: &Path) -> String {
    let name = || Path::new(path.file_name().unwrap_or_default());
    path.strip_prefix(folder)
        .ok()
        .filter(|rest| rest.is_relative())
        .unwrap_or_else(name)
        .display()
        .to_string()
}

fn section(input: &Outcome, name: &str, folder: &Path, has_pictures: bool) -> String {
    let mut html = format!("<section><h3>{}</h3>\n", escape(name));
    if let Some(counts) = input.details["counts"].as_array() {
        let count: u64 = counts.iter().filter_map(Value::as_u64).sum();
        let _ = writeln!(html, "<p>Objects: {count}</p>");
    }
    let is_table = |path: &&PathBuf| path.extension().is_some_and(|ending| ending == "csv");
    for path in input.outputs.iter().filter(|path| !is_table(path)) {
        let picture = has_pictures.then(|| thumbnail::address(path).ok()).flatten();
        let picture = picture.map(|address| format!("<img alt=\"\" src=\"{address}\">"));
        let (picture, caption) = (picture.unwrap_or_default(), escape(relative(path, folder)));
        let _ = writeln!(html, "<figure>{picture}<figcaption>{caption}</figcaption></figure>");
    }
    for path in input.outputs.iter().filter(is_table) {
        let caption = escape(relative(path, folder));
        let _ = write!(html, "<p>{caption}</p>{}", digest(path).unwrap_or_default());
    }
    html + "</section>\n"
}

/// A table with a row for each input as it is. Of a longer one, how many rows each input has.
fn digest(path: &Path) -> csv::Result<String> {
    let mut reader = csv::Reader::from_path(path)?;
    let header = reader.headers()?.clone();
    let keys = header.iter().take_while(|name| ["file", "scene"].contains(name)).count();
    let has_objects = header.iter().any(|name| name == "label");
    let cells = |row: &csv::StringRecord, count| row.iter().take(count).map(String::from).collect();
    let mut places = BTreeMap::<Vec<String>, usize>::new();
    let mut inputs: Vec<(Vec<String>, usize)> = Vec::new();
    let mut row = csv::StringRecord::new();
    while reader.read_record(&mut row)? {
        let place = *places.entry(cells(&row, keys)).or_insert(inputs.len());
        if place == inputs.len() {
            inputs.push((cells(&row, MAX_COLUMNS), 0));
        }
        inputs[place].1 += 1;
    }
    inputs.insert(0, (cells(&header, MAX_COLUMNS), 1));
    let is_counted = has_objects || inputs.iter().any(|input| input.1 > 1);
    let mut html = String::from("<table>\n");
    for (nth, (mut cells, count)) in inputs.into_iter().enumerate() {
        if is_counted {
            cells.truncate(keys);
            let noun = if has_objects { "objects" } else { "rows" };
            cells.push(if nth == 0 { noun.into() } else { count.to_string() });
        }
        let tag = if nth == 0 { "th" } else { "td" };
        let cells: Vec<_> = cells.iter().map(|cell| format!("<{tag}>{}", escape(cell))).collect();
        let _ = writeln!(html, "<tr>{}", cells.concat());
    }
    Ok(html + "</table>\n")
}
