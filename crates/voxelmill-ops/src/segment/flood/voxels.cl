// The steps of a flood that take each voxel by itself; see gpu.rs, and lattice.rs for the frame.
//
// Labels are held less one, so that no label is the highest value. `bounds` holds the heights while
// levels fall, and then a word of links for each voxel.

#define TOP (~(LEVEL)0)
#define FAR 0xffffffffu
// At first, the distance of a voxel that is neither a marker, nor in the ring, nor outside the mask.
#define DRY 0xfffffffeu
// Marks the same voxels among the links.
#define IS_FREE 0x80000000u
#define LEVEL_WORDS ((u32)sizeof(LEVEL) / 4)

#define PADDED(axis) frame[axis]
#define RING(axis) frame[3 + (axis)]
#define INNER(axis) frame[6 + (axis)]
#define LEAD(axis) frame[9 + (axis)]
#define EXTENT(axis) frame[12 + (axis)]
#define CELL(axis) frame[15 + (axis)]
#define CELLS(axis) frame[18 + (axis)]
#define AREA(axis) frame[21 + (axis)]
#define OUTPUT_START(axis) frame[24 + (axis)]
#define OUTPUT_LENGTH(axis) frame[29 + (axis)]
#define CHANNELS frame[34]
#define FACE_WORDS frame[35]
#define RECORD_WORDS frame[36]

#define STATE_PARAMETERS u32 count, INPUT(u32) frame, OUTPUT(LEVEL) levels, OUTPUT(LEVEL) bounds, OUTPUT(u32) distances, \
    OUTPUT(u32) labels
#define LINKS ((GLOBAL_POINTER(u32))bounds)
#define BESIDE(dz, dy, dx) (index + ((dz) * PADDED(1) + (dy)) * PADDED(2) + (dx))

#if IS_WATERSHED
#define SEED u32
#define RESULT u32
#else
#define SEED KEY
#define RESULT KEY
#endif

// Where the words of a voxel of the ring start among the records, or FAR if it is beyond the image.
// `z`, `y` and `x` count from the first held voxel.
FUNCTION u32 word_of_ring(GLOBAL_POINTER(const u32) frame, u32 volume, u32 z, u32 y, u32 x) {
    const u32 held[3] = {z, y, x};
    u32 record = volume, within[3], nth = 0;
    UNROLL for (u32 axis = 0; axis < 3; axis++) {
        const u32 place = held[axis] + LEAD(axis);
        if (place >= EXTENT(axis)) return FAR;
        record = record * CELLS(axis) + place / CELL(axis);
        within[axis] = place % CELL(axis);
    }
    UNROLL for (u32 axis = 0; axis < 3; axis++) {
        if (held[axis] >= INNER(axis)) {
            nth += (held[axis] == FAR) * AREA(axis) + within[(axis + 1) % 3] * CELL((axis + 2) % 3) + within[(axis + 2) % 3];
            break;
        }
        nth += 2 * AREA(axis);
    }
    return record * RECORD_WORDS + nth * FACE_WORDS;
}

KERNEL load_voxels(u32 first_group, STATE_PARAMETERS, INPUT(KEY) heights, INPUT(SEED) seeds, INPUT(u8) mask,
                   INPUT(u32) records, u32 has_mask, ORDER_PARAMETERS) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const u32 row = index / PADDED(2), plane = row / PADDED(1), volume = plane / PADDED(0);
    const u32 z = plane % PADDED(0) - RING(0), y = row % PADDED(1) - RING(1), x = index % PADDED(2) - RING(2);
    LEVEL level = TOP, bound = TOP;
    u32 distance = FAR, label = 0;
    if (z < INNER(0) && y < INNER(1) && x < INNER(2)) {
        const u32 from = ((volume * INNER(0) + z) * INNER(1) + y) * INNER(2) + x;
        const KEY height = heights[from];
        if (!IS_WATERSHED) {
            bound = key_of(height, ORDER);
            level = max(bound, (LEVEL)key_of((KEY)seeds[from], ORDER));
        } else if (!has_mask || mask[from]) {
            // A float's two zeros are equal.
            bound = key_of(flip_negative && height == SIGN_BIT ? 0 : height, ORDER);
            label = (u32)seeds[from];
            level = label ? bound : TOP;
            distance = label ? 0 : DRY;
        }
    } else {
        const u32 word = word_of_ring(frame, volume, z, y, x);
        if (word != FAR) {
            level = bound = ~(LEVEL)(records[word] | (LEVEL_WORDS > 1 ? (u64)records[word + 1] << 32 : 0));
            if (IS_WATERSHED) {
                distance = ~records[word + LEVEL_WORDS];
                label = records[word + LEVEL_WORDS + 1];
            }
        }
    }
    levels[index] = level;
    bounds[index] = bound;
    if (IS_WATERSHED) {
        distances[index] = distance;
        labels[index] = label - 1;
    }
}

