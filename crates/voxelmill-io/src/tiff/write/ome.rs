//! The fields that make a TIFF an OME-TIFF, of the 2016-06 schema.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use voxelmill_core::{Color, DType, ImageInfo, Modality};

use super::directory::Entry;
use crate::tiff::{record, tag};

const NAMESPACE: &str = "http://www.openmicroscopy.org/Schemas/OME/2016-06";
const ANNOTATION: &str = "Annotation:0";

type Xml = Writer<Vec<u8>>;

/// `None` if OME has no name for the image's type.
pub fn metadata(info: &ImageInfo, record: &str) -> Option<Vec<Entry>> {
    let type_name = match info.dtype {
        DType::Bool => "bit",
        DType::F32 => "float",
        DType::F64 => "double",
        DType::U8 | DType::I8 | DType::U16 | DType::I16 | DType::U32 | DType::I32 => {
            info.dtype.name()
        }
        _ => return None,
    };
    let mut xml = Writer::new(Vec::new());
    document(&mut xml, info, type_name, record).expect("writing to memory cannot fail");
    Some(vec![Entry::text(tag::DESCRIPTION, &String::from_utf8_lossy(xml.get_ref()))])
}

fn document(xml: &mut Xml, info: &ImageInfo, type_name: &str, record: &str) -> io::Result<()> {
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let root = [
        ("xmlns", NAMESPACE),
        ("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance"),
        ("xsi:schemaLocation", &format!("{NAMESPACE} {NAMESPACE}/ome.xsd")),
        ("Creator", crate::SOFTWARE),
    ];
    parent(xml, "OME", &root, |xml| {
        let [na, index] =
            [info.optics.na, info.optics.immersion_index].map(|n| n.map(|n| n.to_string()));
        let objective = |key, value: &'_ Option<String>| {
            [Some(("ID", "Objective:0".to_owned())), value.clone().map(|n| (key, n))]
        };
        let with = |xml: &mut Xml, name, pairs: [Option<(&str, String)>; 2]| {
            let pairs: Vec<_> =
                pairs.iter().flatten().map(|(key, value)| (*key, &**value)).collect();
            leaf(xml, name, &pairs)
        };
        let has_objective = na.is_some() || index.is_some();
        if has_objective {
            parent(xml, "Instrument", &[("ID", "Instrument:0")], |xml| {
                with(xml, "Objective", objective("LensNA", &na))
            })?;
        }
        parent(xml, "Image", &[("ID", "Image:0")], |xml| {
            if has_objective {
                leaf(xml, "InstrumentRef", &[("ID", "Instrument:0")])?;
                with(xml, "ObjectiveSettings", objective("RefractiveIndex", &index))?;
            }
            pixels(xml, info, type_name)?;
            leaf(xml, "AnnotationRef", &[("ID", ANNOTATION)])
        })?;
        parent(xml, "StructuredAnnotations", &[], |xml| {
            parent(xml, "MapAnnotation", &[("ID", ANNOTATION), ("Namespace", record::KEY)], |xml| {
                parent(xml, "Value", &[], |xml| {
                    parent(xml, "M", &[("K", record::KEY)], |xml| {
                        xml.write_event(Event::Text(BytesText::new(record)))
                    })
                })
            })
        })
    })
}

