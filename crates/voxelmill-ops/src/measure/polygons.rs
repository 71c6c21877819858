//! The outlines of objects as GeoJSON's polygons, along the sides of their pixels.

use std::collections::BTreeMap;
use std::fmt::Write;

use foldhash::HashMap;
use voxelmill_core::{Axis, Error, ImageInfo, Result, Table};
use voxelmill_engine::{Evaluator, Image};

use super::from_runs::{self, RunReader};
use super::mask::{Mask, Span};
use super::runs::{Runs, TileRuns};
use super::{check_labels, column_names, table_of_keys};
use crate::declare::{Analysis, Call, Findings, operation};
use crate::statistics::query::bytes_of;
use crate::statistics::records::{self, Key};

/// The x and y of a pixel's corner.
type Corner = [i64; 2];
type Ring = Vec<Corner>;

/// Trace the outline of each object, for a GeoJSON file that QuPath reads.
///
/// # Input
/// Integers, with 0 for the background. A stack is traced plane by plane.
///
/// # Returns
/// A row for each object, in the order of `measure`, or in a stack for each of its planes ``z``.
/// ``geometry`` is the text of a GeoJSON ``Polygon`` or ``MultiPolygon`` that covers exactly its
/// pixels. Points are (x, y) in pixels, from the image's upper left corner.
///
/// # Examples
/// ```python
/// >>> vm.polygons(np.array([[0, 4, 4]]))["geometry"][0]
/// '{"type":"Polygon","coordinates":[[[1,0],[3,0],[3,1],[1,1],[1,0]]]}'
/// ```
#[operation(by_timepoint, input = "labels", takes_labels, tables = &[("polygons", "A row for each outline, also as .geojson")])]
pub struct Polygons {}

impl Analysis for Polygons {
    fn run(
        &self,
        image: &Image,
        call: &Call<'_>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Findings> {
        let info = image.info();
        check_labels(call.operation(), info)?;
        if !(info.axes.contains(Axis::Y) && info.axes.contains(Axis::X)) {
            return Err(Error::input(format!(
                "polygons lie along y and x, but the labels' axes are \"{}\". Correct the axes.",
                info.axes
            )));
        }
        let summary = from_runs::summary(Masks, Runs::of(info), vec![image.clone()]);
        let list = evaluator.summarize(vec![summary])?.swap_remove(0);
        let mut keys = Vec::new();
        let mut planes = Vec::new();
        let mut geometries = Vec::new();
        for (nth, group) in records::groups(bytes_of(&list)?).enumerate() {
            if nth % 1024 == 1023 {
                evaluator.tick(1.0)?;
            }
            let mask: Mask = group.tally();
            for plane in mask.spans().chunk_by(|a, b| a.z == b.z) {
                keys.push(group.key);
                planes.push(plane[0].z);
                geometries.push(geometry(&nested(rings(&mask, plane))));
            }
        }
        Ok(vec![("polygons", tabulate(info, &keys, planes).with("geometry", geometries))].into())
    }

    fn varying_columns(&self, image: &Image, _: &Call<'_>) -> Result<Vec<String>> {
        Ok(column_names(&tabulate(image.info(), &[], Vec::new())))
    }
}

fn tabulate(info: &ImageInfo, keys: &[Key], planes: Vec<i64>) -> Table {
    let table = table_of_keys(info, keys);
    if info.axes.contains(Axis::Z) { table.with("z", planes) } else { table }
}

struct Masks;

impl RunReader for Masks {
    type Record = Mask;

    const NAME: &'static str = "tracing outlines";

    fn read(&self, runs: &TileRuns<'_>) -> Result<Vec<(Key, Mask)>> {
        let runs = runs.by_object()?;
        let objects = runs.chunk_by(|a, b| a.key == b.key);
        Ok(objects.map(|runs| (runs[0].key, Mask::of_runs(runs, [0, 1, 2]))).collect())
    }
}

/// Positive if the path from `a` over `b` to `c` turns towards the object's side.
fn turn(a: Corner, b: Corner, c: Corner) -> i64 {
    (b[0] - a[0]) * (c[1] - b[1]) - (b[1] - a[1]) * (c[0] - b[0])
}

