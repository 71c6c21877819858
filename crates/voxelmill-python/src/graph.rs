//! The lazy image, as the package's `Image` holds it.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use serde_json::json;
use voxelmill::OpenOptions;
use voxelmill::internal::{declaration, open_graph};
use voxelmill_core::{Axes, Axis, Error, ImageInfo, Region, Result, StridedArray};
use voxelmill_engine::{DeviceArray, Image, Persisted};
use voxelmill_ops::api::{Astype, Esrrf, Esrrf3d};
use voxelmill_ops::declare::Operation;
use voxelmill_ops::map_tiles::Holder;
use voxelmill_ops::recipe::{Recipe, Recorded};

use crate::analysis::{Columns, with_tables};
use crate::arrays::{Owner, Sliced, borrow};
use crate::dlpack::Lent;
use crate::errors::{detached, to_json, to_python};
use crate::map_tiles;
use crate::options::Call;

#[pyclass(frozen, module = "voxelmill._native")]
pub struct Graph(pub Image);

/// What the package knows of an array. Its axes are in `tczyx` order.
#[derive(FromPyObject)]
pub struct Facts(String, String, Vec<(String, f64)>, bool, Vec<(String, f64)>, Vec<String>, bool);

impl Facts {
    pub fn info(self, shape: &[usize]) -> Result<ImageInfo> {
        let Self(axes, dtype, spacing, z_is_guessed, origin, channels, is_labels) = self;
        let mut info = ImageInfo::of_array(&Axes::parse_order(&axes)?, shape, dtype.parse()?)?;
        for (axis, spacing) in spacing {
            info.set_spacing(Axis::parse(&axis)?, spacing)?;
        }
        for (axis, origin) in origin {
            info.origin[Axis::parse(&axis)?.index()] = origin;
        }
        Ok(ImageInfo { z_is_guessed, channels, is_labels, ..info })
    }
}

#[derive(FromPyObject)]
enum Scene {
    Index(usize),
    Name(String),
}

impl Scene {
    fn chosen(scene: Option<&Self>) -> OpenOptions {
        match scene {
            Some(Self::Index(index)) => OpenOptions::new().scene_index(*index),
            Some(Self::Name(name)) => OpenOptions::new().scene_name(name),
            None => OpenOptions::new(),
        }
    }
}

#[pymethods]
#[allow(clippy::needless_pass_by_value, reason = "pyo3 extracts owned arguments")]
impl Graph {
    #[staticmethod]
    fn of_array(
        array: &Bound<'_, PyUntypedArray>,
        facts: Facts,
        description: Py<PyAny>,
    ) -> PyResult<Self> {
        let source = facts
            .info(array.shape())
            .and_then(|info| borrow(array, info, description))
            .map_err(to_python)?;
        Ok(Self(Image::source(Arc::new(source))))
    }

    #[staticmethod]
    fn of_reader(
        py: Python<'_>,
        reader: Py<PyAny>,
        shape: Vec<usize>,
        chunks: Vec<usize>,
        calls_back: bool,
        facts: Facts,
        description: Py<PyAny>,
    ) -> PyResult<Self> {
        let info = facts.info(&shape).map_err(to_python)?;
        let mut chunk = [1; 5];
        info.axes.iter().zip(chunks).for_each(|(axis, length)| {
            chunk[axis.index()] = length.min(info.shape[axis.index()]).max(1);
        });
        map_tiles::graph_of(py, Sliced { info, reader, chunk, calls_back, description }).map(Self)
    }

