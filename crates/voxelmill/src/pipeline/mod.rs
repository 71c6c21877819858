//! Pipeline files: named steps, each a declared operation or analysis, and their outputs.

mod batch;
mod build;
mod entry;
mod reference;
mod source;
mod step;
mod workflow;

use std::path::Path;

use toml::de::DeTable;
use voxelmill_core::{Notice, NoticeKind, Result};

pub use self::batch::Batch;
use self::entry::Entry;
use self::source::Source;
use self::step::Step;
use crate::batch::{NAME, READING_KEYS, Reading};

const VERSION: u64 = 1;

/// The name of the image that the command is given.
const INPUT: &str = "input";
/// In a path: the folder that the input lies in.
const FOLDER: &str = "{folder}";

pub struct Pipeline {
    source: Source,
    pub reading: Reading,
    files: Vec<SideFile>,
    steps: Vec<Step>,
}

/// An image that steps use beside the input, such as a PSF.
struct SideFile {
    name: String,
    at: usize,
    path: String,
    reading: Reading,
}

impl Pipeline {
    /// Checks all that needs no image.
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let document = DeTable::parse(&source.text).map_err(|error| source.syntax_error(&error))?;
        let entries = Entry::all_of(&source, document.get_ref());
        check_version(&source, &entries)?;

        let known = ["version", "input", "files", "steps"];
        if let Some(entry) = entries.iter().find(|entry| !known.contains(&entry.key)) {
            return Err(entry.unknown("A pipeline file", known));
        }
        let section = |key: &str, example| {
            let section = entries.iter().find(|entry| entry.key == key);
            section.map_or(Ok(Vec::new()), |section| section.entries(example))
        };
        let reading = read_flags(
            &section("input", "[input]")?,
            "[input]",
            &[&READING_KEYS[..], &["stitch"]].concat(),
        )?;
        let mut files = Vec::<SideFile>::new();
        let mut steps = Vec::new();
        for entry in section("files", "[files]")? {
            check_name(&entry, &files)?;
            files.push(SideFile::read(&entry)?);
        }
        let written =
            section("steps", "[steps.NAME], with single brackets and a name for each step")?;
        for (place, entry) in written.iter().enumerate() {
            check_name(entry, &files)?;
            steps.push(Step::read(entry, &files, &steps, &written[place..])?);
        }
        check_use(&source, &files, &steps)?;
        drop(document);
        let mut pipeline = Self { source, reading, files, steps };
        pipeline.read_option_files()?;
        Ok(pipeline)
    }

    /// Warns of each expression that passes over an input which was meant for it.
    pub fn warnings(&self) -> Vec<Notice> {
        let leads_nowhere = |name: &String| {
            self.steps.iter().any(|step| step.name == *name && step.outputs.is_empty())
                && !self.steps.iter().any(|step| step.images_read().contains(name))
        };
        let warning = |step: &Step| {
            let input = step.images.first().filter(|input| !step.images_read().contains(input))?;
            let at = step.input_at.or(leads_nowhere(input).then_some(step.at))?;
            let text = format_args!(
                "The expression of {} does not use {input}. Write image for a step's own input, since input is the file being processed.",
                step.name
            );
            Some(Notice::new(NoticeKind::Adjusted, self.source.error(at, text).to_string()))
        };
        self.steps.iter().filter_map(warning).collect()
    }
}

fn check_version(source: &Source, entries: &[Entry<'_>]) -> Result<()> {
    let Some(entry) = entries.iter().find(|entry| entry.key == "version") else {
        return Err(source.error(0, format_args!("A pipeline file starts with its version. Add version = {VERSION} as the first line.")));
    };
    match entry.json()?.as_u64() {
        Some(VERSION) => Ok(()),
        Some(newer) if newer > VERSION => Err(entry.error(format_args!(
            "This file needs a newer voxelmill: this one reads version {VERSION}. Upgrade to run it."
        ))),
        _ => Err(entry.error(format_args!("The version must be the number {VERSION}."))),
    }
}

fn check_name(entry: &Entry<'_>, files: &[SideFile]) -> Result<()> {
    let name = entry.key;
    if [INPUT, "image"].contains(&name) || files.iter().any(|file| file.name == name) {
        return Err(entry.error(format_args!("The name {name} is taken. Choose another.")));
    }
    Ok(())
}

fn read_flags(entries: &[Entry<'_>], owner: &str, flags: &[&str]) -> Result<Reading> {
    let read = |entry: &Entry<'_>| {
        if !flags.contains(&entry.key) {
            return Err(entry.unknown(owner, flags.iter().copied()));
        }
        Ok((entry.key.to_owned(), entry.flag()?))
    };
    entries.iter().map(read).collect()
}

impl SideFile {
    fn read(entry: &Entry<'_>) -> Result<Self> {
        const EXAMPLE: &str = "{ path = 'flat.tif', axes = \"cyx\" }, or a path in quotes";
        let mut path = *entry;
        let mut reading = Reading::new();
        if !entry.value.is_str() {
            let (paths, others): (Vec<_>, Vec<_>) =
                entry.entries(EXAMPLE)?.into_iter().partition(|entry| entry.key == "path");
            reading = read_flags(&others, "A file", &[&["path"][..], &READING_KEYS].concat())?;
            path = *paths.first().ok_or_else(|| {
                entry.error(format_args!("A file needs its path, as in {EXAMPLE}."))
            })?;
        }
        Ok(Self { name: entry.key.into(), at: path.at, path: path.path(&[NAME, FOLDER])?, reading })
    }
}

/// A step that leads nowhere is the usual sign of an `input` that was forgotten.
fn check_use(source: &Source, files: &[SideFile], steps: &[Step]) -> Result<()> {
    if steps.is_empty() {
        return Err(source.error(
            0,
            "The pipeline has no steps. Add one, under a heading such as [steps.smooth].",
        ));
    }
    let ends =
        steps.iter().filter(|step| step.outputs.is_empty()).map(|step| (&step.name, step.at));
    let is_used = |name: &String| {
        steps.iter().any(|step| {
            step.images.contains(name)
                || step.references.iter().any(|reference| reference.step == *name)
        })
    };
    match ends
        .chain(files.iter().map(|file| (&file.name, file.at)))
        .find(|(name, _)| !is_used(name))
    {
        Some((name, at)) => Err(source.error(
            at,
            format_args!(
                "Nothing uses {name}. Name it in a later step, give a step an output, or remove it."
            ),
        )),
        None => Ok(()),
    }
}
