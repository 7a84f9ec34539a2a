/* record DEVICE OP TYPE PRECISION N... records ops on layers of real models, and runs none. It
 * prints the plugin for each type, and tells the driver the name of each kernel, which that prints
 * with what it was asked for. TYPE and PRECISION are patterns. The OP "nodes" is every node but
 * attention, in f32, and "fused" is a fused product with every kind of epilogue. "fused-experts"
 * is the experts of a layer as one op. For "attention", TYPE is that of the cache. */
#include "record.h"

#include "core/common/status.h"
#include "tools/harness/matrices.h"
#include "tools/harness/util.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPERTS 16
#define USED 4

struct request {
    qmat_device *device;
    qmat_buffer *buffer;
    qmat_list *list;
    enum qmat_op_kind op;
    bool nodes, fused, attention;
    const char *types, *precisions;
    char **ns;
};

static _Thread_local char compiling[64];

const char *described_kernel(void)
{
    return compiling;
}

static void follow_log(void *data, enum qmat_log_level level, const char *message)
{
    (void) data;
    if (sscanf(message, "compiling %63[^\n]", compiling) == 1)
        *strstr(compiling, " as ") = '\0';
    else if (level <= QMAT_LOG_INFO)
        printf("log %s\n", message);
}

#define TENSOR(place, TYPE, ...)                                                            \
    QMAT_PARAMS(qmat_tensor, .buffer = request->buffer, .offset = (uint64_t) (place) << 28, \
                .type = (TYPE), .dims = 3, .shape = {__VA_ARGS__})

static enum qmat_status record_fused(const struct request *request, const struct matrices *w,
                                     const qmat_weights *weights, uint64_t n,
                                     enum qmat_precision precision)
{
    const uint64_t k = w->shape[0], m = w->shape[1];
    const struct qmat_tensor *ids = TENSOR(0, QMAT_TYPE_I32, n, 1, 1);
    const struct qmat_tensor *y = TENSOR(2, QMAT_TYPE_F32, m, n, 1);
    struct qmat_tensor *cache = TENSOR(1, QMAT_TYPE_F16, m, n, 1);
    cache->offset += 1 << 27;
#define OUTPUT(Y, ...) QMAT_PARAMS(qmat_fused_output, .weights = weights, .y = (Y), __VA_ARGS__)
    const struct qmat_fused_output *outputs[] = {
        OUTPUT(TENSOR(1, QMAT_TYPE_F32, m, n, 1), .gate = weights,
               .activation = QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_SILU)),
        OUTPUT(y, .residual = y),
        OUTPUT(cache, .head_size = 32, .positions = ids, .indices = ids,
               .rope =
                   QMAT_PARAMS(qmat_rope_params, .layout = QMAT_ROPE_NEOX, .dims = 32, .base = 2)),
    };
    return qmat_list_fused_mul_mat(request->list,
                                   QMAT_PARAMS(qmat_fused_mul_mat, .precision = precision,
                                               .x = TENSOR(0, QMAT_TYPE_F32, k, n, 1),
                                               .norm = QMAT_PARAMS(qmat_norm_params, .epsilon = 1),
                                               .outputs = {outputs[0], outputs[1], outputs[2]}));
}

/* `weights` are up, and the gate. */
static enum qmat_status record_experts(const struct request *request, const struct matrices *w,
                                       const qmat_weights *weights, uint64_t n,
                                       enum qmat_precision precision)
{
    const uint64_t k = w->shape[0], hidden = w->shape[1];
    const struct qmat_tensor *y = TENSOR(1, QMAT_TYPE_F32, k, n, 1);
    qmat_weights *down = NULL;
    TRY(matrices_upload(request->device, &(struct matrices){w->type, {hidden, k, EXPERTS, 1}, NULL},
                        QMAT_OP_MUL_MAT_ID, precision, &down));
    const enum qmat_status status = qmat_list_experts(
        request->list,
        QMAT_PARAMS(qmat_experts, .precision = precision, .x = TENSOR(0, QMAT_TYPE_F32, k, n, 1),
                    .ids = TENSOR(2, QMAT_TYPE_I32, USED, n, 1),
                    .router_weights = TENSOR(2, QMAT_TYPE_F32, USED, n, 1), .gate = weights,
                    .up = weights, .down = down, .y = y, .residual = y,
                    .activation =
                        QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_SILU)));
    qmat_weights_destroy(down);
    return status;
}

