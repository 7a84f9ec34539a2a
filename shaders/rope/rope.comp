#version 460
// Rotary position embedding. An item is UNROLL heads of one token, and has a thread for each slot
// of two channels. That thread issues its loads, computes its angle while they are in flight, and
// rotates its pair in each of the heads. The slots before and after those copy their channels.
#include "node/prelude.glsl"
#include "rope/interface.h"
#include "node/nest.glsl"
#include "rope/double_float.glsl"
#include "rope/angles.glsl"

FOR_EACH_ROPE_CONSTANT(DECLARE)

const uint NEOX = 1;

// Which of a token's positions a pair takes.
uint section_of(uint pair)
{
    const uint period = SECTION0 + SECTION1 + SECTION2 + SECTION3;
    if (period == 0)
        return 0;
    const uint rest = pair % AT_LEAST_1(period);
    if (INTERLEAVED != 0)
        return rest / 3 < uvec3(SECTION0, SECTION1, SECTION2)[rest % 3] ? rest % 3 : 3;
    return uint(rest >= SECTION0) + uint(rest >= SECTION0 + SECTION1) +
           uint(rest >= period - SECTION3);
}

// If ALIGNED, the two channels are adjacent and are one access.
uvec2 load_pair(uint64_t head, uvec2 channels)
{
    const uvec2 offsets = channels * element_bytes(SRC0_TYPE);
    if (ALIGNED == 0)
        return uvec2(load_bits(SRC0_TYPE, head + offsets.x),
                     load_bits(SRC0_TYPE, head + offsets.y));
    if (!is_16_bit(SRC0_TYPE))
        return Words2(head + offsets.x).at[0];
    const uint both = Words(head + offsets.x).at[0];
    return uvec2(both & 0xffffu, both >> 16);
}

void store_pair(uint64_t head, uvec2 channels, vec2 values)
{
    const uvec2 offsets = channels * element_bytes(DST_TYPE);
    const uvec2 bits = uvec2(from_float(DST_TYPE, values.x), from_float(DST_TYPE, values.y));
    if (ALIGNED == 0) {
        EACH(i, 2) store_bits(DST_TYPE, head + offsets[i], bits[i]);
    } else if (is_16_bit(DST_TYPE)) {
        OutWords(head + offsets.x).at[0] = bits.x | bits.y << 16;
    } else {
        OutWords2(head + offsets.x).at[0] = bits;
    }
}

void main()
{
    const uint slots = CEIL_DIV(params.row_length, 2);
    const uint item = fast_divide(thread_index(), slots, params.slots_magic);
    if (item >= item_count)
        return;
    const uint slot = thread_index() - item * slots;
    const uint pair = min(slot - FIRST_SLOT, params.pairs - 1);
    const bool rotates = slot - FIRST_SLOT < params.pairs;
    // The last slot of a row of odd length has the same channel twice.
    const uvec2 channels = VARIANT == NEOX && rotates
                               ? FIRST_SLOT + uvec2(slot, slot + params.pairs)
                               : uvec2(2 * slot, min(2 * slot + 1, params.row_length - 1));
    const uvec4 at = loop_counters(item);

    const int position =
        int(Words(address_of(SRC1, at)).at[section_of(pair) * params.section_stride]);
    float factor = 1;
    if (SRC2_TYPE != ABSENT)
        factor = uintBitsToFloat(Words(params.factors).at[pair]);
    uvec2 bits[UNROLL];
    EACH(head, UNROLL)
        bits[head] = load_pair(address_of(SRC0, at) + head * params.src_head_stride, channels);

    precise const vec2 rotation = rotation_of(pair, position, factor) * params.magnitude;
    EACH(head, UNROLL) {
        const vec2 x = vec2(to_float(SRC0_TYPE, bits[head].x), to_float(SRC0_TYPE, bits[head].y));
        precise const vec2 y = x.x * rotation + x.y * vec2(-rotation.y, rotation.x);
        store_pair(address_of(DST, at) + head * params.dst_head_stride, channels, rotates ? y : x);
    }
}
