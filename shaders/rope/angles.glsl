// The cosine and sine of a pair's angle. At position 2^24, an error of 1e-5 in the angle is one of
// 2^-41 in the frequency. So the host computes the frequencies, as double-floats. Angles are
// fixed-point fractions of a turn, which makes the range reduction an integer overflow.

vec2 load_frequency(uint64_t frequencies, uint pair)
{
    return uintBitsToFloat(Words2(frequencies).at[pair]);
}

// The angle from one position to the next, in 2^-64 turns.
uint64_t angle_step(vec2 frequency, float factor)
{
    if (factor != 1)
        frequency = df_divide(frequency, factor);
    precise const vec2 fractions = (frequency - roundEven(frequency)) * power_of_2(63);
    return (uint64_t(int64_t(fractions.x)) + uint64_t(int64_t(fractions.y))) << 1;
}

// Vulkan allows sin() and cos() an error of 2^-11. These Taylor series get an angle within pi / 4.
vec2 rotation_of(uint64_t step, int position)
{
    const uint angle = uint(step * uint64_t(int64_t(position)) >> 32);
    const uint quadrant = angle + (1u << 29) >> 30;
    precise const float x = float(int(angle << 2)) * (6.28318531 / 17179869184.0), s = x * x;
    precise const vec2 near = vec2(
        fma(s, fma(s, fma(s, fma(s, 1.0 / 40320, -1.0 / 720), 1.0 / 24), -0.5), 1),
        x * fma(s, fma(s, fma(s, fma(s, 1.0 / 362880, -1.0 / 5040), 1.0 / 120), -1.0 / 6), 1));
    const vec2 turned = (quadrant & 1) != 0 ? vec2(-near.y, near.x) : near;
    return (quadrant & 2) != 0 ? -turned : turned;
}
