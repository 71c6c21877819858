//! The facts that a theoretical PSF lacks, and one message that says how to give them all.

use std::collections::BTreeSet;

use voxelmill_core::{Error, ImageInfo, Light};

use crate::declare::Call;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    Na,
    Immersion,
    Modality,
    Pinhole,
    SheetThickness,
    Emission,
    PlaneDistance,
    PixelSize,
    Depth,
}

impl Fact {
    /// What it is, and its option in `theoretical_psf`.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Na => ("the numerical aperture", "na"),
            Self::Immersion => ("the refractive index of the immersion", "refractive_index"),
            Self::Modality => (
                "the modality (widefield, confocal with a pinhole, or light_sheet with a sheet_thickness)",
                "modality",
            ),
            Self::Pinhole => ("the pinhole in Airy units", "pinhole"),
            Self::SheetThickness => ("the sheet's thickness in µm", "sheet_thickness"),
            Self::Emission => ("the emission in nm", "wavelength"),
            Self::PlaneDistance => ("the µm between the planes", "spacing"),
            Self::PixelSize => ("the size of a pixel in µm", "spacing"),
            Self::Depth => ("the depth in the sample in µm", "depth"),
        }
    }

    /// An example of it in the `optics` of `with_metadata`.
    fn optics(self) -> Option<&'static str> {
        match self {
            Self::Na => Some("na=0.8"),
            Self::Immersion => Some("immersion_index=1.515"),
            Self::Modality => Some("modality=widefield"),
            Self::Pinhole => Some("pinhole=1"),
            Self::SheetThickness => Some("sheet_thickness=1.5"),
            _ => None,
        }
    }

    /// An example of it in the `spacing` of `with_metadata`.
    fn spacing(self) -> &'static [(char, f64)] {
        match self {
            Self::PlaneDistance => &[('z', 0.3)],
            Self::PixelSize => &[('y', 0.1), ('x', 0.1)],
            _ => &[],
        }
    }
}

#[derive(Default)]
pub struct Missing(BTreeSet<Fact>);

impl Missing {
    pub fn add(&mut self, fact: Fact) {
        self.0.insert(fact);
    }

    /// The value. Without one, the fact is added and NaN stands for it.
    pub fn need(&mut self, value: Option<f64>, fact: Fact) -> f64 {
        if value.is_none() {
            self.add(fact);
        }
        value.unwrap_or(f64::NAN)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn error(mut self, like: Option<&ImageInfo>, call: &Call<'_>) -> Error {
        // The depth follows from the distance between the planes.
        if self.0.contains(&Fact::PlaneDistance) {
            self.0.remove(&Fact::Depth);
        }
        let operation = call.operation();
        let (facts, mut options): (Vec<_>, Vec<_>) = self.0.iter().map(|fact| fact.names()).unzip();
        options.dedup();
        let with_flag = |option: &&str| format!("{option} (--{})", option.replace('_', "-"));
        let options = options.iter().map(with_flag).collect::<Vec<_>>().join(", ");
        let facts = facts.join(", ");
        let Some(like) = like else {
            return Error::input(format!("{operation} needs {options}: {facts}."));
        };
        let advice = if call.blame("like").param().is_some() {
            format!("Give {options}.")
        } else if self.0.contains(&Fact::Depth) {
            format!("Make the PSF first with theoretical_psf, giving like (--like), {options}.")
        } else {
            self.how_to_record(like)
        };
        Error::input(format!("{operation}: the image does not state {facts}. {advice}"))
    }

    /// A command and a call that record all the facts, with examples for values.
    fn how_to_record(&self, image: &ImageInfo) -> String {
        let mut command = String::from("voxelmill with-metadata IN known.ome.tif");
        let mut python = String::from("image = vm.with_metadata(image");
        let mut add = |option: &str, text: &str, literal: &str| {
            command.extend([" --", option, " ", text]);
            python.extend([", ", option, "=", literal]);
        };
        let optics: Vec<_> = self.0.iter().filter_map(|fact| fact.optics()).collect();
        if !optics.is_empty() {
            let optics = optics.join(",");
            add("optics", &optics, &format!("{optics:?}"));
        }
        let mut note = "";
        if self.0.contains(&Fact::Emission) {
            let emission = |channel| {
                let stated = image.light.get(channel).and_then(|light: &Light| light.emission);
                (stated.unwrap_or(520.0) as f32).to_string()
            };
            let each: Vec<_> = (0..image.shape[1]).map(emission).collect();
            add("emission", &each.join(","), &format!("[{}]", each.join(", ")));
            if each.len() > 1 {
                note = "The emission is one for each channel. Leave out a brightfield channel first, with isel or voxelmill slice. ";
            }
        }
        let (texts, literals): (Vec<_>, Vec<_>) = (self.0.iter().flat_map(|fact| fact.spacing()))
            .map(|(axis, size)| (format!("{axis}={size}"), format!("\"{axis}\": {size}")))
            .unzip();
        if !texts.is_empty() {
            add("spacing", &texts.join(","), &format!("{{{}}}", literals.join(", ")));
        }
        format!(
            "{note}Record what is missing with one of these lines, with your own values in place of the examples:\n  {command}\n  {python})"
        )
    }
}
