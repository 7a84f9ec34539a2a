/* Finds a device's MMA shape and fragment layout: which lane holds which element. */
#include "shaders/mul_mat/launch.h"

#define MAX_SHAPES 128
#define MAX_SIDE 32 /* lane_order.comp numbers an element 32 * line + k */

static const uint32_t lane_order_spirv[] = {
#include "shaders/mul_mat/coopmat1/lane_order.spv.inc"
};
static const struct shader lane_order = SHADER("lane_order", lane_order_spirv);

enum qmat_status mma_request(qmat_vk *vk)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(vk);
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR has = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
    TRY(kernels_probe(vk));
    TRY(qmat_vk_get_features(vk, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, &has, sizeof has));
    const char *missing = !has.cooperativeMatrix        ? "cooperativeMatrix"
                          : !gpu->fp16                  ? "shaderFloat16"
                          : !gpu->memory_model          ? "vulkanMemoryModel"
                          : !gpu->subgroup_size_control ? "subgroupSizeControl"
                                                        : NULL;
    if (missing)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks the feature %s", missing);
    if (!(gpu->subgroup_operations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT))
        return FAIL(QMAT_UNSUPPORTED, "the device lacks arithmetic in subgroups");
    /* f16 weights and caches reach the matrices as they are. */
    if (!keeps_subnormal_halves(vk))
        return FAIL(QMAT_UNSUPPORTED, "the device lacks shaderDenormPreserveFloat16");
    has.cooperativeMatrixRobustBufferAccess = VK_FALSE;
    return qmat_vk_enable(vk, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, &has, sizeof has);
}

/* f16 operands with f32 accumulators, in a shape that gives each lane whole records. */
static bool is_usable(const VkCooperativeMatrixPropertiesKHR *shape, uint32_t subgroup)
{
    const uint32_t lines = subgroup / 4;
    return shape->scope == VK_SCOPE_SUBGROUP_KHR && shape->AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
           shape->BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
           shape->CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
           shape->ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR && shape->MSize % (2 * lines) == 0 &&
           shape->NSize % lines == 0 && shape->KSize % 8 == 0 && MAX_SIDE % shape->MSize == 0 &&
           MAX_SIDE % shape->NSize == 0 && MAX_SIDE % shape->KSize == 0;
}

/* Prefers the largest k, which does the most per instruction, and then the smallest n, which wastes
 * the least on small batches. */
static enum qmat_status choose_shape(const struct qmat_vk_info *gpu, struct mma *mma)
{
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list_shapes =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) vkGetInstanceProcAddr(
            gpu->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR shapes[MAX_SHAPES];
    uint32_t count = MAX_SHAPES;
    for (uint32_t i = 0; i < count; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!list_shapes || list_shapes(gpu->physical, &count, shapes) < VK_SUCCESS)
        return FAIL(QMAT_FAILED, "the driver does not list its cooperative matrices");

    *mma = (struct mma){.subgroup = gpu->min_subgroup_size};
    for (const VkCooperativeMatrixPropertiesKHR *shape = shapes; shape < shapes + count; shape++)
        if (is_usable(shape, mma->subgroup) &&
            (shape->KSize > mma->k || (shape->KSize == mma->k && shape->NSize < mma->n)))
            *mma = (struct mma){
                .subgroup = mma->subgroup, .m = shape->MSize, .n = shape->NSize, .k = shape->KSize};
    if (mma->k == 0)
        return FAIL(QMAT_UNSUPPORTED, "the device lacks f16 cooperative matrices with f32 sums");
    return QMAT_OK;
}

/* The value that a lane's element would have in the layout of fragments.glsl. Any order of k within
 * a line will do, so the order found in B's first line is taken as the reference. */
static uint32_t expected(const struct mma *mma, const uint32_t *b, uint32_t lane, uint32_t element)
{
    const uint32_t per_line = mma->k / 4;
    const uint32_t line = lane / 4 + element / per_line * (mma->subgroup / 4);
    const uint32_t b_count = mma->n * mma->k / mma->subgroup;
    return MAX_SIDE * line + b[lane % 4 * b_count + element % per_line] % MAX_SIDE;
}

static uint32_t deduce_a_order(const struct mma *mma, const uint32_t *a, const uint32_t *b)
{
    const uint32_t a_count = mma->m * mma->k / mma->subgroup;
    const uint32_t b_count = mma->n * mma->k / mma->subgroup;
    if (a_count > 8)
        return 0;
    uint32_t order = 0;
    for (uint32_t e = 0; e < a_count; e++)
        for (uint32_t source = 0; source < a_count; source++)
            if (a[e] == expected(mma, b, 0, source))
                order |= source << 4 * e;

    for (uint32_t lane = 0; lane < mma->subgroup; lane++) {
        for (uint32_t e = 0; e < a_count; e++)
            if (a[lane * a_count + e] != expected(mma, b, lane, order >> 4 * e & 15))
                return 0;
        for (uint32_t e = 0; e < b_count; e++)
            if (b[lane * b_count + e] != expected(mma, b, lane, e))
                return 0;
    }
    return order;
}

static bool is_c_in_order(const struct mma *mma, const uint32_t *c)
{
    const uint32_t count = mma->m * mma->n / mma->subgroup;
    for (uint32_t lane = 0; lane < mma->subgroup; lane++)
        for (uint32_t e = 0; e < count; e++)
            if (c[lane * count + e] !=
                MAX_SIDE * (lane / 4 + e / 2 * (mma->subgroup / 4)) + lane % 4 * 2 + e % 2)
                return false;
    return true;
}

enum qmat_status mma_discover(qmat_vk *vk, struct mma *mma)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(vk);
    TRY(choose_shape(gpu, mma));
    const struct pass pass = {.shader = &lane_order,
                              .constant = {[THREADS] = mma->subgroup,
                                           [SUBGROUP] = mma->subgroup,
                                           [MMA_M] = mma->m,
                                           [MMA_N] = mma->n,
                                           [MMA_K] = mma->k}};
    const qmat_vk_pipeline *pipeline;
    uint32_t found[3 * MAX_SIDE * MAX_SIDE] = {0};
    TRY(prepare_passes(vk, &pass, 1, &pipeline));
    TRY(qmat_vk_run_once(vk, pipeline, found, sizeof found));
    mma->a_order = deduce_a_order(mma, found, found + (size_t) mma->m * mma->k);
    mma->c_in_order =
        mma->a_order && is_c_in_order(mma, found + (size_t) (mma->m + mma->n) * mma->k);
    /* Lavapipe treats a subgroup barrier as a workgroup barrier. */
    mma->uniform_barriers = gpu->driver_id == VK_DRIVER_ID_MESA_LLVMPIPE;
    qmat_log(gpu->device, QMAT_LOG_INFO, "cooperative matrices of %ux%ux%u, filled %s (%08x)",
             mma->m, mma->n, mma->k, mma->a_order ? "from registers" : "through shared memory",
             mma->a_order);
    return QMAT_OK;
}
