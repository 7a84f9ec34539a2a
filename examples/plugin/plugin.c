/* A whole qmat plugin, with two Vulkan kernels: a mat-vec for one token, and an add. Other plugins
 * hold the weights and serve all that these decline, such as a prompt. The kernels are written to
 * be read, not to be fast. */
#include <qmat_vulkan.h>

#include <string.h>

static const enum qmat_type types[] = {QMAT_TYPE_Q4_0, QMAT_TYPE_Q8_0, QMAT_TYPE_Q4_K,
                                       QMAT_TYPE_Q6_K};

static uint64_t row_count(const struct qmat_operand *tensor)
{
    return tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
}

static uint64_t group_count(uint64_t length, uint32_t per_group)
{
    return (length + per_group - 1) / per_group;
}

static enum qmat_status fits_a_dispatch(const qmat_vk *vk, uint64_t groups)
{
    return groups <= qmat_vk_get_info(vk)->max_groups[0]
               ? QMAT_OK
               : qmat_fail(QMAT_UNSUPPORTED, "it would need too many workgroups");
}

/* The mat-vec */

#define MAT_VEC_ROWS 16 /* of a workgroup */

static const uint32_t mat_vec_spirv[] = {
#include "mat_vec.inc"
};

struct mat_vec_arguments {
    VkDeviceAddress w, x, y, codebook;
    uint32_t m, k, band_bytes;
};

static enum qmat_status accepts_mat_vec(const struct qmat_impl *impl, void *vk,
                                        const struct qmat_op *op)
{
    (void) impl;
    if (row_count(op->y) != 1 || op->x->type != QMAT_TYPE_F32)
        return qmat_fail(QMAT_UNSUPPORTED, "it takes one token of f32");
    return fits_a_dispatch(vk, group_count(op->y->shape[0], MAT_VEC_ROWS));
}

static enum qmat_status record_mat_vec(const struct qmat_impl *impl, void *list,
                                       const struct qmat_op *op)
{
    qmat_vk *vk = qmat_vk_of_list(list);
    struct mat_vec_arguments arguments = {
        .w = qmat_vk_address(op->w),
        .x = qmat_vk_address(op->x),
        .y = qmat_vk_address(op->y),
        .m = op->w->shape[1],
        .k = op->w->shape[0],
        .band_bytes = op->w->stride[1],
    };
    uint32_t constants[QMAT_VK_FORMAT_CONSTANTS];
    const struct qmat_vk_kernel *kernel =
        QMAT_PARAMS(qmat_vk_kernel, .name = "example mat-vec", .spirv = mat_vec_spirv,
                    .spirv_bytes = sizeof mat_vec_spirv, .constants = constants,
                    .constant_count = QMAT_VK_FORMAT_CONSTANTS);
    const qmat_vk_pipeline *pipeline = NULL;
    enum qmat_status status = qmat_vk_describe_weights(vk, impl, constants, &arguments.codebook);
    if (status == QMAT_OK)
        status = qmat_vk_prepare(vk, kernel, &pipeline);
    if (status != QMAT_OK)
        return status;
    return qmat_vk_dispatch(list, pipeline, &arguments, sizeof arguments,
                            group_count(arguments.m, MAT_VEC_ROWS), 1, 1);
}

/* The add */

#define ADD_THREADS 64

static const uint32_t add_spirv[] = {
#include "add.inc"
};
static const uint32_t add_counter_spirv[] = {
#include "add.counters.inc"
};

struct add_arguments {
    VkDeviceAddress a, b, sum;
    uint32_t count;
};

static bool is_dense_f32(const struct qmat_operand *tensor)
{
    uint64_t stride = sizeof(float);
    for (int dim = 0; dim < QMAT_MAX_DIMS; stride *= tensor->shape[dim++])
        if (tensor->shape[dim] > 1 && tensor->stride[dim] != stride)
            return false;
    return tensor->type == QMAT_TYPE_F32;
}

static enum qmat_status accepts_add(const struct qmat_node_impl *impl, void *vk,
                                    const struct qmat_node_op *op)
{
    (void) impl;
    const struct qmat_operand *a = op->src[0], *b = op->src[1];
    if (op->src[2] || op->params || !is_dense_f32(a) || !is_dense_f32(b) ||
        !is_dense_f32(op->dst) || memcmp(a->shape, b->shape, sizeof a->shape) != 0)
        return qmat_fail(QMAT_UNSUPPORTED, "it takes two contiguous f32 tensors of one shape");
    const uint64_t length = a->shape[0] * row_count(a);
    if (length > INT32_MAX / sizeof(float))
        return qmat_fail(QMAT_UNSUPPORTED, "it takes tensors of under 2 GiB");
    return fits_a_dispatch(vk, group_count(length, ADD_THREADS));
}

static enum qmat_status record_add(const struct qmat_node_impl *impl, void *list,
                                   const struct qmat_node_op *op)
{
    (void) impl;
    const struct add_arguments arguments = {qmat_vk_address(op->src[0]),
                                            qmat_vk_address(op->src[1]), qmat_vk_address(op->dst),
                                            op->dst->shape[0] * row_count(op->dst)};
    const struct qmat_vk_kernel *kernel = QMAT_PARAMS(
        qmat_vk_kernel, .name = "example add", .spirv = add_spirv, .spirv_bytes = sizeof add_spirv,
        .counter_spirv = add_counter_spirv, .counter_spirv_bytes = sizeof add_counter_spirv);
    const qmat_vk_pipeline *pipeline = NULL;
    const enum qmat_status status = qmat_vk_prepare(qmat_vk_of_list(list), kernel, &pipeline);
    if (status != QMAT_OK)
        return status;
    return qmat_vk_dispatch(list, pipeline, &arguments, sizeof arguments,
                            group_count(arguments.count, ADD_THREADS), 1, 1);
}

/* The plugin */

/* qmat_tiled.glsl needs this feature. A vendor would also decline here if
 * qmat_vk_get_info()->vendor_id is another's, unless probe->forced is set. */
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

static enum qmat_status probe(struct qmat_probe *probe)
{
    enum qmat_status status = qmat_offer_node(
        probe,
        QMAT_PARAMS(qmat_node_impl, .opcode = QMAT_NODE_ADD, .rank = QMAT_RANK_VENDOR + 1,
                    .kernels = "contiguous f32", .accepts = accepts_add, .record = record_add));
    for (size_t i = 0; status == QMAT_OK && i < sizeof types / sizeof *types; i++)
        status = qmat_offer(probe, QMAT_PARAMS(qmat_impl, .type = types[i], .ops = QMAT_OP_MUL_MAT,
                                               .rank = QMAT_RANK_VENDOR + 1,
                                               .kernels = "mat-vec for one token",
                                               .packing = QMAT_VK_TILED, .accepts = accepts_mat_vec,
                                               .record = record_mat_vec));
    return status;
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
