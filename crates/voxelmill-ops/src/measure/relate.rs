//! Which object each smaller object or spot lies in.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use voxelmill_core::{Axis, Column, DType, Error, ImageInfo, Result, Shape, Table};
use voxelmill_engine::{Evaluator, Image};

use super::from_runs::{self, RunReader};
use super::runs::{Run, Runs, TileRuns, Values, check_label};
use super::{check_labels, check_repeats, column_names, table_of_keys};
use crate::declare::{Analysis, Call, Findings, operation};
use crate::matching::match_input;
use crate::params::Unit;
use crate::statistics::query::bytes_of;
use crate::statistics::records::{self, Key, Tally};

/// Find the parent of each object or spot: the object of another image that it lies in.
///
/// # Input
/// The labels of the parents. They may lack the children's ``t`` or ``c``.
///
/// # Returns
/// For labels, a row for each child with its ``parent`` and the share of it that lies there, as
/// ``overlap``. For spots, their table with the column ``parent``. Without a parent, that is 0.
#[operation(by_hand, by_timepoint, input = "parents", takes_labels, tables = &[("children", "A row for each child")])]
pub struct Relate {
    /// Labels. Each one's parent is the object that covers most of it, or of several the lowest.
    #[param(role = Alike)]
    pub children: Option<Image>,
    /// A table with a column for each of the parents' axes, as `detect_spots` gives. Each spot's
    /// parent is the label of the nearest pixel.
    pub spots: Option<Arc<Table>>,
    /// The unit of the spots' positions. µm use the parents' spacing.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Analysis for Relate {
    fn run(
        &self,
        image: &Image,
        call: &Call<'_>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Findings> {
        check_labels(call.operation(), image.info())?;
        let table = match (&self.children, &self.spots) {
            (Some(_), None) if self.unit != Unit::Pixels => {
                return Err(call.refuse("unit", "left out, since labels have no positions"));
            }
            (Some(children), None) => of_labels(children, image, call, evaluator)?,
            (None, Some(spots)) => of_spots(spots, image, self.unit, evaluator)?,
            _ => return Err(Error::input("relate needs either children or spots. Give one.")),
        };
        Ok(vec![("children", table)].into())
    }

    fn varying_columns(&self, _: &Image, _: &Call<'_>) -> Result<Vec<String>> {
        let of_labels = self.children.as_ref().map(|labels| table_of_keys(labels.info(), &[]));
        Ok(of_labels.as_ref().or(self.spots.as_deref()).map(column_names).unwrap_or_default())
    }
}

fn of_labels(
    children: &Image,
    parents: &Image,
    call: &Call<'_>,
    evaluator: &mut dyn Evaluator,
) -> Result<Table> {
    let info = children.info();
    check_labels(call.operation(), info)?;
    check_repeats(call.operation(), ("the children", info), ("the parents", parents.info()))?;
    let parents = match_input(call, ("the children", info), ("the parents", parents))?;
    let ImageInfo { dtype, shape, .. } = *parents.info();
    let runs = Runs { values: Some(Values { dtype, shape, channels: 1 }), ..Runs::of(info) };
    let summary = from_runs::summary(Covering(dtype), runs, vec![children.clone(), parents]);
    let list = evaluator.summarize(vec![summary])?.swap_remove(0);
    let mut keys = Vec::new();
    let mut parents = Vec::new();
    let mut overlaps = Vec::new();
    for group in records::groups(bytes_of(&list)?) {
        let Counts(counts) = group.tally();
        let covering = counts.range(1..).rev().max_by_key(|&(_, count)| count);
        let (&parent, &count) = covering.unwrap_or((&0, &0));
        keys.push(group.key);
        parents.push(parent as i64);
        overlaps.push(count as f64 / counts.values().sum::<u64>() as f64);
    }
    Ok(table_of_keys(info, &keys).with("parent", parents).with("overlap", overlaps))
}

/// How many of a child's voxels lie in each parent, and in the background.
#[derive(Default, Serialize, Deserialize)]
struct Counts(BTreeMap<u64, u64>);

impl Tally for Counts {
    fn absorb(&mut self, other: Self) {
        for (parent, count) in other.0 {
            *self.0.entry(parent).or_default() += count;
        }
    }
}

/// Counts the parents, which are of this type, under each child.
struct Covering(DType);

impl RunReader for Covering {
    type Record = Counts;

    const NAME: &'static str = "relating labels";

