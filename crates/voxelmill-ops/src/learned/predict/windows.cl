// Cutting a window from a tile, and adding its output to the result.

#define NOWHERE 0xffffffffu
#define PLACE(index)                                                                                 \
    const u32 x = (index) % width, y = (index) / width % height;                                     \
    const u32 z = (index) / (width * height) % depth, channel = (index) / (width * height * depth)

// `sources` has the tile's index for each of the window's along z, then y, then x.
KERNEL cut_window(u32 first_group, u32 count, INPUT(f32) tile, INPUT(u32) sources, OUTPUT(f32) window, u32 depth,
       u32 height, u32 width, u32 first, u32 tile_depth, u32 tile_height, u32 tile_width) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    PLACE(index);
    const u32 from_z = sources[z], from_y = sources[depth + y], from_x = sources[depth + height + x];
    const bool is_outside = from_z == NOWHERE || from_y == NOWHERE || from_x == NOWHERE;
    window[index] = is_outside ? 0.0f : tile[first + ((channel * tile_depth + from_z) * tile_height + from_y) * tile_width + from_x];
}

// Adds a box, whose `weights` are along z, then y, then x. `fault` is set for NaN or infinity.
KERNEL add_window(u32 first_group, u32 count, INPUT(f32) from, INPUT(f32) weights, OUTPUT(f32) to, OUTPUT(u32) fault,
       u32 depth, u32 height, u32 width, u32 from_first, u32 from_depth, u32 from_height, u32 from_width, u32 to_first,
       u32 to_depth, u32 to_height, u32 to_width) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    PLACE(index);
    const f32 value = from[from_first + ((channel * from_depth + z) * from_height + y) * from_width + x];
    if ((BITS_OF_FLOAT(value) & 0x7f800000) == 0x7f800000) ATOMIC_OR(fault, 1u);
    to[to_first + ((channel * to_depth + z) * to_height + y) * to_width + x] +=
        weights[z] * weights[depth + y] * weights[depth + height + x] * value;
}
