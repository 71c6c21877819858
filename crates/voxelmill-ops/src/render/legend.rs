//! The scale bar and the time stamp, as an image: 0 beside them, and from 1 for their dark ground to 255 for white.

use std::ops::Range;

use voxelmill_core::{
    Axis, DType, Error, ImageInfo, Layout, Region, Result, Source, View, ViewMut,
};

use super::text::{draw_text, text_width};
use crate::declare::Call;

/// The least side of a picture that gets a scale bar or a time stamp unasked.
const MIN_SIDE: usize = 96;

pub struct Legend {
    info: ImageInfo,
    /// Its pixels and its words.
    bar: Option<(i32, String)>,
    has_time: bool,
}

impl Legend {
    /// None if there is nothing to draw. Without `bar`, a length is chosen.
    pub fn new(
        plane: &ImageInfo,
        bar: Option<f64>,
        time_stamp: bool,
        call: &Call<'_>,
    ) -> Result<Option<Self>> {
        let [frames, .., height, width] = plane.shape;
        let has_room = height.min(width) >= MIN_SIDE;
        let round = |pixel: f64| {
            let most = 0.25 * width as f64 * pixel;
            let decade = 10_f64.powf(most.log10().floor());
            [5.0, 2.0]
                .map(|digit| digit * decade)
                .into_iter()
                .find(|&length| length <= most)
                .unwrap_or(decade)
        };
        let length =
            bar.or(plane.spacing[4].filter(|_| has_room).map(round)).filter(|&length| length > 0.0);
        let bar = length.map(|length| {
            let pixel = plane.spacing[4].ok_or_else(|| {
                Error::input(
                    "render: a scale bar needs the image's spacing, which is unknown. Give the µm of a pixel with spacing= or --spacing, as in --spacing y=0.1,x=0.1.",
                )
            })?;
            let pixels = (length / pixel).round();
            if !(2.0..0.85 * width as f64).contains(&pixels) {
                let across = (width as f64 * pixel) as f32;
                let expected = format!("a length in µm that fits the picture, which is {across} µm wide");
                return Err(call.refuse("scale_bar", &expected));
            }
            let (number, unit) = match length {
                1000.0.. => (length / 1e3, "mm"),
                1.0.. => (length, "µm"),
                _ => (length * 1e3, "nm"),
            };
            Ok::<_, Error>((pixels as i32, format!("{} {unit}", number as f32)))
        });
        let (bar, has_time) = (bar.transpose()?, time_stamp && frames > 1 && has_room);
        let mut info =
            ImageInfo::new(plane.axes.without(Axis::C), [frames, 1, 1, height, width], DType::U8);
        info.spacing[0] = plane.spacing[0];
        Ok((bar.is_some() || has_time).then_some(Self { info, bar, has_time }))
    }

    fn time(&self, frame: usize) -> String {
        let Some(step) = self.info.spacing[0] else { return format!("frame {frame}") };
        let (seconds, last) = (frame as f64 * step, (self.info.shape[0] - 1) as f64 * step);
        let whole = seconds.round() as u64;
        if last < 120.0 || step < 1.0 {
            let digits = (0..6)
                .find(|&digits| {
                    step * 10_f64.powi(digits) >= 0.999 && (digits > 0 || step.fract() == 0.0)
                })
                .unwrap_or(6);
            format!("{seconds:.0$} s", digits as usize)
        } else if last < 3600.0 {
            format!("{} min {:02} s", whole / 60, whole % 60)
        } else if step < 60.0 {
            format!("{} h {:02} min {:02} s", whole / 3600, whole / 60 % 60, whole % 60)
        } else {
            format!("{} h {:02} min", (whole + 30) / 3600, (whole + 30) / 60 % 60)
        }
    }

    fn draw(&self, frame: usize, canvas: &mut Canvas) {
        let [height, width] = [3, 4].map(|axis| self.info.shape[axis] as i32);
        let size = (width.min(2 * height) / 28).max(10);
        let (margin, pad) = (size * 2 / 3, size / 3);
        let length = |text: &str| text_width(text, size as f32).ceil() as i32;
        if self.has_time {
            let text = self.time(frame);
            canvas.fill(
                margin - pad..margin + length(&text) + pad,
                margin - pad..margin + size + pad,
                1,
            );
            canvas.write(&text, size, [margin, margin + size * 7 / 8]);
        }
        if let Some((pixels, text)) = &self.bar {
            let (right, bottom, widest) =
                (width - margin, height - margin, length(text).max(*pixels));
            let top = bottom - (size / 4).max(2);
            canvas.fill(right - widest - pad..right + pad, top - 2 * pad - size..bottom + pad, 1);
            let start = |own: i32| right - i32::midpoint(widest, own);
            canvas.fill(start(*pixels)..start(*pixels) + pixels, top..bottom, 255);
            canvas.write(text, size, [start(length(text)), top - pad - size / 8]);
        }
    }
}

/// A part of one frame.
struct Canvas {
    columns: Range<i32>,
    rows: Range<i32>,
    pixels: Vec<u8>,
}

impl Canvas {
    fn raise(&mut self, x: i32, y: i32, value: u8) {
        if self.columns.contains(&x) && self.rows.contains(&y) {
            let at = (y - self.rows.start) as usize * self.columns.len()
                + (x - self.columns.start) as usize;
            self.pixels[at] = self.pixels[at].max(value);
        }
    }

    fn fill(&mut self, columns: Range<i32>, rows: Range<i32>, value: u8) {
        for y in rows.start.max(self.rows.start)..rows.end.min(self.rows.end) {
            columns.clone().for_each(|x| self.raise(x, y, value));
        }
    }

    fn write(&mut self, text: &str, size: i32, [left, baseline]: [i32; 2]) {
        draw_text(text, size as f32, 0.0, |[x, y], cover| {
            self.raise(left + x, baseline + y, (1.0 + 254.0 * cover) as u8);
        });
    }
}

impl Source for Legend {
    fn info(&self) -> &ImageInfo {
        &self.info
    }

    fn layout(&self) -> Layout {
        Layout::MEMORY
    }

    fn read_scratch(&self, shape: &voxelmill_core::Shape) -> usize {
        shape[3] * shape[4]
    }

    fn read(&self, region: &Region, mut into: ViewMut<'_>) -> Result<()> {
        for frame in region.range(0) {
            let own = region.with_range(0, frame..frame + 1);
            let [rows, columns] =
                [3, 4].map(|axis| own.start[axis] as i32..own.range(axis).end as i32);
            let mut canvas = Canvas { columns, rows, pixels: vec![0; own.voxels()] };
            self.draw(frame, &mut canvas);
            into.window(&own.relative_to(&region.start)).copy_from(View::dense(
                &canvas.pixels,
                own.shape,
                1,
            ));
        }
        Ok(())
    }
}
