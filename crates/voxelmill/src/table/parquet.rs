//! Tables as Parquet, with columns of 64-bit integers, 64-bit floats and text.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use voxelmill_core::{Column, Table};

pub const MAGIC: &[u8; 4] = b"PAR1";
const GROUP_ROWS: usize = 1 << 18;

fn physical(column: &Column) -> Physical {
    match column {
        Column::Integers(_) => Physical::INT64,
        Column::Texts(_) => Physical::BYTE_ARRAY,
        _ => Physical::DOUBLE,
    }
}

/// Encodes row groups in memory, and hands each on.
#[derive(Default)]
pub struct Writer {
    /// The first part with rows decides the types.
    started: Option<SerializedFileWriter<Vec<u8>>>,
    /// What decides them if no part has rows.
    empty: Table,
}

fn start(table: &Table) -> Result<SerializedFileWriter<Vec<u8>>> {
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let mut fields = Vec::new();
    for (name, column) in table.columns() {
        let is_text = matches!(column, Column::Texts(_));
        let field = Type::primitive_type_builder(name, physical(column))
            .with_repetition(Repetition::REQUIRED)
            .with_logical_type(is_text.then_some(LogicalType::String));
        fields.push(Arc::new(field.build()?));
        properties = properties.set_column_dictionary_enabled(name.into(), is_text);
    }
    let schema = Type::group_type_builder("table").with_fields(fields).build()?;
    SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))
}

impl Writer {
    pub fn append(&mut self, table: &Table, to: &mut dyn Write) -> io::Result<()> {
        if table.rows() == 0 {
            self.empty = table.clone();
            return Ok(());
        }
        let writer = match &mut self.started {
            Some(writer) => writer,
            none => none.insert(start(table)?),
        };
        let types = writer.schema_descr().columns().iter().map(|column| column.physical_type());
        if !types.eq(table.columns().map(|(_, column)| physical(column))) {
            return Err(io::Error::other("its parts have columns of different types. Write CSV"));
        }
        for first in (0..table.rows()).step_by(GROUP_ROWS) {
            write_group(writer, table, first..table.rows().min(first + GROUP_ROWS))?;
            // The writer counts its bytes itself, so those that it has flushed can be taken away.
            to.write_all(&std::mem::take(writer.inner_mut()))?;
        }
        Ok(())
    }

    pub fn finish(&mut self, to: &mut dyn Write) -> io::Result<()> {
        let writer = self.started.take().map_or_else(|| start(&self.empty), Ok)?;
        to.write_all(&writer.into_inner()?)
    }
}

fn write_group(
    writer: &mut SerializedFileWriter<Vec<u8>>,
    table: &Table,
    rows: std::ops::Range<usize>,
) -> Result<()> {
    let mut group = writer.next_row_group()?;
    for (_, column) in table.columns() {
        let Some(mut to) = group.next_column()? else { break };
        match column {
            Column::Integers(values) => {
                to.typed::<Int64Type>().write_batch(&values[rows.clone()], None, None)
            }
            Column::Texts(values) => {
                let texts: Vec<_> =
                    values[rows.clone()].iter().map(|text| text.as_str().into()).collect();
                to.typed::<ByteArrayType>().write_batch(&texts, None, None)
            }
            _ => {
                let numbers: Vec<_> = rows.clone().filter_map(|row| column.number(row)).collect();
                to.typed::<DoubleType>().write_batch(&numbers, None, None)
            }
        }?;
        to.close()?;
    }
    group.close().map(drop)
}

/// Reads the row groups of a file.
pub struct Reader(SerializedFileReader<File>);

impl Reader {
    pub fn new(file: File) -> Result<Self> {
        SerializedFileReader::new(file).map(Self)
    }

    /// A file without rows counts as having one, so that its columns are seen.
    pub fn groups(&self) -> usize {
        self.0.num_row_groups().max(1)
    }

    pub fn group(&self, nth: usize) -> Result<Vec<(String, Column)>> {
        let group =
            (nth < self.0.num_row_groups()).then(|| self.0.get_row_group(nth)).transpose()?;
        let mut columns = Vec::new();
        for (place, about) in
            self.0.metadata().file_metadata().schema_descr().columns().iter().enumerate()
        {
            let unreadable = || {
                ParquetError::General(format!(
                    "the column {} is neither numbers nor text",
                    about.path()
                ))
            };
            if about.path().parts().len() > 1 || about.max_rep_level() > 0 || about.type_scale() > 0
            {
                return Err(unreadable());
            }
            let text = |bytes: ByteArray| String::from_utf8_lossy(bytes.data()).into_owned();
            let column = match group
                .as_ref()
                .map(|group| group.get_column_reader(place))
                .transpose()?
            {
                None if about.physical_type() == Physical::BYTE_ARRAY => Column::Texts(Vec::new()),
                None if about.physical_type() == Physical::INT64 => Column::Integers(Vec::new()),
                None => Column::Floats(Vec::new()),
                Some(ColumnReader::BoolColumnReader(reader)) => integers(cells(reader, i64::from)?),
                Some(ColumnReader::Int32ColumnReader(reader)) => {
                    integers(cells(reader, i64::from)?)
                }
                Some(ColumnReader::Int64ColumnReader(reader)) => {
                    integers(cells(reader, i64::from)?)
                }
                Some(ColumnReader::FloatColumnReader(reader)) => floats(cells(reader, f64::from)?),
                Some(ColumnReader::DoubleColumnReader(reader)) => floats(cells(reader, f64::from)?),
                Some(ColumnReader::ByteArrayColumnReader(reader)) => Column::Texts(
                    cells(reader, text)?.into_iter().map(Option::unwrap_or_default).collect(),
                ),
                Some(_) => return Err(unreadable()),
            };
            columns.push((about.name().into(), column));
        }
        Ok(columns)
    }
}

/// The cells of one column of a row group. A null is None.
fn cells<T: DataType, U>(
    mut reader: ColumnReaderImpl<T>,
    convert: impl Fn(T::T) -> U,
) -> Result<Vec<Option<U>>> {
    let mut values = Vec::new();
    let mut levels = Vec::new();
    while reader.read_records(GROUP_ROWS, Some(&mut levels), None, &mut values)?.0 > 0 {}
    let mut values = values.into_iter().map(convert);
    Ok(if levels.is_empty() {
        values.map(Some).collect()
    } else {
        levels.into_iter().map(|level| if level > 0 { values.next() } else { None }).collect()
    })
}

fn floats(cells: impl IntoIterator<Item = Option<f64>>) -> Column {
    Column::Floats(cells.into_iter().map(|cell| cell.unwrap_or(f64::NAN)).collect())
}

/// Only floats can say that a cell is missing.
fn integers(cells: Vec<Option<i64>>) -> Column {
    match cells.iter().copied().collect() {
        Some(values) => Column::Integers(values),
        None => floats(cells.into_iter().map(|cell| cell.map(|value| value as f64))),
    }
}
