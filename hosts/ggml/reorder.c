/* graph_optimize. A list has a barrier only before an op that conflicts with one since the last
 * barrier, and a barrier costs microseconds. ggml orders a graph depth first, so that nearly every
 * node depends on the one before. This sorts the nodes into waves of independent ones: the Q, K and
 * V products; then both ropes and V's cache write; later gate and up.
 *
 * The order must not depend on sizes. ggml's allocator reuses the addresses of an earlier graph
 * with as many nodes, by their index. */
#include "plan.h"

#include <ggml-impl.h>

#include <string.h>

enum {
    LOOKAHEAD = 64, /* nodes; about one layer's attention, or gated delta net */
    MAX_MOVED = 5,  /* nodes of a unit that moves: a norm, its MUL, rope, a view and SET_ROWS */
};

/* Moving a node up makes its result live longer. These are the ops that run side by side in a
 * layer. Copies are left out: in a context shift, each starts a chain of large tensors. */
static bool is_worth_moving(const struct ggml_tensor *node)
{
    switch (node->op) {
    case GGML_OP_MUL_MAT:
    case GGML_OP_MUL_MAT_ID:
    case GGML_OP_ADD:
    case GGML_OP_MUL:
    case GGML_OP_SCALE:
    case GGML_OP_UNARY:
    case GGML_OP_CONCAT:
    case GGML_OP_NORM:
    case GGML_OP_RMS_NORM:
    case GGML_OP_ROPE:
    case GGML_OP_SET_ROWS:
        return true;
    default:
        return is_view_op(node);
    }
}

static bool has_source(const struct ggml_tensor *node, const struct ggml_tensor *source)
{
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (node->src[i] == source)
            return true;
    return false;
}

static bool touches(const struct ggml_tensor *node, const struct ggml_tensor *root)
{
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (node->src[i] && root_of(node->src[i]) == root)
            return true;
    return root_of(node) == root;
}

/* No edge of the graph leads from a cache write to the attention that reads it, so this compares
 * the memory that the nodes use. */
static bool conflict(const struct ggml_tensor *a, const struct ggml_tensor *b)
{
    return !is_view_op(a) && !is_view_op(b) && (touches(a, root_of(b)) || touches(b, root_of(a)));
}

/* A norm stays together with the nodes that may be fused with it. A router, and experts with their
 * sum, stay whole. */
static int unit_length(struct ggml_tensor *const *nodes, int left)
{
    const enum ggml_op tail[] = {GGML_OP_MUL, GGML_OP_ADD};
    const int fused[] = {router_length(nodes, left, NULL), expert_sum_length(nodes, left),
                         norm_rope_length(nodes, left), experts_length(nodes, left)};
    int length = 1;
    for (size_t i = 0; i < sizeof fused / sizeof *fused; i++)
        length = MAX(length, fused[i]);
    if (is_norm(nodes[0]))
        while (length < MIN(left, 3) && nodes[length]->op == tail[length - 1] &&
               has_source(nodes[length], nodes[length - 1]))
            length++;
    return length;
}

/* Nodes [first, end) are the wave. Those from there to the candidate are the ones it would pass. */
static bool can_join(struct ggml_tensor *const *nodes, int first, int end, int candidate,
                     int length)
{
    for (int i = candidate; i < candidate + length; i++)
        for (int j = candidate - 1; j >= first; j--)
            if ((j >= end && has_source(nodes[i], nodes[j])) || conflict(nodes[i], nodes[j]))
                return false;
    return true;
}

/* Before ggml 1.0, a source cannot be kept alive, and the second of two ropes or norms may get the
 * memory of the first one's source. If K's goes first, Q's then waits beside K's next op, which had
 * to wait anyway. */
static bool goes_first(const struct ggml_tensor *node)
{
    return node->op == GGML_OP_ROPE || is_norm(node);
}

/* Returns the end of the wave that starts at `first`. */
static int gather_wave(struct ggml_cgraph *graph, int first)
{
    struct ggml_tensor **nodes = graph->nodes;
    int end = first + unit_length(&nodes[first], graph->n_nodes - first);
    /* Programs take the last node for the graph's output. */
    const int limit = MIN(end + LOOKAHEAD, graph->n_nodes - 1);
    for (int i = end, length; i < limit; i += length) {
        length = unit_length(&nodes[i], graph->n_nodes - i);
        if (i + length == graph->n_nodes || length > MAX_MOVED || !is_worth_moving(nodes[i]) ||
            !can_join(nodes, first, end, i, length))
            continue;
        const int to =
            goes_first(nodes[i]) && can_join(nodes, first, first, i, length) ? first : end;
        struct ggml_tensor *unit[MAX_MOVED];
        memcpy(unit, &nodes[i], length * sizeof(struct ggml_tensor *));
        memmove(&nodes[to + length], &nodes[to], (i - to) * sizeof(struct ggml_tensor *));
        memcpy(&nodes[to], unit, length * sizeof(struct ggml_tensor *));
        end += length;
    }
    return end;
}

/* The allocator would give the memory of one node's dead source to the next node's result, and the
 * two would conflict after all. */
static void keep_sources(struct ggml_tensor *const *nodes, int first, int end,
                         keep_alive_fn *keep_alive, void *data)
{
    int last = first; /* the start of the last unit that takes memory */
    for (int i = first; i < end; i += unit_length(&nodes[i], end - i))
        last = nodes[i]->view_src ? last : i;
    for (int i = first; i < last;) {
        const int unit_start = i, unit_end = i + unit_length(&nodes[i], end - i);
        for (; i < unit_end; i++) {
            for (int s = 0; s < GGML_MAX_SRC && !is_view_op(nodes[i]); s++) {
                struct ggml_tensor *source = nodes[i]->src[s];
                if (source && root_of(source)->op != GGML_OP_NONE &&
                    (i == unit_start || source != nodes[i - 1]) && !has_source(nodes[last], source))
                    keep_alive(data, source, nodes[last]);
            }
        }
    }
}

void reorder_graph(struct ggml_cgraph *graph, keep_alive_fn *keep_alive, void *data)
{
    for (int first = 0, end; first < graph->n_nodes; first = end) {
        end = gather_wave(graph, first);
        if (keep_alive)
            keep_sources(graph->nodes, first, end, keep_alive, data);
    }
    /* A router's results may not lie over its logits. */
    for (int i = 0, length; keep_alive && i < graph->n_nodes; i += MAX(length, 1)) {
        struct ggml_tensor *logits;
        length = router_length(&graph->nodes[i], graph->n_nodes - i, &logits);
        if (length)
            keep_alive(data, logits, graph->nodes[i + length - 1]);
    }
    /* Nor the result of experts on their ids. */
    for (int i = 0; keep_alive && i < graph->n_nodes; i++) {
        const int length = experts_length(&graph->nodes[i], graph->n_nodes - i);
        if (length)
            keep_alive(data, graph->nodes[i]->src[2], graph->nodes[i + length - 1]);
    }
    /* Nor their sum on its weights. */
    for (int i = 0; keep_alive && i < graph->n_nodes; i++) {
        const int length = expert_sum_length(&graph->nodes[i], graph->n_nodes - i);
        if (length)
            keep_alive(data, graph->nodes[i]->src[1], graph->nodes[i + length - 1]);
    }
}
