//! Which voxels one step of thinning removes.
//!
//! A neighbourhood has a bit for each of the 27 voxels around and at its centre, in C order.

use std::array::from_fn;

const NW: u32 = 1;
const N: u32 = 1 << 1;
const NE: u32 = 1 << 2;
const W: u32 = 1 << 3;
const E: u32 = 1 << 5;
const SW: u32 = 1 << 6;
const S: u32 = 1 << 7;
const SE: u32 = 1 << 8;

pub const CENTRE: u32 = 1 << 13;
const ALL: u32 = (1 << 27) - 1;
/// The voxels with the lowest x, and with the lowest y.
pub const LOW_X: u32 = 0o111_111_111;
pub const LOW_Y: u32 = 0o007_007_007;
/// The neighbours across a face, and those across a face or an edge.
pub const FACES: u32 = 0o020_252_020;
pub const FACES_AND_EDGES: u32 = 0o272_757_272;

#[derive(Clone, Copy)]
pub enum Rule {
    /// A bit for each neighbourhood in the plane, of nine bits, whose centre goes.
    Plane([u32; 16]),
    /// Simple voxels go, if they are open towards `side` and not the end of a line.
    ///
    /// A step takes only the voxels whose indices along the other two axes have this `parity`. No
    /// two of those that are open to one side are neighbours, so they can all go at once.
    Stack { axis: usize, side: usize, parity: [usize; 3] },
}

impl Rule {
    /// The steps that peel one layer from every side.
    pub fn round(is_stack: bool) -> Vec<Self> {
        if !is_stack {
            let word = |is_first, word: usize| {
                let bits = (0..32).filter(|bit| goes_in_plane(32 * word as u32 + bit, is_first));
                bits.map(|bit| 1 << bit).sum()
            };
            return [true, false]
                .map(|is_first| Self::Plane(from_fn(|nth| word(is_first, nth))))
                .into();
        }
        let step = |nth: usize| {
            let axis = nth / 8;
            let parity = from_fn(|other| nth >> ((other + 2 - axis) % 3) & 1);
            Self::Stack { axis, side: nth / 4 % 2, parity }
        };
        (0..24).map(step).collect()
    }

    /// The bit of the neighbour that must be empty.
    pub fn open_bit(axis: usize, side: usize) -> u32 {
        let stride = [9, 3, 1][axis];
        if side == 0 { CENTRE >> stride } else { CENTRE << stride }
    }

    /// Whether the step visits the voxel at `place` in the image.
    pub fn visits(&self, place: [usize; 3]) -> bool {
        let Self::Stack { axis, parity, .. } = *self else { return true };
        (0..3).all(|other| other == axis || place[other] % 2 == parity[other])
    }

    pub fn removes(&self, around: u32) -> bool {
        match *self {
            Self::Plane(table) => {
                table[(around >> 14) as usize % 16] >> ((around >> 9) % 32) & 1 != 0
            }
            Self::Stack { axis, side, .. } => {
                let others = around & !CENTRE;
                others & Self::open_bit(axis, side) == 0
                    && others.count_ones() > 1
                    && is_simple(others)
            }
        }
    }
}

/// The two steps of Zhang and Suen (1984). The exceptions take the corners of staircases, and keep
/// the ends of lines two pixels wide. They are what makes the results equal scikit-image's.
fn goes_in_plane(around: u32, is_first: bool) -> bool {
    let around = around & !(1 << 4);
    let ring = [N, NE, E, SE, S, SW, W, NW].map(|bit| around & bit != 0);
    let pieces = (0..8).filter(|&nth| !ring[nth] && ring[(nth + 1) % 8]).count();
    let (inner, also, kept): ([u32; 2], &[u32], [u32; 7]) = if is_first {
        (
            [N | E | S, E | S | W],
            &[N | NE | W, N | SW | W, N | NE | SW | W, N | E | NW, S | W | NW],
            [E | SE, SE | S, E | SE | S, S | SW, SW | W, S | SW | W, W | NW],
        )
    } else {
        (
            [N | E | W, N | S | W],
            &[N | E | SE, E | S | SW, NE | E | S | SW, SE | S | W],
            [N | NE, NE | E, N | NE | E, SE | S, N | NW, W | NW, N | W | NW],
        )
    };
    let is_border = pieces == 1
        && (2..=6).contains(&around.count_ones())
        && inner.iter().all(|&three| around & three != three);
    let is_corner = [N | E, E | S, S | W, W | N].contains(&around) || also.contains(&around);
    is_corner || is_border && !kept.contains(&around)
}

/// Whether the centre can go without a change of topology (Bertrand and Malandain, 1994): the
/// `others` are one piece, and so is the background that touches its faces.
fn is_simple(others: u32) -> bool {
    let along_x = |bits: u32| bits | (bits << 1 & !LOW_X) | (bits & !LOW_X) >> 1;
    let along_y = |bits: u32| bits | (bits << 3 & !LOW_Y) | (bits & !LOW_Y) >> 3;
    let along_z = |bits: u32| (bits | bits << 9 | bits >> 9) & ALL;
    let piece = |starts: u32, within: u32, grow: &dyn Fn(u32) -> u32| {
        let mut piece = starts & starts.wrapping_neg();
        while grow(piece) & within != piece {
            piece = grow(piece) & within;
        }
        piece
    };
    let gaps = !others & FACES_AND_EDGES;
    let open = gaps & FACES;
    piece(others, others, &|bits| along_x(along_y(along_z(bits)) & ALL)) == others
        && piece(open, gaps, &|bits| along_x(bits) | along_y(bits) | along_z(bits)) & open == open
}
