#version 460
// norm_rope. An item is UNROLL heads of one token, and has a group of ROW_THREADS threads, with
// THREAD_SLOTS slots each. As in rope.comp, a thread computes its angles while its loads are in
// flight. Each head then takes one reduction, which needs no barrier within a subgroup.
//
// No thread leaves early: surplus ones repeat the last slot or item, and store nothing.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "node/prelude.glsl"
#include "rope/interface.h"

#define ARGUMENTS NormRopeParams params;
#include "common/entry_point.glsl"

#include "node/group_reduce.glsl"
#include "norm/squares.glsl"
#include "rope/double_float.glsl"
#include "rope/angles.glsl"
#include "rope/slots.glsl"

const uint SLOTS = AT_LEAST_1(THREAD_SLOTS);

float squared_divisor(float squares, float scale)
{
    precise const float total = squares / float(params.row_length) + params.epsilon * scale * scale;
    return total;
}

uvec2 load_slot(uint type, uint64_t row, Slot slot)
{
    const uvec2 offsets = slot.channels * element_bytes(type);
    return uvec2(load_bits(type, row + offsets.x), load_bits(type, row + offsets.y));
}

vec2 to_floats(uint type, uvec2 bits) { return vec2(to_float(type, bits.x), to_float(type, bits.y)); }

// Where the token goes. An index that is out of range gives dst_rows or more.
uint row_of(uint token)
{
    if (params.indices == 0)
        return token;
    const uint is_wide = uint(params.indices) & 1;
    Words index = Words(params.indices - is_wide + (uint64_t(token) << 2 + is_wide));
    const uint low = index.at[0], high = index.at[is_wide] * is_wide;
    return high == 0 ? low : params.dst_rows;
}

void main()
{
    const uint item = min(row_index(), params.items - 1), token = item / params.token_items;
    const uint first_head = (item - token * params.token_items) * UNROLL;
    const uint64_t src = params.src + uint64_t(token) * params.src_token_stride;
    Slot slots[SLOTS];
    bvec2 is_own[SLOTS];
    int positions[SLOTS];
    vec2 frequencies[SLOTS], rotations[SLOTS];
    float factors[SLOTS];
    uvec2 bits[UNROLL][SLOTS], weight_bits[SLOTS];
    EACH(s, SLOTS) {
        const uint index = s * ROW_THREADS + local_thread() % ROW_THREADS;
        const Slot slot = slots[s] = slot_at(min(index, (params.row_length - 1) / 2));
        is_own[s] = lessThan(2 * index + uvec2(0, 1), uvec2(params.row_length));
        positions[s] =
            int(Words(params.positions).at[token + section_of(slot.pair) * params.section_stride]);
        frequencies[s] = load_frequency(params.frequencies, slot.pair);
        factors[s] = 1;
        if (SRC2_TYPE != ABSENT)
            factors[s] = uintBitsToFloat(Words(params.factors).at[slot.pair]);
        EACH(head, UNROLL)
            bits[head][s] =
                load_slot(SRC0_TYPE, src + uint64_t(first_head + head) * params.src_head_stride, slot);
        if (WEIGHT_TYPE != ABSENT)
            weight_bits[s] = load_slot(WEIGHT_TYPE, params.weight, slot);
    }
    const uint row = row_of(token);

    EACH(s, SLOTS) {
        precise const vec2 rotation =
            rotation_of(angle_step(frequencies[s], factors[s]), positions[s]) * params.magnitude;
        rotations[s] = rotation;
    }
    const uint64_t dst = params.dst + uint64_t(row) * params.dst_token_stride;
    const bool stores = row_index() < params.items && row < params.dst_rows;
    EACH(head, UNROLL) {
        vec2 x[SLOTS];
        precise vec3 squares = vec3(0);
        EACH(s, SLOTS) {
            x[s] = mix(vec2(0), to_floats(SRC0_TYPE, bits[head][s]), is_own[s]);
            squares += scaled_squares(vec4(x[s], 0, 0));
        }
        const vec2 norm = norm_factors(reduce_row(squares, false, head % REDUCTIONS));
        const uint64_t to = dst + uint64_t(first_head + head) * params.dst_head_stride;
        EACH(s, SLOTS) {
            precise vec2 y = x[s] * norm.x * norm.y;
            if (WEIGHT_TYPE != ABSENT)
                y *= to_floats(WEIGHT_TYPE, weight_bits[s]);
            y = rotated(slots[s], y, rotations[s]);
            EACH(i, 2)
                if (is_own[s][i] && stores)
                    store_bits(DST_TYPE, to + slots[s].channels[i] * element_bytes(DST_TYPE),
                               from_float(DST_TYPE, y[i]));
        }
    }
}
