#version 460
// softmax, with its mask, ALiBi, sinks and, if VARIANT is 1, soft cap. A group of threads takes a
// row, as node/row_reduce.glsl describes: one reduction finds the largest logit, and another the
// sum. A logit that is masked, or past the row's end, is -infinity whatever the source holds.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "node/prelude.glsl"
#include "softmax/interface.h"
#include "node/nest.glsl"
#include "node/row_reduce.glsl"

uvec4 at;
float slope;
vec4 logits[UNROLL], terms[UNROLL];

// By its bits, since a driver may assume that floats are finite.
bvec4 is_masked(vec4 x) { return equal(floatBitsToUint(x), uvec4(MINUS_INFINITY_BITS)); }

vec4 masked_where(vec4 x, bvec4 condition)
{
    return uintBitsToFloat(mix(floatBitsToUint(x), uvec4(MINUS_INFINITY_BITS), condition));
}

void load_logits(uint chunk)
{
    uvec4 x[UNROLL], mask[UNROLL];
    EACH(i, UNROLL) {
        x[i] = load_from_row(SRC0_TYPE, address_of(SRC0, at), quad_start(chunk, i));
        if (SRC1_TYPE != ABSENT)
            mask[i] = load_from_row(SRC1_TYPE, address_of(SRC1, at), quad_start(chunk, i));
    }
    EACH(i, UNROLL) {
        precise vec4 logit = to_float(SRC0_TYPE, x[i]) * params.scale;
        if (VARIANT != 0)
            EACH(j, 4) logit[j] = params.soft_cap * accurate_tanh(logit[j] / params.soft_cap);
        if (SRC1_TYPE != ABSENT) {
            const vec4 bias = to_float(SRC1_TYPE, mask[i]);
            logit += slope * bias;
            logit = masked_where(logit, is_masked(bias));
        }
        logits[i] = masked_where(logit, not(is_in_row(quad_start(chunk, i))));
    }
}

void exponentiate(float largest)
{
    EACH(i, UNROLL) {
        precise const vec4 below = logits[i] - largest;
        EACH(j, 4) terms[i][j] = exp_of_negative(below[j]);
    }
}

void main()
{
    at = row_counters();
    const uvec2 head = unpackUint2x32(address_of(SRC2, at)); // see softmax.c
    slope = params.max_bias != 0 ? alibi_slope(params.max_bias, head.x, head.y) : 1;
    float sink = 0;
    if (SRC2_TYPE != ABSENT)
        sink = uintBitsToFloat(Words(params.sinks).at[head.x]);

    // Starting from a finite number keeps a row that is all masked from giving NaN.
    vec4 maxima = vec4(-3.40282347e38);
    EACH_CHUNK(chunk) {
        load_logits(chunk);
        EACH(i, UNROLL) maxima = max(maxima, logits[i]);
    }
    float largest = max(max(maxima.x, maxima.y), max(maxima.z, maxima.w));
    largest = reduce_row(vec3(largest, 0, 0), true, 0).x;
    if (SRC2_TYPE != ABSENT)
        largest = max(largest, sink);

    Sum sum = EMPTY_SUM;
    EACH_CHUNK(chunk) {
        if (CHUNKED != 0)
            load_logits(chunk);
        exponentiate(largest);
        precise vec4 part = vec4(0);
        EACH(i, UNROLL) part += terms[i];
        add_chunk(sum, vec3(sum_of(part), 0, 0));
    }
    precise float total = reduce_row(sum.value, false, 1).x;
    if (SRC2_TYPE != ABSENT)
        total += exp_of_negative(sink - largest);

    precise const float inverse = 1 / total;
    EACH_CHUNK(chunk) {
        if (CHUNKED != 0) {
            load_logits(chunk);
            exponentiate(largest);
        }
        EACH(i, UNROLL) {
            precise const vec4 y = terms[i] * inverse;
            store_to_row(address_of(DST, at), quad_start(chunk, i),
                         mix(y, vec4(0), is_masked(logits[i])));
        }
    }
}
