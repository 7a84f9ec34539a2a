/* The thread tile of the mul_mat kernels: THREAD_TILE_M rows by THREAD_TILE_N tokens. It is strided
 * across the workgroup's tile, so adjacent threads have adjacent rows and the same tokens. */

#define THREAD_ROW_GROUPS (THREAD_TILE_M / 4) /* a row group is four rows: one float4 */
#define THREADS_M (TILE_M / THREAD_TILE_M)
#define THREADS_N (TILE_N / THREAD_TILE_N)

INLINE uint thread_row_group(uint i)
{
    return get_local_id(0) % THREADS_M + i * THREADS_M;
}

INLINE uint thread_column(uint j)
{
    return get_local_id(0) / THREADS_M + j * THREADS_N;
}

/* `sums` has one float4 for each of the thread's row groups. */
INLINE void store_column(const struct params *p, global const uint *routes, const struct tile *tile,
                         global float *y, uint j, const float4 *sums, float factor)
{
    if (thread_column(j) >= tile->length)
        return;
    global float *column = y + y_offset(p, token_at(p, routes, tile, thread_column(j)));
    UNROLL for (uint i = 0; i < THREAD_ROW_GROUPS; i++)
        store_four(p, column, tile->first_row + 4 * thread_row_group(i), sums[i] * factor);
}
