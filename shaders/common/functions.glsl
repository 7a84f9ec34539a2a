// Functions that Vulkan bounds too loosely. All is `precise`, so that an element gets the same bits
// in every variant of a kernel.
#include "common/power_of_2.glsl"

const uint MINUS_INFINITY_BITS = 0xff800000u;

// e^x = fraction * scale * scale2, where the scales are powers of 2, so that a caller can multiply
// by something large before the result underflows.
struct Exponential {
    float fraction, scale, scale2;
};

// For x <= 170. The error of exp() grows with |x|, so it gets only the remainder after a Cody-Waite
// reduction. NaN stays NaN.
Exponential split_exp(float x)
{
    const bool vanishes = x < -170;
    precise const float n = roundEven(max(x, -170) * 1.44269504);
    precise const float r = x - n * 0.693359375 + n * 2.12194440e-4;
    const int exponent = int(n);
    return Exponential(vanishes ? 0 : exp(r), power_of_2(exponent >> 1),
                       power_of_2(exponent - (exponent >> 1)));
}

float exp_of_negative(float x)
{
    const Exponential e = split_exp(x);
    precise const float y = e.fraction * e.scale * e.scale2;
    return y;
}

float accurate_exp(float x) { return exp_of_negative(x > 100 ? 100 : x); }

// log(1 + x) for x from -1/2 to 1, by the series of 2 * atanh(x / (2 + x)).
float log_1_plus(float x)
{
    precise const float inverse = 2 / (2 + x), half_ratio = 0.5 * x * inverse;
    precise float series = 1.0 / 13;
    EACH(i, 6) series = fma(series, half_ratio * half_ratio, 1.0 / float(11 - 2 * i));
    precise const float y = x * inverse * series;
    return y;
}

float softplus(float x)
{
    precise const float y = (x > 0 ? x : 0) + log_1_plus(exp_of_negative(-abs(x)));
    return y;
}

// tanh() may overflow, and loses its relative accuracy near 0.
float accurate_tanh(float x)
{
    precise const float s = x * x;
    precise const float series =
        x * fma(s, fma(s, fma(s, fma(s, 62.0 / 2835, -17.0 / 315), 2.0 / 15), -1.0 / 3), 1);
    const float e = exp_of_negative(-2 * abs(x));
    precise const float far = (1 - e) / (1 + e);
    return abs(x) < 0.25 ? series : x < 0 ? -far : far;
}

// a / b, rounded to nearest as on a CPU; the operator may be off by 2.5 ULP. Its estimate of the
// mantissa is corrected by the remainder, which is small enough to be exact modulo 2^32.
float rounded_quotient(float a, float b)
{
    const uvec2 bits = floatBitsToUint(vec2(a, b));
    const ivec2 exponents = ivec2(bits >> 23 & 0xffu);
    ivec2 mantissas = ivec2(bits & 0x7fffffu | 0x800000u);
    const int shift = int(mantissas.x < mantissas.y);
    const int exponent = exponents.x - exponents.y + 127 - shift;
    mantissas.x <<= shift;

    const float inverse = 1 / float(mantissas.y);
    int quotient = int(float(mantissas.x) * inverse * 8388608.0);
    int remainder = (mantissas.x << 23) - quotient * mantissas.y;
    const int correction = int(floor(float(remainder) * inverse));
    remainder -= correction * mantissas.y;
    quotient += correction + int(2 * remainder > mantissas.y);

    const bool all_normal = all(lessThan(uvec3(exponents, exponent) - 1, uvec3(254)));
    const uint sign = (bits.x ^ bits.y) & 0x80000000u;
    return all_normal ? uintBitsToFloat(sign | uint(((exponent - 1) << 23) + quotient)) : a / b;
}

// The ALiBi slope of qmat_softmax_params. `heads` is the largest power of 2 up to their number.
float alibi_slope(float max_bias, uint head, uint heads)
{
    const float steps = head < heads ? float(head + 1) : float(head - heads) + 0.5;
    precise const float exponent = max(-max_bias * steps * power_of_2(-findMSB(heads)), -126);
    precise const float whole = roundEven(exponent), rest = exponent - whole;
    return exp2(rest) * power_of_2(int(whole));
}
