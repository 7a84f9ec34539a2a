/* vulkan-nvidia-coopmat2: every type on the tensor cores of NVIDIA GPUs, from Turing on. */
#include "plans.h"

#include "shaders/attention/attention.h"
#include "shaders/node/nodes.h"

#include <stdlib.h>

#define VENDOR_NVIDIA 0x10de

/* Drivers list the extension with any subset of its features, so each is asked for by name. */
static enum qmat_status request_coopmat2(qmat_vk *vk)
{
    VkPhysicalDeviceCooperativeMatrix2FeaturesNV has = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV};
    TRY(qmat_vk_get_features(vk, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME, &has, sizeof has));
    const struct {
        VkBool32 present;
        const char *name;
    } needs[] = {
        {has.cooperativeMatrixWorkgroupScope, "cooperativeMatrixWorkgroupScope"},
        {has.cooperativeMatrixFlexibleDimensions, "cooperativeMatrixFlexibleDimensions"},
        {has.cooperativeMatrixTensorAddressing, "cooperativeMatrixTensorAddressing"},
        {has.cooperativeMatrixPerElementOperations, "cooperativeMatrixPerElementOperations"},
    };
    for (size_t i = 0; i < COUNT(needs); i++)
        if (!needs[i].present)
            return FAIL(QMAT_UNSUPPORTED, "the device lacks the feature %s", needs[i].name);

    /* The coopmat2 shader is SPIR-V 1.6, whose LocalSizeId needs maintenance4. */
    VkPhysicalDeviceMaintenance4Features sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES};
    TRY(qmat_vk_get_features(vk, VK_KHR_MAINTENANCE_4_EXTENSION_NAME, &sizes, sizeof sizes));
    if (!sizes.maintenance4)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks the feature maintenance4");
    TRY(mma_request(vk));
    TRY(qmat_vk_enable(vk, VK_KHR_MAINTENANCE_4_EXTENSION_NAME, &sizes, sizeof sizes));
    return qmat_vk_enable(vk, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME, &has, sizeof has);
}

/* Counters rest on behaviour that Vulkan does not promise: see docs/counters.md. */
static bool has_tested_counters(const struct qmat_vk_info *gpu)
{
    const bool is_hopper = gpu->device_id >> 8 == 0x23;
    return gpu->driver_id == VK_DRIVER_ID_NVIDIA_PROPRIETARY && gpu->driver_version >> 22 == 580 &&
           is_hopper;
}

static enum qmat_status request(struct qmat_probe *probe)
{
    TRY(request_coopmat2(probe->handle));
    const struct qmat_vk_info *gpu = qmat_vk_get_info(probe->handle);
    if (gpu->vendor_id != VENDOR_NVIDIA && !probe->forced)
        return FAIL(QMAT_UNSUPPORTED, "the device is not NVIDIA's");
    if (gpu->min_subgroup_size != WARP || gpu->max_threads < PLANNED_THREADS)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks subgroups of %d or workgroups of %d", WARP,
                    PLANNED_THREADS);
    if (has_tested_counters(gpu))
        qmat_vk_prefer_counters(probe->handle);
    return QMAT_OK;
}

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    struct job job;
    TRY(job_begin(&job, list, op));
    return record_planned(&job, impl->data);
}

static enum qmat_status record_fused(const struct qmat_impl *impl, void *list,
                                     const struct qmat_fused_op *op)
{
    return kernels_record_fused(list, op, record_planned, impl->data);
}

static enum qmat_status record_experts(const struct qmat_impl *impl, void *list,
                                       const struct qmat_experts_op *op)
{
    return kernels_record_experts(list, op, record_planned, impl->data);
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    struct mma *mma = probe->state = malloc(sizeof *mma);
    if (!mma)
        return NO_MEMORY();
    TRY(mma_discover(probe->handle, mma));
    TRY(nodes_offer(probe));
    TRY(attention_offer_mma(probe, QMAT_RANK_VENDOR, mma));
    TRY(attention_offer_simt(probe, QMAT_RANK_GENERIC));
    return kernels_offer(probe,
                         QMAT_PARAMS(qmat_impl, .rank = QMAT_RANK_VENDOR,
                                     .kernels = "tensor-core mul_mat, SIMT mat-vec", .data = mma,
                                     .record = record, .record_fused = record_fused,
                                     .record_experts = record_experts));
}

static const struct qmat_plugin plugin = {
    .size = sizeof plugin,
    .abi = QMAT_PLUGIN_ABI,
    .name = "vulkan-nvidia-coopmat2",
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
