//! `theoretical_psf`: the facts that a PSF needs, from the options or from an image.

use std::array::from_fn;

use voxelmill_core::{Axes, Axis, DType, Error, Geometry, ImageInfo, Modality, Optics, Result};
use voxelmill_engine::{Correction, Image};

use super::diffraction::{Confocal, Objective, Sample};
use super::missing::{Fact, Missing};
use super::prepare::spacing_option;
use crate::declare::{Call, Choice, Generator, operation};
use crate::deconvolve::volume::largest;
use crate::params::Sizes;
use crate::recipe::Recorded;

/// A kind of fluorescence microscope.
#[derive(Choice, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Microscope {
    /// The whole sample is lit.
    Widefield,
    /// A scanned point or a spinning disk, with a pinhole.
    Confocal,
    /// Only the focal plane is lit.
    LightSheet,
}

/// Compute the PSF of an ideal objective, for when no bead was measured.
///
/// The model is scalar diffraction, averaged over each camera pixel. Its only aberration is that of
/// a sample whose refractive index differs from the immersion's (Gibson and Lanni).
///
/// # Returns
/// float32 with a sum of one in each channel, which knows its spacing. ``np.asarray`` gives the
/// values.
///
/// # Examples
/// ```python
/// >>> psf = vm.theoretical_psf(na=1.1, wavelength=520, refractive_index=1.33, spacing=0.2)
/// >>> psf.shape
/// (101, 101, 101)
/// ```
#[operation(inputs = 0)]
pub struct TheoreticalPsf {
    /// An image whose optics, wavelengths and spacing stand for the options that are left out. The
    /// PSF then has its channels, and is no larger than it needs.
    pub like: Option<Image>,
    /// The detection objective's numerical aperture.
    #[param(min = 0.01)]
    pub na: Option<f64>,
    /// The emission wavelength in nm.
    #[param(min = 100, max = 5000, expected = "in nm, from 100 to 5000")]
    pub wavelength: Option<f64>,
    /// That of the immersion medium: 1 for air, 1.33 for water and 1.518 for oil.
    #[param(min = 1, max = 3)]
    pub refractive_index: Option<f64>,
    /// In µm, along z, y and x. Along y and x alone, it gives the focal plane.
    pub spacing: Option<Sizes>,
    /// In voxels. By default the PSF reaches far enough along z to hold a widefield microscope's
    /// haze, and `deconvolve` uses as much of it as the stack is deep.
    pub shape: Option<Sizes>,
    /// By default confocal with a pinhole, a light sheet with a thickness, and otherwise widefield.
    pub modality: Option<Microscope>,
    /// The full width at half maximum of a Gaussian light sheet, in µm.
    #[param(above = 0, expected = "positive µm")]
    pub sheet_thickness: Option<f64>,
    /// The diameter of a confocal pinhole, in Airy units.
    #[param(min = 0, max = 100, expected = "in Airy units, up to 100")]
    pub pinhole: Option<f64>,
    /// The excitation wavelength of a confocal microscope in nm. By default, the emission's.
    #[param(min = 100, max = 5000, expected = "in nm, from 100 to 5000")]
    pub excitation: Option<f64>,
    /// The refractive index of the sample, if it differs from the immersion's.
    #[param(min = 1, max = 3)]
    pub sample_index: Option<f64>,
    /// How far below the coverslip the point lies in such a sample, in µm. By default, half the
    /// depth of `like`.
    #[param(min = 0, max = 10_000)]
    pub depth: Option<f64>,
}

const DEFAULT_SIZE: Correction = Correction {
    key: "size of the theoretical PSF",
    reason: "the default size of theoretical_psf, which left out most of the haze",
};

impl Generator for TheoreticalPsf {
    fn build(&self, call: &Call<'_>) -> Result<Image> {
        Request { options: self, like: self.like.as_ref().map(Image::info), call }.compute()
    }
}

impl TheoreticalPsf {
    /// What `psf="auto"` stands for in `call`.
    pub(super) fn for_data(data: &ImageInfo, call: &Call<'_>) -> Result<Image> {
        Request { options: &Self::new(), like: Some(data), call }.compute()
    }
}

struct Request<'a> {
    options: &'a TheoreticalPsf,
    like: Option<&'a ImageInfo>,
    call: &'a Call<'a>,
}

