// Selects place RANK of CELLS values by STEPS compare-and-swap steps, all in registers.

KERNEL rank_by_network(u32 first_group, INPUT(KEY) keys, TILE_PARAMETERS) {
    const u32 cell_z[] = {CELL_Z}, cell_y[] = {CELL_Y}, cell_x[] = {CELL_X};
    const u32 step_low[] = {STEP_LOW}, step_high[] = {STEP_HIGH};
    const u32 index = THREAD_INDEX;
    if (index >= count) return;
    const u32 corner = CORNER_ROW(index) * keys_x + index % to_x;

    KEY values[CELLS];
    UNROLL for (u32 cell = 0; cell < CELLS; cell++) {
        values[cell] = keys[corner + (cell_z[cell] * keys_y + cell_y[cell]) * keys_x + cell_x[cell]];
    }
    UNROLL for (u32 step = 0; step < STEPS; step++) {
        const KEY low = values[step_low[step]], high = values[step_high[step]];
        values[step_low[step]] = min(low, high);
        values[step_high[step]] = max(low, high);
    }
    to[index] = value_of(values[RANK], ORDER);
}
