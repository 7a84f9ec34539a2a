#include "ceiling_plugin.h"

static struct ceiling_device latest;

const struct ceiling_device *ceiling_device(void)
{
    return &latest;
}

static enum qmat_status request(struct qmat_probe *probe)
{
    if (!probe->forced)
        return qmat_fail(QMAT_UNSUPPORTED, "it is a part of bench/compare");
    const struct qmat_vk_info *info = qmat_vk_get_info(probe->handle);
    const char *extension = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR features = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
    };
    latest.vk = probe->handle;
    latest.coopmat = info->fp16 && info->memory_model && info->subgroup_size_control &&
                     !qmat_vk_get_features(latest.vk, extension, &features, sizeof features) &&
                     features.cooperativeMatrix;
    features.cooperativeMatrixRobustBufferAccess = VK_FALSE;
    return latest.coopmat ? qmat_vk_enable(latest.vk, extension, &features, sizeof features)
                          : QMAT_OK;
}

static enum qmat_status refuse(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    (void) impl, (void) list, (void) op;
    return qmat_fail(QMAT_UNSUPPORTED, "it multiplies nothing");
}

/* A device on which nothing is offered does not open. */
static enum qmat_status probe_device(struct qmat_probe *probe)
{
    return qmat_offer(
        probe, QMAT_PARAMS(qmat_impl, .ops = QMAT_OP_MUL_MAT, .kernels = "none", .record = refuse));
}

static const struct qmat_plugin plugin = {
    .size = sizeof plugin,
    .abi = QMAT_PLUGIN_ABI,
    .name = CEILING_PLUGIN,
    .runtime = &qmat_vk_runtime,
    .request = request,
    .probe = probe_device,
};

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    return core_abi >= QMAT_PLUGIN_ABI ? &plugin : NULL;
}
