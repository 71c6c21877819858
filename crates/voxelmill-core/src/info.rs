//! What is known about an image besides its pixels.

use std::sync::Arc;

use crate::{Axes, Axis, Coverage, DType, Error, Geometry, Light, Optics, Result, Shape, voxels};

/// An image's axes, shape, type and calibration. Five-element arrays are indexed by [`Axis::index`].
#[derive(Clone, Debug, PartialEq)]
pub struct ImageInfo {
    pub axes: Axes,
    pub shape: Shape,
    pub dtype: DType,
    /// µm, or seconds for `t`. Always positive and finite; never set for `c` or an absent axis.
    pub spacing: [Option<f64>; 5],
    /// The position of the first voxel, in the units of `spacing`. Zero where that is unknown.
    pub origin: [f64; 5],
    /// The part of `origin` that came from cropping. In a light sheet's scan it lies along the
    /// camera's tilted axes, and the rest along the stage's.
    pub inset: [f64; 5],
    /// One name per channel, or none.
    pub channels: Vec<String>,
    /// One entry per channel, or none.
    pub light: Vec<Light>,
    pub optics: Optics,
    pub geometry: Option<Geometry>,
    /// Where the data is, if some voxels are only fill.
    pub coverage: Option<Arc<Coverage>>,
    /// Whether values name objects, and so must never be averaged.
    pub is_labels: bool,
    /// Whether `z` is only a guess at an unlabelled third axis, which may as well be time.
    pub z_is_guessed: bool,
    /// The axes whose letters were guessed when a file was opened. Outputs record them.
    pub guessed: Axes,
    /// A spacing that a file states and that is not believed. Opening turns it into a warning.
    pub doubted: Option<(Axis, f64)>,
    /// The frames a second at which a rendered time-lapse plays. Only movies store it.
    pub frame_rate: Option<f64>,
}

impl ImageInfo {
    /// An uncalibrated image.
    pub fn new(axes: Axes, shape: Shape, dtype: DType) -> Self {
        Self {
            axes,
            shape,
            dtype,
            spacing: [None; 5],
            origin: [0.0; 5],
            inset: [0.0; 5],
            channels: Vec::new(),
            light: Vec::new(),
            optics: Optics::default(),
            doubted: None,
            frame_rate: None,
            geometry: None,
            coverage: None,
            is_labels: false,
            z_is_guessed: false,
            guessed: Axes::default(),
        }
    }

    /// An uncalibrated image over an array whose dimensions are `order`.
    pub fn of_array(order: &[Axis], lengths: &[usize], dtype: DType) -> Result<Self> {
        if order.len() != lengths.len() {
            let letters: String = order.iter().map(|axis| axis.letter()).collect();
            return Err(Error::input(format!(
                "axes {letters:?} name {} dimensions, but the image has {}, of shape {lengths:?}. Give one letter per dimension.",
                order.len(),
                lengths.len()
            )));
        }
        let mut shape = [1; 5];
        for (axis, &length) in order.iter().zip(lengths) {
            shape[axis.index()] = length;
        }
        if voxels(&shape) > isize::MAX as usize / 8 {
            return Err(Error::input(format!(
                "A shape of {lengths:?} is beyond 64-bit indices. Check the shape."
            )));
        }
        Ok(Self::new(order.iter().copied().collect(), shape, dtype))
    }

    /// The size of the pixels in bytes. Saturates.
    pub fn bytes(&self) -> usize {
        voxels(&self.shape).saturating_mul(self.dtype.size())
    }

    /// The same grid with another element type. The result is not marked as labels.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        let mut info = Self { dtype, is_labels: false, ..self.clone() };
        info.set_fill_is_lowest(false);
        info
    }

    /// The image with `axis` removed, as by indexing or projecting.
    pub fn without_axis(mut self, axis: Axis) -> Self {
        let index = axis.index();
        self.axes = self.axes.without(axis);
        (self.shape[index], self.spacing[index], self.origin[index]) = (1, None, 0.0);
        self.inset[index] = 0.0;
        self.z_is_guessed &= axis != Axis::Z;
        self.guessed = self.guessed.without(axis);
        self.reduce_geometry(axis);
        if axis == Axis::C && self.channels.len() > 1 {
            self.channels.clear();
        }
        if axis == Axis::C && self.light.len() > 1 {
            self.light.clear();
        }
        self
    }

    /// Moves the origin along the image's own axis, as a crop does.
    pub fn move_origin(&mut self, axis: usize, distance: f64) {
        self.origin[axis] += distance;
        self.inset[axis] += distance;
    }

    /// Fails unless the image has `axis`. `wanted_by` names the argument that asked for it.
    pub fn require_axis(&self, axis: Axis, wanted_by: &str) -> Result<()> {
        if self.axes.contains(axis) {
            return Ok(());
        }
        Err(Error::input(format!(
            "{wanted_by} names axis {axis}, but the image's axes are \"{}\". Leave it out, or correct the axes.",
            self.axes
        )))
    }

    /// Sets the spacing that a user gave for one axis.
    pub fn set_spacing(&mut self, axis: Axis, spacing: f64) -> Result<()> {
        self.require_axis(axis, "spacing")?;
        if axis == Axis::C || !(spacing.is_finite() && spacing > 0.0) {
            return Err(Error::input(format!(
                "spacing {axis}={spacing} cannot be used. Give a positive number of µm for z, y or x, or of seconds for t."
            )));
        }
        self.spacing[axis.index()] = Some(spacing);
        if axis == Axis::Z {
            self.adopt_step();
        }
        Ok(())
    }
}
