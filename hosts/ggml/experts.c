/* Recognises the feed-forward part of a mixture of experts, and lowers it as one op. llama.cpp
 * builds these nodes, where any product may be followed by an ADD_ID of its biases:
 *
 *   hidden = GLU(MUL_MAT_ID(gate, x, ids), MUL_MAT_ID(up, x, ids))
 *   the sum of expert_sum.c, over MUL_MAT_ID(down, hidden, ids) */
#include "nodes.h"

#include <ggml-impl.h>

/* ggml has set memory aside for the values in between, and qmat takes its own beside that. */
#define MAX_TERM_BYTES (256 << 20)

enum {
    GATE,
    UP,
    DOWN,
    MATRICES,
};

struct experts {
    const struct ggml_tensor *products[MATRICES], *biased[MATRICES]; /* the latter may be NULL */
    const struct ggml_tensor *glu;
    int sum_at; /* the index of the sum's first node */
};

struct cursor {
    struct ggml_tensor *const *nodes;
    int next, count;
};

static const struct ggml_tensor *take(struct cursor *at, enum ggml_op op)
{
    return at->next < at->count && at->nodes[at->next]->op == op ? at->nodes[at->next++] : NULL;
}

/* Gives the product's value, or NULL. */
static const struct ggml_tensor *take_product(struct cursor *at, struct experts *it, int matrix)
{
    const struct ggml_tensor *product = it->products[matrix] = take(at, GGML_OP_MUL_MAT_ID);
    const struct ggml_tensor *biased = it->biased[matrix] = take(at, GGML_OP_ADD_ID);
    if (!product || product->src[2] != it->products[GATE]->src[2])
        return NULL;
    return !biased                                                          ? product
           : biased->src[0] == product && biased->src[2] == product->src[2] ? biased
                                                                            : NULL;
}

static bool match(struct ggml_tensor *const *nodes, int count, struct experts *it)
{
    struct cursor at = {nodes, 0, count};
    const struct ggml_tensor *gate = take_product(&at, it, GATE);
    const struct ggml_tensor *up = gate ? take_product(&at, it, UP) : NULL;
    it->glu = take(&at, GGML_OP_GLU);
    const struct ggml_tensor *down = up && it->glu ? take_product(&at, it, DOWN) : NULL;
    it->sum_at = at.next;
    return down && at.next < count && nodes[at.next]->src[0] == down && it->glu->src[0] == gate &&
           it->glu->src[1] == up && it->products[DOWN]->src[1] == it->glu &&
           it->products[UP]->src[1] == nodes[0]->src[1] && nodes[0]->src[1]->ne[1] == 1;
}

int experts_length(struct ggml_tensor *const *nodes, int count)
{
    struct experts it;
    if (!match(nodes, count, &it))
        return 0;
    const int length = expert_sum_length(&nodes[it.sum_at], count - it.sum_at);
    return length ? it.sum_at + length : 0;
}

/* Each node is first lowered alone, which checks its parameters. */
static bool merge_products(struct plan *plan, const struct experts *it, struct step *step)
{
    const qmat_weights **weights[MATRICES] = {&step->gate, &step->weights, &step->down};
    struct step part;
    for (int i = 0; i < MATRICES; i++) {
        if (!lower_alone(plan, it->products[i], &part) || !part.weights ||
            (i != GATE && part.precision != step->precision))
            return false;
        *weights[i] = part.weights;
        if (i == GATE) {
            const struct qmat_tensor *x = &part.src[1];
            step->precision = part.precision;
            step->src[EXPERTS_X] =
                view_of(*x, LENGTHS(x->shape[0], x->shape[2], 1, 1), LENGTHS(0, x->stride[2]));
            step->src[EXPERTS_IDS] = part.src[2];
        }
        if (!it->biased[i])
            continue;
        if (!lower_alone(plan, it->biased[i], &part))
            return false;
        step->src[EXPERTS_BIASES + i] = part.src[1];
    }
    if (!lower_alone(plan, it->glu, &part))
        return false;
    memcpy(&step->params, &part.params, sizeof part.params);
    return true;
}

int fuse_experts(struct plan *plan, const struct ggml_cgraph *graph, int index)
{
    struct ggml_tensor *const *nodes = &graph->nodes[index];
    struct experts it;
    struct step step, sum;
    init_step(&step, STEP_EXPERTS, 0);
    if (!match(nodes, graph->n_nodes - index, &it) ||
        ggml_nbytes(it.products[DOWN]) > MAX_TERM_BYTES || !merge_products(plan, &it, &step))
        return 0;
    const size_t first = plan->step_count;
    const int length = it.sum_at + fuse_expert_sum(plan, graph, index + it.sum_at);
    if (!take_back(plan, first, NULL, &sum) ||
        !has_only_results(graph, index, length, nodes[length - 1], NULL))
        return 0;
    step.src[EXPERTS_ROUTER_WEIGHTS] = sum.src[1];
    step.src[EXPERTS_RESIDUAL] = sum.src[2];
    step.dst = sum.dst;
    /* Before ggml 1.0 the allocator may have put the result over the ids, which qmat refuses. */
    const struct qmat_experts op = experts_of(&step);
    if (qmat_device_supports_experts(plan->adapter->device, &op) != QMAT_OK)
        return 0;
    add_step(plan, &step);
    return length;
}

struct qmat_experts experts_of(const struct step *step)
{
    const struct qmat_tensor *src = step->src;
    return *QMAT_PARAMS(qmat_experts, .precision = step->precision, .x = &src[EXPERTS_X],
                        .ids = &src[EXPERTS_IDS], .router_weights = &src[EXPERTS_ROUTER_WEIGHTS],
                        .gate = step->gate, .up = step->weights,
                        .activation = &step->params.activation, .down = step->down, .y = &step->dst,
                        .gate_biases = if_present(&src[EXPERTS_BIASES + GATE]),
                        .up_biases = if_present(&src[EXPERTS_BIASES + UP]),
                        .down_biases = if_present(&src[EXPERTS_BIASES + DOWN]),
                        .residual = if_present(&src[EXPERTS_RESIDUAL]));
}
