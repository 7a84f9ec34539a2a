/* top_k, or with GATED the router of a mixture of experts. A row's scores go to local memory, and
 * each thread counts how many come before its own: that is their place in the result. The work is
 * quadratic, but rows of experts are short, and this needs one barrier where a sort needs dozens.
 * A workgroup holds several rows only if each has a thread for every element. */

/* Numbered as in enum qmat_gating. */
#define SOFTMAX 1
#define SIGMOID 2
#define TOP_K_SOFTMAX 3

#define EACH_BELOW(i, end) \
    for (uint i = item.lane; i < min(end, item.length); i += p.grid.row_threads)

/* Ordered as the scores are, with NaN lowest and both zeros alike. */
INLINE int sort_key(float score)
{
    const int magnitude = as_int(score) & INT_MAX;
    return isnan(score) ? INT_MIN : as_int(score) < 0 ? -magnitude : magnitude;
}

INLINE uint rank_of(local const int *keys, uint length, uint own)
{
    const int key = keys[own];
    uint rank = 0;
    for (uint i = 0; i < length; i++)
        rank += keys[i] > key || (keys[i] == key && i < own);
    return rank;
}

INLINE float gate(uint gating, float logit, float largest, float sum)
{
    if (gating == TOP_K_SOFTMAX)
        return logit;
    const float e = exp(gating == SOFTMAX ? logit - largest : -fabs(logit));
    return gating == SOFTMAX ? e / sum : (logit < 0 ? e : 1) / (1 + e);
}

KERNEL router(struct router_params p, global uint *ids, global const void *src,
              global float *weights, global const void *bias)
{
    local int all_keys[MAX_EXPERTS];
    struct item item;
    find_item(&p.grid, &item);
    local int *keys = all_keys + (get_local_id(0) - item.lane);
    const uint k = p.ids.length[0];
    const index_t row = offset_of(&p.x, item.place);
    ids += offset_of(&p.ids, item.place);

#if GATED
    local float buffers[4][THREADS];
    float largest = -INFINITY, sum = 0;
    EACH_BELOW(i, item.length)
        largest = fmax(largest, load_element(src, &p.x, row, i));
    largest = ROW_MAX(buffers[0], &p.grid, largest);
    EACH_BELOW(i, item.length)
        sum += exp(load_element(src, &p.x, row, i) - largest);
    sum = ROW_SUM(buffers[1], &p.grid, sum);
#endif

    EACH_BELOW(i, item.length) {
        float score = load_element(src, &p.x, row, i);
#if GATED
        if (p.bias.type != ABSENT)
            score = gate(p.gating, score, largest, sum) +
                    load_element(bias, &p.bias, repeated_offset(&p.bias, item.place), i);
#endif
        keys[i] = sort_key(score);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_BELOW(i, item.length) {
        const uint rank = rank_of(keys, item.length, i);
        if (rank < k)
            ids[rank] = i;
    }

#if GATED
    /* From here on, a thread reads only the weights that it wrote. */
    barrier(CLK_GLOBAL_MEM_FENCE);
    weights += offset_of(&p.weights, item.place);
    float top = -INFINITY, total = 0;
    EACH_BELOW(i, k) {
        weights[i] = gate(p.gating, load_element(src, &p.x, row, ids[i]), largest, sum);
        top = fmax(top, weights[i]);
    }
    top = ROW_MAX(buffers[2], &p.grid, top);
    const bool late = p.gating == TOP_K_SOFTMAX;
    EACH_BELOW(i, k) {
        if (late)
            weights[i] = exp(weights[i] - top);
        total += weights[i];
    }
    total = ROW_SUM(buffers[3], &p.grid, total);
    const float divisor = p.normalize ? fmax((late ? 1 : total) + p.epsilon, p.min_sum) : 1;
    EACH_BELOW(i, k)
        weights[i] = weights[i] / (late ? total * divisor : divisor) * p.scale;
#endif
}
