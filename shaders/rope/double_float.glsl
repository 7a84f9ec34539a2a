// Dekker's double-float arithmetic: a number is the sum of a vec2, and has about 46 bits. Vulkan
// rounds additions and multiplications correctly, but need not fuse fma(), so that is not used.

// Into two parts of 12 bits, whose products are exact.
vec2 split(float a)
{
    const float high = uintBitsToFloat(floatBitsToUint(a) + 0x800u & 0xfffff000u);
    precise const float low = a - high;
    return vec2(high, low);
}

vec2 exact_product(float a, float b)
{
    const vec2 x = split(a), y = split(b);
    precise const float product = a * b;
    precise const float error = x.x * y.x - product + x.x * y.y + x.y * y.x + x.y * y.y;
    return vec2(product, error);
}

// The first quotient is correctly rounded, so that the loose second one costs few bits.
vec2 df_divide(vec2 a, float b)
{
    const float high = rounded_quotient(a.x, b);
    const vec2 back = exact_product(high, b);
    precise const float low = (a.x - back.x - back.y + a.y) / b;
    return vec2(high, low);
}
