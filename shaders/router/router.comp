#version 460
// router, whose gating is VARIANT; and top_k. A workgroup holds one token's logits in registers, as
// node/row_reduce.glsl describes. The thread that holds a chosen expert writes its id and weight.
//
// With counters it first does a dry run, on zeros and with no stores, while the stage before it is
// still running. A single warp would otherwise wait for the instruction cache at every turn.
#define WAITS_FOR_INPUTS
#extension GL_KHR_shader_subgroup_shuffle : require
#include "node/prelude.glsl"
#include "router/interface.h"
#include "node/nest.glsl"
#include "node/row_reduce.glsl"
#include "router/top_k.glsl"

const uint SOFTMAX = 1, SIGMOID = 2, TOP_K_SOFTMAX = 3; // enum qmat_gating
const uint IDS = 3;                                     // the operand

float logits[KEYS], p[KEYS];
uint ranks[KEYS];

uint expert_at(uint i) { return quad_start(0, i / 4) + i % 4; }

bool counts(uint i, bool chosen_only)
{
    return chosen_only ? ranks[i] < params.k : expert_at(i) < params.row_length;
}

float sum_p(bool chosen_only, uint reduction)
{
    precise float sum = 0;
    EACH(i, KEYS) sum += counts(i, chosen_only) ? p[i] : 0;
    return reduce_row(vec3(sum, 0, 0), false, reduction).x;
}

void softmax(bool chosen_only)
{
    float largest = -3.40282347e38;
    EACH(i, KEYS) largest = counts(i, chosen_only) ? max(largest, logits[i]) : largest;
    largest = reduce_row(vec3(largest, 0, 0), true, 0).x;
    EACH(i, KEYS) p[i] = exp_of_negative(logits[i] - largest);
    precise const float inverse = 1 / sum_p(chosen_only, 1);
    EACH(i, KEYS) p[i] *= inverse;
}

float sigmoid(float x)
{
    const float e = exp_of_negative(-abs(x));
    precise const float y = (x < 0 ? e : 1) / (1 + e);
    return y;
}

void route(bool is_dry_run)
{
    const uvec4 at = loop_counters(workgroup_index());
    uvec4 bits[UNROLL], bias[UNROLL];
    EACH(i, UNROLL) bits[i] = bias[i] = uvec4(0);
    if (!is_dry_run) EACH(i, UNROLL) {
        bits[i] = load_from_row(SRC0_TYPE, address_of(SRC0, at), quad_start(0, i));
        if (SRC1_TYPE != ABSENT)
            bias[i] = load_from_row(SRC1_TYPE, address_of(SRC1, at), quad_start(0, i));
    }
    EACH(i, KEYS) {
        logits[i] = to_float(SRC0_TYPE, bits[i / 4][i % 4]);
        p[i] = VARIANT == SIGMOID ? sigmoid(logits[i]) : logits[i];
    }
    if (VARIANT == SOFTMAX)
        softmax(false);

    uvec2 keys[KEYS];
    EACH(i, KEYS) {
        precise float score = logits[i];
        if (SRC1_TYPE != ABSENT)
            score = p[i] + to_float(SRC1_TYPE, bias[i / 4][i % 4]);
        keys[i] = counts(i, false) ? key_of(score, expert_at(i)) : uvec2(0);
    }
    rank_keys(keys, params.k, ranks);

    if (VARIANT == TOP_K_SOFTMAX)
        softmax(true);
    precise float divisor = 1;
    if (OPCODE == ROUTER && params.normalize != 0)
        divisor = max(sum_p(true, 2) + params.epsilon, params.min_sum);
    EACH(i, KEYS) {
        precise const float weight = p[i] / divisor * params.scale;
        if (counts(i, true) && !is_dry_run) {
            OutWords(address_of(IDS, at)).at[ranks[i]] = expert_at(i);
            if (OPCODE == ROUTER)
                OutFloats(address_of(DST, at)).at[ranks[i]] = weight;
        }
    }
}

void main()
{
    if (workgroup_index() >= item_count)
        return;
#ifdef WITH_COUNTERS
    const uint runs = awaited_counter != 0 ? 2 : 1;
#else
    const uint runs = 1;
#endif
    [[dont_unroll]] for (uint left = runs; left > 0; left--) {
        if (left == 1 && !wait_for_inputs())
            return;
        route(left > 1);
    }
}
