#include "node.h"

#include "core/common/node_params.h"

#include <math.h>

static double frequency_of(const struct qmat_rope_params *rope, size_t pair)
{
    const double width = fmax((double) rope->yarn_high - rope->yarn_low, 0.001);
    const double ramp = fmin(fmax(((double) pair - rope->yarn_low) / width, 0), 1);
    const double mix = rope->yarn_mix * (1 - ramp);
    return pow(rope->base, -2 * (double) pair / rope->dims) *
           (rope->frequency_scale * (1 - mix) + mix);
}

/* Which of a token's positions a pair takes. */
static size_t section_of(const struct qmat_rope_params *rope, size_t pair)
{
    const size_t period = rope_period(rope);
    if (period == 0)
        return 0;
    size_t rest = pair % period, section = 0;
    if (rope->interleaved)
        return rest / 3 < rope->sections[rest % 3] ? rest % 3 : 3;
    while (rest >= rope->sections[section])
        rest -= rope->sections[section++];
    return section;
}

void cpu_rope(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const struct qmat_rope_params *rope = &node->params.rope;
    const float *factors = node->src[2].size ? cpu_row(&node->src[2], 0, 0, 0) : NULL;
    const size_t pairs = rope->dims / 2;
    const bool neox = rope->layout == QMAT_ROPE_NEOX;
    float *x = temporary[0];
    cpu_load_row(&node->src[0], at, x);
    for (size_t i = 0; i < pairs; i++) {
        const int32_t *positions = cpu_row(&node->src[1], section_of(rope, i), 0, 0);
        const double angle = positions[at.i2] * frequency_of(rope, i) / (factors ? factors[i] : 1);
        const double cosine = cos(angle) * rope->magnitude, sine = sin(angle) * rope->magnitude;
        float *first = &x[rope->offset + (neox ? i : 2 * i)], *second = first + (neox ? pairs : 1);
        const double a = *first, b = *second;
        *first = (float) (a * cosine - b * sine);
        *second = (float) (a * sine + b * cosine);
    }
    cpu_store_row(&node->dst, at, x);
}
