//! Whether the nuclei are the bright or the dark blobs. Those of the other kind are the spaces between them.

use super::population::Population;

/// The blur under which edges are judged, as a share of the radius.
const EDGE_SIGMA: f64 = 1.0 / 6.0;
/// The gaps in a sheet have corners, and so are less convex than this.
const MAX_CONVEXITY_OF_GAPS: f64 = 0.5;
/// Noise makes corners too, unless the contrast times the blur is this many times the noise.
const MIN_SIGNAL_FOR_CORNERS: f64 = 3.5;
/// The nuclei of a sheet are this many times as wide as its gaps, and as gaps that look round.
const MIN_WIDTH_RATIO: f64 = 1.3;
const MIN_WIDTH_RATIO_OF_ROUND_GAPS: f64 = 2.0;
/// Neighbouring nuclei differ in brightness this many times more than neighbouring round gaps do.
const MIN_UNEVENNESS_FOR_ROUND_GAPS: f64 = 1.7;
/// Neighbouring blobs that differ by less than this share of the contrast are the ground.
const MAX_UNEVENNESS_OF_GROUND: f64 = 0.03;
/// Blobs with this many times the energy of the others are no gaps between them.
const MAX_ENERGY_RATIO: f64 = 8.0;
const MIN_SHEET: usize = 12;

/// The way that edges curve decides. Where that is unclear, as with a few nuclei in much noise, the
/// stronger blobs do. `convexity` is that of the bright after a given blur.
pub fn are_dark(
    bright: Option<&Population>,
    dark: Option<&Population>,
    noise: f64,
    convexity: impl Fn(f64) -> f64,
) -> bool {
    let energy = |blobs: Option<&Population>| blobs.map_or(0.0, |blobs| blobs.energy);
    let Some(stronger) = (if energy(dark) > energy(bright) { dark } else { bright }) else {
        return false;
    };
    let sigma = (EDGE_SIGMA * stronger.radius).max(1.0);
    let convexity = convexity(sigma);
    if let Some((bright, dark)) = bright.zip(dark) {
        if is_sheet(bright, dark, -convexity, noise / sigma) {
            return false;
        }
        if is_sheet(dark, bright, convexity, noise / sigma) {
            return true;
        }
    }
    let strength = (energy(bright) / energy(dark)).ln().clamp(-3.0, 3.0);
    convexity + 0.2 * strength < 0.0
}

/// Whether `nuclei` are pressed into a sheet, which shows edges only around its `gaps`. These are
/// then smaller than the nuclei, clearer, and about as many. So are sparse nuclei beside the spaces
/// between them, but gaps have corners. Where blur has rounded those, gaps still all show the same
/// ground, while nuclei differ. `convexity` is that of the gaps.
fn is_sheet(nuclei: &Population, gaps: &Population, convexity: f64, noise: f64) -> bool {
    let ratio = nuclei.radius / gaps.radius;
    let may_be_sheet = ratio > MIN_WIDTH_RATIO
        && gaps.contrast > nuclei.contrast
        && gaps.energy < MAX_ENERGY_RATIO * nuclei.energy
        && nuclei.count() >= MIN_SHEET.max(gaps.count() / 4);
    if !may_be_sheet {
        return false;
    }
    let own = nuclei.unevenness();
    let unevenness = own / gaps.unevenness();
    // Clumps and noise make nuclei less convex too. So the more level the supposed nuclei are
    // beside their gaps, the clearer the corners must be.
    let have_corners = convexity < MAX_CONVEXITY_OF_GAPS * unevenness.min(1.0)
        && gaps.contrast > MIN_SIGNAL_FOR_CORNERS * noise
        && own > MAX_UNEVENNESS_OF_GROUND * gaps.contrast;
    have_corners
        || ratio > MIN_WIDTH_RATIO_OF_ROUND_GAPS && unevenness > MIN_UNEVENNESS_FOR_ROUND_GAPS
}
