//! Movies: GIF, and MP4 through ffmpeg. Frames arrive in any order, so they are collected in a scratch file first.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use voxelmill_core::{
    Cancel, DType, Error, ImageInfo, Layout, Region, Result, Shape, Sink, host, read_exact_at,
    scratch_folder, voxels,
};

use crate::publish::pending::PendingFile;
use crate::{Compression, raw};

const MAX_SIDE: usize = 8192;
/// By default a movie lasts about this many seconds, within these frames a second.
const SECONDS: usize = 10;
const RATES: [usize; 2] = [4, 25];

#[derive(Clone, Copy, PartialEq)]
pub enum MovieFormat {
    Gif,
    Mp4,
}

pub struct MoviePlan {
    format: MovieFormat,
    shape: Shape,
    /// Frames a second.
    rate: f64,
}

impl MoviePlan {
    pub fn new(
        path: &Path,
        info: &ImageInfo,
        format: MovieFormat,
        compression: Option<Compression>,
    ) -> Result<Self> {
        let [_, channels, depth, height, width] = info.shape;
        let has_ffmpeg =
            || Command::new("ffmpeg").arg("-version").stdin(Stdio::null()).output().is_ok();
        let problem = if info.dtype != DType::U8 || channels != 3 || depth > 1 {
            "a movie holds uint8 planes of red, green and blue. Make those with render".into()
        } else if height.max(width) > MAX_SIDE {
            format!("a frame has at most {MAX_SIDE} pixels on a side. Give render a smaller size")
        } else if compression.is_some() {
            "a movie has its own compression. Leave that out".into()
        } else if format == MovieFormat::Mp4 && !has_ffmpeg() {
            "MP4 needs the program ffmpeg, which is not on the PATH. Install it, or end the name in .gif".into()
        } else {
            let usual = (info.shape[0] / SECONDS).clamp(RATES[0], RATES[1]);
            let rate = info.frame_rate.unwrap_or(usual as f64);
            return Ok(Self { format, shape: info.shape, rate });
        };
        Err(Error::input(format!("Cannot save this image as {}: {problem}.", path.display())))
    }

    pub fn into_sink(self, file: PendingFile) -> Result<Arc<dyn Sink>> {
        let scratch = file.scratch()?;
        Ok(Arc::new(MovieSink { plan: self, file, scratch, voxels_written: AtomicUsize::new(0) }))
    }
}

struct MovieSink {
    plan: MoviePlan,
    file: PendingFile,
    /// The pixels in C order.
    scratch: File,
    voxels_written: AtomicUsize,
}

impl MovieSink {
    /// With the red, green and blue of each pixel together.
    fn frame(&self, frame: usize, cancel: &Cancel) -> io::Result<Vec<u8>> {
        cancel.check().map_err(io::Error::other)?;
        let area = self.plan.shape[3] * self.plan.shape[4];
        let mut planes = vec![0; 3 * area];
        read_exact_at(&self.scratch, &mut planes, (3 * area * frame) as u64)?;
        Ok((0..area)
            .flat_map(|at| [planes[at], planes[area + at], planes[2 * area + at]])
            .collect())
    }

    fn gif_frame(&self, index: usize, cancel: &Cancel) -> io::Result<gif::Frame<'static>> {
        let [.., height, width] = self.plan.shape;
        let pixels = self.frame(index, cancel)?;
        let mut frame = gif::Frame::from_rgb_speed(width as u16, height as u16, &pixels, 10);
        // Pillow takes a palette that counts up from black for none, and then misreads the frames
        // that have another. Exchanging its first two colours avoids that.
        if let Some(palette) = &mut frame.palette
            && palette.starts_with(&[0, 0, 0, 1, 1, 1])
        {
            palette[..6].rotate_left(3);
            for entry in frame.buffer.to_mut().iter_mut().filter(|entry| **entry < 2) {
                *entry ^= 1;
            }
        }
        // Delays are whole hundredths of a second. Rounding the times keeps the mean rate.
        let start = |index: usize| (100.0 * index as f64 / self.plan.rate).round();
        frame.delay = (start(index + 1) - start(index)) as u16;
        frame.make_lzw_pre_encoded();
        Ok(frame)
    }

    fn write_gif(&self, cancel: &Cancel) -> io::Result<()> {
        let frames = self.plan.shape[0];
        let mut opening = self.gif_frame(0, cancel)?;
        let global_palette = opening.palette.take().unwrap_or_default();
        let file = BufWriter::new(&self.file);
        let mut encoder = gif::Encoder::new(file, opening.width, opening.height, &global_palette)
            .map_err(io::Error::other)?;
        encoder.set_repeat(gif::Repeat::Infinite).map_err(io::Error::other)?;
        encoder.write_lzw_pre_encoded_frame(&opening).map_err(io::Error::other)?;
        for first in (1..frames).step_by(host::cores()) {
            let some = || {
                Ok((first..frames.min(first + host::cores()))
                    .into_par_iter()
                    .map(|index| self.gif_frame(index, cancel))
                    .collect::<io::Result<Vec<_>>>())
            };
            for frame in host::in_pool(some).map_err(io::Error::other)?? {
                encoder.write_lzw_pre_encoded_frame(&frame).map_err(io::Error::other)?;
            }
        }
        encoder.into_inner().map_err(io::Error::other)?.flush()
    }

    fn write_mp4(&self, cancel: &Cancel) -> io::Result<()> {
        let [frames, .., height, width] = self.plan.shape;
        // ffmpeg must seek in its output. It gets a name of ours, so no user's name reaches its options.
        let folder = tempfile::tempdir_in(scratch_folder())?;
        let mut log = tempfile::tempfile_in(&folder)?;
        let arguments = format!(
            "-loglevel error -f rawvideo -pixel_format rgb24 -video_size {width}x{height} -framerate {} -i - -vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p -movflags +faststart movie.mp4",
            self.plan.rate
        );
        let mut command = Command::new("ffmpeg");
        command.args(arguments.split(' ')).current_dir(&folder);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log.try_clone()?).spawn()?;
        let sent = child.stdin.take().map_or(Ok(()), |mut pipe| {
            (0..frames).try_for_each(|frame| pipe.write_all(&self.frame(frame, cancel)?))
        });
        if !child.wait()?.success() {
            let mut words = String::new();
            log.rewind()?;
            log.take(500).read_to_string(&mut words)?;
            return Err(io::Error::other(format!("ffmpeg failed: {}", words.trim())));
        }
        sent?;
        io::copy(&mut File::open(folder.path().join("movie.mp4"))?, &mut &self.file).map(drop)
    }
}

impl Sink for MovieSink {
    fn layout(&self) -> Layout {
        Layout::RAW_FILE
    }

    fn write(&self, region: &Region, pixels: &[u8]) -> Result<()> {
        raw::write(&self.scratch, self.plan.shape, 1, region, pixels)
            .map_err(|cause| self.file.failed(cause))?;
        self.voxels_written.fetch_add(region.voxels(), Ordering::Relaxed);
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        if self.voxels_written.load(Ordering::Relaxed) < voxels(&self.plan.shape) {
            return Err(Error::internal("an output was finished with pixels missing"));
        }
        let cancel = Cancel::of_this_thread();
        let written = if self.plan.format == MovieFormat::Gif {
            self.write_gif(&cancel)
        } else {
            self.write_mp4(&cancel)
        };
        cancel.check()?;
        written.map_err(|cause| self.file.failed(cause))?;
        self.file.publish()
    }
}
