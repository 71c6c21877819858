// Finishing an image whose components were all found in one tile; see one_tile.rs. A root is
// marked by replacing its parent, and then every run takes its root's mark.

#define MARKED 0x80000000u

FUNCTION u32 count_roots_of(OUTPUT(u32) found, u32 words, u32 first, u32 end) {
    u32 roots = 0;
    for (u32 run = first; run < end; run++) roots += *PARENT(run) == run;
    return roots;
}

// The runs that start in this thread's word.
#define OWN_RUNS                                                        \
    const u32 word = THREAD_INDEX, first = word < words ? before[word] : 0; \
    const u32 end = word < words ? first + COUNT_ONES(starts[word]) : 0;

KERNEL count_roots(u32 first_group, TILE_PARAMETERS) {
    SHARED u32 sums[GROUP];
    OWN_RUNS
    SUM_ACROSS_GROUP(sums, count_roots_of(found, words, first, end))
    if (THREAD_IN_GROUP == GROUP - 1) group_runs[GROUP_INDEX] = sums[GROUP - 1];
}

// Marks each root with the number of roots before it.
KERNEL number_roots(u32 first_group, TILE_PARAMETERS) {
    SHARED u32 sums[GROUP];
    OWN_RUNS
    const u32 roots = count_roots_of(found, words, first, end);
    SUM_ACROSS_GROUP(sums, roots)
    u32 number = group_runs[GROUP_INDEX] + sums[THREAD_IN_GROUP] - roots;
    for (u32 run = first; run < end; run++) {
        if (*PARENT(run) == run) *PARENT(run) = MARKED | number++;
    }
}

// The first mark on the way to the root, or else the root.
FUNCTION u32 mark_of(OUTPUT(u32) found, u32 words, u32 run) {
    for (;;) {
        const u32 parent = READ_PARENT(run);
        if (parent == run || parent >= MARKED) return parent;
        run = parent;
    }
}

// The run that holds the lowest of `bits`, which is the last to start at or before it.
#define RUN_AT(word, bits) (before[word] + COUNT_ONES(starts[word] & ((bits) ^ ((bits) - 1))) - 1)

// Marks the roots of runs at the border. An axis of length one has none, unless all are such.
KERNEL mark_border(u32 first_group, TILE_PARAMETERS, u32 depth, u32 height, u32 width) {
    const u32 word = THREAD_INDEX;
    if (word >= words) return;
    const u32 row = word / words_per_row, column = word % words_per_row, y = row % height, z = row / height % depth;
#define IS_AT_END(at, length) (length > 1 && (at == 0 || at == length - 1))
    u32 border = IS_AT_END(y, height) || IS_AT_END(z, depth) || (depth | height | width) == 1 ? starts[word] : 0;
    if (width > 1) border |= BITS(word) & ((column == 0) | (column == words_per_row - 1 ? 1u << (width - 1) % 32 : 0));
    for (; border; border &= border - 1) {
        const u32 root = mark_of(found, words, RUN_AT(word, border));
        if (root < MARKED) ATOMIC_MAX(PARENT(root), MARKED);
    }
}

KERNEL spread_marks(u32 first_group, TILE_PARAMETERS) {
    OWN_RUNS
    for (u32 run = first; run < end; run++) ATOMIC_MAX(PARENT(run), mark_of(found, words, run));
}

// Eight threads share a word. Labels count from the first run of their volume, which is a root. A
// mask of bytes is set wherever there is no mark.
#define PAINTS_LABELS (sizeof(ELEMENT) > 1)
KERNEL paint_marks(u32 first_group, TILE_PARAMETERS, OUTPUT(ELEMENT) to, u32 width, u32 words_per_volume) {
    const u32 word = THREAD_INDEX / 8;
    if (word >= words) return;
    const u32 row = word / words_per_row, left = word % words_per_row * 32, bits = BITS(word);
    const u32 first_mark = PAINTS_LABELS && bits ? *PARENT(before[word - word % words_per_volume]) : 0;
    UNROLL for (u32 nth = 0; nth < 4; nth++) {
        const u32 bit = THREAD_INDEX % 8 + 8 * nth, is_set = bits >> bit & 1;
        const u32 mark = is_set ? *PARENT(RUN_AT(word, 1u << bit)) : 0;
        const u32 value = !PAINTS_LABELS ? mark < MARKED : is_set ? mark - first_mark + 1 : 0;
        if (left + bit < width) to[row * width + left + bit] = (ELEMENT)value;
    }
}
