//! Zarr stores built by hand, for what the samples lack.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use voxelmill_core::{DType, ErrorKind};

use crate::common::*;
use crate::sample_folder::samples;

fn put(path: PathBuf, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn group(folder: &Path, attributes: &Value) {
    let document = json!({"zarr_format": 3, "node_type": "group", "attributes": attributes});
    put(folder.join("zarr.json"), document.to_string());
}

fn array(shape: &[usize], chunk: &[usize], codecs: &Value) -> Value {
    json!({
        "zarr_format": 3, "node_type": "array", "shape": shape, "data_type": "uint8",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default"}, "fill_value": 9, "codecs": codecs,
    })
}

fn checked(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc32c::crc32c(bytes).to_le_bytes()].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).unwrap()
}

/// 3 by 5 pixels in shards of 4 by 4 and chunks of 2 by 2. One chunk and one shard are absent.
fn sharded(folder: &Path, index_is_first: bool) -> Vec<u8> {
    let codecs = json!([{"name": "sharding_indexed", "configuration": {
        "chunk_shape": [2, 2], "codecs": ["bytes", "zstd"],
        "index_codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, "crc32c"],
        "index_location": if index_is_first { "start" } else { "end" },
    }}]);
    put(folder.join("zarr.json"), array(&[3, 5], &[4, 4], &codecs).to_string());
    let mut body = Vec::new();
    let mut index = [[u64::MAX; 2]; 4];
    for (chunk, first) in [(3, 30), (0, 0), (1, 10)] {
        let data = zstd(&[first, first + 1, first + 2, first + 3]);
        index[chunk] =
            [body.len() + if index_is_first { 68 } else { 0 }, data.len()].map(|n| n as u64);
        body.extend(data);
    }
    let index: Vec<_> = index.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
    let mut parts = [body, checked(&index)];
    parts.rotate_left(index_is_first.into());
    put(folder.join("c/0/0"), parts.concat());
    vec![0, 1, 10, 11, 9, 2, 3, 12, 13, 9, 9, 9, 30, 31, 9]
}

#[test]
fn shards_give_their_chunks_and_the_fill_value() {
    for index_is_first in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let pixels = sharded(folder.path(), index_is_first);
        let source = open(folder.path()).unwrap().source;
        assert_eq!(source.layout().chunk, [1, 1, 1, 2, 2]);
        assert_pixels(&*source, &pixels);
        let shard = fs::read(folder.path().join("c/0/0")).unwrap();
        for length in 0..shard.len() {
            put(folder.path().join("c/0/0"), &shard[..length]);
            assert_fails(read_all(&*source), ErrorKind::Read, "damaged");
        }
    }
}

#[test]
fn version_2_comes_back_in_every_type_and_order() {
    for &dtype in DType::ALL {
        for (is_big, order, compressor) in [
            (false, "C", Value::Null),
            (true, "F", Value::Null),
            (true, "F", json!({"id": "gzip"})),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let mut whole = image("zyx", &[4, 3, 5], dtype);
            let chunk = image("zyx", &[2, 3, 5], dtype);
            whole.z_is_guessed = true;
            whole.guessed = whole.guessed.with(voxelmill_core::Axis::Z);
            let pixels = noise(&whole, 2);
            for (z, part) in pixels.chunks(chunk.bytes()).enumerate() {
                let axes = if order == "F" { [0, 1, 4, 3, 2] } else { [0, 1, 2, 3, 4] };
                let data = stored(&chunk, part, axes, is_big);
                let data = if compressor.is_null() { data } else { gzip(&data) };
                put(folder.path().join(format!("{z}.0.0")), data);
            }
            let document = json!({
                "zarr_format": 2, "shape": [4, 3, 5], "chunks": [2, 3, 5], "order": order,
                "dtype": typestr(dtype, is_big), "compressor": compressor, "fill_value": null,
            });
            put(folder.path().join(".zarray"), document.to_string());
            let opened = open(folder.path()).unwrap();
            assert_eq!((opened.source.info(), opened.notices.len()), (&whole, 1));
            assert_pixels(&*opened.source, &pixels);
        }
    }
}

