//! Tables that are joined from the rows of one input or of many.
//!
//! A task leaves its rows in the journal, so no table is held in memory and resuming computes only
//! the rows that are missing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use voxelmill_core::{Column, Error, ErrorKind, Result};
use voxelmill_io::{Well, outdated_error};

use super::inputs::Input;
use super::journal::{self, fingerprint};
use super::shared::Shared;
use super::version1::TableFacts;
use crate::provenance::without_folders;
use crate::table::{
    SmallFile, TableFormat, TableWriter, UNIT_COLUMN, add_unit, escape_formula, read_in_parts,
};

/// The columns that say which input a row is of.
const KEY_COLUMNS: [&str; 2] = ["file", "scene"];

/// A table to write.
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
        match TableFormat::named_by(&file.path) {
            Some(TableFormat::GeoJson) if file.is_gathered => {
                return Err(Error::input(format!(
                    "Cannot write {}: GeoJSON holds the polygons or spots of one image. Put {{name}} in the output's name.",
                    file.path.display()
                )));
            }
            Some(_) => {}
            None => drop(TableFormat::of(&file.path, "")?),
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
        let key_of = |part: &Part, names: &[&str]| -> Vec<String> {
            let scene = part.scene.as_deref().unwrap_or_default();
            names
                .iter()
                .map(|&name| if name == "file" { &part.file_name } else { scene }.into())
                .collect()
        };
        let mut absent = None;
        let mut present = None;
        read_in_parts(path, &KEY_COLUMNS, &mut |table| {
            let keys = table.columns().map_while(|(name, column)| match column {
                Column::Texts(cells) if KEY_COLUMNS.contains(&name) => Some((name, cells)),
                _ => None,
            });
            let (names, columns): (Vec<_>, Vec<_>) = keys.unzip();
            let present: &HashSet<_> = present.get_or_insert_with(|| {
                self.parts.iter().map(|part| key_of(part, &names)).collect()
            });
            let mut keys = (0..table.rows())
                .map(|row| columns.iter().map(|cells| cells[row].clone()).collect::<Vec<_>>());
            absent = absent.take().or_else(|| keys.find(|key| !present.contains(key)));
            Ok(())
        })?;
        Ok(absent.map(|key| key.join(" ").trim_end().into()))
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
        let path = &self.file.path;
        let stored = |part: &'_ Part| {
            part.stored(shared).ok_or_else(|| {
                let reason = format!(
                    "the rows of {} have left the journal. Run again with --resume.",
                    part.input
                );
                Error::write(path, reason)
            })
        };
        let has_scenes =
            self.file.is_gathered && self.parts.iter().any(|part| part.scene.is_some());
        let has_wells = has_scenes && self.parts.iter().all(|part| part.well.is_some());
        let mut joined = Vec::new();
        for part in parts {
            let (path, is_version1) = stored(part)?;
            let mut leading = Vec::new();
            leading.extend(self.file.names_files.then(|| ("file", part.file_name.clone())));
            leading.extend(has_scenes.then(|| ("scene", part.scene.clone().unwrap_or_default())));
            let dropped = if is_version1 { leading.len() } else { 0 };
            if let Some(well) = part.well.as_ref().filter(|_| has_wells) {
                let field = well.field.map(|number| number.to_string()).unwrap_or_default();
                leading.extend([("well", well.name()), ("field", field)]);
            }
            joined.push(StoredRows { path, dropped, leading });
        }
        let file = SmallFile::create(path, self.may_replace, &[])?;
        match TableFormat::named_by(path) {
            Some(format @ (TableFormat::Parquet | TableFormat::GeoJson)) => {
                self.file.join_tables(&joined, TableWriter::new(file, format))?;
            }
            _ => self.file.join_text(&joined, file)?,
        }
        self.may_replace = true;
        let content =
            if is_complete { self.whole_fingerprint() } else { self.growing_fingerprint() }?;
        shared.journal.note([(&*self.file.path, journal::Entry::Finished(content))])?;
        for stored in joined.iter().filter(|_| is_complete) {
            // What is left over does no harm.
            let _ = fs::remove_file(&stored.path);
        }
        Ok(true)
    }
}

/// One input's rows in the journal.
struct StoredRows {
    path: PathBuf,
    /// How many of its first columns are left out.
    dropped: usize,
    /// The name and the cell of each column that is put before the others.
    leading: Vec<(&'static str, String)>,
}

impl TableFile {
    fn differing_columns(&self) -> Error {
        Error::input(format!(
            "The inputs give different columns for {}, as their axes or channels differ. Put {{name}} in the output's name, to get a table for each.",
            self.path.display()
        ))
    }

    /// Joins rows of CSV without parsing their cells.
    fn join_text(&self, parts: &[StoredRows], mut table: SmallFile) -> Result<()> {
        let mut first_header = None;
        for StoredRows { path, dropped, leading } in parts {
            let failed = |cause| Error::read_io(path, cause);
            let mut rows = BufReader::new(File::open(path).map_err(failed)?);
            let mut header = String::new();
            // A name in quotes may have a line break in it.
            while rows.read_line(&mut header).map_err(failed)? > 0
                && header.matches('"').count() % 2 == 1
            {}
            let (leading, cells): (Vec<_>, Vec<_>) = leading
                .iter()
                .map(|(name, cell)| (String::from(*name), escape_formula(cell)))
                .unzip();
            let mut names = Vec::new();
            let last = self.unit.map(|_| UNIT_COLUMN);
            copy_rows(header.as_bytes(), *dropped, &leading, last, &mut names).map_err(failed)?;
            match &first_header {
                None => table.append(|to| to.write_all(&names))?,
                Some(first) if *first == names => {}
                Some(_) => return Err(self.differing_columns()),
            }
            first_header = Some(names);
            table.append(|to| copy_rows(rows, *dropped, &cells, self.unit, to))?;
        }
        table.finish()
    }

    /// Joins rows for a format with types. Version 1 had none of those, so nothing is dropped.
    fn join_tables(&self, parts: &[StoredRows], mut writer: TableWriter) -> Result<()> {
        let mut first_names = None;
        for StoredRows { path, leading, .. } in parts {
            read_in_parts(path, &[UNIT_COLUMN], &mut |mut table| {
                for (place, (name, cell)) in leading.iter().enumerate() {
                    table.insert(place, *name, vec![cell.clone(); table.rows()]);
                }
                add_unit(&mut table, self.unit);
                let names: Vec<_> = table.columns().map(|(name, _)| name.to_owned()).collect();
                if *first_names.get_or_insert_with(|| names.clone()) != names {
                    return Err(self.differing_columns());
                }
                writer.append(&table)
            })?;
        }
        writer.finish()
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