static enum qmat_status record_op(const struct request *request, const struct matrices *w,
                                  const qmat_weights *weights, uint64_t n,
                                  enum qmat_precision precision)
{
    const uint64_t k = w->shape[0];
    const uint64_t m = w->shape[1];
    TRY(qmat_list_reset(request->list));
    if (request->fused && request->op == QMAT_OP_MUL_MAT_ID)
        return m % 256 ? QMAT_OK : record_experts(request, w, weights, n, precision);
    if (request->fused)
        return record_fused(request, w, weights, n, precision);
    if (request->op == QMAT_OP_MUL_MAT_ID)
        return qmat_list_mul_mat_id(
            request->list,
            QMAT_PARAMS(qmat_mul_mat_id, .weights = weights, .x = TENSOR(0, QMAT_TYPE_F32, k, 1, n),
                        .y = TENSOR(1, QMAT_TYPE_F32, m, USED, n),
                        .ids = TENSOR(2, QMAT_TYPE_I32, USED, n, 1), .precision = precision));
    return qmat_list_mul_mat(
        request->list, QMAT_PARAMS(qmat_mul_mat, .weights = weights,
                                   .w = weights ? NULL : TENSOR(2, w->type, k, m, 1),
                                   .x = TENSOR(0, QMAT_TYPE_F32, k, n, 1),
                                   .y = TENSOR(1, QMAT_TYPE_F32, m, n, 1), .precision = precision));
}

static enum qmat_status record_layer(const struct request *request, const struct matrices *w)
{
    qmat_weights *weights = NULL;
    if (request->op != QMAT_OP_MUL_MAT_PLAIN)
        TRY(matrices_upload(request->device, w, request->op, QMAT_PRECISION_EXACT, &weights));
    enum qmat_status status = QMAT_OK;
    for (int precision = QMAT_PRECISION_FAST; precision <= QMAT_PRECISION_EXACT; precision++) {
        const bool wanted = fnmatch(request->precisions, precision_name(precision), 0) == 0;
        for (char **n = request->ns; wanted && *n && status == QMAT_OK; n++)
            status = record_op(request, w, weights, strtoull(*n, NULL, 10), precision);
    }
    qmat_weights_destroy(weights);
    return status;
}

