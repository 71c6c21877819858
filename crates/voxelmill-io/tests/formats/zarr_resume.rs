//! Interrupting and resuming OME-Zarr outputs.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use voxelmill_core::{DType, ErrorKind, ImageInfo, Region};
use voxelmill_io::{Compression, WriteOptions, check_output, create};

use crate::common::*;

const STATE: &str = "voxelmill-partial.json";

struct Run {
    folder: TempDir,
    path: PathBuf,
    partial: PathBuf,
    info: ImageInfo,
    pixels: Vec<u8>,
    options: WriteOptions,
}

impl Run {
    fn new(version: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [path, partial] = ["a.zarr", "a.zarr.partial"].map(|name| folder.path().join(name));
        let info = image("zyx", &[3, 270, 700], DType::U16);
        let options = WriteOptions { resume: true, ..resumable(version) };
        Self { pixels: noise(&info, 2), folder, path, partial, info, options }
    }

    /// Writes at most `limit` shards that are not held, and gives the number that were.
    fn advance(&self, limit: usize, finishes: bool) -> usize {
        let sink = create(&self.path, &self.info, &self.options).unwrap();
        let shards = shuffled_chunks(&*sink, &self.info, limit as u64);
        let (held, wanted): (Vec<_>, Vec<_>) = shards.iter().partition(|shard| sink.holds(shard));
        for shard in wanted.into_iter().take(limit) {
            sink.write(shard, &crop(&self.info, &self.pixels, shard)).unwrap();
        }
        if finishes {
            sink.finish().unwrap();
        }
        held.len()
    }

    fn finish(&self) -> usize {
        self.advance(usize::MAX, true)
    }

    fn shards(&self) -> usize {
        let layout = check_output(&self.path, &self.info, &self.options).unwrap();
        Region::whole(self.info.shape).grid(layout.chunk).count()
    }

