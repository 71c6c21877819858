//! Tables that are joined from the rows of one input or of many.
//!
//! A task leaves its rows in the journal, so no table is held in memory and resuming computes only
//! the rows that are missing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use voxelmill_core::{Error, ErrorKind, Result};
use voxelmill_io::{Well, outdated_error};

use super::inputs::Input;
use super::journal::{self, fingerprint};
use super::shared::Shared;
use super::version1::TableFacts;
use crate::provenance::without_folders;
use crate::table::{SmallFile, TableFormat, UNIT_COLUMN, escape_formula};

/// A CSV file to write.
pub struct TableFile {
    pub path: PathBuf,
    /// Whether it has the rows of all inputs, and not those of one.
    pub is_gathered: bool,
    /// Whether its first column is `file`. A gathered table also has `scene` if there are scenes, and
    /// `well` and `field` if those are of a plate.
    pub names_files: bool,
    /// The value of a last column, `unit`.
    pub unit: Option<&'static str>,
    /// A fingerprint of the steps behind it, which is the same for all inputs.
    pub steps: u128,
}

/// The rows that one input gives to a table.
pub struct Rows<'a> {
    pub fingerprint: u128,
    /// What this release corrects in them.
    pub corrected: Option<String>,
    pub version1: Option<TableFacts<'a>>,
}

struct Part {
    input: String,
    file_name: String,
    scene: Option<String>,
    well: Option<Well>,
    fingerprint: u128,
    version1: Option<u128>,
    /// Whether an earlier run left its rows, which then stay in the table whatever this run gets to.
    is_resumed: bool,
}

struct Entry {
    file: TableFile,
    parts: Vec<Part>,
    /// Where each input is in `parts`.
    places: HashMap<String, usize>,
    corrected: Option<String>,
    /// Whether an earlier run wrote all of it.
    is_finished: bool,
    may_replace: bool,
    /// Whether the file is an incomplete table of an earlier run, which resuming replaces.
    is_continued: bool,
}

#[derive(Default)]
pub struct Tables {
    entries: BTreeMap<PathBuf, Entry>,
    unchecked: Vec<PathBuf>,
    gathered: Vec<PathBuf>,
    /// The tables that each input has for itself.
    own: HashMap<String, Vec<PathBuf>>,
    /// The inputs that have ended well.
    ready: HashSet<String>,
    /// Whether `ready` has changed since the gathered tables were written.
    is_dirty: bool,
}

impl Tables {
    pub fn gathered(&self) -> &[PathBuf] {
        &self.gathered
    }

    /// Whether this very table has been added. Another table of the same path has other steps.
    pub fn has(&self, file: &TableFile) -> bool {
        self.entries.get(&file.path).is_some_and(|entry| entry.file.steps == file.steps)
    }

    pub fn add(
        &mut self,
        shared: &Shared,
        file: TableFile,
        input: &Input,
        rows: Rows<'_>,
    ) -> Result<()> {
        if file.path.extension().is_none_or(|ending| !ending.eq_ignore_ascii_case("tfm")) {
            TableFormat::of(&file.path, "")?;
        }
        let within = file.path.strip_prefix(shared.destination.folder()).unwrap_or(&file.path);
        let record = shared.journal.pipeline_record.as_ref().zip(rows.version1.as_ref());
        let mut part = Part {
            input: input.name(),
            file_name: input.file_name.clone(),
            scene: input.scene.as_deref().map(|scene| without_folders(scene).into()),
            well: input.well.clone(),
            fingerprint: fingerprint(&(rows.fingerprint, within.to_string_lossy()))?,
            version1: record
                .map(|(record, facts)| record.rows_fingerprint(facts, input))
                .transpose()?,
            is_resumed: false,
        };
        part.is_resumed = shared.options.resume && part.stored(shared).is_some();
        let path = file.path.clone();
        if !file.is_gathered {
            self.own.entry(part.input.clone()).or_default().push(path.clone());
            self.entries.remove(&path);
        }
        let entry = self.entries.entry(path.clone()).or_insert_with(|| {
            self.gathered.extend(file.is_gathered.then(|| path.clone()));
            self.unchecked.push(path);
            Entry {
                may_replace: shared.options.overwrite || input.is_repeat && !file.is_gathered,
                file,
                parts: Vec::new(),
                places: HashMap::new(),
                corrected: None,
                is_finished: false,
                is_continued: false,
            }
        });
        entry.corrected = rows.corrected.or(entry.corrected.take());
        self.ready.remove(&part.input);
        if let Some(&place) = entry.places.get(&part.input) {
            entry.parts[place] = part;
        } else {
            entry.places.insert(part.input.clone(), entry.parts.len());
            entry.parts.push(part);
        }
        Ok(())
    }

