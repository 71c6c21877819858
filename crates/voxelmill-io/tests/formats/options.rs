use voxelmill_core::{DType, ErrorKind};
use voxelmill_io::{Compression, OpenOptions};

use crate::common::*;
use crate::handmade::{counting, write};

fn with_axes(axes: &str) -> OpenOptions {
    OpenOptions { axes: Some(axes.into()), ..OpenOptions::default() }
}

#[test]
fn axes_relabel_in_any_order_without_a_notice() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "a.tif", &counting(2, ""));
    let frames = voxelmill_io::open(&path, &with_axes("tyx")).unwrap();
    assert_eq!(frames.source.info(), &image("tyx", &[2, 2, 3], DType::U8));
    assert_eq!(frames.notices, []);
    let turned = voxelmill_io::open(&path, &with_axes("yxz")).unwrap().source;
    assert_eq!(turned.info(), &image("zyx", &[3, 2, 2], DType::U8));
    assert_pixels(&*turned, &[0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11]);
    assert_fails(voxelmill_io::open(&path, &with_axes("yx")), ErrorKind::Input, "has 3");
    assert_fails(voxelmill_io::open(&path, &with_axes("zzx")), ErrorKind::Input, "at most once");
}

#[test]
fn calibration_and_chunks_follow_a_relabelled_axis() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.tif");
    let mut info = image("zyx", &[2, 4, 5], DType::U8);
    info.spacing = [None, None, Some(3.0), Some(2.0), Some(1.0)];
    save(&path, &info, &noise(&info, 1), &compressed(Compression::Lzw)).unwrap();
    let source = voxelmill_io::open(&path, &with_axes("txy")).unwrap().source;
    assert_eq!(source.info().spacing, [None, None, None, Some(1.0), Some(2.0)]);
    assert_eq!(source.layout().chunk, [1, 1, 1, 5, 4]);
}

#[test]
fn spacing_and_squeeze_apply() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "a.tif", &counting(1, ""));
    let mut options = OpenOptions::default();
    options.spacing[2] = Some(0.5);
    assert_fails(voxelmill_io::open(&path, &options), ErrorKind::Input, "axis z");
    options.squeeze = false;
    let mut expected = image("tczyx", &[1, 1, 1, 2, 3], DType::U8);
    expected.spacing = options.spacing;
    assert_eq!(voxelmill_io::open(&path, &options).unwrap().source.info(), &expected);
    options.spacing[4] = Some(-1.0);
    assert_fails(voxelmill_io::open(&path, &options), ErrorKind::Input, "positive");
}

#[test]
fn compressions_are_named() {
    assert_eq!("ZLIB".parse::<Compression>().unwrap(), Compression::Deflate);
    assert_eq!(
        ["none", "deflate", "lzw", "zstd"].map(|name| name.parse::<Compression>().unwrap()),
        COMPRESSIONS
    );
    assert_fails("jpeg".parse::<Compression>(), ErrorKind::Input, "zstd");
}
