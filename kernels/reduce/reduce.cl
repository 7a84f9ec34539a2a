/* The sum, mean or maximum of each row. */

/* Numbered as in enum qmat_reduction. */
#define MEAN 2
#define MAXIMUM 3

KERNEL reduce(struct reduce_params p, global void *dst, global const void *src)
{
    local float buffer[THREADS];
    struct item item;
    find_item(&p.grid, &item);
    const index_t row = offset_of(&p.x, item.place);
    const bool maximum = p.reduction == MAXIMUM;

    float2 sum = 0;
    float largest = -INFINITY;
    EACH_QUAD(first, item, p.grid) {
        const float4 x = load_quad(src, &p.x, row, first, item.length - first);
        sum = add_term(sum, sum_of(x));
        largest = fmax(largest, max_of(padded(x, item.length - first, -INFINITY)));
    }
    const float result = reduce_row(buffer, &p.grid, maximum ? largest : sum.s0, maximum);
    if (item.lane == 0 && item.length > 0)
        store_element(dst, &p.dst, offset_of(&p.dst, item.place), 0,
                      p.reduction == MEAN ? result / item.length : result);
}
