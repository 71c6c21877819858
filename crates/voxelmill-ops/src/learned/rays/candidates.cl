// Lists the cells that propose a shape. `list` is a count, and then for each its index, its
// probability and its `rays` lengths. The order varies, and no result depends on that.

KERNEL list_candidates(u32 first_group, u32 count, INPUT(f32) probabilities, INPUT(u32) lengths, OUTPUT(u32) list,
       u32 volume, u32 rays, f32 threshold) {
    const u32 index = THREAD_INDEX;
    if (index >= count || !(probabilities[index] > threshold)) return;
    const u32 record = 1 + ATOMIC_ADD(list, 1u) * (2 + rays);
    const u32 first = index / volume * rays * volume + index % volume;
    list[record] = index;
    list[record + 1] = BITS_OF_FLOAT(probabilities[index]);
    for (u32 ray = 0; ray < rays; ray++) list[record + 2 + ray] = lengths[first + ray * volume];
}
