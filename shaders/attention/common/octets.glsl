// Reads rows in ggml's layouts, eight channels (an octet) at a time. Fetching is apart from
// decoding, so that a kernel can have many loads in flight before it waits for the first. `type`
// and `aligned` are always constants.

// An octet as it was loaded. All zeros decode to zeros.
struct RawOctet {
    uvec4 words; // floats; or three aligned words that cover the codes, and the block's scale
    uvec4 more;  // the rest of an f32 octet; or the offset, fifth bits, misalignment and position
};

struct Octet {
    vec4 low, high;
};

uint short_at(uint64_t address) { return uint(Shorts(address).at[0]); }

// Blocks are only aligned to 2 bytes. Three words around the codes take fewer loads than four
// shorts, and stay within the multiples of 16 bytes that may be read.
RawOctet fetch_quantized(uint type, uint64_t row, uint octet, uint skip)
{
    const uint64_t block = row + octet / 4 * block_bytes(type) + skip;
    const uint64_t codes = block + (2 * qs_at(type) + 8 * (octet % (type == TYPE_Q8_0 ? 4 : 2)));
    const uint misalignment = uint(codes) & 2;
    // Masking the address instead crashes lavapipe with subgroups of 16.
    Words words = Words(codes - misalignment);
    return RawOctet(
        uvec4(words.at[0], words.at[1], misalignment != 0 ? words.at[2] : 0, short_at(block)),
        uvec4(has_offset(type) ? short_at(block + 2) : 0,
              has_fifth_bits(type) ? short_at(block + 2 * qh_at(type) + (octet & 2)) : 0,
              misalignment, octet % 4));
}

// `octet` counts from `skip` bytes into the row, which are whole blocks.
RawOctet fetch_octet(uint type, bool aligned, uint64_t row, uint octet, uint skip)
{
    if (is_quantized(type))
        return fetch_quantized(type, row, octet, skip);
    RawOctet raw = RawOctet(uvec4(0), uvec4(0));
    const uint64_t at = row + octet * (type == TYPE_F32 ? 32 : 16) + skip;
    if (aligned) {
        raw.words = Words4(at).at[0];
        if (type == TYPE_F32)
            raw.more = Words4(at).at[1];
    } else if (type == TYPE_F32) {
        EACH(i, 4) {
            raw.words[i] = Words(at).at[i];
            raw.more[i] = Words(at).at[4 + i];
        }
    } else {
        EACH(i, 4) raw.words[i] = short_at(at + 4 * i) | short_at(at + 4 * i + 2) << 16;
    }
    return raw;
}

RawOctet kept_if(bool keep, RawOctet raw)
{
    return RawOctet(mix(uvec4(0), raw.words, bvec4(keep)), mix(uvec4(0), raw.more, bvec4(keep)));
}

// The values of four iq4_nl codes, plus 128.
uint look_up(uint codes)
{
    uint values = 0;
    EACH(i, 4) values |= uint(iq4_nl_value(codes >> 8 * i & 15) + 128) << 8 * i;
    return values;
}

// A quantized channel is scale * (code - zero point) + offset, with its code in an unsigned byte.
uvec2 codes_of(uint type, RawOctet raw)
{
    uvec2 codes = raw.more.z != 0 ? raw.words.xy >> 16 | raw.words.yz << 16 : raw.words.xy;
    if (type == TYPE_Q8_0)
        return codes ^ 0x80808080;
    codes = codes >> 2 * (raw.more.w & 2) & 0x0f0f0f0f;
    if (has_fifth_bits(type)) // the product spreads four bits over four bytes
        codes |= (raw.more.yy >> 8 * (raw.more.w & 1) >> uvec2(0, 4) & 15) * 0x2040810 & 0x10101010;
    return type == TYPE_IQ4_NL ? uvec2(look_up(codes.x), look_up(codes.y)) : codes;
}

float zero_point(uint type)
{
    return has_offset(type) ? 0 : type == TYPE_Q4_0 ? 8 : type == TYPE_Q5_0 ? 16 : 128;
}

vec4 decode_half_of(uint type, RawOctet raw, uint which)
{
    if (type == TYPE_F32)
        return uintBitsToFloat(which == 0 ? raw.words : raw.more);
    const uvec2 pairs = which == 0 ? raw.words.xy : raw.words.zw;
    if (type == TYPE_F16)
        return vec4(unpack_halves(pairs.x), unpack_halves(pairs.y));
    if (type == TYPE_BF16)
        return uintBitsToFloat(pairs.xxyy << uvec4(16, 0, 16, 0) & 0xffff0000);
    // A code in the mantissa of 2^23 saves a conversion, which has a low throughput.
    const uvec4 codes = uvec4(codes_of(type, raw)[which]) >> uvec4(0, 8, 16, 24) & 255;
    precise const vec4 values = uintBitsToFloat(codes | 0x4b000000) - (8388608 + zero_point(type));
    const float scale = unpack_halves(raw.words.w).x;
    return has_offset(type) ? fma(values, vec4(scale), unpack_halves(raw.more.x).xxxx)
                            : values * scale;
}

Octet decode_octet(uint type, RawOctet raw)
{
    return Octet(decode_half_of(type, raw, 0), decode_half_of(type, raw, 1));
}
