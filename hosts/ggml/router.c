/* Recognises the router of a mixture of experts, and lowers it as one node. llama.cpp builds these
 * nodes, in this order, with views between them. Only ARGSORT and GET_ROWS are always there.
 *
 *   p = SOFT_MAX(logits) or SIGMOID(logits)
 *   scores = ADD(p, bias)
 *   ids = the first k of ARGSORT(scores)
 *   weights = GET_ROWS(p, ids)
 *   weights = SOFT_MAX(weights), if p is the logits
 *   weights = DIV(weights, sum), where sum is SUM_ROWS(weights) after a CLAMP or a SCALE that adds
 *   weights = SCALE(weights) */
#include "nodes.h"

#include <ggml-impl.h>

#include <math.h>

struct router {
    struct ggml_tensor *logits, *bias, *ids, *weights;
    struct qmat_router_params params;
    int length; /* in nodes, the views among them included */
};

struct cursor {
    struct ggml_tensor *const *nodes;
    int count, next;
};

static const struct ggml_tensor *before_reshapes(const struct ggml_tensor *tensor)
{
    while (tensor->op == GGML_OP_RESHAPE)
        tensor = tensor->src[0];
    return tensor;
}

/* Steps over the next node that computes, if it applies `op` to rows of `source` that have this
 * length. */
static struct ggml_tensor *accept(struct cursor *cursor, enum ggml_op op,
                                  const struct ggml_tensor *source, int64_t length)
{
    int at = cursor->next;
    while (at < cursor->count && is_view_op(cursor->nodes[at]))
        at++;
    struct ggml_tensor *node = at < cursor->count ? cursor->nodes[at] : NULL;
    if (!node || node->op != op || before_reshapes(node->src[0]) != before_reshapes(source) ||
        node->src[0]->ne[0] != length || check_known(node))
        return NULL;
    cursor->next = at + 1;
    return node;
}

static bool is_plain_softmax(const struct ggml_tensor *node)
{
    return node && !node->src[1] && !node->src[2] && float_param(node, 0) == 1 &&
           float_param(node, 1) == 0;
}

/* Up to the GET_ROWS. */
static bool match_selection(struct cursor *cursor, struct router *router)
{
    struct ggml_tensor *logits = router->logits, *p;
    const int64_t experts = logits->ne[0];
    if ((p = accept(cursor, GGML_OP_SOFT_MAX, logits, experts))) {
        router->params.gating = QMAT_GATING_SOFTMAX;
        if (!is_plain_softmax(p))
            return false;
    } else if ((p = accept(cursor, GGML_OP_UNARY, logits, experts))) {
        router->params.gating = QMAT_GATING_SIGMOID;
        if (ggml_get_unary_op(p) != GGML_UNARY_OP_SIGMOID)
            return false;
    } else {
        router->params.gating = QMAT_GATING_TOP_K_SOFTMAX;
        p = logits;
    }
    const struct ggml_tensor *add = accept(cursor, GGML_OP_ADD, p, experts);
    router->bias = add ? add->src[1] : NULL;
    const struct ggml_tensor *sort = accept(cursor, GGML_OP_ARGSORT, add ? add : p, experts);
    if (!sort || sort->op_params[0] != GGML_SORT_ORDER_DESC || !ggml_are_same_shape(sort, logits) ||
        (add && !ggml_are_same_shape(add, logits)))
        return false;
    router->weights = accept(cursor, GGML_OP_GET_ROWS, p, 1);
    if (!router->weights || router->weights->src[0]->ne[1] != experts)
        return false;
    const struct ggml_tensor *ids = router->ids = router->weights->src[1];
    return ids->view_src == sort && ids->view_offs == 0 && ids->ne[1] == sort->ne[1] &&
           ids->nb[0] == sort->nb[0] && ids->nb[1] == sort->nb[1];
}

