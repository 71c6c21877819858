//! A scene as PNG.

use voxelmill_core::Result;
use voxelmill_io::encode_png;
use voxelmill_ops::render::text::draw_text;

use super::scene::{Anchor, Colour, Mark, Point, Scene, WHITE, text_width};

/// Pictures up to this side are drawn at twice their size, to stay sharp on a projector.
const SMALL: f32 = 2000.0;

pub fn draw(scene: &Scene) -> Result<Vec<u8>> {
    let zoom = if scene.size[0].max(scene.size[1]) <= SMALL { 2.0 } else { 1.0 };
    let [width, height] = scene.size.map(|side| (zoom * side) as usize);
    let mut canvas = Canvas { width, height, pixels: vec![WHITE; width * height] };
    let zoomed = |point: &Point| point.map(|value| zoom * value);
    for mark in &scene.marks {
        match mark {
            Mark::Line { points, width, colour } => {
                let points: Vec<_> = points.iter().map(zoomed).collect();
                canvas.line(&points, 0.5 * zoom * width, *colour);
            }
            Mark::Block { corner, size, colour } => {
                canvas.stretch(zoomed(corner), zoomed(size), 1, &[*colour]);
            }
            Mark::Pixels { corner, size, columns, colours } => {
                canvas.stretch(zoomed(corner), zoomed(size), *columns, colours);
            }
            Mark::Text { text, at, size, anchor, colour } => {
                canvas.text(text, zoomed(at), zoom * size, *anchor, *colour);
            }
        }
    }
    encode_png(width, &canvas.pixels)
}

struct Canvas {
    width: usize,
    height: usize,
    pixels: Vec<Colour>,
}

impl Canvas {
    fn blend(&mut self, [x, y]: [i32; 2], colour: Colour, cover: f32) {
        if (0..self.width as i32).contains(&x) && (0..self.height as i32).contains(&y) {
            for (old, new) in
                self.pixels[y as usize * self.width + x as usize].iter_mut().zip(colour)
            {
                let change = cover.min(1.0) * (f32::from(new) - f32::from(*old));
                *old = (f32::from(*old) + change).round() as u8;
            }
        }
    }

    /// Fills a box with the nearest of `colours`, which come in rows of `columns`.
    fn stretch(&mut self, corner: Point, size: Point, columns: usize, colours: &[Colour]) {
        let [left, top] = corner.map(|value| value.round() as i32);
        let [width, height] = size.map(|value| value.round() as usize);
        let rows = colours.len() / columns;
        for y in 0..height {
            let row = &colours[(2 * y + 1) * rows / (2 * height) * columns..];
            for x in 0..width {
                let colour = row[(2 * x + 1) * columns / (2 * width)];
                self.blend([left + x as i32, top + y as i32], colour, 1.0);
            }
        }
    }

    fn line(&mut self, points: &[Point], radius: f32, colour: Colour) {
        let mut covered = Vec::new();
        for ends in points.windows(2) {
            let from = ends[0];
            let to = ends[1];
            let span = |axis: usize| {
                let low = from[axis].min(to[axis]);
                let high = from[axis].max(to[axis]);
                (low - radius - 1.0) as i32..=(high + radius + 1.0) as i32
            };
            for (x, y) in span(1).flat_map(|y| span(0).map(move |x| (x, y))) {
                let cover = radius + 0.5 - distance([x as f32 + 0.5, y as f32 + 0.5], from, to);
                if cover > 0.0 {
                    covered.push(([x, y], cover));
                }
            }
        }
        // Where segments meet, a pixel is painted once, or joints would show.
        covered.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        covered.dedup_by_key(|(pixel, _)| *pixel);
        for (pixel, cover) in covered {
            self.blend(pixel, colour, cover);
        }
    }

    fn text(&mut self, text: &str, at: Point, size: f32, anchor: Anchor, colour: Colour) {
        let [x, y] = at.map(|value| value.round() as i32);
        let pen = match anchor {
            Anchor::Start => 0.0,
            Anchor::Middle | Anchor::Upright => -0.5 * text_width(text, size),
            Anchor::End => -text_width(text, size),
        };
        draw_text(text, size, pen, |[along, down], cover| {
            let is_upright = matches!(anchor, Anchor::Upright);
            self.blend(
                if is_upright { [x + down, y - along] } else { [x + along, y + down] },
                colour,
                cover,
            );
        });
    }
}

/// From a point to a segment.
fn distance(point: Point, from: Point, to: Point) -> f32 {
    let [x, y] = [point[0] - from[0], point[1] - from[1]];
    let [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    let along = ((x * dx + y * dy) / (dx * dx + dy * dy).max(f32::EPSILON)).clamp(0.0, 1.0);
    (x - along * dx).hypot(y - along * dy)
}
