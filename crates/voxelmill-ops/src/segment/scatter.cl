// Paints the few runs of an image; see scatter.rs.

KERNEL clear_voxels(u32 first_group, OUTPUT(u32) voxels, u32 count) {
    if (THREAD_INDEX < count) voxels[THREAD_INDEX] = 0;
}

// A stroke is the index of its first voxel, its length and its value.
KERNEL paint_strokes(u32 first_group, OUTPUT(u32) voxels, INPUT(u32) strokes, u32 count) {
    const u32 stroke = THREAD_INDEX;
    if (stroke >= count) return;
    const u32 first = strokes[3 * stroke], length = strokes[3 * stroke + 1];
    for (u32 nth = 0; nth < length; nth++) voxels[first + nth] = strokes[3 * stroke + 2];
}
