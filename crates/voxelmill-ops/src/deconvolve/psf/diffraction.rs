//! The PSF of an objective: the scalar Debye integral with the sine condition's apodisation,
//!
//! |∫ √cos θ · J₀(k r sin θ) · exp(i k z cos θ) · sin θ dθ|²,
//! for θ up to asin(NA / n) and k = 2π n / λ.
//!
//! A sample of another index adds the path difference of Gibson and Lanni (1992). A confocal PSF is
//! that of the excitation, times that of the emission as the pinhole gathers it.

use std::array::from_fn;
use std::f64::consts::{LN_2, TAU};

use num_complex::Complex64;

use crate::deconvolve::volume::{Volume, largest};
use crate::deconvolve::workspace::product;

/// Samples of the radial profile, and of a pixel's side, per λ / NA.
const SAMPLES: f64 = 64.0;
const PIXEL_SAMPLES: f64 = 16.0;
/// Bounds on the work, which also catch a spacing in the wrong unit.
const MAX_SAMPLES: usize = 1 << 28;
const MAX_TERMS: usize = 1 << 24;

/// How far a PSF reaches along z by default, in multiples of the distance to its first minimum.
/// Every plane of a widefield PSF holds the same light, so haze from beyond its ends stays in a
/// stack.
const LONGEST: u8 = 11;
const SHORTEST: u8 = 2;
/// A finely sampled PSF is shortened to stay within this.
const MAX_DEFAULT_VOXELS: usize = 1 << 22;
/// The diameter of the Airy disc, in λ / NA.
const AIRY_UNIT: f64 = 1.22;

/// Lengths are in µm.
#[derive(Clone, Copy)]
pub struct Objective {
    pub na: f64,
    pub wavelength: f64,
    pub index: f64,
    pub sheet: Option<f64>,
    pub confocal: Option<Confocal>,
    pub sample: Option<Sample>,
}

#[derive(Clone, Copy)]
pub struct Confocal {
    pub excitation: f64,
    /// Its diameter, in Airy units of the emission.
    pub pinhole: f64,
}

/// A medium of another index than the immersion, and how deep the point lies in it.
#[derive(Clone, Copy)]
pub struct Sample {
    pub index: f64,
    pub depth: f64,
}

struct Sampling {
    /// µm between the radii of the profile.
    step: f64,
    radii: usize,
    angles: usize,
    /// The samples of each pixel.
    rows: usize,
    columns: usize,
}

impl Objective {
    fn aperture(&self) -> f64 {
        (self.na / self.index).asin()
    }

    fn first_minimum(&self) -> f64 {
        self.wavelength / (self.index * (1.0 - self.aperture().cos()))
    }

    /// The shape that reaches `depth` from the focus, and is wide enough for most of the light's
    /// cone there. A single plane has a spacing of zero along z.
    pub fn shape(&self, depth: f64, spacing: [f64; 3]) -> [usize; 3] {
        let depth = self.sheet.map_or(depth, |sheet| depth.min(1.5 * sheet));
        // Beyond this, a pinhole rejects nearly all light.
        let section = |pinhole: f64| (f64::from(SHORTEST) + pinhole) * self.first_minimum();
        let depth = self.confocal.map_or(depth, |confocal| depth.min(section(confocal.pinhole)));
        let depth = if spacing[0] > 0.0 { depth } else { 0.0 };
        let slope = self.aperture().tan();
        let near = depth.min(f64::from(SHORTEST) * self.first_minimum());
        let cone = (near * slope.min(1.5)).max(depth * slope.min(1.0));
        let radius = cone.max(3.0 * self.wavelength / self.na);
        let extent = [depth, radius, radius];
        from_fn(|axis| {
            let reach = if extent[axis] > 0.0 { extent[axis] / spacing[axis] } else { 0.0 };
            2 * reach.ceil().min(1e9) as usize + 1
        })
    }

    pub fn shortest_shape(&self, spacing: [f64; 3]) -> [usize; 3] {
        self.shape(f64::from(SHORTEST) * self.first_minimum(), spacing)
    }

