/* vulkan-generic-simt: every type on any Vulkan GPU, without matrix units. */
#include "table.h"

#include "shaders/attention/attention.h"
#include "shaders/node/nodes.h"

static enum qmat_status record_job(struct job *job, const void *data)
{
    (void) data;
    const struct preference preferred = preference_for(job);
    if (job_suits_mat_vec(job, preferred.mat_vec_limit))
        return record_mat_vec(job, plan_mat_vec(job, &preferred.mat_vec));
    return record_simt(job, plan_simt(job, &preferred.mul_mat));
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
    TRY(kernels_probe(probe->handle));
    TRY(nodes_offer(probe));
    TRY(attention_offer_simt(probe, QMAT_RANK_GENERIC));
    return kernels_offer(probe, QMAT_PARAMS(qmat_impl, .rank = QMAT_RANK_GENERIC,
                                            .kernels = "SIMT mul_mat and mat-vec", .record = record,
                                            .record_fused = record_fused,
                                            .record_experts = record_experts));
}

static const struct qmat_plugin plugin = {
    .size = sizeof plugin,
    .abi = QMAT_PLUGIN_ABI,
    .name = "vulkan-generic-simt",
    .runtime = &qmat_vk_runtime,
    .settings = kernel_settings,
    .probe = probe,
};

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    return core_abi >= QMAT_PLUGIN_ABI ? &plugin : NULL;
}
