/* What both attention kernels share: the checks of a node, its arguments, and split-kv. */
#include "launch.h"

#include <string.h>

#define GUESSED_COMPUTE_UNITS 32
#define MAX_HEAD 1024
#define MAX_SPLITS ((1U << SPLIT_BITS) - 1)
/* Keeps the shaders' 32-bit indices from overflowing. */
#define MAX_COUNT (1U << 24)
#define MAX_SCRATCH_BYTES (32 << 20)

enum {
    Q,
    K,
    V,
    MASK,
    SINKS,
    SOURCES
};

static const uint32_t reduce_spirv[] = {
#include "shaders/attention/common/split_kv_reduce.spv.inc"
};
static const struct shader reduce = SHADER("attention_reduce", reduce_spirv);

static bool is_cache_type(enum qmat_type type)
{
    static const enum qmat_type types[] = {QMAT_TYPE_F32,  QMAT_TYPE_F16,  QMAT_TYPE_BF16,
                                           QMAT_TYPE_Q8_0, QMAT_TYPE_Q4_0, QMAT_TYPE_Q4_1,
                                           QMAT_TYPE_Q5_0, QMAT_TYPE_Q5_1, QMAT_TYPE_IQ4_NL};
    for (size_t i = 0; i < COUNT(types); i++)
        if (types[i] == type)
            return true;
    return false;
}

static enum qmat_status check_node(const struct qmat_node_op *op)
{
    const struct qmat_softmax_params *params = op->params;
    for (size_t i = sizeof *params; i < params->size; i++)
        if (((const char *) params)[i])
            return FAIL(QMAT_UNSUPPORTED, "attention has parameters that this plugin lacks");
    for (size_t i = SOURCES; i < QMAT_MAX_SOURCES; i++)
        if (op->src[i])
            return FAIL(QMAT_UNSUPPORTED, "attention has a source that this plugin lacks");
    for (size_t i = K; i <= V; i++) {
        const struct qmat_operand *cache = op->src[i];
        if (!is_cache_type(cache->type))
            return FAIL(QMAT_UNSUPPORTED, "attention does not read a cache of %s",
                        qmat_format_get(cache->type)->info->name);
        if (cache->shape[0] % 8 != 0 || cache->shape[0] > MAX_HEAD)
            return FAIL(QMAT_UNSUPPORTED,
                        "a head of %" PRIu64 " channels is not a multiple of 8 up to %d",
                        cache->shape[0], MAX_HEAD);
    }
    const uint64_t *shape = op->dst->shape;
    if (op->src[K]->shape[1] >= MAX_COUNT || shape[1] * shape[2] * shape[3] >= MAX_COUNT)
        return FAIL(QMAT_UNSUPPORTED, "attention takes fewer than %u keys or rows", MAX_COUNT);
    return QMAT_OK;
}

/* A dimension of length 1 gets the stride 0, which broadcasts it. */
static enum qmat_status describe(struct attention_job *job, const struct qmat_operand *tensor,
                                 uint32_t aligned_bit, uint32_t *strides)
{
    for (size_t i = 1; i < QMAT_MAX_DIMS; i++) {
        const uint64_t stride = tensor->shape[i] > 1 ? tensor->stride[i] : 0;
        if (stride > UINT32_MAX)
            return FAIL(QMAT_UNSUPPORTED, "attention takes no stride of 4 GiB or more");
        strides[i - 1] = (uint32_t) stride;
    }
    if (qmat_format_get(tensor->type)->family == QMAT_FAMILY_FLOAT && is_aligned(tensor, 16))
        job->constant[ATTN_ALIGNED] |= aligned_bit;
    return QMAT_OK;
}

static uint32_t mask_period(const struct qmat_node_op *op, size_t dimension)
{
    const uint64_t length = op->src[MASK] ? op->src[MASK]->shape[dimension] : 1;
    return length == 1 || length == op->dst->shape[dimension] ? 0 : (uint32_t) length;
}

static uint32_t float_constant(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value == 0 ? 0 : bits;
}

enum qmat_status attention_begin(struct attention_job *job, const qmat_vk *vk,
                                 const struct qmat_node_op *op)
{
    TRY(check_node(op));
    const struct qmat_vk_info *gpu = qmat_vk_get_info(vk);
    const struct qmat_softmax_params *params = op->params;
    const struct qmat_operand *mask = op->src[MASK];
    const uint64_t *q = op->src[Q]->shape, *k = op->src[K]->shape;
    const uint32_t group = (uint32_t) (q[2] / k[2]);
    /* A key that one head's mask hides may be NaN, so heads with masks of their own stay apart. */
    const uint32_t packed = mask && mask->shape[2] > 1 ? 1 : group;
    *job = (struct attention_job){
        .gpu = gpu,
        .op = op,
        .args = {.n = (uint32_t) q[1],
                 .kv = (uint32_t) k[1],
                 .batches = (uint32_t) q[3],
                 .scale = params->scale},
        .constant = {[ATTN_DK] = (uint32_t) q[0],
                     [ATTN_DV] = (uint32_t) op->dst->shape[0],
                     [ATTN_Q_TYPE] = op->src[Q]->type,
                     [ATTN_K_TYPE] = op->src[K]->type,
                     [ATTN_V_TYPE] = op->src[V]->type,
                     [ATTN_MASK_TYPE] = mask ? mask->type : NO_MASK,
                     [ATTN_HEAD_GROUP] = group,
                     [ATTN_PACKED_HEADS] = packed,
                     [ATTN_BATCH_GROUP] = (uint32_t) (q[3] / k[3]),
                     [ATTN_MASK_HEADS] = mask_period(op, 2),
                     [ATTN_MASK_BATCHES] = mask_period(op, 3),
                     [ATTN_SOFT_CAP] = float_constant(params->soft_cap),
                     [ATTN_MAX_BIAS] = mask ? float_constant(params->max_bias) : 0},
        .compute_units = gpu->compute_units ? gpu->compute_units : GUESSED_COMPUTE_UNITS,
        .matrices = q[2] / packed * q[3],
        .rows = (uint32_t) q[1] * packed,
    };
    TRY(describe(job, op->src[Q], ALIGNED_Q, job->args.q_stride));
    TRY(describe(job, op->src[K], ALIGNED_K, job->args.k_stride));
    TRY(describe(job, op->src[V], ALIGNED_V, job->args.v_stride));
    if (mask)
        TRY(describe(job, mask, ALIGNED_MASK, job->args.mask_stride));
    return describe(job, op->dst, ALIGNED_DST, job->args.dst_stride);
}

