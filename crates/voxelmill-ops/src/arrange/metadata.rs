//! Describing the same pixels anew.

use voxelmill_core::{Axis, Color, ImageInfo, Light, Optics, Result};
use voxelmill_engine::Image;

use crate::declare::{Call, Operation, operation};
use crate::deconvolve::each_channel;
use crate::params::{Names, Several, Sizes};
use crate::slice::relabel;

/// Name the channels, in order. Where two images meet, their channels are paired by name.
///
/// The result is an `Image` even for an array, which has no place for names.
///
/// # Examples
/// ```python
/// >>> vm.rename_channels(np.zeros((2, 4, 5)), ["DAPI", "GFP"], axes="cyx").channels
/// ('DAPI', 'GFP')
/// ```
#[operation(only_describes)]
pub struct RenameChannels {
    /// One name for each channel, in order.
    pub names: Names,
}

impl Operation for RenameChannels {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        let channels = one_each(&self.names, info, call, "names")?;
        relabel(image, ImageInfo { channels, ..info.clone() })
    }
}

fn one_each(names: &Names, info: &ImageInfo, call: &Call<'_>, option: &str) -> Result<Vec<String>> {
    let count = info.shape[Axis::C.index()];
    if names.0.len() != count || names.0.iter().any(String::is_empty) {
        return Err(call.refuse(option, &format!("{count} name(s), one for each channel")));
    }
    Ok(names.0.clone())
}

/// Add or correct what is known of an image. What is left out stays as it is.
///
/// The result is an `Image` even for an array, which has no place for it.
///
/// # Examples
/// ```python
/// >>> image = vm.with_metadata(np.zeros((4, 5)), spacing=0.1, optics={"na": 1.4})
/// >>> image.spacing, image.optics.na
/// ({'y': 0.1, 'x': 0.1}, 1.4)
/// ```
#[operation(only_describes)]
pub struct WithMetadata {
    /// The distance between voxels in µm, or in seconds for t.
    pub spacing: Option<Sizes>,
    /// The position of the first voxel, along axes that have a spacing.
    pub origin: Option<Sizes>,
    /// One name for each channel, in order.
    pub channels: Option<Names>,
    /// Any of ``na``, ``immersion_index``, ``sample_index``, ``modality``, ``pinhole`` in Airy units
    /// and ``sheet_thickness`` in µm, as in ``na=1.4,modality=confocal``.
    pub optics: Option<Optics>,
    /// The excitation wavelength in nm, for all channels or for each.
    #[param(min = 100, max = 5000, expected = "in nm, from 100 to 5000")]
    pub excitation: Option<Several<f64>>,
    /// The emission wavelength in nm, for all channels or for each.
    #[param(min = 100, max = 5000, expected = "in nm, from 100 to 5000")]
    pub emission: Option<Several<f64>>,
    /// The colour of each channel, as ``#RRGGBB`` or a name such as green or magenta.
    pub colors: Option<Names>,
}

impl Operation for WithMetadata {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let mut info = image.info().clone();
        let by_axis = |sizes: &Option<Sizes>, option| {
            let pairs = sizes.as_ref().map(|sizes| sizes.by_axis(image.info(), call.blame(option)));
            pairs.transpose().map(Option::unwrap_or_default)
        };
        for (axis, spacing) in by_axis(&self.spacing, "spacing")? {
            info.set_spacing(axis, spacing)?;
            info.guessed = info.guessed.without(axis);
            info.z_is_guessed &= axis != Axis::Z;
        }
        for (axis, origin) in by_axis(&self.origin, "origin")? {
            if info.spacing[axis.index()].is_none() || !origin.is_finite() {
                return Err(call.refuse("origin", "finite, and along axes that have a spacing"));
            }
            (info.origin[axis.index()], info.inset[axis.index()]) = (origin, 0.0);
        }
        if let Some(names) = &self.channels {
            info.channels = one_each(names, &info, call, "channels")?;
        }
        if let Some(optics) = self.optics {
            if optics != optics.plausible() {
                let limits = "an na up to 2, indices from 1 to 3, and a positive pinhole and sheet";
                return Err(call.refuse("optics", limits));
            }
            info.optics = optics.or(info.optics);
        }
        self.set_light(&mut info, call)?;
        relabel(image, info)
    }
}

impl WithMetadata {
    fn set_light(&self, info: &mut ImageInfo, call: &Call<'_>) -> Result<()> {
        let excitation = each_channel(self.excitation.as_ref(), info, call.blame("excitation"))?;
        let emission = each_channel(self.emission.as_ref(), info, call.blame("emission"))?;
        let mut colors = Vec::<Color>::new();
        if let Some(names) = &self.colors {
            let parsed = one_each(names, info, call, "colors")?.into_iter().map(Color::try_from);
            let refusal = |_| call.refuse("colors", &Color::spellings());
            colors = parsed.collect::<Result<_, _>>().map_err(refusal)?;
        }
        if excitation.is_empty() && emission.is_empty() && colors.is_empty() {
            return Ok(());
        }
        info.light.resize(info.shape[Axis::C.index()], Light::default());
        for (channel, light) in info.light.iter_mut().enumerate() {
            light.excitation = excitation.get(channel).copied().or(light.excitation);
            light.emission = emission.get(channel).copied().or(light.emission);
            light.color = colors.get(channel).copied().or(light.color);
        }
        Ok(())
    }
}
