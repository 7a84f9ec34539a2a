/* Chooses an op's kernel, and shrinks its tiles to fit the op and the device. */
#include "job.h"

#define QUAD_BYTES (4 * sizeof(float))
#define HALF_QUAD_BYTES 8

/* The mul_mat kernels sum a row in one accumulator, whose rounding error grows with k: by up to
 * 2e-8 for each term, if they are equal. */
#define MAX_SEQUENTIAL_K 32768

/* Narrower tiles would each be one more program to compile, for little gain. */
#define MIN_TILE_N 16

/* For mul_mat_id, the average per expert. */
static uint32_t tokens_per_matrix(const struct job *job)
{
    const struct params *params = &job->params;
    return job->op->ids ? howmany(params->tokens, params->experts) : params->run_length;
}

/* These sizes fix the order of the sums. At precision exact tile_n is 1, so they follow from k. */
static void fit_mat_vec(const struct job *job, size_t max_threads, struct plan *plan)
{
    const uint64_t local_quads = job->info->local_bytes / QUAD_BYTES / (job_gate(job) ? 2 : 1);
    plan->tile_n = round_down_pow2(MIN(plan->tile_n, round_up_pow2(tokens_per_matrix(job))));
    plan->threads = MIN(plan->threads, max_threads);
    plan->threads = round_down_pow2(MIN(plan->threads, local_quads / plan->tile_n));
    /* A short k has too few units for all the k slices, so take more rows and fewer slices. */
    const uint32_t max_tile_m = 4 * plan->threads;
    plan->tile_m = round_down_pow2(MAX(plan->tile_m, max_tile_m / round_up_pow2(job->units)));
    plan->tile_m = MIN(plan->tile_m, max_tile_m);
}

static uint32_t threads_of(const struct plan *plan)
{
    return plan->tile_m / plan->thread_tile_m * (plan->tile_n / plan->thread_tile_n);
}

/* The size of struct stage in mul_mat_tiled.cl. */
static uint64_t local_bytes_of(const struct plan *plan)
{
    return plan->kernel == TILED ? QUAD_BYTES * UNIT_QUADS * (plan->tile_m + plan->tile_n + 1) : 0;
}

static void fit_mul_mat(const struct job *job, size_t max_threads, struct plan *plan)
{
    const uint32_t max_tile_n = MAX(round_up_pow2(tokens_per_matrix(job)), MIN_TILE_N);
    plan->tile_m = round_down_pow2(plan->tile_m);
    plan->tile_n = round_down_pow2(MIN(plan->tile_n, max_tile_n));
    plan->thread_tile_m = round_down_pow2(plan->thread_tile_m);
    plan->thread_tile_n = round_down_pow2(MIN(plan->thread_tile_n, plan->tile_n));
    while (threads_of(plan) > max_threads || local_bytes_of(plan) > job->info->local_bytes) {
        if (plan->tile_m > plan->tile_n || plan->tile_n == plan->thread_tile_n)
            plan->tile_m /= 2;
        else
            plan->tile_n /= 2;
    }
    plan->threads = threads_of(plan);
}

static bool x_fits_image(const struct job *job)
{
    const uint64_t width = (uint64_t) job->units * UNIT_QUADS;
    return width <= job->info->max_width && job->x_tokens <= job->info->max_height &&
           width * job->x_tokens * HALF_QUAD_BYTES <= job->info->max_image_bytes;
}

static enum kernel choose_kernel(const struct job *job, const struct preference *preferred)
{
    if (job->epilogue || job->op->precision == QMAT_PRECISION_EXACT ||
        job->params.k > MAX_SEQUENTIAL_K ||
        tokens_per_matrix(job) <= job_setting(job, "mat_vec.limit", preferred->mat_vec_limit))
        return MAT_VEC;
    return x_fits_image(job) && job_setting(job, "use_image", preferred->mul_mat == IMAGE) ? IMAGE
                                                                                           : TILED;
}

static struct plan fit_plan(const struct job *job, size_t max_threads, struct plan plan)
{
    plan_override(job, &plan);
    if (plan.kernel == MAT_VEC)
        fit_mat_vec(job, max_threads, &plan);
    else
        fit_mul_mat(job, max_threads, &plan);
    return plan;
}

struct plan plan_for(const struct job *job, size_t max_threads)
{
    const struct preference preferred = preference_for(job->info);
    const struct plan plan =
        fit_plan(job, max_threads, preferred.plans[choose_kernel(job, &preferred)]);
    /* Mat-vec needs no scratch. */
    if (job_scratch_bytes(job, &plan) > MIN(job->info->max_allocation, UINT32_MAX))
        return fit_plan(job, max_threads, preferred.plans[MAT_VEC]);
    return plan;
}
