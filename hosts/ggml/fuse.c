/* Finds fused products in a graph: MUL_MATs on one input, the RMS norm that makes it, and the bias,
 * GLU, rope, residual and cache write after each. reorder.c has made those nodes adjacent.
 *
 * A group takes in the nodes that follow it until one does not fit, so nothing runs between its
 * first node and its last. A value stays in registers only if its one reader is in the group. Each
 * node is first lowered alone, which checks its parameters, and its step is then merged.
 *
 * ggml's allocator knows nothing of this, and may have put a result over a source that it takes for
 * dead. qmat allows that for the input and the residual, and refuses the group otherwise. */
#include "plan.h"

#include <ggml-impl.h>

#include <string.h>

/* The steps of an epilogue, in qmat's order. */
enum progress {
    AFTER_PRODUCT,
    AFTER_BIAS,
    AFTER_GATE,
    AFTER_ROPE,
    AFTER_RESIDUAL,
    AFTER_STORE,
};

struct chain {
    const struct ggml_tensor *last; /* its latest node */
    enum progress progress;
    uint64_t m;
};

struct group {
    struct plan *plan;
    const struct ggml_cgraph *graph;
    int first, end;                  /* its nodes, and views in between */
    const struct ggml_tensor *input; /* of the products */
    int products, merged;            /* counts of nodes */
    struct step norm;                /* as a node of its own */
    struct step steps[1 + QMAT_MAX_FUSED_OUTPUTS];
    struct chain chains[QMAT_MAX_FUSED_OUTPUTS];
};

static bool is_matrix(const struct ggml_tensor *tensor)
{
    return tensor->ne[2] == 1 && tensor->ne[3] == 1;
}

/* Its index among the nodes from the group's first to `end`, or -1. */
static int index_of(const struct group *group, const struct ggml_tensor *tensor, int end)
{
    while (--end >= group->first)
        if (group->graph->nodes[end] == tensor)
            return end;
    return -1;
}

static bool has_readers(const struct group *group, int index, int readers)
{
    return index >= 0 && ggml_node_get_use_count(group->graph, index) == readers &&
           !(group->graph->nodes[index]->flags & GGML_TENSOR_FLAG_OUTPUT);
}

/* The output whose value `source` of node `reader` is, maybe reshaped, if nothing else reads it; or
 * -1. A node in place has to write its result, which may be the state of a model. */
static int output_behind(const struct group *group, const struct ggml_tensor *source, int reader)
{
    for (; has_readers(group, index_of(group, source, reader), 1); source = source->src[0]) {
        for (int i = 0; i < group->steps[0].outputs; i++)
            if (group->chains[i].last == source)
                return source->view_src ? -1 : i;
        if ((source->op != GGML_OP_RESHAPE && source->op != GGML_OP_VIEW) ||
            !ggml_is_contiguous(source) || source->data != source->src[0]->data ||
            ggml_nelements(source) != ggml_nelements(source->src[0]))
            break;
    }
    return -1;
}

/* Whether a node's sources, but for `own`, are in memory before the group starts. */
static bool reads_older_sources(const struct group *group, int index, const struct ggml_tensor *own)
{
    const struct ggml_tensor *node = group->graph->nodes[index];
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        const struct ggml_tensor *source = node->src[i];
        while (source && source != own && is_view_op(source) && source->src[0])
            source = source->src[0];
        if (source && source != own && !is_view_op(source) && index_of(group, source, index) >= 0)
            return false;
    }
    return true;
}

static bool add_product(struct group *group, const struct ggml_tensor *node)
{
    struct step *head = &group->steps[0], product;
    /* What has been written in place may be its input. */
    for (int i = 0; i < head->outputs; i++)
        if (group->chains[i].last->view_src)
            return false;
    if (node->src[1] != group->input || head->outputs == QMAT_MAX_FUSED_OUTPUTS ||
        !is_matrix(node) || !lower_alone(group->plan, node, &product) || !product.weights ||
        (head->outputs && product.precision != head->precision))
        return false;
    head->precision = product.precision;
    if (!head->src[FUSED_X].size)
        head->src[FUSED_X] = product.src[1];
    group->chains[head->outputs] = (struct chain){node, AFTER_PRODUCT, node->ne[0]};
    struct step *output = &group->steps[++head->outputs];
    init_step(output, STEP_FUSED_OUTPUT, 0);
    output->weights = product.weights;
    output->dst = product.dst;
    group->products++;
    return true;
}

/* Each of the next four merges a node's step into an output, and returns the progress that this
 * makes; or AFTER_PRODUCT, if it does not fit. */

