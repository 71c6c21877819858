//! The few kinds of mark that every picture is made of. Positions are (x, y) from the top left.

pub use voxelmill_ops::render::text::text_width;

pub type Colour = [u8; 3];
pub type Point = [f32; 2];

pub const INK: Colour = [33, 37, 41];
pub const MUTED: Colour = [96, 104, 112];
pub const RULE: Colour = [226, 229, 233];
pub const WHITE: Colour = [255; 3];
// From Okabe and Ito's palette, which colour-blind readers can tell apart.
pub const BLUE: Colour = [0, 114, 178];
pub const ORANGE: Colour = [213, 94, 0];

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
    /// Centred, and read from the bottom up.
    Upright,
}

pub enum Mark {
    /// With round ends, so that a line from a point to itself is a dot.
    Line {
        points: Vec<Point>,
        width: f32,
        colour: Colour,
    },
    Block {
        corner: Point,
        size: Point,
        colour: Colour,
    },
    /// `at` is on the baseline.
    Text {
        text: String,
        at: Point,
        size: f32,
        anchor: Anchor,
        colour: Colour,
    },
    Pixels {
        corner: Point,
        size: Point,
        columns: usize,
        colours: Vec<Colour>,
    },
}

#[derive(Default)]
pub struct Scene {
    pub size: Point,
    /// From the back to the front, on white.
    pub marks: Vec<Mark>,
}

impl Scene {
    pub fn line(&mut self, points: impl Into<Vec<Point>>, width: f32, colour: Colour) {
        self.marks.push(Mark::Line { points: points.into(), width, colour });
    }

    pub fn block(&mut self, corner: Point, size: Point, colour: Colour) {
        self.marks.push(Mark::Block { corner, size, colour });
    }

    pub fn text(&mut self, text: &str, at: Point, size: f32, anchor: Anchor, colour: Colour) {
        self.marks.push(Mark::Text { text: text.into(), at, size, anchor, colour });
    }

    pub fn frame(&mut self, [x, y]: Point, [width, height]: Point, thickness: f32, colour: Colour) {
        let corners = [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]];
        self.line(corners, thickness, colour);
    }
}