fn pixels(xml: &mut Xml, info: &ImageInfo, type_name: &str) -> io::Result<()> {
    let sizes = info.shape.map(|length| length.to_string());
    let spacing = info.spacing.map(|spacing| spacing.map(|spacing| spacing.to_string()));
    let mut attributes = vec![
        ("ID", "Pixels:0"),
        ("DimensionOrder", "XYZCT"),
        ("Type", type_name),
        ("BigEndian", if cfg!(target_endian = "big") { "true" } else { "false" }),
    ];
    let size_keys = ["SizeT", "SizeC", "SizeZ", "SizeY", "SizeX"];
    attributes.extend(size_keys.into_iter().zip(sizes.iter().map(String::as_str)));
    let [interval, _, depth, height, width] = &spacing;
    attributes.extend(quantities([
        ("TimeIncrement", interval, "TimeIncrementUnit", "s"),
        ("PhysicalSizeZ", depth, "PhysicalSizeZUnit", "µm"),
        ("PhysicalSizeY", height, "PhysicalSizeYUnit", "µm"),
        ("PhysicalSizeX", width, "PhysicalSizeXUnit", "µm"),
    ]));
    parent(xml, "Pixels", &attributes, |xml| {
        for channel in 0..info.shape[1] {
            let id = format!("Channel:0:{channel}");
            let name = info.channels.get(channel).map(|name| record::printable(name));
            let mut attributes = vec![("ID", &*id), ("SamplesPerPixel", "1")];
            attributes.extend(name.as_deref().map(|name| ("Name", name)));
            let light = info.light.get(channel).copied().unwrap_or_default();
            let [excitation, emission] =
                [light.excitation, light.emission].map(|nm| nm.map(|nm| nm.to_string()));
            attributes.extend(quantities([
                ("ExcitationWavelength", &excitation, "ExcitationWavelengthUnit", "nm"),
                ("EmissionWavelength", &emission, "EmissionWavelengthUnit", "nm"),
            ]));
            let color =
                light.color.map(|Color([r, g, b])| i32::from_be_bytes([r, g, b, 255]).to_string());
            attributes.extend(color.as_deref().map(|color| ("Color", color)));
            attributes.extend(info.optics.modality.map(|modality| match modality {
                Modality::Widefield => ("AcquisitionMode", "WideField"),
                Modality::Confocal => ("AcquisitionMode", "LaserScanningConfocalMicroscopy"),
                Modality::LightSheet => ("AcquisitionMode", "SPIM"),
            }));
            leaf(xml, "Channel", &attributes)?;
        }
        let planes = info.shape[..3].iter().product::<usize>().to_string();
        leaf(xml, "TiffData", &[("IFD", "0"), ("PlaneCount", &planes)])?;
        first_plane(xml, info)
    })
}

/// Stores the origin as the position of the first plane, since OME has no field for it.
fn first_plane(xml: &mut Xml, info: &ImageInfo) -> io::Result<()> {
    if info.origin.iter().all(|&origin| origin == 0.0) {
        return Ok(());
    }
    let [t, _, z, y, x] =
        std::array::from_fn(|axis| info.spacing[axis].map(|_| info.origin[axis].to_string()));
    let mut attributes = vec![("TheT", "0"), ("TheC", "0"), ("TheZ", "0")];
    attributes.extend(quantities([
        ("DeltaT", &t, "DeltaTUnit", "s"),
        ("PositionZ", &z, "PositionZUnit", "µm"),
        ("PositionY", &y, "PositionYUnit", "µm"),
        ("PositionX", &x, "PositionXUnit", "µm"),
    ]));
    leaf(xml, "Plane", &attributes)
}

/// The two attributes of each quantity that is known.
fn quantities<'a, const N: usize>(
    rows: [(&'a str, &'a Option<String>, &'a str, &'a str); N],
) -> impl Iterator<Item = (&'a str, &'a str)> {
    rows.into_iter()
        .filter_map(|(key, value, unit_key, unit)| {
            Some([(key, value.as_deref()?), (unit_key, unit)])
        })
        .flatten()
}

fn leaf(xml: &mut Xml, name: &str, attributes: &[(&str, &str)]) -> io::Result<()> {
    xml.create_element(name).with_attributes(attributes.iter().copied()).write_empty().map(drop)
}

fn parent(
    xml: &mut Xml,
    name: &str,
    attributes: &[(&str, &str)],
    children: impl FnOnce(&mut Xml) -> io::Result<()>,
) -> io::Result<()> {
    let element = xml.create_element(name).with_attributes(attributes.iter().copied());
    element.write_inner_content(children).map(drop)
}

/// The pixel size again, for programs that know TIFF and not OME.
pub fn resolution(info: &ImageInfo) -> Vec<Entry> {
    const CENTIMETRE: f64 = 1e4;
    let (unit, height, width) = match info.spacing {
        [.., Some(height), Some(width)] => (3, height, width),
        _ => (1, CENTIMETRE, CENTIMETRE),
    };
    vec![
        Entry::short(tag::RESOLUTION_UNIT, unit),
        Entry::rational(tag::X_RESOLUTION, CENTIMETRE / width),
        Entry::rational(tag::Y_RESOLUTION, CENTIMETRE / height),
    ]
}
