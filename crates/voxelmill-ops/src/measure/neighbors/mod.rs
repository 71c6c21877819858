//! Which objects touch or lie near each other, as a table with a row for each pair.

mod faces;
mod nearby;

use serde::{Deserialize, Serialize};
use voxelmill_core::{Cancel, ImageInfo, Result, Table};
use voxelmill_engine::{Evaluator, Image};

use super::measurement::{Request, frame};
use super::{check_labels, column_names, table_of_keys};
use crate::declare::{Analysis, Call, Findings, operation};
use crate::params::{Sizes, Unit};
use crate::statistics::query::bytes_of;
use crate::statistics::records::{self, Key, Tally};
use crate::statistics::volumes::summary;

/// List the pairs of objects that touch, or that lie within a distance of each other.
///
/// # Input
/// Integers, with 0 for the background, which is nobody's neighbour.
///
/// # Returns
/// A row for each pair, sorted: ``t`` and ``c`` if the labels have those axes, ``label``,
/// ``neighbor`` (the higher of the two) and ``contact``. That is the area of the faces that they
/// share, or in 2D the length of the sides. It is zero for objects that do not touch.
///
/// # Examples
/// ```python
/// >>> labels = np.array([[1, 2, 0, 3], [1, 2, 0, 3]])
/// >>> table = vm.neighbors(labels, distance=1)
/// >>> table["label"], table["neighbor"], table["contact"]
/// (array([1, 2]), array([2, 3]), array([2., 0.]))
/// ```
#[operation(by_timepoint, input = "labels", takes_labels, gives_lengths, tables = &[("pairs", "A row for each pair of neighbours")])]
pub struct Neighbors {
    /// The widest gap between neighbours: the centres of two of their pixels are at most this and
    /// one pixel apart. With zero, they share a face.
    #[param(default = 0, positional)]
    pub distance: Sizes,
    /// The unit of the distance and of the contacts. µm use the labels' spacing.
    #[param(default = Unit::Pixels)]
    pub unit: Unit,
}

impl Analysis for Neighbors {
    fn run(
        &self,
        image: &Image,
        call: &Call<'_>,
        evaluator: &mut dyn Evaluator,
    ) -> Result<Findings> {
        let info = image.info();
        check_labels(call.operation(), info)?;
        let request = Request { in_microns: self.unit == Unit::Microns, ..Request::default() };
        let frame = frame(call.operation(), info, &request)?;
        let face_areas = [0, 1, 2].map(|across| {
            frame.iter().filter(|(axis, _)| *axis != across).map(|(_, spacing)| spacing).product()
        });
        let gaps = self.distance.in_pixels(self.unit, info, call.blame("distance"))?;
        let mut summaries = vec![summary(faces::Faces::new(info), image)];
        if gaps.iter().any(|&gap| gap > 0.0) {
            summaries.push(nearby::summary(image, gaps));
        }
        let mut list = records::empty();
        for value in evaluator.summarize(summaries)? {
            let found = bytes_of(&value)?;
            if !found.is_empty() {
                records::merge::<Contacts>(&mut list, found);
            }
        }
        Ok(vec![("pairs", tabulate(info, &list, face_areas)?)].into())
    }

    fn varying_columns(&self, image: &Image, _: &Call<'_>) -> Result<Vec<String>> {
        Ok(column_names(&table_of_keys(image.info(), &[])))
    }
}

fn tabulate(info: &ImageInfo, list: &[u8], face_areas: [f64; 3]) -> Result<Table> {
    let cancel = Cancel::of_this_thread();
    let mut keys = Vec::new();
    let mut neighbors = Vec::new();
    let mut contacts = Vec::<f64>::new();
    for group in records::groups(list) {
        cancel.check()?;
        for (neighbor, faces) in group.tally::<Contacts>().0 {
            keys.push(group.key);
            neighbors.push(neighbor as i64);
            contacts.push((0..3).map(|axis| faces[axis] as f64 * face_areas[axis]).sum());
        }
    }
    Ok(table_of_keys(info, &keys).with("neighbor", neighbors).with("contact", contacts))
}

/// An object's neighbours with higher labels, in ascending order, each with the number of shared
/// faces across z, y and x.
#[derive(Serialize, Deserialize)]
struct Contacts(Vec<(u64, [u64; 3])>);

impl Contacts {
    /// Adds up the entries of each neighbour.
    fn new(mut entries: Vec<(u64, [u64; 3])>) -> Self {
        entries.sort_by_key(|&(neighbor, _)| neighbor);
        entries.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            if is_same {
                kept.1.iter_mut().zip(next.1).for_each(|(sum, count)| *sum += count);
            }
            is_same
        });
        Self(entries)
    }

    /// Groups entries by their objects, in ascending order.
    fn by_object(mut entries: Vec<(Key, u64, [u64; 3])>) -> Vec<(Key, Self)> {
        entries.sort_unstable_by_key(|entry| entry.0);
        let of_object = |own: &[(Key, u64, [u64; 3])]| {
            (own[0].0, Self::new(own.iter().map(|entry| (entry.1, entry.2)).collect()))
        };
        entries.chunk_by(|a, b| a.0 == b.0).map(of_object).collect()
    }
}

impl Tally for Contacts {
    fn absorb(&mut self, mut other: Self) {
        other.0.append(&mut self.0);
        *self = Self::new(other.0);
    }
}
