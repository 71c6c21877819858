//! What to measure, checked against the images, and the rows that result.

use std::sync::Arc;

use voxelmill_core::{Axes, Axis, Error, ImageInfo, Result, Table, format_bytes, host};
use voxelmill_engine::contract::Value;
use voxelmill_engine::{Evaluator, Image, Summary};

use super::columns::{self, Field, Origin, PERCENTILE};
use super::details::{DetailTable, Details};
use super::list::{List, PIECES, Piece};
use super::object::Object;
use super::runs::{Runs, Values};
use super::shape::Shape;
use super::sums::Sums;
use crate::statistics::query::{Query, bytes_of};
use crate::statistics::records::Key;
use crate::statistics::volumes::table_of;

/// The options of a measurement.
#[derive(Clone, Default)]
pub struct Request {
    pub intensity: Option<Image>,
    /// Properties or single columns. None for the usual ones.
    pub properties: Option<Vec<String>>,
    pub in_microns: bool,
    /// The spatial axes as the columns number them, if not in the order z, y, x.
    pub order: Option<String>,
    /// The first value of the column `t`, for labels that are part of a longer series.
    pub first_timepoint: usize,
}

pub struct Measurement {
    pub(super) summary: Summary,
    /// The operation of `summary`.
    pub(super) sums: Arc<Sums>,
    pub(super) fields: Vec<Field>,
    details: Option<Details>,
    frame: Vec<(usize, f64)>,
    first_volume: usize,
}

impl Measurement {
    /// Reads no pixels. `operation` is for messages.
    pub fn new(operation: &str, labels: &Image, request: &Request) -> Result<Self> {
        let info = labels.info();
        let intensity = request.intensity.as_ref();
        super::check_labels(operation, info)?;
        let frame = frame(operation, info, request)?;
        let suffixes = intensity.map(|values| suffixes(operation, info, values.info()));
        let suffixes = suffixes.transpose()?.unwrap_or_default();
        let percentiles = columns::percentiles(request.properties.as_deref().unwrap_or_default());
        let mut fields = columns::all(&frame, &suffixes, &percentiles);
        let stains = intensity.map(Image::info).filter(|_| suffixes != [""]);
        fields.extend(
            stains.into_iter().flat_map(|info| columns::by_stain(&frame, info, &percentiles)),
        );
        let fields = choose(operation, fields, request)?;
        let details = fields.iter().filter_map(Field::detail).collect();
        let details = Details::new(operation, details, &frame)?;

        let intensity = intensity.filter(|_| fields.iter().any(|f| needs_intensity(&f.name)));
        let values = intensity.map(Image::info).map(|values| Values {
            dtype: values.dtype,
            shape: values.shape,
            channels: suffixes.len(),
        });
        let runs = Runs { dtype: info.dtype, shape: info.shape, values };
        let sums = Arc::new(Sums { runs, wanted: columns::wanted(&fields) });
        let summary = Summary {
            operation: sums.clone(),
            inputs: [labels].into_iter().chain(intensity).cloned().collect(),
            shape: info.shape,
        };
        Ok(Self {
            summary,
            sums,
            fields,
            details,
            frame,
            first_volume: request.first_timepoint * info.shape[1],
        })
    }

    /// The table of an image without objects.
    pub fn empty_table(&self) -> Table {
        let none = Objects {
            measurement: self,
            list: Arc::new(Value::Bytes(Vec::new())),
            details: Arc::default(),
        };
        none.tabulate(none.no_rows(0))
    }

