//! One table for several images. A column must mean the same in every row, so channels are put in one
//! order by their names, and an image that would give other columns is refused before any work.

use serde_json::{Map, Value};
use voxelmill_core::{Axis, Error, ImageInfo, Result};
use voxelmill_engine::Image;
use voxelmill_ops::api::{RenameChannels, Several, Slice, Stack};
use voxelmill_ops::declare::{AnalysisDeclaration, Operation};
use voxelmill_ops::{BY_NAME, channel_order};

/// What the first image of a table was like.
#[derive(Default)]
pub struct Gathering {
    /// For each input, the first image that names its channels.
    orders: Vec<Option<(String, ImageInfo)>>,
    /// Whether an image without channel names came before the first that has them.
    is_unnamed: bool,
    columns: Option<(String, Vec<String>)>,
}

impl Gathering {
    /// The inputs of the image `name`, with their channels in the table's order.
    pub fn align(&mut self, name: &str, inputs: &[Image]) -> Result<Vec<Image>> {
        self.orders.resize(inputs.len(), None);
        let align = |(input, order): (&Image, &mut Option<(String, ImageInfo)>)| {
            let mut ordered = input.clone();
            let count = input.info().shape[Axis::C.index()];
            if count < 2 {
                return Ok(ordered);
            }
            let (first, info) =
                order.get_or_insert_with(|| (name.to_owned(), input.info().clone()));
            let wanted = info.channels.clone();
            if wanted.is_empty() && !input.info().channels.is_empty() {
                // Later images keep to the order of this one, which is the first with names.
                *order = Some((name.to_owned(), input.info().clone()));
                self.is_unnamed = true;
            } else {
                let first = (first.as_str(), &*info);
                ordered = in_order_of("A table of several images", first, (name, input))?;
            }
            // The columns are named after the first image's channels, or not at all.
            let numbers = || (0..count).map(|index| format!("Channel:{index}")).collect();
            let names: Vec<_> = if self.is_unnamed { numbers() } else { wanted };
            if names.len() != count || names == ordered.info().channels {
                return Ok(ordered);
            }
            RenameChannels::new(names).apply(&ordered)
        };
        inputs.iter().zip(&mut self.orders).map(align).collect()
    }

    /// Fails if the image `name` gives other `columns` than the first. `remedy` ends the message.
    pub fn check(&mut self, name: &str, columns: &[String], remedy: &str) -> Result<()> {
        let (first, wanted) = self.columns.get_or_insert_with(|| (name.into(), columns.to_vec()));
        let lacking =
            |all: &[String], some: &[String]| all.iter().find(|c| !some.contains(c)).cloned();
        let (column, with, without) = match (lacking(columns, wanted), lacking(wanted, columns)) {
            (Some(column), _) => (column, name, first.as_str()),
            (_, Some(column)) => (column, first.as_str(), name),
            _ => return Ok(()),
        };
        Err(Error::input(format!(
            "{with} gives the column {column} and {without} does not, as their axes or channels differ, so they cannot share a table. {remedy}"
        )))
    }

    /// Aligns and checks the inputs of an analysis.
    pub fn admit(
        &mut self,
        name: &str,
        analysis: &AnalysisDeclaration,
        inputs: &[Image],
        args: &Map<String, Value>,
        remedy: &str,
    ) -> Result<Vec<Image>> {
        let inputs = self.align(name, inputs)?;
        self.check(name, &analysis.varying_columns(&inputs, args.clone())?, remedy)?;
        Ok(inputs)
    }
}

/// `image` with its channels in the order of `first`'s. It is made of public calls, so that it has a
/// fingerprint and can go to a cluster.
pub fn in_order_of(
    operation: &str,
    first: (&str, &ImageInfo),
    (name, image): (&str, &Image),
) -> Result<Image> {
    let Some(order) = channel_order(operation, first, (name, image.info()))? else {
        return Ok(image.clone());
    };
    let channel = |&index: &usize| Slice::new().c(index..index + 1).apply(image);
    let channels = order.iter().map(channel).collect::<Result<Vec<_>>>()?;
    let others = Several::list(channels[1..].iter().cloned());
    Ok(Stack::new(others, Axis::C).apply(&channels[0])?.corrected(BY_NAME))
}
