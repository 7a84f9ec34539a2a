/* A plugin for tests, which runs the subgroup-scope tensor-core kernel on any device that has
 * VK_KHR_cooperative_matrix. vulkan-nvidia-coopmat2 runs the same kernel, but declines lavapipe. */
#include "shaders/attention/attention.h"
#include "shaders/mul_mat/launch.h"

#include <stdlib.h>

static enum qmat_status request(struct qmat_probe *probe)
{
    return mma_request(probe->handle);
}

/* Tiles that compile quickly, and still have two subgroups along m and two along k. Settings may
 * change the tiles, and the threads follow. On lavapipe, subgroups can only share k evenly. */
static struct plan plan_mma(const struct job *job, const struct mma *mma)
{
    struct plan plan = {.tile_m = 2 * mma->m,
                        .warp_tile_m = mma->m,
                        .tile_n = mma->n,
                        .warp_tile_n = mma->n,
                        .splits = 1,
                        .x_prefetch = 4,
                        .stage_units = 2,
                        .codebook_copies = 1};
    plan_override(job, "mma", &plan);
    const uint32_t along_k = job->steps % (2 * plan.splits) == 0 ? 2 : 1;
    plan.threads = mma->subgroup * along_k * (plan.tile_m / plan.warp_tile_m) *
                   (plan.tile_n / plan.warp_tile_n);
    return plan;
}

static enum qmat_status record_job(struct job *job, const void *data)
{
    const struct mma *mma = data;
    if (job->op->precision == QMAT_PRECISION_EXACT || job->op->kind == QMAT_OP_MUL_MAT_PLAIN)
        return record_mat_vec(job,
                              plan_mat_vec(job, &(struct plan){.threads = 128, .warp_tile_m = 16}));
    return record_mma(job, mma, plan_mma(job, mma));
}

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    struct job job;
    TRY(job_begin(&job, list, op));
    return record_job(&job, impl->data);
}

static enum qmat_status record_fused(const struct qmat_impl *impl, void *list,
                                     const struct qmat_fused_op *op)
{
    return kernels_record_fused(list, op, record_job, impl->data);
}

static enum qmat_status record_experts(const struct qmat_impl *impl, void *list,
                                       const struct qmat_experts_op *op)
{
    return kernels_record_experts(list, op, record_job, impl->data);
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    struct mma *mma = probe->state = malloc(sizeof *mma);
    if (!mma)
        return NO_MEMORY();
    TRY(mma_discover(probe->handle, mma));
    TRY(attention_offer_mma(probe, 1, mma));
    TRY(attention_offer_simt(probe, 0));
    return kernels_offer(probe,
                         QMAT_PARAMS(qmat_impl, .rank = 1, .kernels = "coopmat1 mul_mat",
                                     .data = mma, .record = record, .record_fused = record_fused,
                                     .record_experts = record_experts));
}

static const struct qmat_plugin plugin = {
    .size = sizeof plugin,
    .abi = QMAT_PLUGIN_ABI,
    .name = "test-coopmat1",
    .runtime = &qmat_vk_runtime,
    .settings = kernel_settings,
    .request = request,
    .probe = probe,
    .finish = free,
};

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    return core_abi >= QMAT_PLUGIN_ABI ? &plugin : NULL;
}
