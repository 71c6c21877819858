//! Planning, computing and saving images.

use std::env;
use std::path::Path;
use std::sync::Arc;

use ndarray::ArrayD;
use voxelmill_core::{
    Error, ErrorKind, ImageInfo, Result, StridedArray, Tables, format_bytes, host, parse_bytes,
    voxels,
};
use voxelmill_engine::{
    Devices, KeepLevel, Monitor, Plan, Progress, Report, Session, Settings, persist,
};
use voxelmill_ops::api::Astype;
use voxelmill_ops::declare::{Analysis, Operation};

use crate::custom::Writing;
use crate::save::{plan_graph, save_graphs};
use crate::{Image, Pixel, SaveOptions, Sink};

type Watcher<'a> = &'a (dyn Fn(&Progress) -> bool + Sync);

/// Where and within what limits images are computed. What is not set here comes from
/// `VOXELMILL_DEVICE`, `VOXELMILL_MEMORY` and `VOXELMILL_HOST_MEMORY`.
#[derive(Clone, Default)]
pub struct Runner<'a> {
    device: Option<String>,
    memory: Option<usize>,
    host_memory: Option<usize>,
    pub(crate) watcher: Option<Watcher<'a>>,
}

impl<'a> Runner<'a> {
    /// The best device, and the memory that is free.
    pub fn new() -> Self {
        Self::default()
    }

    /// `"auto"`, an id such as `"opencl:1"` or `"cpu"`, a back end, or part of a name.
    pub fn device(self, device: &str) -> Self {
        Self { device: Some(device.into()), ..self }
    }

    /// Caps the bytes that all threads together use on the device.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Caps the bytes of host memory that are used beside the caller's own arrays.
    pub fn host_memory(self, bytes: usize) -> Self {
        Self { host_memory: Some(bytes), ..self }
    }

    /// Calls `watcher` about twenty times a second during a run. Returning false cancels the run.
    pub fn watch(self, watcher: Watcher<'a>) -> Self {
        Self { watcher: Some(watcher), ..self }
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        settings(self.device.clone(), self.memory, self.host_memory)
    }

    /// What computing `image` would take. Reads no pixels.
    pub fn plan(&self, image: &Image) -> Result<Plan> {
        plan_graph(&image.graph, None, &self.settings()?)
    }

    /// What saving `image` would take, which may be tiled differently. Touches no file.
    pub fn plan_save(
        &self,
        image: &Image,
        path: impl AsRef<Path>,
        options: &SaveOptions,
    ) -> Result<Plan> {
        plan_graph(&image.graph, Some((path.as_ref().into(), options)), &self.settings()?)
    }

    /// The pixels of `image` in C order. `T` must be its element type.
    #[allow(unsafe_code)]
    pub fn to_vec<T: Pixel>(&self, image: &Image) -> Result<(Vec<T>, Report)> {
        let info = image.graph.info();
        image.require_pixel::<T>()?;
        check_result_fits(info)?;
        let pixels = bytemuck::allocation::try_zeroed_vec::<T>(voxels(&info.shape))
            .map_err(|()| too_large(info))?;
        // SAFETY: nothing reads the array during the run, and the engine's writes never overlap.
        let array = Arc::new(unsafe { StridedArray::owning(info.clone(), pixels) });
        let report = voxelmill_engine::write(
            &[(image.graph.clone(), array.clone())],
            &self.settings()?,
            &mut Watch(self.watcher),
        )?;
        let pixels = Arc::into_inner(array).and_then(|array| array.into_owner().downcast().ok());
        Ok((*pixels.ok_or_else(|| Error::internal("a result is still in use"))?, report))
    }
    /// As [`Self::to_vec`], with the image's shape.
    pub fn to_ndarray<T: Pixel>(&self, image: &Image) -> Result<(ArrayD<T>, Report)> {
        let (pixels, report) = self.to_vec(image)?;
        Ok((ArrayD::from_shape_vec(image.shape(), pixels).map_err(Error::internal)?, report))
    }

    /// Computes `image` now, and gives an equal image that reads the result. That stays on the device
    /// while there is room, and otherwise in host memory or a scratch file.
    pub fn persist(&self, image: &Image) -> Result<(Image, Report)> {
        let watch = &mut Watch(self.watcher);
        let (kept, report) = persist(&image.graph, KeepLevel::Always, &self.settings()?, watch)?
            .ok_or_else(|| Error::internal("an image found no place"))?;
        let copy = Astype::new(image.dtype()).record(kept, Some(&image.graph));
        Ok((image.leading_to(copy), report))
    }

