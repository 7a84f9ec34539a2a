/* Sums and maxima over a row. Its threads are a power of 2 in number, and lie in one workgroup,
 * which may hold several rows. Their number follows from the row's length alone, and so does the
 * order of a sum. No thread leaves before the last barrier. */

#define REDUCE_LANES 16u

/* The row's quads are dealt round-robin to its threads. */
#define EACH_QUAD(first, item, grid) \
    for (uint first = 4 * (item).lane; first < (item).length; first += 4 * (grid).row_threads)

/* `quad`, with `filler` after its first `count` elements. */
INLINE float4 padded(float4 quad, uint count, float filler)
{
    return select((float4) filler, quad, (uint4) (0, 1, 2, 3) < count);
}

INLINE float sum_of(float4 quad)
{
    return (quad.s0 + quad.s1) + (quad.s2 + quad.s3);
}

INLINE float max_of(float4 quad)
{
    return fmax(fmax(quad.s0, quad.s1), fmax(quad.s2, quad.s3));
}

/* Kahan's summation: s0 is the sum, and s1 what its rounding has lost. */
INLINE float2 add_term(float2 sum, float term)
{
    const float corrected = term + sum.s1;
    const float next = sum.s0 + corrected;
    return (float2) (next, isfinite(next) ? corrected - (next - sum.s0) : 0);
}

/* Every thread of the row gets the result. `buffer` has THREADS floats, and serves one call. */
INLINE float reduce_row(local float *buffer, const struct grid *grid, float value, bool maximum)
{
    const uint lane = get_local_id(0) & (grid->row_threads - 1);
    const uint lanes = min(grid->row_threads, REDUCE_LANES);
    local float *values = buffer + (get_local_id(0) - lane);
    values[lane] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < lanes) {
        for (uint i = lane + lanes; i < grid->row_threads; i += lanes)
            value = maximum ? fmax(value, values[i]) : value + values[i];
        values[lane] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    value = values[0];
    for (uint i = 1; i < lanes; i++)
        value = maximum ? fmax(value, values[i]) : value + values[i];
    return value;
}

#define ROW_SUM(buffer, grid, value) reduce_row(buffer, grid, value, false)
#define ROW_MAX(buffer, grid, value) reduce_row(buffer, grid, value, true)
