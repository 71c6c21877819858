//! A grid of images, with a scale bar and a line under each.

use voxelmill_ops::figure::{Cell, Footer, Gallery, rounded};

use super::scene::{Anchor, BLUE, Colour, INK, MUTED, Mark, ORANGE, Point, RULE, Scene, WHITE};
use super::{multiple, round_step};

const GAP: f32 = 16.0;
const HEADING: f32 = 28.0;

/// Gives the bottom right corner.
pub fn draw(scene: &mut Scene, gallery: &Gallery, [left, top]: Point) -> Point {
    let columns = gallery.columns.len();
    let rows = gallery.rows.len().max(1);
    let (room, footer) = if gallery.rows.is_empty() { (360.0, 38.0) } else { (200.0, 50.0) };
    let finest = gallery.cells.iter().map(|cell| cell.preview.shape).max().unwrap_or([1; 2]);
    let size =
        [finest[1], finest[0]].map(|n| (room * n as f32 / finest[0].max(finest[1]) as f32).ceil());
    let left = left + if gallery.rows.is_empty() { 0.0 } else { HEADING };
    let top = top + HEADING;
    let corner = |column: usize, row: usize| {
        [left + column as f32 * (room + GAP), top + row as f32 * (size[1] + footer + GAP)]
    };
    for (column, heading) in gallery.columns.iter().enumerate() {
        scene.text(
            heading,
            [corner(column, 0)[0] + 0.5 * room, top - 12.0],
            16.0,
            Anchor::Middle,
            INK,
        );
    }
    for (row, heading) in gallery.rows.iter().enumerate() {
        scene.text(
            heading,
            [left - 14.0, corner(0, row)[1] + 0.5 * size[1]],
            16.0,
            Anchor::Upright,
            INK,
        );
    }
    for (index, cell) in gallery.cells.iter().enumerate() {
        let [x, y] = corner(index % columns, index / columns);
        let in_colour = matches!(cell.footer, Footer::Scale { in_colour: true });
        let corner = [x + 0.5 * (room - size[0]), y];
        let levels = cell.preview.levels.iter().copied();
        let colours = shades(levels, in_colour);
        scene.marks.push(Mark::Pixels { corner, size, columns: cell.preview.shape[1], colours });
        if index == 0 {
            scale_bar(scene, &gallery.field, corner, size);
        }
        draw_footer(scene, cell, [x, y + size[1]], room);
        if matches!(cell.footer, Footer::Score { is_best: true, .. }) {
            scene.frame([x - 5.0, y - 5.0], [room + 10.0, size[1] + footer + 10.0], 3.0, ORANGE);
        }
    }
    corner(columns, rows).map(|end| end - GAP)
}

fn draw_footer(scene: &mut Scene, cell: &Cell, [x, y]: Point, width: f32) {
    match &cell.footer {
        Footer::Scale { in_colour } => {
            let corner = [x, y + 8.0];
            let size = [width, 10.0];
            let colours = shades(0..=255, *in_colour);
            scene.marks.push(Mark::Pixels { corner, size, columns: 256, colours });
            scene.frame(corner, size, 0.5, MUTED);
            let [low, high] = cell.preview.range.map(rounded);
            scene.text(&low, [x, y + 36.0], 14.0, Anchor::Start, MUTED);
            scene.text(&high, [x + width, y + 36.0], 14.0, Anchor::End, MUTED);
        }
        Footer::Score { name, value, details, is_best } => {
            let bar = [x + 0.66 * width, y + 11.0];
            let colour = if *is_best { ORANGE } else { BLUE };
            let label = value.map_or(format!("No {name}"), |value| format!("{name} {value:.3}"));
            scene.text(&label, [x, y + 22.0], 16.0, Anchor::Start, INK);
            scene.block(bar, [0.34 * width, 11.0], RULE);
            scene.block(
                bar,
                [0.34 * width * value.unwrap_or(0.0).clamp(0.0, 1.0) as f32, 11.0],
                colour,
            );
            scene.text(details, [x, y + 43.0], 14.0, Anchor::Start, MUTED);
        }
    }
}

fn scale_bar(
    scene: &mut Scene,
    (field, unit): &(f64, String),
    [x, y]: Point,
    [width, height]: Point,
) {
    // A strip has no room for it.
    if width.min(height) < 80.0 {
        return;
    }
    let length = round_step(field / 3.0);
    let label = format!("{} {unit}", multiple(length, length));
    let bar = width * (length / field) as f32;
    // The shadow keeps it legible on a bright image.
    for (offset, colour) in [(1.0, [0; 3]), (0.0, WHITE)] {
        let [x, y] = [x + 10.0 + offset, y + height - 14.0 + offset];
        scene.block([x, y], [bar, 4.0], colour);
        scene.text(&label, [x, y - 6.0], 14.0, Anchor::Start, colour);
    }
}

fn shades(levels: impl Iterator<Item = u8>, in_colour: bool) -> Vec<Colour> {
    /// Even steps along "inferno", by Smith and van der Walt, whose lightness rises evenly.
    const STOPS: [Colour; 9] = [
        [0, 0, 4],
        [33, 12, 74],
        [87, 16, 110],
        [138, 34, 106],
        [188, 55, 84],
        [228, 90, 49],
        [249, 142, 9],
        [249, 203, 53],
        [252, 255, 164],
    ];
    let colour = |level: u8| {
        let stop = usize::from(level / 32);
        let share = u32::from(level % 32);
        [0, 1, 2].map(|primary| {
            let [from, to] = [stop, stop + 1].map(|stop| u32::from(STOPS[stop][primary]));
            ((from * (32 - share) + to * share) / 32) as u8
        })
    };
    levels.map(|level| if in_colour { colour(level) } else { [level; 3] }).collect()
}
