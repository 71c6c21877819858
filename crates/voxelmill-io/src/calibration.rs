//! Turning what files state into µm and seconds.

use voxelmill_core::Resampling;
use voxelmill_core::{Axis, ImageInfo, Light, Modality, Shape};

/// `value` in µm, or in seconds for `t`. `None` if `unit` does not measure that axis.
pub fn convert(axis: Axis, value: f64, unit: &str) -> Option<f64> {
    // Older programs write µ in Latin-1, which is decoded as the replacement character.
    let unit = unit.trim().replace(['µ', 'μ', char::REPLACEMENT_CHARACTER], "u");
    // Case matters only to tell mega from milli.
    let unit = if matches!(&*unit, "Mm" | "Ms") { unit } else { unit.to_lowercase() };
    let (times, over) = if axis == Axis::T { seconds(&unit)? } else { micrometres(&unit)? };
    Some(value * times / over).filter(|converted| converted.is_finite())
}

// Factors are ratios, because 65 / 1000 rounds to the same float as 0.065, and 65 × 0.001 may not.
fn micrometres(unit: &str) -> Option<(f64, f64)> {
    let unit = unit.strip_suffix('s').unwrap_or(unit).replace("metre", "meter");
    Some(match &*unit {
        "pm" | "picometer" => (1.0, 1e6),
        "å" | "angstrom" => (1.0, 1e4),
        "nm" | "nanometer" => (1.0, 1e3),
        "um" | "micron" | "micrometer" => (1.0, 1.0),
        "mm" | "millimeter" => (1e3, 1.0),
        "cm" | "centimeter" => (1e4, 1.0),
        "in" | "inch" | "inche" => (25_400.0, 1.0),
        "dm" => (1e5, 1.0),
        "m" | "meter" => (1e6, 1.0),
        _ => return None,
    })
}

fn seconds(unit: &str) -> Option<(f64, f64)> {
    Some(match unit {
        "ps" | "picosecond" => (1.0, 1e12),
        "ns" | "nsec" | "nanosecond" => (1.0, 1e9),
        "us" | "usec" | "microsecond" | "microseconds" => (1.0, 1e6),
        "ms" | "msec" | "millisecond" | "milliseconds" => (1.0, 1e3),
        "s" | "sec" | "second" | "seconds" => (1.0, 1.0),
        "min" | "minute" | "minutes" => (60.0, 1.0),
        "h" | "hr" | "hour" | "hours" => (3600.0, 1.0),
        "d" | "day" | "days" => (86_400.0, 1.0),
        _ => return None,
    })
}

/// Removes each spacing that is implausible for any instrument, and each origin that has no
/// spacing.
pub fn drop_implausible(info: &mut ImageInfo) {
    for axis in Axis::ALL {
        let plausible = if axis == Axis::T { 1e-12..1e8 } else { 1e-6..1e6 };
        let index = axis.index();
        // Programs write 0 or 1 m for a size that they do not know.
        info.spacing[index].take_if(|size| axis != Axis::T && (*size - 1e6).abs() < 1e-6);
        let is_doubtful = |size: &f64| size.is_normal() && *size > 0.0 && !plausible.contains(size);
        let doubted = info.spacing[index].filter(|size| is_doubtful(size) && info.shape[index] > 1);
        info.doubted = doubted.map(|size| (axis, size)).or(info.doubted);
        info.spacing[index] = info.spacing[index].filter(|spacing| plausible.contains(spacing));
        if info.spacing[index].is_none() || !info.origin[index].is_normal() {
            info.origin[index] = 0.0;
        }
    }
}

/// Sets the wavelengths from one entry per channel. Drops implausible values, and the whole list if
/// no value is left.
pub fn set_light(info: &mut ImageInfo, stated: impl IntoIterator<Item = Light>) {
    // Rounding removes the noise of converting from metres.
    let plausible = |nm: Option<f64>| {
        nm.filter(|nm| (100.0..20_000.0).contains(nm)).map(|nm| (nm * 1e6).round() / 1e6)
    };
    let checked = |Light { excitation, emission, color }| Light {
        color,
        excitation: plausible(excitation),
        emission: plausible(emission),
    };
    info.light = stated.into_iter().map(checked).collect();
    if info.light.iter().all(|channel| *channel == Light::default()) {
        info.light.clear();
    }
}

