//! Planning, computing and saving images.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use voxelmill_core::{
    Error, ErrorKind, ImageInfo, Layout, Result, StridedArray, format_bytes, host, parse_bytes,
    voxels,
};
use voxelmill_engine::{Devices, Monitor, Plan, Progress, Report, Settings};
use voxelmill_io::{WriteOptions, is_resumable};

use crate::stamp::deep_fingerprint;
use crate::{Image, Pixel};

/// Choices about how a file is written.
#[derive(Clone, Debug, Default)]
pub struct SaveOptions {
    overwrite: bool,
    resume: bool,
    compression: Option<String>,
    ome_zarr_version: Option<String>,
}

impl SaveOptions {
    /// The format's usual compression, and never over an existing file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether an existing file may be replaced.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// `"none"`, `"zstd"`, `"deflate"` or `"lzw"`.
    pub fn compression(self, name: &str) -> Self {
        Self { compression: Some(name.into()), ..self }
    }

    /// Whether an OME-Zarr output that an earlier run left unfinished is completed.
    pub fn resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// `"0.5"`, the default, or `"0.4"`.
    pub fn ome_zarr_version(self, version: &str) -> Self {
        Self { ome_zarr_version: Some(version.into()), ..self }
    }

    fn for_writer(
        &self,
        path: &Path,
        image: &voxelmill_engine::Image,
        inputs: &[PathBuf],
    ) -> Result<WriteOptions> {
        Ok(WriteOptions {
            overwrite: self.overwrite,
            resume: self.resume,
            compression: self.compression.as_deref().map(str::parse).transpose()?,
            ome_zarr_version: self.ome_zarr_version.clone(),
            inputs: inputs.to_vec(),
            fingerprint: if is_resumable(path) { deep_fingerprint(image)? } else { None },
            provenance: Some(image.recipe()?.text),
        })
    }
}

type Watcher<'a> = &'a (dyn Fn(&Progress) -> bool + Sync);

/// Where and within what limits images are computed. What is not set here comes from
/// `VOXELMILL_DEVICE`, `VOXELMILL_MEMORY` and `VOXELMILL_HOST_MEMORY`.
#[derive(Clone, Default)]
pub struct Runner<'a> {
    device: Option<String>,
    memory: Option<usize>,
    host_memory: Option<usize>,
    watcher: Option<Watcher<'a>>,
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

    fn settings(&self) -> Result<Settings> {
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
        if T::DTYPE != info.dtype {
            return Err(Error::input(format!(
                "The image is {}, not {}. Apply \"astype\" first.",
                info.dtype,
                T::DTYPE
            )));
        }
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

    /// Writes `image` as OME-Zarr (`.ome.zarr`), OME-TIFF (`.ome.tif`) or ImageJ TIFF (`.tif`).
    /// The output appears only when complete.
    pub fn save(
        &self,
        image: &Image,
        path: impl AsRef<Path>,
        options: &SaveOptions,
    ) -> Result<Report> {
        save_graphs(
            &[(path.as_ref().into(), image.graph.clone())],
            options,
            &self.settings()?,
            &mut Watch(self.watcher),
        )
    }
}

struct Watch<'a>(Option<Watcher<'a>>);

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
    })
}

fn too_large(info: &ImageInfo) -> Error {
    let (size, available) = (format_bytes(info.bytes()), format_bytes(host::memory().available));
    Error::budget(format!(
        "The result takes {size}, and {available} of host memory is available. Use save to stream it to a file, or slice it first."
    ))
}

/// Fails if the image cannot be held in host memory.
pub fn check_result_fits(info: &ImageInfo) -> Result<()> {
    if info.bytes() <= host::memory().available { Ok(()) } else { Err(too_large(info)) }
}

/// Makes every check that saving would, and gives each file's layout and its writer's options.
pub(crate) fn check_outputs(
    outputs: &[(PathBuf, voxelmill_engine::Image)],
    options: &SaveOptions,
) -> Result<Vec<(Layout, WriteOptions)>> {
    let inputs: Vec<_> = outputs.iter().flat_map(|(_, image)| image.files()).collect();
    let check = |(path, image): &(PathBuf, voxelmill_engine::Image)| {
        let options = options.for_writer(path, image, &inputs)?;
        Ok((voxelmill_io::check_output(path, image.info(), &options)?, options))
    };
    let checked = outputs.iter().map(check).collect::<Result<_>>()?;
    check_apart(outputs.iter().map(|(path, _)| path), &inputs).map(|()| checked)
}

/// Fails if an output is, or lies in, another output or a folder that is being read. Replacing a
/// store would take whatever was written inside it along.
fn check_apart<'a>(outputs: impl Iterator<Item = &'a PathBuf>, inputs: &[PathBuf]) -> Result<()> {
    let resolved = |path: &PathBuf| {
        Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    let outputs: Vec<_> = outputs.filter_map(resolved).collect();
    let folders: Vec<_> = inputs
        .iter()
        .filter(|input| input.is_dir())
        .filter_map(|input| input.canonicalize().ok())
        .collect();
    for (index, output) in outputs.iter().enumerate() {
        let mut others = outputs[..index].iter().chain(&outputs[index + 1..]).chain(&folders);
        if let Some(other) = others.find(|other| output.starts_with(other)) {
            let (path, clash) = (
                output.display(),
                if other == output {
                    "is named twice".into()
                } else {
                    format!("lies inside {}", other.display())
                },
            );
            return Err(Error::input(format!("{path} {clash}. Give each output its own place.")));
        }
    }
    Ok(())
}

/// Plans computing `image` into a file, or else into memory.
pub fn plan_graph(
    image: &voxelmill_engine::Image,
    file: Option<(PathBuf, &SaveOptions)>,
    settings: &Settings,
) -> Result<Plan> {
    let layout = match file {
        Some((path, options)) => check_outputs(&[(path, image.clone())], options)?[0].0,
        None => StridedArray::SINK_LAYOUT,
    };
    voxelmill_engine::plan(image, layout, settings)
}

pub fn save_graphs(
    outputs: &[(PathBuf, voxelmill_engine::Image)],
    options: &SaveOptions,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Report> {
    let mut sinks = Vec::new();
    for ((path, image), (_, options)) in outputs.iter().zip(check_outputs(outputs, options)?) {
        sinks.push((image.clone(), voxelmill_io::create(path, image.info(), &options)?));
    }
    voxelmill_engine::write(&sinks, settings, monitor)
}