static enum progress merge_add(struct step *output, const struct chain *chain,
                               const struct ggml_tensor *node, const struct step *add, int other)
{
    const struct ggml_tensor *addend = node->src[other];
    const bool is_whole = ggml_are_same_shape(addend, node);
    if (!is_matrix(node) || !is_matrix(addend) || (uint64_t) node->ne[0] != chain->m ||
        addend->ne[0] != node->ne[0] || !ggml_are_same_shape(node->src[!other], node) ||
        !has_dense_rows(&add->src[other]))
        return AFTER_PRODUCT;
    /* With one token the shapes are the same, and a bias is known by being a weight. */
    const bool is_weight = root_of(addend)->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
    if (chain->progress == AFTER_PRODUCT && addend->ne[1] == 1 && (is_weight || !is_whole)) {
        output->src[FUSED_BIAS] = add->src[other];
        return AFTER_BIAS;
    }
    if (chain->progress >= AFTER_RESIDUAL || !is_whole)
        return AFTER_PRODUCT;
    output->src[FUSED_RESIDUAL] = add->src[other];
    return AFTER_RESIDUAL;
}

static enum progress merge_gate(struct step *output, const struct chain *chain,
                                const struct step *gate, const struct chain *gate_chain,
                                const struct step *glu)
{
    if (chain->progress > AFTER_BIAS || gate_chain->progress > AFTER_BIAS ||
        glu->dst.shape[0] != chain->m || gate_chain->m != chain->m ||
        glu->dst.shape[2] * glu->dst.shape[3] != 1)
        return AFTER_PRODUCT;
    output->gate = gate->weights;
    output->src[FUSED_GATE_BIAS] = gate->src[FUSED_BIAS];
    memcpy(&output->params, &glu->params, sizeof glu->params);
    return AFTER_GATE;
}

static enum progress merge_rope(struct step *output, const struct chain *chain, struct step *rope)
{
    uint64_t *shape = rope->dst.shape;
    if (chain->progress > AFTER_BIAS || shape[0] * shape[1] != chain->m || shape[3] != 1 ||
        rope->src[1].shape[0] != shape[2] || rope->src[1].shape[1] != 1 || rope->params.rope.offset)
        return AFTER_PRODUCT;
    output->head_size = shape[0];
    output->src[FUSED_POSITIONS] = rope->src[1];
    output->src[FUSED_FACTORS] = rope->src[2];
    memcpy(&output->params, &rope->params, sizeof rope->params);
    /* The result as [m, n]. It is contiguous. */
    shape[0] = chain->m, shape[1] = shape[2], shape[2] = 1;
    memset(rope->dst.stride, 0, sizeof rope->dst.stride);
    return AFTER_ROPE;
}

static enum progress merge_store(struct step *output, const struct chain *chain,
                                 const struct ggml_tensor *node, const struct step *set_rows)
{
    /* No plugin fuses quantizing, and qmat would need memory of its own for the rows. */
    if (!is_matrix(node) || (uint64_t) node->ne[0] != chain->m || ggml_is_quantized(node->type) ||
        !has_dense_rows(&set_rows->src[1]))
        return AFTER_PRODUCT;
    output->src[FUSED_INDICES] = set_rows->src[1];
    return AFTER_STORE;
}

static void remove_output(struct group *group, int index)
{
    const size_t later = --group->steps[0].outputs - index;
    memmove(&group->steps[1 + index], &group->steps[2 + index], later * sizeof *group->steps);
    memmove(&group->chains[index], &group->chains[index + 1], later * sizeof *group->chains);
}

static bool add_to_epilogue(struct group *group, int index)
{
    const struct ggml_tensor *node = group->graph->nodes[index];
    const bool is_glu = node->op == GGML_OP_GLU, is_store = node->op == GGML_OP_SET_ROWS;
    if (node->op != GGML_OP_ADD && node->op != GGML_OP_ROPE && !is_glu && !is_store)
        return false;
    /* The source that continues an output. A GLU's is the second, and its first is the gate. */
    const int first = output_behind(group, node->src[0], index);
    const int own = is_glu || (node->op == GGML_OP_ADD && first < 0);
    const int which = own ? output_behind(group, node->src[1], index) : first;
    struct step step;
    if (which < 0 || (is_glu ? first < 0 : !reads_older_sources(group, index, node->src[own])) ||
        (!is_store && (node->type != GGML_TYPE_F32 || !ggml_is_contiguous(node))) ||
        !lower_alone(group->plan, node, &step))
        return false;

    struct step *output = &group->steps[1 + which];
    struct chain *chain = &group->chains[which];
    enum progress progress = AFTER_PRODUCT;
    if (step.opcode == QMAT_NODE_ADD)
        progress = merge_add(output, chain, node, &step, !own);
    else if (step.opcode == QMAT_NODE_GLU)
        progress =
            merge_gate(output, chain, &group->steps[1 + first], &group->chains[first], &step);
    else if (step.opcode == QMAT_NODE_ROPE)
        progress = merge_rope(output, chain, &step);
    else if (step.opcode == QMAT_NODE_SET_ROWS)
        progress = merge_store(output, chain, node, &step);
    if (progress == AFTER_PRODUCT)
        return false;
    output->dst = step.dst;
    chain->last = node;
    chain->progress = progress;
    if (is_glu)
        remove_output(group, first);
    return true;
}

