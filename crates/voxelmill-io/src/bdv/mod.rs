//! BigDataViewer's XML, over HDF5, N5, OME-Zarr or other files. Each tile, angle and illumination is a scene.

pub mod document;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use openreadout_core::xml::{child, children, path as below};
use roxmltree::Node;
use voxelmill_core::{Axis, DType, ImageInfo, Result, Source};

use crate::array::Array;
use crate::file::InputFile;
use crate::hdf5::{Dataset, Hdf5};
use crate::listing::Listing;
use crate::open::{Container, Hints, StoredScene};
use crate::{calibration, n5};

const MAX_TIMEPOINTS: usize = 1 << 20;

/// One channel of one scene. Lengths run along z, y and x.
#[derive(Clone)]
struct Setup {
    id: usize,
    channel: Option<String>,
    spacing: [Option<f64>; 3],
    origin: [f64; 3],
}

enum Storage {
    Hdf5(Arc<InputFile>),
    N5(PathBuf),
    /// By setup and timepoint: an image, and the timepoint, channel and scene in it.
    Images(HashMap<(usize, usize), (PathBuf, [usize; 3])>),
}

struct Project {
    file: InputFile,
    storage: Arc<Storage>,
    timepoints: Vec<usize>,
    scenes: Vec<(String, Vec<Setup>)>,
}

pub fn is_project(start: &[u8]) -> bool {
    start.windows(9).take(1024).any(|word| word == b"<SpimData")
}

fn text<'a>(node: Node<'a, '_>, path: &[&str]) -> &'a str {
    below(node, path).and_then(|found| found.text()).unwrap_or_default().trim()
}

fn numbers<T: std::str::FromStr>(text: &str) -> Vec<T> {
    text.split([' ', ',', '[', ']', '\n', '\t']).filter_map(|word| word.parse().ok()).collect()
}

pub fn open(file: InputFile) -> Result<Box<dyn Container>> {
    let xml = file.text()?;
    let document = roxmltree::Document::parse(&xml)
        .map_err(|cause| file.damaged(format_args!("its XML is truncated or invalid ({cause})")))?;
    let root = document.root_element();
    let part = |name| {
        below(root, &["SequenceDescription", name])
            .ok_or_else(|| file.damaged(format_args!("it has no {name}")))
    };
    let folder = file.path.parent().unwrap_or(&file.path);
    let base = join(folder, text(root, &["BasePath"]));
    let storage = Arc::new(storage(&file, part("ImageLoader")?, &base)?);
    let timepoints = timepoints(part("Timepoints")?)
        .ok_or_else(|| file.damaged("its timepoints are invalid"))?;
    let scenes = scenes(root, part("ViewSetups")?, timepoints[0])
        .ok_or_else(|| file.damaged("its setups are invalid"))?;
    Ok(Box::new(Project { file, storage, timepoints, scenes }))
}

fn join(folder: &Path, name: &str) -> PathBuf {
    match name {
        "" | "." => folder.into(),
        _ if crate::is_url(Path::new(name)) => name.into(),
        _ => folder.join(name.strip_prefix("file:").unwrap_or(name)),
    }
}

fn storage(file: &InputFile, loader: Node<'_, '_>, base: &Path) -> Result<Storage> {
    let place = |name| join(base, text(loader, &[name]));
    match loader.attribute("format").unwrap_or_default() {
        "bdv.hdf5" if child(loader, "partition").is_some() => {
            Err(file.unsupported("BigDataViewer HDF5 in partitions"))
        }
        "bdv.hdf5" => Ok(Storage::Hdf5(Arc::new(InputFile::open(&place("hdf5"))?))),
        "bdv.n5" => Ok(Storage::N5(place("n5"))),
        "bdv.multimg.zarr" => {
            let view = |group: Node<'_, '_>| {
                let timepoint = group.attribute("tp").or(group.attribute("timepoint"))?;
                let key = (group.attribute("setup")?.parse().ok()?, timepoint.parse().ok()?);
                let at = numbers(group.attribute("indicies").unwrap_or_default());
                let path =
                    join(&place("zarr"), group.attribute("path").unwrap_or(text(group, &["path"])));
                Some((
                    key,
                    (path, [at.get(1), at.first(), None].map(|index| index.copied().unwrap_or(0))),
                ))
            };
            Ok(Storage::Images(loader.descendants().filter_map(view).collect()))
        }
        "spimreconstruction.filemap2" => {
            let view = |node: Node<'_, '_>| {
                let [setup, t, c, scene] = ["view_setup", "timepoint", "channel", "series"]
                    .map(|name| node.attribute(name)?.parse().ok());
                Some(((setup?, t?), (join(base, text(node, &["file"])), [t?, c?, scene?])))
            };
            Ok(Storage::Images(loader.descendants().filter_map(view).collect()))
        }
        other => Err(file.unsupported(format_args!("BigDataViewer XML with the loader {other:?}"))),
    }
}

