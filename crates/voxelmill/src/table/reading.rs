//! Reading tables from CSV and Parquet.

use std::fs::File;
use std::io::{Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use voxelmill_core::{Column, Error, Result, Table};

use super::{escape_formula, parquet};

const PART_ROWS: usize = 1 << 16;

type Take<'a> = &'a mut dyn FnMut(Table) -> Result<()>;

/// Reads a whole table.
pub fn read_table(path: &Path) -> Result<Table> {
    let mut whole: Vec<(String, Column)> = Vec::new();
    read(path, &[], usize::MAX, &mut |part| {
        if whole.is_empty() {
            whole = part.into_columns();
        } else {
            whole
                .iter_mut()
                .zip(part.into_columns())
                .for_each(|(all, more)| extend(&mut all.1, more.1));
        }
        Ok(())
    })?;
    Table::new(whole)
}

/// Gives `take` at least one part of a table. In CSV, the columns `texts` are never taken for numbers.
pub fn read_in_parts(path: &Path, texts: &[&str], take: Take<'_>) -> Result<()> {
    read(path, texts, PART_ROWS, take)
}

fn extend(all: &mut Column, more: Column) {
    let numbers = |column: &Column| {
        (0..column.len()).filter_map(|row| column.number(row)).collect::<Vec<_>>()
    };
    match (all, more) {
        (Column::Integers(all), Column::Integers(more)) => all.extend(more),
        (Column::Texts(all), Column::Texts(more)) => all.extend(more),
        (Column::Floats(all), more) => all.extend(numbers(&more)),
        (all, more) => *all = Column::Floats([numbers(all), numbers(&more)].concat()),
    }
}

/// The format is told from the content, since a batch's journal has both under one ending.
fn read(path: &Path, texts: &[&str], part_rows: usize, take: Take<'_>) -> Result<()> {
    let failed = |cause| Error::read_io(path, cause);
    let mut file = File::open(path).map_err(failed)?;
    let mut start = Vec::new();
    Read::by_ref(&mut file).take(4).read_to_end(&mut start).map_err(failed)?;
    file.rewind().map_err(failed)?;
    if start != parquet::MAGIC {
        return read_csv(path, file, texts, part_rows, take);
    }
    let reader = guarded(path, || parquet::Reader::new(file))?;
    (0..reader.groups()).try_for_each(|nth| take(Table::new(guarded(path, || reader.group(nth))?)?))
}

fn refusal(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::read(
        path,
        format_args!("{why}. Give a whole table, as CSV with a header or as Parquet."),
    )
}

/// The library panics on some damaged files.
fn guarded<T>(path: &Path, read: impl FnOnce() -> ::parquet::errors::Result<T>) -> Result<T> {
    let outcome =
        catch_unwind(AssertUnwindSafe(read)).map_err(|_| refusal(path, "it is damaged"))?;
    outcome.map_err(|cause| refusal(path, cause))
}

fn read_csv(
    path: &Path,
    file: File,
    texts: &[&str],
    part_rows: usize,
    take: Take<'_>,
) -> Result<()> {
    let mut reader = csv::Reader::from_reader(file);
    let names = reader.headers().map_err(|cause| refusal(path, cause))?.clone();
    let mut records = reader.into_records().peekable();
    loop {
        let rows = records.by_ref().take(part_rows).collect::<csv::Result<Vec<_>>>();
        let rows = rows.map_err(|cause| refusal(path, cause))?;
        let column = |(place, name): (usize, &str)| {
            let cells = rows.iter().map(|row| &row[place]);
            let numbers = if texts.contains(&name) { None } else { numbers(&cells) };
            (
                unescaped(name),
                numbers.unwrap_or_else(|| Column::Texts(cells.map(unescaped).collect())),
            )
        };
        take(Table::new(names.iter().enumerate().map(column).collect())?)?;
        if records.peek().is_none() {
            return Ok(());
        }
    }
}

/// None if a cell is text, as one with a leading zero is. An empty cell is NaN.
fn numbers<'a>(cells: &(impl Iterator<Item = &'a str> + Clone)) -> Option<Column> {
    if cells.clone().any(|cell| matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..])) {
        return None;
    }
    let cells = cells.clone().map(str::trim);
    let float = |cell: &str| if cell.is_empty() { Some(f64::NAN) } else { cell.parse().ok() };
    match cells.clone().map(|cell| cell.parse().ok()).collect() {
        Some(integers) => Some(Column::Integers(integers)),
        None => cells.map(float).collect::<Option<_>>().map(Column::Floats),
    }
}

/// Undoes [`escape_formula`].
fn unescaped(cell: &str) -> String {
    cell.strip_prefix('\'').filter(|rest| escape_formula(rest) == cell).unwrap_or(cell).into()
}