    /// The object's value in each column. `details` are its row of the [`DetailTable`].
    pub(super) fn read<'a>(
        &'a self,
        object: &'a Object,
        details: &'a [f64],
    ) -> impl Iterator<Item = f64> {
        let shape = Shape::new(object, &self.frame);
        let mut details = details.iter();
        self.fields.iter().map(move |field| match &field.origin {
            Origin::Sums(read) => read(&shape),
            Origin::Voxels(_) => details.next().copied().unwrap_or(f64::NAN),
        })
    }

    /// The passes over the images, of which `summary` is the first. `next` gets its value and the
    /// objects' details.
    pub(super) fn query<T: Clone + Send + Sync + 'static>(
        &self,
        summary: Summary,
        next: impl Fn(&[u8], Arc<DetailTable>) -> Result<T> + Clone + Send + Sync + 'static,
    ) -> Query<T> {
        let details = self.details.clone();
        let sums = Arc::clone(&self.sums);
        let inputs = summary.inputs.clone();
        Query::ask(vec![summary], move |lists| {
            let Some(details) = &details else {
                return next(lists[0], Arc::default()).map(Query::Answered);
            };
            let list = lists[0].to_vec();
            let query = details.query(&inputs, &sums.runs, &List::new(&sums, &list))?;
            let next = next.clone();
            query.map(move |table| next(&list, table))
        })
    }

    /// Makes the passes over the images.
    pub fn run(&self, evaluator: &mut dyn Evaluator) -> Result<Objects<'_>> {
        let mut summary = self.summary.clone();
        let (list, details) = if self.details.is_some() {
            summary.inputs = summary.inputs.iter().map(Image::cached).collect::<Result<_>>()?;
            let keep = |list: &[u8], details| Ok((Arc::new(Value::Bytes(list.to_vec())), details));
            self.query(summary, keep).answer(evaluator)?
        } else {
            (Arc::new(evaluator.summarize(vec![summary])?.swap_remove(0)), Arc::default())
        };
        Ok(Objects { measurement: self, list, details })
    }
}

fn needs_intensity(name: &str) -> bool {
    name.starts_with("intensity_") || name.starts_with("centroid_weighted")
}

pub(super) fn frame(
    operation: &str,
    info: &ImageInfo,
    request: &Request,
) -> Result<Vec<(usize, f64)>> {
    let spatial = info.axes.spatial();
    let order = request.order.as_deref().map(Axes::parse_order).transpose()?;
    let order = order.unwrap_or_else(|| spatial.iter().collect());
    if order.iter().copied().collect::<Axes>() != spatial {
        return Err(Error::input(format!(
            "{operation}: order must have each of the axes \"{spatial}\" once, and no others."
        )));
    }
    let with_spacing = |axis: Axis| {
        let spacing = if request.in_microns { info.spacing[axis.index()] } else { Some(1.0) };
        spacing.map(|spacing| (axis.index() - 2, spacing)).ok_or_else(|| {
            Error::input(format!("{operation}: µm need the labels' spacing along {axis}, which is unknown. Give spacing to open or lazy (--spacing), or use pixels."))
        })
    };
    order.into_iter().map(with_spacing).collect()
}

/// The suffix of the column names for each measured channel.
fn suffixes(operation: &str, labels: &ImageInfo, values: &ImageInfo) -> Result<Vec<String>> {
    let serves = |axis: usize| {
        let own = values.shape[axis];
        let wanted = labels.shape[axis];
        own == wanted || (axis < 2 && own == 1) || (axis == 1 && wanted == 1)
    };
    if !(0..5).all(serves) {
        let shown =
            |info: &ImageInfo| format!("{:?} \"{}\"", info.axes.pick(&info.shape), info.axes);
        return Err(Error::input(format!(
            "{operation}: the intensity is {} and the labels are {}. They must be alike, except that the intensity may lack t or c, and labels of one channel serve several. Check the axes.",
            shown(values),
            shown(labels)
        )));
    }
    let adds_axis = values.axes.contains(Axis::C) && !labels.axes.contains(Axis::C);
    Ok(if adds_axis || values.shape[1] > labels.shape[1] {
        (0..values.shape[1]).map(|channel| format!("-{channel}")).collect()
    } else {
        vec![String::new()]
    })
}

fn choose(operation: &str, mut fields: Vec<Field>, request: &Request) -> Result<Vec<Field>> {
    let matches = |field: &Field, name: &str| field.name == name || field.property() == name;
    let given = request.properties.iter().flatten().map(String::as_str);
    let is_known = |name: &&str| *name == "label" || fields.iter().any(|f| matches(f, name));
    if let Some(unknown) = given.clone().find(|name| !is_known(name)) {
        let related = fields.iter().filter(|f| unknown.split('-').next() == Some(f.property()));
        let mut known: Vec<_> = related.map(|field| field.name.as_str()).collect();
        if known.is_empty() {
            known.extend(fields.iter().map(Field::property));
            known.sort_unstable();
            known.dedup();
        }
        return Err(Error::input(if needs_intensity(unknown) && request.intensity.is_none() {
            format!("{operation}: {unknown} needs an image to measure. Give it as intensity.")
        } else if unknown.starts_with(PERCENTILE.trim_end_matches('_')) && !unknown.contains('-') {
            format!(
                "{operation}: {unknown} must end in a number from 0 to 100, as {PERCENTILE}90 does."
            )
        } else {
            format!("{operation} cannot measure {unknown:?} here. Use one of {}.", known.join(", "))
        }));
    }
    let names =
        if request.properties.is_some() { given.collect() } else { columns::USUAL.to_vec() };
    let mut chosen = Vec::new();
    for name in names {
        chosen.extend(fields.extract_if(.., |field| matches(field, name)));
    }
    Ok(chosen)
}

