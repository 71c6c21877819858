//! voxelmill's own record in a file, for metadata that the format's fields round off or cannot
//! hold.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use voxelmill_core::{Axis, ImageInfo};

use crate::calibration;
use crate::extras::Extras;

/// The key in an ImageJ description, and in an OME map annotation.
pub const KEY: &str = "voxelmill";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    axes: String,
    spacing: [Option<f64>; 5],
    origin: [f64; 5],
    channels: Vec<String>,
    #[serde(flatten)]
    extras: Extras,
    software: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    provenance: Option<Value>,
}

/// JSON in printable ASCII without `=`, so that it fits on a line of an ImageJ description.
pub fn encode(info: &ImageInfo, provenance: Option<&Value>) -> String {
    let json = serde_json::json!(Record {
        version: VERSION,
        axes: info.axes.to_string(),
        spacing: info.spacing,
        origin: info.origin,
        channels: info.channels.clone(),
        extras: Extras::of(info),
        software: Some(crate::SOFTWARE.into()),
        provenance: provenance.cloned(),
    });
    let mut text = String::new();
    for unit in json.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') if byte != b'=' => text.push(byte.into()),
            _ => _ = write!(text, "\\u{unit:04x}"),
        }
    }
    text
}

/// The recipe in a record, as JSON.
pub fn provenance(record: Option<&str>) -> Option<String> {
    Some(serde_json::from_str::<Record>(record?).ok()?.provenance?.to_string())
}

/// Applies the record of a PNG, whose own field holds only a rounded pixel size. That must agree.
pub fn apply_to_picture(info: &mut ImageInfo, text: Option<&str>) {
    let Some(record) = text.and_then(|text| serde_json::from_str::<Record>(text).ok()) else {
        return;
    };
    let stated = info.spacing[4].or(info.doubted.map(|(_, size)| size));
    let is_same = |(a, b): (f64, f64)| (1e6 / a - 1e6 / b).abs() <= 0.51;
    if record.axes.ends_with("yx") && stated.zip(record.spacing[4]).is_none_or(is_same) {
        info.spacing[3..].copy_from_slice(&record.spacing[3..]);
        apply(info, text);
    }
}

/// `name` without the characters that XML cannot hold.
pub fn printable(name: &str) -> String {
    let is_illegal = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    name.replace(is_illegal, "\u{fffd}")
}

/// Drops implausible calibration from `info`, which comes from the format's own fields, and then
/// applies the record.
///
/// Other programs copy metadata that they do not know into files that they have changed. So the
/// record is used only where the format's own fields agree with it.
pub fn apply(info: &mut ImageInfo, record: Option<&str>) {
    let stated = info.clone();
    calibration::drop_implausible(info);
    let record = record.and_then(|text| serde_json::from_str::<Record>(text).ok());
    let Some(record) = record.filter(|record| record.version == VERSION) else { return };
    let close = |a: f64, b: f64| (a - b).abs() <= 1e-6 * a.abs();
    let mut has_same_spacing = true;
    for axis in [Axis::T, Axis::Z, Axis::Y, Axis::X] {
        let index = axis.index();
        match (record.spacing[index], stated.spacing[index]) {
            (Some(exact), Some(rounded)) if exact > 0.0 && close(exact, rounded) => {
                info.spacing[index] = Some(exact);
            }
            (None, None) => {}
            _ => {
                has_same_spacing &= axis == Axis::T;
                continue;
            }
        }
        if stated.origin[index] == 0.0 || close(record.origin[index], stated.origin[index]) {
            info.origin[index] = record.origin[index];
        }
    }
    for axis in [Axis::Y, Axis::X] {
        if info.shape[axis.index()] == 1 && !record.axes.contains(axis.letter()) {
            info.axes = info.axes.without(axis);
        }
    }
    let mut names = record.channels.iter().zip(&stated.channels);
    if record.channels.len() == info.shape[Axis::C.index()]
        && names.all(|(exact, stated)| printable(exact) == *stated)
    {
        info.channels = record.channels;
    }
    record.extras.restore(info, has_same_spacing);
}