    /// The longest shape that has the `given` lengths and is still quick to compute and to use.
    pub fn default_shape(&self, given: [Option<usize>; 3], spacing: [f64; 3]) -> [usize; 3] {
        let with_given = |shape: [usize; 3]| from_fn(|axis| given[axis].unwrap_or(shape[axis]));
        let mut shapes = (SHORTEST..=LONGEST).rev().map(|minima| {
            let depth = f64::from(minima) * self.first_minimum();
            let depth =
                given[0].map_or(depth, |planes| depth.min((planes / 2) as f64 * spacing[0]));
            let shape = self.shape(depth, spacing);
            with_given(largest([shape, self.shortest_shape(spacing)].into_iter()))
        });
        let is_modest = |&shape: &[usize; 3]| {
            product(&shape) <= MAX_DEFAULT_VOXELS && self.sampling(shape, spacing).is_some()
        };
        shapes.find(is_modest).unwrap_or_else(|| with_given(self.shortest_shape(spacing)))
    }

    /// None if the PSF would take too long.
    fn sampling(&self, shape: [usize; 3], spacing: [f64; 3]) -> Option<Sampling> {
        let excitation = self.confocal.map_or(self.wavelength, |confocal| confocal.excitation);
        let k = TAU * self.index / self.wavelength.min(excitation);
        let period = self.wavelength / self.na;
        let [depth, height, width] = from_fn(|axis| (shape[axis] / 2 + 1) as f64 * spacing[axis]);
        let step = period / SAMPLES;
        let radius = height.hypot(width) + self.pinhole_radius();
        let depth = depth + self.sample.map_or(0.0, |sample| sample.depth);
        let radii = ((radius / step) as usize).saturating_add(2);
        // Enough for the phase to turn by less than a radian from one angle to the next.
        let angles = ((k * (radius + depth) * self.aperture()) as usize).saturating_add(64);
        let [rows, columns] =
            [1, 2].map(|axis| (spacing[axis] / period * PIXEL_SAMPLES).ceil() as usize);
        let samples =
            product(&[radii, angles, shape[0]]).max(product(&[product(&shape), rows, columns]));
        (product(&[radii, angles]) <= MAX_TERMS && samples <= MAX_SAMPLES).then_some(Sampling {
            step,
            radii,
            angles,
            rows,
            columns,
        })
    }

    fn pinhole_radius(&self) -> f64 {
        let unit = AIRY_UNIT * self.wavelength / self.na;
        self.confocal.map_or(0.0, |confocal| confocal.pinhole * unit / 2.0)
    }

    /// The wave at each of `angles` in the pupil, when the objective is `z` deeper than the point.
    fn waves(&self, wavelength: f64, z: f64, angles: &[f64]) -> Vec<Complex64> {
        let k = TAU * self.index / wavelength;
        let wave = |&angle: &f64| {
            let wave = Complex64::from_polar(angle.cos().sqrt() * angle.sin(), k * z * angle.cos());
            self.sample.map_or(wave, |Sample { index, depth }| {
                // Past the critical angle the root is imaginary, and the wave dies away.
                let cosine = Complex64::from((index / self.index).powi(2) - angle.sin().powi(2));
                wave * (Complex64::i() * k * depth * cosine.sqrt()).exp().conj()
            })
        };
        angles.iter().map(wave).collect()
    }

    /// Where the point is brightest. A mismatch of index moves that from the point itself.
    fn focus(&self, angles: &[f64]) -> f64 {
        const STEPS: i32 = 400;
        let Some(Sample { index, depth }) = self.sample else { return 0.0 };
        let paraxial = depth * self.index / index;
        let reach = (paraxial - depth).abs() * 3.0 + self.first_minimum();
        let on_axis = |z| self.waves(self.wavelength, z, angles).iter().sum::<Complex64>().norm();
        let best = |middle: f64, reach: f64| {
            let places = (-STEPS..=STEPS).map(|n| middle + reach * f64::from(n) / f64::from(STEPS));
            let tried = places.map(|z| (on_axis(z), z));
            tried.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(middle, |(_, z)| z)
        };
        best(best(paraxial, reach), reach / f64::from(STEPS))
    }

