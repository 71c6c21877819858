//! OME-TIFF: finding every plane that the XML describes, in this file or its siblings.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use voxelmill_core::{Axis, Error, Notice, NoticeKind, Result};

use super::ome_xml::{self, Document, Image, TiffData};
use super::page::{Plane, TiffFile, decode_text};
use super::stack::{Arrangement, Planes, Stack};
use crate::calibration;
use crate::file::{FileState, InputFile};
use crate::open::{Container, StoredScene, stopped_early};
use crate::recent::OpenCache;
use crate::tiff::record;

pub struct Metadata {
    document: Document,
    /// The file that holds `document`.
    path: PathBuf,
    /// The UUID of the file that was opened.
    own_uuid: Option<String>,
    /// The name by which the document knows that file, which may since have been renamed.
    own_name: Option<String>,
}

impl Metadata {
    /// `None` if the XML places no pixels in TIFF pages.
    pub fn find(tiff: &TiffFile, xml: &str) -> Result<Option<Self>> {
        let mut document = parse(&tiff.file, xml)?;
        let own_uuid = document.uuid.clone();
        let mut path = tiff.file.path.clone();
        let metadata_file = document.metadata_file.take();
        if let Some(name) = &metadata_file {
            path = sibling(&path, name);
            document = read_document(&path).map_err(|cause| incomplete(&tiff.file, &cause))?;
        }
        document.images.retain(|image| !image.runs.is_empty());
        if document.images.is_empty() && metadata_file.is_some() {
            return Err(tiff.file.damaged(format_args!("{} lists no planes", path.display())));
        }
        if document.images.is_empty() {
            return Ok(None);
        }
        // Without UUIDs, a run counts as this file's only if the file holds the document itself and
        // that names no second file.
        let may_be_own = |run: &&TiffData| match own_uuid.as_ref().zip(run.uuid.as_ref()) {
            Some((own, other)) => own == other,
            None => metadata_file.is_none(),
        };
        let runs = document.images.iter().flat_map(|image| &image.runs);
        let mut names = runs.filter(may_be_own).filter_map(|run| run.file_name.as_ref());
        let own_name = names.next().filter(|&first| names.all(|name| name == first)).cloned();
        Ok(Some(Self { document, path, own_uuid, own_name }))
    }
}

fn parse(file: &InputFile, xml: &str) -> Result<Document> {
    ome_xml::parse(xml)
        .map_err(|cause| file.damaged(format_args!("its OME-XML is invalid ({cause})")))
}

/// Reads a companion file, or the description of a master TIFF.
fn read_document(path: &Path) -> Result<Document> {
    let file = InputFile::open(path)?;
    if !super::has_signature(&file.metadata(0, 4)?) {
        return parse(&file, &decode_text(&file.metadata(0, file.length)?));
    }
    let master = TiffFile::scan(file)?;
    parse(&master.file, master.descriptions(0)?.first().map_or("", String::as_str))
}

fn sibling(path: &Path, name: &str) -> PathBuf {
    path.parent().unwrap_or(path).join(name)
}

fn incomplete(file: &InputFile, cause: &Error) -> Error {
    Error::read(
        &file.path,
        format_args!(
            "it needs every file of its OME-TIFF set, or else incomplete=True or --incomplete. {cause}"
        ),
    )
}

pub struct OmeTiff {
    tiff: TiffFile,
    metadata: Metadata,
    /// A cache of the set's other files, since one may hold many scenes.
    scanned: OpenCache<TiffFile>,
}

/// The other files of a set, by name.
type Members<'a> = HashMap<&'a str, Arc<TiffFile>>;

impl OmeTiff {
    pub fn new(tiff: TiffFile, metadata: Metadata) -> Self {
        Self { tiff, metadata, scanned: OpenCache::new() }
    }

    /// The set that a companion file describes, as if its first member had been opened.
    pub fn of_companion(file: &InputFile) -> Result<Self> {
        let mut document = parse(file, &decode_text(&file.metadata(0, file.length)?))?;
        document.images.retain(|image| !image.runs.is_empty());
        let runs = || document.images.iter().flat_map(|image| &image.runs);
        let first = runs().next().filter(|_| runs().all(|run| run.file_name.is_some()));
        let Some(run @ TiffData { file_name: Some(name), .. }) = first else {
            return Err(file.unsupported("OME-XML that does not name a TIFF file for every plane"));
        };
        let tiff = open_member(&sibling(&file.path, name), run)
            .map_err(|cause| incomplete(file, &cause))?;
        let own_uuid = run.uuid.clone();
        let own_name = run.file_name.clone();
        Ok(Self::new(tiff, Metadata { document, path: file.path.clone(), own_uuid, own_name }))
    }

