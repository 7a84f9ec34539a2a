/* Rotary position embedding. A thread takes two channels of a few heads of one token, which share
 * the angle. At position 2^24 that needs 41 bits of the frequency, so the host gives it as the sum
 * of two floats, and fma() recovers what each product rounds off. */
#pragma OPENCL FP_CONTRACT OFF

/* The angle in turns, less a whole number. */
INLINE float turns_of(float high, float low, float factor, float position)
{
    if (factor != 1) {
        const float quotient = rounded_quotient(high, factor);
        low = (fma(-quotient, factor, high) + low) / factor;
        high = quotient;
    }
    const float product = high * position;
    return (product - rint(product)) + (fma(high, position, -product) + low * position);
}

KERNEL rope(struct rope_params p, global void *dst, global const void *src,
            global const int *positions, global const float *factors,
            global const struct rope_pair *table)
{
    struct item item;
    find_item(&p.grid, &item);
    if (item.length == 0)
        return;
    const uint pair = item.lane - p.first_pair;
    const bool rotates = pair < p.pairs, apart = rotates && p.neox;
    const uint first = apart ? 2 * p.first_pair + pair : 2 * item.lane;
    /* The last channel of an odd row is copied twice. */
    const uint second = apart ? first + p.pairs : min(first + 1, item.length - 1);

    float cosine = 1, sine = 0;
    if (rotates) {
        const uint4 token = (uint4) (item.place.s2, table[pair].section, 0, 0);
        const float factor = p.factors.type == ABSENT ? 1 : factors[index_of(p.factors.offset) + pair];
        const float turns = turns_of(table[pair].high, table[pair].low, factor,
                                     positions[offset_of(&p.positions, token)]);
        cosine = cospi(2 * turns) * p.magnitude;
        sine = sinpi(2 * turns) * p.magnitude;
    }

    uint4 place = item.place;
    place.s1 *= p.heads_per_thread;
    for (uint i = 0; i < p.heads_per_thread; i++, place.s1++) {
        const index_t from = offset_of(&p.x, place), to = offset_of(&p.dst, place);
        const float a = load_element(src, &p.x, from, first);
        const float b = load_element(src, &p.x, from, second);
        store_element(dst, &p.dst, to, first, rotates ? a * cosine - b * sine : a);
        store_element(dst, &p.dst, to, second, rotates ? a * sine + b * cosine : b);
    }
}
