//! What the user asks for. The command and the Python function both give it as a JSON object, in
//! which any value may be text.

use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use voxelmill_core::{DType, Error, ImageInfo, Result};
use voxelmill_engine::Image;
use voxelmill_ops::api::Deconvolve;
use voxelmill_ops::declare::Arguments;

use super::products::Product;
use super::roi::{self, Roi};
use super::stores::Joining;
use crate::batch;

pub const GEOMETRY: [&str; 6] = ["angle", "step", "pixel_size", "skew", "reverse", "objective"];

#[derive(Clone, Copy)]
pub enum Background {
    Auto,
    Level(f64),
}

pub struct Deconvolution {
    /// Files or folders, each for one channel or for all.
    pub psfs: Vec<(Option<String>, PathBuf)>,
    pub psf_skewed: Option<bool>,
    pub psf_step: Option<f64>,
    pub psf_prepared: bool,
    /// For the operation.
    pub args: Map<String, Value>,
}

/// `start:stop:step`.
type Stride = (usize, usize, usize);

pub struct Options {
    /// Those of [`GEOMETRY`] that are given.
    pub geometry: Map<String, Value>,
    pub settings: Option<PathBuf>,
    pub axes: Option<String>,
    pub scene: Option<String>,
    pub background: Option<Background>,
    pub deconvolution: Option<Deconvolution>,
    pub products: Vec<Product>,
    pub dtype: Option<DType>,
    pub extension: String,
    /// Whether each output is also gathered into one OME-Zarr image of the whole experiment.
    pub one_store: bool,
    pub joining: Joining,
    pub rois: Vec<Roi>,
    timepoints: Option<Vec<Stride>>,
    pub channels: Option<Vec<String>>,
    pub batch: batch::Options,
}

struct Given<'a>(&'a Map<String, Value>);

impl Given<'_> {
    fn refuse(&self, name: &str, expected: &str) -> Error {
        let flag = name.replace('_', "-");
        let shown = &self.0[name];
        Error::input(format!("{name} (--{flag}) must be {expected}, but is {shown}."))
    }

    fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| !value.is_null())
    }

    fn get<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        let parse = || {
            let value = &self.0[name];
            let from_text = || serde_json::from_str(value.as_str()?).ok();
            T::deserialize(value).ok().or_else(from_text).ok_or_else(|| self.refuse(name, expected))
        };
        self.has(name).then(parse).transpose()
    }

    fn switch(&self, name: &str) -> Result<bool> {
        Ok(self.get(name, "true or false")?.unwrap_or(false))
    }

    fn number(&self, name: &str, expected: &str, is_valid: fn(f64) -> bool) -> Result<Option<f64>> {
        let parse = || {
            let number = voxelmill_ops::params::as_number(&self.0[name]);
            number
                .filter(|n| n.is_finite() && is_valid(*n))
                .ok_or_else(|| self.refuse(name, expected))
        };
        self.has(name).then(parse).transpose()
    }

    /// A list, or text with commas.
    fn list(&self, name: &str) -> Option<Vec<String>> {
        let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), String::from);
        Some(match self.0.get(name)? {
            Value::Null => return None,
            Value::Array(items) => items.iter().map(text).collect(),
            one => text(one).split(',').map(|item| item.trim().into()).collect(),
        })
    }

    fn pick(&self, names: &[&str]) -> Map<String, Value> {
        let names = names.iter().filter(|name| self.has(name));
        names.map(|&name| (name.into(), self.0[name].clone())).collect()
    }

    fn products(&self) -> Result<Vec<Product>> {
        let Some(names) = self.list("outputs") else {
            return Ok(vec![Product::Coverslip, Product::MipZ]);
        };
        let meant = |name: &String| match name.as_str() {
            "projections" => Some(Product::PROJECTIONS.to_vec()),
            _ => Product::ALL.into_iter().find(|each| each.name() == name).map(|each| vec![each]),
        };
        let chosen =
            names.iter().map(meant).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
        let known = Product::ALL.map(Product::name).join(", ");
        let chosen = chosen
            .ok_or_else(|| self.refuse("outputs", &format!("some of {known}, projections")))?;
        Ok(Product::ALL.into_iter().filter(|each| chosen.concat().contains(each)).collect())
    }

    fn timepoints(&self) -> Result<Option<Vec<Stride>>> {
        let stride = |text: &String| {
            let parts: Vec<_> = text.split(':').map(str::trim).collect();
            let part = |at: usize, fallback| {
                parts
                    .get(at)
                    .filter(|part| !part.is_empty())
                    .map_or(Some(fallback), |part| part.parse().ok())
            };
            match parts[..] {
                [one] => one.parse().ok().map(|one: usize| (one, one.saturating_add(1), 1)),
                [_, _] | [_, _, _] => {
                    Some((part(0, 0)?, part(1, usize::MAX)?, part(2, 1).filter(|&n| n > 0)?))
                }
                _ => None,
            }
        };
        let refusal =
            || self.refuse("timepoints", "numbers from 0, or ranges such as 10:20 or ::5");
        let parse =
            |list: Vec<String>| list.iter().map(stride).collect::<Option<_>>().ok_or_else(refusal);
        self.list("timepoints").map(parse).transpose()
    }

    fn deconvolution(&self, products: &[Product]) -> Result<Option<Deconvolution>> {
        let psf_prepared = self.switch("psf_prepared")?;
        let is_asked = ["psf", "iterations", "method", "psf_skewed", "psf_step"]
            .iter()
            .any(|name| self.has(name));
        if !(is_asked || psf_prepared || products.contains(&Product::Deconvolved)) {
            return Ok(None);
        } else if !self.has("background") {
            return Err(Error::input(
                "Deconvolving needs background (--background): the camera's offset, often about 100, or auto.",
            ));
        }
        let psfs: Vec<(Option<String>, _)> = self.get("psf", "paths")?.unwrap_or_default();
        for (at, (key, _)) in psfs.iter().enumerate() {
            if psfs[..at].iter().any(|(earlier, _)| earlier == key) {
                let key =
                    key.as_ref().map_or("all channels".into(), |key| format!("channel {key}"));
                let paths = psfs.iter().filter(|each| each.0 == psfs[at].0).map(|each| &each.1);
                return Err(super::psf::rivalry(&key, "CHANNEL", paths));
            }
        }
        Ok(Some(Deconvolution {
            psfs,
            psf_skewed: self.get("psf_skewed", "true or false")?,
            psf_step: self.number("psf_step", "a positive number of µm", |step| step > 0.0)?,
            psf_prepared,
            args: self.pick(&["iterations", "method"]),
        }))
    }
}