    /// The name of the file that holds `run`, unless it is the one that was opened.
    fn member_name<'a>(&self, run: &'a TiffData) -> Result<Option<&'a str>> {
        let Metadata { own_uuid, own_name, .. } = &self.metadata;
        let is_elsewhere = own_uuid.is_some() && run.uuid.is_some() && run.uuid != *own_uuid;
        if is_elsewhere && run.file_name.is_none() {
            return Err(self.tiff.file.unsupported("OME-TIFF sets that do not name their files"));
        }
        Ok(run.file_name.as_deref().filter(|_| run.file_name != *own_name))
    }

    fn member(&self, path: &Path, run: &TiffData) -> Result<Arc<TiffFile>> {
        let scan = || open_member(path, run).map(Arc::new);
        let state = FileState::of(path).filter(|state| state.is_older_than(Duration::ZERO));
        let Some(state) = state else { return scan() };
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((path, state, &run.uuid));
        self.scanned.get_or(key as usize, scan)
    }

    fn members<'a>(&self, image: &'a Image) -> Result<Members<'a>> {
        let mut members = Members::new();
        for run in &image.runs {
            if let Some(name) = self.member_name(run)?
                && let Entry::Vacant(slot) = members.entry(name)
            {
                let member = self.member(&sibling(&self.metadata.path, name), run);
                match member {
                    Ok(member) => _ = slot.insert(member),
                    Err(_) if self.tiff.file.hints.is_incomplete => {}
                    Err(cause) => return Err(incomplete(&self.tiff.file, &cause)),
                }
            }
        }
        Ok(members)
    }

    fn file_of<'a>(
        &'a self,
        run: &TiffData,
        members: &'a Members<'_>,
    ) -> Result<Option<&'a TiffFile>> {
        Ok(self
            .member_name(run)?
            .map_or(Some(&self.tiff), |name| members.get(name).map(|file| &**file)))
    }

    /// The planes of all complete time points, in the image's order, and the number of those time
    /// points. Only the end of a time-lapse may be missing. `lengths` are along `t`, `c` and `z`.
    fn planes(
        &self,
        image: &Image,
        lengths: [usize; 3],
        members: &Members<'_>,
    ) -> Result<(Planes, usize)> {
        let count = lengths.into_iter().fold(1, usize::saturating_mul);
        let missing = |found: usize| {
            self.tiff.file.damaged(format_args!("it describes {count} planes and has {found}"))
        };
        if count == usize::MAX {
            return Err(missing(self.tiff.pages.len()));
        }
        let mut placed: BTreeMap<usize, &Plane> = BTreeMap::new();
        for run in &image.runs {
            let Some(tiff) = self.file_of(run, members)? else { continue };
            let start = image.order.iter().try_fold(0, |index, axis| {
                let at = run.first[axis.index()];
                let length = lengths[axis.index()];
                (at < length).then(|| index * length + at)
            });
            let start = start.ok_or_else(|| tiff.file.damaged("a plane lies outside its image"))?;
            let slots = (start..count).take(run.pages.unwrap_or(usize::MAX));
            for (slot, page) in slots.zip(run.first_page..tiff.pages.len()) {
                if placed.insert(slot, tiff.plane(page)?).is_some() {
                    return Err(tiff.file.damaged("two pages claim to be the same plane"));
                }
            }
        }
        let inside_time = image.order.iter().rev().take_while(|&&axis| axis != Axis::T);
        let time_stride: usize = inside_time.map(|axis| lengths[axis.index()]).product();
        let time_of = |slot: usize| slot / time_stride % lengths[0];
        let found = placed.len();
        let per_frame = lengths[1] * lengths[2];
        let mut counts = BTreeMap::<_, usize>::new();
        for &slot in placed.keys() {
            *counts.entry(time_of(slot)).or_default() += 1;
        }
        let frames =
            (0..counts.len()).take_while(|frame| counts.get(frame) == Some(&per_frame)).count();
        let has_gap = counts.len() > frames + 1 || counts.keys().any(|&frame| frame > frames);
        let has_gap = has_gap && !self.tiff.file.hints.is_incomplete;
        placed.retain(|&slot, _| time_of(slot) < frames);
        if frames == 0 || has_gap || placed.len() < frames * per_frame {
            return Err(missing(found));
        }
        Ok((Planes::Listed(placed.into_values().cloned().collect()), frames))
    }
}

fn open_member(path: &Path, run: &TiffData) -> Result<TiffFile> {
    let member = TiffFile::scan(InputFile::open(path)?)?;
    let start = member.description_starts(0, 4096)?;
    match start.first().and_then(|xml| ome_xml::uuid_of(xml)).zip(run.uuid.as_ref()) {
        Some((found, wanted)) if found != *wanted => {
            Err(Error::read(path, "it belongs to another set. Restore the original file."))
        }
        _ => Ok(member),
    }
}

