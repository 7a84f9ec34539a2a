// The whole epilogue of a fused product. A thread takes a pair of sums, since the gate and rope each
// combine two: a row of the weights and the same row of the gate; the two channels that rope
// rotates; or else two adjacent rows. No epilogue has rope together with a gate or a residual.
#include "common/functions.glsl"
#include "elementwise/activations.glsl"
#include "rope/double_float.glsl"
#include "rope/angles.glsl"

uint pair_count() { return HAS_GATE ? args.m : CEIL_DIV(args.m, 2); }
uint head_pairs() { return args.ARG_HEAD_SIZE / 2; }

// With NeoX, the channels that do not rotate pair up likewise: the first half with the second.
uvec2 rows_of_pair(uint pair)
{
    if (HAS_GATE)
        return uvec2(pair);
    if (!IS_NEOX)
        return 2 * pair + uvec2(0, 1);
    const uint slot = pair % head_pairs(), rotating = args.ARG_ROPE_PAIRS;
    return 2 * pair - slot + (slot < rotating ? uvec2(0, rotating) : uvec2(rotating, head_pairs()));
}

// It is the same for a pair in every head.
struct PairAngle {
    uint64_t step;
    float magnitude;
};

PairAngle load_pair_angle(uint pair)
{
    const uint slot = pair % head_pairs(), rotating = min(slot, args.ARG_ROPE_PAIRS - 1);
    const vec2 frequency = load_frequency(fused.frequencies, rotating);
    float factor = 1;
    if (fused.factors != 0)
        factor = uintBitsToFloat(Words(fused.factors).at[rotating]);
    return slot == rotating ? PairAngle(angle_step(frequency, factor), fused.magnitude)
                            : PairAngle(0, 1);
}

int load_position(uint token) { return int(Words(fused.positions).at[min(token, args.n - 1)]); }

vec2 rotation_at(int position, PairAngle angle)
{
    precise const vec2 rotation = rotation_of(angle.step, position) * angle.magnitude;
    return rotation;
}

vec2 load_rotation(uint token, uint pair)
{
    return rotation_at(load_position(token), load_pair_angle(pair));
}

vec2 load_biases(uint token, uvec2 row)
{
    vec2 biases = vec2(0);
    if (HAS_BIAS)
        biases.x = load_bias(fused.bias, token, row.x);
    if (HAS_GATE ? HAS_GATE_BIAS : HAS_BIAS)
        biases.y = load_bias(HAS_GATE ? fused.gate_bias : fused.bias, token, row.y);
    return biases;
}

// What an epilogue needs beside the sums: the biases in xy, and the residuals or the rotation in zw.
// The caller fills in the rotation.
vec4 load_addends(uint token, uint pair)
{
    const uvec2 row = rows_of_pair(pair);
    vec4 operands = vec4(load_biases(token, row), 0, 0);
    if (HAS_RESIDUAL)
        operands.zw = vec2(load_residual(token, row.x), load_residual(token, row.y));
    return operands;
}

vec4 load_operands(uint token, uint pair)
{
    vec4 operands = load_addends(token, pair);
    if (HAS_ROPE && rotates())
        operands.zw = load_rotation(token, pair);
    return operands;
}

vec2 results_of_pair(vec2 sums, vec4 operands)
{
    precise vec2 values = sums;
    if (HAS_BIAS || HAS_GATE_BIAS)
        values += operands.xy;
    if (HAS_LIMIT) {
        // These comparisons keep NaN.
        values = mix(values, vec2(fused.limit), greaterThan(values, vec2(fused.limit)));
        values.x = (values.x < -fused.limit ? -fused.limit : values.x) + fused.up_bias;
    }
    if (HAS_GATE)
        values.x = gated(ACTIVATION, values.y, values.x);
    if (HAS_ROPE && rotates())
        values = values.x * operands.zw + values.y * vec2(-operands.w, operands.z);
    if (HAS_RESIDUAL)
        values += operands.zw;
    return values;
}

void finish_pair(uint64_t result, uint pair, vec2 sums, vec4 operands)
{
    const vec2 values = results_of_pair(sums, operands);
    const uvec2 row = rows_of_pair(pair);
    store_element(result, row.x, values.x);
    if (!HAS_GATE)
        store_element(result, row.y, values.y);
}
