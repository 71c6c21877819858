// What the rank kernels share. They read `keys`, a dense array of padded volumes in which the
// footprint of output (z, y, x) has its corner at (z, y, x).

#define TILE_PARAMETERS OUTPUT(KEY) to, u32 count, u32 to_z, u32 to_y, u32 to_x, u32 keys_z, u32 keys_y, u32 keys_x, ORDER_PARAMETERS

// The row of `keys` where the footprint of the first row of an output plane starts.
#define FIRST_ROW_OF_PLANE(plane) (((plane) / to_z * keys_z + (plane) % to_z) * keys_y)
#define CORNER_ROW(index) (FIRST_ROW_OF_PLANE((index) / to_x / to_y) + (index) / to_x % to_y)
