/* Rotary position embedding. A thread takes two channels of a few heads of one token, which share
 * the angle. */

KERNEL rope(struct rope_params p, global void *dst, global const void *src,
            global const int *positions, global const float *factors,
            global const struct rope_pair *table)
{
    struct item item;
    find_item(&p.grid, &item);
    if (item.length == 0)
        return;
    const uint pair = item.lane - p.first_pair;
    const bool rotates = pair < p.rotation.pairs, apart = rotates && p.rotation.neox;
    const uint first = apart ? 2 * p.first_pair + pair : 2 * item.lane;
    /* The last channel of an odd row is copied twice. */
    const uint second = apart ? first + p.rotation.pairs : min(first + 1, item.length - 1);

    float2 turn = 0;
    if (rotates)
        turn = cosine_and_sine(&p.rotation, positions, factors, table, pair, item.place.s2);

    uint4 place = item.place;
    place.s1 *= p.heads_per_thread;
    for (uint i = 0; i < p.heads_per_thread; i++, place.s1++) {
        const index_t from = offset_of(&p.x, place), to = offset_of(&p.dst, place);
        const float a = load_element(src, &p.x, from, first);
        const float b = load_element(src, &p.x, from, second);
        store_element(dst, &p.dst, to, first, rotates ? a * turn.s0 - b * turn.s1 : a);
        store_element(dst, &p.dst, to, second, rotates ? a * turn.s1 + b * turn.s0 : b);
    }
}
