//! Files that our writer never makes, built field by field.

use std::fs;
use std::path::{Path, PathBuf};

use voxelmill_core::{ErrorKind, NoticeKind};
use voxelmill_io::{OpenOptions, Scene};

use crate::common::*;

#[derive(Clone, Default)]
pub struct Page {
    /// Tags and their values, all stored as LONG. A later tag replaces an earlier one.
    pub fields: Vec<(u16, Vec<u32>)>,
    pub description: String,
    pub strips: Vec<Vec<u8>>,
}

impl Page {
    /// One strip of 8-bit grey.
    pub fn grey(height: u32, width: u32, pixels: &[u8]) -> Self {
        let page = Self { strips: vec![pixels.into()], ..Self::default() };
        page.with(256, width).with(257, height).with(258, 8)
    }

    pub fn with(mut self, tag: u16, value: u32) -> Self {
        self.fields.retain(|field| field.0 != tag);
        self.fields.push((tag, vec![value]));
        self
    }

    pub fn described(self, description: &str) -> Self {
        Self { description: description.into(), ..self }
    }
}

/// A big-endian TIFF with a gap before every strip.
pub fn tiff(pages: &[Page]) -> Vec<u8> {
    let mut file = b"MM\0\x2a\0\0\0\0".to_vec();
    let mut link = 4;
    let longs =
        |values: &[u32]| values.iter().flat_map(|value| value.to_be_bytes()).collect::<Vec<_>>();
    for page in pages {
        let mut store = |bytes: &[u8]| {
            file.extend([0xEE; 3].iter().chain(bytes));
            (file.len() - bytes.len()) as u32
        };
        let mut fields = page.fields.clone();
        fields.push((273, page.strips.iter().map(|strip| store(strip)).collect()));
        fields.push((279, page.strips.iter().map(|strip| strip.len() as u32).collect()));
        let mut entries = Vec::new();
        for (tag, values) in fields {
            let (kind, count, value) = match values[..] {
                [pixels] if matches!(tag, 282 | 283) => (5, 1, store(&longs(&[pixels, 1]))),
                [value] => (4, 1, value),
                _ => (4, values.len() as u32, store(&longs(&values))),
            };
            entries.push([u32::from(tag) << 16 | kind, count, value]);
        }
        if !page.description.is_empty() {
            let text = page.description.as_bytes();
            entries.push([270 << 16 | 2, text.len() as u32, store(text)]);
        }
        let position = file.len() as u32;
        file[link..link + 4].copy_from_slice(&position.to_be_bytes());
        file.extend((entries.len() as u16).to_be_bytes());
        file.extend(longs(entries.as_flattened()));
        link = file.len();
        file.extend([0; 4]);
    }
    file
}

pub fn write(folder: &Path, name: &str, pages: &[Page]) -> PathBuf {
    fs::write(folder.join(name), tiff(pages)).unwrap();
    folder.join(name)
}

fn ramp(values: std::ops::Range<u8>) -> Vec<u8> {
    values.collect()
}

/// Pages of 2 by 3 pixels that count up from zero.
pub fn counting(pages: u8, description: &str) -> Vec<Page> {
    let page = |index: u8| Page::grey(2, 3, &ramp(6 * index..6 * index + 6));
    let mut pages: Vec<_> = (0..pages).map(page).collect();
    pages[0].description = description.into();
    pages
}

pub fn ome(images: &str) -> String {
    format!("<?xml version=\"1.0\"?><!-- a comment --><OME UUID=\"urn:a\">{images}</OME>")
}

pub fn ome_image(name: &str, slices: usize, inside: &str) -> String {
    format!(
        r#"<Image Name="{name}"><Pixels DimensionOrder="XYZCT" SizeX="3" SizeY="2" SizeZ="{slices}" SizeC="1" SizeT="1" PhysicalSizeX="65" PhysicalSizeXUnit="nm" PhysicalSizeZ="1e-13">{inside}</Pixels></Image>"#
    )
}