#define COMPARE_LEVEL(nth, dz, dy, dx)                      \
    has_lower |= levels[BESIDE(dz, dy, dx)] < levels[index]; \
    links |= (u32)(levels[BESIDE(dz, dy, dx)] == levels[index]) << (nth);

// A voxel with a lower neighbour is at distance one. Any other is linked to those of its level.
KERNEL link_plateaus(u32 first_group, STATE_PARAMETERS) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    u32 links = 0, has_lower = 0;
    if (distances[index] == DRY) {
        FOR_NEIGHBOURS(COMPARE_LEVEL)
        distances[index] = has_lower ? 1 : FAR;
        links = IS_FREE | (has_lower ? 0 : links);
    }
    LINKS[index] = links;
}

#define COMPARE_PAIR(nth, dz, dy, dx)                                         \
    {                                                                         \
        const LEVEL level = levels[BESIDE(dz, dy, dx)];                       \
        const u32 distance = distances[BESIDE(dz, dy, dx)];                   \
        if (level < least_level || (level == least_level && distance < least_distance)) { \
            least_level = level;                                              \
            least_distance = distance;                                        \
            links = 0;                                                        \
        }                                                                     \
        links |= (u32)(level == least_level && distance == least_distance) << (nth); \
    }

// Links each voxel that the flood has reached to its neighbours of least level and distance.
KERNEL link_sources(u32 first_group, STATE_PARAMETERS) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    LEVEL least_level = TOP;
    u32 links = 0, least_distance = FAR;
    if ((LINKS[index] & IS_FREE) && distances[index] != FAR) {
        FOR_NEIGHBOURS(COMPARE_PAIR)
    }
    LINKS[index] = links;
}

// Sets `at` to the place of the output's element `index` along the five axes.
#define LOCATE_OUTPUT                                           \
    u32 at[5], rest = index;                                    \
    UNROLL for (i32 axis = 4; axis >= 0; axis--) {              \
        at[axis] = OUTPUT_START(axis) + rest % OUTPUT_LENGTH(axis); \
        rest /= OUTPUT_LENGTH(axis);                            \
    }

FUNCTION u32 padded_index(GLOBAL_POINTER(const u32) frame, u32 volume, u32 z, u32 y, u32 x) {
    return ((volume * PADDED(0) + z + RING(0)) * PADDED(1) + y + RING(1)) * PADDED(2) + x + RING(2);
}

KERNEL store_voxels(u32 first_group, STATE_PARAMETERS, OUTPUT(RESULT) output, ORDER_PARAMETERS) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    LOCATE_OUTPUT
    const u32 from = padded_index(frame, at[0] * CHANNELS + at[1], at[2], at[3], at[4]);
    output[index] = IS_WATERSHED ? (RESULT)(labels[from] + 1) : (RESULT)value_of((KEY)levels[from], ORDER);
}

KERNEL store_faces(u32 first_group, STATE_PARAMETERS, OUTPUT(u32) output, ORDER_PARAMETERS) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    LOCATE_OUTPUT
    const u32 word = at[4] % FACE_WORDS;
    u32 nth = at[4] / FACE_WORDS, face = 0, place[3], is_held = 1, value = 0;
    for (; nth >= AREA(face / 2); face++) nth -= AREA(face / 2);
    const u32 across = face / 2, row = CELL((across + 2) % 3);
    UNROLL for (u32 axis = 0; axis < 3; axis++) {
        const u32 within = axis == across ? face % 2 * (CELL(axis) - 1) : axis == (across + 1) % 3 ? nth / row : nth % row;
        place[axis] = at[1 + axis] * CELL(axis) + within;
        is_held &= place[axis] < INNER(axis);
    }
    if (is_held) {
        const u32 from = padded_index(frame, at[0], place[0], place[1], place[2]);
        value = word < LEVEL_WORDS ? ~(u32)((u64)levels[from] >> (32 * word))
                                   : word == LEVEL_WORDS ? ~distances[from] : labels[from] + 1;
    }
    output[index] = value;
}
