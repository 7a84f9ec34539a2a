/* Converts the activations into an f16 image: a row per token and a quad per texel, zero-padded to
 * a whole unit. A workgroup takes one token, and scales it by a power of two to just under
 * 2^HEADROOM. The factor that undoes this goes into the scratch buffer. */

#if SUBGROUPS
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

/* The reduction buffer gets one value per subgroup or, without subgroups, one per thread. */
INLINE uint workgroup_max(uint largest, local uint *reduction_buffer)
{
#if SUBGROUPS
    largest = sub_group_reduce_max(largest);
    if (get_sub_group_local_id() == 0)
        reduction_buffer[get_sub_group_id()] = largest;
    const uint count = get_num_sub_groups();
#else
    reduction_buffer[get_local_id(0)] = largest;
    const uint count = THREADS;
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = 0; i < count; i++)
        largest = max(largest, reduction_buffer[i]);
    return largest;
}

/* Rounds to a half's 11 bits, because write_imagef() may truncate, which doubles the error. */
INLINE float4 round_to_half(float4 four)
{
    return select(as_float4((as_uint4(four) + 0x1000) & ~0x1fffU), four, isnan(four));
}

KERNEL to_image(struct params params, global const void *restrict x, global uint *restrict scratch,
                write_only image2d_t image)
{
    local uint reduction_buffer[THREADS];
    const struct params *p = &params;
    const uint image_row = p->first_group + get_group_id(0);
    const index_t x_at =
        x_offset(p, image_row / p->x_length1 * p->y_length1 + image_row % p->x_length1);
    const uint quads = divide_up(p->k, UNIT_WEIGHTS) * UNIT_QUADS;

    /* Non-negative floats compare like their bits. NaN and infinity survive any scaling. */
    uint4 amax4 = 0;
    for (uint q = get_local_id(0); q < quads; q += THREADS)
        amax4 = max(amax4, as_uint4(load_four(x, X_TYPE, x_at, q, p->k)) & 0x7fffffff);
    const uint amax = max(max(amax4.s0, amax4.s1), max(amax4.s2, amax4.s3));
    const uint exponent = max(workgroup_max(amax, reduction_buffer) >> 23, (uint) HEADROOM) - (HEADROOM - 1);

    const float scale = as_float((2 * 127 - exponent) << 23);
    for (uint q = get_local_id(0); q < quads; q += THREADS)
        write_imagef(image, (int2) (q, image_row),
                     round_to_half(load_four(x, X_TYPE, x_at, q, p->k) * scale));
    if (get_local_id(0) == 0)
        scratch[p->x_scales_at + image_row] = exponent << 23;
}
