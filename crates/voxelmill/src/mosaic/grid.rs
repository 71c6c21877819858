//! Positions for tiles that state none.

use voxelmill_core::{Error, Result};
use voxelmill_engine::Image;
use voxelmill_ops::mosaic::Point;

const USUAL_OVERLAP: f64 = 0.1;

/// How the tiles were taken, where their files do not say.
#[derive(Clone, Default)]
pub struct Finding {
    /// The rows and columns of tiles that go row by row, from the top left.
    pub grid: Option<[usize; 2]>,
    /// The share of a tile that its neighbour covers.
    pub overlap: Option<f64>,
    /// Whether every other row runs from right to left.
    pub snake: bool,
    /// One of a file's several mosaics, by name or index.
    pub scene: Option<String>,
}

/// The place along z, y and x in a name such as `002x_001y_000z`, as Janelia's scripts write it.
fn place_in(name: &str) -> Option<Point> {
    let words: Vec<_> = name.split(['_', ' ', '.', ',']).collect();
    let place = ['z', 'y', 'x'].map(|axis| {
        words.iter().rev().find_map(|word| {
            word.strip_suffix(axis).filter(|digits| digits.len() >= 3)?.parse::<i32>().ok()
        })
    });
    place.iter().any(Option::is_some).then(|| place.map(|index| index.unwrap_or(0).into()))
}

impl Finding {
    /// In pixels. None unless there is a grid, or the `names` count the tiles and `has_stage` is false.
    pub(super) fn positions(
        &self,
        tiles: &[Image],
        names: &[String],
        has_stage: bool,
    ) -> Result<Option<Vec<Point>>> {
        let overlap = self.overlap.unwrap_or(USUAL_OVERLAP);
        if !(0.0..1.0).contains(&overlap) {
            return Err(Error::input(format!(
                "overlap must be a share from 0 to below 1, such as 0.1, but is {overlap}."
            )));
        }
        let places: Option<Vec<_>> = match self.grid {
            Some([rows, columns]) if rows.checked_mul(columns) != Some(tiles.len()) => {
                return Err(Error::input(format!(
                    "A grid of {rows} rows and {columns} columns does not hold the {} tiles that were found. Restore a missing tile, or correct the grid.",
                    tiles.len()
                )));
            }
            Some([_, columns]) => {
                let place = |tile: usize| {
                    let (row, column) = (tile / columns, tile % columns);
                    let column =
                        if self.snake && row % 2 == 1 { columns - 1 - column } else { column };
                    [0.0, row as f64, column as f64]
                };
                Some((0..tiles.len()).map(place).collect())
            }
            None => names.iter().map(|name| place_in(name).filter(|_| !has_stage)).collect(),
        };
        if self.grid.is_none() && (self.snake || self.overlap.is_some() && places.is_none()) {
            return Err(Error::input(
                "overlap and snake describe a grid. Give grid too, or leave them out.",
            ));
        }
        let info = tiles[0].info();
        let mut lengths = [2, 3, 4].map(|axis| info.shape[axis] as f64);
        // Of a deskewed tile, only the stage's travel counts, and not the wedge at its end.
        if let Some(scan) = info.geometry.filter(|scan| scan.deskewed && !scan.objective) {
            lengths[scan.skew_axis().index() - 2] -= lengths[0] / scan.angle.to_radians().tan();
        }
        let steps = lengths.map(|length| (length * (1.0 - overlap)).round());
        Ok(places.map(|all| {
            all.iter().map(|at: &Point| [0, 1, 2].map(|axis| at[axis] * steps[axis])).collect()
        }))
    }
}
