//! Bringing whole planes into host memory, and working on them there.

use std::cmp::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use voxelmill_core::host::{cores, thread_spawn_error};
use voxelmill_core::{
    Axis, Cancel, DType, Error, HostBuffer, ImageInfo, Result, catch_panic, format_bytes,
};
use voxelmill_engine::{Evaluator, Image};

use super::fourier::bytes_per_thread;
use crate::common::elements;
use crate::common::threads::Threads;
use crate::convert::Astype;
use crate::declare::{Call, Operation};
use crate::params::Channel;
use crate::project::{Project, Projection};
use crate::slice::Slice;

/// Spectra of smaller images have too few rings to say anything.
pub const MIN_SIDE: usize = 16;

pub fn as_float(image: &Image) -> Result<Image> {
    Astype::new(DType::F32).apply(image)
}

/// The mean along an axis, or the image itself if there is nothing to average.
pub fn mean_along(image: &Image, axis: Axis) -> Result<Image> {
    if image.info().shape[axis.index()] == 1 {
        return Ok(image.clone());
    }
    Project::new(axis).method(Projection::Mean).apply(image)
}

/// The whole image if no channel is chosen.
pub fn chosen_channel(image: &Image, channel: Option<&Channel>) -> Result<Image> {
    let Some(channel) = channel else { return Ok(image.clone()) };
    image.info().require_axis(Axis::C, "channel")?;
    Slice::new().c(channel.0.clone()).apply(image)
}

/// As `chosen_channel`, for two images. Either may have only one channel.
pub fn chosen_channels(
    first: &Image,
    second: &Image,
    channel: Option<&Channel>,
) -> Result<[Image; 2]> {
    Ok(match [first, second].map(|image| image.info().shape[1] == 1) {
        [_, true] => [chosen_channel(first, channel)?, second.clone()],
        [true, false] => [first.clone(), chosen_channel(second, channel)?],
        [false, false] => [chosen_channel(first, channel)?, chosen_channel(second, channel)?],
    })
}

/// The height and width, if they are enough for a spectrum.
pub fn frame_shape(info: &ImageInfo, operation: &str) -> Result<[usize; 2]> {
    let [.., height, width] = info.shape;
    if height.min(width) < MIN_SIDE {
        return Err(Error::input(format!(
            "{operation} needs at least {MIN_SIDE} by {MIN_SIDE} pixels, but the image has {height} by {width}. Use a larger crop."
        )));
    }
    Ok([height, width])
}

/// Fails unless each axis `among` these has length one.
pub fn require_single(info: &ImageInfo, among: &[Axis], call: &Call<'_>) -> Result<()> {
    let Some(&axis) = among.iter().find(|axis| info.shape[axis.index()] != 1) else {
        return Ok(());
    };
    let remedy = if axis == Axis::C { "Choose one with channel" } else { "Slice one out first" };
    Err(Error::input(format!(
        "{} works on one plane, but an image has {} along {axis}. {remedy}.",
        call.operation(),
        info.shape[axis.index()]
    )))
}

/// The shape of an image that must be one plane.
pub fn plane_shape(image: &Image, call: &Call<'_>) -> Result<[usize; 2]> {
    require_single(image.info(), &[Axis::C, Axis::T, Axis::Z], call)?;
    frame_shape(image.info(), call.operation())
}

/// Whether two pixel sizes differ by more than a file's rounding would explain.
pub fn sizes_differ(first: f64, second: f64) -> bool {
    (first / second - 1.0).abs() > 0.01
}

/// The pixel size in µm, if it is known. Rings and blurs are circular, so pixels must be square.
pub fn pixel_size(info: &ImageInfo, call: &Call<'_>) -> Result<Option<f64>> {
    match info.spacing {
        [.., Some(y), Some(x)] if sizes_differ(y, x) => Err(Error::input(format!(
            "{} needs square pixels, but the spacing is y={y}, x={x}. Rescale the image, or correct its spacing.",
            call.operation()
        ))),
        [.., y, x] => Ok(x.or(y)),
    }
}

/// Runs an analysis that holds whole planes in host memory. It checks the memory budget, reads the
/// planes, and reports progress from the calling thread.
pub struct PlaneAnalysis<'a> {
    pub evaluator: &'a mut dyn Evaluator,
    operation: &'static str,
    threads: usize,
    /// How many planes fit the budget in addition to the reserved ones.
    pub spare_planes: usize,
    /// The progress that was last shown.
    fraction: f64,
}

impl<'a> PlaneAnalysis<'a> {
    /// Fails, before any work, unless `planes` float32 planes or spectra of `shape` fit host
    /// memory.
    pub fn reserve(
        evaluator: &'a mut dyn Evaluator,
        call: &Call<'_>,
        planes: usize,
        shape: [usize; 2],
    ) -> Result<Self> {
        let operation = call.operation();
        let budget = evaluator.host_budget();
        let [height, width] = shape;
        let plane = height.saturating_mul(4 * (width + 2));
        let per_thread = bytes_per_thread(shape);
        let needed = plane.saturating_mul(planes).saturating_add(per_thread);
        let Some(spare) = budget.checked_sub(needed) else {
            return Err(Error::budget(format!(
                "{operation} transforms planes of {height} by {width} whole, which takes {} of host memory, and the limit is {}. Crop the image, or raise host_memory (--host-memory).",
                format_bytes(needed),
                format_bytes(budget)
            )));
        };
        // Half of what is left is for the runs that fill the planes.
        let threads = cores().min(1 + spare / 2 / per_thread);
        Ok(Self { evaluator, operation, threads, spare_planes: spare / 2 / plane, fraction: 0.0 })
    }

