/* mul_mat for large batches, in f32, through local memory. For each unit of k, the workgroup
 * decodes the tile's weights and copies its activations into a stage in local memory, one quad per
 * access. The next unit is prefetched into registers while the current one is multiplied. */

#define TILE_ROW_GROUPS (TILE_M / 4)
#define W_ACCESSES (TILE_ROW_GROUPS * UNIT_QUADS)
#define X_ACCESSES (TILE_N * UNIT_QUADS)
#define W_ITERATIONS ((W_ACCESSES + THREADS - 1) / THREADS)
#define X_ITERATIONS ((X_ACCESSES + THREADS - 1) / THREADS)

struct stage {
    float4 w[UNIT_WEIGHTS][TILE_ROW_GROUPS];
    float4 x[UNIT_QUADS][TILE_N + 1]; /* padded to avoid bank conflicts */
};

/* A thread's part of the next stage, in registers, and the addresses that it loads from. */
struct fragment {
    rows_t rows[W_ITERATIONS];
    index_t x_at[X_ITERATIONS];
    struct quad w[W_ITERATIONS];
    float4 x[X_ITERATIONS];
};

INLINE uint access_index(uint iter)
{
    return get_local_id(0) + iter * THREADS;
}

INLINE void load_fragment(const struct params *p, WEIGHTS w, global const uint *codebook,
                          global const void *x, uint unit_index, struct fragment *fragment)
{
    UNROLL for (uint iter = 0; iter < W_ITERATIONS; iter++) {
        struct unit unit;
        load_unit(p, w, fragment->rows[iter], unit_index, &unit);
        fetch_quad(p, w, codebook, &unit, access_index(iter) / TILE_ROW_GROUPS % UNIT_QUADS,
                   &fragment->w[iter]);
    }
    UNROLL for (uint iter = 0; iter < X_ITERATIONS; iter++)
        fragment->x[iter] =
            load_four(x, X_TYPE, fragment->x_at[iter],
                      unit_index * UNIT_QUADS + access_index(iter) % UNIT_QUADS, p->k);
}

INLINE void store_fragment(const struct fragment *fragment, local struct stage *stage)
{
    UNROLL for (uint iter = 0; iter < W_ITERATIONS; iter++) {
        const uint access = access_index(iter);
        float4 weights[4];
        quad_weights(&fragment->w[iter], weights);
        UNROLL for (uint i = 0; i < 4; i++)
            if (THREADS <= W_ACCESSES || access < W_ACCESSES)
                stage->w[access / TILE_ROW_GROUPS * 4 + i][access % TILE_ROW_GROUPS] = weights[i];
    }
    UNROLL for (uint iter = 0; iter < X_ITERATIONS; iter++) {
        const uint access = access_index(iter);
        if (THREADS <= X_ACCESSES || access < X_ACCESSES)
            stage->x[access % UNIT_QUADS][access / UNIT_QUADS] = fragment->x[iter];
    }
}

INLINE void multiply_stage(local const struct stage *stage,
                           float4 sums[THREAD_TILE_N][THREAD_ROW_GROUPS])
{
    UNROLL for (uint q = 0; q < UNIT_QUADS; q++) {
        float4 weights[THREAD_ROW_GROUPS][4];
        UNROLL for (uint i = 0; i < 4 * THREAD_ROW_GROUPS; i++)
            weights[i / 4][i % 4] = stage->w[4 * q + i % 4][thread_row_group(i / 4)];
        UNROLL for (uint j = 0; j < THREAD_TILE_N; j++) {
            const float4 four = stage->x[q][thread_column(j)];
            UNROLL for (uint i = 0; i < THREAD_ROW_GROUPS; i++)
                sums[j][i] = ADD_PRODUCTS(sums[j][i], weights[i], four);
        }
    }
}

KERNEL mul_mat_tiled(struct params params, KERNEL_WEIGHTS w, global const uint *restrict codebook,
                     global const uint *restrict routes, global float *restrict y,
                     global const void *restrict x)
{
    local struct stage stage;
    const struct params *p = &params;
    struct tile tile;
    find_tile(p, routes, &tile);

    struct fragment fragment;
    UNROLL for (uint iter = 0; iter < W_ITERATIONS; iter++)
        find_rows(p, &tile, tile.first_row + access_index(iter) % TILE_ROW_GROUPS * 4,
                  &fragment.rows[iter]);
    UNROLL for (uint iter = 0; iter < X_ITERATIONS; iter++)
        fragment.x_at[iter] =
            x_offset(p, token_at(p, routes, &tile, access_index(iter) / UNIT_QUADS));

    float4 sums[THREAD_TILE_N][THREAD_ROW_GROUPS] = {{0}};
    load_fragment(p, w, codebook, x, 0, &fragment);
    for (uint unit_index = 0; unit_index < tile.units; unit_index++) {
        store_fragment(&fragment, &stage);
        barrier(CLK_LOCAL_MEM_FENCE);
        load_fragment(p, w, codebook, x, min(unit_index + 1, tile.units - 1), &fragment);
        multiply_stage(&stage, sums);
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    UNROLL for (uint j = 0; j < THREAD_TILE_N; j++)
        store_column(p, routes, &tile, y, j, sums[j], 1);
}
