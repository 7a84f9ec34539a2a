#include "node.h"

#include "core/common/node_params.h"

#include <math.h>

void cpu_rope(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const struct qmat_rope_params *rope = &node->params.rope;
    const float *factors = node->src[2].size ? cpu_row(&node->src[2], 0, 0, 0) : NULL;
    const size_t pairs = rope->dims / 2;
    const bool neox = rope->layout == QMAT_ROPE_NEOX;
    float *x = temporary[0];
    cpu_load_row(&node->src[0], at, x);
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
    cpu_store_row(&node->dst, at, x);
}
