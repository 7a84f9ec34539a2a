#version 460
// copy, get_rows and set_rows, to a result that is not quantized. A thread moves a quad if ALIGNED
// and otherwise an element, however short the rows are. From a quantized source an item is a block,
// and eight threads take a quad of it each. Between equal types the bits pass unchanged.
#include "node/prelude.glsl"
#include "common/blocks.glsl"
#include "copy/interface.h"
#include "node/nest.glsl"
#include "copy/items.glsl"

void main()
{
    const bool from_blocks = is_quantized(SRC0_TYPE);
    const uint item = thread_index() / (from_blocks ? QUADS_PER_BLOCK : 1);
    const uint quad = from_blocks ? thread_index() % QUADS_PER_BLOCK : 0;
    if (item >= item_count)
        return;
    const Move move = move_of(item);

    // set_rows loads its values without waiting for the index.
    uvec4 bits = uvec4(0);
    if (OPCODE != GET_ROWS || move.in_range) {
        if (from_blocks)
            bits = from_float(DST_TYPE, read_block_quad(move.from, quad));
        else if (ALIGNED != 0)
            bits = load_quad_bits(SRC0_TYPE, true, move.from);
        else
            bits.x = load_bits(SRC0_TYPE, move.from);
    }
    if (!from_blocks && SRC0_TYPE != DST_TYPE)
        bits = from_float(DST_TYPE,
                          SRC0_TYPE == TYPE_I32 ? vec4(ivec4(bits)) : to_float(SRC0_TYPE, bits));

    if (OPCODE == SET_ROWS && !move.in_range)
        return;
    if (from_blocks || ALIGNED != 0)
        store_quad_bits(DST_TYPE, ALIGNED != 0, move.to + 4 * quad * element_bytes(DST_TYPE), bits);
    else
        store_bits(DST_TYPE, move.to, bits.x);
}
