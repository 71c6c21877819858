use std::fs;

use voxelmill_core::{DType, ErrorKind, Region};
use voxelmill_io::{Compression, OpenOptions, Scene};

use crate::common::*;
use crate::handmade::{Page, counting, ome, ome_image, tiff, write};

fn our_files() -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let mut files = Vec::new();
    for (index, compression) in COMPRESSIONS.into_iter().enumerate() {
        for (ending, dtype) in
            [("tif", DType::U16), ("ome.tif", DType::Bool), ("ome.btf", DType::F32)]
        {
            let mut info = image("czyx", &[2, 2, 5, 9], dtype);
            info.channels = vec!["a".into(), "b".into()];
            let path = folder.path().join(format!("{index}.{ending}"));
            save(&path, &info, &noise(&info, 1), &compressed(compression)).unwrap();
            files.push(fs::read(path).unwrap());
        }
    }
    files
}

#[test]
fn every_truncation_fails_in_open() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cut.tif");
    for bytes in our_files() {
        for length in (0..bytes.len()).rev().step_by(13) {
            fs::write(&path, &bytes[..length]).unwrap();
            assert_fails(open(&path), ErrorKind::Read, "truncated");
        }
    }
}

#[test]
fn a_file_cut_after_opening_fails_in_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "a.tif", &counting(3, ""));
    let source = open(&path).unwrap().source;
    fs::File::options().write(true).open(&path).unwrap().set_len(40).unwrap();
    assert_fails(read_all(&*source), ErrorKind::Read, "truncated");
}

#[test]
fn a_damaged_chunk_is_caught_by_its_checksum() {
    let folder = tempfile::tempdir().unwrap();
    let info = image("yx", &[40, 50], DType::U16);
    for compression in [Compression::Deflate, Compression::Zstd] {
        let path = folder.path().join(format!("{compression:?}.tif"));
        save(&path, &info, &noise(&info, 1), &compressed(compression)).unwrap();
        let mut bytes = fs::read(&path).unwrap();
        *bytes.iter_mut().nth_back(1000).unwrap() ^= 1;
        fs::write(&path, bytes).unwrap();
        assert_fails(read_all(&*open(&path).unwrap().source), ErrorKind::Read, "cannot be decoded");
    }
    let short =
        write(folder.path(), "short.tif", &[Page::grey(2, 3, &[0xFE, 7]).with(259, 32_773)]);
    assert_fails(read_all(&*open(&short).unwrap().source), ErrorKind::Read, "3 of 6 bytes");
}

#[test]
fn absurd_and_unsupported_files_say_why() {
    let folder = tempfile::tempdir().unwrap();
    let page = Page::grey(2, 3, &[0; 6]);
    let two_claims = r#"<TiffData IFD="0"/><TiffData IFD="1"/>"#;
    for (pages, words) in [
        (vec![page.clone().with(256, 1 << 31).with(257, 1 << 31)], "cannot hold"),
        (vec![page.clone().with(256, 1 << 30).with(259, 50_000)], "cannot hold"),
        (vec![page.clone().with(278, 0)], "claims"),
        (vec![page.clone().with(278, 1)], "needs 2 strips"),
        (vec![page.clone().with(259, 6)], "JPEG"),
        (vec![page.clone().with(258, 40)], "40-bit"),
        (vec![page.clone().with(262, 6)], "YCbCr"),
        (vec![page.with(258, 64).with(339, 6)], "complex"),
        (counting(1, "ImageJ=1\nimages=99999999999\n"), "truncated"),
        (counting(2, "ImageJ=1\nimages=3\nslices=3\n"), "3 planes and has 2"),
        (counting(2, r#"{"shape": [3, 2, 3]}"#), "3 planes and has 2"),
        (counting(2, &ome(&ome_image("a", 1 << 50, "<TiffData/>"))), "planes and has 2"),
        (counting(2, &ome(&ome_image("a", 2, r#"<TiffData IFD="1"/>"#))), "2 planes and has 1"),
        (counting(2, &ome(&ome_image("a", 2, two_claims))), "same plane"),
        (counting(1, "<OME><Image>"), "OME-XML"),
    ] {
        assert_fails(open(&write(folder.path(), "a.tif", &pages)), ErrorKind::Read, words);
    }
    assert_fails(open(tempfile::tempdir().unwrap().path()), ErrorKind::Read, "without image files");
    assert_fails(open(&folder.path().join("absent.tif")), ErrorKind::Read, "absent.tif");
}

#[test]
fn a_loop_of_directories_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut bytes = tiff(&counting(3, ""));
    let last_link = bytes.len() - 4;
    bytes.copy_within(4..8, last_link);
    fs::write(folder.path().join("a.tif"), bytes).unwrap();
    assert_fails(open(&folder.path().join("a.tif")), ErrorKind::Read, "loop");
}

#[test]
fn mutated_files_give_pixels_or_read_errors() {
    let colour = Page::grey(2, 2, &[0xD1, 5]).with(277, 3).with(258, 32).with(339, 3);
    let tiled = Page::grey(3, 3, &[1; 256]).with(322, 16).with(323, 16);
    let mut seeds = our_files();
    seeds.push(tiff(&[colour.with(259, 32_773).with(317, 3)]));
    seeds.push(tiff(&[tiled.clone(), tiled.with(258, 1)]));
    seeds.push(tiff(&counting(4, r#"{"shape": [2, 1, 2, 2, 3], "axes": "TQSYX"}"#)));
    seeds.push(tiff(&counting(4, "ImageJ=1\nimages=4\nchannels=2\nframes=2\norder=tzc\n")));
    seeds.push(tiff(&counting(
        2,
        &ome(&ome_image("a", 2, r#"<TiffData IFD="0" PlaneCount="2"/>"#)),
    )));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.tif");
    let options = OpenOptions { scene: Some(Scene::Index(0)), ..OpenOptions::default() };
    let mut random = Random(1);
    let mut readable = 0;
    let mut refused = 0;
    for round in 0..30_000 {
        let mut bytes = seeds[round % seeds.len()].clone();
        // Next to a byte that is not zero, so that padding is mostly spared.
        let live: Vec<_> = (1..bytes.len() - 1).filter(|&at| bytes[at] != 0).collect();
        for _ in 0..=random.below(3) {
            let at = live[random.below(live.len())] + random.below(3) - 1;
            let choices = [0, 1, 2, 255, 48 + random.below(10), random.below(256)];
            bytes[at] = choices[random.below(choices.len())] as u8;
        }
        fs::write(&path, bytes).unwrap();
        let outcome = voxelmill_io::open(&path, &options).and_then(|opened| {
            let whole = Region::whole(opened.source.info().shape);
            let slabs = whole.slabs(1 << 16);
            read(&*opened.source, &slabs.cell(0))?;
            read(&*opened.source, &slabs.cell(slabs.count() - 1))
        });
        fs::remove_file(&path).unwrap();
        match outcome {
            Ok(_) => readable += 1,
            Err(error) if error.kind() == ErrorKind::Read => refused += 1,
            Err(error) => panic!("round {round}: {error}"),
        }
    }
    assert!(readable > 1000 && refused > 1000, "{readable} read and {refused} refused");
}
