//! Tables as files, and other outputs that are no images.

mod geojson;
mod parquet;
mod reading;

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use voxelmill_core::{Column, Error, ErrorKind, Result, Table};
use voxelmill_io::PendingFile;
use voxelmill_ops::api::Transform;

pub use self::reading::{read_in_parts, read_table};

const OTHER_TABLE_ENDINGS: [&str; 6] = ["xlsx", "xls", "ods", "tsv", "json", "tfm"];
/// The tables whose rows have a place in the image.
const PLACED_TABLES: [&str; 3] = ["polygons", "spots", "children"];

/// A file that appears only when complete. Make it before the work, so that a bad path fails at once.
pub struct SmallFile {
    path: PathBuf,
    file: BufWriter<PendingFile>,
}

impl SmallFile {
    /// Never replaces one of `inputs`.
    pub fn create(path: &Path, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        let shown = path.display();
        if let Ok(real) = path.canonicalize() {
            if inputs
                .iter()
                .flat_map(|input| input.canonicalize())
                .any(|input| real.starts_with(input))
            {
                return Err(Error::input(format!("{shown} is an input. Choose another name.")));
            } else if !real.is_file() {
                return Err(Error::input(format!("{shown} is not a file. Give a file's name.")));
            } else if !overwrite {
                let message = format!(
                    "{shown} exists. Choose another name, or replace it with overwrite=True or --overwrite."
                );
                return Err(Error::new(ErrorKind::Exists, message));
            }
        }
        Ok(Self { path: path.into(), file: BufWriter::new(PendingFile::create(path, overwrite)?) })
    }

    /// Appends whatever `write` gives.
    pub fn append(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        write(&mut self.file).map_err(|cause| Error::write_io(&self.path, cause))
    }

    pub fn finish(self) -> Result<()> {
        let failed = |cause| Error::write_io(&self.path, cause);
        self.file.into_inner().map_err(|cause| failed(cause.into_error()))?.publish()
    }
}

/// How a table is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TableFormat {
    Csv,
    Parquet,
    /// Features as QuPath reads them, for a table of outlines or of points.
    GeoJson,
    /// ITK's text, for the table that `register` gives.
    Transform,
}

impl TableFormat {
    /// The format that the ending of `path` names, if any.
    pub fn named_by(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_string_lossy().to_lowercase() {
            "csv" => Some(Self::Csv),
            "parquet" => Some(Self::Parquet),
            "geojson" => Some(Self::GeoJson),
            "tfm" => Some(Self::Transform),
            _ => None,
        }
    }

    /// The format for the table `name`. Refuses a path under which other programs would not read it.
    pub fn of(path: &Path, name: &str) -> Result<Self> {
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let remedy = match (Self::named_by(path), name) {
            (Some(Self::Transform), "transform") => return Ok(Self::Transform),
            (_, "transform") => "a transform is ITK's text. End the name in .tfm",
            (Some(Self::GeoJson), _) if !PLACED_TABLES.contains(&name) => {
                "GeoJSON is for the outlines that polygons gives, and for spots. End the name in .csv or .parquet"
            }
            _ if OTHER_TABLE_ENDINGS.contains(&&*ending) => {
                "tables are CSV, which spreadsheets open, or Parquet. End the name in .csv or .parquet"
            }
            (format, _) => return Ok(format.unwrap_or(Self::Csv)),
        };
        Err(Error::input(format!("Cannot write {}: {remedy}.", path.display())))
    }

    /// The format in which a batch keeps the rows of such a table, until it joins them.
    pub(crate) fn for_journal(self) -> Self {
        if self == Self::GeoJson { Self::Parquet } else { self }
    }
}

/// Writes a table in parts that have the same columns.
pub struct TableWriter {
    file: SmallFile,
    format: TableFormat,
    is_first: bool,
    features: geojson::Collection,
    row_groups: parquet::Writer,
}

impl TableWriter {
    pub fn new(file: SmallFile, format: TableFormat) -> Self {
        let (features, row_groups) = Default::default();
        Self { file, format, is_first: true, features, row_groups }
    }

    pub fn append(&mut self, table: &Table) -> Result<()> {
        let is_first = std::mem::take(&mut self.is_first);
        if self.format == TableFormat::GeoJson {
            geojson::check(table).map_err(|why| {
                Error::input(format!("Cannot write {}: {why}.", self.file.path.display()))
            })?;
        }
        self.file.append(|to| match self.format {
            TableFormat::Csv => write_csv(table, is_first, to),
            TableFormat::Parquet => self.row_groups.append(table, to),
            TableFormat::GeoJson => self.features.append(table, to),
            TableFormat::Transform if is_first => to.write_all(
                Transform::try_from(table).map_err(io::Error::other)?.to_itk().as_bytes(),
            ),
            TableFormat::Transform => {
                Err(io::Error::other("it holds one transform. Choose one scene"))
            }
        })
    }

    pub fn finish(mut self) -> Result<()> {
        self.file.append(|to| match self.format {
            TableFormat::Parquet => self.row_groups.finish(to),
            TableFormat::GeoJson => self.features.finish(to),
            TableFormat::Csv | TableFormat::Transform => Ok(()),
        })?;
        self.file.finish()
    }
}

