/* softmax, in three passes over the row: for its largest logit, its sum, and the result. */

struct row {
    global const void *scores, *masks;
    index_t start, mask_start;
    uint length;
    float slope;
};

INLINE float4 load_logits(const struct softmax_params *p, const struct row *row, uint first)
{
    const uint count = row->length - first;
    float4 x = load_quad(row->scores, &p->x, row->start, first, count);
    float4 mask = 0;
    if (p->logits.mask.type != ABSENT)
        mask = load_quad(row->masks, &p->logits.mask, row->mask_start, first, count);
    mask = padded(mask, count, -INFINITY);
    UNROLL for (uint i = 0; i < 4; i++, mask = mask.s1230)
        x = (float4) (x.s123, logit_of(&p->logits, x.s0, row->slope, mask.s0));
    return x;
}

/* What is masked gives 0, whatever the rest of the row holds. */
INLINE float4 weights_of(float4 logits, float largest, float factor)
{
    return select(exp(logits - largest) * factor, (float4) 0, logits == -INFINITY);
}

KERNEL softmax(struct softmax_params p, global void *dst, global const void *src,
               global const void *mask, global const float *sinks)
{
    local float buffers[2][THREADS];
    struct item item;
    find_item(&p.grid, &item);
    const struct row row = {src,
                            mask,
                            offset_of(&p.x, item.place),
                            repeated_offset(&p.logits.mask, item.place),
                            item.length,
                            alibi_slope(&p.logits, item.place.s2)};
    const float sink = sink_of(&p.logits, sinks, item.place.s2);

    float largest = sink;
    EACH_QUAD(first, item, p.grid)
        largest = fmax(largest, max_of(load_logits(&p, &row, first)));
    largest = ROW_MAX(buffers[0], &p.grid, largest);

    float2 sum = 0;
    EACH_QUAD(first, item, p.grid)
        sum = add_term(sum, sum_of(weights_of(load_logits(&p, &row, first), largest, 1)));
    const float inverse = 1 / (ROW_SUM(buffers[1], &p.grid, sum.s0) + weight_of(sink, largest));

    EACH_QUAD(first, item, p.grid)
        store_quad(dst, &p.dst, offset_of(&p.dst, item.place), first, item.length - first,
                   weights_of(load_logits(&p, &row, first), largest, inverse));
}
