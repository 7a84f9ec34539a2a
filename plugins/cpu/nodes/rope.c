#include "node.h"

#include "core/common/node_params.h"

#include <math.h>

static void rotate(const struct cpu_node *node, struct cpu_index at, float *x)
{
    const struct qmat_rope_params *rope = &node->params.rope;
    const float *factors = node->src[2].size ? cpu_row(&node->src[2], 0, 0, 0) : NULL;
    const size_t pairs = rope->dims / 2;
    const bool neox = rope->layout == QMAT_ROPE_NEOX;
    for (size_t i = 0; i < pairs; i++) {
        const int32_t *positions = cpu_row(&node->src[1], rope_section(rope, i), 0, 0);
        const double angle =
            positions[at.i2] * rope_frequency(rope, i) / (factors ? factors[i] : 1);
        const double cosine = cos(angle) * rope->magnitude, sine = sin(angle) * rope->magnitude;
        float *first = &x[rope->offset + (neox ? i : 2 * i)], *second = first + (neox ? pairs : 1);
        const double a = *first, b = *second;
        *first = (float) (a * cosine - b * sine);
        *second = (float) (a * sine + b * cosine);
    }
}

void cpu_rope(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    cpu_load_row(&node->src[0], at, temporary[0]);
    rotate(node, at, temporary[0]);
    cpu_store_row(&node->dst, at, temporary[0]);
}

void cpu_norm_rope(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const struct qmat_operand *weights = &node->src[3], *indices = &node->src[4];
    const size_t length = node->dst.shape[0];
    float *x = temporary[0], *weight = temporary[1];
    cpu_load_row(&node->src[0], at, x);
    if (weights->size)
        cpu_load_row(weights, at, weight);
    double squares = 0;
    for (size_t i = 0; i < length; i++)
        squares += (double) x[i] * x[i];
    const double variance = squares / (double) length + node->params.rope.epsilon;
    const double scale = variance == 0 ? 0 : 1 / sqrt(variance);
    for (size_t i = 0; i < length; i++)
        x[i] = (float) (x[i] * scale * (weights->size ? weight[i] : 1));
    rotate(node, at, x);
    if (indices->size)
        at.i2 = cpu_row_index(indices, (struct cpu_index){.i1 = at.i2});
    if (at.i2 < node->dst.shape[2])
        cpu_store_row(&node->dst, at, x);
}
