//! The images that are made of one stack, and where they go.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use voxelmill_core::{DType, Error, ImageInfo, Light, Result};
use voxelmill_engine::Image;
use voxelmill_ops::api::OrthogonalProjections;
use voxelmill_ops::declare::Operation;
use voxelmill_ops::fill::of_light;
use voxelmill_ops::geometry::{as_picture, lay_out};

use super::discover::Stack;
use super::offset;
use super::options::{Background, Options};
use super::roi::Roi;
use super::setup::Setup;
use crate::batch::Preloadable;
use crate::registry::declaration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Skewed,
    Deconvolved,
    Sheared,
    Coverslip,
    MipZ,
    MipY,
    MipX,
    Montage,
}

impl Product {
    pub const PROJECTIONS: [Self; 3] = [Self::MipZ, Self::MipY, Self::MipX];
    pub const ALL: [Self; 8] = [
        Self::Skewed,
        Self::Deconvolved,
        Self::Sheared,
        Self::Coverslip,
        Self::MipZ,
        Self::MipY,
        Self::MipX,
        Self::Montage,
    ];

    /// Whether an ROI cannot be cut out of it.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Skewed | Self::Deconvolved | Self::Sheared)
    }

    pub fn name(self) -> &'static str {
        ["skewed", "deconvolved", "sheared", "coverslip", "mip_z", "mip_y", "mip_x", "montage"]
            [self as usize]
    }
}

/// Applies an operation, with the object `args`. The outputs' recipes keep the arguments as they are
/// spelt here, and resuming compares recipes, so a typed call with its defaults would not match the
/// runs that users have stored.
pub fn call(name: &str, inputs: &[&Image], args: Value) -> Result<Image> {
    call_then(name, inputs, args, Ok)
}

/// Applies an operation, and lets `swap` put an equal image in the result's place. Outputs record
/// the call alone, so that how a run was arranged does not show in them.
fn call_then(
    name: &str,
    inputs: &[&Image],
    args: Value,
    swap: impl FnOnce(Image) -> Result<Image>,
) -> Result<Image> {
    let Value::Object(args) = args else { return Err(Error::internal("arguments are no object")) };
    let declaration = declaration(name)?;
    let inputs = inputs.iter().copied().cloned().collect::<Vec<_>>();
    let built = swap(declaration.apply(&inputs, args.clone())?)?;
    Ok(declaration.record(built, &inputs, args))
}

/// The ROIs, or the whole view.
fn views(options: &Options) -> impl Iterator<Item = Option<&Roi>> {
    options.rois.iter().map(Some).chain(options.rois.is_empty().then_some(None))
}

/// A stack's outputs: each product of the first view, then of the next.
pub fn paths(stack: &Stack, options: &Options, root: &Path) -> Vec<PathBuf> {
    let path = |roi: Option<&Roi>, product: Product| {
        let mut name = stack.stem.clone();
        let view = roi.map(|roi| format!("_{}", roi.name)).unwrap_or_default();
        name.push(format!("{view}_{}.{}", product.name(), options.extension));
        root.join(&stack.folder).join(product.name()).join(name)
    };
    views(options)
        .flat_map(|roi| options.products.iter().map(move |&product| path(roi, product)))
        .collect()
}

pub struct Products {
    /// In the order of [`paths`].
    pub images: Vec<Image>,
    pub source: Arc<Preloadable>,
}

