/* Computes a node with ggml's CPU back end, on host copies of its operands.
 *
 * ggml's scheduler moves a declined node to the CPU, but it cannot move one that writes into memory
 * that is already on the device, such as a KV cache: it aborts. So the adapter accepts those, and
 * they come here. So does any node that turns out not to run once its graph is allocated. */
#include "store.h"

/* This is in libggml, which a program that drives one back end need not have. */
#pragma weak ggml_backend_init_by_type

bool fallback_exists(void)
{
    return ggml_backend_init_by_type != NULL;
}

/* A tensor as the CPU sees it. */
struct mirror {
    struct ggml_tensor tensor;
    void *memory; /* NULL if the tensor was on the host already */
};

/* Fetches only `part`, which counts from the tensor's start. */
static bool fetch(struct mirror *mirror, const struct ggml_tensor *tensor, struct range part)
{
    mirror->tensor = *tensor;
    mirror->tensor.view_src = NULL;
    mirror->tensor.buffer = NULL;
    ggml_backend_buffer_t buffer = root_of(tensor)->buffer;
    if (!buffer || ggml_backend_buffer_is_host(buffer))
        return true;
    mirror->tensor.data = mirror->memory = malloc(MAX(ggml_nbytes(tensor), 1));
    if (!allocated(mirror->memory))
        return false;
    ggml_backend_tensor_get(tensor, (char *) mirror->memory + part.offset, part.offset, part.bytes);
    return true;
}

/* The bytes of its result that a node may write. SET_ROWS has the whole cache as its result, and a
 * token changes one row of it. */
static struct range written_part(const struct ggml_tensor *node, const struct ggml_tensor *indices)
{
    const struct range all = {0, ggml_nbytes(node)};
    if (node->op != GGML_OP_SET_ROWS || !ggml_is_matrix(node) || !ggml_is_contiguous(indices) ||
        ggml_is_empty(indices))
        return all;
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int64_t i = 0; i < ggml_nelements(indices); i++) {
        const int64_t row = indices->type == GGML_TYPE_I64 ? ((const int64_t *) indices->data)[i]
                                                           : ((const int32_t *) indices->data)[i];
        low = MIN(low, row);
        high = MAX(high, row);
    }
    if (low < 0 || high >= node->ne[1])
        return all;
    return (struct range){low * node->nb[1],
                          (high - low) * node->nb[1] + ggml_row_size(node->type, node->ne[0])};
}

static bool run_on_cpu(ggml_backend_t cpu, struct ggml_tensor *node)
{
    struct ggml_context *context = ggml_init((struct ggml_init_params){
        .mem_size = ggml_graph_overhead_custom(1, false), .no_alloc = true});
    if (!allocated(context))
        return false;
    struct ggml_cgraph *graph = ggml_new_graph_custom(context, 1, false);
    ggml_graph_add_node(graph, node);
    const bool ok = ggml_backend_supports_op(cpu, node) &&
                    ggml_backend_graph_compute(cpu, graph) == GGML_STATUS_SUCCESS;
    if (!ok)
        report(GGML_LOG_LEVEL_ERROR, "neither qmat nor ggml's CPU back end can compute %s \"%s\"",
               ggml_op_desc(node), node->name);
    ggml_free(context);
    return ok;
}

/* Whether a source is there only to name the result, so that its bytes need no copy of their own.
 */
static bool names_result(const struct ggml_tensor *node, int source)
{
    return (node->op == GGML_OP_SET_ROWS && source == 2) ||
           (node->op == GGML_OP_CPY && source == 1);
}

bool fallback_compute(const struct adapter *adapter, ggml_backend_t *cpu,
                      const struct ggml_tensor *node)
{
    if (!*cpu)
        *cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    if (!*cpu) {
        report(GGML_LOG_LEVEL_ERROR, "%s \"%s\" needs ggml's CPU back end, which is not loaded",
               ggml_op_desc(node), node->name);
        return false;
    }
    struct mirror result = {0}, sources[GGML_MAX_SRC] = {0};
    bool ok = true;
    for (int i = 0; ok && i < GGML_MAX_SRC; i++)
        if (node->src[i] && !names_result(node, i))
            ok = fetch(&sources[i], node->src[i], (struct range){0, ggml_nbytes(node->src[i])});
    const struct range part = ok ? written_part(node, &sources[1].tensor) : (struct range){0};
    /* A view has bytes that the node leaves alone. */
    ok = ok && fetch(&result, node, node->view_src ? part : (struct range){0});
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (node->src[i])
            result.tensor.src[i] = names_result(node, i) ? &result.tensor : &sources[i].tensor;

    ok = ok && run_on_cpu(*cpu, &result.tensor);
    struct store *store = store_of(adapter, node);
    if (ok && store) {
        const struct range range = {range_of(node).offset + part.offset, part.bytes};
        ok = store_write(store, range, (char *) result.memory + part.offset) &&
             flush_deferred(store, range);
    } else if (ok && result.memory) {
        ggml_backend_tensor_set((struct ggml_tensor *) node, (char *) result.memory + part.offset,
                                part.offset, part.bytes);
    }
    for (int i = 0; i < GGML_MAX_SRC; i++)
        free(sources[i].memory);
    free(result.memory);
    return ok;
}
