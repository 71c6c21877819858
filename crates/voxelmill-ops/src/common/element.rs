//! Dispatch from a `DType` to typed code, on the CPU and in kernels.

use half::f16;
use voxelmill_core::DType;

pub trait Element: bytemuck::Pod {
    fn to_f32(self) -> f32;

    fn to_f64(self) -> f64;

    /// Exact for integers; not called for floats.
    fn to_integer(self) -> i128;

    /// The nearest value, ties to even, and whether an integer type had to clip it.
    fn from_f64(value: f64) -> (Self, bool);

    fn from_integer(value: i128) -> (Self, bool);
}

macro_rules! widen_with_as {
    () => {
        #[inline(always)]
        fn to_f32(self) -> f32 {
            self as f32
        }

        #[inline(always)]
        fn to_f64(self) -> f64 {
            self as f64
        }

        #[inline(always)]
        fn to_integer(self) -> i128 {
            self as i128
        }
    };
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        #[allow(clippy::cast_lossless, reason = "one body serves every width")]
        impl Element for $integer {
            widen_with_as!();

            #[inline(always)]
            fn from_f64(value: f64) -> (Self, bool) {
                let rounded = value.round_ties_even();
                let fits = rounded >= Self::MIN as f64 && rounded < (Self::MAX as i128 + 1) as f64;
                if Self::BITS > 32 {
                    return (rounded as Self, !fits);
                }
                // A cast would not be vectorised. Adding this leaves the integer in the lowest bits.
                let shift = (3_u64 << 51) as f64;
                let clipped = rounded.clamp(Self::MIN as f64, Self::MAX as f64);
                let bits = if value.is_nan() { 0 } else { (clipped + shift).to_bits() };
                (bits as Self, !fits)
            }

            #[inline(always)]
            fn from_integer(value: i128) -> (Self, bool) {
                let clipped = value.clamp(Self::MIN.into(), Self::MAX.into());
                (clipped as Self, clipped != value)
            }
        }
    )*};
}
integers!(u8, i8, u16, i16, u32, i32, u64, i64);

macro_rules! floats {
    ($($float:ty),*) => {$(
        #[allow(clippy::cast_lossless, clippy::unnecessary_cast, reason = "one body serves every width")]
        impl Element for $float {
            widen_with_as!();

            #[inline(always)]
            fn from_f64(value: f64) -> (Self, bool) {
                (value as Self, false)
            }

            #[inline(always)]
            fn from_integer(value: i128) -> (Self, bool) {
                (value as Self, false)
            }
        }
    )*};
}
floats!(f32, f64);

impl Element for f16 {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        self.to_f32_const()
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.to_f32_const().into()
    }

    fn to_integer(self) -> i128 {
        self.to_f32_const() as i128
    }

    /// `f16::from_f64` rounds twice. Rounding the intermediate value to odd makes the final result
    /// correctly rounded.
    #[inline(always)]
    fn from_f64(value: f64) -> (Self, bool) {
        const DROPPED: u64 = (1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)) - 1;
        let bits = value.to_bits();
        let odd = bits & !DROPPED | if bits & DROPPED == 0 { 0 } else { DROPPED + 1 };
        (Self::from_f32_const(f64::from_bits(odd) as f32), false)
    }

    fn from_integer(value: i128) -> (Self, bool) {
        <Self as Element>::from_f64(value as f64)
    }
}

/// Evaluates `$work` with `$T` as the [`Element`] of `$dtype`. Booleans are bytes.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $work:expr) => {
        $crate::common::element::with_element!(@each $dtype, $T, $work;
            Bool u8, U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F16 half::f16, F32 f32, F64 f64)
    };
    (@each $dtype:expr, $T:ident, $work:expr; $($variant:ident $element:ty),*) => {
        match $dtype {
            $(voxelmill_core::DType::$variant => {
                type $T = $element;
                $work
            })*
            other => unreachable!("{other} has no element"),
        }
    };
}
pub(crate) use with_element;

/// The type's name in kernels that include `numbers.cl`.
pub fn kernel_type(dtype: DType) -> String {
    let class = if dtype.is_float() {
        'f'
    } else if dtype.is_signed_integer() {
        'i'
    } else {
        'u'
    };
    format!("{class}{}", 8 * dtype.size())
}

pub const NUMBERS_CL: &str = include_str!("numbers.cl");
