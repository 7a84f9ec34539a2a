/* The norms, and reduce. */
#include "node.h"

#include <math.h>

void cpu_norm(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    float *x = temporary[0], *weight = temporary[1], *bias = temporary[2];
    const size_t length = node->dst.shape[0];
    const bool weighted = node->src[1].size, biased = node->src[2].size;
    cpu_load_row(&node->src[0], at, x);
    if (weighted)
        cpu_load_row(&node->src[1], at, weight);
    if (biased)
        cpu_load_row(&node->src[2], at, bias);

    double mean = 0, squares = 0;
    for (size_t i = 0; node->opcode == QMAT_NODE_LAYER_NORM && i < length; i++)
        mean += x[i];
    mean /= (double) length;
    for (size_t i = 0; i < length; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    const double epsilon = node->params.norm.epsilon;
    const double variance = node->opcode == QMAT_NODE_L2_NORM ? fmax(squares, epsilon * epsilon)
                                                              : squares / (double) length + epsilon;
    const double scale = variance == 0 ? 0 : 1 / sqrt(variance);
    for (size_t i = 0; i < length; i++)
        x[i] =
            (float) ((x[i] - mean) * scale * (weighted ? weight[i] : 1) + (biased ? bias[i] : 0));
    cpu_store_row(&node->dst, at, x);
}

void cpu_reduce(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const enum qmat_reduction reduction = node->params.reduce.reduction;
    const size_t length = node->src[0].shape[0];
    float *x = temporary[0];
    cpu_load_row(&node->src[0], at, x);
    double result = x[0];
    for (size_t i = 1; i < length; i++)
        result = reduction == QMAT_REDUCE_MAX ? fmax(result, x[i]) : result + x[i];
    x[0] = (float) (reduction == QMAT_REDUCE_MEAN ? result / (double) length : result);
    cpu_store_row(&node->dst, at, x);
}
