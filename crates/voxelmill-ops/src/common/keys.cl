// Unsigned keys that sort as the values do; see keys.rs. KEY is the type, of KEY_BITS bits.

#define ORDER_PARAMETERS u64 flip, u64 flip_negative, u64 infinity
#define ORDER (KEY)flip, (KEY)flip_negative, (KEY)infinity
#define SIGN_BIT ((KEY)1 << (KEY_BITS - 1))

FUNCTION KEY key_of(KEY bits, KEY flip, KEY flip_negative, KEY infinity) {
    if ((KEY)(bits & ~SIGN_BIT) > infinity) return (KEY)~(KEY)0;
    return bits ^ flip ^ (bits & SIGN_BIT ? flip_negative : 0);
}

FUNCTION KEY value_of(KEY key, KEY flip, KEY flip_negative, KEY infinity) {
    const KEY bits = key ^ flip;
    return bits ^ (bits & SIGN_BIT ? flip_negative : 0);
}
