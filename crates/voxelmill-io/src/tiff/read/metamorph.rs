//! The calibration that MetaMorph, MetaXpress and `VisiView` keep outside TIFF's own fields.

use std::collections::HashMap;

use voxelmill_core::{Axis, Correction, ImageInfo, Light, Optics, Result};

use super::page::{TiffFile, decode_text};
use crate::calibration;
use crate::tiff::tag;

pub const SPACING: Correction =
    Correction { key: "metamorph spacing", reason: "the pixel size of MetaMorph files" };

/// Adds what the first page states. Says whether that included a pixel size.
pub fn describe(tiff: &TiffFile, info: &mut ImageInfo) -> Result<bool> {
    let descriptions = tiff.descriptions(0)?;
    let sizes = match descriptions.iter().find(|text| text.starts_with("<MetaData>")) {
        Some(xml) => of_metaseries(xml, info),
        None => of_settings(tiff),
    };
    let Some(sizes) = sizes.filter(|sizes| sizes.iter().all(|size| *size > 0.0)) else {
        return Ok(false);
    };
    info.spacing[3..].copy_from_slice(&sizes.map(Some));
    Ok(true)
}

fn of_metaseries(xml: &str, info: &mut ImageInfo) -> Option<[f64; 2]> {
    let document = roxmltree::Document::parse(xml).ok()?;
    let pairs =
        document.descendants().filter_map(|node| node.attribute("id").zip(node.attribute("value")));
    let properties: HashMap<_, _> = pairs.collect();
    let number = |key: &str| properties.get(key)?.parse::<f64>().ok();
    info.optics =
        Optics { na: number("_MagNA_"), immersion_index: number("_MagRI_"), ..info.optics }
            .plausible();
    if info.shape[Axis::C.index()] == 1 {
        info.channels.extend(
            properties
                .get("_IllumSetting_")
                .filter(|name| !name.is_empty())
                .map(|&name| name.into()),
        );
        calibration::set_light(
            info,
            [Light { emission: number("wavelength"), ..Light::default() }],
        );
    }
    let unit = properties.get("spatial-calibration-units");
    let unit = unit.filter(|_| properties.get("spatial-calibration-state") == Some(&"on"))?;
    let size = |axis: Axis| {
        calibration::convert(axis, number(&format!("spatial-calibration-{axis}"))?, unit)
    };
    for axis in [Axis::Y, Axis::X] {
        info.origin[axis.index()] = number(&format!("stage-position-{axis}")).unwrap_or(0.0);
    }
    Some([size(Axis::Y)?, size(Axis::X)?])
}

/// The older field is a list of numbered settings, each a number or the position of its value.
fn of_settings(tiff: &TiffFile) -> Option<[f64; 2]> {
    let [is_calibrated, width, height, unit] = [3, 4, 5, 6];
    let field = tiff.directory(0).ok()?.1.get(tag::METAMORPH_SETTINGS)?;
    let pairs = |position, count: usize| {
        let bytes = tiff.file.metadata(position, 8 * count).ok()?;
        let pair = |pair: &[u8]| (tiff.order.unsigned(&pair[..4]), tiff.order.unsigned(&pair[4..]));
        Some(bytes.chunks_exact(8).map(pair).collect::<Vec<_>>())
    };
    let settings: HashMap<_, _> =
        pairs(field.position, field.count.min(256) as usize)?.into_iter().collect();
    settings.get(&is_calibrated).filter(|&&flag| flag != 0)?;
    let place = *settings.get(&unit)?;
    let unit = decode_text(&tiff.file.metadata(place + 4, pairs(place, 1)?[0].0.min(32)).ok()?);
    let size = |key| {
        let (above, below) = pairs(*settings.get(&key)?, 1)?[0];
        calibration::convert(Axis::X, above as f64 / below as f64, &unit)
    };
    Some([size(height)?, size(width)?])
}
