// Copies every so many voxels. The input starts and ends with one of them.

KERNEL every_nth(u32 first_group, INPUT(f32) from, OUTPUT(f32) to, u32 count, u32 depth, u32 height, u32 width,
       u32 step_z, u32 step_y, u32 step_x) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const u32 row = index / width, plane = row / height;
    const u32 z = plane / depth * ((depth - 1) * step_z + 1) + plane % depth * step_z;
    const u32 y = z * ((height - 1) * step_y + 1) + row % height * step_y;
    to[index] = from[y * ((width - 1) * step_x + 1) + index % width * step_x];
}
