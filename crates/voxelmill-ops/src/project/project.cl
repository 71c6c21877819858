// Folds an array [outer][length][inner] along its middle axis. The METHOD section defines State,
// Result, START, FOLD (one value into the state) and FINISH. If the order of the values does not
// matter, it also has MERGE, and EMPTY for a state that holds no value yet.

#if METHOD == HIGHEST_KEY
typedef KEY Value, Result, State;
#define METHOD_PARAMETERS ORDER_PARAMETERS
#define START(value) 0
#define FOLD(state, value) max(state, key_of(value, ORDER))
#define MERGE(state, other) max(state, other)
#define EMPTY(like) 0
#define FINISH(state) value_of(state, ORDER)

#elif METHOD == PLACE_OF_HIGHEST
typedef KEY Value;
typedef u32 Result;
typedef struct { KEY key; u32 place; } State;
#define METHOD_PARAMETERS ORDER_PARAMETERS
#define START(value) contender(0, 0)
// A float's two zeros are equal, so the first of them counts.
#define FOLD(state, value) \
    MERGE(state, contender(key_of(flip_negative && value == SIGN_BIT ? (KEY)0 : value, ORDER), first_step + step))
#define EMPTY(like) contender(0, 0)
#define FINISH(state) state.place

FUNCTION State contender(KEY key, u32 place) {
    State state = {key, place};
    return state;
}

FUNCTION State MERGE(State leader, State other) {
    if (other.key > leader.key || (other.key == leader.key && other.place < leader.place)) return other;
    return leader;
}

#elif METHOD == INTEGER_SUM
typedef FROM Value;
typedef u64 Result;
typedef struct { u64 low; i64 high; } State;
#define METHOD_PARAMETERS OUTPUT(u32) warning_flag
#define START(value) wide_sum(0, 0)
#define FOLD(state, value) MERGE(state, wide_sum((u64)value, SIGNED && (i64)value < 0 ? -1 : 0))
#define EMPTY(like) wide_sum(0, 0)
#define FINISH(state) saturated(state, warning_flag)

FUNCTION State wide_sum(u64 low, i64 high) {
    State sum = {low, high};
    return sum;
}

FUNCTION State MERGE(State sum, State other) {
    const u64 low = sum.low + other.low;
    return wide_sum(low, sum.high + other.high + (low < other.low));
}

FUNCTION u64 saturated(State sum, OUTPUT(u32) warning_flag) {
    if (sum.high == (SIGNED ? (i64)sum.low >> 63 : 0)) return sum.low;
    ATOMIC_OR(warning_flag, 1u);
    return !SIGNED ? ~(u64)0 : sum.high < 0 ? TOP_BIT : ~TOP_BIT;
}

#else
typedef FROM Value;
#define METHOD_PARAMETERS f64 reciprocal_count

#if IS_WHOLE
// No sum would be rounded in float64, so integers give the same bits in any order.
typedef i64 Sum;
#define WIDEN(value) ((i64)(value))
#define ADD(a, b) ((a) + (b))
#define SUBTRACT(a, b) ((a) - (b))
#define SQUARE(a) ((i64)(i32)(a) * (i32)(a))
#define AS_F64(sum) f64_of_i64(sum)
#else
typedef f64 Sum;
#define WIDEN(value) FOR_TYPE(f64_of_, FROM)(value)
#define ADD add_f64
#define SUBTRACT subtract_f64
#define SQUARE(a) multiply_f64(a, a)
#define AS_F64(sum) (sum)
#endif

#if METHOD == DEVIATION
// Sums are taken about the first value, so that a large offset costs no precision.
typedef struct { Sum first, sum, squares; } State;
typedef f32 Result;
#define START(value) moments(WIDEN(value), 0, 0)
#define FOLD(state, value) add_to_moments(state, SUBTRACT(WIDEN(value), state.first))
#define EMPTY(like) moments(like.first, 0, 0)
#define FINISH(state) deviation(AS_F64(state.sum), AS_F64(state.squares), reciprocal_count)

FUNCTION State moments(Sum first, Sum sum, Sum squares) {
    State state = {first, sum, squares};
    return state;
}

FUNCTION State MERGE(State state, State other) {
    return moments(state.first, ADD(state.sum, other.sum), ADD(state.squares, other.squares));
}

FUNCTION State add_to_moments(State state, Sum offset) { return MERGE(state, moments(0, offset, SQUARE(offset))); }

FUNCTION f32 deviation(f64 sum, f64 squares, f64 reciprocal_count) {
    const f64 mean = multiply_f64(sum, reciprocal_count);
    return square_root_f32(subtract_f64(multiply_f64(squares, reciprocal_count), multiply_f64(mean, mean)));
}

#else
typedef Sum State;
#define START(value) 0
#define FOLD(state, value) ADD(state, WIDEN(value))
#define MERGE ADD
#define EMPTY(like) 0
#if METHOD == MEAN
typedef f32 Result;
#define FINISH(state) f32_of_f64(multiply_f64(AS_F64(state), reciprocal_count))
#else
typedef f64 Result;
#define FINISH(state) state
#endif
#endif
#endif

// Reduces `begin..end` of the middle axis, whose start is step `first_step` of the reduction.
// `starts` and `ends` say whether this launch is its first or its last. An output has `lanes`
// threads, which take the steps in turn, and lie `lanes_apart` within their group.
KERNEL project(u32 first_group, INPUT(Value) from, OUTPUT(Result) to, OUTPUT(State) states, u32 count, u32 length,
       u32 inner, u32 begin, u32 end, u32 first_step, u32 starts, u32 ends, u32 given_lanes, u32 lanes_apart,
       METHOD_PARAMETERS) {
#if HAS_LANES
    SHARED State others[GROUP];
    const u32 thread = THREAD_IN_GROUP, lanes = given_lanes, outputs = GROUP / lanes;
    const u32 lane = thread / lanes_apart % lanes;
    const u32 index = GROUP_INDEX * outputs + (lanes_apart == 1 ? thread / lanes : thread % outputs);
#else
    const u32 lanes = 1, lane = 0, index = THREAD_INDEX;
#endif
    const u32 own = min(index, count - 1), first = own / inner * length * inner + own % inner;
    State state = START(from[first]);
    if (!starts && index < count) state = states[index];
#if HAS_LANES
    if (lane > 0) state = EMPTY(state);
#endif
    u32 step = begin + lane;
    // Loading several values at once hides the wait for memory.
    while (step + (BATCH - 1) * lanes < end) {
        Value values[BATCH];
        UNROLL for (u32 nth = 0; nth < BATCH; nth++) values[nth] = from[first + (step + nth * lanes) * inner];
        UNROLL for (u32 nth = 0; nth < BATCH; nth++, step += lanes) state = FOLD(state, values[nth]);
    }
    for (; step < end; step += lanes) {
        const Value value = from[first + step * inner];
        state = FOLD(state, value);
    }
#if HAS_LANES
    for (u32 rest = lanes / 2; rest > 0; rest /= 2) {
        others[thread] = state;
        BARRIER;
        if (lane < rest) state = MERGE(state, others[thread + rest * lanes_apart]);
        BARRIER;
    }
#endif
    if (index >= count || lane > 0) return;
    if (ends) {
        to[index] = FINISH(state);
    } else {
        states[index] = state;
    }
}
