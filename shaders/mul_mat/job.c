/* Translates an op into the shaders' push constants and specialisation constants. */
#include "launch.h"

/* For drivers that do not report an SM count. Too high a guess only splits work too finely. */
#define GUESSED_COMPUTE_UNITS 32

_Static_assert(sizeof(struct Arguments) <= QMAT_VK_MAX_ARGUMENT_BYTES, "too many arguments");

static enum qmat_status narrow_stride(const struct qmat_operand *tensor, size_t dim, uint64_t unit,
                                      uint32_t *stride)
{
    const uint64_t wide = tensor->shape[dim] > 1 ? tensor->stride[dim] / unit : 0;
    if (wide > UINT32_MAX)
        return FAIL(QMAT_UNSUPPORTED, "a stride of %" PRIu64 " bytes is over the limit of %" PRIu64,
                    tensor->stride[dim], UINT32_MAX * unit);
    *stride = (uint32_t) wide;
    return QMAT_OK;
}

/* Batches that use the same matrix, as in grouped-query attention, are merged into one batch of
 * more tokens if their columns are evenly spaced. The matrix is then read once. */
static void merge_shared_batches(struct Arguments *args)
{
    const uint64_t repeat = args->repeat2;
    const bool even =
        args->n == 1 || (args->x_stride[1] == (uint64_t) args->n * args->x_stride[0] &&
                         args->y_stride[1] == (uint64_t) args->n * args->y_stride[0]);
    if (repeat <= 1 || !even || MAX(args->x_stride[1], args->y_stride[1]) * repeat > UINT32_MAX)
        return;
    if (args->n == 1) {
        args->x_stride[0] = args->x_stride[1];
        args->y_stride[0] = args->y_stride[1];
    }
    args->x_stride[1] *= args->repeat2;
    args->y_stride[1] *= args->repeat2;
    args->n *= args->repeat2;
    args->batch2 /= args->repeat2;
    args->repeat2 = 1;
}

static enum qmat_status describe_batches(struct job *job)
{
    const struct qmat_op *op = job->op;
    struct Arguments *args = &job->args;
    args->n = (uint32_t) op->y->shape[1];
    args->batch2 = (uint32_t) op->y->shape[2];
    args->batch3 = (uint32_t) op->y->shape[3];
    args->repeat2 = (uint32_t) (op->y->shape[2] / op->w->shape[2]);
    args->repeat3 = (uint32_t) (op->y->shape[3] / op->w->shape[3]);
    args->w_stride3 = op->w->stride[3];
    for (size_t i = 0; i < 3; i++) {
        TRY(narrow_stride(op->x, i + 1, op->x->stride[0], &args->x_stride[i]));
        TRY(narrow_stride(op->y, i + 1, op->y->stride[0], &args->y_stride[i]));
    }
    merge_shared_batches(args);
    job->matrices = args->batch2 * args->batch3;
    job->tokens = args->n;
    job->batch = job->matrices > 1 ? BATCH_STRIDED : BATCH_NONE;
    return QMAT_OK;
}

static enum qmat_status describe_experts(struct job *job)
{
    const struct qmat_op *op = job->op;
    struct Arguments *args = &job->args;
    args->n = 1;
    args->ids = qmat_vk_address(op->ids);
    TRY(narrow_stride(op->ids, 1, sizeof(int32_t), &args->repeat3));
    args->experts = (uint32_t) op->w->shape[2];
    args->batch2 = (uint32_t) op->y->shape[1];
    args->batch3 = (uint32_t) op->y->shape[2];
    args->repeat2 = (uint32_t) op->x->shape[1];
    for (size_t i = 1; i < 3; i++) {
        TRY(narrow_stride(op->x, i, op->x->stride[0], &args->x_stride[i]));
        TRY(narrow_stride(op->y, i, op->y->stride[0], &args->y_stride[i]));
    }
    job->matrices = MIN(args->batch2 * args->batch3, args->experts);
    job->tokens = howmany(args->batch2 * args->batch3, job->matrices);
    job->batch = BATCH_EXPERTS;
    return QMAT_OK;
}

enum qmat_status job_begin(struct job *job, void *list, const struct qmat_op *op)
{
    qmat_vk *vk = qmat_vk_of_list(list);
    const struct qmat_vk_info *gpu = qmat_vk_get_info(vk);
    *job = (struct job){
        .vk = vk,
        .gpu = gpu,
        .list = list,
        .op = op,
        .tiling = tiling_of(op->w->type),
        .args = {.w = qmat_vk_address(op->w),
                 .x = qmat_vk_address(op->x),
                 .y = qmat_vk_address(op->y),
                 .w_stride1 = (uint32_t) op->w->stride[1],
                 .w_stride2 = op->w->stride[2],
                 .m = (uint32_t) op->w->shape[1],
                 .k = (uint32_t) op->w->shape[0]},
        .steps = (uint32_t) howmany(op->w->shape[0], STEP_WEIGHTS),
        .stage_rows = op->w->shape[1],
        .compute_units = gpu->compute_units ? gpu->compute_units : GUESSED_COMPUTE_UNITS,
    };
    if (op->kind == QMAT_OP_MUL_MAT_PLAIN) {
        TRY(narrow_stride(op->w, 1, 1, &job->args.w_stride1));
        job->stored = is_aligned(op->w, 16) ? STORED_PLAIN_ALIGNED : STORED_PLAIN;
    } else {
        job->stored = job->args.k % STEP_WEIGHTS ? STORED_TILED : STORED_WHOLE_STEPS;
    }
    if (job->tiling.codebook_entries)
        TRY(qmat_vk_constant(vk, job->tiling.format, codebook_bytes(&job->tiling), tiled_codebook,
                             &job->args.codebook));
    return op->kind == QMAT_OP_MUL_MAT_ID ? describe_experts(job) : describe_batches(job);
}