impl Options {
    pub fn read(given: &Map<String, Value>) -> Result<Self> {
        let given = Given(given);
        let mut products = given.products()?;
        let background = if given.0.get("background").is_some_and(|value| value == "auto") {
            Some(Background::Auto)
        } else {
            given
                .number("background", "a number from 0, or auto", |level| level >= 0.0)?
                .map(Background::Level)
        };
        let formats = "ome.tif, tif or ome.zarr";
        let extension = given.get::<String>("format", formats)?.unwrap_or("ome.tif".into());
        if !["ome.tif", "tif", "ome.zarr"].contains(&&*extension) {
            return Err(given.refuse("format", formats));
        }
        let compression = given.get::<String>("compression", "text")?;
        compression.as_deref().map(str::parse::<voxelmill_io::Compression>).transpose()?;
        let rois =
            given.get::<PathBuf>("rois", "a path")?.map(|path| roi::read(&path)).transpose()?;
        if rois.is_some() && products.iter().any(|each| each.is_whole()) {
            return Err(
                given.refuse("outputs", "views from the coverslip, on which ROIs are drawn")
            );
        }
        let joining = Joining {
            stitch: given.switch("stitch")?,
            overlap: given
                .number("overlap", "a share from 0 to 0.9", |n| (0.0..=0.9).contains(&n))?,
            correct_bleaching: given.switch("correct_bleaching")?,
            align_channels: given.switch("align_channels")?,
            correct_drift: given.switch("correct_drift")?,
        };
        if joining.overlap.is_some() && !joining.stitch {
            return Err(given.refuse("overlap", "left out without stitch"));
        }
        let deconvolution = given.deconvolution(&products)?;
        if deconvolution.is_some() && products.contains(&Product::Skewed) {
            return Err(given.refuse("outputs", "a list with deconvolved in place of skewed"));
        }
        let joined = joining.source(deconvolution.is_some());
        if joining.stitch && rois.is_some() {
            return Err(given.refuse("rois", "left out with stitch, which needs whole tiles"));
        } else if joining.is_asked() && !products.contains(&joined) {
            products.insert(0, joined);
        }
        let seconds = given
            .number("idle_timeout", "a positive number of seconds", |n| n > 0.0 && n < 1e15)?;
        Ok(Self {
            geometry: given.pick(&GEOMETRY),
            settings: given.get("settings", "a path")?,
            axes: given.get("axes", "text")?,
            scene: given.has("scene").then(|| given.list("scene").unwrap_or_default().join(",")),
            background,
            deconvolution,
            products,
            dtype: given.get::<String>("dtype", "text")?.as_deref().map(str::parse).transpose()?,
            extension,
            one_store: given.switch("one_store")?,
            joining,
            rois: rois.unwrap_or_default(),
            timepoints: given.timepoints()?,
            channels: given.list("channels"),
            batch: batch::Options {
                overwrite: given.switch("overwrite")?,
                resume: given.switch("resume")?,
                compression,
                ome_zarr_version: None,
                plan: given.switch("plan")?,
                watch: given.switch("watch")?,
                idle_timeout: seconds.map(Duration::from_secs_f64),
            },
        })
    }

    pub fn wants_timepoint(&self, timepoint: usize) -> bool {
        let holds = |&(start, stop, step): &Stride| {
            (start..stop).contains(&timepoint) && (timepoint - start).is_multiple_of(step)
        };
        self.timepoints.as_ref().is_none_or(|strides| strides.iter().any(holds))
    }
}

impl Deconvolution {
    /// The options of `deconvolve`, but for the background. Without a PSF, it is "auto".
    pub fn with_psf(&self, psf: Option<&Image>) -> Result<Deconvolve> {
        let mut args = self.args.clone();
        args.insert("psf".into(), psf.map_or("auto".into(), |_| 0.into()));
        // It stands for a stack, which reading the options does not look at.
        let voxel = Image::of_values(ImageInfo::of_array(&[], &[], DType::F32)?, vec![0_f32]);
        Arguments::from(args)
            .parse(&[Some(voxel), psf.cloned()].into_iter().flatten().collect::<Vec<_>>())
    }
}
