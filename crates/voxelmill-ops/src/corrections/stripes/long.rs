//! Shadows that stay in their rows for a hundred pixels or more.
//!
//! A shadow's step from row to row is the same all along, and a specimen's is not. So steps are
//! averaged along the rows with most weight where they vary least, and a mean counts only where it
//! is several times its standard error.

use voxelmill_core::{Axis, Result};
use voxelmill_engine::Image;

use super::coherence::{FINE, gate};
use super::rows::{binned, blurred, filtered, ramp, stretched, summed};
use crate::common::edge::Edge;
use crate::declare::Operation;
use crate::filter::gaussian::Gaussian;
use crate::filter::morphology::{Closing, Erosion};
use crate::params::Footprint;
use crate::pointwise::formula;

/// The segments in a cell. Shadows are found for each cell.
pub const CELL: usize = 4;
/// The sigmas of the means along the rows, in cells. The nearer one follows shadows that start or end.
const FAR: f64 = 16.0;
const NEAR: f64 = 4.0;
/// The squared standard errors between which a step starts to count, and counts in full.
const SIGNIFICANT: [f64; 2] = [10.0, 20.0];
/// The same for the difference of the near mean from the far one.
const DIFFERENT: [f64; 2] = [6.0, 12.0];
/// The cells with data that a row needs for its standard error to be believed.
const LONG_ROW: f64 = 13.0;
/// A shorter row needs this many on each side that are nearly as long, which a lone nucleus lacks.
const STEADY_ROWS: usize = 32;
/// The blur across the rows that takes shot noise out of the steps before they are compared.
const DENOISED: [f64; 2] = [1.5, 0.0];
/// A row that is this much darker than those around it is in a shadow, even if it has no step.
const SHADED: f64 = 0.05;

/// The logarithm of what the shadows multiply each cell by. `rises` is NaN where there is no data.
pub fn shadows(rises: &Image, width: f64) -> Result<Image> {
    let steps = formula("where(isfinite(rises), rises, 0)", [("rises", rises)])?;
    let known = formula("float32(isfinite(rises))", [("rises", rises)])?;
    let smooth = blurred(&steps, DENOISED)?;
    let unevenness = unevenness(&smooth)?;
    // An edge of the specimen that runs along the rows is even too, but is far from the first mean.
    let first = Votes::of(&steps, &known, &unevenness)?.mean(FAR)?;
    let first = stretched(&blurred(&first.steps, DENOISED)?, CELL, &steps)?;
    let misfit = formula(
        "unevenness + 16 * (smooth - first) * (smooth - first)",
        [("unevenness", &unevenness), ("smooth", &smooth), ("first", &first)],
    )?;
    let votes = Votes::of(&steps, &known, &misfit)?;
    let trust = trust(&steps, &known)?;
    let far = votes.mean(FAR)?;
    let near = votes.mean(NEAR)?;
    let far_precision = votes.precision(&far, &trust)?;
    let near_precision = votes.precision(&near, &trust)?;
    let far_score = score(&far.steps, &far_precision, 1.0, width)?;
    let near_score = score(&near.steps, &near_precision, 1.0, width)?;
    let difference = formula("near - far", [("near", &near.steps), ("far", &far.steps)])?;
    let difference = score(&difference, &near_precision, 2.0, width)?;
    let share = formula(&ramp("score", DIFFERENT), [("score", &difference)])?;
    let mixed = |far: &Image, near: &Image| {
        formula("far + share * (near - far)", [("far", far), ("near", near), ("share", &share)])
    };
    let significant = formula(
        &format!("steps * {}", ramp("score", SIGNIFICANT)),
        [("steps", &far.steps), ("score", &far_score)],
    )?;
    let profile = summed(&mixed(&significant, &near.steps)?, (2.0 * width) as usize)?;
    less_lit_level(&profile, &mixed(&far_score, &near_score)?, width)
}

/// How far standard errors are believed, from zero to one. In a short row, such as one through a
/// corner or a lone nucleus, steps agree without any shadow. So the area must be striped as well.
fn trust(steps: &Image, known: &Image) -> Result<Image> {
    let share = Gaussian::new([(Axis::X, FAR)])
        .mode(Edge::Constant)
        .truncate(2.5)
        .apply(&binned(known, CELL)?)?;
    let cells = format!("(share * {})", FAR * std::f64::consts::TAU.sqrt());
    let length = format!("minimum({cells} / {LONG_ROW}, 1)");
    // A narrow plane or specimen has only short rows, so one that is as long as those around it keeps some trust.
    let longest = LONG_ROW.min(share.info().shape[4] as f64);
    let shortest =
        Erosion::new([(Axis::Y, STEADY_ROWS)]).footprint(Footprint::Box).apply(&share)?;
    let full = format!(
        "maximum({}, {})",
        ramp(&cells, [0.5 * longest, 0.9 * longest]),
        ramp("shortest / (share + 0.001)", [0.7, 0.9])
    );
    let striped = gate(&summed(&binned(steps, CELL)?, FINE)?, 2, 192.0)?;
    formula(
        &format!("maximum({length} * {length} * {length} * {full}, striped)"),
        [("share", &share), ("shortest", &shortest), ("striped", &striped)],
    )
}