    /// Streams `image` to a destination of the caller's own.
    pub fn write<S: Sink>(&self, image: &Image, sink: &Arc<S>) -> Result<Report> {
        image.require_pixel::<S::Pixel>()?;
        let sink = Arc::new(Writing { sink: Arc::clone(sink), axes: image.graph.info().axes });
        voxelmill_engine::write(
            &[(image.graph.clone(), sink)],
            &self.settings()?,
            &mut Watch(self.watcher),
        )
    }

    /// Runs an analysis, and gives its tables by name, the main one first.
    ///
    /// ```
    /// use voxelmill::ops::Measure;
    /// use voxelmill::{Column, Image, Runner};
    ///
    /// let labels = Image::from_vec(vec![1_u8, 1, 0, 1], &[4], "x")?.label()?;
    /// let (tables, _) = Runner::new().analyze(&labels, &Measure::new().properties(["area"]))?;
    /// assert_eq!(tables[0].1.column("area"), Some(&Column::Floats(vec![2.0, 1.0])));
    /// # Ok::<(), voxelmill::Error>(())
    /// ```
    pub fn analyze(&self, image: &Image, analysis: &impl Analysis) -> Result<(Tables, Report)> {
        self.in_session(|session| Ok(analysis.analyze(&image.graph, session)?.tables))
    }

    pub(crate) fn in_session<T>(
        &self,
        work: impl FnOnce(&mut Session<'_>) -> Result<T>,
    ) -> Result<(T, Report)> {
        let settings = self.settings()?;
        let mut watch = Watch(self.watcher);
        let mut session = Session::new(&settings, &mut watch);
        Ok((work(&mut session)?, session.report()))
    }

    /// Writes `image` as OME-Zarr (`.ome.zarr`), OME-TIFF (`.ome.tif`) or ImageJ TIFF (`.tif`).
    /// The output appears only when complete.
    pub fn save(
        &self,
        image: &Image,
        path: impl AsRef<Path>,
        options: &SaveOptions,
    ) -> Result<Report> {
        self.save_all(&[(image, path)], options)
    }

    /// Writes several images in one run. What they have in common is computed once.
    pub fn save_all(
        &self,
        outputs: &[(&Image, impl AsRef<Path>)],
        options: &SaveOptions,
    ) -> Result<Report> {
        let outputs: Vec<_> = outputs
            .iter()
            .map(|(image, path)| (path.as_ref().into(), image.graph.clone()))
            .collect();
        save_graphs(&outputs, options, &self.settings()?, &mut Watch(self.watcher))
    }
}

pub(crate) struct Watch<'a>(pub Option<Watcher<'a>>);

impl Monitor for Watch<'_> {
    fn tick(&mut self, progress: &Progress) -> Result<()> {
        if self.0.is_none_or(|watcher| watcher(progress)) {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Cancelled, "Cancelled by the watcher."))
        }
    }
}

/// The given settings, with the environment's where there are none.
pub fn settings(
    device: Option<String>,
    memory: Option<usize>,
    host_memory: Option<usize>,
) -> Result<Settings> {
    let variable = |name: &str| {
        env::var_os(name)
            .map(|value| value.to_string_lossy().into_owned())
            .filter(|value| !value.trim().is_empty())
    };
    let size = |given: Option<usize>, name: &str| match (given, variable(name)) {
        (None, Some(text)) => {
            parse_bytes(&text).map(Some).map_err(|error| Error::input(format!("{name}: {error}")))
        }
        _ => Ok(given),
    };
    Ok(Settings {
        devices: Devices::Named(
            device.or_else(|| variable("VOXELMILL_DEVICE")).unwrap_or_else(|| "auto".into()),
        ),
        memory: size(memory, "VOXELMILL_MEMORY")?,
        host_memory: size(host_memory, "VOXELMILL_HOST_MEMORY")?,
        cluster: None,
    })
}

fn too_large(info: &ImageInfo) -> Error {
    let size = format_bytes(info.bytes());
    let available = format_bytes(host::memory().available);
    Error::budget(format!(
        "The result takes {size}, and {available} of host memory is available. Use save to stream it to a file, or slice it first."
    ))
}

/// Fails if the image cannot be held in host memory.
pub fn check_result_fits(info: &ImageInfo) -> Result<()> {
    if info.bytes() <= host::memory().available { Ok(()) } else { Err(too_large(info)) }
}
