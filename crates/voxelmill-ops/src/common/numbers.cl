// Conversions between all element types, and float64 arithmetic, in integer instructions alone.
// Many GPUs have no float64, and some flush subnormals; this way all agree with the CPU exactly.
// Every CUDA card has IEEE float64, which gives the same bits sooner.

typedef u16 f16;
typedef u64 f64;

#define PASTE(prefix, type) prefix##type
// FOR_TYPE(number_of_, T) is number_of_u16 when T is u16.
#define FOR_TYPE(prefix, type) PASTE(prefix, type)

#define TOP_BIT ((u64)1 << 63)
#define EXPONENT_OF_ZERO (-(1 << 20))
#define EXPONENT_OF_INFINITY (1 << 20)
#define EXPONENT_OF_NAN (1 << 21)

// mantissa * 2^(exponent - 63), where the mantissa is zero or has its top bit set.
typedef struct {
    u64 mantissa;
    i32 exponent;
    i32 negative;
} Number;

FUNCTION Number special(i32 negative, i32 exponent) {
    Number number = {TOP_BIT, exponent, negative};
    return number;
}

// magnitude * 2^scale
FUNCTION Number normalised(i32 negative, u64 magnitude, i32 scale) {
    const i32 zeros = LEADING_ZEROS_64(magnitude);
    Number number = {magnitude << (zeros & 63), magnitude ? scale + 63 - zeros : EXPONENT_OF_ZERO, negative};
    return number;
}

// value / 2^shift to the nearest integer, ties to even.
FUNCTION u64 shift_rounding(u64 value, i32 shift) {
    if (shift == 0) return value;
    if (shift > 64) return 0;
    const u64 kept = value >> (shift - 1) >> 1, dropped = value << (64 - shift);
    return kept + (dropped > TOP_BIT || (dropped == TOP_BIT && (kept & 1)));
}

FUNCTION Number unpack_float(u64 bits, i32 fraction_bits, i32 exponent_bits) {
    const i32 negative = (i32)(bits >> (fraction_bits + exponent_bits)), all_ones = (1 << exponent_bits) - 1;
    const i32 field = (i32)(bits >> fraction_bits) & all_ones;
    const u64 unit = (u64)1 << fraction_bits, fraction = bits & (unit - 1);
    if (field == all_ones) return special(negative, fraction ? EXPONENT_OF_NAN : EXPONENT_OF_INFINITY);
    return normalised(negative, field ? fraction | unit : fraction, max(field, 1) - all_ones / 2 - fraction_bits);
}

FUNCTION u64 pack_float(Number number, i32 fraction_bits, i32 exponent_bits) {
    const i32 all_ones = (1 << exponent_bits) - 1, field = number.exponent + all_ones / 2;
    const u64 sign = (u64)number.negative << (fraction_bits + exponent_bits), infinity = (u64)all_ones << fraction_bits;
    if (number.exponent == EXPONENT_OF_NAN) return infinity | (u64)1 << (fraction_bits - 1);
    if (field >= all_ones) return sign | infinity;
    // The implicit leading one, and any carry from rounding, are added into the exponent field.
    const u64 rounded = shift_rounding(number.mantissa, 63 - fraction_bits + max(1 - field, 0));
    return sign | (((u64)(max(field, 1) - 1) << fraction_bits) + rounded);
}

// Rounds and saturates, in two's complement. NaN gives zero, and counts as clipped.
FUNCTION u64 pack_integer(Number number, i32 bits, i32 is_signed, i32 *clipped) {
    const u64 highest = ~(u64)0 >> (64 - bits + is_signed);
    const u64 limit = !number.negative ? highest : is_signed ? highest + 1 : 0;
    u64 magnitude = number.exponent > 63 ? 0 : shift_rounding(number.mantissa, 63 - number.exponent);
    if (number.exponent > 63 || magnitude > limit) {
        *clipped = 1;
        magnitude = number.exponent == EXPONENT_OF_NAN ? 0 : limit;
    }
    return number.negative ? 0 - magnitude : magnitude;
}

#define INTEGER_TYPE(type, bits, is_signed)                                                     \
    FUNCTION Number number_of_##type(type value) {                                              \
        const i32 negative = is_signed && (i64)value < 0;                                       \
        return normalised(negative, negative ? 0 - (u64)value : (u64)value, 0);                 \
    }                                                                                           \
    FUNCTION type number_to_##type(Number number, i32 *clipped) {                               \
        return (type)pack_integer(number, bits, is_signed, clipped);                            \
    }                                                                                           \
    FUNCTION f32 f32_of_##type(type value) { return (f32)value; }
INTEGER_TYPE(u8, 8, 0)
INTEGER_TYPE(i8, 8, 1)
INTEGER_TYPE(u16, 16, 0)
INTEGER_TYPE(i16, 16, 1)
INTEGER_TYPE(u32, 32, 0)
INTEGER_TYPE(i32, 32, 1)
INTEGER_TYPE(u64, 64, 0)
INTEGER_TYPE(i64, 64, 1)

FUNCTION Number number_of_f16(f16 value) { return unpack_float(value, 10, 5); }
FUNCTION Number number_of_f32(f32 value) { return unpack_float(BITS_OF_FLOAT(value), 23, 8); }
FUNCTION Number number_of_f64(f64 value) { return unpack_float(value, 52, 11); }
FUNCTION f16 number_to_f16(Number number, i32 *clipped) { return (f16)pack_float(number, 10, 5); }
FUNCTION f32 number_to_f32(Number number, i32 *clipped) { return FLOAT_OF_BITS(pack_float(number, 23, 8)); }
FUNCTION f64 number_to_f64(Number number, i32 *clipped) { return pack_float(number, 52, 11); }
FUNCTION f32 f32_of_f16(f16 value) { return number_to_f32(number_of_f16(value), 0); }
FUNCTION f32 f32_of_f32(f32 value) { return value; }
FUNCTION f32 f32_of_f64(f64 value) { return number_to_f32(number_of_f64(value), 0); }

