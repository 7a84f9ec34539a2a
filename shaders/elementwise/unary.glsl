// The functions of enum qmat_activation after tanh.

const uint SOFTPLUS = 8, EXP = 9, LOG = 10, SQRT = 11, ABS = 12, STEP = 13, CEIL = 14, CLAMP = 15;

float clamp_or_nan(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

// Vulkan bounds the error of log() near 1 only in absolute terms.
float accurate_log(float x)
{
    const uint bits = floatBitsToUint(x);
    // x = mantissa * 2^exponent, with the mantissa within a factor of sqrt(2) of 1.
    const int exponent = int(bits - floatBitsToUint(0.70710678)) >> 23;
    const float mantissa = uintBitsToFloat(bits - uint(exponent << 23));
    precise const float y = fma(float(exponent), 0.693147181, log_1_plus(mantissa - 1));
    if ((bits & 0x7f800000u) == 0)
        return uintBitsToFloat(MINUS_INFINITY_BITS);
    return bits < 0x7f800000u ? y : uintBitsToFloat(bits == 0x7f800000u ? bits : 0x7fc00000u);
}

float unary(uint function, float x, float low, float high)
{
    if (function == SOFTPLUS)
        return softplus(x);
    if (function == EXP)
        return accurate_exp(x);
    if (function == LOG)
        return accurate_log(x);
    if (function == SQRT)
        return sqrt(x);
    if (function == ABS)
        return abs(x);
    if (function == STEP)
        return x > 0 ? 1 : 0;
    return function == CEIL ? ceil(x) : clamp_or_nan(x, low, high);
}
