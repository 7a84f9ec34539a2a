// The cosine and sine of a pair's angle. At position 2^24, an error of 1e-5 in the angle is one of
// 2^-41 in the frequency, so that is a double-float. It is in turns, not radians, which makes the
// range reduction a subtraction of whole numbers.

// The high 64 bits of a * b, less by at most 2.
uint64_t high_product(uint64_t a, uint64_t b)
{
    const u64vec2 x = u64vec2(unpackUint2x32(a)), y = u64vec2(unpackUint2x32(b));
    return x.y * y.y + (x.y * y.x >> 32) + (x.x * y.y >> 32);
}

// base^(-2 * pair / dims) / (2 * pi), as a power of 2 in fixed point. The exponent's fraction goes
// into the Taylor series of exp, times 14! * 2^25 so that its coefficients are whole numbers.
vec2 base_frequency(uint pair)
{
    const int64_t log2_divisor = 288206714256141924l; // of 2 * pi * 14! * 2^25
    const uint64_t ln_2 = 0xb17217f7d1cf79acul;
    const int64_t exponent = int64_t(pair) * params.log2_ratio - log2_divisor;
    const uint64_t x = high_product(uint64_t(exponent) << 64 - FRACTION_BITS, ln_2);
    uint64_t coefficient = 1ul << 25, series = coefficient;
    EACH(i, 14) {
        coefficient *= 14 - i;
        series = coefficient + high_product(series, x);
    }
    const float scale = power_of_2(clamp(int(exponent >> FRACTION_BITS) + 39, -126, 100));
    return exact_sum(float(uint(series >> 39)), float(uint(series >> 7)) * power_of_2(-32)) * scale;
}

// frequency_scale * (1 - r) + r, with r as in qmat_rope_params.
vec2 interpolation(uint pair)
{
    const vec2 scale = vec2(params.frequency_scale, 0), one = vec2(1, 0);
    if (params.yarn_mix == 0)
        return scale;
    const vec2 along = df_multiply(df_add(df_from_int(int(pair)), vec2(-params.yarn_low, 0)),
                                   vec2(params.yarn_slope[0], params.yarn_slope[1]));
    const vec2 rest = df_add(one, -along);
    const vec2 ramp = along.x < 0 ? one : rest.x < 0 ? vec2(0) : rest;
    const vec2 reach = df_multiply(exact_sum(1, -scale.x), vec2(params.yarn_mix, 0));
    return df_add(scale, df_multiply(reach, ramp));
}

// Vulkan allows sin() and cos() an error of 2^-11. These Taylor series get an angle within pi / 4.
vec2 cos_and_sin(vec2 turns)
{
    precise const vec2 fractions = turns - roundEven(turns);
    precise const float quarters = roundEven(4 * (fractions.x + fractions.y));
    precise const float x = (fractions.x - 0.25 * quarters + fractions.y) * 6.28318531, s = x * x;
    precise const vec2 near = vec2(
        fma(s, fma(s, fma(s, fma(s, 1.0 / 40320, -1.0 / 720), 1.0 / 24), -0.5), 1),
        x * fma(s, fma(s, fma(s, fma(s, 1.0 / 362880, -1.0 / 5040), 1.0 / 120), -1.0 / 6), 1));
    const int quadrant = int(quarters);
    const vec2 turned = (quadrant & 1) != 0 ? vec2(-near.y, near.x) : near;
    return (quadrant & 2) != 0 ? -turned : turned;
}

vec2 rotation_of(uint pair, int position, float factor)
{
    vec2 frequency = df_multiply(base_frequency(pair), interpolation(pair));
    if (factor != 1)
        frequency = df_divide(frequency, factor);
    return cos_and_sin(df_multiply(frequency, df_from_int(position)));
}
