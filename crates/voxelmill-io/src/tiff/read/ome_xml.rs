//! The parts of OME-XML that place and calibrate pixels, read in one pass without a tree.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use voxelmill_core::{Axes, Axis, Color, Light, Optics, Shape};

use crate::calibration;
use crate::tiff::record;

type Parsed<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Default)]
pub struct Document {
    /// Identifies the file that holds this document.
    pub uuid: Option<String>,
    /// The file that holds the real document, if this one is only a pointer.
    pub metadata_file: Option<String>,
    pub images: Vec<Image>,
    pub record: Option<String>,
    /// By their IDs.
    pub objectives: HashMap<String, Optics>,
}

#[derive(Default)]
pub struct Image {
    pub name: Option<String>,
    pub shape: Shape,
    /// `t`, `c` and `z`, outermost first.
    pub order: Vec<Axis>,
    pub spacing: [Option<f64>; 5],
    pub origin: [f64; 5],
    pub channels: Vec<Option<String>>,
    pub light: Vec<Light>,
    pub runs: Vec<TiffData>,
    /// The ID of its objective, and the index of the immersion.
    objective: (Option<String>, Option<f64>),
    /// How each channel was acquired.
    modes: Vec<String>,
    /// When each timepoint's first plane was taken, in seconds.
    pub times: BTreeMap<usize, f64>,
}

/// A `TiffData` element: pages that follow each other in one file.
pub struct TiffData {
    /// The `t`, `c` and `z` of the first plane.
    pub first: [usize; 3],
    pub first_page: usize,
    /// The number of pages. `None` means all the file's pages.
    pub pages: Option<usize>,
    pub file_name: Option<String>,
    pub uuid: Option<String>,
}

pub fn is_ome(text: &str) -> bool {
    root(text).is_some()
}

/// The UUID of the file whose document starts with `text`.
pub fn uuid_of(text: &str) -> Option<String> {
    Attributes::of(&root(text)?).ok()?.text("UUID")
}