/// The closed paths around one `plane` of `mask`. None touches itself, as GeoJSON demands, and pixels
/// that share only a corner are kept apart.
fn rings(mask: &Mask, plane: &[Span]) -> Vec<Ring> {
    let mut edges = BTreeMap::<Corner, Vec<Corner>>::new();
    let mut add = |from, to| edges.entry(from).or_default().push(to);
    for &Span { z, y, start, end } in plane {
        add([start, y + 1], [start, y]);
        add([end, y], [end, y + 1]);
        mask.row(z, y - 1).gaps(start, end).for_each(|[a, b]| add([a, y], [b, y]));
        mask.row(z, y + 1).gaps(start, end).for_each(|[a, b]| add([b, y + 1], [a, y + 1]));
    }
    let mut rings = Vec::new();
    let mut path: Ring = Vec::new();
    let mut places = HashMap::default();
    // The lowest corner that is left has one edge, so a path that starts there ends there.
    while let Some(&first) = edges.keys().next() {
        let mut before = first;
        let mut at = first;
        loop {
            if let Some(&place) = places.get(&at) {
                let ring = path.split_off(place);
                for corner in &ring {
                    places.remove(corner);
                }
                rings.push(corners_of(&ring));
            }
            let Some(mut ends) = edges.remove(&at) else { break };
            places.insert(at, path.len());
            path.push(at);
            ends.sort_by_key(|&end| turn(before, at, end));
            let next = ends.pop().unwrap_or(first);
            if !ends.is_empty() {
                edges.insert(at, ends);
            }
            before = std::mem::replace(&mut at, next);
        }
    }
    rings
}

/// `ring` without the points at which it goes straight on.
fn corners_of(ring: &[Corner]) -> Ring {
    let at = |nth: usize| ring[nth % ring.len()];
    let turns = |&nth: &usize| turn(at(nth + ring.len() - 1), at(nth), at(nth + 1)) != 0;
    (0..ring.len()).filter(turns).map(at).collect()
}

fn sides(ring: &[Corner]) -> impl Iterator<Item = (Corner, Corner)> {
    ring.iter().copied().zip(ring.iter().copied().cycle().skip(1))
}

/// Negative for a hole.
fn area(ring: &[Corner]) -> i64 {
    sides(ring).map(|(a, b)| (a[0] - ring[0][0]) * (b[1] - a[1])).sum()
}

/// Each outer ring, followed by its holes.
fn nested(rings: Vec<Ring>) -> Vec<Vec<Ring>> {
    let (mut shells, holes): (Vec<_>, Vec<_>) = rings.into_iter().partition(|ring| area(ring) > 0);
    shells.sort_by_cached_key(|ring| area(ring));
    // For each row, the upright sides that cross it, with their shells.
    let mut crossings = HashMap::<i64, Vec<(usize, i64)>>::default();
    for (shell, ring) in shells.iter().enumerate().filter(|_| !holes.is_empty()) {
        for (a, b) in sides(ring) {
            for y in a[1].min(b[1])..a[1].max(b[1]) {
                crossings.entry(y).or_default().push((shell, a[0]));
            }
        }
    }
    let mut polygons: Vec<_> = shells.into_iter().map(|shell| vec![shell]).collect();
    for hole in holes {
        // The pixel at a ring's lowest corner lies within it. The smallest shell around that has the hole.
        let [x, y] = hole.iter().copied().min().unwrap_or_default();
        let in_row = crossings.get(&y).map_or(&[][..], Vec::as_slice);
        let surrounds =
            |own: &&[(usize, i64)]| own.iter().filter(|crossing| crossing.1 <= x).count() % 2 == 1;
        let owner = in_row.chunk_by(|a, b| a.0 == b.0).find(surrounds);
        polygons[owner.map_or(0, |own| own[0].0)].push(hole);
    }
    polygons
}

fn geometry(polygons: &[Vec<Ring>]) -> String {
    let ring = |ring: &Ring| {
        let mut text = String::from("[");
        for [x, y] in ring {
            let _ = write!(text, "[{x},{y}],");
        }
        let _ = write!(text, "[{},{}]]", ring[0][0], ring[0][1]);
        text
    };
    let listed = |items: Vec<String>| format!("[{}]", items.join(","));
    let polygon = |rings: &Vec<Ring>| listed(rings.iter().map(ring).collect());
    let (kind, coordinates) = match polygons {
        [only] => ("Polygon", polygon(only)),
        _ => ("MultiPolygon", listed(polygons.iter().map(polygon).collect())),
    };
    format!(r#"{{"type":"{kind}","coordinates":{coordinates}}}"#)
}
