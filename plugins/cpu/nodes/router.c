/* top_k; and of a mixture of experts, the router and the weighted sum. */
#include "node.h"

#include <math.h>
#include <stdlib.h>

/* As large as two floats of a temporary. */
struct candidate {
    float score;
    int32_t index;
};

static int compare(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    if (!isnan(a->score) != !isnan(b->score))
        return isnan(a->score) ? 1 : -1;
    if (islessgreater(a->score, b->score))
        return a->score < b->score ? 1 : -1;
    return a->index - b->index;
}

static void choose(const struct cpu_node *node, const float *scores, void *temporary, int32_t *ids)
{
    struct candidate *candidates = temporary;
    const size_t length = node->src[0].shape[0];
    for (size_t i = 0; i < length; i++)
        candidates[i] = (struct candidate){scores[i], (int32_t) i};
    qsort(candidates, length, sizeof *candidates, compare);
    for (size_t i = 0; i < node->dst.shape[0]; i++)
        ids[i] = candidates[i].index;
}

void cpu_top_k(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    cpu_load_row(&node->src[0], at, temporary[0]);
    choose(node, temporary[0], temporary[1], cpu_row(&node->dst, at.i1, at.i2, at.i3));
}

static void softmax(float *x, size_t count)
{
    double largest = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, x[i]);
    for (size_t i = 0; i < count; i++)
        sum += exp(x[i] - largest);
    for (size_t i = 0; i < count; i++)
        x[i] = (float) (exp(x[i] - largest) / sum);
}

void cpu_router(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const struct qmat_router_params *router = &node->params.router;
    const size_t experts = node->src[0].shape[0], k = node->dst.shape[0];
    const bool biased = node->src[1].size;
    float *p = temporary[0], *scores = temporary[1];
    cpu_load_row(&node->src[0], at, p);
    if (router->gating == QMAT_GATING_SOFTMAX)
        softmax(p, experts);
    for (size_t i = 0; router->gating == QMAT_GATING_SIGMOID && i < experts; i++)
        p[i] = (float) cpu_sigmoid(p[i]);

    cpu_load_row(&node->src[biased], at, scores);
    for (size_t i = 0; biased && i < experts; i++)
        scores[i] += p[i];
    int32_t *ids = cpu_row(&node->dst2, at.i1, at.i2, at.i3);
    choose(node, scores, temporary[2], ids);

    float *weights = cpu_row(&node->dst, at.i1, at.i2, at.i3);
    for (size_t i = 0; i < k; i++)
        weights[i] = p[ids[i]];
    if (router->gating == QMAT_GATING_TOP_K_SOFTMAX)
        softmax(weights, k);
    double sum = router->epsilon;
    for (size_t i = 0; i < k; i++)
        sum += weights[i];
    const double divisor = router->normalize ? fmax(sum, router->min_sum) : 1;
    for (size_t i = 0; i < k; i++)
        weights[i] = (float) (weights[i] / divisor * router->scale);
}

void cpu_weighted_sum(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const size_t length = node->dst.shape[0];
    const float *weights = cpu_row(&node->src[1], at.i1, at.i2, 0);
    float *row = temporary[0];
    double *sums = (double *) (void *) temporary[1];
    if (node->src[2].size)
        cpu_load_row(&node->src[2], at, row);
    for (size_t i = 0; i < length; i++)
        sums[i] = node->src[2].size ? row[i] : 0;
    for (uint64_t term = 0; term < node->src[0].shape[1]; term++) {
        cpu_load_row(&node->src[0], (struct cpu_index){term, at.i1, at.i2}, row);
        for (size_t i = 0; i < length; i++)
            sums[i] += (double) row[i] * weights[term];
    }
    for (size_t i = 0; i < length; i++)
        row[i] = (float) sums[i];
    cpu_store_row(&node->dst, at, row);
}