/// The squared differences of each step from those two segments to its left and right.
fn unevenness(steps: &Image) -> Result<Image> {
    let less = |weights: [f32; 5]| filtered(steps, [vec![1.0], weights.into()], Edge::Reflect);
    let left = less([-1.0, 0.0, 1.0, 0.0, 0.0])?;
    let right = less([0.0, 0.0, 1.0, 0.0, -1.0])?;
    formula("left * left + right * right", [("left", &left), ("right", &right)])
}

/// The weights of each cell's steps, and their weighted sum.
struct Votes {
    weights: Image,
    sums: Image,
}

/// A weighted mean along the rows.
struct Mean {
    steps: Image,
    weights: Image,
    sigma: f64,
}

impl Votes {
    fn of(steps: &Image, known: &Image, variance: &Image) -> Result<Self> {
        // With weights that change slowly from row to row, the noise of the steps cancels in their sum.
        let variance = blurred(variance, [5.0, 0.7])?;
        let weights = formula(
            "known / ((variance + 1e-7) * (variance + 1e-7))",
            [("known", known), ("variance", &variance)],
        )?;
        let sums = formula("weights * steps", [("weights", &weights), ("steps", steps)])?;
        let weights = binned(&weights, CELL)?;
        // Each region has the same say, or the empty space beside a specimen would outvote it.
        let usual = blurred(&weights, [32.0, 1.0])?;
        let scaled = |cells: &Image| {
            formula("cells / (usual + 0.001)", [("cells", cells), ("usual", &usual)])
        };
        Ok(Self { weights: scaled(&weights)?, sums: scaled(&binned(&sums, CELL)?)? })
    }

    fn mean(&self, sigma: f64) -> Result<Mean> {
        let weights = blurred(&self.weights, [0.0, sigma])?;
        let sums = blurred(&self.sums, [0.0, sigma])?;
        let steps = formula("sums / (weights + 1e-6)", [("sums", &sums), ("weights", &weights)])?;
        Ok(Mean { steps, weights, sigma })
    }

    /// The inverse of a mean's variance, from the scatter of the cells about it.
    fn precision(&self, mean: &Mean, trust: &Image) -> Result<Image> {
        let errors = formula(
            "sums - weights * mean",
            [("sums", &self.sums), ("weights", &self.weights), ("mean", &mean.steps)],
        )?;
        let squares = formula("errors * errors", [("errors", &blurred(&errors, [1.0, 0.0])?)])?;
        let scatter = blurred(&squares, [3.0, mean.sigma])?;
        let cells = (3.5 * mean.sigma).min(trust.info().shape[4] as f64);
        formula(
            &format!("trust / (scatter / ({cells} * weights * weights + 1e-12) + 1e-12)"),
            [("trust", trust), ("weights", &mean.weights), ("scatter", &scatter)],
        )
    }
}

/// The square of `steps` in standard errors, averaged over rows with this sigma. A slope that goes
/// on for more than a shadow's `width`, as in vignetting, scores nothing.
fn score(steps: &Image, precision: &Image, sigma: f64, width: f64) -> Result<Image> {
    let slope = blurred(steps, [(width / 4.0).max(4.0), 0.0])?;
    let steps = blurred(steps, [1.0, 0.0])?;
    let whole = formula("steps * steps", [("steps", &steps)])?;
    let brief =
        formula("(steps - slope) * (steps - slope)", [("steps", &steps), ("slope", &slope)])?;
    formula(
        "minimum(whole, brief) * precision",
        [
            ("whole", &blurred(&whole, [sigma, 0.0])?),
            ("brief", &blurred(&brief, [3.0, 0.0])?),
            ("precision", precision),
        ],
    )
}

/// Errors add up in `profile`, so it is measured from the nearest rows that are in no shadow: those
/// with no step that are as bright as any around them.
fn less_lit_level(profile: &Image, score: &Image, width: f64) -> Result<Image> {
    let envelope = Closing::new([(Axis::Y, (width / 2.0).ceil())])
        .footprint(Footprint::Box)
        .mode(Edge::Reflect)
        .apply(profile)?;
    let depth = format!("((envelope - profile) / {SHADED})");
    let shade = format!("(1 + {depth} * {depth})");
    let lit = formula(
        &format!("1 / ((1 + score / {}) * {shade} * {shade})", SIGNIFICANT[0]),
        [("envelope", &envelope), ("profile", profile), ("score", score)],
    )?;
    let around = |image: &Image| {
        Gaussian::new([(Axis::Y, (0.1875 * width).max(2.0))])
            .mode(Edge::Reflect)
            .truncate(3.5)
            .apply(image)
    };
    let sums = around(&formula("lit * profile", [("lit", &lit), ("profile", profile)])?)?;
    formula(
        "profile - sums / lit",
        [("profile", profile), ("sums", &sums), ("lit", &around(&lit)?)],
    )
}
