// A fused expression. STEPS defines v0, v1, ... by the functions here and in wide.cl and floats.cl,
// and PARAMETERS lists its inputs and constants; see gpu.rs. A step's class holds its result, so
// nothing overflows.

#define INTEGER_STEPS(T)                                                                 \
    FUNCTION T constant_##T(u64 bits) { return (T)bits; }                                \
    FUNCTION T add_##T(T a, T b) { return a + b; }                                       \
    FUNCTION T subtract_##T(T a, T b) { return a - b; }                                  \
    FUNCTION T multiply_##T(T a, T b) { return a * b; }                                  \
    FUNCTION T minimum_##T(T a, T b) { return min(a, b); }                               \
    FUNCTION T maximum_##T(T a, T b) { return max(a, b); }                               \
    FUNCTION T negative_##T(T a) { return -a; }                                          \
    FUNCTION T absolute_##T(T a) { return a < 0 ? -a : a; }                              \
    FUNCTION T less_##T(T a, T b) { return a < b; }                                      \
    FUNCTION T less_equal_##T(T a, T b) { return a <= b; }                               \
    FUNCTION T equal_##T(T a, T b) { return a == b; }                                    \
    FUNCTION T where_##T(T condition, T a, T b) { return condition ? a : b; }            \
    FUNCTION T and_##T(T a, T b) { return a & b; }                                       \
    FUNCTION T or_##T(T a, T b) { return a | b; }                                        \
    FUNCTION T xor_##T(T a, T b) { return a ^ b; }                                       \
    FUNCTION T floor_divide_##T(T a, T b) { return b ? a / b - (a % b && (a ^ b) < 0) : 0; } \
    FUNCTION T remainder_##T(T a, T b) {                                                 \
        const T rest = b == 0 || b == -1 ? 0 : a % b;                                    \
        return rest && (rest ^ b) < 0 ? rest + b : rest;                                 \
    }
INTEGER_STEPS(i32)
INTEGER_STEPS(i64)

#define load_u8 (i32)
#define load_i8 (i32)
#define load_u16 (i32)
#define load_i16 (i32)
#define load_i32 (i32)
#define load_u32 (i64)
#define load_i64 (i64)
#define i32_to_i64 (i64)
#define i64_to_i32 (i32)

// An input that is broadcast has a stride of zero along the axes that it lacks.
#define STRIDES(n) u32 t_stride##n, u32 c_stride##n, u32 z_stride##n, u32 y_stride##n, u32 x_stride##n
#define REPEATED(n) (t * t_stride##n + c * c_stride##n + z * z_stride##n + y * y_stride##n + x * x_stride##n)

KERNEL pointwise(u32 first_group, OUTPUT(TO) to, u32 count, u32 to_c, u32 to_z, u32 to_y, u32 to_x PARAMETERS) {
    i32 clipped = 0;
#define VALUE                                                                                           \
    const u32 row = index / to_x, plane = row / to_y, volume = plane / to_z;                            \
    const u32 t = volume / to_c, c = volume % to_c, z = plane % to_z, y = row % to_y, x = index % to_x; \
    STEPS                                                                                               \
    outputs[nth] = (TO)RESULT;
    FOR_EACH_OUTPUT(TO, to, count, VALUE)
#if CAN_CLIP
    if (clipped) ATOMIC_OR(warning_flag, 1u);
#endif
}
