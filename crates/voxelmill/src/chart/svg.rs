//! A scene as SVG.

use base64::prelude::{BASE64_STANDARD, Engine};
use voxelmill_core::Result;
use voxelmill_io::encode_png;

use super::scene::{Anchor, Colour, Mark, Point, Scene};

pub fn draw(scene: &Scene) -> Result<Vec<u8>> {
    let [width, height] = scene.size;
    let marks = scene.marks.iter().map(element).collect::<Result<Vec<_>>>()?.join("\n");
    let document = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="DejaVu Sans, Verdana, sans-serif" stroke-linecap="round" stroke-linejoin="round">
<rect width="{width}" height="{height}" fill="white"/>
{marks}
</svg>
"#
    );
    Ok(document.into_bytes())
}

fn element(mark: &Mark) -> Result<String> {
    Ok(match mark {
        Mark::Line { points, width, colour } => {
            let colour = hex(*colour);
            let places: Vec<_> = points.iter().map(|[x, y]| format!("{x:.2},{y:.2}")).collect();
            match (&points[..], &places[..]) {
                // Some programs draw nothing for a line of no length.
                ([[x, y], _], [first, second]) if first == second => {
                    format!(
                        r#"<circle cx="{x:.2}" cy="{y:.2}" r="{}" fill="{colour}"/>"#,
                        0.5 * width
                    )
                }
                _ => format!(
                    r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="{width}"/>"#,
                    places.join(" ")
                ),
            }
        }
        Mark::Block { corner, size, colour } => {
            format!(r#"<rect {} fill="{}"/>"#, place(*corner, *size), hex(*colour))
        }
        Mark::Pixels { corner, size, columns, colours } => format!(
            r#"<image {} preserveAspectRatio="none" style="image-rendering:pixelated" xlink:href="data:image/png;base64,{}"/>"#,
            place(*corner, *size),
            BASE64_STANDARD.encode(encode_png(*columns, colours)?)
        ),
        Mark::Text { text, at: [x, y], size, anchor, colour } => {
            let (anchor, turn) = match anchor {
                Anchor::Start => ("start", ""),
                Anchor::Middle => ("middle", ""),
                Anchor::End => ("end", ""),
                Anchor::Upright => ("middle", " rotate(-90)"),
            };
            format!(
                r#"<text transform="translate({x:.2} {y:.2}){turn}" font-size="{size}" text-anchor="{anchor}" fill="{}">{}</text>"#,
                hex(*colour),
                text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
            )
        }
    })
}

fn place([x, y]: Point, [width, height]: Point) -> String {
    format!(r#"x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{height:.2}""#)
}

fn hex([red, green, blue]: Colour) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
