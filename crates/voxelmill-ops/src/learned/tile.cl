// A tile within the box that it reads. Both have the same timepoints. Places count from the start
// of that box.

#define TILE u32 depth, u32 height, u32 width, u32 held_depth, u32 held_height, u32 held_width,      \
    u32 first_z, u32 first_y, u32 first_x

// These declare t, z, y and x.
#define PLACE_OF_OWN(index)                                                                          \
    const u32 x = (index) % width + first_x, y = (index) / width % height + first_y;                 \
    const u32 z = (index) / (width * height) % depth + first_z, t = (index) / (width * height * depth)
#define PLACE_OF_HELD(index)                                                                         \
    const u32 x = (index) % held_width, y = (index) / held_width % held_height;                      \
    const u32 z = (index) / (held_width * held_height) % held_depth;                                 \
    const u32 t = (index) / (held_width * held_height * held_depth)

#define HELD_INDEX(t, z, y, x) ((((t) * held_depth + (z)) * held_height + (y)) * held_width + (x))
#define OWN_INDEX(t, z, y, x) ((((t) * depth + (z) - first_z) * height + (y) - first_y) * width + (x) - first_x)
#define IS_OWN(z, y, x) ((z) - first_z < depth && (y) - first_y < height && (x) - first_x < width)

KERNEL clear_words(u32 first_group, u32 count, OUTPUT(u32) words) {
    if (THREAD_INDEX < count) words[THREAD_INDEX] = 0;
}
