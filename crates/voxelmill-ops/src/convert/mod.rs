//! Changing the element type, without rescaling.

use voxelmill_core::{Cover, DType, Error, Result};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::contract::{CpuWork, GpuWork, Part, Properties, Tiled, WarningFlag};
use voxelmill_engine::{Correction, Image};

use crate::common::element::{Element, NUMBERS_CL, kernel_type, with_element};
use crate::common::{PER_THREAD, elements, elements_mut, with_simd};
use crate::declare::{Call, Operation, operation};

/// Change the element type, without rescaling.
///
/// Conversion to an integer type rounds, with ties to even, and saturates; NaN becomes 0. A
/// narrower float saturates at its largest finite value. A `ClippingWarning` says if any value did
/// not fit. Conversion to bool is ``!= 0``.
///
/// # Examples
/// ```python
/// >>> vm.astype(np.array([0.4, 0.6, 254.5]), np.uint8).tolist()
/// [0, 1, 254]
/// ```
#[operation(shift_invariant, ignores_axis_names)]
pub struct Astype {
    /// The new type.
    pub dtype: DType,
}

impl Operation for Astype {
    fn build(&self, image: &Image, _: &Call<'_>) -> Result<Image> {
        converted(image, self.dtype)
    }
}

/// Values pass through a wide type in batches, which takes 24 loops instead of 144.
const BATCH: usize = 512;

const NO_OVERFLOW: Correction = Correction {
    key: "floats saturate",
    reason: "conversion to a narrower float, which turned large values into infinities",
};

pub fn converted(image: &Image, to: DType) -> Result<Image> {
    let info = image.info();
    if to == info.dtype {
        return Ok(image.clone());
    }
    let is_labels =
        info.is_labels && !matches!(to, DType::Bool | DType::F16 | DType::F32 | DType::F64);
    let step = Convert { from: info.dtype, to, is_labels };
    let can_overflow = step.float_limit().is_some();
    let result = Image::tiled(
        step,
        std::slice::from_ref(image),
        voxelmill_core::ImageInfo { dtype: to, is_labels, ..info.clone() },
    )?;
    Ok(if can_overflow { result.corrected(NO_OVERFLOW) } else { result })
}

struct Convert {
    from: DType,
    to: DType,
    /// Clipping labels would merge different objects, so for labels it is an error.
    is_labels: bool,
}

/// The lowest and highest value of an integer type.
fn whole_range(dtype: DType) -> [i128; 2] {
    let count = 1 << (8 * dtype.size());
    if dtype.is_signed_integer() { [-count / 2, count / 2 - 1] } else { [0, count - 1] }
}

impl Convert {
    /// Whether it is from integers, all of which a plain cast keeps.
    fn is_exact(&self) -> bool {
        let [lowest, highest] = whole_range(self.from);
        match self.to {
            _ if self.from.is_float() || self.from == DType::Bool => false,
            DType::F32 => self.from.size() <= 2,
            DType::Bool | DType::F16 | DType::F64 => false,
            to => whole_range(to)[0] <= lowest && highest <= whole_range(to)[1],
        }
    }

    fn refuse_merged_labels(&self, is_clipped: bool) -> Result<()> {
        if !(self.is_labels && is_clipped) {
            return Ok(());
        }
        Err(Error::input(format!(
            "Some labels do not fit {}, so their objects would become one. Use a wider type, or relabel first if there are few enough objects.",
            self.to
        )))
    }

    /// The largest finite value of the output type, if that is a float type whose range does not
    /// cover the input type's.
    fn float_limit(&self) -> Option<f64> {
        match (self.from, self.to) {
            (DType::Bool | DType::U8 | DType::I8 | DType::I16, _) => None,
            (_, DType::F16) => Some(half::f16::MAX.into()),
            (DType::F64, DType::F32) => Some(f32::MAX.into()),
            _ => None,
        }
    }

    /// Converts through `W`, which holds every input value exactly. Says whether any was clipped.
    fn convert_through<W: Wide>(&self, from: &[u8], to: &mut [u8]) -> bool {
        let mut wide = [W::default(); BATCH];
        let mut clipped = false;
        for (from, to) in
            from.chunks(BATCH * self.from.size()).zip(to.chunks_mut(BATCH * self.to.size()))
        {
            with_element!(self.from, T => widen::<T, W>(elements(from), &mut wide));
            if let Some(limit) = self.float_limit() {
                clipped |= saturate(&mut wide[..from.len() / self.from.size()], limit);
            }
            if self.to == DType::Bool {
                to.iter_mut()
                    .zip(&wide)
                    .for_each(|(to, wide)| *to = u8::from(*wide != W::default()));
            } else {
                clipped |= with_element!(self.to, T => narrow::<W, T>(&wide, elements_mut(to)));
            }
        }
        clipped
    }
}