fn root(text: &str) -> Option<BytesStart<'_>> {
    let mut reader = Reader::from_str(text);
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) | Event::Empty(element) => {
                return (element.local_name().as_ref() == "OME").then_some(element);
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

pub fn parse(text: &str) -> Parsed<Document> {
    let mut reader = Reader::from_str(text);
    let mut document = Document::default();
    let mut depth = 0_usize;
    // Annotations may hold elements of any name, so only those inside an image count.
    let mut in_image = false;
    let mut text_is_for = None;
    loop {
        let event = reader.read_event()?;
        match &event {
            Event::Start(element) | Event::Empty(element) => {
                let name = element.local_name();
                if depth == 1 {
                    in_image = name.as_ref() == "Image";
                }
                text_is_for = document.element(name.as_ref(), element, depth, in_image)?;
                if matches!(event, Event::Start(_)) {
                    depth += 1;
                } else {
                    text_is_for = None;
                }
            }
            Event::End(_) => (depth, text_is_for) = (depth.saturating_sub(1), None),
            Event::Text(text) => document.append(text_is_for, text),
            Event::GeneralRef(name) if text_is_for.is_some() => {
                let reference = format!("&{};", &**name);
                document.append(text_is_for, &quick_xml::escape::unescape(&reference)?);
            }
            Event::Eof if depth == 0 => return Ok(document),
            Event::Eof => return Err("it ends early".into()),
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
enum TextFor {
    Uuid,
    Record,
}

impl Document {
    fn element(
        &mut self,
        name: &str,
        element: &BytesStart<'_>,
        depth: usize,
        in_image: bool,
    ) -> Parsed<Option<TextFor>> {
        let attributes = || Attributes::of(element);
        match (depth, name, self.images.last_mut().filter(|_| in_image)) {
            (0, "OME", _) => self.uuid = attributes()?.text("UUID"),
            (1, "BinaryOnly", _) => self.metadata_file = attributes()?.text("MetadataFile"),
            (1, "Image", _) => {
                let name = attributes()?.text("Name").filter(|name| !name.is_empty());
                self.images.push(Image { name, ..Image::default() });
            }
            (2, "Objective", None) => {
                let objective = attributes()?;
                let immersion_index =
                    objective.get("Immersion").and_then(calibration::immersion_index);
                let optics = Optics {
                    na: objective.number("LensNA").ok().flatten(),
                    immersion_index,
                    ..Optics::default()
                };
                self.objectives.insert(objective.text("ID").unwrap_or_default(), optics);
            }
            (2, "ObjectiveSettings", Some(image)) => {
                let settings = attributes()?;
                image.objective =
                    (settings.text("ID"), settings.number("RefractiveIndex").ok().flatten());
            }
            (2, "Pixels", Some(image)) => image.set_pixels(&attributes()?)?,
            (3, "Channel", Some(image)) => image.add_channel(&attributes()?),
            (3, "TiffData", Some(image)) => image.runs.push(TiffData::new(&attributes()?)?),
            (3, "Plane", Some(image)) => image.note_plane(&attributes()?),
            (4, "UUID", Some(image)) => {
                if let Some(run) = image.runs.last_mut() {
                    run.file_name = attributes()?.text("FileName");
                    return Ok(Some(TextFor::Uuid));
                }
            }
            (4, "M", None) if attributes()?.get("K") == Some(record::KEY) => {
                return Ok(Some(TextFor::Record));
            }
            _ => {}
        }
        Ok(None)
    }

    pub fn optics(&self, image: &Image) -> Optics {
        let (id, immersion_index) = &image.objective;
        let only = self.objectives.values().next().filter(|_| self.objectives.len() == 1);
        let objective = id
            .as_ref()
            .and_then(|id| self.objectives.get(id))
            .or(only)
            .copied()
            .unwrap_or_default();
        let modality = calibration::common_modality(image.modes.iter().map(String::as_str));
        Optics { immersion_index: *immersion_index, modality, ..Optics::default() }
            .plausible()
            .or(objective.plausible())
    }

    fn append(&mut self, target: Option<TextFor>, text: &str) {
        match (target, self.images.last_mut().and_then(|image| image.runs.last_mut())) {
            (Some(TextFor::Record), _) => self.record.get_or_insert_default().push_str(text),
            (Some(TextFor::Uuid), Some(run)) if !text.trim().is_empty() => {
                run.uuid.get_or_insert_default().push_str(text.trim());
            }
            _ => {}
        }
    }
}

impl Image {
    fn set_pixels(&mut self, attributes: &Attributes<'_>) -> Parsed<()> {
        for (index, key) in ["SizeT", "SizeC", "SizeZ", "SizeY", "SizeX"].into_iter().enumerate() {
            self.shape[index] = attributes.number(key)?.unwrap_or(0);
        }
        let letters = attributes.get("DimensionOrder").and_then(|order| order.strip_prefix("XY"));
        self.order =
            letters.and_then(|letters| Axes::parse_order(letters).ok()).unwrap_or_default();
        self.order.retain(|&axis| axis < Axis::Y);
        self.order.reverse();
        for (axis, key, unit) in [
            (Axis::T, "TimeIncrement", "s"),
            (Axis::Z, "PhysicalSizeZ", "µm"),
            (Axis::Y, "PhysicalSizeY", "µm"),
            (Axis::X, "PhysicalSizeX", "µm"),
        ] {
            self.spacing[axis.index()] = attributes.quantity(axis, key, unit);
        }
        Ok(())
    }

    fn add_channel(&mut self, attributes: &Attributes<'_>) {
        let nm = |key: &str| match attributes.get(&format!("{key}Unit")) {
            None | Some("nm") => attributes.number(key).ok()?,
            _ => Some(1e3 * attributes.quantity(Axis::X, key, "nm")?),
        };
        let excitation = nm("ExcitationWavelength");
        let emission = nm("EmissionWavelength");
        self.channels.push(attributes.text("Name"));
        let rgba = attributes
            .number::<i64>("Color")
            .ok()
            .flatten()
            .map(|packed| (packed as u32).to_be_bytes());
        let color = rgba.map(|[red, green, blue, _]| Color([red, green, blue]));
        self.light.push(Light { excitation, emission, color });
        self.modes.extend(attributes.text("AcquisitionMode"));
    }

    fn note_plane(&mut self, attributes: &Attributes<'_>) {
        let is_first = ["TheC", "TheZ"].into_iter().all(|key| attributes.get(key) == Some("0"));
        let Some(frame) = attributes.number("TheT").ok().flatten().filter(|_| is_first) else {
            return;
        };
        self.times.extend(attributes.quantity(Axis::T, "DeltaT", "s").map(|time| (frame, time)));
        if frame > 0 {
            return;
        }
        for (axis, key, unit) in [
            (Axis::T, "DeltaT", "s"),
            (Axis::Z, "PositionZ", "reference frame"),
            (Axis::Y, "PositionY", "reference frame"),
            (Axis::X, "PositionX", "reference frame"),
        ] {
            self.origin[axis.index()] = attributes.quantity(axis, key, unit).unwrap_or(0.0);
        }
    }
}

impl TiffData {
    fn new(attributes: &Attributes<'_>) -> Parsed<Self> {
        let index = |key| attributes.number(key).map(|index| index.unwrap_or(0));
        let first_page = attributes.number("IFD")?;
        Ok(Self {
            first: [index("FirstT")?, index("FirstC")?, index("FirstZ")?],
            first_page: first_page.unwrap_or(0),
            pages: (attributes.number("PlaneCount")?.or(attributes.number("NumPlanes")?))
                .or(first_page.map(|_| 1)),
            file_name: None,
            uuid: None,
        })
    }
}

struct Attributes<'a>(Vec<(&'a str, Cow<'a, str>)>);

impl<'a> Attributes<'a> {
    fn of(element: &'a BytesStart<'_>) -> Parsed<Self> {
        let mut pairs = Vec::with_capacity(16);
        for attribute in element.attributes().with_checks(false) {
            let attribute = attribute?;
            pairs.push((attribute.key.0, attribute.normalized_value(XmlVersion::Explicit1_0)?));
        }
        Ok(Self(pairs))
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| *name == key).map(|(_, value)| &**value)
    }

    fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(String::from)
    }

    fn number<T: FromStr>(&self, key: &str) -> Parsed<Option<T>> {
        let parse =
            |text: &str| text.trim().parse().map_err(|_| format!("{key} is \"{text:.40}\""));
        Ok(self.get(key).map(parse).transpose()?)
    }

    fn quantity(&self, axis: Axis, key: &str, default_unit: &str) -> Option<f64> {
        let unit = self.get(&format!("{key}Unit")).unwrap_or(default_unit);
        calibration::convert(axis, self.number(key).ok()??, unit)
    }
}
