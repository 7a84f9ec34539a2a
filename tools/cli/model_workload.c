#include "model_workload.h"

#include "text.h"
#include "tools/harness/util.h"
#include "tools/ops/mul_mat/ops.h"
#include "tools/ops/nodes/device_node.h"
#include "tools/ops/registry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TOKENS 8192
#define MAX_KV (1 << 20)
#define KV_PADDING 256 /* llama.cpp's */
/* A larger batch is a prompt, of which only the last token needs logits. */
#define MAX_DECODING_BATCH 32

/* A GPU does about so many operations in the time that it reads one byte, and a dispatch takes as
 * long as reading so many bytes. Both are rough, and only set the order and the shares of time. */
#define FLOPS_PER_BYTE 100
#define DISPATCH_BYTES 2e6

struct model_options {
    struct list ns, kvs; /* no kvs for the default */
    struct list ops, types;
    enum qmat_type cache_type;
};

static struct model_options read_options(const struct arguments *arguments, bool slow)
{
    const uint64_t of_shapes =
        (PROBLEM_OPTIONS | NODE_OPTIONS) & ~(TAKES(OP) | TAKES(TYPE) | TAKES(N) | TAKES(KV));
    for (int option = 0; option < OPTION_COUNT; option++) {
        if (arguments->value[option] && of_shapes >> option & 1)
            usage_error("--%s does not go with a model, which has its own shapes",
                        option_name((enum option_id) option));
    }
    struct model_options options = {
        .ns = option_numbers(arguments, OPTION_N, slow ? "1,64" : "1,512", MAX_TOKENS),
        .ops = option_ops(arguments, "all"),
        .types = option_types(arguments, "all"),
        .cache_type = option_type(arguments, OPTION_CACHE_TYPE, "f16"),
    };
    if (arguments->value[OPTION_KV])
        options.kvs = option_numbers(arguments, OPTION_KV, "", MAX_KV);
    if (!node_takes_type(attention_op.node, options.cache_type))
        usage_error("--cache-type takes f32, f16, bf16, q8_0, q4_0, q4_1, q5_0, q5_1 or iq4_nl");
    return options;
}

void model_workload_check_usage(const struct arguments *arguments)
{
    (void) read_options(arguments, false);
}

/* What the hosts can do */

struct hosts {
    const struct host *at;
    size_t count;
    uint64_t n;
    struct list asked, fused; /* types, at that batch size */
};

static void note_fusion(void *fused, const struct qmat_tuning_entry *op)
{
    *(bool *) fused = strcmp(op->op, fused_mul_mat_op.name) == 0;
}

/* Records a small fused product, and sees whether it reaches the plugin as one. */
static bool host_fuses(const struct host *host, enum qmat_type type, uint64_t n)
{
    const struct op_spec spec = {&fused_mul_mat_op,
                                 {type, .n = n},
                                 .fused = {.k = 512, .outputs = {{64, .residual = true}}}};
    struct timed_op *op = NULL;
    bool fused = false;
    enum qmat_status status = host_use_defaults(host);
    if (!status)
        status =
            timed_op_create(host->device, &spec, &(struct timed_op_params){.untimed = true}, &op);
    qmat_device_watch_ops(host->device, note_fusion, &fused);
    if (!status)
        status = timed_op_record(op, 0, 1);
    qmat_device_watch_ops(host->device, NULL, NULL);
    qmat_device_watch(host->device, NULL, NULL);
    timed_op_free(op);
    return !status && fused;
}

static bool all_fuse(void *data, enum qmat_type type)
{
    struct hosts *hosts = data;
    if (!list_has(&hosts->asked, type)) {
        hosts->asked.at[hosts->asked.count++] = type;
        size_t i = 0;
        while (i < hosts->count && host_fuses(&hosts->at[i], type, hosts->n))
            i++;
        if (i == hosts->count)
            hosts->fused.at[hosts->fused.count++] = type;
    }
    return list_has(&hosts->fused, type);
}

static bool all_offer_attention(const struct hosts *hosts)
{
    for (const struct host *host = hosts->at; host < hosts->at + hosts->count; host++) {
        if (!node_is_offered(host->device, attention_op.node)) {
            complain("warning: leaving out attention: no plugin in use on %s has it",
                     host->info->id);
            return false;
        }
    }
    return true;
}

/* Batches */

