//! `voxelmill info`: what a file holds.

use std::collections::BTreeMap;

use clap::{ArgMatches, Command};
use serde_json::json;
use voxelmill_core::{Axis, Geometry, Light, Result, format_bytes};

use super::console::{Console, table};
use super::flags;
use voxelmill::internal::open_graph;

pub fn command() -> Command {
    Command::new("info")
        .about("Describe a file without reading its pixels")
        .arg(flags::input("FILE", "The image to describe"))
        .args(flags::for_reading())
        .arg(flags::json())
}

pub fn run(matches: &ArgMatches, console: &mut Console<'_>) -> Result<()> {
    let file = flags::path_of(matches, "FILE");
    for (scene, options) in flags::scenes(matches, file)? {
        let (image, opened) = open_graph(file, &options)?;
        console.warn(&opened.notices);
        let info = image.info();
        let shape = info.axes.pick(&info.shape);
        let spacing: Vec<_> =
            info.axes.iter().filter_map(|axis| Some((axis, info.spacing[axis.index()]?))).collect();
        let with_unit = |&(axis, spacing): &(Axis, f64)| {
            format!("{axis}={} {}", spacing as f32, if axis == Axis::T { "s" } else { "µm" })
        };
        let or_unknown =
            |parts: Vec<String>| if parts.is_empty() { "unknown".into() } else { parts.join(", ") };
        let mut rows = vec![
            ("format", opened.format.to_owned()),
            ("scene", scene.escape_debug().to_string()),
            ("axes", info.axes.to_string()),
            ("shape", shape.iter().map(ToString::to_string).collect::<Vec<_>>().join(" x ")),
            ("type", info.dtype.to_string()),
            ("size", format_bytes(info.bytes())),
            ("spacing", or_unknown(spacing.iter().map(with_unit).collect())),
            (
                "channels",
                or_unknown(info.channels.iter().map(|name| format!("{name:?}")).collect()),
            ),
        ];
        let origin: Vec<_> =
            spacing.iter().map(|&(axis, _)| (axis, info.origin[axis.index()])).collect();
        if origin.iter().any(|&(_, at)| at != 0.0) {
            rows.push(("origin", or_unknown(origin.iter().map(with_unit).collect())));
        }
        let mut lights =
            info.light.iter().map(|each| Light { color: None, ..*each }).collect::<Vec<_>>();
        if lights.iter().all(|each| *each == Light::default()) {
            lights.clear();
        } else {
            rows.push(("wavelengths", or_unknown(lights.iter().map(light).collect())));
        }
        let optics = json!(info.optics);
        let facts = optics.as_object().into_iter().flatten();
        let facts = facts.map(|(key, value)| format!("{key}={value}").replace('"', "")).collect();
        rows.extend((!info.optics.is_empty()).then(|| ("optics", or_unknown(facts))));
        rows.extend(info.geometry.map(|geometry| ("geometry", light_sheet(&geometry))));
        rows.extend(info.is_labels.then(|| ("values", "labels".into())));
        rows.extend((opened.levels > 1).then(|| ("levels", opened.levels.to_string())));
        let data = json!({
            "format": opened.format,
            "scene": scene,
            "axes": info.axes.to_string(),
            "shape": shape,
            "dtype": info.dtype.name(),
            "spacing": spacing.iter().map(|(axis, spacing)| (axis.letter(), spacing)).collect::<BTreeMap<_, _>>(),
            "channels": info.channels,
            "origin": origin.iter().map(|(axis, at)| (axis.letter(), at)).collect::<BTreeMap<_, _>>(),
            "wavelengths": lights,
            "colors": info.light.iter().map(|each| each.color).collect::<Vec<_>>(),
            "optics": optics,
            "geometry": info.geometry,
            "is_labels": info.is_labels,
            "levels": opened.levels,
        });
        let rows: Vec<_> = rows.into_iter().map(|(label, value)| [label.into(), value]).collect();
        console.result(&data, &table(&rows))?;
    }
    Ok(())
}

/// Excitation, then emission.
fn light(wavelengths: &Light) -> String {
    let nm = |value: Option<f64>| value.map_or("?".into(), |value| format!("{value:.0}"));
    format!("{} → {} nm", nm(wavelengths.excitation), nm(wavelengths.emission))
}

fn light_sheet(geometry: &Geometry) -> String {
    let Geometry { angle, step, skew, reverse, objective, deskewed } = *geometry;
    let remarks =
        [(reverse, ", reversed"), (objective, ", objective scan"), (deskewed, ", deskewed")];
    let remarks: String =
        remarks.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect();
    format!("light sheet at {}°, step {} µm, skew along {skew}{remarks}", angle as f32, step as f32)
}
