#version 460
// Merges the splits' partial results, in a fixed order. Four neighbouring threads take four
// channels of one row, and every fourth split each.
#include "attention/common/prelude.glsl"
#include "common/threads.glsl"
#include "attention/common/softmax.glsl"

// The kernel's time is the latency of its loads, so those of this many splits go out together.
const uint IN_FLIGHT = 9;

void main()
{
    const uint thread = number_threads();
    const uint quad = workgroup_index() * (THREADS / 4) + thread / 4;
    const uint lane = thread % 4;
    const uint channel = quad % AT_LEAST_1(DV / 4) * 4, index = quad / AT_LEAST_1(DV / 4);
    const uint matrix = index / args.n;
    const Row row = Row(index % args.n, matrix % head_count(), matrix / head_count());
    if (row.batch >= args.batches)
        return;

    float maximum = LOWEST, sum = 0;
    vec4 sums = vec4(0);
    for (uint first = lane; first < split_count(); first += 4 * IN_FLIGHT) {
        vec4 parts[IN_FLIGHT];
        vec2 tails[IN_FLIGHT];
        EACH(i, IN_FLIGHT) {
            const uint split = first + 4 * i;
            parts[i] = vec4(0);
            tails[i] = vec2(LOWEST, 0);
            if (split < split_count()) {
                Words4 partial = Words4(partial_address(args.v, row, split));
                parts[i] = uintBitsToFloat(partial.at[channel / 4]);
                tails[i] = uintBitsToFloat(partial.at[DV / 4].xy);
            }
        }
        const float before = maximum;
        EACH(i, IN_FLIGHT) maximum = max(maximum, tails[i].x);
        sum *= exp2(before - maximum);
        sums *= exp2(before - maximum);
        EACH(i, IN_FLIGHT) {
            const float weight = exp2(tails[i].x - maximum);
            sum = fma(tails[i].y, weight, sum);
            sums = fma(parts[i], vec4(weight), sums);
        }
    }

    const float own = maximum;
    EACH(bit, 2) maximum = max(maximum, subgroupShuffleXor(maximum, 1 << bit));
    sum *= exp2(own - maximum);
    sums *= exp2(own - maximum);
    EACH(bit, 2) {
        sum += subgroupShuffleXor(sum, 1 << bit);
        sums += subgroupShuffleXor(sums, 1 << bit);
    }
    if (lane == 0)
        store_channels(result_address(row), channel, sums * normalizer(row, maximum, sum));
}
