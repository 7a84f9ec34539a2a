// The inner products of mat_vec.comp, selected by ARITHMETIC. Each variant encodes a unit of
// weights or of activations as UNIT_WORDS words, and accumulates products of words in a Partial.
// After each group of 16 weights the Partial is flushed into an f32 accumulator, using two factors
// from each operand: the weights' scale and offset, and the activations' scale and sum (like d and
// s in ggml's q8_1).
//
//   F32    A word is one float, and there are no factors.
//   F16    A word is two codes, or two activations scaled by a power of 2. Each half of the Partial
//          takes 8 products, which keeps it in range and its error near 5e-4.
//   INT16  A word is four codes, or a byte of each of four 16-bit activations (dp4a). Two dot
//          products cost less than converting four codes to halves. outliers.glsl takes over for
//          groups whose range is too wide.
//
// Activations of 8 bits, as in ggml, miss even precision fast on real models, by up to 14 times.
#if ARITHMETIC == ARITHMETIC_F32
#define Partial float
const uint QUAD_WORDS = 4;
#elif ARITHMETIC == ARITHMETIC_F16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define USES_HALVES
#define Partial f16vec2
const uint QUAD_WORDS = 2;
#else
#extension GL_EXT_integer_dot_product : require
#define USES_INTEGERS
#define Partial ivec2 // of the low bytes, and of the high bytes
const uint QUAD_WORDS = 2;
#endif

const uint UNIT_WORDS = 8 * QUAD_WORDS;
const uint GROUP_WORDS = UNIT_WORDS / 2;
const bool HAS_FACTORS = ARITHMETIC != ARITHMETIC_F32;

struct EncodedQuad {
    uvec4 words;      // QUAD_WORDS of them
    uvec2 factors;    // the scale of the group's activations, and their sum before that scale
    bool has_outlier; // of the group, which is then left to outliers.glsl
};

uint amax_of_group(uint quad_amax)
{
    const uint pair = max(quad_amax, subgroupShuffleXor(quad_amax, 1));
    return max(pair, subgroupShuffleXor(pair, 2));
}

// The lower bound keeps the scale of 16-bit integers a normal float.
uint bounded_amax(uint amax) { return max(amax, 0x08000000u); }

// True if 16 bits under the group's scale are too few for a quad, unless that is all zeros. An
// outlier 64 times its neighbours leaves them an error of 6e-4. In a longer row they are a smaller
// part of the sum, so the ratio grows with the root of k, up to 256. Subtracting the bits of floats
// divides them, to within 6%.
bool is_dwarfed(uint quad_amax, uint group_amax)
{
    const uint ratio = (4 + clamp(findMSB(args.k), 8, 12)) << 22;
    return quad_amax - 1 < group_amax - ratio;
}

// Four neighbouring threads must call this together, on the four quads of a group.
EncodedQuad encode_quad(vec4 x)
{
#if ARITHMETIC == ARITHMETIC_F32
    return EncodedQuad(floatBitsToUint(x), uvec2(0), false);
#elif defined(USES_HALVES)
    // Codes are within 2^7, and 16 products must stay below 2^16.
    const int exponent = excess_exponent(amax_of_group(amax_bits(x)), 4);
    const vec4 scaled = x * power_of_2(-exponent);
    float sum = (scaled.x + scaled.y) + (scaled.z + scaled.w);
    sum += subgroupShuffleXor(sum, 1);
    sum += subgroupShuffleXor(sum, 2);
    return EncodedQuad(
        uvec4(packFloat2x16(f16vec2(scaled.xy)), packFloat2x16(f16vec2(scaled.zw)), 0, 0),
        floatBitsToUint(vec2(power_of_2(exponent), sum)), false);
#else
    const uint quad_amax = amax_bits(x);
    const uint amax = bounded_amax(amax_of_group(quad_amax));
    const float scale = uintBitsToFloat(amax) * (1.0 / 32512);
    // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits. A further 128 rounds
    // the high byte so that the low byte can be read as signed.
    const float bias = 12582912.0 + 128;
    const uvec4 bits = floatBitsToUint(fma(x, vec4(1 / scale), vec4(bias)));
    const uvec2 pairs = bits.xz & 0xffffu | bits.yw << 16;
    const uint low = (pairs.x & 0x00ff00ffu | pairs.y << 8 & 0xff00ff00u) ^ 0x80808080u;
    const uint high = pairs.x >> 8 & 0x00ff00ffu | pairs.y & 0xff00ff00u;
    // The sum is within 2^19, so its high bits can carry each quad's verdict with no more shuffles.
    const uint verdict = is_dwarfed(quad_amax, amax) ? 1 << 21 : 0;
    uint sum = bits.x + bits.y + bits.z + bits.w + (verdict - 4 * floatBitsToUint(bias));
    sum += subgroupShuffleXor(sum, 1);
    sum += subgroupShuffleXor(sum, 2);
    return EncodedQuad(uvec4(low, high, 0, 0), uvec2(floatBitsToUint(scale), sum),
                       int(sum) > 1 << 20);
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
