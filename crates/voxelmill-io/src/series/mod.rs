//! A folder or a pattern of files, each a plane or a stack, as one image.

mod agreement;
mod coordinates;
mod experiment;
mod members;
mod names;
mod source;
mod template;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use voxelmill_core::{Axes, Axis, Correction, Error, ImageInfo, Light, Result};

use crate::janelia::StackName;
use crate::natural::Notation;
use crate::open::{Container, Hints, StoredScene};
use crate::recent::OpenCache;
use crate::recognise::recognise_file;
use crate::{calibration, zarr};
use agreement::Agreement;
use coordinates::{Coordinates, Index, Role};
use names::Numbering;
use source::Series;
pub use template::is_template;

const SIGNED_NAMES: Correction = Correction {
    key: "signed file names",
    reason: "the order of files with negative numbers in their names",
};
const CHANNELS_BY_NAME: Correction = Correction {
    key: "series channels by name",
    reason: "the pairing of channels between files that hold them in different orders",
};

/// What a light-sheet run writes, the most finished first.
const PRODUCTS: [&str; 8] =
    ["coverslip", "deconvolved", "sheared", "skewed", "mip_z", "mip_y", "mip_x", "montage"];

pub struct Files {
    /// The folder or pattern.
    path: PathBuf,
    /// At least two.
    members: Vec<PathBuf>,
    numbering: Numbering,
    /// Whether the signs of the numbers decide the order.
    is_ordered_by_sign: bool,
}

pub fn open(path: &Path, hints: Hints) -> Result<Box<dyn Container>> {
    let path = path::absolute(path).map_err(|cause| Error::read_io(path, cause))?;
    if is_template(&path) {
        return Ok(experiment::open(&path, template::list(&path)?, hints));
    }
    let (folder, unsigned) = match members::list(&path) {
        Err(error) if path.is_dir() => {
            let refusal = || Err(members::point_to_subfolders(&path).unwrap_or(error));
            return below(&path, hints).unwrap_or_else(refusal);
        }
        listed => listed?,
    };
    let stores = PRODUCTS.map(|name| OsString::from(format!("{name}.ome.zarr")));
    let is_of_a_scene = |name: &OsString| {
        let product = name.to_str().and_then(|name| name.rsplit_once("_s"));
        product.is_some_and(|(product, _)| PRODUCTS.contains(&product))
    };
    if path.is_dir()
        && unsigned.iter().all(|name| stores.contains(name) || is_of_a_scene(name))
        && let Some(main) = stores.iter().find(|store| unsigned.contains(store))
    {
        return zarr::open(&folder.join(main));
    }
    let mut names = unsigned.clone();
    Notation::of(&unsigned).sort(&mut names);
    let members: Vec<_> = names.iter().map(|name| folder.join(name)).collect();
    let first = recognise_member(&members[0], hints)?;
    if members.len() == 1
        && path.is_dir()
        && !hints.is_literal
        && StackName::parse(&members[0]).is_some()
    {
        return Ok(experiment::open(&path, vec![Coordinates::new(members[0].clone())], hints));
    } else if members.len() == 1 || spans(&*first, &members)? {
        return Ok(first);
    }
    if !hints.is_literal
        && let Some(files) = coordinates::of_files(folder, &members)
    {
        return Ok(experiment::open(&path, files, hints));
    }
    let numbering = names::numbering(&names);
    if hints.is_incomplete
        && matches!(numbering, Numbering::Along(Axis::T) | Numbering::TimesBrokenAfter(_))
    {
        let timepoint = |(number, member): (usize, PathBuf)| {
            let mut file = Coordinates::new(member);
            file.add(Role::Time, Index::of(&number.to_string()));
            file
        };
        return Ok(experiment::open(
            &path,
            members.into_iter().enumerate().map(timepoint).collect(),
            hints,
        ));
    }
    let files = Files { path, members, numbering, is_ordered_by_sign: names != unsigned };
    if let Numbering::BrokenAfter(index) | Numbering::TimesBrokenAfter(index) = files.numbering
        && files.path.is_dir()
    {
        let reason = format!(
            "{}. Choose the files to stack with a pattern, such as {}, or say what their names count, as in {}.",
            files.break_after(index),
            files.path.join("*ch0*.tif").display(),
            files.path.join("cell_{c}_{t}.tif").display()
        );
        return Err(Error::read(&files.path, reason));
    }
    Ok(Box::new(Arc::new(files)))
}

