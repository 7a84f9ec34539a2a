/* The functions of enum qmat_activation. OpenCL's own are accurate enough, as the programs are not
 * built with relaxed arithmetic. */

enum {
    SILU = 1,
    GELU,
    GELU_ERF,
    GELU_QUICK,
    RELU,
    SIGMOID,
    TANH,
    SOFTPLUS,
    EXP,
    LOG,
    SQRT,
    ABS,
    STEP,
    CEIL,
    CLAMP,
};

/* NaN stays NaN. */
INLINE float clamped(float x, float low, float high)
{
    return x < low ? low : x > high ? high : x;
}

/* a * sigmoid(x) * b, which can be a normal number where the sigmoid is not. */
INLINE float times_sigmoid(float a, float x, float b)
{
    const float root = exp(-0.5f * fabs(x));
    const float factor = x < 0 ? root : 1;
    return a * factor / (1 + root * root) * (b * factor);
}

/* PoCL's log1p() drops the last bit of a subnormal. */
INLINE float softplus(float x)
{
    const float e = exp(-fabs(x));
    return fmax(x, 0) + (e < FLT_EPSILON ? e : log1p(e));
}

/* The GLU of x and `up`. An activation alone has an `up` of 1. */
INLINE float activate(const struct activation *p, float x, float up)
{
    const uint function = p->function;
    const float factor = clamped(up, -p->limit, p->limit) + p->up_bias;
    x = clamped(clamped(x, -INFINITY, p->limit), p->low, p->high);
    switch (function) {
    case GELU_ERF:
        return 0.5f * x * erfc(-M_SQRT1_2_F * x) * factor;
    case RELU:
        return (x < 0 ? 0 : x) * factor;
    case TANH:
        return tanh(x) * factor;
    case SOFTPLUS:
        return softplus(x) * factor;
    case EXP:
        return exp(x) * factor;
    case LOG:
        return log(x) * factor;
    case SQRT:
        return sqrt(x) * factor;
    case ABS:
        return fabs(x) * factor;
    case STEP:
        return (x > 0 ? 1 : 0) * factor;
    case CEIL:
        return ceil(x) * factor;
    case CLAMP:
        return x * factor;
    }
    /* For GELU, (1 + tanh(u)) / 2 is sigmoid(2 * u). */
    const float slope = function == GELU         ? 1.59576912f + 0.0713548163f * x * x
                        : function == GELU_QUICK ? 1.702f
                                                 : 1;
    return times_sigmoid(function == SIGMOID ? 1 : x, slope * x, factor);
}
