// The start of growth in a whole image; see one_tile.rs and steps.cl.

#define PER_GROUP (GROUP / 8)

// Eight threads share a word. `news[1]` gets IS_LABEL if a seed is neither 1 nor all ones, and
// IS_TOO_HIGH if one is above `highest`.
KERNEL start_growth(u32 first_group, INPUT(SEED) seeds, INPUT(ELEMENT) within, OUTPUT(u32) mask, OUTPUT(u32) reached,
                    OUTPUT(u32) labels, OUTPUT(u32) news, u32 words, u32 words_per_row, u32 width, u64 significant,
                    u64 highest) {
    SHARED u32 of_group[2 * PER_GROUP + 1];
    const u32 word = THREAD_INDEX / 8, place = THREAD_IN_GROUP / 8, lane = THREAD_IN_GROUP % 8;
    if (lane < 2) of_group[2 * place + lane] = 0;
    if (THREAD_IN_GROUP == 0) of_group[2 * PER_GROUP] = 0;
    BARRIER;
    const u32 left = word % words_per_row * 32, first = word / words_per_row * width + left;
    u32 open = 0, planted = 0, facts = 0;
    UNROLL for (u32 nth = 0; nth < 4; nth++) {
        const u32 bit = lane + 8 * nth;
        if (word < words && left + bit < width) {
            const SEED seed = seeds[first + bit];
            const u32 is_open = (within[first + bit] & (ELEMENT)significant) != 0;
            labels[first + bit] = is_open ? (u32)seed : 0;
            open |= is_open << bit;
            planted |= (u32)(is_open && seed) << bit;
            facts |= (seed > 1 && seed != (SEED)~(SEED)0 ? IS_LABEL : 0) | (seed > highest ? IS_TOO_HIGH : 0);
        }
    }
    if (open) ATOMIC_OR(&of_group[2 * place], open);
    if (planted) ATOMIC_OR(&of_group[2 * place + 1], planted);
    if (facts) ATOMIC_OR(&of_group[2 * PER_GROUP], facts);
    BARRIER;
    if (word < words && lane == 0) {
        mask[word] = of_group[2 * place];
        reached[word] = of_group[2 * place + 1];
    }
    if (THREAD_IN_GROUP == 0 && of_group[2 * PER_GROUP]) ATOMIC_OR(news + 1, of_group[2 * PER_GROUP]);
}
