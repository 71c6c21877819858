// One step of thinning; see rules.rs. A plane has a TABLE.

#ifdef TABLE

CONSTANT u32 table[16] = {TABLE};

FUNCTION u32 removes(u32 around, u32 open_bit) { return table[around >> 14 & 15] >> (around >> 9 & 31) & 1; }

#else

FUNCTION u32 along_x(u32 bits) { return bits | (bits << 1 & ~LOW_X) | (bits & ~LOW_X) >> 1; }
FUNCTION u32 along_y(u32 bits) { return bits | (bits << 3 & ~LOW_Y) | (bits & ~LOW_Y) >> 3; }
FUNCTION u32 along_z(u32 bits) { return bits | bits << 9 | bits >> 9; }

// The part of `within` that is connected to the lowest of `starts`.
FUNCTION u32 piece_of(u32 starts, u32 within, u32 joins_corners) {
    u32 piece = 0, grown = starts & (0 - starts);
    while (grown != piece) {
        piece = grown;
        grown = within & (joins_corners ? along_z(along_y(along_x(piece) & 0x7ffffff) & 0x7ffffff)
                                        : along_x(piece) | along_y(piece) | along_z(piece));
    }
    return piece;
}

FUNCTION u32 removes(u32 around, u32 open_bit) {
    const u32 others = around & ~CENTRE, gaps = ~others & FACES_AND_EDGES, open = gaps & FACES;
    return !(others & open_bit) && COUNT_ONES(others) > 1 && piece_of(others, others, 1) == others &&
           (piece_of(open, gaps, 0) & open) == open;
}

#endif

// `tested` and `parity` have a bit for each of z, y and x, and select the voxels that are visited.
KERNEL peel(u32 first_group, INPUT(u8) mask, OUTPUT(u8) thinner, u32 count, u32 planes, u32 rows, u32 columns, u32 depth,
            u32 height, u32 width, u32 shift_z, u32 shift_y, u32 shift_x, u32 tested, u32 parity, u32 open_bit) {
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const u32 row = index / columns, plane = row / rows, z = plane % planes, y = row % rows, x = index % columns;
    const u32 centre = ((plane / planes * depth + shift_z + z) * height + shift_y + y) * width + shift_x + x;
    u32 is_set = mask[centre] != 0;
    if (is_set && ((((z & 1) | (y & 1) << 1 | (x & 1) << 2) ^ parity) & tested) == 0) {
        u32 around = 0;
        UNROLL for (u32 bit = 0; bit < 27; bit++) {
            const u32 dz = bit / 9 - 1, dy = bit / 3 % 3 - 1, dx = bit % 3 - 1;
            if (shift_z + z + dz < depth && shift_y + y + dy < height && shift_x + x + dx < width) {
                around |= (u32)(mask[centre + (dz * height + dy) * width + dx] != 0) << bit;
            }
        }
        is_set = !removes(around, open_bit);
    }
    thinner[index] = (u8)is_set;
}