// FOR_TYPE(f64_of_, T) rounds to the nearest. A NaN's payload is unspecified.
#define WIDENS_BY_NUMBER(type) FUNCTION f64 f64_of_##type(type value) { return number_to_f64(number_of_##type(value), 0); }
WIDENS_BY_NUMBER(f16)
FUNCTION f64 f64_of_f64(f64 value) { return value; }

#ifdef __CUDACC__

// The comment tells scripts/check_cuda.py that the instruction is meant.
#define FLOAT64(instruction, ...) asm(instruction "; // meant" : __VA_ARGS__)
#define WIDENS_AS(type, wide, name, kind) \
    FUNCTION f64 f64_of_##type(type value) { f64 bits; FLOAT64("cvt" name " %0, %1", "=l"(bits) : kind((wide)value)); return bits; }
#define WIDENS(type) WIDENS_AS(type, i64, ".rn.f64.s64", "l")
WIDENS_AS(u64, u64, ".rn.f64.u64", "l")
WIDENS_AS(f32, f32, ".f64.f32", "f")

FUNCTION f64 with_usual_nan(f64 value) { return (value & ~TOP_BIT) > (u64)0x7ff << 52 ? (u64)0xfff << 51 : value; }

FUNCTION f64 add_f64(f64 first, f64 second) {
    FLOAT64("add.rn.f64 %0, %0, %1", "+l"(first) : "l"(second));
    return with_usual_nan(first);
}

FUNCTION f64 multiply_f64(f64 first, f64 second) {
    FLOAT64("mul.rn.f64 %0, %0, %1", "+l"(first) : "l"(second));
    return with_usual_nan(first);
}

FUNCTION f32 square_root_f32(f64 value) {
    if ((value & ~TOP_BIT) >= (u64)0x7ff << 52) return f32_of_f64(value);
    f32 root;
    FLOAT64("sqrt.rn.f64 %0, %0", "+l"(value));
    FLOAT64("cvt.rn.f32.f64 %0, %1", "=f"(root) : "l"(value));
    return root > 0.0f ? root : 0.0f;
}

#else

#define WIDENS WIDENS_BY_NUMBER
WIDENS(u64)
WIDENS(f32)

FUNCTION f64 add_f64(f64 first, f64 second) {
    const i32 in_order = (first & ~TOP_BIT) >= (second & ~TOP_BIT);
    const Number large = number_of_f64(in_order ? first : second), small = number_of_f64(in_order ? second : first);
    const i32 subtracts = large.negative != small.negative;
    if (large.exponent >= EXPONENT_OF_INFINITY) {
        const i32 cancels = subtracts && small.exponent == EXPONENT_OF_INFINITY;
        return number_to_f64(cancels ? special(0, EXPONENT_OF_NAN) : large, 0);
    }
    // Ten spare low bits hold what alignment shifts out. The lowest is a sticky bit, set if more
    // was lost.
    const i32 shift = min(large.exponent - small.exponent + 1, 63);
    const u64 aligned = small.mantissa >> shift | (small.mantissa << (64 - shift) != 0);
    const u64 sum = subtracts ? (large.mantissa >> 1) - aligned : (large.mantissa >> 1) + aligned;
    return number_to_f64(normalised(large.negative && (sum || !subtracts), sum, large.exponent - 62), 0);
}

FUNCTION f64 multiply_f64(f64 first, f64 second) {
    const Number a = number_of_f64(first), b = number_of_f64(second);
    const i32 negative = a.negative != b.negative, highest = max(a.exponent, b.exponent);
    if (highest >= EXPONENT_OF_INFINITY) {
        return number_to_f64(special(negative, a.mantissa && b.mantissa ? highest : EXPONENT_OF_NAN), 0);
    }
    const u64 product = MULTIPLY_HIGH_64(a.mantissa, b.mantissa) | (a.mantissa * b.mantissa != 0);
    return number_to_f64(normalised(negative, product, a.exponent + b.exponent - 62), 0);
}

// Correctly rounded, which a GPU's own sqrt is not. Negative numbers give zero.
FUNCTION f32 square_root_f32(f64 value) {
    const Number number = number_of_f64(value);
    if (number.exponent >= EXPONENT_OF_INFINITY) return number_to_f32(number, 0);
    if (number.negative) return 0.0f;
    // square * 2^scale, with an even scale.
    const i32 shift = 1 - (number.exponent & 1), scale = number.exponent - 63 + shift;
    const u64 square = number.mantissa >> shift;
    u64 root = 0;
    for (u64 bit = (u64)1 << 31; bit; bit >>= 1) {
        if ((root | bit) * (root | bit) <= square) root |= bit;
    }
    return number_to_f32(normalised(0, root | (root * root != square), scale / 2), 0);
}

#endif

WIDENS(u8) WIDENS(i8) WIDENS(u16) WIDENS(i16) WIDENS(u32) WIDENS(i32) WIDENS(i64)

FUNCTION f64 subtract_f64(f64 first, f64 second) { return add_f64(first, second ^ TOP_BIT); }
