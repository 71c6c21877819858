//! The objective that took an image, and the light of each channel.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What is known of the microscope. Its fields are stored in files, so they must stay compatible.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Optics {
    /// The detection objective's numerical aperture.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub na: Option<f64>,
    /// The refractive index of the immersion medium.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub immersion_index: Option<f64>,
    /// The refractive index of the sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_index: Option<f64>,
    /// How the image was formed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modality: Option<Modality>,
    /// The diameter of a confocal pinhole, in Airy units.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinhole: Option<f64>,
    /// The full width at half maximum of a light sheet, in µm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet_thickness: Option<f64>,
}

/// How a fluorescence image was formed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Modality {
    /// The whole sample is lit.
    Widefield,
    /// A scanned point or a spinning disk, with a pinhole.
    Confocal,
    /// Only the focal plane is lit.
    LightSheet,
}

impl Optics {
    /// Whether nothing is known.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These facts, and those of `other` where these are unknown.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            na: self.na.or(other.na),
            immersion_index: self.immersion_index.or(other.immersion_index),
            sample_index: self.sample_index.or(other.sample_index),
            modality: self.modality.or(other.modality),
            pinhole: self.pinhole.or(other.pinhole),
            sheet_thickness: self.sheet_thickness.or(other.sheet_thickness),
        }
    }

    /// Without the values that no microscope has. Files often hold 0 or -1 for an unknown one.
    #[must_use]
    pub fn plausible(self) -> Self {
        let within = |value: Option<f64>, low, high| value.filter(|n| (low..=high).contains(n));
        Self {
            na: within(self.na, 0.01, 2.0),
            immersion_index: within(self.immersion_index, 1.0, 3.0),
            sample_index: within(self.sample_index, 1.0, 3.0),
            modality: self.modality,
            pinhole: within(self.pinhole, 0.01, 100.0),
            sheet_thickness: within(self.sheet_thickness, 0.01, 1000.0),
        }
    }
}

/// A channel's wavelengths in nm and the colour that it is shown in, where they are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Light {
    pub excitation: Option<f64>,
    pub emission: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub color: Option<Color>,
}

/// Red, green and blue. As text it is `#RRGGBB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Color(pub [u8; 3]);

impl Color {
    const NAMED: [(&str, [u8; 3]); 10] = [
        ("red", [255, 0, 0]),
        ("green", [0, 255, 0]),
        ("blue", [0, 0, 255]),
        ("cyan", [0, 255, 255]),
        ("magenta", [255, 0, 255]),
        ("yellow", [255, 255, 0]),
        ("white", [255; 3]),
        ("gray", [255; 3]),
        ("grey", [255; 3]),
        ("black", [0; 3]),
    ];

    /// Every way to write a colour, for messages.
    pub fn spellings() -> String {
        format!("{} or #rrggbb", Self::NAMED.map(|(name, _)| name).join(", "))
    }
}

impl FromStr for Color {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        if let Some(&(_, colour)) = Self::NAMED.iter().find(|(name, _)| *name == text) {
            return Ok(Self(colour));
        }
        let digits = text.strip_prefix('#').unwrap_or(&text);
        let number = u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 6);
        let [_, colour @ ..] = number.ok_or("no colour")?.to_be_bytes();
        Ok(Self(colour))
    }
}

impl fmt::Display for Color {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02X}{green:02X}{blue:02X}")
    }
}

impl TryFrom<String> for Color {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Color> for String {
    fn from(color: Color) -> Self {
        color.to_string()
    }
}
