// Sums each object in a table with a row for every label of every volume; see sums.rs. A thread has
// BAND voxels of a column, so that neighbouring threads read neighbouring memory.

#define COLUMN_PARAMETERS INPUT(LABEL) labels, INPUT(KEY) values, u32 threads, u32 depth, u32 height, u32 width, \
    u32 label_channels, u32 t_stride, u32 c_stride, u32 channels

// Finds this thread's voxels. `starts` and `ends` get a bit for the first and last of each run.
#define FIND_RUNS                                                                                          \
    const u32 own = min(THREAD_INDEX, threads - 1), bands = (height + BAND - 1) / BAND;                    \
    const u32 x = own % width, top = own / width % bands * BAND, plane = own / width / bands;              \
    const u32 z = plane % depth, volume = plane / depth, first = (plane * height + top) * width + x;       \
    const u32 size = THREAD_INDEX < threads ? min(height - top, (u32)BAND) : 0;                            \
    const u32 first_volume = volume / label_channels * t_stride + volume % label_channels * c_stride;      \
    u32 starts = 0, ends = 0;                                                                              \
    LABEL column[BAND + 1];                                                                                \
    UNROLL for (u32 y = 0; y <= BAND; y++) column[y] = y < size ? labels[first + y * width] : 0;           \
    UNROLL for (u32 y = 0; y < BAND; y++) {                                                                \
        starts |= (u32)(column[y] && (y == 0 || column[y] != column[y > 0 ? y - 1 : 0])) << y;             \
        ends |= (u32)(column[y] && column[y] != column[y + 1]) << y;                                       \
    }

#define LOWEST_BIT(bits) COUNT_ONES(~(bits) & ((bits) - 1))
#define VALUE_AT(channel, y) values[(((first_volume + (channel)) * depth + z) * height + top + (y)) * width + x]

// Raises four words. The first two are the lowest label inverted, and the highest. For float32, the
// third is EXPONENTS less the exponent of the lowest bit of any value, and the fourth is EXPONENTS
// plus an exponent above all values.
KERNEL find_ranges(u32 first_group, COLUMN_PARAMETERS, OUTPUT(u32) ranges) {
    SHARED u32 of_group[4];
    if (THREAD_IN_GROUP < 4) of_group[THREAD_IN_GROUP] = 0;
    BARRIER;
    FIND_RUNS
    u32 found[4] = {0, 0, 0, 0};
    for (; starts; starts &= starts - 1, ends &= ends - 1) {
        const u32 label = (u32)min((u64)labels[first + LOWEST_BIT(starts) * width], (u64)0xffffffffu);
        found[0] = max(found[0], ~label);
        found[1] = max(found[1], label);
#if IS_F32
        for (u32 channel = 0; channel < channels; channel++) {
            for (u32 y = LOWEST_BIT(starts); y <= LOWEST_BIT(ends); y++) {
                const u32 bits = VALUE_AT(channel, y), mantissa = mantissa_of_f32(bits);
                if (!mantissa) continue;
                found[2] = max(found[2], (u32)(EXPONENTS - exponent_of_f32(bits)) - LOWEST_BIT(mantissa));
                found[3] = max(found[3], (u32)(EXPONENTS + exponent_of_f32(bits) + 24));
            }
        }
#endif
    }
    UNROLL for (u32 nth = 0; nth < 4; nth++) {
        if (found[nth]) ATOMIC_MAX(&of_group[nth], found[nth]);
    }
    BARRIER;
    if (THREAD_IN_GROUP < 4 && of_group[THREAD_IN_GROUP]) ATOMIC_MAX(&ranges[THREAD_IN_GROUP], of_group[THREAD_IN_GROUP]);
}

KERNEL clear_table(u32 first_group, OUTPUT(u32) table, u32 count) {
    FOR_EACH_OUTPUT(u32, table, count, outputs[nth] = 0;)
}