    fn read(&self, runs: &TileRuns<'_>) -> Result<Vec<(Key, Counts)>> {
        let count = |runs: &[Run<'_>]| {
            let mut counts = Counts::default();
            for bytes in runs.iter().flat_map(|run| run.values(0, self.0).chunks(self.0.size())) {
                let parent = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                *counts.0.entry(parent).or_default() += 1;
            }
            counts.0.keys().try_for_each(|&parent| check_label(self.0, parent))?;
            Ok((runs[0].key, counts))
        };
        runs.by_object()?.chunk_by(|a, b| a.key == b.key).map(count).collect()
    }
}

fn of_spots(
    spots: &Table,
    parents: &Image,
    unit: Unit,
    evaluator: &mut dyn Evaluator,
) -> Result<Table> {
    let info = parents.info();
    let places = places(spots, info, unit)?;
    let reader = AtPlaces { places, shape: info.shape };
    let summary = from_runs::summary(reader, Runs::of(info), vec![parents.clone()]);
    let list = evaluator.summarize(vec![summary])?.swap_remove(0);
    let mut found = vec![0; spots.rows()];
    for group in records::groups(bytes_of(&list)?) {
        group.tally::<Rows>().0.into_iter().for_each(|row| found[row] = group.key.1 as i64);
    }
    let mut columns = spots.clone().into_columns();
    columns.retain(|(name, _)| name != "parent");
    columns.push(("parent".into(), found.into()));
    Table::new(columns)
}

/// The index in C order of each spot's pixel, with the spot's row, sorted. Spots outside the image
/// are left out.
fn places(spots: &Table, info: &ImageInfo, unit: Unit) -> Result<Vec<(usize, usize)>> {
    if let Some(Column::Texts(units)) = spots.column("unit")
        && let Some(stated) =
            units.iter().find(|stated| (*stated == "px") != (unit == Unit::Pixels))
    {
        return Err(Error::input(format!(
            "relate: the table of spots is in {stated}. Give that as unit."
        )));
    }
    let mut places = vec![Some(0); spots.rows()];
    for axis in Axis::ALL.into_iter().filter(|&axis| info.axes.contains(axis)) {
        let length = info.shape[axis.index()];
        let column = spots.column(&axis.to_string());
        // One timepoint or channel of parents serves all spots.
        if length == 1 && (column.is_none() || !axis.is_spatial()) {
            continue;
        }
        let is_numbers = |column: &&Column| column.is_empty() || column.number(0).is_some();
        let column = column.filter(is_numbers).ok_or_else(|| {
            Error::input(format!(
                "relate: the parents have the axes \"{}\", so the table of spots needs a column {axis} of numbers.",
                info.axes
            ))
        })?;
        let size = if axis.is_spatial() { unit.pixel_size(axis, info, "relate")? } else { 1.0 };
        for (row, place) in places.iter_mut().enumerate() {
            let index = column.number(row).map(|position| (position / size + 0.5).floor());
            let index = index.filter(|index| (0.0..length as f64).contains(index));
            *place = place.zip(index).map(|(place, index)| place * length + index as usize);
        }
    }
    let mut places: Vec<_> =
        places.into_iter().zip(0..).filter_map(|(place, row)| Some((place?, row))).collect();
    places.sort_unstable();
    Ok(places)
}

/// The rows of the spots in one object.
#[derive(Default, Serialize, Deserialize)]
struct Rows(Vec<usize>);

impl Tally for Rows {
    fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

struct AtPlaces {
    places: Vec<(usize, usize)>,
    shape: Shape,
}

/// The sorted `places` from `start` on, for `length` voxels.
fn within(places: &[(usize, usize)], start: usize, length: usize) -> &[(usize, usize)] {
    let rest = &places[places.partition_point(|place| place.0 < start)..];
    &rest[..rest.partition_point(|place| place.0 < start + length)]
}

impl RunReader for AtPlaces {
    type Record = Rows;

    const NAME: &'static str = "relating spots";

    fn read(&self, runs: &TileRuns<'_>) -> Result<Vec<(Key, Rows)>> {
        let [.., depth, height, width] = self.shape;
        let mut found = BTreeMap::<Key, Rows>::new();
        // Runs of one row mostly follow each other.
        let mut current = None;
        let mut in_row = &self.places[..0];
        for run in runs.iter() {
            let run = run?;
            let [z, y, x] = run.start.map(|index| index as usize);
            let first = ((run.key.0 * depth + z) * height + y) * width;
            if current.replace(first) != Some(first) {
                in_row = within(&self.places, first, width);
            }
            for &(_, row) in within(in_row, first + x, run.length) {
                found.entry(run.key).or_default().0.push(row);
            }
        }
        Ok(found.into_iter().collect())
    }
}
