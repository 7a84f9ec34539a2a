/* Plans and launches the tensor-core kernel, attention.comp. The plan assumes up to 255 registers
 * for a thread and 64 Ki for an SM, and its constants were measured on an H100. */
#include "shaders/attention/launch.h"
#include "shaders/mul_mat/kernels.h"

static const uint32_t spirv[] = {
#include "shaders/attention/coopmat1/attention.spv.inc"
};
static const struct shader shader = SHADER("attention_mma", spirv);

#define MAX_HEAD 256
#define V_CHUNK 64
#define WARPS_PER_UNIT 8 /* at over 168 registers each */
/* One SM reads about this many bytes of f16 in the time that a reduction pass would add. */
#define UNSPLIT_BYTES (192 << 10)
/* From this many keys on, a prompt's time is that of the mainloop, which large tiles do best. */
#define LONG_KV 2048

struct attention_plan {
    uint32_t warps;
    uint32_t tile_q, warp_q; /* rows of a workgroup and of a warp */
    uint32_t tile_dv, block_kv;
    uint32_t least_kv; /* of a split */
};

static bool is_staged(const struct attention_plan *plan)
{
    return plan->tile_q > plan->warp_q;
}

/* Must cover the shared arrays of attention.comp and its includes. */
static uint32_t shared_bytes(const struct attention_job *job, const struct mma *mma,
                             const struct attention_plan *plan)
{
    const uint32_t key_bytes = plan->block_kv * roundup(job->constant[ATTN_DK], 32) * 2;
    const uint32_t task_bytes = mma->k / 4 * mma->subgroup * 16;
    const uint32_t block = roundup(key_bytes, task_bytes) + plan->block_kv * plan->tile_dv * 2;
    const uint32_t merge = plan->warps * plan->tile_q * (V_CHUNK + 6) * (uint32_t) sizeof(float);
    const uint32_t staging = mma->c_in_order ? 0 : plan->warps * mma->m * (mma->k * 2 + 32);
    return (is_staged(plan) ? 2 * block : merge) + staging + SCAN_WINDOW * 12 + 256;
}

/* Decoding is bound by how fast the SMs that it reaches can read, and by its number of passes. */
static struct attention_plan plan_decoding(const struct attention_job *job, const struct mma *mma)
{
    const uint32_t dk = job->constant[ATTN_DK], dv = roundup(job->constant[ATTN_DV], V_CHUNK);
    struct attention_plan plan = {.tile_q = MIN(power_of_2_above(job->rows), mma->m),
                                  .warp_q = mma->m,
                                  .tile_dv = MIN(dv, 2 * V_CHUNK),
                                  .block_kv = dk + dv <= 128 ? 2 * mma->k : mma->k,
                                  .least_kv = job->args.kv};
    const uint64_t row_tiles = job->matrices * howmany(job->rows, plan.tile_q);
    const uint64_t tiles = row_tiles * howmany(dv, plan.tile_dv);
    /* Other types take about twice as long, to convert. */
    const uint64_t key_cost =
        (uint64_t) (dk + V_CHUNK) * (job->constant[ATTN_K_TYPE] == QMAT_TYPE_F16 ? 2 : 4);
    if (2 * tiles > job->compute_units) {
        plan.warps =
            MAX(power_of_2_below((uint64_t) WARPS_PER_UNIT * job->compute_units / tiles), 2);
        plan.warps = MIN(plan.warps, WARPS_PER_UNIT);
    } else if (job->args.kv * key_cost <= UNSPLIT_BYTES) {
        /* Narrower tiles repeat the keys, but reach more SMs without a reduction. */
        plan.warps = WARPS_PER_UNIT;
        plan.tile_dv = V_CHUNK;
    } else {
        plan.warps = 4;
        plan.least_kv = plan.warps * plan.block_kv;
    }
    return plan;
}

static struct attention_plan plan_prompt(const struct attention_job *job, const struct mma *mma)
{
    const uint32_t dk = job->constant[ATTN_DK], dv = roundup(job->constant[ATTN_DV], V_CHUNK);
    struct attention_plan plan = {.warps = WARPS_PER_UNIT,
                                  .warp_q = mma->m,
                                  .tile_dv = dv,
                                  .block_kv = dk + dv > 256 ? mma->k : 2 * mma->k};
    const uint64_t wide_tiles = job->matrices * howmany(job->rows, plan.warps * mma->m);
    const bool fills_gpu = 4 * wide_tiles > 3 * (uint64_t) job->compute_units;
    if (job->rows <= 4 * mma->m || (!fills_gpu && job->args.kv < LONG_KV))
        plan.warps /= 2;
    /* Small heads leave registers for twice the rows, which halves the loads of fragments. */
    else if (dk + dv <= 128 && fills_gpu && job->rows >= 32 * mma->m && job->args.kv >= 3 * LONG_KV)
        plan.warp_q *= 2;
    plan.tile_q = plan.warps * plan.warp_q;
    /* The reduction costs as much as 256 keys, and one more for every four rows. */
    const bool splits = job->args.kv >= 256 + job->matrices * job->rows / 4;
    plan.least_kv = splits ? 4 * plan.block_kv : job->args.kv;
    return plan;
}

