// RMS norm in a fused product: what its two forms share. A conversion pass norms a token before it
// converts it (norm_before.glsl). mat_vec multiplies by the token as it is, and scales the sums
// (norm_after.glsl). The including file defines NORM_TOKENS.
//
// Squares seldom overflow or underflow. So where norm/norm.comp sums at three scales at once, these
// take another pass, with the token scaled by a power of 2.

// The threads that can add by shuffles. Every device has them among 4.
const uint NORM_LANES = SUBGROUP >= 32 ? 32 : SUBGROUP >= 4 ? SUBGROUP : 4;
const uint NORM_GROUPS = AT_LEAST_1(THREADS / NORM_LANES);
const uint NORM_PASSES = 3;
shared float norm_sums[NORM != NORM_NONE ? NORM_TOKENS * NORM_GROUPS : 1];

float sum_of_lanes(float term)
{
    precise float sum = term;
    EACH(bit, 5) if (1 << bit < NORM_LANES) sum += subgroupShuffleXor(sum, 1 << bit);
    return sum;
}

// Every thread calls this with its number_threads(), then barrier(), then total_squares().
void publish_squares(uint thread, uint token, float squares)
{
    const float sum = sum_of_lanes(squares);
    if (thread % NORM_LANES == 0)
        norm_sums[token * NORM_GROUPS + thread / NORM_LANES] = sum;
}

// The order of the additions depends on THREADS alone, and every thread gets the same bits.
float total_squares(uint thread, uint token)
{
    precise float sum = 0;
    EACH(round, CEIL_DIV(NORM_GROUPS, NORM_LANES)) {
        const uint i = round * NORM_LANES + thread % NORM_LANES;
        sum += i < NORM_GROUPS ? norm_sums[token * NORM_GROUPS + i] : 0;
    }
    return sum_of_lanes(sum);
}

// `squares` is of the token times `scale`, and `factor` becomes what norms that. Returns false, and
// a better scale, unless its root mean square is within 2^20 of 1.
bool find_norm_factor(float squares, float epsilon, inout float scale, out float factor)
{
    precise const float total = squares / float(args.k) + epsilon * scale * scale;
    factor = total == 0 ? 0 : inversesqrt(total);
    const int exponent = int(floatBitsToUint(total) >> 23 & 0xff) - 127;
    if (abs(exponent) <= 40)
        return true;
    const int excess = abs(exponent) >= 127 ? 80 * sign(exponent) : exponent / 2;
    scale = clamp(scale * power_of_2(-excess), power_of_2(-120), power_of_2(120));
    return false;
}

// As load_quad(). The launcher sees to it that the weight is aligned.
uvec4 load_norm_weight(uint quad)
{
    return NORM == NORM_WEIGHTED ? Words4(args.ARG_NORM_WEIGHT).at[min(quad, args.k / 4 - 1)]
                                 : uvec4(0);
}

vec4 weighted(vec4 x, uvec4 weight)
{
    precise const vec4 y = NORM == NORM_WEIGHTED ? x * uintBitsToFloat(weight) : x;
    return y;
}
