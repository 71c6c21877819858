// Puts a tile's outlines and then its marks behind the header.

KERNEL bundle(u32 first_group, INPUT(u32) outlines, INPUT(u8) marks, OUTPUT(u32) bundled, u32 header_words, u32 count) {
    const u32 at = THREAD_INDEX;
    if (at >= count) return;
    bundled[header_words + at] = outlines[at];
    ((GLOBAL_POINTER(u8))(bundled + header_words + count))[at] = marks[at];
}
