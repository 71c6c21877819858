//! Gathering each output's stacks into one OME-Zarr image of the experiment.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use voxelmill_core::{Axis, Error, Geometry, Result};
use voxelmill_engine::{Image, Monitor, Session, Settings};
use voxelmill_ops::MIN_SIDE;
use voxelmill_ops::api::{AlignChannels, Astype, CorrectBleaching, CorrectDrift};
use voxelmill_ops::declare::Operation;

use super::discover::Experiment;
use super::options::Options;
use super::products::Product;
use crate::OpenOptions;
use crate::batch::{self, scene_path};
use crate::mosaic::{Finding, SeamFiles, Stitching, open_mosaic, stitch};
use crate::save::save_graphs;

/// What is done to the views from the coverslip as a whole, in this order.
#[derive(Clone, Copy, Default, PartialEq)]
#[allow(clippy::struct_excessive_bools)]
pub struct Joining {
    pub stitch: bool,
    /// Of tiles that only their names place.
    pub overlap: Option<f64>,
    pub correct_bleaching: bool,
    pub align_channels: bool,
    pub correct_drift: bool,
}

impl Joining {
    pub fn is_asked(self) -> bool {
        self != Self::default()
    }

    /// The output that is joined. Tiles are stitched while they are still skewed, so that deskewing and
    /// moving them is one interpolation.
    pub fn source(self, is_deconvolved: bool) -> Product {
        match (self.stitch, is_deconvolved) {
            (false, _) => Product::Coverslip,
            (true, false) => Product::Skewed,
            (true, true) => Product::Deconvolved,
        }
    }

    /// Refuses what cannot be done to the experiment in `input`, before any of it is processed.
    pub fn check(self, input: &Path) -> Result<()> {
        // What does not open as one experiment is judged by its results.
        let opening = OpenOptions::new().incomplete(true);
        let (Ok(scenes), Ok(first)) =
            (opening.scenes(input), opening.clone().scene_index(0).open(input))
        else {
            return Ok(());
        };
        let [timepoints, channels, _, height, width] = first.graph.info().shape;
        let across = |scan: Geometry| if scan.skew_axis() == Axis::X { height } else { width };
        let narrowest = first.graph.info().geometry.map_or(height.min(width), across);
        if (self.align_channels || self.correct_drift) && narrowest < MIN_SIDE {
            return Err(Error::input(format!(
                "lattice: {} is only {narrowest} pixels wide, and it takes {MIN_SIDE} to measure a shift. Leave out align_channels and correct_drift.",
                input.display()
            )));
        }
        let needs = [
            (self.stitch, scenes.len(), "stitch", "tile"),
            (self.align_channels, channels, "align_channels", "channel"),
            (self.correct_drift, timepoints, "correct_drift", "timepoint"),
        ];
        match needs.into_iter().find(|&(is_asked, count, ..)| is_asked && count < 2) {
            Some((.., option, noun)) => Err(Error::input(format!(
                "lattice: {} has only one {noun}. Leave out {option}.",
                input.display()
            ))),
            None => Ok(()),
        }
    }

    /// Bleaching is measured before anything moves in from outside, and drift on channels that lie over each other.
    fn corrected(self, mut image: Image) -> Result<Image> {
        if self.correct_bleaching {
            image = CorrectBleaching::new().apply(&image)?;
        }
        if self.align_channels {
            image = AlignChannels::new().apply(&image)?;
        }
        if self.correct_drift {
            image.info().require_axis(Axis::T, "correct_drift")?;
            image = CorrectDrift::new().cval(0.0).apply(&image)?;
        }
        Ok(image)
    }
}

/// Writes `FOLDER.ome.zarr` beside each folder of `outputs`, or one for each scene that it holds.
pub fn gather<'a>(
    outputs: impl Iterator<Item = &'a Path>,
    experiment: Experiment<'_>,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let Experiment { options, output, .. } = experiment;
    let folders: BTreeSet<PathBuf> = outputs.filter_map(Path::parent).map(PathBuf::from).collect();
    let joined = options.joining.source(options.deconvolution.is_some());
    let time_steps = experiment.time_steps()?;
    for folder in &folders {
        // Timepoints may have been chosen, and the last may lack a channel.
        let mut reading = vec![("incomplete".into(), "true".into())];
        let source = folder.strip_prefix(output).ok().and_then(Path::parent);
        if let Some(seconds) = time_steps.get(source.unwrap_or(Path::new(""))) {
            reading.push(("spacing".into(), format!("t={seconds}")));
        }
        let views = folder.with_file_name(Product::Coverslip.name());
        let is_joining = options.joining.is_asked();
        let mut write = |name: &Path, joining| {
            let store = Store { path: name.with_added_extension("ome.zarr"), joining, options };
            store.write(folder, &reading, settings, monitor)
        };
        if is_joining && folder.ends_with(joined.name()) {
            write(&views, options.joining)?;
        }
        if options.one_store && !(is_joining && *folder == views) {
            write(folder, Joining::default())?;
        }
    }
    Ok(())
}

struct Store<'a> {
    path: PathBuf,
    joining: Joining,
    options: &'a Options,
}

impl Store<'_> {
    fn write(
        &self,
        folder: &Path,
        reading: &batch::Reading,
        settings: &Settings,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let Self { path, joining, options } = self;
        if joining.stitch {
            let finding = Finding { overlap: joining.overlap, ..Finding::default() };
            let mosaic = open_mosaic(folder, &finding, &batch::open_options(reading)?)?.0;
            let seams =
                SeamFiles::create(path, options.batch.overwrite || options.batch.resume, &[])?;
            let here = Settings { cluster: None, ..settings.clone() };
            let (fused, alignment, _) =
                stitch(&mosaic, &Stitching::default(), &mut Session::new(&here, monitor))?;
            self.save(fused, path.clone(), settings, monitor)?;
            return seams.finish(&alignment);
        }
        let scenes = batch::scenes(folder, reading)?;
        for (index, (_, opening)) in scenes.iter().enumerate() {
            let image = opening.open(folder)?;
            image.notices.iter().try_for_each(|notice| monitor.notice(notice))?;
            let path = if scenes.len() > 1 { scene_path(path, index) } else { path.clone() };
            self.save(image.graph, path, settings, monitor)?;
        }
        Ok(())
    }

    fn save(
        &self,
        image: Image,
        path: PathBuf,
        settings: &Settings,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let Options { batch, dtype, .. } = self.options;
        let saving = batch.saving(&path, batch.overwrite);
        let mut image = self.joining.corrected(image)?;
        if let Some(dtype) = *dtype {
            image = Astype::new(dtype).apply(&image)?;
        }
        save_graphs(&[(path, image)], &saving, settings, monitor).map(drop)
    }
}
