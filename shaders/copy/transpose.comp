#version 460
// A copy whose source and result are contiguous along different dimensions. An item is a matrix of
// the source, params.rows by params.columns. A workgroup reads one square tile of it along its
// rows, and writes it along its columns, through shared memory, so that both sides are coalesced.
#include "node/prelude.glsl"
#include "copy/interface.h"
#include "node/nest.glsl"

const uint LINES = AT_LEAST_1(THREADS / TRANSPOSE_TILE); // that a workgroup moves at a time
const uint STEPS = TRANSPOSE_TILE / LINES;

// The padding spreads a column over all banks.
shared uint tile[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];

void main()
{
    const uvec2 size = uvec2(params.rows, params.columns);
    const uvec2 tiles = CEIL_DIV(size, TRANSPOSE_TILE);
    const uint item = workgroup_index() / (tiles.x * tiles.y);
    if (item >= item_count)
        return;
    const uint index = workgroup_index() - item * (tiles.x * tiles.y);
    const uvec2 corner = uvec2(index % tiles.x, index / tiles.x) * TRANSPOSE_TILE;
    const uvec4 at = loop_counters(item);
    const uint lane = gl_LocalInvocationID.x % TRANSPOSE_TILE;
    const uint line = gl_LocalInvocationID.x / TRANSPOSE_TILE;

    // Loads past the edges are clamped, so that none needs a branch.
    const uint64_t from =
        address_of(SRC0, at) + min(corner.y + lane, size.y - 1) * element_bytes(SRC0_TYPE);
    uint bits[STEPS];
    EACH(i, STEPS) {
        const uint row = min(corner.x + i * LINES + line, size.x - 1);
        bits[i] = load_bits(SRC0_TYPE, from + row * params.row_stride);
    }
    EACH(i, STEPS) {
        tile[i * LINES + line][lane] =
            SRC0_TYPE == DST_TYPE ? bits[i] : from_float(DST_TYPE, to_float(SRC0_TYPE, bits[i]));
    }
    barrier();

    const uint64_t to = address_of(DST, at) + (corner.x + lane) * element_bytes(DST_TYPE);
    EACH(i, STEPS) {
        const uint column = corner.y + i * LINES + line;
        if (corner.x + lane < size.x && column < size.y)
            store_bits(DST_TYPE, to + column * params.dst_row_stride, tile[lane][i * LINES + line]);
    }
}
