/* Recognises the sum over a token's experts, and lowers it as one node. llama.cpp builds these
 * nodes, each of which would be a stage:
 *
 *   terms = MUL(experts [d, U, n], weights [1, U, n])
 *   y = ADD(terms[:, 0], terms[:, 1]), and an ADD of each further view
 *   y = ADD(y, residual), unless something else comes first */
#include "nodes.h"

#include <ggml-impl.h>

struct expert_sum {
    const struct ggml_tensor *y, *residual; /* the second may be NULL */
    int length;                             /* in nodes, the views among them included */
};

/* Steps over views and over the next node, and gives that if it is an ADD of f32; or else NULL. */
static const struct ggml_tensor *next_add(struct ggml_tensor *const *nodes, int count, int *next)
{
    while (*next < count && is_view_op(nodes[*next]))
        ++*next;
    const struct ggml_tensor *node = *next < count ? nodes[(*next)++] : NULL;
    return node && node->op == GGML_OP_ADD && node->type == GGML_TYPE_F32 && !check_known(node)
               ? node
               : NULL;
}

static bool is_term(const struct ggml_tensor *view, const struct ggml_tensor *terms, int64_t index)
{
    return view->op == GGML_OP_VIEW && view->view_src == terms && ggml_is_matrix(view) &&
           view->view_offs == index * terms->nb[1] && view->ne[0] == terms->ne[0] &&
           view->ne[1] == terms->ne[2] && view->nb[1] == terms->nb[2];
}

static bool match(struct ggml_tensor *const *nodes, int count, struct expert_sum *sum)
{
    const struct ggml_tensor *terms = nodes[0];
    if (terms->op != GGML_OP_MUL || terms->type != GGML_TYPE_F32 || terms->ne[1] < 2 ||
        terms->ne[3] != 1 || check_known(terms))
        return false;
    const int64_t *weights = terms->src[1]->ne;
    if (weights[0] != 1 || weights[1] != terms->ne[1] || weights[2] != terms->ne[2])
        return false;

    *sum = (struct expert_sum){.length = 1};
    for (int64_t i = 1; i < terms->ne[1]; i++) {
        const struct ggml_tensor *add = next_add(nodes, count, &sum->length);
        if (!add || !is_term(add->src[1], terms, i) ||
            !(i == 1 ? is_term(add->src[0], terms, 0) : add->src[0] == sum->y))
            return false;
        sum->y = add;
    }

    int length = sum->length;
    const struct ggml_tensor *add = next_add(nodes, count, &length);
    const struct ggml_tensor *other = !add                    ? NULL
                                      : add->src[0] == sum->y ? add->src[1]
                                      : add->src[1] == sum->y ? add->src[0]
                                                              : NULL;
    if (other && ggml_are_same_shape(other, sum->y) && !is_among(nodes, length, root_of(other)))
        *sum = (struct expert_sum){add, other, length};
    return true;
}

int expert_sum_length(struct ggml_tensor *const *nodes, int count)
{
    struct expert_sum sum;
    return match(nodes, count, &sum) ? sum.length : 0;
}

static const char *lower_sum(struct plan *plan, const struct ggml_tensor *terms,
                             const struct expert_sum *sum)
{
    const struct ggml_tensor *weights = terms->src[1];
    struct step step;
    LOWER(begin_node(plan, &step, QMAT_NODE_WEIGHTED_SUM, sum->y, 0));
    LOWER(take_source(plan, terms->src[0], &step.src[0]));
    LOWER(take_source(plan, weights, &step.src[1]));
    LOWER(take_source(plan, sum->residual, &step.src[2]));
    step.src[1] = view_of(step.src[1], LENGTHS(weights->ne[1], weights->ne[2], 1, 1),
                          LENGTHS(step.src[1].stride[1], step.src[1].stride[2]));
    /* Before ggml 1.0 the allocator may have put the result over the weights, which are then
     * copied. */
    return add_node(plan, &step);
}

int fuse_expert_sum(struct plan *plan, const struct ggml_cgraph *graph, int index)
{
    struct ggml_tensor *const *nodes = &graph->nodes[index];
    const size_t step_count = plan->step_count;
    struct expert_sum sum;
    /* The second try leaves out the residual, for a sum that has other readers. */
    for (int count = graph->n_nodes - index; match(nodes, count, &sum); count = sum.length - 1) {
        if (has_only_results(graph, index, sum.length, sum.y, NULL) &&
            !lower_sum(plan, nodes[0], &sum))
            return sum.length;
        plan->step_count = step_count;
    }
    return 0;
}
