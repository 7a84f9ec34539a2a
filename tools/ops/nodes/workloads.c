/* The nodes that qmat bench times: what the options say, and the defaults. */
#include "node_profiler.h"

#include "core/common/names.h"
#include "tools/cli/host.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HEADS 4096
#define MAX_SEQUENCES 4096
#define MAX_LENGTH (1 << 24)

/* The `params` of a workload. */
enum {
    PARAM_SEQUENCES,
    PARAM_MASK
};

enum bench_mask {
    BENCH_CAUSAL,
    BENCH_OPEN,
    BENCH_NO_MASK
};
static const char *const mask_names[] = {"causal", "open", "none"};

/* The source that is the mask, as a set; empty if the op has none. */
static unsigned mask_of(const struct node_op *op)
{
    if (op->opcode == QMAT_NODE_ATTENTION)
        return OPERAND(3);
    return op->opcode == QMAT_NODE_SOFTMAX ? OPERAND(1) : 0;
}

static uint64_t read_mask(const struct arguments *arguments)
{
    const char *given = arguments->value[OPTION_MASK];
    for (size_t i = 0; i < COUNT_OF(mask_names); i++) {
        if (!given || name_is(given, mask_names[i]))
            return i;
    }
    usage_error("--mask takes causal, open or none, not '%s'", given);
}

static void read_types(const struct arguments *arguments, struct workload *workload)
{
    const struct node_op *op = workload->op->node;
    struct list types = option_types(arguments, op->takes_blocks ? "f16" : "f32");
    for (size_t i = 0; i < types.count; i++) {
        enum qmat_type type = (enum qmat_type) types.at[i];
        if (node_takes_type(op, type))
            workload->types.at[workload->types.count++] = type;
        else if (!name_is(arguments->value[OPTION_TYPE], "all"))
            usage_error("%s takes f32%s, not %s", workload->op->name,
                        op->takes_blocks ? ", f16, bf16, q8_0, q4_0, q4_1, q5_0, q5_1 or iq4_nl"
                        : op->f32_only   ? ""
                                         : ", f16 or bf16",
                        qmat_type_get(type)->name);
    }
}

/* An op that lacks the length ignores the option, so that one command can time several ops. */
static struct list read_length(const struct arguments *arguments, enum option_id option,
                               const char *fallback, int64_t most)
{
    return fallback ? option_numbers(arguments, option, fallback, most) : (struct list){1, {1}};
}

static void check_shape(const struct workload *workload, struct workload_shape shape)
{
    if (shape.heads % shape.kv_heads)
        usage_error("--kv-heads must divide --heads, and %" PRIu64 " does not divide %" PRIu64,
                    shape.kv_heads, shape.heads);
    for (size_t i = 0; i < workload->types.count; i++) {
        const struct qmat_type_info *info = qmat_type_get((enum qmat_type) workload->types.at[i]);
        if (shape.k % info->block_weights)
            usage_error("--k and --head-size must be multiples of %" PRIu32 " for %s",
                        info->block_weights, info->name);
    }
    uint64_t rows = shape.m;
    for (size_t i = 0; i < workload->ns.count; i++)
        rows = MAX(rows, (uint64_t) workload->ns.at[i]);
    if (rows * shape.heads * workload->params[PARAM_SEQUENCES] > QMAT_MAX_ROWS)
        usage_error("a tensor may have at most %d rows", QMAT_MAX_ROWS);
}

void node_read_options(const struct arguments *arguments, struct workload *workload)
{
    const char *const *given = arguments->value;
    const struct node_op *op = workload->op->node;
    if (workload->purpose == FOR_TUNING)
        usage_error("without a model only products are tuned; to compare settings for %s, see "
                    "qmat bench --sweep",
                    workload->op->name);
    if (given[OPTION_EXPERTS] || given[OPTION_USED] || given[OPTION_PLAIN] ||
        given[OPTION_WEIGHT_BATCH])
        usage_error("--experts, --used, --plain and --weight-batch are for products, not for %s",
                    workload->op->name);
    const bool slow = device_kind_is_slow(workload->device_kind);
    const struct node_lengths *usual = slow ? &op->on_processor : &op->on_gpu;
    read_types(arguments, workload);
    workload->ns = option_numbers(arguments, OPTION_N, slow ? "1,64" : "1,512", MAX_LENGTH);
    workload->params[PARAM_SEQUENCES] = option_number(arguments, OPTION_BATCH, "1", MAX_SEQUENCES);
    workload->params[PARAM_MASK] = read_mask(arguments);

    const bool by_head_size =
        given[OPTION_HEAD_SIZE] && usual->heads && op->opcode != QMAT_NODE_SOFTMAX;
    const struct list ks =
        read_length(arguments, by_head_size ? OPTION_HEAD_SIZE : OPTION_K, usual->d, QMAT_MAX_K);
    const struct list ms =
        read_length(arguments, given[OPTION_KV] ? OPTION_KV : OPTION_M, usual->kv, MAX_LENGTH);
    const struct list heads = read_length(arguments, OPTION_HEADS, usual->heads, MAX_HEADS);
    const struct list kv_heads =
        read_length(arguments, OPTION_KV_HEADS, usual->kv_heads, MAX_HEADS);
    for (size_t i = 0; i < ks.count * heads.count * kv_heads.count * ms.count; i++) {
        size_t rest = i / ms.count;
        workload_add_shape(workload, ms.at[i % ms.count],
                           ks.at[rest / kv_heads.count / heads.count]);
        struct workload_shape *shape = &workload->shapes[workload->shape_count - 1];
        shape->heads = (uint64_t) heads.at[rest / kv_heads.count % heads.count];
        shape->kv_heads = (uint64_t) kv_heads.at[rest % kv_heads.count];
        /* With --heads alone, each head has its own keys. */
        if (usual->kv_heads && given[OPTION_HEADS] && !given[OPTION_KV_HEADS])
            shape->kv_heads = shape->heads;
        check_shape(workload, *shape);
    }
}

struct node_case node_workload_case(const struct workload *workload, struct workload_shape shape)
{
    struct node_case spec = workload->op->node->typical;
    spec.kv_heads = shape.kv_heads;
    spec.batch = workload->params[PARAM_SEQUENCES];
    spec.mask = workload->params[PARAM_MASK] == BENCH_OPEN ? MASK_OPEN : MASK_CAUSAL;
    if (workload->params[PARAM_MASK] == BENCH_NO_MASK)
        spec.without = mask_of(workload->op->node);
    return spec;
}

char *node_workload_text(const struct workload *workload, struct workload_shape shape)
{
    const struct node_op *op = workload->op->node;
    char *kv_heads = op->on_gpu.kv_heads ? must_format(" kv-heads=%" PRIu64, shape.kv_heads) : NULL;
    char *text = must_format("heads=%" PRIu64 "%s batch=%" PRIu64 "%s%s", shape.heads,
                             kv_heads ? kv_heads : "", workload->params[PARAM_SEQUENCES],
                             mask_of(op) ? " mask=" : "",
                             mask_of(op) ? mask_names[workload->params[PARAM_MASK]] : "");
    free(kv_heads);
    return text;
}
