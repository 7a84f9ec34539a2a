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

// Word 4 * four of a row's unit, and the next three. Float formats are multiplied as F32 or as HALVES.
uvec4 weight_words(uint record, uint row, uint four, Group group)
{
    uvec4 words;
#if ARITHMETIC == ARITHMETIC_HALVES
    EACH(i, 4) words[i] = packFloat2x16(f16vec2(float_pair(record, row, 4 * four + i) * row_scales[record][row]));
#elif ARITHMETIC == ARITHMETIC_F16
    words = code_pairs(record, row, four, group.centre);
#elif ARITHMETIC == ARITHMETIC_INT16
    words = eight_codes(record, row, four).xxyy;
#elif ARITHMETIC == ARITHMETIC_INT8
    words = uvec4(eight_codes(record, row, 2 * four), eight_codes(record, row, 2 * four + 1));
#else
    if (FAMILY == FAMILY_FLOAT)
        return floatBitsToUint(vec4(float_pair(record, row, 2 * four), float_pair(record, row, 2 * four + 1)));
    // Under the exponent of 2^23 a byte counts in ones, which is quicker than a conversion.
    const uvec4 codes = uvec4(eight_codes(record, row, four / 2)[four % 2]) >> uvec4(0, 16, 8, 24) & 0xff;
    precise const vec4 values = uintBitsToFloat(codes | 0x4b000000u) - float(8388608 + ZERO);
    precise const vec4 weights = HAS_OFFSET ? fma(values, vec4(group.scale), vec4(group.offset)) : values * group.scale;
    words = floatBitsToUint(weights);
#endif
    return words;
}
