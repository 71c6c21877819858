// Looks up `length` labels in a batch of `count` entries, each a label and the bits of its value,
// by ascending label. Only the first batch writes zero for a label that it lacks.

KERNEL lookup(u32 first_group, INPUT(LABEL) all_labels, OUTPUT(VALUE) all_values, INPUT(u64) entries,
       u32 start, u32 length, u32 count, u32 earlier_batches) {
    const u32 first = GROUP_INDEX * GROUP * PER_THREAD + THREAD_IN_GROUP;
    LABEL labels[PER_THREAD];
    UNROLL for (u32 nth = 0; nth < PER_THREAD; nth++) labels[nth] = all_labels[start + min(first + nth * GROUP, length - 1)];
    const u64 lowest = entries[0];
    UNROLL for (u32 nth = 0; nth < PER_THREAD; nth++) {
        const u32 index = first + nth * GROUP;
        const u64 label = labels[nth];
        // Labels without gaps need no search.
        u32 at = label < lowest ? 0 : (u32)min(label - lowest, (u64)(count - 1));
        if (entries[2 * at] > label) {
            u32 size = at;
            for (at = 0; size > 1; size -= size / 2) at += entries[2 * (at + size / 2)] <= label ? size / 2 : 0;
        }
        const i32 is_found = entries[2 * at] == label;
        if (index < length && (is_found || !earlier_batches)) all_values[start + index] = is_found ? (VALUE)entries[2 * at + 1] : 0;
    }
}
