//! The names that Janelia-design microscopes give their stacks:
//! `NAME[_Iter_N][_CamA]_chC[_CAM1]_stackTTTT_488nm_RELmsec_ABSmsecAbs[_0x_0y_0z_0t].tif`.

use std::path::Path;

#[derive(Clone, Debug, PartialEq)]
pub struct StackName {
    /// All that comes before the camera and the channel. It may hold anything.
    pub prefix: String,
    pub camera: Option<char>,
    pub channel: usize,
    /// A script's iteration, or else the stack's number.
    pub timepoint: usize,
    /// Of the excitation, in nm.
    pub wavelength: usize,
}

/// The number in a field such as `stack0003`.
fn number(field: &str, before: &str, after: &str) -> Option<usize> {
    let digits = field.strip_prefix(before)?.strip_suffix(after)?;
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|each| own.eq_ignore_ascii_case(each)))
}

/// A prefix without its iteration, which is the same for a whole experiment.
pub fn series_of(prefix: &str) -> &str {
    let cut =
        prefix.rmatch_indices("Iter_").find(|(at, _)| *at == 0 || prefix[..*at].ends_with('_'));
    cut.map_or(prefix, |(at, _)| prefix[..at].trim_end_matches('_'))
}

/// The `NAME` of a `NAME_Settings.txt`.
pub fn settings_prefix(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let prefix = name.get(..name.to_ascii_lowercase().strip_suffix("settings.txt")?.len())?;
    Some(prefix.trim_end_matches('_').to_owned())
}

impl StackName {
    /// Reads the name from the right.
    pub fn parse(path: &Path) -> Option<Self> {
        let stem = path.file_stem().filter(|_| has_extension(path, &["tif", "tiff"]))?;
        let stem = stem.to_string_lossy();
        let mut fields: Vec<_> = stem.split('_').collect();
        for letter in ["t", "z", "y", "x"] {
            fields.pop_if(|field| number(field.trim_start_matches('-'), "", letter).is_some());
        }
        number(fields.pop()?, "", "msecAbs")?;
        number(fields.pop()?, "", "msec")?;
        let wavelength = number(fields.pop()?, "", "nm")?;
        let stack = number(fields.pop()?, "stack", "")?;
        fields.pop_if(|field| number(field, "CAM", "").is_some());
        let channel = number(fields.pop()?, "ch", "")?;
        let camera =
            fields.pop_if(|field| matches!(field.as_bytes(), [b'C', b'a', b'm', b'A'..=b'Z']));
        let iteration = fields.windows(2).rfind(|pair| pair[0] == "Iter");
        Some(Self {
            prefix: fields.join("_"),
            camera: camera.and_then(|field| field.chars().last()),
            channel,
            timepoint: iteration.and_then(|pair| number(pair[1], "", "")).unwrap_or(stack),
            wavelength,
        })
    }
}
