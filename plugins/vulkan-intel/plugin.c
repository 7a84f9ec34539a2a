/* vulkan-intel: the shared kernels, in the variants and subgroup sizes that suit Intel's GPUs. */
#include "table.h"

#include "shaders/attention/attention.h"
#include "shaders/node/nodes.h"

#include <stdlib.h>

#define VENDOR_INTEL 0x8086

/* Before 101.8860, Intel's own driver can lose an Xe2 device in a cooperative matrix. */
#define FIRST_GOOD_WINDOWS_DRIVER (101U << 14 | 8860)

/* Cooperative matrices do not identify a generation: Mesa emulates them on GPUs without XMX. */
static enum generation generation_of(const struct qmat_vk_info *gpu)
{
    if (gpu->min_subgroup_size >= 16)
        return XE2;
    return gpu->integer_dot_fast ? XE_HPG : OLDER;
}

static enum qmat_status request_matrices(qmat_vk *vk)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(vk);
    if (gpu->driver_id == VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS &&
        gpu->driver_version < FIRST_GOOD_WINDOWS_DRIVER)
        return FAIL(QMAT_UNSUPPORTED, "drivers before 101.8860 can lose the device with them");
    if (gpu->driver_id == VK_DRIVER_ID_MESA_LLVMPIPE && gpu->min_subgroup_size != 8)
        return FAIL(QMAT_UNSUPPORTED, "lavapipe crashes on them unless its subgroups are of 8");
    return mma_request(vk);
}

/* If cooperative matrices fail, the plugin carries on without them. Running out of memory or losing
 * the device is still an error. */
static enum qmat_status keep_matrices_if_ok(const struct qmat_probe *probe, enum qmat_status status)
{
    ((struct intel *) probe->state)->has_matrices = status == QMAT_OK;
    if (status == QMAT_OK || status == QMAT_NO_MEMORY || status == QMAT_DEVICE_LOST)
        return status;
    qmat_log(probe->device, QMAT_LOG_INFO, "vulkan-intel does without cooperative matrices: %s",
             qmat_last_error());
    return QMAT_OK;
}

static enum qmat_status request(struct qmat_probe *probe)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(probe->handle);
    if (gpu->vendor_id != VENDOR_INTEL && !probe->forced)
        return FAIL(QMAT_UNSUPPORTED, "the device is not Intel's");
    TRY(kernels_probe(probe->handle));
    if (!gpu->subgroup_size_control)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks the feature subgroupSizeControl");
    if (gpu->max_subgroup_size < 8)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks subgroups of 8 or more");

    struct intel *intel = probe->state = calloc(1, sizeof *intel);
    if (!intel)
        return NO_MEMORY();
    intel->generation = generation_of(gpu);
    /* Before Xe2, cooperative matrices are emulated or slower than dot products. When forced on
     * another vendor's device, try them. */
    if (intel->generation < XE2 && gpu->vendor_id == VENDOR_INTEL)
        return QMAT_OK;
    return keep_matrices_if_ok(probe, request_matrices(probe->handle));
}

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    struct job job;
    TRY(job_begin(&job, list, op));
    return record_from_table(&job, impl->data);
}

static enum qmat_status record_fused(const struct qmat_impl *impl, void *list,
                                     const struct qmat_fused_op *op)
{
    return kernels_record_fused(list, op, record_from_table, impl->data);
}

static enum qmat_status record_experts(const struct qmat_impl *impl, void *list,
                                       const struct qmat_experts_op *op)
{
    return kernels_record_experts(list, op, record_from_table, impl->data);
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    struct intel *intel = probe->state;
    if (intel->has_matrices)
        TRY(keep_matrices_if_ok(probe, mma_discover(probe->handle, &intel->mma)));
    describe_kernels(qmat_vk_get_info(probe->handle), intel);
    TRY(nodes_offer(probe));
    TRY(attention_offer_simt(probe, QMAT_RANK_GENERIC));

    struct qmat_impl *offer = QMAT_PARAMS(
        qmat_impl, .rank = QMAT_RANK_VENDOR, .kernels = intel->kernels, .data = intel,
        .record = record, .record_fused = record_fused, .record_experts = record_experts);
    if (probe->forced)
        return kernels_offer(probe, offer);
    const struct qmat_type_info *type;
    for (size_t i = 0; (type = qmat_type_at(i)); i++) {
        offer->type = type->type;
        offer->ops = ops_to_offer(intel, type->type);
        if (offer->ops)
            TRY(kernels_offer_type(probe, offer));
    }
    return QMAT_OK;
}

static const struct qmat_plugin plugin = {
    .size = sizeof plugin,
    .abi = QMAT_PLUGIN_ABI,
    .name = "vulkan-intel",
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
