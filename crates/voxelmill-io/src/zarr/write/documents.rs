//! The JSON documents that make a folder of shards an OME-Zarr image.

use std::array::from_fn;

use serde_json::{Value, json};
use voxelmill_core::{Axis, DType, ImageInfo};

use super::levels::Level;
use super::plan::ZarrPlan;
use super::window::Ranges;
use crate::Compression;
use crate::codec::{DEFLATE_LEVEL, ZSTD_LEVEL};
use crate::extras::Extras;
use crate::zarr::blosc;
use crate::zarr::{RECORD_KEY, RECORD_VERSION};

const IS_BIG_ENDIAN: bool = cfg!(target_endian = "big");

/// Each document with its path. The last is the one that makes the folder a group.
pub fn all(plan: &ZarrPlan, ranges: &Ranges) -> Vec<(String, Value)> {
    let name = if plan.is_sharded { "zarr.json" } else { ".zarray" };
    let mut documents: Vec<_> = (plan.levels.iter().enumerate())
        .map(|(index, level)| (format!("{index}/{name}"), array(plan, level)))
        .collect();
    let mut ome = json!({ "multiscales": [multiscale(plan)] });
    let has_colours = plan.info.light.iter().any(|light| light.color.is_some());
    if !plan.info.channels.is_empty() || has_colours || plan.info.dtype.is_float() {
        ome["omero"] = omero(&plan.info, ranges);
    }
    if plan.info.is_labels {
        ome["image-label"] = json!({ "version": if plan.is_sharded { "0.5" } else { "0.4" } });
        if plan.parent.is_some() {
            ome["image-label"]["source"] = json!({ "image": "../../" });
        }
    }
    let mut record = json!(Extras::of(&plan.info));
    record["version"] = RECORD_VERSION.into();
    record["software"] = crate::SOFTWARE.into();
    record["state"] = json!(plan.state);
    if plan.info.geometry.is_some() {
        record["spacing"] = json!(plan.info.spacing);
    }
    if let Some(provenance) = &plan.provenance {
        record["provenance"] = provenance.clone();
    }
    if plan.is_sharded {
        ome["version"] = "0.5".into();
        let attributes = json!({ "ome": ome, RECORD_KEY: record });
        let group = json!({ "zarr_format": 3, "node_type": "group", "attributes": attributes });
        documents.push(("zarr.json".into(), group));
    } else {
        ome["multiscales"][0]["version"] = "0.4".into();
        ome[RECORD_KEY] = record;
        documents.push((".zattrs".into(), ome));
        documents.push((".zgroup".into(), json!({ "zarr_format": 2 })));
    }
    documents
}

pub fn array(plan: &ZarrPlan, level: &Level) -> Value {
    let dtype = plan.info.dtype;
    let [shape, chunk, shard] = [level.shape, level.chunk, level.shard].map(|s| plan.axes.pick(&s));
    let fill = if dtype == DType::Bool { json!(false) } else { json!(0) };
    if !plan.is_sharded {
        let order = match dtype.size() {
            1 => '|',
            _ if IS_BIG_ENDIAN => '>',
            _ => '<',
        };
        // The frames have checksums, but older readers refuse a setting that says so.
        let compressor = match plan.compression {
            Compression::Blosc => json!({
                "id": "blosc", "cname": "lz4", "clevel": blosc::LEVEL, "shuffle": 2, "blocksize": 0,
            }),
            Compression::Zstd => json!({ "id": "zstd", "level": ZSTD_LEVEL }),
            Compression::Deflate => json!({ "id": "gzip", "level": DEFLATE_LEVEL }),
            _ => Value::Null,
        };
        return json!({
            "zarr_format": 2,
            "shape": shape,
            "chunks": chunk,
            "dtype": format!("{order}{}{}", &dtype.name()[..1], dtype.size()),
            "compressor": compressor,
            "fill_value": fill,
            "order": "C",
            "filters": null,
            "dimension_separator": "/",
        });
    }
    let named = |name: &str, settings: Value| json!({ "name": name, "configuration": settings });
    let bytes = |is_big| named("bytes", json!({ "endian": if is_big { "big" } else { "little" } }));
    let mut codecs = vec![bytes(IS_BIG_ENDIAN)];
    codecs.extend(match plan.compression {
        Compression::Blosc => {
            let settings = json!({
                "cname": "lz4", "clevel": blosc::LEVEL, "shuffle": "bitshuffle",
                "typesize": dtype.size(), "blocksize": 0,
            });
            vec![named("blosc", settings), json!({ "name": "crc32c" })]
        }
        Compression::Zstd => vec![named("zstd", json!({ "level": ZSTD_LEVEL, "checksum": true }))],
        Compression::Deflate => vec![named("gzip", json!({ "level": DEFLATE_LEVEL }))],
        _ => Vec::new(),
    });
    let sharding = json!({
        "chunk_shape": chunk,
        "codecs": codecs,
        "index_codecs": [bytes(false), { "name": "crc32c" }],
        "index_location": "end",
    });
    json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype.name(),
        "chunk_grid": named("regular", json!({ "chunk_shape": shard })),
        "chunk_key_encoding": named("default", json!({ "separator": "/" })),
        "fill_value": fill,
        "codecs": [named("sharding_indexed", sharding)],
        "dimension_names": plan.axes.iter().map(Axis::letter).collect::<Vec<_>>(),
        "attributes": {},
    })
}

