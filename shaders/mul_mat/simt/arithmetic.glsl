// The inner products of the SIMT kernels, selected by ARITHMETIC. Each variant encodes a unit of
// weights or of activations as UNIT_WORDS words, and accumulates products of words in a Partial.
// After each group of 16 weights the Partial is flushed into an f32 accumulator, using two factors
// from each operand: the weights' scale and offset, and the activations' scale and sum (like d and
// s in ggml's q8_1).
//
//   F32    A word is one float, and there are no factors.
//   F16    A word is two codes, or two activations scaled by a power of 2. Each half of the Partial
//          takes 8 products, which keeps it in range and its error near 5e-4.
//   INT8   A word is four codes, or four activations quantized to 8 bits (dp4a). With a scale per
//          16 activations, even an outlier costs its neighbours less than 1e-2 of the norm.
//   INT16  Activations are quantized to 16 bits: a quad is a word of low bytes and a word of high
//          bytes. Two dot products cost less than converting four codes to halves.
//   HALVES For float weights. A word is two halves, scaled by a power of 2 per row or token, so
//          there are no factors, and a Partial is flushed once per stage, after up to 32 products.
#if ARITHMETIC == ARITHMETIC_F32
#define Partial float
const uint QUAD_WORDS = 4;
#elif ARITHMETIC == ARITHMETIC_F16 || ARITHMETIC == ARITHMETIC_HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define USES_HALVES
#define Partial f16vec2
const uint QUAD_WORDS = 2;
#else
#extension GL_EXT_integer_dot_product : require
#define USES_INTEGERS
#define Partial ivec2 // of the low bytes, and of the high bytes if there are any
const uint QUAD_WORDS = ARITHMETIC == ARITHMETIC_INT16 ? 2 : 1;
#endif

const uint UNIT_WORDS = 8 * QUAD_WORDS;
const uint GROUP_WORDS = UNIT_WORDS / 2;
const bool HAS_FACTORS = ARITHMETIC != ARITHMETIC_F32 && ARITHMETIC != ARITHMETIC_HALVES;
// An encoded unit is its words, followed by the factors of its two groups.
const uint ENCODED_WORDS = UNIT_WORDS + (HAS_FACTORS ? 4 : 0);

struct EncodedQuad {
    uvec4 words;   // QUAD_WORDS of them
    uvec2 factors; // the scale of the group's activations, and their sum before that scale
};

uint amax_of_group(vec4 x)
{
    const uint mine = amax_bits(x);
    const uint pair = max(mine, subgroupShuffleXor(mine, 1));
    return max(pair, subgroupShuffleXor(pair, 2));
}

// Four neighbouring threads must call this together, on the four quads of a group.
EncodedQuad encode_quad(vec4 x)
{
#if ARITHMETIC == ARITHMETIC_F32
    return EncodedQuad(floatBitsToUint(x), uvec2(0));
#elif defined(USES_HALVES)
    // Codes are within 2^7, and 16 products must stay below 2^16.
    const int exponent = excess_exponent(amax_of_group(x), 4);
    const vec4 scaled = x * power_of_2(-exponent);
    float sum = (scaled.x + scaled.y) + (scaled.z + scaled.w);
    sum += subgroupShuffleXor(sum, 1);
    sum += subgroupShuffleXor(sum, 2);
    return EncodedQuad(
        uvec4(packFloat2x16(f16vec2(scaled.xy)), packFloat2x16(f16vec2(scaled.zw)), 0, 0),
        floatBitsToUint(vec2(power_of_2(exponent), sum)));
#else
    // The lower bound on amax keeps the scale a normal float.
    const bool wide = QUAD_WORDS == 2;
    const float amax = uintBitsToFloat(max(amax_of_group(x), wide ? 0x08000000u : 0x04000000u));
    const float scale = amax * (wide ? 1.0 / 32512 : 1.0 / 127);
    // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits. For 16 bits, a further
    // 128 rounds the high byte so that the low byte can be read as signed.
    const float bias = wide ? 12582912.0 + 128 : 12582912.0;
    const uvec4 bits = floatBitsToUint(fma(x, vec4(1 / scale), vec4(bias)));
    const uvec2 pairs = bits.xz & 0xffffu | bits.yw << 16;
    const uint low =
        (pairs.x & 0x00ff00ffu | pairs.y << 8 & 0xff00ff00u) ^ (wide ? 0x80808080u : 0);
    const uint high = pairs.x >> 8 & 0x00ff00ffu | pairs.y & 0xff00ff00u;
    uint sum = bits.x + bits.y + bits.z + bits.w - 4 * floatBitsToUint(bias);
    sum += subgroupShuffleXor(sum, 1);
    sum += subgroupShuffleXor(sum, 2);
    return EncodedQuad(uvec4(low, high, 0, 0), uvec2(floatBitsToUint(scale), sum));
#endif
}

// Integer codes still include ZERO, so the sum starts at -ZERO times the sum of the activations.
Partial empty_partial(uvec2 x_factors)
{
#ifdef USES_INTEGERS
    return ivec2(-int(ZERO) * int(x_factors.y), 0);
#else
    return Partial(0);
#endif
}

// For word i of a group.
Partial multiply_add(uint w, uint x, uint i, Partial sum)
{
#if ARITHMETIC == ARITHMETIC_F32
    precise const float result = fma(uintBitsToFloat(w), uintBitsToFloat(x), sum);
    return result;
#elif defined(USES_HALVES)
    return fma(unpackFloat2x16(w), unpackFloat2x16(x), sum);
#else
    // More GPUs have the signed product than the mixed one, and most codes fit a signed byte.
    const int product = ZERO < 128 ? dotPacked4x8EXT(int(w), int(x)) : dotPacked4x8EXT(w, int(x));
    return sum + (i % QUAD_WORDS == 0 ? ivec2(product, 0) : ivec2(0, product));
#endif
}

// `w` is the scale and the offset of the weights.
float flush(Partial partial, vec2 w, uvec2 x_factors, float sum)
{
#if ARITHMETIC == ARITHMETIC_F32
    precise const float result = sum + partial;
    return result;
#else
#ifdef USES_HALVES
    const float products = float(partial.x) + float(partial.y);
    const float x_sum = uintBitsToFloat(x_factors.y);
#else
    const float products = float(partial.x + 256 * partial.y);
    const float x_sum = float(int(x_factors.y));
#endif
    const float unscaled = HALVES == 2 ? fma(products, w.x, w.y * x_sum) : products * w.x;
    return fma(unscaled, uintBitsToFloat(x_factors.x), sum);
#endif
}
