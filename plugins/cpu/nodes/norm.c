/* rms_norm and layer_norm. */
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
    const double variance = squares / (double) length + node->params.norm.epsilon;
    const double scale = variance == 0 ? 0 : 1 / sqrt(variance);
    for (size_t i = 0; i < length; i++)
        x[i] =
            (float) ((x[i] - mean) * scale * (weighted ? weight[i] : 1) + (biased ? bias[i] : 0));
    cpu_store_row(&node->dst, at, x);
}
