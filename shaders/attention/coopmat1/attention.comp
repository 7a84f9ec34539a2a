#version 460
// Flash attention on tensor cores, through subgroup-scope cooperative matrices. A warp (subgroup)
// keeps SUBTILE_Q rows in registers: the queries as A fragments, and the weighted sums of values as
// accumulators. It takes BLOCK_KV keys at a time. Their logits come out of the first product in the
// layout that the second takes its weights in, so the softmax stays in registers too.
//
// With many rows, warps lie along the rows, and share the blocks through shared memory (STAGED).
// With few rows, as in decoding, they lie along the keys, and the epilogue merges them in a fixed
// order. A tile of keys is one block for each warp along the keys.
//
// The split's tiles are taken in windows. The mask is scanned once for each, and the mainloop then
// visits only the tiles that some row sees.
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#include "attention/common/prelude.glsl"
#include "attention/common/tile.glsl"
#include "mul_mat/coopmat1/fragments.glsl"

#define WARP_Q SUBTILE_Q

const bool STAGED = TILE_Q > WARP_Q;
const uint WARPS_KV = STAGED ? 1 : SUBGROUPS;
const uint MMAS_Q = AT_LEAST_1(WARP_Q / MMA_M), KEY_MMAS = AT_LEAST_1(BLOCK_KV / 8);
// A lane's rows. Those beyond a small tile are zeros, and get no softmax.
const uint ROWS = AT_LEAST_1(CEIL_DIV(STAGED ? WARP_Q : TILE_Q, LINES));
const uint OCTET_MMAS = AT_LEAST_1(4 / LINE_PAIRS);

#define lane gl_SubgroupInvocationID
#define warp gl_SubgroupID

// `block` counts within the split.
uint first_key_of(uint block)
{
    const uint kv_tile = block / WARPS_KV * split_count() + tile.split;
    return (kv_tile * WARPS_KV + block % WARPS_KV) * BLOCK_KV;
}

#include "attention/coopmat1/accumulators.glsl"
#include "attention/coopmat1/mask_scan.glsl"
#include "attention/coopmat1/operands.glsl"

// A block's pieces are in one of two buffers when staged, and otherwise in registers.
const uint BUFFER_VECS = TASKS * TASK_PIECES * SUBGROUP;
shared uvec4 buffers[STAGED ? 2 * BUFFER_VECS : 1];
uint buffer_at = 0;
uvec4 pieces[STAGED ? 1 : TASKS * TASK_PIECES];

uvec4 piece_at(uint i, uint slot)
{
    return STAGED ? buffers[buffer_at + i * SUBGROUP + slot] : pieces[i];
}

#include "attention/coopmat1/warp_tile.glsl"

#include "attention/coopmat1/direct_loop.glsl"
#include "attention/coopmat1/epilogue.glsl"
#include "attention/coopmat1/staged_loop.glsl"

void fetch_first_tile()
{
    if (STAGED)
        return;
    fetch_own_keys(0);
    fetch_own_values(0);
}

// Loops run at least once here, or the compiler would copy all accumulators around them.
void attend()
{
    const uint window = AT_LEAST_1(SCAN_WINDOW / WARPS_KV);
    const uint tiles = CEIL_DIV(CEIL_DIV(args.kv, WARPS_KV * BLOCK_KV) - tile.split, split_count());
    clear_sums();
    uint first = 0;
    [[dont_unroll]] do {
        const uint count = min(tiles - first, window);
        if (first > 0)
            barrier();
        scan_mask(first, count);
        if (STAGED)
            attend_staged(first, count);
        else
            attend_directly(first, count, tiles);
        first += window;
    } while (first < tiles);
}

void main()
{
    if (!find_tile())
        return;
    fetch_queries();
    fetch_first_tile();
    convert_queries();
    if (STAGED)
        build_query_fragments();
    if (MAY_RESCALE && gl_LocalInvocationID.x < 2)
        workgroup_largest[gl_LocalInvocationID.x] = 0;
    [[dont_unroll]] for (bool rescaled = false;; rescaled = true) {
        attend();
        if (!MAY_RESCALE || rescaled || !choose_exponents())
            break;
        fetch_first_tile();
    }
    epilogue();
}
