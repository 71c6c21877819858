//! The fields that make a TIFF an ImageJ hyperstack.

use voxelmill_core::{Axis, ImageInfo, Light};

use super::directory::Entry;
use crate::tiff::{record, tag};

pub fn metadata(info: &ImageInfo, record: &str) -> Vec<Entry> {
    let mut entries = vec![Entry::text(tag::DESCRIPTION, &description(info, record))];
    entries.extend(blocks(info).into_iter().flatten());
    entries
}

fn description(info: &ImageInfo, record: &str) -> String {
    let [frames, channels, slices, ..] = info.shape;
    // ImageJ reads the other lines only after this one. The number is a version of ImageJ.
    let mut lines = vec!["ImageJ=1.54f".into(), format!("images={}", frames * channels * slices)];
    let counts = [("channels", channels), ("slices", slices), ("frames", frames)];
    let counts = counts.iter().filter(|(_, count)| *count > 1);
    lines.extend(counts.map(|(key, count)| format!("{key}={count}")));
    if channels > 1 || frames > 1 {
        lines.push("hyperstack=true".into());
    }
    if channels > 1 {
        lines.push(if has_colors(info) { "mode=composite" } else { "mode=grayscale" }.into());
    }
    let [interval, _, depth, height, width] = info.spacing;
    let unit = |spacing: Option<f64>| if spacing.is_some() { "um" } else { "pixel" };
    if depth.or(height).or(width).is_some() {
        lines.push(format!("unit={}", unit(width)));
        for (axis, spacing) in [(Axis::Y, height), (Axis::Z, depth)] {
            if (axis == Axis::Y || info.axes.contains(axis)) && unit(spacing) != unit(width) {
                lines.push(format!("{axis}unit={}", unit(spacing)));
            }
        }
    }
    lines.extend(depth.map(|depth| format!("spacing={depth}")));
    lines.extend(interval.map(|interval| format!("finterval={interval}")));
    for axis in Axis::SPATIAL {
        let origin = info.origin[axis.index()];
        if let Some(spacing) = info.spacing[axis.index()].filter(|_| origin != 0.0) {
            lines.push(format!("{axis}origin={}", -origin / spacing));
        }
    }
    lines.push(format!("{}={record}", record::KEY));
    lines.join("\n") + "\n"
}

/// Labels every plane with its channel's name, which is the only place where ImageJ shows one, and
/// gives each channel a lookup table in its colour.
fn blocks(info: &ImageInfo) -> Option<[Entry; 2]> {
    const MAX_BYTES: usize = 4 << 20;
    let encode = |name: &String| {
        record::printable(name).encode_utf16().flat_map(u16::to_ne_bytes).collect::<Vec<_>>()
    };
    let names: Vec<_> = info.channels.iter().map(encode).collect();
    let repeats = info.shape[Axis::T.index()] * info.shape[Axis::Z.index()];
    let bytes_per_repeat: usize = names.iter().map(|name| name.len() + 4).sum();
    let count = if bytes_per_repeat.saturating_mul(repeats) > MAX_BYTES {
        0
    } else {
        names.len() * repeats
    };
    let ramp = |top: u8| (0..=255).map(move |level| (level * u32::from(top) / 255) as u8);
    let table = |light: &Light| {
        light.color.map_or([255; 3], |color| color.0).into_iter().flat_map(ramp).collect()
    };
    let tables: Vec<Vec<_>> = info.light.iter().filter(|_| has_colors(info)).map(table).collect();
    let kinds = [[tag::IMAGEJ_LABELS, count as u32], [tag::IMAGEJ_LUTS, tables.len() as u32]];
    let kinds = kinds.into_iter().filter(|[_, count]| *count > 0).flatten();
    let header: Vec<_> =
        [tag::IMAGEJ_MAGIC].into_iter().chain(kinds).flat_map(u32::to_ne_bytes).collect();
    let all = [&header].into_iter().chain(names.iter().cycle().take(count)).chain(&tables);
    (count + tables.len() > 0).then(|| {
        [
            Entry::longs(tag::IMAGEJ_BLOCK_BYTES, all.clone().map(Vec::len)),
            Entry::bytes(tag::IMAGEJ_BLOCKS, all.flatten().copied().collect()),
        ]
    })
}

/// ImageJ shows at most seven channels in colour.
fn has_colors(info: &ImageInfo) -> bool {
    (2..=7).contains(&info.light.len()) && info.light.iter().any(|light| light.color.is_some())
}

/// Pixels per unit of the description.
pub fn resolution(info: &ImageInfo) -> Vec<Entry> {
    let [.., height, width] = info.spacing;
    vec![
        Entry::short(tag::RESOLUTION_UNIT, 1),
        Entry::rational(tag::X_RESOLUTION, width.map_or(1.0, f64::recip)),
        Entry::rational(tag::Y_RESOLUTION, height.map_or(1.0, f64::recip)),
    ]
}
