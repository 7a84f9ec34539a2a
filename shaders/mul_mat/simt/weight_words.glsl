// Dequantizes weights into the words that mat_vec.comp multiplies: see arithmetic.glsl.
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

// Words 4 * vec to 4 * vec + 3 of a row's unit. Float formats are multiplied as F32.
uvec4 weight_words(uint record, uint row, uint vec, Group group)
{
#if ARITHMETIC == ARITHMETIC_F16
    return code_pairs(record, row, vec, group.zero_point);
#elif ARITHMETIC == ARITHMETIC_INT16
    return octet_codes(record, row, vec).xxyy;
#else
    return floatBitsToUint(quad_weights(record, row, vec, group));
#endif
}
