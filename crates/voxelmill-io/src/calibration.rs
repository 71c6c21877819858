//! Turning what files state into µm and seconds.

use voxelmill_core::{Axis, ImageInfo};

/// `value` in µm, or in seconds for `t`. `None` if `unit` does not measure that axis.
pub fn convert(axis: Axis, value: f64, unit: &str) -> Option<f64> {
    let unit = unit.trim().replace(['µ', 'μ'], "u");
    // Case tells mega from milli, and nothing else.
    let unit = if matches!(&*unit, "Mm" | "Ms") { unit } else { unit.to_lowercase() };
    let (times, over) = if axis == Axis::T { seconds(&unit)? } else { micrometres(&unit)? };
    Some(value * times / over).filter(|converted| converted.is_finite())
}

// Ratios, because 65 / 1000 is the number that people write as 0.065 and 65 × 0.001 need not be.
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

/// Forgets each spacing that no instrument has, and each origin that has no spacing.
pub fn forget_absurd(info: &mut ImageInfo) {
    for axis in Axis::ALL {
        let plausible = if axis == Axis::T { 1e-12..1e8 } else { 1e-6..1e4 };
        let index = axis.index();
        info.spacing[index] = info.spacing[index].filter(|spacing| plausible.contains(spacing));
        if info.spacing[index].is_none() || !info.origin[index].is_normal() {
            info.origin[index] = 0.0;
        }
    }
}

/// Whether pixels of this many µm are a screen's or a printer's default rather than a measurement.
pub fn is_print_resolution(spacing: f64) -> bool {
    25_400.0 / spacing < 1201.0
}
