/* Dequantization for every family of formats. A kernel calls load_unit() for 32 weights of four
 * rows, fetch_quad() to load the codes and scales of four of those weights, and quad_weights() to
 * turn them into floats. plain.cl has the same three functions for unpacked float tensors. */

#if FAMILY == FLOAT

#define QUAD_WORDS (RECORD_WORDS / UNIT_QUADS)

#define F8_E4M3 43

struct quad {
    uint4 words[QUAD_WORDS];
};

/* Of each word's low byte. Shifted left by 7, it reads as an f16 that is 2^8 too small. Adding 1 to
 * the one NaN carries into the f16's top exponent bit. */
INLINE float4 from_e4m3(uint4 words)
{
    const uint4 magnitude = words & 0x7f;
    return from_halves((magnitude | ((magnitude + 1) & 0x80)) << 7 | (words & 0x80) << 8) * 256;
}

INLINE void fetch_quad(const struct params *p, WEIGHTS w, global const uint *codebook,
                       const struct unit *unit, uint number, struct quad *quad)
{
    UNROLL for (uint i = 0; i < QUAD_WORDS; i++)
        quad->words[i] = record_word(w, unit, number * QUAD_WORDS + i);
}

INLINE void quad_weights(const struct quad *quad, float4 *weights)
{
    UNROLL for (uint i = 0; i < 4; i++) {
        const uint4 word = quad->words[i * QUAD_WORDS / 4];
        if (W_TYPE == F16)
            weights[i] = from_halves(i % 2 ? word >> 16 : word);
        else if (W_TYPE == F8_E4M3)
            weights[i] = from_e4m3(word >> 8 * i);
        else if (W_TYPE == BF16)
            weights[i] = as_float4(i % 2 ? word & 0xffff0000 : word << 16);
        else
            weights[i] = as_float4(word);
    }
}

#else

/* As in enum qmat_scale_kind. */
#define E8M0 1
#define UE4M3 2

#define VALUE_BITS (FAMILY == LINEAR ? CODE_BITS : 8)
#define VALUE_ZERO (FAMILY == LINEAR || FAMILY == TERNARY ? ZERO : CODEBOOK_ZERO)

/* weight = scale * (value + nudge) + offset. The value is negated where its sign bit is set. The
 * nudge is the delta of ggml's IQ1 formats, in units of the value. */
struct quad {
    uint4 values; /* four, of VALUE_BITS each */
    uint4 signs;
    float4 nudge, scale, offset;
};

/* Field `i` of `bits`, minus `zero`, as a float. This is the magic-number conversion: OR the field
 * into the mantissa of a power of two, then subtract that. It is exact, and much faster than
 * convert_float4(). */
INLINE float4 to_float(uint4 bits, uint i, uint width, float zero)
{
    const uint shift = (i + 1) * width > 23 ? 16 : 0;
    const uint at = i * width - shift;
    const uint power = (127 + 23 - at) << 23;
    return as_float4((bits >> shift & ((1U << width) - 1) << at) | power) -
           (as_float(power) + zero);
}

INLINE uint4 gather(global const uint *table, uint4 index)
{
    return (uint4) (table[index.s0], table[index.s1], table[index.s2], table[index.s3]);
}

/* TQ1_0: each byte holds up to five base-3 digits, as a fixed-point fraction. A block has sections
 * of 8, 4 and 1 words. Within a section, all first digits come first, then all second digits. */
INLINE uint4 ternary_values(WEIGHTS w, const struct unit *unit, uint number)
{
    const uint quad = unit->number % BLOCK_UNITS * UNIT_QUADS + number;
    const uint word = quad < 40 ? quad % 8 : quad < 60 ? 8 + quad % 4 : 12;
    const uint digit = quad < 40 ? quad / 8 : quad < 60 ? quad / 4 - 10 : quad - 60;
    const uint power = (digit & 1 ? 3 : 1) * (digit & 2 ? 9 : 1) * (digit & 4 ? 81 : 1);
    const uint4 bytes = load_word(w, unit->rows, unit->number / BLOCK_UNITS * TERNARY_WORDS + word);
    const uint4 even = ((bytes & 0x00ff00ff) * power & 0x00ff00ff) * 3;
    const uint4 odd = ((bytes >> 8 & 0x00ff00ff) * power & 0x00ff00ff) * 3;
    return (even >> 8 & 0x00030003) | (odd & 0x03000300);
}

