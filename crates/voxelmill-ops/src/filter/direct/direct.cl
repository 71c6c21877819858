// Statistics of a footprint. In `from`, a dense array of padded volumes, the footprint of output
// (z, y, x) has its corner at (z, y, x). `table` has the offset and length of each span of cells, and
// then the cells' heights. A thread makes RUN outputs of a column, which share the walk through it.

#define DIRECT_PARAMETERS INPUT(f32) from, OUTPUT(f32) to, INPUT(u32) table, u32 spans, u32 reference, u32 threads, \
    u32 to_z, u32 to_y, u32 to_x, u32 from_z, u32 from_y, u32 from_x, f32 cells
#define EACH UNROLL for (u32 nth = 0; nth < RUN; nth++)

// Outputs beyond the last row repeat it.
#define FIND_CORNERS                                                                                      \
    const u32 index = THREAD_INDEX, bands = (to_y + RUN - 1) / RUN;                                       \
    if (index >= threads) return;                                                                         \
    const u32 x = index % to_x, top = index / to_x % bands * RUN, plane = index / to_x / bands;           \
    u32 corners[RUN];                                                                                     \
    EACH corners[nth] = ((plane / to_z * from_z + plane % to_z) * from_y + min(top + nth, to_y - 1)) * from_x + x;

#define STORE(value) EACH { if (top + nth < to_y) to[(plane * to_y + top + nth) * to_x + x] = value; }

// SPAN_LENGTH is that of every span, or zero if they differ.
#if SPAN_LENGTH
#define EACH_CELL(span) UNROLL for (u32 cell = 0; cell < SPAN_LENGTH; cell++)
#else
#define EACH_CELL(span) for (u32 cell = 0; cell < table[2 * span + 1]; cell++)
#endif

typedef struct { f32 sum, squares; } Moments;

FUNCTION void moments_about(Moments *totals, const f32 *centres, GLOBAL_POINTER(const f32) from, const u32 *corners,
                            GLOBAL_POINTER(const u32) table, u32 spans) {
    EACH totals[nth].sum = totals[nth].squares = 0.0f;
    for (u32 span = 0; span < spans; span++) {
        const u32 start = table[2 * span];
        Moments parts[RUN];
        EACH parts[nth].sum = parts[nth].squares = 0.0f;
        EACH_CELL(span) EACH {
            const f32 offset = (from + (corners[nth] + start))[cell] - centres[nth];
            parts[nth].sum += offset;
            parts[nth].squares = fma(offset, offset, parts[nth].squares);
        }
        EACH {
            totals[nth].sum += parts[nth].sum;
            totals[nth].squares += parts[nth].squares;
        }
    }
}

#define FIND_MEANS                                                  \
    f32 means[RUN];                                                 \
    Moments moments[RUN];                                           \
    EACH {                                                          \
        const f32 value = from[corners[nth] + reference];           \
        means[nth] = isnan(value - value) ? 0.0f : value;           \
    }                                                               \
    moments_about(moments, means, from, corners, table, spans);     \
    EACH means[nth] += moments[nth].sum / cells;

KERNEL footprint_mean(u32 first_group, DIRECT_PARAMETERS) {
    FIND_CORNERS
    FIND_MEANS
    STORE(means[nth])
}

FUNCTION f32 variance_of(Moments moments, f32 cells) {
    const f32 error = moments.sum / cells, variance = moments.squares / cells - error * error;
    return variance < 0.0f ? 0.0f : variance;
}

KERNEL footprint_variance(u32 first_group, DIRECT_PARAMETERS) {
    FIND_CORNERS
    FIND_MEANS
    moments_about(moments, means, from, corners, table, spans);
    STORE(variance_of(moments[nth], cells))
}

KERNEL lowest_raised(u32 first_group, DIRECT_PARAMETERS) {
    FIND_CORNERS
    f32 lowest[RUN];
    EACH lowest[nth] = INFINITY;
    u32 heights = 2 * spans;
    for (u32 span = 0; span < spans; span++) {
        const u32 start = table[2 * span];
        EACH_CELL(span) {
            const f32 height = FLOAT_OF_BITS(table[heights++]);
            EACH lowest[nth] = fmin(lowest[nth], (from + (corners[nth] + start))[cell] + height);
        }
    }
    STORE(lowest[nth])
}
