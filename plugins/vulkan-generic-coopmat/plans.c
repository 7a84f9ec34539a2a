/* Only the tensor-core tiles here are this plugin's own. They are sized by the registers that AMD's
 * compiler reports, and have not been timed. */
#include "plans.h"

#include "plugins/vulkan-generic-simt/table.h"
#include "plugins/vulkan-nvidia-coopmat2/plans.h"

#define SUBGROUPS 4
#define MAX_WARP_TILE_N 64
#define MAT_VEC_LIMIT 4
#define MAX_SPLITS 8
#define MIN_SPLIT_STEPS 8
#define WORKGROUPS_PER_UNIT 2

/* The subgroups lie along m, each with a warp tile of 2 x 4 MMAs at most. With fragments staged
 * through shared memory, that is 6 loads for 8 MMAs. */
static struct plan choose_mma(const struct job *job, const struct mma *mma)
{
    const uint32_t widest = MIN(4 * mma->n, MAX_WARP_TILE_N);
    struct plan plan = {.threads = SUBGROUPS * mma->subgroup,
                        .warp_tile_m = 2 * mma->m,
                        .warp_tile_n = MAX(MIN(power_of_2_above(job->tokens), widest), mma->n),
                        .x_prefetch = 4,
                        .quarters = job->op->w->type == QMAT_TYPE_F32 ? 1 : 4,
                        .epilogue_mmas = 1,
                        .codebook_copies = 1};
    plan.tile_m = SUBGROUPS * plan.warp_tile_m;
    plan.tile_n = plan.warp_tile_n;
    const uint64_t workgroups = (uint64_t) job->matrices * howmany(job->tokens, plan.tile_n) *
                                howmany(job->args.m, plan.tile_m);
    const uint64_t to_fill_gpu = WORKGROUPS_PER_UNIT * (uint64_t) job->compute_units / workgroups;
    plan.splits = power_of_2_below(MIN(MIN(to_fill_gpu, job->steps / MIN_SPLIT_STEPS), MAX_SPLITS));
    return plan;
}

/* Where fragments are filled straight from registers, the device is like the one that the measured
 * plans are for. Of their kernels, only that for plain tensors needs coopmat2. */
static bool suits_measured_plans(const struct job *job, const struct mma *mma)
{
    return mma->a_order && mma->subgroup == WARP && job->gpu->max_threads >= PLANNED_THREADS;
}

enum qmat_status record_on_matrices(struct job *job, const void *data)
{
    const struct mma *mma = data;
    const bool packed = job->stored < STORED_PLAIN;
    if (packed && suits_measured_plans(job, mma))
        return record_planned(job, mma);
    const struct preference simt = preference_for(job);
    if (job_suits_mat_vec(job, packed ? MAT_VEC_LIMIT : simt.mat_vec_limit))
        return record_mat_vec(job, plan_mat_vec(job, &simt.mat_vec));
    if (packed && qmat_op_setting(job->gpu->device, job->op, "mma.use", true))
        return record_mma(job, mma, choose_mma(job, mma));
    return record_simt(job, plan_simt(job, &simt.mul_mat));
}
