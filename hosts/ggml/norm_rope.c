/* Recognises the norm and rope of each head, as in Qwen3 and Gemma 3, and lowers them as one node:
 *
 *   y = ROPE(MUL(RMS_NORM(x), weight))
 *   SET_ROWS(cache, VIEW(y), indices), for keys; or SCALE(y), for Gemma's queries */
#include "nodes.h"

#include <ggml-impl.h>

#include <math.h>

enum {
    NORM,
    MUL,
    ROPE,
    VIEW,
    STORE,
    SCALE = VIEW,
};

/* Whether the view has a token's heads in one row, which the store puts in a cache of floats. */
static bool stores_tokens(const struct ggml_tensor *rope, const struct ggml_tensor *view,
                          const struct ggml_tensor *store)
{
    return (view->op == GGML_OP_VIEW || view->op == GGML_OP_RESHAPE) && view->src[0] == rope &&
           view->view_offs == rope->view_offs && ggml_is_contiguous(rope) &&
           ggml_is_contiguous(view) && ggml_nelements(view) == ggml_nelements(rope) &&
           view->ne[0] == rope->ne[0] * rope->ne[1] && store->op == GGML_OP_SET_ROWS &&
           store->src[0] == view && ggml_is_matrix(store) && !ggml_is_quantized(store->type);
}

int norm_rope_length(struct ggml_tensor *const *nodes, int count)
{
    if (count <= ROPE || nodes[NORM]->op != GGML_OP_RMS_NORM || nodes[MUL]->op != GGML_OP_MUL ||
        nodes[MUL]->src[0] != nodes[NORM] || nodes[ROPE]->op != GGML_OP_ROPE ||
        nodes[ROPE]->src[0] != nodes[MUL])
        return 0;
    if (count > SCALE && nodes[SCALE]->op == GGML_OP_SCALE && nodes[SCALE]->src[0] == nodes[ROPE])
        return SCALE + 1;
    return count > STORE && stores_tokens(nodes[ROPE], nodes[VIEW], nodes[STORE]) ? STORE + 1
                                                                                  : ROPE + 1;
}

static bool take_store(struct plan *plan, const struct ggml_cgraph *graph, int index,
                       struct step *step)
{
    struct ggml_tensor *const *nodes = &graph->nodes[index];
    struct step store;
    if (!has_only_results(graph, index, STORE, nodes[VIEW], NULL) ||
        ggml_node_get_use_count(graph, index + VIEW) != 1 ||
        nodes[VIEW]->flags & GGML_TENSOR_FLAG_OUTPUT || !is_computed(nodes[STORE]) ||
        !lower_alone(plan, nodes[STORE], &store))
        return false;
    const int64_t *heads = nodes[ROPE]->ne;
    step->src[4] = store.src[1];
    step->dst = view_of(store.dst, LENGTHS(heads[0], heads[1], store.dst.shape[1], 1),
                        LENGTHS(0, 0, store.dst.stride[1]));
    return true;
}

/* Rope's magnitude scales the channels that it rotates. */
static bool take_scale(struct plan *plan, const struct ggml_cgraph *graph, int index,
                       struct step *step)
{
    const struct ggml_tensor *node = graph->nodes[index + SCALE];
    struct step scale;
    if (!has_only_results(graph, index, SCALE + 1, node, NULL) || !lower_alone(plan, node, &scale))
        return false;
    step->params.rope.magnitude *= scale.params.scale.scale;
    step->dst = scale.dst;
    return step->params.rope.dims == node->ne[0] && isnormal(step->params.rope.magnitude) &&
           scale.params.scale.bias == 0;
}

int fuse_norm_rope(struct plan *plan, const struct ggml_cgraph *graph, int index)
{
    struct ggml_tensor *const *nodes = &graph->nodes[index];
    const int length = norm_rope_length(nodes, graph->n_nodes - index);
    const size_t first = plan->step_count;
    struct step norm, step, longer;
    if (!length || !has_only_results(graph, index, ROPE + 1, nodes[ROPE], NULL) ||
        !take_back(plan, first, lower_fused_norm(plan, nodes[NORM], nodes[MUL], NULL), &norm) ||
        !lower_alone(plan, nodes[ROPE], &step))
        return 0;
    step.opcode = QMAT_NODE_NORM_ROPE;
    step.params.rope.epsilon = norm.params.norm.epsilon;
    step.src[0] = norm.src[0];
    step.src[3] = norm.src[1];
    memcpy(&longer, &step, sizeof step);
    if (length > ROPE + 1 &&
        (length > STORE ? take_store : take_scale)(plan, graph, index, &longer) &&
        !try_node(plan, &longer))
        return length;
    return try_node(plan, &step) ? 0 : ROPE + 1;
}
