//! Finding each channel's PSF, and preparing it.

use std::path::{Path, PathBuf};

use serde_json::json;
use voxelmill_core::{Axis, Error, ImageInfo, Result};
use voxelmill_io::janelia::Acquisition;
use voxelmill_io::janelia::{StackName, has_extension};
use voxelmill_ops::api::Deconvolve;
use voxelmill_ops::deconvolve::Series;

use super::discover::{Channel, open_volume};
use super::options::Deconvolution;
use super::products::call;
use super::tree::{entries, is_psf_folder, walk};
use crate::OpenOptions;

/// `PSF` lies beside `Stacks`, which holds the series, which hold the files.
const FOLDERS_UP: usize = 3;

/// In place of a path, this asks for the theoretical PSF of the data's own optics.
const AUTO: &str = "auto";

pub struct Psf {
    pub path: PathBuf,
    pub series: Series,
    /// `None` where the data has no shear, so that it does not matter.
    pub is_skewed: Option<bool>,
    /// µm between its planes, if that is known.
    pub step: Option<f64>,
}

/// The error for several PSFs where one is needed.
pub fn rivalry<'a>(whom: &str, key: &str, paths: impl Iterator<Item = &'a PathBuf>) -> Error {
    let lines: Vec<_> = paths.map(|path| format!("  --psf {key}={}", path.display())).collect();
    Error::input(format!(
        "There are {} candidates for the PSF of {whom}. Settle it with --psf CHANNEL=PATH, as one of:\n{}",
        lines.len(),
        lines.join("\n")
    ))
}

/// What is given for this channel in particular: by its name, or else by its index.
fn own_path<'a>(asked: &'a Deconvolution, channel: &Channel) -> Option<&'a PathBuf> {
    keyed(asked, |key| key == channel.name).or_else(|| keyed(asked, |key| channel.has_index(key)))
}

fn keyed(asked: &Deconvolution, matches: impl Fn(&str) -> bool) -> Option<&PathBuf> {
    let found = asked.psfs.iter().find(|(key, _)| key.as_deref().is_some_and(&matches));
    found.map(|(_, path)| path)
}

/// The folder called `PSF` that is nearest to `file`.
fn psf_folder(file: &Path) -> Option<PathBuf> {
    let file = std::path::absolute(file).ok()?;
    let folders = file.ancestors().skip(1).take(FOLDERS_UP);
    let inner = folders.filter_map(|folder| entries(folder).ok()).flatten();
    inner.into_iter().find(|path| is_psf_folder(path) && path.is_dir())
}

/// The beads below `folder`, of one wavelength or of any. Those scanned by the galvo come first,
/// as they hold the whole PSF at any step.
fn beads_in(folder: &Path, wavelength: Option<usize>) -> Result<Vec<PathBuf>> {
    let within =
        |file: &Path| file.strip_prefix(folder).unwrap_or(file).to_string_lossy().to_lowercase();
    let suits = |file: &Path| match (wavelength, StackName::parse(file)) {
        (None, _) => true,
        (Some(wanted), Some(name)) => name.wavelength == wanted,
        (Some(wanted), None) => within(file)
            .split(|letter: char| !letter.is_ascii_digit())
            .any(|run| run == wanted.to_string()),
    };
    let (mut beads, _) =
        walk(folder, |file| has_extension(file, &["tif", "tiff"]) && suits(file), |_| false)?;
    let is_galvo = |file: &PathBuf| within(file).split(['/', '\\']).any(|name| name == "galvo");
    if beads.iter().any(is_galvo) {
        beads.retain(is_galvo);
    }
    Ok(beads)
}

/// The file for `channel`, whose first stack is in `file`. `known` has the channels in use.
pub fn find(
    asked: &Deconvolution,
    channel: &Channel,
    file: &Path,
    known: &[Channel],
) -> Result<PathBuf> {
    let own = own_path(asked, channel);
    let given = own.or_else(|| keyed(asked, |key| channel.has_wavelength(key)));
    let for_all = asked.psfs.iter().find(|(key, _)| key.is_none()).map(|(_, path)| path.clone());
    let is_image = |path: &PathBuf| !path.is_dir() || has_extension(path, &["zarr"]);
    if for_all.as_deref() == Some(Path::new(AUTO)) && given.is_none() {
        return Ok(AUTO.into());
    } else if let Some(path) = for_all.clone().filter(|path| given.is_none() && is_image(path)) {
        return Ok(path);
    }
    let is_twin = |other: &&Channel| {
        (&other.series, other.wavelength) == (&channel.series, channel.wavelength)
            && *other != channel
            && own_path(asked, other).is_none()
    };
    if let Some(twin) =
        known.iter().find(is_twin).filter(|_| own.is_none() && channel.wavelength.is_some())
    {
        return Err(Error::input(format!(
            "{channel} and {twin} have one excitation, so it cannot choose their PSFs. Give each its own with --psf CHANNEL=PATH, as in --psf \"{}=bead.tif\".",
            channel.name
        )));
    }
    let mut beads = match (given, for_all.or_else(|| psf_folder(file)), channel.wavelength) {
        (Some(path), ..) if is_image(path) => return Ok(path.clone()),
        (Some(folder), ..) => beads_in(folder, None)?,
        (None, Some(folder), Some(wavelength)) => beads_in(&folder, Some(wavelength))?,
        _ => Vec::new(),
    };
    let is_alone =
        !known.iter().any(|other| other != channel && other.wavelength == channel.wavelength);
    let key =
        channel.wavelength.filter(|_| is_alone).map_or(channel.name.clone(), |nm| nm.to_string());
    match beads.len() {
        0 => Err(Error::input(format!(
            "No PSF was found for {channel}. Give one with --psf {key}=PATH."
        ))),
        1 => Ok(beads.remove(0)),
        _ => Err(rivalry(&channel.to_string(), &key, beads.iter())),
    }
}

