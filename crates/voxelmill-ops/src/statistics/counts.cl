// A group counts one PIECE of a volume. A volume's row of `table` is its first and last key, and
// then either how many low bits a bin ignores, or the number of bins and the first key of each.

#define NO_BIN 0xffffffffu

FUNCTION u32 bin_of(KEY key, KEY first, KEY last, u32 detail, INPUT(u64) edges) {
    if (key < first || key > last) return NO_BIN;
#if BY_EDGES
    u32 bin = 0;
    for (u32 size = detail; size > 1; size -= size / 2) {
        bin += (KEY)edges[bin + size / 2] <= key ? size / 2 : 0;
    }
    return bin;
#else
    return (u32)((KEY)(key - first) >> detail);
#endif
}

KERNEL histogram(u32 first_group, INPUT(KEY) from, OUTPUT(u32) counts, INPUT(u64) table,
       u32 length, u32 bins, u32 row_length, ORDER_PARAMETERS MASK_PARAMETERS) {
    SHARED u32 window[WINDOW];
    const u32 pieces = (length - 1) / PIECE + 1, volume = GROUP_INDEX / pieces, thread = THREAD_IN_GROUP;
    const u32 skipped = GROUP_INDEX % pieces * PIECE, size = min(length - skipped, (u32)PIECE);
    const u32 start = volume * length + skipped, row = volume * row_length;
    const KEY first = (KEY)table[row], last = (KEY)table[row + 1];
    const u32 detail = (u32)table[row + 2];

    // Atomics on one address of global memory are serialised. So the bins around the median of
    // three samples, where the background most likely is, are counted in shared memory.
    const u32 a = bin_of(key_of(from[start], ORDER), first, last, detail, table + row + 3);
    const u32 b = bin_of(key_of(from[start + size / 3], ORDER), first, last, detail, table + row + 3);
    const u32 c = bin_of(key_of(from[start + size - 1], ORDER), first, last, detail, table + row + 3);
    const u32 median = max(min(a, b), min(max(a, b), c)), reach = WINDOW / 2;
    const u32 offset = min(max(median, reach) - reach, max(bins, (u32)WINDOW) - WINDOW);
    for (u32 place = thread; place < WINDOW; place += GROUP) window[place] = 0;
    BARRIER;

    for (u32 batch = thread; batch < size; batch += BATCH * GROUP) {
        KEY values[BATCH];
        UNROLL for (u32 nth = 0; nth < BATCH; nth++) values[nth] = from[start + min(batch + nth * GROUP, size - 1)];
        UNROLL for (u32 nth = 0; nth < BATCH; nth++) {
            const u32 index = batch + nth * GROUP;
            if (index >= size || !IS_DATA(skipped + index)) continue;
            const u32 bin = bin_of(key_of(values[nth], ORDER), first, last, detail, table + row + 3);
            if (bin - offset < WINDOW) {
                ATOMIC_ADD(&window[bin - offset], 1u);
            } else if (bin != NO_BIN) {
                ATOMIC_ADD(&counts[volume * bins + bin], 1u);
            }
        }
    }
    BARRIER;

    for (u32 place = thread; place < WINDOW; place += GROUP) {
        if (window[place]) ATOMIC_ADD(&counts[volume * bins + offset + place], window[place]);
    }
}