/// At least one.
fn timepoints(node: Node<'_, '_>) -> Option<Vec<usize>> {
    let range = format!("{}-{}", text(node, &["first"]), text(node, &["last"]));
    let pattern = match node.attribute("type")? {
        "range" => range,
        "list" => children(node, "id").filter_map(|id| id.text()).collect::<Vec<_>>().join(","),
        _ => text(node, &["integerpattern"]).into(),
    };
    let mut all = Vec::new();
    for part in pattern.split(',') {
        let (span, step) = part.split_once(':').unwrap_or((part, "1"));
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        let [first, last, step] = [first, last, step].map(|n| n.trim().parse::<usize>().ok());
        all.extend(
            (first?..=last?)
                .step_by(step.filter(|&step| step > 0)?)
                .take(MAX_TIMEPOINTS + 1 - all.len()),
        );
    }
    Some(all).filter(|all| (1..=MAX_TIMEPOINTS).contains(&all.len()))
}

/// At least one.
fn scenes(
    root: Node<'_, '_>,
    setups: Node<'_, '_>,
    first: usize,
) -> Option<Vec<(String, Vec<Setup>)>> {
    let mut names = HashMap::new();
    for list in children(setups, "Attributes") {
        for entry in list.children().filter(Node::is_element) {
            names.insert((list.attribute("name")?, text(entry, &["id"])), text(entry, &["name"]));
        }
    }
    let registrations = child(root, "ViewRegistrations").into_iter().flat_map(|all| all.children());
    let at_start =
        registrations.filter(|each| each.attribute("timepoint") == Some(&first.to_string()));
    let registrations: HashMap<_, _> =
        at_start.map(|each| (each.attribute("setup"), each)).collect();
    let mut scenes = BTreeMap::<_, Vec<_>>::new();
    for node in children(setups, "ViewSetup") {
        let id = text(node, &["id"]);
        let sizes = numbers::<f64>(text(node, &["voxelSize", "size"]));
        let unit = text(node, &["voxelSize", "unit"]);
        let spacing = [2, 1, 0].map(|at| calibration::convert(Axis::X, *sizes.get(at)?, unit));
        let origin = registrations
            .get(&Some(id))
            .and_then(|&each| origin(each, spacing))
            .unwrap_or_default();
        let channel = names.get(&("channel", text(node, &["attributes", "channel"])));
        let channel = channel
            .filter(|name| name.len() > 2 || name.parse::<u8>().is_err())
            .map(|&name| name.into());
        let place = ["tile", "angle", "illumination"].map(|kind| {
            let id = text(node, &["attributes", kind]);
            (id.parse::<usize>().ok(), kind, names.get(&(kind, id)).copied().unwrap_or(id))
        });
        // Setups that are no channels of each other are scenes.
        let alone =
            text(node, &["attributes", "channel"]).is_empty().then_some(id.parse::<usize>().ok()?);
        scenes.entry((place, alone)).or_default().push(Setup {
            id: id.parse().ok()?,
            channel,
            spacing,
            origin,
        });
    }
    let (&(one, _), _) = scenes.first_key_value()?;
    let varies = [0, 1, 2].map(|kind| scenes.keys().any(|(place, _)| place[kind] != one[kind]));
    let titled = scenes.into_iter().map(|((place, _), setups): (_, Vec<Setup>)| {
        let parts = place.iter().zip(varies).filter(|(_, varies)| *varies);
        let parts: Vec<_> = parts.map(|((_, kind, name), _)| format!("{kind} {name}")).collect();
        (
            if parts.is_empty() { format!("setup {}", setups[0].id) } else { parts.join(", ") },
            setups,
        )
    });
    Some(titled.collect())
}