impl Container for OmeTiff {
    fn format(&self) -> &'static str {
        "OME-TIFF"
    }

    fn provenance(&self) -> Option<String> {
        record::provenance(self.metadata.document.record.as_deref())
    }

    fn scene_names(&self) -> Vec<String> {
        (self.metadata.document.images.iter().enumerate())
            .map(|(index, image)| image.name.clone().unwrap_or_else(|| format!("Image:{index}")))
            .collect()
    }

    fn documents(&self) -> Vec<PathBuf> {
        vec![self.tiff.file.path.clone(), self.metadata.path.clone()]
    }

    fn open_scene(&self, index: usize, level: usize) -> Result<StoredScene> {
        let whole = self.whole_scene(index, level);
        if whole.is_ok() || !self.tiff.file.hints.is_incomplete {
            return whole;
        }
        self.own_pages(&self.metadata.document.images[index], level)
    }
}

impl OmeTiff {
    /// The pages of the one file that was opened, for a set of which no timepoint is whole.
    fn own_pages(&self, image: &Image, level: usize) -> Result<StoredScene> {
        let count = self.tiff.pages.len();
        let planes = Planes::of_pages(&self.tiff, 0..count)?;
        let mut stack = Stack::new(planes, &Arrangement::of_planes(vec![(Axis::Z, count)]))?;
        let is_stack = count == image.shape[2] && count > 1 && image.order.last() == Some(&Axis::Z);
        let from = if is_stack { 2 } else { 3 };
        stack.info.spacing[from..].copy_from_slice(&image.spacing[from..]);
        stack.info.optics = self.metadata.document.optics(image);
        calibration::drop_implausible(&mut stack.info);
        let mut scene = stack.into_scene(level, !is_stack)?;
        let path = self.tiff.file.path.display();
        let message =
            format!("No timepoint of its set is whole, so the image has only the pages of {path}.");
        scene.notices.push(Notice::new(NoticeKind::Adjusted, message));
        Ok(scene)
    }

    fn whole_scene(&self, index: usize, level: usize) -> Result<StoredScene> {
        let file = &self.tiff.file;
        let image = &self.metadata.document.images[index];
        if image.order.len() != 3 || image.shape.contains(&0) {
            return Err(file.damaged("its OME-XML lacks a size or the order of dimensions"));
        }
        let members = self.members(image)?;
        let first = self.file_of(&image.runs[0], &members)?.unwrap_or(&self.tiff);
        let first = first.plane(image.runs[0].first_page.min(first.pages.len() - 1))?;
        let mut lengths = image.shape;
        let c = Axis::C.index();
        lengths[c] = lengths[c].div_ceil(first.coding.shape.samples);
        let (planes, frames) =
            self.planes(image, [lengths[0], lengths[1], lengths[2]], &members)?;
        lengths[Axis::T.index()] = frames;
        let axes: Vec<_> = image.order.iter().map(|&axis| (axis, lengths[axis.index()])).collect();
        let mut stack = Stack::new(planes, &Arrangement::of_planes(axes))?;

        let info = &mut stack.info;
        // Writers differ on whether the colour samples of a lone channel count in `SizeC`.
        if info.shape[3..] != image.shape[3..] || ![1, info.shape[c]].contains(&image.shape[c]) {
            return Err(file.damaged(format_args!(
                "its OME-XML states a shape of {:?} and its pages give {:?}",
                image.shape, info.shape
            )));
        }
        (info.spacing, info.origin) = (image.spacing, image.origin);
        let times: Vec<_> = image.times.values().copied().take(frames).collect();
        info.spacing[0] =
            info.spacing[0].filter(|step| *step > 0.0).or(calibration::even_step(&times, frames));
        info.optics = self.metadata.document.optics(image);
        if image.channels.len() == info.shape[c] && image.channels.iter().any(Option::is_some) {
            info.channels = (image.channels.iter().enumerate())
                .map(|(index, name)| name.clone().unwrap_or_else(|| format!("Channel:{index}")))
                .collect();
        }
        if image.light.len() == info.shape[c] {
            calibration::set_light(info, image.light.iter().copied());
        }
        record::apply(info, self.metadata.document.record.as_deref());
        stack.other_files = vec![file.path.clone(), self.metadata.path.clone()];
        let mut scene = stack.into_scene(level, false)?;
        scene.notices.extend(stopped_early(&file.path, frames, image.shape[Axis::T.index()]));
        Ok(scene)
    }
}
