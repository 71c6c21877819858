//! Whether fine detail confirms a match.
//!
//! A smooth edge matches any other, and slides along itself. So each patch is judged by its slopes
//! along the direction in which they are weakest. An edge adds nothing to those, and grain, specks
//! and corners do.

use std::array::from_fn;

use super::Fitting;
use crate::common::linear::quantile;
use crate::common::volume::{Volume, indices};
use crate::registration::{Metric, Model};

/// The voxels of a patch along z, y and x. Slopes are taken within planes.
const PATCH: [usize; 3] = [4, 12, 12];
/// The power of the slopes of a level's noise, in that of its second differences along both y and x.
const NOISE_SLOPES: f64 = 2.0;
/// A patch has detail if its power is this many times that of the noise.
const DETAILED: f64 = 2.5;
/// Less than this share of the strongest patch's power is rounding.
const FAINTEST: f64 = 1e-5;
/// The mean correlation that patches with detail must reach, as a share of what their noise allows.
/// A deformation gains some by bending to whatever is there.
const CONFIRMED: f64 = 0.25;
const CONFIRMED_BENT: f64 = 1.0 / 3.0;
/// So many patches of this correlation confirm a match, whatever else only one image shows.
const MANY: usize = 16;
const CLOSE: f64 = 0.9;
/// With this mean correlation, so many patches leave no doubt.
const CERTAIN: f64 = 0.75;
/// Two stains share little detail, so it is enough that it stands out by this many standard errors.
const SIGNIFICANT: f64 = 6.0;
/// The standard error of one patch's correlation.
const CHANCE: f64 = 0.3;
/// If noise lets the images share less than this of their detail's variance, they are binned first.
/// That takes planes with sides of so many pixels.
const NOISY: f64 = 0.5;
const MIN_HALVED: usize = 96;
/// Slopes that are this much weaker in one direction than across it leave a shift along it open.
const STRAIGHT: f64 = 0.01;

/// The mean products of two images' slopes: both along y, one along each, and both along x.
#[derive(Clone, Copy)]
struct Tensor([f64; 3]);

impl Tensor {
    fn trace(self) -> f64 {
        self.0[0] + self.0[2]
    }

    fn plus(self, factor: f64, other: Self) -> Self {
        Self(from_fn(|nth| self.0[nth] + factor * other.0[nth]))
    }

    /// The unit vector along which the products are least.
    fn weakest(self) -> [f64; 2] {
        let (sin, cos) = (0.5 * (2.0 * self.0[1]).atan2(self.0[0] - self.0[2])).sin_cos();
        [-sin, cos]
    }

    fn along(self, [y, x]: [f64; 2]) -> f64 {
        self.0[0] * y * y + 2.0 * self.0[1] * y * x + self.0[2] * x * x
    }
}

const NONE: Tensor = Tensor([0.0; 3]);

struct Patch {
    own: [Tensor; 2],
    shared: Tensor,
    /// The power of each image's second differences along both y and x.
    roughness: [f64; 2],
}

impl Patch {
    /// None if under half of a plane of it has data.
    fn at(volumes: &[Volume; 2], start: [usize; 3]) -> Option<Self> {
        let shape = volumes[0].shape;
        let rim = [0, 2, 2];
        let size = from_fn(|axis| PATCH[axis].min(shape[axis] - rim[axis] - start[axis]));
        let mut count = 0.0;
        let mut sums = [0.0; 4];
        let mut products = [[0.0; 4]; 4];
        let mut roughness = [0.0; 2];
        for at in indices(size) {
            let [z, y, x] = from_fn(|axis| start[axis] + at[axis]);
            let [fixed, moved] = volumes.each_ref().map(|volume| {
                let rows = [0, 1, 2].map(|row| volume.row([z, y + row, x], 3));
                let [above, own, below] = rows.map(|row| row[0] - 2.0 * row[1] + row[2]);
                let slopes = [rows[2][1] - rows[0][1], rows[1][2] - rows[1][0]];
                [0.5 * slopes[0], 0.5 * slopes[1], above - 2.0 * own + below].map(f64::from)
            });
            if !(fixed[2] + moved[2]).is_finite() {
                continue;
            }
            count += 1.0;
            roughness[0] += fixed[2] * fixed[2];
            roughness[1] += moved[2] * moved[2];
            let slopes = [fixed[0], fixed[1], moved[0], moved[1]];
            for ((sum, row), one) in sums.iter_mut().zip(&mut products).zip(slopes) {
                *sum += one;
                row.iter_mut().zip(slopes).for_each(|(product, other)| *product += one * other);
            }
        }
        // Without its mean, a slope has no shading.
        let centred = |a: usize, b: usize| (products[a][b] - sums[a] * sums[b] / count) / count;
        let tensor = |a: usize, b: usize| {
            let mixed = centred(a, b + 1).midpoint(centred(a + 1, b));
            Tensor([centred(a, b), mixed, centred(a + 1, b + 1)])
        };
        (2.0 * count >= (PATCH[1] * PATCH[2]) as f64).then(|| Self {
            own: [tensor(0, 0), tensor(2, 2)],
            shared: tensor(0, 2),
            roughness: roughness.map(|sum| sum / count),
        })
    }

    /// The direction in which both images change least.
    fn weakest(&self) -> [f64; 2] {
        let add = |sum: Tensor, own: Tensor| sum.plus(1.0 / own.trace().max(1e-100), own);
        self.own.into_iter().fold(NONE, add).weakest()
    }