/* Each node on n rows of d elements, which are their own result where that is allowed. */
static enum qmat_status record_nodes(const struct request *request, uint64_t d, uint64_t n)
{
    const struct qmat_tensor *x = TENSOR(0, QMAT_TYPE_F32, d, n, 1);
    const struct qmat_tensor *y = TENSOR(1, QMAT_TYPE_F32, d, n, 1);
    const struct qmat_tensor *heads = TENSOR(0, QMAT_TYPE_F32, d, 1, n);
    const struct qmat_tensor *indices = TENSOR(2, QMAT_TYPE_I32, n, 1, 1);
    const struct qmat_tensor *keys = TENSOR(0, QMAT_TYPE_F32, 32, 1, n);
    const struct qmat_tensor *gates = TENSOR(0, QMAT_TYPE_F32, 1, 1, n);
    const struct qmat_tensor *state = TENSOR(2, QMAT_TYPE_F32, 32, d, 1);
    struct qmat_tensor transposed = *x;
    transposed.stride[0] = n * sizeof(float);
    transposed.stride[1] = sizeof(float);
    const void *silu = QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_SILU);
    const void *norm = QMAT_PARAMS(qmat_norm_params, .epsilon = 1);
    const void *rope = QMAT_PARAMS(qmat_rope_params, .dims = (uint32_t) d, .base = 1e4F);
    const struct qmat_node nodes[] = {
        {.opcode = QMAT_NODE_COPY, .src = {&transposed}, .dst = y},
        {.opcode = QMAT_NODE_GET_ROWS, .src = {x, indices}, .dst = y},
        {.opcode = QMAT_NODE_SET_ROWS,
         .src = {x, indices},
         .dst = TENSOR(1, QMAT_TYPE_Q8_0, d, n, 1)},
        {.opcode = QMAT_NODE_ADD, .src = {x, y}, .dst = x},
        {.opcode = QMAT_NODE_MUL, .src = {x, y}, .dst = x},
        {.opcode = QMAT_NODE_SCALE,
         .src = {x},
         .dst = x,
         .params = QMAT_PARAMS(qmat_scale_params, .scale = 2)},
        {.opcode = QMAT_NODE_ACTIVATION, .src = {x}, .dst = x, .params = silu},
        {.opcode = QMAT_NODE_GLU, .src = {x, y}, .dst = x, .params = silu},
        {.opcode = QMAT_NODE_RMS_NORM, .src = {x}, .dst = x, .params = norm},
        {.opcode = QMAT_NODE_LAYER_NORM, .src = {x}, .dst = x, .params = norm},
        {.opcode = QMAT_NODE_ROPE, .src = {heads, indices}, .dst = heads, .params = rope},
        {.opcode = QMAT_NODE_NORM_ROPE,
         .src = {TENSOR(0, QMAT_TYPE_F32, MIN(d, 256), 8, MIN(n, 512)),
                 TENSOR(2, QMAT_TYPE_I32, MIN(n, 512), 1, 1)},
         .dst = TENSOR(1, QMAT_TYPE_F16, MIN(d, 256), 8, MIN(n, 512)),
         .params = QMAT_PARAMS(qmat_rope_params, .dims = 32, .base = 1e4F)},
        {.opcode = QMAT_NODE_SOFTMAX,
         .src = {x, y},
         .dst = x,
         .params = QMAT_PARAMS(qmat_softmax_params, .scale = 1)},
        {.opcode = QMAT_NODE_ADD_ID, .src = {x, y, indices}, .dst = x},
        {.opcode = QMAT_NODE_WEIGHTED_SUM,
         .src = {TENSOR(0, QMAT_TYPE_F32, d, 1, n), TENSOR(2, QMAT_TYPE_F32, 1, n, 1)},
         .dst = TENSOR(1, QMAT_TYPE_F32, d, n, 1)},
        {.opcode = QMAT_NODE_REDUCE,
         .src = {x},
         .dst = TENSOR(1, QMAT_TYPE_F32, 1, n, 1),
         .params = QMAT_PARAMS(qmat_reduce_params, .reduction = QMAT_REDUCE_SUM)},
        {.opcode = QMAT_NODE_ROUTER,
         .src = {TENSOR(0, QMAT_TYPE_F32, MIN(d, 1024), n, 1)},
         .dst = TENSOR(1, QMAT_TYPE_F32, 1, n, 1),
         .dst2 = TENSOR(2, QMAT_TYPE_I32, 1, n, 1),
         .params = QMAT_PARAMS(qmat_router_params, .gating = QMAT_GATING_SOFTMAX)},
        {.opcode = QMAT_NODE_SSM_CONV,
         .src = {TENSOR(0, QMAT_TYPE_F32, n + 3, d / 4, 1), TENSOR(2, QMAT_TYPE_F32, 4, d / 4, 1)},
         .dst = TENSOR(1, QMAT_TYPE_F32, d / 4, n, 1)},
        {.opcode = QMAT_NODE_GATED_DELTA_NET,
         .src = {heads, keys, keys, gates, gates, state},
         .dst = TENSOR(1, QMAT_TYPE_F32, d, 1, n),
         .dst2 = state},
    };
    TRY(qmat_list_reset(request->list));
    for (size_t i = 0; i < COUNT(nodes); i++) {
        struct qmat_node node = nodes[i];
        node.size = sizeof node;
        TRY(qmat_list_node(request->list, &node));
    }
    return QMAT_OK;
}

/* Rows of every power of 2 that fits the buffer. */
static enum qmat_status record_all_nodes(const struct request *request)
{
    for (char **text = request->ns; *text; text++) {
        const uint64_t n = strtoull(*text, NULL, 10);
        for (uint64_t d = 32; d <= 1 << 17 && d * n <= 1 << 26; d *= 2)
            TRY(record_nodes(request, d, n));
    }
    return QMAT_OK;
}

