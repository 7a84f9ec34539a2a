/* Chooses an op's kernel, and cuts its tiles to fit the op and the device. */
#include "job.h"

#define QUAD_BYTES (4 * sizeof(float))
#define HALF_QUAD_BYTES 8

/* The mul_mat kernels add a row up in one chain, whose rounding errors grow with its length. */
#define LONGEST_CHAIN 65536

/* Narrower tiles would each be one more program to compile, for little gain. */
#define NARROWEST_TILE 16

/* The largest power of two that is no larger; for 0, 1. */
static uint32_t floor_power(uint64_t number)
{
    return 1U << (31 - __builtin_clz((uint32_t) MIN(number, UINT32_MAX) | 1));
}

static uint32_t ceiling_power(uint32_t number)
{
    return floor_power(2 * (uint64_t) number - 1);
}

/* For experts, on average. */
static uint32_t vectors_of_matrix(const struct job *job)
{
    const struct params *params = &job->params;
    return job->op->ids ? howmany(params->vectors, params->experts) : params->run;
}

/* These sizes fix the order of the sums. At precision exact tile_n is 1, so they follow from k. */
static void fit_mat_vec(const struct job *job, struct plan *plan)
{
    const uint64_t room = job->info->local_bytes / QUAD_BYTES;
    plan->tile_n = floor_power(MIN(plan->tile_n, ceiling_power(vectors_of_matrix(job))));
    plan->threads = MIN(plan->threads, job->info->max_threads);
    plan->threads = floor_power(MIN(plan->threads, room / plan->tile_n));
    /* Short rows have too few units for all the teams, so the teams grow instead. */
    const uint32_t all_rows = 4 * plan->threads;
    plan->tile_m = floor_power(MAX(plan->tile_m, all_rows / ceiling_power(job->units)));
    plan->tile_m = MIN(plan->tile_m, all_rows);
}

static uint32_t threads_of(const struct plan *plan)
{
    return plan->tile_m / plan->own_m * (plan->tile_n / plan->own_n);
}

/* Of struct stage in mul_mat_tiled.cl. */
static uint64_t local_bytes_of(const struct plan *plan)
{
    return plan->kernel == TILED ? QUAD_BYTES * UNIT_QUADS * (plan->tile_m + plan->tile_n + 1) : 0;
}

static void fit_mul_mat(const struct job *job, struct plan *plan)
{
    const uint32_t enough = MAX(ceiling_power(vectors_of_matrix(job)), NARROWEST_TILE);
    plan->tile_m = floor_power(plan->tile_m);
    plan->tile_n = floor_power(MIN(plan->tile_n, enough));
    plan->own_m = floor_power(plan->own_m);
    plan->own_n = floor_power(MIN(plan->own_n, plan->tile_n));
    while (threads_of(plan) > job->info->max_threads ||
           local_bytes_of(plan) > job->info->local_bytes) {
        if (plan->tile_m > plan->tile_n || plan->tile_n == plan->own_n)
            plan->tile_m /= 2;
        else
            plan->tile_n /= 2;
    }
    plan->threads = threads_of(plan);
}

static bool x_fits_image(const struct job *job)
{
    const uint64_t width = (uint64_t) job->units * UNIT_QUADS;
    return width <= job->info->max_width && job->x_vectors <= job->info->max_height &&
           width * job->x_vectors * HALF_QUAD_BYTES <= job->info->max_image_bytes;
}

static enum kernel choose_kernel(const struct job *job, const struct preference *wish)
{
    if (job->op->precision == QMAT_PRECISION_EXACT || job->params.k > LONGEST_CHAIN ||
        vectors_of_matrix(job) <= job_setting(job, "mat_vec.limit", wish->mat_vec_limit))
        return MAT_VEC;
    return x_fits_image(job) && job_setting(job, "use_image", wish->mul_mat == IMAGE) ? IMAGE
                                                                                      : TILED;
}

static struct plan fitted(const struct job *job, struct plan plan)
{
    plan_override(job, &plan);
    if (plan.kernel == MAT_VEC)
        fit_mat_vec(job, &plan);
    else
        fit_mul_mat(job, &plan);
    return plan;
}

struct plan plan_for(const struct job *job)
{
    const struct preference wish = preference_for(job->info);
    const struct plan plan = fitted(job, wish.plans[choose_kernel(job, &wish)]);
    /* Mat-vec needs no scratch. */
    if (job_scratch_bytes(job, &plan) > MIN(job->info->max_allocation, UINT32_MAX))
        return fitted(job, wish.plans[MAT_VEC]);
    return plan;
}
