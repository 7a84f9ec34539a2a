// Weights as the words of arithmetic.glsl.
#include "format/decode.glsl"
#ifdef USES_HALVES
#include "format/halves.glsl"
#endif

Group word_group(uint record, uint row, uint which, vec2 halves)
{
#ifdef USES_HALVES
    return centred(group_of(record, row, which, halves));
#else
    return group_of(record, row, which, halves);
#endif
}

#if ARITHMETIC == ARITHMETIC_HALVES
// Both operands are below 2^5, so that 32 products stay below 2^16.
const int PRODUCT_HEADROOM = 5;
vec2 row_scales[HELD];
#endif

// Word i of a row's unit. Float formats are multiplied as F32 or as HALVES.
uint weight_word(uint record, uint row, uint i, Group group)
{
#if ARITHMETIC == ARITHMETIC_HALVES
    return packFloat2x16(f16vec2(float_pair(record, row, i) * row_scales[record][row]));
#elif ARITHMETIC == ARITHMETIC_F16
    return packFloat2x16(code_pair(record, row, i, group.centre));
#elif defined(USES_INTEGERS)
    return quad_codes(record, row, i / QUAD_WORDS);
#else
    if (FAMILY == FAMILY_FLOAT)
        return floatBitsToUint(float_pair(record, row, i / 2)[i % 2]);
    // Under the exponent of 2^23 a byte counts in ones, which is quicker than a conversion.
    const uint code = bits_of(quad_codes(record, row, i / 4), i % 2 * 16 + i / 2 % 2 * 8, 8);
    precise const float value = uintBitsToFloat(code | 0x4b000000u) - float(8388608 + ZERO);
    precise const float weight = HAS_OFFSET ? fma(value, group.scale, group.offset) : value * group.scale;
    return floatBitsToUint(weight);
#endif
}
