// Samples through an affine map and any displacement, with TAPS taps along y and x and TAPS_Z along z. A thread makes
// RUN voxels of a column. A voxel outside the image costs as much as any other, so launch times are
// predictable across a tile.

// One axis of the input; see `InputAxis` in resample.rs.
#define TRACK(name) LINEAR(name), i64 name##_lowest, i64 name##_highest, u32 name##_table
#define IS_INSIDE(name, place) (place >= name##_lowest && place <= name##_highest)

FUNCTION f32 combine(u32 taps, const f32 *values, f32 t) {
    if (taps == 1) return values[0];
    if (taps == 2) return blend(values[0], values[1], t);
    const f32 s = 1.0f - t, sixth = 1.0f / 6.0f;
    const f32 outer = s * s * s * values[0] + t * t * t * values[3];
    const f32 inner = (4.0f + t * t * (3.0f * t - 6.0f)) * values[1] + (4.0f + s * s * (3.0f * s - 6.0f)) * values[2];
    return (outer + inner) * sixth;
}

KERNEL resample(u32 first_group, INPUT(FROM) from, OUTPUT(TO) to, INPUT(i32) tables, u32 count, u32 spare,
       u32 depth, u32 height, u32 width, u32 held_depth, u32 held_height, u32 held_width,
       TRACK(plane), TRACK(row), TRACK(column), u64 outside
#if DISPLACED
       , INPUT(u32) field, INPUT(f32) lines, u32 line_length
#endif
       ) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const u32 bands = (height + RUN - 1) / RUN, x = index % width, band = index / width;
    const u32 top = band % bands * RUN, slice = band / bands, z = slice % depth, first_plane = slice / depth * held_depth;
    i64 plane_at = LINEAR_AT(plane, z, top, x), row_at = LINEAR_AT(row, z, top, x), column_at = LINEAR_AT(column, z, top, x);
    TO values[RUN];
    UNROLL for (u32 nth = 0; nth < RUN; nth++) {
#if DISPLACED
#define MOVE(axis) displacement(field, lines, 8 * (depth + height + x), (z * height + min(top + nth, height - 1)) * line_length + axis)
#else
#define MOVE(axis) 0
#endif
        const i64 at_z = (plane_at >> spare) + MOVE(0), at_y = (row_at >> spare) + MOVE(1), at_x = (column_at >> spare) + MOVE(2);
        const i32 is_inside = IS_INSIDE(plane, at_z) && IS_INSIDE(row, at_y) && IS_INSIDE(column, at_x);
        const u32 planes = plane_table + whole_of(at_z), rows = row_table + whole_of(at_y);
        const u32 columns = column_table + whole_of(at_x);
#define TAP(i, j, k) from[((first_plane + tables[planes + i]) * held_height + tables[rows + j]) * held_width + tables[columns + k]]
#if TAPS == 1
        const TO value = TAP(0, 0, 0);
        values[nth] = is_inside ? value : (TO)outside;
#else
        f32 along_z[4], along_y[4], along_x[4];
        UNROLL for (u32 i = 0; i < TAPS_Z; i++) {
            UNROLL for (u32 j = 0; j < TAPS; j++) {
                UNROLL for (u32 k = 0; k < TAPS; k++) along_x[k] = (f32)TAP(i, j, k);
                along_y[j] = combine(TAPS, along_x, fraction_of(at_x));
            }
            along_z[i] = combine(TAPS, along_y, fraction_of(at_y));
        }
        const f32 sampled = combine(TAPS_Z, along_z, fraction_of(at_z));
        const f32 value = is_inside ? sampled : FLOAT_OF_BITS(outside);
        values[nth] = NARROW(TO, value);
#endif
        // The last row is repeated, since the tables end with it.
        if (top + nth + 1 < height) {
            if (!KEEPS_PLANES) plane_at += plane_y;
            row_at += row_y;
            if (!KEEPS_COLUMNS) column_at += column_y;
        }
    }
    UNROLL for (u32 nth = 0; nth < RUN; nth++) {
        if (top + nth < height) to[(slice * height + top + nth) * width + x] = values[nth];
    }
}
