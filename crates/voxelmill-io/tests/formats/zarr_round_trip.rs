//! The pixels, pyramid and metadata of OME-Zarr outputs.

use std::array::from_fn;
use std::path::Path;
use std::{fs, thread};

use half::f16;
use serde_json::{Value, json};
use voxelmill_core::{Axis, DType, ImageInfo, Region, Shape};
use voxelmill_io::{Compression, WriteOptions, check_output, create};

use crate::common::*;

fn attributes(path: &Path) -> Value {
    let parse = |name| fs::read(path.join(name)).map(|text| serde_json::from_slice(&text).unwrap());
    parse(".zattrs").or(parse("zarr.json").map(|all: Value| all["attributes"].clone())).unwrap()
}

fn datasets(path: &Path) -> Vec<Value> {
    let all = attributes(path);
    all.get("ome").unwrap_or(&all)["multiscales"][0]["datasets"].as_array().unwrap().clone()
}

/// Writes from three threads in a random order.
fn scatter(path: &Path, info: &ImageInfo, pixels: &[u8], options: &WriteOptions, seed: u64) {
    let planned = check_output(path, info, options).unwrap();
    let sink = create(path, info, options).unwrap();
    assert_eq!(sink.layout(), planned);
    let chunks = shuffled_chunks(&*sink, info, seed);
    thread::scope(|scope| {
        for share in chunks.chunks(chunks.len().div_ceil(3)) {
            let sink = &sink;
            scope.spawn(move || {
                for chunk in share {
                    sink.write(chunk, &crop(info, pixels, chunk)).unwrap();
                }
            });
        }
    });
    sink.finish().unwrap();
}

#[test]
fn every_type_shape_version_and_compression_reads_back() {
    let shapes: [(&str, &[usize]); 11] = [
        ("yx", &[515, 301]),
        ("zyx", &[70, 33, 259]),
        ("tczyx", &[3, 2, 5, 40, 270]),
        ("tyx", &[700, 9, 11]),
        ("cyx", &[3, 300, 1]),
        ("zx", &[40, 600]),
        ("zy", &[3, 600]),
        ("x", &[300_001]),
        ("tc", &[5000, 2]),
        ("yx", &[1, 1]),
        ("", &[]),
    ];
    let mut random = Random(11);
    for (&dtype, (axes, lengths)) in DType::ALL.iter().flat_map(|d| shapes.map(|shape| (d, shape)))
    {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("café au lait.OME.zarr");
        let mut info = image(axes, lengths, dtype);
        for axis in info.axes.without(Axis::C).iter() {
            if random.below(3) > 0 {
                info.spacing[axis.index()] = Some(0.1 + random.below(1000) as f64 / 777.0);
                info.origin[axis.index()] = random.below(1000) as f64 / 3.0 - 100.5;
            }
        }
        if info.axes.contains(Axis::C) {
            info.channels = (0..info.shape[1]).map(|c| format!("<DAPI & \"β\"> {c}")).collect();
        }
        let compressions = [None, Some(Compression::None), Some(Compression::Deflate)];
        let compression = compressions[random.below(3)];
        let options = WriteOptions { compression, ..resumable(["0.4", "0.5"][random.below(2)]) };
        let pixels = noise(&info, 5);
        scatter(&path, &info, &pixels, &options, random.below(1000) as u64);
        let opened = open(&path).unwrap();
        assert_eq!((opened.format, opened.source.info()), ("OME-Zarr", &info));
        assert_pixels(&*opened.source, &pixels);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

/// The mean of little-endian elements, as plainly as possible.
fn mean(dtype: DType, terms: &[&[u8]]) -> Vec<u8> {
    let count = terms.len();
    let real = |term: &&[u8]| match dtype {
        DType::F16 => f16::from_le_bytes((*term).try_into().unwrap()).to_f64(),
        DType::F32 => f32::from_le_bytes((*term).try_into().unwrap()).into(),
        _ => f64::from_le_bytes((*term).try_into().unwrap()),
    };
    if dtype.is_float() {
        return float(dtype, terms.iter().map(real).sum::<f64>() / count as f64);
    }
    let whole = |term: &&[u8]| {
        let is_negative = dtype.is_signed_integer() && term[term.len() - 1] > 127;
        let padding = if is_negative { 255 } else { 0 };
        i128::from_le_bytes(from_fn(|at| *term.get(at).unwrap_or(&padding)))
    };
    let sum = terms.iter().map(whole).sum::<i128>();
    let count = count as i128;
    (2 * sum + count).div_euclid(2 * count).to_le_bytes()[..dtype.size()].to_vec()
}

fn float(dtype: DType, value: f64) -> Vec<u8> {
    match dtype {
        DType::F16 => f16::from_f64(value).to_le_bytes().into(),
        DType::F32 => (value as f32).to_le_bytes().into(),
        _ => value.to_le_bytes().into(),
    }
}

fn halved(dtype: DType, pixels: &[u8], shape: Shape, step: Shape) -> Vec<u8> {
    let term = |voxel: Region| {
        let at = (0..5).fold(0, |sum, axis| sum * shape[axis] + voxel.start[axis]);
        &pixels[at * dtype.size()..][..dtype.size()]
    };
    (Region::whole(shape).grid(step).cells())
        .flat_map(|cell| mean(dtype, &cell.grid([1; 5]).cells().map(term).collect::<Vec<_>>()))
        .collect()
}

#[test]
fn each_level_is_the_mean_of_the_one_before() {
    for (index, &dtype) in DType::ALL.iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.zarr");
        let mut info = image("czyx", &[2, 7, 75, 1031], dtype);
        info.spacing = [None, None, Some(1.0), Some(0.5), Some(0.5)];
        let mut pixels = noise(&info, 3);
        let mut random = Random(9);
        if dtype.is_float() {
            let values = (0..pixels.len() / dtype.size()).map(|_| random.below(9999) as f64 / 8.0);
            pixels = values.flat_map(|value| float(dtype, value - 500.0)).collect();
        }
        scatter(&path, &info, &pixels, &resumable(["0.4", "0.5"][index % 2]), 4);
        let mut shape = info.shape;
        for (level, depth) in [("1", 1), ("2", 2), ("3", 2)] {
            let step = [1, 1, depth, 2, 2];
            pixels = halved(dtype, &pixels, shape, step);
            shape = from_fn(|axis| shape[axis].div_ceil(step[axis]));
            let source = open(&path.join(level)).unwrap().source;
            assert_eq!(source.info().shape, shape);
            assert!(read_all(&*source).unwrap() == pixels, "level {level} of {dtype}");
        }
        assert_eq!(datasets(&path).len(), 4);
    }
}

#[test]
fn levels_are_placed_at_the_centres_of_their_voxels() {
    let placements = |info: &ImageInfo| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.zarr");
        save(&path, info, &noise(info, 1), &WriteOptions::default()).unwrap();
        let placement = |level: &Value| {
            let steps = &level["coordinateTransformations"];
            json!([steps[0]["scale"], steps[1]["translation"]])
        };
        datasets(&path).iter().map(placement).collect::<Value>()
    };
    let mut info = image("zyx", &[64, 4, 600], DType::U8);
    let unknown = json!([
        [[1.0, 1.0, 1.0], [0.0, 0.0, 0.0]],
        [[2.0, 2.0, 2.0], [0.5, 0.5, 0.5]],
        [[2.0, 4.0, 4.0], [0.5, 1.5, 1.5]],
    ]);
    assert_eq!(placements(&info), unknown);
    info.spacing = [None, None, Some(1.0), Some(0.5), Some(0.5)];
    info.origin = [0.0, 0.0, 10.0, 20.0, -30.0];
    let known = json!([
        [[1.0, 0.5, 0.5], [10.0, 20.0, -30.0]],
        [[1.0, 1.0, 1.0], [10.0, 20.25, -29.75]],
        [[2.0, 2.0, 2.0], [10.5, 20.75, -29.25]],
    ]);
    assert_eq!(placements(&info), known);
}