/* Takes in an RMS norm, and its MUL if it has one. */
static bool begin_with_norm(struct group *group)
{
    struct plan *plan = group->plan;
    struct ggml_tensor *const *nodes = &group->graph->nodes[group->first];
    const enum ggml_op ops[] = {GGML_OP_RMS_NORM, GGML_OP_MUL};
    const bool weighted = ggml_can_fuse(group->graph, group->first, ops, 2);
    const size_t first = plan->step_count;
    struct step *head = &group->steps[0], *norm = &group->norm;
    if (!is_matrix(nodes[0]) || nodes[0]->view_src || nodes[weighted]->view_src ||
        nodes[0]->type != GGML_TYPE_F32 ||
        !take_back(plan, first,
                   weighted ? lower_fused_norm(plan, nodes[0], nodes[1], NULL)
                            : lower_node(plan, nodes[0]),
                   norm))
        return false;
    head->src[FUSED_X] = norm->src[0];
    head->src[FUSED_NORM_WEIGHT] = norm->src[1];
    memcpy(&head->params, &norm->params, sizeof norm->params);
    group->input = nodes[weighted];
    group->merged = 1 + weighted;
    group->end += group->merged;
    return true;
}

/* A program that stops a graph at a product, as llama-imatrix does, goes on to read its input. */
static bool can_drop_input(const struct group *group)
{
    const struct ggml_cgraph *graph = group->graph;
    return has_readers(group, index_of(group, group->input, group->end), group->products) &&
           !(group->end == graph->n_nodes && graph->nodes[group->end - 1]->op == GGML_OP_MUL_MAT);
}

/* A norm with later readers, as before a router, must be written. If the products norm their input
 * too, they run beside it and not after it. */
static bool is_worth_norming_twice(const struct group *group)
{
    const struct ggml_cgraph *graph = group->graph;
    int next = group->end;
    while (next < graph->n_nodes && !is_computed(graph->nodes[next]))
        next++;
    /* A reader that comes next may be a step of the epilogue. */
    if (!group->plan->adapter->overlaps_ops || next == graph->n_nodes ||
        graph->nodes[next]->src[0] == group->input || graph->nodes[next]->src[1] == group->input)
        return false;
    const struct step *norm = &group->norm;
    bool overlaps = step_writes(norm, &norm->src[0]);
    for (int i = 1; i <= group->steps[0].outputs; i++)
        overlaps |= step_writes(&group->steps[i], &norm->src[0]);
    return !overlaps;
}

int fuse_products(struct plan *plan, const struct ggml_cgraph *graph, int index)
{
    const struct ggml_tensor *start = graph->nodes[index];
    const bool with_norm = start->op == GGML_OP_RMS_NORM;
    if (!with_norm && start->op != GGML_OP_MUL_MAT)
        return 0;
    struct group group = {plan, graph, index, index, .input = start->src[1]};
    init_step(group.steps, STEP_FUSED, 0);
    if (with_norm && !begin_with_norm(&group))
        return 0;
    for (int i = group.end; i < graph->n_nodes; i++) {
        const struct ggml_tensor *node = graph->nodes[i];
        if (!is_computed(node))
            continue;
        if (!(node->op == GGML_OP_MUL_MAT ? add_product(&group, node) : add_to_epilogue(&group, i)))
            break;
        group.merged++;
        group.end = i + 1;
    }
    const bool writes_norm = with_norm && !can_drop_input(&group);
    if (group.products == 0 || group.merged == 1 ||
        (writes_norm && !is_worth_norming_twice(&group)))
        return 0;

    struct fused_call call;
    if (qmat_device_supports_fused_mul_mat(plan->adapter->device, fused_of(group.steps, &call)) !=
        QMAT_OK)
        return 0;
    if (writes_norm)
        add_step(plan, &group.norm);
    for (int i = 0; i <= group.steps[0].outputs; i++)
        add_step(plan, &group.steps[i]);
    return group.end - index;
}

const struct qmat_fused_mul_mat *fused_of(const struct step *head, struct fused_call *call)
{
    call->op =
        *QMAT_PARAMS(qmat_fused_mul_mat, .precision = head->precision, .x = &head->src[FUSED_X],
                     .norm = head->params.size ? &head->params.norm : NULL,
                     .norm_weight = if_present(&head->src[FUSED_NORM_WEIGHT]));
    for (int i = 0; i < head->outputs; i++) {
        const struct step *step = &head[1 + i];
        struct qmat_fused_output *output = &call->outputs[i];
        *output = *QMAT_PARAMS(qmat_fused_output, .weights = step->weights, .y = &step->dst,
                               .bias = if_present(&step->src[FUSED_BIAS]), .gate = step->gate,
                               .residual = if_present(&step->src[FUSED_RESIDUAL]),
                               .indices = if_present(&step->src[FUSED_INDICES]));
        if (step->gate) {
            output->gate_bias = if_present(&step->src[FUSED_GATE_BIAS]);
            output->activation = &step->params.activation;
        } else if (step->head_size) {
            output->rope = &step->params.rope;
            output->head_size = step->head_size;
            output->positions = &step->src[FUSED_POSITIONS];
            output->factors = if_present(&step->src[FUSED_FACTORS]);
        }
        call->op.outputs[i] = output;
    }
    return &call->op;
}
