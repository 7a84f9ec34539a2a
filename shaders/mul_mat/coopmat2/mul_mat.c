/* Launches the workgroup-scope kernel, mul_mat.comp, after to_halves.comp. */
#include "shaders/mul_mat/launch.h"

static const uint32_t multiply_spirv[] = {
#include "shaders/mul_mat/coopmat2/mul_mat.spv16.inc"
};
static const struct shader multiply_shader = SHADER("coopmat2", multiply_spirv);

/* Tensor layouts need 16-byte alignment, and their offsets within a tile have 32 bits. */
#define MAX_STRIDE_BYTES (UINT32_MAX / 1024)

/* The shader is SPIR-V 1.6. */
bool job_suits_coopmat2(const struct job *job)
{
    return qmat_vk_get_api_version(job->vk) >= VK_API_VERSION_1_3 &&
           job->stored == STORED_PLAIN_ALIGNED && job->op->w->type == QMAT_TYPE_F16 &&
           is_aligned(job->op->y, 16) && job->args.w_stride1 <= MAX_STRIDE_BYTES &&
           job->args.y_stride[0] <= MAX_STRIDE_BYTES / sizeof(float);
}

enum qmat_status record_coopmat2(struct job *job, struct plan plan)
{
    plan_override(job, "coopmat2", &plan);
    plan.splits = bounded_splits(job, plan.splits, MAX_MMA_K);
    const uint32_t own_m = plan.matrix_m; /* for the message */
    PLAN_NEEDS(own_m % 64 == 0 && plan.tile_m % own_m == 0);
    PLAN_NEEDS(plan.tile_n % 32 == 0 && 4 % plan.stage_units == 0);
    PLAN_NEEDS(plan.threads % 128 == 0 && plan.tile_n <= plan.threads);

    struct pass multiply = {.shader = &multiply_shader};
    TRY(main_pass(job, &plan, (uint64_t) plan.tile_n * COLUMN_BYTES, &multiply));
    return record_staged(job, pass_to_halves(job, 0, 1), 2 * STEP_WEIGHTS, multiply);
}