fn multiscale(plan: &ZarrPlan) -> Value {
    let ImageInfo { spacing, origin, .. } = plan.info;
    let axis = |axis: Axis| {
        let (kind, unit) = match axis {
            Axis::T => ("time", "second"),
            Axis::C => ("channel", ""),
            _ => ("space", "micrometer"),
        };
        let mut entry = json!({ "name": axis.letter(), "type": kind });
        if spacing[axis.index()].is_some() {
            entry["unit"] = unit.into();
        }
        entry
    };
    let dataset = |(index, level): (usize, &Level)| {
        let unit = spacing.map(|spacing| spacing.unwrap_or(1.0));
        let factor = level.factor.map(|factor| factor as f64);
        let scale = from_fn(|axis| unit[axis] * factor[axis]);
        // A mean lies at the centre of the voxels that made it.
        let translation = from_fn(|axis| origin[axis] + unit[axis] * (factor[axis] - 1.0) / 2.0);
        json!({
            "path": index.to_string(),
            "coordinateTransformations": [
                { "type": "scale", "scale": plan.axes.pick(&scale) },
                { "type": "translation", "translation": plan.axes.pick(&translation) },
            ],
        })
    };
    let (kind, description) = if plan.info.is_labels {
        ("mode", "The commonest label of the level before")
    } else {
        ("mean", "Means of the level before")
    };
    json!({
        "name": "image",
        "axes": plan.axes.iter().map(axis).collect::<Vec<_>>(),
        "datasets": plan.levels.iter().enumerate().map(dataset).collect::<Vec<_>>(),
        "type": kind,
        "metadata": { "method": crate::SOFTWARE, "description": description },
    })
}

/// Validators require a colour and a window beside each name.
fn omero(info: &ImageInfo, ranges: &Ranges) -> Value {
    const COLOURS: [&str; 6] = ["00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF"];
    let channels = info.shape[Axis::C.index()];
    let count = 2_f64.powi(8 * info.dtype.size() as i32);
    let channel = |index: usize| {
        let [min, max] = match info.dtype {
            DType::Bool => [0.0, 1.0],
            dtype if dtype.is_float() => ranges.window(index),
            dtype if dtype.is_signed_integer() => [-count / 2.0, count / 2.0 - 1.0],
            _ => [0.0, count - 1.0],
        };
        let mut entry = json!({
            "color": if channels == 1 { "FFFFFF" } else { COLOURS[index % COLOURS.len()] },
            "active": true,
            "window": { "min": min, "max": max, "start": min, "end": max },
        });
        if let Some(color) = info.light.get(index).and_then(|light| light.color) {
            entry["color"] = color.to_string()[1..].into();
        }
        if let Some(name) = info.channels.get(index) {
            entry["label"] = json!(name);
        }
        entry
    };
    json!({ "channels": (0..channels).map(channel).collect::<Vec<_>>() })
}
