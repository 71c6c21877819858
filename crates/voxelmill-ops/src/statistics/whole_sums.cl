// Exact sums of up to 2^15 whole numbers of 48 bits, and float32 values as such numbers.

typedef struct {
    i64 sum;
    u64 squares_low, squares_high;
} WholeSums;

FUNCTION void add_whole(WholeSums *sums, i64 value) {
    const u64 magnitude = value < 0 ? -value : value, square = magnitude * magnitude;
    sums->sum += value;
    sums->squares_low += square;
    sums->squares_high += MULTIPLY_HIGH_64(magnitude, magnitude) + (sums->squares_low < square);
}

// How far a mantissa may be shifted.
#define MAX_ALIGNMENT 24

// The power of two of the mantissa's lowest bit.
FUNCTION i32 exponent_of_f32(u32 bits) { return max((i32)(bits >> 23 & 0xff), 1) - 150; }

FUNCTION u32 mantissa_of_f32(u32 bits) { return (bits & 0x7fffff) | (bits & 0x7f800000 ? 1 << 23 : 0); }

// A finite value that is a multiple of 2^unit, in that unit.
FUNCTION i64 aligned_f32(u32 bits, i32 unit) {
    const i32 shift = exponent_of_f32(bits) - unit;
    const i64 magnitude = (i64)(mantissa_of_f32(bits) >> min(max(-shift, 0), 31)) << max(shift, 0);
    return bits >> 31 ? -magnitude : magnitude;
}
