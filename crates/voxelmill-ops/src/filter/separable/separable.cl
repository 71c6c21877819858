// One pass of a separable filter over an array [outer][from_length][inner], along its middle axis.
// Output i sums weights[k] * from[table[i + k]] in the order of k; a negative entry means `outside`.
// Sums restart every TAPS_PER_SUM taps, which keeps float32 accurate for long kernels.

#define PASS_PARAMETERS INPUT(FROM) from, OUTPUT(f32) to, INPUT(u32) constants, u32 table_start, u32 weights_start, \
    u32 taps, u32 outer, u32 from_length, u32 to_length, u32 inner, f32 outside
#define ENTRY(at) ((i32)constants[table_start + (at)])
#define WEIGHT(tap) FLOAT_OF_BITS(constants[weights_start + (tap)])
#define LOAD(index) FOR_TYPE(f32_of_, FROM)(from[index])

// Along z or y. A thread makes RUN outputs from a window that slides through registers, so each
// load serves RUN sums, and neighbouring threads read neighbouring voxels.
KERNEL pass_across_rows(u32 first_group, PASS_PARAMETERS) {
    const u32 runs = (to_length + RUN - 1) / RUN, line = THREAD_INDEX / inner, within = THREAD_INDEX % inner;
    const u32 block = line / runs, first = line % runs * RUN, last_entry = to_length + taps - 2;
    if (block >= outer) return;
    const u32 column = block * from_length * inner + within;

    f32 window[RUN], sums[RUN], totals[RUN];
    UNROLL for (u32 i = 0; i < RUN; i++) {
        const i32 entry = ENTRY(min(first + i, last_entry));
        window[i] = entry < 0 ? outside : LOAD(column + entry * inner);
        sums[i] = totals[i] = 0.0f;
    }
    for (u32 base = 0; base < taps; base += RUN) {
        UNROLL for (u32 k = 0; k < RUN; k++) {
            if (base + k < taps) {
                const f32 weight = WEIGHT(base + k);
                UNROLL for (u32 i = 0; i < RUN; i++) sums[i] = fma(weight, window[(k + i) % RUN], sums[i]);
                const i32 entry = ENTRY(min(first + base + k + RUN, last_entry));
                window[k] = entry < 0 ? outside : LOAD(column + entry * inner);
            }
        }
        if ((base + RUN) % TAPS_PER_SUM == 0) {
            UNROLL for (u32 i = 0; i < RUN; i++) {
                totals[i] += sums[i];
                sums[i] = 0.0f;
            }
        }
    }
    UNROLL for (u32 i = 0; i < RUN; i++) {
        if (first + i < to_length) to[(block * to_length + first + i) * inner + within] = totals[i] + sums[i];
    }
}

// Along x, where `inner` is 1: one output per thread.
KERNEL pass_along_rows(u32 first_group, PASS_PARAMETERS) {
    const u32 index = THREAD_INDEX, row = index / to_length, x = index % to_length;
    if (row >= outer) return;
    const u32 row_start = row * from_length;
    // Entries rise by at most one, so a window that spans its full length has no edge in it.
    const i32 leftmost = ENTRY(x);
    const i32 is_interior = leftmost >= 0 && ENTRY(x + taps - 1) - leftmost == (i32)taps - 1;

    f32 total = 0.0f;
    for (u32 base = 0; base < taps; base += TAPS_PER_SUM) {
        const u32 end = min(base + TAPS_PER_SUM, taps);
        f32 sum = 0.0f;
        if (is_interior) {
            for (u32 k = base; k < end; k++) sum = fma(WEIGHT(k), LOAD(row_start + leftmost + k), sum);
        } else {
            for (u32 k = base; k < end; k++) {
                const i32 entry = ENTRY(x + k);
                sum = fma(WEIGHT(k), entry < 0 ? outside : LOAD(row_start + entry), sum);
            }
        }
        total += sum;
    }
    to[index] = total;
}
