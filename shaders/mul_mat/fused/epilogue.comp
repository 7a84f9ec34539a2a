#version 460
// The epilogue of a fused product as a pass of its own, after a main kernel that has split k or
// that does not hold both sums of a pair. It adds the splits, and any TERMS experts of a token, in
// a fixed order.
//
// A thread takes THREAD_PAIRS pairs of one token. With rope they are the same pair of consecutive
// heads, and share one computation of the angle.
#include "mul_mat/common/prelude.glsl"
#include "mul_mat/fused/elements.glsl"
#include "mul_mat/fused/pairs.glsl"

#define THREAD_PAIRS SUBTILE_M

// As partial_address() in common/scratch.glsl.
float load_sum(uint64_t sums, uint token, uint row)
{
    precise float sum = 0;
    EACH(part, SPLITS) sum += load_row(sums + (uint64_t(token) * SPLITS + part) * args.m * 4, row);
    return sum;
}

void main()
{
    const uint stride = HAS_ROPE ? head_pairs() : THREADS; // between a thread's pairs
    const uint token_groups =
        CEIL_DIV(CEIL_DIV(pair_count(), stride * THREAD_PAIRS) * stride, THREADS);
    const uint token = workgroup_index() / token_groups;
    if (token >= token_count())
        return;
    const uint thread = workgroup_index() % token_groups * THREADS + gl_LocalInvocationID.x;
    const uint first = thread / stride * stride * THREAD_PAIRS + thread % stride;

    const uint64_t result = result_address(token);
    vec2 sums[THREAD_PAIRS];
    vec4 operands[THREAD_PAIRS];
    EACH(i, THREAD_PAIRS) {
        sums[i] = vec2(0);
        operands[i] = load_addends(token, first + i * stride);
    }
    for (uint term = 0; term < TERM_COUNT; term++) {
        const uint column = token * TERM_COUNT + term;
        const float weight = router_weight(token, term);
        EACH(i, THREAD_PAIRS) {
            const uvec2 row = rows_of_pair(first + i * stride);
            sums[i] = add_term(sums[i], weight,
                               vec2(load_sum(args.ARG_SUMS, column, row.x),
                                    load_sum(HAS_GATE ? args.ARG_GATE : args.ARG_SUMS, column, row.y)));
        }
    }
    if (HAS_ROPE) {
        const vec2 rotation = load_rotation(token, first);
        EACH(i, THREAD_PAIRS) operands[i].zw = rotation;
    }
    EACH(i, THREAD_PAIRS) finish_pair(result, first + i * stride, sums[i], operands[i]);
}