impl Products {
    pub fn new(stack: &Stack, setup: &Setup, options: &Options) -> Result<Self> {
        let opened = stack.open()?;
        let mut source = None;
        let raw =
            call_then("with_geometry", &[&opened], setup.geometry.clone().into(), |described| {
                let made = source.insert(Arc::new(source_of(stack, &opened, described.info())?));
                Ok(Image::source(made.clone()))
            })?;
        let source = source.ok_or_else(|| Error::internal("a stack has no source"))?;
        let (clean, usual) = match (&setup.psf, setup.background) {
            (Some(psf), Some(level)) => {
                // In a pass of its own it takes the largest tiles, and frees their memory for the
                // next stack before any file is written. An ROI needs only its part.
                let finish =
                    |sharp: Image| if options.rois.is_empty() { sharp.cached() } else { Ok(sharp) };
                (psf.series.deconvolve(&raw, level, finish)?, DType::F32)
            }
            (_, Some(level)) if level > 0.0 => {
                let expression = format!("maximum(float32(image) - {level:?}, 0)");
                let args = json!({ "expression": expression });
                (call("calculate", &[&raw], args)?, raw.info().dtype)
            }
            _ => (raw.clone(), raw.info().dtype),
        };
        let dtype = options.dtype.unwrap_or(usual).name();
        // Clipped at the background, or deconvolved, nothing is negative.
        let is_light = clean.id() != raw.id();
        let whole = call_then("deskew", &[&clean], json!({ "dtype": dtype }), |view| {
            if is_light { of_light(&view) } else { Ok(view) }
        })?;
        let mut images = Vec::new();
        for roi in views(options) {
            let view = roi.map_or_else(|| Ok(whole.clone()), |roi| crop(&whole, roi))?;
            let project = |axis: &str| call("project", &[&view], json!({ "axis": axis }));
            let projections = [project("z")?, project("y")?, project("x")?];
            let side_view = |nth: usize, axis: &str| {
                call_then("project", &[&view], json!({ "axis": axis }), |_| {
                    as_picture(&projections[nth])
                })
            };
            for product in &options.products {
                images.push(match product {
                    Product::Skewed | Product::Deconvolved => {
                        call("astype", &[&clean], json!({ "dtype": dtype }))?
                    }
                    Product::Sheared => {
                        call("deskew", &[&clean], json!({ "dtype": dtype, "rotate": false }))?
                    }
                    Product::Coverslip => view.clone(),
                    Product::MipZ => projections[0].clone(),
                    Product::MipY => side_view(1, "y")?,
                    Product::MipX => side_view(2, "x")?,
                    Product::Montage => {
                        OrthogonalProjections::new().record(lay_out(&projections)?, Some(&view))
                    }
                });
            }
        }
        if matches!(options.background, Some(Background::Auto)) {
            images = images.into_iter().map(|image| image.corrected(offset::CORRECTION)).collect();
        }
        Ok(Self { images, source })
    }
}

/// The stack's box of the file that `opened` reads, described by `info`.
fn source_of(stack: &Stack, opened: &Image, info: &ImageInfo) -> Result<Preloadable> {
    let file = opened.sources().pop().ok_or_else(|| Error::internal("a stack has no file"))?;
    let corner =
        if stack.is_janelia() { [0; 5] } else { [stack.timepoint, stack.channel.index, 0, 0, 0] };
    let mut info = info.clone();
    if info.light.is_empty() {
        let known = |nm: usize| Light { excitation: Some(nm as f64), ..Light::default() };
        info.light.extend(stack.channel.wavelength.map(known));
    }
    Ok(Preloadable::new(file, corner, info))
}

fn crop(view: &Image, roi: &Roi) -> Result<Image> {
    let [.., height, width] = view.info().shape;
    let clip = |range: &Range<i64>, length: usize| range.start.max(0)..range.end.min(length as i64);
    let rows = clip(&roi.rows, height);
    let columns = clip(&roi.columns, width);
    let place = format!(
        "The ROI {} (y {:?}, x {:?}) and the view from the coverslip, of {height} x {width} pixels,",
        roi.name, roi.rows, roi.columns
    );
    if rows.is_empty() || columns.is_empty() {
        return Err(Error::input(format!("{place} do not overlap. Draw it on this data's mip_z.")));
    }
    let is_clipped = rows != roi.rows || columns != roi.columns;
    let args = json!({ "y": [rows.start, rows.end], "x": [columns.start, columns.end] });
    let cropped = call("slice", &[view], args)?;
    let notice = super::adjusted(format!("{place} overlap only in part, so the ROI was clipped."));
    Ok(if is_clipped { cropped.with_notice(notice) } else { cropped })
}
