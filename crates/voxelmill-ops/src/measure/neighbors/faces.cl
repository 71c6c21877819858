// Counts the faces between each two labels, in a hash table for each axis. faces.rs describes the output.
//
// A slot is two words. The first names one face of its pair, as the index of the lower voxel plus one,
// so that a single atomic of 32 bits claims it for labels of any width. The second is the count.

#define BUFFERS INPUT(LABEL) labels, OUTPUT(u32) tables, OUTPUT(u32) words

KERNEL clear_faces(u32 first_group, BUFFERS, u32 threads) {
    if (THREAD_INDEX >= threads) return;
    tables[2 * THREAD_INDEX] = 0;
    tables[2 * THREAD_INDEX + 1] = 0;
}

// Adds `count` faces like that between the voxels `at` and `at + step`.
FUNCTION void add_faces(BUFFERS, u32 first_slot, u32 slots, u32 volume_length, u32 at, u32 step, u32 count) {
    const u64 a = labels[at], b = labels[at + step];
    const u32 volume = at / volume_length;
    const u64 mixed = (min(a, b) * 0x9e3779b97f4a7c15UL + max(a, b)) * 0xc2b2ae3d27d4eb4fUL + volume;
    const u32 hash = (u32)((mixed ^ mixed >> 29) * 0x9e3779b97f4a7c15UL >> 32);
    for (u32 probe = 0; probe < PROBES; probe++) {
        // Once a table is full, longer searches would only make the launch slow.
        if (probe == 3 && RACY_LOAD(&words[1])) return;
        const u32 slot = first_slot + ((hash + probe * (probe + 1) / 2) & (slots - 1));
        const u32 owner = ATOMIC_CAS(&tables[2 * slot], 0u, at + 1);
        const u32 known = owner ? owner - 1 : at;
        const u64 c = labels[known], d = labels[known + step];
        if (min(a, b) == min(c, d) && max(a, b) == max(c, d) && known / volume_length == volume) {
            ATOMIC_ADD(&tables[2 * slot + 1], count);
            return;
        }
    }
    ATOMIC_OR(&words[1], 1u);
}

// A thread goes down BAND rows of one column, and adds the faces of one pair that follow each other at once.
KERNEL count_faces(u32 first_group, BUFFERS, u32 threads, u32 depth, u32 height, u32 width, u32 slots,
       u32 planes, u32 rows, u32 columns) {
    if (THREAD_INDEX >= threads) return;
    const u32 bands = (rows + BAND - 1) / BAND, line = THREAD_INDEX / columns, plane = line / bands;
    const u32 x = THREAD_INDEX % columns, top = line % bands * BAND, z = plane % planes;
    const u32 area = height * width, first = (plane / planes * depth + z) * area + top * width + x;
    const u32 length = min(rows - top, (u32)BAND);
    for (u32 axis = 0; axis < 3; axis++) {
        if (axis == 0 ? z + 1 == depth : axis == 2 && x + 1 == width) continue;
        const u32 step = axis == 0 ? area : axis == 1 ? width : 1;
        const u32 faces = axis == 1 ? min(length, height - 1 - top) : length;
        LABEL low = 0, high = 0;
        u32 count = 0, start = 0;
        // One more round adds what is left.
        for (u32 y = 0; y <= faces; y++) {
            const u32 at = first + y * width;
            const LABEL a = y < faces ? labels[at] : 0, b = y < faces ? labels[at + step] : 0;
            if (y < faces && (a == b || !a || !b)) continue;
            if (a != low || b != high) {
                if (count) add_faces(labels, tables, words, axis * slots, slots, depth * area, start, step, count);
                low = a;
                high = b;
                start = at;
                count = 0;
            }
            count++;
        }
    }
}

KERNEL list_faces(u32 first_group, BUFFERS, u32 threads, u32 depth, u32 height, u32 width, u32 slots,
       u32 max_entries) {
    if (THREAD_INDEX >= threads) return;
    const u32 owner = tables[2 * THREAD_INDEX];
    if (!owner) return;
    const u32 entry = ATOMIC_ADD(&words[0], 1u);
    if (entry >= max_entries) {
        ATOMIC_OR(&words[1], 1u);
        return;
    }
    const u32 axis = THREAD_INDEX / slots, at = owner - 1, to = 2 + 6 * entry;
    const u64 a = labels[at], b = labels[at + (axis == 0 ? height * width : axis == 1 ? width : 1)];
    words[to] = (u32)min(a, b);
    words[to + 1] = (u32)(min(a, b) >> 32);
    words[to + 2] = (u32)max(a, b);
    words[to + 3] = (u32)(max(a, b) >> 32);
    words[to + 4] = at / (depth * height * width) * 3 + axis;
    words[to + 5] = tables[2 * THREAD_INDEX + 1];
}

// Replaces the entries by the labels if a table or the list was full.
KERNEL copy_if_full(u32 first_group, BUFFERS, u32 threads, u32 count) {
    if (THREAD_INDEX >= threads || !words[1]) return;
    GLOBAL_POINTER(LABEL) to = (GLOBAL_POINTER(LABEL))(words + 2);
    for (u32 nth = 0; nth < BAND; nth++) {
        const u32 at = nth * threads + THREAD_INDEX;
        if (at < count) to[at] = labels[at];
    }
}
