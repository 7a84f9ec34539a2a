/* Mat-vec with the epilogue of a fused product: bias, then with GATED the gate or else rope, then
 * the residual, and a store by indices. A gated workgroup sums the same rows of both matrices.
 *
 * The epilogue reads the sums from local memory, so both channels of a rope pair must be in one
 * tile. With NeoX they lie half of `dims` apart. So tiles go through slots, which are the rows in
 * an order where the quads of those two halves alternate. */

INLINE uint row_of_slot(const struct fused_params *p, uint slot)
{
    if (GATED || !p->rotation.neox)
        return slot;
    const uint channel = slot % p->head_size;
    if (channel >= 2 * p->rotation.pairs)
        return slot;
    return slot - channel + channel / 4 % 2 * p->rotation.pairs + channel / 8 * 4 + channel % 4;
}

INLINE float optional_element(global const void *memory, const struct tensor *t, uint row,
                              uint token)
{
    const index_t at = offset_of(t, (uint4) (row, token, 0, 0));
    return t->type == ABSENT ? 0 : load_one(memory, t->type, at);
}

KERNEL fused_mat_vec(struct fused_params params, KERNEL_WEIGHTS w,
                     global const uint *restrict codebook, global const void *x, global void *y,
                     global const void *bias, global const void *residual,
                     global const uint *indices,
#if GATED
                     KERNEL_WEIGHTS gate, global const void *gate_bias)
#else
                     global const int *positions, global const float *factors,
                     global const struct rope_pair *table)
#endif
{
    local struct slice_sums sums[1 + GATED];
    const struct fused_params *f = &params;
    const struct params *p = &params.product;
    struct tile tile;
    find_tile(p, 0, &tile);
    const uint first_row = row_of_slot(f, tile.first_row + row_in_tile(p));
    multiply_slice(p, w, codebook, 0, x, &tile, first_row, &sums[0]);
#if GATED
    tile.matrix = index_of(f->gate_offset);
    multiply_slice(p, gate, codebook, 0, x, &tile, first_row, &sums[1]);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint i = get_local_id(0); i < tile.length * p->tile_m; i += THREADS) {
        const uint column = i / p->tile_m, slot = i & (p->tile_m - 1);
        if (tile.first_row + slot >= p->m)
            continue;
        const uint token = tile.first + column, row = row_of_slot(f, tile.first_row + slot);
        float value =
            add_slices(p, &sums[0], column, slot) + optional_element(bias, &f->bias, row, 0);
#if GATED
        value = activate(&f->activation,
                         add_slices(p, &sums[1], column, slot) +
                             optional_element(gate_bias, &f->gate_bias, row, 0),
                         value);
#else
        if (f->head_size && row % f->head_size < 2 * f->rotation.pairs) {
            const uint channel = row % f->head_size, apart = f->rotation.neox ? 4 : 1;
            const uint pair = f->rotation.neox ? channel % f->rotation.pairs : channel / 2;
            const uint other_row = row_of_slot(f, tile.first_row + (slot ^ apart));
            const float other = add_slices(p, &sums[0], column, slot ^ apart) +
                                optional_element(bias, &f->bias, other_row, 0);
            const float2 turn =
                cosine_and_sine(&f->rotation, positions, factors, table, pair, token);
            value = value * turn.s0 + (slot & apart ? other : -other) * turn.s1;
        }
#endif
        value += optional_element(residual, &f->residual, row, token);
        uint4 place = (uint4) (0, token, 0, 0);
        if (f->indices.type != ABSENT)
            place.s1 = load_index(indices, &f->indices, place);
        if (place.s1 < f->y.length[1])
            store_element(y, &f->y, offset_of(&f->y, place), row, value);
    }
}