/* Tiles of one MMA's rows repeat the cache, but small batches need them to reach all SMs. */
static bool suits_decoding(const struct attention_job *job, const struct mma *mma)
{
    const uint64_t tiles = job->matrices * howmany(job->rows, mma->m), units = job->compute_units;
    return job->rows <= 2 * mma->m || (tiles <= 2 * units && tiles * job->args.kv <= 1024 * units);
}

static enum qmat_status check_node(const struct attention_job *job)
{
    if (job->op->precision == QMAT_PRECISION_EXACT)
        return FAIL(QMAT_UNSUPPORTED, "tensor cores multiply halves, which is not exact");
    if (job->constant[ATTN_DK] > MAX_HEAD || job->constant[ATTN_DV] > MAX_HEAD)
        return FAIL(QMAT_UNSUPPORTED, "heads of over %d channels do not fit in registers",
                    MAX_HEAD);
    if (!attention_setting(job, "attention_mma.use", 1))
        return FAIL(QMAT_UNSUPPORTED, "attention_mma.use is 0");
    return QMAT_OK;
}

static enum qmat_status plan_job(struct attention_job *job, const struct mma *mma,
                                 const qmat_vk *vk, const struct qmat_node_op *op)
{
    TRY(attention_begin(job, vk, op));
    TRY(check_node(job));
    struct attention_plan plan =
        suits_decoding(job, mma) ? plan_decoding(job, mma) : plan_prompt(job, mma);
    const uint32_t warps = plan.warps = attention_setting(job, "attention_mma.warps", plan.warps);
    plan.tile_q = attention_setting(job, "attention_mma.tile_q", plan.tile_q);
    plan.warp_q = attention_setting(job, "attention_mma.warp_q", plan.warp_q);
    plan.tile_dv = attention_setting(job, "attention_mma.tile_dv", plan.tile_dv);
    plan.block_kv = attention_setting(job, "attention_mma.block_kv", plan.block_kv);
    ATTENTION_NEEDS(plan.warp_q % mma->m == 0 && plan.tile_dv % 64 == 0);
    ATTENTION_NEEDS(plan.block_kv == mma->k || plan.block_kv == 2 * mma->k);
    ATTENTION_NEEDS(plan.tile_q <= plan.warp_q || plan.tile_q == warps * plan.warp_q);
    ATTENTION_NEEDS(warps <= job->gpu->max_subgroups &&
                    warps * mma->subgroup <= job->gpu->max_threads);
    ATTENTION_NEEDS(shared_bytes(job, mma, &plan) <= job->gpu->shared_bytes);

    job->constant[ATTN_THREADS] = warps * mma->subgroup;
    job->constant[ATTN_TILE_Q] = plan.tile_q;
    job->constant[ATTN_SUBTILE_Q] = plan.warp_q;
    job->constant[ATTN_TILE_DV] = plan.tile_dv;
    job->constant[ATTN_BLOCK_KV] = plan.block_kv;
    job->constant[ATTN_SUBGROUP] = mma->subgroup;
    job->constant[ATTN_MMA_M] = mma->m;
    job->constant[ATTN_MMA_N] = mma->n;
    job->constant[ATTN_MMA_K] = mma->k;
    job->constant[ATTN_A_ORDER] = mma->c_in_order ? mma->a_order : 0;
    return attention_split(job, plan.block_kv * (is_staged(&plan) ? 1 : warps), plan.least_kv,
                           job->compute_units * WARPS_PER_UNIT / warps);
}

static enum qmat_status accepts(const struct qmat_node_impl *impl, void *handle,
                                const struct qmat_node_op *op)
{
    struct attention_job job;
    return plan_job(&job, impl->data, handle, op);
}

static enum qmat_status record(const struct qmat_node_impl *impl, void *list,
                               const struct qmat_node_op *op)
{
    struct attention_job job;
    TRY(plan_job(&job, impl->data, qmat_vk_of_list(list), op));
    return attention_record(&job, list, &shader);
}

enum qmat_status attention_offer_mma(struct qmat_probe *probe, int32_t rank, const struct mma *mma)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(probe->handle);
    if (mma->n != 8 || mma->k > 16 || mma->subgroup < 8 || mma->subgroup > 32 ||
        !(gpu->subgroup_operations & VK_SUBGROUP_FEATURE_BALLOT_BIT)) {
        qmat_log(gpu->device, QMAT_LOG_INFO,
                 "attention on tensor cores needs matrices of 8 columns, and ballots in subgroups "
                 "of 8 to 32");
        return QMAT_OK;
    }
    return qmat_offer_node(probe,
                           QMAT_PARAMS(qmat_node_impl, .opcode = QMAT_NODE_ATTENTION, .rank = rank,
                                       .kernels = "tensor-core flash attention", .data = mma,
                                       .accepts = accepts, .record = record));
}
