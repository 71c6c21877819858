//! Gathering each output's stacks into one OME-Zarr image of the experiment.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use voxelmill_core::{Axis, Error, Geometry, Result};
use voxelmill_engine::{Image, Monitor, Session, Settings};
use voxelmill_ops::api::{AlignChannels, Astype, CorrectBleaching, CorrectDrift};
use voxelmill_ops::declare::Operation;

use super::discover::Experiment;
use super::products::Product;
use crate::OpenOptions;
use crate::batch::{self, scene_path};
use crate::mosaic::{Finding, SEAMS, Stitching, beside, open_mosaic, stitch};
use crate::save::save_graphs;
use crate::table::{SmallFile, write_csv};

/// Registration and the estimate of drift refuse a narrower image.
const MIN_SIDE: usize = 16;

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
    for folder in folders {
        let is_joined = options.joining.is_asked() && folder.ends_with(Product::Coverslip.name());
        let joining = if is_joined { options.joining } else { Joining::default() };
        let store = folder.with_added_extension("ome.zarr");
        let mut images = Vec::new();
        let mut seams = None;
        // Timepoints may have been chosen, and the last may lack a channel.
        let mut reading = vec![("incomplete".into(), "true".into())];
        let source = folder.strip_prefix(output).ok().and_then(Path::parent);
        if let Some(seconds) = experiment.time_step(source.unwrap_or(Path::new("")))? {
            reading.push(("spacing".into(), format!("t={seconds}")));
        }
        if joining.stitch {
            let finding = Finding { overlap: joining.overlap, ..Finding::default() };
            let mosaic = open_mosaic(&folder, &finding, &batch::open_options(&reading)?)?.0;
            let here = Settings { cluster: None, ..settings.clone() };
            let (fused, alignment, _) =
                stitch(&mosaic, &Stitching::default(), &mut Session::new(&here, monitor))?;
            let replaces = options.batch.overwrite || options.batch.resume;
            let mut table = SmallFile::create(&beside(&store, SEAMS), replaces, &[])?;
            table.append(|to| write_csv(&alignment.table(), true, to))?;
            seams = Some(table);
            images.push(fused);
        } else if is_joined || options.one_store {
            for (_, opening) in batch::scenes(&folder, &reading)? {
                let image = opening.open(&folder)?;
                image.notices.iter().try_for_each(|notice| monitor.notice(notice))?;
                images.push(image.graph);
            }
        }
        let has_several = images.len() > 1;
        for (index, image) in images.into_iter().enumerate() {
            let path = if has_several { scene_path(&store, index) } else { store.clone() };
            let saving = options.batch.saving(&path, options.batch.overwrite);
            let mut image = joining.corrected(image)?;
            if let Some(dtype) = options.dtype {
                image = Astype::new(dtype).apply(&image)?;
            }
            save_graphs(&[(path, image)], &saving, settings, monitor)?;
        }
        seams.map(SmallFile::finish).transpose()?;
    }
    Ok(())
}
