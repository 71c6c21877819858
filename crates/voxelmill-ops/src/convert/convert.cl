// Converts FROM to TO. Integers round and saturate, and `alarm` is raised if any did not fit.

KERNEL convert(u32 first_group, INPUT(FROM) from, OUTPUT(TO) to, u32 count
#if CAN_CLIP
       , OUTPUT(u32) alarm
#endif
) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const Number number = FOR_TYPE(number_of_, FROM)(from[index]);
#if TO_BOOL
    to[index] = number.mantissa != 0;
#else
    i32 clipped = 0;
    to[index] = FOR_TYPE(number_to_, TO)(number, &clipped);
#if CAN_CLIP
    if (clipped) ATOMIC_OR(alarm, 1u);
#endif
#endif
}