impl Request<'_> {
    fn modality(&self, stated: Optics, missing: &mut Missing) -> Result<Option<Modality>> {
        let TheoreticalPsf { modality, sheet_thickness, pinhole, excitation, .. } = *self.options;
        let is_scan = self.like.is_some_and(|like| like.geometry.is_some());
        let found = match modality {
            Some(Microscope::Widefield) => Some(Modality::Widefield),
            Some(Microscope::Confocal) => Some(Modality::Confocal),
            Some(Microscope::LightSheet) => Some(Modality::LightSheet),
            None => (sheet_thickness.map(|_| Modality::LightSheet))
                .or(pinhole.map(|_| Modality::Confocal))
                .or(stated.modality)
                .or((is_scan || stated.sheet_thickness.is_some()).then_some(Modality::LightSheet))
                .or(stated.pinhole.map(|_| Modality::Confocal))
                .or(self.like.is_none().then_some(Modality::Widefield)),
        };
        let Some(found) = found else {
            missing.add(Fact::Modality);
            return Ok(None);
        };
        for (option, value, owner, name) in [
            ("sheet_thickness", sheet_thickness, Modality::LightSheet, "light_sheet"),
            ("pinhole", pinhole, Modality::Confocal, "confocal"),
            ("excitation", excitation, Modality::Confocal, "confocal"),
        ] {
            if value.is_some() && found != owner {
                return Err(self
                    .call
                    .refuse(option, &format!("left out unless modality is {name}")));
            }
        }
        Ok(Some(found))
    }

    /// It is of no use if a fact was added to `missing`.
    fn objective(&self, channel: usize, missing: &mut Missing) -> Result<Objective> {
        let options = self.options;
        let stated = self.like.map(|like| like.optics).unwrap_or_default();
        let light = self.like.and_then(|like| like.light.get(channel)).copied().unwrap_or_default();
        let na = missing.need(options.na.or(stated.na), Fact::Na);
        let wavelength = missing.need(options.wavelength.or(light.emission), Fact::Emission);
        let index =
            missing.need(options.refractive_index.or(stated.immersion_index), Fact::Immersion);
        if na >= index {
            return Err(Error::input(format!(
                "{}: na must be below the refractive index of {index}, but is {na}.",
                self.call.operation()
            )));
        }
        let (mut sheet, mut confocal) = (None, None);
        match self.modality(stated, missing)? {
            None | Some(Modality::Widefield) => {}
            Some(Modality::LightSheet) => {
                let thickness = options.sheet_thickness.or(stated.sheet_thickness);
                sheet = Some(missing.need(thickness, Fact::SheetThickness));
            }
            Some(Modality::Confocal) => {
                let pinhole = options.pinhole.or(stated.pinhole);
                let pinhole = missing.need(pinhole, Fact::Pinhole);
                let excitation = options.excitation.or(light.excitation).unwrap_or(wavelength);
                confocal = Some(Confocal { excitation: excitation / 1000.0, pinhole });
            }
        }
        let sample = match options.sample_index.or(stated.sample_index) {
            Some(index) => {
                let half =
                    |like: &ImageInfo| Some(like.shape[2] as f64 * plane_distance(like)? / 2.0);
                let depth = options.depth.or(self.like.and_then(half));
                Some(Sample { index, depth: missing.need(depth, Fact::Depth) })
            }
            None if options.depth.is_some() => {
                return Err(self.call.refuse("depth", "left out unless sample_index is given"));
            }
            None => None,
        };
        let sample = sample.filter(|sample| (sample.index - index).abs() > 1e-9);
        Ok(Objective { na, wavelength: wavelength / 1000.0, index, sheet, confocal, sample })
    }

    /// The description of the PSF, but for its size in space.
    fn grid(&self, missing: &mut Missing) -> Result<ImageInfo> {
        let axes: Axes = Axis::SPATIAL.into_iter().collect();
        let mut info = ImageInfo::new(axes, [1; 5], DType::F32);
        let given = self.options.spacing.as_ref();
        let given = given.map(|sizes| spacing_option(sizes, &info, self.call.blame("spacing")));
        let mut spacing = given.transpose()?.unwrap_or_default();
        if let Some(like) = self.like {
            if like.geometry.is_some_and(|geometry| geometry.deskewed) {
                return Err(Error::input(format!(
                    "{}: the image is deskewed, so its PSF is tilted. Deconvolve before deskewing.",
                    self.call.operation()
                )));
            }
            let stated = [plane_distance(like), like.spacing[3], like.spacing[4]];
            spacing = from_fn(|axis| spacing[axis].or(stated[axis]));
            if like.shape[2] > 1 && spacing[0].is_none() {
                missing.add(Fact::PlaneDistance);
            }
            spacing[0] = spacing[0].filter(|_| like.shape[2] > 1);
            // The planes are square to the objective, whatever the scan.
            let upright = |(raw, step)| Geometry { step, objective: true, reverse: false, ..raw };
            info.geometry = like.geometry.zip(spacing[0]).map(upright);
            if like.axes.contains(Axis::C) {
                (info.axes, info.shape[1]) = (axes.with(Axis::C), like.shape[1]);
            }
            (info.channels, info.light) = (like.channels.clone(), like.light.clone());
            for light in &mut info.light {
                light.emission = self.options.wavelength.or(light.emission);
            }
        }
        match spacing {
            [_, Some(_), Some(_)] => info.spacing[2..].copy_from_slice(&spacing),
            _ if self.options.spacing.is_some() => {
                return Err(self.call.refuse("spacing", "given along y and x at least"));
            }
            _ => missing.add(Fact::PixelSize),
        }
        if spacing[0].is_none() && missing.is_empty() {
            if self.options.sheet_thickness.is_some() {
                return Err(self.call.refuse("sheet_thickness", "left out unless spacing has a z"));
            }
            info.axes = info.axes.without(Axis::Z);
        }
        Ok(info)
    }

    fn given_shape(&self, info: &ImageInfo) -> Result<[Option<usize>; 3]> {
        let mut given = [None; 3];
        let Some(shape) = &self.options.shape else { return Ok(given) };
        let axes = info.axes.spatial();
        for (axis, length) in shape.by_axis(info, self.call.blame("shape"))? {
            if !(axes.contains(axis) && length.fract() == 0.0 && (1.0..1e9).contains(&length)) {
                let expected = format!("whole numbers of voxels along the axes \"{axes}\"");
                return Err(self.call.refuse("shape", &expected));
            }
            given[axis.index() - 2] = Some(length as usize);
        }
        Ok(given)
    }

    fn compute(&self) -> Result<Image> {
        let channels = 0..self.like.map_or(1, |like| like.shape[1]).max(1);
        let mut missing = Missing::default();
        let objectives: Vec<_> =
            channels.map(|c| self.objective(c, &mut missing)).collect::<Result<_>>()?;
        let mut info = self.grid(&mut missing)?;
        if !missing.is_empty() {
            return Err(missing.error(self.like, self.call));
        }
        let spacing = from_fn(|axis| info.spacing[axis + 2].unwrap_or(0.0));
        let given = self.given_shape(&info)?;
        let shape_of = |objective: &Objective| {
            let shape = objective.default_shape(given, spacing);
            let needed = self.like.map_or(shape, |like| {
                let [planes, rows, columns] = needed_shape(objective, like, spacing);
                let [.., height, width] = like.shape.map(|length| 2 * length.max(1) - 1);
                [planes, rows.min(height), columns.min(width)]
            });
            from_fn(|axis| given[axis].unwrap_or(shape[axis].min(needed[axis])))
        };
        let shape = largest(objectives.iter().map(shape_of));
        let mut values = Vec::new();
        for objective in &objectives {
            let psf = objective.psf(shape, spacing).ok_or_else(|| {
                Error::input(format!(
                    "{}: a PSF of shape {shape:?} at this spacing is too much to compute. Check that spacing is in µm, or give theoretical_psf a smaller shape.",
                    self.call.operation()
                ))
            })?;
            values.extend(psf.values);
        }
        info.shape = [1, objectives.len(), shape[0], shape[1], shape[2]];
        let image = Image::of_values(info, values);
        let shortest = objectives[0].shortest_shape(spacing);
        let has_grown = (0..3).any(|axis| given[axis].is_none() && shape[axis] > shortest[axis]);
        Ok(if has_grown && self.like.is_none() { image.corrected(DEFAULT_SIZE) } else { image })
    }
}