trait Wide: Copy + Default + PartialEq {
    fn of(value: impl Element) -> Self;

    fn to<T: Element>(self) -> (T, bool);

    /// Clamps a finite value to ±`limit`, and says whether it was out of range. Other values are
    /// unchanged.
    fn within(self, limit: f64) -> (Self, bool);
}

impl Wide for f64 {
    #[inline(always)]
    fn of(value: impl Element) -> Self {
        value.to_f64()
    }

    #[inline(always)]
    fn to<T: Element>(self) -> (T, bool) {
        T::from_f64(self)
    }

    #[inline(always)]
    fn within(self, limit: f64) -> (Self, bool) {
        let is_beyond = self.abs() > limit && self.is_finite();
        (if is_beyond { limit.copysign(self) } else { self }, is_beyond)
    }
}

impl Wide for i128 {
    fn of(value: impl Element) -> Self {
        value.to_integer()
    }

    fn to<T: Element>(self) -> (T, bool) {
        T::from_integer(self)
    }

    fn within(self, limit: f64) -> (Self, bool) {
        let clipped = self.clamp(-limit as Self, limit as Self);
        (clipped, clipped != self)
    }
}

fn widen<T: Element, W: Wide>(from: &[T], to: &mut [W]) {
    with_simd!(_ => for (to, &from) in to.iter_mut().zip(from) {
        *to = W::of(from);
    });
}

fn saturate<W: Wide>(values: &mut [W], limit: f64) -> bool {
    let mut any_clipped = false;
    with_simd!(_ => for value in values.iter_mut() {
        let clipped;
        (*value, clipped) = value.within(limit);
        any_clipped |= clipped;
    });
    any_clipped
}

fn narrow<W: Wide, T: Element>(from: &[W], to: &mut [T]) -> bool {
    let mut any_clipped = false;
    with_simd!(_ => for (to, &from) in to.iter_mut().zip(from) {
        let clipped;
        (*to, clipped) = from.to();
        any_clipped |= clipped;
    });
    any_clipped
}

impl Tiled for Convert {
    fn describe(&self) -> String {
        format!("conversion to {}", self.to)
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        part.region.into()
    }

    fn properties(&self) -> Properties {
        let Self { from, to, .. } = self;
        let is_whole = !to.is_float() && *to != DType::Bool;
        let can_clip = self.float_limit().is_some() || (is_whole && !self.is_exact());
        if !can_clip {
            return Properties::default();
        }
        let nan = if from.is_float() && !to.is_float() { " (NaN becomes 0)" } else { "" };
        let message = format!(
            "Some {from} values do not fit {to} and were clipped{nan}. Use a wider type to keep them."
        );
        Properties { warning_flag: WarningFlag::clipped(message), ..Properties::default() }
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let from = work.inputs[0].data;
        *work.warning_flag |= match self.from {
            DType::U64 | DType::I64 => self.convert_through::<i128>(from, work.output),
            _ => self.convert_through::<f64>(from, work.output),
        };
        self.refuse_merged_labels(*work.warning_flag)
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let mut kernel = Kernel::new(
            "convert",
            &[NUMBERS_CL, include_str!("convert.cl")],
            work.stream.limits().group_size,
        )
        .define("FROM", kernel_type(self.from))
        .define("TO", kernel_type(self.to))
        .define("TO_BOOL", u8::from(self.to == DType::Bool))
        .define("TO_FLOAT_BITS", if self.float_limit().is_some() { 8 * self.to.size() } else { 0 })
        .define("IS_EXACT", u8::from(self.is_exact()))
        .define("PER_THREAD", PER_THREAD)
        .define("CAN_CLIP", u8::from(work.warning_flag.is_some()));
        if self.from == DType::F32 && !self.to.is_float() && self.to.size() <= 2 {
            let [lowest, highest] = whole_range(self.to);
            kernel = kernel.define("LOWEST", lowest).define("HIGHEST", highest);
        }
        let count = work.part.region.voxels();
        let mut args =
            vec![Arg::Buffer(work.inputs[0].data), Arg::Buffer(work.output), Arg::Size(count)];
        args.extend(work.warning_flag.map(Arg::Buffer));
        work.stream.launch(&kernel, kernel.groups_for(count.div_ceil(PER_THREAD)), 1, &args)?;
        // Read now, before the tile is written.
        let is_clipped = match work.warning_flag.filter(|_| self.is_labels) {
            Some(warning_flag) => work.stream.download_words(warning_flag)? != [0],
            None => false,
        };
        self.refuse_merged_labels(is_clipped)
    }
}
