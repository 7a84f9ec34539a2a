#version 460
// Adds up the partial results of a split k, in a fixed order. A workgroup takes TILE_M rows of one
// slot.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"

const uint ROWS = AT_LEAST_1(TILE_M / THREADS); // of one thread

void main()
{
    const uint row_groups = CEIL_DIV(args.m, TILE_M);
    const uint slot = workgroup() / row_groups;
    if (slot >= slot_count())
        return;
    const uint first_row = workgroup() % row_groups * TILE_M + gl_LocalInvocationID.x;
    const uint64_t y = columns().at[slot].y;

    float sum[ROWS];
    EACH(i, ROWS) {
        const uint row = min(first_row + i * THREADS, args.m - 1);
        sum[i] = 0;
        EACH(split, SPLITS) sum[i] += uintBitsToFloat(Words(partial_address(slot, split)).at[row]);
    }
    EACH(i, ROWS) if (y != 0 && first_row + i * THREADS < args.m)
        OutFloats(y).at[first_row + i * THREADS] = sum[i];
}
