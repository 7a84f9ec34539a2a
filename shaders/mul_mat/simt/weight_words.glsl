// Dequantizes weights into the words that arithmetic.glsl multiplies.
#include "format/decode.glsl"
#ifdef USES_HALVES
#include "format/halves.glsl"
#endif

Group word_group(uint record, uint row, uint group_id, vec2 halves)
{
#ifdef USES_HALVES
    return with_best_zero_point(group_of(record, row, group_id, halves));
#else
    return group_of(record, row, group_id, halves);
#endif
}

#if ARITHMETIC == ARITHMETIC_HALVES
// Both operands are below 2^5, so that 32 products stay below 2^16.
const int PRODUCT_HEADROOM = 5;
vec2 row_scales[REG_RECORDS];
#endif

// Words 4 * vec to 4 * vec + 3 of a row's unit. Float formats are multiplied as F32 or as HALVES.
uvec4 weight_words(uint record, uint row, uint vec, Group group)
{
    uvec4 words;
#if ARITHMETIC == ARITHMETIC_HALVES
    EACH(i, 4)
        words[i] =
            packFloat2x16(f16vec2(float_pair(record, row, 4 * vec + i) * row_scales[record][row]));
#elif ARITHMETIC == ARITHMETIC_F16
    words = code_pairs(record, row, vec, group.zero_point);
#elif ARITHMETIC == ARITHMETIC_INT16
    words = octet_codes(record, row, vec).xxyy;
#elif ARITHMETIC == ARITHMETIC_INT8
    words = uvec4(octet_codes(record, row, 2 * vec), octet_codes(record, row, 2 * vec + 1));
#else
    if (FAMILY == FAMILY_FLOAT)
        return floatBitsToUint(
            vec4(float_pair(record, row, 2 * vec), float_pair(record, row, 2 * vec + 1)));
    // ORing a byte into the mantissa of 2^23, and subtracting that, is faster than int-to-float.
    const uvec4 codes =
        uvec4(octet_codes(record, row, vec / 2)[vec % 2]) >> uvec4(0, 16, 8, 24) & 0xff;
    precise const vec4 values = uintBitsToFloat(codes | 0x4b000000u) - float(8388608 + ZERO);
    precise const vec4 weights =
        HAS_OFFSET ? fma(values, vec4(group.scale), vec4(group.offset)) : values * group.scale;
    words = floatBitsToUint(weights);
#endif
    return words;
}
