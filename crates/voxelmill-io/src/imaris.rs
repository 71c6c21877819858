//! Imaris 5.5 and later: an HDF5 file with one volume for each level, time point and channel.

use std::path::PathBuf;
use std::sync::Arc;

use openreadout_core::time::iso8601_to_unix;
use voxelmill_core::{Axis, Color, ImageInfo, Light, Optics, Result, Source};

use crate::array::Array;
use crate::calibration;
use crate::file::InputFile;
use crate::hdf5::{Attributes, Dataset, Hdf5};
use crate::open::{Container, StoredScene};

struct ImarisFile {
    file: Arc<InputFile>,
    /// What follows `DataSet` in the name of each image's group. At least one.
    suffixes: Vec<String>,
}

/// None if the file is not from Imaris.
pub fn open(hdf5: &Hdf5) -> Result<Option<Box<dyn Container>>> {
    let groups = hdf5.groups("/")?;
    let suffixes = groups.iter().filter_map(|name| name.strip_prefix("DataSet"));
    let mut suffixes: Vec<_> = suffixes
        .filter(|suffix| suffix.bytes().all(|byte| byte.is_ascii_digit()))
        .map(String::from)
        .collect();
    suffixes.sort_by_key(|suffix| (suffix.len(), suffix.clone()));
    let is_imaris = !suffixes.is_empty();
    Ok(is_imaris.then(|| Box::new(ImarisFile { file: hdf5.file.clone(), suffixes }) as _))
}

impl ImarisFile {
    /// The number of groups such as `TimePoint 0` in `path`, which must have no gaps.
    fn count(&self, hdf5: &Hdf5, path: &str, word: &str) -> Result<usize> {
        let names = hdf5.groups(path)?;
        let number = |name: &String| name.strip_prefix(word)?.trim().parse::<usize>().ok();
        let mut numbers: Vec<_> = names.iter().filter_map(number).collect();
        numbers.sort_unstable();
        if numbers.is_empty() || !numbers.iter().copied().eq(0..numbers.len()) {
            return Err(self.file.damaged(format_args!("a {word} is missing from {path}")));
        }
        Ok(numbers.len())
    }
}

impl Container for ImarisFile {
    fn format(&self) -> &'static str {
        "Imaris"
    }

    fn scene_names(&self) -> Vec<String> {
        (0..self.suffixes.len()).map(|index| format!("Image:{index}")).collect()
    }

    fn documents(&self) -> Vec<PathBuf> {
        vec![self.file.path.clone()]
    }

    fn open_scene(&self, index: usize, level: usize) -> Result<StoredScene> {
        let hdf5 = Hdf5::open(&self.file)?;
        let suffix = &self.suffixes[index];
        let levels = self.count(&hdf5, &format!("DataSet{suffix}"), "ResolutionLevel")?;
        let group = format!("DataSet{suffix}/ResolutionLevel {}", level.min(levels - 1));
        let frames = self.count(&hdf5, &group, "TimePoint")?;
        let channels = self.count(&hdf5, &format!("{group}/TimePoint 0"), "Channel")?;
        let first = Dataset::open(&hdf5, &data_path(&group, 0, 0))?;
        if first.rank != 3 {
            return Err(self.file.damaged("its data is no volume"));
        }

        let notes = |name: &str| hdf5.attributes(&format!("DataSetInfo{suffix}/{name}"));
        let sizes = hdf5.attributes(&format!("{group}/TimePoint 0/Channel 0"));
        let image = notes("Image");
        // The stored arrays are padded to whole chunks, so their shape is not the image's.
        let mut shape = [frames, channels, 1, 1, 1];
        for (axis, letter) in [(2, "Z"), (3, "Y"), (4, "X")] {
            let stated = sizes.get(&format!("ImageSize{letter}"));
            shape[axis] = (stated.or(image.get(letter).filter(|_| level == 0)))
                .and_then(|text| text.parse().ok())
                .filter(|length| (1..=first.shape[axis]).contains(length))
                .ok_or_else(|| {
                    self.file.damaged("its image's size is absent or beyond its data")
                })?;
        }
        let mut info = ImageInfo::of_array(&Axis::ALL, &shape, first.dtype)
            .map_err(|_| self.file.damaged(format_args!("it claims a shape of {shape:?}")))?;
        calibrate(&mut info, &image, &notes("TimeInfo"));
        let channels: Vec<_> = (0..channels).map(|c| notes(&format!("Channel {c}"))).collect();
        describe_channels(&mut info, &channels);
        let number = |notes: &Attributes, key| notes.get(key)?.parse().ok();
        let stated = Optics {
            na: number(&image, "NumericalAperture"),
            immersion_index: number(&channels[0], "RefractionIndexImmersion"),
            modality: image.get("MicroscopeMode").and_then(|mode| calibration::modality(mode)),
            ..Optics::default()
        };
        info.optics = stated.plausible();

        let layout = first.layout(shape);
        let part = ImageInfo::new(info.axes, [1, 1, shape[2], shape[3], shape[4]], info.dtype);
        let (file, cell) = (self.file.clone(), part.shape);
        let volume = move |number: usize| {
            // Open a new HDF5 handle, since a forked child could inherit a shared one while it is
            // locked.
            let path = data_path(&group, number / shape[1], number % shape[1]);
            let mut data = Dataset::open(&Hdf5::open(&file)?, &path)?;
            if !data.is_like(&first) {
                return Err(file.damaged(format_args!("{path} is unlike the first volume")));
            }
            data.has_every_chunk = true;
            let file = file.clone();
            let array = Array::new(part.clone(), layout, Vec::new(), move |region, into| {
                data.read(&file, region, into)
            });
            Ok(Arc::new(array) as Arc<dyn Source>)
        };
        volume(frames * shape[1] - 1)?;
        let array = Array::of_parts(info, cell, layout, self.documents(), volume);
        Ok(StoredScene { levels, ..StoredScene::new(array, false) })
    }
}