/* In mul_mat_id the mat-vec kernel reads an expert's weights once per token, so it wins only up to
 * a mean of one token per expert. */
bool job_suits_mat_vec(const struct job *job, uint32_t limit)
{
    if (job->op->precision == QMAT_PRECISION_EXACT)
        return true;
    const int64_t most = qmat_op_setting(job->gpu->device, job->op, "mat_vec.limit", limit);
    return job->tokens <= (job->batch == BATCH_EXPERTS ? MIN(most, 1) : most);
}

/* Accumulating in halves has an error of about 5e-4. On a result with few rows that is too close to
 * the bound of precision `default`, so it is used for `fast` only. */
uint32_t job_arithmetic(const struct job *job, uint32_t preferred)
{
    const bool fast = job->op->precision == QMAT_PRECISION_FAST;
    if (stores_floats(job->tiling.format) || job->op->precision == QMAT_PRECISION_EXACT)
        return ARITHMETIC_F32;
#ifdef HAVE_INT8_SHADERS
    if (preferred >= ARITHMETIC_INT16 && job->gpu->integer_dot)
        return ARITHMETIC_INT16;
#endif
    return preferred != ARITHMETIC_F32 && job->gpu->fp16 && fast ? ARITHMETIC_F16 : ARITHMETIC_F32;
}

uint32_t job_wave_units(const struct job *job)
{
    /* Each output of a fused product may end with a partial tile. */
    const uint32_t spare = job->stage_rows > job->args.m ? MIN(job->compute_units - 1, 2) : 0;
    return job->compute_units - spare;
}

uint32_t bounded_splits(const struct job *job, uint32_t splits, uint32_t max_k)
{
    return MIN(MAX(splits, power_of_2_above(howmany(job->args.k, max_k))), job->steps);
}

struct pass activation_pass(const struct job *job, const struct shader *shader)
{
    const struct qmat_operand *x = job->op->x;
    return (struct pass){.shader = shader,
                         .constant = {[BATCH] = job->batch,
                                      [X_HALF] = x->type == QMAT_TYPE_F16,
                                      [X_ALIGNED] = has_aligned_quads(x)}};
}

static enum qmat_status require_subgroup(const struct qmat_vk_info *gpu, const struct plan *plan,
                                         struct pass *pass)
{
    const uint32_t subgroup = plan->subgroup;
    PLAN_NEEDS(gpu->subgroup_size_control && powerof2(subgroup));
    PLAN_NEEDS(subgroup >= gpu->min_subgroup_size && subgroup <= gpu->max_subgroup_size);
    PLAN_NEEDS(plan->threads % subgroup == 0 && plan->threads / subgroup <= gpu->max_subgroups);
    pass->constant[SUBGROUP] = subgroup;
    return QMAT_OK;
}

enum qmat_status main_pass(const struct job *job, const struct plan *plan, uint64_t shared_bytes,
                           struct pass *pass)
{
    shared_bytes += SHARED_SLACK;
    PLAN_NEEDS(shared_bytes <= job->gpu->shared_bytes);
    PLAN_NEEDS(plan->threads <= job->gpu->max_threads);
    if (plan->subgroup)
        TRY(require_subgroup(job->gpu, plan, pass));
    const bool as_halves = plan->arithmetic == ARITHMETIC_F16 && job->tiling.format->sign_bits;
    const uint64_t copy_bytes = codebook_bytes(&job->tiling) * (1 + as_halves);
    uint32_t copies =
        copy_bytes && plan->codebook_copies ? power_of_2_below(plan->codebook_copies) : 0;
    while (shared_bytes + copies * copy_bytes > job->gpu->shared_bytes)
        copies /= 2;

    const uint64_t tokens =
        job->args.n * (job->batch == BATCH_EXPERTS ? (uint64_t) job->args.batch3 : 1);
    pass->needs_barriers = tokens > MAX_COUNTER_TOKENS;
    uint32_t *constant = pass->constant;
    tiled_constants(&job->tiling, constant);
    constant[CODEBOOK_COPIES] = copies;
    constant[BATCH] = job->batch;
    constant[STORED] = job->stored;
    constant[THREADS] = plan->threads;
    constant[TILE_M] = plan->tile_m;
    constant[TILE_N] = plan->tile_n;
    constant[SUBTILE_M] = plan->subtile_m;
    constant[SUBTILE_N] = plan->subtile_n;
    constant[SPLITS] = plan->splits;
    constant[W_PREFETCH] = plan->w_prefetch;
    constant[X_PREFETCH] = plan->x_prefetch;
    constant[STAGE_UNITS] = plan->stage_units;
    constant[WARP_THREADS_M] = plan->warp_threads_m;
    constant[SCALE_CACHE] = plan->scale_cache;
    return QMAT_OK;
}
