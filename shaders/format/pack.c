/* Launches pack.comp. */
#include "shaders/mul_mat/launch.h"

static const uint32_t pack_spirv[] = {
#include "shaders/format/pack.spv.inc"
};
static const struct shader pack = SHADER("pack", pack_spirv);

enum {
    SPAN_THREADS = 64,
    MAX_SPANS = 4,
};

enum qmat_status record_tiled_pack(const struct qmat_impl *impl, void *list,
                                   const struct qmat_operand *w, const struct qmat_operand *blocks)
{
    const struct qmat_type_info *type = qmat_type_get(impl->type);
    qmat_vk *vk = qmat_vk_of_list(list);
    struct job job = {
        .vk = vk,
        .gpu = qmat_vk_get_info(vk),
        .list = list,
        .tiling = tiling_of(impl->type),
        .args = {.w = qmat_vk_address(w),
                 .x = qmat_vk_address(blocks),
                 .w_stride1 = (uint32_t) w->stride[1],
                 .m = (uint32_t) w->shape[1],
                 .n = (uint32_t) (w->shape[2] * w->shape[3]),
                 .k = (uint32_t) w->shape[0],
                 .x_stride = {QMAT_SPAN / type->block_weights * type->block_bytes,
                              (uint32_t) blocks->stride[1]}},
    };
    if (!stores_floats(job.tiling.format))
        TRY(qmat_vk_constant(vk, job.tiling.format, bit_map_bytes(&job.tiling), tiled_bit_map,
                             &job.args.codebook));

    /* An odd pitch spreads the rows over the banks. A panel of f32 fills the least shared memory
     * that a device may have, and gets no padding. */
    const uint32_t pitch = MIN(howmany(job.args.x_stride[0], 4) | 1, QMAT_SPAN);
    const uint32_t fitting = job.gpu->shared_bytes / (PANEL_ROWS * 4 * pitch);
    const uint32_t spans = MIN(MIN(fitting, MAX_SPANS), job.gpu->max_threads / SPAN_THREADS);
    struct pass pass = {
        .shader = &pack,
        .workgroups =
            howmany(job.args.m, BAND_ROWS) * (uint64_t) job.args.n * (BAND_ROWS / PANEL_ROWS),
        .constant = {[THREADS] = SPAN_THREADS * power_of_2_below(spans), [TILE_N] = pitch},
        .needs_barriers = true};
    tiled_constants(&job.tiling, pass.constant);
    return record_passes(&job, &pass, 1, 0);
}