/// The objects that a measurement found, in a fraction of the memory that their table takes.
pub struct Objects<'a> {
    measurement: &'a Measurement,
    list: Arc<Value>,
    details: Arc<DetailTable>,
}

struct Rows {
    keys: Vec<Key>,
    columns: Vec<Vec<f64>>,
}

impl Objects<'_> {
    fn list(&self) -> Result<List<'_>> {
        Ok(List::new(&self.measurement.sums, bytes_of(&self.list)?))
    }

    /// Gives `take` the volume of each object, where volumes count through timepoints and then
    /// channels.
    pub fn for_each_volume(&self, take: impl FnMut(usize)) -> Result<()> {
        self.list()?.keys().map(|key| key.0).for_each(take);
        Ok(())
    }

    /// Up to `count` of the objects.
    pub(super) fn first(&self, count: usize) -> Result<Vec<Object>> {
        Ok(self.list()?.objects().take(count).map(|(_, object)| object).collect())
    }

    fn no_rows(&self, room: usize) -> Rows {
        let columns = self.measurement.fields.iter().map(|_| Vec::with_capacity(room)).collect();
        Rows { keys: Vec::with_capacity(room), columns }
    }

    fn rows(&self, piece: Piece<'_>) -> Rows {
        let mut rows = self.no_rows(piece.size_hint().1.unwrap_or(0));
        for (key, object) in piece {
            rows.keys.push(key);
            let values = self.measurement.read(&object, self.details.row(key));
            rows.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        }
        rows
    }

    fn tabulate(&self, Rows { keys, columns }: Rows) -> Table {
        let Measurement { summary, first_volume, .. } = self.measurement;
        let table =
            table_of(summary.inputs[0].info(), &keys.iter().map(|key| first_volume + key.0));
        let table = table.with("label", keys.iter().map(|key| key.1 as i64).collect::<Vec<_>>());
        self.measurement.fields.iter().zip(columns).fold(table, |table, (field, values)| {
            if field.is_whole() {
                table.with(&field.name, values.into_iter().map(|v| v as i64).collect::<Vec<_>>())
            } else {
                table.with(&field.name, values)
            }
        })
    }

    /// Gives `work` the table in parts, on all cores, and `take` the results in order. There is
    /// at least one part.
    pub fn in_parts<R: Send>(
        &self,
        work: impl Fn(Table) -> R + Sync,
        take: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        self.list()?.in_pieces(|piece| work(self.tabulate(self.rows(piece))), take)
    }

    pub(super) fn table(&self, evaluator: &mut dyn Evaluator) -> Result<Table> {
        let row_bytes = 8 * (self.measurement.fields.len() + 5);
        let free = host::memory().available;
        let list = self.list()?;
        let mut count = list.most();
        if count * row_bytes > free / 16 {
            count = list.keys().count();
        }
        let bytes = count * row_bytes;
        if bytes > free {
            return Err(Error::budget(format!(
                "The table of {count} objects takes {}, and {} of host memory is available. Ask for fewer properties.",
                format_bytes(bytes),
                format_bytes(free)
            )));
        }
        let mut all = self.no_rows(count);
        let mut pieces = 0_usize;
        let append = |rows: Rows| {
            all.keys.extend(rows.keys);
            all.columns.iter_mut().zip(rows.columns).for_each(|(all, some)| all.extend(some));
            pieces += 1;
            if pieces.is_multiple_of(PIECES) { evaluator.tick(1.0) } else { Ok(()) }
        };
        list.in_pieces(|piece| self.rows(piece), append)?;
        Ok(self.tabulate(all))
    }
}