#[test]
fn shards_stay_moderate() {
    let folder = tempfile::tempdir().unwrap();
    for (axes, lengths, shard) in [
        ("zyx", &[2000, 2048, 2048][..], [1, 1, 32, 512, 512]),
        ("yx", &[100_000, 100_000], [1, 1, 1, 2048, 4096]),
        ("tyx", &[100_000, 256, 256], [128, 1, 1, 256, 256]),
    ] {
        let path = folder.path().join("a.zarr");
        let info = image(axes, lengths, DType::U16);
        let layout = check_output(&path, &info, &WriteOptions::default()).unwrap();
        assert_eq!(layout.chunk, shard);
        // The halves that wait for a coarser level take two shards.
        assert!(layout.scratch_bytes < (13 + 2 * 16) << 20, "{layout:?}");
    }
}

#[test]
fn every_format_records_its_provenance() {
    let folder = tempfile::tempdir().unwrap();
    let info = image("yx", &[2, 3], DType::U8);
    let steps = json!([{ "op": "gaussian", "sigma": 1.5 }]);
    let provenance = Some(steps.to_string());
    for version in ["0.4", "0.5"] {
        let path = folder.path().join(format!("{version}.zarr"));
        let options = WriteOptions { provenance: provenance.clone(), ..resumable(version) };
        save(&path, &info, &[1; 6], &options).unwrap();
        let record = &attributes(&path)["voxelmill"];
        assert_eq!(record["provenance"], steps);
        assert_eq!(record["software"], concat!("voxelmill ", env!("CARGO_PKG_VERSION")));
    }
    for name in ["a.tif", "a.ome.tif"] {
        let path = folder.path().join(name);
        let options = WriteOptions { provenance: provenance.clone(), ..WriteOptions::default() };
        save(&path, &info, &[1; 6], &options).unwrap();
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).replace("&quot;", "\"");
        assert!(text.contains(&format!("\"provenance\":{steps}")), "{name}");
        assert_eq!(open(&path).unwrap().source.info(), &info);
    }
}
