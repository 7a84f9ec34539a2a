#version 460
// rms_norm, layer_norm and l2_norm, with the weight and the bias. A group of threads takes a row,
// as node/row_reduce.glsl describes. All three sources are loaded before the first reduction, so
// rms_norm is one round trip to memory and one reduction.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "node/prelude.glsl"
#include "norm/interface.h"
#include "node/nest.glsl"
#include "node/row_reduce.glsl"
#include "norm/squares.glsl"

uvec4 at;
uvec4 x_bits[UNROLL], weight_bits[UNROLL], bias_bits[UNROLL];

// What layer_norm applies to x, in this order. The mean is in two parts, because the rounding error
// of the first can be large beside the row's spread.
float prescale = 1;
vec2 mean = vec2(0);

void load_x(uint chunk)
{
    EACH(i, UNROLL)
        x_bits[i] = load_from_row(SRC0_TYPE, address_of(SRC0, at), quad_start(chunk, i));
}

void load_all(uint chunk)
{
    load_x(chunk);
    EACH(i, UNROLL) {
        if (SRC1_TYPE != ABSENT)
            weight_bits[i] = load_from_row(SRC1_TYPE, address_of(SRC1, at), quad_start(chunk, i));
        if (SRC2_TYPE != ABSENT)
            bias_bits[i] = load_from_row(SRC2_TYPE, address_of(SRC2, at), quad_start(chunk, i));
    }
}

vec4 centred(uint chunk, uint i)
{
    precise vec4 x = to_float(SRC0_TYPE, x_bits[i]);
    if (OPCODE == LAYER_NORM)
        x = x * prescale - mean.x - mean.y;
    return mix(vec4(0), x, is_in_row(quad_start(chunk, i)));
}

// The three passes that sum over a row. The first has two scales, as squares.glsl has three.
const uint ELEMENTS = 0, RESIDUALS = 1, SQUARES = 2;
#define SUM_DOWN power_of_2(-34)

vec3 sum_row(uint pass)
{
    Sum sum = EMPTY_SUM;
    EACH_CHUNK(chunk) {
        if (CHUNKED != 0)
            load_x(chunk);
        precise vec3 terms = vec3(0);
        EACH(i, UNROLL) {
            const vec4 x = centred(chunk, i);
            precise const vec4 down = x * SUM_DOWN;
            if (pass == SQUARES)
                terms += scaled_squares(x);
            else if (pass == ELEMENTS)
                terms += vec3(sum_of(x), sum_of(down), sum_of(abs(down)));
            else
                terms.x += sum_of(x);
        }
        add_chunk(sum, terms);
    }
    return reduce_row(sum.value, false, pass);
}

void find_mean()
{
    const vec3 sums = sum_row(ELEMENTS);
    const bool is_huge = sums.z > power_of_2(66);
    const bool is_tiny = sums.z < power_of_2(-94) && params.epsilon < 1;
    prescale = is_huge ? SUM_DOWN : is_tiny ? power_of_2(40) : 1;
    precise const float first = (is_huge ? sums.y : sums.x * prescale) * params.inverse_length;
    mean.x = first;
    // An exact quotient makes a constant row exactly 0.
    mean.y = rounded_quotient(sum_row(RESIDUALS).x, float(params.row_length));
}

float squared_divisor(float squares, float scale)
{
    precise const float least = params.epsilon * scale;
    precise const float epsilon = params.epsilon * prescale * prescale;
    precise const float total = OPCODE == L2_NORM
                                    ? (squares < least * least ? least * least : squares)
                                    : squares * params.inverse_length + epsilon * scale * scale;
    return total;
}

void main()
{
    at = row_counters();
    if (CHUNKED == 0)
        load_all(0);
    if (OPCODE == LAYER_NORM)
        find_mean();
    const vec2 factors = norm_factors(sum_row(SQUARES));
    EACH_CHUNK(chunk) {
        if (CHUNKED != 0)
            load_all(chunk);
        EACH(i, UNROLL) {
            precise vec4 y = centred(chunk, i) * factors.x * factors.y;
            if (SRC1_TYPE != ABSENT)
                y *= to_float(SRC1_TYPE, weight_bits[i]);
            if (SRC2_TYPE != ABSENT)
                y += to_float(SRC2_TYPE, bias_bits[i]);
            store_to_row(address_of(DST, at), quad_start(chunk, i), y);
        }
    }
}
