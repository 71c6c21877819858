//! Options that are given once for all channels, or once per channel.

use voxelmill_core::{Axis, Error, ImageInfo, Light, Notice, NoticeKind, Result};
use voxelmill_engine::Image;

use super::bead::{Bead, centre, median};
use super::grid::GridMapping;
use super::theory::{TheoreticalPsf, reach_for_stack};
use crate::declare::{Blame, Call};
use crate::deconvolve::volume::Volume;
use crate::matching::is_same_name;
use crate::params::Several;
use crate::recipe::Recorded;

/// The channel that a key refers to: by name, by index, or by a wavelength that no other channel
/// has.
fn find_channel(key: &str, info: &ImageInfo) -> Option<usize> {
    let only = |found: Vec<usize>| <[usize; 1]>::try_from(found).ok().map(|[channel]| channel);
    let named = (0..info.channels.len()).filter(|&channel| info.channels[channel] == key);
    only(named.collect())
        .or_else(|| key.parse().ok().filter(|&index| index < info.shape[1]))
        .or_else(|| {
            let nm: f64 = key.parse().ok()?;
            let has_it = |&channel: &usize| {
                let known = info.light[channel];
                [known.excitation, known.emission]
                    .into_iter()
                    .flatten()
                    .any(|known| (known - nm).abs() < 1.0)
            };
            only((0..info.light.len()).filter(has_it).collect())
        })
}

/// One value for all channels, or one for each in order. Either all have keys or none.
fn by_channel<T>(given: Vec<(Option<String>, T)>, info: &ImageInfo, what: &str) -> Result<Vec<T>> {
    let count = info.shape[1].max(1);
    let names = if info.channels.is_empty() {
        String::new()
    } else {
        format!(" ({})", info.channels.join(", "))
    };
    let refuse = |why: String| {
        Error::input(format!(
            "{what} {why}. The image has {count} channel(s){names}: give one for all, or one for each by name or by index from 0."
        ))
    };
    if given.iter().all(|(key, _)| key.is_none()) {
        if given.len() != 1 && given.len() != count {
            return Err(refuse(format!("has {} entries", given.len())));
        }
        return Ok(given.into_iter().map(|(_, value)| value).collect());
    }
    let mut placed: Vec<Option<T>> = std::iter::repeat_with(|| None).take(count).collect();
    for (key, value) in given {
        let key = key.unwrap_or_default();
        let channel = find_channel(&key, info)
            .ok_or_else(|| refuse(format!("names {key:?}, which is not one channel")))?;
        if placed[channel].replace(value).is_some() {
            return Err(refuse(format!("names channel {channel} twice")));
        }
    }
    let filled = placed.into_iter().enumerate();
    filled
        .map(|(channel, value)| {
            value.ok_or_else(|| refuse(format!("leaves out channel {channel}")))
        })
        .collect()
}

pub fn numbers_by_channel(
    numbers: &Several<f64>,
    info: &ImageInfo,
    blame: Blame<'_>,
) -> Result<Vec<f32>> {
    let numbers = by_channel(numbers.0.clone(), info, &blame.to_string())?;
    let numbers: Vec<_> = numbers.into_iter().map(|number| number as f32).collect();
    if !numbers.iter().all(|number| number.is_finite()) {
        return Err(blame.refuse("a number, or one for each channel"));
    }
    Ok(numbers)
}

/// One number for each channel, or none if the option is left out.
pub fn each_channel(
    numbers: Option<&Several<f64>>,
    info: &ImageInfo,
    blame: Blame<'_>,
) -> Result<Vec<f64>> {
    let Some(numbers) = numbers else { return Ok(Vec::new()) };
    let numbers = by_channel(numbers.0.clone(), info, &blame.to_string())?;
    Ok(numbers.into_iter().cycle().take(info.shape[Axis::C.index()]).collect())
}

/// Fails if a kernel extends along an axis that the image lacks.
pub fn require_axes(kernel: &Volume, info: &ImageInfo, what: &str) -> Result<()> {
    let lacking = |&(axis, length): &(Axis, usize)| length > 1 && !info.axes.contains(axis);
    Axis::SPATIAL.into_iter().zip(kernel.shape).find(lacking).map_or(Ok(()), |(axis, length)| {
        Err(Error::input(format!(
            "{what} has {length} voxels along {axis}, but the image's axes are \"{}\". Take its central slice, or correct the axes.",
            info.axes
        )))
    })
}

/// The channel that a PSF is for, according to the PSF's own metadata.
struct Label {
    name: Option<String>,
    light: Light,
}

/// Whether a label suits a channel of the data.
type Rule<'a> = &'a dyn Fn(&Label, usize) -> bool;

