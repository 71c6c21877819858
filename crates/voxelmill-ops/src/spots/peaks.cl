// Finds the peaks that peaks.rs finds, and copies the pixels around them. search.rs describes the output.
//
// `boxes` holds the rows below, each with a number for z, y and x. Starts are counted from that of the
// values, which reach furthest.

#define SEARCH_START 0
#define SEARCH_SHAPE 3
#define SCORES_START 6
#define SCORES_SHAPE 9
#define VALUES_SHAPE 12
#define STEP 15
#define REACH 18
#define WINDOW 21

FUNCTION u32 index_in(INPUT(u32) boxes, u32 shape, u32 z, u32 y, u32 x) {
    return (z * boxes[shape + 1] + y) * boxes[shape + 2] + x;
}

KERNEL find_peaks(u32 first_group, INPUT(f32) scores, INPUT(u32) values, INPUT(u32) boxes, OUTPUT(u32) words,
       u32 count, f32 threshold) {
    if (THREAD_INDEX >= count) return;
    const u32 row = THREAD_INDEX / boxes[SEARCH_SHAPE + 2];
    u32 peak[3] = {row / boxes[SEARCH_SHAPE + 1], row % boxes[SEARCH_SHAPE + 1], THREAD_INDEX % boxes[SEARCH_SHAPE + 2]};
    u32 in_scores[3], low[3], high[3];
    UNROLL for (u32 axis = 0; axis < 3; axis++) {
        peak[axis] += boxes[SEARCH_START + axis];
        in_scores[axis] = peak[axis] - boxes[SCORES_START + axis];
    }
    const u32 own = index_in(boxes, SCORES_SHAPE, in_scores[0], in_scores[1], in_scores[2]);
    const f32 score = scores[own];
    if (!(score > threshold)) return;

    UNROLL for (u32 axis = 0; axis < 3; axis++) {
        low[axis] = in_scores[axis] - min(in_scores[axis], boxes[STEP + axis]);
        high[axis] = min(in_scores[axis] + boxes[STEP + axis], boxes[SCORES_SHAPE + axis] - 1);
    }
    for (u32 z = low[0]; z <= high[0]; z++) {
        for (u32 y = low[1]; y <= high[1]; y++) {
            for (u32 x = low[2]; x <= high[2]; x++) {
                const u32 other = index_in(boxes, SCORES_SHAPE, z, y, x);
                if (other < own ? scores[other] >= score : scores[other] > score) return;
            }
        }
    }

    const u32 first = index_in(boxes, VALUES_SHAPE, peak[0], peak[1], peak[2]), level = values[first];
    u32 centre[3] = {peak[0], peak[1], peak[2]};
    u32 at = first;
    for (u32 round = 0; round < CENTRING_ROUNDS; round++) {
        u32 stride = 1;
        UNROLL for (u32 nth = 0; nth < 3; nth++) {
            const u32 axis = 2 - nth, from = centre[axis];
            const u32 lowest = peak[axis] - min(peak[axis], boxes[REACH + axis]);
            const u32 highest = min(peak[axis] + boxes[REACH + axis], boxes[VALUES_SHAPE + axis] - 1);
            u32 before = 0, after = 0;
            while (from - before > lowest && values[at - (before + 1) * stride] == level) before++;
            while (from + after < highest && values[at + (after + 1) * stride] == level) after++;
            centre[axis] = (2 * from + after - before) / 2;
            at = at - from * stride + centre[axis] * stride;
            stride *= boxes[VALUES_SHAPE + axis];
        }
    }
    const u32 to = 1 + 3 * ATOMIC_ADD(&words[0], 1u);
    words[to] = first;
    words[to + 1] = at;
    words[to + 2] = BITS_OF_FLOAT(score);
}

// A thread copies one voxel of one peak's window.
KERNEL copy_windows(u32 first_group, INPUT(u32) values, INPUT(u32) boxes, OUTPUT(u32) words, u32 count, u32 start) {
    if (THREAD_INDEX >= count) return;
    const u32 length = (2 * boxes[WINDOW] + 1) * (2 * boxes[WINDOW + 1] + 1) * (2 * boxes[WINDOW + 2] + 1);
    u32 centre = words[2 + 3 * (THREAD_INDEX / length)], offset = THREAD_INDEX % length;
    u32 at = 0, stride = 1, is_inside = 1;
    UNROLL for (u32 nth = 0; nth < 3; nth++) {
        const u32 radius = boxes[WINDOW + 2 - nth], size = boxes[VALUES_SHAPE + 2 - nth];
        // An index before the start wraps around to one beyond the end.
        const u32 index = centre % size + offset % (2 * radius + 1) - radius;
        is_inside &= index < size;
        at += index * stride;
        stride *= size;
        centre /= size;
        offset /= 2 * radius + 1;
    }
    words[start + THREAD_INDEX] = is_inside ? values[at] : BITS_OF_FLOAT(NAN);
}

KERNEL copy_values(u32 first_group, INPUT(u32) values, INPUT(u32) boxes, OUTPUT(u32) words, u32 count, u32 start) {
    if (THREAD_INDEX < count) words[start + THREAD_INDEX] = values[THREAD_INDEX];
}
