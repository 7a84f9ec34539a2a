#version 460
// Rotary position embedding. An item is UNROLL heads of one token, and has a thread for each slot
// of two channels. That thread issues its loads, computes its angle while they are in flight, and
// rotates its pair in each of the heads. The slots before and after those copy their channels.
#include "node/prelude.glsl"
#include "rope/interface.h"
#include "node/nest.glsl"
#include "rope/double_float.glsl"
#include "rope/angles.glsl"
#include "rope/slots.glsl"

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
    const Slot slot = slot_at(thread_index() - item * slots);
    const uvec4 at = loop_counters(item);

    const int position =
        int(Words(address_of(SRC1, at)).at[section_of(slot.pair) * params.section_stride]);
    const vec2 frequency = load_frequency(params.frequencies, slot.pair);
    float factor = 1;
    if (SRC2_TYPE != ABSENT)
        factor = uintBitsToFloat(Words(params.factors).at[slot.pair]);
    uvec2 bits[UNROLL];
    EACH(head, UNROLL)
        bits[head] = load_pair(address_of(SRC0, at) + head * params.src_head_stride, slot.channels);

    precise const vec2 rotation =
        rotation_of(angle_step(frequency, factor), position) * params.magnitude;
    EACH(head, UNROLL) {
        const vec2 x = vec2(to_float(SRC0_TYPE, bits[head].x), to_float(SRC0_TYPE, bits[head].y));
        store_pair(address_of(DST, at) + head * params.dst_head_stride, slot.channels,
                   rotated(slot, x, rotation));
    }
}
