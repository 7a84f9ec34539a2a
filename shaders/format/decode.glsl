// Dequantizes a record that is in registers, for every family of formats. All indices are constants
// once the loops are unrolled, so each function folds to a few instructions for a given format.
// Drivers unroll before they eliminate common subexpressions, which makes per-weight code slow to
// compile. So the functions work on an octet: eight consecutive weights, the most that one codebook
// entry covers.
//
// A quad is four consecutive weights. Its codes fill the bytes of a word in the order 0, 2, 1, 3,
// so that one mask gives weights 0 and 1 as two 16-bit lanes, and a shift and a mask give 2 and 3.
#include "format/records.glsl"
#include "format/codebook.glsl"

const uint EVERY_BYTE = 0x01010101u;
const uint HIGH_BITS = CODE_BITS - LOW_BITS;
const bool HAS_OFFSET = HALVES == 2;

uint bits_of(uint word, uint at, uint count) { return word >> at & ((1u << count) - 1); }

// The same bits, at bit `to` of the result.
uint moved_bits(uint word, uint at, uint count, uint to)
{
    return (at >= to ? word >> at - to : word << to - at) & ((1u << count) - 1) << to;
}

// A row's extra bits: high index bits, nudges, scales and mins. Formats with 7-bit signs keep the
// first four of them at the top of the sign word.
uint extra_bits(uint record, uint row)
{
    const uint first = 2 * ROW_WORDS + row * EXTRA_BYTES / 4;
    uint bits = EXTRA_BYTES == 0 ? 0 : WORD(record, first) >> row * EXTRA_BYTES % 4 * 8;
    if (EXTRA_BYTES == 3 && row == 1)
        bits |= WORD(record, first + 1) << 8;
    return SIGN_BITS == 7 ? bits << 4 | row_word(record, row, ROW_WORDS - 1) >> 28 : bits;
}

// For each of an octet's two quads, the bit that holds the sign in every byte of the sign word. An
// octet's signs are four bits apart, so three shifts give the parity of all four octets at once.
uvec2 sign_bits(uint octet) { return octet + uvec2(0, 4); }

uint sign_word(uint record, uint row)
{
    const uint signs = row_word(record, row, ROW_WORDS - 1);
    uint parity = signs ^ signs << 16;
    parity ^= parity << 8;
    return SIGN_BITS == 7 ? signs ^ (parity ^ parity << 4) & 0xf0000000u : signs;
}

// The codebook entry indexed by byte i of a row, plus any high index bits.
uvec4 entry_of_byte(uint record, uint row, uint i)
{
    return codebook_entry(bitfieldExtract(row_word(record, row, i / 4), int(i % 4 * 8), 8) |
                          moved_bits(extra_bits(record, row), i * HIGH_BITS, HIGH_BITS, 8));
}

// The `count` codebook words that make up an octet.
uvec4 entries_of_octet(uint record, uint row, uint octet, uint count)
{
    uvec4 words = uvec4(0);
    EACH(i, count / ENTRY_WORDS) {
        const uvec4 entry = entry_of_byte(record, row, octet * (count / ENTRY_WORDS) + i);
        EACH(j, ENTRY_WORDS) words[i * ENTRY_WORDS + j] = entry[j];
    }
    return words;
}

uvec2 grid_octet(uint record, uint row, uint octet)
{
    uvec2 bytes = entries_of_octet(record, row, octet, 2).xy;
    if (SIGN_BITS != 0) {
        const uvec2 signs = uvec2(sign_word(record, row)) >> sign_bits(octet) & EVERY_BYTE;
        bytes = (bytes ^ signs * 0xff) + signs;
    }
    if (NUDGE_WEIGHTS != 0) {
        const uint at = NUDGES_AT + 8 * octet / AT_LEAST_1(NUDGE_WEIGHTS);
        bytes += bits_of(extra_bits(record, row), at, 1) != 0 ? 0 - EVERY_BYTE : EVERY_BYTE;
    }
    return bytes;
}

// Bits `first` to `first + bits` of a quad's codes. That bit plane starts at word `first`.
uint plane_quad(uint record, uint row, uint first, uint bits, uint quad)
{
    const uint word = row_word(record, row, first + quad * bits / 8);
    const uint at = quad * bits % 8;
    return (at >= first ? word >> at - first : word << first - at) & ((1u << bits) - 1) * EVERY_BYTE
                                                                         << first;
}

// Three words hold three quads of 6-bit codes, and a fourth quad in the top two bits of their
// bytes. Unpacking this takes half the instructions that two bit planes would.
uint six_bit_quad(uint record, uint row, uint quad)
{
    const uint first = quad / 4 * 3;
    if (quad % 4 < 3)
        return row_word(record, row, first + quad % 4) & 63 * EVERY_BYTE;
    uint codes = 0;
    EACH(i, 3) codes |= row_word(record, row, first + i) >> 6 - 2 * i & 3 * EVERY_BYTE << 2 * i;
    return codes;
}

