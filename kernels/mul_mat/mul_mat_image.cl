/* mul_mat for large batches, through the texture cache, with no local memory and no barrier. Each
 * thread decodes the rows of its thread tile, and reads activations from to_image.cl's image. */

constant sampler_t texels = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;

#if HALF_PRODUCTS

/* Weights are scaled to at most 1, and activations are at most 2^10, so the sum over a unit stays
 * within the range of halves. From there on it is kept in f32. */
INLINE void multiply_unit(const struct params *p, WEIGHTS w, global const uint *codebook,
                          read_only image2d_t x, const int *image_rows, const struct unit *units,
                          float4 sums[THREAD_TILE_N][THREAD_ROW_GROUPS])
{
    UNROLL for (uint i = 0; i < THREAD_ROW_GROUPS; i++) {
        const float4 bound = unit_bound(w, &units[i]);
        const float4 inverse_bound = 1 / bound;
        half4 unit_sums[THREAD_TILE_N] = {0};
        UNROLL for (uint q = 0; q < UNIT_QUADS; q++) {
            struct quad quad;
            fetch_quad(p, w, codebook, &units[i], q, &quad);
            quad.scale *= inverse_bound;
            quad.offset *= inverse_bound;
            float4 weights[4];
            quad_weights(&quad, weights);
            const half4 halves[4] = {convert_half4(weights[0]), convert_half4(weights[1]),
                                     convert_half4(weights[2]), convert_half4(weights[3])};
            UNROLL for (uint j = 0; j < THREAD_TILE_N; j++) {
                const half4 four = read_imageh(
                    x, texels, (int2) (units[i].number * UNIT_QUADS + q, image_rows[j]));
                unit_sums[j] += halves[0] * four.s0 + halves[1] * four.s1 + halves[2] * four.s2 +
                                halves[3] * four.s3;
            }
        }
        UNROLL for (uint j = 0; j < THREAD_TILE_N; j++)
            sums[j][i] = mad(convert_float4(unit_sums[j]), bound, sums[j][i]);
    }
}

#else

INLINE void multiply_unit(const struct params *p, WEIGHTS w, global const uint *codebook,
                          read_only image2d_t x, const int *image_rows, const struct unit *units,
                          float4 sums[THREAD_TILE_N][THREAD_ROW_GROUPS])
{
    UNROLL for (uint q = 0; q < UNIT_QUADS; q++) {
        float4 weights[THREAD_ROW_GROUPS][4];
        UNROLL for (uint i = 0; i < THREAD_ROW_GROUPS; i++) {
            struct quad quad;
            fetch_quad(p, w, codebook, &units[i], q, &quad);
            quad_weights(&quad, weights[i]);
        }
        UNROLL for (uint j = 0; j < THREAD_TILE_N; j++) {
            const float4 four =
                read_imagef(x, texels, (int2) (units[0].number * UNIT_QUADS + q, image_rows[j]));
            UNROLL for (uint i = 0; i < THREAD_ROW_GROUPS; i++)
                sums[j][i] = ADD_PRODUCTS(sums[j][i], weights[i], four);
        }
    }
}

#endif

/* The row of the image that holds a token's activations. */
INLINE int image_row_of(const struct params *p, uint token)
{
    return token / p->y_length1 * p->x_length1 + token % p->y_length1 % p->x_length1;
}

KERNEL mul_mat_image(struct params params, KERNEL_WEIGHTS w, global const uint *restrict codebook,
                     global const uint *restrict scratch, global float *restrict y,
                     read_only image2d_t x)
{
    const struct params *p = &params;
    struct tile tile;
    find_tile(p, scratch, &tile);
    if (thread_column(0) >= tile.length || tile.first_row + 4 * thread_row_group(0) >= p->m)
        return;

    rows_t rows[THREAD_ROW_GROUPS];
    UNROLL for (uint i = 0; i < THREAD_ROW_GROUPS; i++)
        find_rows(p, &tile, tile.first_row + 4 * thread_row_group(i), &rows[i]);
    int image_rows[THREAD_TILE_N];
    UNROLL for (uint j = 0; j < THREAD_TILE_N; j++)
        image_rows[j] = image_row_of(p, token_at(p, scratch, &tile, thread_column(j)));

    float4 sums[THREAD_TILE_N][THREAD_ROW_GROUPS] = {{0}};
    for (uint number = 0; number < tile.units; number++) {
        struct unit units[THREAD_ROW_GROUPS];
        UNROLL for (uint i = 0; i < THREAD_ROW_GROUPS; i++)
            load_unit(p, w, rows[i], number, &units[i]);
        multiply_unit(p, w, codebook, x, image_rows, units, sums);
    }

    UNROLL for (uint j = 0; j < THREAD_TILE_N; j++)
        store_column(p, scratch, &tile, y, j, sums[j],
                     as_float(scratch[p->x_scales_at + image_rows[j]]));
}