    /// Turns the moved image's contrast over if it is the opposite of the fixed one's. The strongest
    /// direction decides, which leaves the weakest as an independent test.
    fn match_contrast(&mut self) {
        let across = self.shared.trace() - self.shared.along(self.weakest());
        self.shared = NONE.plus(across.signum(), self.shared);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Refuted,
    Plausible,
    /// Nearly all detail agrees, in many places.
    Certain,
}

/// `volumes` are the fixed image and the moved one on its grid, as a level has blurred them.
pub fn verdict(mut volumes: [Volume; 2], fitting: Fitting) -> Verdict {
    volumes.iter_mut().for_each(Volume::take_roots);
    verdict_on_roots(&volumes, fitting, false)
}

fn verdict_on_roots(volumes: &[Volume; 2], fitting: Fitting, is_halved: bool) -> Verdict {
    let is_multimodal = fitting.metric != Metric::Correlation;
    let [depth, height, width] = volumes[0].shape;
    let inner = [depth, height.saturating_sub(2), width.saturating_sub(2)];
    let mut patches: Vec<_> = indices(from_fn(|axis| inner[axis].div_ceil(PATCH[axis])))
        .filter_map(|at| Patch::at(volumes, from_fn(|axis| at[axis] * PATCH[axis])))
        .collect();
    if is_multimodal {
        patches.iter_mut().for_each(Patch::match_contrast);
    }
    let measured = measured(&patches);
    let found = with_detail(&measured);
    let weight: f64 = found.iter().map(|(_, allowed)| allowed * allowed).sum();
    let sum: f64 = found.iter().map(|(correlation, allowed)| correlation * allowed).sum();
    // Grain that fills the image stands out nowhere, but then the mean of all patches is high.
    // In a halved image, the patches along an edge could make up that mean.
    let total: f64 = measured.iter().map(|each| each.correlation).sum();
    let overall = if is_halved { 0.0 } else { total / patches.len() as f64 };
    let needed = if fitting.model == Model::Deformable { CONFIRMED_BENT } else { CONFIRMED };
    if overall > CERTAIN && patches.len() >= MANY || sum > CERTAIN * weight && weight >= MANY as f64
    {
        return Verdict::Certain;
    }
    let is_noisy = weight < (NOISY * found.len() as f64).max(1.0);
    let is_plausible = if overall > needed {
        true
    } else if is_noisy && height.min(width) >= MIN_HALVED {
        return verdict_on_roots(&volumes.each_ref().map(halved), fitting, true);
    } else if weight < 1.0 {
        // No detail speaks for or against it, so the coarse structure must fix both directions.
        let shared = patches.iter().fold(NONE, |sum, patch| sum.plus(1.0, patch.shared));
        shared.along(shared.weakest()) >= STRAIGHT * shared.trace()
    } else {
        sum > needed * weight
            || found.iter().filter(|(correlation, _)| *correlation > CLOSE).count() >= MANY
            || is_multimodal && sum > SIGNIFICANT * CHANCE * weight.sqrt()
    };
    if is_plausible { Verdict::Plausible } else { Verdict::Refuted }
}

/// With pixels of twice the size, and as much blur in them as a level has.
fn halved(volume: &Volume) -> Volume {
    let [depth, height, width] = volume.shape;
    let binned = volume.binned([0; 3], [depth, height / 2, width / 2], [1, 2, 2]);
    binned.blurred(0.85, [0.0; 3], [false, true, true])
}

/// A patch along its weakest direction. Each image's powers are shares of its total.
struct Measured {
    correlation: f64,
    powers: [f64; 2],
    roughness: [f64; 2],
}

fn measured(patches: &[Patch]) -> Vec<Measured> {
    let totals =
        [0, 1].map(|side| patches.iter().map(|patch| patch.own[side].trace()).sum::<f64>());
    let shares = |powers: [f64; 2]| from_fn(|side| powers[side] / totals[side]);
    let measure = |patch: &Patch| {
        let weakest = patch.weakest();
        let own = patch.own.map(|own| own.along(weakest));
        let correlation = patch.shared.along(weakest) / (own[0] * own[1]).max(1e-200).sqrt();
        Measured {
            correlation: correlation.clamp(-1.0, 1.0),
            powers: shares(own),
            roughness: shares(patch.roughness),
        }
    };
    patches.iter().map(measure).collect()
}

/// For each patch with detail in either image, its correlation, and the one that the noise of both
/// would allow if they showed the same.
fn with_detail(patches: &[Measured]) -> Vec<(f64, f64)> {
    let noise = [0, 1].map(|side| {
        let powers = || patches.iter().map(|patch| patch.powers[side]);
        // Noise grows with light, so the rougher patches count. Smoothed noise shows in the median.
        let roughness = quantile(patches.iter().map(|patch| patch.roughness[side]), 0.75);
        (NOISE_SLOPES * roughness)
            .max(quantile(powers(), 0.5))
            .max(FAINTEST * powers().fold(0.0, f64::max))
    });
    let has_detail =
        |patch: &&Measured| (0..2).any(|side| patch.powers[side] > DETAILED * noise[side]);
    let with_allowed = |patch: &Measured| {
        let signal = (patch.powers[0] - noise[0]).max(patch.powers[1] - noise[1]);
        (patch.correlation, signal / ((signal + noise[0]) * (signal + noise[1])).sqrt())
    };
    patches.iter().filter(has_detail).map(with_allowed).collect()
}