/// The mean step between the times of `count` frames, if every step is within 5% of it.
pub fn even_step(times: &[f64], count: usize) -> Option<f64> {
    let mean = (times.last()? - times[0]) / (times.len() - 1) as f64;
    let is_even = times.windows(2).all(|pair| (pair[1] - pair[0] - mean).abs() <= 0.05 * mean);
    (is_even && times.len() == count).then_some(mean)
}

/// Changes `info` to describe a pyramid level of `shape`, for formats that do not state the scale
/// of each level.
pub fn coarsen(info: &mut ImageInfo, shape: Shape) {
    let factor = |axis: usize| info.shape[axis] as f64 / shape[axis] as f64;
    // Writers round lengths up or down, so the ratio is only near the factor that they used.
    let fits = |factor: f64, axis: usize| {
        (info.shape[axis] as f64 / factor - shape[axis] as f64).abs() < 1.0
    };
    let longer = if shape[3] > shape[4] { 3 } else { 4 };
    let factors = [2, 3, 4].map(|axis| {
        let guide = factor(if axis == 2 { axis } else { longer });
        let whole = [guide.log2().round().exp2(), guide.round()];
        whole.into_iter().find(|&whole| fits(whole, axis)).unwrap_or(factor(axis))
    });
    for (axis, factor) in Axis::SPATIAL.into_iter().zip(factors) {
        if let Some(spacing) = &mut info.spacing[axis.index()] {
            info.origin[axis.index()] += *spacing * (factor - 1.0) / 2.0;
            *spacing *= factor;
        }
        info.stretch_geometry(axis, factor);
    }
    info.shape = shape;
    info.resample_coverage(&Resampling::of_blocks(factors, &shape));
}

/// Whether pixels of this many µm are a screen's or a printer's default rather than a measurement.
pub fn is_print_resolution(spacing: f64) -> bool {
    25_400.0 / spacing < 1201.0
}

/// Sets the pixel's height and width from a picture's resolution, unless that is for printing.
pub fn set_resolution(info: &mut ImageInfo, sizes: [Option<f64>; 2]) {
    for (axis, size) in [Axis::Y, Axis::X].into_iter().zip(sizes) {
        info.spacing[axis.index()] = size.and_then(|size| believe(info, axis, size));
    }
    drop_implausible(info);
}

/// `size` in µm, unless it is as coarse as a printer's. If it is no usual default, that is noted.
pub fn believe(info: &mut ImageInfo, axis: Axis, size: f64) -> Option<f64> {
    const USUAL_DPI: [f64; 20] = [
        1.0, 2.54, 25.4, 72.0, 75.0, 90.0, 96.0, 100.0, 120.0, 144.0, 150.0, 180.0, 200.0, 240.0,
        254.0, 300.0, 350.0, 400.0, 600.0, 1200.0,
    ];
    let dpi = 25_400.0 / size;
    if !is_print_resolution(size) {
        return Some(size);
    } else if dpi > 1.0 && !USUAL_DPI.iter().any(|usual| (dpi / usual - 1.0).abs() < 0.02) {
        info.doubted = Some((axis, size));
    }
    None
}

/// The modality that a file's word for its way of acquiring stands for.
pub fn modality(mode: &str) -> Option<Modality> {
    let mode = mode.to_lowercase().replace([' ', '-', '_'], "");
    let words = [
        ("sheet", Modality::LightSheet),
        ("spim", Modality::LightSheet),
        ("confocal", Modality::Confocal),
        ("spinningdis", Modality::Confocal),
        ("widefield", Modality::Widefield),
    ];
    words.into_iter().find(|(word, _)| mode.contains(word)).map(|(_, modality)| modality)
}

/// The modality of the channels that state one, if they agree.
pub fn common_modality<'a>(modes: impl Iterator<Item = &'a str>) -> Option<Modality> {
    let mut stated = modes.filter_map(modality);
    let first = stated.next()?;
    stated.all(|other| other == first).then_some(first)
}

/// The refractive index of an immersion medium, by its name.
pub fn immersion_index(medium: &str) -> Option<f64> {
    let medium = medium.to_lowercase();
    let media = [
        ("sil", 1.406),
        ("oil", 1.518),
        ("water", 1.333),
        ("glyc", 1.46),
        ("air", 1.0),
        ("dry", 1.0),
    ];
    media.into_iter().find(|(word, _)| medium.contains(word)).map(|(_, index)| index)
}
