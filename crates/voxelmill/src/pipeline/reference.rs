//! An option whose value comes from the table of an earlier step, as in
//! `radius = { from = "sweep", column = "radius", highest = "likeness" }`.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use voxelmill_core::{Column, Error, Result, Table};
use voxelmill_ops::declare::{Arguments, Kind, Param};

use super::entry::Entry;
use super::source::suggestion;
use super::step::{Action, Step};

const KEYS: [&str; 4] = ["from", "column", "highest", "lowest"];

#[derive(Serialize)]
pub struct Reference {
    pub option: &'static str,
    /// An analysis, of whose tables the first is meant.
    pub step: String,
    /// Without one, the value is the whole table.
    column: Option<String>,
    /// The column that chooses the row, and whether by its highest value or its lowest.
    ranking: Option<(String, bool)>,
    #[serde(skip)]
    pub at: usize,
}

impl Reference {
    pub fn is_written_in(entry: &Entry<'_>) -> bool {
        entry.entries("").is_ok_and(|keys| keys.iter().any(|each| each.key == KEYS[0]))
    }

    pub fn read(param: &Param, entry: &Entry<'_>, earlier: &[Step]) -> Result<Self> {
        let entries = entry.entries("")?;
        if let Some(unknown) = entries.iter().find(|each| !KEYS.contains(&each.key)) {
            return Err(unknown.unknown("A value from a table", KEYS));
        }
        let text = |key: &str| {
            let found = entries.iter().find(|each| each.key == key);
            found.map(|each| each.text().map(String::from)).transpose()
        };
        let step = text("from")?.unwrap_or_default();
        let analyses = earlier.iter().filter(|each| matches!(each.action, Action::Analysis(_)));
        let names: Vec<_> = analyses.map(|each| each.name.as_str()).collect();
        if !names.contains(&step.as_str()) {
            let remedy = if names.is_empty() {
                "Put an analysis, such as estimate_drift, above this step.".into()
            } else {
                suggestion(&step, names)
            };
            return Err(
                entry.error(format_args!("{step} is no step above that gives a table. {remedy}"))
            );
        }
        let column = text("column")?;
        if column.is_none() && !matches!(param.kind, Kind::Table | Kind::Drift | Kind::Transform) {
            return Err(entry.error(format_args!(
                "{} takes a value, and not a whole table. Add the column to take it from.",
                param.name
            )));
        }
        let ranking = match (text("highest")?, text("lowest")?) {
            (None, None) => None,
            (Some(by), None) if column.is_some() => Some((by, true)),
            (None, Some(by)) if column.is_some() => Some((by, false)),
            _ => return Err(entry.error(
                "Choose a row with either highest or lowest, and give the column to take from it.",
            )),
        };
        Ok(Self { option: param.name, step, column, ranking, at: entry.at })
    }

    /// Adds the option to `arguments`, given the step's table.
    pub fn fill(&self, table: &Table, arguments: &mut Arguments) -> Result<()> {
        let option = self.option.to_owned();
        if let Some(name) = &self.column {
            arguments.values.insert(option, cell(self.find(table, name)?, self.row(table)?));
        } else {
            arguments.tables.push((option, Arc::new(table.clone())));
        }
        Ok(())
    }

    fn find<'t>(&self, table: &'t Table, name: &str) -> Result<&'t Column> {
        table.column(name).ok_or_else(|| {
            let remedy = suggestion(name, table.columns().map(|(name, _)| name));
            Error::input(format!("The table of {} has no column {name:?}. {remedy}", self.step))
        })
    }

    fn row(&self, table: &Table) -> Result<usize> {
        let step = &self.step;
        let Some((by, wants_highest)) = &self.ranking else {
            return match table.rows() {
                1 => Ok(0),
                rows => Err(Error::input(format!(
                    "The table of {step} has {rows} rows, and {} takes one value. Choose a row with highest = \"COLUMN\" or lowest = \"COLUMN\".",
                    self.option
                ))),
            };
        };
        let column = self.find(table, by)?;
        let sign = if *wants_highest { -1.0 } else { 1.0 };
        let ranked = (0..table.rows()).filter_map(|row| Some((row, sign * column.number(row)?)));
        let best = ranked.filter(|(_, rank)| !rank.is_nan()).min_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|(row, _)| row).ok_or_else(|| {
            Error::input(format!(
                "No row of {step} has a number for {by}, so none can be chosen. Give {} as a number for this input.",
                self.option
            ))
        })
    }
}

/// JSON holds NaN and the infinities as text.
fn cell(column: &Column, row: usize) -> Value {
    match column {
        Column::Integers(values) => values[row].into(),
        Column::Texts(values) => values[row].as_str().into(),
        _ => match column.number(row).unwrap_or(f64::NAN) {
            number if number.is_finite() => number.into(),
            number => number.to_string().into(),
        },
    }
}
