#include "dispatch.h"

enum qmat_status kernels_probe(const qmat_vk *vk)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(vk);
    VkPhysicalDeviceVulkan11Features has = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
    TRY(qmat_vk_get_features(vk, NULL, &has, sizeof has));
    if (!has.storageBuffer16BitAccess)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks the feature storageBuffer16BitAccess");
    if (!(gpu->subgroup_operations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) || gpu->min_subgroup_size < 4)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks shuffles in subgroups of 4 or more");
    return QMAT_OK;
}

/* Lavapipe keeps them, though it does not promise to. */
bool keeps_subnormal_halves(const qmat_vk *vk)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(vk);
    return qmat_vk_preserves_halves(vk) ||
           (gpu->driver_id == VK_DRIVER_ID_MESA_LLVMPIPE &&
            qmat_setting_get(gpu->device, "vulkan.denorm_preserve", 1));
}

bool has_full_subgroups(const struct qmat_vk_info *gpu, uint32_t threads, uint32_t size)
{
    return gpu->subgroup_size_control && size >= gpu->min_subgroup_size &&
           size <= gpu->max_subgroup_size && threads % size == 0 &&
           threads / size <= gpu->max_subgroups;
}

/* The smallest from 16 on, since Intel's GPUs divide their registers among the lanes. */
uint32_t full_subgroup(const struct qmat_vk_info *gpu, uint32_t threads)
{
    for (uint32_t size = MIN(16, gpu->max_subgroup_size); size <= gpu->max_subgroup_size; size *= 2)
        if (has_full_subgroups(gpu, threads, size))
            return size;
    return 0;
}

enum qmat_status fold_grid(const struct qmat_vk_info *gpu, uint64_t workgroups, uint32_t *axes)
{
    const uint32_t *limit = gpu->max_groups;
    const uint64_t z = howmany(workgroups, (uint64_t) limit[0] * limit[1]);
    const uint64_t y = howmany(howmany(workgroups, z), limit[0]);
    if (workgroups > INT32_MAX || z > limit[2])
        return FAIL(QMAT_UNSUPPORTED,
                    "the op needs %" PRIu64 " workgroups, over the device's limit", workgroups);
    axes[0] = (uint32_t) howmany(workgroups, y * z);
    axes[1] = (uint32_t) y;
    axes[2] = (uint32_t) z;
    return QMAT_OK;
}

static struct qmat_vk_kernel kernel_of(const qmat_vk *vk, const struct dispatch *pass,
                                       bool needs_barriers)
{
    const uint32_t *words = pass->shader->words;
    const size_t bytes = words[0] * sizeof *words;
    return *QMAT_PARAMS(
        qmat_vk_kernel, .name = pass->shader->name, .spirv = words + 1, .spirv_bytes = bytes,
        .constants = pass->constants, .constant_count = pass->constant_count,
        .subgroup_size = qmat_vk_get_info(vk)->subgroup_size_control ? pass->subgroup : 0,
        .counter_spirv = needs_barriers ? NULL : words + 1 + words[0],
        .counter_spirv_bytes = pass->shader->bytes - sizeof *words - bytes);
}

enum qmat_status prepare_dispatches(qmat_vk *vk, const struct dispatch *passes, size_t count,
                                    const qmat_vk_pipeline **pipelines)
{
    /* One pass decides for all: a module with counters is a little slower without them. */
    bool needs_barriers = false;
    for (size_t i = 0; i < count; i++)
        needs_barriers |= passes[i].needs_barriers;
    struct qmat_vk_kernel kernels[MAX_PASSES];
    const struct qmat_vk_kernel *pointers[MAX_PASSES];
    for (size_t i = 0; i < count; i++) {
        kernels[i] = kernel_of(vk, &passes[i], needs_barriers);
        pointers[i] = &kernels[i];
    }
    return qmat_vk_prepare_all(vk, pointers, count, pipelines);
}

enum qmat_status record_dispatches(qmat_vk_list *list, const struct dispatch *passes, size_t count,
                                   const struct push *push)
{
    qmat_vk *vk = qmat_vk_of_list(list);
    const qmat_vk_pipeline *pipelines[MAX_PASSES];
    uint32_t axes[MAX_PASSES][3];
    for (size_t i = 0; i < count; i++)
        TRY(fold_grid(qmat_vk_get_info(vk), passes[i].workgroups, axes[i]));
    TRY(prepare_dispatches(vk, passes, count, pipelines));
    if (push->scratch_bytes)
        TRY(qmat_vk_scratch(list, push->scratch_bytes, push->scratch));
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            qmat_vk_barrier(list);
        TRY(qmat_vk_dispatch(list, pipelines[i], push->data, push->bytes, axes[i][0], axes[i][1],
                             axes[i][2]));
    }
    return QMAT_OK;
}

bool is_aligned(const struct qmat_operand *tensor, uint64_t bytes)
{
    uint64_t all = tensor->offset | tensor->shape[0] * tensor->stride[0];
    for (size_t i = 1; i < QMAT_MAX_DIMS; i++)
        all |= tensor->shape[i] > 1 ? tensor->stride[i] : 0;
    return all % bytes == 0;
}
