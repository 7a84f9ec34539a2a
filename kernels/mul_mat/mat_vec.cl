/* Mat-vec for a few tokens, in f32 and in one pass. A thread sums four rows, and tile_m / 4
 * neighbouring threads cover the tile's rows. The workgroup holds several such slices of threads,
 * which split k between them (sliced-k): slice s takes units s, s + k_slices, and so on. Their
 * partial sums are added through local memory, in a fixed order. */

KERNEL mat_vec(struct params params, KERNEL_WEIGHTS w, global const uint *restrict codebook,
               global const uint *restrict routes, global float *restrict y,
               global const void *restrict x)
{
    local float reduction_buffer[TILE_N][4 * THREADS];
    const struct params *p = &params;
    struct tile tile;
    find_tile(p, routes, &tile);
    const uint thread = get_local_id(0);
    const uint slice_shift = 31 - clz(p->tile_m / 4);
    const uint k_slices = THREADS >> slice_shift;
    rows_t rows;
    find_rows(p, &tile, tile.first_row + (4 * thread & (p->tile_m - 1)), &rows);

    index_t x_at[TILE_N];
    float4 sums[TILE_N];
    UNROLL for (uint j = 0; j < TILE_N; j++) {
        x_at[j] = x_offset(p, token_at(p, routes, &tile, j));
        sums[j] = 0;
    }

    float4 lost = 0;

    const uint last = divide_up(p->k, UNIT_WEIGHTS) - 1;
    struct unit next;
    if (PREFETCH_DEPTH)
        load_unit(p, w, rows, min(thread >> slice_shift, last), &next);
    for (uint unit_index = thread >> slice_shift; unit_index < tile.units; unit_index += k_slices) {
        struct unit unit;
        if (PREFETCH_DEPTH) {
            unit = next;
            load_unit(p, w, rows, min(unit_index + k_slices, last), &next);
        } else {
            load_unit(p, w, rows, unit_index, &unit);
        }

        /* A separate sum per unit keeps the rounding error of long rows within precision exact. */
        float4 unit_sums[TILE_N] = {0};
        UNROLL for (uint q = 0; q < UNIT_QUADS; q++) {
            struct quad quad;
            fetch_quad(p, w, codebook, &unit, q, &quad);
            float4 weights[4];
            quad_weights(&quad, weights);
            UNROLL for (uint j = 0; j < TILE_N; j++) {
                const float4 four =
                    load_four(x, X_TYPE, x_at[j], unit_index * UNIT_QUADS + q, p->k);
                unit_sums[j] = ADD_PRODUCTS(unit_sums[j], weights, four);
            }
        }
#if TILE_N == 1
        /* Precision exact takes this path. Kahan's summation keeps equal terms within it too. */
        const float4 term = unit_sums[0] + lost;
        const float4 sum = sums[0] + term;
        lost = term - (sum - sums[0]);
        sums[0] = sum;
#else
        UNROLL for (uint j = 0; j < TILE_N; j++)
            sums[j] += unit_sums[j];
#endif
    }

    UNROLL for (uint j = 0; j < TILE_N; j++)
        vstore4(sums[j], thread, reduction_buffer[j]);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint i = thread; i < tile.length * p->tile_m; i += THREADS) {
        const uint column = i >> (slice_shift + 2);
        const uint row = i & (p->tile_m - 1);
        float sum = 0;
        for (uint slice = 0; slice < k_slices; slice++)
            sum += reduction_buffer[column][slice * p->tile_m + row];
        if (tile.first_row + row < p->m)
            y[y_offset(p, token_at(p, routes, &tile, column)) + tile.first_row + row] = sum;
    }
}