#[test]
fn named_and_transposed_dimensions_find_their_axes() {
    let folder = tempfile::tempdir().unwrap();
    let info = image("cyx", &[2, 3, 4], DType::U8);
    let pixels = noise(&info, 1);
    let codecs =
        json!([{"name": "transpose", "configuration": {"order": [1, 2, 0]}}, "bytes", "crc32c"]);
    let mut document = array(&[3, 4, 2], &[3, 4, 2], &codecs);
    document["dimension_names"] = json!(["y", "x", "c"]);
    put(folder.path().join("zarr.json"), document.to_string());
    put(folder.path().join("c/0/0/0"), checked(&stored(&info, &pixels, [0, 2, 4, 1, 3], false)));
    let opened = open(folder.path()).unwrap();
    assert_eq!((opened.source.info(), opened.notices.len()), (&info, 0));
    assert_pixels(&*opened.source, &pixels);
}

#[test]
fn fill_values_keep_every_bit() {
    let folder = tempfile::tempdir().unwrap();
    for (dtype, fill, expected) in [
        ("uint64", "18446744073709551615", &u64::MAX.to_ne_bytes()[..]),
        ("int16", "-2", &(-2_i16).to_ne_bytes()),
        ("float16", "1.5", &0x3E00_u16.to_ne_bytes()),
        ("float32", "NaN", &f32::NAN.to_ne_bytes()),
        ("float32", r#""0x7fc00001""#, &0x7FC0_0001_u32.to_ne_bytes()),
        ("float64", r#""-Infinity""#, &f64::NEG_INFINITY.to_ne_bytes()),
        ("bool", "true", &[1]),
    ] {
        let codecs = json!([{"name": "bytes", "configuration": {"endian": "big"}}]);
        let text = array(&[2, 2], &[1, 2], &codecs).to_string();
        let text = text.replace("uint8", dtype).replace(":9", &format!(":{fill}"));
        put(folder.path().join("zarr.json"), text);
        assert_pixels(&*open(folder.path()).unwrap().source, &expected.repeat(4));
    }
}

#[test]
fn a_damaged_chunk_is_never_the_fill_value() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("a.zarr");
    let mut flipped = checked(&[1; 6]);
    flipped[0] = 2;
    let huge_blosc = [[2, 1, 2, 1], [255, 255, 255, 63], [6, 0, 0, 0], [16, 0, 0, 0]].concat();
    for (codecs, chunk, words) in [
        (json!(["bytes"]), vec![1; 5], "5 of 6 bytes"),
        (json!(["bytes"]), vec![], "0 of 6 bytes"),
        (json!(["bytes", "zstd"]), vec![], "cannot be decoded"),
        (json!(["bytes", "zstd"]), zstd(&[1; 5]), "5 of 6 bytes"),
        (json!(["bytes", "zstd"]), zstd(&vec![1; 1 << 22]), "cannot be decoded"),
        (json!(["bytes", "gzip"]), gzip(&vec![1; 1 << 16]), "7 of 6 bytes"),
        (json!(["bytes", "crc32c"]), flipped, "checksum"),
        (json!(["bytes", "blosc"]), huge_blosc, "claims"),
    ] {
        put(folder.join("zarr.json"), array(&[2, 3], &[2, 3], &codecs).to_string());
        put(folder.join("c/0/0"), chunk);
        assert_fails(read_all(&*open(&folder).unwrap().source), ErrorKind::Read, words);
    }
    let source = open(&folder).unwrap().source;
    fs::remove_dir_all(&folder).unwrap();
    assert_fails(read_all(&*source), ErrorKind::Read, "gone");
}

#[test]
fn absurd_and_unsupported_arrays_say_why() {
    let folder = tempfile::tempdir().unwrap();
    for (field, value, words) in [
        ("/shape", json!([1_u64 << 40, 1_u64 << 40]), "64-bit"),
        ("/chunk_grid/configuration/chunk_shape", json!([0, 1]), "claims chunks"),
        ("/chunk_grid/configuration/chunk_shape", json!([1 << 20, 1 << 20]), "2 GiB"),
        ("/chunk_grid/name", json!("rectilinear"), "rectilinear"),
        ("/data_type", json!("complex64"), "complex64"),
        ("/data_type", json!("uint16"), "byte order"),
        ("/fill_value", json!(256), "fill value"),
        ("/codecs", json!(["numcodecs.delta", "bytes"]), "delta"),
    ] {
        let mut document = array(&[2, 3], &[2, 3], &json!(["bytes", "zstd"]));
        *document.pointer_mut(field).unwrap() = value;
        put(folder.path().join("zarr.json"), document.to_string());
        assert_fails(open(folder.path()), ErrorKind::Read, words);
    }
    for (path, words) in [("../other", "leaves the store"), ("0", "missing")] {
        group(folder.path(), &json!({"multiscales": [{"datasets": [{"path": path}]}]}));
        assert_fails(open(folder.path()), ErrorKind::Read, words);
    }
    group(folder.path(), &json!({}));
    assert_fails(open(folder.path()), ErrorKind::Read, "without images");
}

#[test]
fn transformations_compose_into_micrometres_and_seconds() {
    let folder = tempfile::tempdir().unwrap();
    let space = |name| json!({"name": name, "type": "space", "unit": "nanometer"});
    let multiscale = json!({
        "axes": [{"name": "frame", "type": "time", "unit": "millisecond"}, {"name": "c"}, space("y"), space("x")],
        "datasets": [{"path": "full", "coordinateTransformations": [
            {"type": "scale", "scale": [1, 1, 50, 0]}, {"type": "translation", "translation": [0, 0, 500, 7]},
        ]}],
        "coordinateTransformations": [{"type": "scale", "scale": [20, 1, 2, 1]}],
    });
    let omero = json!({"channels": [{"label": "<DAPI & \"NaN β\">"}, {}]});
    group(folder.path(), &json!({"ome": {"multiscales": [multiscale], "omero": omero}}));
    put(
        folder.path().join("full/zarr.json"),
        array(&[2; 4], &[2; 4], &json!(["bytes"])).to_string(),
    );
    let source = open(folder.path()).unwrap().source;
    assert_eq!(source.info().axes.to_string(), "tcyx");
    assert_eq!(source.info().spacing, [Some(0.02), None, None, Some(0.1), None]);
    assert_eq!(source.info().origin[3..], [1.0, 0.0]);
    assert_eq!(source.info().channels, ["<DAPI & \"NaN β\">", "Channel:1"]);
}

#[test]
fn the_arrays_of_a_plain_group_are_scenes() {
    let folder = tempfile::tempdir().unwrap();
    group(folder.path(), &json!({}));
    group(&folder.path().join("more"), &json!({}));
    for name in ["s10", "s2", "more/raw"] {
        sharded(&folder.path().join(name), false);
    }
    assert_eq!(
        voxelmill_io::scenes(folder.path(), voxelmill_io::Hints::default()).unwrap(),
        ["more/raw", "s2", "s10"]
    );
    assert_eq!(open_scene(folder.path(), 0).unwrap().format, "Zarr");
}

#[test]
#[ignore = "needs the sample files"]
fn the_fields_of_a_plate_are_scenes() {
    let folder = samples();
    let scenes =
        voxelmill_io::scenes(&folder.join("zarr/plate-01.zarr"), voxelmill_io::Hints::default())
            .unwrap();
    assert_eq!(scenes, ["A/1/0", "A/2/0", "B/1/0", "B/2/0"]);
}

/// Mutates each of `files` in turn.
fn mutate_store(folder: &Path, files: [&str; 2], rounds: usize) {
    let mut random = Random(1);
    for path in files.map(|name| folder.join(name)) {
        let original = fs::read(&path).unwrap();
        for _ in 0..rounds {
            let mut bytes = original.clone();
            let span = bytes.len().min(32 << random.below(8));
            mutate(&mut bytes[..span], &mut random);
            replace(&path, bytes);
            is_readable(folder);
        }
        fs::write(&path, original).unwrap();
    }
}

#[test]
fn mutated_stores_give_pixels_or_read_errors() {
    let folder = tempfile::tempdir().unwrap();
    sharded(folder.path(), true);
    mutate_store(folder.path(), ["zarr.json", "c/0/0"], 4000);
}

#[test]
#[ignore = "needs the sample files"]
fn mutated_sample_stores_give_pixels_or_read_errors() {
    let samples = samples();
    for name in ["image-03.zarr", "rome_v04.ome.zarr"] {
        let copy = tempfile::tempdir().unwrap();
        let files = [".zarray", "0/0/0"];
        for file in files {
            put(
                copy.path().join(file),
                fs::read(samples.join(format!("zarr/{name}/0/{file}"))).unwrap(),
            );
        }
        mutate_store(copy.path(), files, 1000);
    }
}
