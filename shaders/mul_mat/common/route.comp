#version 460
// Groups the tokens of a mul_mat_id into tiles by expert, so that an expert's weights are read once
// per tile rather than once per token. It is a counting sort, run by a single workgroup. A `batch`
// here is one (token, expert used) pair.
//
// Atomics decide which scratch column a token gets, so that differs from run to run. Its result
// does not, because no sum crosses columns.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"

shared uint counters[EXPERTS]; // each expert's token count, and later its next free column
shared uint tiles_used;

#define STRIDED_FOR(i, first, end) \
    for (uint i = first + gl_LocalInvocationID.x; i < end; i += THREADS)

// The ids of the first iterations are loaded together, and stay in registers for both loops.
const uint CACHED_ITERS = 4;
uint cached_ids[CACHED_ITERS];
#define EACH_BATCH(action)                                                          \
    EACH(iter, CACHED_ITERS) if (iter * THREADS + gl_LocalInvocationID.x < batches) \
        action(iter * THREADS + gl_LocalInvocationID.x, cached_ids[iter]);          \
    STRIDED_FOR(batch, CACHED_ITERS * THREADS, batches) action(batch, clamped_expert(batch))

void count(uint batch, uint bucket) { atomicAdd(counters[bucket], 1); }
void assign(uint batch, uint bucket)
{
    columns().at[batch].routed = atomicAdd(counters[bucket], 1);
}

void main()
{
    const uint batches = args.batch2 * args.batch3;
    EACH(iter, CACHED_ITERS)
        cached_ids[iter] = clamped_expert(min(iter * THREADS + gl_LocalInvocationID.x, batches - 1));
    STRIDED_FOR(expert, 0, args.experts) counters[expert] = 0;
    if (gl_LocalInvocationID.x == 0)
        tiles_used = 0;
    STRIDED_FOR(column, 0, column_count()) columns().at[column].y = 0;
    barrier();

    EACH_BATCH(count);
    barrier();

    STRIDED_FOR(expert, 0, args.experts) {
        const uint tiles = CEIL_DIV(counters[expert], TILE_N);
        const uint first = atomicAdd(tiles_used, tiles);
        counters[expert] = first * TILE_N;
        for (uint tile = first; tile < first + tiles; tile++)
            Matrices(matrices_at()).at[tile] = 1 + expert;
    }
    memoryBarrierBuffer();
    barrier();

    STRIDED_FOR(tile, tiles_used, args.tiles) Matrices(matrices_at()).at[tile] = 0;
    EACH_BATCH(assign);
}
