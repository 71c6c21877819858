//! Checking and writing output files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use voxelmill_core::{ErrorKind, Layout, Result, Sink, StridedArray};
use voxelmill_engine::{Monitor, Plan, Report, Settings};
use voxelmill_io::{Compression, DiskDemand, WriteOptions, is_resumable};

use crate::overlap::{InputIndex, check_apart};
use crate::provenance::{corrected, provenance};
use crate::stamp::deep_fingerprints;

/// Choices about how a file is written.
#[derive(Clone, Debug, Default)]
pub struct SaveOptions {
    overwrite: bool,
    resume: bool,
    pub(crate) compression: Option<String>,
    pub(crate) ome_zarr_version: Option<String>,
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

    /// `"none"`, `"blosc"`, `"zstd"`, `"deflate"` or `"lzw"`.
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

    /// `None` is the format's default.
    #[doc(hidden)]
    pub fn chosen_compression(&self) -> Result<Option<Compression>> {
        self.compression.as_deref().map(str::parse).transpose()
    }

    fn for_writer(
        &self,
        path: &Path,
        image: &voxelmill_engine::Image,
        inputs: &[PathBuf],
    ) -> Result<WriteOptions> {
        let [fingerprint, earlier_fingerprint] =
            if is_resumable(path) { deep_fingerprints(image)? } else { [None; 2] };
        Ok(WriteOptions {
            overwrite: self.overwrite,
            resume: self.resume,
            compression: self.chosen_compression()?,
            ome_zarr_version: self.ome_zarr_version.clone(),
            inputs: inputs.to_vec(),
            fingerprint,
            earlier_fingerprint,
            corrected: corrected([image]),
            provenance: Some(provenance(image)?),
            ..WriteOptions::default()
        })
    }
}

/// Makes every check that saving would, and gives each file's layout and its writer's options.
pub fn check_outputs(
    outputs: &[(PathBuf, voxelmill_engine::Image)],
    options: &SaveOptions,
) -> Result<Vec<(Layout, WriteOptions)>> {
    let inputs: Vec<_> = outputs.iter().flat_map(|(_, image)| image.files()).collect();
    let index = (outputs.len() > 1).then(|| InputIndex::new(&inputs));
    let check = |(path, image): &(PathBuf, voxelmill_engine::Image)| {
        let near = index.as_ref().map(|index| index.near(path));
        let options = options.for_writer(path, image, near.as_ref().unwrap_or(&inputs))?;
        Ok((voxelmill_io::check_output(path, image.info(), &options)?, options))
    };
    let checked: Result<_> = outputs.iter().map(check).collect();
    // Report outputs that clash before one that exists, since overwriting cannot fix them.
    if checked.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Exists) {
        check_apart(outputs.iter().map(|(path, _)| path), &inputs)?;
    }
    let checked = checked?;
    check_space_for_all(outputs, options)?;
    Ok(checked)
}

/// Fails if the outputs of one folder do not fit together.
fn check_space_for_all(
    outputs: &[(PathBuf, voxelmill_engine::Image)],
    options: &SaveOptions,
) -> Result<()> {
    let mut demands = HashMap::<_, DiskDemand>::new();
    for (path, image) in outputs {
        let demand = demands.entry(path.parent().unwrap_or(path)).or_default();
        demand.add(path, image.info(), options.chosen_compression()?);
    }
    demands.iter().try_for_each(|(folder, demand)| demand.check(folder))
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
    if let Some(cluster) = &settings.cluster {
        return crate::cluster::save(cluster, outputs, options, settings, monitor);
    }
    voxelmill_engine::write(&create_sinks(outputs, options)?, settings, monitor)
}

/// Begins each file, and gives it with its image and what the user should know of it.
pub(crate) fn create_sinks(
    outputs: &[(PathBuf, voxelmill_engine::Image)],
    options: &SaveOptions,
) -> Result<Vec<(voxelmill_engine::Image, Arc<dyn Sink>)>> {
    let mut sinks = Vec::new();
    for ((path, image), (_, options)) in outputs.iter().zip(check_outputs(outputs, options)?) {
        sinks.push((
            noted(path, image, &options),
            voxelmill_io::create(path, image.info(), &options)?,
        ));
    }
    Ok(sinks)
}

/// The image, with what the user should know of its file.
pub(crate) fn noted(
    path: &Path,
    image: &voxelmill_engine::Image,
    options: &WriteOptions,
) -> voxelmill_engine::Image {
    let notices = voxelmill_io::notices(path, image.info(), options);
    notices.into_iter().fold(image.clone(), voxelmill_engine::Image::with_notice)
}
