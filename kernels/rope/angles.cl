/* The angle of a pair of channels. At position 2^24 it needs 41 bits of the frequency, so the host
 * gives that as the sum of two floats, and fma() recovers what each product rounds off. */

/* The angle in turns, less a whole number. */
INLINE float turns_of(float high, float low, float factor, float position)
{
#pragma OPENCL FP_CONTRACT OFF
    if (factor != 1) {
        const float quotient = rounded_quotient(high, factor);
        low = (fma(-quotient, factor, high) + low) / factor;
        high = quotient;
    }
    const float product = high * position;
    return (product - rint(product)) + (fma(high, position, -product) + low * position);
}

/* Both times the magnitude. */
INLINE float2 cosine_and_sine(const struct rotation *p, global const int *positions,
                              global const float *factors, global const struct rope_pair *table,
                              uint pair, uint token)
{
    const int position =
        positions[offset_of(&p->positions, (uint4) (token, table[pair].section, 0, 0))];
    const float factor =
        p->factors.type == ABSENT ? 1 : factors[index_of(p->factors.offset) + pair];
    const float turns = turns_of(table[pair].high, table[pair].low, factor, position);
    return (float2) (cospi(2 * turns), sinpi(2 * turns)) * p->magnitude;
}
