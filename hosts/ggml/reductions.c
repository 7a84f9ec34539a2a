/* Lowers the ops that sum, pool or rank. */
#include "nodes.h"

static const char *add_reduce(struct plan *plan, struct step *step, enum qmat_reduction reduction)
{
    step->params.size = sizeof step->params.reduce;
    step->params.reduce.reduction = reduction;
    return add_node(plan, step);
}

/* MEAN too. */
const char *lower_sum_rows(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_REDUCE, node, 1));
    return add_reduce(plan, &step, node->op == GGML_OP_MEAN ? QMAT_REDUCE_MEAN : QMAT_REDUCE_SUM);
}

/* Each window is a row of a view. */
const char *lower_pool(struct plan *plan, const struct ggml_tensor *node)
{
    enum {
        KIND,
        WINDOW,
        STEP,
        PADDING
    };
    const int32_t *params = node->op_params;
    const struct ggml_tensor *x = node->src[0];
    if (params[KIND] > GGML_OP_POOL_AVG || params[STEP] < 1 || params[PADDING] ||
        params[WINDOW] > x->ne[0] || !ggml_is_contiguous(x))
        return "qmat lacks this kind of pooling";
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_REDUCE, node, 1));
    step.src[0] = view_of(step.src[0], LENGTHS(params[WINDOW], node->ne[0], ggml_nrows(node), 1),
                          LENGTHS(0, params[STEP] * x->nb[0], x->ne[0] * x->nb[0]));
    step.dst = view_of(step.dst, LENGTHS(1, node->ne[0], ggml_nrows(node), 1), NULL);
    return add_reduce(plan, &step,
                      params[KIND] == GGML_OP_POOL_MAX ? QMAT_REDUCE_MAX : QMAT_REDUCE_MEAN);
}

/* ARGSORT and ARGMAX too, whose k is the whole row, and 1. */
const char *lower_top_k(struct plan *plan, const struct ggml_tensor *node)
{
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_TOP_K, node, 1));
    if (node->op == GGML_OP_ARGMAX)
        step.dst = view_of(step.dst, LENGTHS(1, node->ne[0], 1, 1), NULL);
    if (node->op == GGML_OP_ARGSORT && node->op_params[0] == GGML_SORT_ORDER_ASC) {
        const struct qmat_tensor scores = step.src[0];
        LOWER(make_temporary(plan, &step.src[0]));
        LOWER(add_scale(plan, &scores, &step.src[0], -1, 0));
    }
    return add_node(plan, &step);
}

/* DSV4_HC_PRE: y[:, j] = sum over h of x[:, h, j] * w[h, j]. */
const char *lower_weighted_sum(struct plan *plan, const struct ggml_tensor *node)
{
    if (float_param(node, 0) != 1)
        return "it has a parameter that the back end does not handle";
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_WEIGHTED_SUM, node, 2));
    return add_node(plan, &step);
}