uint linear_quad(uint record, uint row, uint quad)
{
    if (CODE_BITS == 6)
        return six_bit_quad(record, row, quad);
    const uint low = plane_quad(record, row, 0, LOW_BITS, quad);
    return HIGH_BITS == 0 ? low : low | plane_quad(record, row, LOW_BITS, HIGH_BITS, quad);
}

// The values of an octet, a quad to a word, each plus ZERO.
uvec2 octet_codes(uint record, uint row, uint octet)
{
    if (FAMILY == FAMILY_GRID)
        return grid_octet(record, row, octet);
    if (FAMILY == FAMILY_LOOKUP) {
        const uvec4 pairs = entries_of_octet(record, row, octet, 4);
        return pairs.xz + pairs.yw * 256;
    }
    uvec2 codes;
    EACH(i, 2) codes[i] = linear_quad(record, row, 2 * octet + i);
    return codes;
}

// Weights 2 * pair and the next of f8_e4m3, as halves that are 2^8 too small. Adding 1 to the one
// NaN carries into the half's top exponent bit.
uint e4m3_pair(uint record, uint row, uint pair)
{
    const uint word = row_word(record, row, pair / 2) >> pair % 2 * 16;
    const uint bytes = word & 0xff | word << 8 & 0xff0000, magnitudes = bytes & 0x7f007f;
    return (magnitudes | magnitudes + 0x10001 & 0x800080) << 7 | (bytes & 0x800080) << 8;
}

// Weights 2 * pair and the next, of a float format.
vec2 float_pair(uint record, uint row, uint pair)
{
    if (CODE_BITS == 8)
        return unpack_halves(e4m3_pair(record, row, pair)) * 256;
    if (CODE_BITS == 32)
        return uintBitsToFloat(
            uvec2(row_word(record, row, 2 * pair), row_word(record, row, 2 * pair + 1)));
    const uint word = row_word(record, row, pair);
    return IS_BF16 != 0 ? uintBitsToFloat(uvec2(word << 16, word & 0xffff0000u))
                        : unpack_halves(word);
}

// A row's d and dmin.
vec2 block_halves(uint record, uint row)
{
    if (HALVES == 0)
        return vec2(1, 0);
    if (BLOCK_UNITS == 1)
        return unpack_halves(extra_bits(record, row));
    return vec2(unpack_halves(WORD(record, BLOCK_WORD))[row],
                HAS_OFFSET ? unpack_halves(WORD(record, BLOCK_WORD + 1))[row] : 0);
}

// Weights that have one scale (ggml's sub-block): weight = scale * (code - zero_point) + offset.
struct Group {
    float scale, offset, zero_point;
};

const uint SCALE_E8M0 = 1, SCALE_UE4M3 = 2;

float scale_factor(uint field)
{
    const float step = uintBitsToFloat(SCALE_STEP);
    if (SCALE_KIND == SCALE_E8M0)
        return field == 255 ? 2 * (power_of_2(127) * step) : uintBitsToFloat(field << 23) * step;
    if (SCALE_KIND == SCALE_UE4M3)
        return field == 0x7f ? 0 : unpack_halves((field & 0x7f) << 7).x * (256 * step);
    return SCALE_BASE == 0 ? float(field) * step
                           : fma(float(field), step, uintBitsToFloat(SCALE_BASE));
}

// The scale and offset of the first or second 16 weights of a row's unit, given its block_halves().
Group group_of(uint record, uint row, uint group_id, vec2 halves)
{
    const uint i = GROUP_WEIGHTS == 16 ? group_id : 0;
    const uint extra = extra_bits(record, row);
    Group group = Group(halves.x, HAS_OFFSET ? halves.y : 0, float(ZERO));
    if (SCALE_BITS != 0)
        group.scale *= scale_factor(bits_of(extra, SCALES_AT + i * SCALE_BITS, SCALE_BITS));
    if (MIN_BITS != 0)
        group.offset *= -float(bits_of(extra, MINS_AT + i * MIN_BITS, MIN_BITS));
    return group;
}

// A quad of codes as weights in f32. ORing a byte into the mantissa of 2^23, and subtracting that,
// is faster than int-to-float.
vec4 dequantize(uint quad_codes, Group group)
{
    const uvec4 codes = uvec4(quad_codes) >> uvec4(0, 16, 8, 24) & 0xff;
    precise const vec4 values = uintBitsToFloat(codes | 0x4b000000u) - float(8388608 + ZERO);
    precise const vec4 weights =
        HAS_OFFSET ? fma(values, vec4(group.scale), vec4(group.offset)) : values * group.scale;
    return weights;
}

vec4 quad_weights(uint record, uint row, uint quad, Group group)
{
    if (FAMILY == FAMILY_FLOAT)
        return vec4(float_pair(record, row, 2 * quad), float_pair(record, row, 2 * quad + 1));
    return dequantize(octet_codes(record, row, quad / 2)[quad % 2], group);
}