    /// The float32 pixels of `image`, which must be finite and not all equal.
    pub fn read(&mut self, image: &Image, what: &str) -> Result<HostBuffer> {
        let buffer = self.evaluator.pixels(&as_float(image)?)?;
        let values = elements::<f32>(&buffer);
        let (fault, remedy) = if !values.iter().fold(true, |all, value| all & value.is_finite()) {
            ("holds NaN or infinity", "Replace those values, or crop them away")
        } else if values.iter().all(|value| value.partial_cmp(&values[0]) == Some(Ordering::Equal))
        {
            ("is constant", "Choose a part with structure in it")
        } else {
            return Ok(buffer);
        };
        Err(Error::input(format!("{}: {what} {fault}. {remedy}.", self.operation)))
    }

    /// Runs `work` on other threads, while this one shows `fraction` and listens for Ctrl-C.
    pub fn work<T: Send>(
        &mut self,
        fraction: f64,
        work: impl FnOnce(Threads<'_>) -> Result<T> + Send,
    ) -> Result<T> {
        self.fraction = fraction;
        let mut result = None;
        self.run_with_progress(
            fraction,
            Box::new(|threads| work(threads).map(|value| result = Some(value))),
        )?;
        result.ok_or_else(|| Error::internal("work gave no result"))
    }

    /// As `work`, without changing the progress shown.
    pub fn work_on<T: Send>(
        &mut self,
        work: impl FnOnce(Threads<'_>) -> Result<T> + Send,
    ) -> Result<T> {
        self.work(self.fraction, work)
    }

    fn run_with_progress(&mut self, fraction: f64, work: BackgroundTask<'_>) -> Result<()> {
        let cancel = Cancel::default();
        let (sender, receiver) = mpsc::channel();
        let threads = Threads { count: self.threads, cancel: &cancel };
        thread::scope(|scope| {
            let job = move || drop(sender.send(catch_panic(|| work(threads))));
            thread::Builder::new().spawn_scoped(scope, job).map_err(thread_spawn_error)?;
            loop {
                self.evaluator.tick(fraction).inspect_err(|_| cancel.set())?;
                match receiver.recv_timeout(Duration::from_millis(50)) {
                    Err(RecvTimeoutError::Timeout) => {}
                    other => return other.map_err(Error::internal)?,
                }
            }
        })
    }
}

type BackgroundTask<'a> = Box<dyn FnOnce(Threads<'_>) -> Result<()> + Send + 'a>;

/// The mean of a plane, and the largest distance from it. Transforms take values in that unit, so
/// that no scale overflows.
pub fn centre_and_spread(plane: &[f32]) -> (f32, f32) {
    let mean = (plane.iter().copied().map(f64::from).sum::<f64>() / plane.len() as f64) as f32;
    (mean, plane.iter().fold(f32::MIN_POSITIVE, |most, value| most.max((value - mean).abs())))
}

/// The window of at most `side` pixels in which the image varies most: its corner and its shape.
pub fn most_varied_window(image: &[f32], shape: [usize; 2], side: usize) -> [[usize; 2]; 2] {
    let extent = shape.map(|length| length.min(side));
    let starts = |axis: usize| (0..=shape[axis] - extent[axis]).step_by(extent[axis] / 2);
    // The mean distance from the mean, which a few hot pixels hardly change.
    let variation = |[top, left]: [usize; 2]| {
        let rows = (top..top + extent[0]).map(|y| &image[y * shape[1] + left..][..extent[1]]);
        let values = rows.flatten().map(|&value| f64::from(value));
        let mean = values.clone().sum::<f64>() / (extent[0] * extent[1]) as f64;
        values.map(|value| (value - mean).abs()).sum::<f64>()
    };
    let corners = starts(0).flat_map(|top| starts(1).map(move |left| [top, left]));
    let best = corners.map(|corner| (variation(corner), corner)).max_by(|a, b| a.0.total_cmp(&b.0));
    [best.map_or([0; 2], |(_, corner)| corner), extent]
}

/// The width of a frame of zeros that is the same on all four sides, as NanoPyx leaves, in whole
/// pixels of a reference that is `magnification` times smaller. Zero if too little lies within it.
pub fn blank_border(image: &[f32], [height, width]: [usize; 2], magnification: usize) -> usize {
    let is_blank_row = |y: &usize| image[y * width..][..width].iter().all(|&value| value == 0.0);
    let is_blank_column = |x: &usize| (0..height).all(|y| image[y * width + x] == 0.0);
    let top = (0..height).take_while(is_blank_row).count();
    let is_frame = top > 0
        && top == (0..height).rev().take_while(is_blank_row).count()
        && top == (0..width).take_while(is_blank_column).count()
        && top == (0..width).rev().take_while(is_blank_column).count();
    let border = top.div_ceil(magnification);
    if is_frame && 2 * (border + 2) <= height.min(width) / magnification { border } else { 0 }
}

/// Moves what lies within `border` to the start of `plane`, and gives it with its shape.
pub fn crop(plane: &mut [f32], shape: [usize; 2], border: usize) -> (&mut [f32], [usize; 2]) {
    let [height, width] = shape.map(|side| side - 2 * border);
    for y in 0..height {
        let start = (y + border) * shape[1] + border;
        plane.copy_within(start..start + width, y * width);
    }
    (&mut plane[..height * width], [height, width])
}

/// Undoes `crop`, with zeros in the border.
pub fn uncrop(plane: &mut [f32], shape: [usize; 2], border: usize) {
    let [height, width] = shape.map(|side| side - 2 * border);
    let mut end = plane.len();
    for y in (0..height).rev() {
        let start = (y + border) * shape[1] + border;
        plane.copy_within(y * width..(y + 1) * width, start);
        plane[start + width..end].fill(0.0);
        end = start;
    }
    plane[..end].fill(0.0);
}
