// Converts FROM to TO. Values round and saturate, and `warning_flag` is raised if any did not fit.

FUNCTION TO converted(FROM value, i32 *clipped) {
#if IS_EXACT
    return (TO)value;
#elif TO_BOOL
    return FOR_TYPE(number_of_, FROM)(value).mantissa != 0;
#elif defined(HIGHEST)
    // From float32 to integers that it holds. NaN fails both comparisons.
    const f32 whole = rint(value);
    if (whole >= LOWEST && whole <= HIGHEST) return (TO)(i32)whole;
    *clipped = 1;
    return whole < LOWEST ? LOWEST : whole > HIGHEST ? HIGHEST : 0;
#else
    Number number = FOR_TYPE(number_of_, FROM)(value);
#if TO_FLOAT_BITS
    const Number largest = TO_FLOAT_BITS == 16 ? number_of_f16(0x7bff) : unpack_float(0x7f7fffff, 23, 8);
    const i32 is_beyond = number.exponent > largest.exponent ||
                          (number.exponent == largest.exponent && number.mantissa > largest.mantissa);
    if (is_beyond && number.exponent < EXPONENT_OF_INFINITY) {
        number.mantissa = largest.mantissa;
        number.exponent = largest.exponent;
        *clipped = 1;
    }
#endif
    return FOR_TYPE(number_to_, TO)(number, clipped);
#endif
}

KERNEL convert(u32 first_group, INPUT(FROM) from, OUTPUT(TO) to, u32 count
#if CAN_CLIP
       , OUTPUT(u32) warning_flag
#endif
) {
    i32 clipped = 0;
    FOR_EACH_OUTPUT(TO, to, count, outputs[nth] = converted(from[index], &clipped);)
#if CAN_CLIP
    if (clipped) ATOMIC_OR(warning_flag, 1u);
#endif
}
