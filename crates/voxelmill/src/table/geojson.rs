//! Tables of outlines or points as GeoJSON, with the properties that QuPath reads.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use voxelmill_core::{Column, Table};

use super::UNIT_COLUMN;

const START: &str = r#"{"type":"FeatureCollection","features":["#;
const GEOMETRY: &str = "geometry";

/// Says why `table` has no place in an image, if it has none.
pub fn check(table: &Table) -> Result<(), String> {
    if let Some(column) = table.column(GEOMETRY) {
        let is_geometry = |row: usize| match column {
            Column::Texts(texts) => serde_json::from_str::<Geometry>(&texts[row]).is_ok(),
            _ => false,
        };
        return match (0..table.rows()).find(|&row| !is_geometry(row)) {
            Some(row) => Err(format!(
                "the geometry in row {row} is no GeoJSON. Take that column from polygons"
            )),
            None => Ok(()),
        };
    }
    let is_finite = |column: &Column| {
        (0..column.len()).all(|row| column.number(row).is_some_and(f64::is_finite))
    };
    if !["y", "x"].into_iter().all(|name| table.column(name).is_some_and(is_finite)) {
        return Err("GeoJSON needs the column geometry that polygons gives, or finite numbers in the columns y and x. Add those, or end the name in .csv or .parquet".into());
    }
    match table.column(UNIT_COLUMN) {
        Some(Column::Texts(units)) if units.iter().any(|unit| unit != "px") => {
            Err("GeoJSON's positions are in pixels. Leave the unit out".into())
        }
        _ => Ok(()),
    }
}

/// What makes a text a geometry.
#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "only the form is checked")]
struct Geometry {
    r#type: String,
    coordinates: Vec<serde::de::IgnoredAny>,
}

/// Writes a feature for each row, on a line of its own.
#[derive(Default)]
pub struct Collection {
    is_started: bool,
}

impl Collection {
    /// `table` has passed [`check`].
    pub fn append(&mut self, table: &Table, to: &mut dyn Write) -> io::Result<()> {
        for row in 0..table.rows() {
            let before = if std::mem::replace(&mut self.is_started, true) { "," } else { START };
            let properties = properties(table, row);
            let geometry = geometry(table, row);
            write!(
                to,
                "{before}\n{{\"type\":\"Feature\",\"geometry\":{geometry},\"properties\":{properties}}}"
            )?;
        }
        Ok(())
    }

    pub fn finish(&self, to: &mut dyn Write) -> io::Result<()> {
        writeln!(to, "{}\n]}}", if self.is_started { "" } else { START })
    }
}

fn geometry(table: &Table, row: usize) -> String {
    let number = |name| table.column(name).and_then(|column| column.number(row)).unwrap_or(0.0);
    let mut text = match table.column(GEOMETRY) {
        Some(Column::Texts(texts)) => texts[row].trim_end().to_owned(),
        // Positions count from the first pixel's centre, and QuPath's from its corner.
        _ => json!({"type": "Point", "coordinates": [number("x") + 0.5, number("y") + 0.5]})
            .to_string(),
    };
    let [z, t] = ["z", "t"].map(|name| number(name).round().max(0.0) as u64);
    if z + t > 0 && text.pop().is_some() {
        text = format!(r#"{text},"plane":{{"c":-1,"z":{z},"t":{t}}}}}"#);
    }
    text
}

/// Numbers become measurements, without NaN and the infinities, which JSON lacks. Text stays text.
fn properties(table: &Table, row: usize) -> Value {
    let mut properties = Map::from_iter([("objectType".into(), "detection".into())]);
    let mut measurements = Map::new();
    let mut metadata = Map::new();
    for (name, column) in table.columns().filter(|(name, _)| *name != GEOMETRY) {
        match (name, column) {
            ("name", Column::Texts(texts)) => properties.insert(name.into(), json!(texts[row])),
            ("classification", Column::Texts(texts)) if !texts[row].is_empty() => {
                properties.insert(name.into(), json!({"name": texts[row]}))
            }
            (_, Column::Texts(texts)) => metadata.insert(name.into(), json!(texts[row])),
            (_, Column::Integers(values)) => measurements.insert(name.into(), json!(values[row])),
            _ => (column.number(row).filter(|number| number.is_finite()))
                .and_then(|number| measurements.insert(name.into(), json!(number))),
        };
    }
    let groups = [("measurements", measurements), ("metadata", metadata)];
    let present = groups.into_iter().filter(|(_, group)| !group.is_empty());
    properties.extend(present.map(|(name, group)| (name.into(), group.into())));
    properties.into()
}