    /// Also gives the notices, as JSON. The switches are `squeeze` and `incomplete`.
    #[staticmethod]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        scene: Option<Scene>,
        level: usize,
        axes: Option<&str>,
        spacing: Vec<(String, f64)>,
        switches: [bool; 2],
    ) -> PyResult<(Self, String)> {
        detached(py, || {
            let options = Scene::chosen(scene.as_ref())
                .level(level)
                .squeeze(switches[0])
                .incomplete(switches[1]);
            let mut options = axes.into_iter().fold(options, OpenOptions::axes);
            for (axis, spacing) in &spacing {
                options = options.spacing(Axis::parse(axis)?.letter(), *spacing);
            }
            let (image, opened) = open_graph(&path, &options)?;
            Ok((Self(image), to_json(&opened.notices)?))
        })
    }

    #[staticmethod]
    fn axes_of(
        py: Python<'_>,
        path: PathBuf,
        scene: Option<Scene>,
        axes: Option<&str>,
        switches: [bool; 2],
    ) -> PyResult<String> {
        let options = Scene::chosen(scene.as_ref()).squeeze(switches[0]).incomplete(switches[1]);
        detached(py, || axes.into_iter().fold(options, OpenOptions::axes).axes_of(&path))
    }

    #[staticmethod]
    fn levels(py: Python<'_>, path: PathBuf, scene: Option<Scene>) -> PyResult<usize> {
        detached(py, || Scene::chosen(scene.as_ref()).levels(&path))
    }
    /// `tables` are the options that are tables, which cross as columns.
    #[staticmethod]
    #[pyo3(signature = (name, inputs, options, tables = Vec::new()))]
    fn apply(
        py: Python<'_>,
        name: &str,
        inputs: Vec<Bound<'_, Self>>,
        options: &Bound<'_, PyDict>,
        tables: Vec<(String, Columns<'_>)>,
    ) -> PyResult<Self> {
        let Call { inputs, options } = Call::new(&inputs, options)?;
        let arguments = with_tables(options, tables)?;
        detached(py, || declaration(name)?.apply(&inputs, arguments)).map(Self)
    }

    #[staticmethod]
    fn of_recipe(
        py: Python<'_>,
        text: String,
        attachments: Vec<Bound<'_, Self>>,
    ) -> PyResult<Self> {
        let recipe = Recipe { text, attachments: images(&attachments) };
        detached(py, || recipe.build(declaration)).map(Self)
    }

    /// These pixels, as the copy of `original` that they are.
    fn as_copy_of(&self, original: &Self) -> Self {
        Self(Astype::new(self.0.info().dtype).record(self.0.clone(), Some(&original.0)))
    }

    /// These pixels, as a reconstruction of a movie that is gone.
    fn without_its_movie(&self) -> Self {
        Self(Esrrf::new().record(self.0.clone(), None))
    }

    /// Whether eSRRF is among the last calls that led here, along their first inputs.
    fn is_reconstruction(&self) -> bool {
        let images = std::iter::successors(Some(&self.0), |image| image.history()?.inputs.first());
        images
            .take(16)
            .any(|image| image.made_by::<Esrrf>().is_some() || image.made_by::<Esrrf3d>().is_some())
    }

    /// The recipe's text, and the description of each array that it refers to.
    fn recipe(&self, py: Python<'_>) -> PyResult<(String, Vec<Py<PyAny>>)> {
        let recipe = self.0.recipe().map_err(to_python)?;
        let describe = |image: &Image| {
            let mut source: &dyn Any = &**image.as_source()?;
            if let Some(holder) = source.downcast_ref::<Holder>() {
                source = &*holder.stand_in;
            }
            let borrowed = || {
                Some(
                    &source
                        .downcast_ref::<StridedArray>()?
                        .owner()
                        .downcast_ref::<Owner>()?
                        .description,
                )
            };
            let on_card = || {
                Some(
                    &source
                        .downcast_ref::<DeviceArray>()?
                        .owner()
                        .downcast_ref::<Lent>()?
                        .description,
                )
            };
            source
                .downcast_ref::<Sliced>()
                .map(|sliced| &sliced.description)
                .or_else(borrowed)
                .or_else(on_card)
                .map(|description| description.clone_ref(py))
        };
        let describe_any = |image: &Image| {
            if Persisted::behind(image).is_some() {
                let module = py.import("voxelmill._persisted")?;
                return Ok(module.call_method1("describe", (Self(image.clone()),))?.unbind());
            }
            describe(image)
                .ok_or_else(|| to_python(Error::internal("an attachment is not Python's")))
        };
        let descriptions = recipe.attachments.iter().map(describe_any).collect::<PyResult<_>>()?;
        Ok((recipe.text, descriptions))
    }

    /// The ranges along `axis` of the source that this range of the image depends on.
    fn reach(&self, axis: &str, start: usize, stop: usize) -> PyResult<Vec<(usize, usize)>> {
        let axis = Axis::parse(axis).map_err(to_python)?.index();
        let region = Region::whole(self.0.info().shape).with_range(axis, start..stop);
        let cover = self
            .0
            .source_need(region)
            .ok_or_else(|| to_python(Error::internal("an image is not a plain chain")))?;
        Ok(cover.0[axis].ranges().iter().map(|range| (range.start, range.end)).collect())
    }

    /// Whether `reach` can be asked: it is a chain of local steps on one source.
    fn is_chain(&self) -> bool {
        let shape = self.0.info().shape;
        shape.contains(&0) || self.0.source_need(Region::whole(shape)).is_some()
    }

    /// Whether any part of it takes a pass over a whole image.
    fn has_stages(&self) -> bool {
        self.0.has_stages()
    }

    /// The most steps on a path back to a source.
    fn depth(&self) -> usize {
        self.0.depth()
    }

    /// How many images the call that made it was given.
    fn input_count(&self) -> usize {
        self.0.history().map_or(0, |history| history.inputs.len())
    }

    fn source_count(&self) -> usize {
        self.0.sources().len()
    }

    fn is_persisted(&self) -> bool {
        Persisted::behind(&self.0).is_some()
    }

    /// The letters of the axes along which it broadcasts a reduction.
    fn broadcast_axes(&self) -> String {
        voxelmill_engine::broadcast_axes(&self.0).to_string()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.files()
    }

    fn fingerprint(&self, py: Python<'_>) -> PyResult<Option<String>> {
        detached(py, || Ok(self.0.fingerprint()?.map(|hash| format!("{hash:032x}"))))
    }

    #[getter]
    fn axes(&self) -> String {
        self.0.info().axes.iter().map(Axis::letter).collect()
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let info = self.0.info();
        PyTuple::new(py, info.axes.pick(&info.shape))
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.info().dtype.name()
    }

    #[getter]
    fn is_labels(&self) -> bool {
        self.0.info().is_labels
    }

    /// The other facts as JSON, with one entry per axis in each list.
    fn info(&self) -> String {
        let info = self.0.info();
        let facts = json!({
            "spacing": info.axes.pick(&info.spacing),
            "origin": info.axes.pick(&info.origin),
            "channels": info.channels,
            "wavelengths": info.light,
            "optics": info.optics,
            "geometry": info.geometry,
            "z_is_guessed": info.z_is_guessed,
        });
        facts.to_string()
    }
}

pub fn images(graphs: &[Bound<'_, Graph>]) -> Vec<Image> {
    graphs.iter().map(|graph| graph.get().0.clone()).collect()
}
