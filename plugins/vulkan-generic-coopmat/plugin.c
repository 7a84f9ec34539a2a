/* vulkan-generic-coopmat: every type on any GPU with VK_KHR_cooperative_matrix in hardware. */
#include "plans.h"

#include "shaders/attention/attention.h"
#include "shaders/node/nodes.h"

#include <stdlib.h>

#define VENDOR_AMD 0x1002
#define RANK ((QMAT_RANK_GENERIC + QMAT_RANK_VENDOR) / 2)

/* Vulkan does not say whether the matrices are emulated, and then they are slower than SIMT. AMD's
 * GPUs gained them with RDNA 3, together with dot products of mixed signs. */
static enum qmat_status check_hardware(const qmat_vk *vk)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(vk);
    if (gpu->driver_id == VK_DRIVER_ID_MESA_LLVMPIPE)
        return FAIL(QMAT_UNSUPPORTED, "the driver emulates its matrices");
    if (gpu->driver_id == VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA ||
        gpu->driver_id == VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS)
        return FAIL(QMAT_UNSUPPORTED,
                    "vulkan-intel knows which of Intel's GPUs gain from matrices");
    if (gpu->vendor_id != VENDOR_AMD)
        return QMAT_OK;
    VkPhysicalDeviceShaderIntegerDotProductProperties dots = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
    TRY(qmat_vk_get_properties(vk, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, &dots));
    if (!dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated)
        return FAIL(QMAT_UNSUPPORTED, "before RDNA 3, AMD's GPUs have no matrix units");
    return QMAT_OK;
}

static enum qmat_status request(struct qmat_probe *probe)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(probe->handle);
    if (gpu->driver_id == VK_DRIVER_ID_MESA_LLVMPIPE && gpu->min_subgroup_size != 8)
        return FAIL(QMAT_UNSUPPORTED, "lavapipe crashes on matrices unless its subgroups are of 8");
    if (!probe->forced)
        TRY(check_hardware(probe->handle));
    return mma_request(probe->handle);
}

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    struct job job;
    TRY(job_begin(&job, list, op));
    return record_on_matrices(&job, impl->data);
}

static enum qmat_status record_fused(const struct qmat_impl *impl, void *list,
                                     const struct qmat_fused_op *op)
{
    return kernels_record_fused(list, op, record_on_matrices, impl->data);
}

static enum qmat_status record_experts(const struct qmat_impl *impl, void *list,
                                       const struct qmat_experts_op *op)
{
    return kernels_record_experts(list, op, record_on_matrices, impl->data);
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    struct mma *mma = probe->state = malloc(sizeof *mma);
    if (!mma)
        return NO_MEMORY();
    TRY(mma_discover(probe->handle, mma));
    TRY(nodes_offer(probe));
    TRY(attention_offer_mma(probe, RANK, mma));
    TRY(attention_offer_simt(probe, QMAT_RANK_GENERIC));
    return kernels_offer(
        probe, QMAT_PARAMS(qmat_impl, .rank = RANK, .kernels = "mul_mat on matrices, SIMT mat-vec",
                           .data = mma, .record = record, .record_fused = record_fused,
                           .record_experts = record_experts));
}

static const struct qmat_plugin plugin = {
    .size = sizeof plugin,
    .abi = QMAT_PLUGIN_ABI,
    .name = "vulkan-generic-coopmat",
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