/// The image in the subfolders of a folder that has none itself, if they hold one.
fn below(folder: &Path, hints: Hints) -> Option<Result<Box<dyn Container>>> {
    let mut products = PRODUCTS.iter().map(|name| folder.join(name));
    if let Some(main) = products.find(|product| product.is_dir()) {
        return Some(open(&main, hints));
    }
    let files = coordinates::of_files(folder, &members::in_numbered_folders(folder))?;
    Some(Ok(experiment::open(folder, files, hints)))
}

fn recognise_member(path: &Path, hints: Hints) -> Result<Box<dyn Container>> {
    if zarr::is_node(path) { zarr::open(path) } else { recognise_file(path, hints) }
}

/// Whether one file's own metadata already includes every member, as in an OME-TIFF set.
fn spans(container: &dyn Container, members: &[PathBuf]) -> Result<bool> {
    let mut files = HashSet::new();
    for scene in 0..container.scene_names().len() {
        files.extend(container.open_scene(scene, 0)?.source.files());
    }
    Ok(members.iter().all(|member| files.contains(member)))
}

impl Files {
    fn name(&self, index: usize) -> String {
        self.members[index].file_name().unwrap_or_default().to_string_lossy().into()
    }

    fn break_after(&self, index: usize) -> String {
        format!(
            "its files are not one evenly numbered sequence: {} is followed by {}",
            self.name(index),
            self.name(index + 1)
        )
    }

    fn refusal(&self, problem: &str) -> Error {
        let remedy = "Open it alone, or choose like files with a pattern.";
        Error::read(&self.path, format_args!("{problem}. {remedy}"))
    }

    /// The axis that the names state, if files like `member` can follow each other along it.
    fn stated_axis(&self, member: &ImageInfo) -> Option<Axis> {
        match self.numbering {
            Numbering::Along(Axis::Z) if member.shape[Axis::Z.index()] > 1 => None,
            Numbering::Along(axis) => Some(axis),
            Numbering::TimesBrokenAfter(_) => Some(Axis::T),
            _ => None,
        }
    }

    /// Why the files may not be one stack or time-lapse at all.
    fn doubt(&self, member: &ImageInfo, agreement: &Agreement) -> Option<String> {
        let pair = format!("{} and {}", self.name(0), self.name(1));
        let doubt = match self.numbering {
            Numbering::BrokenAfter(index) | Numbering::TimesBrokenAfter(index) => {
                Some(self.break_after(index))
            }
            Numbering::Fields => Some(format!("{pair} are named like separate fields of view")),
            Numbering::Unlabelled if agreement.has_other_field => {
                Some("its files were taken at different stage positions".into())
            }
            Numbering::Along(_) if self.stated_axis(member).is_none() => {
                Some(format!("{pair} are named like slices, but each is a stack"))
            }
            _ => None,
        };
        doubt.or_else(|| agreement.unlike_stains.clone())
    }

    fn open_member(
        &self,
        index: usize,
        level: usize,
        like: Option<&ImageInfo>,
    ) -> Result<StoredScene> {
        let member = &self.members[index];
        let refused = |problem: &str| self.refusal(&format!("{} {problem}", self.name(index)));
        let container = recognise_member(member, Hints { is_literal: true, ..Hints::default() })?;
        if container.scene_names().len() > 1 {
            return Err(refused("has several scenes"));
        }
        let scene = container.open_scene(0, level)?;
        if scene.source.files().len() > 1 && !member.is_dir() {
            return Err(refused("belongs to a set of files"));
        }
        let info = scene.source.info();
        match like {
            Some(first) if (info.shape, info.dtype) != (first.shape, first.dtype) => {
                Err(refused(&format!(
                    "is {} of shape {:?}, and the first file {} of shape {:?}",
                    info.dtype, info.shape, first.dtype, first.shape
                )))
            }
            _ => Ok(scene),
        }
    }
}