    /// Finds which of the tables that were added are finished, and fails unless the others can be
    /// written.
    pub fn check(&mut self, shared: &Shared) -> Result<()> {
        let journal = &shared.journal;
        let record = journal.pipeline_record.as_ref();
        let known =
            self.entries.values().flat_map(|entry| &entry.parts).filter_map(|part| part.version1);
        let has_outdated_rows =
            record.is_some_and(|record| record.is_outdated && record.has_other_rows(known));
        for path in std::mem::take(&mut self.unchecked) {
            let Some(entry) = self.entries.get_mut(&path) else { continue };
            if shared.options.resume {
                let version1: Vec<_> =
                    entry.parts.iter().filter_map(|part| part.version1).collect();
                let may_grow = shared.watches() && entry.file.is_gathered;
                entry.is_finished = !may_grow
                    && (journal.is_current(&path, entry.whole_fingerprint()?)
                        || record.is_some_and(|record| record.has_table(&path, &version1)));
                entry.is_continued =
                    !entry.may_replace && journal.is_current(&path, entry.growing_fingerprint()?);
                entry.may_replace |= entry.is_continued;
            }
            // A watch does not know its inputs yet.
            if !shared.watches()
                && let Some(name) = entry.absent_input()?
            {
                return Err(Error::new(
                    ErrorKind::Exists,
                    format!(
                        "{} has rows of {name}, which is not among the readable inputs. Give all inputs again, since --resume skips the finished ones, or add --overwrite to drop those rows.",
                        path.display()
                    ),
                ));
            }
            if entry.is_finished {
                continue;
            }
            if let Some(corrected) = &entry.corrected
                && shared.keeps_earlier_results()
                && (has_outdated_rows || journal.is_from_earlier_release(&path))
            {
                return Err(outdated_error(&path, corrected));
            }
            let probe = SmallFile::create(&path, entry.may_replace, &[]);
            probe.map_err(|error| shared.with_resume_hint(error))?;
        }
        Ok(())
    }

    /// Where `input` is to put its rows for the table `path`. `None` if they are not needed.
    pub fn missing_rows(&self, shared: &Shared, path: &Path, input: &str) -> Option<PathBuf> {
        let entry = self.entries.get(path).filter(|entry| !entry.is_finished)?;
        let part = &entry.parts[*entry.places.get(input)?];
        let is_kept = shared.options.resume && part.stored(shared).is_some();
        (!is_kept).then(|| shared.journal.rows_path(part.fingerprint))
    }

    /// Notes that `input` has all its rows, and writes the tables that are its own.
    pub fn input_ended(&mut self, shared: &Shared, input: &str) -> Result<()> {
        self.ready.insert(input.into());
        self.is_dirty = true;
        for path in self.own.remove(input).unwrap_or_default() {
            if let Some(mut entry) = self.entries.remove(&path) {
                entry.write(shared, &self.ready, true)?;
            }
        }
        Ok(())
    }

    /// Writes each gathered table with the rows of the inputs that have ended well, and gives lines
    /// that say so. Unless it `is_complete`, the rows are kept, and resuming may replace the file.
    pub fn write_gathered(&mut self, shared: &Shared, is_complete: bool) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        if !std::mem::take(&mut self.is_dirty) {
            return Ok(lines);
        }
        for path in &self.gathered {
            let Some(entry) = self.entries.get_mut(path) else { continue };
            if let Some(name) = entry.absent_input()? {
                let aside = set_aside(path)?;
                let aside = aside.display();
                lines.push(format!("{name} is gone, so the earlier table is kept as {aside}."));
            }
            if entry.write(shared, &self.ready, is_complete)? {
                lines.push(format!("Wrote {}.", path.display()));
            }
        }
        Ok(lines)
    }
}

/// Renames `all.csv` to `all.1.csv`, or to the next such name that is free.
fn set_aside(table: &Path) -> Result<PathBuf> {
    let ending = table.extension().unwrap_or_default();
    let mut number = 1;
    let aside = loop {
        let name = table.with_extension(number.to_string()).with_added_extension(ending);
        if !name.exists() {
            break name;
        }
        number += 1;
    };
    fs::rename(table, &aside).map_err(|cause| Error::write_io(&aside, cause))?;
    Ok(aside)
}

impl Part {
    /// The file that holds the rows, and whether it is of version 1.
    fn stored(&self, shared: &Shared) -> Option<(PathBuf, bool)> {
        let record = shared.journal.pipeline_record.as_ref().zip(self.version1);
        let earlier = record.map(|(record, fingerprint)| (record.rows_path(fingerprint), true));
        let current = (shared.journal.rows_path(self.fingerprint), false);
        [current].into_iter().chain(earlier).find(|(path, _)| path.is_file())
    }
}

impl Entry {
    fn whole_fingerprint(&self) -> Result<u128> {
        let parts = self.parts.iter().map(|part| (part.fingerprint, &part.file_name, &part.scene));
        fingerprint(&parts.collect::<Vec<_>>())
    }

    fn growing_fingerprint(&self) -> Result<u128> {
        fingerprint(&("growing", self.file.steps))
    }

