/* Many vectors, in f32, through local memory. For each unit of k, the threads share out the
 * decoding of the tile's weights and the loading of its activations, a quad at a time. The loads
 * for the next unit are under way while they multiply. */

#define TILE_SETS (TILE_M / 4)
#define W_PIECES (TILE_SETS * UNIT_QUADS)
#define X_PIECES (TILE_N * UNIT_QUADS)
#define W_TURNS ((W_PIECES + THREADS - 1) / THREADS)
#define X_TURNS ((X_PIECES + THREADS - 1) / THREADS)

struct stage {
    float4 w[UNIT_WEIGHTS][TILE_SETS];
    float4 x[UNIT_QUADS][TILE_N + 1]; /* the odd length spreads a vector's quads over the banks */
};

/* What a thread brings to the stage. */
struct share {
    rows_t rows[W_TURNS];
    index_t x_at[X_TURNS];
    struct quad w[W_TURNS];
    float4 x[X_TURNS];
};

INLINE uint piece_at(uint turn)
{
    return get_local_id(0) + turn * THREADS;
}

INLINE void fetch_share(const struct params *p, WEIGHTS w, global const uint *codebook,
                        global const void *x, uint number, struct share *share)
{
    UNROLL for (uint turn = 0; turn < W_TURNS; turn++) {
        struct unit unit;
        load_unit(p, w, share->rows[turn], number, &unit);
        fetch_quad(p, w, codebook, &unit, piece_at(turn) / TILE_SETS % UNIT_QUADS, &share->w[turn]);
    }
    UNROLL for (uint turn = 0; turn < X_TURNS; turn++)
        share->x[turn] = load_four(x, X_TYPE, share->x_at[turn],
                                   number * UNIT_QUADS + piece_at(turn) % UNIT_QUADS, p->k);
}

INLINE void put_share(const struct share *share, local struct stage *stage)
{
    UNROLL for (uint turn = 0; turn < W_TURNS; turn++) {
        const uint piece = piece_at(turn);
        float4 weights[4];
        quad_weights(&share->w[turn], weights);
        UNROLL for (uint i = 0; i < 4; i++)
            if (THREADS <= W_PIECES || piece < W_PIECES)
                stage->w[piece / TILE_SETS * 4 + i][piece % TILE_SETS] = weights[i];
    }
    UNROLL for (uint turn = 0; turn < X_TURNS; turn++) {
        const uint piece = piece_at(turn);
        if (THREADS <= X_PIECES || piece < X_PIECES)
            stage->x[piece % UNIT_QUADS][piece / UNIT_QUADS] = share->x[turn];
    }
}

INLINE void multiply_stage(local const struct stage *stage, float4 sums[OWN_N][OWN_SETS])
{
    UNROLL for (uint q = 0; q < UNIT_QUADS; q++) {
        float4 weights[OWN_SETS][4];
        UNROLL for (uint i = 0; i < 4 * OWN_SETS; i++)
            weights[i / 4][i % 4] = stage->w[4 * q + i % 4][own_set(i / 4)];
        UNROLL for (uint j = 0; j < OWN_N; j++) {
            const float4 four = stage->x[q][own_column(j)];
            UNROLL for (uint i = 0; i < OWN_SETS; i++)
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

    struct share share;
    UNROLL for (uint turn = 0; turn < W_TURNS; turn++)
        find_rows(p, &tile, tile.first_row + piece_at(turn) % TILE_SETS * 4, &share.rows[turn]);
    UNROLL for (uint turn = 0; turn < X_TURNS; turn++)
        share.x_at[turn] = x_of(p, vector_at(p, routes, &tile, piece_at(turn) / UNIT_QUADS));

    float4 sums[OWN_N][OWN_SETS] = {{0}};
    fetch_share(p, w, codebook, x, 0, &share);
    for (uint number = 0; number < tile.units; number++) {
        put_share(&share, &stage);
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch_share(p, w, codebook, x, min(number + 1, tile.units - 1), &share);
        multiply_stage(&stage, sums);
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    UNROLL for (uint j = 0; j < OWN_N; j++)
        store_column(p, routes, &tile, y, j, sums[j], 1);
}
