/* Many vectors, through the texture cache, with no local memory and no barrier. Each thread decodes
 * its own rows, and reads activations from the image that to_image.cl has filled. */

constant sampler_t texels = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;

#if HALF_PRODUCTS

/* Weights are scaled to at most 1, and activations are at most 2^10, so the sum over a unit stays
 * within the range of halves. From there on it is kept in f32. */
INLINE void multiply_unit(const struct params *p, WEIGHTS w, global const uint *codebook,
                          read_only image2d_t x, const int *lines, const struct unit *units,
                          float4 sums[OWN_N][OWN_SETS])
{
    UNROLL for (uint i = 0; i < OWN_SETS; i++) {
        const float4 bound = unit_bound(w, &units[i]);
        const float4 gain = 1 / bound;
        half4 parts[OWN_N] = {0};
        UNROLL for (uint q = 0; q < UNIT_QUADS; q++) {
            struct quad quad;
            fetch_quad(p, w, codebook, &units[i], q, &quad);
            quad.scale *= gain;
            quad.offset *= gain;
            float4 weights[4];
            quad_weights(&quad, weights);
            const half4 halves[4] = {convert_half4(weights[0]), convert_half4(weights[1]),
                                     convert_half4(weights[2]), convert_half4(weights[3])};
            UNROLL for (uint j = 0; j < OWN_N; j++) {
                const half4 four =
                    read_imageh(x, texels, (int2) (units[i].number * UNIT_QUADS + q, lines[j]));
                parts[j] += halves[0] * four.s0 + halves[1] * four.s1 + halves[2] * four.s2 +
                            halves[3] * four.s3;
            }
        }
        UNROLL for (uint j = 0; j < OWN_N; j++)
            sums[j][i] = mad(convert_float4(parts[j]), bound, sums[j][i]);
    }
}

#else

INLINE void multiply_unit(const struct params *p, WEIGHTS w, global const uint *codebook,
                          read_only image2d_t x, const int *lines, const struct unit *units,
                          float4 sums[OWN_N][OWN_SETS])
{
    UNROLL for (uint q = 0; q < UNIT_QUADS; q++) {
        float4 weights[OWN_SETS][4];
        UNROLL for (uint i = 0; i < OWN_SETS; i++) {
            struct quad quad;
            fetch_quad(p, w, codebook, &units[i], q, &quad);
            quad_weights(&quad, weights[i]);
        }
        UNROLL for (uint j = 0; j < OWN_N; j++) {
            const float4 four =
                read_imagef(x, texels, (int2) (units[0].number * UNIT_QUADS + q, lines[j]));
            UNROLL for (uint i = 0; i < OWN_SETS; i++)
                sums[j][i] = ADD_PRODUCTS(sums[j][i], weights[i], four);
        }
    }
}

#endif

/* The line of the image that holds a vector's activations. */
INLINE int line_of(const struct params *p, uint vector)
{
    return vector / p->y_length1 * p->x_length1 + vector % p->y_length1 % p->x_length1;
}

KERNEL mul_mat_image(struct params params, KERNEL_WEIGHTS w, global const uint *restrict codebook,
                     global const uint *restrict scratch, global float *restrict y,
                     read_only image2d_t x)
{
    const struct params *p = &params;
    struct tile tile;
    find_tile(p, scratch, &tile);
    if (own_column(0) >= tile.length || tile.first_row + 4 * own_set(0) >= p->m)
        return;

    rows_t rows[OWN_SETS];
    UNROLL for (uint i = 0; i < OWN_SETS; i++)
        find_rows(p, &tile, tile.first_row + 4 * own_set(i), &rows[i]);
    int lines[OWN_N];
    UNROLL for (uint j = 0; j < OWN_N; j++)
        lines[j] = line_of(p, vector_at(p, scratch, &tile, own_column(j)));

    float4 sums[OWN_N][OWN_SETS] = {{0}};
    for (uint number = 0; number < tile.units; number++) {
        struct unit units[OWN_SETS];
        UNROLL for (uint i = 0; i < OWN_SETS; i++)
            load_unit(p, w, rows[i], number, &units[i]);
        multiply_unit(p, w, codebook, x, lines, units, sums);
    }

    UNROLL for (uint j = 0; j < OWN_N; j++)
        store_column(p, scratch, &tile, y, j, sums[j], as_float(scratch[p->gains_at + lines[j]]));
}