static double estimate_time(const struct op_spec *spec)
{
    const struct problem_size *size = &spec->size;
    const double n = (double) size->n, m = (double) size->m;
    double vectors = n, bytes = (double) type_bytes(size->type, size->k) * m;
    double work = m * (double) size->k; /* multiply-adds for each vector */
    if (spec->op == &fused_mul_mat_op) {
        bytes = 0;
        for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS && spec->fused.outputs[i].m; i++) {
            const struct output_case *it = &spec->fused.outputs[i];
            bytes += (double) (type_bytes(it->type->type, size->k) * it->m) * (it->gate ? 2 : 1);
        }
    } else if (spec->op == &attention_op) {
        const uint64_t channels = size->k + spec->node.dv;
        bytes = (double) (type_bytes(size->type, channels) * spec->node.kv_heads) * m;
        work = (m - (n - 1) / 2) * (double) (channels * spec->heads); /* the mask is causal */
    } else {
        vectors *= (double) size->params[PARAM_BATCH];
        bytes *= fmin(vectors, (double) size->params[PARAM_MATRICES]);
    }
    return DISPATCH_BYTES + bytes + 2 * work * vectors / FLOPS_PER_BYTE;
}

int model_op_by_share(const void *a, const void *b)
{
    const struct model_op *left = a, *right = b;
    if (left->share != right->share)
        return left->share > right->share ? -1 : 1;
    return strcmp(left->layer, right->layer);
}

static bool is_selected(const struct model_options *options, const struct model_op *op)
{
    int64_t index = 0;
    while (op_registry[index] != op->spec.op)
        index++;
    return list_has(&options->ops, index) && list_has(&options->types, op->spec.size.type);
}

static bool selects_attention(const struct model_options *options, const struct model_ops *ops)
{
    for (size_t i = 0; i < ops->count; i++) {
        if (ops->at[i].spec.op == &attention_op && is_selected(options, &ops->at[i]))
            return true;
    }
    return false;
}

static void add_to_batch(struct model_ops *batch, struct model_op op)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->at[i].shape == op.shape && batch->at[i].spec.size.m == op.spec.size.m)
            return;
    }
    op.share = estimate_time(&op.spec) * (double) op.count;
    batch->at = must_grow(batch->at, batch->count, sizeof *batch->at);
    batch->at[batch->count++] = op;
}

static struct model_ops make_batch(const struct model_options *options,
                                   const struct model_ops *found, uint64_t n, bool with_attention)
{
    struct model_ops batch = {0};
    for (size_t i = 0; i < found->count; i++) {
        struct model_op op = found->at[i];
        op.spec.size.n = n;
        if (!is_selected(options, &op) || (op.is_head && n > MAX_DECODING_BATCH))
            continue;
        if (op.spec.op != &attention_op) {
            add_to_batch(&batch, op);
            continue;
        }
        /* The cache holds the batch itself. */
        for (size_t j = 0; with_attention && j < MAX(options->kvs.count, 1); j++) {
            const uint64_t kv = options->kvs.count ? (uint64_t) options->kvs.at[j] : 0;
            op.spec.size.m = kv >= n ? kv : roundup(n, KV_PADDING);
            add_to_batch(&batch, op);
        }
    }
    double total = 0;
    for (size_t i = 0; i < batch.count; i++)
        total += batch.at[i].share;
    for (size_t i = 0; i < batch.count; i++)
        batch.at[i].share /= total;
    if (batch.count)
        qsort(batch.at, batch.count, sizeof *batch.at, model_op_by_share);
    return batch;
}

bool model_workload_read(const struct arguments *arguments, const struct model *model,
                         const struct host *hosts, size_t host_count,
                         struct model_workload *workload)
{
    bool slow = false;
    for (size_t i = 0; i < host_count; i++)
        slow |= device_kind_is_slow(hosts[i].info->kind);
    const struct model_options options = read_options(arguments, slow);
    progress("reading the model's layers");
    *workload = (struct model_workload){
        .batches = must_alloc(options.ns.count, sizeof *workload->batches),
        .has_several_kv = options.kvs.count > 1,
        .found = must_alloc(options.ns.count, sizeof *workload->found),
        .found_count = options.ns.count,
    };
    bool with_attention = false, has_ops = false;
    for (size_t i = 0; i < options.ns.count; i++) {
        struct hosts all = {hosts, host_count, .n = (uint64_t) options.ns.at[i]};
        const struct model_ops found = workload->found[i] = model_ops_find(
            model, &(struct model_ops_params){options.cache_type, all_fuse, &all, .quiet = i > 0});
        has_ops |= found.count > 0;
        if (i == 0)
            with_attention = selects_attention(&options, &found) && all_offer_attention(&all);
        const struct model_ops batch = make_batch(&options, &found, all.n, with_attention);
        if (batch.count)
            workload->batches[workload->count++] = batch;
    }
    if (!workload->count)
        complain("%s has no %s", arguments->operands[0],
                 has_ops ? "op that these options select" : "matrix to multiply by");
    return workload->count;
}

void model_workload_free(struct model_workload *workload)
{
    for (size_t i = 0; i < workload->count; i++)
        free(workload->batches[i].at);
    free(workload->batches);
    for (size_t i = 0; i < workload->found_count; i++)
        model_ops_free(&workload->found[i]);
    free(workload->found);
}
