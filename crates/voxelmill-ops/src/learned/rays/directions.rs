//! The directions of the rays, and the faces between their tips.

use std::array::from_fn;
use std::collections::BTreeSet;
use std::f64::consts::{PI, TAU};

use voxelmill_core::{Error, Result};

type Vector = [f64; 3];

/// At least this many cones are sampled, if there are so many.
const SAMPLES: usize = 60;
pub const LANES: usize = 16;

pub struct Directions {
    /// Unit vectors along z, y and x.
    pub rays: Vec<[f32; 3]>,
    pub faces: Vec<Face>,
    /// The cones of all faces, and of those that are sampled.
    pub cones: Vec<Cones>,
    pub sampled: Vec<Cones>,
    pub is_flat: bool,
}

/// A triangle of a polyhedron, or an edge of a polygon.
#[derive(Clone, Copy)]
pub struct Face {
    /// An edge names its second ray twice.
    pub rays: [usize; 3],
    /// The size of its cone if its rays are one long.
    pub cone: f32,
}

/// The cones of several faces side by side, for vector arithmetic. Spare lanes have no size and no direction.
#[derive(Default)]
pub struct Cones {
    /// The number of each corner's ray.
    pub rays: [[usize; LANES]; 3],
    /// The direction of each corner's ray, along z, y and x.
    pub directions: [[[f32; LANES]; 3]; 3],
    /// A cone's size if its rays are one long.
    pub size: [f32; LANES],
    /// The point at which it is then sampled, along z, y and x.
    pub sample: [[f32; LANES]; 3],
}

fn minus(one: Vector, other: Vector) -> Vector {
    from_fn(|axis| one[axis] - other[axis])
}

fn dot(one: Vector, other: Vector) -> f64 {
    (0..3).map(|axis| one[axis] * other[axis]).sum()
}

/// The volume of the box that three vectors span, with a sign.
fn triple(one: Vector, other: Vector, third: Vector) -> f64 {
    let cross = |axis: usize| {
        one[(axis + 1) % 3] * other[(axis + 2) % 3] - one[(axis + 2) % 3] * other[(axis + 1) % 3]
    };
    dot(from_fn(cross), third)
}

/// A sequence that fills the range from zero to one evenly.
fn share(nth: usize) -> f64 {
    ((nth as f64 + 0.5) * (5.0_f64.sqrt() - 1.0) / 2.0).fract()
}

impl Cones {
    /// The samples lie at depths that divide a cone into parts of equal size.
    fn of<'a>(
        faces: impl ExactSizeIterator<Item = &'a Face>,
        rays: &[[f32; 3]],
        is_flat: bool,
    ) -> Vec<Self> {
        let corners = if is_flat { 2 } else { 3 };
        let mut all = Vec::new();
        all.resize_with(faces.len().div_ceil(LANES), Self::default);
        for (nth, face) in faces.enumerate() {
            let cones = &mut all[nth / LANES];
            let lane = nth % LANES;
            let depth = libm::pow(share(nth), 1.0 / corners as f64) as f32;
            cones.size[lane] = face.cone;
            for (corner, &ray) in face.rays[..corners].iter().enumerate() {
                cones.rays[corner][lane] = ray;
                for (axis, &part) in rays[ray].iter().enumerate() {
                    cones.directions[corner][axis][lane] = part;
                    cones.sample[axis][lane] += depth * part / corners as f32;
                }
            }
        }
        all
    }
}

impl Directions {
    fn new(rays: Vec<[f32; 3]>, faces: Vec<Face>, is_flat: bool) -> Self {
        let cones = Cones::of(faces.iter(), &rays, is_flat);
        let chosen = faces.iter().step_by((faces.len() / SAMPLES).max(1));
        let sampled = Cones::of(chosen, &rays, is_flat);
        Self { rays, faces, cones, sampled, is_flat }
    }

    pub fn count(&self) -> usize {
        self.rays.len()
    }

    pub fn circle(count: usize) -> Self {
        let angle = TAU / count as f64;
        let ray = |nth| {
            let (sine, cosine) = libm::sincos(angle * nth as f64);
            [0.0, sine as f32, cosine as f32]
        };
        let face = |nth| Face {
            rays: [nth, (nth + 1) % count, (nth + 1) % count],
            cone: (libm::sin(angle) / 2.0) as f32,
        };
        let faces = (0..count).map(face).collect();
        Self::new((0..count).map(ray).collect(), faces, true)
    }

    pub fn spiral(count: usize, anisotropy: Vector) -> Result<Self> {
        let on_sphere = |nth| {
            let z = 2.0 * nth as f64 / (count - 1) as f64 - 1.0;
            let (sine, cosine) = libm::sincos(nth as f64 * PI * (3.0 - 5.0_f64.sqrt()));
            let radius = (1.0 - z * z).sqrt();
            [z, radius * sine, radius * cosine]
        };
        let points: Vec<_> = (0..count).map(on_sphere).collect();
        let stretched = |point: &Vector| {
            let ray: Vector = from_fn(|axis| point[axis] / anisotropy[axis]);
            ray.map(|part| part / dot(ray, ray).sqrt())
        };
        let rays: Vec<_> = points.iter().map(stretched).collect();
        let triangles = hull(&points);
        if triangles.len() != 2 * count - 4 {
            return Err(Error::input(format!(
                "rays_to_labels: {count} rays do not span a polyhedron. Check which axis is c."
            )));
        }
        let face = |corners: [usize; 3]| Face {
            rays: corners,
            cone: (triple(rays[corners[0]], rays[corners[1]], rays[corners[2]]).abs() / 6.0) as f32,
        };
        let faces = triangles.into_iter().map(face).collect();
        let rays = rays.iter().map(|ray| ray.map(|part| part as f32)).collect();
        Ok(Self::new(rays, faces, false))
    }
}

/// The convex hull of points on a sphere, by wrapping from edge to edge.
fn hull(points: &[Vector]) -> Vec<[usize; 3]> {
    let nearness = |&nth: &usize| dot(points[0], points[nth]);
    // The line from a point to its nearest neighbour is always an edge.
    let nearest = (1..points.len()).max_by(|one, other| nearness(one).total_cmp(&nearness(other)));
    let mut waiting = Vec::from_iter(nearest.map(|nearest| [0, nearest]));
    let mut done = BTreeSet::new();
    let mut triangles = Vec::new();
    while let Some([from, to]) = waiting.pop() {
        if done.contains(&[from, to]) {
            continue;
        }
        let side = |nth: usize| minus(points[nth], points[from]);
        let outer =
            |best, nth| if triple(side(to), side(best), side(nth)) > 0.0 { nth } else { best };
        let Some(third) = (0..points.len()).filter(|&nth| nth != from && nth != to).reduce(outer)
        else {
            break;
        };
        triangles.push([from, to, third]);
        done.extend([[from, to], [to, third], [third, from]]);
        waiting.extend([[to, from], [third, to], [from, third]]);
    }
    // This order follows the spiral, so every so many of them are spread over the sphere.
    triangles.sort_unstable_by_key(|corners| corners.iter().sum::<usize>());
    triangles
}