#[track_caller]
fn assert_opens(pages: &[Page], axes: &str, lengths: &[usize], pixels: &[u8], guessed: bool) {
    let folder = tempfile::tempdir().unwrap();
    let opened = open(&write(folder.path(), "a.tif", pages)).unwrap();
    let info = opened.source.info();
    assert_eq!((&*info.axes.to_string(), &*info.axes.pick(&info.shape)), (axes, lengths));
    let notices: Vec<_> = opened.notices.iter().map(|notice| notice.kind).collect();
    assert_eq!(notices, Vec::from_iter(guessed.then_some(NoticeKind::Axes)));
    assert_pixels(&*opened.source, pixels);
}

#[test]
fn colour_samples_are_channels() {
    let chunky = Page::grey(1, 2, &[1, 2, 3, 4, 5, 6]).with(277, 3);
    assert_opens(std::slice::from_ref(&chunky), "cyx", &[3, 1, 2], &[1, 4, 2, 5, 3, 6], false);
    let planar = Page { strips: vec![vec![1, 2], vec![3, 4], vec![5, 6]], ..chunky.with(284, 2) };
    assert_opens(&[planar], "cyx", &[3, 1, 2], &[1, 2, 3, 4, 5, 6], false);
}

#[test]
fn packbits_and_a_predictor_on_big_endian_words() {
    let packed = [0x80, 1, 0x01, 0xFF, 0xFD, 0x01];
    let page = Page::grey(1, 3, &packed).with(258, 16).with(259, 32_773).with(317, 2);
    let expected = [0x01FF_u16, 0x0300, 0x0401].map(u16::to_ne_bytes);
    assert_opens(&[page], "yx", &[1, 3], expected.as_flattened(), false);
}

#[test]
fn unlabelled_pages_are_z_and_thumbnails_are_skipped() {
    let mut pages = counting(3, "");
    pages.insert(1, Page::grey(1, 1, &[9]).with(254, 1).with(259, 7));
    assert_opens(&pages, "zyx", &[3, 2, 3], &ramp(0..18), true);
}

