// The scratch memory through which the passes of a mul_mat talk. Vectors are sorted into tiles of
// TILE_N slots that share a matrix, so the multiplying kernels know nothing of batches, strides or
// experts: they get a matrix for each tile, and a place for the result of each slot.

struct Column {
    uint64_t y;   // or 0 for an empty slot
    int exponent; // the result is scaled by 2 to this power, or is zero if it is ZERO_RESULT
    uint routed;  // from route.comp: the slot of the batch that has this column's number
};
const int ZERO_RESULT = 0x7fffffff;

VIEW(Columns, Column, 16);
VIEW(Matrices, uint64_t, 8);
VIEW(Exponents, int, 4);

uint slot_count() { return args.tiles * TILE_N; }
uint64_t aligned(uint64_t bytes) { return (bytes + 255) & ~255ul; }

Columns columns() { return Columns(args.scratch); }
uint64_t matrices_at() { return args.scratch + aligned(uint64_t(slot_count()) * COLUMN_BYTES); }
uint64_t partials_at() { return matrices_at() + aligned(uint64_t(args.tiles) * 8); }
uint64_t vectors_at()
{
    return partials_at() + (SPLITS > 1 ? aligned(uint64_t(slot_count()) * args.m * SPLITS * 4) : 0);
}

// Of a slot's parts, if it has several. They follow the vectors, which are then halves.
Exponents part_exponents(uint slot)
{
    return Exponents(vectors_at() + uint64_t(slot_count()) * step_count() * (STEP_WEIGHTS * 2) +
                     uint64_t(slot) * (X_PARTS * 4));
}

// 0 for a tile that no vector needed.
uint64_t matrix_of_tile(uint tile)
{
    return BATCH == BATCH_NONE ? args.w : Matrices(matrices_at()).at[tile];
}

uint64_t partial_address(uint slot, uint split)
{
    return partials_at() + (uint64_t(slot) * SPLITS + split) * args.m * 4;
}

// A slot's column, with `y` turned to where this split's result goes.
Column column_of_split(Column column, uint slot, uint split)
{
    if (SPLITS > 1 && column.y != 0)
        column.y = partial_address(slot, split);
    return column;
}

// Stores sum * 2^(exponent + the column's). The power is applied in halves, as it may lie outside
// the range of a float where the result does not.
void store_result(Column column, uint row, float sum, int exponent)
{
    const int total = exponent + column.exponent;
    precise const float result = sum * power_of_2(total >> 1) * power_of_2(total - (total >> 1));
    const bool zero = BATCH == BATCH_EXPERTS && column.exponent == ZERO_RESULT;
    if (column.y != 0 && row < args.m)
        OutFloats(column.y).at[row] = zero ? 0 : result;
}

// What one workgroup of a multiplying kernel computes. One that is spare gets rows past the end.
struct Share {
    uint tile, split, first_row;
};

// Workgroups that run together take the same tile.
Share share_by_rows()
{
    const uint row_groups = CEIL_DIV(args.m, TILE_M);
    const uint rest = workgroup() / row_groups, tile = rest / SPLITS;
    return Share(tile, rest % SPLITS, tile < args.tiles ? workgroup() % row_groups * TILE_M : args.m);
}

// Workgroups that run together read the same weights. Experts' tiles have none in common, and so
// share their vectors instead.
Share share_of_workgroup()
{
    if (BATCH == BATCH_EXPERTS)
        return share_by_rows();
    const uint rest = workgroup() / args.tiles;
    return Share(workgroup() % args.tiles, rest % SPLITS, rest / SPLITS * TILE_M);
}