    #[track_caller]
    fn assert_as_if_uninterrupted(&self) {
        let other = tempfile::tempdir().unwrap();
        save(&other.path().join("a.zarr"), &self.info, &self.pixels, &self.options).unwrap();
        let found = tree(self.folder.path());
        let expected = tree(other.path());
        assert_eq!(found.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
        assert!(found == expected, "the contents differ");
    }
}

fn has_metadata(folder: &Path) -> bool {
    let names = ["zarr.json", ".zarray", ".zgroup", ".zattrs"];
    tree(folder).keys().any(|path| names.iter().any(|name| path.ends_with(name)))
}

#[test]
fn an_interruption_at_any_shard_leaves_no_trace() {
    for version in ["0.4", "0.5"] {
        let shards = Run::new(version).shards();
        assert!(shards > 4);
        for stop in 0..=shards {
            let run = Run::new(version);
            run.advance(stop, false);
            assert_eq!((run.path.exists(), run.partial.exists()), (false, stop > 0));
            assert!(!has_metadata(run.folder.path()));
            assert_eq!(run.finish(), stop);
            run.assert_as_if_uninterrupted();
        }
    }
}

#[test]
fn what_a_kill_leaves_is_repaired() {
    let run = Run::new("0.5");
    run.advance(usize::MAX, false);
    assert_fails(open(&run.partial), ErrorKind::Read, "--resume");
    fs::remove_dir_all(run.partial.join("2")).unwrap();
    fs::remove_file(run.partial.join("1/c/0/0/0")).unwrap();
    for (name, text) in
        [(".unfinished/0-c-0-0-1", "half"), ("zarr.json", "{}"), ("0/c/0/0/0", "cut")]
    {
        fs::write(run.partial.join(name), text).unwrap();
    }
    run.advance(0, false);
    assert!(!has_metadata(&run.partial));
    assert!(tree(&run.partial.join(".unfinished")).values().all(Option::is_none));
    assert_eq!(run.finish(), run.shards() - 1);
    run.assert_as_if_uninterrupted();
}

#[test]
fn a_kill_before_the_state_is_recorded_is_a_fresh_start() {
    for has_file in [false, true] {
        let run = Run::new("0.5");
        fs::create_dir(&run.partial).unwrap();
        if has_file {
            fs::write(run.partial.join(STATE), "").unwrap();
        }
        assert_eq!(run.finish(), 0);
        run.assert_as_if_uninterrupted();
    }
}

#[test]
fn a_kill_after_the_rename_leaves_nothing_to_compute() {
    for version in ["0.4", "0.5"] {
        let mut run = Run::new(version);
        run.finish();
        fs::write(run.path.join(STATE), "{}").unwrap();
        fs::create_dir_all(run.path.join(".replaced/0")).unwrap();
        assert_eq!(run.finish(), run.shards());
        run.assert_as_if_uninterrupted();
        run.options.fingerprint = Some(1);
        assert_fails(create(&run.path, &run.info, &run.options), ErrorKind::Exists, "--overwrite");
    }
}

#[test]
fn writes_may_include_kept_shards() {
    let run = Run::new("0.5");
    run.advance(2, false);
    save(&run.path, &run.info, &run.pixels, &run.options).unwrap();
    run.assert_as_if_uninterrupted();
}

#[test]
fn a_changed_run_is_refused_and_changes_nothing() {
    let mut run = Run::new("0.5");
    run.advance(2, false);
    let before = tree(run.folder.path());
    let same = || run.options.clone();
    let refuse = |info: &ImageInfo, options: WriteOptions, words: &str| {
        assert_fails(check_output(&run.path, info, &options), ErrorKind::Input, words);
        assert_fails(create(&run.path, info, &options), ErrorKind::Input, "--overwrite");
    };
    refuse(&run.info, WriteOptions { fingerprint: Some(1), ..same() }, "parameters changed");
    refuse(&run.info, WriteOptions { fingerprint: None, ..same() }, "in memory");
    let compression = Some(Compression::None);
    refuse(&run.info, WriteOptions { compression, ..same() }, "from blosc to none");
    refuse(&run.info, WriteOptions { resume: true, ..resumable("0.4") }, "from 0.5 to 0.4");
    refuse(&run.info.with_dtype(DType::I16), same(), "from uint16 to int16");
    refuse(&image("zyx", &[3, 270, 701], DType::U16), same(), "to [3, 270, 701]");
    for words in ["--resume", "--overwrite"] {
        assert_fails(create(&run.path, &run.info, &resumable("0.5")), ErrorKind::Exists, words);
    }
    assert!(tree(run.folder.path()) == before);
    fs::write(run.partial.join(STATE), "{\"version\": 2}").unwrap();
    refuse(&run.info, same(), "a newer version");

    run.options = WriteOptions { overwrite: true, ..resumable("0.4") };
    assert_eq!(run.finish(), 0);
    run.assert_as_if_uninterrupted();
}

#[test]
fn a_run_without_a_fingerprint_leaves_nothing() {
    let mut run = Run::new("0.5");
    run.options.fingerprint = None;
    run.advance(2, false);
    assert!(tree(run.folder.path()).is_empty());
}

#[test]
fn one_run_writes_a_folder_at_a_time() {
    let run = Run::new("0.5");
    let first = create(&run.path, &run.info, &run.options).unwrap();
    for options in [run.options.clone(), WriteOptions { overwrite: true, ..resumable("0.5") }] {
        assert_fails(create(&run.path, &run.info, &options), ErrorKind::Write, "another run");
    }
    first.write(&Region::whole(run.info.shape), &run.pixels).unwrap();
    first.finish().unwrap();
    run.assert_as_if_uninterrupted();
}

#[test]
fn a_shard_that_vanishes_is_never_zeros() {
    let run = Run::new("0.5");
    let sink = create(&run.path, &run.info, &run.options).unwrap();
    sink.write(&Region::whole(run.info.shape), &run.pixels).unwrap();
    fs::remove_file(run.partial.join("0/c/0/0/0")).unwrap();
    assert_fails(sink.finish(), ErrorKind::Write, "removed");
    drop(sink);
    run.finish();
    run.assert_as_if_uninterrupted();
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_can_be_resumed() {
    let run = Run::new("0.5");
    let sink = create(&run.path, &run.info, &run.options).unwrap();
    let own = fs::read_dir(run.partial.join(".unfinished")).unwrap().next().unwrap().unwrap();
    std::os::unix::fs::symlink("/dev/full", own.path().join("1-c-0-0-0")).unwrap();
    let outcome = sink.write(&Region::whole(run.info.shape), &run.pixels);
    assert_fails(outcome, ErrorKind::Write, "disk is full");
    drop(sink);
    assert!(run.finish() > 0);
    run.assert_as_if_uninterrupted();
}
