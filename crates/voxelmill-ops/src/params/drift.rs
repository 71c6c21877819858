//! The drift that is to be taken out of a movie.

use serde_json::{Value as Json, json};
use voxelmill_core::{Error, Result, Table};

use super::Value;
use crate::declare::{Argument, Kind, Writer};

/// How far a movie's specimen has moved.
#[derive(Clone, Debug, PartialEq)]
pub enum Drift {
    /// It is left as it is.
    Ignored,
    /// It is estimated from the movie, with the default options.
    Auto,
    /// The shift of each frame along y and x, in pixels.
    Shifts(Vec<[f64; 2]>),
    /// The same along z, y and x.
    InDepth(Vec<[f64; 3]>),
}

impl From<Vec<[f64; 3]>> for Drift {
    fn from(shifts: Vec<[f64; 3]>) -> Self {
        if shifts.iter().all(|by| by[0] == 0.0) {
            return Self::Shifts(shifts.into_iter().map(|[_, y, x]| [y, x]).collect());
        }
        Self::InDepth(shifts)
    }
}

impl From<Vec<[f64; 2]>> for Drift {
    fn from(shifts: Vec<[f64; 2]>) -> Self {
        Self::Shifts(shifts)
    }
}

/// From the main table of `estimate_drift`.
impl TryFrom<&Table> for Drift {
    type Error = Error;

    fn try_from(table: &Table) -> Result<Self> {
        let shift = |row| {
            let z = table.column("z").map_or(Some(0.0), |depths| depths.number(row))?;
            Some([z, table.column("y")?.number(row)?, table.column("x")?.number(row)?])
        };
        let shifts: Option<Vec<_>> = (0..table.rows()).map(shift).collect();
        shifts.map(Self::from).ok_or_else(|| {
            Error::input("A drift needs the columns y and x. Use the table of estimate_drift.")
        })
    }
}

impl Value for Drift {
    const KIND: Kind = Kind::Drift;

    fn read(given: &Json, argument: &Argument<'_>) -> Result<Self> {
        if let Some(table) = argument.table() {
            return Self::try_from(&**table);
        }
        let shift = |row: &Json| match row.as_array()?.as_slice() {
            [y, x] => Some([0.0, y.as_f64()?, x.as_f64()?]),
            [z, y, x] => Some([z.as_f64()?, y.as_f64()?, x.as_f64()?]),
            _ => None,
        };
        match given {
            Json::Array(rows) => {
                argument.expect(rows.iter().map(shift).collect::<Option<Vec<_>>>()).map(Self::from)
            }
            _ if given == "auto" || bool::read(given, argument)? => Ok(Self::Auto),
            _ => Ok(Self::Ignored),
        }
    }

    fn write(&self, _: &mut Writer) -> Json {
        match self {
            Self::Ignored => false.into(),
            Self::Auto => "auto".into(),
            Self::Shifts(shifts) => json!(shifts),
            Self::InDepth(shifts) => json!(shifts),
        }
    }
}
