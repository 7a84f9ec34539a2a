// A norm's factor, for rows whose squares need not fit f32. The squares are summed at three scales
// at once, as in Blue's algorithm for the 2-norm, and one that neither overflowed nor underflowed is
// chosen afterwards. Finding the scale first would take another reduction.
#define SQUARE_DOWN power_of_2(-80)
#define SQUARE_UP power_of_2(90)

// The kernel defines this: the square of the divisor, for a row that was multiplied by `scale`.
float squared_divisor(float squares, float scale);

vec3 scaled_squares(vec4 x)
{
    precise const vec4 down = x * SQUARE_DOWN, up = x * SQUARE_UP;
    precise const vec4 a = x * x, b = down * down, c = up * up;
    return vec3(sum_of(a), sum_of(b), sum_of(c));
}

// From a row's sums of those, two factors, whose product may be out of range.
vec2 norm_factors(vec3 sums)
{
    const float plain = squared_divisor(sums.x, 1);
    const bool is_huge = floatBitsToUint(sums.x) > floatBitsToUint(power_of_2(100));
    const bool is_tiny = plain < power_of_2(-90);
    const float scale = is_huge ? SQUARE_DOWN : is_tiny ? SQUARE_UP : 1;
    const float sum = is_huge ? sums.y : is_tiny ? sums.z : sums.x;
    const float total = squared_divisor(sum, scale);
    return vec2(scale, total == 0 ? 0 : inversesqrt(total));
}
