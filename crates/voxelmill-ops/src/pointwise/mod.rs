//! Arithmetic, comparisons and logic, voxel by voxel.
//!
//! An expression is parsed into typed terms, each with the program that computes it. A term that
//! reads another expression's image takes over its program, so a chain of operators is one kernel.

mod broadcast;
mod cpu;
mod functions;
mod fused;
mod gpu;
mod loops;
mod parse;
mod program;
mod rules;
mod term;
mod traps;
mod types;

use voxelmill_core::{DType, Error, ImageInfo, Result};
use voxelmill_engine::Image;

pub use self::broadcast::strides;
pub use self::parse::names_in;
pub use self::term::Term;
use self::types::{Bounds, Number};
use crate::convert;
use crate::declare::{Call, Operation, operation};
use crate::matching::match_input;
use crate::params::{Scalar, Several};
use crate::registry::family;

family! {
    operations: [convert::Astype, Calculate, Clip],
}

/// Evaluates `expression`, which refers to each of `values` by name.
pub fn calculate(expression: &str, values: &[(&str, Term)]) -> Result<Image> {
    parse::evaluate(expression, values)?.to_image()
}

/// As [`calculate`], for images alone.
pub fn formula<const N: usize>(expression: &str, images: [(&str, &Image); N]) -> Result<Image> {
    formula_with(expression, &images, &[])
}

/// As [`calculate`], for images and numbers.
pub fn formula_with(
    expression: &str,
    images: &[(&str, &Image)],
    numbers: &[(&str, f64)],
) -> Result<Image> {
    let images = images.iter().map(|&(name, image)| (name, Term::from(image)));
    let numbers = numbers.iter().map(|&(name, number)| (name, Term::from(number)));
    calculate(expression, &images.chain(numbers).collect::<Vec<_>>())
}

/// The same values, marked as labels. A mask stays a mask.
pub fn as_labels(image: &Image) -> Result<Image> {
    let mut term = Term::from(image);
    term.is_labels = term.dtype != DType::Bool;
    term.to_image()
}

/// `value` as a number that does not change the type of an image of `dtype`, if that type can hold
/// it.
pub fn scalar(value: f64, dtype: DType) -> Option<Term> {
    if dtype.is_float() {
        return Some(value.into());
    }
    let fits = value.fract() == 0.0 && Bounds::of(dtype).holds(Bounds::exactly(value as i128));
    fits.then(|| Number::Whole(value as i128).into())
}

/// The lowest and the highest value of `dtype`.
pub fn limits(dtype: DType) -> [Term; 2] {
    if dtype.is_float() {
        return [f64::NEG_INFINITY.into(), f64::INFINITY.into()];
    }
    let Bounds { low, high } = Bounds::of(dtype);
    [low, high].map(|limit| Number::Whole(limit).into())
}

/// A type that holds the values of both, or float64 if none does.
pub fn common_type(first: DType, second: DType) -> DType {
    let is_single = |dtype: DType| dtype.size() <= 2 || dtype == DType::F32;
    if first == second {
        first
    } else if !first.is_float() && !second.is_float() {
        Bounds::of(first).join(Bounds::of(second)).narrowest_type().unwrap_or(DType::F64)
    } else if is_single(first) && is_single(second) {
        DType::F32
    } else {
        DType::F64
    }
}

/// Arithmetic, comparisons and logic, voxel by voxel.
#[operation(by_hand, shift_invariant, ignores_axis_names)]
pub struct Calculate {
    /// In Python's syntax, with NumPy's functions, such as ``sqrt(image - dark) > 5``.
    #[param(role = Expression)]
    pub expression: String,
    /// The images that the expression names beside ``image``.
    #[param(role = Variables)]
    pub images: Option<Several<Image>>,
}

impl Operation for Calculate {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let expression = &self.expression;
        let others = self.images.iter().flat_map(|images| &images.0);
        let used = names_in(expression);
        // A pipeline's step has an input even if its expression names only other steps.
        let mut images = Vec::from_iter(used.contains(&"image").then(|| ("image", image.clone())));
        for (name, other) in others {
            let name = name.as_deref().filter(|name| *name != "image" && used.contains(name));
            let name = name.ok_or_else(|| {
            Error::input("calculate: each of images needs a name other than \"image\" that the expression uses, as in dark=dark.tif.")
        })?;
            let mut other = other.clone();
            for (earlier_name, earlier) in &images {
                other = match_input(call, (earlier_name, earlier.info()), (name, &other))?;
            }
            images.push((name, other));
        }
        let mut values: Vec<_> = images.iter().map(|(name, image)| (*name, image.into())).collect();
        if !used.contains(&"image") {
            values.insert(0, ("image", image.into()));
        }
        let evaluate =
            if call.is_from_recipe() { parse::evaluate } else { parse::evaluate_strictly };
        evaluate(expression, &values)?.to_image()
    }
}

/// Limit the values to a range.
#[operation(by_hand, shift_invariant, ignores_axis_names)]
pub struct Clip {
    /// The lowest value.
    #[param(min = f64::NEG_INFINITY, max = f64::INFINITY)]
    pub min: Option<Scalar>,
    /// The highest value.
    #[param(min = f64::NEG_INFINITY, max = f64::INFINITY)]
    pub max: Option<Scalar>,
}

impl Operation for Clip {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let low = self.min.and_then(|min| limit(min, f64::NEG_INFINITY));
        let high = self.max.and_then(|max| limit(max, f64::INFINITY));
        if self.min.or(self.max).is_none() {
            return Err(Error::input("clip needs min, max or both."));
        } else if let Some((low, _)) =
            low.zip(high).filter(|(low, high)| low.to_f64() > high.to_f64())
        {
            return Err(call.refuse("max", &format!("at least min, {}", low.to_f64())));
        }
        let mut term = Term::from(image);
        for (function, limit) in [("maximum", low), ("minimum", high)] {
            if let Some(limit) = limit {
                term = functions::call(function, &[term, limit.into()])?;
            }
        }
        term.to_image()
    }
}

/// None if the limit has no effect. `2.0` is treated like `2`, so it also keeps an integer type.
fn limit(given: Scalar, unlimited: f64) -> Option<Number> {
    match given {
        Scalar::Whole(whole) => Some(Number::whole(whole)),
        Scalar::Real(real) if real.to_bits() == unlimited.to_bits() => None,
        Scalar::Real(real) if real.fract() == 0.0 && real.abs() < 1e20 => {
            Some(Number::whole(real as i128))
        }
        Scalar::Real(real) => Some(Number::Real(real)),
    }
}

/// One value for each timepoint and channel of `like`.
pub fn by_volume(like: &ImageInfo, values: impl IntoIterator<Item = f64>) -> Term {
    let axes = like.axes.iter().filter(|axis| !axis.is_spatial()).collect();
    let info = ImageInfo::new(axes, [like.shape[0], like.shape[1], 1, 1, 1], DType::F32);
    (&Image::of_values(info, values.into_iter().map(|value| value as f32).collect())).into()
}
