// Steps of growth in a tile with its halo. A thread has one word: 32 voxels of a row. `mask` and
// `reached` are bits, and `labels` holds something only for the voxels that have been reached.

KERNEL clear_words(u32 first_group, OUTPUT(u32) reached, u32 words) {
    if (THREAD_INDEX < words) reached[THREAD_INDEX] = 0;
}

// A seed is a word, some of its bits, and their label.
KERNEL plant_seeds(u32 first_group, INPUT(u32) mask, OUTPUT(u32) reached, OUTPUT(u32) labels, INPUT(u32) seeds,
                   u32 count) {
    const u32 seed = THREAD_INDEX;
    if (seed >= count) return;
    const u32 word = seeds[3 * seed], bits = seeds[3 * seed + 1] & mask[word];
    ATOMIC_OR(reached + word, bits);
    for (u32 left = bits; left; left &= left - 1) labels[32 * word + LOWEST_BIT(left)] = seeds[3 * seed + 2];
}

// The nine rows round a word, with its own as the fifth.
#define DZ(nth) ((u32)((nth) / 3 - 1))
#define DY(nth) ((u32)((nth) % 3 - 1))
#define AXES(nth) (((nth) / 3 != 1) + ((nth) % 3 != 1))
#define WORD_IN(nth) (word + (DZ(nth) * height + DY(nth)) * words_per_row)
#define REACHES_SIDEWAYS(nth) (is_diagonal || AXES(nth) == 0)

// The bits say which voxels are reached now, and only those look at labels. They read the labels
// of voxels that were reached before, which no thread writes. Rows of labels are `pitch` apart. If
// any voxel is reached, a `report` other than zero is written to `news`.
KERNEL take_step(u32 first_group, INPUT(u32) mask, INPUT(u32) reached, OUTPUT(u32) next, OUTPUT(u32) labels,
                 OUTPUT(u32) news, u32 report, u32 depth, u32 height, u32 words_per_row, u32 pitch, u32 is_diagonal,
                 u32 first, u32 end) {
    const u32 word = first + THREAD_INDEX;
    if (word >= end) return;
    const u32 own = reached[word], open = mask[word] & ~own;
    u32 claimed = 0;
    if (open) {
        const u32 row = word / words_per_row, x = word % words_per_row, y = row % height, z = row / height % depth;
        // What has been reached in each row, from one voxel before the word to one after it.
        u64 around[9];
        UNROLL for (i32 nth = 0; nth < 9; nth++) {
            u64 bits = 0;
            if (z + DZ(nth) < depth && y + DY(nth) < height && (is_diagonal || AXES(nth) < 2)) {
                bits = (u64)reached[WORD_IN(nth)] << 1;
                if (REACHES_SIDEWAYS(nth)) {
                    if (x > 0) bits |= reached[WORD_IN(nth) - 1] >> 31;
                    if (x + 1 < words_per_row) bits |= (u64)(reached[WORD_IN(nth) + 1] & 1) << 33;
                    claimed |= (u32)bits | (u32)(bits >> 2);
                }
            }
            claimed |= (u32)(bits >> 1);
            around[nth] = bits;
        }
        claimed &= open;
        if (claimed && report) *news = report;
        for (u32 left = claimed; left; left &= left - 1) {
            const u32 bit = LOWEST_BIT(left), voxel = row * pitch + 32 * x + bit;
            u32 label = 0;
            UNROLL for (i32 nth = 0; nth < 9; nth++) {
                const u32 three = (u32)(around[nth] >> bit) & (REACHES_SIDEWAYS(nth) ? 7u : 2u);
                UNROLL for (u32 dx = 0; dx < 3; dx++) {
                    if (three >> dx & 1) label = max(label, labels[voxel + (DZ(nth) * height + DY(nth)) * pitch + dx - 1]);
                }
            }
            labels[voxel] = label;
        }
    }
    next[word] = own | claimed;
}

// The rest works on the tile without its halo, and lists its runs of one label or of none.
#define TILE_PARAMETERS INPUT(u32) mask, INPUT(u32) reached, INPUT(u32) labels, OUTPUT(u32) found,           \
    OUTPUT(u32) starts, OUTPUT(u32) before, OUTPUT(u32) group_runs, u32 held_depth, u32 held_height,         \
    u32 held_width, u32 depth, u32 height, u32 words_per_row, u32 first_held, u32 words, u32 first_x
#define HELD_PLANE(plane) ((plane) / depth * held_depth + (plane) % depth)
#define HELD_ROW(row) (HELD_PLANE((row) / height) * held_height + (row) % height)
#define HELD(word) (first_held + HELD_ROW((word) / words_per_row) * held_width + (word) % words_per_row)
#define LABEL(held, bit) (reached[held] >> (bit) & 1 ? labels[32 * (held) + (bit)] : 0)

KERNEL find_runs(u32 first_group, TILE_PARAMETERS) {
    SHARED u32 sums[GROUP];
    const u32 word = THREAD_INDEX;
    u32 run_starts = 0;
    if (word < words) {
        const u32 held = HELD(word), has_left = word % words_per_row > 0, bits = mask[held];
        u32 last = has_left ? LABEL(held - 1, 31) : 0, changes = 0;
        for (u32 bit = 0; bit < 32; bit++) {
            const u32 label = LABEL(held, bit);
            changes |= (u32)(label != last) << bit;
            last = label;
        }
        run_starts = bits & (changes | ~(bits << 1 | (has_left ? mask[held - 1] >> 31 : 0)));
    }
    COUNT_IN_GROUP(sums, word, run_starts)
}

KERNEL list_labels(u32 first_group, TILE_PARAMETERS) {
    const u32 word = THREAD_INDEX;
    if (word >= words || !IS_LISTED) return;
    const u32 held = HELD(word), has_right = (word + 1) % words_per_row > 0;
    u32 run = before[word] + group_runs[GROUP_INDEX];
    list_word(found + TALLY_WORDS, word, words, words_per_row, first_x, mask[held], starts[word],
              has_right ? (mask[held + 1] & ~starts[word + 1]) << 31 : 0, run);
    for (u32 left = starts[word]; left; left &= left - 1) {
        LISTED(found + TALLY_WORDS, run++)[2] = LABEL(held, LOWEST_BIT(left));
    }
}
