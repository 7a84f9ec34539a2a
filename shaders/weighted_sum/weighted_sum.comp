#version 460
// weighted_sum. An item is a row of the result, and has a thread for each quad if ALIGNED, or else
// for each element. A single token has few threads, so each loads TERMS_AT_ONCE terms before it uses
// any: it then waits for memory once.
#include "node/prelude.glsl"
#include "weighted_sum/interface.h"
#include "node/nest.glsl"

const uint TERMS_AT_ONCE = 8;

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
    const uint64_t stride = packUint2x32(uvec2(params.term_stride[0], params.term_stride[1]));

    uvec4 residual = uvec4(0);
    if (SRC2_TYPE != ABSENT)
        residual = load(SRC2_TYPE, address_of(SRC2, at), first);
    precise vec4 sum = vec4(0);
    for (uint done = 0; done < params.terms; done += TERMS_AT_ONCE) {
        uvec4 x[TERMS_AT_ONCE];
        uint weights[TERMS_AT_ONCE];
        EACH(i, TERMS_AT_ONCE) {
            const uint term = min(done + i, params.terms - 1);
            x[i] = load(SRC0_TYPE, address_of(SRC0, at) + term * stride, first);
            weights[i] = Words(address_of(SRC1, at)).at[term];
        }
        EACH(i, TERMS_AT_ONCE)
            if (done + i < params.terms)
                sum = fma(to_float(SRC0_TYPE, x[i]), vec4(uintBitsToFloat(weights[i])), sum);
    }
    if (SRC2_TYPE != ABSENT)
        sum += to_float(SRC2_TYPE, residual);

    const uvec4 y = from_float(DST_TYPE, sum);
    const uint64_t address = address_of(DST, at) + first * element_bytes(DST_TYPE);
    if (ALIGNED != 0)
        store_quad_bits(DST_TYPE, true, address, y);
    else
        store_bits(DST_TYPE, address, y.x);
}
