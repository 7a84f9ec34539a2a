/* A plugin whose op takes scratch memory for a single dispatch. The ops of the real plugins have a
 * barrier between their passes, which hides the one that the runtime adds before it reuses scratch.
 * Only the described driver accepts this kernel. */
#include "core/common/status.h"
#include "shaders/mul_mat/interface.h"

#include <qmat_vulkan.h>

static enum qmat_status prepare(qmat_vk *vk, const qmat_vk_pipeline **pipeline)
{
    static const uint32_t spirv[6];
    static const uint32_t constants[QMAT_VK_MAX_CONSTANTS];
    return qmat_vk_prepare(vk,
                           QMAT_PARAMS(qmat_vk_kernel, .name = "one_pass", .spirv = spirv,
                                       .spirv_bytes = sizeof spirv, .constants = constants,
                                       .constant_count = COUNT(constants)),
                           pipeline);
}

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    (void) impl, (void) op;
    const qmat_vk_pipeline *pipeline;
    struct Arguments arguments = {0};
    TRY(prepare(qmat_vk_of_list(list), &pipeline));
    TRY(qmat_vk_scratch(list, 1024, &arguments.scratch));
    return qmat_vk_dispatch(list, pipeline, &arguments, sizeof arguments, 1, 1, 1);
}

static enum qmat_status probe(struct qmat_probe *probe)
{
    if (!probe->forced)
        return FAIL(QMAT_UNSUPPORTED, "it serves only when asked for by name");
    const bool new_api = qmat_vk_get_api_version(probe->handle) >= VK_API_VERSION_1_3;
    return qmat_offer(probe, QMAT_PARAMS(qmat_impl, .type = QMAT_TYPE_Q4_0,
                                         .ops = QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID,
                                         .kernels = new_api ? "Vulkan 1.3" : "Vulkan 1.2",
                                         .record = record));
}

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    static const struct qmat_plugin plugin = {
        .size = sizeof plugin,
        .abi = QMAT_PLUGIN_ABI,
        .name = "one-pass",
        .runtime = &qmat_vk_runtime,
        .probe = probe,
    };
    return core_abi >= QMAT_PLUGIN_ABI ? &plugin : NULL;
}
