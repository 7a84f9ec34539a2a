#version 460
// add_id. An item is a row, and has a thread for each quad if ALIGNED, or else for each element.
#include "node/prelude.glsl"
#include "add_id/interface.h"
#include "node/nest.glsl"

uvec4 load(uint type, uint64_t row, uint first)
{
    const uint64_t address = row + first * element_bytes(type);
    return ALIGNED != 0 ? load_quad_bits(type, true, address) : uvec4(load_bits(type, address));
}

void main()
{
    const uint item = fast_divide(thread_index(), params.vectors, params.vectors_magic);
    if (item >= item_count)
        return;
    const uint first = (thread_index() - item * params.vectors) * (ALIGNED != 0 ? 4 : 1);
    const uvec4 at = loop_counters(item);

    const uint id = Words(address_of(SRC2, at)).at[0];
    const uvec4 x = load(SRC0_TYPE, address_of(SRC0, at), first);
    const uint64_t stride = packUint2x32(uvec2(params.expert_stride[0], params.expert_stride[1]));
    uvec4 bias = uvec4(0);
    if (id < params.experts)
        bias = load(SRC1_TYPE, address_of(SRC1, at) + id * stride, first);

    const uvec4 y = from_float(DST_TYPE, to_float(SRC0_TYPE, x) + to_float(SRC1_TYPE, bias));
    const uint64_t address = address_of(DST, at) + first * element_bytes(DST_TYPE);
    if (ALIGNED != 0)
        store_quad_bits(DST_TYPE, true, address, y);
    else
        store_bits(DST_TYPE, address, y.x);
}
