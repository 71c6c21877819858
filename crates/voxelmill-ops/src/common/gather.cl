// Builds a dense array by looking up each coordinate in a table of its axis; see gather.rs. A
// thread makes RUN elements of a row, which share the work of finding it. They lie `runs` apart, so
// that neighbouring threads touch neighbouring memory.

KERNEL gather(u32 first_group, INPUT(KEY) from, OUTPUT(KEY) to, INPUT(i32) tables,
       u32 to_t, u32 to_c, u32 to_z, u32 to_y, u32 to_x,
       u32 from_c, u32 from_z, u32 from_y, u32 from_x, u64 outside, ORDER_PARAMETERS) {
    const u32 runs = (to_x + RUN - 1) / RUN;
    const u32 row = THREAD_INDEX / runs, first = THREAD_INDEX % runs;
    const u32 plane = row / to_y, volume = plane / to_z;
    if (volume >= to_t * to_c) return;

    const i32 t = tables[volume / to_c], c = tables[to_t + volume % to_c];
    const i32 z = tables[to_t + to_c + plane % to_z], y = tables[to_t + to_c + to_z + row % to_y];
    const u32 row_start = (((t * from_c + c) * from_z + z) * from_y + y) * from_x;
    KEY values[RUN];
    UNROLL for (u32 step = 0; step < RUN; step++) {
        const i32 x = tables[to_t + to_c + to_z + to_y + min(first + step * runs, to_x - 1)];
        values[step] = (t | c | z | y | x) < 0 ? (KEY)outside : from[row_start + x];
    }
    UNROLL for (u32 step = 0; step < RUN; step++) {
        if (first + step * runs < to_x) to[row * to_x + first + step * runs] = key_of(values[step], ORDER);
    }
}