impl Container for Arc<Files> {
    fn format(&self) -> &'static str {
        "series of files"
    }

    fn scene_names(&self) -> Vec<String> {
        vec!["Image:0".into()]
    }

    fn documents(&self) -> Vec<PathBuf> {
        self.members.clone()
    }

    fn open_scene(&self, _: usize, level: usize) -> Result<StoredScene> {
        let first = self.open_member(0, level, None)?.source;
        let member = first.info().clone();
        let is_plane = [Axis::T, Axis::Z].iter().all(|axis| member.shape[axis.index()] == 1);
        let likely = if is_plane { Axis::Z } else { Axis::T };
        let stated = self.stated_axis(&member);
        let axis = stated.unwrap_or(likely);

        let mut layout = first.layout();
        let mut levels = usize::MAX;
        let mut guessed = Axes::from_iter(stated.is_none().then_some(axis));
        let mut agreement = Agreement::new(&member);
        let mut channel_orders = HashMap::new();
        let mut names = Vec::new();
        let mut wavelengths = Vec::new();
        let mut notices = Vec::new();
        let mut corrections = Vec::from_iter(self.is_ordered_by_sign.then_some(SIGNED_NAMES));
        let mut axes_correction =
            (axis != likely && axis != Axis::C).then_some(Correction::NAMED_AXIS);
        let mut needs_axes = None;
        for index in 0..self.members.len() {
            let scene = self.open_member(index, level, Some(&member))?;
            let name = self.name(index);
            let file = scene.source.info();
            let own = scene.source.layout();
            levels = levels.min(scene.levels);
            layout.scratch_bytes = layout.scratch_bytes.max(own.scratch_bytes);
            layout.chunk = std::array::from_fn(|axis| layout.chunk[axis].max(own.chunk[axis]));
            guessed = guessed.iter().chain(scene.guessed.iter()).collect();
            agreement.add_calibration(&name, file, axis);
            if axis == Axis::C {
                names.extend_from_slice(&file.channels);
                wavelengths.extend(wavelengths_of(file));
            } else if let Some(order) =
                agreement.add_channels(&name, file).map_err(|problem| self.refusal(&problem))?
            {
                channel_orders.insert(index, order);
            }
            notices.extend(scene.notices);
            corrections.extend(scene.corrections);
            axes_correction = axes_correction.or(scene.axes_correction);
            needs_axes = needs_axes.or(scene.needs_axes);
        }
        corrections.extend((!channel_orders.is_empty()).then_some(CHANNELS_BY_NAME));
        let needs_axes = needs_axes.or_else(|| self.doubt(&member, &agreement));

        let Agreement { common: mut info, conflicts, .. } = agreement;
        let along = axis.index();
        info.shape[along] = member.shape[along].saturating_mul(self.members.len());
        info.spacing[along] = info.spacing[along].filter(|_| member.shape[along] > 1);
        if axis == Axis::C {
            info.channels = if names.len() == info.shape[along] { names } else { Vec::new() };
            calibration::set_light(&mut info, wavelengths);
        }
        calibration::drop_implausible(&mut info);
        let keeps_t_and_c = is_plane && axis == Axis::T && member.shape[Axis::C.index()] > 1;
        let files = self.clone();
        let recent = OpenCache::new();
        let series = Series { files, level, info, member, axis, channel_orders, layout, recent };
        Ok(StoredScene {
            guessed,
            needs_axes,
            conflicts,
            keeps_t_and_c,
            levels,
            notices,
            corrections,
            axes_correction,
            ..StoredScene::new(series, false)
        })
    }
}

/// One entry per channel, known or not.
fn wavelengths_of(info: &ImageInfo) -> Vec<Light> {
    let mut all = info.light.clone();
    all.resize(info.shape[Axis::C.index()], Light::default());
    all
}
