// The sums of cells.rs, with a thread for each cell.

#define IS_FINITE(value) (fabs(value) < INFINITY)

#if SCORED
FUNCTION f32 bin_of(f32 value, f32 low, f32 scale) { return fmin(fmax((value - low) * scale, 0.0f), BINS - 1.001f); }
#endif

KERNEL cell_sums(u32 first_group, INPUT(f32) fixed, INPUT(f32) moving, OUTPUT(f32) to, INPUT(f32) scores,
       u32 count, u32 cell_rows, u32 cell_columns, u32 side_z, u32 side_y, u32 side_x,
       u32 depth, u32 height, u32 width, u32 before_z, u32 before_y, u32 before_x, u32 reach_z, u32 reach_y, u32 reach_x,
       f32 fixed_low, f32 fixed_scale, f32 moving_low, f32 moving_scale) {
    const u32 cell = THREAD_INDEX;
    if (cell >= count) return;
    const u32 z0 = before_z + cell / cell_columns / cell_rows * side_z, y0 = before_y + cell / cell_columns % cell_rows * side_y;
    const u32 x0 = before_x + cell % cell_columns * side_x;
    const u32 middle = (min(z0 + side_z / 2, depth - 1) * height + min(y0 + side_y / 2, height - 1)) * width + min(x0 + side_x / 2, width - 1);
    const f32 fixed_base = IS_FINITE(fixed[middle]) ? fixed[middle] : 0.0f, moving_base = IS_FINITE(moving[middle]) ? moving[middle] : 0.0f;
    const u32 step_z = reach_z * height * width, step_y = reach_y * width;
    f32 sums[SUMS];
    UNROLL for (u32 n = 0; n < SUMS; n++) sums[n] = 0.0f;
    for (u32 z = max(z0, reach_z); z < min(z0 + side_z, depth - reach_z); z++)
    for (u32 y = max(y0, reach_y); y < min(y0 + side_y, height - reach_y); y++)
    for (u32 x = max(x0, reach_x); x < min(x0 + side_x, width - reach_x); x++) {
        const u32 at = (z * height + y) * width + x;
        f32 terms[6] = {1.0f, fixed[at] - fixed_base, moving[at] - moving_base, 0.5f * (moving[at + step_z] - moving[at - step_z]),
                        0.5f * (moving[at + step_y] - moving[at - step_y]), 0.5f * (moving[at + reach_x] - moving[at - reach_x])};
        const i32 is_data = IS_FINITE(terms[1] + terms[2] + terms[3] + terms[4] + terms[5]);
#if SCORED
        const f32 row = bin_of(moving[at], moving_low, moving_scale), column = bin_of(fixed[at], fixed_low, fixed_scale);
        const u32 first = (u32)row * BINS + (u32)column;
        const f32 down = row - (f32)(u32)row, along = column - (f32)(u32)column;
        const f32 upper = scores[first] + along * (scores[first + 1] - scores[first]);
        const f32 lower = scores[first + BINS] + along * (scores[first + BINS + 1] - scores[first + BINS]);
        const f32 sharpness = scores[BINS * BINS + (u32)row];
        terms[1] = (upper + down * (lower - upper)) / sharpness;
        UNROLL for (u32 n = 3; n < 6; n++) terms[n] *= sharpness;
#endif
        UNROLL for (u32 n = 0; n < 6; n++) terms[n] = is_data ? terms[n] : 0.0f;
        u32 pair = 0;
        UNROLL for (u32 a = 0; a < 6; a++) {
            UNROLL for (u32 b = a; b < 6; b++) sums[pair++] += terms[a] * terms[b];
        }
    }
    UNROLL for (u32 n = 0; n < SUMS; n++) to[cell * SUMS + n] = sums[n];
}
