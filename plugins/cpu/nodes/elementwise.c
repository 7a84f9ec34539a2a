/* The binary ops, scale, the activations and their gated forms. */
#include "node.h"

#include <math.h>

static float combine(enum qmat_opcode opcode, float a, float b)
{
    if (opcode == QMAT_NODE_ADD)
        return a + b;
    if (opcode == QMAT_NODE_SUB)
        return a - b;
    return opcode == QMAT_NODE_MUL ? a * b : a / b;
}

void cpu_binary(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    float *a = temporary[0], *b = temporary[1];
    const size_t period = node->src[1].shape[0];
    cpu_load_row(&node->src[0], at, a);
    cpu_load_row(&node->src[1], at, b);
    for (float *run = a; run < a + node->dst.shape[0]; run += period)
        for (size_t i = 0; i < period; i++)
            run[i] = combine(node->opcode, run[i], b[i]);
    cpu_store_row(&node->dst, at, a);
}

void cpu_add_id(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const struct qmat_operand *ids = &node->src[2];
    const char *list = cpu_row(ids, at.i2, at.i3, 0);
    const uint32_t id = *(const uint32_t *) (const void *) (list + at.i1 * ids->stride[0]);
    float *x = temporary[0], *bias = temporary[1];
    cpu_load_row(&node->src[0], at, x);
    if (id < node->src[1].shape[1]) {
        cpu_load_row(&node->src[1], (struct cpu_index){.i1 = id}, bias);
        for (size_t i = 0; i < node->dst.shape[0]; i++)
            x[i] += bias[i];
    }
    cpu_store_row(&node->dst, at, x);
}

void cpu_scale(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    float *x = temporary[0];
    const size_t period = node->src[0].shape[0];
    cpu_load_row(&node->src[0], at, x);
    for (size_t i = 0; i < period; i++)
        x[i] = (float) ((double) x[i] * node->params.scale.scale + node->params.scale.bias);
    for (size_t i = period; i < node->dst.shape[0]; i++)
        x[i] = x[i - period];
    cpu_store_row(&node->dst, at, x);
}

double cpu_sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

double cpu_softplus(double x)
{
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

/* NaN stays NaN. */
static double clamp(double x, double low, double high)
{
    return x < low ? low : x > high ? high : x;
}

static double activate(const struct qmat_activation_params *params, double x)
{
    switch (params->function) {
    case QMAT_ACTIVATION_SILU:
        return x * cpu_sigmoid(x);
    case QMAT_ACTIVATION_GELU:
        /* (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel. */
        return x * cpu_sigmoid(M_SQRT2 * M_2_SQRTPI * (x + 0.044715 * x * x * x));
    case QMAT_ACTIVATION_GELU_ERF:
        return x * erfc(-x * M_SQRT1_2) / 2;
    case QMAT_ACTIVATION_GELU_QUICK:
        return x * cpu_sigmoid(1.702 * x);
    case QMAT_ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case QMAT_ACTIVATION_SIGMOID:
        return cpu_sigmoid(x);
    case QMAT_ACTIVATION_SOFTPLUS:
        return cpu_softplus(x);
    case QMAT_ACTIVATION_EXP:
        return exp(x);
    case QMAT_ACTIVATION_LOG:
        return log(x);
    case QMAT_ACTIVATION_SQRT:
        return sqrt(x);
    case QMAT_ACTIVATION_ABS:
        return fabs(x);
    case QMAT_ACTIVATION_STEP:
        return x > 0;
    case QMAT_ACTIVATION_CEIL:
        return ceil(x);
    case QMAT_ACTIVATION_CLAMP:
        return clamp(x, params->min, params->max);
    case QMAT_ACTIVATION_TANH:
        break;
    }
    return tanh(x);
}

void cpu_activation(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    float *x = temporary[0], *up = temporary[1];
    const struct qmat_activation_params *params = &node->params.activation;
    const double limit = params->limit != 0 ? params->limit : INFINITY;
    const bool gated = node->opcode == QMAT_NODE_GLU;
    cpu_load_row(&node->src[0], at, x);
    if (gated)
        cpu_load_row(&node->src[1], at, up);
    for (size_t i = 0; i < node->dst.shape[0]; i++) {
        const double factor = gated ? clamp(up[i], -limit, limit) + params->up_bias : 1;
        x[i] = (float) (activate(params, clamp(x[i], -INFINITY, limit)) * factor);
    }
    cpu_store_row(&node->dst, at, x);
}