/// Writes a table as CSV, Parquet or GeoJSON, by the ending of `path`. The file appears only when it
/// is complete.
///
/// GeoJSON needs the column `geometry` that `Polygons` gives, or the columns `y` and `x` in pixels.
pub fn save_table(table: &Table, path: impl AsRef<Path>, overwrite: bool) -> Result<()> {
    let path = path.as_ref();
    if table.columns().next().is_none() {
        return Err(Error::input("The table has no columns. Give it at least one."));
    }
    let format = TableFormat::of(path, PLACED_TABLES[0])?;
    let mut writer = TableWriter::new(SmallFile::create(path, overwrite, &[])?, format);
    writer.append(table)?;
    writer.finish()
}

pub fn read_transform(path: &Path) -> Result<Transform> {
    let refusal = || {
        Error::read(
            path,
            "it is no whole transform of voxelmill's. Give a .tfm file that register wrote.",
        )
    };
    let failed = |cause| Error::read_io(path, cause);
    if path.metadata().map_err(failed)?.len() > 256 << 20 {
        return Err(refusal());
    }
    Transform::from_itk(&encoding_rs::UTF_8.decode(&std::fs::read(path).map_err(failed)?).0)
        .ok_or_else(refusal)
}

/// The last column of a table that has lengths, areas or positions.
pub const UNIT_COLUMN: &str = "unit";

pub fn add_unit(table: &mut Table, unit: Option<&str>) {
    if let Some(unit) = unit {
        table.insert(table.columns().count(), UNIT_COLUMN, vec![unit.to_owned(); table.rows()]);
    }
}

/// Writes the rows of `table`, after its names if it `is_first`. Numbers read back exactly.
pub fn write_csv(table: &Table, is_first: bool, to: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(to);
    let mut cell = String::new();
    if is_first {
        writer.write_record(table.columns().map(|(name, _)| escape_formula(name)))?;
    }
    for row in 0..table.rows() {
        for (_, column) in table.columns() {
            cell.clear();
            let _ = match column {
                Column::Integers(values) => write!(cell, "{}", values[row]),
                Column::Texts(values) => write!(cell, "{}", escape_formula(&values[row])),
                _ => write!(cell, "{:?}", column.number(row).unwrap_or(f64::NAN)),
            };
            writer.write_field(&cell)?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    writer.flush()
}

/// Spreadsheets would run text that starts like a formula.
pub fn escape_formula(text: &str) -> String {
    let mark = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    format!("{mark}{text}")
}

/// The (y, x) or (z, y, x) of each frame, from a CSV file with columns of those names.
pub fn read_drift(path: &Path) -> Result<Vec<Vec<f64>>> {
    let refuse = |why: &dyn std::fmt::Display| {
        Error::read(path, format_args!("{why}. Give a table from estimate-drift, or \"auto\"."))
    };
    let text = std::fs::read_to_string(path).map_err(|cause| refuse(&cause))?;
    // After a Windows line end, the CSV reader would give the number of the line before.
    let text = text.replace("\r\n", "\n");
    // The separator is the one by which some row names both columns. What is above that is a title.
    let table = [b',', b';', b'\t'].into_iter().find_map(|separator| {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut records = builder.from_reader(text.as_bytes()).into_records();
        let columns = records.by_ref().flatten().find_map(|names| {
            let find =
                |wanted: &str| names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
            Some(([find("z"), Some(find("y")?), Some(find("x")?)], find("frame"), names.len()))
        })?;
        Some((separator, columns, records))
    });
    let Some((separator, (axes, frame, width), records)) = table else {
        return Err(refuse(&"it has no columns y and x"));
    };
    let row = |(index, record): (usize, csv::Result<csv::StringRecord>)| {
        let record = record.map_err(|cause| refuse(&cause))?;
        let line = record.position().map_or(0, csv::Position::line);
        if record.iter().skip(width).any(|cell| !cell.is_empty()) {
            let separator = char::from(separator);
            return Err(refuse(&format_args!(
                "line {line} has more {separator:?} than the header"
            )));
        }
        let number = |column: usize| {
            // No drift needs a thousands separator, so a comma is the decimal mark.
            let cell = record.get(column).unwrap_or_default().replace(',', ".");
            (cell.parse::<f64>().ok().filter(|number| number.is_finite()))
                .ok_or_else(|| refuse(&format_args!("line {line} lacks a finite number")))
        };
        // A table that was sorted, or holds several scenes, would move frames by another's drift.
        if frame.map(number).transpose()?.is_some_and(|frame| (frame - index as f64).abs() > 0.0) {
            return Err(refuse(&format_args!("line {line} is not that of frame {index}")));
        }
        axes.into_iter().flatten().map(number).collect()
    };
    let is_blank = |record: &csv::StringRecord| record.iter().all(str::is_empty);
    records.filter(|record| !record.as_ref().is_ok_and(is_blank)).enumerate().map(row).collect()
}
