// Ranks the k largest of the keys that a workgroup holds in registers, 4 * UNROLL to a thread.
//
// A key's rank is the number of larger ones. To count among all of them would be quadratic, and k
// rounds of argmax would be k dependent reductions. But the k-th largest of the threads' maxima is
// a lower bound on the k-th largest key, and few keys reach it. Only those are counted.
#include "router/order.glsl"

const uint KEYS = 4 * UNROLL;

shared uvec2 candidates[THREADS * KEYS];
shared uvec2 threshold;
shared uint candidate_count;

// Orders as top_k does: by score, with NaN last, and then by index. No two keys are equal, and none
// is 0, which is left for the places past the row's end.
uvec2 key_of(float score, uint index) { return uvec2(ordered_bits(score), ~index); }

// Not as one uint64_t: lavapipe crashes on comparing those in subgroups of 16.
bool exceeds(uvec2 a, uvec2 b) { return a.x == b.x ? a.y > b.y : a.x > b.x; }

// A key that is not among the k largest gets some rank of k or more.
void rank_keys(uvec2 keys[KEYS], uint k, out uint ranks[KEYS])
{
    uvec2 largest = keys[0];
    EACH(i, KEYS) largest = exceeds(keys[i], largest) ? keys[i] : largest;
    candidates[local_thread()] = largest;
    if (local_thread() == 0) {
        threshold = uvec2(0, 1);
        candidate_count = 0;
    }
    barrier();

    uint larger = 0;
    for (uint first = 0; first < THREADS; first += 8)
        EACH(i, 8) larger += uint(exceeds(candidates[first + i], largest));
    if (larger == k - 1 && largest.y != 0)
        threshold = largest;
    barrier();

    // The order in which they arrive does not change the counts.
    uint count = 0;
    EACH(i, KEYS) count += uint(!exceeds(threshold, keys[i]));
    uint place = count != 0 ? atomicAdd(candidate_count, count) : 0;
    EACH(i, KEYS) {
        if (!exceeds(threshold, keys[i]))
            candidates[place++] = keys[i];
    }
    barrier();

    EACH(i, KEYS) ranks[i] = 0;
    for (uint c = 0; c < candidate_count; c++) {
        const uvec2 candidate = candidates[c];
        EACH(i, KEYS) ranks[i] += uint(exceeds(candidate, keys[i]));
    }
}
