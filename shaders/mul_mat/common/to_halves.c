/* Launches to_halves.comp, for the kernels whose activations are scaled halves. */
#include "shaders/mul_mat/launch.h"

static const uint32_t spirv[] = {
#include "shaders/mul_mat/common/to_halves.spv.inc"
};
static const struct shader to_halves = SHADER("to_halves", spirv);

/* Just enough threads to hold a part in registers: short tokens come in thousands, and larger
 * workgroups would then limit occupancy. Few sizes are used, so that few pipelines are compiled. */
static const struct {
    uint32_t max_length, threads, iters;
} sizes[] = {{512, 32, 2},   {1024, 128, 1}, {2048, 64, 4},
             {4096, 256, 2}, {8192, 512, 2}, {QMAT_MAX_K, 1024, 2}};

struct pass pass_to_halves(const struct job *job, uint32_t mma_k, uint32_t parts)
{
    const uint32_t length = howmany(job->steps, parts) * STEP_WEIGHTS;
    size_t size = 0;
    while (length > sizes[size].max_length)
        size++;
    uint32_t threads = sizes[size].threads, iters = sizes[size].iters;
    /* When there are too few parts to fill the GPU, more threads and one iteration finish
     * sooner. */
    const uint64_t all_parts = (uint64_t) job->matrices * job->tokens * parts;
    if (all_parts <= 2 * (uint64_t) job->compute_units && threads * iters <= 512) {
        threads *= iters;
        iters = 1;
    }
    struct pass pass = activation_pass(job, &to_halves);
    pass.constant[THREADS] = power_of_2_below(MIN(threads, job->gpu->max_threads));
    pass.constant[SUBGROUP] = full_subgroup(job->gpu, pass.constant[THREADS]);
    pass.constant[W_PREFETCH] = iters;
    pass.constant[LONG_ROWS] = length > 8 * iters * pass.constant[THREADS];
    pass.constant[MMA_K] = mma_k;
    pass.constant[X_PARTS] = parts;
    return pass;
}