fn plane_distance(stack: &ImageInfo) -> Option<f64> {
    let skewed = stack.geometry.filter(Geometry::is_skewed);
    skewed.as_ref().map(Geometry::plane_distance).or(stack.spacing[2])
}

/// The shape that spans the largest distance between two of the stack's planes.
fn needed_shape(objective: &Objective, stack: &ImageInfo, spacing: [f64; 3]) -> [usize; 3] {
    let depth =
        stack.shape[2].saturating_sub(1) as f64 * plane_distance(stack).unwrap_or(spacing[0]);
    largest([objective.shape(depth, spacing), objective.shortest_shape(spacing)].into_iter())
}

/// How far a default-sized `theoretical_psf` needs to reach for a stack. None for any other PSF,
/// which is used whole.
pub fn reach_for_stack(psf: &Image, stack: &ImageInfo, call: &Call<'_>) -> Option<[usize; 3]> {
    let options = psf.made_by::<TheoreticalPsf>();
    let options = options.filter(|made| made.shape.is_none() && made.like.is_none())?;
    let objective =
        Request { options, like: None, call }.objective(0, &mut Missing::default()).ok()?;
    let spacing = from_fn(|axis| psf.info().spacing[axis + 2].unwrap_or(0.0));
    let shape = needed_shape(&objective, stack, spacing);
    Some(from_fn(|axis| shape[axis].min(psf.info().shape[axis + 2]) / 2))
}
