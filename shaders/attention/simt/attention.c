/* Plans and launches the SIMT kernel, attention.comp. */
#include "shaders/attention/launch.h"

static const uint32_t spirv[] = {
#include "shaders/attention/simt/attention.spv.inc"
};
static const struct shader shader = SHADER("attention_simt", spirv);

#define DEFAULT_THREADS 128
/* Twice as many rows need over 200 registers, and were slower on an H200. */
#define MAX_TILE_Q 8
#define MAX_THREAD_Q 4
#define WORKGROUPS_PER_UNIT 4
/* A reduction pass costs about as much as two tiles of keys. */
#define MAX_UNSPLIT_KV 256

static uint32_t shared_bytes(const struct attention_job *job, uint32_t threads, uint32_t tile_q)
{
    const uint32_t pool = MAX(tile_q * (job->constant[ATTN_DK] + threads + 16), 8 * threads);
    return (pool + threads + 3 * tile_q + 16) * (uint32_t) sizeof(float);
}

static uint32_t choose_tile_q(const struct attention_job *job, uint32_t threads)
{
    /* At precision exact all batch sizes share one pipeline, as two may round differently. */
    uint32_t tile_q = job->op->precision == QMAT_PRECISION_EXACT
                          ? MAX_TILE_Q
                          : MIN(power_of_2_above(job->rows), MAX_TILE_Q);
    while (tile_q > 1 && (shared_bytes(job, threads, tile_q) > job->gpu->shared_bytes ||
                          tile_q * job->constant[ATTN_DV] / 8 > threads * MAX_THREAD_Q))
        tile_q /= 2;
    return tile_q;
}

static enum qmat_status plan(struct attention_job *job, const qmat_vk *vk,
                             const struct qmat_node_op *op)
{
    TRY(attention_begin(job, vk, op));
    const uint32_t dv = job->constant[ATTN_DV];
    const uint32_t threads = attention_setting(job, "attention_simt.threads", DEFAULT_THREADS);
    const uint32_t tile_q =
        attention_setting(job, "attention_simt.tile_q", choose_tile_q(job, threads));
    const uint32_t thread_q =
        attention_setting(job, "attention_simt.thread_q", MIN(tile_q, MAX_THREAD_Q));
    ATTENTION_NEEDS(threads % 16 == 0 && threads <= job->gpu->max_threads);
    ATTENTION_NEEDS(tile_q % thread_q == 0 && 4 * tile_q <= threads);
    ATTENTION_NEEDS(tile_q / thread_q * (dv / 8) <= threads);
    ATTENTION_NEEDS(shared_bytes(job, threads, tile_q) <= job->gpu->shared_bytes);

    job->constant[ATTN_THREADS] = threads;
    job->constant[ATTN_SUBGROUP] = full_subgroup(job->gpu, threads);
    job->constant[ATTN_TILE_Q] = tile_q;
    job->constant[ATTN_SUBTILE_Q] = thread_q;
    job->constant[ATTN_TILE_DV] = dv;
    job->constant[ATTN_ALIGNED] &= ~(uint32_t) ALIGNED_MASK; /* it is read by elements */
    return attention_split(job, threads, job->args.kv > MAX_UNSPLIT_KV ? threads : job->args.kv,
                           WORKGROUPS_PER_UNIT * job->compute_units);
}

static enum qmat_status accepts(const struct qmat_node_impl *impl, void *handle,
                                const struct qmat_node_op *op)
{
    (void) impl;
    struct attention_job job;
    return plan(&job, handle, op);
}

static enum qmat_status record(const struct qmat_node_impl *impl, void *list,
                               const struct qmat_node_op *op)
{
    (void) impl;
    struct attention_job job;
    TRY(plan(&job, qmat_vk_of_list(list), op));
    return attention_record(&job, list, &shader);
}

enum qmat_status attention_offer_simt(struct qmat_probe *probe, int32_t rank)
{
    return qmat_offer_node(probe, QMAT_PARAMS(qmat_node_impl, .opcode = QMAT_NODE_ATTENTION,
                                              .rank = rank, .kernels = "SIMT flash attention",
                                              .accepts = accepts, .record = record));
}
