// Lowers values to what their neighbours offer, block by block; see gpu.rs.
//
// In the phase of levels, a voxel's bound is its height, below which it cannot fall. In the others,
// it has a bit for each neighbour whose offer counts.
//
// Launches count from 1, and each takes the colour that is its number modulo COLOURS. `lists` holds
// the counters, then for each block the last launch that it was listed for, then each colour's list.

#define LEVELS 0
#define DISTANCES 1
#define TOP (~(VALUE)0)

#define HALO_Z (DEPTH > 1)
#define ROW (WIDTH + 2)
#define PLANE (ROW * (HEIGHT + 2))
#define HELD (PLANE * (DEPTH + 2 * HALO_Z))
#define OWN (DEPTH * HEIGHT * WIDTH / GROUP)

#define GRID_PARAMETERS OUTPUT(u32) lists, u32 blocks_z, u32 blocks_y, u32 blocks_x
#define BLOCKS (blocks_z * blocks_y * blocks_x)
#define COUNTER(launch) (lists + (launch) % (2 * COLOURS))
#define STAMP(block) (lists + COUNTERS + (block))
#define LIST(launch) (lists + COUNTERS + (1 + (launch) % COLOURS) * BLOCKS)

// The first launch after `launch` that takes the block's colour.
FUNCTION u32 turn_of(u32 z, u32 y, u32 x, u32 launch) {
    const u32 colour = COLOURS == 2 ? z + y + x : 4 * (z & 1) + 2 * (y & 1) + (x & 1);
    return launch + 1 + (colour - launch - 1) % COLOURS;
}

KERNEL list_all_blocks(u32 first_group, GRID_PARAMETERS) {
    const u32 block = THREAD_INDEX;
    if (block >= BLOCKS) return;
    const u32 turn = turn_of(block / blocks_x / blocks_y, block / blocks_x % blocks_y, block % blocks_x, 0);
    *STAMP(block) = turn;
    LIST(turn)[ATOMIC_ADD(COUNTER(turn), 1u)] = block;
}

// The place of a thread's `nth` voxel in its block, and among those that are held.
#define LOCATE(nth)                                                                       \
    const u32 in_block = (nth) * GROUP + THREAD_IN_GROUP;                                 \
    const i32 z = in_block / (HEIGHT * WIDTH), y = in_block / WIDTH % HEIGHT, x = in_block % WIDTH; \
    const i32 at = (z + HALO_Z) * PLANE + (y + 1) * ROW + x + 1;
#define BESIDE(dz, dy, dx) held[at + (dz) * PLANE + (dy) * ROW + (dx)]
#define IS_WITHIN(z, y, x) (first_z + (z) < depth && first_y + (y) < height && first_x + (x) < width)
#define INDEX(z, y, x) (((first_z + (z)) * height + first_y + (y)) * width + first_x + (x))

#define TAKE_OFFER(nth, dz, dy, dx) \
    if (PHASE == LEVELS || (bound >> (nth) & 1)) offer = min(offer, BESIDE(dz, dy, dx));

// Which of three blocks along an axis holds a place: the one before, this one or the next.
#define SIDE(at, length) (((at) >= 0) + ((at) >= (length)))
#define NOTE_BLOCK(nth, dz, dy, dx)       \
    if (BESIDE(dz, dy, dx) > held[at])    \
        sides |= 1u << (9 * SIDE(z + (dz), DEPTH) + 3 * SIDE(y + (dy), HEIGHT) + SIDE(x + (dx), WIDTH));
#define THIS_BLOCK 13

// Only a block's neighbours under the connectivity have another colour, so no other is read.
#define IS_READ(z, y, x) \
    (COLOURS > 2 || ((u32)(z) >= DEPTH) + ((u32)(y) >= HEIGHT) + ((u32)(x) >= WIDTH) <= 1)

KERNEL relax_blocks(u32 first_group, GRID_PARAMETERS, OUTPUT(VALUE) values, INPUT(VALUE) bounds, u32 depth, u32 height,
                    u32 width, u32 launch, u32 groups) {
    SHARED VALUE held[HELD];
    // The last sweep that changed a value, and a bit for each block that may change in turn.
    SHARED u32 news[2];
    if (THREAD_INDEX == 0) *COUNTER(launch + COLOURS) = 0;
    const u32 listed = *COUNTER(launch);
    for (u32 item = GROUP_INDEX; item < listed; item += groups) {
        const u32 block = LIST(launch)[item];
        const u32 block_z = block / blocks_x / blocks_y, block_y = block / blocks_x % blocks_y, block_x = block % blocks_x;
        const u32 first_z = block_z * DEPTH, first_y = block_y * HEIGHT, first_x = block_x * WIDTH;
        BARRIER;
        if (THREAD_IN_GROUP < 2) news[THREAD_IN_GROUP] = 0;
        for (u32 at = THREAD_IN_GROUP; at < HELD; at += GROUP) {
            const i32 z = at / PLANE - HALO_Z, y = at % PLANE / ROW - 1, x = at % ROW - 1;
            held[at] = IS_WITHIN(z, y, x) && IS_READ(z, y, x) ? values[INDEX(z, y, x)] : TOP;
        }
        VALUE own_bounds[OWN], offers[OWN];
        UNROLL for (u32 nth = 0; nth < OWN; nth++) {
            LOCATE(nth)
            own_bounds[nth] = IS_WITHIN(z, y, x) ? bounds[INDEX(z, y, x)] : PHASE == LEVELS ? TOP : 0;
        }
        FULL_BARRIER;
        u32 sweep = 0;
        do {
            UNROLL for (u32 nth = 0; nth < OWN; nth++) {
                LOCATE(nth)
                const VALUE bound = own_bounds[nth];
                VALUE offer = TOP;
                FOR_NEIGHBOURS(TAKE_OFFER)
                offers[nth] = PHASE == LEVELS ? max(offer, bound) : offer + (PHASE == DISTANCES && offer != TOP);
            }
            sweep++;
            BARRIER;
            u32 has_fallen = 0;
            UNROLL for (u32 nth = 0; nth < OWN; nth++) {
                LOCATE(nth)
                if (offers[nth] < held[at]) {
                    held[at] = offers[nth];
                    has_fallen = 1;
                }
            }
            if (has_fallen) ATOMIC_MAX(news, sweep);
            BARRIER;
        } while (news[0] == sweep);
        u32 sides = 0;
        for (u32 nth = 0; nth < OWN && sweep > 1; nth++) {
            LOCATE(nth)
            if (IS_WITHIN(z, y, x) && held[at] != values[INDEX(z, y, x)]) {
                values[INDEX(z, y, x)] = held[at];
                FOR_NEIGHBOURS(NOTE_BLOCK)
            }
        }
        sides &= ~(1u << THIS_BLOCK);
        if (sides) ATOMIC_OR(news + 1, sides);
        BARRIER;
        for (u32 side = THREAD_IN_GROUP; side < 27; side += GROUP) {
            const u32 z = block_z + side / 9 - 1, y = block_y + side / 3 % 3 - 1, x = block_x + side % 3 - 1;
            if ((news[1] >> side & 1) && z < blocks_z && y < blocks_y && x < blocks_x) {
                const u32 other = (z * blocks_y + y) * blocks_x + x, turn = turn_of(z, y, x, launch);
                if (ATOMIC_MAX(STAMP(other), turn) < turn) LIST(turn)[ATOMIC_ADD(COUNTER(turn), 1u)] = other;
            }
        }
        BARRIER;
    }
}