/* If the sum is not of this form, the router ends before it. */
static void match_normalization(struct cursor *cursor, struct router *router)
{
    const int64_t k = router->ids->ne[0];
    struct cursor ahead = *cursor;
    const struct ggml_tensor *sum = accept(&ahead, GGML_OP_SUM_ROWS, router->weights, k);
    if (!sum)
        return;
    const struct ggml_tensor *shifted = accept(&ahead, GGML_OP_SCALE, sum, 1);
    sum = shifted ? shifted : sum;
    const struct ggml_tensor *clamped = accept(&ahead, GGML_OP_CLAMP, sum, 1);
    sum = clamped ? clamped : sum;
    struct ggml_tensor *quotient = accept(&ahead, GGML_OP_DIV, router->weights, k);
    if (!quotient || quotient->src[1] != sum || (shifted && float_param(shifted, 0) != 1) ||
        (clamped && float_param(clamped, 1) != INFINITY))
        return;
    router->params.normalize = true;
    router->params.epsilon = shifted ? float_param(shifted, 1) : 0;
    router->params.min_sum = clamped ? float_param(clamped, 0) : 0;
    router->weights = quotient;
    *cursor = ahead;
}

static bool match(struct ggml_tensor *const *nodes, int count, struct router *router)
{
    const enum ggml_op op = nodes[0]->op;
    if (op != GGML_OP_SOFT_MAX && op != GGML_OP_UNARY && op != GGML_OP_ARGSORT)
        return false;
    struct cursor cursor = {nodes, count, 0};
    memset(router, 0, sizeof *router);
    router->params.size = sizeof router->params;
    router->logits = nodes[0]->src[0];
    if (!ggml_is_matrix(router->logits) || !match_selection(&cursor, router))
        return false;
    const int64_t k = router->ids->ne[0];
    if (router->params.gating == QMAT_GATING_TOP_K_SOFTMAX) {
        router->weights = accept(&cursor, GGML_OP_SOFT_MAX, router->weights, k);
        if (!is_plain_softmax(router->weights))
            return false;
    }
    match_normalization(&cursor, router);

    router->length = cursor.next;
    struct ggml_tensor *scaled = accept(&cursor, GGML_OP_SCALE, router->weights, 1);
    if (scaled && float_param(scaled, 0) != 0 && float_param(scaled, 1) == 0) {
        router->params.scale = float_param(scaled, 0);
        router->weights = scaled;
        router->length = cursor.next;
    }
    return true;
}

int router_length(struct ggml_tensor *const *nodes, int count, struct ggml_tensor **logits)
{
    struct router router;
    if (!match(nodes, count, &router))
        return 0;
    if (logits)
        *logits = router.logits;
    return router.length;
}

/* Only the ids and the weights are written, so nothing outside the router may see the rest. */
static bool is_self_contained(const struct ggml_cgraph *graph, int index,
                              const struct router *router)
{
    return has_only_results(graph, index, router->length, router->weights, router->ids) &&
           (!router->bias ||
            !is_among(&graph->nodes[index], router->length, root_of(router->bias)));
}

static const char *lower_router(struct plan *plan, const struct router *router)
{
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_ROUTER, router->weights, 0));
    LOWER(take_result(plan, router->ids, &step.dst2));
    LOWER(take_source(plan, router->logits, &step.src[0]));
    LOWER(take_source(plan, router->bias, &step.src[1]));
    step.dst = view_of(step.dst, step.dst2.shape, NULL);
    memcpy(&step.params, &router->params, sizeof router->params);
    /* Before ggml 1.0 the allocator may have put a result over the logits, which are then copied.
     */
    return add_node(plan, &step);
}

int fuse_router(struct plan *plan, const struct ggml_cgraph *graph, int index)
{
    struct router router;
    if (!match(&graph->nodes[index], graph->n_nodes - index, &router) ||
        !is_self_contained(graph, index, &router))
        return 0;
    const size_t step_count = plan->step_count;
    if (!lower_router(plan, &router))
        return router.length;
    plan->step_count = step_count;
    return 0;
}
