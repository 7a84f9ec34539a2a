/* vulkan-generic-simt: every type on any Vulkan GPU, without matrix units. */
#include "kernels.h"

#define MAT_VEC_LIMIT 8

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    (void) impl;
    struct job job;
    TRY(job_begin(&job, list, op));
    if (job_suits_mat_vec(&job, MAT_VEC_LIMIT))
        return record_mat_vec(&job, plan_mat_vec(&job, &(struct plan){.arithmetic = ARITHMETIC_INT8,
                                                                      .threads = 512,
                                                                      .own_m = 16,
                                                                      .ahead = 1,
                                                                      .codebook_copies = 1}));
    return record_simt(&job, plan_simt(&job, &(struct plan){.arithmetic = ARITHMETIC_INT8,
                                                            .own_m = 8,
                                                            .own_n = 8,
                                                            .warp_m = 8,
                                                            .codebook_copies = 1}));
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    TRY(kernels_probe(probe->handle));
    return kernels_offer(probe,
                         QMAT_PARAMS(qmat_impl, .rank = QMAT_RANK_GENERIC,
                                     .kernels = "SIMT mul_mat and mat-vec", .record = record));
}

static struct qmat_plugin plugin = {
    .size = sizeof plugin,
    .abi = QMAT_PLUGIN_ABI,
    .name = "vulkan-generic-simt",
    .settings = kernel_settings,
    .probe = probe,
};

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    plugin.runtime = qmat_vk_runtime();
    return core_abi >= QMAT_PLUGIN_ABI ? &plugin : NULL;
}