    /// For each of `depths`, the intensity at each radius.
    fn profiles(&self, sampling: &Sampling, depths: &[f64]) -> Vec<Vec<f64>> {
        let &Sampling { step, radii, angles: count, .. } = sampling;
        let angle = |nth: usize| (nth as f64 + 0.5) / count as f64 * self.aperture();
        let angles: Vec<_> = (0..count).map(angle).collect();
        let focus = self.focus(&angles);
        let of_light = |wavelength: f64| -> Vec<Vec<f64>> {
            let k = TAU * self.index / wavelength;
            let bessel =
                |at: usize| libm::j0(k * (at / count) as f64 * step * angles[at % count].sin());
            let bessels: Vec<f64> = (0..radii * count).map(bessel).collect();
            let profile = |&z: &f64| {
                let waves = self.waves(wavelength, focus + z, &angles);
                let lit = self.sheet.map_or(1.0, |sheet| (-4.0 * LN_2 * (z / sheet).powi(2)).exp());
                let field = |bessels: &[f64]| {
                    waves.iter().zip(bessels).map(|(wave, bessel)| wave * bessel).sum::<Complex64>()
                };
                bessels.chunks(count).map(|bessels| lit * field(bessels).norm_sqr()).collect()
            };
            depths.iter().map(profile).collect()
        };
        let emitted = of_light(self.wavelength);
        let Some(confocal) = self.confocal else { return emitted };
        let mut profiles = of_light(confocal.excitation);
        for radius in 0..radii {
            let rings = rings_in_disc(radius, self.pinhole_radius() / step, radii);
            for (profile, emitted) in profiles.iter_mut().zip(&emitted) {
                profile[radius] *= rings.iter().map(|&(at, area)| area * emitted[at]).sum::<f64>();
            }
        }
        profiles
    }

    /// The intensity, averaged over each pixel. None if that would take too long.
    pub fn psf(&self, shape: [usize; 3], spacing: [f64; 3]) -> Option<Volume> {
        let sampling = self.sampling(shape, spacing)?;
        let Sampling { step, rows, columns, .. } = sampling;
        // The PSF is symmetric along y and x, and along z unless the indices differ.
        let mut corner = shape.map(|length| length / 2 + 1);
        let first = if self.sample.is_some() { 1 - corner[0] as i64 } else { 0 };
        let depths: Vec<_> = (first..corner[0] as i64).map(|z| z as f64 * spacing[0]).collect();
        corner[0] = depths.len();
        let profiles = self.profiles(&sampling, &depths);

        let within = |at: i64, count: usize, spacing: f64| {
            (0..count).map(move |nth| {
                (at as f64 + (nth as f64 + 0.5) / count as f64 - 0.5) * spacing / step
            })
        };
        let pixel = |[z, y, x]: [i64; 3]| {
            let profile = &profiles[z as usize];
            let radii = within(y, rows, spacing[1])
                .flat_map(|y| within(x, columns, spacing[2]).map(move |x| (y * y + x * x).sqrt()));
            let at = |r: f64| {
                profile[r as usize] * (1.0 - r.fract()) + profile[r as usize + 1] * r.fract()
            };
            radii.map(at).sum::<f64>() as f32
        };
        let part = Volume::from_fn(corner, |offset| {
            pixel(from_fn(|axis| offset[axis] + corner[axis] as i64 / 2))
        });
        let mirrored = |[z, y, x]: [i64; 3]| {
            let at = [if self.sample.is_some() { z - first } else { z.abs() }, y.abs(), x.abs()];
            part.at(from_fn(|axis| at[axis] - corner[axis] as i64 / 2))
        };
        Volume::from_fn(shape, mirrored).normalised()
    }
}

/// The rings about the axis that cross a disc, whose centre is `offset` from it, each with the area
/// that it has in the disc. Lengths are in rings, of which there are `count`.
fn rings_in_disc(offset: usize, radius: f64, count: usize) -> Vec<(usize, f64)> {
    if radius < 1.0 {
        return vec![(offset, 1.0)];
    }
    let centre = offset as f64;
    // The area that the disc shares with a circle about the axis.
    let shared = |circle: f64| {
        if centre + circle.min(radius) <= circle.max(radius) {
            return TAU / 2.0 * circle.min(radius).powi(2);
        }
        let segment = |own: f64, other: f64| {
            let cosine = (centre * centre + own * own - other * other) / (2.0 * centre * own);
            let half = cosine.clamp(-1.0, 1.0).acos();
            own * own * (half - half.sin() * half.cos())
        };
        if circle > 0.0 { segment(circle, radius) + segment(radius, circle) } else { 0.0 }
    };
    let reach = radius as usize + 1;
    let rings = offset.saturating_sub(reach)..count.min(offset + reach + 1);
    let area = |ring: f64| shared(ring + 0.5) - shared((ring - 0.5).max(0.0));
    rings.map(|ring| (ring, area(ring as f64))).collect()
}
