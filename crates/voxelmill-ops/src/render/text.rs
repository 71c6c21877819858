//! Lettering, for pictures and charts.

use ab_glyph::{Font, FontRef, PxScale, point};

/// Built in, since servers often have no fonts.
fn font() -> FontRef<'static> {
    FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is sound")
}

pub fn text_width(text: &str, size: f32) -> f32 {
    let font = font();
    let units: f32 =
        text.chars().map(|letter| font.h_advance_unscaled(font.glyph_id(letter))).sum();
    size * units / font.units_per_em().unwrap_or(1.0)
}

/// Gives `plot` the x and y of each pixel of `text` and how far it is covered. The baseline starts at `(pen, 0)`.
pub fn draw_text(text: &str, size: f32, mut pen: f32, mut plot: impl FnMut([i32; 2], f32)) {
    let font = font();
    let per_unit = size / font.units_per_em().unwrap_or(1.0);
    let scale = PxScale::from(per_unit * font.height_unscaled());
    for id in text.chars().map(|letter| font.glyph_id(letter)) {
        if let Some(glyph) = font.outline_glyph(id.with_scale_and_position(scale, point(pen, 0.0)))
        {
            let corner = glyph.px_bounds().min;
            glyph.draw(|x, y, cover| {
                plot([x as i32 + corner.x as i32, y as i32 + corner.y as i32], cover);
            });
        }
        pen += per_unit * font.h_advance_unscaled(id);
    }
}