/// Opens a bead for the raw `data`. `deconvolve` resamples and shears it as needed. With
/// `is_turned` the user has corrected the direction in the data's settings, and so in the bead's.
pub fn prepare(
    path: PathBuf,
    asked: &Deconvolution,
    data: &ImageInfo,
    is_turned: bool,
) -> Result<Psf> {
    if path == Path::new(AUTO) {
        if asked.psf_skewed.is_some() || asked.psf_step.is_some() || asked.psf_prepared {
            return Err(Error::input(
                "--psf auto needs no --psf-skewed, --psf-step or --psf-prepared. Leave them out.",
            ));
        }
        return Ok(Psf {
            path,
            series: Series::new(asked.with_psf(None)?),
            is_skewed: Some(false),
            step: None,
        });
    }
    let plain = open_volume(&path, OpenOptions::new())?;
    let settings = Acquisition::beside(&path, true)?;
    let own = plain.info();
    let channel = StackName::parse(&path).map_or(0, |name| name.channel);
    let settings = settings.filter(|_| own.geometry.is_none());
    let is_skewed =
        (asked.psf_skewed).or(own.geometry.map(|geometry| geometry.is_skewed())).or(settings
            .as_ref()
            .and_then(Acquisition::is_objective_scan)
            .map(|is_straight| !is_straight));
    let step = (asked.psf_step)
        .or(settings.as_ref().and_then(|settings| settings.step(channel)))
        .or(own.spacing[Axis::Z.index()]);
    let missing = [
        (is_skewed.is_none() && data.geometry.is_some_and(|geometry| geometry.is_skewed()))
            .then_some("--psf-skewed true if the sample moved, as for the data, or false if the objective did"),
        (step.is_none() && is_skewed != Some(true)).then_some("--psf-step, the µm between its planes"),
    ];
    let missing: Vec<_> = missing.into_iter().flatten().collect();
    if !missing.is_empty() {
        let path = path.display();
        let missing = missing.join("; and ");
        return Err(Error::input(format!(
            "The PSF {path} does not tell how it was taken. Give {missing}."
        )));
    }
    // A bead with settings of its own was taken with the data's camera, whose pixel the user may
    // have corrected.
    let is_calibrated = settings.is_none() && own.spacing[Axis::X.index()].is_some();
    let pixels = if is_calibrated { own.spacing } else { data.spacing };
    let spacing = [('z', step), ('y', pixels[Axis::Y.index()]), ('x', pixels[Axis::X.index()])];
    let known = spacing.into_iter().filter_map(|(axis, size)| Some((axis, size?)));
    let mut image = open_volume(
        &path,
        known.fold(OpenOptions::new(), |how, (axis, size)| how.spacing(axis, size)),
    )?;
    let scanned = settings
        .filter(|settings| is_skewed == Some(true) && settings.is_objective_scan() == Some(false));
    if let (Some(settings), Some(raw), Some(_)) = (scanned, data.geometry, step) {
        // It may have been scanned the other way.
        let told = settings.geometry(channel)["reverse"].as_bool().unwrap_or(false);
        let reverse = told != is_turned;
        image = call(
            "with_geometry",
            &[&image],
            json!({ "angle": raw.angle, "skew": raw.skew, "reverse": reverse }),
        )?;
    }
    if !asked.psf_prepared {
        let blame = |error: Error| Error::new(error.kind(), format!("{}: {error}", path.display()));
        image = call("prepare_psf", &[&image], json!({})).map_err(blame)?;
    }
    let options = asked.with_psf(Some(&image))?;
    let options = is_skewed.into_iter().fold(options, Deconvolve::psf_skewed);
    Ok(Psf { path, series: Series::new(options), is_skewed, step })
}
