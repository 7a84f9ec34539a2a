/* The results of a token's experts, mixed by the router's weights. A thread computes a quad of the
 * result. The terms are the second dimension of x, and the first of the weights. */

KERNEL weighted_sum(struct weighted_sum_params p, global void *dst, global const void *x,
                    global const float *weights, global const void *residual)
{
    struct item item;
    find_item(&p.grid, &item);
    if (item.length == 0)
        return;
    const uint first = 4 * item.lane, count = item.length - first;
    const index_t token = offset_of(&p.x, item.place.s0012);
    weights += offset_of(&p.weights, item.place);

    float4 sum = 0;
    UNROLL_BY_4 for (uint term = 0; term < p.x.length[1]; term++)
        sum += weights[term] *
               load_quad(x, &p.x, token + (index_t) term * p.x.stride[1], first, count);
    if (p.residual.type != ABSENT)
        sum += load_quad(residual, &p.residual, offset_of(&p.residual, item.place), first, count);
    store_quad(dst, &p.dst, offset_of(&p.dst, item.place), first, count, sum);
}
