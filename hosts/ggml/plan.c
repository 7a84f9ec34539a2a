/* Walks a graph, and lowers each node or fused run of nodes. */
#include "plan.h"

#include <ggml-impl.h>

const char *why_unsupported(struct adapter *adapter, const struct ggml_tensor *node)
{
    return lower_node(&(struct plan){.adapter = adapter, .dry = true}, node);
}

bool is_among(struct ggml_tensor *const *nodes, int count, const struct ggml_tensor *tensor)
{
    for (int i = 0; i < count; i++)
        if (nodes[i] == tensor)
            return true;
    return false;
}

bool has_only_results(const struct ggml_cgraph *graph, int index, int length,
                      const struct ggml_tensor *result, const struct ggml_tensor *other)
{
    struct ggml_tensor *const *nodes = &graph->nodes[index];
    for (int i = 0; i < length; i++) {
        const struct ggml_tensor *node = nodes[i];
        const bool inside = is_among(nodes, length, root_of(node));
        if (!is_view_op(node) && (!inside || !(node->flags & GGML_TENSOR_FLAG_COMPUTE)))
            return false;
        if (!inside || node == other || node == result)
            continue;
        int uses = 0;
        for (int later = i + 1; later < length; later++)
            for (int s = 0; s < GGML_MAX_SRC; s++)
                uses += nodes[later]->src[s] == node;
        if (node->flags & GGML_TENSOR_FLAG_OUTPUT ||
            uses != ggml_node_get_use_count(graph, index + i))
            return false;
    }
    return true;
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
    struct store *store = store_of(plan->adapter, node);
    if (store && !store_expose(store, node, true))
        plan->failed = true;
    struct step step;
    init_step(&step, STEP_FALLBACK, 0);
    add_step(plan, &step);
}

/* Those that GGML_QMAT_FUSION=0 turns off. */
static int (*const fusions[])(struct plan *plan, const struct ggml_cgraph *graph, int index) = {
    fuse_experts, fuse_expert_sum, fuse_norm_rope, fuse_products};

/* Returns the index of the next node. */
static int lower_at(struct plan *plan, const struct ggml_cgraph *graph, int index)
{
    const struct ggml_tensor *node = graph->nodes[index];
    if (!is_computed(node))
        return index + 1;

    const size_t first_step = plan->step_count;
    plan->temporary_used = 0;
    int fused = fuse_router(plan, graph, index);
    for (size_t i = 0; i < sizeof fusions / sizeof *fusions && plan->adapter->fusion && !fused; i++)
        fused = fusions[i](plan, graph, index);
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

static bool depends_on(const struct step *step, const struct step *earlier)
{
    for (int i = 0; i < STEP_SOURCES; i++)
        if (step_writes(earlier, &step->src[i]) || step_writes(step, &earlier->src[i]))
            return true;
    return step_writes(earlier, &step->dst) || step_writes(earlier, &step->dst2);
}

size_t stage_end(const struct plan *plan, size_t first)
{
    const struct step *steps = plan->steps;
    size_t end = first + 1 + steps[first].outputs;
    while (end < plan->step_count && steps[first].kind != STEP_FALLBACK &&
           steps[end].kind != STEP_FALLBACK) {
        const size_t next = end + 1 + steps[end].outputs;
        for (size_t i = end; i < next; i++)
            for (size_t j = first; j < end; j++)
                if (depends_on(&steps[i], &steps[j]))
                    return end;
        end = next;
    }
    return end;
}
