// Comparing flows with the gradient of heat. A row of `cells` is a label, the index of its centre,
// and its rounds.
//
// `list` is a count, a spare word, and two words for each pixel of those cells. The first is its
// index. The second has a bit for each of the nine pixels around it that are of the same cell, and
// above those the rounds if it is the centre.

KERNEL list_members(u32 first_group, u32 count, INPUT(u32) labels, INPUT(u32) cells, OUTPUT(u32) list, OUTPUT(f32) heat,
       OUTPUT(f32) next, TILE, u32 rows) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    heat[index] = 0.0f;
    next[index] = 0.0f;
    const u32 label = labels[index];
    const u32 row = label ? find_row(cells, rows, 3, label) : rows;
    if (row == rows) return;
    PLACE_OF_HELD(index);
    u32 facts = cells[3 * row + 1] == index ? cells[3 * row + 2] << 9 : 0;
    UNROLL for (u32 nth = 0; nth < 9; nth++) {
        const u32 near_y = y + nth / 3 - 1, near_x = x + nth % 3 - 1;
        if (near_y < held_height && near_x < held_width && labels[HELD_INDEX(t, z, near_y, near_x)] == label) facts |= 1u << nth;
    }
    const u32 member = ATOMIC_ADD(list, 1u);
    list[2 + 2 * member] = index;
    list[3 + 2 * member] = facts;
}

// One round, after which `left` remain. It also adds the heat that the next round starts with.
KERNEL spread_heat(u32 first_group, u32 count, INPUT(u32) list, INPUT(f32) heat, OUTPUT(f32) next, u32 stride, u32 left,
       f32 source, f32 faintest, f32 ninth) {
    if (THREAD_INDEX >= count) return;
    const u32 index = list[2 + 2 * THREAD_INDEX], facts = list[3 + 2 * THREAD_INDEX];
#define NEAR(nth) (facts >> (nth) & 1 ? heat[index + (nth) / 3 * stride + (nth) % 3 - stride - 1] : 0.0f)
#define ROW(first) (NEAR(first) + NEAR(first + 1) + NEAR(first + 2))
    const f32 mean = (ROW(0) + ROW(3) + ROW(6)) * ninth;
    next[index] = (mean < faintest ? 0.0f : mean) + (left > 0 && left <= facts >> 9 ? source : 0.0f);
}

// Each sum is two words, the lower first.
KERNEL sum_errors(u32 first_group, u32 count, INPUT(u32) labels, INPUT(u32) cells, INPUT(u32) list, INPUT(f32) heat,
       INPUT(u32) field, OUTPUT(u32) sums, TILE, u32 rows, f32 error_scale) {
    if (THREAD_INDEX >= count) return;
    const u32 index = list[2 + 2 * THREAD_INDEX];
    PLACE_OF_HELD(index);
    if (!IS_OWN(z, y, x)) return;
    const f32 slope_x = (x + 1 < held_width ? heat[index + 1] : 0.0f) - (x > 0 ? heat[index - 1] : 0.0f);
    const f32 slope_y = (y + 1 < held_height ? heat[index + held_width] : 0.0f) - (y > 0 ? heat[index - held_width] : 0.0f);
    const f32 scale = FLOAT_OF_BITS((254 - (BITS_OF_FLOAT(fmax(fabs(slope_x), fabs(slope_y))) >> 23)) << 23);
    const f32 scaled_x = slope_x * scale, scaled_y = slope_y * scale;
    const f32 square = scaled_x * scaled_x + scaled_y * scaled_y;
    f32 inverse = 0.5f;
    UNROLL for (u32 nth = 0; nth < 5; nth++) inverse *= 1.5f - 0.5f * square * inverse * inverse;
    const u32 packed = field[OWN_INDEX(t, z, y, x)];
    const f32 across = scaled_x * inverse - (f32)COMPONENT(packed, 0) * 0.000244140625f;
    const f32 down = scaled_y * inverse - (f32)COMPONENT(packed, 1) * 0.000244140625f;
    const u32 error = (u32)((across * across + down * down) * error_scale + 0.5f);
    const u32 row = find_row(cells, rows, 3, labels[index]);
    if (ATOMIC_ADD(sums + 2 * row, error) + error < error) ATOMIC_ADD(sums + 2 * row + 1, 1u);
}
