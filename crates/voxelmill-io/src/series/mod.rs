//! A folder or a pattern of files, each a plane or a stack, as one image.

mod members;

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex};

use voxelmill_core::{Axis, Error, ImageInfo, Layout, Region, Result, Source, ViewMut};

use crate::grid::{cells_touching, within_cell};
use crate::open::{Container, StoredScene, recognise_file};
pub use members::is_pattern;

/// How many members stay open.
const RECENT: usize = 8;

struct Files {
    /// The folder or pattern.
    path: PathBuf,
    /// At least two.
    members: Vec<PathBuf>,
}

pub fn open(path: &Path) -> Result<Box<dyn Container>> {
    let path = path::absolute(path).map_err(|cause| Error::read_io(path, cause))?;
    let members = members::list(&path)?;
    let first = recognise_file(&members[0])?;
    if members.len() == 1 || spans(&*first, &members)? {
        return Ok(first);
    }
    if path.is_dir() {
        members::require_one_sequence(&path, &members)?;
    }
    Ok(Box::new(Arc::new(Files { path, members })))
}

/// Whether one file's own metadata already takes in every member, as in an OME-TIFF set.
fn spans(container: &dyn Container, members: &[PathBuf]) -> Result<bool> {
    let mut files = HashSet::new();
    for scene in 0..container.scene_names().len() {
        files.extend(container.open_scene(scene)?.source.files());
    }
    Ok(members.iter().all(|member| files.contains(member)))
}

impl Files {
    fn open_member(&self, index: usize, like: Option<&ImageInfo>) -> Result<Box<dyn Source>> {
        let member = &self.members[index];
        let refused = |problem: &str| {
            let name = member.file_name().unwrap_or_default().display();
            let remedy = "Open it alone, or choose like files with a pattern.";
            Error::read(&self.path, format_args!("{name} {problem}. {remedy}"))
        };
        let container = recognise_file(member)?;
        if container.scene_names().len() > 1 {
            return Err(refused("has several scenes"));
        }
        let source = container.open_scene(0)?.source;
        if source.files().len() > 1 {
            return Err(refused("belongs to a set of files"));
        }
        let info = source.info();
        match like {
            Some(first) if (info.shape, info.dtype) != (first.shape, first.dtype) => {
                Err(refused(&format!(
                    "is {} of shape {:?}, and the first file {} of shape {:?}",
                    info.dtype, info.shape, first.dtype, first.shape
                )))
            }
            _ => Ok(source),
        }
    }
}

impl Container for Arc<Files> {
    fn format(&self) -> &'static str {
        "series of files"
    }

    fn scene_names(&self) -> Vec<String> {
        vec!["Image:0".into()]
    }

    fn open_scene(&self, _: usize) -> Result<StoredScene> {
        let first = self.open_member(0, None)?;
        let (member, mut layout) = (first.info().clone(), first.layout());
        let mut info = member.clone();
        for index in 1..self.members.len() {
            let source = self.open_member(index, Some(&member))?;
            let (other, own) = (source.info(), source.layout());
            layout.scratch_bytes = layout.scratch_bytes.max(own.scratch_bytes);
            layout.chunk = std::array::from_fn(|axis| layout.chunk[axis].max(own.chunk[axis]));
            // Only what every file states is known.
            for (spacing, other) in info.spacing.iter_mut().zip(other.spacing) {
                *spacing = spacing.filter(|a| other.is_some_and(|b| (a - b).abs() <= 1e-6 * a));
            }
            if info.channels != other.channels {
                info.channels.clear();
            }
        }
        let is_plane = [Axis::T, Axis::Z].iter().all(|axis| member.shape[axis.index()] == 1);
        let axis = if is_plane { Axis::Z } else { Axis::T }.index();
        info.shape[axis] = member.shape[axis].saturating_mul(self.members.len());
        info.spacing[axis] = info.spacing[axis].filter(|_| member.shape[axis] > 1);
        crate::calibration::forget_absurd(&mut info);
        let series =
            Series { files: self.clone(), info, member, axis, layout, recent: Default::default() };
        Ok(StoredScene { source: Box::new(series), axes_guessed: true })
    }
}

type Member = (usize, Arc<dyn Source>);

struct Series {
    files: Arc<Files>,
    info: ImageInfo,
    /// What each file is like.
    member: ImageInfo,
    /// The axis along which files follow each other.
    axis: usize,
    layout: Layout,
    /// Never waited for: in a forked child, a slot may be held by a thread that no longer exists.
    recent: [Mutex<Option<Member>>; RECENT],
}

impl Series {
    fn source(&self, index: usize) -> Result<Arc<dyn Source>> {
        let slot = &self.recent[index % RECENT];
        if let Some((held, source)) = slot.try_lock().ok().and_then(|slot| slot.clone())
            && held == index
        {
            return Ok(source);
        }
        let source: Arc<dyn Source> = self.files.open_member(index, Some(&self.member))?.into();
        if let Ok(mut slot) = slot.try_lock() {
            *slot = Some((index, source.clone()));
        }
        Ok(source)
    }
}

impl Source for Series {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        self.layout
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        for (at, part) in cells_touching(region, self.member.shape) {
            let target = into.window(&part.relative_to(&region.start));
            self.source(at[self.axis])?.read(&within_cell(&part, self.member.shape), target)?;
        }
        Ok(())
    }

    fn files(&self) -> Vec<PathBuf> {
        self.files.members.clone()
    }
}
