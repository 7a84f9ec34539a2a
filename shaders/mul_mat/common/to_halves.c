/* Launches shaders/mul_mat/common/to_halves.comp, for the kernels that scale whole vectors. */
#include "shaders/mul_mat/launch.h"

static const uint32_t spirv[] = {
#include "shaders/mul_mat/common/to_halves.spv.inc"
};
static const struct shader to_halves = SHADER("to_halves", spirv);

/* Just enough threads to hold a part in registers, since short vectors come in thousands and the
 * pass then waits for room. There are few sizes, so as to need few pipelines. */
static const struct {
    uint32_t longest, threads, rounds;
} sizes[] = {{512, 32, 2}, {1024, 128, 1}, {2048, 64, 4}, {4096, 256, 2}, {QMAT_MAX_K, 1024, 2}};

struct pass pass_to_halves(const struct job *job, uint32_t mma_k, uint32_t parts)
{
    size_t size = 0;
    while (howmany(job->steps, parts) * STEP_WEIGHTS > sizes[size].longest)
        size++;
    uint32_t threads = sizes[size].threads, rounds = sizes[size].rounds;
    /* A few parts leave room, and finish sooner in one round. */
    const uint64_t all_parts = (uint64_t) job->matrices * job->vectors * parts;
    if (all_parts <= 2 * (uint64_t) job->compute_units && threads * rounds <= 256) {
        threads *= rounds;
        rounds = 1;
    }
    struct pass pass = pass_over_vectors(job, &to_halves);
    pass.constant[THREADS] = power_of_2_below(MIN(threads, job->gpu->max_threads));
    pass.constant[AHEAD] = rounds;
    pass.constant[MMA_K] = mma_k;
    pass.constant[X_PARTS] = parts;
    return pass;
}
