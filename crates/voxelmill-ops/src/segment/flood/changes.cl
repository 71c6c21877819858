// Sets a bit in a cell's word for each of its faces that has changed; see changes.rs. A face across
// z has `across_z` words, and so on.
KERNEL find_changes(u32 first_group, INPUT(u32) now, INPUT(u32) before, OUTPUT(u32) faces, u32 count, u32 first_word,
                    u32 words, u32 across_z, u32 across_y, u32 across_x) {
    const u32 index = THREAD_INDEX;
    if (index >= count || now[index] == before[index]) return;
    const u32 word = first_word + index % words, after_z = 2 * across_z, after_y = after_z + 2 * across_y;
    const u32 face = (word >= across_z) + (word >= after_z) + (word >= after_z + across_y) + (word >= after_y) +
                     (word >= after_y + across_x);
    ATOMIC_OR(faces + index / words, 1u << face);
}
