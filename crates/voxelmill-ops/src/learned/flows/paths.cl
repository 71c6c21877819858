// Following flows, and counting where the paths end. paths.rs describes the words.

#if DIMENSIONS == 2
#define STEP u32
#define END_WORD(z, y, x) ((u32)((y) + 0x8000) << 16 | (u32)((x) + 0x8000))
#define END_Z(word) 0
#define END_Y(word) (((word) >> 16) - 0x8000)
#define END_X(word) (((word) & 0xffff) - 0x8000)
#else
#define STEP u64
#define END_WORD(z, y, x) ((u32)((z) + 0x200) << 22 | (u32)((y) + 0x400) << 11 | (u32)((x) + 0x400))
#define END_Z(word) (((word) >> 22) - 0x200)
#define END_Y(word) (((word) >> 11 & 0x7ff) - 0x400)
#define END_X(word) (((word) & 0x7ff) - 0x400)
#endif
#define FRACTION 12
#define STRAY 0xffffffffu
#define COMPONENT(step, axis) ((i32)(i16)((step) >> (16 * (axis))))

KERNEL pack_steps(u32 first_group, u32 count, INPUT(f32) flows, INPUT(f32) logits, OUTPUT(STEP) field, u32 volume,
       f32 threshold, f32 to_step) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const u32 first = index / volume * (DIMENSIONS - 1) * volume + index;
    STEP packed = 1;
    UNROLL for (u32 axis = 0; axis < DIMENSIONS; axis++) {
        const f32 flow = flows[first + (DIMENSIONS - 1 - axis) * volume] * to_step;
        const i32 rounded = flow == flow ? (i32)rint(fmin(fmax(flow, -32768.0f), 32767.0f)) : 0;
        packed |= (STEP)(u16)rounded << (16 * axis);
    }
    field[index] = logits[index] > threshold ? packed : 0;
}

// The list starts with its length. Its order varies, and no result depends on that.
KERNEL list_foreground(u32 first_group, u32 count, INPUT(STEP) field, OUTPUT(u32) list, OUTPUT(u32) ends, TILE) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    PLACE_OF_OWN(index);
    ends[index] = 0;
    if (field[HELD_INDEX(t, z, y, x)]) list[1 + ATOMIC_ADD(list, 1u)] = index;
}

FUNCTION i32 between(i32 one, i32 other, i32 share) {
    return one + (((other - one) * share + (1 << (FRACTION - 1))) >> FRACTION);
}

KERNEL follow_paths(u32 first_group, u32 count, INPUT(STEP) field, INPUT(u32) list, OUTPUT(u32) ends, TILE, u32 steps,
       u32 reach) {
    if (THREAD_INDEX >= count) return;
    const u32 index = list[1 + THREAD_INDEX];
    PLACE_OF_OWN(index);
    const u32 start = HELD_INDEX(t, z, y, x);
    const u32 at[3] = {x, y, z}, lengths[3] = {held_width, held_height, held_depth};
    const u32 strides[3] = {1, held_width, held_width * held_height};
    i32 low[3], high[3], moves[3], furthest = 0;
    UNROLL for (u32 axis = 0; axis < 3; axis++) {
        low[axis] = -(i32)(min(at[axis], reach + 1) << FRACTION);
        high[axis] = (i32)(min(lengths[axis] - 1 - at[axis], reach + 1) << FRACTION);
        moves[axis] = 0;
    }
    for (u32 taken = 0; taken < steps; taken++) {
        u32 first = start, next[3];
        i32 shares[3];
        UNROLL for (u32 axis = 0; axis < 3; axis++) {
            first += (u32)(moves[axis] >> FRACTION) * strides[axis];
            next[axis] = moves[axis] < high[axis] ? strides[axis] : 0;
            shares[axis] = moves[axis] & ((1 << FRACTION) - 1);
        }
        STEP corners[1 << DIMENSIONS];
        UNROLL for (u32 corner = 0; corner < 1 << DIMENSIONS; corner++) {
            corners[corner] = field[first + (corner & 1 ? next[0] : 0) + (corner & 2 ? next[1] : 0) + (corner & 4 ? next[2] : 0)];
        }
#define IN_ROW(corner) between(COMPONENT(corners[corner], axis), COMPONENT(corners[corner + 1], axis), shares[0])
        UNROLL for (u32 axis = 0; axis < DIMENSIONS; axis++) {
            i32 change = between(IN_ROW(0), IN_ROW(2), shares[1]);
#if DIMENSIONS == 3
            change = between(change, between(IN_ROW(4), IN_ROW(6), shares[1]), shares[2]);
#endif
            moves[axis] = min(max(moves[axis] + change, low[axis]), high[axis]);
            furthest = max(furthest, max(moves[axis], -moves[axis]));
        }
    }
    const u32 word = END_WORD(moves[2] >> FRACTION, moves[1] >> FRACTION, moves[0] >> FRACTION);
    ends[index] = furthest > (i32)(reach << FRACTION) ? STRAY : word;
}

// `found` is the number of bins, whether a path strayed, and then each bin's index and count.
KERNEL count_ends(u32 first_group, u32 count, INPUT(u32) ends, OUTPUT(u32) counts, OUTPUT(u32) found, TILE) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const u32 word = ends[index];
    if (word == STRAY) ATOMIC_OR(found + 1, 1u);
    if (word == 0 || word == STRAY) return;
    PLACE_OF_HELD(index);
    const u32 end_z = z + END_Z(word), end_y = y + END_Y(word), end_x = x + END_X(word);
    if (IS_OWN(end_z, end_y, end_x)) ATOMIC_ADD(counts + OWN_INDEX(t, end_z, end_y, end_x), 1u);
}

KERNEL list_bins(u32 first_group, u32 count, INPUT(u32) counts, OUTPUT(u32) found, u32 least) {
    const u32 index = THREAD_INDEX;
    if (index >= count || counts[index] < least) return;
    const u32 nth = ATOMIC_ADD(found, 1u);
    found[2 + 2 * nth] = index;
    found[3 + 2 * nth] = counts[index];
}

// The row of `table` whose first word is `key`, or `rows`. The first words ascend.
FUNCTION u32 find_row(GLOBAL_POINTER(const u32) table, u32 rows, u32 row_words, u32 key) {
    u32 low = 0, high = rows;
    while (low < high) {
        const u32 middle = low + (high - low) / 2;
        if (table[middle * row_words] < key) low = middle + 1;
        else high = middle;
    }
    return low < rows && table[low * row_words] == key ? low : rows;
}

KERNEL label_ends(u32 first_group, u32 count, INPUT(u32) ends, INPUT(u32) owners, OUTPUT(u32) labels, TILE, u32 rows) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const u32 word = ends[index];
    u32 row = rows;
    if (word != 0 && word != STRAY) {
        PLACE_OF_OWN(index);
        row = find_row(owners, rows, 2, HELD_INDEX(t, z + END_Z(word), y + END_Y(word), x + END_X(word)));
    }
    labels[index] = row < rows ? owners[2 * row + 1] : 0;
}
