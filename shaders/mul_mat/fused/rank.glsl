// Finds a workgroup's expert from the router's logits, so that gate and up in simt/mat_vec.comp need
// not wait for the router's ids. The argument `ids` then points at the logits.
//
// RANKED_LOGITS is their number, padded to a multiple of 16. An expert's rank is the number of
// logits that come before its own, and each of four lanes counts a quarter of them.
#include "router/order.glsl"

shared uvec4 logit_keys[AT_LEAST_1(RANKED_LOGITS / 4)];
shared uint found_expert;

// Every thread must call this.
void rank_logits(uint thread, uint batch)
{
    const uvec2 at = batch_indices(batch);
    for (uint i = thread; i < RANKED_LOGITS; i += THREADS) {
        const uint bits = ids_of_token(at.y).at[min(i, args.experts - 1)];
        logit_keys[i / 4][i % 4] = i < args.experts ? ordered_bits(uintBitsToFloat(bits)) : 0;
    }
    barrier();
    for (uint expert = thread / 4; expert < RANKED_LOGITS; expert += THREADS / 4) {
        const uint key = logit_keys[expert / 4][expert % 4];
        uint rank = 0;
        EACH(i, RANKED_LOGITS / 16) {
            const uint quad = 4 * i + thread % 4;
            const uvec4 others = logit_keys[quad];
            // Of equal logits, the first comes first.
            EACH(j, 4) rank += uint(others[j] + uint(4 * quad + j < expert) > key);
        }
        rank += subgroupShuffleXor(rank, 1);
        rank += subgroupShuffleXor(rank, 2);
        if (rank == at.x && thread % 4 == 0)
            found_expert = expert;
    }
    barrier();
    ranked_expert = found_expert;
}
