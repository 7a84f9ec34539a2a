// The three ways in which the SIMT kernels multiply, chosen by ARITHMETIC. Each turns a unit of
// weights or of activations into UNIT_WORDS words, and adds up products of words into a Partial.
// After 16 weights a partial sum is flushed into f32, with two factors from either side:
//
//   F32   a word is one number as it is, and there are no factors
//   F16   a word is two codes, or two activations scaled by a power of 2. Each half of the partial
//         sum takes 8 products, which keeps it in range and its rounding within the contract.
//   INT8  a word is four codes, or four activations rounded to 8 bits. With one scale for 16 of
//         them, even an outlier costs its neighbours less than 1e-2 of the norm.
#if ARITHMETIC == ARITHMETIC_F16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define USES_HALVES
#define Partial f16vec2
const uint QUAD_WORDS = 2;
#elif ARITHMETIC == ARITHMETIC_INT8
#extension GL_EXT_integer_dot_product : require
#define Partial int
const uint QUAD_WORDS = 1;
#else
#define Partial float
const uint QUAD_WORDS = 4;
#endif

const uint UNIT_WORDS = 8 * QUAD_WORDS;
const uint GROUP_WORDS = UNIT_WORDS / 2;
const bool HAS_FACTORS = ARITHMETIC != ARITHMETIC_F32;
// A unit is kept as its words, and then the factors of its two groups.
const uint KEPT_WORDS = UNIT_WORDS + (HAS_FACTORS ? 4 : 0);

struct EncodedQuad {
    uvec4 words;  // QUAD_WORDS of them
    vec2 factors; // the scale of the group's activations, and their sum
};

// Four neighbouring threads must call this together, on the four quads of a group.
EncodedQuad encode_quad(vec4 x)
{
#if ARITHMETIC == ARITHMETIC_F32
    return EncodedQuad(floatBitsToUint(x), vec2(0));
#else
    uint peak = peak_bits(x);
    peak = max(peak, subgroupShuffleXor(peak, 1));
    peak = max(peak, subgroupShuffleXor(peak, 2));
#if ARITHMETIC == ARITHMETIC_F16
    // Codes are within 2^7, and 16 products must stay below 2^16.
    const int exponent = excess_exponent(peak, 4);
    const float scale = power_of_2(exponent);
    const f16vec4 halves = f16vec4(x * power_of_2(-exponent));
    const uvec4 words = uvec4(packFloat2x16(halves.xy), packFloat2x16(halves.zw), 0, 0);
    float sum = (x.x + x.y) + (x.z + x.w);
#else
    const float scale = uintBitsToFloat(max(peak, 0x04000000u)) * (1.0 / 127);
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves that in the lowest byte.
    const uvec4 bytes = floatBitsToUint(fma(x, vec4(1 / scale), vec4(12582912.0))) & 0xffu;
    const uvec4 words = uvec4(bytes.x | bytes.z << 8 | bytes.y << 16 | bytes.w << 24, 0, 0, 0);
    float sum = float(dotPacked4x8EXT(int(words.x), 0x01010101)) * scale;
#endif
    sum += subgroupShuffleXor(sum, 1);
    sum += subgroupShuffleXor(sum, 2);
    return EncodedQuad(words, vec2(scale, sum));
#endif
}

Partial multiply_add(uint w, uint x, Partial sum)
{
#if ARITHMETIC == ARITHMETIC_F16
    return fma(unpackFloat2x16(w), unpackFloat2x16(x), sum);
#elif ARITHMETIC == ARITHMETIC_INT8
    return dotPacked4x8EXT(int(w), int(x)) + sum;
#else
    precise const float result = fma(uintBitsToFloat(w), uintBitsToFloat(x), sum);
    return result;
#endif
}

// `w` is the scale and the offset of the weights, and `x` the factors of the activations.
float flush(Partial partial, vec2 w, vec2 x, float sum)
{
#if ARITHMETIC == ARITHMETIC_F32
    precise const float result = sum + partial;
    return result;
#else
#if ARITHMETIC == ARITHMETIC_F16
    const float products = float(partial.x) + float(partial.y);
#else
    const float products = float(partial);
#endif
    return fma(products, w.x * x.x, HALVES == 2 ? fma(w.y, x.y, sum) : sum);
#endif
}