fn data_path(group: &str, frame: usize, channel: usize) -> String {
    format!("{group}/TimePoint {frame}/Channel {channel}/Data")
}

/// Imaris states the outer edges of the image, which hold for every level.
fn calibrate(info: &mut ImageInfo, image: &Attributes, times: &Attributes) {
    let unit = image.get("Unit").map_or("um", String::as_str);
    for (number, axis) in [Axis::X, Axis::Y, Axis::Z].into_iter().enumerate() {
        let edge = |key: &str| {
            calibration::convert(axis, image.get(&format!("{key}{number}"))?.parse().ok()?, unit)
        };
        if let Some((low, high)) = edge("ExtMin").zip(edge("ExtMax")) {
            let spacing = (high - low).abs() / info.shape[axis.index()] as f64;
            info.spacing[axis.index()] = Some(spacing);
            info.origin[axis.index()] = low.min(high) + spacing / 2.0;
        }
    }
    let time = |frame: usize| iso8601_to_unix(times.get(&format!("TimePoint{frame}"))?);
    let times: Vec<_> = (1..=info.shape[0]).map_while(time).collect();
    // The stamps are in milliseconds, which a float of seconds since 1970 does not hold exactly.
    let rounded: Vec<_> =
        times.iter().map(|time| ((time - times[0]) * 1e3).round() / 1e3).collect();
    info.spacing[0] = calibration::even_step(&rounded, info.shape[0]);
    calibration::drop_implausible(info);
}

fn describe_channels(info: &mut ImageInfo, channels: &[Attributes]) {
    let name = |channel: &Attributes| {
        channel.get("Name").filter(|name| *name != "(name not specified)").cloned()
    };
    if channels.iter().any(|channel| name(channel).is_some()) {
        info.channels = (channels.iter().enumerate())
            .map(|(index, channel)| name(channel).unwrap_or_else(|| format!("Channel:{index}")))
            .collect();
    }
    let wavelengths = channels.iter().map(|channel| {
        let nm = |key| channel.get(key)?.trim_end_matches("nm").trim().parse().ok();
        let shares = channel.get("Color").into_iter().flat_map(|text| text.split_whitespace());
        let shares: Vec<_> =
            shares.filter_map(|n| Some((n.parse::<f64>().ok()? * 255.0).round() as u8)).collect();
        Light {
            excitation: nm("LSMExcitationWavelength"),
            emission: nm("LSMEmissionWavelength"),
            color: shares.try_into().ok().map(Color),
        }
    });
    calibration::set_light(info, wavelengths);
}