/// For each channel of the data, the index of the PSF with the same name, or else the same
/// wavelength. None if no label matches the data, in which case PSFs are paired by position.
fn pair_by_label(labels: &[Label], data: &ImageInfo, what: &str) -> Result<Option<Vec<usize>>> {
    let wavelengths = |channel: usize| data.light.get(channel).copied().unwrap_or_default();
    let is_near =
        |a: Option<f64>, b: Option<f64>| a.zip(b).is_some_and(|(a, b)| (a - b).abs() < 1.0);
    let rules: [Rule<'_>; 3] = [
        &|label, c| {
            label.name.as_ref().zip(data.channels.get(c)).is_some_and(|(a, b)| is_same_name(a, b))
        },
        &|label, c| is_near(label.light.emission, wavelengths(c).emission),
        &|label, c| is_near(label.light.excitation, wavelengths(c).excitation),
    ];
    let mut is_contradicted = false;
    for suits in rules {
        let candidates = |channel: usize| -> Vec<usize> {
            (0..labels.len()).filter(|&place| suits(&labels[place], channel)).collect()
        };
        let found: Vec<_> = (0..data.shape[1]).map(candidates).collect();
        if !found.is_empty() && found.iter().all(|places| places.len() == 1) {
            return Ok(Some(found.concat()));
        }
        is_contradicted |= (found.iter().enumerate())
            .any(|(channel, places)| !places.is_empty() && !places.contains(&channel));
    }
    if is_contradicted {
        let names: Vec<_> =
            labels.iter().map(|label| label.name.as_deref().unwrap_or("?")).collect();
        return Err(Error::input(format!(
            "{what} has the channels {}, whose names or wavelengths match only some of the image's ({}), and in another order. Give each channel its own PSF by name or by index from 0.",
            names.join(", "),
            data.channels.join(", ")
        )));
    }
    Ok(None)
}

/// The PSFs on the data's grid, centred, with odd lengths and sums of one, plus any notices for the
/// user.
pub fn psfs_by_channel(
    psfs: &Several<Image>,
    is_skewed: Option<bool>,
    data: &ImageInfo,
    call: &Call<'_>,
) -> Result<(Vec<Volume>, Vec<Notice>)> {
    const WHAT: &str = "deconvolve: psf";
    let mut given = Vec::new();
    let mut labels = Vec::new();
    let mut notices = Vec::new();
    let is_auto = psfs.0.is_empty();
    let computed = is_auto.then(|| TheoreticalPsf::for_data(data, call)).transpose()?;
    let computed = computed.map(|image| (None, image));
    for (key, image) in psfs.0.iter().chain(&computed) {
        let info = image.info();
        let fit = GridMapping::to_data(info, is_skewed, data, call)?;
        notices.extend(fit.notice());
        for (channel, mut psf) in Volume::read(image, WHAT)?.into_iter().enumerate() {
            require_axes(&psf, data, WHAT)?;
            if let Some(reach) = reach_for_stack(image, data, call) {
                psf = psf.with_reach(reach);
            } else if !is_auto && image.made_by::<TheoreticalPsf>().is_none() {
                notices.extend(clean(&mut psf));
            }
            psf.values.iter_mut().for_each(|value| *value = value.max(0.0));
            let psf = fit.apply(&psf, centre(&psf))?.normalised().ok_or_else(|| {
                Error::input(format!("{WHAT} has no positive value. Check the file."))
            })?;
            given.push((key.clone(), psf));
            labels.push(Label {
                name: info.channels.get(channel).cloned(),
                light: info.light.get(channel).copied().unwrap_or_default(),
            });
        }
    }
    if given.len() > 1
        && !is_auto
        && given.iter().all(|(key, _)| key.is_none())
        && let Some(places) = pair_by_label(&labels, data, WHAT)?
    {
        return Ok((places.into_iter().map(|place| given[place].1.clone()).collect(), notices));
    }
    Ok((by_channel(given, data, WHAT)?, notices))
}

/// Removes the camera's offset and noise from a bead image that has not been prepared.
fn clean(psf: &mut Volume) -> Option<Notice> {
    const MIN_VOXELS: usize = 256;
    let count = psf.values.len();
    let sum = psf.sum();
    let negative: f64 = psf.values.iter().map(|&value| f64::from((-value).max(0.0))).sum();
    let is_noisy = negative > 0.01 * sum;
    // An offset raises every voxel, whereas even a widefield PSF has some dark voxels.
    let floor = *psf.values.clone().select_nth_unstable_by(count / 100, f32::total_cmp).1;
    let level = median(psf.values.clone());
    let has_offset =
        count >= MIN_VOXELS && floor > 0.6 * level && f64::from(level) * count as f64 > 0.1 * sum;
    if !is_noisy && !has_offset {
        return None;
    }
    let message = if let Ok(bead) = Bead::isolate(psf.clone(), None) {
        *psf = bead.light;
        format!(
            "The PSF had noise or a background of about {level}, which was removed as by prepare_psf."
        )
    } else if is_noisy {
        "The PSF's negative values were taken as zero.".into()
    } else {
        return None;
    };
    Some(Notice::new(NoticeKind::Adjusted, message))
}
