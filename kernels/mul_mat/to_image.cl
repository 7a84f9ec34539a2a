/* Copies the activations into an image of halves: a line for each vector, a quad in each texel, and
 * zeros up to a whole unit. A workgroup takes one vector, and scales it by a power of two to just
 * under 2^10. The factor that undoes this goes into the scratch buffer. */

#if SUBGROUPS
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

/* Subgroups leave one candidate each, in place of one for each thread. */
INLINE uint largest_in_workgroup(uint own, local uint *candidates)
{
#if SUBGROUPS
    own = sub_group_reduce_max(own);
    if (get_sub_group_local_id() == 0)
        candidates[get_sub_group_id()] = own;
    const uint count = get_num_sub_groups();
#else
    candidates[get_local_id(0)] = own;
    const uint count = THREADS;
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = 0; i < count; i++)
        own = max(own, candidates[i]);
    return own;
}

/* To the 11 bits of a half. A driver may truncate, which would double the error. */
INLINE float4 rounded(float4 four)
{
    return select(as_float4((as_uint4(four) + 0x1000) & ~0x1fffU), four, isnan(four));
}

KERNEL to_image(struct params params, global const void *restrict x, global uint *restrict scratch,
                write_only image2d_t image)
{
    local uint candidates[THREADS];
    const struct params *p = &params;
    const uint line = p->first_group + get_group_id(0);
    const index_t x_at = x_of(p, line / p->x_length1 * p->y_length1 + line % p->x_length1);
    const uint quads = divide_up(p->k, UNIT_WEIGHTS) * UNIT_QUADS;

    /* Magnitudes are ordered as their bits are. NaN and infinity survive any scaling. */
    uint4 peaks = 0;
    for (uint q = get_local_id(0); q < quads; q += THREADS)
        peaks = max(peaks, as_uint4(load_four(x, X_TYPE, x_at, q, p->k)) & 0x7fffffff);
    const uint peak = max(max(peaks.s0, peaks.s1), max(peaks.s2, peaks.s3));
    const uint exponent = max(largest_in_workgroup(peak, candidates) >> 23, 10U) - 9;

    const float gain = as_float((2 * 127 - exponent) << 23);
    for (uint q = get_local_id(0); q < quads; q += THREADS)
        write_imagef(image, (int2) (q, line), rounded(load_four(x, X_TYPE, x_at, q, p->k) * gain));
    if (get_local_id(0) == 0)
        scratch[p->gains_at + line] = exponent << 23;
}