// Adds a number of 128 bits to `count` words, lowest first. 64-bit atomics are optional.
FUNCTION void add_wide(GLOBAL_POINTER(u32) words, u32 count, u64 low, u64 high) {
    u64 carry = 0;
    UNROLL for (u32 nth = 0; nth < 4; nth++) {
        if (nth >= count) break;
        const u64 term = carry + (u32)((nth < 2 ? low : high) >> (nth % 2 * 32));
        carry = term >> 32;
        if ((u32)term) carry += ATOMIC_ADD(words + nth, (u32)term) > ~(u32)term;
    }
}

// Adds `sum * factor + more` in two's complement.
FUNCTION void add_weighted(GLOBAL_POINTER(u32) words, i64 sum, u64 factor, i64 more) {
    const u64 low = (u64)sum * factor + (u64)more;
    add_wide(words, 4, low, MULTIPLY_HIGH_64(sum, factor) - (sum < 0 ? factor : 0) - (more < 0) + (low < (u64)more));
}

KERNEL sum_objects(u32 first_group, COLUMN_PARAMETERS, OUTPUT(u32) table, u32 first_label, u32 label_count,
       u32 row_words, u32 unit, u32 first_copy, u32 copies, ORDER_PARAMETERS) {
    FIND_RUNS
    for (; starts; starts &= starts - 1, ends &= ends - 1) {
        const u32 start = LOWEST_BIT(starts), count = LOWEST_BIT(ends) + 1 - start, y = top + start;
        u32 place = volume * label_count + (u32)labels[first + start * width] - first_label;
        if (place < COPIED_ROWS && copies) place = first_copy + place * copies + THREAD_INDEX % copies;
        GLOBAL_POINTER(u32) row = table + (HEADER_WORDS + place * row_words);
        ATOMIC_ADD(row, count);
        const u32 bounds[6] = {~z, ~y, ~x, z, y + count - 1, x};
        UNROLL for (u32 nth = 0; nth < 6; nth++) {
            if (bounds[nth]) ATOMIC_MAX(row + 1 + nth, bounds[nth]);
        }
        row += 7;
        const u64 n = count, steps = count * (count - 1) / 2, ys = n * y + steps;
#if HAS_SUMS
        const u64 sums[3] = {n * z, ys, n * x};
        UNROLL for (u32 nth = 0; nth < 3; nth++, row += 2) add_wide(row, 2, sums[nth], 0);
#endif
#if HAS_PRODUCTS
        const u64 squared_ys = n * y * y + 2 * steps * y + (count - 1) * count * (2 * count - 1) / 6;
        const u64 products[6] = {n * z * z, z * ys, n * z * x, squared_ys, ys * x, n * x * x};
        UNROLL for (u32 nth = 0; nth < 6; nth++, row += 2) add_wide(row, 2, products[nth], 0);
#endif
        for (u32 channel = 0; channel < channels; channel++) {
            WholeSums own = {0, 0, 0};
            i64 along = 0;
            u32 low = 0, high = 0;
            for (u32 nth = 0; nth < count; nth++) {
                const KEY bits = VALUE_AT(channel, start + nth);
#if IS_F32
                const i64 value = aligned_f32(bits, (i32)unit);
#else
                const i64 value = (VALUE)bits;
#endif
                low = max(low, ~(u32)key_of(bits, ORDER));
                high = max(high, (u32)key_of(bits, ORDER));
                add_whole(&own, value);
                along += value * nth;
            }
            ATOMIC_MAX(row, low);
            ATOMIC_MAX(row + 1, high);
            add_wide(row + 2, 3, own.sum, own.sum >> 63);
            row += 5;
#if HAS_SQUARES
            add_wide(row, 4, own.squares_low, own.squares_high);
            row += 4;
#endif
#if HAS_WEIGHTED
            add_weighted(row, own.sum, z, 0);
            add_weighted(row + 4, own.sum, y, along);
            add_weighted(row + 8, own.sum, x, 0);
            row += 12;
#endif
        }
    }
}
