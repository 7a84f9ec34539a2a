/* Joins the results of a cache's splits. A thread takes a quad of dst. */

KERNEL merge(struct attention_params p, global float *dst, global const float4 *partials)
{
    struct item item;
    find_item(&p.grid, &item);
    if (item.length == 0)
        return;
    const uint quads = item.length / 4;
    float largest = -INFINITY, total = 0;
    for (uint split = 0; split < p.splits; split++)
        largest = fmax(largest, partials[partial_at(&p, item.place, split) + quads].s0);
    float4 sum = 0;
    for (uint split = 0; split < p.splits; split++) {
        global const float4 *partial = partials + partial_at(&p, item.place, split);
        const float weight = weight_of(partial[quads].s0, largest) * partial[quads].s1;
        sum += weight * partial[item.lane];
        total += weight;
    }
    store_quad(dst, &p.dst, offset_of(&p.dst, item.place), 4 * item.lane, 4,
               total == 0 ? 0 : sum / total);
}
