//! From the outlines of the nuclei to their labels: holes are filled, and those that touch are split.
//!
//! A GPU with room for the whole volume does this in one pass. Otherwise a prepass finds the holes
//! and the size of the largest clump, which no flood can leave.

use voxelmill_core::{Cancel, DType, ImageInfo, Result};
use voxelmill_engine::Image;

use super::kept_if_small;
use crate::common::keys::Order;
use crate::pointwise::{formula, formula_with};
use crate::segment::components::{Components, Foreground, Found, Painting};
use crate::segment::flood::{Flood, Rule, Span};
use crate::segment::holes::without_holes;
use crate::segment::labels_like;
use crate::segment::maxima::{numbered_maxima, numbered_maxima_in_one_tile};
use crate::segment::runs::blank;
use crate::segment::stage::from_objects_and_images;

const NAME: &str = "segment_nuclei";

/// The labels of the nuclei within `outlined`, which is a mask.
///
/// `heights` is given that mask without its holes, and then `images`. It gives uint16 heights that
/// are zero outside the mask, and odd where a seed may lie. A dip of `dip` parts two nuclei.
pub fn labels<const N: usize>(
    outlined: &Image,
    images: [&Image; N],
    heights: impl Fn(&Image, &[Image]) -> Result<Image> + Clone + Send + Sync + 'static,
    dip: f64,
) -> Result<Image> {
    let info = outlined.info().clone();
    let gaps = Components::new(NAME, outlined, Foreground::Zero, 1);
    let clumps = Components::new(NAME, outlined, Foreground::NonZero, 3);
    let in_one_tile = {
        let (gaps, heights) = (gaps.clone(), heights.clone());
        move |inputs: &[Image]| {
            let filled = gaps.in_one_tile(&inputs[0], Painting::Enclosed, inputs[0].info())?;
            split(&heights(&filled, &inputs[2..])?, dip, Span::OneTile)
        }
    };
    let finish = move |found: Option<[Found; 2]>, images: &[Image], cancel: &Cancel| {
        let (filled, span) = match found {
            Some([gaps, clumps]) => {
                let extent = || clumps.objects::<1>(cancel)?[0].longest_extent();
                let (filled, extent) = rayon::join(|| without_holes(gaps, &info, cancel), extent);
                // A hole lies within the bounds of the clump around it.
                (filled?, Span::Within(extent?))
            }
            None => (blank(&info), Span::Any),
        };
        split(&kept_if_small(&heights(&filled, images)?)?, dip, span)
    };
    let prepasses = [(gaps, outlined), (clumps, outlined)];
    let result = labels_like(outlined.info());
    from_objects_and_images(prepasses, &images, result, Box::new(in_one_tile), finish)
}

/// A watershed from the peaks of `heights` that stand `dip` above the pass to a higher one.
fn split(heights: &Image, dip: f64, span: Span) -> Result<Image> {
    let flood = |rule, connectivity, result: ImageInfo| {
        let order = Order::descending(DType::U16);
        Flood { name: NAME, rule, dtype: DType::U16, order, connectivity, result }
    };
    let images = [("heights", heights)];
    let lowered = "uint16(where(heights & 1, maximum(heights - dip, 1), 0))";
    let lowered = formula_with(lowered, &images, &[("dip", dip)])?;
    let domes = flood(Rule::Reconstruction, 3, heights.info().clone())
        .over(span, &[heights.clone(), lowered])?;
    let seeds = match span {
        Span::OneTile => numbered_maxima_in_one_tile(&domes)?,
        Span::Within(_) | Span::Any => numbered_maxima(&domes)?,
    };
    let mask = formula("heights != 0", images)?;
    flood(Rule::Watershed, 1, labels_like(heights.info()))
        .over(span, &[heights.clone(), seeds, mask])
}