/// Where the first voxel lies, unless the transforms turn the view. The last one applies first.
fn origin(registration: Node<'_, '_>, spacing: [Option<f64>; 3]) -> Option<[f64; 3]> {
    let (mut scale, mut shift) = ([1.0; 3], [0.0; 3]);
    for transform in children(registration, "ViewTransform") {
        let rows: [f64; 12] = numbers(text(transform, &["affine"])).try_into().ok()?;
        if [1, 2, 4, 6, 8, 9].iter().any(|&at| rows[at].abs() > 1e-9) {
            return None;
        }
        for (axis, row) in [2, 1, 0].into_iter().enumerate() {
            shift[axis] += scale[axis] * rows[4 * row + 3];
            scale[axis] *= rows[5 * row];
        }
    }
    Some([0, 1, 2].map(|axis| shift[axis] / scale[axis] * spacing[axis].unwrap_or(0.0)))
}

impl Storage {
    /// One volume, and how many levels it has. A level that it lacks gives the coarsest.
    fn view(
        &self,
        xml: &Path,
        setup: usize,
        timepoint: usize,
        level: usize,
    ) -> Result<(Array, usize)> {
        let missing = || {
            crate::file::damaged(
                xml,
                format_args!("setup {setup} has no volume at timepoint {timepoint}"),
            )
        };
        let (array, levels) = match self {
            Self::Hdf5(file) => {
                let hdf5 = Hdf5::open(file)?;
                let group = format!("t{timepoint:05}/s{setup:02}");
                let levels = hdf5.groups(&group).map_err(|_| missing())?.len().max(1);
                let mut data =
                    Dataset::open(&hdf5, &format!("{group}/{}/cells", level.min(levels - 1)))?;
                // Unless the setup names a type, its values are unsigned, and stored as signed.
                if data.dtype == DType::I16
                    && hdf5
                        .attributes(&format!("s{setup:02}"))
                        .get("dataType")
                        .is_none_or(|name| name == "uint16")
                {
                    data.dtype = DType::U16;
                }
                let info = ImageInfo::of_array(&Axis::ALL, &data.shape, data.dtype)?;
                let (file, layout, files) =
                    (file.clone(), data.layout(data.shape), vec![file.path.clone()]);
                (
                    Array::new(info, layout, files, move |region, into| {
                        data.read(&file, region, into)
                    }),
                    levels,
                )
            }
            Self::N5(root) => {
                let group = root.join(format!("setup{setup}/timepoint{timepoint}"));
                let levels =
                    Some(n5::level_count(&group)).filter(|&count| count > 0).ok_or_else(missing)?;
                let array = n5::dataset(&group.join(format!("s{}", level.min(levels - 1))))?.0;
                (array, levels)
            }
            Self::Images(views) => {
                let (path, [t, c, scene]) =
                    views.get(&(setup, timepoint)).ok_or_else(missing)?.clone();
                if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("xml")) {
                    return Err(crate::file::damaged(
                        xml,
                        "it takes its pixels from another project",
                    ));
                }
                let hints = Hints { splits_tiles: true, ..Hints::default() };
                let images =
                    Listing::kept(&path, hints).map_or_else(|| Listing::read(&path, hints), Ok)?;
                let scene =
                    Some(scene).filter(|&scene| scene < images.names.len()).ok_or_else(missing)?;
                let StoredScene { source, levels, .. } =
                    images.container.open_scene(scene, level)?;
                let mut info = source.info().clone();
                // Each timepoint may have a file of its own.
                let t = if info.shape[0] == 1 { 0 } else { t };
                if t >= info.shape[0] || c >= info.shape[1] {
                    return Err(missing());
                }
                info.shape[..2].fill(1);
                info.light = info.light.get(c).copied().into_iter().collect();
                let mut layout = source.layout();
                layout.chunk[..2].fill(1);
                let array = Array::new(info, layout, source.files(), move |region, into| {
                    source.read(&region.with_range(0, t..t + 1).with_range(1, c..c + 1), into)
                });
                (array, levels)
            }
        };
        if array.info.shape[..2] == [1, 1] { Ok((array, levels)) } else { Err(missing()) }
    }

    /// Everything that holds pixels.
    fn files(&self, setups: &[Setup]) -> Vec<PathBuf> {
        let mut files: Vec<_> = match self {
            Self::Hdf5(file) => vec![file.path.clone()],
            Self::N5(root) => {
                setups.iter().map(|setup| root.join(format!("setup{}", setup.id))).collect()
            }
            Self::Images(views) => {
                let own =
                    views.iter().filter(|((id, _), _)| setups.iter().any(|setup| setup.id == *id));
                own.map(|(_, (path, _))| path.clone()).collect()
            }
        };
        files.sort();
        files.dedup();
        files
    }
}

