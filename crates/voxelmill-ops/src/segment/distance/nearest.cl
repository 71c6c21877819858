// Nearest sites; see nearest.rs. A COST is a squared distance as a whole number, and `sites` says
// where in the input each voxel's site lies. READS and WRITES say what a sweep starts from and ends
// with, and ELEMENT is the type of a mask or of labels.

#define NO_SITE ((COST)~(COST)0)
#define ENDLESS (~(u32)0)

#if READS == COSTS
typedef COST From;
#define COST_OF(value) (value)
#elif READS == OFFSETS
typedef u32 From;
#define COST_OF(value) ((value) == ENDLESS ? NO_SITE : (COST)detail * (value) * (value))
#elif READS == LABELS
typedef ELEMENT From;
#define COST_OF(value) ((value) ? 0 : NO_SITE)
#else
typedef ELEMENT From;
#define COST_OF(value) ((value) & (ELEMENT)detail ? NO_SITE : 0)
#endif

#if WRITES == COSTS
typedef COST To;
#elif WRITES == LABELS
typedef ELEMENT To;
#else
typedef f32 To;
#endif

#define VALUE_AT(place) from[inputs + (place) * inner]
// Of equally near sites, the first wins.
#define CONSIDER(place, value) {                                                                  \
    const COST offset = (COST)(place) - at, own = COST_OF(value), cost = own + weight * offset * offset; \
    if (own != NO_SITE && (cost < lowest || (cost == lowest && (place) < site))) {                \
        lowest = cost;                                                                            \
        site = place;                                                                             \
    }                                                                                             \
}

// Along the middle axis of [outer][from_length][inner], for every `stride`-th output. A later
// output's site is never an earlier one, so the sites in `coarse`, which are those of every RADIX-th
// of these outputs, bound the search. The last launch has a stride of one and writes the result,
// and the others write `fine`.
KERNEL sweep(u32 first_group, u32 threads, INPUT(From) from, INPUT(u32) from_sites, INPUT(ELEMENT) labels,
       INPUT(u32) coarse, OUTPUT(u32) fine, OUTPUT(To) to, OUTPUT(u32) to_sites, u64 detail, u64 given_weight,
       u64 cost_unit, u64 finish, u32 from_length, u32 inner, u32 shift, u32 points, u32 reach, u32 stride, u32 is_bounded) {
    const u32 index = THREAD_INDEX;
    if (index >= threads) return;
    const u32 line = index / inner, within = index % inner, block = line / points, point = line % points;
    const u32 at = shift + point * stride, inputs = block * from_length * inner + within;
    u32 low = at - min(at, reach), high = min(at + reach, from_length - 1);
    // An output with no site within reach stands for its own place, which bounds the others rightly.
    const COST weight = (COST)given_weight;
    COST lowest = NO_SITE;
    u32 site = at;
    if (is_bounded) {
        const u32 known = (points + RADIX - 1) / RADIX, next = (point + RADIX - 1) / RADIX;
        low = max(low, coarse[(block * known + point / RADIX) * inner + within]);
        if (next < known) high = min(high, coarse[(block * known + next) * inner + within]);
        const From lower = VALUE_AT(low), higher = VALUE_AT(high);
        CONSIDER(low, lower)
        CONSIDER(high, higher)
#if READS == MASK || READS == LABELS
        // Sites cost nothing, so those two have none between them and their own outputs.
        low = max(low, shift + point / RADIX * RADIX * stride);
        if (next < known) high = min(high, shift + next * RADIX * stride);
#endif
    }

    // The search goes outwards, until the offset alone costs too much.
    if (low + is_bounded <= high) {
        const u32 middle = min(max(at, low), high), gap = max(at, middle) - min(at, middle);
        const u32 below = middle - low, above = high - middle;
        for (u32 step = 0; step <= max(below, above) && weight * (gap + step) * (gap + step) <= lowest; step += BATCH) {
            From lower[BATCH], higher[BATCH];
            UNROLL for (u32 nth = 0; nth < BATCH; nth++) {
                lower[nth] = VALUE_AT(middle - min(step + nth, below));
                higher[nth] = VALUE_AT(middle + min(step + nth + 1, above));
            }
            UNROLL for (u32 nth = 0; nth < BATCH; nth++) {
                CONSIDER(middle - min(step + nth, below), lower[nth])
                CONSIDER(middle + min(step + nth + 1, above), higher[nth])
            }
        }
    }
    if (stride > 1) {
        fine[index] = site;
        return;
    }

    const u32 held = inputs + site * inner, origin = TRACKS_SITES && READS == COSTS ? from_sites[held] : held;
#if WRITES == COSTS
    to[index] = lowest;
    if (TRACKS_SITES) to_sites[index] = origin;
#elif WRITES == LABELS
    to[index] = lowest != NO_SITE && lowest * cost_unit <= finish ? labels[origin] : 0;
#else
    to[index] = lowest == NO_SITE ? FLOAT_OF_BITS(0x7f800000) : square_root_f32(multiply_f64(f64_of_u64(lowest * cost_unit), finish));
#endif
}
