//! The convex hull of the midpoints of an object's faces, as in scikit-image's `convex_hull_image`.
//!
//! Coordinates are doubled, so that every point is whole and every test is exact.

use std::array::from_fn;

use crate::measure::mask::{Mask, Span};
use crate::measure::object::Point;

fn minus(a: Point, b: Point) -> Point {
    from_fn(|axis| a[axis] - b[axis])
}

fn dot(a: Point, b: Point) -> i64 {
    (0..3).map(|axis| a[axis] * b[axis]).sum()
}

fn cross(a: Point, b: Point) -> Point {
    from_fn(|n| a[(n + 1) % 3] * b[(n + 2) % 3] - a[(n + 2) % 3] * b[(n + 1) % 3])
}

#[derive(Clone, Copy)]
struct Facet {
    corners: [Point; 3],
    /// It points outwards.
    normal: Point,
    offset: i64,
}

impl Facet {
    /// The corners go anticlockwise as seen from outside.
    fn new(corners @ [a, b, c]: [Point; 3]) -> Self {
        let normal = cross(minus(b, a), minus(c, a));
        Self { corners, normal, offset: dot(normal, a) }
    }

    fn faces(&self, point: Point) -> bool {
        dot(self.normal, point) > self.offset
    }
}

pub struct Hull {
    /// A voxel of the object, from which points are counted.
    origin: Point,
    vertices: Vec<Point>,
    /// In a plane, each edge has one that stands upright on it.
    facets: Vec<Facet>,
}

impl Hull {
    /// `mask` is not empty.
    pub fn around(mask: &Mask, is_plane: bool) -> Self {
        let first = mask.spans()[0];
        let origin = [first.z, first.y, first.start];
        let mut points = Vec::new();
        for row in mask.rows() {
            for (x, outwards) in [(row[0].start, -1), (row[row.len() - 1].end - 1, 1)] {
                let [z, y, x] = minus([row[0].z, row[0].y, x], origin).map(|at| 2 * at);
                points.extend([[z, y, x + outwards], [z, y - 1, x], [z, y + 1, x]]);
                if !is_plane {
                    points.extend([[z - 1, y, x], [z + 1, y, x]]);
                }
            }
        }
        points.sort_unstable();
        points.dedup();
        let mut vertices: Vec<_> = points.chunk_by(|a, b| a[0] == b[0]).flat_map(polygon).collect();
        if is_plane {
            let edges = vertices.iter().zip(vertices.iter().cycle().skip(1));
            let facets = edges.map(|(&a, &b)| Facet::new([a, b, [1, a[1], a[2]]])).collect();
            return Self { origin, vertices, facets };
        }
        let facets = polyhedron(&mut vertices);
        vertices = facets.iter().flat_map(|facet| facet.corners).collect();
        vertices.sort_unstable();
        vertices.dedup();
        Self { origin, vertices, facets }
    }

    /// The voxels whose centres lie within it or on it.
    pub fn voxels(&self) -> Mask {
        let range = |axis: usize| {
            let along = || self.vertices.iter().map(|vertex| vertex[axis]);
            (along().min().unwrap_or(0) + 1).div_euclid(2)
                ..=along().max().unwrap_or(0).div_euclid(2)
        };
        let [planes, rows, columns] = from_fn(range);
        let mut spans = Vec::new();
        for z in planes {
            let crosses = |facet: &&Facet| {
                let levels = facet.corners.map(|corner| corner[0]);
                levels.iter().any(|&level| level <= 2 * z)
                    && levels.iter().any(|&level| level >= 2 * z)
            };
            let crossing: Vec<_> = self.facets.iter().filter(crosses).collect();
            for y in rows.clone() {
                let mut low = *columns.start();
                let mut high = *columns.end();
                for Facet { normal, offset, .. } in &crossing {
                    let room = offset - dot(*normal, [2 * z, 2 * y, 0]);
                    match normal[2] {
                        0 if room < 0 => high = i64::MIN,
                        0 => {}
                        slope @ 1.. => high = high.min(room.div_euclid(2 * slope)),
                        slope => low = low.max(-room.div_euclid(-2 * slope)),
                    }
                }
                if low <= high {
                    let [z, y, start] = from_fn(|axis| self.origin[axis] + [z, y, low][axis]);
                    spans.push(Span { z, y, start, end: start + high + 1 - low });
                }
            }
        }
        Mask::new(spans)
    }

    /// The largest distance between two of its points.
    pub fn diameter(&self, spacing: [f64; 3]) -> f64 {
        let mut longest = 0.0_f64;
        for (nth, &a) in self.vertices.iter().enumerate() {
            for &b in &self.vertices[..nth] {
                let steps = minus(a, b).into_iter().zip(spacing);
                longest = longest.max(steps.map(|(step, size)| (step as f64 * size).powi(2)).sum());
            }
        }
        longest.sqrt() / 2.0
    }

    /// The least distance between two parallel lines that hold a plane's hull between them.
    pub fn width(&self, spacing: [f64; 3]) -> f64 {
        let across = |facet: &Facet| {
            let depths =
                self.vertices.iter().map(|&vertex| facet.offset - dot(facet.normal, vertex));
            let [_, y, x] = from_fn(|axis| facet.normal[axis] as f64 / spacing[axis]);
            depths.max().unwrap_or(0) as f64 / (y * y + x * x).sqrt()
        };
        self.facets.iter().map(across).fold(f64::INFINITY, f64::min) / 2.0
    }
}

/// The hull of sorted, distinct points of one plane, anticlockwise, by Andrew's monotone chain.
fn polygon(points: &[Point]) -> Vec<Point> {
    if points.len() < 3 {
        return points.to_vec();
    }
    let chain = |points: &mut dyn Iterator<Item = &Point>| {
        let mut chain: Vec<Point> = Vec::new();
        for &point in points {
            while let [.., a, b] = chain[..]
                && cross(minus(b, a), minus(point, a))[0] <= 0
            {
                chain.pop();
            }
            chain.push(point);
        }
        chain.pop();
        chain
    };
    [chain(&mut points.iter()), chain(&mut points.iter().rev())].concat()
}

/// The hull of `points`, which surround the voxel at the origin. Each in turn replaces the facets
/// that face it.
fn polyhedron(points: &mut [Point]) -> Vec<Facet> {
    let [o, z, y, x] = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]];
    let mut facets = [[z, y, x], [o, y, z], [o, x, y], [o, z, x]].map(Facet::new).to_vec();
    // In a random order, a point replaces few facets.
    fastrand::Rng::with_seed(0).shuffle(points);
    let mut edges = Vec::new();
    for &point in &*points {
        edges.clear();
        for Facet { corners: [a, b, c], .. } in facets.extract_if(.., |facet| facet.faces(point)) {
            edges.extend([[a, b], [b, c], [c, a]]);
        }
        edges.sort_unstable();
        let horizon = edges.iter().filter(|&&[a, b]| edges.binary_search(&[b, a]).is_err());
        facets.extend(horizon.map(|&[a, b]| Facet::new([a, b, point])));
    }
    facets
}
