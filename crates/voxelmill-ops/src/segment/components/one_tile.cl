// Finishing an image whose components were all found in one tile; see one_tile.rs. A root is
// marked by replacing its parent, and then every run takes its root's mark.

#define MARKED 0x80000000u
// The mark of a component that is left out.
#define DROPPED 0xffffffffu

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

// Marks each root that has no mark with the number of such roots before it. `volumes` gets that
// number at the start of each volume.
KERNEL number_roots(u32 first_group, TILE_PARAMETERS, OUTPUT(u32) volumes, u32 words_per_volume) {
    SHARED u32 sums[GROUP];
    OWN_RUNS
    const u32 roots = count_roots_of(found, words, first, end);
    SUM_ACROSS_GROUP(sums, roots)
    u32 number = group_runs[GROUP_INDEX] + sums[THREAD_IN_GROUP] - roots;
    if (word < words && word % words_per_volume == 0) volumes[word / words_per_volume] = number;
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

FUNCTION void drop_component(OUTPUT(u32) found, u32 words, u32 run) {
    const u32 root = mark_of(found, words, run);
    if (root < MARKED) ATOMIC_MAX(PARENT(root), DROPPED);
}

// Drops the components at the border. An axis of length one has none, unless all are such.
KERNEL mark_border(u32 first_group, TILE_PARAMETERS, u32 depth, u32 height, u32 width) {
    const u32 word = THREAD_INDEX;
    if (word >= words) return;
    const u32 row = word / words_per_row, column = word % words_per_row, y = row % height, z = row / height % depth;
#define IS_AT_END(at, length) (length > 1 && (at == 0 || at == length - 1))
    u32 border = IS_AT_END(y, height) || IS_AT_END(z, depth) || (depth | height | width) == 1 ? starts[word] : 0;
    if (width > 1) border |= BITS(word) & ((column == 0) | (column == words_per_row - 1 ? 1u << (width - 1) % 32 : 0));
    for (; border; border &= border - 1) drop_component(found, words, RUN_AT(word, border));
}

// Drops the components in which some voxel has the second bit of `voxels`. `volumes` starts as zeros,
// and gets a one for each volume with a voxel in no component.
KERNEL mark_shoulders(u32 first_group, TILE_PARAMETERS, INPUT(u8) voxels, OUTPUT(u32) volumes, u32 width,
                      u32 words_per_volume) {
    const u32 word = THREAD_INDEX;
    if (word >= words) return;
    const u32 left = word % words_per_row * 32, first = word / words_per_row * width + left;
    if (COUNT_ONES(BITS(word)) < min(32u, width - left)) volumes[word / words_per_volume] = 1;
    for (u32 bits = BITS(word); bits; bits &= bits - 1) {
        if (voxels[first + LOWEST_BIT(bits)] & 2) drop_component(found, words, RUN_AT(word, bits));
    }
}

KERNEL spread_marks(u32 first_group, TILE_PARAMETERS) {
    OWN_RUNS
    for (u32 run = first; run < end; run++) ATOMIC_MAX(PARENT(run), mark_of(found, words, run));
}

#ifdef PAINTED
// Eight threads share a word. PAINTED gives a voxel's value from whether it `is_kept`, its `mark`
// and the entry `of_volume`.
KERNEL paint_marks(u32 first_group, TILE_PARAMETERS, OUTPUT(ELEMENT) to, INPUT(u32) volumes, u32 width,
                   u32 words_per_volume) {
    const u32 word = THREAD_INDEX / 8;
    if (word >= words) return;
    const u32 row = word / words_per_row, left = word % words_per_row * 32, bits = BITS(word);
    UNROLL for (u32 nth = 0; nth < 4; nth++) {
        const u32 bit = THREAD_INDEX % 8 + 8 * nth, is_set = bits >> bit & 1;
        const u32 mark = is_set ? *PARENT(RUN_AT(word, 1u << bit)) : 0, is_kept = is_set && mark != DROPPED;
#define of_volume volumes[word / words_per_volume]
        if (left + bit < width) to[row * width + left + bit] = (ELEMENT)(PAINTED);
    }
}
#endif
