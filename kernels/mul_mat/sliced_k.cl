/* The mainloop of mat-vec. A thread sums four rows, and tile_m / 4 neighbouring threads cover the
 * tile's rows. The workgroup holds several such slices of threads, which split k between them
 * (sliced-k): slice s takes units s, s + k_slices, and so on. Their partial sums are added through
 * local memory, in a fixed order. */

struct slice_sums {
    float of_token[TILE_N][4 * THREADS];
};

INLINE uint log2_slice_threads(const struct params *p)
{
    return 31 - clz(p->tile_m / 4);
}

/* The first of this thread's four rows. */
INLINE uint row_in_tile(const struct params *p)
{
    return 4 * get_local_id(0) & (p->tile_m - 1);
}

INLINE void multiply_slice(const struct params *p, WEIGHTS w, global const uint *codebook,
                           global const uint *routes, global const void *x, const struct tile *tile,
                           uint first_row, local struct slice_sums *result)
{
    const uint thread = get_local_id(0);
    const uint slice_shift = log2_slice_threads(p);
    const uint k_slices = THREADS >> slice_shift;
    rows_t rows;
    find_rows(p, tile, first_row, &rows);

    index_t x_at[TILE_N];
    float4 sums[TILE_N];
    UNROLL for (uint j = 0; j < TILE_N; j++) {
        x_at[j] = x_offset(p, token_at(p, routes, tile, j));
        sums[j] = 0;
    }

    float4 lost = 0;

    const uint last = divide_up(p->k, UNIT_WEIGHTS) - 1;
    struct unit next;
    if (PREFETCH_DEPTH)
        load_unit(p, w, rows, min(thread >> slice_shift, last), &next);
    for (uint unit_index = thread >> slice_shift; unit_index < tile->units;
         unit_index += k_slices) {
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
        vstore4(sums[j], thread, result->of_token[j]);
}

/* After a barrier. */
INLINE float add_slices(const struct params *p, local const struct slice_sums *sums, uint column,
                        uint row)
{
    float sum = 0;
    for (uint slice = 0; slice < THREADS >> log2_slice_threads(p); slice++)
        sum += sums->of_token[column][slice * p->tile_m + row];
    return sum;
}
