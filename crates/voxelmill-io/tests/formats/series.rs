//! Folders and patterns.

use std::fs;
use std::path::Path;

use voxelmill_core::{DType, ErrorKind, ImageInfo};
use voxelmill_io::{OpenOptions, WriteOptions};

use crate::common::*;
use crate::sample_folder::samples;

/// Writes a file of noise under each name, and gives all their pixels.
fn fill<T: AsRef<Path>>(folder: &Path, info: &ImageInfo, names: &[T]) -> Vec<u8> {
    let options = WriteOptions { overwrite: true, ..WriteOptions::default() };
    let write = |(name, seed)| {
        let pixels = noise(info, seed);
        save(&folder.join(name), info, &pixels, &options).unwrap();
        pixels
    };
    names.iter().zip(1..).flat_map(write).collect()
}

#[test]
fn planes_are_slices_in_natural_order() {
    let folder = tempfile::tempdir().unwrap();
    let mut info = image("yx", &[5, 7], DType::U16);
    info.spacing[3..].fill(Some(0.25));
    let names: Vec<_> = (0..23).map(|z| format!("cell 1 z{z}.TIF")).collect();
    let pixels = fill(folder.path(), &info, &names);
    for stray in ["notes.txt", "._cell 1 z3.TIF"] {
        fs::write(folder.path().join(stray), "no image").unwrap();
    }
    for path in [folder.path(), &folder.path().join("cell*")] {
        let opened = open(path).unwrap();
        assert_eq!(opened.source.info().shape, [1, 1, 23, 5, 7]);
        assert_eq!(opened.source.info().spacing, info.spacing);
        assert_eq!((opened.notices.len(), opened.source.files().len()), (0, 23));
        assert_pixels(&*opened.source, &pixels);
    }
}

#[test]
fn stacks_are_time_points_and_keep_only_the_spacing_they_share() {
    let folder = tempfile::tempdir().unwrap();
    let mut info = image("czyx", &[2, 3, 5, 7], DType::U8);
    info.spacing[2..].fill(Some(0.5));
    let mut pixels = fill(folder.path(), &info, &["t0_0ms.tif", "t1_97ms.tif"]);
    info.spacing[2] = None;
    pixels.extend(fill(folder.path(), &info, &["t2_210ms.tif"]));
    let source = open(folder.path()).unwrap().source;
    assert_eq!(source.info().shape, [3, 2, 3, 5, 7]);
    assert_eq!(source.info().spacing, [None, None, None, Some(0.5), Some(0.5)]);
    assert_pixels(&*source, &pixels);
}

#[test]
fn a_folder_that_is_not_one_sequence_needs_a_pattern() {
    let info = image("yx", &[2, 3], DType::U8);
    for names in
        [&["z1.tif", "z2.tif", "z4.tif"][..], &["dapi_1.tif", "gfp_2.tif"], &["z01.tif", "z1.tif"]]
    {
        let folder = tempfile::tempdir().unwrap();
        let pixels = fill(folder.path(), &info, names);
        assert_fails(open(folder.path()), ErrorKind::Read, "with a pattern");
        let pattern = folder.path().join("*.ti?");
        assert_fails(open(&pattern), ErrorKind::Input, "axes=");
        let options = OpenOptions { axes: Some("zyx".into()), ..OpenOptions::default() };
        assert_pixels(&*voxelmill_io::open(&pattern, &options).unwrap().source, &pixels);
    }
}

#[test]
fn an_unlike_damaged_or_lost_member_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let last = folder.path().join("z2.tif");
    fill(folder.path(), &image("yx", &[2, 3], DType::U8), &["z1.tif", "z2.tif"]);
    let source = open(folder.path()).unwrap().source;
    fill(folder.path(), &image("yx", &[3, 2], DType::U8), &["z2.tif"]);
    assert_fails(open(folder.path()), ErrorKind::Read, "z2.tif is uint8 of shape");
    assert_fails(read_all(&*source), ErrorKind::Read, "z2.tif is uint8 of shape");
    fs::write(&last, "II*").unwrap();
    assert_fails(open(folder.path()), ErrorKind::Read, "z2.tif");
    fs::remove_file(&last).unwrap();
    assert_fails(read_all(&*source), ErrorKind::Read, "z2.tif");
    assert_fails(open(&folder.path().join("*.czi")), ErrorKind::Read, "no file");
}

#[test]
fn brackets_alone_make_no_pattern() {
    let folder = tempfile::tempdir().unwrap();
    let pixels = fill(folder.path(), &image("yx", &[2, 3], DType::U8), &["a[1].tif", "a1.tif"]);
    assert_pixels(&*open(&folder.path().join("a[1].tif")).unwrap().source, &pixels[..6]);
    assert_pixels(&*open(&folder.path().join("a[0-4]*")).unwrap().source, &pixels[6..]);
    assert_fails(open(&folder.path().join("a[12].tif")), ErrorKind::Read, "Check the path");
}

#[test]
#[ignore = "needs the sample files"]
fn a_folder_that_holds_an_ome_set_opens_as_that_set() {
    let folder = samples();
    for set in ["master", "companion"] {
        let opened = open(&folder.join(format!("ome-tiff/multifile-{set}"))).unwrap();
        assert_eq!((opened.format, opened.source.info().shape), ("OME-TIFF", [1, 1, 5, 24, 18]));
    }
}