impl Container for Project {
    fn format(&self) -> &'static str {
        "BigDataViewer"
    }

    fn scene_names(&self) -> Vec<String> {
        self.scenes.iter().map(|(name, _)| name.clone()).collect()
    }

    fn documents(&self) -> Vec<PathBuf> {
        vec![self.file.path.clone()]
    }

    fn open_scene(&self, index: usize, level: usize) -> Result<StoredScene> {
        let (setups, timepoints) = (self.scenes[index].1.clone(), self.timepoints.clone());
        let (storage, xml) = (self.storage.clone(), self.file.path.clone());
        let (full, levels) = storage.view(&xml, setups[0].id, timepoints[0], 0)?;
        let first = storage.view(&xml, setups[0].id, timepoints[0], level)?.0;
        if setups.iter().any(|setup| setup.spacing != setups[0].spacing) {
            return Err(self.file.unsupported("BigDataViewer channels with different voxel sizes"));
        }
        let mut info = ImageInfo { dtype: first.info.dtype, ..full.info };
        for axis in 0..3 {
            if info.spacing[axis + 2].is_some()
                || setups[0].spacing[axis].is_some() && setups[0].origin[axis] != 0.0
                || !matches!(*storage, Storage::Images(_))
                || info.spacing[4].is_none()
            {
                (info.spacing[axis + 2], info.origin[axis + 2]) =
                    (setups[0].spacing[axis], setups[0].origin[axis]);
            }
        }
        calibration::drop_implausible(&mut info);
        calibration::coarsen(&mut info, first.info.shape);
        let (part, dtype) = (info.shape, info.dtype);
        info.shape[..2].copy_from_slice(&[timepoints.len(), setups.len()]);
        ImageInfo::of_array(&Axis::ALL, &info.shape, dtype)
            .map_err(|_| self.file.damaged("it claims too many pixels"))?;
        info.channels = setups
            .iter()
            .map(|setup| setup.channel.clone())
            .collect::<Option<_>>()
            .unwrap_or_default();
        let files = self.documents().into_iter().chain(storage.files(&setups)).collect();
        let count = setups.len();
        let view = move |number: usize| {
            let array =
                storage.view(&xml, setups[number % count].id, timepoints[number / count], level)?.0;
            if (array.info.shape, array.info.dtype) != (part, dtype) {
                return Err(crate::file::damaged(
                    &xml,
                    "the volumes of a scene differ in size or type",
                ));
            }
            Ok(Arc::new(array) as Arc<dyn Source>)
        };
        let last = (0..count)
            .map(|c| view((info.shape[0] - 1) * count + c))
            .collect::<Result<Vec<_>>>()?;
        calibration::set_light(
            &mut info,
            last.iter().map(|part| part.info().light.first().copied().unwrap_or_default()),
        );
        let array = Array::of_parts(info, part, first.layout, files, view);
        Ok(StoredScene { levels, ..StoredScene::new(array, false) })
    }
}
