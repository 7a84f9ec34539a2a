/* softmax, and attention: one query at a time. */
#include "node.h"

#include <math.h>
#include <string.h>

/* What turns one row's scores into probabilities. */
struct softmax {
    const struct qmat_softmax_params *params;
    const float *mask; /* or NULL */
    double slope, sink;
};

/* `operands` are the mask and the sinks. The mask's row goes into `mask`. */
static struct softmax softmax_of(const struct cpu_node *node, const struct qmat_operand *operands,
                                 struct cpu_index at, float *mask)
{
    const double max_bias = node->params.softmax.max_bias;
    const double power = exp2(floor(log2((double) node->dst.shape[2])));
    const double head = (double) at.i2;
    if (operands[0].size)
        cpu_load_row(&operands[0], at, mask);
    return (struct softmax){
        .params = &node->params.softmax,
        .mask = operands[0].size ? mask : NULL,
        .slope = exp2(-max_bias * (head < power ? head + 1 : head - power + 0.5) / power),
        .sink =
            operands[1].size ? ((const float *) cpu_row(&operands[1], 0, 0, 0))[at.i2] : -INFINITY,
    };
}

static bool is_masked(const struct softmax *softmax, size_t key)
{
    return softmax->mask && softmax->mask[key] == -INFINITY;
}

static double logit_of(const struct softmax *softmax, size_t key, double score)
{
    if (is_masked(softmax, key))
        return -INFINITY;
    const double cap = softmax->params->soft_cap;
    score *= softmax->params->scale;
    return (cap != 0 ? cap * tanh(score / cap) : score) +
           (softmax->mask ? softmax->slope * softmax->mask[key] : 0);
}

/* Also where `largest` is -infinity. */
static double weight_of(double logit, double largest)
{
    return logit == -INFINITY ? 0 : exp(logit - largest);
}

void cpu_softmax(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    float *x = temporary[0];
    const size_t keys = node->dst.shape[0];
    const struct softmax softmax = softmax_of(node, &node->src[1], at, temporary[1]);
    cpu_load_row(&node->src[0], at, x);
    double largest = softmax.sink;
    for (size_t j = 0; j < keys; j++)
        largest = fmax(largest, logit_of(&softmax, j, x[j]));
    double total = weight_of(softmax.sink, largest);
    for (size_t j = 0; j < keys; j++)
        total += x[j] = (float) weight_of(logit_of(&softmax, j, x[j]), largest);
    for (size_t j = 0; j < keys; j++)
        x[j] = total == 0 || is_masked(&softmax, j) ? 0 : (float) (x[j] / total);
    cpu_store_row(&node->dst, at, x);
}

/* Online softmax: the sums are rescaled whenever the largest logit rises. */
void cpu_attention(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const struct qmat_operand *q = &node->src[0], *k = &node->src[1], *v = &node->src[2];
    const size_t dk = q->shape[0], dv = v->shape[0];
    float *query = temporary[0], *row = query + dk;
    double *sums = (void *) temporary[1];
    const struct softmax softmax = softmax_of(node, &node->src[3], at, temporary[2]);
    struct cpu_index cached = {0, at.i2 / (q->shape[2] / k->shape[2]),
                               at.i3 / (q->shape[3] / k->shape[3])};
    cpu_load_row(q, at, query);
    memset(sums, 0, dv * sizeof *sums);

    double largest = softmax.sink, total = weight_of(softmax.sink, largest);
    for (; cached.i1 < k->shape[1]; cached.i1++) {
        if (is_masked(&softmax, cached.i1))
            continue;
        cpu_load_row(k, cached, row);
        double score = 0;
        for (size_t i = 0; i < dk; i++)
            score += (double) query[i] * row[i];
        const double logit = logit_of(&softmax, cached.i1, score);
        const double rescale = logit > largest ? weight_of(largest, logit) : 1;
        largest = fmax(largest, logit);
        const double weight = weight_of(logit, largest);
        total = total * rescale + weight;
        cpu_load_row(v, cached, row);
        for (size_t i = 0; i < dv; i++)
            sums[i] = sums[i] * rescale + weight * row[i];
    }
    for (size_t i = 0; i < dv; i++)
        row[i] = total == 0 ? 0 : (float) (sums[i] / total);
    cpu_store_row(&node->dst, at, row);
}
