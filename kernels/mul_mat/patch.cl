/* The part of a tile that one thread of a mul_mat kernel sums: OWN_M rows by OWN_N vectors. Both
 * are spread out, so that neighbouring threads have neighbouring rows and the same vectors. */

#define OWN_SETS (OWN_M / 4) /* of four rows */
#define THREADS_M (TILE_M / OWN_M)
#define THREADS_N (TILE_N / OWN_N)

INLINE uint own_set(uint i)
{
    return get_local_id(0) % THREADS_M + i * THREADS_M;
}

INLINE uint own_column(uint j)
{
    return get_local_id(0) / THREADS_M + j * THREADS_N;
}

/* `sums` has one float4 for each of the thread's sets. */
INLINE void store_column(const struct params *p, global const uint *routes, const struct tile *tile,
                         global float *y, uint j, const float4 *sums, float factor)
{
    if (own_column(j) >= tile->length)
        return;
    global float *vector = y + y_of(p, vector_at(p, routes, tile, own_column(j)));
    UNROLL for (uint i = 0; i < OWN_SETS; i++)
        store_four(p, vector, tile->first_row + 4 * own_set(i), sums[i] * factor);
}
