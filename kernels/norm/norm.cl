/* rms_norm and l2_norm, or with CENTRED layer_norm, with the weight and the bias. Each pass reads
 * the row again, from the cache. The first finds a power of 2 that scales the row to about 1, so
 * that its squares neither overflow nor vanish. */

struct row {
    global const void *memory;
    index_t start;
    uint length;
    float scale;
    /* In two parts, as the rounding error of the first can be large beside the row's spread. */
    float mean, residual_mean;
};

INLINE float4 load_centred(const struct norm_params *p, const struct row *row, uint first)
{
    const uint count = row->length - first;
    const float4 x = load_quad(row->memory, &p->x, row->start, first, count) * row->scale;
    return CENTRED ? padded(x - row->mean - row->residual_mean, count, 0) : x;
}

INLINE float sum_row(const struct norm_params *p, const struct item *item, const struct row *row,
                     local float *buffer, bool squares)
{
    float2 sum = 0;
    EACH_QUAD(first, *item, p->grid) {
        const float4 x = load_centred(p, row, first);
        sum = add_term(sum, sum_of(squares ? x * x : x));
    }
    return ROW_SUM(buffer, &p->grid, sum.s0);
}

KERNEL norm(struct norm_params p, global void *dst, global const void *src,
            global const void *weight, global const void *bias)
{
    local float buffers[CENTRED ? 4 : 2][THREADS];
    struct item item;
    find_item(&p.grid, &item);
    struct row row = {src, offset_of(&p.x, item.place), item.length, 1, 0, 0};
    const float length = p.grid.length[0];

    float peak = p.l2 ? p.epsilon : sqrt(p.epsilon);
    EACH_QUAD(first, item, p.grid)
        peak = fmax(peak, max_of(fabs(load_centred(&p, &row, first))));
    peak = ROW_MAX(buffers[0], &p.grid, peak);
    row.scale = as_float((254 - clamp(as_int(peak) >> 23, 1, 253)) << 23);

#if CENTRED
    row.mean = sum_row(&p, &item, &row, buffers[2], false) / length;
    /* An exact quotient makes a constant row exactly 0. */
    row.residual_mean = rounded_quotient(sum_row(&p, &item, &row, buffers[3], false), length);
#endif
    const float squares = sum_row(&p, &item, &row, buffers[1], true);
    const float epsilon = p.epsilon * row.scale;
    const float variance = !p.l2                       ? squares / length + epsilon * row.scale
                           : squares < epsilon * epsilon ? epsilon * epsilon
                                                         : squares;
    const float factor = variance == 0 ? 0 : rsqrt(variance);

    EACH_QUAD(first, item, p.grid) {
        const uint count = item.length - first;
        float4 y = load_centred(&p, &row, first) * factor;
        if (p.weight.type != ABSENT)
            y *= load_quad(weight, &p.weight, repeated_offset(&p.weight, item.place), first, count);
        if (p.bias.type != ABSENT)
            y += load_quad(bias, &p.bias, repeated_offset(&p.bias, item.place), first, count);
        store_quad(dst, &p.dst, offset_of(&p.dst, item.place), first, count, y);
    }
}
