// The functions of enum qmat_activation up to tanh. None exponentiates a positive number.

const uint SILU = 1, GELU = 2, GELU_ERF = 3, GELU_QUICK = 4, RELU = 5, SIGMOID = 6, TANH = 7;

// a * sigmoid(x) * b. The product can be a normal number where the sigmoid is not.
float times_sigmoid(float a, float x, float b)
{
    const Exponential e = split_exp(-abs(x));
    precise const float inverse = 1 / (1 + e.fraction * e.scale * e.scale2);
    precise const float y =
        x < 0 ? (a * e.scale * (e.fraction * inverse)) * (b * e.scale2) : a * inverse * b;
    return y;
}

// The standard normal distribution, within 1e-7: Abramowitz and Stegun, 7.1.26.
float normal_cdf(float x)
{
    precise const float t = 1 / fma(min(abs(x), 32), 0.3275911 * 0.70710678, 1);
    precise const float series =
        t * fma(t, fma(t, fma(t, fma(t, 1.061405429, -1.453152027), 1.421413741), -0.284496736),
                0.254829592);
    precise const float tail = 0.5 * series * exp_of_negative(-0.5 * x * x);
    precise const float y = x < 0 ? tail : 1 - tail;
    return y;
}

// f(x) * gate
float gated(uint function, float x, float gate)
{
    precise float y;
    if (function == RELU) {
        y = (x < 0 ? 0 : x) * gate;
    } else if (function == TANH) {
        y = accurate_tanh(x) * gate;
    } else if (function == GELU_ERF) {
        y = x * normal_cdf(x) * gate;
    } else {
        // For GELU, (1 + tanh(u)) / 2 is sigmoid(2 * u).
        precise const float slope = function == GELU         ? fma(x * x, 0.0713548163, 1.59576912)
                                    : function == GELU_QUICK ? 1.702
                                                             : 1;
        precise const float argument = slope * x;
        y = times_sigmoid(function == SIGMOID ? 1 : x, argument, gate);
    }
    return y;
}
