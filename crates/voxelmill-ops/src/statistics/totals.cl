// A group totals one PIECE of a volume, of the keys within the volume's span; see totals.rs.
// With LIMBS it also sums values and squares exactly, as multiples of 2^UNIT and 4^UNIT.

#define HEAD 3
#define WORDS (HEAD + 3 * LIMBS)

#if LIMBS
// Adds or subtracts magnitude * 2^position.
FUNCTION void deposit(i64 *limbs, u32 position, u64 magnitude, i32 negative) {
    const u32 first = position / 32, shift = position % 32;
    const u64 low = (magnitude & 0xffffffffu) << shift, high = magnitude >> 32 << shift;
    const i64 sign = negative ? -1 : 1;
    limbs[first] += sign * (i64)(low & 0xffffffffu);
    limbs[first + 1] += sign * (i64)((low >> 32) + (high & 0xffffffffu));
    limbs[first + 2] += sign * (i64)(high >> 32);
}

FUNCTION void add_value(i64 *limbs, KEY bits) {
    union { KEY bits; VALUE value; } element;
    element.bits = bits;
    const Number number = FOR_TYPE(number_of_, VALUE)(element.value);
    const u32 position = max(number.exponent - 63 - (UNIT), 0);
    deposit(limbs, position, number.mantissa, number.negative);
    deposit(limbs + LIMBS, 2 * position, number.mantissa * number.mantissa, 0);
    deposit(limbs + LIMBS, 2 * position + 64, MULTIPLY_HIGH_64(number.mantissa, number.mantissa), 0);
}

// Limbs are indexed by the data and so lie in slow memory. Values near the first one are instead
// summed in registers, as multiples of 2^unit.
FUNCTION i32 add_if_near(WholeSums *near, i32 *unit, KEY bits) {
#if IS_WHOLE
    add_whole(near, (VALUE)bits);
    return 1;
#elif IS_F32
    if (!(near->squares_low | near->squares_high)) *unit = max(exponent_of_f32(bits) - MAX_ALIGNMENT / 2, -149);
    if ((u32)(exponent_of_f32(bits) - *unit) > MAX_ALIGNMENT) return bits << 1 == 0;
    add_whole(near, aligned_f32(bits, *unit));
    return 1;
#else
    return 0;
#endif
}
#endif

KERNEL totals(u32 first_group, INPUT(KEY) from, OUTPUT(u64) results, INPUT(u64) spans, u32 length,
       ORDER_PARAMETERS MASK_PARAMETERS) {
    SHARED u32 counts[GROUP];
    SHARED KEY lows[GROUP], highs[GROUP];
    const u32 pieces = (length - 1) / PIECE + 1, volume = GROUP_INDEX / pieces, thread = THREAD_IN_GROUP;
    const u32 start = GROUP_INDEX % pieces * PIECE, size = min(length - start, (u32)PIECE);
    const KEY first = (KEY)spans[2 * volume], last = (KEY)spans[2 * volume + 1];
#if LIMBS
    // 64-bit atomics are optional, so each of the group's limbs is two halves.
    SHARED u32 halves[6 * LIMBS];
    WholeSums near = {0, 0, 0};
    i32 unit = 0;
    i64 limbs[3 * LIMBS];
    for (u32 limb = 0; limb < 3 * LIMBS; limb++) limbs[limb] = 0;
    for (u32 word = thread; word < 6 * LIMBS; word += GROUP) halves[word] = 0;
    BARRIER;
#endif

    u32 count = 0;
    KEY low = (KEY)~(KEY)0, high = 0;
    for (u32 batch = thread; batch < size; batch += BATCH * GROUP) {
        KEY values[BATCH];
        UNROLL for (u32 nth = 0; nth < BATCH; nth++) values[nth] = from[volume * length + start + min(batch + nth * GROUP, size - 1)];
        UNROLL for (u32 nth = 0; nth < BATCH; nth++) {
            const u32 index = batch + nth * GROUP;
            const KEY key = key_of(values[nth], ORDER);
            if (index < size && first <= key && key <= last && IS_DATA(start + index)) {
                count++;
                low = key < low ? key : low;
                high = key > high ? key : high;
#if LIMBS
                if (!add_if_near(&near, &unit, values[nth])) add_value(limbs, values[nth]);
#endif
            }
        }
    }
    counts[thread] = count;
    lows[thread] = low;
    highs[thread] = high;
#if LIMBS
    deposit(limbs, unit - (UNIT), near.sum < 0 ? -near.sum : near.sum, near.sum < 0);
    deposit(limbs + LIMBS, 2 * (unit - (UNIT)), near.squares_low, 0);
    deposit(limbs + LIMBS, 2 * (unit - (UNIT)) + 64, near.squares_high, 0);
    for (u32 limb = 0; limb < 3 * LIMBS; limb++) {
        if (limbs[limb]) {
            const u32 lower = (u32)limbs[limb];
            const u32 carry = ATOMIC_ADD(&halves[2 * limb], lower) > ~lower;
            ATOMIC_ADD(&halves[2 * limb + 1], (u32)((u64)limbs[limb] >> 32) + carry);
        }
    }
#endif
    BARRIER;

    const u32 result = GROUP_INDEX * WORDS;
#if LIMBS
    for (u32 limb = thread; limb < 3 * LIMBS; limb += GROUP) {
        results[result + HEAD + limb] = (u64)halves[2 * limb + 1] << 32 | halves[2 * limb];
    }
#endif
    if (thread == 0) {
        for (u32 other = 1; other < GROUP; other++) {
            count += counts[other];
            low = lows[other] < low ? lows[other] : low;
            high = highs[other] > high ? highs[other] : high;
        }
        results[result] = count;
        results[result + 1] = low;
        results[result + 2] = high;
    }
}