    /// An input that has rows in the table of an earlier run, and none in this run. It looks once.
    fn absent_input(&mut self) -> Result<Option<String>> {
        if !std::mem::take(&mut self.is_continued) {
            return Ok(None);
        }
        let path = &self.file.path;
        let failed = |cause: csv::Error| Error::read(path, cause);
        let mut reader = csv::Reader::from_path(path).map_err(failed)?;
        let names = reader.headers().map_err(failed)?.iter();
        let keys = names.take_while(|name| ["file", "scene"].contains(name));
        let keys: Vec<_> = keys.map(|name| name == "file").collect();
        let key_of = |part: &Part| -> Vec<_> {
            let scene = part.scene.as_deref().unwrap_or_default();
            keys.iter()
                .map(|&is_file| escape_formula(if is_file { &part.file_name } else { scene }))
                .collect()
        };
        let present: HashSet<_> = self.parts.iter().map(key_of).collect();
        for row in reader.records() {
            let key: Vec<_> =
                row.map_err(failed)?.iter().take(keys.len()).map(String::from).collect();
            if !present.contains(&key) {
                return Ok(Some(key.join(" ").trim_end().into()));
            }
        }
        Ok(None)
    }

    /// Joins the rows of the `ready` inputs under one header. Says whether there were any.
    fn write(
        &mut self,
        shared: &Shared,
        ready: &HashSet<String>,
        is_complete: bool,
    ) -> Result<bool> {
        let parts: Vec<_> = self
            .parts
            .iter()
            .filter(|part| part.is_resumed || ready.contains(&part.input))
            .collect();
        if self.is_finished || parts.is_empty() {
            return Ok(false);
        }
        let TableFile { path, is_gathered, names_files, unit, .. } = &self.file;
        let has_scenes = *is_gathered && self.parts.iter().any(|part| part.scene.is_some());
        let leading = |file_name: &str, scene: &str| -> Vec<String> {
            let cells = [names_files.then_some(file_name), has_scenes.then_some(scene)];
            cells.into_iter().flatten().map(escape_formula).collect()
        };
        let has_wells = has_scenes && self.parts.iter().all(|part| part.well.is_some());
        let with_well = |cells: Vec<String>, well: [String; 2]| {
            [cells, well.into_iter().filter(|_| has_wells).collect()].concat()
        };
        let mut table = SmallFile::create(path, self.may_replace, &[])?;
        let mut first_header = None;
        let mut joined = Vec::new();
        for part in parts {
            let (stored, is_version1) = part.stored(shared).ok_or_else(|| {
                let reason = format!(
                    "the rows of {} have left the journal. Run again with --resume.",
                    part.input
                );
                Error::write(path, reason)
            })?;
            let failed = |cause| Error::read_io(&stored, cause);
            let mut rows = BufReader::new(File::open(&stored).map_err(failed)?);
            let mut header = String::new();
            // A name in quotes may have a line break in it.
            while rows.read_line(&mut header).map_err(failed)? > 0
                && header.matches('"').count() % 2 == 1
            {}
            let dropped = if is_version1 { leading("", "").len() } else { 0 };
            let mut names = Vec::new();
            let last = unit.map(|_| UNIT_COLUMN);
            copy_rows(
                header.as_bytes(),
                dropped,
                &with_well(leading("file", "scene"), ["well", "field"].map(String::from)),
                last,
                &mut names,
            )
            .map_err(failed)?;
            match &first_header {
                None => table.append(|to| to.write_all(&names))?,
                Some(first) if *first == names => {}
                Some(_) => {
                    return Err(Error::input(format!(
                        "The inputs give different columns for {}, as their axes or channels differ. Put {{name}} in the output's name, to get a table for each.",
                        path.display()
                    )));
                }
            }
            first_header = Some(names);
            let cells = leading(&part.file_name, part.scene.as_deref().unwrap_or_default());
            let well = part
                .well
                .as_ref()
                .map(|well| [well.name(), well.field.map(|n| n.to_string()).unwrap_or_default()]);
            let cells = with_well(cells, well.unwrap_or_default());
            table.append(|to| copy_rows(rows, dropped, &cells, *unit, to))?;
            joined.push(stored);
        }
        table.finish()?;
        self.may_replace = true;
        let content =
            if is_complete { self.whole_fingerprint() } else { self.growing_fingerprint() }?;
        shared.journal.note([(&*self.file.path, journal::Entry::Finished(content))])?;
        for stored in joined.iter().filter(|_| is_complete) {
            // What is left over does no harm.
            let _ = fs::remove_file(stored);
        }
        Ok(true)
    }
}

/// Copies CSV `rows` without their first `dropped` cells, and with `leading` and `last` around each.
fn copy_rows(
    mut rows: impl BufRead,
    dropped: usize,
    leading: &[String],
    last: Option<&str>,
    to: &mut dyn Write,
) -> io::Result<()> {
    if dropped == 0 && leading.is_empty() && last.is_none() {
        return io::copy(&mut rows, to).map(drop);
    }
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(rows);
    let mut writer = csv::Writer::from_writer(to);
    let mut row = csv::ByteRecord::new();
    while reader.read_byte_record(&mut row)? {
        let cells = leading.iter().map(String::as_bytes).chain(row.iter().skip(dropped));
        writer.write_record(cells.chain(last.map(str::as_bytes)))?;
    }
    writer.flush()
}
