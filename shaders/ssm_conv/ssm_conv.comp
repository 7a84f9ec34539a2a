#version 460
// ssm_conv, with UNROLL taps. An item is a sequence, and has a workgroup for each tile of channels
// and tokens. The source is contiguous along the tokens and the result along the channels, so the
// tile is transposed in shared memory, and both sides are coalesced.
#include "node/prelude.glsl"
#include "ssm_conv/interface.h"
#include "node/nest.glsl"

// An odd row keeps a column's elements in different banks.
shared float tile[CONV_TILE][(CONV_TILE + UNROLL - 1) | 1];

void main()
{
    const uint across = CEIL_DIV(params.channels, CONV_TILE);
    const uint tiles = across * CEIL_DIV(params.tokens, CONV_TILE);
    if (workgroup_index() / tiles >= item_count)
        return;
    const uvec4 at = loop_counters(workgroup_index() / tiles);
    const uint first_channel = workgroup_index() % tiles % across * CONV_TILE;
    const uint first_token = workgroup_index() % tiles / across * CONV_TILE;
    const uint channels = min(params.channels - first_channel, CONV_TILE);
    const uint tokens = min(params.tokens - first_token, CONV_TILE), width = tokens + UNROLL - 1;

    const uint thread = gl_LocalInvocationID.x, channel = thread % CONV_TILE;
    const uint64_t own = first_channel + min(channel, channels - 1);
    uint taps[UNROLL];
    EACH(i, UNROLL) taps[i] = Words(address_of(SRC1, at) + own * params.taps_stride).at[i];

    // All loads are in flight before the first is stored.
    const uint LOADS = CEIL_DIV(CONV_TILE * (CONV_TILE + UNROLL - 1), THREADS);
    const uint magic = CEIL_DIV(1u << 20, width); // divides exactly, for indices within a tile
    uint bits[LOADS];
    EACH(i, LOADS) {
        const uint index = i * THREADS + thread, row = index * magic >> 20;
        const uint64_t x = address_of(SRC0, at) + uint64_t(first_channel + row) * params.x_stride;
        if (row < channels)
            bits[i] = Words(x).at[first_token + index - row * width];
    }
    EACH(i, LOADS) {
        const uint index = i * THREADS + thread, row = index * magic >> 20;
        if (row < channels)
            tile[row][index - row * width] = uintBitsToFloat(bits[i]);
    }
    barrier();

    if (channel >= channels)
        return;
    for (uint token = thread / CONV_TILE; token < tokens; token += THREADS / CONV_TILE) {
        precise float sum = 0;
        EACH(i, UNROLL) sum = fma(tile[channel][token + i], uintBitsToFloat(taps[i]), sum);
        const uint64_t y = address_of(DST, at) + uint64_t(first_token + token) * params.y_stride;
        OutFloats(y).at[first_channel + channel] = sum;
    }
}
