/* add, mul, scale, the activations and their gated forms. */
#include "node.h"

#include <math.h>

void cpu_binary(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    float *a = temporary[0], *b = temporary[1];
    const size_t period = node->src[1].shape[0];
    cpu_load_row(&node->src[0], at, a);
    cpu_load_row(&node->src[1], at, b);
    for (float *run = a; run < a + node->dst.shape[0]; run += period)
        for (size_t i = 0; i < period; i++)
            run[i] = node->opcode == QMAT_NODE_ADD ? run[i] + b[i] : run[i] * b[i];
    cpu_store_row(&node->dst, at, a);
}

void cpu_scale(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    float *x = temporary[0];
    cpu_load_row(&node->src[0], at, x);
    for (size_t i = 0; i < node->dst.shape[0]; i++)
        x[i] = (float) ((double) x[i] * node->params.scale.scale + node->params.scale.bias);
    cpu_store_row(&node->dst, at, x);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double activate(enum qmat_activation function, double x)
{
    switch (function) {
    case QMAT_ACTIVATION_SILU:
        return x * sigmoid(x);
    case QMAT_ACTIVATION_GELU:
        /* (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel. */
        return x * sigmoid(M_SQRT2 * M_2_SQRTPI * (x + 0.044715 * x * x * x));
    case QMAT_ACTIVATION_GELU_ERF:
        return x * erfc(-x * M_SQRT1_2) / 2;
    case QMAT_ACTIVATION_GELU_QUICK:
        return x * sigmoid(1.702 * x);
    case QMAT_ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case QMAT_ACTIVATION_SIGMOID:
        return sigmoid(x);
    case QMAT_ACTIVATION_TANH:
        break;
    }
    return tanh(x);
}

void cpu_activation(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    float *x = temporary[0], *up = temporary[1];
    const bool gated = node->opcode == QMAT_NODE_GLU;
    cpu_load_row(&node->src[0], at, x);
    if (gated)
        cpu_load_row(&node->src[1], at, up);
    for (size_t i = 0; i < node->dst.shape[0]; i++)
        x[i] = (float) (activate(node->params.activation.function, x[i]) * (gated ? up[i] : 1));
    cpu_store_row(&node->dst, at, x);
}
