// The blending of blend.rs in float32. Each voxel has a running mean and its weight.

KERNEL clear_sums(u32 first_group, OUTPUT(f32) sums, u32 count) {
    if (THREAD_INDEX < count) sums[THREAD_INDEX] = 0.0f;
}

KERNEL store_means(u32 first_group, INPUT(f32) sums, OUTPUT(TO) to, u32 count) {
    if (THREAD_INDEX >= count) return;
    const f32 value = sums[2 * THREAD_INDEX];
    to[THREAD_INDEX] = sizeof(TO) == 4 ? (TO)value : NARROW(TO, fmin(fmax(value, 0.0f), HIGHEST));
}

// For each of z, y and x: the voxels that the tile covers, where they start in the box, the box's length, where
// they start in the tile, the tile's length, the place of the first tap in what is held, and the length held.
#define AXIS(name) u32 name##_count, u32 name##_to, u32 name##_box, u32 name##_start, u32 name##_size, u32 name##_first, u32 name##_held, u32 name##_taps
#define HELD(name, at, tap) min(max(name##_first + (at) + (tap), 2u) - 2, name##_held - 1)
#define INSIDE(name, at) fmin((f32)(name##_start + (at)) + 0.5f, (f32)(name##_size - name##_start - (at)) - 0.5f)
#define ACROSS(name, at) ((2.0f * (f32)(name##_start + (at)) + 1.0f) / (f32)name##_size - 1.0f)

// `table` has four weights for each axis, and then each channel's background and coefficients.
KERNEL add_tile(u32 first_group, INPUT(FROM) from, OUTPUT(f32) sums, INPUT(f32) table, u32 count, u32 channels, u32 has_gaps,
       AXIS(z), AXIS(y), AXIS(x)) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const u32 x = index % x_count, y = index / x_count % y_count, z = index / x_count / y_count % z_count;
    const u32 volume = index / x_count / y_count / z_count;
    f32 own = 0.0f;
    for (u32 i = 0; i < z_taps; i++) {
        for (u32 j = 0; j < y_taps; j++) {
            const u32 row = ((volume * z_held + HELD(z, z, i)) * y_held + HELD(y, y, j)) * x_held;
            f32 along = 0.0f;
            for (u32 k = 0; k < x_taps; k++) along += table[8 + k] * (f32)from[row + HELD(x, x, k)];
            own += table[i] * table[4 + j] * along;
        }
    }
#if SHADED
    u32 term = 12 + 16 * (volume % channels);
    const f32 background = table[term++], v = ACROSS(y, y), u = ACROSS(x, x);
    const f32 vs[5] = {1.0f, v, v * v, v * v * v, v * v * v * v}, us[5] = {1.0f, u, u * u, u * u * u, u * u * u * u};
    f32 exponent = 0.0f;
    UNROLL for (u32 degree = 0; degree < 5; degree++) {
        UNROLL for (u32 power = 0; power <= degree; power++) exponent += table[term++] * vs[power] * us[degree - power];
    }
    own = background + (own - background) * exp(-exponent);
#endif
    const u32 at = 2 * (((volume * z_box + z_to + z) * y_box + y_to + y) * x_box + x_to + x);
    const f32 weight = INSIDE(z, z) * INSIDE(y, y) * INSIDE(x, x);
    f32 value = sums[at], total = sums[at + 1];
    if (own != own) {
        if (total == 0.0f && !has_gaps) value = own;
    } else if (total == 0.0f || (NEAREST && weight > total)) {
        value = own;
        total = weight;
    } else if (MAXIMUM) {
        value = fmax(value, own);
    } else if (!NEAREST && fabs(value) < INFINITY) {
        total += weight;
        value += (own - value) * (weight / total);
    }
    sums[at] = value;
    sums[at + 1] = total;
}
