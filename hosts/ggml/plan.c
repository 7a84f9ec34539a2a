/* Walks a graph, and lowers each node or fused run of nodes. */
#include "plan.h"

#include <ggml-impl.h>

const char *why_unsupported(struct adapter *adapter, const struct ggml_tensor *node)
{
    return lower_node(&(struct plan){.adapter = adapter, .dry = true}, node);
}

/* How many nodes from `index` on were lowered as one norm; or 0. */
static int fuse_norm(struct plan *plan, const struct ggml_cgraph *graph, int index)
{
    struct ggml_tensor *const *nodes = &graph->nodes[index];
    const enum ggml_op ops[] = {nodes[0]->op, GGML_OP_MUL, GGML_OP_ADD};
    if (!is_norm(nodes[0]))
        return 0;
    for (int count = 3; count >= 2; count--)
        if (ggml_can_fuse(graph, index, ops, count) &&
            !lower_fused_norm(plan, nodes[0], nodes[1], count == 3 ? nodes[2] : NULL))
            return count;
    return 0;
}

static void add_fallback(struct plan *plan, const struct ggml_tensor *node, const char *why)
{
    if (!fallback_exists()) {
        report(GGML_LOG_LEVEL_ERROR, "cannot compute %s \"%s\": %s", ggml_op_desc(node), node->name,
               why);
        plan->failed = true;
    } else if (plan->adapter->explain) {
        report(GGML_LOG_LEVEL_WARN, "copying %s \"%s\" to the CPU and back: %s", ggml_op_desc(node),
               node->name, why);
    }
    /* A product later in the graph must not pack what this node is about to change. */
    struct store *store = store_of(node);
    if (store && !store_expose(store, node, true))
        plan->failed = true;
    struct step step;
    init_step(&step, STEP_FALLBACK, 0);
    add_step(plan, &step);
}

/* Returns the index of the next node. */
static int lower_at(struct plan *plan, const struct ggml_cgraph *graph, int index)
{
    const struct ggml_tensor *node = graph->nodes[index];
    /* A graph may hold branches that this run does not take. */
    if (is_view_op(node) || ggml_is_empty(node) || !(node->flags & GGML_TENSOR_FLAG_COMPUTE))
        return index + 1;

    const size_t first_step = plan->step_count;
    plan->temporary_used = 0;
    int fused = fuse_router(plan, graph, index);
    if (!fused)
        fused = fuse_norm(plan, graph, index);
    const char *why = fused ? NULL : lower_node(plan, node);
    if (why) {
        plan->step_count = first_step;
        add_fallback(plan, node, why);
    } else {
        plan->temporary_bytes = MAX(plan->temporary_bytes, plan->temporary_used);
    }
    const int end = index + MAX(fused, 1);
    for (size_t i = first_step; i < plan->step_count; i++) {
        plan->steps[i].first_node = index;
        plan->steps[i].end_node = end;
    }
    return end;
}

bool plan_graph(struct plan *plan, const struct ggml_cgraph *graph)
{
    /* Lowering a node may pack or unpack a tensor that earlier steps name, and then it starts over.
     * That ends, since a tensor that has been unpacked is never packed in place again. */
    uint64_t epoch;
    do {
        epoch = plan->adapter->epoch;
        plan->step_count = plan->store_count = plan->temporary_bytes = 0;
        for (int i = 0; i < graph->n_nodes && !plan->failed;)
            i = lower_at(plan, graph, i);
    } while (epoch != plan->adapter->epoch && !plan->failed);
    return !plan->failed;
}

void plan_free(struct plan *plan)
{
    free(plan->steps);
    free(plan->stores);
}
