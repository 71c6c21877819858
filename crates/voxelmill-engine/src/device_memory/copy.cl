// Copies a box from one array to another. ELEMENT is an unsigned type of the elements' size.
// Starts and strides count elements. They have 64 bits, as other libraries' arrays have any size.

KERNEL copy_box(u32 first_group, u32 count, u32 length_c, u32 length_z, u32 length_y, u32 length_x,
       INPUT(ELEMENT) from, i64 from_start, i64 from_t, i64 from_c, i64 from_z, i64 from_y, i64 from_x,
       OUTPUT(ELEMENT) to, i64 to_start, i64 to_t, i64 to_c, i64 to_z, i64 to_y, i64 to_x) {
    // A thread copies PER_THREAD elements, to amortise the divisions. They lie `columns` apart in a
    // row, or else one below the other.
    const u32 columns = ACROSS_ROWS ? length_x : (length_x + PER_THREAD - 1) / PER_THREAD;
    const u32 rows = ACROSS_ROWS ? (length_y + PER_THREAD - 1) / PER_THREAD : length_y;
    u32 rest = THREAD_INDEX;
    if (rest >= count) return;
    const u32 x = rest % columns; rest /= columns;
    const u32 y = rest % rows * (ACROSS_ROWS ? PER_THREAD : 1); rest /= rows;
    const u32 z = rest % length_z; rest /= length_z;
    const u32 c = rest % length_c, t = rest / length_c;
    const i64 source = from_start + t * from_t + c * from_c + z * from_z + y * from_y + x * from_x;
    const i64 target = to_start + t * to_t + c * to_c + z * to_z + y * to_y + x * to_x;
    const u32 apart = ACROSS_ROWS ? 1 : columns, room = ACROSS_ROWS ? length_y - y : length_x - x;
    ELEMENT values[PER_THREAD];
    UNROLL for (u32 nth = 0; nth < PER_THREAD; nth++) {
        values[nth] = from[source + (nth * apart < room ? nth * apart : 0) * (ACROSS_ROWS ? from_y : from_x)];
    }
    UNROLL for (u32 nth = 0; nth < PER_THREAD; nth++) {
        if (nth * apart < room) to[target + nth * apart * (ACROSS_ROWS ? to_y : to_x)] = values[nth];
    }
}
