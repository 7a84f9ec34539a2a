/* Mat-vec for a few tokens, in f32 and in one pass. */

KERNEL mat_vec(struct params params, KERNEL_WEIGHTS w, global const uint *restrict codebook,
               global const uint *restrict routes, global float *restrict y,
               global const void *restrict x)
{
    local struct slice_sums sums;
    const struct params *p = &params;
    struct tile tile;
    find_tile(p, routes, &tile);
    multiply_slice(p, w, codebook, routes, x, &tile, tile.first_row + row_in_tile(p), &sums);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint i = get_local_id(0); i < tile.length * p->tile_m; i += THREADS) {
        const uint column = i >> (log2_slice_threads(p) + 2);
        const uint row = i & (p->tile_m - 1);
        const float sum = add_slices(p, &sums, column, row);
        if (tile.first_row + row < p->m)
            y[y_offset(p, token_at(p, routes, &tile, column)) + tile.first_row + row] = sum;
    }
}
