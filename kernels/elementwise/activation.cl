/* The activations and their gated forms. A thread computes a quad of the result. */

KERNEL activation(struct activation_params p, global void *dst, global const void *src,
                  global const void *up)
{
    struct item item;
    find_item(&p.grid, &item);
    if (item.length == 0)
        return;
    const uint first = 4 * item.lane, count = item.length - first;
    float4 x = load_quad(src, &p.x, offset_of(&p.x, item.place), first, count);
    float4 factors = 1;
    if (p.up.type != ABSENT)
        factors = load_quad(up, &p.up, offset_of(&p.up, item.place), first, count);

    /* Each turn rotates the quads, so that no index into them is a variable. */
    UNROLL for (uint i = 0; i < 4; i++, factors = factors.s1230)
        x = (float4) (x.s123, activate(&p.activation, x.s0, factors.s0));
    store_quad(dst, &p.dst, offset_of(&p.dst, item.place), first, count, x);
}
