/* Rows of ggml's blocks of 32, as a quantized cache holds them. In 16-bit words, a block is:
 *
 *     d   [ m, in q4_1 and q5_1 ]   [ the fifth bits, in q5_0 and q5_1 ]   the codes
 *
 * Codes of 4 bits hold the first 16 values in the low nibbles, and the others in the high ones.
 * The layouts and the table of iq4_nl are ggml's. */

/* Numbered as in enum qmat_type. */
#define Q4_0 2
#define Q4_1 3
#define Q5_0 6
#define Q5_1 7
#define Q8_0 8
#define IQ4_NL 20

#define BLOCK 32

constant float iq4_nl_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};

INLINE bool is_quantized(uint type)
{
    return type >= Q4_0 && type <= IQ4_NL;
}

INLINE bool has_minimum(uint type)
{
    return type == Q4_1 || type == Q5_1;
}

INLINE bool has_fifth_bits(uint type)
{
    return type == Q5_0 || type == Q5_1;
}

INLINE uint fifth_bits_at(uint type)
{
    return has_minimum(type) ? 2 : 1;
}

INLINE uint codes_at(uint type)
{
    return fifth_bits_at(type) + (has_fifth_bits(type) ? 2 : 0);
}

INLINE uint4 four_bytes(global const ushort *words)
{
    const uint low = words[0], high = words[1];
    return (uint4) (low, low >> 8, high, high >> 8) & 0xff;
}

/* The values `first` to `first` + 3 of a block. */
INLINE float4 decode_quad(global const ushort *block, uint type, uint first)
{
    const float d = vload_half(0, (global const half *) block);
    if (type == Q8_0)
        return d * (convert_float4(four_bytes(block + 1 + first / 2) ^ 128) - 128);
    uint4 codes = four_bytes(block + codes_at(type) + first % 16 / 2) >> (first / 16 * 4) & 15;
    if (type == IQ4_NL)
        return d * (float4) (iq4_nl_values[codes.s0], iq4_nl_values[codes.s1],
                             iq4_nl_values[codes.s2], iq4_nl_values[codes.s3]);
    if (has_fifth_bits(type)) {
        const uint4 bits = block[fifth_bits_at(type) + first / 16] >> (first % 16);
        codes |= (bits >> (uint4) (0, 1, 2, 3) & 1) << 4;
    }
    if (has_minimum(type))
        return d * convert_float4(codes) + vload_half(1, (global const half *) block);
    return d * (convert_float4(codes) - (has_fifth_bits(type) ? 16 : 8));
}

INLINE index_t block_offset(const struct tensor *t, index_t row, uint first)
{
    return row + (index_t) (first / BLOCK) * t->stride[0];
}

/* load_quad() for any row type. */
INLINE float4 load_any_quad(global const void *memory, const struct tensor *t, index_t row,
                            uint first, uint count)
{
    if (!is_quantized(t->type))
        return load_quad(memory, t, row, first, count);
    return decode_quad((global const ushort *) memory + block_offset(t, row, first), t->type,
                       first % BLOCK);
}
