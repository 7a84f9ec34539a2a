/* A few vectors, in f32, in one pass. Neighbouring threads own neighbouring sets of four rows. The
 * teams so formed take the units of a row in turn, and their sums are added in a fixed order. */

KERNEL mat_vec(struct params params, KERNEL_WEIGHTS w, global const uint *restrict codebook,
               global const uint *restrict routes, global float *restrict y,
               global const void *restrict x)
{
    local float shares[TILE_N][4 * THREADS];
    const struct params *p = &params;
    struct tile tile;
    find_tile(p, routes, &tile);
    const uint thread = get_local_id(0);
    const uint team_shift = 31 - clz(p->tile_m / 4);
    const uint teams = THREADS >> team_shift;
    rows_t rows;
    find_rows(p, &tile, tile.first_row + (4 * thread & (p->tile_m - 1)), &rows);

    index_t x_at[TILE_N];
    float4 sums[TILE_N];
    UNROLL for (uint j = 0; j < TILE_N; j++) {
        x_at[j] = x_of(p, vector_at(p, routes, &tile, j));
        sums[j] = 0;
    }

    const uint last = divide_up(p->k, UNIT_WEIGHTS) - 1;
    struct unit next;
    if (AHEAD)
        load_unit(p, w, rows, min(thread >> team_shift, last), &next);
    for (uint number = thread >> team_shift; number < tile.units; number += teams) {
        struct unit unit;
        if (AHEAD) {
            unit = next;
            load_unit(p, w, rows, min(number + teams, last), &next);
        } else {
            load_unit(p, w, rows, number, &unit);
        }

        /* Summing each unit apart keeps long rows within precision exact. */
        float4 parts[TILE_N] = {0};
        UNROLL for (uint q = 0; q < UNIT_QUADS; q++) {
            struct quad quad;
            fetch_quad(p, w, codebook, &unit, q, &quad);
            float4 weights[4];
            quad_weights(&quad, weights);
            UNROLL for (uint j = 0; j < TILE_N; j++) {
                const float4 four = load_four(x, X_TYPE, x_at[j], number * UNIT_QUADS + q, p->k);
                parts[j] = ADD_PRODUCTS(parts[j], weights, four);
            }
        }
        UNROLL for (uint j = 0; j < TILE_N; j++)
            sums[j] += parts[j];
    }

    UNROLL for (uint j = 0; j < TILE_N; j++)
        vstore4(sums[j], thread, shares[j]);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint i = thread; i < tile.length * p->tile_m; i += THREADS) {
        const uint column = i >> (team_shift + 2);
        const uint row = i & (p->tile_m - 1);
        float sum = 0;
        for (uint team = 0; team < teams; team++)
            sum += shares[column][team * p->tile_m + row];
        if (tile.first_row + row < p->m)
            y[y_of(p, vector_at(p, routes, &tile, column)) + tile.first_row + row] = sum;
    }
}
