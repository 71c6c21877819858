// The connected components of a tile, by union-find over its runs along x; see piece.cl. `found`
// gets the tally, the words, each run's parent, and then the list if there is room for it.

#define TILE_PARAMETERS OUTPUT(u32) found, OUTPUT(u32) starts, OUTPUT(u32) before, OUTPUT(u32) group_runs, \
    u32 words, u32 words_per_row
#define BITS(word) found[TALLY_WORDS + (word)]
#define PARENT(run) (found + TALLY_WORDS + words + (run))
// Other threads change parents meanwhile.
#define READ_PARENT(run) RACY_LOAD(PARENT(run))

// Several masks follow each other as rows. Mask k tests `significant << k`.
KERNEL pack_rows(u32 first_group, TILE_PARAMETERS, INPUT(ELEMENT) voxels, u32 width, u32 rows_per_mask,
                 u64 significant, u32 is_inverted) {
    SHARED u32 sums[GROUP];
    const u32 word = THREAD_INDEX;
    u32 run_starts = 0;
    if (word < words) {
        const u32 row = word / words_per_row, x = word % words_per_row * 32;
        const u32 first = row % rows_per_mask * width + x, count = min(32u, width - x);
        const ELEMENT tested = (ELEMENT)(significant << (row / rows_per_mask));
        u32 bits = 0, carry = 0;
        UNROLL for (u32 bit = 0; bit < 32; bit++) bits |= (u32)((voxels[first + min(bit, count - 1)] & tested) != 0) << bit;
        bits = (bits ^ (0 - is_inverted)) & ~0u >> (32 - count);
        if (x > 0) carry = (u32)((voxels[first - 1] & tested) != 0) ^ is_inverted;
        run_starts = bits & ~(bits << 1 | carry);
        BITS(word) = bits;
    }
    COUNT_IN_GROUP(sums, word, run_starts)
}

KERNEL start_sets(u32 first_group, TILE_PARAMETERS) {
    const u32 word = THREAD_INDEX;
    if (word >= words) return;
    const u32 first = before[word] + group_runs[GROUP_INDEX], end = first + COUNT_ONES(starts[word]);
    before[word] = first;
    for (u32 run = first; run < end; run++) *PARENT(run) = run;
}

// Halves the path on the way, which keeps every later walk short.
FUNCTION u32 root_of(OUTPUT(u32) found, u32 words, u32 run) {
    u32 parent = READ_PARENT(run);
    while (parent != run) {
        const u32 grandparent = READ_PARENT(parent);
        if (grandparent != parent) ATOMIC_MIN(PARENT(run), grandparent);
        run = parent;
        parent = grandparent;
    }
    return run;
}

// Only a root gets a new parent, and always a lower one, so no thread can undo another's link.
FUNCTION void unite(OUTPUT(u32) found, u32 words, u32 first, u32 second) {
    for (;;) {
        first = root_of(found, words, first);
        second = root_of(found, words, second);
        if (first == second) return;
        const u32 higher = max(first, second);
        second = min(first, second);
        first = ATOMIC_CAS(PARENT(higher), higher, second);
        if (first == higher) return;
    }
}

// A word's bits, and with `is_diagonal` also those whose left neighbour is set.
FUNCTION u32 reach_of(OUTPUT(u32) found, u32 word, u32 has_left, u32 is_diagonal) {
    const u32 bits = BITS(word);
    return is_diagonal ? bits | bits << 1 | (has_left ? BITS(word - 1) >> 31 : 0) : bits;
}

// Two runs in neighbouring rows touch if one starts within the other's reach, so each contact is
// one bit. In both rows, the run meant is the last that starts at or before that bit.
KERNEL join_runs(u32 first_group, TILE_PARAMETERS, u32 depth, u32 height, u32 connectivity) {
    const u32 here = THREAD_INDEX;
    if (here >= words) return;
    const u32 row = here / words_per_row, has_left = here % words_per_row > 0;
    const i32 y = row % height, z = row / height % depth;
    // The rows before this one: (0, -1), then (-1, -1), (-1, 0) and (-1, 1).
    for (i32 nth = 0; nth < 4; nth++) {
        const i32 dz = nth > 0 ? -1 : 0, dy = nth > 0 ? nth - 2 : -1;
        const u32 axes = (dz != 0) + (dy != 0), is_diagonal = axes < connectivity;
        if (axes > connectivity || z + dz < 0 || y + dy < 0 || y + dy >= (i32)height) continue;
        const u32 there = here + (u32)(dz * (i32)height + dy) * words_per_row;
        u32 contacts = (starts[here] & reach_of(found, there, has_left, is_diagonal)) |
                       (starts[there] & reach_of(found, here, has_left, is_diagonal));
        while (contacts) {
            const u32 up_to = contacts ^ (contacts - 1);
            unite(found, words, before[here] + COUNT_ONES(starts[here] & up_to) - 1,
                  before[there] + COUNT_ONES(starts[there] & up_to) - 1);
            contacts &= ~up_to;
        }
    }
}

KERNEL list_parents(u32 first_group, TILE_PARAMETERS, u32 first_x) {
    const u32 word = THREAD_INDEX;
    if (word >= words || !IS_LISTED) return;
    const u32 first = before[word], end = first + COUNT_ONES(starts[word]), has_right = (word + 1) % words_per_row > 0;
    list_word(PARENT(RUNS), word, words, words_per_row, first_x, BITS(word), starts[word],
              has_right ? (BITS(word + 1) & ~starts[word + 1]) << 31 : 0, first);
    for (u32 run = first; run < end; run++) LISTED(PARENT(RUNS), run)[2] = *PARENT(run);
}
