// Copies a box from one dense array to another. ELEMENT is an unsigned type of the elements' size.

KERNEL copy_box(u32 first_group, INPUT(ELEMENT) from, OUTPUT(ELEMENT) to, u32 count,
       u32 length_c, u32 length_z, u32 length_y, u32 length_x,
       u32 from_start, u32 from_t, u32 from_c, u32 from_z, u32 from_y,
       u32 to_start, u32 to_t, u32 to_c, u32 to_z, u32 to_y) {
    u32 rest = THREAD_INDEX;
    if (rest >= count) return;
    const u32 x = rest % length_x; rest /= length_x;
    const u32 y = rest % length_y; rest /= length_y;
    const u32 z = rest % length_z; rest /= length_z;
    const u32 c = rest % length_c, t = rest / length_c;
    to[to_start + t * to_t + c * to_c + z * to_z + y * to_y + x] =
        from[from_start + t * from_t + c * from_c + z * from_z + y * from_y + x];
}