uint32_t attention_setting(const struct attention_job *job, const char *name, uint32_t fallback)
{
    return (uint32_t) qmat_node_setting(job->gpu->device, job->op, name, fallback);
}

uint64_t attention_tiles(const struct attention_job *job)
{
    return job->matrices * howmany(job->rows, job->constant[ATTN_TILE_Q]) *
           howmany(job->constant[ATTN_DV], job->constant[ATTN_TILE_DV]);
}

static uint64_t bytes_per_split(const struct attention_job *job)
{
    return job->matrices * job->rows * (job->constant[ATTN_DV] + PARTIAL_TAIL) * sizeof(float);
}

/* Four threads for every four channels. */
static uint64_t reduce_workgroups(const struct attention_job *job)
{
    return howmany(job->matrices * job->rows * job->constant[ATTN_DV], REDUCE_THREADS);
}

enum qmat_status attention_split(struct attention_job *job, uint32_t tile_kv, uint32_t least_kv,
                                 uint32_t workgroups)
{
    const uint32_t kv_tiles = howmany(job->args.kv, tile_kv);
    const uint32_t most = (uint32_t) MIN(workgroups / attention_tiles(job), MAX_SPLITS);
    uint32_t splits = MAX(MIN(most, job->args.kv / least_kv), 1);
    /* The longest split sets the time, so take the fewest that are no longer. */
    splits = howmany(kv_tiles, howmany(kv_tiles, splits));
    splits = MIN(attention_setting(job, "attention.splits", splits), kv_tiles);
    splits = (uint32_t) MIN(splits, MAX_SCRATCH_BYTES / bytes_per_split(job));
    /* The splits depend on the number of rows, and a row's bits on the splits. */
    job->splits = job->op->precision == QMAT_PRECISION_EXACT ? 1 : MAX(splits, 1);

    uint32_t axes[3];
    if (job->splits > 1 && fold_grid(job->gpu, reduce_workgroups(job), axes) != QMAT_OK)
        job->splits = 1;
    return fold_grid(job->gpu, attention_tiles(job) * job->splits, axes);
}

static enum qmat_status dispatch(qmat_vk_list *list, const struct dispatch *pass,
                                 const qmat_vk_pipeline *pipeline,
                                 const struct AttentionArguments *args)
{
    uint32_t axes[3];
    TRY(fold_grid(qmat_vk_get_info(qmat_vk_of_list(list)), pass->workgroups, axes));
    return qmat_vk_dispatch(list, pipeline, args, sizeof *args, axes[0], axes[1], axes[2]);
}

enum qmat_status attention_record(struct attention_job *job, qmat_vk_list *list,
                                  const struct shader *shader)
{
    const struct qmat_node_op *op = job->op;
    const uint32_t reduce_constants[ATTN_CONSTANT_COUNT] = {
        [ATTN_THREADS] = REDUCE_THREADS,
        [ATTN_SUBGROUP] = full_subgroup(job->gpu, REDUCE_THREADS),
        [ATTN_DV] = job->constant[ATTN_DV],
        [ATTN_ALIGNED] = job->constant[ATTN_ALIGNED] & ALIGNED_DST};
    const bool needs_barriers = (uint64_t) job->args.n * job->args.batches > MAX_COUNTER_TOKENS;
    const struct dispatch passes[] = {
        {shader, attention_tiles(job) * job->splits, job->constant, ATTN_CONSTANT_COUNT,
         job->constant[ATTN_SUBGROUP], needs_barriers},
        {&reduce, reduce_workgroups(job), reduce_constants, ATTN_CONSTANT_COUNT,
         reduce_constants[ATTN_SUBGROUP], false}};
    const qmat_vk_pipeline *pipelines[COUNT(passes)];
    TRY(prepare_dispatches(qmat_vk_of_list(list), passes, job->splits > 1 ? 2 : 1, pipelines));

    struct AttentionArguments args = job->args;
    args.q = qmat_vk_address(op->src[Q]);
    args.k = qmat_vk_address(op->src[K]);
    args.v = qmat_vk_address(op->src[V]);
    args.mask = address_or_0(op->src[MASK]);
    args.sinks = address_or_0(op->src[SINKS]);
    args.dst = qmat_vk_address(op->dst);
    args.heads_and_splits = (uint32_t) op->dst->shape[2] << SPLIT_BITS | job->splits;
    if (job->splits == 1)
        return dispatch(list, &passes[0], pipelines[0], &args);

    struct AttentionArguments to_partials = args;
    TRY(qmat_vk_scratch(list, job->splits * bytes_per_split(job), &to_partials.dst));
    TRY(dispatch(list, &passes[0], pipelines[0], &to_partials));
    qmat_vk_barrier(list);
    args.v = to_partials.dst;
    return dispatch(list, &passes[1], pipelines[1], &args);
}
