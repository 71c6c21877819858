// A B-spline displacement, with the arithmetic and the words of field.rs.

#define WEIGH(taps, VALUE) (FLOAT_OF_BITS(field[(taps) + 4]) * VALUE(field[(taps)]) + FLOAT_OF_BITS(field[(taps) + 5]) * VALUE(field[(taps) + 1]) \
    + FLOAT_OF_BITS(field[(taps) + 6]) * VALUE(field[(taps) + 2]) + FLOAT_OF_BITS(field[(taps) + 7]) * VALUE(field[(taps) + 3]))

FUNCTION f32 along_rows(INPUT(u32) field, u32 taps, u32 first, u32 stride) {
#define CONTROL(y) FLOAT_OF_BITS(field[first + (y) * stride])
    return WEIGH(taps, CONTROL);
}

// Interpolates along z and y, which leaves a line of control points for each row of the tile.
KERNEL field_lines(u32 first_group, INPUT(u32) field, OUTPUT(f32) lines, u32 depth, u32 height, u32 width,
       u32 rows, u32 line_length) {
    const u32 index = THREAD_INDEX;
    if (index >= depth * height * line_length) return;
    const u32 row = index / line_length, first = 8 * (depth + height + width) + index % line_length;
#define PLANE(z) along_rows(field, 8 * (depth + row % height), first + (z) * rows * line_length, line_length)
    lines[index] = WEIGH(8 * (row / height), PLANE);
}

// `first` is where one component of the row's line starts.
FUNCTION i64 displacement(INPUT(u32) field, INPUT(f32) lines, u32 taps, u32 first) {
#define LINE(x) lines[first + 3 * (x)]
    return (i64)(WEIGH(taps, LINE) * (f32)(1 << PLACES));
}