/* Llama's heads and SmolLM2's, on a cache of 4096 keys. */
static enum qmat_status record_attention(const struct request *request, enum qmat_type type)
{
    for (char **text = request->ns; *text; text++) {
        const uint64_t n = strtoull(*text, NULL, 10);
        for (uint64_t d = 64; d <= 128; d *= 2) {
            const struct qmat_tensor *cache = TENSOR(2, type, d, 4096, 8);
            TRY(qmat_list_node(
                request->list,
                QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ATTENTION,
                            .src = {TENSOR(0, QMAT_TYPE_F32, d, n, 32), cache, cache,
                                    TENSOR(2, QMAT_TYPE_F16, 4096, n, 1)},
                            .dst = TENSOR(1, QMAT_TYPE_F32, d, n, 32),
                            .params = QMAT_PARAMS(qmat_softmax_params, .scale = 1))));
        }
    }
    return QMAT_OK;
}

static enum qmat_status record_all(struct request *request)
{
    static const uint64_t layers[][2] = {{4096, 4096}, {14336, 4096}, {2048, 768}, {256, 64}};
    qmat_buffer *largest;
    TRY(qmat_buffer_create(request->device, qmat_device_get_max_buffer(request->device), &largest));
    qmat_buffer_destroy(largest);
    TRY(qmat_buffer_create(request->device, UINT64_C(3) << 28, &request->buffer));
    TRY(qmat_list_create(request->device, &request->list));
    if (request->nodes)
        return record_all_nodes(request);
    const struct qmat_type_info *type;
    for (size_t i = 0; (type = qmat_type_at(i)); i++) {
        if (fnmatch(request->types, type->name, 0) != 0 ||
            (request->op == QMAT_OP_MUL_MAT_PLAIN && !type_is_float(type->type)))
            continue;
        if (request->attention) {
            TRY(record_attention(request, type->type));
            continue;
        }
        char *plugin = serving_plugin(request->device, type->type, request->op);
        printf("serves %s %s\n", type->name, plugin ? plugin : "none");
        free(plugin);
        const bool experts = request->op == QMAT_OP_MUL_MAT_ID;
        for (size_t j = experts ? 2 : 0; j < COUNT(layers); j++)
            TRY(record_layer(
                request, &(struct matrices){type->type,
                                            {layers[j][0], layers[j][1], experts ? EXPERTS : 1, 1},
                                            NULL}));
    }
    return QMAT_OK;
}

int main(int argc, char **argv)
{
    if (argc < 6)
        return 2;
    struct request request = {.op = strstr(argv[2], "experts")      ? QMAT_OP_MUL_MAT_ID
                                    : strcmp(argv[2], "plain") == 0 ? QMAT_OP_MUL_MAT_PLAIN
                                                                    : QMAT_OP_MUL_MAT,
                              .nodes = strcmp(argv[2], "nodes") == 0,
                              .fused = strstr(argv[2], "fused"),
                              .attention = strcmp(argv[2], "attention") == 0,
                              .types = argv[3],
                              .precisions = argv[4],
                              .ns = argv + 5};
    /* Nothing is run, so there is no known answer. Settings that are given replace the variable. */
    const char *more = getenv("QMAT_SETTINGS");
    char *settings = must_format("core.known_answers=0%s%s", more ? "," : "", more ? more : "");
    qmat_context *context = NULL;
    enum qmat_status status = qmat_context_create(
        QMAT_PARAMS(qmat_context_params, .cache_dir = "", .log = follow_log), &context);
    if (status == QMAT_OK)
        status = qmat_device_open(
            context, QMAT_PARAMS(qmat_device_params, .device = argv[1], .settings = settings),
            &request.device);
    if (status == QMAT_OK)
        status = record_all(&request);
    if (status != QMAT_OK)
        printf("failed: %s\n", qmat_last_error());
    qmat_list_destroy(request.list);
    qmat_buffer_destroy(request.buffer);
    qmat_device_close(request.device);
    qmat_context_destroy(context);
    free(settings);
    return status != QMAT_OK;
}
