/* A whole qmat plugin: one Vulkan kernel, for q4_0. Other plugins serve the other types, on the
 * same device. The kernel is written to be read, and is slower than the one that it replaces. */
#include <qmat_vulkan.h>

static const uint32_t spirv[] = {
#include "q4_0.inc"
};

/* The push constants of q4_0.comp. Strides are in bytes. */
struct arguments {
    VkDeviceAddress w, x, y, ids;
    uint64_t w_stride, expert_stride, x_stride, y_stride;
    uint32_t blocks, rows, x_vectors, y_vectors, experts;
};

static VkDeviceAddress matrix_at(const struct qmat_operand *operand, uint64_t b, uint64_t c)
{
    return qmat_vk_address(operand) + b * operand->stride[2] + c * operand->stride[3];
}

/* For matrix (b, c) of the result. In mul_mat_id that is token b, with a vector for each id. */
static struct arguments arguments_for(const struct qmat_op *op, uint64_t b, uint64_t c)
{
    const struct qmat_operand *w = op->w, *x = op->x, *y = op->y;
    struct arguments arguments = {
        .x = matrix_at(x, b, c),
        .y = matrix_at(y, b, c),
        .w_stride = w->stride[1],
        .expert_stride = w->stride[2],
        .x_stride = x->stride[1],
        .y_stride = y->stride[1],
        .blocks = w->shape[0] / 32,
        .rows = y->shape[0],
        .x_vectors = x->shape[1],
        .y_vectors = y->shape[1],
    };
    if (op->kind == QMAT_OP_MUL_MAT_ID) {
        arguments.w = qmat_vk_address(w);
        arguments.ids = qmat_vk_address(op->ids) + b * op->ids->stride[1];
        arguments.experts = w->shape[2];
    } else {
        arguments.w = matrix_at(w, b * w->shape[2] / y->shape[2], c * w->shape[3] / y->shape[3]);
        arguments.experts = 1;
    }
    return arguments;
}

static uint32_t at_most(uint32_t limit, uint64_t count)
{
    return count < limit ? count : limit;
}

static enum qmat_status record(const struct qmat_impl *impl, void *list, const struct qmat_op *op)
{
    (void) impl;
    qmat_vk *vk = qmat_vk_of_list(list);
    const uint32_t constants[] = {op->x->type == QMAT_TYPE_F16, op->kind == QMAT_OP_MUL_MAT_ID};
    const struct qmat_vk_kernel *kernel =
        QMAT_PARAMS(qmat_vk_kernel, .name = "q4_0", .spirv = spirv, .spirv_bytes = sizeof spirv,
                    .constants = constants, .constant_count = 2);
    const qmat_vk_pipeline *pipeline;
    enum qmat_status status = qmat_vk_prepare(vk, kernel, &pipeline);

    /* The dispatches write different matrices, so they need no barriers between them. */
    const uint32_t *most = qmat_vk_get_info(vk)->max_groups;
    const uint64_t *shape = op->y->shape;
    for (uint64_t i = 0; status == QMAT_OK && i < shape[2] * shape[3]; i++) {
        const struct arguments arguments = arguments_for(op, i % shape[2], i / shape[2]);
        status = qmat_vk_dispatch(list, pipeline, &arguments, sizeof arguments,
                                  at_most(most[0], shape[0]), at_most(most[1], shape[1]), 1);
    }
    return status;
}

/* A vendor would also decline here if qmat_vk_get_info()->vendor_id is another's, unless
 * probe->forced is set. */
static enum qmat_status request(struct qmat_probe *probe)
{
    VkPhysicalDeviceVulkan11Features features = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
    const enum qmat_status status =
        qmat_vk_get_features(probe->handle, NULL, &features, sizeof features);
    if (status != QMAT_OK)
        return status;
    if (!features.storageBuffer16BitAccess)
        return qmat_fail(QMAT_UNSUPPORTED, "the device lacks the feature storageBuffer16BitAccess");

    const VkPhysicalDeviceVulkan11Features wanted = {.sType = features.sType,
                                                     .storageBuffer16BitAccess = VK_TRUE};
    return qmat_vk_enable(probe->handle, NULL, &wanted, sizeof wanted);
}

/* With no band_rows, the device holds the GGUF bytes as they are. */
static enum qmat_status probe(struct qmat_probe *probe)
{
    return qmat_offer(probe,
                      QMAT_PARAMS(qmat_impl, .type = QMAT_TYPE_Q4_0,
                                  .ops = QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID,
                                  .strictest = QMAT_PRECISION_EXACT, .rank = QMAT_RANK_VENDOR + 1,
                                  .kernels = "a workgroup for each row", .record = record));
}

static const struct qmat_plugin plugin = {
    .size = sizeof plugin,
    .abi = QMAT_PLUGIN_ABI,
    .name = "example",
    .runtime = &qmat_vk_runtime,
    .request = request,
    .probe = probe,
};

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    return core_abi >= QMAT_PLUGIN_ABI ? &plugin : NULL;
}
