/* copy, get_rows and set_rows with a result that is not quantized. A thread moves a quad, or one
 * element where the quads of the two sides do not line up. An i32 is loaded and stored as an f32
 * is, and only converted if the types differ. */

KERNEL copy(struct copy_params p, global void *dst, global const void *src,
            global const uint *indices)
{
    struct move move;
    find_move(&p, indices, &move);
    if (move.count == 0)
        return;
    if (p.src.type == I64) {
        ((global uint2 *) dst)[move.to_row + (index_t) move.to * p.dst.stride[0]] =
            ((global const uint2 *) src)[move.from_row + (index_t) move.from * p.src.stride[0]];
        return;
    }
    float4 quad = 0;
    if (!move.zeros)
        quad = load_any_quad(src, &p.src, move.from_row, move.from, move.count);
    if (p.src.type == I32 && p.dst.type != I32)
        quad = convert_float4(as_int4(quad));
    store_quad(dst, &p.dst, move.to_row, move.to, move.count, quad);
}
