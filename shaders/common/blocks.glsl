// Reads the quantized types of a KV cache, in ggml's own layout. Needs elements.glsl.
//
// A block has 32 elements and is aligned to 2 bytes. In order, it holds:
//   d   a half: the scale
//   m   a half: the offset                                  q4_1 and q5_1
//   qh  32 bits: bit j is the fifth bit of code j           q5_0 and q5_1
//   qs  32 signed bytes in q8_0; otherwise 16 bytes, with code j in the low nibble of byte j and
//       code j + 16 in the high one

const uint TYPE_Q4_0 = 2, TYPE_Q4_1 = 3, TYPE_Q5_0 = 6, TYPE_Q5_1 = 7, TYPE_Q8_0 = 8;
const uint TYPE_IQ4_NL = 20;
const uint BLOCK_ELEMENTS = 32;

bool has_offset(uint type) { return type == TYPE_Q4_1 || type == TYPE_Q5_1; }
bool has_fifth_bits(uint type) { return type == TYPE_Q5_0 || type == TYPE_Q5_1; }
bool is_quantized(uint type) { return type >= TYPE_Q4_0 && type <= TYPE_IQ4_NL; }

// Where the fields start, in 16-bit words.
uint qh_at(uint type) { return has_offset(type) ? 2 : 1; }
uint qs_at(uint type) { return qh_at(type) + (has_fifth_bits(type) ? 2 : 0); }
uint block_bytes(uint type) { return 2 * qs_at(type) + (type == TYPE_Q8_0 ? 32 : 16); }

// ggml's 16 values for iq4_nl, as signed bytes. Selects are cheaper than a table in memory.
float iq4_nl_value(uint code)
{
    const uint word = code < 8 ? (code < 4 ? 0xbfad9881u : 0xf6eaddcfu)
                               : (code < 12 ? 0x26190d01u : 0x71594535u);
    return float(bitfieldExtract(int(word), int(code % 4 * 8), 8));
}

// Elements 4 * quad to 4 * quad + 3 of a block.
vec4 dequantize_quad(uint type, uint64_t address, uint quad)
{
    Shorts block = Shorts(address);
    const uint at = qs_at(type) + 2 * (type == TYPE_Q8_0 ? quad : quad % 4);
    const uint qs = uint(block.at[at]) | uint(block.at[at + 1]) << 16;
    const float d = to_float(TYPE_F16, uint(block.at[0]));
    if (type == TYPE_Q8_0)
        return d * vec4(ivec4(qs) << ivec4(24, 16, 8, 0) >> 24);

    uvec4 codes = uvec4(qs >> quad / 4 * 4) >> uvec4(0, 8, 16, 24) & 15;
    if (has_fifth_bits(type)) {
        const uint qh = uint(block.at[qh_at(type) + quad / 4]) >> quad % 4 * 4;
        codes |= uvec4(qh) << uvec4(4, 3, 2, 1) & 16;
    }
    if (type == TYPE_IQ4_NL)
        return d * vec4(iq4_nl_value(codes.x), iq4_nl_value(codes.y), iq4_nl_value(codes.z),
                        iq4_nl_value(codes.w));
    if (has_offset(type))
        return d * vec4(codes) + to_float(TYPE_F16, uint(block.at[1]));
    return d * (vec4(codes) - (has_fifth_bits(type) ? 16 : 8));
}
