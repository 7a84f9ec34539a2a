#version 460
// The split-k reduction: adds the partial results in a fixed order, so that the sum is
// deterministic. A workgroup takes TILE_M rows of one scratch column.
//
// Adding two splits into the result with atomics instead was no faster than not splitting k.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"

const uint ROWS = AT_LEAST_1(TILE_M / THREADS); // per thread

void main()
{
    const uint row_groups = CEIL_DIV(args.m, TILE_M);
    const uint column = workgroup_index() / row_groups;
    if (column >= column_count())
        return;
    const uint first_row = workgroup_index() % row_groups * TILE_M + gl_LocalInvocationID.x;
    const uint64_t y = columns().at[column].y;

    float sum[ROWS];
    EACH(i, ROWS) {
        const uint row = min(first_row + i * THREADS, args.m - 1);
        sum[i] = 0;
        EACH(split, SPLITS)
            sum[i] += uintBitsToFloat(Words(partial_address(column, split)).at[row]);
    }
    EACH(i, ROWS) if (y != 0 && first_row + i * THREADS < args.m)
        OutFloats(y).at[first_row + i * THREADS] = sum[i];
}
