//! Curves, with axes and a legend.

use voxelmill_ops::figure::{Ink, Plot, Series, Stroke};

use super::scene::{Anchor, BLUE, INK, MUTED, ORANGE, Point, RULE, Scene, text_width};
use super::{multiple, round_step};

const HEIGHT: f32 = 400.0;
const WIDTH: f32 = 680.0;
/// Room for the legend, for the numbers and label of y, and for those of x.
const ABOVE: f32 = 26.0;
const BESIDE: f32 = 76.0;
const BELOW: f32 = 50.0;

/// Gives the bottom right corner.
pub fn draw_all(scene: &mut Scene, plots: &[Plot], [mut left, top]: Point) -> Point {
    for plot in plots {
        let size = [if plot.is_map { HEIGHT } else { WIDTH }, HEIGHT];
        left = draw(scene, plot, [left + BESIDE, top + ABOVE], size) + 24.0;
    }
    [left - 16.0, top + ABOVE + HEIGHT + BELOW]
}

/// The lowest and highest value of x, and of y.
fn ranges(plot: &Plot) -> [[f64; 2]; 2] {
    let [x, y] = [0, 1].map(|axis| {
        let values = plot.series.iter().flat_map(|series| &series.points).map(|point| point[axis]);
        values.fold([0.0_f64; 2], |[low, high], value| [low.min(value), high.max(value)])
    });
    // A curve that is all zeros still needs axes.
    let span = |[low, high]: [f64; 2]| (high - low).max(1e-3);
    let around = |[low, high]: [f64; 2], span: f64| {
        [-0.55, 0.55].map(|share| f64::midpoint(low, high) + share * span)
    };
    if plot.is_map {
        let side = span(x).max(span(y));
        let [top, bottom] = around(y, side);
        [around(x, side), [bottom, top]]
    } else {
        [[x[0], x[0] + span(x)], around(y, span(y))]
    }
}

/// Gives the right edge of the plot, or of its legend if that is wider.
fn draw(scene: &mut Scene, plot: &Plot, [left, top]: Point, [width, height]: Point) -> f32 {
    let ranges = ranges(plot);
    let right = left + width;
    let bottom = top + height;
    let share = |axis: usize, value: f64| {
        ((value - ranges[axis][0]) / (ranges[axis][1] - ranges[axis][0])) as f32
    };
    let place = |&[x, y]: &[f64; 2]| [left + width * share(0, x), bottom - height * share(1, y)];
    for (value, label) in ticks(ranges[0]) {
        let [x, _] = place(&[value, 0.0]);
        scene.line([[x, top], [x, bottom]], 1.0, RULE);
        scene.text(&label, [x, bottom + 21.0], 14.0, Anchor::Middle, MUTED);
    }
    for (value, label) in ticks(ranges[1]) {
        let [_, y] = place(&[0.0, value]);
        scene.line([[left, y], [right, y]], 1.0, RULE);
        scene.text(&label, [left - 8.0, y + 5.0], 14.0, Anchor::End, MUTED);
    }
    scene.line([[left, top], [left, bottom], [right, bottom]], 1.0, MUTED);
    scene.text(&plot.labels[0], [left + 0.5 * width, bottom + 47.0], 16.0, Anchor::Middle, INK);
    scene.text(&plot.labels[1], [left - 62.0, top + 0.5 * height], 16.0, Anchor::Upright, INK);

    let mut legend = left;
    for series in plot.series.iter().filter(|series| !series.points.is_empty()) {
        trace(scene, series, series.points.iter().map(place).collect());
        if !series.name.is_empty() {
            let offsets: &[f32] =
                if matches!(series.stroke, Stroke::Dots) { &[16.0] } else { &[1.0, 22.0] };
            trace(scene, series, offsets.iter().map(|x| [legend + x, top - 15.0]).collect());
            scene.text(&series.name, [legend + 29.0, top - 10.0], 14.0, Anchor::Start, INK);
            legend += 48.0 + text_width(&series.name, 14.0);
        }
    }
    right.max(legend - 19.0)
}

fn ticks([from, to]: [f64; 2]) -> impl Iterator<Item = (f64, String)> {
    let step = round_step((to - from).abs() / 3.5);
    let first = (from.min(to) / step).ceil() as i64;
    let last = (from.max(to) / step + 1e-9).floor() as i64;
    (first..=last).map(move |count| (count as f64 * step, multiple(count as f64 * step, step)))
}

fn trace(scene: &mut Scene, series: &Series, points: Vec<Point>) {
    let colour = match series.ink {
        Ink::First => BLUE,
        Ink::Second => ORANGE,
        Ink::Faint => [150, 178, 200],
        Ink::Plain => INK,
    };
    match series.stroke {
        Stroke::Bold => scene.line(points, 2.5, colour),
        Stroke::Thin => scene.line(points, 1.2, colour),
        Stroke::Dots => points.into_iter().for_each(|at| scene.line([at; 2], 9.0, colour)),
        Stroke::Dashed => {
            for ends in points.windows(2) {
                let [x, y] = ends[0];
                let [dx, dy] = [ends[1][0] - ends[0][0], ends[1][1] - ends[0][1]];
                let length = dx.hypot(dy);
                let at = |along: f32| [x + dx * along / length, y + dy * along / length];
                for start in (0..length as usize).step_by(12).map(|start| start as f32) {
                    scene.line([at(start), at(length.min(start + 7.0))], 1.5, colour);
                }
            }
        }
    }
}