#[test]
fn tifffile_arrays_keep_their_shape() {
    let all = ramp(0..36);
    let shaped = |json: &str| counting(6, json);
    assert_opens(&shaped(r#"{"shape": [2, 3, 2, 3]}"#), "czyx", &[2, 3, 2, 3], &all, true);
    let labelled = shaped(r#"{"shape": [2, 3, 2, 3], "axes": "TZYX"}"#);
    assert_opens(&labelled, "tzyx", &[2, 3, 2, 3], &all, false);
    let turned = counting(1, r#"{"shape": [2, 3], "axes": "XY"}"#);
    assert_opens(&turned, "yx", &[3, 2], &[0, 3, 1, 4, 2, 5], false);
    let side_view = counting(1, r#"{"shape": [2, 3], "axes": "ZX"}"#);
    assert_opens(&side_view, "zx", &[2, 3], &all[..6], false);
    let column = counting(1, r#"{"shape": [2, 3, 1]}"#);
    assert_opens(&column, "zyx", &[2, 3, 1], &all[..6], true);
}

#[test]
fn an_imagej_file_may_have_one_directory() {
    let all = ramp(0..24);
    let page = Page::grey(2, 3, &all).described("ImageJ=1.54f\nimages=4\nchannels=2\nslices=2\n");
    let by_channel = [&all[..6], &all[12..18], &all[6..12], &all[18..]].concat();
    assert_opens(&[page], "czyx", &[2, 2, 2, 3], &by_channel, false);
}

#[test]
fn units_are_converted_and_print_resolutions_ignored() {
    let folder = tempfile::tempdir().unwrap();
    let spacing =
        |pages: &[Page]| open(&write(folder.path(), "a.tif", pages)).unwrap().source.info().spacing;
    let page = Page::grey(1, 1, &[0]);
    assert_eq!(spacing(&[page.clone().with(282, 72).with(283, 300)]), [None; 5]);
    assert_eq!(spacing(&[page.with(282, 20_000).with(296, 3)])[4], Some(0.5));
    let centimetres = Page::grey(1, 1, &[0]).with(282, 1).described("ImageJ=1\nunit=cm\n");
    assert_eq!(spacing(&[centimetres]), [None; 5]);
    let imagej = "ImageJ=1\nslices=2\nframes=2\nunit=nm\nspacing=250\nfinterval=2\ntunit=min\n";
    assert_eq!(spacing(&counting(4, imagej)), [Some(120.0), None, Some(0.25), None, None]);
    let xml = ome(&ome_image("a", 2, "<TiffData/>"));
    assert_eq!(spacing(&counting(2, &xml)), [None, None, None, None, Some(0.065)]);
}

#[test]
fn a_record_copied_into_a_rescaled_file_is_ignored() {
    let record = r#"{"version":1,"axes":"zx","spacing":[null,null,2.0,null,null],"origin":[0,0,5,0,0],"channels":["a","b"]}"#;
    let description = format!("ImageJ=1\nslices=2\nunit=um\nspacing=4\nvoxelmill={record}\n");
    let folder = tempfile::tempdir().unwrap();
    let opened = open(&write(folder.path(), "a.tif", &counting(2, &description))).unwrap();
    let mut expected = image("zyx", &[2, 2, 3], voxelmill_core::DType::U8);
    expected.spacing[2] = Some(4.0);
    assert_eq!(opened.source.info(), &expected);
}

#[test]
fn scenes_are_listed_and_chosen() {
    let folder = tempfile::tempdir().unwrap();
    let images = ome_image("A1", 1, r#"<TiffData IFD="2"/>"#)
        + &ome_image("B &amp; 2", 2, r#"<TiffData IFD="1"/><TiffData IFD="0" FirstZ="1"/>"#);
    let path = write(folder.path(), "a.tif", &counting(3, &ome(&images)));
    assert_eq!(
        voxelmill_io::scenes(&path, voxelmill_io::Hints::default()).unwrap(),
        ["A1", "B & 2"]
    );
    assert_fails(open(&path), ErrorKind::Input, r#"0 "A1", 1 "B & 2""#);
    let scene = |scene| {
        voxelmill_io::open(&path, &OpenOptions { scene: Some(scene), ..OpenOptions::default() })
    };
    assert_pixels(&*scene(Scene::Index(0)).unwrap().source, &ramp(12..18));
    let second = scene(Scene::Name("B & 2".into())).unwrap();
    assert_pixels(&*second.source, &[ramp(6..12), ramp(0..6)].concat());
    assert_fails(scene(Scene::Index(2)), ErrorKind::Input, "no scene 2");
    assert_fails(scene(Scene::Name("C".into())), ErrorKind::Input, "no scene named");
}

#[test]
fn a_set_of_files_is_read_whole_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let runs = r#"<TiffData><UUID FileName="old name.tif">urn:a</UUID></TiffData>
        <TiffData FirstZ="1"><UUID FileName="b.tif">urn:b</UUID></TiffData>"#;
    let path = write(folder.path(), "a.tif", &counting(1, &ome(&ome_image("a", 2, runs))));
    assert_fails(open(&path), ErrorKind::Read, "b.tif");
    let member = |uuid| [Page::grey(2, 3, &[9; 6]).described(&format!("<OME UUID=\"{uuid}\"/>"))];
    write(folder.path(), "b.tif", &member("urn:other"));
    assert_fails(open(&path), ErrorKind::Read, "another set");
    let second = write(folder.path(), "b.tif", &member("urn:b"));
    let source = open(&path).unwrap().source;
    assert_pixels(&*source, &[0, 1, 2, 3, 4, 5, 9, 9, 9, 9, 9, 9]);
    assert_eq!(source.files(), [path, second]);
}
