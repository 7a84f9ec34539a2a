/* Records the passes of an op. */
#include "launch.h"

static const uint32_t route_spirv[] = {
#include "shaders/mul_mat/common/route.spv.inc"
};
static const uint32_t reduce_spirv[] = {
#include "shaders/mul_mat/common/split_k_reduce.spv.inc"
};
static const struct shader route = SHADER("route", route_spirv);
static const struct shader split_k_reduce = SHADER("join_splits", reduce_spirv);

static void to_dispatches(const struct pass *passes, size_t count, struct dispatch *dispatches)
{
    for (size_t i = 0; i < count; i++)
        dispatches[i] = (struct dispatch){
            passes[i].shader, passes[i].workgroups,         passes[i].constant,
            CONSTANT_COUNT,   passes[i].constant[SUBGROUP], passes[i].needs_barriers};
}

enum qmat_status prepare_passes(qmat_vk *vk, const struct pass *passes, size_t count,
                                const qmat_vk_pipeline **pipelines)
{
    struct dispatch dispatches[MAX_PASSES] = {0};
    to_dispatches(passes, count, dispatches);
    return prepare_dispatches(vk, dispatches, count, pipelines);
}

enum qmat_status record_passes(struct job *job, const struct pass *passes, size_t count,
                               uint64_t scratch_bytes)
{
    struct dispatch dispatches[MAX_PASSES] = {0};
    to_dispatches(passes, count, dispatches);
    return record_dispatches(
        job->list, dispatches, count,
        &(struct push){&job->args, sizeof job->args, scratch_bytes, &job->args.scratch});
}

/* For mul_mat_id the tiles are the worst case, in which every expert has one nearly empty tile. */
static enum qmat_status plan_columns(struct job *job, uint32_t tile_n, struct pass *convert)
{
    const uint64_t batches = (uint64_t) job->args.batch2 * job->args.batch3;
    const bool experts = job->batch == BATCH_EXPERTS;
    const uint64_t tiles = experts ? job->matrices + (batches - job->matrices) / tile_n
                                   : batches * howmany(job->args.n, tile_n);
    if (tiles * tile_n > INT32_MAX)
        return FAIL(QMAT_UNSUPPORTED, "the op has too many batches");
    job->args.tiles = (uint32_t) tiles;
    convert->workgroups = (experts ? batches : tiles * tile_n) * MAX(convert->constant[X_PARTS], 1);
    convert->constant[TILE_N] = tile_n;
    return QMAT_OK;
}

struct pass route_pass(const struct job *job, uint32_t tile_n)
{
    return (struct pass){
        .shader = &route,
        .workgroups = 1,
        .constant = {[THREADS] = power_of_2_below(MIN(job->gpu->max_threads, 1024)),
                     [BATCH] = BATCH_EXPERTS,
                     [TILE_N] = tile_n,
                     [EXPERTS] = QMAT_MAX_EXPERTS}};
}

/* Must match the layout in common/scratch.glsl. */
uint64_t count_scratch(const struct job *job, uint64_t columns, uint32_t splits, uint32_t parts,
                       uint32_t step_bytes)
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
    TRY(plan_columns(job, tile_n, &convert));
    if (job->fused)
        return fuse_passes(job, &convert, step_bytes, &multiply);
    const uint32_t splits = multiply.constant[SPLITS], parts = MAX(convert.constant[X_PARTS], 1);
    const uint64_t tiles = job->args.tiles, columns = tiles * tile_n;

    struct pass passes[MAX_PASSES];
    size_t count = 0;
    if (job->batch == BATCH_EXPERTS)
        passes[count++] = route_pass(job, tile_n);
    convert.constant[SPLITS] = splits;
    passes[count++] = convert;

    multiply.workgroups = tiles * splits * howmany(job->args.m, multiply.constant[TILE_M]);
    passes[count++] = multiply;

    const uint32_t reduce_rows = 512;
    if (splits > 1)
        passes[count++] = (struct pass){
            .shader = &split_k_reduce,
            .workgroups = columns * howmany(job->args.m, reduce_rows),
            .constant = {
                [THREADS] = 128, [TILE_M] = reduce_rows, [TILE_N] = tile_n, [SPLITS] = splits}};
    return record_passes(job, passes, count,
                         count_scratch(job, columns, splits, parts, step_bytes));
}
