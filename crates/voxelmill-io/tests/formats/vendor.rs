//! What the manifest does not say about the makers' sample files, and damaged copies of them.

use std::path::Path;
use std::{fs, thread};

use voxelmill_core::{ErrorKind, Region};

use crate::common::*;
use crate::sample_folder::samples;
use crate::samples::sha256;

const FILES: [&str; 7] = [
    "czi/LLS7_small.czi",
    "czi/S3_1Pos_2Mosaic_T1_Z1_CH1.czi",
    "nd2/example-multichannel.nd2",
    "nd2/example-zstack.nd2",
    "lif/wavelength-sweep.lif",
    "lsm/test.lsm",
    "stk/test.stk",
];

fn all_scenes(path: &Path) -> Vec<Vec<u8>> {
    (0..voxelmill_io::scenes(path, voxelmill_io::Hints::default()).unwrap().len())
        .map(|index| {
            let source = open_scene(path, index).unwrap().source;
            let pixels = read_all(&*source).unwrap();
            assert_pixels(&*source, &pixels);
            pixels
        })
        .collect()
}

fn sum_of_words(pixels: &[u8]) -> u64 {
    pixels.as_chunks().0.iter().map(|&word| u64::from(u16::from_ne_bytes(word))).sum()
}

#[test]
#[ignore = "needs the sample files"]
fn every_mosaic_and_every_detector_is_a_scene() {
    let folder = samples();
    let mosaics = all_scenes(&folder.join(FILES[1]));
    assert_eq!(
        mosaics.iter().map(|scene| sum_of_words(scene)).collect::<Vec<_>>(),
        [40_470_502, 3_902_787, 63_468_447]
    );
    let detectors = all_scenes(&folder.join("czi/LSM880_AiryScan.czi"));
    assert_eq!((detectors.len(), sum_of_words(&detectors.concat())), (32, 1_168_352));
}

#[test]
#[ignore = "needs the sample files"]
fn planes_listed_out_of_order_find_their_place() {
    let folder = samples();
    let packed = folder.join("../lightsheet/LLS7_t2_ch3.czi.xz");
    let mut file = tempfile::NamedTempFile::new().unwrap();
    lzma_rs::xz_decompress(&mut &fs::read(packed).unwrap()[..], &mut file).unwrap();
    let source = open(file.path()).unwrap().source;
    assert_eq!(source.info().shape, [2, 3, 81, 11, 13]);
    assert_eq!(
        sha256(&all_scenes(file.path())[0]),
        "bfa2e4fde61037a971a6426b6f9341848173b64b2b935f67a7cd5487ac51a09b"
    );
}

#[test]
#[ignore = "needs the sample files"]
fn a_sweep_of_wavelengths_through_time_and_depth_keeps_every_axis() {
    let folder = samples();
    let source = open_scene(&folder.join(FILES[4]), 16).unwrap().source;
    assert_eq!(source.info().shape, [2, 10, 11, 64, 64]);
    assert_eq!(source.info().spacing[..3], [Some(80.91), None, Some(0.500_202_7)]);
    let expected = "00334c63da078d7751e820c051510542f71032dfc38476db1bfc40dafc01c892";
    assert_eq!(sha256(&read_all(&*source).unwrap()), expected);
}

#[test]
#[ignore = "needs the sample files"]
fn channels_keep_their_names() {
    let folder = samples();
    let channels = |name| open_scene(&folder.join(name), 0).unwrap().source.info().channels.clone();
    assert_eq!(channels(FILES[0]), ["LatticeLightsheet 1-T1", "LatticeLightsheet 2-T2"]);
    assert_eq!(channels(FILES[2]), ["Mono", "DAPI", "FITC BP", "TRITC BP"]);
    assert_eq!(channels(FILES[4]).len(), 20);
}

#[test]
#[ignore = "needs the sample files"]
fn even_time_stamps_give_a_step() {
    let folder = samples();
    let movie = "czi/CellDivision_T3_Z6_CH1_X300_Y200_DCV_ZSTD.czi";
    for (name, seconds) in [(FILES[0], 90.038), (movie, 60.075)] {
        let step = open(&folder.join(name)).unwrap().source.info().spacing[0];
        assert!(step.is_some_and(|step| (step - seconds).abs() < 0.01), "{step:?} in {name}");
    }
}

#[test]
#[ignore = "needs the sample files"]
fn more_threads_than_handles_read_at_once() {
    let folder = samples();
    for name in FILES {
        let source = open_scene(&folder.join(name), 0).unwrap().source;
        let pixels = read_all(&*source).unwrap();
        thread::scope(|scope| {
            for _ in 0..20 {
                scope.spawn(|| assert_pixels(&*source, &pixels));
            }
        });
    }
}

#[test]
#[ignore = "needs the sample files"]
fn a_truncated_copy_fails_in_open_or_has_lost_no_pixel() {
    let folder = samples();
    let copy = tempfile::NamedTempFile::new().unwrap();
    for name in FILES {
        let bytes = fs::read(folder.join(name)).unwrap();
        let pixels = all_scenes(&folder.join(name));
        fs::write(&copy, &bytes).unwrap();
        for length in (0..60).rev().map(|share| bytes.len() * share / 60) {
            copy.as_file().set_len(length as u64).unwrap();
            match open_scene(copy.path(), 0) {
                Ok(_) => assert!(all_scenes(copy.path()) == pixels, "{name} cut at {length}"),
                failed => assert_fails(failed, ErrorKind::Read, copy.path().to_string_lossy()),
            }
        }
    }
}

#[test]
#[ignore = "needs the sample files"]
fn a_copy_cut_after_opening_fails_in_read() {
    let folder = samples();
    let copy = tempfile::NamedTempFile::new().unwrap();
    for name in FILES {
        fs::write(&copy, fs::read(folder.join(name)).unwrap()).unwrap();
        let source = open_scene(copy.path(), 0).unwrap().source;
        copy.as_file().set_len(600).unwrap();
        // The second read needs a new handle.
        for _ in 0..2 {
            let whole = Region::whole(source.info().shape);
            assert_fails(read(&*source, &whole), ErrorKind::Read, "truncated");
        }
    }
}

#[test]
#[ignore = "needs the sample files"]
fn mutated_copies_give_pixels_or_read_errors() {
    let folder = samples();
    let copy = tempfile::NamedTempFile::new().unwrap();
    let mut random = Random(3);
    for name in FILES {
        let original = fs::read(folder.join(name)).unwrap();
        for round in 0..120 {
            let mut bytes = original.clone();
            // Headers and directories lie near the ends.
            let span = 64 << random.below(9);
            let start = if round % 2 == 0 { 0 } else { bytes.len() - span };
            mutate(&mut bytes[start..][..span], &mut random);
            replace(&copy, bytes);
            is_readable(copy.path());
        }
    }
}
