/* Records the passes of an op. */
#include "launch.h"

#define MAX_PASSES 4

static const uint32_t route_spirv[] = {
#include "shaders/mul_mat/common/route.spv.inc"
};
static const uint32_t reduce_spirv[] = {
#include "shaders/mul_mat/common/split_k_reduce.spv.inc"
};
static const struct shader route = SHADER("route", route_spirv);
static const struct shader split_k_reduce = SHADER("join_splits", reduce_spirv);

enum qmat_status prepare_passes(qmat_vk *vk, const struct pass *passes, size_t count,
                                const qmat_vk_pipeline **pipelines)
{
    const bool can_require_size = qmat_vk_get_info(vk)->subgroup_size_control;
    struct qmat_vk_kernel kernels[MAX_PASSES];
    const struct qmat_vk_kernel *pointers[MAX_PASSES];
    for (size_t i = 0; i < count; i++) {
        const struct pass *pass = &passes[i];
        kernels[i] = *QMAT_PARAMS(qmat_vk_kernel, .name = pass->shader->name,
                                  .spirv = pass->shader->spirv, .spirv_bytes = pass->shader->bytes,
                                  .constants = pass->constant, .constant_count = CONSTANT_COUNT,
                                  .subgroup_size = can_require_size ? pass->constant[SUBGROUP] : 0);
        pointers[i] = &kernels[i];
    }
    return qmat_vk_prepare_all(vk, pointers, count, pipelines);
}

/* Folds a workgroup count into three axes. The few surplus workgroups exit at once. */
static enum qmat_status fold_grid(const struct job *job, uint64_t workgroups, uint32_t *axes)
{
    const uint32_t *limit = job->gpu->max_groups;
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

enum qmat_status record_passes(struct job *job, const struct pass *passes, size_t count,
                               uint64_t scratch_bytes)
{
    const qmat_vk_pipeline *pipelines[MAX_PASSES];
    uint32_t axes[MAX_PASSES][3];
    for (size_t i = 0; i < count; i++)
        TRY(fold_grid(job, passes[i].workgroups, axes[i]));
    TRY(prepare_passes(job->vk, passes, count, pipelines));
    if (scratch_bytes)
        TRY(qmat_vk_scratch(job->list, scratch_bytes, &job->args.scratch));
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            qmat_vk_barrier(job->list);
        TRY(qmat_vk_dispatch(job->list, pipelines[i], &job->args, sizeof job->args, axes[i][0],
                             axes[i][1], axes[i][2]));
    }
    return QMAT_OK;
}

/* Tiles along n. For mul_mat_id this is the worst case, in which every expert has one nearly empty
 * tile. */
static uint64_t count_tiles(const struct job *job, uint64_t batches, uint64_t tile_n)
{
    if (job->batch == BATCH_EXPERTS)
        return job->matrices + (batches - job->matrices) / tile_n;
    return batches * howmany(job->args.n, tile_n);
}

/* Must match the layout in common/scratch.glsl. */
static uint64_t count_scratch(const struct job *job, uint64_t columns, uint32_t splits,
                              uint32_t parts, uint32_t step_bytes)
{
    const uint64_t partials = splits > 1 ? columns * job->args.m * splits * sizeof(float) : 0;
    return roundup(columns * COLUMN_BYTES, 256) + roundup(job->args.tiles * sizeof(uint64_t), 256) +
           roundup(partials, 256) +
           columns * (job->steps * (uint64_t) step_bytes + parts * sizeof(int32_t));
}

enum qmat_status record_staged(struct job *job, struct pass convert, uint32_t step_bytes,
                               struct pass multiply)
{
    const uint32_t tile_n = multiply.constant[TILE_N];
    const uint32_t splits = multiply.constant[SPLITS];
    const uint64_t batches = (uint64_t) job->args.batch2 * job->args.batch3;
    const uint64_t tiles = count_tiles(job, batches, tile_n);
    const uint64_t columns = tiles * tile_n;
    if (columns > INT32_MAX)
        return FAIL(QMAT_UNSUPPORTED, "the op has too many batches");
    job->args.tiles = (uint32_t) tiles;

    struct pass passes[MAX_PASSES];
    size_t count = 0;
    if (job->batch == BATCH_EXPERTS)
        passes[count++] =
            (struct pass){&route,
                          1,
                          {[THREADS] = power_of_2_below(MIN(job->gpu->max_threads, 1024)),
                           [BATCH] = BATCH_EXPERTS,
                           [TILE_N] = tile_n,
                           [EXPERTS] = QMAT_MAX_EXPERTS}};

    const uint32_t parts = MAX(convert.constant[X_PARTS], 1);
    convert.workgroups = (job->batch == BATCH_EXPERTS ? batches : columns) * parts;
    convert.constant[TILE_N] = tile_n;
    convert.constant[SPLITS] = splits;
    passes[count++] = convert;

    multiply.workgroups = tiles * splits * howmany(job->args.m, multiply.constant[TILE_M]);
    passes[count++] = multiply;

    const uint32_t reduce_rows = 512;
    if (splits > 1)
        passes[count++] = (struct pass){
            &split_k_reduce,
            columns * howmany(job->args.m, reduce_rows),
            {[THREADS] = 128, [TILE_M] = reduce_rows, [TILE_N] = tile_n, [SPLITS] = splits}};
    return record_passes(job, passes, count,
                         count_scratch(job, columns, splits, parts, step_bytes));
}
