#version 460
// Sorts the vectors of a mul_mat_id into tiles by expert, so that an expert's weights are read once
// for each tile and not once for each vector. One workgroup does it all.
//
// Atomics decide which slot a vector gets, so that differs from run to run. Its result does not:
// no sum crosses from one slot to another.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/common/scratch.glsl"
#include "mul_mat/common/vectors.glsl"

shared uint tally[EXPERTS]; // first each expert's count of vectors, then its next free slot
shared uint tiles_used;

#define SHARE_OUT(i, first, end) for (uint i = first + gl_LocalInvocationID.x; i < end; i += THREADS)

uint bucket_of(uint batch) { return min(expert_of(batch), args.experts - 1); }

// The first rounds of ids are loaded all at once, and kept.
const uint KEPT = 4;
uint kept[KEPT];
#define EACH_BATCH(action)                                                       \
    EACH(round, KEPT) if (round * THREADS + gl_LocalInvocationID.x < batches)    \
        action(round * THREADS + gl_LocalInvocationID.x, kept[round]);           \
    SHARE_OUT(batch, KEPT * THREADS, batches) action(batch, bucket_of(batch))

void count(uint batch, uint bucket) { atomicAdd(tally[bucket], 1); }
void place(uint batch, uint bucket) { columns().at[batch].routed = atomicAdd(tally[bucket], 1); }

void main()
{
    const uint batches = args.batch2 * args.batch3;
    EACH(round, KEPT) kept[round] = bucket_of(min(round * THREADS + gl_LocalInvocationID.x, batches - 1));
    SHARE_OUT(expert, 0, args.experts) tally[expert] = 0;
    if (gl_LocalInvocationID.x == 0)
        tiles_used = 0;
    SHARE_OUT(slot, 0, slot_count()) columns().at[slot].y = 0;
    barrier();

    EACH_BATCH(count);
    barrier();

    SHARE_OUT(expert, 0, args.experts) {
        const uint tiles = CEIL_DIV(tally[expert], TILE_N);
        const uint first = atomicAdd(tiles_used, tiles);
        tally[expert] = first * TILE_N;
        for (uint tile = first; tile < first + tiles; tile++)
            Matrices(matrices_at()).at[tile] = args.w + expert * args.w_stride2;
    }
    memoryBarrierBuffer();
    barrier();

    SHARE_OUT(tile, tiles_used, args.tiles) Matrices(matrices_at()).at[tile] = 0;
    EACH_BATCH(place);
}
