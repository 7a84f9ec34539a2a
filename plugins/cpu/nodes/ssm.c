/* The ops of state-space models and linear attention: ssm_conv, ssm_scan and gated_delta_net. */
#include "node.h"

#include "core/common/recurrence.h"

#include <math.h>
#include <string.h>

void cpu_ssm_conv(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    (void) temporary;
    float *y = cpu_row(&node->dst, at.i1, at.i2, 0);
    for (size_t channel = 0; channel < node->dst.shape[0]; channel++) {
        const float *x = cpu_row(&node->src[0], channel, at.i2, 0);
        const float *taps = cpu_row(&node->src[1], channel, 0, 0);
        double sum = 0;
        for (size_t i = 0; i < node->src[1].shape[0]; i++)
            sum += (double) x[at.i1 + i] * taps[i];
        y[channel] = (float) sum;
    }
}

static double dot(const float *a, const float *b, size_t length)
{
    double sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += (double) a[i] * b[i];
    return sum;
}

static const float *source_row(const struct cpu_node *node, enum recurrence_source source,
                               struct cpu_index at)
{
    return (const void *) cpu_repeated_row(&node->src[source], at);
}

/* Updates the state's row of one channel, and returns that channel's y. */
static double advance(const struct cpu_node *node, struct cpu_index at, size_t channel, float *s)
{
    const bool scan = node->opcode == QMAT_NODE_SSM_SCAN;
    const size_t dk = node->dst2.shape[0];
    struct cpu_index group = at;
    if (scan)
        group.i1 /= node->dst.shape[1] / node->src[STATE_KEYS].shape[1];
    const float *key = source_row(node, STATE_KEYS, group);
    const float *decays = source_row(node, STATE_DECAYS, at);
    const double given = *source_row(node, STATE_STEPS, at);
    const double step = scan ? cpu_softplus(given) : given;

    double decay = 0;
    for (size_t i = 0; i < dk; i++) {
        if (i < node->src[STATE_DECAYS].shape[0])
            decay = exp(decays[i] * (scan ? step : 1));
        s[i] = (float) (s[i] * decay);
    }
    const double value = source_row(node, STATE_VALUES, at)[channel];
    const double update = step * (scan ? value : value - dot(s, key, dk));
    for (size_t i = 0; i < dk; i++)
        s[i] = (float) (s[i] + key[i] * update);
    return dot(s, source_row(node, STATE_QUERIES, group), dk) / (scan ? 1 : sqrt((double) dk));
}

/* `at` is a channel, a head and a sequence. */
void cpu_recurrence(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const struct qmat_operand *slots = &node->src[STATE_SLOTS], *ids = &node->src[STATE_IDS];
    const uint64_t slot = ids->size ? ((const uint32_t *) cpu_row(ids, 0, 0, 0))[at.i3] : at.i3;
    float *s = temporary[0];
    if (slot < slots->shape[3])
        cpu_load_row(slots, (struct cpu_index){at.i1, at.i2, slot}, s);
    else
        memset(s, 0, slots->shape[0] * sizeof *s);
    for (uint64_t token = 0; token < node->dst.shape[2]; token++) {
        float *y = cpu_row(&node->dst, at.i2, token, at.i3);
        y[at.i1] = (float) advance(node, (struct cpu_index){at.i2, token, at.i3}, at.i1, s);
    }
    cpu_store_row(&node->dst2, at, s);
}
