// Where an item of copy, get_rows or set_rows comes from and goes to.

struct Move {
    uint64_t from, to;
    bool in_range; // false for an index that names no row; then that side must not be touched
};

Move move_of(uint item)
{
    const uvec4 at = loop_counters(item);
    Move move = Move(address_of(SRC0, at), address_of(DST, at), true);
    if (SRC1_TYPE == ABSENT)
        return move;
    uvec2 index = uvec2(0);
    if (SRC1_TYPE == TYPE_I64)
        index = Words2(address_of(SRC1, at)).at[0];
    else
        index.x = Words(address_of(SRC1, at)).at[0];
    move.in_range = index.x < params.rows && index.y == 0;
    if (OPCODE == GET_ROWS)
        move.from += index.x * params.row_stride;
    else
        move.to += index.x * params.row_stride;
    return move;
}

// A quad of a block, as floats. The source is quantized or not.
vec4 read_block_quad(uint64_t block, uint quad)
{
    if (is_quantized(SRC0_TYPE))
        return dequantize_quad(SRC0_TYPE, block, quad);
    const uint64_t address = block + 4 * quad * element_bytes(SRC0_TYPE);
    return to_float(SRC0_TYPE, load_quad_bits(SRC0_TYPE, ALIGNED != 0, address));
}