INLINE uint4 quad_values(WEIGHTS w, global const uint *codebook, const struct unit *unit,
                         uint number)
{
#if FAMILY == LINEAR
    return record_bits(w, unit, number * 4 * CODE_BITS, 4 * CODE_BITS);
#elif FAMILY == LOOKUP
    /* The codebook has the two values of every pair of codes. */
    const uint4 codes = record_bits(w, unit, number * 16, 16);
    return gather(codebook, codes & 0xff) | gather(codebook, codes >> 8 & 0xff) << 16;
#elif FAMILY == GRID
    const uint quads = GRID_WIDTH / 4;
    const uint4 code = record_field(w, unit, 0, number / quads, CODE_BITS);
    return gather(codebook, code * quads + number % quads);
#else
    return ternary_values(w, unit, number);
#endif
}

INLINE float4 scale_factor(uint4 field)
{
    const float step = as_float(SCALE_STEP);
    /* In two factors, as neither 2^-127 nor 2^128 is a normal float. */
    if (SCALE_KIND == E8M0)
        return as_float4((field / 2 + 64) << 23) * step * as_float4(((field + 1) / 2 + 63) << 23);
    /* Shifted left by 7, it reads as an f16 that is 2^8 too small. 0x7f stands for 0. */
    if (SCALE_KIND == UE4M3)
        return select(from_halves((field & 0x7f) << 7) * (256 * step), (float4) 0, field == 0x7f);
    return mad(to_float(field, 0, 8, 0), step, as_float(SCALE_BASE));
}

INLINE float4 group_scale(WEIGHTS w, const struct unit *unit, uint group)
{
    const uint shift = HALVES == 1 ? unit->number / BLOCK_UNITS % 2 * 16 : 0;
    const float4 d = HALVES ? from_halves(unit->halves >> shift) : (float4) 1;
    return SCALE_BITS ? d * scale_factor(record_field(w, unit, SCALES_AT, group, SCALE_BITS))
                      : d * as_float(SCALE_BASE);
}

INLINE float4 group_offset(WEIGHTS w, const struct unit *unit, uint group)
{
    const float4 dmin = HALVES == 2 ? from_halves(unit->halves >> 16) : (float4) 0;
    return MIN_BITS ? -dmin * to_float(record_field(w, unit, MINS_AT, group, MIN_BITS), 0, 8, 0)
                    : dmin;
}

INLINE void fetch_quad(const struct params *p, WEIGHTS w, global const uint *codebook,
                       const struct unit *unit, uint number, struct quad *quad)
{
    quad->values = quad_values(w, codebook, unit, number);
#if SIGN_BITS
    uint4 signs = record_field(w, unit, SIGNS_AT, number / 2, SIGN_BITS);
    if (SIGN_BITS == 7)
        signs |= popcount(signs) << 7;
    quad->signs = signs >> number % 2 * 4;
#endif
#if NUDGE_WEIGHTS
    const uint4 down = record_field(w, unit, NUDGES_AT, number * 4 / NUDGE_WEIGHTS, 1);
    quad->nudge = as_float4(as_uint(1.0f) | down << 31);
#endif
    quad->scale = group_scale(w, unit, number * 4 / GROUP_WEIGHTS);
    quad->offset = group_offset(w, unit, number * 4 / GROUP_WEIGHTS);
}

INLINE void quad_weights(const struct quad *quad, float4 *weights)
{
    UNROLL for (uint i = 0; i < 4; i++) {
        float4 value = to_float(quad->values, i, VALUE_BITS, VALUE_ZERO);
        if (SIGN_BITS)
            value = as_float4(as_uint4(value) ^ (quad->signs << (31 - i) & 0x80000000));
        if (NUDGE_WEIGHTS)
            value += quad->nudge;
        weights[i] = HALVES == 2 ? mad(value, quad->scale, quad->offset) : value * quad->scale;
    }
}

/* An upper bound on the unit's |weights|, clamped so that it and its inverse are normal floats. */
INLINE float4 unit_bound(WEIGHTS w, const struct unit *unit)
{
    float4 bound = 0x1p-120f;
    UNROLL for (uint group = 0; group < UNIT_WEIGHTS / GROUP_WEIGHTS; group++)
        bound = fmax(bound, mad(fabs(group_scale(w, unit, group)), (float) LARGEST_VALUE,
                                fabs(group_offset(w, unit, group))));
    return fmin(bound, 0x1p120f);
}

#endif
