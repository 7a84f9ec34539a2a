// The order of a tile's rows, in a kernel whose epilogue combines pairs of sums.
//
// A workgroup must have both sums of a pair. So its tile takes PAIR_RUN first rows of pairs, then
// their second rows, and so on. With a gate, the second rows are those of the other matrix, and
// there are twice as many rows in all. The mainloop knows nothing of this, since each lane has its
// own address for its two rows. With a PAIR_RUN of 0 or 1 the order is the usual.
#include "mul_mat/fused/pairs.glsl"

const uint TILE_PAIRS = AT_LEAST_1(TILE_M / 2);

// The tiles of merged outputs lie end to end. This makes a tile's first row count from the start of
// its own output, and gives that one's weights.
void select_output(inout uint first_row, inout uint64_t matrix)
{
    merged_index = 0;
    if (MERGED_OUTPUTS >= 2 && first_row >= args.ARG_FIRST_ROW[2]) {
        merged_index = 2;
        first_row -= args.ARG_FIRST_ROW[2];
        matrix = args.ARG_THIRD_W;
    } else if (MERGED_OUTPUTS >= 1 && first_row >= args.ARG_FIRST_ROW[1]) {
        merged_index = 1;
        first_row -= args.ARG_FIRST_ROW[1];
        matrix = args.ARG_SECOND_W;
    }
}

// The pair's second row is RUN further on.
uint first_row_of_pair(uint pair) { return pair / RUN * 2 * RUN + pair % RUN; }

// As rows_at(), for rows that are counted in the tiles' order.
Rows tile_rows_at(uint64_t matrix, uint base, uint offset)
{
    if (RUN == 1)
        return rows_at(matrix, base, offset);
    const uint tile_row = base + offset;
    const bool second = tile_row / RUN % 2 == 1;
    const uvec2 both = rows_of_pair(tile_row / (2 * RUN) * RUN + tile_row % RUN);
    const uint row = second ? both.y : both.x;
    const uint64_t gate = args.ARG_GATE + (BATCH == BATCH_EXPERTS ? matrix - args.w : 0);
    return rows_at(HAS_GATE && second ? gate : matrix, row - row % PANEL_ROWS, row % PANEL_ROWS);
}
