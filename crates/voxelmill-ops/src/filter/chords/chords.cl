// The highest key within nested chords; see mod.rs. A WORD holds PER_WORD keys of BITS bits, the
// first in its lowest. Keys are stored XORed with `invert`.

#define WORD_BITS (BITS * PER_WORD)
#define KEY_MASK ((WORD)~(WORD)0 >> (WORD_BITS - BITS))

#if BITS == 1
#define HIGHER(a, b) ((a) | (b))
#elif BITS == 8
#define HIGHER MAX_OF_BYTES
#elif BITS == 16
#define HIGHER MAX_OF_HALVES
#else
#define HIGHER max
#endif

// Pads a tile through one table for each axis, as gather.cl does. Each row starts a new word.
KERNEL pack_keys(u32 first_group, INPUT(KEY) from, OUTPUT(WORD) to, INPUT(i32) tables,
       u32 to_t, u32 to_c, u32 to_z, u32 to_y, u32 to_x, u32 from_c, u32 from_z, u32 from_y, u32 from_x,
       u64 outside, u64 invert, ORDER_PARAMETERS) {
    const u32 pitch = (to_x + PER_WORD - 1) / PER_WORD, runs = (pitch + RUN - 1) / RUN;
    const u32 row = THREAD_INDEX / runs, plane = row / to_y, volume = plane / to_z;
    if (volume >= to_t * to_c) return;

    const i32 t = tables[volume / to_c], c = tables[to_t + volume % to_c];
    const i32 z = tables[to_t + to_c + plane % to_z], y = tables[to_t + to_c + to_z + row % to_y];
    const i32 is_outside = (t | c | z | y) < 0;
    const u32 row_start = (((t * from_c + c) * from_z + z) * from_y + y) * from_x, columns = to_t + to_c + to_z + to_y;
#define PACKED(value) (BITS == 1 ? (WORD)((value) != 0) : (WORD)key_of(value, ORDER))
    UNROLL for (u32 step = 0; step < RUN; step++) {
        const u32 word = THREAD_INDEX % runs + step * runs, first = word * PER_WORD;
        if (word >= pitch) break;
        const i32 left = tables[columns + first], right = tables[columns + min(first + PER_WORD, to_x) - 1];
        WORD keys = 0;
        if (!is_outside && left >= 0 && right == left + PER_WORD - 1) {
            UNROLL for (u32 nth = 0; nth < PER_WORD; nth++) keys |= PACKED(from[row_start + left + nth]) << (nth * BITS);
        } else {
            for (u32 nth = 0; nth < PER_WORD; nth++) {
                const i32 x = tables[columns + min(first + nth, to_x - 1)];
                keys |= PACKED(is_outside || x < 0 ? (KEY)outside : from[row_start + x]) << (nth * BITS);
            }
        }
        to[row * pitch + word] = keys ^ (WORD)invert;
    }
}

// The word that starts at key `place` of `line`. Beyond the line's ends it is unspecified.
FUNCTION WORD word_at(SHARED_POINTER(WORD) line, i32 place) {
    const u32 ahead = place + GROUP_WORDS * PER_WORD, word = ahead / PER_WORD, shift = ahead % PER_WORD * BITS;
    const WORD low = line[word % GROUP_WORDS];
    return PER_WORD == 1 ? low : (WORD)(((u64)line[(word + 1) % GROUP_WORDS] << 32 | low) >> shift);
}

#define OWN (GROUP_WORDS / GROUP)

// A group follows the padded rows of one plane end to end, and finishes the first `useful` words of
// its line. At `program` in `tables` are the steps, each its left, right and last row, and then how
// far each row lies from the corner.
KERNEL extreme_by_chords(u32 first_group, INPUT(WORD) keys, OUTPUT(KEY) to, INPUT(i32) tables, u32 program, u32 steps,
       u32 anchor, u32 useful, u32 groups_per_plane, u32 to_z, u32 to_y, u32 to_x, u32 keys_z, u32 keys_y, u32 pitch,
       u64 invert, ORDER_PARAMETERS) {
    SHARED WORD line[GROUP_WORDS];
    const u32 thread = THREAD_IN_GROUP, plane = GROUP_INDEX / groups_per_plane;
    const u32 first = GROUP_INDEX % groups_per_plane * useful;
    const u32 corner = (plane / to_z * keys_z + plane % to_z) * keys_y * pitch + first + thread;

    WORD own[OWN];
    UNROLL for (u32 nth = 0; nth < OWN; nth++) own[nth] = 0;
    u32 row = 0;
    for (u32 step = 0; step < steps; step++) {
        const i32 left = tables[program + 3 * step], right = tables[program + 3 * step + 1];
        const u32 end = tables[program + 3 * step + 2];
        if (step > 0) {
            UNROLL for (u32 nth = 0; nth < OWN; nth++) {
                const i32 place = (thread + nth * GROUP) * PER_WORD;
                own[nth] = HIGHER(own[nth], HIGHER(word_at(line, place - left), word_at(line, place + right)));
            }
        }
        for (; row < end; row++) {
            GLOBAL_POINTER(const WORD) words = keys + (corner + tables[program + 3 * steps + row]);
            UNROLL for (u32 nth = 0; nth < OWN; nth++) own[nth] = HIGHER(own[nth], words[nth * GROUP]);
        }
        BARRIER;
        UNROLL for (u32 nth = 0; nth < OWN; nth++) line[thread + nth * GROUP] = own[nth];
        BARRIER;
    }

    const u32 width = pitch * PER_WORD, rows_on = GROUP / width, columns_on = GROUP % width;
    u32 y = (first * PER_WORD + thread) / width, x = (first * PER_WORD + thread) % width;
    for (u32 place = thread + anchor; place < useful * PER_WORD + anchor && y < to_y; place += GROUP) {
        const KEY key = (KEY)((line[place / PER_WORD] ^ (WORD)invert) >> (place % PER_WORD * BITS) & KEY_MASK);
        if (x < to_x) to[(plane * to_y + y) * to_x + x] = value_of(key, ORDER);
        x += columns_on;
        y += rows_on + (x >= width);
        x -= x >= width ? width : 0;
    }
}
