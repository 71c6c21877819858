//! The image whose labels an output is, where its path is `IMAGE.zarr/labels/NAME`.

use std::fs;
use std::path::{self, Path, PathBuf};

use serde_json::{Value, json};
use voxelmill_core::{Axes, Axis, Error, ImageInfo, Result, Shape};

use crate::Publisher;
use crate::publish::pending::PendingFile;
use crate::zarr::node::{self, Node, is_node};
use crate::zarr::ome;

const FOLDER: &str = "labels";

/// The store in whose `labels` folder `path` lies.
pub fn store_labelled_by(path: &Path) -> Option<PathBuf> {
    let path = path::absolute(path).ok()?;
    let store = path.parent().filter(|folder| folder.ends_with(FOLDER))?.parent()?;
    is_node(store).then(|| store.into())
}

#[derive(Clone)]
pub struct Parent {
    /// Its `labels` folder, which may not exist yet.
    pub folder: PathBuf,
    name: String,
    pub version: &'static str,
    pub axes: Axes,
    /// Labels must have as many levels as their image.
    pub shapes: Vec<Shape>,
    /// Of the full resolution.
    info: ImageInfo,
    publisher: Publisher,
}

impl Parent {
    pub fn of(path: &Path, publisher: &Publisher) -> Result<Option<Self>> {
        let Some(store) = store_labelled_by(path) else { return Ok(None) };
        let group = Node::local(&store)?;
        let name = path.file_name().and_then(|name| name.to_str());
        let Some(name) = name.filter(|_| ome::level_count(&group) > 0) else {
            return Err(Error::input(format!(
                "Cannot save {} as labels: {} is not an OME-Zarr image. Choose another name.",
                path.display(),
                store.display()
            )));
        };
        let levels = (0..ome::level_count(&group)).map(|level| ome::image(&group, level));
        let levels: Vec<_> = levels.map(|array| Ok(array?.dimensions)).collect::<Result<_>>()?;
        Ok(Some(Self {
            folder: store.join(FOLDER),
            name: name.into(),
            version: if store.join("zarr.json").exists() { "0.5" } else { "0.4" },
            axes: levels[0].axes.iter().copied().collect(),
            shapes: levels.iter().map(|level| level.info.shape).collect(),
            info: levels[0].info.clone(),
            publisher: publisher.clone(),
        }))
    }

    /// Copies the image's spacing and origin to labels that have none, such as those from an array.
    /// Viewers would otherwise show them at the wrong scale or place.
    pub fn copy_calibration(&self, labels: &mut ImageInfo) {
        let own: Vec<_> = labels.axes.without(Axis::C).iter().map(Axis::index).collect();
        if own.iter().any(|&axis| labels.shape[axis] != self.info.shape[axis]) {
            return;
        }
        for axis in own {
            let is_unplaced = labels.spacing[axis].is_none()
                || labels.spacing[axis] == self.info.spacing[axis] && labels.origin[axis] == 0.0;
            if is_unplaced && self.info.spacing[axis].is_some() {
                labels.spacing[axis] = self.info.spacing[axis];
                labels.origin[axis] = self.info.origin[axis];
            }
        }
    }

    /// Why a viewer would not show `labels` on their objects, if it would not.
    pub fn misfit(&self, labels: &ImageInfo) -> Option<String> {
        let axis = labels.axes.without(Axis::C).iter().find(|&axis| !self.fits(labels, axis))?;
        let extent = |info: &ImageInfo| {
            let length = info.shape[axis.index()];
            let unit = if axis == Axis::T { "s" } else { "µm" };
            match info.spacing[axis.index()] {
                Some(spacing) => {
                    let origin = info.origin[axis.index()] as f32;
                    format!("{length} voxels of {} {unit} from {origin} {unit}", spacing as f32)
                }
                None => format!("{length} voxels of unknown spacing"),
            }
        };
        Some(format!(
            "the labels do not fit their image. Along {axis} they have {}, and the image has {}. Save labels that were made from this image. Those of a crop or a coarser level need a spacing, and so does the image.",
            extent(labels),
            extent(&self.info)
        ))
    }

    /// Whether the labels have the image's length along `axis`, or a spacing that puts them within it.
    fn fits(&self, labels: &ImageInfo, axis: Axis) -> bool {
        /// Files round their spacings.
        const TOLERANCE: f64 = 0.01;
        let at = axis.index();
        let image = &self.info;
        if labels.shape[at] == image.shape[at] {
            return true;
        }
        let Some((own, spacing)) = labels.spacing[at].zip(image.spacing[at]) else {
            return axis == Axis::T && labels.shape[at] < image.shape[at];
        };
        let whole = image.shape[at] as f64 * spacing;
        // A coarser level has its length rounded to whole voxels.
        let slack = own.max(spacing).max(TOLERANCE * whole);
        let start = labels.origin[at] - image.origin[at];
        start > -slack && start + labels.shape[at] as f64 * own < whole + slack
    }

    /// Adds the finished output to the image's list of labels, and keeps whatever else is there.
    pub fn register(&self) -> Result<()> {
        // Other runs may be adding theirs.
        let _turn = self.publisher.lock_folder(&self.folder);
        if self.version == "0.5" {
            let ome = json!({ "version": "0.5", FOLDER: [] });
            let empty =
                json!({ "zarr_format": 3, "node_type": "group", "attributes": { "ome": ome } });
            self.add_to("zarr.json", "/attributes/ome/labels", empty)
        } else {
            self.add_to(".zattrs", "/labels", json!({ FOLDER: [] }))
                .and_then(|()| self.put(".zgroup", &json!({ "zarr_format": 2 })))
        }
    }

    fn add_to(&self, file: &str, pointer: &str, empty: Value) -> Result<()> {
        let path = self.folder.join(file);
        let mut document = match fs::read(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => empty,
            text => {
                let text = text.map_err(|cause| Error::read_io(&path, cause))?;
                node::parse(&text).unwrap_or_default()
            }
        };
        let list = document.pointer_mut(pointer).and_then(Value::as_array_mut).ok_or_else(|| {
            let reason = format!("the labels {:?} are stored, but this is no list to add them to. Mend or remove it, and repeat the run with resume=True or --resume.", self.name);
            Error::write(&path, reason)
        })?;
        if list.iter().any(|listed| *listed == *self.name) {
            return Ok(());
        }
        list.push(self.name.clone().into());
        self.put(file, &document)
    }

    fn put(&self, name: &str, document: &Value) -> Result<()> {
        put_document(&self.publisher, &self.folder.join(name), document)
    }
}

/// Replaces a document atomically.
pub fn put_document(publisher: &Publisher, path: &Path, document: &Value) -> Result<()> {
    let file = PendingFile::create_on(publisher.clone(), path, true)?;
    file.write_at(0, format!("{document:#}\n").as_bytes())?;
    file.publish()
}
