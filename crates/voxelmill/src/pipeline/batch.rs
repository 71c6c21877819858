//! Running a pipeline file on many images.

use std::path::{Path, PathBuf};
use std::time::Duration;

use voxelmill_core::{Error, Result};
use voxelmill_engine::Settings;
use voxelmill_io::is_pattern;

use super::Pipeline;
use super::workflow::PipelineWorkflow;
use crate::Runner;
use crate::batch::{Destination, Files, Observer, Options, Summary};
use crate::runner::Watch;

/// A pipeline file, the images to run it on, and the folder for its outputs. It does what
/// `voxelmill run` does.
///
/// ```
/// use voxelmill::{Batch, Image, Runner, SaveOptions, Status};
///
/// let folder = tempfile::tempdir()?;
/// let runner = Runner::new().device("cpu");
/// let cells = folder.path().join("cells.tif");
/// runner.save(&Image::from_vec(vec![7_u16; 64], &[8, 8], "yx")?, &cells, &SaveOptions::new())?;
/// let pipeline = folder.path().join("smooth.toml");
/// std::fs::write(&pipeline, r#"
///     version = 1
///     [steps.smooth]
///     operation = "gaussian"
///     sigma = 2
///     output = "{name}_smooth.ome.tif"
/// "#)?;
///
/// let batch = Batch::new(&pipeline, [&cells], folder.path().join("results")).resume(true);
/// batch.run(&runner)?.check()?;
/// assert_eq!(batch.run(&runner)?.inputs[0].status, Status::Skipped);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Batch {
    pipeline: PathBuf,
    out: PathBuf,
    #[doc(hidden)]
    pub files: Files,
    #[doc(hidden)]
    pub options: Options,
}

impl Observer for Watch<'_> {}

impl Batch {
    /// `inputs` are paths or patterns. Each scene of each file is an input of its own.
    pub fn new(
        pipeline: impl AsRef<Path>,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
        out: impl AsRef<Path>,
    ) -> Self {
        let paths = inputs.into_iter().map(|path| path.as_ref().into()).collect();
        Self {
            pipeline: pipeline.as_ref().into(),
            out: out.as_ref().into(),
            files: Files { paths, ..Files::default() },
            options: Options::default(),
        }
    }

    /// Whether existing outputs may be replaced.
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.options.overwrite = overwrite;
        self
    }

    /// Whether to keep what an earlier run finished with the same inputs and steps.
    pub fn resume(mut self, resume: bool) -> Self {
        self.options.resume = resume;
        self
    }

    /// `"none"`, `"blosc"`, `"zstd"`, `"deflate"` or `"lzw"`.
    pub fn compression(mut self, name: &str) -> Self {
        self.options.compression = Some(name.into());
        self
    }

    /// `"0.5"`, the default, or `"0.4"`.
    pub fn ome_zarr_version(mut self, version: &str) -> Self {
        self.options.ome_zarr_version = Some(version.into());
        self
    }

    /// Whether to stop after the checks, with [`Summary::plans`].
    pub fn plan(mut self, plan: bool) -> Self {
        self.options.plan = plan;
        self
    }

    /// Takes files from the inputs, which are folders or patterns, as they are finished. It ends
    /// once none has changed for `idle_timeout`, or when the runner's watcher cancels it.
    pub fn watch(mut self, idle_timeout: Option<Duration>) -> Self {
        self.options.watch = true;
        self.options.idle_timeout = idle_timeout;
        self
    }

    /// Checks every input, and then computes several at a time.
    ///
    /// # Errors
    ///
    /// A mistake in the pipeline, an output in the way, or inputs of which none can be read. An
    /// input that fails beside others is no error: see [`Summary::check`].
    pub fn run(&self, runner: &Runner<'_>) -> Result<Summary> {
        self.run_with(&runner.settings()?, &mut Watch(runner.watcher))
    }

    #[doc(hidden)]
    pub fn run_with(&self, settings: &Settings, observer: &mut dyn Observer) -> Result<Summary> {
        let pipeline = Pipeline::read(&self.pipeline)?;
        let mut files = self.files.clone();
        if files.as_one && !files.paths.iter().any(|path| is_pattern(path)) {
            return Err(Error::input(
                "as_one (--as-one) needs a pattern, such as \"z*.tif\". Put it in quotes, so that the shell does not list its files.",
            ));
        }
        // The caller's choices come last, and so replace the file's.
        files.reading.splice(..0, pipeline.reading.iter().cloned());
        let warnings = pipeline.warnings();
        warnings.iter().try_for_each(|warning| observer.notice(warning))?;
        let workflow = PipelineWorkflow::new(&pipeline, &self.out)?;
        let destination = Destination::Folder(self.out.clone());
        let mut summary =
            files.run(&workflow, self.options.clone(), destination, settings, observer)?;
        summary.notices.splice(..0, warnings);
        Ok(summary)
    }
}
